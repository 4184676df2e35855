//! What a request does to the files of its target.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{DataFile, Holds, StoredFile, Version, Written};

#[derive(Default)]
pub struct TableChange {
    pub(super) new_files: Vec<Arc<DataFile>>,
    /// The holds that differ from before, by file.
    pub holds: BTreeMap<String, Holds>,
}

impl TableChange {
    /// Notes who holds the rows of a stored file from now on.
    pub fn hold_rows(&mut self, file: &StoredFile, mut holds: Holds) {
        holds.retain(|load, rows| file.holds.get(load).map_or(!rows.is_empty(), |before| before != rows));
        if !holds.is_empty() {
            self.holds.insert(file.data.name.clone(), holds);
        }
    }

    /// Like [`Self::hold_rows`], but the `moved` rows take their holders with them to the given
    /// positions of the new file.
    pub fn move_rows(&mut self, file: &StoredFile, mut holds: Holds, moved: &[(u32, u32)], new_holds: &mut Holds) {
        let old: RoaringBitmap = moved.iter().map(|&(old, _)| old).collect();
        for (load, rows) in &mut holds {
            let held = &old & &*rows;
            let holds_all = held.len() == old.len();
            let positions = moved.iter().filter(|(old, _)| holds_all || held.contains(*old)).map(|&(_, new)| new);
            *new_holds.entry(load.clone()).or_default() |= positions.collect::<RoaringBitmap>();
            *rows -= held;
        }
        self.hold_rows(file, holds);
    }

    /// `holds` goes by the positions among all that has been written.
    pub fn hold_new_rows(&mut self, written: Option<Written>, holds: Holds) {
        for (file, positions) in written.into_iter().flat_map(|written| written.files) {
            let within = |held: &RoaringBitmap| match positions.is_subset(held) {
                true => file.all_rows(),
                false if positions.max() == Some(file.facts.rows - 1) => held & &positions,
                false => {
                    (0..).zip(&positions).filter(|(_, position)| held.contains(*position)).map(|(row, _)| row).collect()
                }
            };
            self.holds
                .insert(file.name.clone(), holds.iter().map(|(load, held)| (load.clone(), within(held))).collect());
            self.new_files.push(file);
        }
    }

    /// What makes one version of a table into another.
    pub(super) fn between(from: &Version, to: &Version) -> Self {
        let mut change = Self::default();
        let mut wanted: BTreeMap<_, _> =
            to.files.iter().map(|file| (file.data.name.clone(), file.holds.clone())).collect();
        for file in &from.files {
            let mut holds = wanted.remove(&file.data.name).unwrap_or_default();
            file.holds.keys().for_each(|load| _ = holds.entry(load.clone()).or_default());
            change.hold_rows(file, holds);
        }
        change.holds.extend(wanted);
        change
    }
}
