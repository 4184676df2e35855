//! Each key's net difference between two versions of a table.
//!
//! Rows are never changed in place, so the difference follows from which rows are live in each. That
//! is why no change log has to be written.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Selection, Version};
use crate::model::Result;

#[derive(Default)]
pub struct Difference {
    /// The old rows of the keys that changed or went.
    pub removed: Selection,
    /// The new rows of the keys that changed or came.
    pub added: Selection,
}

impl Difference {
    pub fn between(old: &Version, new: &Version) -> Result<Self> {
        let (mut removed, mut added) = (only_in(old, new), only_in(new, old));
        // A row can come back as it was, or be written again with only its hidden columns changed.
        let mut same_again = vec![RoaringBitmap::new(); new.files.len()];
        for (file, rows) in &mut removed.0 {
            let positions: Vec<u32> = rows.iter().collect();
            for positions in positions.chunks(8192) {
                let (keys, contents): (Vec<_>, Vec<_>) =
                    positions.iter().map(|&row| file.entry(row)).collect::<Result<_>>()?;
                for ((&row, content), found) in positions.iter().zip(contents).zip(new.probe(&keys)?) {
                    if let Some(found) = found.filter(|found| found.content == content) {
                        rows.remove(row);
                        same_again[found.address.file as usize].insert(found.address.row);
                    }
                }
            }
        }
        added.0.iter_mut().zip(same_again).for_each(|((_, rows), same)| *rows -= same);
        Ok(Self { removed, added })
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
