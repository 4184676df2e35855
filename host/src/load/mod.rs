//! Decides which requests a load needs, runs each, and commits it.

mod deletion;
mod deliveries;
mod dropped;
mod file_check;
mod from_delivery;
mod from_table;
mod named;
mod overdue;
mod pass;
mod pending;
mod rebuild;
mod redo;
mod repair;
mod request;
mod rivals;
mod sequence;
mod stack;
mod stacking;
mod until;
mod verify;

use std::collections::HashSet;
use std::time::Instant;

use chrono::{DateTime, SecondsFormat, Utc};

pub use deliveries::deliveries;
pub use pending::{Pending, Reason, pending};
pub use stacking::WAITS_WITH_PAIR;
pub use verify::{Finding, Verdict};

use self::request::{Attempt, Replay};
use crate::check::{From, LoadPlan, Plan};
use crate::model::{Counts, Error, Field, Result, text};
use crate::warehouse::{Commit, Entry, Request, Status, Warehouse};

#[derive(Default)]
pub struct Options {
    pub threads: usize,
    /// Lets every request pass the deletion guard.
    pub allow_deletions: bool,
    /// Stands in for the clock.
    pub now: Option<DateTime<Utc>>,
    /// The first and the last period that windows speak for.
    pub window: Option<[String; 2]>,
    /// Files wait if the value in their name that orders them is above this.
    pub until: Option<String>,
    /// Files are marked as fetched, and nothing moves.
    pub no_transfer: bool,
}

/// What a run tells its caller as it goes.
pub enum Event<'a> {
    Started {
        load: &'a str,
        from: &'a str,
    },
    Progress {
        done: u64,
        total: u64,
    },
    Finished(&'a Request),
    /// Something is wrong outside any request.
    Refused(&'a Error),
}

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub plan: &'a Plan,
    pub warehouse: &'a Warehouse,
    pub options: &'a Options,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Options {
    pub fn now(&self) -> DateTime<Utc> {
        self.now.unwrap_or_else(Utc::now)
    }

    /// Refuses an option that none of the loads would heed.
    pub fn check(&self, loads: &[&LoadPlan]) -> Result<()> {
        let has_window = |load: &&LoadPlan| load.delivers == Some(crate::project::Delivers::Window);
        if self.window.is_some() && !loads.iter().any(has_window) {
            return Err(Error::invalid("`--window` is given, but none of these loads reads windows"));
        }
        for ((_, field), window) in
            loads.iter().filter_map(|load| load.slicing.window.as_ref().zip(self.window.as_ref()))
        {
            named::periods(field, window)?;
        }
        let Some(until) = &self.until else { return Ok(()) };
        let order = |load: &&LoadPlan| match &load.from {
            From::Source(source) => load.naming.order.iter().map(|&at| source.files.fields[at].clone()).collect(),
            _ => Vec::new(),
        };
        let orders: Vec<Vec<Field>> = loads.iter().map(order).filter(|fields| !fields.is_empty()).collect();
        let fits = |fields: &Vec<Field>| {
            until::bounds(&fields.iter().map(|field| field.kind).collect::<Vec<_>>(), until).is_some()
        };
        if let Some(fields) = orders.first().filter(|_| !orders.iter().any(fits)) {
            let names = text::listed(fields.iter().map(|field| &field.name));
            return Err(Error::invalid(format!("{} for `--until` is no value of {names}", text::quoted(until)))
                .help("give a date if the names have one, and otherwise a value for each field, as in 2027-01"));
        }
        if orders.is_empty() && !loads.iter().any(|load| matches!(load.from, From::Journal(_))) {
            return Err(Error::invalid(
                "`--until` is given, but no value in their names orders the files of these loads",
            )
            .help("name that field in `files`, as in \"inbox/sales_{day}.csv\""));
        }
        Ok(())
    }
}

