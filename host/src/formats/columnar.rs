//! Parquet files that a source delivers.

use std::error::Error;
use std::fs::File;
use std::io;
use std::path::Path;

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::lines::{write_cell, write_record};
use super::piped::{Pipe, Piped};

/// The names of the columns, and then a record for each row.
pub fn read(path: &Path) -> io::Result<Piped> {
    let file = File::open(path)?;
    Piped::new(move |pipe| write(file, pipe).map_err(|cause| cause.to_string()))
}

fn write(file: File, pipe: &mut Pipe) -> Result<(), Box<dyn Error>> {
    let (builder, mut cell) = (ParquetRecordBatchReaderBuilder::try_new(file)?, String::new());
    write_record(builder.schema().fields().iter().map(|field| field.name()), &mut pipe.text);
    pipe.text.push(b'\n');
    for batch in builder.build()? {
        let batch = batch?;
        let columns = batch.columns().iter().map(readable).collect::<Vec<_>>();
        let formatters = columns
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &FormatOptions::new()))
            .collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            for (at, (formatter, column)) in formatters.iter().zip(&columns).enumerate() {
                pipe.text.extend((at > 0).then_some(b','));
                cell.clear();
                formatter.value(row).write(&mut cell)?;
                match column.data_type() {
                    // Data frames write NaN for no value.
                    kind if kind.is_floating() && ["NaN", ""].contains(&cell.as_str()) => {}
                    kind if kind.is_floating() && cell.contains("e-") => pipe.native(&cell.parse::<f64>()?.to_string()),
                    kind if kind.is_floating() => pipe.native(cell.trim_end_matches(".0")),
                    _ if cell.is_empty() => {}
                    kind if kind.is_numeric() || kind.is_temporal() || *kind == DataType::Boolean => pipe.native(&cell),
                    _ => write_cell(cell.as_bytes(), &mut pipe.text),
                }
            }
            pipe.text.push(b'\n');
            pipe.flush()?;
        }
    }
    Ok(())
}

/// Some writers store text as bytes.
fn readable(column: &ArrayRef) -> ArrayRef {
    if let DataType::Dictionary(_, values) = column.data_type() {
        return cast(column, values).map_or_else(|_| column.clone(), |column| readable(&column));
    }
    let text = matches!(column.data_type(), DataType::Binary | DataType::LargeBinary)
        .then(|| cast(column, &DataType::Utf8).ok());
    text.flatten().filter(|text| text.null_count() == column.null_count()).unwrap_or_else(|| column.clone())
}
