//! Finds the rows of a table that equal given values in some fields.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use hashbrown::HashTable;

use crate::formats::{Notation, Rounding, fit};
use crate::model::fingerprint::{self, Key};
use crate::model::{Error, Field, FieldType, Result};
use crate::warehouse::{Part, Version};

/// Fetching one row from disk costs about as much as reading this many into memory.
const FETCH_COST: u64 = 256;
const END: u32 = u32::MAX;

pub struct TableIndex {
    version: Arc<Version>,
    pub compared: Vec<Field>,
    pub wanted: Vec<Field>,
    /// While few keys have been asked for, the table's own index on disk answers.
    asked: AtomicU64,
    loaded: OnceLock<Result<Arc<Rows>>>,
}

/// Rows in memory. Those with equal values form a chain.
pub struct Rows {
    /// One for each wanted field.
    pub columns: Vec<ArrayRef>,
    keys: Vec<Key>,
    first: HashTable<u32>,
    next: Vec<u32>,
}

/// What some values match.
pub struct Matches {
    pub rows: Arc<Rows>,
    first: Vec<u32>,
}

impl Matches {
    /// Each value's position with each row that it matches, by rising position.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32)> {
        let chain = |first| {
            std::iter::successors(Some(first).filter(|&row| row != END), |&row| {
                Some(self.rows.next[row as usize]).filter(|&row| row != END)
            })
        };
        (0..).zip(&self.first).flat_map(move |(value, &first)| chain(first).map(move |row| (value, row)))
    }
}

impl TableIndex {
    pub fn new(version: Arc<Version>, compared: Vec<Field>, wanted: Vec<Field>) -> Self {
        Self { version, compared, wanted, asked: AtomicU64::new(0), loaded: OnceLock::new() }
    }

    /// `values` has a column for each compared field. A value that its field cannot hold matches nothing.
    pub fn find(&self, values: &[ArrayRef], count: usize, notation: &Notation) -> Result<Matches> {
        let (keys, unfit) = self.keys_for(values, count, notation)?;
        let rows = self.rows_for(&keys)?;
        let find =
            |&key: &Key| rows.first.find(key as u64, |&row| rows.keys[row as usize] == key).map_or(END, |&row| row);
        let mut first: Vec<u32> = keys.iter().map(find).collect();
        unfit.into_iter().for_each(|value| first[value] = END);
        Ok(Matches { rows, first })
    }

    /// The fingerprints of values as the compared fields hold them, and the rows that they cannot hold.
    pub fn keys_for(&self, values: &[ArrayRef], count: usize, notation: &Notation) -> Result<(Vec<Key>, Vec<usize>)> {
        let (mut fitted, mut unfit) = (Vec::new(), Vec::new());
        for (column, field) in values.iter().zip(&self.compared) {
            let kind = if let FieldType::Text(_) = field.kind { FieldType::Text(None) } else { field.kind };
            let typed = fit(column, kind, Rounding::Refuse, notation)?;
            if let Some(fault) = typed.unsettled.first() {
                return Err(Error::failed(format!("a value for `{}` {}", field.name, fault.cause)));
            }
            unfit.extend(typed.invalid.iter().map(|fault| fault.row));
            fitted.push(typed.column);
        }
        Ok((self.keys(&fitted, count), unfit))
    }

    pub fn keys(&self, columns: &[ArrayRef], count: usize) -> Vec<Key> {
        fingerprint::keys(self.compared.iter().map(|field| field.name.as_str()).zip(columns), count)
    }

    fn rows_for(&self, keys: &[Key]) -> Result<Arc<Rows>> {
        if self.loaded.get().is_none() {
            let key = self.version.table.key_fields();
            let is_whole_key =
                key.len() == self.compared.len() && key.iter().all(|field| self.compared.contains(field));
            let asked = self.asked.fetch_add(keys.len() as u64, Relaxed) + keys.len() as u64;
            if is_whole_key && asked * FETCH_COST < self.version.len() {
                let found = self.version.probe(keys)?.into_iter().flatten().map(|found| found.address);
                return self.read(self.version.parts(found)?.into_iter().map(|(_, part)| part).collect());
            }
        }
        self.loaded.get_or_init(|| self.read(self.version.rows().parts()?)).clone()
    }

    fn read(&self, parts: Vec<Part>) -> Result<Arc<Rows>> {
        let fields = [self.compared.as_slice(), &self.wanted].concat();
        let batches = parts.iter().map(|part| part.read(&fields)).collect::<Result<Vec<_>>>()?;
        let whole = |(at, field): (usize, &Field)| match batches.is_empty() {
            true => Ok(new_empty_array(&field.kind.arrow())),
            false => concat(&batches.iter().map(|batch| batch[at].as_ref()).collect::<Vec<_>>()).map_err(|_| {
                Error::failed(format!(
                    "`{}` has more than 2 GiB of text in `{}`, too much to look up",
                    self.version.table.name, field.name
                ))
            }),
        };
        let mut compared = fields.iter().enumerate().map(whole).collect::<Result<Vec<_>>>()?;
        let (columns, count) =
            (compared.split_off(self.compared.len()), parts.iter().map(|part| part.rows.len() as usize).sum());

        // Empty equals empty in a key. In any other field NULL equals nothing, as in SQL.
        let key = self.version.table.key_fields();
        let strict: Vec<&ArrayRef> = compared
            .iter()
            .zip(&self.compared)
            .filter(|(_, field)| !key.contains(field))
            .map(|(column, _)| column)
            .collect();
        let (keys, mut first, mut next) =
            (self.keys(&compared, count), HashTable::with_capacity(count), vec![END; count]);
        for row in (0..count).rev().filter(|&row| strict.iter().all(|column| column.is_valid(row))) {
            let entry = first.entry(
                keys[row] as u64,
                |&other| keys[other as usize] == keys[row],
                |&other| keys[other as usize] as u64,
            );
            next[row] = std::mem::replace(entry.or_insert(END).into_mut(), row as u32);
        }
        Ok(Arc::new(Rows { columns, keys, first, next }))
    }
}
