//! An image that a load's steps do not let through says that its key has left the load.

use arrow::array::new_null_array;
use hashbrown::HashSet;

use crate::model::{Mode, Packet, Result, Table};
use crate::source;
use crate::transform::{Subset, Transformer};

/// Adds to what has `passed` a row for each other one of `delivered`. `key` computes the key of `table`.
pub fn add(
    passed: Packet,
    delivered: &Packet,
    (table, key): (&Table, &Subset),
    transformer: &Transformer<'_>,
) -> Result<Packet> {
    let origins: HashSet<u64> = passed.rows.iter().map(|row| row.origin).collect();
    let left = (0..)
        .zip(&delivered.rows)
        .filter(|(_, row)| !matches!(row.mode, Mode::Before | Mode::Delete) && !origins.contains(&row.origin));
    let columns = key.inputs.iter().map(|&at| delivered.columns[at].clone()).collect();
    let left = Packet { columns, rows: delivered.rows.clone(), ..*delivered }.only(left.map(|(at, _)| at).collect())?;
    let mut keys = transformer.run_subset(key, left)?;
    if keys.rows.is_empty() {
        return Ok(passed);
    }
    let mut columns: Vec<_> =
        table.fields.iter().map(|field| new_null_array(&field.kind.arrow(), keys.rows.len())).collect();
    table.key.iter().zip(keys.columns).for_each(|(&at, column)| columns[at] = column);
    keys.rows.iter_mut().for_each(|row| row.mode = Mode::Left);
    source::merged([passed, Packet { columns, ..keys }])
}
