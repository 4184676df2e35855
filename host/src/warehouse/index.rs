//! The index beside each data file, which finds a row by its key without reading the data.
//!
//! First come the rows' fingerprints, in the order of the rows. Then comes a hash
//! table with linear probing, whose 32-bit slots hold a row's position plus one in their low bits and
//! bits of its key in the others. Last come the checksums of those two parts and of the data file. All numbers
//! are little-endian.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytes::Bytes;

use super::checksum::{self, Checked};
use crate::model::fingerprint::{Content, Key};
use crate::model::{Result, parallel};

const ENTRY_BYTES: usize = 24;
/// How many keys are looked for at once, so that their cache misses overlap.
pub const BATCH: usize = 64;

pub struct Index {
    bytes: Checked,
    /// All of the file.
    whole: Bytes,
    shape: Shape,
}

#[derive(Clone, Copy)]
struct Shape {
    rows: u32,
    slots: usize,
    position_mask: u32,
}

impl Shape {
    fn of(rows: u32) -> Self {
        Self { rows, slots: rows as usize * 2 + 1, position_mask: u32::MAX >> rows.max(1).leading_zeros() }
    }

    fn home(self, key: Key) -> usize {
        (((key >> 64) * self.slots as u128) >> 64) as usize
    }

    fn tag(self, key: Key) -> u32 {
        key as u32 & !self.position_mask
    }

    fn next(self, slot: usize) -> usize {
        if slot + 1 == self.slots { 0 } else { slot + 1 }
    }

    /// The position in a slot that may be `key`'s.
    fn candidate(self, slot: u32, key: Key) -> Option<u32> {
        (slot & !self.position_mask == self.tag(key)).then(|| (slot & self.position_mask).wrapping_sub(1))
    }
}

pub fn append_entries(out: &mut Vec<u8>, keys: &[Key], contents: &[Content]) {
    out.reserve(keys.len() * ENTRY_BYTES);
    for (key, content) in keys.iter().zip(contents) {
        out.extend_from_slice(&key.to_le_bytes());
        out.extend_from_slice(&content.to_le_bytes());
    }
}

pub fn entries_size(rows: u32) -> u64 {
    u64::from(rows) * ENTRY_BYTES as u64
}

/// Without the checksums.
pub fn size(rows: u32) -> u64 {
    entries_size(rows) + Shape::of(rows).slots as u64 * 4
}

impl Index {
    pub fn new(whole: Bytes, rows: u32) -> Self {
        let end = size(rows) as usize;
        Self { bytes: Checked::new(whole.slice(..end), whole.slice(end..)), whole, shape: Shape::of(rows) }
    }

    /// For one that is being written. It may lack the hash table, if only [`Self::build_slots`] and entries are used.
    pub fn unchecked(whole: Bytes, rows: u32) -> Self {
        Self { bytes: Checked::trusted(whole.clone()), whole, shape: Shape::of(rows) }
    }

    pub fn trusted(&self) -> Self {
        Self::unchecked(self.whole.clone(), self.shape.rows)
    }

    /// The checksums of itself and of the data file.
    pub fn sums(&self) -> Bytes {
        self.whole.slice(size(self.shape.rows) as usize..)
    }

    pub fn data_sums(&self) -> Bytes {
        self.sums().slice(checksum::size(size(self.shape.rows)) as usize..)
    }

    pub fn check_all(&self) {
        (0..self.bytes.bytes().len()).step_by(checksum::BLOCK).for_each(|offset| self.bytes.check(offset));
    }

    /// Whether anything that it has answered may be wrong.
    pub fn is_damaged(&self) -> bool {
        self.bytes.is_damaged()
    }

    #[inline(always)]
    pub fn entry(&self, position: u32) -> Option<(Key, Content)> {
        let start = position as usize * ENTRY_BYTES;
        [start, start + ENTRY_BYTES - 1].into_iter().for_each(|offset| self.bytes.check(offset));
        self.unchecked_entry(position)
    }

