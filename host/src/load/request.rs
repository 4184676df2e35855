//! Works out one request, up to the point where it can be committed.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Runner;
use super::pass::Pass;
use super::pending::{Reason, state_now};
use crate::activate::{self, Outcome, Overwrite, Sum, Task, Withdrawal};
use crate::check::LoadPlan;
use crate::formats::Notation;
use crate::model::{Error, Failure, Place, Result, Table, TableKind, text};
use crate::project::{Delivers, Source};
use crate::source::{Delivery, FileInput, Input, TableInput};
use crate::sql::Environment;
use crate::transform::{Context, Tally, Transformer};
use crate::warehouse::{Commit, Difference, Entry, Level, Message, Request, State};

/// What a request is to read.
pub enum Work<'a> {
    File {
        source: &'a Source,
        delivery: &'a Delivery,
        /// A file that has been loaded although it sorts after this one.
        overtaken_by: Option<&'a str>,
    },
    Table(&'a Table, Reason),
}

impl Work<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::File { delivery, .. } => &delivery.path,
            Self::Table(table, _) => &table.name,
        }
    }
}

pub struct Attempt<'a> {
    pub runner: &'a Runner<'a>,
    pub load: &'a LoadPlan,
    pub id: u64,
    pub now: DateTime<Utc>,
}

/// A request's rows, and what they amount to.
struct Reading<'a> {
    input: &'a dyn Input,
    amounts_to: activate::Input,
    notation: Arc<Notation>,
}

impl<'a> Attempt<'a> {
    /// Fills in `request` as far as it gets.
    pub fn make(&self, work: &Work<'_>, request: &mut Request) -> Result<(Commit<'a>, Option<Entry>)> {
        match *work {
            Work::Table(table, reason) => Ok((self.load_table(table, reason, request)?, None)),
            Work::File { source, delivery, overtaken_by } => self.load_file(source, delivery, overtaken_by, request).map_err(|mut error| {
                error.place = error.place.take().or_else(|| error.rows.is_empty().then(|| Place::file(&delivery.path)));
                match (error.kind, text::shell_word(&delivery.path)) {
                    (Failure::Held, path) => error.help(format!(
                        "replace the file; or let it through with `afterimage deliveries accept {path}`, or set it aside with `deliveries skip`"
                    )),
                    _ => error,
                }
            }),
        }
    }

    fn load_file(
        &self,
        source: &Source,
        delivery: &Delivery,
        overtaken_by: Option<&str>,
        request: &mut Request,
    ) -> Result<(Commit<'a>, Option<Entry>)> {
        let (load, is_accepted) = (self.load, delivery.state == State::Accepted);
        let feeds_key = load.pipeline.inputs.iter().map(|&slot| load.pipeline.slots[slot].feeds_key).collect();
        let input = FileInput::open(&self.runner.plan.root, &delivery.path, source, load.packet_size, feeds_key)?;
        let is_snapshot = source.delivers == Delivers::Snapshot;
        if !is_accepted {
            self.check_sequence(overtaken_by, is_snapshot)?;
        }
        if let ignored @ [_, ..] = input.ignored().as_slice() {
            let text = format!(
                "{} has columns that `{}` does not declare, and that are ignored: {}",
                delivery.path,
                source.name,
                text::listed(ignored)
            );
            request.messages.push(Message::new(Level::Warning, text::shortened(&text, 1000)));
        }
        let amounts_to = match (load.is_full, is_snapshot) {
            (true, _) => activate::Input::Repetition { in_order: !is_snapshot },
            (false, true) => activate::Input::Everything,
            (false, false) => activate::Input::Images,
        };
        let activated =
            self.activate(&Reading { input: &input, amounts_to, notation: Arc::clone(&input.notation) }, None, request);
        // A file that is still growing may look broken in any way, so this is the better explanation.
        input.check_unchanged()?;
        let (commit, withdrawal) = activated?;
        if !is_accepted && !self.runner.options.allow_deletions {
            if is_snapshot && request.rows.read == 0 && (!load.is_full || load.target.kind == TableKind::Cube) {
                let loss = (withdrawal.rows > 0).then(|| {
                    format!(
                        ", so it would withdraw {} from `{}`",
                        text::counted(withdrawal.rows, "row"),
                        load.target.name
                    )
                });
                return Err(Error::held(format!("this snapshot has no rows{}", loss.unwrap_or_default())));
            }
            withdrawal.check(load.max_deleted, &load.target.name)?;
        }
        Ok((commit, Some(input.entry(self.id))))
    }

