//! A delivery as packets.

use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, Scalar, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};

use super::totals::Totals;
use super::{Delivered, Delivery, Input, Piece, Pieces, Stamp, Texts};
use crate::formats::{Column, Decoded, Digest, Layout, Notation, Reader};
use crate::model::parallel::lock;
use crate::model::{Error, Fault, Mode, Packet, Place, RECORDMODE, Result, Row, text};
use crate::project::{Delivers, ModeColumn, Source, parse_value};
use crate::warehouse::{Entry, State};

/// Headings by which extracts usually name their record mode.
pub const MODE_HEADINGS: [&str; 3] = [RECORDMODE, "0recordmode", "rocancel"];

pub struct FileInput<'a> {
    root: &'a Path,
    path: &'a str,
    source: &'a Source,
    packet_size: usize,
    /// For each field, whether even a deletion needs it to be right.
    feeds_key: Vec<bool>,
    /// The fields whose values the name gives, each with a column of that value.
    named: Vec<(usize, ArrayRef)>,
    stamp: Stamp,
    digest: Digest,
    layout: Arc<Layout>,
    pub notation: Arc<Notation>,
    /// For the first pass, which also hashes the file.
    reader: Mutex<Option<Reader>>,
    totals: Mutex<Totals>,
}

impl<'a> FileInput<'a> {
    pub fn open(
        root: &'a Path,
        delivery: &'a Delivery,
        source: &'a Source,
        packet_size: usize,
        feeds_key: Vec<bool>,
    ) -> Result<Self> {
        delivery.misnamed.clone().map_or(Ok(()), Err)?;
        let named = source.columns.iter().enumerate().filter_map(|(at, column)| {
            Some(parse_value(delivery.label.values.get(&column.field.name)?, &column.field).map(|value| (at, value)))
        });
        let (named, path) = (named.collect::<Result<_>>()?, &delivery.path);
        let stamp = Stamp::of(root, path)?;
        let reader = open(root, path, source, packet_size)?;
        let (digest, layout) = (reader.digest.clone(), Arc::clone(&reader.layout));
        let is_mode = |heading: &&str| MODE_HEADINGS.iter().any(|usual| usual.eq_ignore_ascii_case(heading));
        if let Some(heading) = layout.ignored().into_iter().find(is_mode).filter(|_| source.recordmode.is_none()) {
            return Err(Error::failed(format!(
                "the file has a column `{heading}`, but its source names no record mode"
            ))
            .at(&Place::line(path, layout.header_line))
            .note("its deletions would be loaded as rows")
            .help(format!("add `recordmode = \"{heading}\"` to the source `{}`", source.name)));
        }
        let (notation, reader) = (Arc::new(layout.notation()), Mutex::new(Some(reader)));
        Ok(Self {
            root,
            path,
            source,
            packet_size,
            feeds_key,
            named,
            stamp,
            digest,
            layout,
            notation,
            reader,
            totals: Mutex::default(),
        })
    }

    /// For a load that writes no row group of each piece.
    pub fn divide_finely(&self) {
        lock(&self.reader).iter_mut().for_each(|reader| reader.divide_finely(self.stamp.bytes));
    }

    /// The headings of the columns that are not read.
    pub fn ignored(&self) -> Vec<&str> {
        self.layout.ignored()
    }

    pub fn check_unchanged(&self) -> Result<()> {
        if Stamp::of(self.root, self.path)?.is_same(&self.stamp) {
            return Ok(());
        }
        Err(Error::failed("the file changed while it was read")
            .at(&Place::file(self.path))
            .help("run again when it is complete"))
    }

    /// The ledger's entry, once the file has been read to its end.
    pub fn entry(&self, request: u64) -> Entry {
        self.stamp.entry(self.path, self.digest.hash(), State::Loaded, Some(request))
    }

