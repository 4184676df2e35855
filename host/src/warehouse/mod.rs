//! Everything that is stored: the catalog, and the tables' data and index files.

mod audit;
mod catalog;
mod change;
mod change_log;
mod data_file;
mod difference;
mod disk;
mod encoding;
mod history;
mod index;
mod ledger;
mod merge;
mod packed;
mod replace;
mod request;
mod shape;
mod sparse;
mod stack;
mod version;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Weak;

use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

pub use catalog::{Commit, Holds, LoadId, LoadState};
pub use change::TableChange;
pub use change_log::ChangeLog;
pub use data_file::{DataFile, Part};
pub use difference::Difference;
pub use history::{Label, Newest, Period, Pointer, Receipt, Taken};
pub use ledger::{Entry, Ledger, State};
pub use request::{Level, Message, Request, Status, StepReport};
pub use stack::{StackChange, Stacked, Whereabouts};
pub use version::{Address, Found, Selection, StoredFile, Version};
pub use writer::{Chunk, Encoder, FileWriter, Rows, Target};

use crate::model::{Error, IoContext, Place, Result};

/// The version of what is on disk. A warehouse of another version is refused untouched.
const FORMAT: i64 = 1;
const CATALOG: &str = "catalog.sqlite";
const TABLES: &str = "tables";

pub struct Warehouse {
    folder: PathBuf,
    catalog: Connection,
    access: Access,
    /// How many calls of [`Self::atomically`] are under way.
    depth: Cell<u32>,
    open_files: RefCell<HashMap<String, Weak<DataFile>>>,
}

enum Access {
    Read,
    /// Holds the lock that keeps other writers out.
    Write {
        _lock: File,
    },
    /// Works on a copy of the catalog, and writes its files beside that.
    Scratch(TempDir),
}

impl Warehouse {
    fn new(folder: &Path, catalog: Connection, access: Access) -> Self {
        Self { folder: folder.into(), catalog, access, depth: Cell::new(0), open_files: RefCell::default() }
    }

    /// Sees the warehouse as it is now, whatever is committed later. One that does not exist is empty.
    pub fn read(folder: &Path) -> Result<Self> {
        let catalog = match existing_catalog(folder)? {
            Some(catalog) => catalog,
            None => create_catalog(Connection::open_in_memory()?)?,
        };
        catalog.execute_batch("BEGIN; SELECT count(*) FROM tables;")?;
        Ok(Self::new(folder, catalog, Access::Read))
    }

    /// Creates the warehouse if need be. Calls `waiting` if it has to wait for another writer.
    pub fn write(folder: &Path, waiting: impl FnOnce()) -> Result<Self> {
        disk::create_folder(folder)?;
        let lock_path = folder.join("lock");
        let lock = File::create(&lock_path).doing("create", &lock_path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting();
                lock.lock().doing("lock", &lock_path)?;
            }
            other => other.doing("lock", &lock_path)?,
        }
        let catalog = match existing_catalog(folder)? {
            Some(catalog) => catalog,
            None => create_catalog(Connection::open(folder.join(CATALOG))?)?,
        };
        catalog.pragma_update(None, "synchronous", "FULL")?;
        let warehouse = Self::new(folder, catalog, Access::Write { _lock: lock });
        warehouse.remove_garbage()?;
        Ok(warehouse)
    }

    /// Takes requests like the warehouse in `folder` would, and leaves that one untouched.
    pub fn scratch(folder: &Path) -> Result<Self> {
        let scratch = TempDir::with_prefix("afterimage-").doing("create a folder in", &std::env::temp_dir())?;
        let copy = scratch.path().join(CATALOG);
        let catalog = match existing_catalog(folder)? {
            Some(original) => {
                original.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
                Connection::open(copy)?
            }
            None => create_catalog(Connection::open_in_memory()?)?,
        };
        catalog.pragma_update(None, "synchronous", "OFF")?;
        Ok(Self::new(folder, catalog, Access::Scratch(scratch)))
    }

    /// The path, without an extension, of a data file and its index.
    fn stem(&self, table: &str, file: &str) -> PathBuf {
        let within = |folder: &Path| folder.join(TABLES).join(table).join(file);
        match &self.access {
            Access::Scratch(scratch) if within(scratch.path()).with_extension(data_file::DATA).exists() => {
                within(scratch.path())
            }
            _ => within(&self.folder),
        }
    }

    /// Where `request` puts its file for `table`.
    pub fn new_file(&self, table: &str, request: u64) -> Result<Target> {
        let (folder, durable) = match &self.access {
            Access::Read => return Err(Error::bug("a write to a warehouse that was opened for reading")),
            Access::Write { .. } => (self.folder.as_path(), true),
            Access::Scratch(scratch) => (scratch.path(), false),
        };
        Ok(Target { folder: folder.join(TABLES).join(table), name: file_name(request), durable })
    }

    /// Removes the files of requests that never committed.
    pub fn remove_garbage(&self) -> Result<()> {
        let tables = self.folder.join(TABLES);
        if !matches!(self.access, Access::Write { .. }) || !tables.exists() {
            return Ok(());
        }
        let committed = self.file_names()?;
        for table in fs::read_dir(&tables).doing("list", &tables)?.flatten() {
            for path in fs::read_dir(table.path()).into_iter().flatten().flatten().map(|entry| entry.path()) {
                let name = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
                let is_ours = name.trim_end_matches(merge::MERGED).bytes().all(|byte| byte.is_ascii_digit())
                    && path
                        .extension()
                        .is_some_and(|extension| extension == data_file::DATA || extension == data_file::INDEX);
                if is_ours && !committed.contains(name) {
                    fs::remove_file(&path).doing("remove", &path)?;
                }
            }
        }
        Ok(())
    }
}

fn file_name(request: u64) -> String {
    format!("{request:08}")
}

fn existing_catalog(folder: &Path) -> Result<Option<Connection>> {
    let path = folder.join(CATALOG);
    let place = Place::file(path.display().to_string());
    // Looked at first: a writer creates the catalog before this folder.
    let has_tables = folder.join(TABLES).exists();
    let open = || -> Result<Option<(Connection, i64)>> {
        if !path.try_exists().doing("open", &path)? {
            return Ok(None);
        }
        let catalog = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let format = catalog.pragma_query_value(None, "user_version", |row| row.get(0))?;
        Ok(Some((catalog, format)))
    };
    match open().map_err(|error| error.at(&place))? {
        Some((catalog, FORMAT)) => Ok(Some(catalog)),
        None | Some((_, 0)) if !has_tables => Ok(None),
        None | Some((_, 0)) => Err(Error::failed("the warehouse has tables, but its catalog is missing or empty")
            .at(&place)
            .help("restore the whole warehouse folder from a backup")),
        Some((_, format)) => {
            Err(Error::invalid(format!("the warehouse has format {format}, and this Afterimage reads format {FORMAT}"))
                .at(&place)
                .help("use the version of Afterimage that wrote it, or a later one"))
        }
    }
}

fn create_catalog(catalog: Connection) -> Result<Connection> {
    catalog.pragma_update(None, "journal_mode", "WAL")?;
    catalog
        .execute_batch(&format!("BEGIN; {} PRAGMA user_version = {FORMAT}; COMMIT;", include_str!("catalog.sql")))?;
    Ok(catalog)
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::failed(format!("the warehouse's catalog cannot be used: {cause}"))
    }
}
