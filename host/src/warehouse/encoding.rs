//! Chooses how a data file's columns are encoded.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Schema;
use hashbrown::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::model::{Field, FieldType};

/// Small, so that fetching a few rows costs little however large the table is.
pub const PAGE_ROWS: usize = 1024;
/// The numbers of a dictionary's entries are skipped without being decoded, so there the page headers cost most.
const DICTIONARY_PAGE_ROWS: usize = 8 * PAGE_ROWS;

/// `sample` has some rows of each field, or no columns at all.
pub fn writer<W: Write + Send>(
    output: W,
    fields: &[Field],
    sample: &[ArrayRef],
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let mut properties =
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).set_write_batch_size(PAGE_ROWS);
    for (at, field) in fields.iter().enumerate() {
        let has_dictionary = field.kind == FieldType::Date || sample.get(at).is_some_and(has_few_values);
        // Integers, and the numbers of a dictionary's entries, pack tighter and faster than they compress.
        let (encoding, compresses) = match field.kind {
            FieldType::Text(_) | FieldType::Digits(_) => (Encoding::DELTA_LENGTH_BYTE_ARRAY, !has_dictionary),
            FieldType::Decimal(19.., _) | FieldType::Float | FieldType::Boolean => (Encoding::PLAIN, true),
            _ => (Encoding::DELTA_BINARY_PACKED, false),
        };
        let column = || ColumnPath::new(vec![field.name.clone()]);
        properties = properties
            .set_column_dictionary_enabled(column(), has_dictionary)
            .set_column_encoding(column(), encoding)
            .set_column_data_page_row_count_limit(
                column(),
                if has_dictionary { DICTIONARY_PAGE_ROWS } else { PAGE_ROWS },
            )
            .set_column_compression(
                column(),
                if compresses { Compression::LZ4_RAW } else { Compression::UNCOMPRESSED },
            );
    }
    let schema = Arc::new(Schema::new(fields.iter().map(Field::arrow).collect::<Vec<_>>()));
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(output, schema, options)?.into_serialized_writer()
}

/// Whether text comes from a short list, as master data does. A document number also repeats, but only in a run.
fn has_few_values(column: &ArrayRef) -> bool {
    let Some(text) = column.as_string_opt::<i32>() else { return false };
    let mut runs: Vec<&str> = text.iter().flatten().collect();
    runs.dedup();
    let distinct = runs.iter().collect::<HashSet<_>>().len();
    distinct * 3 <= text.len() && (distinct <= 16 || distinct * 10 < runs.len() * 9)
}
