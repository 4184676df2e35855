//! Range tables, as filter routines return them and deletions take them.

use std::fmt::Display;

use crate::Row;

/// One row of a range table. A value passes if it matches some including row of its field, or there is
/// none, and no excluding row. All fields must pass. Empty text stands for NULL.
///
/// ```
/// # use afterimage_sdk::Range;
/// let plants = [Range::between("plant", "P100", "P199"), Range::equal("plant", "P150").excluded()];
/// assert_eq!((plants[1].sign.as_str(), plants[1].option.as_str()), ("E", "EQ"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Row)]
pub struct Range {
    /// The field to test.
    pub field: String,
    /// `I` includes, `E` excludes.
    pub sign: String,
    /// One of `EQ NE GT GE LT LE BT NB CP NP`.
    pub option: String,
    /// The value, the pattern, or the lower end.
    pub low: String,
    /// The upper end, for `BT` and `NB`.
    pub high: String,
}

impl Range {
    /// Includes the values that compare to `low` as `option` says.
    ///
    /// ```
    /// # use afterimage_sdk::Range;
    /// assert_eq!(Range::new("week", "GE", 202612).low, "202612");
    /// ```
    pub fn new(field: &str, option: &str, low: impl Display) -> Self {
        Self { field: field.into(), sign: "I".into(), option: option.into(), low: low.to_string(), high: String::new() }
    }

    /// Includes one value.
    pub fn equal(field: &str, value: impl Display) -> Self {
        Self::new(field, "EQ", value)
    }

    /// Includes the values from `low` to `high`, both included.
    pub fn between(field: &str, low: impl Display, high: impl Display) -> Self {
        Self { high: high.to_string(), ..Self::new(field, "BT", low) }
    }

    /// Excludes what the row included.
    pub fn excluded(self) -> Self {
        Self { sign: "E".into(), ..self }
    }
}
