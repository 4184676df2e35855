//! Compares a source's files with the ledger.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::formats::Digest;
use crate::model::{IoContext, Result};
use crate::project::{Source, matching_files};
use crate::warehouse::{Entry, Ledger, State};

/// A file as it is now.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub path: String,
    pub state: State,
    /// The request that loaded it, or that was held or failed.
    pub request: Option<u64>,
    /// Its entry with a newer stamp, if it had to be read to see that it is unchanged.
    pub restamped: Option<Entry>,
}

/// A file's size, times and identity.
#[derive(Debug, Clone)]
pub struct Stamp {
    pub bytes: u64,
    text: String,
    /// It was written so recently that another write could leave its times as they are.
    is_recent: bool,
}

impl Stamp {
    pub fn of(root: &Path, path: &str) -> Result<Self> {
        let now = SystemTime::now();
        let metadata = root.join(path).metadata().doing("read", Path::new(path))?;
        let modified = metadata
            .modified()
            .doing("read", Path::new(path))?
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        #[cfg(unix)]
        let (changed, identity) = {
            use std::os::unix::fs::MetadataExt;
            (Duration::new(metadata.ctime().try_into().unwrap_or(0), metadata.ctime_nsec() as u32), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, identity) = (modified, 0);
        let resolution = Duration::from_millis(if changed.subsec_nanos() == 0 { 2000 } else { 20 });
        let text = format!("{} {} {identity}", modified.as_nanos(), changed.as_nanos());
        Ok(Self { bytes: metadata.len(), text, is_recent: SystemTime::UNIX_EPOCH + changed + resolution > now })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.bytes, &self.text) == (other.bytes, &other.text)
    }

    /// An entry for content that was read after this stamp was taken.
    pub fn entry(&self, path: &str, hash: String, state: State, request: Option<u64>) -> Entry {
        Entry {
            path: path.into(),
            state,
            bytes: self.bytes,
            hash,
            stamp: (!self.is_recent).then(|| self.text.clone()),
            request,
        }
    }
}

/// A source's files in the order in which they load.
pub fn survey(root: &Path, source: &Source, ledger: &Ledger) -> Result<Vec<Delivery>> {
    let delivery = |path: String| {
        let pending = Delivery { path, state: State::Pending, request: None, restamped: None };
        // A file that cannot be looked at is pending, so that its request says why.
        ledger.get(&pending.path).and_then(|entries| recognise(root, &pending.path, entries)).unwrap_or(pending)
    };
    Ok(matching_files(root, &source.files)?.into_iter().map(delivery).collect())
}

fn recognise(root: &Path, path: &str, entries: &[Entry]) -> Option<Delivery> {
    let stamp = Stamp::of(root, path).ok()?;
    let mut same_size = entries.iter().filter(|entry| entry.bytes == stamp.bytes);
    let known = |entry: &Entry, restamped| Delivery {
        path: path.into(),
        state: entry.state,
        request: entry.request,
        restamped,
    };
    let hash = std::cell::LazyCell::new(|| Digest::of(&root.join(path)).ok().map(|digest| digest.hash()));
    same_size.find_map(|entry| match entry.stamp.as_ref() == Some(&stamp.text) {
        true => Some(known(entry, None)),
        false => (hash.as_ref() == Some(&entry.hash))
            .then(|| known(entry, Some(stamp.entry(path, entry.hash.clone(), entry.state, entry.request)))),
    })
}

/// An entry that puts what a file holds now in `state`.
pub fn decide(root: &Path, path: &str, state: State, request: Option<u64>) -> Result<Entry> {
    let stamp = Stamp::of(root, path)?;
    Ok(stamp.entry(path, Digest::of(&root.join(path)).doing("read", Path::new(path))?.hash(), state, request))
}
