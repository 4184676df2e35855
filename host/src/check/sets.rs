//! Checks the loads into each table as a set: what they may be, and what they leave unfilled.

use super::LoadPlan;
use super::overlap::Filter;
use crate::model::{Error, Table, TableKind};
use crate::project::{Problem, Problems, Project, Severity};

pub fn check(project: &Project, loads: &[LoadPlan], problems: &Problems) {
    for loads in loads.chunk_by(|a, b| a.target.name == b.target.name) {
        for (position, load) in loads.iter().enumerate() {
            let refusals = loads[..position].iter().filter_map(|other| overlap(project, other, load));
            let refusals = refusals.chain(self_load(project, load, loads)).chain(deletes_shared_rows(load, loads));
            refusals.chain(frozen(load)).for_each(|error| problems.error(error, &load.place));
        }
    }
}

fn self_load(project: &Project, load: &LoadPlan, all: &[LoadPlan]) -> Option<Error> {
    let (name, mut others) = (&load.target.name, all.iter().filter(|other| !other.is_self_load()));
    let followed = others.clone().next().filter(|_| others.all(LoadPlan::follows_changes));
    match followed {
        _ if !load.is_self_load() => None,
        _ if load.target.kind != TableKind::Store => Some(Error::invalid(format!(
            "only a store can be loaded into itself, and `{name}` is a {}",
            load.target.kind
        ))),
        Some(other) => Some(
            Error::invalid(format!("`{name}` follows `{}`, so it cannot be loaded into itself", other.from.name()))
                .help(format!("change the rows in `{}`, or the filter of `{}`", other.from.name(), other.name)),
        ),
        None if load.is_full => None,
        None => {
            let is_declared = project.loads.iter().any(|declared| declared.name == load.name);
            let declare = if is_declared { "set".into() } else { format!("declare [load.{}] with", load.name) };
            let error = Error::invalid(format!("a delta load from `{name}` into itself would never be done"));
            Some(error.help(format!("{declare} `mode = \"full\"`, and run it by name")))
        }
    }
}

fn overlap(project: &Project, a: &LoadPlan, b: &LoadPlan) -> Option<Error> {
    let counts_twice = a.holder.aggregates || !(a.is_full || b.is_full);
    if a.transformation != b.transformation || !counts_twice || a.is_self_load() {
        return None;
    }
    // Each load takes all its deliveries before the next one starts, so a row must not move between them.
    let by_key = a.delivers.is_some() && a.target.kind == TableKind::Store && a.overwritten().next().is_some();
    let filter = |load: &LoadPlan| {
        let declared = project.loads.iter().find(|declared| declared.name == load.name);
        declared.map(|declared| Filter::new(&declared.filter, &load.pipeline))
    };
    let (name, kind) = (&a.target.name, if by_key { "key field" } else { "field" });
    let error = Error::invalid(format!("`{}` and `{}` may both bring the same row into `{name}`", a.name, b.name));
    (!filter(a)?.excludes(&filter(b)?, by_key)).then(|| {
        error
            .help(format!("use one load, or have their filters compare one {kind} with constants that keep them apart"))
    })
}

/// Whether the row would be there would depend on which load came last.
fn deletes_shared_rows(load: &LoadPlan, all: &[LoadPlan]) -> Option<Error> {
    let pipeline = &load.pipeline;
    let sets_mode =
        pipeline.steps.iter().flat_map(|step| &step.writes).any(|&(slot, _)| pipeline.slots[slot].field.is_mode());
    let shares = |other: &&LoadPlan| {
        other.name != load.name && other.follows_changes() && other.holder.shares_fields(&load.holder)
    };
    let other = all.iter().find(shares).filter(|_| sets_mode && load.follows_changes() && !load.holder.aggregates)?;
    let error =
        Error::invalid(format!("`{}` sets the record mode, and so could delete rows of `{}`", load.name, other.name));
    Some(error.help("leave the rows out with a filter"))
}

fn frozen(load: &LoadPlan) -> Option<Error> {
    let (at, _) = load.lookups().find(|(_, lookup)| lookup.is_frozen)?;
    let (why, help) = match load.holder.aggregates {
        true => ("needs a store that it overwrites", "freeze the lookup on the way into a store, and sum from there"),
        false if load.from.table().is_some_and(Table::has_aggregates) => {
            ("cannot read a table of sums", "copy the sums into a store that is overwritten, and load from that")
        }
        false if load.has_packet_routine => {
            ("cannot have a routine that takes whole packets", "run that routine in a load into a further store")
        }
        false => return None,
    };
    let error = Error::invalid(format!("`{}` freezes a lookup, so it {why}", load.name));
    Some(error.help(help).at(&load.pipeline.steps[at].place))
}

pub fn report_unfilled(project: &Project, loads: &[LoadPlan], problems: &Problems) {
    for object in &project.tables {
        let table = &object.table;
        let feeding: Vec<&LoadPlan> = loads.iter().filter(|load| load.target.name == table.name).collect();
        if feeding.is_empty() {
            let error = Error::invalid(format!("nothing loads `{}`", table.name))
                .help("remove it, or add a transformation to it");
            problems.add(
                Problem::finding(Severity::Warning, "unused", format!("{}.{}", table.kind, table.name), error),
                &object.place,
            );
            continue;
        }
        for position in table.data().filter(|&position| feeding.iter().all(|load| !load.holder.writes[position])) {
            let error = Error::invalid(format!("nothing fills `{}` of `{}`", table.fields[position].name, table.name));
            problems
                .warning(error.help("add a rule, a lookup or an end routine for it"), &object.field_places[position]);
        }
    }
}
