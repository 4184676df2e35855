//! A journal hands on its source's deliveries, so what they are is that source's to say.

use super::{Checker, From, LoadPlan};
use crate::model::{Error, TableKind};
use crate::project::{At, Delivers, Extent, Load, Problems, Transformation};

/// What the deliveries of a source or journal are.
pub struct Contract {
    pub delivers: Delivers,
    pub extent: Extent,
}

impl Checker<'_> {
    /// Follows the first load into each journal; [`check`] holds the others to it.
    pub fn contract(&self, from: &At<String>, loads: &[(Load, &Transformation)]) -> Option<Contract> {
        let (mut name, mut extent) = (&from.value, Extent::default());
        for _ in 0..=loads.len() {
            if let Some(source) = self.sources.get(name.as_str()) {
                return Some(Contract { delivers: source.delivers, extent: extent.or(&source.extent) });
            }
            if self.tables.get(name.as_str())?.table.kind != TableKind::Journal {
                return Some(Contract { delivers: Delivers::Snapshot, extent });
            }
            let Some((load, feeding)) = loads.iter().find(|(_, feeding)| *feeding.to == *name) else { break };
            (name, extent) = (&feeding.from, extent.or(&load.extent));
        }
        if self.project.broken.is_empty() {
            let error = Error::invalid(format!("no source feeds `{name}`, so it is not known what its deliveries are"));
            self.problems
                .error(error.help("keep the source and its transformation, even if no more files come"), &from.place);
        }
        None
    }
}

/// The fields of a load's source that are differences, or negated in before images.
pub fn measures(load: &LoadPlan, all: &[LoadPlan]) -> Vec<String> {
    match &load.from {
        From::Source(source) => source.measures.iter().map(|&at| source.columns[at].field.name.clone()).collect(),
        From::Journal(journal) => {
            let is_negated = |at: &usize| feeders(all, &journal.name).all(|load| load.negated.contains(at));
            (0..journal.fields.len()).filter(is_negated).map(|at| journal.fields[at].name.clone()).collect()
        }
        From::Table(_) => Vec::new(),
    }
}

fn feeders<'a>(all: &'a [LoadPlan], journal: &'a str) -> impl Iterator<Item = &'a LoadPlan> {
    all.iter().filter(move |load| load.target.name == journal)
}

pub fn check(loads: &[LoadPlan], problems: &Problems) {
    for load in loads.iter().filter(|load| load.target.kind == TableKind::Journal) {
        let (name, first) = (&load.target.name, feeders(loads, &load.target.name).next().unwrap_or(load));
        let is_read = loads.iter().any(|other| other.from.name() == name);
        let delivers = |load: &LoadPlan| load.delivers.unwrap_or(Delivers::Snapshot);
        let terms =
            |load: &LoadPlan| (delivers(load), load.extent.per().to_vec(), load.extent.window.as_deref().cloned());
        let (message, help) = if load.follows_changes() {
            (
                format!("the journal `{name}` cannot follow the changes of `{}`", load.from.name()),
                format!("query `changes.{}`, or keep snapshots of it with a full load", load.from.name()),
            )
        } else if load.max_errors.is_some() {
            (
                format!(
                    "the journal `{name}` keeps deliveries whole, so none of their rows can wait in the error stack"
                ),
                "declare doubtful fields as text here, and stack in the load from the journal".into(),
            )
        } else if load.is_full && delivers(load).adds_up() {
            (format!("each full load would add the same differences to `{name}` again"), "make it a delta load".into())
        } else if is_read && terms(first) != terms(load) {
            (
                format!("`{}` and `{}` bring `{name}` deliveries of different kinds", first.name, load.name),
                "give each its own journal, or the same `delivers`, `per` and `window`".into(),
            )
        } else if is_read
            && delivers(load).is_whole()
            && load.extent.per().is_empty()
            && first.holder.definition != load.holder.definition
        {
            (
                format!(
                    "in the loads from `{name}`, the deliveries of `{}` and `{}` would wipe each other",
                    first.name, load.name
                ),
                "give each its own journal, or name in `per` the field that tells them apart".into(),
            )
        } else {
            continue;
        };
        problems.error(Error::invalid(message).help(help), &load.place);
    }
}
