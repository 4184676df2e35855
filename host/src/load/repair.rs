//! Replays the rows of a load's error stack.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::pass::{Pass, Seen};
use super::request::{Attempt, repeated};
use super::stacking::{self, SetAside, keeps_order};
use super::{Runner, named};
use crate::activate::{self, Outcome};
use crate::check::{From, LoadPlan};
use crate::formats::{Column, Notation};
use crate::model::fingerprint::{self, Content, Key};
use crate::model::{Error, Fault, Field, Result};
use crate::source::{Input, StackedInput};
use crate::transform::{Context, Tally, Transformer};
use crate::warehouse::{Commit, Receipt, Request, StackChange, Stacked, Version};

const OUTDATED: &str = "its key has been loaded anew since, and this row would bring back older values; discard it";

impl Runner<'_> {
    /// `rows` is the load's whole stack, with any corrections. Those that came with one request make one again.
    pub fn repair(&self, load: &LoadPlan, rows: &[Stacked]) -> Result<Vec<Request>> {
        self.admit(load)?;
        let groups = || rows.chunk_by(|a, b| a.request == b.request);
        let before = Attempt::new(self, load, (0, self.options.now()), None)?;
        let outdated = groups().map(|rows| before.outdated(rows)).collect::<Result<Vec<_>>>()?;
        let replay = |(rows, outdated): (&[Stacked], _)| {
            let from = format!("the errors of request {}", rows[0].request);
            let mut request =
                self.request(load, &from, None, |attempt, request| attempt.load_stacked(rows, outdated, request));
            request.error.take().map_or(Ok(request), Err)
        };
        let requests = self.warehouse.atomically(|| groups().zip(outdated).map(replay).collect());
        self.warehouse.remove_garbage()?;
        requests
    }
}

