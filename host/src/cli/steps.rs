//! `steps`.

use serde::Serialize;
use serde_json::json;

use super::Workspace;
use super::output::table;
use crate::check::LoadPlan;
use crate::model::{Error, Place, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A transformation or load; by default all
    name: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    phase: String,
    step: String,
    reads: Vec<String>,
    writes: Vec<String>,
    #[serde(flatten)]
    place: &'a Place,
}

pub fn steps(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<()> {
    let (plan, _) = workspace.plan(1)?;
    let is_named = |load: &&LoadPlan| {
        arguments.name.as_ref().is_none_or(|name| load.name == *name || load.transformation == *name)
    };
    let loads: Vec<&LoadPlan> = plan.loads.iter().filter(is_named).collect();
    if let Some(name) = arguments.name.as_ref().filter(|_| loads.is_empty()) {
        let known: std::collections::BTreeSet<_> =
            plan.loads.iter().flat_map(|load| [&load.name, &load.transformation]).collect();
        return Err(Error::unknown("transformation or load", name, known));
    }
    let json =
        |load: &&LoadPlan| json!({ "name": load.name, "transformation": load.transformation, "steps": listed(load) });
    let text = |load: &&LoadPlan| {
        let rows = listed(load)
            .into_iter()
            .map(|step| [step.phase, step.step, step.reads.join(", "), step.writes.join(", "), step.place.to_string()]);
        let steps = if load.pipeline.steps.is_empty() {
            "no steps: fields map by name\n".into()
        } else {
            table(&["phase", "step", "reads", "writes", "from"], rows)
        };
        format!("{}: {} to {}\n{steps}\n", load.name, load.from.name(), load.target.name)
    };
    workspace
        .output
        .result(|| json!({ "loads": loads.iter().map(json).collect::<Vec<_>>() }), || loads.iter().map(text).collect());
    Ok(())
}

fn listed(load: &LoadPlan) -> Vec<Listed<'_>> {
    let pipeline = &load.pipeline;
    let name = |slot: usize| pipeline.slots[slot].field.name.clone();
    let steps = pipeline.steps.iter().map(|step| Listed {
        phase: step.phase.to_string(),
        step: step.label.clone(),
        reads: step.reads.iter().copied().map(name).collect(),
        writes: step.writes.iter().map(|&(slot, _)| name(slot)).collect(),
        place: &step.place,
    });
    let functions = pipeline.functions.iter().map(|bound| Listed {
        phase: "rule".into(),
        step: bound.routine.name(),
        reads: bound.routine.signature().reads.iter().map(|argument| argument.name.clone()).collect(),
        writes: Vec::new(),
        place: &bound.place,
    });
    functions.chain(steps).collect()
}
