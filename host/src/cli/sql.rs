//! `sql` and `export`.

use std::path::PathBuf;

use chrono::Utc;
use serde_json::json;

use super::Workspace;
use super::output::aligned;
use super::workspace::fixed_time;
use crate::export;
use crate::formats::{Export, Exported, each_row};
use crate::model::text::{counted, select_all};
use crate::model::{Error, Result};
use crate::sql::{self, Answer, Environment};

#[derive(clap::Args)]
pub struct Arguments {
    /// A query; NAME is a table or view, and changes.NAME a table's change log
    query: String,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub struct ToFile {
    /// A table, a view, changes.NAME, or a query
    #[arg(value_name = "NAME|QUERY")]
    what: String,
    /// Its extension says the format: csv, json or parquet
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
struct Reading {
    /// Read all tables as they were after this request
    #[arg(long, value_name = "REQUEST")]
    as_of: Option<u64>,
    /// In CSV, leave text that a spreadsheet would run as a formula as it is
    #[arg(long)]
    verbatim: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Reading {
    fn answer(&self, workspace: &Workspace<'_>, query: &str) -> Result<Answer> {
        let (project, warehouse) = (workspace.project()?, workspace.read()?);
        if let Some(id) = self.as_of.filter(|&id| warehouse.next_request().is_ok_and(|next| id >= next)) {
            return Err(
                Error::invalid(format!("there is no request {id}")).help("`afterimage monitor` lists the latest")
            );
        }
        let now = fixed_time()?.unwrap_or_else(Utc::now);
        let environment = Environment::after(&warehouse, self.as_of, now, &project.settings.fiscal_years)?;
        let tables: Vec<_> = project.tables.into_iter().map(|object| object.table).collect();
        let views: Vec<_> = project.views.into_iter().map(|view| view.value).collect();
        sql::query(query, &tables, &views, warehouse, &environment)
    }
}

pub fn sql(workspace: &Workspace<'_>, Arguments { query, format, reading }: &Arguments) -> Result<()> {
    let (answer, output) = (reading.answer(workspace, query)?, workspace.output);
    let (schema, mut rows) = (answer.schema(), Vec::<Vec<String>>::new());
    let format = match format {
        _ if output.is_json => Export::Json,
        Format::Json => Export::Json,
        Format::Csv => Export::Csv,
        Format::Table => {
            for batch in answer {
                each_row(&batch?, |cells| rows.push(cells.iter().map(|(text, _)| text.clone()).collect()))?;
            }
            let columns = schema.fields().iter().map(|field| (field.name().as_str(), field.data_type().is_numeric()));
            let count = counted(rows.len() as u64, "row");
            output.write(&format!("{}({count})\n", aligned(&columns.collect::<Vec<_>>(), rows)));
            return Ok(());
        }
    };
    let exported =
        format.write(schema, answer.map(|batch| Ok(batch?)), reading.verbatim, &mut |bytes| Ok(output.write(bytes)))?;
    warn_of_formulas(workspace, &exported);
    Ok(())
}

pub fn export(workspace: &Workspace<'_>, ToFile { what, file, reading }: &ToFile) -> Result<()> {
    let query = if what.trim().contains(char::is_whitespace) { what.clone() } else { select_all(what.trim()) };
    let answer = reading.answer(workspace, &query)?;
    workspace.stop_cleanly();
    let exported = export::to_file(answer, file, reading.verbatim)?;
    warn_of_formulas(workspace, &exported);
    let text = || format!("wrote {} to {}", counted(exported.rows, "row"), file.display());
    workspace.output.result(|| json!({ "file": file, "rows": exported.rows }), text);
    Ok(())
}

fn warn_of_formulas(workspace: &Workspace<'_>, exported: &Exported) {
    if exported.defused > 0 {
        let cells = counted(exported.defused, "cell");
        workspace
            .output
            .warning(&format!("{cells} that a spreadsheet would run got a leading '; `--verbatim` leaves them"));
    }
}
