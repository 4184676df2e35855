//! `status`.

use serde::Serialize;
use serde_json::json;

use super::Workspace;
use super::output::table;
use super::workspace::fixed_time;
use crate::check::{LoadPlan, Plan};
use crate::load::{self, Options, Pending, Reason};
use crate::model::text::{counted, grouped};
use crate::model::{Result, Table, TableKind};
use crate::warehouse::{State, Status, Warehouse};

#[derive(Serialize)]
struct TableStatus<'a> {
    name: &'a str,
    kind: TableKind,
    rows: u64,
    /// The request that last changed it.
    changed_by: Option<u64>,
}

#[derive(Serialize)]
struct LoadStatus<'a> {
    name: &'a str,
    from: &'a str,
    target: &'a str,
    mode: &'a str,
    last_request: Option<u64>,
    last_status: Option<Status>,
    last_started: Option<String>,
    /// What it would take up if it ran now.
    pending: Option<String>,
    /// The rows in its error stack.
    errors: u64,
}

pub fn status(workspace: &Workspace<'_>) -> Result<()> {
    let ((plan, _), warehouse) = (workspace.plan(1)?, workspace.read()?);
    let tables = plan.tables.iter().map(|table| table_status(table, &warehouse)).collect::<Result<Vec<_>>>()?;
    let loads = plan.loads.iter().map(|load| load_status(&plan, load, &warehouse)).collect::<Result<Vec<_>>>()?;
    let number = |request: Option<u64>| request.map(|request| request.to_string()).unwrap_or_default();
    let text = || {
        let tables = tables
            .iter()
            .map(|table| [table.name.into(), table.kind.to_string(), grouped(table.rows), number(table.changed_by)]);
        let loads = loads.iter().map(|load| {
            let names = [load.name, load.mode, load.from, load.target].map(String::from);
            let status = load.last_status.map(Status::word).unwrap_or_default().into();
            names.into_iter().chain([
                number(load.last_request),
                status,
                load.last_started.clone().unwrap_or_default(),
                load.pending
                    .iter()
                    .cloned()
                    .chain((load.errors > 0).then(|| counted(load.errors, "row") + " in the error stack"))
                    .collect::<Vec<_>>()
                    .join("; "),
            ])
        });
        let load_headings = ["load", "mode", "from", "to", ">last request", "status", "started", "pending"];
        table(&["table", "kind", ">rows", ">changed by request"], tables) + "\n" + &table(&load_headings, loads)
    };
    workspace.output.result(|| json!({ "tables": tables, "loads": loads }), text);
    Ok(())
}

fn table_status<'a>(table: &'a Table, warehouse: &Warehouse) -> Result<TableStatus<'a>> {
    let changed_by = Some(warehouse.version_number(&table.name)?).filter(|&request| request > 0);
    Ok(TableStatus { name: &table.name, kind: table.kind, rows: warehouse.current(table)?.len(), changed_by })
}

fn load_status<'a>(plan: &Plan, load: &'a LoadPlan, warehouse: &Warehouse) -> Result<LoadStatus<'a>> {
    let pending = match load::pending(plan, load, warehouse, &Options { now: fixed_time()?, ..Options::default() })? {
        Pending::Nothing => None,
        Pending::Table(Reason::Changes { lookups: true, .. }) => Some("changes of a table that it looks up".into()),
        Pending::Table(reason) => Some(
            reason
                .to_reconcile()
                .map_or_else(|| format!("changes of {}", load.from.name()), |why| format!("all rows: {why}")),
        ),
        Pending::Deliveries(due) => due.first().map(|first| {
            let state =
                if first.state == State::Pending { String::new() } else { format!(" ({})", first.state.word()) };
            let more = if due.len() > 1 {
                format!(" and {}", counted(due.len() as u64 - 1, "more file"))
            } else {
                String::new()
            };
            format!("{}{state}{more}", first.path)
        }),
    };
    let last = warehouse.last_request(load.id())?;
    Ok(LoadStatus {
        name: &load.name,
        from: load.from.name(),
        target: &load.target.name,
        mode: if load.is_full { "full" } else { "delta" },
        last_request: last.as_ref().map(|request| request.id),
        last_status: last.as_ref().map(|request| request.status),
        last_started: last.map(|request| request.started),
        pending,
        errors: warehouse.stack_size(load.id())?,
    })
}
