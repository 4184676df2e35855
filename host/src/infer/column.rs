//! Narrows down a column's type, value by value.

use crate::formats::{Mark, NATIVE, Notation, Order, Settlement, parse_column};
use crate::model::{FieldType, Result};

const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];
const ORDERS: [Order; 2] = [Order::DayFirst, Order::MonthFirst];

/// The notations that are tried: each mark with one of the orders.
pub struct Spelling {
    notations: [Notation; 2],
    /// The file has a type for each column, so text is text.
    has_types: bool,
}

impl Spelling {
    pub fn new(has_types: bool) -> Self {
        let settled = |at: usize| Settlement { mark: Some(MARKS[at]), order: Some(ORDERS[at]), leans_to_point: false };
        Self { notations: [0, 1].map(|at| Notation::settled(&settled(at), None, None)), has_types }
    }
}

/// What the values so far rule out. Pairs go by [`Spelling`].
#[derive(Clone, Default)]
pub struct Guess {
    values: u64,
    gaps: u64,
    not_exact: [bool; 2],
    not_float: [bool; 2],
    not_date: [bool; 2],
    not_timestamp: [bool; 2],
    not_time: bool,
    not_boolean: bool,
    /// Some value has a leading zero or plus, or more digits than a quantity would.
    is_code: bool,
    has_marks: bool,
    /// Some value is a cell of text.
    is_written: bool,
    is_text: bool,
    has_unslashed: bool,
    /// The most digits after each mark, and in all.
    decimals: [usize; 2],
    digits: usize,
}

impl Guess {
    pub fn add(&mut self, texts: &[&str], spelling: &Spelling) -> Result<()> {
        let (native, written): (Vec<&str>, Vec<&str>) = texts.iter().partition(|text| text.starts_with(NATIVE));
        let mut of_native = Self::default();
        let point = &spelling.notations[0];
        of_native
            .narrow(&native.iter().map(|text| text.trim_start_matches(NATIVE)).collect::<Vec<_>>(), [point, point])?;
        // They say nothing of the file's notation, and a number is no date.
        (of_native.decimals[1], of_native.has_marks, of_native.is_code) = (of_native.decimals[0], false, false);
        if !of_native.is_empty() && !of_native.not_float[0] {
            (of_native.not_date, of_native.not_timestamp) = ([true; 2], [true; 2]);
        }
        self.merge(&of_native);
        self.is_written |= written.iter().any(|text| !text.is_empty());
        self.is_text |= self.is_written && spelling.has_types;
        self.narrow(&written, spelling.notations.each_ref())
    }

