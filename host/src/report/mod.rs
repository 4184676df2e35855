//! What the monitor shows, and the page that shows all of it.

mod graph;
mod overview;
mod sample;

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::json;

pub use overview::{Overview, TableStatus, table_status};
pub use sample::Sample;

use self::graph::{Graph, State};
use crate::load::Runner;
use crate::model::{Error, Result, text};

/// How many of the rows in each error stack are shown.
const ERRORS: usize = 50;
/// How many of each kind of change are shown for a request.
const SAMPLES: usize = 3;

/// One HTML page with the `last` requests and chain runs. It has no script, and asks for nothing else.
pub fn page(runner: &Runner<'_>, last: u32) -> Result<String> {
    let (Runner { plan, warehouse, .. }, overview) = (*runner, Overview::of(runner)?);
    let requests = warehouse.requests(last)?;
    let samples = requests.iter().map(|request| Sample::of(request, warehouse, SAMPLES)).collect::<Result<Vec<_>>>()?;
    let mut waiting = Vec::new();
    for load in &plan.loads {
        let rows = warehouse.stack(load.id())?.into_iter().take(ERRORS);
        waiting.extend(
            rows.map(|row| json!({ "load": load.name, "id": row.id, "request": row.request, "fault": row.fault })),
        );
    }
    let loads =
        overview.loads.iter().map(|load| json!({ "load": load, "state": State::of(load), "remarks": load.remarks() }));
    let context = json!({
        "project": plan.root.file_name().unwrap_or_default().to_string_lossy(),
        "now": text::moment(runner.options.now()),
        "graph": Graph::of(plan, &overview),
        "loads": loads.collect::<Vec<_>>(),
        "tables": overview.tables,
        "waiting": waiting,
        "all_waiting": overview.loads.iter().map(|load| load.errors).sum::<u64>(),
        "requests": requests,
        "samples": samples,
        "runs": warehouse.chain_runs(None, last)?,
    });

    let mut templates = Environment::new();
    templates.add_filter("grouped", text::grouped);
    templates.add_filter("counted", text::counted);
    templates.add_filter("size", text::size);
    templates.add_filter("seconds", text::seconds);
    templates.add_global("style", minijinja::Value::from_safe_string(include_str!("page.css").into()));
    // By its name, all that goes into it is escaped.
    templates.render_named_str("page.html", include_str!("page.html"), Serde(context)).map_err(Error::bug)
}
