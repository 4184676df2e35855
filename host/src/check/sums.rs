//! Refuses the loads that would count wrongly.

use std::collections::{BTreeSet, HashMap};

use super::overlap::{Filter, Value};
use super::{Checker, From, LoadPlan};
use crate::model::{Aggregate, Error, Field, TableKind};
use crate::project::{Delivers, Load, Transformation, Unit};
use crate::sql;
use crate::transform::{Action, Pipeline, Step};

const VIA_STORE: &str = "load them into a store, and this table from that store";

/// For each table and field that sums without a unit, the one unit that the filters let in.
pub type Pinned = HashMap<(String, usize), Value>;

/// `measures` are those of its source.
pub fn check(
    checker: &Checker<'_>,
    load: &LoadPlan,
    (declared, transformation): (&Load, &Transformation),
    measures: &[String],
    pinned: &mut Pinned,
) {
    let mut refusals: Vec<Error> = match load.delivers {
        Some(Delivers::AfterImages) => after_images(load).into_iter().collect(),
        Some(Delivers::BeforeAfterImages) => before_images(load, measures),
        Some(Delivers::Additive) => {
            overwritten_differences(load, measures).chain(bent_differences(load, measures)).collect()
        }
        _ => Vec::new(),
    };
    let units = |name: &str| checker.tables.get(name).map_or(&[][..], |object| &object.units);
    let source_units = if let From::Source(source) = &load.from { &source.units } else { units(load.from.name()) };
    if !load.is_self_load() {
        let filter = Filter::new(&declared.filter, &load.pipeline);
        refusals.extend(
            aggregated(load, Aggregate::Sum)
                .filter_map(|at| mixed_units(load, at, [source_units, units(&load.target.name)], (&filter, pinned))),
        );
        refusals.extend(unlisted(load, transformation));
    }
    refusals.into_iter().for_each(|error| checker.problems.error(error, &load.place));
}

/// The fields of a journal that are computed from measures.
pub fn negated(load: &LoadPlan, measures: &[String]) -> Vec<usize> {
    let applies = load.target.kind == TableKind::Journal && load.delivers.is_some_and(Delivers::adds_up);
    let is_negated = |&at: &usize| {
        load.target.fields[at].kind.is_number() && operands(load, at).any(|field| measures.contains(&field.name))
    };
    (0..load.target.fields.len()).filter(|_| applies).filter(is_negated).collect()
}

fn aggregated(load: &LoadPlan, way: Aggregate) -> impl Iterator<Item = usize> {
    load.target.aggregated(way).filter(|&at| load.holder.writes[at])
}

fn extremes(load: &LoadPlan) -> impl Iterator<Item = usize> {
    aggregated(load, Aggregate::Min).chain(aggregated(load, Aggregate::Max))
}

/// The source's fields whose values go into a field of the target. Text counts only where it is read as a number.
fn operands(load: &LoadPlan, at: usize) -> impl Iterator<Item = &Field> {
    let pipeline = &load.pipeline;
    let mut found: BTreeSet<usize> = pipeline.outputs[at].into_iter().collect();
    for step in pipeline.steps.iter().rev() {
        if step.writes.iter().any(|(slot, _)| found.contains(slot)) {
            found.extend(step_operands(pipeline, step));
        }
    }
    pipeline.inputs.iter().filter(move |slot| found.contains(slot)).map(|&slot| &pipeline.slots[slot].field)
}

fn step_operands(pipeline: &Pipeline, step: &Step) -> Vec<usize> {
    let is_operand = |&slot: &usize| {
        let field = &pipeline.slots[slot].field;
        match &step.action {
            Action::Map | Action::Conversion(_) => true,
            Action::Routine(_) => field.kind.is_number() && !pipeline.slots[slot].feeds_key,
            Action::Rule(rule) => {
                let casts = rule.to_lowercase().contains("cast") || rule.contains("::");
                (field.kind.is_number() || (field.kind.is_text() && casts))
                    && sql::operands(rule).iter().any(|name| field.is_named(name))
            }
            _ => false,
        }
    };
    step.reads.iter().copied().filter(is_operand).collect()
}

fn after_images(load: &LoadPlan) -> Option<Error> {
    let (from, to) = (load.from.name(), &load.target.name);
    let error = Error::invalid(format!("`{from}` delivers after images, which cannot be summed into `{to}`"));
    load.holder.aggregates.then(|| error.note("a changed row would be counted twice").help(VIA_STORE))
}

fn before_images(load: &LoadPlan, measures: &[String]) -> Vec<Error> {
    let (from, name) = (load.from.name(), |at: usize| &load.target.fields[at].name);
    let extremes = extremes(load).map(|at| {
        Error::invalid(format!(
            "the before images of `{from}` cannot be taken out of a minimum or maximum, such as `{}`",
            name(at)
        ))
        .help(VIA_STORE)
    });
    let unlisted = aggregated(load, Aggregate::Sum).flat_map(|at| {
        operands(load, at).filter(|field| !measures.contains(&field.name)).map(move |field| {
            Error::invalid(format!(
                "`{}` feeds the sum `{}`, but is not among the `measures` of `{from}`",
                field.name,
                name(at)
            ))
            .note("measures are the numbers that before images have negated")
            .help(format!("list it there, as a number; or if they do not negate it, {VIA_STORE}"))
        })
    });
    extremes.chain(unlisted).collect()
}

