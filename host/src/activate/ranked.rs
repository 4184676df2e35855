//! Values of any type as bytes, of which the lowest are the ones to keep.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};

use crate::model::{Aggregate, Error, Result, Table};

/// `None` is NULL.
pub type Ranked = Option<Box<[u8]>>;

pub struct Ranking {
    /// A position in the table's fields.
    pub field: usize,
    converter: RowConverter,
    null: Box<[u8]>,
}

impl Ranking {
    pub fn new(table: &Table, field: usize) -> Result<Self> {
        let (kind, descending) = (table.fields[field].kind.arrow(), table.aggregates[field] == Some(Aggregate::Max));
        let null = new_null_array(&kind, 1);
        let converter =
            RowConverter::new(vec![SortField::new_with_options(kind, SortOptions { descending, nulls_first: false })])?;
        Ok(Self { field, null: converter.convert_columns(&[null])?.row(0).data().into(), converter })
    }

    /// Calls `take` with each row and its value.
    pub fn each(&self, column: &ArrayRef, mut take: impl FnMut(usize, Option<&[u8]>)) -> Result<()> {
        let rows = self.converter.convert_columns(std::slice::from_ref(column))?;
        rows.iter().enumerate().for_each(|(at, row)| take(at, column.is_valid(at).then(|| row.data())));
        Ok(())
    }

    pub fn column<'a>(&self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows: Vec<_> = values.map(|value| value.unwrap_or(&self.null)).collect();
        let mut columns = self.converter.convert_rows(rows.into_iter().map(|row| parser.parse(row)))?;
        columns.pop().ok_or_else(|| Error::bug("a ranked field has no column"))
    }
}

/// Keeps the better of two values. NULL never is.
pub fn keep_best(kept: &mut Ranked, value: Option<&[u8]>) {
    if value.is_some_and(|value| kept.as_deref().is_none_or(|kept| value < kept)) {
        *kept = value.map(Box::from);
    }
}
