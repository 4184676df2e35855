//! Rows of a table as packets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Input, Piece, Pieces};
use crate::model::{Field, Mode, Packet, Place, Result, Row, Table};
use crate::warehouse::{Difference, Part};

pub struct TableInput<'a> {
    table: &'a Table,
    fields: Vec<Field>,
    packet_size: usize,
    /// Each with whether its rows are withdrawn. Those come first.
    parts: Vec<(Part, bool)>,
    started: AtomicU64,
}

impl<'a> TableInput<'a> {
    pub fn new(table: &'a Table, fields: Vec<Field>, packet_size: usize, rows: &Difference) -> Result<Self> {
        let withdrawn = rows.removed.parts()?.into_iter().map(|part| (part, true));
        let parts = withdrawn.chain(rows.added.parts()?.into_iter().map(|part| (part, false))).collect();
        Ok(Self { table, fields, packet_size, parts, started: AtomicU64::new(0) })
    }

    /// A row's origin is the number of its part, and its own number in that.
    fn packets(&self, position: usize, first_packet: u64) -> Result<Piece<'_>> {
        let (part, withdrawn) = &self.parts[position];
        let starts = (0..part.rows.len()).step_by(self.packet_size);
        let packet = move |((columns, start), number): ((Result<_>, u64), u64)| {
            let rows = (start..part.rows.len())
                .take(self.packet_size)
                .map(|row| Row::new((position as u64) << 32 | row, Mode::After));
            Ok((Packet { number, withdrawn: *withdrawn, rows: rows.collect(), columns: columns? }, Vec::new()))
        };
        Ok(Box::new(part.batches(&self.fields, self.packet_size)?.zip(starts).zip(first_packet..).map(packet)))
    }
}

impl Input for TableInput<'_> {
    fn pieces(&self) -> Result<Pieces<'_>> {
        let mut packets = 0;
        Ok(Box::new(self.parts.iter().enumerate().map(move |(position, (part, _))| {
            let first_packet = packets;
            packets += part.rows.len().div_ceil(self.packet_size as u64);
            self.started.store(position as u64, Relaxed);
            self.packets(position, first_packet)
        })))
    }

    fn place(&self, origin: u64) -> Place {
        let key = self.parts[(origin >> 32) as usize].0.read(&self.table.key_fields());
        let key = key.map(|columns| self.table.describe_key(&columns, origin as u32 as usize)).unwrap_or_default();
        Place::file(format!("{} ({key})", self.table.name))
    }

    fn progress(&self) -> (u64, u64) {
        (self.started.load(Relaxed), self.parts.len() as u64)
    }
}
