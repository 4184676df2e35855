//! Single values, and how they lie in a column.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use rust_decimal::{Decimal, RoundingStrategy};

use crate::wire::{Column, Decimals, Kind, Texts, Values};

/// Decimals beyond these are rounded off when a value is written, so that 20 digits stay before the point.
const MAX_SCALE: u32 = 18;

/// A type that a field can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type that a field can have",
    note = "use String, &str, i64, Decimal, f64, bool, NaiveDate, NaiveTime, NaiveDateTime, or an Option of one"
)]
pub trait Value {
    const KIND: Kind;
    const OPTIONAL: bool = false;

    /// Appends the value to a column of its kind.
    fn write(&self, column: &mut Column);
}

pub trait ReadValue<'a>: Value + Sized {
    fn read(column: &'a Column, row: usize) -> Result<Self, Unreadable>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Empty,
    OutOfRange,
}

impl Column {
    pub fn empty(name: &str, kind: Kind, rows: usize) -> Self {
        let values = match kind {
            Kind::Text => {
                Values::Text(Texts { data: String::with_capacity(rows * 16), ends: Vec::with_capacity(rows) })
            }
            Kind::Integer => Values::Integer(Vec::with_capacity(rows)),
            Kind::Decimal => Values::Decimal(Decimals { scale: 0, words: Vec::with_capacity(rows * 2) }),
            Kind::Float => Values::Float(Vec::with_capacity(rows)),
            Kind::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            Kind::Date => Values::Date(Vec::with_capacity(rows)),
            Kind::Time => Values::Time(Vec::with_capacity(rows)),
            Kind::Timestamp => Values::Timestamp(Vec::with_capacity(rows)),
        };
        Self { name: name.into(), nulls: Vec::new(), values }
    }

    pub fn rows(&self) -> usize {
        match &self.values {
            Values::Text(texts) => texts.ends.len(),
            Values::Integer(values) | Values::Time(values) | Values::Timestamp(values) => values.len(),
            Values::Decimal(decimals) => decimals.words.len() / 2,
            Values::Float(values) => values.len(),
            Values::Boolean(values) => values.len(),
            Values::Date(values) => values.len(),
        }
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row / 8).is_some_and(|byte| byte >> (row % 8) & 1 == 1)
    }

    fn push_null(&mut self) {
        let row = self.rows();
        self.nulls.resize(row / 8 + 1, 0);
        self.nulls[row / 8] |= 1 << (row % 8);
        match &mut self.values {
            Values::Text(texts) => texts.ends.push(texts.data.len() as u32),
            Values::Integer(values) | Values::Time(values) | Values::Timestamp(values) => values.push(0),
            Values::Decimal(decimals) => decimals.words.extend([0, 0]),
            Values::Float(values) => values.push(0.0),
            Values::Boolean(values) => values.push(0),
            Values::Date(values) => values.push(0),
        }
    }
}

/// Implements both traits for a type that lies in the variant `$kind`.
macro_rules! value {
    ($type:ty, $kind:ident, |$values:ident, $row:ident| $read:expr, |$out:ident, $value:ident| $write:expr) => {
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Value for $type {
            const KIND: Kind = Kind::$kind;

            #[inline]
            fn write(&self, column: &mut Column) {
                if let (Values::$kind($out), $value) = (&mut column.values, self) {
                    $write
                }
            }
        }

        impl<'a> ReadValue<'a> for $type {
            #[inline]
            fn read(column: &'a Column, $row: usize) -> Result<Self, Unreadable> {
                match &column.values {
                    _ if column.is_null($row) => Err(Unreadable::Empty),
                    Values::$kind($values) => $read.ok_or(Unreadable::OutOfRange),
                    _ => Err(Unreadable::OutOfRange),
                }
            }
        }
    };
}

value!(&'a str, Text, |texts, row| texts.get(row), |texts, value| texts.push(value));
value!(String, Text, |texts, row| texts.get(row).map(String::from), |texts, value| texts.push(value));
value!(i64, Integer, |values, row| values.get(row).copied(), |values, value| values.push(*value));
value!(Decimal, Decimal, |decimals, row| decimals.get(row), |decimals, value| decimals.push(*value));
value!(f64, Float, |values, row| values.get(row).copied(), |values, value| values.push(*value));
value!(bool, Boolean, |values, row| values.get(row).map(|&value| value != 0), |values, value| values
    .push(u8::from(*value)));
value!(NaiveDate, Date, |days, row| NaiveDate::from_epoch_days(days[row]), |days, date| days
    .push(date.to_epoch_days()));
value!(NaiveTime, Time, |micros, row| moment(micros[row]).map(|moment| moment.time()), |micros, time| {
    micros.push(i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000))
});
value!(NaiveDateTime, Timestamp, |micros, row| moment(micros[row]), |micros, moment| {
    micros.push(moment.and_utc().timestamp_micros())
});

pub fn moment(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|moment| moment.naive_utc())
}

impl<T: Value> Value for Option<T> {
    const KIND: Kind = T::KIND;
    const OPTIONAL: bool = true;

    #[inline]
    fn write(&self, column: &mut Column) {
        match self {
            Some(value) => value.write(column),
            None => column.push_null(),
        }
    }
}

impl<'a, T: ReadValue<'a>> ReadValue<'a> for Option<T> {
    #[inline]
    fn read(column: &'a Column, row: usize) -> Result<Self, Unreadable> {
        match T::read(column, row) {
            Err(Unreadable::Empty) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Texts {
    #[inline]
    fn get(&self, row: usize) -> Option<&str> {
        let start = if row == 0 { 0 } else { *self.ends.get(row - 1)? };
        self.data.get(start as usize..*self.ends.get(row)? as usize)
    }

    #[inline]
    fn push(&mut self, value: &str) {
        self.data.push_str(value);
        self.ends.push(self.data.len() as u32);
    }
}

impl Decimals {
    #[inline]
    fn get(&self, row: usize) -> Option<Decimal> {
        let (mut units, mut scale) = (from_words(*self.words.as_chunks().0.get(row)?), u32::from(self.scale));
        loop {
            match Decimal::try_from_i128_with_scale(units, scale) {
                Err(_) if scale > 0 && units % 10 == 0 => (units, scale) = (units / 10, scale - 1),
                read => return read.ok(),
            }
        }
    }

    /// The column has the scale of its finest value.
    #[inline]
    fn push(&mut self, mut value: Decimal) {
        if value.scale() > MAX_SCALE {
            value = value.round_dp_with_strategy(MAX_SCALE, RoundingStrategy::MidpointAwayFromZero);
        }
        if value.scale() > self.scale.into() {
            let shift = value.scale() - u32::from(std::mem::replace(&mut self.scale, value.scale() as u8));
            self.words
                .as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|words| *words = to_words(shifted(from_words(*words), shift)));
        }
        self.words.extend(to_words(shifted(value.mantissa(), u32::from(self.scale) - value.scale())));
    }
}

/// A value that does not fit stays out of range, so that Afterimage rejects its row.
#[inline]
fn shifted(units: i128, digits: u32) -> i128 {
    if digits == 0 { units } else { units.saturating_mul(10_i64.pow(digits).into()) }
}

#[inline]
fn from_words([low, high]: [u64; 2]) -> i128 {
    (u128::from(high) << 64 | u128::from(low)).cast_signed()
}

#[inline]
fn to_words(units: i128) -> [u64; 2] {
    [units as u64, (units >> 64) as u64]
}
