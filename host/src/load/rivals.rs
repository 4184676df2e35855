//! Loads from tables that overwrite the same field must not bring the same key. A row may move from one to
//! another, so they are committed together, and judged once all have run.

use std::sync::Mutex;

use super::request::{Attempt, repeated};
use super::{Event, Runner, fail};
use crate::check::LoadPlan;
use crate::model::parallel::lock;
use crate::model::{Error, Result};
use crate::warehouse::Request;

impl Runner<'_> {
    /// Runs loads into one table.
    pub(super) fn keeping_rivals_apart(&self, loads: &[&LoadPlan]) -> Result<()> {
        let has_rival = |load: &&LoadPlan| self.plan.loads_into(&load.target.name).any(|other| load.is_rival_of(other));
        let first = loads.iter().position(has_rival).unwrap_or(loads.len());
        let end = loads.iter().rposition(has_rival).map_or(first, |last| last + 1);
        loads[..first].iter().for_each(|load| self.run_load(load));
        let together = if first < end { self.run_together(&loads[first..end]) } else { Ok(()) };
        loads[end..].iter().for_each(|load| self.run_load(load));
        together
    }

    fn run_together(&self, loads: &[&LoadPlan]) -> Result<()> {
        let requests = Mutex::new(Vec::<Request>::new());
        let observer = self.observer;
        let observer = |event: Event<'_>| match event {
            Event::Finished(request) => lock(&requests).push(request.clone()),
            other => observer(other),
        };
        let committed = self.warehouse.atomically(|| {
            loads.iter().for_each(|load| Runner { observer: &observer, ..*self }.run_load(load));
            if lock(&requests).is_empty() { Ok(()) } else { self.check_rivals(&loads[0].target.name) }
        });
        let mut requests = lock(&requests);
        let Err(error) = committed else {
            requests.iter().for_each(|request| (self.observer)(Event::Finished(request)));
            return Ok(());
        };
        let mut good = requests.iter_mut().filter(|request| request.error.is_none());
        let Some(last) = good.next_back() else { return Err(error) };
        good.for_each(|request| {
            fail(request, Error::failed(format!("it has been taken back, since request {} has failed", last.id)))
        });
        fail(last, error);
        requests.iter().try_for_each(|request| self.finish(request, None))
    }

    pub(super) fn check_rivals(&self, table: &str) -> Result<()> {
        let loads = || self.plan.loads_into(table);
        for (a, b) in loads()
            .enumerate()
            .flat_map(|(at, b)| loads().take(at).map(move |a| (a, b)))
            .filter(|(a, b)| a.is_rival_of(b))
        {
            for file in self.warehouse.working(&a.target)?.files {
                let Some(row) = file.holds.get(&a.name).zip(file.holds.get(&b.name)).and_then(|(a, b)| (a & b).min())
                else {
                    continue;
                };
                let mut rows = Vec::new();
                for (load, source) in [a, b].into_iter().filter_map(|load| Some((load, load.from.table()?))) {
                    let attempt = Attempt::new(self, load, (0, self.options.now()), None)?;
                    rows.extend(attempt.rows_with(source, file.data.entry(row)?.0)?.pop());
                }
                return Err(match rows.len() {
                    2 => repeated(&a.target, &rows),
                    _ => Error::failed(format!("a row moves between `{}` and `{}`", a.name, b.name))
                        .help("run both loads together"),
                });
            }
        }
        Ok(())
    }
}
