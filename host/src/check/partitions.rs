//! Checks a table's scheme against its fields.

use super::overlap::Filter;
use crate::formats::RangeTable;
use crate::model::Error;
use crate::project::{Problems, Project};
use crate::transform::Slot;

pub fn check(project: &Project, problems: &Problems) {
    for object in project.tables.iter().filter(|object| !object.doubtful) {
        let table = &object.table;
        let Some(scheme) =
            project.schemes.iter().find(|rows| table.keeping.scheme.as_ref().is_some_and(|own| own.name == rows.name))
        else {
            continue;
        };
        let slots: Vec<Slot> =
            table.fields.iter().map(|field| Slot { field: field.clone(), feeds_key: false }).collect();
        let mut earlier: Vec<(&String, Filter)> = Vec::new();
        for (name, ranges) in scheme.partitions.iter().filter(|(_, ranges)| !ranges.is_empty()) {
            let is_sound = |range: &&crate::project::At<_>| {
                let compiled =
                    RangeTable::new(std::slice::from_ref(&range.value), &table.fields).and_then(|compiled| {
                        match compiled.reads().find(|&at| table.aggregates[at].is_some()) {
                            Some(at) => Err(Error::invalid(format!(
                                "`{}` changes with each row that is added to it",
                                table.fields[at].name
                            ))
                            .help("divide the table by a field of its key")),
                            None => Ok(()),
                        }
                    });
                problems
                    .take(compiled.map_err(|error| error.within(format!("for `{}`", table.name))), &range.place)
                    .is_some()
            };
            if ranges.iter().filter(is_sound).count() < ranges.len() {
                continue;
            }
            let filter = Filter::of(None, ranges, &slots.iter().collect::<Vec<_>>());
            if let Some((other, _)) = earlier.iter().find(|(_, other)| !other.excludes(&filter, false)) {
                let error = Error::invalid(format!(
                    "the partitions `{other}` and `{}` of `{}` may overlap",
                    name.value, scheme.name
                ));
                problems.error(
                    error.help("keep them apart in one field: by values, ranges, or patterns of the form `AB*`"),
                    &name.place,
                );
            }
            earlier.push((name, filter));
        }
    }
}
