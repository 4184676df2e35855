//! The services that a routine can ask of Afterimage.

mod stand_in;

use std::fmt::Display;

use self::stand_in::StandIn;
use crate::Range;
use crate::error::{Result, abort};
use crate::row::{self, ReadRow, Row};
use crate::wire::host::{self, Level};

/// Messages, lookups, control values and deletions. All but messages need a grant in routines.csv.
///
/// In a test, `Host::default()` stands in for Afterimage: the test supplies the stores and control
/// values, and sees what the routine asked for.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[routine(program, needs = "control:COUNT set:COUNT")]
/// fn count(host: &Host) -> Result<()> {
///     let count: i64 = host.control("COUNT").map_or(Ok(0), |count| count.parse())?;
///     host.set_control("COUNT", count + 1);
///     host.info("counted");
///     Ok(())
/// }
///
/// let host = Host::default().with_control("COUNT", 4);
/// count(&host).unwrap();
/// assert_eq!(host.control_after("COUNT").as_deref(), Some("5"));
/// assert_eq!(host.messages(), ["counted"]);
/// ```
pub struct Host {
    /// `None` inside Afterimage.
    stand_in: Option<StandIn>,
}

impl Default for Host {
    fn default() -> Self {
        Self { stand_in: Some(StandIn::default()) }
    }
}

impl Host {
    pub(crate) fn real() -> Self {
        Self { stand_in: None }
    }

    /// Leaves a message in the monitor.
    pub fn info(&self, text: impl Display) {
        self.message(Level::Info, text.to_string());
    }

    /// Leaves a warning in the monitor, which the run also prints.
    pub fn warn(&self, text: impl Display) {
        self.message(Level::Warning, text.to_string());
    }

    fn message(&self, level: Level, text: String) {
        match &self.stand_in {
            Some(stand_in) => stand_in.messages.borrow_mut().push(text),
            None => host::message(level, &text),
        }
    }

    /// For each of `keys`, the rows of `store` that equal it in the fields of `K`. Needs `read:STORE`.
    /// One call for a packet is much faster than one for each row.
    ///
    /// ```
    /// # use afterimage_sdk::prelude::*;
    /// #[derive(Row)]
    /// struct Vendor { vendor: i64, country: String }
    /// #[derive(Row)]
    /// struct Key { vendor: i64 }
    ///
    /// let host = Host::default().with_store("vendors", &[Vendor { vendor: 7, country: "NO".into() }]);
    /// let found: Vec<Vec<Vendor>> = host.lookup("vendors", &[Key { vendor: 7 }, Key { vendor: 8 }]).unwrap();
    /// assert_eq!((found[0][0].country.as_str(), found[1].len()), ("NO", 0));
    /// ```
    pub fn lookup<K: Row, V: for<'a> ReadRow<'a>>(&self, store: &str, keys: &[K]) -> Result<Vec<Vec<V>>> {
        let matches = match &self.stand_in {
            Some(stand_in) => stand_in.lookup(store, &row::table(keys), &V::fields())?,
            None => host::lookup(store, &row::table(keys), &V::fields()),
        };
        let mut found: Vec<Vec<V>> = keys.iter().map(|_| Vec::new()).collect();
        for row in 0..matches.table.rows as usize {
            let value =
                V::read(&matches.table.columns, row).map_err(|why| abort(format!("in a row of `{store}`, {why}")))?;
            found[matches.origins.as_ref().map_or(row, |origins| origins[row] as usize)].push(value);
        }
        Ok(found)
    }

    /// A control value as it was when the request began. Needs `control:NAME`.
    pub fn control(&self, name: &str) -> Option<String> {
        match &self.stand_in {
            Some(stand_in) => stand_in.control.get(name).cloned(),
            None => host::control(name),
        }
    }

    /// Sets a control value, if and when the request commits. Needs `set:NAME`.
    pub fn set_control(&self, name: &str, value: impl Display) {
        match &self.stand_in {
            Some(stand_in) => _ = stand_in.control_set.borrow_mut().insert(name.into(), value.to_string()),
            None => host::set_control(name, &value.to_string()),
        }
    }

    /// Deletes the target's rows from before this request that pass `ranges`. Needs `delete`.
    ///
    /// ```
    /// # use afterimage_sdk::prelude::*;
    /// let host = Host::default();
    /// host.delete(&[Range::equal("plant", "P1"), Range::new("week", "GE", 12)]);
    /// assert_eq!(host.deletions()[0].len(), 2);
    /// ```
    pub fn delete(&self, ranges: &[Range]) {
        match &self.stand_in {
            Some(stand_in) => stand_in.deletions.borrow_mut().push(ranges.to_vec()),
            None => host::delete(&row::table(ranges)),
        }
    }

    /// In a test: supplies a store for [`Self::lookup`].
    pub fn with_store<R: Row>(mut self, name: &str, rows: &[R]) -> Self {
        self.stand_in.get_or_insert_default().stores.insert(name.into(), row::table(rows));
        self
    }

    /// In a test: supplies a control value.
    pub fn with_control(mut self, name: &str, value: impl Display) -> Self {
        self.stand_in.get_or_insert_default().control.insert(name.into(), value.to_string());
        self
    }

    /// In a test: a control value as it would be after the request.
    pub fn control_after(&self, name: &str) -> Option<String> {
        let stand_in = self.stand_in.as_ref()?;
        stand_in.control_set.borrow().get(name).or(stand_in.control.get(name)).cloned()
    }

    /// In a test: the messages and warnings that were left.
    pub fn messages(&self) -> Vec<String> {
        self.stand_in.iter().flat_map(|stand_in| stand_in.messages.borrow().clone()).collect()
    }

    /// In a test: the deletions that were asked for.
    pub fn deletions(&self) -> Vec<Vec<Range>> {
        self.stand_in.iter().flat_map(|stand_in| stand_in.deletions.borrow().clone()).collect()
    }
}
