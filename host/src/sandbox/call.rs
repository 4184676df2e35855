//! One call of a routine, on a fresh instance.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use chrono::{DateTime, Utc};
use wasmtime::{Store, Trap, UpdateDeadline};

use super::bindings::exports::afterimage::plugin::routines::{self, Guest};
use super::services::State;
use super::{Effects, Plugin, Routine, Services, Yields, wire};
use crate::model::{Error, Fault, text};

#[derive(Debug, Clone, Copy)]
pub struct RequestInfo {
    pub id: u64,
    pub started: DateTime<Utc>,
}

/// `parameters` and `columns` are in the order of the routine's signature.
pub struct Call<'a> {
    pub request: RequestInfo,
    /// Counted from 0.
    pub packet: u64,
    pub parameters: &'a [ArrayRef],
    pub columns: &'a [ArrayRef],
    pub rows: usize,
    pub services: &'a Arc<Services>,
}

pub struct Reply {
    pub columns: Vec<ArrayRef>,
    /// For each row of `columns`, the rising input row that it stems from, unless that is its own number.
    pub origins: Option<Vec<u32>>,
    pub rejects: Vec<Fault>,
    pub effects: Effects,
}

/// Why a call fails its request, and at which input row if that is known.
pub struct Failed {
    pub error: Error,
    pub row: Option<usize>,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, row: None }
    }
}

impl Routine {
    pub fn call(&self, call: &Call<'_>) -> Result<Reply, Failed> {
        self.run(call).map_err(|Failed { mut error, row }| {
            error.kind = crate::model::Failure::Failed;
            Failed {
                error: error.within(format!("the routine `{}` failed", self.name())),
                row: row.filter(|&row| row < call.rows),
            }
        })
    }

    fn run(&self, call: &Call<'_>) -> Result<Reply, Failed> {
        let signature = self.signature();
        let request = routines::Request {
            id: call.request.id,
            packet: call.packet + 1,
            started: call.request.started.timestamp_micros(),
        };
        let lowered = routines::Call {
            routine: self.position as u32,
            request: signature.sees_request.then_some(request),
            parameters: wire::lower(&signature.parameters, call.parameters, 1)?,
            input: wire::lower(&signature.reads, call.columns, call.rows)?,
        };
        let (output, effects) = enter(&self.plugin, Arc::clone(call.services), call.rows, |routines, store| {
            routines.call_run(store, &lowered)
        })?;
        let routines::Output { rows, rejects } = output.map_err(|abort| Failed {
            error: Error::failed(format!("it aborted: {}", text::shortened(&abort.message, 1000))),
            row: abort.row.map(|row| row as usize),
        })?;
        let rejects: Vec<Fault> = rejects
            .iter()
            .map(|reject| Fault::new(reject.row as usize, text::shortened(&reject.message, 1000)))
            .collect();
        let made = rows.table.rows as usize;
        let given = lowered.input.columns.iter().zip(&signature.reads).zip(call.columns);
        let given: Vec<_> = given.map(|((lowered, declared), column)| (lowered, declared.kind, column)).collect();
        let columns = wire::lift(rows.table, &signature.writes, &given);
        let columns = columns.and_then(|columns| {
            check_rows(rows.origins.as_deref(), made, &rejects, call.rows, signature.yields).map(|()| columns)
        });
        let columns = columns.map_err(|what| Error::failed(format!("it returned {what}")))?;
        Ok(Reply { columns, origins: rows.origins, rejects, effects })
    }
}

fn check_rows(
    origins: Option<&[u32]>,
    made: usize,
    rejects: &[Fault],
    rows: usize,
    yields: Yields,
) -> Result<(), String> {
    let miscount = || Err(format!("{} for {}", text::counted(made as u64, "row"), text::counted(rows as u64, "row")));
    if rejects.iter().any(|reject| reject.row >= rows) || rejects.len() > rows {
        return Err("a rejection of a row that it was not given".into());
    }
    let Some(origins) = origins else { return if made == rows { Ok(()) } else { miscount() } };
    if origins.len() != made || !origins.is_sorted() || origins.last().is_some_and(|&last| last as usize >= rows) {
        return Err("rows whose origins are not rows that it was given, in order".into());
    }
    let mut answered = vec![false; rows];
    origins
        .iter()
        .map(|&row| row as usize)
        .chain(rejects.iter().map(|reject| reject.row))
        .for_each(|row| answered[row] = true);
    let adds = origins.windows(2).any(|pair| pair[0] == pair[1]);
    if (adds && yields != Yields::Any) || (yields == Yields::One && answered.contains(&false)) {
        miscount()
    } else {
        Ok(())
    }
}

/// Runs `work` on a fresh instance, under the limits.
pub(super) fn enter<T>(
    plugin: &Plugin,
    services: Arc<Services>,
    rows: usize,
    work: impl FnOnce(&Guest, &mut Store<State>) -> wasmtime::Result<T>,
) -> Result<(T, Effects), Failed> {
    let timeout = plugin.limits.timeout;
    let mut store = Store::new(plugin.code.engine(), State::new(services, plugin.limits, rows));
    store.limiter(|state| state);
    store.set_hostcall_fuel(plugin.limits.memory);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |store| match Instant::now() < store.data().deadline {
        true => Ok(UpdateDeadline::Continue(1)),
        false => Err(Error::failed(format!("it ran for more than {timeout:?} on one packet"))
            .help("look for an endless loop, lower the load's `packet_size`, or raise `timeout` under [sandbox]")
            .into()),
    });
    let result = plugin
        .code
        .instantiate(&mut store)
        .and_then(|instance| work(instance.afterimage_plugin_routines(), &mut store));
    let state = store.into_data();
    let cause = match result {
        Ok(value) => return Ok((value, state.effects)),
        Err(cause) => cause,
    };
    let has_panicked = state.panic.is_some();
    let row = state.panic.as_ref().and_then(|(_, row)| *row).map(|row| row as usize);
    let error = match (cause.downcast_ref::<Error>(), state.panic, cause.downcast_ref::<Trap>()) {
        (Some(error), ..) => error.clone(),
        (None, Some((message, _)), _) => Error::failed(format!("it {message}")),
        (None, None, Some(Trap::StackOverflow)) => {
            Error::failed("it overflowed its stack").help("look for a function that calls itself without end")
        }
        (None, None, Some(trap)) => Error::failed(format!("it stopped at a {trap}")),
        (None, None, None) => {
            Error::failed(format!("it broke the interface: {}", text::shortened(&format!("{cause:#}"), 400)))
        }
    };
    let last_words = state.effects.messages.iter().rev().take(3).rev().filter(|_| has_panicked);
    Err(Failed {
        error: last_words.fold(error, |error, message| error.note(format!("before that it said: {}", message.text))),
        row,
    })
}
