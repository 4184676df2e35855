//! Activation for fields that are overwritten.
//!
//! Rows are compared by fingerprint and written as they pass. Stored rows are read only where they have
//! values that the load does not write, and then at the end, in the order in which they lie on disk.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use fixedbitset::FixedBitSet;
use roaring::RoaringBitmap;

use super::merge::{Merge, Rewrite};
use super::{Activation, Feed, Holder, Input, Outcome, Task, Withdrawal};
use crate::model::fingerprint::Key;
use crate::model::{Counts, Mode, Packet, Result};
use crate::warehouse::{Address, Chunk, Encoder, FileWriter, Holds, Rows, StoredFile, TableChange, Target};

pub struct Overwrite<'a> {
    task: Task<'a>,
    /// For each stored file, whether the load writes every field that has values in it.
    covers: Vec<bool>,
    encoder: Arc<Encoder>,
}

/// What an incoming row does to a stored one.
#[derive(Clone, Copy)]
enum Event {
    Same,
    /// Replaced by the row at this position of the new file.
    Written(u32),
    /// To be merged with this row of this batch of those that wait.
    Waiting(u32, u32),
    Leave,
    Delete {
        guarded: bool,
    },
}

#[derive(Default)]
pub struct Piece {
    chunk: Chunk,
    events: Vec<(Address, Event)>,
    waiting: Vec<Vec<ArrayRef>>,
    /// Deletions of keys that are not stored, each with the number of rows written before it.
    absent: Vec<(Key, u32)>,
}

pub struct State {
    writer: FileWriter,
    /// The stored rows that the request has spoken of, by file.
    seen: Vec<FixedBitSet>,
    /// All events but a row's first, if that is `Same`.
    events: Vec<(Address, Event)>,
    waiting: Vec<Vec<ArrayRef>>,
    absent: Vec<(Key, u32)>,
    repeated: Option<Address>,
}

/// The net effect of a request on the rows of one stored file.
#[derive(Default)]
struct Effect {
    /// The rows that the load brings.
    brought: RoaringBitmap,
    left: RoaringBitmap,
    deleted: RoaringBitmap,
    /// The withdrawals that the guard counts.
    guarded: RoaringBitmap,
    /// Stored rows, each with its position in the new file.
    moved: Vec<(u32, u32)>,
}

impl<'a> Overwrite<'a> {
    pub fn begin(task: Task<'a>, target: Target) -> Result<(Self, State)> {
        let table = &task.version.table;
        let writes =
            |name: &String| table.position(name).is_some_and(|at| task.holder.writes[at] || table.key.contains(&at));
        let covers = task.version.files.iter().map(|file| file.data.facts.filled.iter().all(writes)).collect();
        let (writer, seen) =
            (FileWriter::create(target, &table.fields)?, vec![FixedBitSet::new(); task.version.files.len()]);
        let activation = Self { task, covers, encoder: writer.encoder() };
        Ok((
            activation,
            State { writer, seen, events: Vec::new(), waiting: Vec::new(), absent: Vec::new(), repeated: None },
        ))
    }

    fn last_wins(&self) -> bool {
        matches!(self.task.input, Input::Images | Input::Repetition { in_order: true })
    }

    /// The other loads that write the same fields.
    fn sharers(&self) -> impl Iterator<Item = &Holder> {
        let me = self.task.holder;
        self.task.holders.iter().filter(move |other| other.load != me.load && other.shares_fields(me))
    }

    /// The rows of a file that the request speaks for.
    fn scope(&self, file: &StoredFile) -> RoaringBitmap {
        let only_snapshot = self.task.holder.feed == Feed::Snapshots { filtered: false }
            && !self.sharers().any(|other| matches!(other.feed, Feed::Snapshots { .. }));
        let adopted = self.sharers().filter(|other| match self.task.input {
            Input::Everything => only_snapshot && other.feed == Feed::AfterImages,
            _ => true,
        });
        let holds = adopted.chain([self.task.holder]).filter_map(|holder| file.holds.get(&holder.load));
        holds.fold(RoaringBitmap::new(), |scope, rows| scope | rows)
    }

    /// Who holds the rows of a file afterwards, before any of them moves to the new file.
    fn holds_after(&self, file: &StoredFile, effect: &Effect, cleared: &RoaringBitmap) -> Holds {
        let mut holds = file.holds.clone();
        holds.values_mut().for_each(|rows| *rows -= cleared);
        for other in self.sharers() {
            if let Some(rows) = holds.get_mut(&other.load) {
                *rows -= &effect.deleted;
                if matches!(other.feed, Feed::AfterImages | Feed::Full) {
                    *rows -= &effect.left;
                }
            }
        }
        let mine = holds.entry(self.task.holder.load.clone()).or_default();
        *mine = (&*mine - &effect.deleted - &effect.left) | &effect.brought;
        holds
    }

