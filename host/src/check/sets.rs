//! Checks the loads into each table as a set: what they may be, and what they leave unfilled.

use super::{From, LoadPlan};
use crate::model::{Error, TableKind};
use crate::project::{Delivers, Problems, Project, not_built};

pub fn check(loads: &[LoadPlan], problems: &Problems) {
    for (position, load) in loads.iter().enumerate() {
        let is_summed = load.target.kind == TableKind::Cube;
        match &load.from {
            From::Source(source) if is_summed && source.delivers == Delivers::AfterImages => {
                let error = Error::invalid(format!(
                    "`{}` delivers after images, which cannot be summed into `{}`",
                    source.name, load.target.name
                ));
                let error = error
                    .note("a changed row would be counted twice")
                    .help("load them into a store, and the cube from that store");
                problems.error(error, &load.place);
            }
            From::Table(table) if table.name == load.target.name => {
                problems.error(not_built("a load from a table into itself"), &load.place)
            }
            _ => {}
        }
        for other in loads[..position].iter().filter(|other| other.target.name == load.target.name) {
            if other.transformation == load.transformation && (is_summed || !(load.is_full || other.is_full)) {
                let error = Error::invalid(format!(
                    "`{}` and `{}` would both bring the same rows into `{}`",
                    other.name, load.name, load.target.name
                ));
                problems.error(error.help("use one load"), &load.place);
            } else if !is_summed
                && load.follows_changes()
                && other.follows_changes()
                && load.holder.shares_fields(&other.holder)
            {
                problems.error(
                    not_built(format!(
                        "overwriting the same fields from two tables, as `{}` and `{}` do,",
                        other.name, load.name
                    )),
                    &load.place,
                );
            }
        }
    }
}

pub fn report_unfilled(project: &Project, loads: &[LoadPlan], problems: &Problems) {
    for object in &project.tables {
        let table = &object.table;
        let feeding: Vec<&LoadPlan> = loads.iter().filter(|load| load.target.name == table.name).collect();
        if feeding.is_empty() {
            problems.warning(Error::invalid(format!("nothing loads `{}`", table.name)), &object.place);
            continue;
        }
        for position in table.data().filter(|&position| feeding.iter().all(|load| !load.holder.writes[position])) {
            let error = Error::invalid(format!("nothing fills `{}` of `{}`", table.fields[position].name, table.name));
            problems
                .warning(error.help("add a rule, a lookup or an end routine for it"), &object.field_places[position]);
        }
    }
}
