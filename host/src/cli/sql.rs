//! `sql`.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::Utc;
use regex::Regex;
use serde_json::Value;

use super::output::aligned;
use super::workspace::fixed_time;
use super::{Output, Workspace};
use crate::model::text::counted;
use crate::model::{Error, Result};
use crate::sql::{self, Answer, Environment};

#[derive(clap::Args)]
pub struct Arguments {
    /// A query; NAME is a table or view, and changes.NAME a table's change log
    query: String,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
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

/// A value as text, or `None` for NULL.
type Row = Vec<Option<String>>;

pub fn sql(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<()> {
    let (project, warehouse, output) = (workspace.project()?, workspace.read()?, workspace.output);
    let (now, control) = (fixed_time()?.unwrap_or_else(Utc::now), Arc::new(warehouse.control()?));
    let environment = Environment {
        request: warehouse.next_request()? - 1,
        now,
        control,
        fiscal_years: project.settings.fiscal_years,
    };
    let tables: Vec<_> = project.tables.into_iter().map(|object| object.table).collect();
    let views: Vec<_> = project.views.into_iter().map(|view| view.value).collect();
    let answer = sql::query(&arguments.query, &tables, &views, warehouse, &environment)?;
    let fields = answer.schema().fields().clone();
    match arguments.format {
        _ if output.is_json => json(answer, &fields, output),
        Format::Json => json(answer, &fields, output),
        Format::Csv => csv(answer, &fields, arguments.verbatim, output),
        Format::Table => {
            let rows = answer.map(|batch| rows(&batch?)).collect::<Result<Vec<_>>>()?.concat();
            let columns: Vec<_> =
                fields.iter().map(|field| (field.name().as_str(), field.data_type().is_numeric())).collect();
            let count = counted(rows.len() as u64, "row");
            output.write(&format!(
                "{}({count})\n",
                aligned(&columns, rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default)))
            ));
            Ok(())
        }
    }
}

fn rows(batch: &RecordBatch) -> Result<Vec<Row>> {
    let mut rows = vec![Row::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        let (formatter, nulls) = (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
        for (at, row) in rows.iter_mut().enumerate() {
            let value =
                nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)).then(|| formatter.value(at).try_to_string());
            row.push(value.transpose().map_err(|cause| Error::failed(format!("a value cannot be shown: {cause}")))?);
        }
    }
    Ok(rows)
}

/// Writes each batch as it comes, the first one after `start`. Nothing is written if the query fails at once.
fn stream(
    answer: Answer,
    mut start: String,
    end: &str,
    output: &Output,
    mut add: impl FnMut(&mut String, Row),
) -> Result<()> {
    for batch in answer {
        rows(&batch?)?.into_iter().for_each(|row| add(&mut start, row));
        if !output.write(&std::mem::take(&mut start)) {
            return Ok(());
        }
    }
    output.write(&(start + end));
    Ok(())
}

fn json(answer: Answer, fields: &Fields, output: &Output) -> Result<()> {
    if let Some((_, twice)) =
        fields.iter().enumerate().find(|(at, field)| fields[..*at].iter().any(|other| other.name() == field.name()))
    {
        return Err(
            Error::invalid(format!("two columns are called `{}`", twice.name())).help("rename one of them with AS")
        );
    }
    let (names, mut separator): (Vec<String>, _) =
        (fields.iter().map(|field| Value::from(field.name().as_str()).to_string()).collect(), "");
    stream(answer, "[".into(), "]\n", output, |out, row| {
        out.push_str(std::mem::replace(&mut separator, ",\n"));
        for (at, value) in row.into_iter().enumerate() {
            let kind = fields[at].data_type();
            let is_bare = |text: &str| {
                kind.is_integer()
                    || *kind == DataType::Boolean
                    || (kind.is_floating() && text.parse().is_ok_and(f64::is_finite))
            };
            let value = value.map_or_else(
                || "null".into(),
                |text| if is_bare(&text) { text } else { Value::from(text).to_string() },
            );
            out.extend([if at == 0 { "{" } else { "," }, &names[at], ":", &value]);
        }
        out.push_str(if names.is_empty() { "{}" } else { "}" });
    })
}

fn csv(answer: Answer, fields: &Fields, verbatim: bool, output: &Output) -> Result<()> {
    /// After a sign, only a call or a link can do harm; phone numbers and the like stay as they are.
    static FORMULA: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)^\s*(=.|[-+@].*([[:alpha:]][\w.]*\s*\(|[|!]))").ok());
    let mut defused = 0;
    let mut add = |out: &mut String, row: Row| {
        let is_alone = row.len() == 1;
        for (at, mut cell) in row.into_iter().map(Option::unwrap_or_default).enumerate() {
            if !verbatim && FORMULA.as_ref().is_some_and(|formula| formula.is_match(&cell)) {
                cell.insert(0, '\'');
                defused += 1;
            }
            if cell.contains([',', '"', '\n', '\r']) || (is_alone && cell.is_empty()) {
                cell = format!("\"{}\"", cell.replace('"', "\"\""));
            }
            out.extend([if at == 0 { "" } else { "," }, &cell]);
        }
        out.push('\n');
    };
    let mut header = String::new();
    add(&mut header, fields.iter().map(|field| Some(field.name().clone())).collect());
    stream(answer, header, "", output, add)?;
    if defused > 0 {
        output.warning(&format!(
            "{} that a spreadsheet would run got a leading '; `--verbatim` leaves them",
            counted(defused, "cell")
        ));
    }
    Ok(())
}
