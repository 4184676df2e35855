//! Finds the stored rows that routines have asked to delete.

use arrow::buffer::BooleanBuffer;
use roaring::RoaringBitmap;

use crate::formats::RangeTable;
use crate::model::range::Range;
use crate::model::{Error, Failure, Field, Result};
use crate::warehouse::Version;

/// For each file of `version`, the rows that pass any of the range tables.
pub fn rows(version: &Version, deletions: &[Vec<Range>], threads: usize) -> Result<Vec<RoaringBitmap>> {
    if deletions.is_empty() {
        return Ok(vec![RoaringBitmap::new(); version.files.len()]);
    }
    let blame = |mut error: Error| {
        error.kind = Failure::Failed;
        error.within(format!("a routine asked for a deletion that does not fit `{}`", version.table.name))
    };
    let is_named = |field: &&Field| deletions.iter().flatten().any(|range| field.is_named(&range.field));
    let fields: Vec<Field> = version.table.fields.iter().filter(is_named).cloned().collect();
    let distinct: std::collections::HashSet<&Vec<Range>> = deletions.iter().collect();
    deletions.iter().try_for_each(|ranges| RangeTable::new(ranges, &version.table.fields).map(drop)).map_err(blame)?;
    let tables = distinct.into_iter().map(|ranges| RangeTable::new(ranges, &fields)).collect::<Result<Vec<_>>>()?;

    let passing = version.rows().filter(&fields, threads, |_, columns, count| {
        let mut any = BooleanBuffer::new_unset(count);
        for table in &tables {
            any = &any | &table.all_pass(&columns, count)?;
        }
        Ok(any.set_indices_u32().collect())
    })?;
    Ok(passing.0.into_iter().map(|(_, rows)| rows).collect())
}
