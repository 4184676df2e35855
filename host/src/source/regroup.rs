//! Cuts rows into other packets. All of them are in memory meanwhile.

use std::sync::Arc;

use arrow::array::Array;
use arrow::compute::interleave;
use arrow::row::{RowConverter, SortField};
use hashbrown::HashMap;

use super::{Piece, Pieces};
use crate::model::{Error, Packet, Result, fingerprint};

/// A packet and a row of it.
type Pick = (usize, usize);

/// The rows that one task gets, at least.
const PIECE_ROWS: usize = 1 << 15;

/// Packets in which rows that are equal in the columns `group_by`, if there are any, are together: in the order of the columns
/// `order_by`, and otherwise in their own. A packet grows past `size` to keep a group whole.
pub fn by_group(packets: Vec<Packet>, [group_by, order_by]: [&[usize]; 2], size: usize) -> Result<Pieces<'static>> {
    let (withdrawn, added): (Vec<_>, Vec<_>) = packets.into_iter().partition(|packet| packet.withdrawn);
    let grouped = |packets: Vec<Packet>| -> Result<_> {
        let names: Vec<String> = group_by.iter().map(ToString::to_string).collect();
        let mut picks = Vec::new();
        for (number, packet) in packets.iter().enumerate() {
            let grouped = names.iter().zip(group_by).map(|(name, &at)| (name.as_str(), &packet.columns[at]));
            for (row, key) in fingerprint::keys(grouped, packet.rows.len()).into_iter().enumerate() {
                picks.push((key, (number, row)));
            }
        }
        if let (Some(first), [_, ..]) = (packets.first(), order_by) {
            let order = |packet: &Packet| order_by.iter().map(|&at| packet.columns[at].clone()).collect::<Vec<_>>();
            let converter = RowConverter::new(
                order(first).iter().map(|column| SortField::new(column.data_type().clone())).collect(),
            )?;
            let rows = packets
                .iter()
                .map(|packet| converter.convert_columns(&order(packet)))
                .collect::<Result<Vec<_>, _>>()?;
            picks.sort_by_key(|&(_, (packet, row))| rows[packet].row(row));
        }
        let mut ranks = HashMap::new();
        let rank = |(at, (key, pick))| (if group_by.is_empty() { at } else { *ranks.entry(key).or_insert(at) }, pick);
        Ok(cut(packets, (0..).zip(picks).map(rank).collect(), size))
    };
    Ok(Box::new(grouped(withdrawn)?.chain(grouped(added)?)))
}

/// One packet with the rows of both, in the order in which they were delivered.
pub fn merged(packets: [Packet; 2]) -> Result<Packet> {
    let mut ranked = origins(&packets);
    if ranked.is_empty() {
        return Ok(packets[0].clone());
    }
    ranked.sort_by_key(|&(origin, _)| origin);
    assemble(&packets, packets[0].number, ranked.into_iter().map(|(_, pick)| pick).collect())
}

fn origins(packets: &[Packet]) -> Vec<(u64, Pick)> {
    let rows = packets
        .iter()
        .enumerate()
        .flat_map(|(number, packet)| packet.rows.iter().enumerate().map(move |(at, row)| (row.origin, (number, at))));
    rows.collect()
}

/// Packets with the rows in the order in which they were delivered.
pub fn by_origin(packets: Vec<Packet>, size: usize) -> Pieces<'static> {
    let picks = origins(&packets);
    cut(packets, picks, size)
}

/// Sorts rows by rank, and cuts only between ranks.
fn cut(packets: Vec<Packet>, mut ranked: Vec<(u64, Pick)>, size: usize) -> Pieces<'static> {
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut cuts: Vec<Vec<Pick>> = Vec::new();
    for group in ranked.chunk_by(|a, b| a.0 == b.0) {
        if cuts.last().is_none_or(|cut| cut.len() >= size) {
            cuts.push(Vec::new());
        }
        cuts.last_mut().into_iter().for_each(|cut| cut.extend(group.iter().map(|(_, pick)| pick)));
    }
    let (packets, mut cuts) = (Arc::new(packets), (0..).zip(cuts));
    Box::new(std::iter::from_fn(move || {
        let (packets, piece): (_, Vec<_>) =
            (Arc::clone(&packets), cuts.by_ref().take(PIECE_ROWS.div_ceil(size)).collect());
        let assembled = move |(number, picks): (u64, Vec<Pick>)| Ok((assemble(&packets, number, picks)?, Vec::new()));
        (!piece.is_empty()).then(|| Ok(Box::new(piece.into_iter().map(assembled)) as Piece<'_>))
    }))
}

fn assemble(packets: &[Packet], number: u64, mut picks: Vec<Pick>) -> Result<Packet> {
    let rows = picks.iter().map(|&(packet, row)| packets[packet].rows[row]).collect();
    let mut used: Vec<usize> = picks.iter().map(|pick| pick.0).collect();
    used.sort_unstable();
    used.dedup();
    picks.iter_mut().for_each(|pick| pick.0 = used.partition_point(|&packet| packet < pick.0));
    let column = |at: usize| {
        let sources: Vec<&dyn Array> = used.iter().map(|&packet| packets[packet].columns[at].as_ref()).collect();
        interleave(&sources, &picks).map_err(|_| {
            Error::failed("one group has more than 2 GiB of text in a field").help("add a field to `group_by`")
        })
    };
    Ok(Packet {
        number,
        rows,
        columns: (0..packets[used[0]].columns.len()).map(column).collect::<Result<_>>()?,
        ..packets[used[0]]
    })
}
