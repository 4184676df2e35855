//! What a routine declares about itself.

use std::fmt;

use serde::Serialize;

use super::bindings::afterimage::plugin::types as wit;
use super::bindings::exports::afterimage::plugin::routines;
use crate::model::{FieldType, text};

/// The finest decimal that a routine returns.
pub const MAX_SCALE: u8 = 18;

#[derive(Debug, Clone, Serialize)]
pub struct Signature {
    pub name: String,
    pub description: String,
    pub role: Role,
    pub reads: Vec<Declared>,
    pub writes: Vec<Declared>,
    pub parameters: Vec<Declared>,
    pub needs: Vec<String>,
    pub yields: Yields,
    pub independent: bool,
    pub sees_request: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Rows,
    Field,
    Filter,
    Program,
    Convention,
}

/// How many rows a routine makes of one that it does not reject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Yields {
    One,
    AtMostOne,
    Any,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Declared {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub optional: bool,
}

/// A type without its sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Integer,
    Decimal,
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
}

impl Kind {
    /// The type of a work field or parameter of this kind.
    pub fn widest(self) -> FieldType {
        match self {
            Self::Text => FieldType::Text(None),
            Self::Integer => FieldType::Integer,
            Self::Decimal => FieldType::Decimal(38, MAX_SCALE),
            Self::Float => FieldType::Float,
            Self::Boolean => FieldType::Boolean,
            Self::Date => FieldType::Date,
            Self::Time => FieldType::Time,
            Self::Timestamp => FieldType::Timestamp,
        }
    }

    /// Whether a routine can read a field as this kind with nothing lost.
    pub fn reads(self, field: FieldType) -> bool {
        match self {
            Self::Text => field.is_text(),
            Self::Decimal => field.is_exact_number(),
            other => other.widest() == field,
        }
    }

    /// Whether a routine can fill a field with this kind.
    pub fn writes(self, field: FieldType) -> bool {
        match field {
            FieldType::Decimal(_, scale) if self == Self::Decimal => scale <= MAX_SCALE,
            _ => self.reads(field) || (self.widest().is_number() && field.is_number()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl From<wit::Field> for Declared {
    fn from(field: wit::Field) -> Self {
        let kind = match field.kind {
            wit::Kind::Text => Kind::Text,
            wit::Kind::Integer => Kind::Integer,
            wit::Kind::Decimal => Kind::Decimal,
            wit::Kind::Float => Kind::Float,
            wit::Kind::Boolean => Kind::Boolean,
            wit::Kind::Date => Kind::Date,
            wit::Kind::Time => Kind::Time,
            wit::Kind::Timestamp => Kind::Timestamp,
        };
        Self { name: text::shortened(&field.name, 200), kind, optional: field.optional }
    }
}

impl From<routines::Routine> for Signature {
    fn from(routine: routines::Routine) -> Self {
        let declared = |fields: Vec<wit::Field>| fields.into_iter().map(Declared::from).collect();
        Self {
            name: text::shortened(&routine.name, 200),
            description: text::shortened(&routine.description, 1000),
            role: match routine.role {
                routines::Role::Rows => Role::Rows,
                routines::Role::Field => Role::Field,
                routines::Role::Filter => Role::Filter,
                routines::Role::Program => Role::Program,
                routines::Role::Convention => Role::Convention,
            },
            reads: declared(routine.reads),
            writes: declared(routine.writes),
            parameters: declared(routine.parameters),
            needs: routine.needs.iter().map(|need| text::shortened(need, 200)).collect(),
            yields: match routine.yields {
                routines::Yields::One => Yields::One,
                routines::Yields::AtMostOne => Yields::AtMostOne,
                routines::Yields::Any => Yields::Any,
            },
            independent: routine.independent,
            sees_request: routine.sees_request,
        }
    }
}
