//! Counts and sums by key.

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Decimal128Type};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::model::fingerprint::Key;
use crate::model::{Error, Result};

/// Groups are numbered in the order in which their keys first come.
#[derive(Default)]
pub struct Groups {
    numbers: HashTable<u32>,
    pub keys: Vec<Key>,
    /// The values of the keys in batches, each with its number of rows.
    pub key_columns: Vec<(Vec<ArrayRef>, usize)>,
    /// Contributions brought, less those taken back.
    pub counts: Vec<i64>,
    /// For each measure, the sum of each group in units of its last decimal.
    pub sums: Vec<Vec<i128>>,
}

impl Groups {
    /// Adds rows, each with a sign of 1 or -1. NULL counts as 0.
    pub fn add(&mut self, keys: &[Key], key_columns: &[ArrayRef], signs: &[i64], measures: &[ArrayRef]) -> Result<()> {
        let groups = self.number(keys, key_columns, measures.len())?;
        groups.iter().zip(signs).for_each(|(&group, sign)| self.counts[group as usize] += sign);
        for (sums, column) in self.sums.iter_mut().zip(measures) {
            let column = in_units(column)?;
            let values = column.as_primitive::<Decimal128Type>().iter().map(Option::unwrap_or_default);
            add_up(sums, &groups, values.zip(signs).map(|(value, &sign)| if sign < 0 { -value } else { value }))?;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        let (mut groups, mut keys) = (Vec::with_capacity(other.keys.len()), other.keys.as_slice());
        for (columns, rows) in &other.key_columns {
            groups.extend(self.number(keys.split_off(..*rows).unwrap_or_default(), columns, other.sums.len())?);
        }
        groups.iter().zip(other.counts).for_each(|(&group, count)| self.counts[group as usize] += count);
        self.sums.iter_mut().zip(other.sums).try_for_each(|(sums, more)| add_up(sums, &groups, more.into_iter()))
    }

    fn number(&mut self, keys: &[Key], key_columns: &[ArrayRef], measures: usize) -> Result<Vec<u32>> {
        let (known, mut first_rows) = (&mut self.keys, Vec::new());
        let number = |(row, &key): (u32, &Key)| match self.numbers.entry(
            key as u64,
            |&group| known[group as usize] == key,
            |&group| known[group as usize] as u64,
        ) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let group = *entry.insert(known.len() as u32).get();
                known.push(key);
                first_rows.push(row);
                group
            }
        };
        let groups = (0..).zip(keys).map(number).collect();
        if !first_rows.is_empty() {
            let rows = first_rows.len();
            self.key_columns.push((take_arrays(key_columns, &UInt32Array::from(first_rows), None)?, rows));
        }
        self.counts.resize(self.keys.len(), 0);
        self.sums.resize(measures, Vec::new());
        self.sums.iter_mut().for_each(|sums| sums.resize(self.keys.len(), 0));
        Ok(groups)
    }
}

/// An integer or decimal column as decimals.
pub fn in_units(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(if column.data_type().is_integer() { cast(column, &DataType::Decimal128(38, 0))? } else { column.clone() })
}

fn add_up(sums: &mut [i128], groups: &[u32], values: impl Iterator<Item = i128>) -> Result<()> {
    for (&group, value) in groups.iter().zip(values) {
        sums[group as usize] = add(sums[group as usize], value)?;
    }
    Ok(())
}

#[inline(always)]
pub fn add(sum: i128, value: i128) -> Result<i128> {
    sum.checked_add(value).ok_or_else(|| Error::failed("a sum has more than 38 digits, which is the limit"))
}