    /// Holds back a file that would not build on what is loaded.
    fn check_sequence(&self, overtaken_by: Option<&str>, is_snapshot: bool) -> Result<()> {
        let (load, warehouse) = (self.load, self.runner.warehouse);
        if let Some(newer) = overtaken_by {
            return Err(Error::held(format!(
                "this file sorts before {newer}, which is already loaded, so it would bring back older values"
            )));
        }
        let has_new_key =
            warehouse.load_state(load.id())?.is_some_and(|last| last.key_definition != load.key_definition);
        if has_new_key && !is_snapshot && warehouse.holders(&load.target.name)?.contains(&load.name) {
            return Err(Error::held(format!("`{}` now computes the key of `{}` in another way than for the rows that it has loaded", load.name, load.target.name))
                .note("if keys come out differently, changed rows would be stored twice; then load the files afresh into a table of a new name"));
        }
        Ok(())
    }

    fn load_table(&self, table: &Table, reason: Reason, request: &mut Request) -> Result<Commit<'a>> {
        let (load, warehouse) = (self.load, self.runner.warehouse);
        let current = warehouse.current(table)?;
        let everything = Difference { added: current.rows(), ..Difference::default() };
        let open = |rows: &Difference| {
            TableInput::new(table, load.pipeline.fields(load.pipeline.inputs.iter().copied()), load.packet_size, rows)
        };
        let (input, amounts_to) = match reason {
            Reason::Changes(since) => {
                (open(&Difference::between(&warehouse.version(table, since)?, &current)?)?, activate::Input::Difference)
            }
            Reason::Full => (open(&everything)?, activate::Input::Repetition { in_order: false }),
            _ => (open(&everything)?, activate::Input::Everything),
        };
        request.messages.extend(
            reason
                .to_reconcile()
                .map(|why| Message::new(Level::Info, format!("the load computes all its rows again, because {why}"))),
        );
        let (commit, withdrawal) = self.activate(
            &Reading { input: &input, amounts_to, notation: Arc::default() },
            Some(&|| open(&everything)),
            request,
        )?;
        // Rows that have left the source table have passed a guard on their way out of it.
        let is_guarded = match reason {
            Reason::NewInputs | Reason::PacketRoutine => false,
            Reason::Full => load.target.kind == TableKind::Store || withdrawal.was_asked_for,
            Reason::First | Reason::Changes(_) | Reason::NewDefinition => true,
        };
        if is_guarded && !self.runner.options.allow_deletions {
            let help = format!("if that is right, run `afterimage run {} --allow-deletions`", load.name);
            withdrawal.check(load.max_deleted, &load.target.name).map_err(|error| error.help(help))?;
        }
        Ok(commit)
    }

    /// `all_rows` opens the rows among which to look for those of a repeated key, if not among the ones read.
    fn activate<'t>(
        &self,
        reading: &Reading<'_>,
        all_rows: Option<&dyn Fn() -> Result<TableInput<'t>>>,
        request: &mut Request,
    ) -> Result<(Commit<'a>, Withdrawal)> {
        let Runner { plan, warehouse, options, observer } = *self.runner;
        let (load, threads) = (self.load, options.threads);
        let tables =
            load.reads_tables.iter().map(|(name, table)| Ok((name.clone(), Arc::new(warehouse.current(table)?))));
        let control = Arc::new(warehouse.control()?);
        let environment =
            Environment { request: self.id, now: self.now, control, fiscal_years: plan.fiscal_years.clone() };
        let context =
            Context { environment, tables: tables.collect::<Result<_>>()?, notation: Arc::clone(&reading.notation) };
        let mut tally = Tally::default();
        let transformer = Transformer::new(&load.pipeline, &context, &mut tally)?;

        let (version, target) = (warehouse.current(&load.target)?, warehouse.new_file(&load.target.name, self.id)?);
        let holders: Vec<_> = plan.loads_into(&load.target.name).map(|load| load.holder.clone()).collect();
        let task = Task {
            version: &version,
            holder: &load.holder,
            holders: &holders,
            input: reading.amounts_to,
            derived: load.follows_changes(),
            threads,
        };
        let pass = Pass { load, input: reading.input, transformer: &transformer, threads, observer };
        let outcome = match load.target.kind {
            TableKind::Store => pass.activate(Overwrite::begin(task, target)?, &version, &mut tally),
            TableKind::Cube => pass.activate(Sum::begin(task, target), &version, &mut tally),
        };
        pass.report(&tally, request);
        match outcome? {
            Outcome::Repeated(key) => {
                let all_rows = all_rows.map(|open| open()).transpose()?;
                Err(Pass { input: all_rows.as_ref().map_or(reading.input, |rows| rows), ..pass }.explain_repeat(key))
            }
            Outcome::Activated { change, counts, withdrawal } => {
                request.rows += counts;
                let commit = Commit {
                    table: &load.target,
                    change,
                    state: state_now(load, warehouse)?,
                    control: tally.control.into_iter().collect(),
                };
                Ok((commit, Withdrawal { was_asked_for: !tally.deletions.is_empty(), ..withdrawal }))
            }
        }
    }
}
