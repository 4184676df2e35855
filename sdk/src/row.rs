//! What `#[derive(Row)]` implements, and the forms that a routine's result can take.

use crate::error::{Error, Result, reject};
use crate::runtime::Results;
use crate::value::{ReadValue, Unreadable, Value};
use crate::wire::{Column, Field, Table, Yields};

#[diagnostic::on_unimplemented(message = "`{Self}` is not a row", note = "add `#[derive(Row)]` to it")]
pub trait Row {
    fn fields() -> Vec<Field>;

    /// Appends the row to one column for each field.
    fn write(&self, columns: &mut [Column]);
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a row", note = "add `#[derive(Row)]` to it")]
pub trait ReadRow<'a>: Row + Sized {
    fn read(columns: &'a [Column], row: usize) -> Result<Self>;
}

impl Row for () {
    fn fields() -> Vec<Field> {
        Vec::new()
    }

    fn write(&self, _: &mut [Column]) {}
}

pub fn field<V: Value>(name: &str) -> Field {
    Field { name: name.into(), kind: V::KIND, optional: V::OPTIONAL }
}

/// Reads a field of a row, or rejects the row.
#[inline]
pub fn read_field<'a, V: ReadValue<'a>>(column: &'a Column, row: usize) -> Result<V> {
    V::read(column, row).map_err(|why| unreadable(column, why))
}

#[cold]
pub fn unreadable(column: &Column, why: Unreadable) -> Error {
    match why {
        Unreadable::Empty => reject(format!("`{}` is empty, and the routine needs a value", column.name)),
        Unreadable::OutOfRange => {
            reject(format!("`{}` has more digits than the 28 that a routine can read", column.name))
        }
    }
}

pub fn empty_columns(fields: &[Field], rows: usize) -> Vec<Column> {
    fields.iter().map(|field| Column::empty(&field.name, field.kind, rows)).collect()
}

pub fn table<'a, R: Row + 'a>(rows: impl IntoIterator<Item = &'a R>) -> Table {
    let mut table = Table { rows: 0, columns: empty_columns(&R::fields(), 0) };
    for row in rows {
        row.write(&mut table.columns);
        table.rows += 1;
    }
    table
}

/// What a routine makes of one row.
#[diagnostic::on_unimplemented(
    message = "a routine cannot return `{Self}` for a row",
    note = "return a struct that derives Row, an Option or Vec of one, or (); or a Result of these"
)]
pub trait Yield {
    type Row: Row;
    const YIELDS: Yields;

    fn add_to(self, results: &mut Results, origin: usize) -> Result<()>;
}

impl<R: Row> Yield for R {
    type Row = R;
    const YIELDS: Yields = Yields::One;

    #[inline]
    fn add_to(self, results: &mut Results, origin: usize) -> Result<()> {
        results.push(origin, &self);
        Ok(())
    }
}

impl<R: Row> Yield for Option<R> {
    type Row = R;
    const YIELDS: Yields = Yields::AtMostOne;

    #[inline]
    fn add_to(self, results: &mut Results, origin: usize) -> Result<()> {
        self.map_or(Ok(()), |row| row.add_to(results, origin))
    }
}

impl<R: Row> Yield for Vec<R> {
    type Row = R;
    const YIELDS: Yields = Yields::Any;

    #[inline]
    fn add_to(self, results: &mut Results, origin: usize) -> Result<()> {
        self.into_iter().try_for_each(|row| row.add_to(results, origin))
    }
}

impl<Y: Yield> Yield for Result<Y> {
    type Row = Y::Row;
    const YIELDS: Yields = Y::YIELDS;

    #[inline]
    fn add_to(self, results: &mut Results, origin: usize) -> Result<()> {
        self?.add_to(results, origin)
    }
}

/// What a routine makes of a packet of rows.
#[diagnostic::on_unimplemented(
    message = "a routine that takes a slice returns a Vec with one result for each row, not `{Self}`"
)]
pub trait YieldEach {
    type Each: Yield;

    fn each(self) -> Result<Vec<Self::Each>>;
}

impl<Y: Yield> YieldEach for Vec<Y> {
    type Each = Y;

    fn each(self) -> Result<Self> {
        Ok(self)
    }
}

impl<Y: Yield> YieldEach for Result<Vec<Y>> {
    type Each = Y;

    fn each(self) -> Self {
        self
    }
}

/// What a field routine returns.
#[diagnostic::on_unimplemented(message = "a field routine returns a single value, or a Result of one, not `{Self}`")]
pub trait YieldValue {
    type Value: Value;

    fn value(self) -> Result<Self::Value>;
}

impl<V: Value> YieldValue for V {
    type Value = V;

    fn value(self) -> Result<V> {
        Ok(self)
    }
}

impl<V: Value> YieldValue for Result<V> {
    type Value = V;

    fn value(self) -> Self {
        self
    }
}

/// The result of a field routine, as a row.
pub struct Single<V>(pub Option<V>);

impl<V: Value> Row for Single<V> {
    fn fields() -> Vec<Field> {
        vec![field::<V>("value")]
    }

    #[inline]
    fn write(&self, columns: &mut [Column]) {
        self.0.write(&mut columns[0]);
    }
}
