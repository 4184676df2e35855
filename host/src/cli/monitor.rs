//! `monitor`.

use std::fmt::Write;

use serde_json::json;

use super::Workspace;
use super::output::{aligned, table};
use crate::model::text::{grouped, printable, seconds, shortened};
use crate::model::{Counts, Error, Result};
use crate::report::Sample;
use crate::warehouse::{ChainRun, Level, Request, Status, StepRun, StepStatus};

#[derive(clap::Args)]
pub struct Arguments {
    /// A request's number, or a chain for its last run
    #[arg(value_name = "REQUEST|CHAIN")]
    request: Option<String>,
    /// How many requests to list
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "request")]
    last: u32,
}

pub fn monitor(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<()> {
    workspace.require_project()?;
    let warehouse = workspace.read()?;
    let Some(name) = &arguments.request else {
        let (requests, runs) =
            (warehouse.requests(arguments.last)?, warehouse.chain_runs(None, arguments.last.min(5))?);
        let row = |run: &ChainRun| {
            [run.id.to_string(), run.chain.clone(), run.status.word(), run.started.clone(), seconds(run.seconds)]
        };
        let text = || {
            let requests = if requests.is_empty() { "no requests yet\n".into() } else { requests_table(&requests) };
            if runs.is_empty() {
                requests
            } else {
                requests + "\n" + &table(&[">run", "chain", "status", "started", ">time"], runs.iter().map(row))
            }
        };
        workspace.output.result(|| json!({ "requests": requests, "chains": runs }), text);
        return Ok(());
    };
    let unknown =
        |what: &str| Error::invalid(format!("there is no {what} {name}")).help("`afterimage monitor` lists the latest");
    let Ok(id) = name.parse() else {
        let run = warehouse.chain_runs(Some(name), 1)?.pop().ok_or_else(|| unknown("run of a chain called"))?;
        let errors = run.steps.iter().flat_map(|step| &step.errors).flat_map(error_lines);
        workspace
            .output
            .result(|| json!(run), || errors.fold(chain_table(&run), |text, line| text + "\n" + &printable(&line)));
        return Ok(());
    };
    let request = warehouse.request(id)?.ok_or_else(|| unknown("request"))?;
    let sample = if workspace.output.is_json { Sample::default() } else { Sample::of(&request, &warehouse, 3)? };
    workspace
        .output
        .result(|| json!(request), || details(&request).trim_end().to_owned() + "\n" + &sample_table(&sample));
    Ok(())
}

pub fn requests_table(requests: &[Request]) -> String {
    let any_rejected = requests.iter().any(|request| request.rows.rejected > 0);
    let mut headings = vec![">request", "load", "from", "to", "status", ">read", ">filtered"];
    headings.extend(any_rejected.then_some(">rejected"));
    headings.extend([">inserted", ">updated", ">deleted", ">unchanged"]);
    let row = |request: &Request| {
        let Counts { read, filtered, rejected, inserted, updated, deleted, unchanged } = request.rows;
        let names = [
            request.id.to_string(),
            request.load.clone(),
            request.from.clone(),
            request.target.clone(),
            request.status.word().into(),
        ];
        let source = [read, filtered].into_iter().chain(any_rejected.then_some(rejected));
        names.into_iter().chain(source.chain([inserted, updated, deleted, unchanged]).map(grouped))
    };
    table(&headings, requests.iter().map(row))
}

pub fn chain_table(run: &ChainRun) -> String {
    let row = |step: &StepRun| {
        let status = step.done_in.map_or(step.status.word(), |run| format!("{} in run {run}", step.status.word()));
        let requests = match step.requests.as_slice() {
            [first, _, _, .., last] => format!("{first}, …, {last}"),
            few => few.iter().map(u64::to_string).collect::<Vec<_>>().join(", "),
        };
        [step.name.clone(), shortened(&step.does, 60), status, requests]
    };
    let advice = if matches!(run.status, StepStatus::Ok | StepStatus::Running) {
        String::new()
    } else {
        format!("; go on with `afterimage run {} --resume`", run.chain)
    };
    format!(
        "{}\nrun {} of the chain `{}`: {}{advice}\n",
        table(&["step", "does", "status", "requests"], run.steps.iter().map(row)),
        run.id,
        run.chain,
        run.status.word()
    )
}

/// Each changed value as `old → new`.
pub fn sample_table(Sample { fields, rows }: &Sample) -> String {
    let lines = rows.iter().map(|row| {
        let (word, cells) = match (&row.old, &row.new) {
            (Some(old), Some(new)) => (
                "updated",
                old.iter()
                    .zip(new)
                    .map(|(old, new)| if old == new { new.clone() } else { format!("{old} → {new}") })
                    .collect(),
            ),
            (Some(old), None) => ("deleted", old.clone()),
            (None, new) => ("inserted", new.clone().unwrap_or_default()),
        };
        std::iter::once(word.to_owned()).chain(cells.into_iter().map(|cell: String| shortened(&cell, 60)))
    });
    let headings = std::iter::once("such as").chain(fields.iter().map(String::as_str)).map(|heading| (heading, false));
    if rows.is_empty() { String::new() } else { format!("\n{}\n", aligned(&headings.collect::<Vec<_>>(), lines)) }
}

/// Each with its line end.
pub fn message_lines(request: &Request) -> Vec<String> {
    let word = |level| if level == Level::Warning { "warning" } else { "info" };
    let messages = request.messages.iter().map(|message| format!("{}: {message}", word(message.level)));
    messages.chain(request.error.iter().flat_map(error_lines)).map(|line| printable(&line) + "\n").collect()
}

fn error_lines(error: &Error) -> impl Iterator<Item = String> {
    let more = error.rows.iter().map(ToString::to_string).chain(error.notes.clone()).chain(error.help.clone());
    std::iter::once(format!("{}: {error}", Status::of(Some(error)).word())).chain(more.map(|line| format!("  {line}")))
}

fn details(request: &Request) -> String {
    let Request { id, load, target, from, started, .. } = request;
    let [read, filtered, rejected, inserted, updated, deleted, unchanged] = {
        let Counts { read, filtered, rejected, inserted, updated, deleted, unchanged } = request.rows;
        [read, filtered, rejected, inserted, updated, deleted, unchanged].map(grouped)
    };
    let mut text = format!(
        "request {id}: {}\nload     {load}, from {} to {target}\nstarted  {started}, took {}\n\
         source   {read} read, {filtered} filtered, {rejected} rejected\n\
         target   {inserted} inserted, {updated} updated, {deleted} deleted, {unchanged} unchanged\n",
        request.status.word(),
        printable(from),
        seconds(request.seconds),
    );
    request.release.iter().for_each(|release| _ = writeln!(text, "release  {}", printable(release)));
    request.plugins.iter().for_each(|(name, hash)| _ = writeln!(text, "plugin   {name} {hash}"));
    if !request.steps.is_empty() {
        let rows = request.steps.iter().map(|step| {
            let counts = [step.rows_in, step.changed, step.added, step.skipped, step.rejected].map(grouped);
            [step.phase.clone(), step.step.clone()].into_iter().chain(counts).chain([seconds(step.seconds)])
        });
        _ = write!(
            text,
            "\n{}",
            table(&["phase", "step", ">rows in", ">changed", ">added", ">skipped", ">rejected", ">time"], rows)
        );
    }
    text + "\n" + &message_lines(request).concat()
}
