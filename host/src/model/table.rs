//! The shape of a keyed table.

use std::fmt;

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};

use super::{Field, fingerprint, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableKind {
    Store,
    Cube,
}

impl fmt::Display for TableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Store => "store",
            Self::Cube => "cube",
        })
    }
}

/// A store or a cube. `key` and `measures` are positions in `fields`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub kind: TableKind,
    pub fields: Vec<Field>,
    pub key: Vec<usize>,
    pub measures: Vec<usize>,
}

impl Table {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.is_named(name))
    }

    /// The positions of the fields outside the key.
    pub fn data(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|position| !self.key.contains(position))
    }

    pub fn key_fields(&self) -> Vec<Field> {
        self.key.iter().map(|&position| self.fields[position].clone()).collect()
    }

    /// The key columns among `columns`, which has one column for each field.
    pub fn key_columns(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.key.iter().map(|&position| columns[position].clone()).collect()
    }

    /// Each row's key fingerprint; `columns` has one column for each field.
    pub fn keys(&self, columns: &[ArrayRef], rows: usize) -> Vec<fingerprint::Key> {
        fingerprint::keys(self.key.iter().map(|&at| (self.fields[at].name.as_str(), &columns[at])), rows)
    }

    /// Each row's fingerprint over the fields outside the key.
    pub fn contents(&self, columns: &[ArrayRef], rows: usize) -> Vec<fingerprint::Content> {
        fingerprint::contents(self.data().map(|at| (self.fields[at].name.as_str(), &columns[at])), rows)
    }

    /// `doc = "45", item = "10"`, from the key columns alone.
    pub fn describe_key(&self, key_columns: &[ArrayRef], row: usize) -> String {
        let part = |(&position, column): (&usize, &ArrayRef)| {
            let value = array_value_to_string(column, row).unwrap_or_default();
            format!("{} = {}", self.fields[position].name, text::quoted(&value))
        };
        self.key.iter().zip(key_columns).map(part).collect::<Vec<_>>().join(", ")
    }
}
