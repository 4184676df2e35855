//! Decides whether a table's stored rows can be read under a changed definition.

use super::Warehouse;
use crate::model::{Aggregate, Error, Field, Result, Table, text};

impl Warehouse {
    /// Added fields and widened types apply by themselves. Any other change is refused while the
    /// table has history, since the stored rows would no longer mean what they did.
    pub fn admit(&self, table: &Table) -> Result<()> {
        let Some(stored) = self.definition(&table.name)? else { return Ok(()) };
        match conflict(&stored, table) {
            Some(conflict) if !self.files(&table.name)?.is_empty() => {
                Err(Error::invalid(format!("{} `{}` has been loaded, and {conflict}", stored.kind, table.name))
                    .help("`afterimage migrate` shows what that would do to its rows; or take the change back"))
            }
            _ => Ok(()),
        }
    }

    /// The definition under which to show a table: its own, or the stored one if that is in conflict.
    pub fn readable(&self, table: &Table) -> Result<Table> {
        let stored = self.definition(&table.name)?.filter(|stored| conflict(stored, table).is_some());
        Ok(stored.unwrap_or_else(|| table.clone()))
    }
}

/// Why rows stored under one definition cannot be read under another.
pub fn conflict(stored: &Table, table: &Table) -> Option<String> {
    let key = |table: &Table| {
        let mut names: Vec<String> = table.key_fields().into_iter().map(|field| field.name.to_lowercase()).collect();
        names.sort();
        names
    };
    if stored.kind != table.kind {
        return Some(format!("it is now a {}", table.kind));
    }
    if key(stored) != key(table) {
        return Some(format!("its key was {}", text::listed(key(stored))));
    }
    stored
        .fields
        .iter()
        .find_map(|old| match table.position(&old.name).map(|position| table.fields[position].kind) {
            None => Some(format!("its field `{}` is gone", old.name)),
            Some(kind) if !kind.holds(old.kind) => {
                Some(format!("its field `{}` was {} and is now {kind}", old.name, old.kind))
            }
            Some(_) => None,
        })
        .or_else(|| {
            let now = |old: &Field| table.position(&old.name).and_then(|at| table.aggregates[at]);
            let word = |way: Option<Aggregate>| way.map_or("overwritten".into(), |way| format!("a `{}`", way.word()));
            let (old, &was) = stored.fields.iter().zip(&stored.aggregates).find(|(old, was)| now(old) != **was)?;
            Some(format!("its field `{}` was {} and is now {}", old.name, word(was), word(now(old))))
        })
}
