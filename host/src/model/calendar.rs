//! Periods of a date as numbers, in SAP's forms.

use chrono::{Datelike, NaiveDate};

/// `YYYYWW`, by ISO 8601.
pub fn week(date: NaiveDate) -> i64 {
    let week = date.iso_week();
    i64::from(week.year()) * 100 + i64::from(week.week())
}

/// `YYYYMM`.
pub fn month(date: NaiveDate) -> i64 {
    year(date) * 100 + i64::from(date.month())
}

/// `YYYYQ`.
pub fn quarter(date: NaiveDate) -> i64 {
    year(date) * 10 + i64::from(date.quarter())
}

pub fn year(date: NaiveDate) -> i64 {
    date.year().into()
}

/// A fiscal year variant of twelve calendar months.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FiscalYear {
    pub first_month: u32,
    /// The fiscal year has the number of the calendar year in which it ends, not in which it starts.
    pub named_after_end: bool,
}

impl FiscalYear {
    pub const CALENDAR_VARIANT: &str = "K4";
    pub const CALENDAR: Self = Self { first_month: 1, named_after_end: false };

    /// `YYYYPPP`.
    pub fn period(self, date: NaiveDate) -> i64 {
        let started = year(date) - i64::from(date.month() < self.first_month);
        let name = started + i64::from(self.named_after_end && self.first_month > 1);
        name * 1000 + i64::from((date.month() + 12 - self.first_month) % 12 + 1)
    }
}
