//! `report`.

use std::path::PathBuf;

use serde_json::json;

use super::Workspace;
use super::run::Threads;
use super::upkeep::with_runner;
use crate::model::{Error, Result};
use crate::{export, report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The page to write
    #[arg(value_name = "FILE.html")]
    file: PathBuf,
    /// How many of the latest requests, and of the latest chain runs, it shows
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=2000))]
    last: u32,
}

pub fn report(workspace: &Workspace<'_>, Arguments { file, last }: &Arguments) -> Result<()> {
    if !file
        .extension()
        .is_some_and(|extension| ["html", "htm"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
    {
        return Err(Error::invalid(format!("{} is not the name of a web page", file.display())).help("end it in .html"));
    }
    let (plan, _) = workspace.plan(1)?;
    let page = with_runner(&plan, &workspace.read()?, &Threads::default(), |runner| report::page(runner, *last))?;
    export::replace(file, |write| write(page.as_bytes()))?;
    workspace.output.result(|| json!({ "file": file }), || format!("wrote {}", file.display()));
    Ok(())
}
