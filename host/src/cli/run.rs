//! `run` and `plan`.

use std::num::NonZero;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::monitor::{requests_table, seconds};
use super::workspace::fixed_time;
use super::{Workspace, plugin};
use crate::check::LoadPlan;
use crate::load::{Event, Options, Runner};
use crate::model::parallel::lock;
use crate::model::text::{counted, grouped, printable};
use crate::model::{Counts, Error, Result};
use crate::warehouse::{Level, Request, Status, Warehouse};

#[derive(clap::Args)]
pub struct Arguments {
    /// The loads to run; NAME+ adds the loads that follow from it
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Build the project's plugins first, which runs their build scripts outside the sandbox
    #[arg(long)]
    build: bool,
    /// Let every request pass the deletion guard
    #[arg(long)]
    allow_deletions: bool,
    /// The periods that the windows of this run speak for, whatever rows they have
    #[arg(long, value_name = "FIRST..LAST", value_parser = window, allow_hyphen_values = true)]
    window: Option<[String; 2]>,
    /// Let the files wait whose names have a later value in the field that orders them
    #[arg(long, value_name = "VALUE")]
    until: Option<String>,
    /// Mark what the sources hold now as fetched, and move nothing
    #[arg(long)]
    no_transfer: bool,
    #[command(flatten)]
    threads: Threads,
}

#[derive(clap::Args)]
pub struct Threads {
    /// How many threads work; by default one for each core
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    pub fn count(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get), usize::from)
    }
}

fn window(text: &str) -> Result<[String; 2], &'static str> {
    let ends = text.split_once("..").map(|(first, last)| [first.trim().to_owned(), last.trim().to_owned()]);
    ends.filter(|ends| !ends.contains(&String::new())).ok_or("give the first and the last period, as in 202612..202621")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Committed,
    Planned,
}

pub fn run(workspace: &Workspace<'_>, arguments: &Arguments, effect: Effect) -> Result<()> {
    let output = workspace.output;
    if arguments.build {
        plugin::build(workspace, &[])?;
    }
    let clock = Instant::now();
    let threads = arguments.threads.count();
    let options = Options {
        threads,
        allow_deletions: arguments.allow_deletions,
        now: fixed_time()?,
        window: arguments.window.clone(),
        until: arguments.until.clone(),
        no_transfer: arguments.no_transfer,
    };
    let (plan, warnings) = workspace.plan(threads)?;
    warnings.iter().for_each(|warning| output.problem(warning));
    let mut loads = plan.select(&arguments.names)?;
    options.check(&loads)?;
    if arguments.no_transfer {
        let reads_files = |load: &&LoadPlan| !load.is_full && load.from.table().is_none();
        if let Some(load) = loads.iter().find(|load| !reads_files(load) && arguments.names.contains(&load.name)) {
            return Err(Error::invalid(format!(
                "`--no-transfer` is for delta loads from files, which `{}` is not",
                load.name
            )));
        }
        loads.retain(reads_files);
    }
    let warehouse =
        if effect == Effect::Planned { Warehouse::scratch(&workspace.warehouse)? } else { workspace.write()? };

    let (requests, bar) = (Mutex::new(Vec::new()), progress_bar());
    let observer = |event: Event<'_>| match event {
        Event::Started { .. } | Event::Progress { .. } => show_progress(&bar, &event),
        Event::Refused(error) => bar.suspend(|| output.error(error)),
        Event::Finished(request) => {
            let of_request = format!("request {} ({})", request.id, request.load);
            for message in request.messages.iter().filter(|message| message.level == Level::Warning) {
                bar.suspend(|| output.warning(&format!("{of_request}: {message}")));
            }
            request.error.iter().for_each(|error| bar.suspend(|| output.error(&error.clone().within(&of_request))));
            lock(&requests).push(request.clone());
        }
    };
    Runner { plan: &plan, warehouse: &warehouse, options: &options, observer: &observer }.run(&loads);
    bar.finish_and_clear();

    let (requests, errors) = (lock(&requests), output.errors());
    output.result(
        || json!({ "requests": *requests, "errors": errors }),
        || match requests.as_slice() {
            [] if errors.is_empty() => "nothing to do".into(),
            [] => "nothing was loaded".into(),
            requests => format!("{}\n{}", requests_table(requests), tally(requests, effect, clock.elapsed())),
        },
    );
    Ok(())
}

/// Drawn only if standard error is a terminal.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(1).with_style(style)
}

pub fn show_progress(bar: &ProgressBar, event: &Event<'_>) {
    match *event {
        Event::Started { load, from } => {
            bar.set_position(0);
            bar.set_message(printable(&format!("{load}: {from}")));
        }
        Event::Progress { done, total } => bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        }),
        Event::Finished(_) | Event::Refused(_) => {}
    }
}

fn tally(requests: &[Request], effect: Effect, elapsed: Duration) -> String {
    let mut rows = Counts::default();
    requests.iter().for_each(|request| rows += request.rows);
    let with_status = |status: Status| {
        let count = requests.iter().filter(|request| request.status == status).count() as u64;
        if count == 0 { String::new() } else { format!(", {} {}", grouped(count), status.word()) }
    };
    let (inserted, updated, deleted) = (grouped(rows.inserted), grouped(rows.updated), grouped(rows.deleted));
    format!(
        "{}{}{}: {} read; {inserted} inserted, {updated} updated, {deleted} deleted; {}{}",
        counted(requests.len() as u64, "request"),
        with_status(Status::Failed),
        with_status(Status::Held),
        counted(rows.read, "row"),
        seconds(elapsed.as_secs_f64()),
        if effect == Effect::Planned { "\nthis was a plan: nothing has changed" } else { "" },
    )
}
