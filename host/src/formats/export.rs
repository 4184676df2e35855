//! Typed columns to bytes.

use std::path::Path;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use regex::Regex;

use super::lines::write_cell;
use crate::model::{Error, Result, choice};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Export {
    Csv,
    /// One array of objects.
    Json,
    Parquet,
}

#[derive(Default)]
pub struct Exported {
    pub rows: u64,
    /// The cells that a spreadsheet would have run, and that got a leading `'`.
    pub defused: u64,
}

/// Takes the next bytes. False says that no more are wanted.
type Out<'a> = dyn FnMut(&[u8]) -> Result<bool> + 'a;

impl Export {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        choice("format", &extension, &[("csv", Self::Csv), ("json", Self::Json), ("parquet", Self::Parquet)])
            .map_err(|error| error.help("end the file's name in .csv, .json or .parquet"))
    }

    /// Writes each batch as it comes. Nothing is written if the first one fails.
    pub fn write(
        self,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        verbatim: bool,
        out: &mut Out<'_>,
    ) -> Result<Exported> {
        let (fields, mut bytes, mut exported) = (schema.fields(), Vec::new(), Exported::default());
        let is_repeated = |at: &usize| fields[..*at].iter().any(|other| other.name() == fields[*at].name());
        if let Some(at) = (0..fields.len()).find(is_repeated).filter(|_| self != Self::Csv) {
            return Err(Error::invalid(format!("two columns are called `{}`", fields[at].name()))
                .help("rename one of them with AS"));
        }
        if self == Self::Parquet {
            return parquet(schema, batches, out);
        }
        let mut csv_cell = |at: usize, text: &str, bytes: &mut Vec<u8>| {
            bytes.extend((at > 0).then_some(b','));
            if !verbatim && is_formula(text) {
                exported.defused += 1;
                write_cell(format!("'{text}").as_bytes(), bytes);
            } else if fields.len() == 1 && text.is_empty() {
                bytes.extend(b"\"\"");
            } else {
                write_cell(text.as_bytes(), bytes);
            }
        };
        let names: Vec<String> =
            fields.iter().map(|field| serde_json::Value::from(field.name().as_str()).to_string() + ":").collect();
        if self == Self::Csv {
            fields.iter().enumerate().for_each(|(at, field)| csv_cell(at, field.name(), &mut bytes));
        }
        bytes.push(if self == Self::Csv { b'\n' } else { b'[' });
        let (mut rows, mut is_wanted) = (0, true);
        for batch in batches {
            each_row(&batch?, |cells| {
                rows += 1;
                if self == Self::Csv {
                    cells.iter().enumerate().for_each(|(at, (text, _))| csv_cell(at, text, &mut bytes));
                    return bytes.push(b'\n');
                }
                bytes.extend(if rows == 1 { "{" } else { ",\n{" }.as_bytes());
                for (at, (text, is_null)) in cells.iter().enumerate() {
                    bytes.extend((at > 0).then_some(b','));
                    bytes.extend(names[at].as_bytes());
                    json_value((!is_null).then_some(text), fields[at].data_type(), &mut bytes);
                }
                bytes.push(b'}');
            })?;
            is_wanted = out(&bytes)?;
            bytes.clear();
            if !is_wanted {
                break;
            }
        }
        if is_wanted {
            bytes.extend(if self == Self::Json { "]\n" } else { "" }.as_bytes());
            out(&bytes)?;
        }
        Ok(Exported { rows, ..exported })
    }
}

/// Calls `take` with the text of each value of a row, and whether it is NULL.
pub fn each_row(batch: &RecordBatch, mut take: impl FnMut(&[(String, bool)])) -> Result<()> {
    let options = FormatOptions::new();
    let columns =
        batch.columns().iter().map(|column| Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls())));
    let (columns, mut cells) =
        (columns.collect::<Result<Vec<_>>>()?, vec![(String::new(), false); batch.num_columns()]);
    for row in 0..batch.num_rows() {
        for ((text, is_null), (formatter, nulls)) in cells.iter_mut().zip(&columns) {
            text.clear();
            *is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            formatter
                .value(row)
                .write(text)
                .map_err(|cause| Error::failed(format!("a value cannot be shown: {cause}")))?;
        }
        take(&cells);
    }
    Ok(())
}

/// After a sign, only a call or a link can do harm; phone numbers and the like stay as they are.
fn is_formula(text: &str) -> bool {
    static FORMULA: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)^\s*(=.|[-+@].*([[:alpha:]][\w.]*\s*\(|[|!]))").ok());
    text.trim_start().starts_with(['=', '-', '+', '@'])
        && FORMULA.as_ref().is_some_and(|formula| formula.is_match(text))
}

fn json_value(text: Option<&String>, kind: &DataType, bytes: &mut Vec<u8>) {
    let is_bare = |text: &str| {
        kind.is_integer()
            || *kind == DataType::Boolean
            || (kind.is_floating() && text.parse().is_ok_and(f64::is_finite))
    };
    match text {
        Some(text) if is_bare(text) => bytes.extend(text.as_bytes()),
        // Writing text to memory cannot fail.
        other => _ = serde_json::to_writer(bytes, &other),
    }
}

fn parquet(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut Out<'_>,
) -> Result<Exported> {
    let unfit = |cause| Error::failed(format!("the rows cannot be written as Parquet: {cause}"));
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_row_count(Some(1 << 17));
    let (mut writer, mut rows) =
        (ArrowWriter::try_new(Vec::new(), schema, Some(properties.build())).map_err(unfit)?, 0);
    for batch in batches {
        let batch = batch?;
        rows += batch.num_rows() as u64;
        writer.write(&batch).map_err(unfit)?;
        // The writer counts what it has written, so its buffer can be emptied.
        out(&std::mem::take(writer.inner_mut()))?;
    }
    out(&writer.into_inner().map_err(unfit)?)?;
    Ok(Exported { rows, defused: 0 })
}
