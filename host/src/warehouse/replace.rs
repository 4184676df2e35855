//! Lets a table be loaded afresh by many requests, and shows that as the net change of one.
//!
//! All of it happens within one [`Warehouse::atomically`], so nobody sees the table empty.

use rusqlite::params;

use super::catalog::CURRENT;
use super::{Difference, TableChange, Version, Warehouse};
use crate::model::{Counts, Result, Table};

/// A table as it was before it was emptied.
pub struct Emptied {
    old: Version,
    version_number: u64,
    /// The first of the requests that load it afresh.
    first: u64,
}

impl Warehouse {
    pub fn empty(&self, table: &Table) -> Result<Emptied> {
        let (old, version_number, first) =
            (self.current(table)?, self.version_number(&table.name)?, self.next_request()?);
        self.end_holds(&table.name, CURRENT, first.cast_signed())?;
        self.catalog.execute("DELETE FROM cursors WHERE target = ?", [&table.name])?;
        Ok(Emptied { old, version_number, first })
    }

    /// Takes back what has been loaded since, and returns the change that leads there from the old rows.
    pub fn net_change(&self, Emptied { old, version_number, first }: Emptied) -> Result<(TableChange, Counts)> {
        let (name, first, new) = (&old.table.name, first.cast_signed(), self.current(&old.table)?);
        self.catalog.execute("DELETE FROM holds WHERE table_name = ? AND since >= ?", params![name, first])?;
        self.end_holds(name, first, CURRENT)?;
        self.catalog.execute("UPDATE requests SET changed = 0 WHERE target = ? AND id >= ?", params![name, first])?;
        self.catalog
            .execute("UPDATE tables SET version = ? WHERE name = ?", params![version_number.cast_signed(), name])?;

        let mut old_holds: Vec<_> = old.files.iter().map(|file| file.holds.clone()).collect();
        old_holds.iter_mut().flat_map(|holds| holds.values_mut()).for_each(|rows| rows.clear());
        let mut new_holds: Vec<_> = new.files.iter().map(|file| file.holds.clone()).collect();
        let same = Difference::by_address(&old, &new).same_again(&new)?;
        // The hidden columns of aggregates may differ where the values do not.
        for (was, is) in same.iter().filter(|_| !old.table.has_aggregates()) {
            for (load, rows) in &mut new_holds[is.file as usize] {
                if rows.remove(is.row) {
                    old_holds[was.file as usize].entry(load.clone()).or_default().insert(was.row);
                }
            }
        }
        let mut change = TableChange::default();
        old.files.iter().zip(old_holds).for_each(|(file, holds)| change.hold_rows(file, holds));
        let used = new.files.iter().zip(new_holds).filter(|(_, holds)| holds.values().any(|rows| !rows.is_empty()));
        change.holds.extend(used.map(|(file, holds)| (file.data.name.clone(), holds)));
        for file in self.files(name)?.iter().filter(|file| file.request().cast_signed() >= first) {
            if !change.holds.contains_key(&file.name) {
                self.catalog.execute("DELETE FROM files WHERE name = ?", [&file.name])?;
            }
        }

        let (unchanged, mut common) = (same.len() as u64, 0);
        for part in old.rows().parts()? {
            let keys = part.rows.iter().map(|row| Ok(part.file.entry(row)?.0)).collect::<Result<Vec<_>>>()?;
            common += new.probe(&keys)?.iter().flatten().count() as u64;
        }
        let (inserted, updated, deleted) = (new.len() - common, common - unchanged, old.len() - common);
        Ok((change, Counts { inserted, updated, deleted, unchanged, ..Counts::default() }))
    }

    fn end_holds(&self, table: &str, until: i64, new_until: i64) -> Result<()> {
        let sql = "UPDATE holds SET until = ? WHERE table_name = ? AND until = ?";
        Ok(self.catalog.execute(sql, params![new_until, table, until]).map(drop)?)
    }
}
