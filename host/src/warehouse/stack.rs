//! The error stack: bad rows, and those that wait behind them, as they were delivered.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::catalog::to_json;
use super::{Label, LoadId, Warehouse};
use crate::formats::Settlement;
use crate::model::fingerprint::Key;
use crate::model::ordinal::Ordinal;
use crate::model::{BadRow, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stacked {
    /// Rises in the order of delivery, and is never given again. It is 0 until the row is stored.
    #[serde(skip)]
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
        let sql = "SELECT '[' || id || ',' || row || ']' FROM stack WHERE load = ? AND target = ? ORDER BY id";
        Ok(self
            .select(sql, [load.name, load.target])?
            .into_iter()
            .map(|(id, row): (u64, Stacked)| Stacked { id, ..row })
            .collect())
    }

    pub fn stack_size(&self, load: LoadId<'_>) -> Result<u64> {
        let sql = "SELECT CAST(count(*) AS TEXT) FROM stack WHERE load = ? AND target = ?";
        Ok(self.select(sql, [load.name, load.target])?.pop().unwrap_or(0))
    }

    pub fn change_stack(&self, load: LoadId<'_>, change: &StackChange) -> Result<()> {
        self.atomically(|| {
            for id in &change.removed {
                self.catalog.prepare_cached("DELETE FROM stack WHERE id = ?")?.execute([id.cast_signed()])?;
            }
            for row in &change.put {
                let values =
                    params![Some(row.id.cast_signed()).filter(|&id| id > 0), load.name, load.target, to_json(row)?];
                self.catalog.prepare_cached("REPLACE INTO stack VALUES (?, ?, ?, ?)")?.execute(values)?;
            }
            for (key, request, origin) in &change.loaded {
                let sql = "INSERT INTO passed VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET place = max(place, excluded.place)";
                self.catalog.prepare_cached(sql)?.execute(params![load.name, load.target, key.to_le_bytes(), place(*request, *origin)])?;
            }
            if !change.removed.is_empty() && self.stack_size(load)? == 0 {
                self.catalog.execute("DELETE FROM passed WHERE load = ? AND target = ?", [load.name, load.target])?;
            }
            Ok(())
        })
    }

    /// Whether a row with this key, which came after a waiting one, is known to have been loaded.
    pub fn has_passed(&self, load: LoadId<'_>, key: Key, row: &Stacked) -> Result<bool> {
        let mut query = self
            .catalog
            .prepare_cached("SELECT 1 FROM passed WHERE load = ? AND target = ? AND key = ? AND place > ?")?;
        Ok(query.exists(params![load.name, load.target, key.to_le_bytes(), place(row.request, row.origin)])?)
    }
}

/// Bytes that sort in the order of delivery.
fn place(request: u64, origin: u64) -> [u8; 16] {
    (u128::from(request) << 64 | u128::from(origin)).to_be_bytes()
}
