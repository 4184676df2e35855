//! Columns to and from a routine. Nothing that a routine returns is trusted.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};

use super::bindings::afterimage::plugin::types::{Column, Decimals, Table, Texts, Values};
use super::{Declared, Kind};
use crate::model::range::Range;
use crate::model::{Error, Result, text};

/// The most rows that a routine may hand over at once.
const MAX_ROWS: usize = 1 << 22;

/// Each column's type must be one that its field's kind [reads](Kind::reads).
pub fn lower(fields: &[Declared], columns: &[ArrayRef], rows: usize) -> Result<Table> {
    let lower = |(field, column): (&Declared, &ArrayRef)| {
        let nulls =
            column.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| (!nulls.inner()).sliced().to_vec());
        Ok(Column {
            name: field.name.clone(),
            nulls: nulls.unwrap_or_default(),
            values: lower_values(field.kind, column)?,
        })
    };
    Ok(Table { rows: rows as u32, columns: fields.iter().zip(columns).map(lower).collect::<Result<_>>()? })
}

fn lower_values(kind: Kind, column: &ArrayRef) -> Result<Values> {
    fn numbers<T: arrow::datatypes::ArrowNativeType>(column: &ArrayRef) -> Vec<T> {
        column.to_data().buffer::<T>(0)[..column.len()].to_vec()
    }
    Ok(match kind {
        Kind::Text => {
            let (column, ends) = (column.as_string::<i32>(), column.as_string::<i32>().value_offsets());
            let bytes = &column.value_data()[ends[0] as usize..ends[column.len()] as usize];
            let data = simdutf8::basic::from_utf8(bytes).map_err(Error::bug)?.to_owned();
            Values::Text(Texts { data, ends: ends[1..].iter().map(|end| (end - ends[0]) as u32).collect() })
        }
        Kind::Decimal => {
            let column =
                if column.data_type().is_integer() { &cast(column, &DataType::Decimal128(38, 0))? } else { column };
            let column = column.as_primitive::<Decimal128Type>();
            Values::Decimal(Decimals {
                scale: column.scale() as u8,
                words: bytemuck::cast_slice(column.values()).to_vec(),
            })
        }
        Kind::Boolean => Values::Boolean(column.as_boolean().values().iter().map(u8::from).collect()),
        Kind::Integer => Values::Integer(numbers(column)),
        Kind::Float => Values::Float(numbers(column)),
        Kind::Date => Values::Date(numbers(column)),
        Kind::Time => Values::Time(numbers(column)),
        Kind::Timestamp => Values::Timestamp(numbers(column)),
    })
}

/// Columns with their names, which may be any. The error says what is broken about them.
pub fn lift_named(table: Table) -> Result<Vec<(Declared, ArrayRef)>, String> {
    lift_unless_given(table, &[])
}

/// A column as a routine was given it, with its kind and with what it was made from.
pub type Given<'a> = (&'a Column, Kind, &'a ArrayRef);

