//! The rule `unused`, beside the tables that nothing loads, which `check` reports in any project.

use std::collections::HashSet;

use super::Judge;
use crate::model::{Error, Place};
use crate::project::{Severity, StepKind};
use crate::sandbox::{FOLDER, Sandbox};

impl Judge<'_> {
    pub(super) fn check_use(&self, sandbox: &Sandbox) {
        let project = self.model.project;
        let report = |kind: &str, name: &str, place: &Place, help: &str| {
            let error =
                Error::invalid(format!("nothing uses the {kind} `{name}`")).help(format!("remove it, or {help}"));
            let layer = self.model.find(kind, name).and_then(|subject| subject.layer);
            self.add(("unused", Severity::Warning), (format!("{kind}.{name}"), layer, place), error);
        };
        let read = project.transformations.iter().map(|transformation| transformation.from.as_str());
        let read: HashSet<&str> =
            read.chain(project.declared.iter().filter_map(|object| object.text("like"))).collect();
        for source in
            self.model.subjects.iter().filter(|subject| subject.kind == "source" && !read.contains(subject.name))
        {
            report("source", source.name, source.place, "add a transformation from it");
        }
        let schemes: HashSet<&String> =
            project.tables.iter().filter_map(|object| Some(&object.table.keeping.scheme.as_ref()?.name)).collect();
        for scheme in project.schemes.iter().filter(|scheme| !schemes.contains(&scheme.name)) {
            scheme.partitions.first().into_iter().for_each(|(first, _)| {
                report("scheme", &scheme.name, &first.place, "name it in a table's `partitioning`")
            });
        }
        let routines = project.steps.iter().filter(|row| row.is_active).filter_map(|row| match &row.kind {
            StepKind::Routine(routine) => Some(routine),
            _ => None,
        });
        let plugins: HashSet<&String> = routines
            .chain(self.conventions.own.iter().map(|rule| &rule.routine))
            .map(|routine| &routine.plugin)
            .collect();
        for name in sandbox.built().iter().filter(|name| !plugins.contains(name)) {
            report(
                "plugin",
                name,
                &Place::file(format!("{FOLDER}/{name}.wasm")),
                "give one of its routines an active row in routines.csv",
            );
        }
    }
}
