//! `init`.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Workspace;
use super::run::Threads;
use crate::formats::Dialect;
use crate::infer::{self, Sample};
use crate::model::text::{counted, listed};
use crate::model::{Error, IoContext, Result};
use crate::project::MAIN_FILE;

#[derive(clap::Args)]
pub struct Arguments {
    /// A sample: delimited or fixed-width text, a SAP list, xlsx or Parquet
    file: Option<PathBuf>,
    /// The key's columns, in place of the proposed ones
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "file")]
    key: Vec<String>,
    /// The file's encoding, if it is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "NAME", requires = "file")]
    encoding: Option<String>,
    /// The decimal mark, if the file's numbers do not tell
    #[arg(long, value_name = "MARK", requires = "file")]
    decimal: Option<String>,
    /// The line of the header, or 0 if there is none
    #[arg(long, value_name = "LINE", requires = "file")]
    header: Option<u64>,
    /// Quotes are just characters, as in SAP's lists
    #[arg(long, requires = "file")]
    no_quotes: bool,
    /// The sheet, if it is not the first with rows
    #[arg(long, value_name = "NAME", requires = "file")]
    sheet: Option<String>,
    #[command(flatten)]
    threads: Threads,
}

pub fn init(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<()> {
    let (path, output) = (workspace.root.join(MAIN_FILE), workspace.output);
    if path.exists() {
        return Err(Error::invalid(format!("{} already has a project", workspace.root.display()))
            .help("name a new folder with `-C DIR`"));
    }
    let write = |text: &str| {
        std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).doing("create", &path)
    };
    let Some(file) = arguments.file.as_deref().map(|file| workspace.name_of(file)).transpose()? else {
        write(infer::EMPTY)?;
        output.result(|| json!({ "project": path }), || format!("wrote {MAIN_FILE}; describe your files in it"));
        return Ok(());
    };
    let (sample, name) = (sample(workspace, &file, arguments)?, table_name(&file));
    write(&infer::write(&sample, &name, &file))?;
    sample.doubts.iter().for_each(|doubt| output.warning(doubt));
    let key: Vec<&str> = sample.key.iter().map(|&at| sample.columns[at].field.name.as_str()).collect();
    let table = match key.as_slice() {
        [] => format!("no key tells them apart, so they go to the journal `{name}`"),
        key => format!("they go to the store `{name}`, with the key {}", listed(key)),
    };
    let (rows, fields) = (counted(sample.rows, "row"), counted(sample.columns.len() as u64, "field"));
    output.result(
        || json!({ "project": path, "table": name, "key": key, "rows": sample.rows, "warnings": sample.doubts }),
        || format!("wrote {MAIN_FILE}: {rows} of {fields}; {table}\nlook it over, then load with `afterimage run`"),
    );
    Ok(())
}

fn sample(workspace: &Workspace<'_>, file: &str, arguments: &Arguments) -> Result<Sample> {
    let dialect = Dialect {
        encoding: arguments.encoding.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
        decimal: arguments.decimal.as_deref().map(str::parse).transpose()?,
        sheet: arguments.sheet.clone(),
        header: arguments.header != Some(0),
        header_line: arguments.header.filter(|&line| line > 0),
        quotes: !arguments.no_quotes,
        ..Dialect::default()
    };
    let mut sample =
        infer::sample(&workspace.root.join(file), file, dialect, arguments.threads.count()).map_err(|mut error| {
            error.help = error.help.take().map(|help| {
                help.replace("its source's `encoding`", "its `--encoding`")
                    .replace("set `quotes = false`", "add `--no-quotes`")
            });
            error
        })?;
    let names: Vec<&String> = sample.columns.iter().map(|column| &column.field.name).collect();
    let position = |name: &String| {
        names
            .iter()
            .position(|known| **known == infer::name(name))
            .ok_or_else(|| Error::unknown("column", name, &names))
    };
    if !arguments.key.is_empty() {
        sample.key = arguments.key.iter().map(position).collect::<Result<_>>()?;
    }
    Ok(sample)
}

/// The file's name without the date or number that it may end in.
fn table_name(file: &str) -> String {
    let stem = Path::new(file)
        .file_name()
        .and_then(|name| name.to_str())
        .and_then(|name| name.split('.').next())
        .unwrap_or_default();
    let ascii: String = stem.chars().filter(char::is_ascii).take(60).collect();
    let name = infer::name(ascii.trim_matches(|character: char| !character.is_ascii_alphabetic()));
    if name.is_empty() { "extract_rows".into() } else { name }
}