    fn packet(&self, decoded: Decoded) -> Result<Delivered> {
        lock(&self.totals).add(self.source, &decoded)?;
        let (Decoded { number, lines, mut columns, mut faults, .. }, source) = (decoded, self.source);
        let usual = if source.delivers == Delivers::Additive { Mode::Additive } else { Mode::After };
        let mut rows: Vec<Row> = lines.into_iter().map(|line| Row::new(line, usual)).collect();
        for (at, value) in &self.named {
            columns[*at] = match &columns[*at] {
                column if column.null_count() == column.len() => {
                    take(value, &UInt32Array::from_value(0, rows.len()), None)?
                }
                column => zip(&is_null(column)?, &Scalar::new(value), column)?,
            };
        }
        if let Some(own) = &source.recordmode
            && let Some(letters) = columns.pop()
        {
            let misshapen: Vec<usize> =
                faults.iter().filter(|fault| fault.field.is_none()).map(|fault| fault.row).collect();
            for (at, letter) in
                letters.as_string::<i32>().iter().map(|letter| letter.unwrap_or_default().trim()).enumerate()
            {
                match self.mode(own, letter) {
                    Ok(mode) => rows[at] = Row::new(rows[at].origin, mode),
                    Err(_) if misshapen.binary_search(&at).is_ok() => {}
                    Err(cause) => faults.push(Fault::of_value(at, letter, cause).in_field(RECORDMODE)),
                }
            }
            let is_needed = |name: &String| {
                let mut columns = source.columns.iter().zip(&self.feeds_key);
                source.cursor.as_ref().is_some_and(|cursor| cursor.field.name == *name)
                    || columns.all(|(column, feeds_key)| *feeds_key || column.field.name != *name)
            };
            faults.retain(|fault| rows[fault.row].mode != Mode::Delete || fault.field.as_ref().is_none_or(is_needed));
        }
        let mut packet = Packet { number, rows, columns, ..Packet::default() };
        if source.delivers.adds_up() {
            packet.negate_before_images(&source.measures)?;
        }
        Ok((packet, faults))
    }

    fn mode(&self, own: &ModeColumn, letter: &str) -> Result<Mode, String> {
        let mode = match own.values.as_slice() {
            [] => Mode::from_letter(letter).ok_or(Mode::UNKNOWN)?,
            values => {
                values.iter().find(|(own, _)| own.eq_ignore_ascii_case(letter)).map(|&(_, mode)| mode).ok_or_else(
                    || {
                        format!(
                            "is not one of this source's record modes, {}",
                            text::listed(values.iter().map(|(own, _)| own))
                        )
                    },
                )?
            }
        };
        if mode.takes_back() && self.source.delivers == Delivers::Additive && self.source.measures.is_empty() {
            return Err(
                "takes values back, so the source must list under `measures` the numbers that come negated".into()
            );
        }
        Ok(mode)
    }
}

fn open(root: &Path, path: &str, source: &Source, packet_size: usize) -> Result<Reader> {
    let columns: Vec<Column> =
        source.columns.iter().chain(source.recordmode.iter().map(|mode| &mode.column)).cloned().collect();
    Reader::open(&root.join(path), path, &source.dialect, &columns, packet_size)
}

impl Input for FileInput<'_> {
    fn pieces(&self) -> Result<Pieces<'_>> {
        let reader =
            lock(&self.reader).take().map_or_else(|| open(self.root, self.path, self.source, self.packet_size), Ok)?;
        *lock(&self.totals) = Totals::default();
        let packets = |piece| {
            Box::new(self.layout.decode(piece, &self.notation).map(|decoded| self.packet(decoded?))) as Piece<'_>
        };
        Ok(Box::new(reader.map(move |piece| piece.map(packets))))
    }

    fn place(&self, line: u64) -> Place {
        Place::line(self.path, line)
    }

    fn texts(&self, lines: &[u64]) -> Result<Vec<Texts>> {
        let source = self.source;
        let texts = |mut cells: Vec<String>| {
            let letter = source.recordmode.as_ref().and_then(|own| cells.pop().map(|letter| (own, letter)));
            // The source's own letters become the usual ones, and its words for NULL become nothing.
            let mode =
                letter.map(|(own, letter)| self.mode(own, letter.trim()).map_or(letter, |mode| mode.letter().into()));
            let cells = source
                .columns
                .iter()
                .zip(cells)
                .enumerate()
                .filter(|(_, (column, _))| !column.field.is_named(RECORDMODE));
            let cell = |(at, (column, cell)): (usize, (&Column, String))| {
                let cell = if source.dialect.trim { cell.trim() } else { &cell };
                let named = self
                    .named
                    .iter()
                    .find(|(named, _)| *named == at && cell.is_empty())
                    .map(|(_, value)| text::value(value, 0));
                (
                    column.field.name.clone(),
                    named.unwrap_or(if column.null.iter().any(|null| null == cell) { "" } else { cell }.into()),
                )
            };
            cells.map(cell).chain(mode.map(|mode| (RECORDMODE.into(), mode))).collect()
        };
        Ok(self.layout.cells_of(lines, &self.notation)?.into_iter().map(texts).collect())
    }

    fn conclude(&self) -> Result<()> {
        lock(&self.totals).check(self.source, self.path, &self.notation)
    }

    fn progress(&self) -> (u64, u64) {
        (self.digest.bytes(), self.stamp.bytes)
    }
}
