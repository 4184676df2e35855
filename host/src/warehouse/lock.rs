//! Lets one writer in at a time, and tells it whether anybody reads.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use crate::model::{IoContext, Result, text};

const WRITER: &str = "lock";
const READERS: &str = "readers";

/// Its file says who holds it, until it is [released](Self::release).
pub struct WriterLock {
    file: File,
    /// The writer before this one did not get to clean up.
    pub follows_crash: bool,
}

impl WriterLock {
    /// `waiting` is told who holds the lock, if somebody does, and may refuse to wait.
    pub fn take(folder: &Path, holder: &str, waiting: impl FnOnce(&str) -> Result<()>) -> Result<Self> {
        let path = folder.join(WRITER);
        open(&folder.join(READERS))?;
        let mut file = open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let mut other = String::new();
                File::open(&path).and_then(|file| file.take(500).read_to_string(&mut other)).ok();
                waiting(&if other.is_empty() { "another command".into() } else { text::printable(&other) })?;
                file.lock().doing("lock", &path)?;
            }
            other => other.doing("lock", &path)?,
        }
        let follows_crash = file.metadata().doing("read", &path)?.len() > 0;
        // On a full disk this fails, and the command may be the one that frees it.
        file.write_all(holder.as_bytes()).and_then(|()| file.set_len(holder.len() as u64)).ok();
        Ok(Self { file, follows_crash })
    }

    pub fn release(&self) {
        self.file.set_len(0).ok();
    }
}

fn open(path: &Path) -> Result<File> {
    File::options().write(true).create(true).truncate(false).open(path).doing("create", path)
}

/// While it is open, no file of any version is removed. There is none before the first writer.
pub fn reading(folder: &Path) -> Result<Option<File>> {
    let path = folder.join(READERS);
    let file = File::open(&path).ok();
    file.iter().try_for_each(|file| file.lock_shared().doing("lock", &path))?;
    Ok(file)
}

/// A reader who comes later sees all that has been committed by now.
pub fn has_no_readers(folder: &Path) -> Result<bool> {
    Ok(open(&folder.join(READERS))?.try_lock().is_ok())
}

pub fn has_writer(folder: &Path) -> bool {
    File::open(folder.join(WRITER)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
