//! Reads delimited files: deliveries and customizing tables alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};

use super::cells::{Cells, Record, trim};
use super::decode::{self, Digest, Encoding};
use super::header::Header;
use super::notation::{Mark, Notation, Sample, Topic};
use super::pieces::{Cut, Piece, Pieces};
use super::scan::line_ends;
use super::temporal::DateFormat;
use super::typed::parse_column;
use crate::model::{Error, Fault, Field, IoContext, Place, Result, text};

/// The header must end within this many bytes.
const HEAD_BYTES: usize = 1 << 20;

/// How a source's files are written.
#[derive(Debug, Clone)]
pub struct Dialect {
    pub delimiter: Option<u8>,
    pub encoding: Encoding,
    pub decimal: Option<Mark>,
    pub date_format: Option<DateFormat>,
    pub trim: bool,
    pub header: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            delimiter: None,
            encoding: Encoding::default(),
            decimal: None,
            date_format: None,
            trim: true,
            header: true,
        }
    }
}

/// A column to find in the header.
#[derive(Debug, Clone)]
pub struct Wanted {
    /// Its spellings; there is at least one.
    pub headings: Vec<String>,
    pub required: bool,
}

/// A column and how to read it.
#[derive(Debug, Clone)]
pub struct Column {
    pub field: Field,
    pub wanted: Wanted,
    /// Texts that stand for NULL, beside the empty one.
    pub null: Vec<String>,
    pub invalid_is_null: bool,
    /// The column is text, but a later step reads it as a value of this type.
    pub read_later_as: Option<crate::model::FieldType>,
}

impl Column {
    pub fn new(field: Field) -> Self {
        let wanted = Wanted { headings: vec![field.name.clone()], required: true };
        Self { field, wanted, null: Vec::new(), invalid_is_null: false, read_later_as: None }
    }
}

/// The rows of one packet.
pub struct Decoded {
    pub number: u64,
    pub lines: Vec<u64>,
    pub columns: Vec<ArrayRef>,
    /// A bad cell is NULL in its column, and a row of the wrong width is NULL in all.
    pub faults: Vec<Fault>,
}

/// Hands out a file's pieces in order. Its [`Layout`] decodes them, on any thread.
pub struct Reader {
    pub layout: Arc<Layout>,
    pub digest: Digest,
    pieces: Pieces,
    packet_size: usize,
}

/// Where a file has its columns.
pub struct Layout {
    path: PathBuf,
    file: String,
    dialect: Dialect,
    columns: Vec<Column>,
    encoding: Encoding,
    delimiter: u8,
    headings: Vec<String>,
    pub header_line: u64,
    /// The position of each column in the file, if it is there.
    pub positions: Vec<Option<usize>>,
}

impl Reader {
    /// `file` is what messages call the file.
    pub fn open(path: &Path, file: &str, dialect: &Dialect, columns: &[Column], packet_size: usize) -> Result<Self> {
        let digest = Digest::default();
        let (input, encoding) = decode::open(path, dialect.encoding, digest.clone()).doing("read", Path::new(file))?;
        let mut pieces = Pieces::new(file, input);
        while !pieces.is_end && pieces.text.len() < HEAD_BYTES {
            pieces.read_more()?;
        }
        let wanted: Vec<Wanted> = columns.iter().map(|column| column.wanted.clone()).collect();
        let header = Header::find(&pieces.text, pieces.is_end, file, dialect, &wanted)?;
        pieces.skip(header.as_ref().map_or(pieces.text.len(), |header| header.end));
        let layout = Layout {
            path: path.into(),
            file: file.into(),
            dialect: dialect.clone(),
            columns: columns.to_vec(),
            encoding,
            delimiter: header.as_ref().map_or(b',', |header| header.delimiter),
            header_line: header.as_ref().map_or(1, |header| header.line),
            positions: header.as_ref().map_or_else(|| vec![None; columns.len()], Header::positions),
            headings: header.map(|header| header.headings).unwrap_or_default(),
        };
        Ok(Self { layout: Arc::new(layout), digest, pieces, packet_size })
    }

    /// Keeps all threads busy to the end of a file of so many bytes, where nothing else calls for large pieces.
    pub fn divide_finely(&mut self, bytes: u64) {
        self.pieces.size = (bytes as usize / 128).clamp(256 << 10, self.pieces.size);
    }
}

impl Iterator for Reader {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pieces.next(self.layout.delimiter, self.packet_size).transpose()
    }
}

impl Layout {
    /// The headings that no column is bound to.
    pub fn ignored(&self) -> Vec<&str> {
        let unbound =
            self.headings.iter().enumerate().filter(|(position, _)| !self.positions.contains(&Some(*position)));
        unbound.map(|(_, heading)| heading.as_str()).filter(|heading| !heading.is_empty()).collect()
    }

    /// How this file writes numbers and dates. What is not declared is settled when it is first needed.
    pub fn notation(self: &Arc<Self>) -> Notation {
        let layout = Arc::clone(self);
        let (dialect, comma_separated) = (&self.dialect, self.delimiter == b',');
        Notation::of_file(dialect.decimal, dialect.date_format.clone(), comma_separated, move |topic, decides| {
            layout.first_value(topic, decides)
        })
    }

