//! Takes a table back to before a request, and keeps the queue of those that wait for activation.

use rusqlite::params;

use super::catalog::CURRENT;
use super::memory::{Kind, numbered};
use super::{Commit, Difference, Entry, LoadId, Request, TableChange, Warehouse};
use crate::model::{Result, Table};

impl Warehouse {
    /// The requests into a table that wait for activation, in order.
    pub fn queue(&self, table: &str) -> Result<Vec<u64>> {
        self.select("SELECT request FROM queue WHERE target = ? AND shown_by = ?", params![table, CURRENT])
    }

    /// The request up to which those into a table had been activated after `request`.
    pub(super) fn seen_after(&self, table: &str, request: u64) -> Result<u64> {
        let request = request.min(CURRENT.cast_unsigned() - 1);
        let sql = "SELECT min(request) FROM queue WHERE target = ?1 AND shown_by > ?2 AND request <= ?2";
        Ok(self.number(sql, params![table, request.cast_signed()])?.map_or(request, |waiting| waiting - 1))
    }

    /// The request from which on one into a table could be seen.
    pub fn shown_by(&self, table: &str, request: u64) -> Result<u64> {
        let sql = "SELECT shown_by FROM queue WHERE target = ?1 AND shown_by > ?2 AND request = ?2";
        Ok(self.number(sql, params![table, request.cast_signed()])?.unwrap_or(request))
    }

    pub(super) fn is_undone(&self, request: &Request) -> Result<bool> {
        let of_table = LoadId { name: "", target: &request.target };
        Ok(self.recall_bytes(Kind::UNDONE, of_table, &numbered(request.id))?.is_some())
    }

    /// `request` takes back all requests into the table from `first` on, and puts `skipped` into the ledgers of loads.
    /// It gets its counts here.
    pub fn undo(&self, table: &Table, request: &mut Request, first: u64, skipped: Vec<(String, Entry)>) -> Result<()> {
        let (target, undone) = (table.name.as_str(), self.requests_into(&table.name, first)?);
        // What has been set aside since stays so, unless by an undo of something that now comes back.
        let sql =
            "SELECT json_array(load, json(entry.value)) FROM memory, json_each(CAST(memory.value AS TEXT)) AS entry
            WHERE (target, kind) = (?, 'ledger') AND entry.value ->> 'state' = 'skipped'";
        let mut skips: Vec<(String, Entry)> = self.select(sql, [target])?;
        skips.retain(|(_, entry)| entry.request.is_none_or(|undone| undone >= first));
        skips.extend(skipped);
        let mark = |id: u64| self.remember(Kind::UNDONE, LoadId { name: "", target }, &numbered(id), &request.id);
        let settle = || {
            undone.iter().try_for_each(|undone| mark(undone.id))?;
            skips.iter().try_for_each(|(name, entry)| self.put_entry(LoadId { name, target }, entry))
        };
        let queue = self.queue(target)?;
        let counts = self.atomically(|| {
            queue
                .iter()
                .find(|&&queued| queued >= first)
                .map_or(Ok(()), |&queued| self.drop_from_queue(target, queued))?;
            // These stay dropped if the undo is undone.
            queue.iter().filter(|&&queued| queued >= first).try_for_each(|&queued| mark(queued))?;
            if queue.contains(&first) {
                settle()?;
                return self.record(request, None).map(|()| request.rows);
            }
            let (now, then) = (self.working(table)?, self.stored(table, first - 1)?);
            let request = Request { rows: Difference::count(&now, &then)?, ..request.clone() };
            self.as_request(request.id, target, || {
                self.restore_memory(target, first)?;
                settle()?;
                self.commit(&request, Commit::new(table, TableChange::between(&now, &then)))
            })?;
            Ok(request.rows)
        })?;
        request.rows = counts;
        Ok(())
    }

    /// Nobody has seen these requests, so they leave no trace in the table's versions.
    fn drop_from_queue(&self, table: &str, first: u64) -> Result<()> {
        let from_first = params![table, first.cast_signed()];
        self.rewind(table, first)?;
        self.restore_memory(table, first)?;
        self.execute("DELETE FROM former WHERE target = ? AND request >= ?", from_first)?;
        self.execute("DELETE FROM queue WHERE target = ? AND request >= ?", from_first)?;
        self.expire_unheld_files(table)
    }

    /// Makes it as if the requests from `first` on had changed no row.
    pub(super) fn rewind(&self, table: &str, first: u64) -> Result<()> {
        let first = first.cast_signed();
        self.execute("DELETE FROM holds WHERE table_name = ? AND since >= ?", params![table, first])?;
        self.execute("UPDATE holds SET until = ? WHERE table_name = ? AND until >= ?", params![CURRENT, table, first])?;
        self.execute("UPDATE requests SET changed = 0 WHERE target = ? AND id >= ?", params![table, first])
    }
}