    /// Folds each stored row's events into one effect. `Err` names a row that two incoming ones claim.
    fn fold(
        &self,
        state: &mut State,
        rewrites: &mut Vec<Rewrite>,
        outdated: &mut RoaringBitmap,
    ) -> Result<Vec<Effect>, Address> {
        let seen = |seen: &FixedBitSet| RoaringBitmap::from_lsb0_bytes(0, bytemuck::cast_slice(seen.as_slice()));
        let mut effects: Vec<Effect> =
            state.seen.iter().map(|rows| Effect { brought: seen(rows), ..Effect::default() }).collect();
        if self.task.input == Input::Everything {
            for (effect, file) in effects.iter_mut().zip(&self.task.version.files) {
                effect.left = self.scope(file) - &effect.brought;
                effect.guarded = effect.left.clone();
            }
        }
        state.events.sort_by_key(|(address, _)| *address);
        for events in state.events.chunk_by(|a, b| a.0 == b.0) {
            let (address, last) = events[events.len() - 1];
            let (effect, row) = (&mut effects[address.file as usize], address.row);
            let count = |is: fn(&Event) -> bool| events.iter().filter(|(_, event)| is(event)).count();
            if self.task.input == Input::Difference {
                let leaving = count(|event| matches!(event, Event::Leave));
                let staying = leaving == 0 && self.task.version.file(address).is_held(&self.task.holder.load, row);
                if events.len() - leaving + usize::from(staying) > 1 {
                    return Err(address);
                }
            }
            let was_deleted = count(|event| matches!(event, Event::Delete { .. })) > 0;
            if was_deleted {
                effect.deleted.insert(row);
            }
            for (_, earlier) in &events[..events.len() - 1] {
                if let Event::Written(position) = earlier {
                    outdated.insert(*position);
                }
            }
            match last {
                Event::Same => {}
                Event::Written(position) => effect.moved.push((row, position)),
                Event::Waiting(batch, at) => {
                    rewrites.push(Rewrite {
                        address,
                        incoming: Some((batch as usize, at as usize)),
                        afresh: was_deleted,
                    });
                }
                Event::Leave => _ = effect.left.insert(row),
                Event::Delete { guarded } => _ = guarded && effect.guarded.insert(row),
            }
            if matches!(last, Event::Leave | Event::Delete { .. }) {
                effect.brought.remove(row);
            }
        }
        Ok(effects)
    }
}

