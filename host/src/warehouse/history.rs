//! What loads remember of their deliveries: each good request, the newest of each slice, and cursors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::to_json;
use super::memory::{Kind, numbered};
use super::{LoadId, Warehouse};
use crate::model::ordinal::Ordinal;
use crate::model::{Field, FieldType, Result};

/// A good request, with all that it takes to make it again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    /// If it was a `delete`, its condition.
    pub deleted: Option<String>,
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
        self.recall_of_table(Kind::HISTORY, table)
    }

    pub(super) fn put_taken(&self, target: &str, taken: &Taken) -> Result<()> {
        self.remember(Kind::HISTORY, LoadId { name: &taken.load, target }, &numbered(taken.request), taken)
    }

    pub fn newest(&self, load: LoadId<'_>, slice: &[String]) -> Result<Option<Newest>> {
        self.recall(Kind::SLICE, load, &to_json(&slice)?)
    }

    pub fn all_newest(&self, load: LoadId<'_>) -> Result<Vec<Newest>> {
        self.recall_all(Kind::SLICE, load)
    }

    pub(super) fn put_newest(&self, load: LoadId<'_>, newest: &Newest) -> Result<()> {
        self.remember(Kind::SLICE, load, &to_json(&newest.slice)?, newest)
    }

    pub fn pointer(&self, load: LoadId<'_>, lane: &[String]) -> Result<Option<Pointer>> {
        let lane = to_json(&lane)?;
        let fetched = self.recall_bytes(Kind::FETCHED, load, &lane)?.unwrap_or_default();
        let fetched = fetched.as_chunks().0.as_chunks().0.iter();
        let fetched = fetched.map(|&[row, value]| (u128::from_le_bytes(row), Ordinal::from_le_bytes(value))).collect();
        Ok(self.recall(Kind::CURSOR, load, &lane)?.map(|pointer| Pointer { fetched, ..pointer }))
    }

    /// The pointers of all lanes, without their fetched rows.
    pub fn pointers(&self, load: LoadId<'_>) -> Result<Vec<Pointer>> {
        self.recall_all(Kind::CURSOR, load)
    }

    pub(super) fn put_pointer(&self, load: LoadId<'_>, pointer: &Pointer) -> Result<()> {
        let fetched = pointer.fetched.iter().flat_map(|(row, value)| [row.to_le_bytes(), value.to_le_bytes()]);
        let lane = to_json(&pointer.lane)?;
        self.remember_bytes(Kind::FETCHED, load, &lane, Some(&fetched.flatten().collect::<Vec<u8>>()))?;
        self.remember(Kind::CURSOR, load, &lane, pointer)
    }
}