/// Where a source lists no measures, any of its numbers may be a difference.
fn overwritten_differences(load: &LoadPlan, measures: &[String]) -> impl Iterator<Item = Error> {
    let is_difference = |at: usize, field: &Field| {
        measures.contains(&field.name)
            || (field.kind.is_number() && measures.is_empty())
            || load.target.measures.contains(&at)
    };
    let overwritten = load.overwritten().filter(|_| load.target.kind == TableKind::Store);
    overwritten.filter(move |&at| operands(load, at).any(|field| is_difference(at, field))).map(|at| {
        let (from, name) = (load.from.name(), &load.target.fields[at].name);
        Error::invalid(format!("`{from}` delivers differences, which would overwrite `{name}` of `{}`", load.target.name))
            .help(format!("add `sum = [\"{name}\"]` to the transformation; or if it is no difference, list those that are under the source's `measures`"))
    })
}

/// What is done to each difference must come to the same as if it were done to their total.
fn bent_differences(load: &LoadPlan, measures: &[String]) -> Option<Error> {
    let (pipeline, field) = (&load.pipeline, |slot: usize| &load.pipeline.slots[slot].field);
    let mut differences: BTreeSet<usize> =
        pipeline.inputs.iter().copied().filter(|&slot| measures.contains(&field(slot).name)).collect();
    let refusal = |slot: usize, what: &str| {
        Error::invalid(format!("`{}` is a difference, so {what} would not hold for its total", field(slot).name))
            .help("sum the differences in a store, and do this from there; or if each row stands for itself, take the field out of the source's `measures`")
    };
    for step in &pipeline.steps {
        let read: Vec<usize> = step.reads.iter().copied().filter(|slot| differences.contains(slot)).collect();
        let Some(&first) = read.first() else { continue };
        let is_linear = match &step.action {
            Action::Rule(rule) => {
                let calls = |name: &str| rule.to_lowercase().contains(&name.to_lowercase());
                pipeline.functions.iter().any(|bound| calls(&bound.routine.signature().name))
                    || sql::is_linear(rule, &|name| read.iter().any(|&slot| field(slot).is_named(name)))
            }
            Action::Condition(_) | Action::Ranges(_) | Action::Lookup(_) => false,
            _ => true,
        };
        if !is_linear {
            return Some(refusal(first, "this").at(&step.place));
        }
        differences.extend(step.writes.iter().map(|&(slot, _)| slot).filter(|&slot| field(slot).kind.is_number()));
    }
    let slot = extremes(load).filter_map(|at| pipeline.outputs[at]).find(|slot| differences.contains(slot))?;
    Some(refusal(slot, "a minimum or maximum"))
}

fn mixed_units(
    load: &LoadPlan,
    at: usize,
    [source_units, target_units]: [&[Unit]; 2],
    (filter, pinned): (&Filter, &mut Pinned),
) -> Option<Error> {
    let (pipeline, table) = (&load.pipeline, &load.target);
    let of = |units: &[Unit], field: &Field| {
        units.iter().find(|unit| field.is_named(&unit.of)).map(|unit| unit.field.value.clone())
    };
    let declared = of(target_units, &table.fields[at])
        .filter(|unit| table.position(unit).is_some_and(|at| !table.key.contains(&at)));
    // A sum whose computation reads the unit has been converted.
    let read = pipeline.trace(pipeline.outputs[at], |_| true);
    let mut is_kept_apart = |unit: &String| {
        let slot = pipeline.inputs.iter().find(|&&slot| pipeline.slots[slot].field.is_named(unit));
        slot.is_some_and(|slot| {
            pipeline.slots[*slot].feeds_key
                || read.contains(slot)
                || filter
                    .pinned(&pipeline.slots[*slot].field)
                    .is_some_and(|unit| *pinned.entry((table.name.clone(), at)).or_insert(unit.clone()) == unit)
        })
    };
    let unit = declared
        .or_else(|| operands(load, at).filter_map(|field| of(source_units, field)).find(|unit| !is_kept_apart(unit)))?;
    let error = Error::invalid(format!(
        "`{}` of `{}` would add up values of different `{unit}`",
        table.fields[at].name, table.name
    ));
    Some(error.help(format!("add `{unit}` to the key, or convert the values to one unit")))
}

/// A store's field is summed by all loads or by none.
fn unlisted(load: &LoadPlan, transformation: &Transformation) -> impl Iterator<Item = Error> {
    let written = load.target.data().filter(|&at| load.holder.writes[at] && load.target.kind == TableKind::Store);
    written.filter_map(move |at| {
        let (field, way) = (&load.target.fields[at], load.target.aggregates[at]?.word());
        let error = Error::invalid(format!(
            "`{}` would overwrite `{}`, which another transformation keeps as a `{way}`",
            transformation.name, field.name
        ));
        (!transformation.aggregates.iter().any(|(_, name)| field.is_named(name)))
            .then(|| error.help(format!("list it under `{way}` here too")))
    })
}
