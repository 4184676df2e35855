//! One pass of a request's rows through its steps and into an activation, on all threads.

use super::{Event, deletion};
use crate::activate::{self, Activation, Outcome};
use crate::check::LoadPlan;
use crate::model::fingerprint::Key;
use crate::model::{BadRow, Error, Mode, Packet, Result, parallel, text};
use crate::source::{self, Delivered, Input, Pieces};
use crate::transform::{Rejected, Tally, Transformer};
use crate::warehouse::{Level, Message, Request, StepReport, Version};

pub struct Pass<'a> {
    pub load: &'a LoadPlan,
    pub input: &'a dyn Input,
    pub transformer: &'a Transformer<'a>,
    pub threads: usize,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Pass<'_> {
    pub fn activate<A: Activation>(
        &self,
        (activation, mut state): (A, A::State),
        version: &Version,
        tally: &mut Tally,
    ) -> Result<Outcome> {
        let prepare = |piece: &mut A::Piece, packet| activation.prepare(piece, packet);
        self.transform(tally, &prepare, &|piece| activation.seal(piece), &mut |piece| {
            activation.take(&mut state, piece)
        })?;
        tracing::debug!(rows = tally.read, "transformed");
        activation.finish(state, &deletion::rows(version, &tally.deletions, self.threads)?)
    }

    /// Gives each transformed packet to `add`. Fails if a row is bad.
    fn transform<P: Default + Send>(
        &self,
        tally: &mut Tally,
        add: &(dyn Fn(&mut P, Packet) -> Result<()> + Sync),
        seal: &(dyn Fn(&mut P) -> Result<()> + Sync),
        take: &mut (dyn FnMut(P) -> Result<()> + Send),
    ) -> Result<()> {
        let (load, pieces) = (self.load, self.input.pieces()?);
        if load.group_by.is_empty() {
            return self.stream(
                pieces,
                tally,
                &|delivered, tally| self.steps(admit(delivered, tally)?, tally),
                add,
                seal,
                take,
            );
        }
        // Grouping moves rows, and activation needs them in the order of their file again.
        let grouped = source::by_group(self.collect(pieces, tally, &admit)?, &load.group_by, load.packet_size);
        let transformed = self.collect(grouped, tally, &|(packet, _), tally| self.steps(packet, tally))?;
        self.stream(
            source::by_origin(transformed, load.packet_size),
            tally,
            &|(packet, _), _| Ok(packet),
            add,
            seal,
            take,
        )
    }

    fn steps(&self, packet: Packet, tally: &mut Tally) -> Result<Packet> {
        let mut packet = self.transformer.run(packet, tally)?;
        let faults = activate::faults(&self.load.target, &packet);
        tally.reject(&mut packet, faults)?;
        Ok(packet)
    }

    fn collect(&self, pieces: Pieces<'_>, tally: &mut Tally, work: &Work<'_>) -> Result<Vec<Packet>> {
        let mut all = Vec::new();
        let add = |packets: &mut Vec<Packet>, packet| {
            packets.push(packet);
            Ok(())
        };
        self.stream(pieces, tally, work, &add, &|_| Ok(()), &mut gather(&mut all))?;
        Ok(all)
    }

    fn stream<P: Default + Send>(
        &self,
        pieces: Pieces<'_>,
        tally: &mut Tally,
        work: &Work<'_>,
        add: &(dyn Fn(&mut P, Packet) -> Result<()> + Sync),
        seal: &(dyn Fn(&mut P) -> Result<()> + Sync),
        take: &mut (dyn FnMut(P) -> Result<()> + Send),
    ) -> Result<()> {
        let work_on = |piece: source::Piece<'_>| {
            let (mut tally, mut made) = (Tally::default(), P::default());
            for delivered in piece {
                let packet = work(delivered?, &mut tally)?;
                if tally.is_lost() {
                    break;
                }
                add(&mut made, packet)?;
            }
            seal(&mut made).map(|()| (tally, made))
        };
        let streamed = parallel::in_order(self.threads, pieces, work_on, |(more, made)| {
            tally.add(more);
            let (done, total) = self.input.progress();
            (self.observer)(Event::Progress { done, total });
            match self.failure(tally, true) {
                Some(error) => Err(error),
                None if tally.rejected > 0 => Ok(()),
                None => take(made),
            }
        });
        streamed.and_then(|()| self.failure(tally, false).map_or(Ok(()), Err))
    }

    /// Why the request fails. While it is `reading`, only if there is no point in looking for more.
    fn failure(&self, tally: &Tally, reading: bool) -> Option<Error> {
        if let Some((error, origin)) = &tally.fatal {
            return Some(origin.iter().fold(error.clone(), |error, &origin| error.at(&self.input.place(origin))));
        }
        if tally.rejected == 0 || (reading && !tally.is_lost()) {
            return None;
        }
        let count = text::counted(tally.rejected, "bad row");
        let mut error =
            Error::failed(if reading { format!("there are at least {count}; these are the first") } else { count });
        error.rows = tally.bad_rows.iter().map(|row| self.bad_row(row)).collect();
        Some(error.help("nothing of this request was stored; correct the rows or the project, and run again"))
    }

    fn bad_row(&self, Rejected { origin, fault }: &Rejected) -> BadRow {
        let value = fault.value.as_ref().map(|value| value.chars().take(1000).collect());
        BadRow { place: self.input.place(*origin), field: fault.field.clone(), value, cause: fault.cause.clone() }
    }

    /// Puts what the steps did into the request's record.
    pub fn report(&self, tally: &Tally, request: &mut Request) {
        (request.rows.read, request.rows.filtered, request.rows.rejected) =
            (tally.read, tally.filtered, tally.rejected);
        for (step, tallied) in self.load.pipeline.steps.iter().zip(&tally.steps) {
            request.steps.push(StepReport {
                phase: step.phase.to_string(),
                step: step.label.clone(),
                ..tallied.report.clone()
            });
            let kept = tallied.messages.iter().map(|(message, row)| match row {
                Some(row) => Message::new(message.level, self.bad_row(row).to_string()),
                None => message.clone(),
            });
            let left_out = tallied.all_messages - tallied.messages.len() as u64;
            let level = tallied.messages.last().map_or(Level::Info, |(message, _)| message.level);
            let more = (left_out > 0).then(|| Message::new(level, format!("and {} more", text::grouped(left_out))));
            request
                .messages
                .extend(kept.chain(more).map(|message| Message { step: Some(step.label.clone()), ..message }));
        }
        request.messages.extend(self.transformer.field_messages());
    }

    /// Reads the rows again to name two that have `key`, which costs nothing unless it happens.
    pub fn explain_repeat(&self, key: Key) -> Error {
        let (table, mut found) = (&self.load.target, Vec::new());
        let add = |found: &mut Vec<(u64, String)>, packet: Packet| {
            let rows = table.keys(&packet.columns, packet.rows.len()).into_iter().zip(&packet.rows).enumerate();
            let same = rows.filter(|(_, (other, row))| *other == key && row.mode != Mode::Before).take(2);
            found.extend(
                same.map(|(at, (_, row))| (row.origin, table.describe_key(&table.key_columns(&packet.columns), at))),
            );
            Ok(())
        };
        if let Err(error) = self.transform(&mut Tally::default(), &add, &|_| Ok(()), &mut gather(&mut found)) {
            return error;
        }
        let [(first, described), (second, _), ..] = found.as_slice() else {
            return Error::bug("a repeated key was not found again");
        };
        let (first, second) = (self.input.place(*first), self.input.place(*second));
        match first.line.zip(second.line) {
            Some((a, b)) => Error::failed(format!("the key {described} comes twice, on lines {a} and {b}"))
                .at(&second)
                .help(format!(
                    "remove one of the rows, or add the field that tells them apart to the key of `{}`",
                    table.name
                )),
            None => {
                Error::failed(format!("two rows would overwrite each other at the key {described} of `{}`", table.name))
                    .note(format!("one is {first}"))
                    .note(format!("the other is {second}"))
                    .help("add the field that tells them apart to the key, or make the target a cube")
            }
        }
    }
}

fn gather<T: Send>(all: &mut Vec<T>) -> impl FnMut(Vec<T>) -> Result<()> + Send {
    move |more| {
        all.extend(more);
        Ok(())
    }
}

type Work<'a> = dyn Fn(Delivered, &mut Tally) -> Result<Packet> + Sync + 'a;

/// Counts a packet as read, and takes out the rows that came bad.
fn admit((mut packet, faults): Delivered, tally: &mut Tally) -> Result<Packet> {
    tally.read += packet.rows.len() as u64;
    tally.reject(&mut packet, faults)?;
    Ok(packet)
}