    /// Decodes a piece's packets one by one, so that each is worked on while it is in the cache.
    pub fn decode<'a>(
        &'a self,
        mut piece: Piece,
        notation: &'a Notation,
    ) -> impl Iterator<Item = Result<Decoded>> + 'a {
        std::mem::take(&mut piece.cuts).into_iter().map(move |cut| {
            let cells = self.cells(&mut piece.text, &cut)?;
            let (mut faults, mut values) = (self.wrong_widths(&cells), Vec::new());
            let columns = self.columns.iter().zip(&self.positions).map(|(column, position)| {
                let Some(position) = *position else {
                    return Ok(new_null_array(&column.field.kind.arrow(), cells.records.len()));
                };
                self.values(&cells, column, position, &mut values);
                let typed = parse_column(&values, column.field.kind, notation)?;
                faults.extend(
                    typed.faults_unless(column.invalid_is_null).map(|fault| fault.in_field(&column.field.name)),
                );
                Ok(typed.column)
            });
            let columns = columns.collect::<Result<_>>()?;
            Ok(Decoded {
                number: cut.number,
                lines: cells.records.iter().map(|record| record.line).collect(),
                columns,
                faults,
            })
        })
    }

    /// The records of a packet, without empty ones and repetitions of the header.
    fn cells<'a>(&self, text: &'a mut [u8], cut: &Cut) -> Result<Cells<'a>> {
        let text = &mut text[cut.bytes.clone()];
        if let Some(at) = self.encoding.first_invalid(text) {
            return Err(Error::failed(format!("this line has bytes that are not {}", self.encoding.name()))
                .at(&Place::line(&self.file, cut.first_line + line_ends(&text[..at])))
                .help("save the file as UTF-8, or name its source's `encoding`, such as \"windows-1252\""));
        }
        let mut cells = Cells::split(text, self.delimiter, cut.first_line)?;
        let mut records = std::mem::take(&mut cells.records);
        let first_heading = self.headings.first().map_or("", String::as_str);
        records.retain(|&record| {
            let first = trim(cells.get(record, 0));
            if !first.is_empty() && first != first_heading {
                return true;
            }
            let repeats_header = self.headings.len() > 1 && cells.all(record).map(trim).eq(&self.headings);
            !repeats_header && cells.all(record).any(|cell| !trim(cell).is_empty())
        });
        cells.records = records;
        Ok(cells)
    }

    fn wrong_widths(&self, cells: &Cells<'_>) -> Vec<Fault> {
        let width = self.headings.len();
        let wrong = cells.records.iter().enumerate().filter(|(_, record)| record.width() != width);
        let fault = |(row, record): (usize, &Record)| {
            let hint = if record.width() > width { "; a cell with the delimiter in it needs quotes" } else { "" };
            Fault::new(row, format!("the row has {}, not {width}{hint}", text::counted(record.width() as u64, "cell")))
        };
        wrong.map(fault).collect()
    }

    /// Replaces `values` by a column's texts, with "" for NULL.
    fn values<'a>(&self, cells: &Cells<'a>, column: &Column, position: usize, values: &mut Vec<&'a str>) {
        let (width, trims) = (self.headings.len(), self.dialect.trim || !column.field.kind.is_text());
        values.resize(cells.records.len(), "");
        for (value, &record) in values.iter_mut().zip(&cells.records) {
            let cell = if record.width() == width { cells.get(record, position) } else { "" };
            *value = if trims { trim(cell) } else { cell };
        }
        for null in &column.null {
            values.iter_mut().filter(|value| *value == null).for_each(|value| *value = "");
        }
    }

    /// Reads the file afresh up to the first value of `topic` that `decides`. Errors end the search
    /// quietly: the main pass reports them.
    fn first_value(&self, topic: Topic, decides: &dyn Fn(&str) -> bool) -> Option<Sample> {
        let concerns = |column: &Column| topic.concerns(column.read_later_as.unwrap_or(column.field.kind));
        let columns = self.columns.iter().zip(&self.positions).filter(|(column, _)| concerns(column));
        let mut columns: Vec<_> = columns.filter_map(|(column, position)| Some((column, (*position)?))).collect();
        columns.sort_by_key(|&(_, position)| position);
        for piece in Reader::open(&self.path, &self.file, &self.dialect, &self.columns, 1024).ok()? {
            let Piece { mut text, cuts } = piece.ok()?;
            for cut in &cuts {
                let cells = self.cells(&mut text, cut).ok()?;
                let first = |&(column, position): &(&Column, usize)| {
                    let mut values = Vec::new();
                    self.values(&cells, column, position, &mut values);
                    let row = values.iter().position(|value| decides(value))?;
                    Some(Sample { line: cells.records[row].line, value: values[row].into() })
                };
                if let Some(sample) = columns.iter().filter_map(first).min_by_key(|sample| sample.line) {
                    return Some(sample);
                }
            }
        }
        None
    }
}