    fn narrow(&mut self, texts: &[&str], notations: [&Notation; 2]) -> Result<()> {
        let values: Vec<&str> = texts.iter().copied().filter(|text| !text.is_empty()).collect();
        (self.values, self.gaps) = (self.values + values.len() as u64, self.gaps + (texts.len() - values.len()) as u64);
        // The first value mostly decides, and faults cost more than good values do.
        let fails = |kind, notation| -> Result<bool> {
            let has_fault = |values: &[&str]| {
                Ok::<_, crate::model::Error>(parse_column(values, kind, notation)?.faults().next().is_some())
            };
            Ok(has_fault(&values[..values.len().min(1)])? || has_fault(&values)?)
        };
        for (at, notation) in notations.into_iter().enumerate() {
            self.not_exact[at] = self.not_exact[at] || fails(FieldType::Decimal(38, 18), notation)?;
            self.not_float[at] = self.not_float[at] || (self.not_exact[at] && fails(FieldType::Float, notation)?);
            self.not_date[at] = self.not_date[at] || fails(FieldType::Date, notation)?;
            self.not_timestamp[at] =
                self.not_timestamp[at] || (self.not_date[at] && fails(FieldType::Timestamp, notation)?);
        }
        self.not_time =
            self.not_time || values.iter().any(|value| !value.contains(':')) || fails(FieldType::Time, notations[0])?;
        self.not_boolean = self.not_boolean
            || !values.iter().all(|value| value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false"));
        if self.not_float == [true; 2] && self.not_timestamp == [true; 2] {
            return Ok(());
        }
        for value in values {
            let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
            let is_plain = digits(value) == value.len();
            self.is_code |= matches!(value.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
                || (is_plain && value.len() > 15)
                || (value.contains(' ') && !value.contains(['.', ',']));
            (self.has_marks, self.digits) =
                (self.has_marks || value.contains(['.', ',']), self.digits.max(digits(value)));
            self.has_unslashed |= !value.contains('/') || value.find('/') == Some(4);
            for (decimals, mark) in self.decimals.iter_mut().zip(['.', ',']) {
                *decimals = value.split_once(mark).map_or(0, |(_, after)| digits(after)).max(*decimals);
            }
            // Only a float's decimals do not depend on the exponent.
            self.not_exact = self.not_exact.map(|is_not| is_not || value.contains(['e', 'E']));
            // 10000101 is a date too, but rather a number.
            if is_plain && !["19", "20", "9999", "0000"].iter().any(|century| value.starts_with(century)) {
                (self.not_date, self.not_timestamp) = ([true; 2], [true; 2]);
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) {
        for at in 0..2 {
            self.not_exact[at] |= other.not_exact[at];
            self.not_float[at] |= other.not_float[at];
            self.not_date[at] |= other.not_date[at];
            self.not_timestamp[at] |= other.not_timestamp[at];
            self.decimals[at] = self.decimals[at].max(other.decimals[at]);
        }
        (self.values, self.gaps, self.digits) =
            (self.values + other.values, self.gaps + other.gaps, self.digits.max(other.digits));
        (self.not_time, self.not_boolean) = (self.not_time || other.not_time, self.not_boolean || other.not_boolean);
        (self.is_code, self.has_marks) = (self.is_code || other.is_code, self.has_marks || other.has_marks);
        self.has_unslashed |= other.has_unslashed;
        self.is_written |= other.is_written;
        self.is_text |= other.is_text;
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0
    }

    pub fn is_full(&self) -> bool {
        self.gaps == 0 && self.values > 0
    }

    pub fn is_written(&self) -> bool {
        self.is_written
    }

    pub fn is_slashed(&self) -> bool {
        !self.has_unslashed
    }

    /// With why it is text, if a setting would make it something else.
    pub fn kind(&self, mark: Option<Mark>, order: Option<Order>) -> (FieldType, Option<&'static str>) {
        const TEXT: FieldType = FieldType::Text(None);
        let (mark_at, order_at) =
            (usize::from(mark == Some(Mark::Comma)), usize::from(order == Some(Order::MonthFirst)));
        let kind = match () {
            () if self.is_empty() || self.is_text => TEXT,
            () if !self.not_timestamp[order_at] && order.is_none() && self.is_slashed() => {
                return (
                    TEXT,
                    Some("its dates can be read two ways; make it a date, and give the source a `date_format`"),
                );
            }
            () if !self.not_date[order_at] => FieldType::Date,
            () if !self.not_timestamp[order_at] => FieldType::Timestamp,
            () if !self.not_time => FieldType::Time,
            () if !self.not_boolean => FieldType::Boolean,
            () if self.is_code || self.not_float[mark_at] => TEXT,
            () if self.has_marks && mark.is_none() => {
                return (TEXT, Some("its numbers can be read two ways; start again with `--decimal`"));
            }
            // A code such as 12E3 is no float.
            () if self.not_exact[mark_at] => {
                if self.has_marks || !self.is_written {
                    FieldType::Float
                } else {
                    TEXT
                }
            }
            () if self.decimals[mark_at] == 0 && self.digits <= 18 => FieldType::Integer,
            () => {
                let scale = self.decimals[mark_at].min(18);
                FieldType::Decimal((self.digits + scale + 2).clamp(17, 38) as u8, scale as u8)
            }
        };
        (kind, None)
    }
}

/// The decimal mark under which more columns are numbers.
pub fn mark(guesses: &[Guess], leans_to_point: bool) -> Option<Mark> {
    let numbers =
        |at: usize| guesses.iter().filter(|guess| guess.has_marks && !guess.is_code && !guess.not_float[at]).count();
    (numbers(0) != numbers(1) || leans_to_point).then(|| MARKS[usize::from(numbers(1) > numbers(0))])
}

/// The order under which more columns are dates.
pub fn order(guesses: &[Guess]) -> Option<Order> {
    let dates = |at: usize| guesses.iter().filter(|guess| !guess.not_timestamp[at]).count();
    (dates(0) != dates(1)).then(|| ORDERS[usize::from(dates(1) > dates(0))])
}
