//! `compact` and `backup`.

use std::path::PathBuf;

use chrono::TimeDelta;
use serde_json::json;

use super::Workspace;
use super::output::table;
use super::run::Threads;
use super::upkeep::with_runner;
use crate::model::text::{grouped, size};
use crate::model::{Error, Result};
use crate::report::{TableStatus, table_status};
use crate::warehouse::{Effort, Warehouse};

#[derive(clap::Args)]
pub struct Compact {
    /// The tables to compact; by default all
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Give up the versions and change logs that are older, whatever `retention` says
    #[arg(long, value_name = "TIME", value_parser = retention)]
    retain: Option<TimeDelta>,
    #[command(flatten)]
    threads: Threads,
}

#[derive(clap::Args)]
pub struct Backup {
    /// A folder that does not exist yet
    folder: PathBuf,
}

fn retention(text: &str) -> Result<TimeDelta, &'static str> {
    crate::project::retention(text)
        .ok()
        .flatten()
        .ok_or("write it as in \"30 days\", or \"0\" to keep only what is needed")
}

pub fn compact(workspace: &Workspace<'_>, arguments: &Compact) -> Result<()> {
    let ((plan, _), output) = (workspace.plan(1)?, workspace.output);
    workspace.require_warehouse()?;
    let (tables, warehouse, mut states) = (plan.tables_named(&arguments.tables)?, workspace.write()?, Vec::new());
    warehouse.remove_garbage()?;
    for table in tables {
        let before = table_status(table, &warehouse)?;
        let tidied = with_runner(&plan, &warehouse, &arguments.threads, |runner| {
            runner.tidy(table, Effort::Full, arguments.retain)
        });
        tidied.or_else(|error: Error| crate::model::stop::check().map(|()| output.error(&error)))?;
        states.push((before, table_status(table, &warehouse)?, warehouse.oldest(&table.name)?));
    }
    let json = |(before, after, oldest): &(TableStatus<'_>, TableStatus<'_>, u64)| json!({ "name": after.name, "files_before": before.files, "files": after.files, "bytes_before": before.bytes, "bytes": after.bytes, "oldest": oldest });
    let row = |(before, after, oldest): &(TableStatus<'_>, TableStatus<'_>, u64)| {
        let kept = if *oldest == 0 { "all".into() } else { format!("from request {oldest} on") };
        [
            after.name.into(),
            grouped(before.files as u64),
            grouped(after.files as u64),
            size(before.bytes),
            size(after.bytes),
            kept,
        ]
    };
    output.result(
        || json!({ "tables": states.iter().map(json).collect::<Vec<_>>(), "errors": output.errors() }),
        || {
            table(
                &["table", ">files before", ">after", ">size before", ">after", "versions kept"],
                states.iter().map(row),
            )
        },
    );
    Ok(())
}

pub fn backup(workspace: &Workspace<'_>, Backup { folder }: &Backup) -> Result<()> {
    workspace.stop_cleanly();
    let request = Warehouse::back_up(&workspace.warehouse, folder)?;
    workspace.output.result(
        || json!({ "folder": folder, "request": request }),
        || format!("copied the warehouse, as of request {request}, to {}", folder.display()),
    );
    Ok(())
}
