//! Where each table, load and chain stands.

use serde::Serialize;

use crate::check::LoadPlan;
use crate::load::{self, Pending, Reason, Runner};
use crate::model::text::counted;
use crate::model::{Result, Table, TableKind};
use crate::warehouse::{ChainRun, Partitioner, State, Status, Warehouse};

#[derive(Serialize)]
pub struct Overview<'a> {
    pub tables: Vec<TableStatus<'a>>,
    pub loads: Vec<LoadStatus<'a>>,
    pub chains: Vec<ChainStatus<'a>>,
}

#[derive(Serialize)]
pub struct TableStatus<'a> {
    pub name: &'a str,
    pub kind: TableKind,
    pub rows: u64,
    /// The request that last changed it.
    pub changed_by: Option<u64>,
    /// Those that its rows lie in.
    pub files: usize,
    /// With its old versions.
    pub bytes: u64,
    pub partitions: Vec<PartitionStatus>,
    /// The requests that wait for activation.
    pub queue: Vec<u64>,
}

#[derive(Serialize)]
pub struct PartitionStatus {
    /// `None` for the rows that the next run will move into their partitions.
    pub name: Option<String>,
    pub rows: u64,
}

#[derive(Serialize)]
pub struct LoadStatus<'a> {
    pub name: &'a str,
    pub from: &'a str,
    pub target: &'a str,
    pub mode: &'a str,
    pub last_request: Option<u64>,
    pub last_status: Option<Status>,
    pub last_started: Option<String>,
    /// What it would take up if it ran now.
    pub pending: Option<String>,
    /// The rows in its error stack.
    pub errors: u64,
    /// What keeps it from running, and the deliveries that are overdue.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct ChainStatus<'a> {
    pub name: &'a str,
    pub last_run: Option<ChainRun>,
}

impl<'a> Overview<'a> {
    pub fn of(runner: &Runner<'a>) -> Result<Self> {
        let Runner { plan, warehouse, .. } = *runner;
        let chain = |name: &'a str| Ok(ChainStatus { name, last_run: warehouse.chain_runs(Some(name), 1)?.pop() });
        Ok(Self {
            tables: plan.tables.iter().map(|table| table_status(table, warehouse)).collect::<Result<_>>()?,
            loads: plan.loads.iter().map(|load| load_status(runner, load)).collect::<Result<_>>()?,
            chains: plan.chains.iter().map(|plan| chain(&plan.name)).collect::<Result<_>>()?,
        })
    }
}

pub fn table_status<'a>(table: &'a Table, warehouse: &Warehouse) -> Result<TableStatus<'a>> {
    let (version, mut partitions) = (warehouse.current(table)?, Vec::new());
    if let Some(scheme) = Partitioner::of(table)? {
        let names = scheme.labels.iter().map(|label| Some(label.name.clone())).chain([None]);
        partitions.extend(names.map(|name| PartitionStatus { name, rows: 0 }));
        for file in &version.files {
            partitions[scheme.of_file(&file.data).unwrap_or(scheme.labels.len())].rows += file.live.len();
        }
        partitions.pop_if(|stale| stale.rows == 0);
    }
    Ok(TableStatus {
        name: &table.name,
        kind: table.kind,
        rows: version.len(),
        changed_by: Some(warehouse.version_number(&table.name)?).filter(|&request| request > 0),
        files: version.files.len(),
        bytes: warehouse.size(&table.name)?,
        partitions,
        queue: warehouse.queue(&table.name)?,
    })
}

fn load_status<'a>(runner: &Runner<'_>, load: &'a LoadPlan) -> Result<LoadStatus<'a>> {
    let Runner { plan, warehouse, options, .. } = *runner;
    let pending = match load::pending(plan, load, warehouse, options)? {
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
            let more = (due.len() > 1).then(|| format!(" and {}", counted(due.len() as u64 - 1, "more file")));
            format!("{}{state}{}", first.path, more.unwrap_or_default())
        }),
    };
    let overdue = if load.is_full { Vec::new() } else { runner.overdue(load)? };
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
        problems: runner.admit(load).err().into_iter().chain(overdue).map(|error| error.message.clone()).collect(),
    })
}

impl LoadStatus<'_> {
    /// All that wants attention, in words.
    pub fn remarks(&self) -> Vec<String> {
        let errors = (self.errors > 0).then(|| counted(self.errors, "row") + " in the error stack");
        self.pending.iter().cloned().chain(errors).chain(self.problems.iter().cloned()).collect()
    }
}
