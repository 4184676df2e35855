//! Reads the catalog, and commits a request to it in one transaction.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use roaring::RoaringBitmap;
use rusqlite::{OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::data_file::DataFile;
use super::version::Version;
use super::{Entry, Newest, Pointer, Request, Selection, StackChange, TableChange, Taken, Warehouse};
use crate::model::{Error, Result, Table};

/// The `until` of a hold that has not ended.
pub(super) const CURRENT: i64 = i64::MAX;

/// The rows of one file that each load holds.
pub type Holds = BTreeMap<String, RoaringBitmap>;

/// A load that is given another target starts afresh there.
#[derive(Debug, Clone, Copy)]
pub struct LoadId<'a> {
    pub name: &'a str,
    pub target: &'a str,
}

/// What a load remembers of its last good request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadState {
    pub request: u64,
    /// The version of its source table that it has read.
    pub position: u64,
    /// A hash of its rules, filter, customizing and plugins.
    pub definition: String,
    /// A hash of the part of that definition which computes the key.
    pub key_definition: String,
    /// A hash of the control values, and of the versions of the tables, that its routines and formulas read.
    pub inputs: String,
    /// The version of each table that its lookups follow.
    pub looked_up: BTreeMap<String, u64>,
    /// The request since which each table has been looked up frozen.
    pub frozen: BTreeMap<String, u64>,
}

/// All that a good request changes.
pub struct Commit<'a> {
    pub table: &'a Table,
    pub change: TableChange,
    pub state: Option<LoadState>,
    pub control: BTreeMap<String, String>,
    pub entry: Option<Entry>,
    pub taken: Option<Taken>,
    pub slices: Vec<Newest>,
    pub cursor: Option<Pointer>,
    pub stack: StackChange,
}

impl<'a> Commit<'a> {
    pub fn new(table: &'a Table, change: TableChange) -> Self {
        let (control, slices, stack) = Default::default();
        Self { table, change, state: None, control, entry: None, taken: None, slices, cursor: None, stack }
    }
}

