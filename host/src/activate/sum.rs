//! Activation for fields that are summed.
//!
//! Beside its visible totals, a row has each holder's count of contributions in a hidden column, and
//! each holder's own sums where the table has more than one holder.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{Decimal128Type, Int64Type};

use roaring::RoaringBitmap;

use super::groups::{Groups, add, in_units};
use super::{Activation, Input, Outcome, Task, Withdrawal};
use crate::model::{Counts, Error, Field, FieldType, Mode, Packet, Result, parallel};
use crate::warehouse::{Address, Encoder, FileWriter, Holds, Part, Rows, TableChange, Target};

const SUM_PREFIX: &str = "_sum.";

pub struct Sum<'a> {
    task: Task<'a>,
    /// The positions of the table's summed fields.
    summed: Vec<usize>,
    /// The loads that can hold a row afterwards, this one first.
    loads: Vec<&'a str>,
}

/// One load's part in some rows. `None` is a row that it does not hold, or a field that it does not write.
struct Share {
    counts: Vec<Option<i64>>,
    sums: Vec<Vec<Option<i128>>>,
}

/// A stored row, with the request's group for it if there is one.
type Concerned = (Address, Option<u32>);

/// Rows to work out: stored ones, or new ones.
enum Batch<'a> {
    Stored(Part, &'a [Concerned]),
    New { key_columns: &'a [ArrayRef], groups: std::ops::Range<usize> },
}

/// What became of a batch.
#[derive(Default)]
struct Worked {
    chunk: crate::warehouse::Chunk,
    /// For each load, the rows of the chunk that it holds.
    held: Vec<Vec<u32>>,
    /// The stored rows that were replaced or went.
    ended: Vec<Address>,
    counts: Counts,
    /// The load's contributions to the batch before and after.
    contributions: (i64, i64),
}

impl<'a> Sum<'a> {
    pub fn begin(task: Task<'a>, target: Target) -> (Self, (Groups, Target)) {
        let holds = |load: &&str| task.version.files.iter().any(|file| file.holds.contains_key(*load));
        let others = task.holders.iter().map(|holder| holder.load.as_str()).filter(|load| *load != task.holder.load);
        let loads = std::iter::once(task.holder.load.as_str()).chain(others.filter(holds)).collect();
        (Self { summed: task.version.table.data().collect(), loads, task }, (Groups::default(), target))
    }

    fn replaces(&self) -> bool {
        matches!(self.task.input, Input::Everything | Input::Repetition { .. })
    }

    /// Whether rows can go that the request does not name. The guard then needs all the load's counts.
    fn is_guarded(&self, cleared: &[RoaringBitmap]) -> bool {
        self.replaces() || cleared.iter().any(|rows| !rows.is_empty())
    }

    /// A load's hidden fields: its count, and its sums if `with_sums`.
    fn hidden(&self, load: &str, with_sums: bool) -> Vec<Field> {
        let sum = |&at: &usize| {
            let Field { name, kind } = &self.task.version.table.fields[at];
            let scale = if let FieldType::Decimal(_, scale) = kind { *scale } else { 0 };
            Field::new(format!("{SUM_PREFIX}{load}.{name}"), FieldType::Decimal(38, scale))
        };
        let sums = self.summed.iter().filter(|_| with_sums).map(sum);
        std::iter::once(Field::new(format!("_count.{load}"), FieldType::Integer)).chain(sums).collect()
    }

    fn stored_share(&self, part: &Part, load: &str, visible: &[ArrayRef]) -> Result<Share> {
        let is_shared = part.file.facts.filled.iter().any(|name| name.starts_with(SUM_PREFIX));
        let mut hidden = part.read(&self.hidden(load, is_shared))?;
        hidden.extend(self.summed.iter().filter(|_| !is_shared).map(|&at| visible[at].clone()));
        let counts: Vec<Option<i64>> = hidden[0].as_primitive::<Int64Type>().iter().collect();
        let sums = |column| {
            let column = in_units(column)?;
            Ok(counts.iter().zip(column.as_primitive::<Decimal128Type>()).map(|(count, sum)| count.and(sum)).collect())
        };
        Ok(Share { sums: hidden[1..].iter().map(sums).collect::<Result<_>>()?, counts })
    }

    /// Applies the request to this load's share in one row. Returns whether that changed it.
    fn apply(
        &self,
        share: &mut Share,
        row: usize,
        groups: &Groups,
        group: Option<usize>,
        replace: bool,
    ) -> Result<bool> {
        let kept = !replace;
        let count = share.counts[row].filter(|_| kept).unwrap_or(0) + group.map_or(0, |group| groups.counts[group]);
        let mut brought = groups.sums.iter().map(|sums| group.map_or(0, |group| sums[group]));
        let sum = |(&field, old): (&usize, &Vec<Option<i128>>)| {
            let old = old[row].filter(|_| kept).unwrap_or(0);
            self.task.holder.writes[field].then(|| add(old, brought.next().unwrap_or(0))).transpose()
        };
        let sums = self.summed.iter().zip(&share.sums).map(sum).collect::<Result<Vec<_>>>()?;
        let holds = count != 0 || sums.iter().flatten().any(|&sum| sum != 0);
        let mut changed = std::mem::replace(&mut share.counts[row], holds.then_some(count)) != holds.then_some(count);
        for (column, sum) in share.sums.iter_mut().zip(sums.into_iter().map(|sum| sum.filter(|_| holds))) {
            changed |= std::mem::replace(&mut column[row], sum) != sum;
        }
        Ok(changed)
    }

    /// The visible totals of one field.
    fn total(&self, shares: &[Share], measure: usize, key_columns: &[ArrayRef]) -> Result<ArrayRef> {
        let table = &self.task.version.table;
        let Field { name, kind } = &table.fields[self.summed[measure]];
        let (limit, scale) = match *kind {
            FieldType::Decimal(precision, scale) => (10_u128.pow(precision.into()), scale),
            _ => (1 << 63, 0),
        };
        let total = |row: usize| {
            let mut sums = shares.iter().filter_map(|share| share.sums[measure][row]);
            match sums.next().map(|first| sums.try_fold(first, add)).transpose()? {
                Some(total) if total.unsigned_abs() >= limit => {
                    let key = table.describe_key(key_columns, row);
                    Err(Error::failed(format!("the sum of `{name}` for {key} is too large for {kind}"))
                        .help(format!("give `{name}` in `{}` a wider type", table.name)))
                }
                total => Ok(total),
            }
        };
        let totals: Decimal128Array = (0..shares[0].counts.len()).map(total).collect::<Result<_>>()?;
        Ok(cast(&totals.with_data_type(FieldType::Decimal(38, scale).arrow()), &kind.arrow())?)
    }

    fn work(
        &self,
        batch: Batch<'_>,
        groups: &Groups,
        is_stored: &[bool],
        cleared: &[RoaringBitmap],
        encoder: &Encoder,
    ) -> Result<Worked> {
        let table = &self.task.version.table;
        let (mut columns, mut shares, rows): (_, Vec<Share>, Vec<_>) = match batch {
            Batch::Stored(ref part, rows) => {
                let columns = part.read(&table.fields)?;
                let shares =
                    self.loads.iter().map(|load| self.stored_share(part, load, &columns)).collect::<Result<_>>()?;
                (
                    columns,
                    shares,
                    rows.iter().map(|&(address, group)| (Some(address), group.map(|group| group as usize))).collect(),
                )
            }
            Batch::New { key_columns, groups: ref range } => {
                let empty = |_| Share {
                    counts: vec![None; range.len()],
                    sums: vec![vec![None; range.len()]; self.summed.len()],
                };
                let mut columns =
                    vec![arrow::array::new_empty_array(&arrow::datatypes::DataType::Null); table.fields.len()];
                table.key.iter().zip(key_columns).for_each(|(&at, column)| columns[at] = column.clone());
                let rows = range.clone().map(|group| (None, (!is_stored[group]).then_some(group)));
                (columns, self.loads.iter().map(empty).collect(), rows.collect())
            }
        };

        let mut worked = Worked::default();
        let mut changed = Vec::with_capacity(rows.len());
        for (row, &(address, group)) in rows.iter().enumerate() {
            let is_cleared = address.is_some_and(|address| cleared[address.file as usize].contains(address.row));
            let (mine, others) = shares.split_at_mut(1);
            worked.contributions.0 += mine[0].counts[row].unwrap_or(0);
            let mut differs = self.apply(&mut mine[0], row, groups, group, is_cleared || self.replaces())?;
            worked.contributions.1 += mine[0].counts[row].unwrap_or(0);
            for other in others.iter_mut().filter(|_| is_cleared) {
                differs |= other.counts[row].is_some();
                worked.contributions.0 += other.counts[row].take().unwrap_or(0);
                other.sums.iter_mut().for_each(|sums| sums[row] = None);
            }
            changed.push(differs);
        }
        let key_columns = table.key_columns(&columns);
        for (measure, &at) in self.summed.iter().enumerate() {
            columns[at] = self.total(&shares, measure, &key_columns)?;
        }
        let mut new = Rows::of(table, columns, rows.len());

        let mut written = Vec::new();
        for (row, &(address, group)) in rows.iter().enumerate() {
            let is_held = shares.iter().any(|share| share.counts[row].is_some());
            let stored = address.map(|address| self.task.version.file(address).data.entry(address.row)).transpose()?;
            match (stored, is_held) {
                (None, false) => {}
                (None, true) => worked.counts.inserted += 1,
                (Some(_), false) => worked.counts.deleted += 1,
                (Some((_, content)), true) if content == new.contents[row] => {
                    worked.counts.unchanged += u64::from(group.is_some())
                }
                (Some(_), true) => worked.counts.updated += 1,
            }
            worked.ended.extend(address.filter(|_| changed[row]));
            written.extend((changed[row] && is_held).then_some(row as u32));
        }
        for (load, share) in self.loads.iter().zip(shares) {
            worked.held.push(
                (0..)
                    .zip(&written)
                    .filter(|(_, row)| share.counts[**row as usize].is_some())
                    .map(|(at, _)| at)
                    .collect(),
            );
            new.columns.push(Arc::new(Int64Array::from(share.counts)));
            for (field, sums) in self.hidden(load, self.loads.len() > 1)[1..].iter().zip(share.sums) {
                new.columns.push(Arc::new(Decimal128Array::from(sums).with_data_type(field.kind.arrow())));
            }
        }
        worked.chunk = encoder.chunk(new.only(written)?)?;
        Ok(worked)
    }

    /// The stored rows that the request concerns, in order; and for each group, whether it is stored.
    fn concerned(&self, groups: &Groups, all_cleared: &[RoaringBitmap]) -> Result<(Vec<Concerned>, Vec<bool>)> {
        let found = self.task.version.probe(&groups.keys)?;
        let mut rows: Vec<_> =
            (0..).zip(&found).filter_map(|(group, found)| Some((found.as_ref()?.address, Some(group)))).collect();
        for ((file, stored), cleared) in (0..).zip(&self.task.version.files).zip(all_cleared) {
            let held =
                stored.holds.get(&self.task.holder.load).filter(|_| self.is_guarded(all_cleared)).into_iter().flatten();
            rows.extend(held.chain(cleared).map(|row| (Address { file, row }, None)));
        }
        rows.sort_by_key(|(address, _)| *address);
        rows.dedup_by_key(|(address, _)| *address);
        Ok((rows, found.iter().map(Option::is_some).collect()))
    }
}

impl Activation for Sum<'_> {
    type Piece = Groups;
    type State = (Groups, Target);

    fn prepare(&self, groups: &mut Groups, packet: Packet) -> Result<()> {
        let table = &self.task.version.table;
        let takes_back = |mode| matches!(mode, Mode::Before | Mode::Reverse) != packet.withdrawn;
        let signs: Vec<i64> = packet.rows.iter().map(|row| if takes_back(row.mode) { -1 } else { 1 }).collect();
        let written = self.summed.iter().filter(|&&at| self.task.holder.writes[at]);
        let measures: Vec<ArrayRef> = written.map(|&at| packet.columns[at].clone()).collect();
        groups.add(&table.keys(&packet.columns, signs.len()), &table.key_columns(&packet.columns), &signs, &measures)
    }

    fn take(&self, (all, _): &mut Self::State, groups: Groups) -> Result<()> {
        all.merge(groups)
    }

    fn finish(&self, (groups, target): Self::State, cleared: &[RoaringBitmap]) -> Result<Outcome> {
        let version = self.task.version;
        let (concerned, is_stored) = self.concerned(&groups, cleared)?;
        let (mut rest, mut first) = (concerned.as_slice(), 0);
        let stored = version.parts(concerned.iter().map(|(address, _)| *address))?.into_iter().map(|(_, part)| {
            let rows = rest.split_off(..part.rows.len() as usize).unwrap_or_default();
            Batch::Stored(part, rows)
        });
        let new = groups.key_columns.iter().filter_map(|(key_columns, rows)| {
            first += rows;
            is_stored[first - rows..first]
                .contains(&false)
                .then_some(Batch::New { key_columns, groups: first - rows..first })
        });

        let hidden = self.loads.iter().flat_map(|load| self.hidden(load, self.loads.len() > 1));
        let mut writer =
            FileWriter::create(target, &version.table.fields.iter().cloned().chain(hidden).collect::<Vec<_>>())?;
        let encoder = writer.encoder();
        let mut holds: Vec<Holds> = version.files.iter().map(|file| file.holds.clone()).collect();
        let (mut new_holds, mut counts, mut before, mut after) = (Holds::new(), Counts::default(), 0, 0);
        let work = |batch| self.work(batch, &groups, &is_stored, cleared, &encoder);
        parallel::in_order(self.task.threads, stored.chain(new).map(Ok), work, |worked| {
            let first = writer.append(worked.chunk)?;
            for (load, rows) in self.loads.iter().zip(worked.held) {
                new_holds.entry(load.to_string()).or_default().extend(rows.into_iter().map(|row| first + row));
            }
            for address in worked.ended {
                holds[address.file as usize].values_mut().for_each(|rows| _ = rows.remove(address.row));
            }
            counts += worked.counts;
            (before, after) = (before + worked.contributions.0, after + worked.contributions.1);
            Ok(())
        })?;

        let mut change =
            TableChange { new_file: writer.finish(self.task.threads)?.map(|file| file.data), ..TableChange::default() };
        version.files.iter().zip(holds).for_each(|(file, holds)| change.hold_rows(file, holds));
        change.hold_new_rows(new_holds);
        let fall = if self.is_guarded(cleared) { (before - after).max(0) } else { 0 };
        let withdrawal =
            Withdrawal { rows: fall.cast_unsigned(), of: before.max(0).cast_unsigned(), ..Withdrawal::default() };
        Ok(Outcome::Activated { change, counts, withdrawal })
    }
}
