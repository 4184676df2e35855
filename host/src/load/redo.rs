//! Finds the rows of a source table that have not changed, but whose results have.

use hashbrown::HashSet;

use crate::check::LoadPlan;
use crate::model::{Error, Mode, Packet, Result, Row, fingerprint};
use crate::source::TableRows;
use crate::transform::{Action, Context, Transformer};
use crate::warehouse::{Difference, Selection};

/// Force delta: the rows for which some lookup finds something else than it did.
///
/// The first such lookup of a row still looks for the same as before, so it is enough to compute what each one
/// looked for then. Only the fields that this takes are read.
pub fn looked_up(
    load: &LoadPlan,
    rows: Selection,
    (former, [then, now]): (&Transformer<'_>, [&Context; 2]),
    threads: usize,
) -> Result<Selection> {
    let (pipeline, mut redone) = (&load.pipeline, Selection::default());
    for (position, step) in load.lookups().filter(|(_, step)| !step.is_frozen) {
        let lookup = former.lookup(position).ok_or_else(|| Error::bug("a lookup is not where it was"))?;
        let changed = lookup
            .changed_keys(&Difference::between(&then.tables[&step.table.name], &now.tables[&step.table.name])?)?;
        if changed.is_empty() {
            continue;
        }
        let reads = || pipeline.steps[position].reads.clone();
        let mut subset = pipeline.subset(reads(), |_, _| false);
        // A routine may fail the request at a row that never reaches it.
        if !pipeline.functions.is_empty()
            || pipeline.steps_of(&subset).any(|step| matches!(step.action, Action::Routine(_)))
        {
            subset = pipeline.subset(reads(), |at, step| at < position && step.drops_rows);
        }
        let rest = rows.clone().without(&redone);
        let concerned = rest.filter(&pipeline.input_fields(&subset.inputs), threads, |written, columns, count| {
            let mut found = Vec::new();
            for start in (0..count).step_by(load.packet_size) {
                let length = load.packet_size.min(count - start);
                let rows = (start..start + length).map(|row| Row::new(row as u64, Mode::After)).collect();
                let columns = columns.iter().map(|column| column.slice(start, length)).collect();
                let packet = former.run_subset(&subset, Packet { written, rows, columns, ..Packet::default() })?;
                let keys = lookup.keys(&packet)?.into_iter().zip(&packet.rows);
                found.extend(keys.filter(|(key, _)| changed.contains(key)).map(|(_, row)| row.origin as u32));
            }
            found.dedup();
            Ok(found)
        })?;
        redone = concerned.with(&redone);
    }
    Ok(redone)
}

/// The rows that share their `group_by` values with one that has changed.
pub fn groups(load: &LoadPlan, rows: Selection, changed: &TableRows, threads: usize) -> Result<Selection> {
    let fields = load.pipeline.input_fields(&load.group_by);
    let keys = |columns: Vec<_>, rows: usize| {
        fingerprint::keys(fields.iter().map(|field| field.name.as_str()).zip(&columns), rows)
    };
    let mut touched = HashSet::new();
    for part in changed.removed.parts()?.into_iter().chain(changed.added.parts()?) {
        touched.extend(keys(part.read(&fields)?, part.rows.len() as usize));
    }
    rows.filter(&fields, threads, |_, columns, count| {
        Ok((0..).zip(keys(columns, count)).filter(|(_, key)| touched.contains(key)).map(|(row, _)| row).collect())
    })
}
