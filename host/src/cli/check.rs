//! `check`.

use serde_json::json;

use super::Workspace;
use crate::model::text::counted;
use crate::model::{Error, Place, Result};
use crate::project::{MAIN_FILE, Problems, Severity};

pub fn check(workspace: &Workspace<'_>) -> Result<()> {
    let problems = Problems::default();
    let plan = workspace.checked(1, &problems)?;
    if !problems.has_errors() {
        let warehouse = workspace.read()?;
        plan.tables.iter().for_each(|table| _ = problems.take(plan.admit(table, &warehouse), &table.place));
        for orphan in plan.orphans(&warehouse)? {
            let error = Error::invalid(format!(
                "the warehouse has the {} `{}`, which the project no longer has",
                orphan.kind, orphan.name
            ));
            problems.warning(error.help("`afterimage migrate` removes or renames it"), &Place::file(MAIN_FILE));
        }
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
