//! The error stack: bad rows, and those that wait behind them, as they were delivered.

use serde::{Deserialize, Serialize};

use super::memory::{Kind, numbered};
use super::{Label, LoadId, Warehouse};
use crate::formats::Settlement;
use crate::model::fingerprint::Key;
use crate::model::ordinal::Ordinal;
use crate::model::{BadRow, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stacked {
    /// Rises in the order of delivery, and is never given again. It is 0 until the row is stored.
    pub id: u64,
    /// The request that it came with.
    pub request: u64,
    /// Its place among the rows of that request.
    pub origin: u64,
    /// Its key has had newer rows, so nothing waits behind it.
    pub is_outdated: bool,
    /// The request that last tried it.
    pub tried_by: u64,
    pub fault: BadRow,
    /// The text of each field, and of the record mode.
    pub texts: Vec<(String, String)>,
    /// Its cells may be in the wrong fields.
    pub is_misshapen: bool,
    /// It is the after image of the row before it.
    pub is_second_half: bool,
    pub whereabouts: Whereabouts,
    pub label: Label,
    pub notation: Settlement,
    /// The fields that are negated if it is a before image.
    pub negated: Vec<String>,
}

/// Where a row belongs, as far as that can be read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Whereabouts {
    /// In the target; for a row of a store or cube, in that.
    pub keys: Vec<Key>,
    pub slice: Vec<String>,
    pub period: Option<Ordinal>,
}

#[derive(Default)]
pub struct StackChange {
    pub removed: Vec<u64>,
    pub put: Vec<Stacked>,
    /// While a row without a key waits: the keys that have been loaded, each with its row's request and origin.
    pub loaded: Vec<(Key, u64, u64)>,
}

impl Warehouse {
    /// In the order of delivery.
    pub fn stack(&self, load: LoadId<'_>) -> Result<Vec<Stacked>> {
        self.recall_all(Kind::STACK, load)
    }

    pub fn stack_size(&self, load: LoadId<'_>) -> Result<u64> {
        self.count_recalled(Kind::STACK, load)
    }

    pub fn change_stack(&self, load: LoadId<'_>, change: &StackChange) -> Result<()> {
        change.removed.iter().try_for_each(|&id| self.remember_bytes(Kind::STACK, load, &numbered(id), None))?;
        for row in &change.put {
            let id = if row.id > 0 { row.id } else { self.next_number("stack")? };
            self.remember(Kind::STACK, load, &numbered(id), &Stacked { id, ..row.clone() })?;
        }
        for &(key, request, origin) in &change.loaded {
            let last = self.last_place(load, key)?.max((request, origin));
            self.remember(Kind::PASSED, load, &format!("{key:x}"), &last)?;
        }
        if !change.removed.is_empty() && self.stack_size(load)? == 0 {
            self.forget(Kind::PASSED, load.target, Some(load.name))?;
        }
        Ok(())
    }

    /// Whether a row with this key, which came after a waiting one, is known to have been loaded.
    pub fn has_passed(&self, load: LoadId<'_>, key: Key, row: &Stacked) -> Result<bool> {
        Ok(self.last_place(load, key)? > (row.request, row.origin))
    }

    fn last_place(&self, load: LoadId<'_>, key: Key) -> Result<(u64, u64)> {
        Ok(self.recall(Kind::PASSED, load, &format!("{key:x}"))?.unwrap_or_default())
    }
}
