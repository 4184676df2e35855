//! Stands in for Afterimage in a routine's unit tests.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::error::{Result, abort};
use crate::row::empty_columns;
use crate::value::{ReadValue, Value};
use crate::wire::{Column, Derived, Field, Table, Values};
use crate::{Decimal, NaiveDate, NaiveDateTime, NaiveTime, Range};

#[derive(Default)]
pub struct StandIn {
    pub stores: BTreeMap<String, Table>,
    pub control: BTreeMap<String, String>,
    pub control_set: RefCell<BTreeMap<String, String>>,
    pub messages: RefCell<Vec<String>>,
    pub deletions: RefCell<Vec<Vec<Range>>>,
}

/// Evaluates `$body` with `$T` as the Rust type of a column's values.
macro_rules! with_type {
    ($column:expr, $T:ident => $body:expr) => {
        with_type!($column, $T, $body, Text: String, Integer: i64, Decimal: Decimal, Float: f64, Boolean: bool,
            Date: NaiveDate, Time: NaiveTime, Timestamp: NaiveDateTime)
    };
    ($column:expr, $T:ident, $body:expr, $($kind:ident: $type:ty),*) => {
        match $column.values {
            $(Values::$kind(_) => {
                type $T = Option<$type>;
                $body
            })*
        }
    };
}

impl StandIn {
    pub fn lookup(&self, name: &str, keys: &Table, fields: &[Field]) -> Result<Derived> {
        let store = self.stores.get(name).ok_or_else(|| abort(format!("the test has supplied no store `{name}`")))?;
        let stored = |wanted: &Column| {
            let is_same = |column: &&Column| {
                column.name == wanted.name
                    && std::mem::discriminant(&column.values) == std::mem::discriminant(&wanted.values)
            };
            store
                .columns
                .iter()
                .find(is_same)
                .ok_or_else(|| abort(format!("`{name}` has no field `{}` of that type", wanted.name)))
        };
        let (mut origins, mut columns) = (Vec::new(), empty_columns(fields, 0));
        let compared = keys.columns.iter().map(stored).collect::<Result<Vec<_>>>()?;
        let copied = columns.iter().map(stored).collect::<Result<Vec<_>>>()?;
        for (key, row) in (0..keys.rows as usize).flat_map(|key| (0..store.rows as usize).map(move |row| (key, row))) {
            if keys.columns.iter().zip(&compared).all(|(a, b)| with_type!(a, T => T::read(a, key) == T::read(b, row))) {
                origins.push(key as u32);
                for (from, to) in copied.iter().zip(&mut columns) {
                    with_type!(from, T => T::read(from, row).unwrap_or_default().write(to));
                }
            }
        }
        Ok(Derived { table: Table { rows: origins.len() as u32, columns }, origins: Some(origins) })
    }
}
