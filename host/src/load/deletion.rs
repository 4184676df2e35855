//! Finds the stored rows that routines have asked to delete.

use arrow::buffer::BooleanBuffer;
use roaring::RoaringBitmap;

use crate::model::range::Range;
use crate::model::{Error, Failure, Field, Result, parallel};
use crate::transform::RangeTable;
use crate::warehouse::{Part, Version};

/// For each file of `version`, the rows that pass any of the range tables.
pub fn rows(version: &Version, deletions: &[Vec<Range>], threads: usize) -> Result<Vec<RoaringBitmap>> {
    let mut cleared = vec![RoaringBitmap::new(); version.files.len()];
    if deletions.is_empty() {
        return Ok(cleared);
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

    let passing = |(file, part): (usize, Part)| {
        let (columns, count) = (part.read(&fields)?, part.rows.len() as usize);
        let mut any = BooleanBuffer::new_unset(count);
        for table in &tables {
            any = &any
                | &table
                    .passes(|at| columns[at].clone())
                    .try_fold(BooleanBuffer::new_set(count), |all, passes| Ok::<_, Error>(&all & &passes?))?;
        }
        Ok((
            file,
            part.rows
                .iter()
                .zip(any.iter())
                .filter(|(_, passes)| *passes)
                .map(|(row, _)| row)
                .collect::<RoaringBitmap>(),
        ))
    };
    let mut parts = Vec::new();
    for (position, file) in version.files.iter().enumerate() {
        parts.extend(file.data.parts(&file.live)?.into_iter().map(|part| Ok((position, part))));
    }
    parallel::in_order(threads, parts.into_iter(), passing, |(file, rows)| {
        cleared[file] |= rows;
        Ok(())
    })?;
    Ok(cleared)
}
