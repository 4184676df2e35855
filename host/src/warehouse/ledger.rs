//! The ledger: which content of which file each load has taken.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::to_json;
use super::{LoadId, Warehouse};
use crate::model::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Loaded,
    Skipped,
    Accepted,
    Held,
    Failed,
    Pending,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Skipped => "skipped",
            Self::Accepted => "accepted",
            Self::Held => "held",
            Self::Failed => "failed",
            Self::Pending => "pending",
        }
    }

    /// Whether a delta load is done with the delivery.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Loaded | Self::Skipped)
    }
}

/// One content of one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub state: State,
    pub bytes: u64,
    pub hash: String,
    /// The file's times and identity. While they stay the same, so does its content.
    pub stamp: Option<String>,
    pub request: Option<u64>,
}

/// A load's entries by path. Those of one path are in the order of [`State`].
pub type Ledger = BTreeMap<String, Vec<Entry>>;

impl Warehouse {
    pub fn ledger(&self, load: LoadId<'_>) -> Result<Ledger> {
        let mut entries: Vec<Entry> =
            self.select("SELECT entry FROM ledger WHERE load = ? AND target = ?", [load.name, load.target])?;
        entries.sort_by_key(|entry| entry.state as u8);
        let mut ledger = Ledger::new();
        for entry in entries {
            ledger.entry(entry.path.clone()).or_default().push(entry);
        }
        Ok(ledger)
    }

    /// Writes entries outside a request, all or none.
    pub fn put_entries<'a>(&self, entries: impl IntoIterator<Item = (LoadId<'a>, &'a Entry)>) -> Result<()> {
        self.atomically(|| entries.into_iter().try_for_each(|(load, entry)| self.put_entry(load, entry)))
    }

    pub(super) fn put_entry(&self, load: LoadId<'_>, entry: &Entry) -> Result<()> {
        // A load or a decision ends what went before it; a failure leaves an acceptance standing.
        let outdated = match entry.state {
            State::Loaded | State::Skipped | State::Accepted => "state <> 'loaded'",
            State::Held | State::Failed | State::Pending => "state IN ('held', 'failed')",
        };
        let delete = format!("DELETE FROM ledger WHERE load = ? AND target = ? AND path = ? AND {outdated}");
        self.catalog.execute(&delete, [load.name, load.target, &entry.path])?;
        let row = [load.name, load.target, &entry.path, entry.state.word(), &to_json(entry)?];
        Ok(self.catalog.execute("REPLACE INTO ledger VALUES (?, ?, ?, ?, ?)", row).map(drop)?)
    }
}
