//! Each key's net difference between two versions of a table.
//!
//! Rows are never changed in place, so the difference follows from which rows are live in each. That
//! is why no change log has to be written.

use std::sync::Arc;

use super::{Address, Selection, Version};
use crate::model::{Counts, Result};

#[derive(Default)]
pub struct Difference {
    /// The old rows of the keys that changed or went.
    pub removed: Selection,
    /// The new rows of the keys that changed or came.
    pub added: Selection,
}

impl Difference {
    pub fn between(old: &Version, new: &Version) -> Result<Self> {
        let mut difference = Self::by_address(old, new);
        // A row can come back as it was, or be written again with only its hidden columns changed.
        for (was, is) in difference.same_again(new)? {
            difference.removed.0[was.file as usize].1.remove(was.row);
            difference.added.0[is.file as usize].1.remove(is.row);
        }
        Ok(difference)
    }

    /// The keys that come, change and go.
    pub fn count(old: &Version, new: &Version) -> Result<Counts> {
        let (Self { removed, added }, mut updated) = (Self::between(old, new)?, 0);
        for part in removed.parts()? {
            updated += new.probe(&part.keys()?)?.iter().flatten().count() as u64;
        }
        Ok(Counts { inserted: added.len() - updated, updated, deleted: removed.len() - updated, ..Counts::default() })
    }

    /// Counts a row as changed whenever it has been written again. Each side has an entry for each of its files.
    pub fn by_address(old: &Version, new: &Version) -> Self {
        Self { removed: only_in(old, new), added: only_in(new, old) }
    }

    /// The removed rows that `new` has with the same values, each with its address there.
    pub(super) fn same_again(&self, new: &Version) -> Result<Vec<(Address, Address)>> {
        let mut same = Vec::new();
        for (position, (file, rows)) in (0..).zip(&self.removed.0) {
            for rows in rows.iter().collect::<Vec<u32>>().chunks(8192) {
                let (keys, contents): (Vec<_>, Vec<_>) =
                    rows.iter().map(|&row| file.entry(row)).collect::<Result<_>>()?;
                for ((&row, content), found) in rows.iter().zip(contents).zip(new.probe(&keys)?) {
                    let found = found.filter(|found| found.content == content);
                    same.extend(found.map(|found| (Address { file: position, row }, found.address)));
                }
            }
        }
        Ok(same)
    }
}

/// One entry for each of `version`'s files.
fn only_in(version: &Version, other: &Version) -> Selection {
    let rows = version.files.iter().map(|file| {
        let rows = match other.files.binary_search_by(|other| other.data.name.cmp(&file.data.name)) {
            Ok(same) => &file.live - &other.files[same].live,
            Err(_) => file.live.clone(),
        };
        (Arc::clone(&file.data), rows)
    });
    Selection(rows.collect())
}
