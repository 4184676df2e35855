//! The deletion guard, which keeps a cut-off or wrong extract from emptying a table.

use super::Slices;
use crate::model::text::{counted, grouped};
use crate::model::{Error, Limit, Result};

/// How many of the rows that a request speaks for it would withdraw.
#[derive(Debug, Clone, Default)]
pub struct Withdrawal {
    /// One for each slice of its scope.
    pub slices: Vec<Fall>,
    /// In the rows of no slice.
    pub rest: Fall,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Fall {
    pub rows: u64,
    pub of: u64,
}

impl Withdrawal {
    pub fn rows(&self) -> u64 {
        self.slices.iter().chain([&self.rest]).map(|fall| fall.rows).sum()
    }

    pub fn check(&self, max_deleted: Option<Limit>, table: &str, slices: &Slices) -> Result<()> {
        for (slice, &Fall { rows, of }) in self.slices.iter().chain([&self.rest]).enumerate() {
            let percent = 100.0 * rows as f64 / of.max(1) as f64;
            let limit = match max_deleted {
                None if rows * 2 > of => "more than half".into(),
                None if rows * 10 > of && rows > 10 => "more than 10% and more than 10 rows".into(),
                Some(Limit::Rows(most)) if rows > most => format!("more than `max_deleted = {most}`"),
                Some(Limit::Percent(most)) if percent > most => format!("more than `max_deleted = \"{most}%\"`"),
                _ => continue,
            };
            let (rows, of) = (grouped(rows), counted(of, "row"));
            let with =
                if slice < self.slices.len() { format!(" with {}", slices.describe(slice)) } else { String::new() };
            return Err(Error::held(format!(
                "this would withdraw {rows} of {of} ({percent:.0}%){with} from `{table}`, which is {limit}"
            )));
        }
        Ok(())
    }
}