impl Runner<'_> {
    /// A load that fails stops only itself.
    pub fn run(&self, loads: &[&LoadPlan]) {
        let mut expected = HashSet::new();
        for into_one_table in loads.chunk_by(|a, b| a.target.name == b.target.name) {
            if let Err(error) = self.keeping_rivals_apart(into_one_table) {
                (self.observer)(Event::Refused(&error));
            }
            for load in into_one_table.iter().filter(|load| !load.is_full && expected.insert(load.from.name())) {
                let overdue = self.overdue(load).unwrap_or_else(|error| vec![error]);
                overdue.iter().for_each(|error| (self.observer)(Event::Refused(error)));
            }
        }
    }

    fn run_load(&self, load: &LoadPlan) {
        let run = || {
            self.admit(load)?;
            let From::Table(table) = &load.from else { return self.run_deliveries(load) };
            let Some(reason) = pending::of_table(load, table, self.warehouse)? else { return Ok(()) };
            let request =
                self.request(load, &table.name, None, |attempt, request| attempt.load_table(table, reason, request));
            self.finish(&request, None)
        };
        if let Err(error) = run() {
            (self.observer)(Event::Refused(&error.within(format!("`{}` cannot run", load.name))));
        }
    }

    fn admit(&self, load: &LoadPlan) -> Result<()> {
        self.plan.admit(&load.target, self.warehouse)?;
        load.upstream().try_for_each(|table| self.warehouse.admit(table))
    }

    /// Makes a request, and commits it if it is good. `make` fills in the record as far as it gets.
    fn request<'l>(
        &self,
        load: &'l LoadPlan,
        from: &str,
        replay: Option<Replay<'_>>,
        make: impl FnOnce(&Attempt<'_, 'l>, &mut Request) -> Result<Commit<'l>>,
    ) -> Request {
        let (clock, now) = (Instant::now(), self.options.now());
        let mut request = new_request(&load.name, &load.target.name, from, now);
        (self.observer)(Event::Started { load: &load.name, from });
        let attempt = || {
            request.id = self.warehouse.next_request()?;
            let _span = tracing::info_span!("request", id = request.id, load = load.name).entered();
            let commit =
                Attempt::new(self, load, (request.id, now), replay).and_then(|attempt| make(&attempt, &mut request));
            request.seconds = clock.elapsed().as_secs_f64();
            let committed = commit.and_then(|commit| self.warehouse.commit(&request, commit));
            tracing::info!(elapsed = ?clock.elapsed(), committed = committed.is_ok(), "done");
            committed
        };
        if let Err(error) = { attempt }() {
            fail(&mut request, error);
        }
        request
    }

    /// Tells of a request, and records it if it is not good.
    fn finish(&self, request: &Request, entry: Option<Entry>) -> Result<()> {
        (self.observer)(Event::Finished(request));
        if request.status == Status::Ok {
            return self.tidy(request);
        }
        // First, because it may be what frees the disk.
        self.warehouse.remove_garbage()?;
        self.warehouse.record(request, entry.as_ref())
    }

    /// Frozen lookups tell by its file when a row was written, so their source keeps its files.
    fn tidy(&self, request: &Request) -> Result<()> {
        let is_frozen =
            |load: &LoadPlan| load.from.name() == request.target && load.lookups().any(|(_, lookup)| lookup.is_frozen);
        let has_written = request.rows.inserted + request.rows.updated > 0 && !self.plan.loads.iter().any(is_frozen);
        let table = self.plan.tables.iter().find(|table| table.name == request.target && has_written);
        table.map_or(Ok(()), |table| self.warehouse.merge_small_files(table, request.id))
    }
}

fn new_request(load: &str, target: &str, from: &str, now: DateTime<Utc>) -> Request {
    Request {
        id: 0,
        load: load.into(),
        target: target.into(),
        status: Status::Ok,
        rows: Counts::default(),
        from: from.into(),
        started: now.to_rfc3339_opts(SecondsFormat::Secs, true),
        seconds: 0.0,
        steps: Vec::new(),
        messages: Vec::new(),
        error: None,
    }
}

fn fail(request: &mut Request, error: Error) {
    let Counts { read, filtered, rejected, .. } = request.rows;
    (request.status, request.error) = (Status::of(Some(&error)), Some(error));
    request.rows = Counts { read, filtered, rejected, ..Counts::default() };
}
