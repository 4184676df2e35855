//! `errors`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::monitor::requests_table;
use super::output::table;
use super::run::Threads;
use super::upkeep::with_runner;
use super::{Workspace, corrections};
use crate::check::{From, LoadPlan, Plan};
use crate::model::text::{counted, listed, shortened};
use crate::model::{Error, IoContext, Result};
use crate::warehouse::{Level, StackChange, Stacked, Warehouse};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the rows that wait, and why
    List { load: Option<String> },
    /// Write a load's waiting rows as CSV, to be corrected and replayed
    Export {
        /// By default the one load that has any
        load: Option<String>,
        /// By default standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Try the waiting rows again: as they are, or as corrected in an export
    Replay {
        /// A load or a corrected export; by default all loads
        #[arg(value_name = "LOAD|FILE")]
        what: Option<String>,
        #[command(flatten)]
        threads: Threads,
    },
    /// Give up on waiting rows
    Discard {
        /// Their numbers in `errors list`, or a load for all of its rows
        #[arg(value_name = "NUMBER|LOAD", required = true)]
        what: Vec<String>,
    },
}

type Stacks<'a> = Vec<(&'a LoadPlan, Vec<Stacked>)>;

pub fn errors(workspace: &Workspace<'_>, command: &Command) -> Result<()> {
    let (plan, _) = workspace.plan(if let Command::Replay { threads, .. } = command { threads.count() } else { 1 })?;
    match command {
        Command::List { load } => list(workspace, &stacks(&plan, &workspace.read()?, load.as_deref())?),
        Command::Export { load, output } => {
            export(workspace, &stacks(&plan, &workspace.read()?, load.as_deref())?, output.as_deref())?
        }
        Command::Replay { what, threads } => replay(workspace, &plan, what.as_deref(), threads)?,
        Command::Discard { what } => discard(workspace, &plan, what)?,
    }
    Ok(())
}

/// Those that are not empty.
fn stacks<'a>(plan: &'a Plan, warehouse: &Warehouse, name: Option<&str>) -> Result<Stacks<'a>> {
    if let Some(name) = name.filter(|name| plan.loads.iter().all(|load| load.name != *name)) {
        return Err(Error::unknown("load", name, plan.loads.iter().map(|load| &load.name)));
    }
    let loads = plan.loads.iter().filter(|load| name.is_none_or(|name| load.name == name));
    let mut stacks: Stacks<'_> = loads.map(|load| Ok((load, warehouse.stack(load.id())?))).collect::<Result<_>>()?;
    stacks.retain(|(_, rows)| !rows.is_empty());
    Ok(stacks)
}

fn require_deliveries(load: &LoadPlan) -> Result<()> {
    let From::Table(table) = &load.from else { return Ok(()) };
    Err(Error::invalid(format!("the errors of `{}` are rows of `{}`", load.name, table.name))
        .help("correct them there, or what they look up, or the rule: a run then tries them again by itself"))
}

fn list(workspace: &Workspace<'_>, stacks: &Stacks<'_>) {
    let rows = || stacks.iter().flat_map(|(load, rows)| rows.iter().map(|row| (&load.name, row)));
    let json = |(load, row): (&String, &Stacked)| {
        let values: serde_json::Map<_, _> = row.texts.iter().map(|(name, text)| (name.clone(), json!(text))).collect();
        json!({ "id": row.id, "load": load, "request": row.request, "fault": row.fault, "row": values })
    };
    let line = |(load, row): (&String, &Stacked)| {
        [row.id.to_string(), load.clone(), row.request.to_string(), shortened(&row.fault.to_string(), 300)]
    };
    workspace.output.result(
        || json!({ "rows": rows().map(json).collect::<Vec<_>>() }),
        || {
            if stacks.is_empty() {
                "no rows wait".into()
            } else {
                table(&[">number", "load", ">request", "why it waits"], rows().map(line))
            }
        },
    );
}

