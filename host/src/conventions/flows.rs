//! The rules for what goes into a layer: `fed_by`, `looks_up`, `grants` and `steps`.

use std::collections::HashMap;

use wildmatch::WildMatch;

use super::Judge;
use super::model::Subject;
use super::names::within;
use crate::model::{Error, Place, text};
use crate::project::{At, RequiredStep, Routine, StepKind, StepRow};
use crate::transform::Converter;

impl Judge<'_> {
    pub(super) fn check_flows(&self) {
        for required in self.conventions.layers.values().chain([&self.conventions.all]).flat_map(|rules| &rules.steps) {
            if let ("action", action) = &required.what {
                self.problems.take(Converter::require_action(action), &required.place);
            }
        }
        for subject in self.model.subjects.iter().filter(|subject| subject.kind == "transformation") {
            let Some(transformation) = subject.transformation else { continue };
            for rules in self.rules(subject.layer) {
                if let Some(allowed) = rules.fed_by.as_ref().filter(|_| *transformation.from != *transformation.to) {
                    self.check_read(
                        ("fed_by", "be fed by"),
                        subject,
                        (&transformation.from, &transformation.from.place),
                        allowed,
                    );
                }
                rules.steps.iter().for_each(|required| self.check_step(subject, required));
            }
        }
        self.check_views();
        for (row, subject) in self.model.running_rows() {
            for rules in self.rules(subject.layer) {
                let read: Vec<&str> = match &row.kind {
                    StepKind::Lookup(lookup) => vec![&lookup.table],
                    StepKind::Routine(routine) => {
                        routine.grants.iter().filter_map(|grant| grant.strip_prefix("read:")).collect()
                    }
                    StepKind::Conversion(_) => Vec::new(),
                };
                for (allowed, table) in
                    rules.looks_up.iter().flat_map(|allowed| read.iter().map(move |table| (allowed, table)))
                {
                    self.check_read(("looks_up", "look up"), subject, (table, &row.place), allowed);
                }
                if let (Some(allowed), StepKind::Routine(routine)) = (&rules.grants, &row.kind) {
                    self.check_grants(subject, (routine, &row.place), allowed);
                }
            }
        }
    }

    /// A view is fed by what it reads outside its own layer, unless that may be looked up.
    fn check_views(&self) {
        let readable = self.model.subjects.iter().filter(|subject| subject.is_table() || subject.kind == "view");
        let readable: HashMap<String, &Subject<'_>> = readable.map(|read| (read.name.to_lowercase(), read)).collect();
        for view in &self.model.plan.views {
            let Some(subject) = self.model.find("view", &view.name) else { continue };
            for (rules, allowed) in self.rules(subject.layer).filter_map(|rules| Some((rules, rules.fed_by.as_ref()?)))
            {
                let looked_up = || rules.looks_up.iter().flat_map(|layers| layers.iter());
                for read in view.reads().iter().filter_map(|name| readable.get(name)) {
                    if read.layer != subject.layer && looked_up().all(|layer| Some(layer.as_str()) != read.layer) {
                        self.check_read(("fed_by", "read"), subject, (read.name, subject.place), allowed);
                    }
                }
            }
        }
    }

    fn check_read(
        &self,
        (rule, verb): (&str, &str),
        subject: &Subject<'_>,
        (name, place): (&str, &Place),
        allowed: &At<Vec<String>>,
    ) {
        let Some(read) = self.model.data(name).or_else(|| self.model.find("view", name)) else { return };
        let is_allowed =
            |layer: &String| Some(layer.as_str()) == read.layer || (layer == "source" && read.kind == "source");
        if !allowed.iter().any(is_allowed) {
            let its_layer = read.layer.map_or("no layer".into(), |layer| format!("the layer `{layer}`"));
            let error = Error::invalid(format!(
                "`{}`{} may not {verb} `{name}`, which is in {its_layer}",
                subject.name,
                within(subject.layer)
            ));
            let help = if allowed.is_empty() {
                "do this in another layer".into()
            } else {
                format!("read from {}", text::listed(allowed.iter()))
            };
            self.report(rule, subject.at(place), allowed, error.help(help));
        }
    }

    fn check_grants(&self, subject: &Subject<'_>, (routine, place): (&Routine, &Place), allowed: &At<Vec<String>>) {
        let is_allowed = |grant: &String| {
            allowed
                .iter()
                .any(|pattern| grant.split(':').next() == Some(pattern) || WildMatch::new(pattern).matches(grant))
        };
        for grant in routine.grants.iter().filter(|grant| !is_allowed(grant)) {
            let error = Error::invalid(format!(
                "`{}` may not have the grant `{grant}` in `{}`{}",
                routine.full_name(),
                subject.name,
                within(subject.layer)
            ));
            let help = if allowed.is_empty() {
                "none is allowed".into()
            } else {
                format!("those allowed are {}", text::listed(allowed.iter()))
            };
            self.report("grants", subject.at(place), allowed, error.help(format!("take it out of `grants`; {help}")));
        }
    }

    /// Each of a transformation's loads must really run it.
    fn check_step(&self, subject: &Subject<'_>, required: &At<RequiredStep>) {
        let RequiredStep { phase, what: (kind, name), field, on_fail } = &required.value;
        let is_alike = |row: &StepRow| match (&row.kind, *kind) {
            (StepKind::Conversion(conversion), "action") => conversion.action.eq_ignore_ascii_case(name),
            (StepKind::Lookup(lookup), "lookup") => WildMatch::new(name).matches(&lookup.table),
            (StepKind::Routine(routine), "routine") => WildMatch::new(name).matches(&routine.full_name()),
            _ => false,
        };
        let fits = |(row, fields): (&StepRow, Vec<&str>)| {
            is_alike(row)
                && phase.is_none_or(|phase| phase == row.phase)
                && field
                    .as_ref()
                    .is_none_or(|field| fields.iter().any(|own| WildMatch::new_case_insensitive(field).matches(own)))
                && on_fail.is_none_or(
                    |on_fail| matches!(&row.kind, StepKind::Conversion(conversion) if conversion.on_fail == on_fail),
                )
        };
        // An action that does not exist has been reported.
        let is_unknown = *kind == "action" && Converter::require_action(name).is_err();
        if is_unknown || subject.loads.iter().all(|load| self.model.rows_of(load).any(fits)) {
            return;
        }
        let details = [
            phase.map(|phase| format!(" in the phase `{phase}`")),
            field.as_ref().map(|field| format!(" on `{field}`")),
            on_fail.map(|on_fail| format!(" with `on_fail` as `{}`", format!("{on_fail:?}").to_lowercase())),
        ];
        let details: String = details.into_iter().flatten().collect();
        let mut error =
            Error::invalid(format!("`{}`{} lacks the {kind} `{name}`{details}", subject.name, within(subject.layer)));
        let near = self.model.project.steps.iter().filter(|row| is_alike(row) && row.concerns(subject.name));
        error.notes.extend(near.take(3).map(|row| match phase {
            Some(phase) if *phase != row.phase => format!("the row at {} is in the phase `{}`", row.place, row.phase),
            _ => format!("the row at {} is not enough", row.place),
        }));
        let file = match *kind {
            "action" => "conversions",
            "lookup" => "lookups",
            _ => "routines",
        };
        self.report_of(
            "steps",
            subject,
            required,
            error.help(format!("add such a row to customizing/{file}.csv, or switch it on with `active`")),
        );
    }
}
