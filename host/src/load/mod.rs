//! Decides which requests a load needs, runs each, and commits it.

mod deletion;
mod pass;
mod pending;
mod request;

use std::time::Instant;

use chrono::{DateTime, SecondsFormat, Utc};

pub use pending::{Pending, deliveries, pending};

use self::request::{Attempt, Work};
use crate::check::{From, LoadPlan, Plan};
use crate::model::{Counts, Error, Result};
use crate::project::natural_order;
use crate::source::{self, Delivery};
use crate::warehouse::{Request, State, Status, Warehouse};

pub struct Options {
    pub threads: usize,
    /// Lets every request pass the deletion guard.
    pub allow_deletions: bool,
    /// Stands in for the clock.
    pub now: Option<DateTime<Utc>>,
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
    /// A load could not even begin a request.
    Refused(&'a Error),
}

pub struct Runner<'a> {
    pub plan: &'a Plan,
    pub warehouse: &'a Warehouse,
    pub options: &'a Options,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Runner<'_> {
    /// A load that fails stops only itself.
    pub fn run(&self, loads: &[&LoadPlan]) {
        for load in loads {
            if let Err(error) = self.run_load(load) {
                (self.observer)(Event::Refused(&error.within(format!("`{}` cannot run", load.name))));
            }
        }
    }

    fn run_load(&self, load: &LoadPlan) -> Result<()> {
        self.plan.admit(&load.target, self.warehouse)?;
        load.upstream().try_for_each(|table| self.warehouse.admit(table))?;
        match &load.from {
            From::Table(table) => match pending::of_table(load, table, self.warehouse)? {
                None => tracing::debug!(load = load.name, "nothing to do"),
                Some(reason) => _ = self.request(load, &Work::Table(table, reason))?,
            },
            From::Source(source) => {
                let ledger = self.warehouse.ledger(load.id())?;
                let deliveries = source::survey(&self.plan.root, source, &ledger)?;
                self.warehouse.put_entries(
                    deliveries.iter().filter_map(|delivery| Some((load.id(), delivery.restamped.as_ref()?))),
                )?;
                // Names that the pattern no longer matches follow another scheme, and say nothing of order.
                let pattern = glob::Pattern::new(source.files.trim_start_matches("./")).map_err(Error::bug)?;
                let is_current = |path: &str| pattern.matches(path) || pattern.matches_path(&self.plan.root.join(path));
                let loaded = ledger.iter().filter(|(path, entries)| {
                    is_current(path) && entries.iter().any(|entry| entry.state == State::Loaded)
                });
                let newest = loaded.map(|(path, _)| path.as_str()).max_by(|a, b| natural_order(a, b));
                for delivery in due(load, &deliveries) {
                    let overtaken_by = newest.filter(|newest| natural_order(&delivery.path, newest).is_lt());
                    if self.request(load, &Work::File { source, delivery, overtaken_by })? != Status::Ok {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn request(&self, load: &LoadPlan, work: &Work<'_>) -> Result<Status> {
        let (id, clock, now) =
            (self.warehouse.next_request()?, Instant::now(), self.options.now.unwrap_or_else(Utc::now));
        let _span = tracing::info_span!("request", id, load = load.name).entered();
        let mut request = Request {
            id,
            load: load.name.clone(),
            target: load.target.name.clone(),
            status: Status::Ok,
            rows: Counts::default(),
            from: work.name().into(),
            started: now.to_rfc3339_opts(SecondsFormat::Secs, true),
            seconds: 0.0,
            steps: Vec::new(),
            messages: Vec::new(),
            error: None,
        };
        (self.observer)(Event::Started { load: &load.name, from: work.name() });
        let attempt = Attempt { runner: self, load, id, now }.make(work, &mut request);
        request.seconds = clock.elapsed().as_secs_f64();
        let committed =
            attempt.and_then(|(commit, entry)| self.warehouse.record(&request, entry.as_ref(), Some(commit)));
        tracing::info!(elapsed = ?clock.elapsed(), committed = committed.is_ok(), "done");
        let recorded = committed.or_else(|error| self.record_failure(work, &mut request, error));
        (self.observer)(Event::Finished(&request));
        recorded.map(|()| request.status)
    }

    fn record_failure(&self, work: &Work<'_>, request: &mut Request, error: Error) -> Result<()> {
        request.status = Status::of(Some(&error));
        request.error = Some(error);
        request.rows = Counts {
            read: request.rows.read,
            filtered: request.rows.filtered,
            rejected: request.rows.rejected,
            ..Counts::default()
        };
        let state = if request.status == Status::Held { State::Held } else { State::Failed };
        let entry = match work {
            Work::File { delivery, .. } => {
                source::decide(&self.plan.root, &delivery.path, state, Some(request.id)).ok()
            }
            Work::Table(..) => None,
        };
        // First, because it may be what frees the disk.
        self.warehouse.remove_garbage()?;
        self.warehouse.record(request, entry.as_ref(), None)
    }
}

/// The deliveries that a load takes if it runs now, unless one of them stops it.
fn due<'a>(load: &LoadPlan, deliveries: &'a [Delivery]) -> Vec<&'a Delivery> {
    match load.is_full {
        true => deliveries.iter().rfind(|delivery| delivery.state != State::Skipped).into_iter().collect(),
        false => deliveries.iter().filter(|delivery| !delivery.state.is_settled()).collect(),
    }
}
