//! Puts loads in the order in which they run: a table is loaded before the loads that read it.

use std::collections::HashSet;

use super::LoadPlan;
use crate::model::{Error, text};
use crate::project::Problems;

/// Loads into one table stay together, in the order declared.
pub fn by_dependency(mut waiting: Vec<LoadPlan>, problems: &Problems) -> Vec<LoadPlan> {
    let mut ordered = Vec::with_capacity(waiting.len());
    while !waiting.is_empty() {
        // Only a load that follows a table's changes cannot be part of a circle. The others give way.
        let Some(target) = next_target(&waiting, |_| true).or_else(|| next_target(&waiting, LoadPlan::follows_table))
        else {
            report_circle(&waiting, problems);
            ordered.append(&mut waiting);
            break;
        };
        ordered.extend(waiting.extract_if(.., |load| load.target.name == target));
    }
    ordered
}

/// The first table for which none of the loads that `count` reads a table that is still to be loaded.
fn next_target(waiting: &[LoadPlan], counts: fn(&LoadPlan) -> bool) -> Option<String> {
    let unloaded: HashSet<&str> = waiting.iter().map(|load| load.target.name.as_str()).collect();
    let waits = |load: &&LoadPlan| {
        let is_unloaded = |name: &str| {
            unloaded.contains(name) && (name != load.target.name || (load.follows_table() && load.from.name() != name))
        };
        counts(load) && load.upstream().any(|table| is_unloaded(&table.name))
    };
    let blocked: HashSet<&str> = waiting.iter().filter(waits).map(|load| load.target.name.as_str()).collect();
    waiting.iter().map(|load| &load.target.name).find(|target| !blocked.contains(target.as_str())).cloned()
}

fn report_circle(waiting: &[LoadPlan], problems: &Problems) {
    let mut circle: Vec<&LoadPlan> = waiting.iter().filter(|load| load.follows_table()).collect();
    let feeds = |a: &LoadPlan, b: &LoadPlan| b.upstream().any(|table| table.name == a.target.name);
    while let Some(aside) = circle.iter().position(|load| {
        !circle.iter().any(|other| feeds(load, other)) || !circle.iter().any(|other| feeds(other, load))
    }) {
        circle.remove(aside);
    }
    if let Some(first) = circle.first() {
        let error = Error::invalid(format!(
            "these loads read, in a circle, what they write: {}",
            text::listed(circle.iter().map(|load| &load.name))
        ));
        problems.error(error.help("make one of them a full load, or have it read another table"), &first.place);
    }
}
