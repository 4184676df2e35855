//! `delete`, `undo` and `activate`.

use serde_json::json;

use super::Workspace;
use super::consent::{Consent, Effect};
use super::monitor::{message_lines, requests_table, sample_table};
use super::run::Threads;
use super::upkeep::with_runner;
use crate::check::Plan;
use crate::load::Undone;
use crate::model::Result;
use crate::model::text::{counted, grouped, listed};
use crate::report::Sample;
use crate::warehouse::{Request, Status};

#[derive(clap::Args)]
pub struct Delete {
    table: String,
    /// A SQL condition over its fields
    #[arg(long = "where", value_name = "SQL")]
    condition: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Undo {
    /// The request's number
    request: u64,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Activate {
    store: String,
    #[command(flatten)]
    threads: Threads,
}

pub fn delete(workspace: &Workspace<'_>, arguments: &Delete) -> Result<()> {
    let (plan, _) = workspace.plan(1)?;
    let table = plan.table(&arguments.table)?;
    arguments.consent.carry_out(workspace, &plan, |runner| {
        let request = runner.delete(table, &arguments.condition)?;
        let (rows, sample) = (request.rows, Sample::of(&request, runner.warehouse, 10)?);
        let text = format!("delete {} of {} from `{}`\n", grouped(rows.deleted), counted(rows.read, "row"), table.name);
        Ok(Effect {
            text: text + &details(&plan, &request, &sample),
            is_nothing: rows.deleted == 0,
            json: json!({ "requests": [request], "sample": sample }),
        })
    })
}

pub fn undo(workspace: &Workspace<'_>, arguments: &Undo) -> Result<()> {
    let (plan, _) = workspace.plan(1)?;
    arguments.consent.carry_out(workspace, &plan, |runner| {
        let (all, mut text) = (runner.undo(arguments.request)?, String::new());
        for Undone { request, undone } in &all {
            let (rows, name) = (request.rows, &request.target);
            let [inserted, updated, deleted] = [rows.inserted, rows.updated, rows.deleted].map(grouped);
            text += &format!("undo {} into `{name}`\n\n{}\n", counted(undone.len() as u64, "request"), requests_table(undone));
            text += &match undone[0].status {
                Status::Queued => "they are dropped from the queue, and nobody has seen their rows\n".into(),
                _ => format!("`{name}` goes back to before request {}: {inserted} inserted, {updated} updated, {deleted} deleted\n", undone[0].id),
            };
            text += &(details(&plan, request, &Sample::of(request, runner.warehouse, 3)?) + "\n");
        }
        let requests: Vec<_> = all.iter().map(|undone| &undone.request).collect();
        let undone: Vec<_> = all.iter().flat_map(|undone| &undone.undone).collect();
        Ok(Effect { json: json!({ "requests": requests, "undone": undone }), text: text.trim_end().into(), is_nothing: false })
    })
}

fn details(plan: &Plan, request: &Request, sample: &Sample) -> String {
    let mut reached = vec![&request.target];
    for load in plan.loads.iter().filter(|load| load.follows_changes() && request.rows.changes() > 0) {
        if load.upstream().any(|table| reached.contains(&&table.name)) && !reached.contains(&&load.target.name) {
            reached.push(&load.target.name);
        }
    }
    let followers = if reached.len() > 1 { format!("this reaches {}\n", listed(&reached[1..])) } else { String::new() };
    sample_table(sample) + &followers + &message_lines(request).concat()
}

pub fn activate(workspace: &Workspace<'_>, arguments: &Activate) -> Result<()> {
    let (plan, _) = workspace.plan(1)?;
    let store = plan.store(&arguments.store)?;
    let requests =
        Vec::from_iter(with_runner(&plan, &workspace.write()?, &arguments.threads, |runner| runner.activate(store))?);
    let text = || {
        if requests.is_empty() {
            "no request waits".into()
        } else {
            requests_table(&requests) + "\nthe next run carries the changes on"
        }
    };
    workspace.output.result(|| json!({ "requests": requests, "errors": [] }), text);
    Ok(())
}
