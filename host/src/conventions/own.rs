//! A project's own rules, which are routines that get all objects at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use serde_json::{Value, json};

use super::Judge;
use super::model::Subject;
use crate::check::bind;
use crate::model::{Error, Result};
use crate::project::{OwnRule, Phase, Problems};
use crate::sandbox::{Declared, Kind, Sandbox};

impl Judge<'_> {
    pub(super) fn check_own_rules(&self, sandbox: &Sandbox) {
        let subjects = &self.model.subjects;
        let definitions = std::cell::LazyCell::new(|| {
            subjects.iter().map(|subject| self.definition(subject).to_string()).collect::<Vec<_>>()
        });
        let column = |field: &Declared| -> Result<ArrayRef> {
            let values: StringArray = match field.name.as_str() {
                _ if field.kind != Kind::Text => {
                    return Err(Error::invalid(format!("`{}` of an object is text", field.name)));
                }
                "kind" => subjects.iter().map(|subject| Some(subject.kind)).collect(),
                "name" => subjects.iter().map(|subject| Some(subject.name)).collect(),
                "layer" => subjects.iter().map(|subject| subject.layer).collect(),
                "description" => subjects.iter().map(|subject| subject.declared.text("description")).collect(),
                "definition" => definitions.iter().map(Some).collect(),
                other => {
                    return Err(Error::unknown(
                        "field of an object called",
                        other,
                        ["kind", "name", "layer", "description", "definition"],
                    ));
                }
            };
            Ok(Arc::new(values))
        };
        for OwnRule { place, routine, level, help } in &self.conventions.own {
            // It must not run without all its parameters.
            let of_binding = Problems::default();
            let bound = bind(sandbox, routine, (Phase::Convention, place), &of_binding);
            let bound = bound.filter(|_| !of_binding.has_errors());
            of_binding.into_sorted().into_iter().for_each(|problem| self.problems.add(problem, place));
            let Some(bound) = bound else { continue };
            let columns = bound.routine.signature().reads.iter().map(column).collect::<Result<Vec<_>>>();
            let rejects = columns.and_then(|columns| bound.judge(&columns, subjects.len()));
            for reject in self.problems.take(rejects, place).unwrap_or_default() {
                let subject = &subjects[reject.row];
                let error = Error::invalid(format!("the {} `{}`: {}", subject.kind, subject.name, reject.cause))
                    .note(format!("the rule is at {place}"));
                let help =
                    help.clone().unwrap_or_else(|| format!("change it, or exempt `{}` with a reason", subject.id()));
                self.add((&routine.full_name(), *level), subject.at(subject.place), error.help(help));
            }
        }
    }

    /// Its keys as they are written, with `all_fields` for what `like` brings, and `all_steps` for what customizing does.
    fn definition(&self, subject: &Subject<'_>) -> Value {
        let mut definition = subject.declared.keys.clone();
        if !subject.declared.fields.is_empty() {
            definition["all_fields"] =
                subject.declared.fields.iter().map(|field| (field.name.clone(), field.kind.to_string())).collect();
        }
        if let Some(load) = subject.loads.first() {
            definition["all_steps"] = load
                .pipeline
                .steps
                .iter()
                .map(|step| json!({ "phase": step.phase.to_string(), "step": step.label }))
                .collect();
        }
        definition
    }
}