/// A column that comes back as it was given need not be checked again.
fn lift_unless_given(table: Table, given: &[Given<'_>]) -> Result<Vec<(Declared, ArrayRef)>, String> {
    let rows = table.rows as usize;
    if rows > MAX_ROWS {
        return Err(format!(
            "{}, more than the limit of {}",
            text::counted(rows as u64, "row"),
            text::grouped(MAX_ROWS as u64)
        ));
    }
    let lift = |column: Column| {
        if let Some(&(_, kind, same)) = given.iter().find(|(given, _, same)| same.len() == rows && **given == column) {
            return Ok((Declared { name: column.name, kind, optional: true }, Arc::clone(same)));
        }
        let Column { name, nulls, values } = column;
        let name = text::shortened(&name, 200);
        let (kind, column) = lift_values(values, nulls, rows).map_err(|what| format!("{what} in `{name}`"))?;
        Ok((Declared { name, kind, optional: true }, column))
    };
    table.columns.into_iter().map(lift).collect()
}

/// Columns that must be exactly the `declared` ones.
pub fn lift(table: Table, declared: &[Declared], given: &[Given<'_>]) -> Result<Vec<ArrayRef>, String> {
    if table.rows == 0 && table.columns.is_empty() {
        return Ok(declared.iter().map(|field| arrow::array::new_empty_array(&field.kind.widest().arrow())).collect());
    }
    let (fields, columns): (Vec<Declared>, Vec<ArrayRef>) = lift_unless_given(table, given)?.into_iter().unzip();
    let is_among = |field: &Declared, others: &[Declared]| others.iter().any(|other| other.name == field.name);
    if let Some(extra) = fields.iter().find(|field| !is_among(field, declared)) {
        return Err(format!("the field `{}`, which it does not declare", extra.name));
    }
    if !fields.iter().map(|field| (&field.name, field.kind)).eq(declared.iter().map(|field| (&field.name, field.kind)))
    {
        return Err("fields that are not those it declares, with their types and in their order".into());
    }
    Ok(columns)
}

fn lift_values(values: Values, mut nulls: Vec<u8>, rows: usize) -> Result<(Kind, ArrayRef), String> {
    let length = match &values {
        Values::Text(texts) => texts.ends.len(),
        Values::Decimal(decimals) if decimals.words.len() % 2 == 1 => return Err("half a decimal".into()),
        Values::Decimal(decimals) => decimals.words.len() / 2,
        Values::Integer(values) | Values::Time(values) | Values::Timestamp(values) => values.len(),
        Values::Float(values) => values.len(),
        Values::Boolean(values) => values.len(),
        Values::Date(values) => values.len(),
    };
    if length != rows {
        return Err(format!("{} for {}", text::counted(length as u64, "value"), text::counted(rows as u64, "row")));
    }
    let nulls = (!nulls.is_empty()).then(|| {
        nulls.resize(rows.div_ceil(8), 0);
        NullBuffer::new(!&BooleanBuffer::new(nulls.into(), 0, rows))
    });
    Ok(match values {
        Values::Text(Texts { data, ends }) => {
            let ends: Vec<i32> = std::iter::once(0).chain(ends.into_iter().map(u32::cast_signed)).collect();
            let column = ends
                .is_sorted()
                .then(|| StringArray::try_new(OffsetBuffer::new(ends.into()), data.into_bytes().into(), nulls).ok());
            (Kind::Text, Arc::new(column.flatten().ok_or("text with bad offsets")?))
        }
        Values::Decimal(Decimals { scale, words }) => {
            let column = Decimal128Array::new(
                words.as_chunks().0.iter().map(|&[low, high]| i128::from(high) << 64 | i128::from(low)).collect(),
                nulls,
            );
            let column = column.with_precision_and_scale(38, scale.min(39).cast_signed()).ok();
            let is_small = |column: &Decimal128Array| {
                column.values().iter().fold(0, |all, units| all | units.unsigned_abs()) >> 126 == 0
            };
            let column = column.filter(|column| is_small(column) || column.validate_decimal_precision(38).is_ok());
            (Kind::Decimal, Arc::new(column.ok_or("a decimal of more than 38 digits")?))
        }
        Values::Boolean(values) => {
            (Kind::Boolean, Arc::new(BooleanArray::new(values.iter().map(|&value| value != 0).collect(), nulls)))
        }
        Values::Integer(values) => (Kind::Integer, Arc::new(Int64Array::new(values.into(), nulls))),
        Values::Float(values) => (Kind::Float, Arc::new(Float64Array::new(values.into(), nulls))),
        Values::Date(values) => (Kind::Date, Arc::new(Date32Array::new(values.into(), nulls))),
        Values::Time(values) => (Kind::Time, Arc::new(Time64MicrosecondArray::new(values.into(), nulls))),
        Values::Timestamp(values) => (Kind::Timestamp, Arc::new(TimestampMicrosecondArray::new(values.into(), nulls))),
    })
}

pub fn range_fields() -> [Declared; 5] {
    ["field", "sign", "option", "low", "high"].map(|name| Declared {
        name: name.into(),
        kind: Kind::Text,
        optional: false,
    })
}

/// Reads columns that are those of [`range_fields`].
pub fn ranges(columns: &[ArrayRef]) -> Result<Vec<Range>> {
    let range = |row| {
        let cell = |at: usize| {
            Some(columns[at].as_string::<i32>())
                .filter(|column| column.is_valid(row))
                .map_or("", |column| column.value(row))
        };
        Ok(Range {
            field: cell(0).into(),
            sign: cell(1).parse()?,
            option: cell(2).parse()?,
            low: cell(3).into(),
            high: cell(4).into(),
        })
    };
    (0..columns[0].len()).map(range).collect()
}