impl Activation for Overwrite<'_> {
    type Piece = Piece;
    type State = State;

    fn prepare(&self, piece: &mut Piece, packet: Packet) -> Result<()> {
        let (table, count) = (&self.task.version.table, packet.rows.len());
        let keys = table.keys(&packet.columns, count);
        let contents = if packet.withdrawn { Vec::new() } else { table.contents(&packet.columns, count) };
        let (mut written, mut waiting) = (Vec::new(), Vec::new());
        for (at, (row, found)) in packet.rows.iter().zip(self.task.version.probe(&keys)?).enumerate() {
            let position = (piece.chunk.len() + written.len()) as u32;
            if row.mode == Mode::Before || (packet.withdrawn && row.mode.removes()) {
                continue;
            }
            let Some(found) = found else {
                match (packet.withdrawn, row.mode.removes()) {
                    (true, _) => {}
                    (false, true) => piece.absent.push((keys[at], position)),
                    (false, false) => written.push(at as u32),
                }
                continue;
            };
            let event = if packet.withdrawn {
                Event::Leave
            } else if row.mode.removes() {
                Event::Delete { guarded: !row.delivered.removes() }
            } else if found.content == contents[at] {
                Event::Same
            } else if self.covers[found.address.file as usize] {
                written.push(at as u32);
                Event::Written(position)
            } else {
                waiting.push(at as u32);
                Event::Waiting(piece.waiting.len() as u32, waiting.len() as u32 - 1)
            };
            piece.events.push((found.address, event));
        }
        if !waiting.is_empty() {
            piece.waiting.push(take_arrays(&packet.columns, &UInt32Array::from(waiting), None)?);
        }
        if written.is_empty() {
            return Ok(());
        }
        self.encoder.push(&mut piece.chunk, Rows { columns: packet.columns, keys, contents }.only(written)?)
    }

    fn seal(&self, piece: &mut Piece) -> Result<()> {
        self.encoder.seal(&mut piece.chunk)
    }

    fn take(&self, state: &mut State, piece: Piece) -> Result<()> {
        let (first_row, first_batch) = (state.writer.append(piece.chunk)?, state.waiting.len() as u32);
        let is_difference = self.task.input == Input::Difference;
        for (address, event) in piece.events {
            let seen = &mut state.seen[address.file as usize];
            if seen.is_empty() {
                seen.grow(self.task.version.file(address).data.facts.rows as usize);
            }
            let again = seen.put(address.row as usize);
            if again && !is_difference && !self.last_wins() {
                state.repeated.get_or_insert(address);
            }
            match event {
                Event::Same if !again && !is_difference => {}
                Event::Written(position) => state.events.push((address, Event::Written(first_row + position))),
                Event::Waiting(batch, row) => state.events.push((address, Event::Waiting(first_batch + batch, row))),
                other => state.events.push((address, other)),
            }
        }
        state.waiting.extend(piece.waiting);
        state.absent.extend(piece.absent.into_iter().map(|(key, written)| (key, first_row + written)));
        Ok(())
    }

    fn finish(&self, mut state: State, cleared: &[RoaringBitmap]) -> Result<Outcome> {
        let (version, me) = (self.task.version, &self.task.holder.load);
        let (mut rewrites, mut outdated) = (Vec::new(), RoaringBitmap::new());
        let mut effects = match state.repeated.map_or_else(|| self.fold(&mut state, &mut rewrites, &mut outdated), Err)
        {
            Ok(effects) => effects,
            Err(address) => return Ok(Outcome::Repeated(version.file(address).data.entry(address.row)?.0)),
        };

        let (mut counts, mut withdrawal, mut holds) = (Counts::default(), Withdrawal::default(), Vec::new());
        rewrites.iter_mut().for_each(|row| row.afresh |= cleared[row.address.file as usize].contains(row.address.row));
        for (((position, file), effect), cleared) in (0..).zip(&version.files).zip(&mut effects).zip(cleared) {
            let after = self.holds_after(file, effect, cleared);
            let withdrawn = (&effect.left | &effect.deleted | cleared) - &effect.brought;
            effect.guarded |= cleared - &effect.brought;
            let still_held = after.values().fold(RoaringBitmap::new(), |held, rows| held | (rows & &withdrawn));
            let thinned = |row| Rewrite { address: Address { file: position, row }, incoming: None, afresh: true };
            rewrites.extend(still_held.iter().map(thinned));
            counts.deleted += withdrawn.len() - still_held.len();
            counts.unchanged += effect.brought.len() + still_held.len();
            let scope = self.scope(file) | &effect.guarded;
            (withdrawal.rows, withdrawal.of) = (withdrawal.rows + effect.guarded.len(), withdrawal.of + scope.len());
            holds.push(after);
        }
        let merge = Merge { task: &self.task, holds: &holds, waiting: &state.waiting };
        for (address, position) in merge.write(rewrites, &mut state.writer)? {
            effects[address.file as usize].moved.push((address.row, position));
        }

        let mut change = TableChange::default();
        let mut new_holds = Holds::new();
        if let Some(file) = state.writer.finish(self.task.threads)? {
            if let Some(&position) = file.repeated.first().filter(|_| !self.last_wins()) {
                return Ok(Outcome::Repeated(file.data.entry(position)?.0));
            }
            outdated.extend(file.repeated);
            for &(key, written) in &state.absent {
                match file.data.find(key)? {
                    Some(_) if !self.last_wins() => return Ok(Outcome::Repeated(key)),
                    found => outdated.extend(found.filter(|&position| position < written)),
                }
            }
            let mut inserted = RoaringBitmap::new();
            inserted.insert_range(0..file.data.facts.rows);
            inserted -= outdated
                | effects.iter().flat_map(|effect| &effect.moved).map(|moved| moved.1).collect::<RoaringBitmap>();
            counts.inserted = inserted.len();
            new_holds.insert(me.clone(), inserted);
            change.new_file = Some(file.data);
        }
        for ((file, effect), after) in version.files.iter().zip(&effects).zip(holds) {
            counts.updated += effect.moved.len() as u64;
            change.move_rows(file, after, &effect.moved, &mut new_holds);
        }
        counts.unchanged -= counts.updated;
        change.hold_new_rows(new_holds);
        Ok(Outcome::Activated { change, counts, withdrawal })
    }
}
