//! `check`.

use serde_json::json;

use super::Workspace;
use crate::model::Result;
use crate::model::text::counted;
use crate::project::{Problems, Severity};

pub fn check(workspace: &Workspace<'_>) -> Result<()> {
    let problems = Problems::default();
    let plan = workspace.checked(1, &problems)?;
    if !problems.has_errors() {
        let warehouse = workspace.read()?;
        plan.tables.iter().for_each(|table| _ = problems.take(plan.admit(table, &warehouse), &table.place));
    }
    let problems = problems.into_sorted();
    problems.iter().for_each(|problem| workspace.output.problem(problem));
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count() as u64;
    let warnings = counted(problems.len() as u64 - errors, "warning");
    workspace.output.result(
        || json!({ "ok": errors == 0, "problems": problems }),
        || match errors {
            0 => format!(
                "ok: {}, {}, {warnings}",
                counted(plan.tables.len() as u64, "table"),
                counted(plan.loads.len() as u64, "load")
            ),
            _ => format!("{}, {warnings}", counted(errors, "error")),
        },
    );
    Ok(())
}
