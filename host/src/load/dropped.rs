//! What a delivered row still says when a load's steps do not let it through.

use arrow::array::new_null_array;

use crate::check::Projection;
use crate::model::{Mode, Packet, Result, Row, Table};
use crate::transform::Transformer;

/// The positions of the rows of `delivered` that nothing in `passed` stems from. Steps keep rows in their order.
pub fn rows(delivered: &[Row], passed: &[Row]) -> Vec<u32> {
    let mut passed = passed.iter().peekable();
    let mut is_dropped =
        |row: &Row| std::iter::from_fn(|| passed.next_if(|next| next.origin == row.origin)).count() == 0;
    (0..).zip(delivered).filter(|(_, row)| is_dropped(row)).map(|(at, _)| at).collect()
}

/// Before images and deletions say nothing of where a row is now.
pub fn present(delivered: &Packet, rows: &[u32]) -> Vec<u32> {
    rows.iter()
        .copied()
        .filter(|&at| !matches!(delivered.rows[at as usize].mode, Mode::Before | Mode::Delete))
        .collect()
}

/// Some rows of `delivered` as rows of `table`, in which only the fields of `projection` have values.
pub fn project(
    delivered: &Packet,
    rows: Vec<u32>,
    (table, projection): (&Table, &Projection),
    transformer: &Transformer<'_>,
) -> Result<Packet> {
    let columns = projection.subset.inputs.iter().map(|&at| delivered.columns[at].clone()).collect();
    let narrow = Packet { columns, rows: delivered.rows.clone(), ..*delivered }.only(rows)?;
    let mut packet = transformer.run_subset(&projection.subset, narrow)?;
    let mut columns: Vec<_> =
        table.fields.iter().map(|field| new_null_array(&field.kind.arrow(), packet.rows.len())).collect();
    projection.fields.iter().zip(packet.columns).for_each(|(&at, column)| columns[at] = column);
    packet.rows.iter_mut().for_each(|row| row.mode = Mode::Left);
    Ok(Packet { columns, ..packet })
}
