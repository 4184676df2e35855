//! What a request does to the files of its target.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{DataFile, Holds, StoredFile};

#[derive(Default)]
pub struct TableChange {
    pub new_file: Option<Arc<DataFile>>,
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

    pub fn hold_new_rows(&mut self, holds: Holds) {
        if let Some(file) = &self.new_file {
            self.holds.insert(file.name.clone(), holds);
        }
    }
}
