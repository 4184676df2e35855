//! `monitor`.

use std::fmt::Write;

use serde_json::json;

use super::Workspace;
use super::output::table;
use crate::model::text::{grouped, printable};
use crate::model::{Counts, Error, Result};
use crate::warehouse::{Level, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's number
    request: Option<u64>,
    /// How many requests to list
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "request")]
    last: u32,
}

pub fn monitor(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<()> {
    workspace.require_project()?;
    let warehouse = workspace.read()?;
    let Some(id) = arguments.request else {
        let requests = warehouse.requests(arguments.last)?;
        let text = || if requests.is_empty() { "no requests yet".into() } else { requests_table(&requests) };
        workspace.output.result(|| json!({ "requests": requests }), text);
        return Ok(());
    };
    let unknown = || Error::invalid(format!("there is no request {id}")).help("`afterimage monitor` lists the latest");
    let request = warehouse.request(id)?.ok_or_else(unknown)?;
    workspace.output.result(|| json!(request), || details(&request));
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

pub fn seconds(seconds: f64) -> String {
    format!("{seconds:.3} s")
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
    let word = |level| if level == Level::Warning { "warning" } else { "info" };
    let mut lines: Vec<String> =
        request.messages.iter().map(|message| format!("{}: {message}", word(message.level))).collect();
    if let Some(error) = &request.error {
        lines.push(format!("{}: {error}", request.status.word()));
        lines.extend(
            error
                .rows
                .iter()
                .map(ToString::to_string)
                .chain(error.notes.clone())
                .chain(error.help.clone())
                .map(|line| format!("  {line}")),
        );
    }
    lines.iter().fold(text, |text, line| text + "\n" + &printable(line))
}