fn export(workspace: &Workspace<'_>, stacks: &Stacks<'_>, path: Option<&Path>) -> Result<()> {
    let (load, rows) = match stacks.as_slice() {
        [only] => only,
        [] => return Err(Error::invalid("no rows wait")),
        _ => {
            return Err(Error::invalid(format!("rows of {} wait", listed(stacks.iter().map(|(load, _)| &load.name))))
                .help("name one of these loads"));
        }
    };
    let (text, output) = (corrections::write(rows, &load.pipeline.all_input_fields()), workspace.output);
    let Some(path) = path else {
        output.result(|| json!({ "load": load.name, "csv": text }), || text.clone());
        return Ok(());
    };
    // Corrections that have not been replayed must not be lost.
    let written =
        std::fs::File::create_new(path).and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written
        .doing("create", path)
        .map_err(|error| error.help("name a new file: an old export may have corrections in it"))?;
    let done = format!(
        "wrote {}; correct them, and run `afterimage errors replay {}`",
        counted(rows.len() as u64, "row"),
        path.display()
    );
    output.result(|| json!({ "load": load.name, "file": path, "rows": rows.len() }), || done);
    Ok(())
}

fn replay(workspace: &Workspace<'_>, plan: &Plan, what: Option<&str>, threads: &Threads) -> Result<()> {
    let (warehouse, output) = (workspace.write()?, workspace.output);
    let file = what.filter(|what| {
        what.contains(['.', '/']) || (plan.loads.iter().all(|load| load.name != *what) && Path::new(what).is_file())
    });
    let mut stacks = stacks(plan, &warehouse, what.filter(|_| file.is_none()))?;
    if let Some(file) = file.map(|file| workspace.name_of(Path::new(file))).transpose()? {
        let ids = corrections::numbers(&plan.root, &file)?;
        stacks.retain(|(_, rows)| rows.iter().any(|row| ids.contains(&row.id)));
        let Some((_, rows)) = stacks.first_mut() else {
            return Err(Error::failed(format!("none of the rows in {file} waits any more")));
        };
        corrections::apply(&plan.root, &file, rows)?;
    }
    stacks.retain(|(load, _)| what.is_some() || !matches!(load.from, From::Table(_)));
    let mut requests = Vec::new();
    for (load, rows) in &stacks {
        match require_deliveries(load)
            .and_then(|()| with_runner(plan, &warehouse, threads, |runner| runner.repair(load, rows)))
        {
            Ok(made) => requests.extend(made),
            Err(error) => output.error(&error.within(format!("nothing of `{}` is replayed", load.name))),
        }
    }
    let warnings =
        requests.iter().flat_map(|request| &request.messages).filter(|message| message.level == Level::Warning);
    warnings.for_each(|message| output.warning(&message.to_string()));
    let text = || {
        if requests.is_empty() {
            "nothing was replayed".into()
        } else {
            requests_table(&requests) + "\nthe next run carries any changes on"
        }
    };
    output.result(|| json!({ "requests": requests, "errors": output.errors() }), text);
    Ok(())
}

fn discard(workspace: &Workspace<'_>, plan: &Plan, what: &[String]) -> Result<()> {
    let warehouse = workspace.write()?;
    let mut stacks = stacks(plan, &warehouse, None)?;
    let is_meant = |word: &String, load: &LoadPlan, row: &Stacked| *word == load.name || word.parse() == Ok(row.id);
    if let Some(word) =
        what.iter().find(|word| !stacks.iter().any(|(load, rows)| rows.iter().any(|row| is_meant(word, load, row))))
    {
        return Err(Error::invalid(format!("no row of that number or load waits: {word}"))
            .help("`afterimage errors list` shows those that do"));
    }
    for (load, rows) in &mut stacks {
        let mut goes: Vec<bool> = rows.iter().map(|row| what.iter().any(|word| is_meant(word, load, row))).collect();
        // Half a pair would take a value out of a sum for good, or put it in twice.
        for at in (1..rows.len()).filter(|&at| rows[at].is_second_half) {
            let both = goes[at - 1] || goes[at];
            goes[at - 1..=at].fill(both);
        }
        let mut goes = goes.into_iter();
        rows.retain(|_| goes.next() == Some(true));
    }
    warehouse.atomically(|| {
        stacks.iter().filter(|(_, rows)| !rows.is_empty()).try_for_each(|(load, rows)| {
            require_deliveries(load)?;
            warehouse.change_stack(
                load.id(),
                &StackChange { removed: rows.iter().map(|row| row.id).collect(), ..StackChange::default() },
            )
        })
    })?;
    let count = stacks.iter().map(|(_, rows)| rows.len() as u64).sum();
    let text =
        || format!("discarded {}; `afterimage errors replay` loads any that waited behind", counted(count, "row"));
    workspace.output.result(|| json!({ "discarded": count }), text);
    Ok(())
}
