//! Rows of the error stack as packets. A row's origin is its number in the stack.

use super::{Delivered, Input, Piece, Pieces, Texts};
use crate::formats::{Column, Notation, parse_column};
use crate::model::{Fault, Mode, Packet, Place, RECORDMODE, Result, Row};
use crate::warehouse::Stacked;

/// All rows came with one request.
pub struct StackedInput<'a> {
    pub rows: &'a [Stacked],
    pub columns: Vec<Column>,
    /// For each column, whether even a deletion needs it to be right.
    pub feeds_key: Vec<bool>,
    pub notation: &'a Notation,
    pub packet_size: usize,
}

fn text<'a>(row: &'a Stacked, name: &str) -> &'a str {
    row.texts.iter().find(|(field, _)| field.to_lowercase() == name.to_lowercase()).map_or("", |(_, text)| text)
}

impl StackedInput<'_> {
    fn packet(&self, number: u64, stacked: &[Stacked]) -> Result<Delivered> {
        let (mut packet, mut faults) = (Packet { number, ..Packet::default() }, Vec::new());
        for (at, row) in stacked.iter().enumerate() {
            let mode = Mode::from_letter(text(row, RECORDMODE));
            packet.rows.push(Row::new(row.id, mode.unwrap_or(Mode::After)));
            faults.extend(row.is_misshapen.then(|| Fault::new(at, &row.fault.cause)));
            faults.extend(
                mode.is_none().then(|| Fault::of_value(at, text(row, RECORDMODE), Mode::UNKNOWN).in_field(RECORDMODE)),
            );
        }
        for (Column { field, invalid_is_null, .. }, &feeds_key) in self.columns.iter().zip(&self.feeds_key) {
            let texts = stacked
                .iter()
                .map(|row| text(row, &field.name))
                .map(|text| if field.kind.is_text() { text } else { text.trim() });
            let typed = parse_column(&texts.collect::<Vec<_>>(), field.kind, self.notation)?;
            let counts = |fault: &Fault| feeds_key || packet.rows[fault.row].mode != Mode::Delete;
            faults
                .extend(typed.faults_unless(*invalid_is_null).filter(counts).map(|fault| fault.in_field(&field.name)));
            packet.columns.push(typed.column);
        }
        let is_negated = |&at: &usize| stacked[0].negated.iter().any(|name| self.columns[at].field.is_named(name));
        packet.negate_before_images(&(0..self.columns.len()).filter(is_negated).collect::<Vec<_>>())?;
        Ok((packet, faults))
    }

    fn row(&self, id: u64) -> &Stacked {
        &self.rows[self.rows.partition_point(|row| row.id < id)]
    }
}

impl Input for StackedInput<'_> {
    fn pieces(&self) -> Result<Pieces<'_>> {
        let packets = (0..).zip(self.rows.chunks(self.packet_size)).map(|(number, rows)| self.packet(number, rows));
        Ok(Box::new(std::iter::once(Ok(Box::new(packets) as Piece<'_>))))
    }

    fn place(&self, id: u64) -> Place {
        self.row(id).fault.place.clone()
    }

    fn texts(&self, ids: &[u64]) -> Result<Vec<Texts>> {
        Ok(ids.iter().map(|&id| self.row(id).texts.clone()).collect())
    }

    fn progress(&self) -> (u64, u64) {
        (1, 1)
    }
}
