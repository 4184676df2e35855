//! The deletion guard, which keeps a cut-off or wrong extract from emptying a table.

use crate::model::text::{counted, grouped};
use crate::model::{Error, Limit, Result};

/// How many of the rows that a request speaks for it would withdraw.
#[derive(Debug, Clone, Copy, Default)]
pub struct Withdrawal {
    pub rows: u64,
    pub of: u64,
    /// A routine has asked for a deletion.
    pub was_asked_for: bool,
}

impl Withdrawal {
    pub fn check(self, max_deleted: Option<Limit>, table: &str) -> Result<()> {
        let Self { rows, of, .. } = self;
        let percent = 100.0 * rows as f64 / of.max(1) as f64;
        let limit = match max_deleted {
            None if rows * 2 > of => "more than half".into(),
            None if rows * 10 > of && rows > 10 => "more than 10% and more than 10 rows".into(),
            Some(Limit::Rows(most)) if rows > most => format!("more than `max_deleted = {most}`"),
            Some(Limit::Percent(most)) if percent > most => format!("more than `max_deleted = \"{most}%\"`"),
            _ => return Ok(()),
        };
        let (rows, of) = (grouped(rows), counted(of, "row"));
        Err(Error::held(format!("this would withdraw {rows} of {of} ({percent:.0}%) from `{table}`, which is {limit}")))
    }
}
