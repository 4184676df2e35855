//! Compares rows in any order, and tells the differences cell by cell.

use std::collections::HashMap;

use crate::model::text::{counted, quoted};
use crate::model::{Error, Result};

/// How many differences are told.
const TOLD: usize = 20;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

pub struct Comparison<'a> {
    pub name: &'a str,
    pub columns: Vec<&'a str>,
    /// The columns that tell which row is meant. Without any, it is the most similar one.
    pub key: Vec<usize>,
    /// The column whose expected text need only be part of the real one.
    pub contained: Option<usize>,
}

impl Comparison<'_> {
    pub fn check(&self, mut expected: Vec<Row>, found: Vec<Vec<String>>) -> Result<()> {
        let mut counts: HashMap<&Vec<String>, usize> = HashMap::new();
        found.iter().for_each(|row| *counts.entry(row).or_default() += 1);
        let mut take =
            |row: &Vec<String>| counts.get_mut(row).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
        expected.retain(|row| !take(&row.cells));
        let mut extra: Vec<&Vec<String>> = found.iter().filter(|row| take(row)).collect();
        if let Some(column) = self.contained {
            // A longer text fits fewer rows, so it chooses first.
            expected.sort_by_key(|row| std::cmp::Reverse(row.cells[column].len()));
            expected.retain(|row| {
                extra
                    .iter()
                    .position(|other| self.differing(&row.cells, other).next().is_none())
                    .map(|at| extra.remove(at))
                    .is_none()
            });
            expected.sort_by_key(|row| row.line);
        }
        if expected.is_empty() && extra.is_empty() {
            return Ok(());
        }

        let (missing, unexpected) = (counted(expected.len() as u64, "row"), counted(extra.len() as u64, "row"));
        let mut error = Error::failed(format!(
            "`{}` differs: {missing} expected and not found, {unexpected} found and not expected",
            self.name
        ));
        for Row { line, cells } in expected.iter().take(TOLD) {
            let is_meant = |other: &Vec<String>| match self.key.as_slice() {
                [] => 2 * self.differing(cells, other).count() <= cells.len().max(2),
                key => key.iter().all(|&at| cells[at] == other[at]),
            };
            let nearest = (0..extra.len())
                .filter(|&at| is_meant(extra[at]))
                .min_by_key(|&at| self.differing(cells, extra[at]).count());
            let Some(other) = nearest.map(|at| extra.remove(at)) else {
                error.notes.push(format!("line {line} is missing: {}", self.describe(cells, 0..cells.len())));
                continue;
            };
            let of = if self.key.is_empty() {
                String::new()
            } else {
                format!(" ({})", self.describe(cells, self.key.iter().copied()))
            };
            let cell = |at: usize| {
                format!("line {line}{of}: {} is {}, not {}", self.columns[at], quoted(&other[at]), quoted(&cells[at]))
            };
            error.notes.extend(self.differing(cells, other).map(cell));
        }
        let others = extra.iter().take(TOLD.saturating_sub(expected.len()));
        error.notes.extend(others.map(|row| format!("not expected: {}", self.describe(row, 0..row.len()))));
        if extra.iter().any(|row| row.iter().all(String::is_empty)) {
            error = error.help("a row with only empty cells cannot be expected; also name a column that has a value");
        }
        Err(error)
    }

    fn differing(&self, expected: &[String], found: &[String]) -> impl Iterator<Item = usize> {
        let fits = move |at: usize| {
            if self.contained == Some(at) { found[at].contains(&expected[at]) } else { found[at] == expected[at] }
        };
        (0..expected.len()).filter(move |&at| !fits(at))
    }

    fn describe(&self, cells: &[String], columns: impl Iterator<Item = usize>) -> String {
        columns.map(|at| format!("{} = {}", self.columns[at], quoted(&cells[at]))).collect::<Vec<_>>().join(", ")
    }
}
