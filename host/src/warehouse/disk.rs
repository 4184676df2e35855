//! Writes files so that they outlive a crash, and reads them back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};
use xxhash_rust::xxh3::Xxh3Default;

use crate::model::parallel::lock;
use crate::model::{Error, IoContext, Place, Result};

/// How much may be written before the disk is asked to start on it.
const SYNC_BYTES: u64 = 8 << 20;

/// A new file. If it is durable, a thread syncs it while it grows, so that little is left to wait for at the end.
pub struct Output {
    file: File,
    durable: bool,
    bytes: u64,
    checksum: Xxh3Default,
    syncer: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
}

impl Output {
    pub fn create(path: &Path, durable: bool) -> Result<Self> {
        let file = File::create(path).doing("create", path)?;
        Ok(Self { file, durable, bytes: 0, checksum: Xxh3Default::new(), syncer: None })
    }

    /// Returns the size and the checksum.
    pub fn close(mut self) -> io::Result<(u64, u64)> {
        if let Some((wake, syncer)) = self.syncer.take() {
            drop(wake);
            syncer.join().map_err(|_| io::Error::other("the syncing thread panicked"))??;
        }
        if self.durable {
            self.file.sync_data()?;
        }
        Ok((self.bytes, self.checksum.digest()))
    }

    pub fn start_sync(&mut self) -> io::Result<()> {
        if self.syncer.is_none() && self.durable {
            let (file, (wake, woken)) = (self.file.try_clone()?, mpsc::sync_channel(1));
            let syncer = thread::Builder::new().spawn(move || woken.iter().try_for_each(|()| file.sync_data()))?;
            self.syncer = Some((wake, syncer));
        }
        if let Some((wake, _)) = &self.syncer {
            // Full means that a sync is already due; a failed one is reported by `close`.
            wake.try_send(()).ok();
        }
        Ok(())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.checksum.update(&bytes[..count]);
        self.bytes += count as u64;
        if self.bytes % SYNC_BYTES < count as u64 {
            self.start_sync()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Creates a folder and those above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_folder(parent)?;
    fs::create_dir_all(folder).doing("create", folder)?;
    sync_folder(parent)
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) { File::open(folder).and_then(|folder| folder.sync_all()).doing("sync", folder) } else { Ok(()) }
}

/// Opens a table's file, which must have the size that it was written with.
fn open(path: &Path, size: u64) -> Result<File> {
    let file = File::open(path).map_err(|cause| damaged(path, cause))?;
    match file.metadata().doing("read", path)?.len() {
        found if found == size => Ok(file),
        found => Err(damaged(path, format!("it has {found} bytes, not {size}"))),
    }
}

pub fn check_sum(path: &Path, checksum: u64) -> Result<()> {
    let (file, mut hasher) = (File::open(path).map_err(|cause| damaged(path, cause))?, Xxh3Default::new());
    let mut file = BufReader::with_capacity(1 << 18, file);
    while let bytes @ [_, ..] = file.fill_buf().doing("read", path)? {
        hasher.update(bytes);
        let count = bytes.len();
        file.consume(count);
    }
    if hasher.digest() == checksum { Ok(()) } else { Err(damaged(path, "its checksum is wrong")) }
}

/// A data file, read a page at a time. Mapping it would count all of it as the process's memory.
#[derive(Clone)]
pub struct Pages {
    file: Arc<Mutex<File>>,
    size: u64,
    /// Stretches that have been read ahead, by their start.
    fetched: BTreeMap<u64, Bytes>,
}

impl Pages {
    pub fn open(path: &Path, size: u64) -> Result<Self> {
        Ok(Self { file: Arc::new(Mutex::new(open(path, size)?)), size, fetched: BTreeMap::new() })
    }

    /// Reads stretches, each given by its start and length.
    pub fn fetch(&mut self, stretches: impl Iterator<Item = (u64, u64)>) -> parquet::errors::Result<()> {
        for (start, length) in stretches {
            self.fetched.insert(start, self.get_bytes(start, length.min(self.size) as usize)?);
        }
        Ok(())
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Pages {
    type T = <File as ChunkReader>::T;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        lock(&self.file).get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if let Some((from, bytes)) = self.fetched.range(..=start).next_back()
            && let offset = (start - from) as usize
            && offset + length <= bytes.len()
        {
            return Ok(bytes.slice(offset..offset + length));
        }
        lock(&self.file).get_bytes(start, length)
    }
}

#[expect(unsafe_code)]
pub fn map(path: &Path, size: u64) -> Result<Bytes> {
    let file = open(path, size)?;
    // SAFETY: a table's files are never changed or shortened, only appended to while they are written.
    let map = unsafe { memmap2::Mmap::map(&file) }.doing("map", path)?;
    Ok(Bytes::from_owner(map))
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("this file of the warehouse is missing or damaged: {cause}"))
        .at(&Place::file(path.display().to_string()))
        .help("restore it from a backup")
}