impl<'l> Attempt<'_, 'l> {
    fn stacked_context(&self, rows: &[Stacked]) -> Result<Context> {
        let dialect =
            if let From::Source(source) = &self.load.from { source.dialect.clone() } else { Default::default() };
        let notation = Arc::new(Notation::settled(&rows[0].notation, dialect.decimal, dialect.date_format));
        Ok(Context { notation, ..self.context(None)? })
    }

    fn stacked_input<'i>(&self, rows: &'i [Stacked], context: &'i Context) -> StackedInput<'i> {
        let pipeline = &self.load.pipeline;
        let columns = match &self.load.from {
            From::Source(source) => source.columns.clone(),
            _ => pipeline.all_input_fields().into_iter().map(Column::new).collect(),
        };
        StackedInput {
            rows,
            columns,
            feeds_key: self.load.feeds_key(),
            notation: &context.notation,
            packet_size: self.load.packet_size,
        }
    }

    /// The rows whose keys have not waited for them: those that could not be read, and those of other loads.
    fn outdated(&self, rows: &[Stacked]) -> Result<stacking::Aside> {
        let (load, warehouse, context) = (self.load, self.runner.warehouse, self.stacked_context(rows)?);
        let fields: Vec<Field> = load.overwritten().map(|at| load.target.fields[at].clone()).collect();
        let mut outdated = stacking::Aside::new();
        if load.holder.aggregates {
            return Ok(outdated);
        }
        let (transformer, now) =
            (Transformer::new(&load.pipeline, &context, &mut Tally::default())?, warehouse.working(&load.target)?);
        let input = self.stacked_input(rows, &context);
        let is_alone = self.runner.plan.loads_into(&load.target.name).count() == 1;
        let mut versions = std::collections::HashMap::new();
        for delivered in input.pieces()?.flatten().flatten() {
            let (packet, faults) = delivered?;
            let good = (0..packet.rows.len()).filter(|&row| faults.iter().all(|fault| fault.row != row));
            for (id, whereabouts) in
                stacking::whereabouts(load, &transformer, &packet, good.map(|row| row as u32).collect())?
            {
                let row = numbered(rows, id);
                let has_waited = whereabouts.keys == row.whereabouts.keys;
                let since = if has_waited { row.tried_by } else { row.request - u64::from(keeps_order(load)) };
                let then = match versions.entry(since) {
                    std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
                    entry => entry.or_insert(warehouse.stored(&load.target, since)?),
                };
                // The keys that have passed a row without one are known. Of all others, only their values tell.
                let is_noted = row.whereabouts.keys.is_empty() && keeps_order(load);
                let mut has_passed = false;
                for &key in whereabouts.keys.iter().filter(|_| is_noted) {
                    has_passed |= warehouse.has_passed(load.id(), key, row)?;
                }
                let has_changed = !(is_noted && is_alone)
                    && values(then, &whereabouts.keys, &fields)? != values(&now, &whereabouts.keys, &fields)?;
                if row.is_outdated || has_changed || has_passed {
                    outdated.insert(
                        id,
                        SetAside { fault: Fault::new(0, OUTDATED), is_bad: false, is_misshapen: false, whereabouts },
                    );
                }
            }
        }
        Ok(outdated)
    }

    fn load_stacked(&self, rows: &[Stacked], outdated: stacking::Aside, request: &mut Request) -> Result<Commit<'l>> {
        let (load, mut seen, context) = (self.load, Seen::default(), self.stacked_context(rows)?);
        let (input, transformer) =
            (self.stacked_input(rows, &context), Transformer::new(&load.pipeline, &context, &mut seen.tally)?);
        let slicing = named::slicing(load, &transformer, &rows[0].label.values, None)?;
        let mut earlier = self.runner.warehouse.stack(load.id())?;
        earlier.retain(|row| row.id < rows[0].id);
        let (mut stacking, is_outdated) = (self.stacking(&earlier), outdated.keys().copied().collect::<BTreeSet<_>>());
        stacking.aside = outdated;
        let pass = Pass { has_images: true, ..self.pass(&input, &transformer, &slicing) };
        let (change, counts) =
            match self.activate_around(&mut stacking, &pass, activate::Input::Images, &mut seen, request)? {
                Outcome::Activated { change, counts, .. } => (change, counts),
                Outcome::Repeated(key) => return Err(repeated(&load.target, &pass.rows_with(key)?)),
                Outcome::NeedsAllRows => return Err(Error::bug("a replay has taken back a minimum or maximum")),
            };
        request.rows += counts;
        let was = |id: u64| numbered(rows, id);
        let loaded = seen
            .passed
            .iter()
            .filter(|_| stacking.notes_keys)
            .map(|&(key, id)| (key, was(id).request, was(id).origin))
            .collect();
        let ids: Vec<u64> = stacking.aside.keys().copied().collect();
        let mut put = self.stacked(stacking.aside, &input, &rows[0], request)?;
        for (row, id) in put.iter_mut().zip(ids) {
            let was = was(id);
            row.is_second_half = was.is_second_half;
            (row.id, row.request, row.origin, row.is_outdated) =
                (id, was.request, was.origin, is_outdated.contains(&id));
            // Until it has been found to be up to date, it is judged as of when it came.
            if row.whereabouts.keys != was.whereabouts.keys {
                (row.tried_by, row.whereabouts) = (was.tried_by, was.whereabouts.clone());
            }
            row.whereabouts.keys.retain(|_| !row.is_outdated);
        }
        let receipt = Receipt { label: rows[0].label.clone(), ..self.receipt(request) };
        let mut commit = self.commit(change, seen.tally.control, Some(receipt))?;
        commit.stack = StackChange { removed: rows.iter().map(|row| row.id).collect(), put, loaded };
        commit.taken.iter_mut().for_each(|taken| taken.uses_stack = true);
        // Only a delivery or a rebuild takes on a changed definition.
        Ok(Commit { state: None, ..commit })
    }
}

/// `rows` are in the order of their numbers, and have this one.
fn numbered(rows: &[Stacked], id: u64) -> &Stacked {
    &rows[rows.partition_point(|row| row.id < id)]
}

/// The fingerprints of some fields, for those of the keys that a table has.
fn values(version: &Version, keys: &[Key], fields: &[Field]) -> Result<Vec<Content>> {
    let mut values = Vec::new();
    for (_, part) in version.parts(version.probe(keys)?.into_iter().flatten().map(|found| found.address))? {
        values.extend(fingerprint::contents(
            fields.iter().map(|field| field.name.as_str()).zip(&part.read(fields)?),
            part.rows.len() as usize,
        ));
    }
    values.sort_unstable();
    Ok(values)
}
