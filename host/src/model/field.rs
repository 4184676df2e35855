//! Fields and their types.

use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{self, DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::Error;

const MAX_PRECISION: u32 = 38;
const MAX_DIGITS: u32 = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum FieldType {
    /// With the most characters that it may hold.
    Text(Option<u32>),
    /// Text of exactly so many digits, padded with zeros.
    Digits(u32),
    Integer,
    /// With its digits in all, and those after the point.
    Decimal(u8, u8),
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
}

impl FieldType {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Text(_) | Self::Digits(_) => DataType::Utf8,
            Self::Integer => DataType::Int64,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Float => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text(_) | Self::Digits(_))
    }

    pub fn is_number(self) -> bool {
        self.is_exact_number() || self == Self::Float
    }

    pub fn is_exact_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal(..))
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    /// The declared number of characters.
    pub fn length(self) -> Option<u32> {
        match self {
            Self::Text(length) => length,
            Self::Digits(length) => Some(length),
            _ => None,
        }
    }

    /// Whether every value of `other` is, unchanged, a value of this type.
    pub fn holds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Text(None), _) => other.is_text(),
            (Self::Text(Some(length)), _) => other.length().is_some_and(|other| other <= length),
            (Self::Decimal(precision, scale), Self::Decimal(other_precision, other_scale)) => {
                scale >= other_scale && precision - scale >= other_precision - other_scale
            }
            (Self::Decimal(precision, scale), Self::Integer) => precision - scale >= 19,
            _ => self == other,
        }
    }
}

impl FromStr for FieldType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |help: &str| Error::invalid(format!("`{text}` is not a type")).help(help);
        let spelled = text.to_lowercase().replace(' ', "");
        let (name, sizes) = match spelled.strip_suffix(')').and_then(|open| open.split_once('(')) {
            Some((name, sizes)) => (name, sizes.split(',').map(|size| size.parse().ok()).collect()),
            None => (spelled.as_str(), Vec::<Option<u32>>::new()),
        };
        match (name, sizes.as_slice()) {
            ("text", []) => Ok(Self::Text(None)),
            ("text", &[Some(length @ 1..)]) => Ok(Self::Text(Some(length))),
            ("text", _) => Err(wrong("write `text`, or its most characters as in `text(10)`")),
            ("digits", &[Some(length @ 1..=MAX_DIGITS)]) => Ok(Self::Digits(length)),
            ("digits", _) => Err(wrong("give the number of digits, from 1 to 255, as in `digits(8)`")),
            ("decimal", &[Some(precision @ 1..=MAX_PRECISION), Some(scale)]) if scale <= precision => {
                Ok(Self::Decimal(precision as u8, scale as u8))
            }
            ("decimal", _) => {
                Err(wrong("give the digits in all (38 at most) and after the point, as in `decimal(17,2)`"))
            }
            ("integer", []) => Ok(Self::Integer),
            ("float", []) => Ok(Self::Float),
            ("boolean", []) => Ok(Self::Boolean),
            ("date", []) => Ok(Self::Date),
            ("time", []) => Ok(Self::Time),
            ("timestamp", []) => Ok(Self::Timestamp),
            _ => Err(wrong(
                "the types are text, text(n), digits(n), integer, decimal(p,s), float, boolean, date, time and timestamp",
            )),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(None) => f.write_str("text"),
            Self::Text(Some(length)) => write!(f, "text({length})"),
            Self::Digits(length) => write!(f, "digits({length})"),
            Self::Integer => f.write_str("integer"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::Float => f.write_str("float"),
            Self::Boolean => f.write_str("boolean"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time"),
            Self::Timestamp => f.write_str("timestamp"),
        }
    }
}

impl From<FieldType> for String {
    fn from(kind: FieldType) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for FieldType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind }
    }

    pub fn arrow(&self) -> datatypes::Field {
        datatypes::Field::new(&self.name, self.kind.arrow(), true)
    }

    pub fn is_mode(&self) -> bool {
        self.name == super::RECORDMODE
    }

    /// Names that differ only in case are one name.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.name.to_lowercase() == name.to_lowercase()
    }
}