    #[inline(always)]
    fn unchecked_entry(&self, position: u32) -> Option<(Key, Content)> {
        let entry = self
            .bytes
            .bytes()
            .as_chunks::<ENTRY_BYTES>()
            .0
            .get(position as usize)
            .filter(|_| position < self.shape.rows)?;
        Some((Key::from_le_bytes(*entry.first_chunk()?), Content::from_le_bytes(*entry.last_chunk()?)))
    }

    #[inline(always)]
    fn key(&self, position: u32) -> Option<Key> {
        self.unchecked_entry(position).map(|(key, _)| key)
    }

    #[inline(always)]
    fn slot(&self, slot: usize) -> u32 {
        let at = self.shape.rows as usize * (ENTRY_BYTES / 4) + slot;
        self.bytes.check(4 * at);
        u32::from_le_bytes(self.bytes.bytes().as_chunks::<4>().0[at])
    }

    /// The last row of the file that has `key`.
    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<(u32, Content)> {
        let mut at = self.shape.home(key);
        for _ in 0..self.shape.slots {
            let slot = Some(self.slot(at)).filter(|&slot| slot != 0)?;
            if let Some(position) = self.shape.candidate(slot, key)
                && let Some((found, content)) = self.entry(position)
                && found == key
            {
                return Some((position, content));
            }
            at = self.shape.next(at);
        }
        None
    }

    /// Brings what [`Self::find`] will read for up to [`BATCH`] keys into the cache.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        let mut slots = [0; BATCH];
        slots.iter_mut().zip(keys).for_each(|(slot, key)| *slot = self.slot(self.shape.home(key)));
        let entries =
            slots.iter().map(|slot| self.unchecked_entry((slot & self.shape.position_mask).saturating_sub(1)));
        black_box(entries.flatten().fold(0, |sum, (key, content)| sum ^ key as u64 ^ content));
    }

    /// Returns the hash table, and in order the rows whose key comes again later in the file.
    pub fn build_slots(&self, threads: usize) -> Result<(Vec<u32>, Vec<u32>)> {
        const TASK_ROWS: u32 = 1 << 16;
        let slots: Vec<AtomicU32> = (0..self.shape.slots).map(|_| AtomicU32::new(0)).collect();
        let insert_from = |start: u32| {
            let (mut repeated, end) = (Vec::new(), start.saturating_add(TASK_ROWS).min(self.shape.rows));
            for batch in (start..end).step_by(BATCH) {
                let rows = || (batch..end).take(BATCH).filter_map(|position| Some((position, self.key(position)?)));
                black_box(rows().fold(0, |sum, (_, key)| sum ^ slots[self.shape.home(key)].load(Relaxed)));
                repeated.extend(rows().filter_map(|(position, key)| self.insert(&slots, key, position)));
            }
            Ok(repeated)
        };
        let mut repeated = Vec::new();
        parallel::in_order(threads, (0..self.shape.rows).step_by(TASK_ROWS as usize).map(Ok), insert_from, |more| {
            repeated.extend(more);
            Ok(())
        })?;
        repeated.sort_unstable();
        Ok((slots.into_iter().map(|slot| slot.into_inner().to_le()).collect(), repeated))
    }

    /// Returns the earlier of two rows with the same key.
    #[inline(always)]
    fn insert(&self, slots: &[AtomicU32], key: Key, position: u32) -> Option<u32> {
        let (mut at, mine) = (self.shape.home(key), self.shape.tag(key) | (position + 1));
        loop {
            let taken = slots[at].compare_exchange(0, mine, Relaxed, Relaxed).err()?;
            if self.shape.candidate(taken, key).is_some_and(|other| self.key(other) == Some(key)) {
                return Some((slots[at].fetch_max(mine, Relaxed).min(mine) & self.shape.position_mask) - 1);
            }
            at = self.shape.next(at);
        }
    }
}
