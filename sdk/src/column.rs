//! Whole columns, for routines that want no cost for each row beyond their own work.

use std::marker::PhantomData;

use crate::error::Result;
use crate::value::{ReadValue, Value};
use crate::{Decimal, NaiveDate, NaiveDateTime, NaiveTime, row, wire};

/// One field of all rows of a packet. Moving it from input to result copies nothing.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// let quantities: Column<i64> = [Some(2), None].into_iter().collect();
/// let doubled: Column<i64> = quantities.iter().map(|quantity| Some(quantity? * 2)).collect();
/// assert_eq!((doubled.len(), doubled.get(0), doubled.get(1)), (2, Some(4), None));
/// ```
pub struct Column<T> {
    wire: wire::Column,
    kind: PhantomData<T>,
}

/// A type that a [`Column`] can hold, and what reading it gives.
pub trait Cell: Value {
    type Read<'a>: ReadValue<'a>;
}

impl Cell for String {
    type Read<'a> = &'a str;
}

/// A value that can be collected into a `Column<T>`.
pub trait CellOf<T>: Value {}

impl CellOf<String> for String {}
impl CellOf<String> for &str {}
impl<T, V: CellOf<T>> CellOf<T> for Option<V> {}

macro_rules! copied_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            type Read<'a> = Self;
        }
        impl CellOf<$type> for $type {}
    )*};
}

copied_cells!(i64, Decimal, f64, bool, NaiveDate, NaiveTime, NaiveDateTime);

impl<T: Cell> Column<T> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.wire.rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A row's value, or `None` for NULL.
    ///
    /// # Panics
    /// If there is no such row, or a decimal has more than 28 digits.
    #[inline]
    #[expect(clippy::panic)]
    pub fn get(&self, row: usize) -> Option<T::Read<'_>> {
        assert!(row < self.len(), "there is no row {row}");
        row::read_field(&self.wire, row).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Each row's value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<T::Read<'_>>> {
        (0..self.len()).map(|row| self.get(row))
    }
}

impl<T: Cell, V: CellOf<T>> FromIterator<V> for Column<T> {
    fn from_iter<I: IntoIterator<Item = V>>(values: I) -> Self {
        let values = values.into_iter();
        let mut wire = wire::Column::empty("", T::KIND, values.size_hint().0);
        values.for_each(|value| value.write(&mut wire));
        Self { wire, kind: PhantomData }
    }
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Column`")]
pub trait IsColumn {
    fn field(name: &str) -> wire::Field;
    fn take(columns: &mut impl Iterator<Item = wire::Column>) -> Self;
    fn named(self, name: &str) -> wire::Column;
}

impl<T: Cell> IsColumn for Column<T> {
    fn field(name: &str) -> wire::Field {
        row::field::<Option<T>>(name)
    }

    fn take(columns: &mut impl Iterator<Item = wire::Column>) -> Self {
        Self { wire: columns.next().unwrap_or_else(|| wire::Column::empty("", T::KIND, 0)), kind: PhantomData }
    }

    fn named(self, name: &str) -> wire::Column {
        wire::Column { name: name.into(), ..self.wire }
    }
}

/// What `#[derive(Columns)]` implements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a struct of columns",
    note = "take a row as `&Row`, or add `#[derive(Columns)]`"
)]
pub trait Columns {
    fn fields() -> Vec<wire::Field>;
    fn into_columns(self) -> Result<Vec<wire::Column>>;
}

pub trait FromColumns: Columns {
    fn from_columns(columns: Vec<wire::Column>) -> Self;
}

impl<C: Columns> Columns for Result<C> {
    fn fields() -> Vec<wire::Field> {
        C::fields()
    }

    fn into_columns(self) -> Result<Vec<wire::Column>> {
        self?.into_columns()
    }
}
