//! `control`.

use serde_json::json;

use super::Workspace;
use super::output::table;
use crate::model::{Error, Result, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a control value
    Get { name: String },
    /// Set a control value; delta loads that read it then compute their rows again
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// List all control values
    List,
}

pub fn control(workspace: &Workspace<'_>, command: &Command) -> Result<()> {
    workspace.require_project()?;
    let output = workspace.output;
    match command {
        Command::Get { name } => {
            let values = workspace.read()?.control()?;
            let value = values.get(name).ok_or_else(|| Error::unknown("control value", name, values.keys()))?;
            output.result(|| json!({ "name": name, "value": value }), || text::printable(value));
        }
        Command::Set { name, value } => {
            text::require_control_name(name)?;
            workspace.write()?.set_control(name, value)?;
            output.result(|| json!({ "name": name, "value": value }), || text::printable(&format!("{name} = {value}")));
        }
        Command::List => {
            let values = workspace.read()?.control()?;
            let text = || {
                if values.is_empty() {
                    "no control values".into()
                } else {
                    table(&["name", "value"], values.clone().into_iter().map(<[String; 2]>::from))
                }
            };
            output.result(|| json!({ "control": values }), text);
        }
    }
    Ok(())
}
