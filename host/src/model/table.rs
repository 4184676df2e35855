//! The shape of a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::range::Scheme;
use super::{Field, FieldType, RECORDMODE, REQUEST, fingerprint, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableKind {
    Store,
    Cube,
    Journal,
}

/// What becomes of the values that several rows bring for one key, in a field that is not overwritten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    pub fn word(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
        }
    }
}

impl fmt::Display for TableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Store => "store",
            Self::Cube => "cube",
            Self::Journal => "journal",
        })
    }
}

/// `key` and `measures` are positions in `fields`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub kind: TableKind,
    pub fields: Vec<Field>,
    pub key: Vec<usize>,
    pub measures: Vec<usize>,
    /// One for each field.
    pub aggregates: Vec<Option<Aggregate>>,
    #[serde(skip)]
    pub keeping: Keeping,
}

/// What can be said otherwise of a table at any time, whatever is stored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Keeping {
    pub scheme: Option<Arc<Scheme>>,
    /// Its requests wait in a queue until they are activated.
    pub is_manual: bool,
    /// How long old versions stay, if not for ever.
    pub retention: Option<TimeDelta>,
}

impl Table {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.is_named(name))
    }

    /// The positions of the fields outside the key.
    pub fn data(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|position| !self.key.contains(position))
    }

    pub fn aggregated(&self, way: Aggregate) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(move |&at| self.aggregates[at] == Some(way))
    }

    /// Whether its rows count their contributions.
    pub fn has_aggregates(&self) -> bool {
        self.kind == TableKind::Cube || self.aggregates.iter().any(Option::is_some)
    }

    /// What a journal adds to each row. The record mode comes last.
    pub fn stamps(&self) -> Vec<Field> {
        let stamps = [
            (REQUEST, FieldType::Integer),
            ("request_date", FieldType::Date),
            ("request_time", FieldType::Time),
            (RECORDMODE, FieldType::Text(Some(1))),
        ];
        stamps
            .into_iter()
            .filter(|_| self.kind == TableKind::Journal)
            .map(|(name, kind)| Field::new(name, kind))
            .collect()
    }

    pub fn fields_and_stamps(&self) -> Vec<Field> {
        [self.fields.clone(), self.stamps()].concat()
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
            format!("{} = {}", self.fields[position].name, text::quoted(&text::value(column, row)))
        };
        self.key.iter().zip(key_columns).map(part).collect::<Vec<_>>().join(", ")
    }
}
