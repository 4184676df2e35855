//! The rules `names` and `lengths`.

use std::collections::{BTreeMap, HashMap};

use regex::Regex;

use super::Judge;
use crate::model::{Error, Place};
use crate::project::{StepKind, placeholders};
use crate::sandbox::{FOLDER, Sandbox};

struct Named<'a> {
    kind: &'a str,
    name: &'a str,
    /// As findings and exemptions name it.
    id: String,
    place: &'a Place,
    layer: Option<&'a str>,
    /// For the placeholders after `{layer}`.
    values: Vec<&'a str>,
}

impl Judge<'_> {
    pub(super) fn check_names(&self, sandbox: &Sandbox) {
        let mut all = Vec::new();
        for subject in &self.model.subjects {
            let (kind, name, layer) = (subject.kind, subject.name, subject.layer);
            let values = subject
                .transformation
                .iter()
                .flat_map(|runs| [&runs.from.value, &runs.to.value, &runs.name])
                .map(String::as_str);
            all.push(Named { kind, name, id: subject.id(), place: subject.place, layer, values: values.collect() });
            all.extend(subject.declared.fields.iter().map(|field| Named {
                kind: "field",
                name: &field.name,
                id: format!("field.{name}.{}", field.name),
                place: &field.place,
                layer,
                values: vec![name],
            }));
        }
        // A plugin or routine is in each layer in which it runs.
        let mut used = BTreeMap::new();
        for (row, subject) in self.model.running_rows() {
            let StepKind::Routine(routine) = &row.kind else { continue };
            used.entry(("plugin", &routine.plugin, routine.plugin.clone(), subject.layer)).or_insert(&row.place);
            used.entry(("routine", &routine.name, routine.full_name(), subject.layer)).or_insert(&row.place);
        }
        for rule in &self.conventions.own {
            used.entry(("routine", &rule.routine.name, rule.routine.full_name(), None)).or_insert(&rule.place);
        }
        let built: Vec<(String, Place)> = sandbox
            .built()
            .into_iter()
            .map(|name| (name.clone(), Place::file(format!("{FOLDER}/{name}.wasm"))))
            .collect();
        for (name, place) in &built {
            if !used.keys().any(|(kind, known, ..)| *kind == "plugin" && *known == name) {
                used.insert(("plugin", name, name.clone(), None), place);
            }
        }
        all.extend(used.into_iter().map(|((kind, name, id, layer), place)| Named {
            kind,
            name,
            id: format!("{kind}.{id}"),
            place,
            layer,
            values: Vec::new(),
        }));

        let mut compiled = HashMap::new();
        all.iter().for_each(|named| self.check_name(named, &mut compiled));
    }

    fn check_name(
        &self,
        Named { kind, name, id, place, layer, values }: &Named<'_>,
        compiled: &mut HashMap<String, Option<Regex>>,
    ) {
        for rules in self.rules(*layer) {
            if let Some(stated) = rules.names.get(*kind).filter(|_| !values.is_empty() || placeholders(kind).len() == 1)
            {
                let values = placeholders(kind)
                    .iter()
                    .zip([layer.unwrap_or_default()].into_iter().chain(values.iter().copied()));
                let pattern = values.fold(stated.value.clone(), |pattern, (name, value)| {
                    pattern.replace(&format!("{{{name}}}"), &regex::escape(value))
                });
                let bare = pattern.trim_start_matches('^').trim_end_matches('$');
                // Filled in, a pattern is often just one name, and another for each object.
                let (is_one_name, whole) =
                    (regex::escape(bare) == bare, || Regex::new(&format!("^(?:{pattern})$")).ok());
                let fits = if is_one_name {
                    bare == *name
                } else {
                    compiled
                        .entry(pattern.clone())
                        .or_insert_with(whole)
                        .as_ref()
                        .is_some_and(|whole| whole.is_match(name))
                };
                if !fits {
                    let help = if is_one_name {
                        format!("call it `{bare}`")
                    } else {
                        format!("rename it so that all of it matches `{pattern}`")
                    };
                    let error = Error::invalid(format!("`{name}` is not a name for a {kind}{}", within(*layer)));
                    self.report("names", (id.clone(), place), stated, error.help(help));
                }
            }
            if let Some(most) = rules.lengths.get(*kind).filter(|most| name.chars().count() > most.value) {
                let error =
                    Error::invalid(format!("the name of the {kind} `{name}` has {} characters", name.chars().count()));
                self.report("lengths", (id.clone(), place), most, error.help(format!("shorten it to {}", most.value)));
            }
        }
    }
}

pub fn within(layer: Option<&str>) -> String {
    layer.map(|layer| format!(" in the layer `{layer}`")).unwrap_or_default()
}
