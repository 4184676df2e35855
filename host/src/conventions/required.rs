//! The rules for what an object must have: `layer`, `description`, `fields` and `test`.

use std::collections::{BTreeSet, HashSet};

use super::Judge;
use super::model::Subject;
use crate::model::{Error, text};
use crate::project::{At, Case, Rules, Severity};

impl<'a> Judge<'a> {
    /// Each object of a kind that a requirement names, with that requirement.
    fn required(
        &self,
        of: fn(&Rules) -> &Option<At<Vec<String>>>,
    ) -> impl Iterator<Item = (&Subject<'a>, &'a At<Vec<String>>)> {
        let stated = move |subject: &Subject<'_>| {
            self.rules(subject.layer).flat_map(of).find(|kinds| kinds.iter().any(|kind| kind == subject.kind))
        };
        self.model.subjects.iter().filter_map(move |subject| Some((subject, stated(subject)?)))
    }

    /// A misspelt layer would let an object escape its rules.
    pub(super) fn check_layers(&self) {
        let layers = &self.conventions.layers;
        let all = layers.values().chain([&self.conventions.all]);
        let named = all.flat_map(|rules| rules.fed_by.iter().chain(&rules.looks_up)).flat_map(|list| list.iter());
        let known: BTreeSet<&String> = layers.keys().chain(named.filter(|layer| *layer != "source")).collect();
        let known: Vec<&String> = known.into_iter().collect();
        for (subject, stated) in self.required(|rules| &rules.layer).filter(|(subject, _)| subject.layer.is_none()) {
            let error = Error::invalid(format!("the {} `{}` is in no layer", subject.kind, subject.name));
            let choices =
                if known.is_empty() { String::new() } else { format!(", with one of {}", text::listed(&known)) };
            self.report_of("layer", subject, stated, error.help(format!("add `layer = \"…\"`{choices}")));
        }

        let needs_one: HashSet<String> = self.required(|rules| &rules.layer).map(|(subject, _)| subject.id()).collect();
        let used: HashSet<&str> = self.model.subjects.iter().filter_map(|subject| subject.layer).collect();
        let empty: Vec<&String> = layers.keys().filter(|layer| !used.contains(layer.as_str())).collect();
        for subject in self.model.subjects.iter().filter(|subject| subject.transformation.is_none()) {
            let Some(layer) = subject.layer.filter(|layer| !layers.contains_key(*layer)) else { continue };
            // Where `fed_by` or `looks_up` spell it the same way, the mistake can only be in a heading.
            let is_named = known.iter().any(|known| *known == layer);
            let other = match text::nearest(layer, if is_named { &empty } else { &known }) {
                Some(near) => format!("`{near}`"),
                None if is_named || known.is_empty() || !needs_one.contains(&subject.id()) => continue,
                None => format!("one of {}", text::listed(&known)),
            };
            let error = Error::invalid(format!("the conventions have no layer `{layer}`"))
                .help(format!("write {other}, or give conventions.toml a `[layer.{layer}]`"));
            self.add(("layer", Severity::Error), subject.at(subject.place), error);
        }
    }

    pub(super) fn check_descriptions_and_fields(&self) {
        for (subject, stated) in self.required(|rules| &rules.description) {
            if subject.declared.text("description").is_none_or(|text| text.trim().is_empty()) {
                let error = Error::invalid(format!("the {} `{}` has no description", subject.kind, subject.name));
                self.report_of("description", subject, stated, error.help("add `description = \"…\"`"));
            }
        }
        for subject in
            self.model.subjects.iter().filter(|subject| subject.is_table() && !subject.declared.fields.is_empty())
        {
            for stated in self.rules(subject.layer).flat_map(|rules| &rules.fields) {
                let (name, kind) = &stated.value;
                let error = match (subject.declared.fields.iter().find(|field| field.is_named(name)), kind) {
                    (None, _) => {
                        Error::invalid(format!("the {} `{}` lacks the field `{name}`", subject.kind, subject.name))
                    }
                    (Some(field), Some(kind)) if field.kind != *kind => {
                        Error::invalid(format!("`{name}` of `{}` is {}", subject.name, field.kind))
                    }
                    _ => continue,
                };
                let kind = kind.map_or("…".into(), |kind| kind.to_string());
                self.report_of(
                    "fields",
                    subject,
                    stated,
                    error.help(format!("declare `{name} = \"{kind}\"` in its `fields`")),
                );
            }
        }
    }

    /// A table or view is tested if a case expects rows of it. So is all that loads such a table, and a chain that a case runs.
    pub(super) fn check_tests(&self, cases: &[Case]) {
        let delivers = |case: &&Case| case.steps.iter().any(|step| !step.deliveries.is_empty());
        let steps = || cases.iter().filter(delivers).flat_map(|case| &case.steps);
        let expected =
            steps().flat_map(|step| &step.expected).map(|(name, _)| name.trim_start_matches("changes.").to_lowercase());
        let (expected, run): (HashSet<String>, HashSet<&str>) =
            (expected.collect(), steps().flat_map(|step| &step.run).map(String::as_str).collect());
        let is_expected = |name: &str| expected.contains(&name.to_lowercase());
        // A source's own rows show only in the tables that it reaches.
        let mut reaches: HashSet<&str> = HashSet::new();
        for load in self.model.plan.loads.iter().rev() {
            if is_expected(&load.target.name) || reaches.contains(load.target.name.as_str()) {
                reaches.extend(load.upstream().map(|table| table.name.as_str()).chain([load.from.name()]));
            }
        }
        for (subject, stated) in self.required(|rules| &rules.test) {
            let table = subject.transformation.map_or(subject.name, |transformation| &transformation.to);
            let (is_tested, help) = match subject.kind {
                "chain" => (run.contains(subject.name), format!("add `run = [\"{}\"]` to a step.toml", subject.name)),
                "source" => (reaches.contains(subject.name), "have a case expect rows of a table that it feeds".into()),
                _ => (is_expected(table), format!("add tests/CASE/1/expected/{table}.csv")),
            };
            if !is_tested {
                let error = Error::invalid(format!("no case tests the {} `{}`", subject.kind, subject.name));
                self.report_of("test", subject, stated, error.help(help));
            }
        }
    }
}
