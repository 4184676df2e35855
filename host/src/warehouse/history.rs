//! What loads remember of their deliveries: each good request, the newest of each slice, and cursors.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::catalog::{from_json, to_json};
use super::{LoadId, Warehouse};
use crate::model::ordinal::Ordinal;
use crate::model::{Field, FieldType, Result};

/// A good request, with all that it takes to make it again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Taken {
    pub request: u64,
    pub load: String,
    /// In microseconds since 1970.
    pub started: i64,
    /// The request that last made it: itself, or one of a rebuild.
    pub made_by: u64,
    /// The load's definition then.
    pub definition: String,
    /// It left delivered rows in the error stack, or took them from there.
    pub uses_stack: bool,
    /// The control values that it read.
    pub control: BTreeMap<String, String>,
    /// There is none if it read a store or cube for another.
    pub receipt: Option<Receipt>,
}

impl Taken {
    pub fn was_full(&self) -> bool {
        self.definition.ends_with(" full")
    }
}

/// A delivery as it was loaded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub path: String,
    /// The file that it first came in, if `path` names a journal's delivery.
    pub file: String,
    pub bytes: u64,
    pub hash: String,
    /// For differences: the length and hash of the text, without its line ends.
    pub text: Option<(u64, String)>,
    pub rows: u64,
    /// What the source said that its files are.
    pub delivers: String,
    pub label: Label,
    /// The window that was stated.
    pub window: Option<[String; 2]>,
    pub is_transferred: bool,
    /// The fields that a journal shows negated in its before images.
    pub negated: Vec<String>,
}

/// What the name of a file says.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Label {
    pub source: String,
    /// By field. In a journal's receipt they are the journal's fields.
    pub values: BTreeMap<String, String>,
    /// The `per` values. A delivery waits only for those of its own lane.
    pub lane: Vec<String>,
    /// The values that order the files.
    pub order: Vec<(FieldType, String)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Period {
    pub ordinal: Ordinal,
    pub text: String,
}

/// The newest delivery of one `per` value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Newest {
    pub slice: Vec<String>,
    pub path: String,
    pub label: Label,
    /// When the slice last had a delivery, in microseconds since 1970.
    pub loaded: i64,
    /// Where the latest of its windows started.
    pub start: Option<Period>,
}

/// How far a cursor has come in one lane.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pointer {
    pub lane: Vec<String>,
    pub field: String,
    /// The fields that fingerprints are taken of.
    pub compared: Vec<Field>,
    pub value: Option<Ordinal>,
    /// Where the overlap starts.
    pub floor: Option<Ordinal>,
    /// The file that was read, and the lowest value in it that `upper` has left out.
    pub left_out: Option<(String, Ordinal)>,
    /// The fingerprint and value of each row in the overlap that has been fetched, sorted.
    #[serde(skip)]
    pub fetched: Vec<(u128, Ordinal)>,
}

impl Warehouse {
    /// A table's good requests, in order.
    pub fn history(&self, table: &str) -> Result<Vec<Taken>> {
        self.select("SELECT taken FROM history WHERE target = ? ORDER BY request", [table])
    }

    pub(super) fn put_taken(&self, table: &str, taken: &Taken) -> Result<()> {
        let row = params![table, taken.request.cast_signed(), to_json(taken)?];
        Ok(self.catalog.execute("REPLACE INTO history VALUES (?, ?, ?)", row).map(drop)?)
    }

    pub fn newest(&self, load: LoadId<'_>, slice: &[String]) -> Result<Option<Newest>> {
        let sql = "SELECT newest FROM slices WHERE load = ? AND target = ? AND slice = ?";
        Ok(self.select(sql, [load.name, load.target, &to_json(&slice)?])?.pop())
    }

    pub fn all_newest(&self, load: LoadId<'_>) -> Result<Vec<Newest>> {
        self.select("SELECT newest FROM slices WHERE load = ? AND target = ? ORDER BY slice", [load.name, load.target])
    }

    pub(super) fn put_newest(&self, load: LoadId<'_>, newest: &Newest) -> Result<()> {
        let row = [load.name, load.target, &to_json(&newest.slice)?, &to_json(newest)?];
        Ok(self.catalog.prepare_cached("REPLACE INTO slices VALUES (?, ?, ?, ?)")?.execute(row).map(drop)?)
    }

    pub fn pointer(&self, load: LoadId<'_>, lane: &[String]) -> Result<Option<Pointer>> {
        let sql = "SELECT pointer, fetched FROM cursors WHERE load = ? AND target = ? AND lane = ?";
        let row = self.catalog.query_one(sql, [load.name, load.target, &to_json(&lane)?], |row| row.try_into());
        let pointer = |(pointer, fetched): (String, Vec<u8>)| {
            let fetched = fetched.as_chunks().0.as_chunks().0.iter();
            let fetched =
                fetched.map(|&[row, value]| (u128::from_le_bytes(row), Ordinal::from_le_bytes(value))).collect();
            Ok(Pointer { fetched, ..from_json(&pointer)? })
        };
        row.optional()?.map(pointer).transpose()
    }

    /// The pointers of all lanes, without their fetched rows.
    pub fn pointers(&self, load: LoadId<'_>) -> Result<Vec<Pointer>> {
        self.select("SELECT pointer FROM cursors WHERE load = ? AND target = ?", [load.name, load.target])
    }

    pub(super) fn put_pointer(&self, load: LoadId<'_>, pointer: &Pointer) -> Result<()> {
        let fetched: Vec<u8> = pointer
            .fetched
            .iter()
            .flat_map(|(row, value)| [row.to_le_bytes(), value.to_le_bytes()])
            .flatten()
            .collect();
        let row = params![load.name, load.target, to_json(&pointer.lane)?, to_json(pointer)?, fetched];
        Ok(self.catalog.execute("REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", row).map(drop)?)
    }
}
