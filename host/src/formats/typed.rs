//! Turns texts into a typed column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, NullBufferBuilder, PrimitiveArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::notation::{Notation, Unreadable};
use super::number::{self, Exact};
use super::temporal;
use crate::model::{Error, Fault, FieldType, Result, alpha};

/// A column in which the values that did not fit are NULL.
pub struct Typed {
    pub column: ArrayRef,
    /// Values that are not of the type.
    pub invalid: Vec<Fault>,
    /// Values that can be read in more than one way.
    pub unsettled: Vec<Fault>,
}

impl Typed {
    pub fn whole(column: ArrayRef) -> Self {
        Self { column, invalid: Vec::new(), unsettled: Vec::new() }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.faults_unless(false)
    }

    pub fn faults_unless(&self, invalid_is_null: bool) -> impl Iterator<Item = Fault> {
        self.invalid.iter().filter(move |_| !invalid_is_null).chain(&self.unsettled).cloned()
    }
}

/// Reads each of `texts` as a value of `kind`. An empty text is NULL.
pub fn parse_column<'a>(
    texts: impl ExactSizeIterator<Item = &'a str>,
    kind: FieldType,
    notation: &Notation,
) -> Result<Typed> {
    let mut found = Findings::new(texts.len());
    let column: ArrayRef = match kind {
        FieldType::Text(limit) => found.text(texts, |text, out| {
            if let Some(limit) = limit
                && text.len() > limit as usize
                && text.chars().count() > limit as usize
            {
                return Err(Unreadable::invalid(format!(
                    "has {} characters, more than {kind} holds",
                    text.chars().count()
                )));
            }
            out.extend_from_slice(text.as_bytes());
            Ok(())
        })?,
        FieldType::Digits(length) => found.text(texts, |text, out| {
            if !text.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(Unreadable::invalid("is not all digits"));
            }
            if text.trim_start_matches('0').len() > length as usize {
                return Err(Unreadable::invalid(format!("has more digits than {kind} holds")));
            }
            alpha::pad(text, length as usize, out);
            Ok(())
        })?,
        FieldType::Integer => {
            let exact = Exact::new(notation, 0, 1 << 63, kind.to_string());
            found.values::<Int64Type>(texts, kind, |text| Ok(Some(exact.read(text)? as i64)))
        }
        FieldType::Decimal(precision, scale) => {
            let exact = Exact::new(notation, scale, 10_u128.pow(precision.into()), kind.to_string());
            found.values::<Decimal128Type>(texts, kind, |text| exact.read(text).map(Some))
        }
        FieldType::Float => found.values::<Float64Type>(texts, kind, |text| number::float(text, notation).map(Some)),
        FieldType::Date => found.values::<Date32Type>(texts, kind, |text| temporal::date(text, notation)),
        FieldType::Time => found.values::<Time64MicrosecondType>(texts, kind, |text| temporal::time(text).map(Some)),
        FieldType::Timestamp => {
            found.values::<TimestampMicrosecondType>(texts, kind, |text| temporal::timestamp(text, notation))
        }
        FieldType::Boolean => {
            let wrong = || Unreadable::invalid("is not X, true, yes or 1, nor false, no or 0");
            let values = texts.map(|text| found.read(text, |text| boolean(text).map(Some).ok_or_else(wrong)));
            Arc::new(values.collect::<BooleanArray>())
        }
    };
    Ok(Typed { column, invalid: found.invalid, unsettled: found.unsettled })
}

/// Whether each text is a number that a wide enough decimal field would take.
pub fn is_number<'a>(texts: impl ExactSizeIterator<Item = &'a str>, notation: &Notation) -> Typed {
    let mut found = Findings::new(texts.len());
    let column: BooleanArray =
        texts.map(|text| found.read(text, |text| number::check(text, notation).map(|()| Some(true)))).collect();
    Typed { column: Arc::new(column), invalid: found.invalid, unsettled: found.unsettled }
}

pub fn boolean(text: &str) -> Option<bool> {
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_one_of(&["x", "true", "yes", "y", "1"]);
    (is_true || is_one_of(&["false", "no", "n", "0"])).then_some(is_true)
}

/// Rewrites each value that is not NULL; `write` appends the new one as UTF-8.
pub fn map_text(column: &StringArray, mut write: impl FnMut(&str, &mut Vec<u8>)) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(column.value_data().len());
    let mut ends = Vec::with_capacity(column.len() + 1);
    ends.push(0);
    for value in column {
        value.into_iter().for_each(|value| write(value, &mut bytes));
        ends.push(bytes.len() as i32);
    }
    text_column(ends, bytes, column.nulls().cloned())
}

fn text_column(ends: Vec<i32>, bytes: Vec<u8>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if i32::try_from(bytes.len()).is_err() {
        return Err(
            Error::failed("one field has more than 2 GiB of text in one packet").help("lower the load's `packet_size`")
        );
    }
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?))
}

struct Findings {
    nulls: NullBufferBuilder,
    rows: usize,
    invalid: Vec<Fault>,
    unsettled: Vec<Fault>,
}

impl Findings {
    fn new(rows: usize) -> Self {
        Self { nulls: NullBufferBuilder::new(rows), rows: 0, invalid: Vec::new(), unsettled: Vec::new() }
    }

    #[inline(always)]
    fn read<V>(&mut self, text: &str, read: impl FnOnce(&str) -> Result<Option<V>, Unreadable>) -> Option<V> {
        let value = if text.is_empty() { Ok(None) } else { read(text) };
        let value = value.unwrap_or_else(|why| {
            self.note(text, why);
            None
        });
        self.nulls.append(value.is_some());
        self.rows += 1;
        value
    }

    #[cold]
    fn note(&mut self, text: &str, why: Unreadable) {
        match why {
            Unreadable::Invalid(cause) => self.invalid.push(Fault::of_value(self.rows, text, cause)),
            Unreadable::Unsettled(cause) => self.unsettled.push(Fault::of_value(self.rows, text, cause)),
        }
    }

    fn values<'a, T: ArrowPrimitiveType>(
        &mut self,
        texts: impl Iterator<Item = &'a str>,
        kind: FieldType,
        read: impl Fn(&str) -> Result<Option<T::Native>, Unreadable>,
    ) -> ArrayRef {
        let values: Vec<T::Native> = texts.map(|text| self.read(text, &read).unwrap_or_default()).collect();
        Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls.finish()).with_data_type(kind.arrow()))
    }

    fn text<'a>(
        &mut self,
        texts: impl ExactSizeIterator<Item = &'a str>,
        write: impl Fn(&str, &mut Vec<u8>) -> Result<(), Unreadable>,
    ) -> Result<ArrayRef> {
        let mut bytes = Vec::with_capacity(texts.len() * 16);
        let mut ends = Vec::with_capacity(texts.len() + 1);
        ends.push(0);
        for text in texts {
            self.read(text, |text| write(text, &mut bytes).map(Some));
            ends.push(bytes.len() as i32);
        }
        text_column(ends, bytes, self.nulls.finish())
    }
}
