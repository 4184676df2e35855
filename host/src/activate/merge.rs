//! Rewrites the stored rows that more than one load has written to.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use roaring::RoaringBitmap;

use super::shares::Shares;
use super::{Feed, Holder, Input, Task};
use crate::model::{Counts, Result, parallel};
use crate::warehouse::{Address, Chunk, Holds, Part, Rows, TableChange, Target, Version, Writer};

/// A stored row that may change.
pub struct Rewrite {
    pub address: Address,
    /// The batch and row of what the load brings for it.
    pub incoming: Option<(usize, usize)>,
    /// The row was withdrawn, so it keeps only what its remaining holders write.
    pub afresh: bool,
}

pub struct Merge<'a> {
    pub task: &'a Task<'a>,
    pub shares: &'a Shares<'a>,
    /// Who holds the rows of each stored file after the request.
    pub holds: &'a [Holds],
    pub waiting: &'a [Vec<ArrayRef>],
}

impl Merge<'_> {
    /// Writes the rows that do change, and returns their positions in the new file.
    pub fn write(&self, mut rewrites: Vec<Rewrite>, writer: &mut Writer) -> Result<Vec<(Address, u32)>> {
        if rewrites.is_empty() {
            return Ok(Vec::new());
        }
        rewrites.sort_unstable_by_key(|rewrite| rewrite.address);
        let parts = self.task.version.parts(rewrites.iter().map(|rewrite| rewrite.address))?;
        let mut rest = rewrites.as_slice();
        let tasks = parts
            .into_iter()
            .map(|(_, part)| Ok((rest.split_off(..part.rows.len() as usize).unwrap_or_default(), part)));
        let (encoder, mut moved) = (writer.encoder(), Vec::new());
        let work = |(rewrites, part): (&[Rewrite], Part)| {
            let rows = self.merged(rewrites, &part)?;
            let mut changed = Vec::new();
            for (at, (position, content)) in (0..).zip(part.rows.iter().zip(&rows.contents)) {
                changed.extend((part.file.entry(position)?.1 != *content).then_some(at));
            }
            let addresses: Vec<Address> = changed.iter().map(|&at| rewrites[at as usize].address).collect();
            Ok((addresses, encoder.chunk(rows.only(changed)?)?))
        };
        parallel::in_order(self.task.threads, tasks, work, |(addresses, chunk): (Vec<Address>, Chunk)| {
            moved.extend(addresses.into_iter().zip(writer.append(chunk)?..));
            Ok(())
        })?;
        Ok(moved)
    }

    fn merged(&self, rewrites: &[Rewrite], part: &Part) -> Result<Rows> {
        const STORED: usize = 0;
        const NULL: usize = 1;
        const WAITING: usize = 2;
        let table = &self.task.version.table;
        let holds = &self.holds[rewrites[0].address.file as usize];
        let mut columns = part.read(&table.fields)?;
        let shares = self.shares.read(part, holds, &columns)?;
        // From a table, no value may outlive the rule that made it.
        let is_derived = self.task.holder.feed == Feed::Changes;
        for field in table.data().filter(|&field| table.aggregates[field].is_none()) {
            let writers = self.task.holders.iter().filter(|holder| holder.writes[field]);
            let writers: Vec<_> = writers.filter_map(|holder| holds.get(&holder.load)).collect();
            let pick = |(at, rewrite): (usize, &Rewrite)| match rewrite.incoming {
                Some((batch, row)) if self.task.holder.writes[field] => (WAITING + batch, row),
                _ if !rewrite.afresh && !is_derived => (STORED, at),
                _ if writers.iter().any(|rows| rows.contains(rewrite.address.row)) => (STORED, at),
                _ => (NULL, 0),
            };
            let null = new_null_array(columns[field].data_type(), 1);
            let sources = [&columns[field], &null].into_iter().chain(self.waiting.iter().map(|batch| &batch[field]));
            let sources: Vec<&dyn Array> = sources.map(AsRef::as_ref).collect();
            columns[field] = interleave(&sources, &rewrites.iter().enumerate().map(pick).collect::<Vec<_>>())?;
        }
        self.shares.total(&shares, &mut columns, rewrites.len())?;
        let mut rows = Rows::of(table, columns, rewrites.len());
        rows.columns.extend(self.shares.hidden_columns(shares)?);
        Ok(rows)
    }
}

/// Ends all holds of loads that are gone. Rows that others hold too lose what only those loads had brought.
pub fn remove_loads(
    version: &Version,
    holders: &[Holder],
    target: Target,
    threads: usize,
) -> Result<(TableChange, Counts)> {
    let writes = vec![false; version.table.fields.len()];
    let holder =
        &Holder { load: String::new(), writes, aggregates: false, feed: Feed::Full, definition: String::new() };
    let task =
        &Task { version, holder, holders, input: Input::Images, is_redefined: false, partitioner: None, threads };
    let (mut holds, mut rewrites, mut counts) = (Vec::new(), Vec::new(), Counts::default());
    for (position, file) in (0..).zip(&version.files) {
        let (mut after, mut ended) = (file.holds.clone(), RoaringBitmap::new());
        let gone = after.iter_mut().filter(|(load, _)| holders.iter().all(|holder| holder.load != **load));
        gone.for_each(|(_, rows)| ended |= std::mem::take(rows));
        let still_held = after.values().fold(RoaringBitmap::new(), |held, rows| held | (rows & &ended));
        let thinned = |row| Rewrite { address: Address { file: position, row }, incoming: None, afresh: true };
        rewrites.extend(still_held.iter().map(thinned));
        counts.deleted += ended.len() - still_held.len();
        holds.push(after);
    }
    let shares = &Shares::new(task)?;
    let mut writer = Writer::create(target, &shares.file_fields());
    let moved = Merge { task, shares, holds: &holds, waiting: &[] }.write(rewrites, &mut writer)?;
    let (mut change, mut new_holds) = (TableChange::default(), Holds::new());
    for ((position, file), holds) in (0..).zip(&version.files).zip(holds) {
        let own =
            moved.iter().filter(|(address, _)| address.file == position).map(|(address, new)| (address.row, *new));
        change.move_rows(file, holds, &own.collect::<Vec<_>>(), &mut new_holds);
    }
    change.hold_new_rows(writer.finish()?, new_holds);
    Ok((change, Counts { updated: moved.len() as u64, ..counts }))
}