impl Warehouse {
    /// All that `work` commits becomes visible together, and nothing if it fails. Calls can nest.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // After some errors, such as a full disk, SQLite rolls back the whole transaction by itself.
        if self.depth.get() > 0 && self.catalog.is_autocommit() {
            return Err(Error::failed("the requests that were to be committed with this one have failed"));
        }
        self.catalog.execute_batch("SAVEPOINT work")?;
        self.depth.update(|depth| depth + 1);
        let done = work().and_then(|made| Ok(self.catalog.execute_batch("RELEASE work").map(|()| made)?));
        self.depth.update(|depth| depth - 1);
        if done.is_err() && !self.catalog.is_autocommit() {
            self.catalog.execute_batch("ROLLBACK TO work; RELEASE work")?;
        }
        done
    }

    /// Records a request that changes nothing but, with `entry`, the ledger.
    pub fn record(&self, request: &Request, entry: Option<&Entry>) -> Result<()> {
        self.atomically(|| {
            self.put_request(request, false)?;
            entry.into_iter().try_for_each(|entry| self.put_entry(request.of_load(), entry))
        })
    }

    pub fn commit(&self, request: &Request, commit: Commit<'_>) -> Result<()> {
        let (id, load) = (request.id.cast_signed(), request.of_load());
        let changed = request.rows.inserted + request.rows.updated + request.rows.deleted > 0;
        self.atomically(|| {
            self.put_request(request, changed)?;
            self.catalog.execute(
                "INSERT INTO tables VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET definition = ?2, version = max(version, ?3)",
                params![load.target, to_json(commit.table)?, if changed { id } else { 0 }],
            )?;
            if let Some(state) = &commit.state {
                self.catalog.execute("REPLACE INTO loads VALUES (?, ?, ?)", [load.name, load.target, &to_json(state)?])?;
            }
            self.put_change(load.target, id, commit.change)?;
            commit.entry.iter().try_for_each(|entry| self.put_entry(load, entry))?;
            commit.taken.iter().try_for_each(|taken| self.put_taken(load.target, taken))?;
            commit.slices.iter().try_for_each(|newest| self.put_newest(load, newest))?;
            commit.cursor.iter().try_for_each(|pointer| self.put_pointer(load, pointer))?;
            self.change_stack(load, &commit.stack)?;
            commit.control.iter().try_for_each(|(name, value)| self.set_control(name, value))
        })
    }

    fn put_request(&self, request: &Request, changed: bool) -> Result<()> {
        let row = params![request.id.cast_signed(), request.load, request.target, changed, to_json(request)?];
        Ok(self.catalog.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?)", row).map(drop)?)
    }

    pub(super) fn put_change(&self, table: &str, request: i64, change: TableChange) -> Result<()> {
        if let Some(file) = change.new_file {
            self.catalog.execute("INSERT INTO files VALUES (?, ?, ?)", [&file.name, table, &to_json(&file.facts)?])?;
        }
        for (file, holds) in change.holds {
            for (load, mut rows) in holds {
                let end = "UPDATE holds SET until = ? WHERE table_name = ? AND until = ? AND file = ? AND load = ?";
                self.catalog.prepare_cached(end)?.execute(params![request, table, CURRENT, file, load])?;
                if !rows.is_empty() {
                    let mut bytes = Vec::new();
                    rows.optimize();
                    rows.serialize_into(&mut bytes).map_err(Error::bug)?;
                    let mut begin = self.catalog.prepare_cached("INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?)")?;
                    begin.execute(params![table, file, load, request, CURRENT, bytes])?;
                }
            }
        }
        Ok(())
    }

    pub fn next_request(&self) -> Result<u64> {
        Ok(self
            .catalog
            .query_one("SELECT coalesce(max(id), 0) + 1 FROM requests", [], |row| row.get::<_, i64>(0))?
            .cast_unsigned())
    }

    pub fn request(&self, id: u64) -> Result<Option<Request>> {
        Ok(self.select("SELECT report FROM requests WHERE id = ?", [id.cast_signed()])?.pop())
    }

    /// The latest requests, oldest first.
    pub fn requests(&self, limit: u32) -> Result<Vec<Request>> {
        self.select("SELECT report FROM (SELECT * FROM requests ORDER BY id DESC LIMIT ?) ORDER BY id", [limit])
    }

    pub fn last_request(&self, load: LoadId<'_>) -> Result<Option<Request>> {
        let sql = "SELECT report FROM requests WHERE load = ? AND target = ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(sql, [load.name, load.target])?.pop())
    }

    pub fn load_state(&self, load: LoadId<'_>) -> Result<Option<LoadState>> {
        Ok(self.select("SELECT state FROM loads WHERE name = ? AND target = ?", [load.name, load.target])?.pop())
    }

    /// The definition with which a table was last loaded.
    pub fn definition(&self, table: &str) -> Result<Option<Table>> {
        Ok(self.select("SELECT definition FROM tables WHERE name = ?", [table])?.pop())
    }

    /// The last request that changed a table's rows, or 0.
    pub fn version_number(&self, table: &str) -> Result<u64> {
        let version =
            self.catalog.query_one("SELECT version FROM tables WHERE name = ?", [table], |row| row.get::<_, i64>(0));
        Ok(version.optional()?.unwrap_or(0).cast_unsigned())
    }

    /// What [`Self::version_number`] was after `request`.
    pub fn version_number_after(&self, table: &str, request: u64) -> Result<u64> {
        let sql = "SELECT CAST(coalesce(max(id), 0) AS TEXT) FROM requests WHERE target = ? AND changed AND id <= ?";
        Ok(self.select(sql, params![table, request.cast_signed()])?.pop().unwrap_or(0))
    }

    /// The requests that changed a table's rows, in order.
    pub(super) fn changing_requests(&self, table: &str) -> Result<Vec<u64>> {
        self.select("SELECT CAST(id AS TEXT) FROM requests WHERE target = ? AND changed ORDER BY id", [table])
    }

    /// The loads that hold rows of a table.
    pub fn holders(&self, table: &str) -> Result<Vec<String>> {
        self.select(
            "SELECT DISTINCT json_quote(load) FROM holds WHERE table_name = ? AND until = ?",
            params![table, CURRENT],
        )
    }

    pub fn current(&self, table: &Table) -> Result<Version> {
        self.version(table, (CURRENT - 1).cast_unsigned())
    }

    /// A table as it was after `request`.
    pub fn version(&self, table: &Table, request: u64) -> Result<Version> {
        let mut query = self.catalog.prepare_cached(
            "SELECT file, facts, load, rows FROM holds JOIN files ON name = file
             WHERE holds.table_name = ?1 AND until > ?2 AND since <= ?2 ORDER BY file",
        )?;
        let mut found = query.query(params![table.name, request.cast_signed()])?;
        let mut files: Vec<(Arc<DataFile>, Holds)> = Vec::new();
        while let Some(row) = found.next()? {
            let name: String = row.get(0)?;
            if files.last().is_none_or(|(file, _)| file.name != name) {
                files.push((self.data_file(&table.name, name, &row.get::<_, String>(1)?)?, Holds::new()));
            }
            let rows = RoaringBitmap::deserialize_from(row.get::<_, Vec<u8>>(3)?.as_slice()).map_err(damaged)?;
            if let Some((_, holds)) = files.last_mut() {
                holds.insert(row.get(2)?, rows);
            }
        }
        Ok(Version::new(table.clone(), files))
    }

    /// All rows that a request has written.
    pub fn written_by(&self, table: &str, request: u64) -> Result<Selection> {
        let name = super::file_name(request);
        let facts = self.catalog.query_one("SELECT facts FROM files WHERE name = ?", [&name], |row| row.get(0));
        let file = facts.optional()?.map(|facts: String| self.data_file(table, name, &facts)).transpose()?;
        Ok(Selection(file.into_iter().map(|file| (Arc::clone(&file), file.all_rows())).collect()))
    }

    /// Every file of a table, of any version.
    pub fn files(&self, table: &str) -> Result<Vec<Arc<DataFile>>> {
        let files =
            self.select("SELECT json_array(name, facts) FROM files WHERE table_name = ? ORDER BY name", [table])?;
        files.into_iter().map(|(name, facts): (String, String)| self.data_file(table, name, &facts)).collect()
    }

    /// Versions share their files, so that each is opened once.
    fn data_file(&self, table: &str, name: String, facts: &str) -> Result<Arc<DataFile>> {
        let mut open = self.open_files.borrow_mut();
        if let Some(file) = open.get(&name).and_then(Weak::upgrade) {
            return Ok(file);
        }
        let file = Arc::new(DataFile::new(self.stem(table, &name), name.clone(), from_json(facts)?));
        open.insert(name, Arc::downgrade(&file));
        Ok(file)
    }

    pub(super) fn file_names(&self) -> Result<HashSet<String>> {
        Ok(self.select("SELECT json_quote(name) FROM files", [])?.into_iter().collect())
    }

    pub fn control(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.select("SELECT json_array(name, value) FROM control", [])?.into_iter().collect())
    }

    pub fn set_control(&self, name: &str, value: &str) -> Result<()> {
        Ok(self.catalog.execute("REPLACE INTO control VALUES (?, ?)", [name, value]).map(drop)?)
    }

    /// Runs a query whose one column is JSON.
    pub(super) fn select<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut query = self.catalog.prepare_cached(sql)?;
        query.query_map(parameters, |row| row.get::<_, String>(0))?.map(|json| from_json(&json?)).collect()
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::bug)
}

pub(super) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the warehouse's catalog is damaged: {cause}")).help("restore the warehouse from a backup")
}
