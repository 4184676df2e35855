//! Works out the target's values that follow from a file's name alone.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;

use crate::activate::Slicing;
use crate::check::LoadPlan;
use crate::model::ordinal::ordinals;
use crate::model::{Error, Field, Mode, Packet, Result, Row, text};
use crate::project::parse_value;
use crate::transform::{Action, Transformer};
use crate::warehouse::Period;

/// The values in a name, by source field.
type Values = BTreeMap<String, String>;

/// The load's slicing, with what the name and `--window` state.
pub fn slicing(
    load: &LoadPlan,
    transformer: &Transformer<'_>,
    named: &Values,
    window: Option<&[String; 2]>,
) -> Result<Slicing> {
    let mut slicing = load.slicing.clone();
    for (position, (at, field)) in load.slicing.per.iter().enumerate() {
        let as_named = || parse_value(named.iter().find(|(name, _)| field.is_named(name))?.1, field).ok();
        slicing.stated.extend(value(load, transformer, named, *at)?.or_else(as_named).map(|value| (position, value)));
    }
    if let Some((position, _)) = slicing.stated.iter().find(|(_, value)| value.null_count() > 0) {
        let error =
            Error::failed(format!("`{}`, which `per` names, is empty in all rows", slicing.per[*position].1.name));
        return Err(error.help("if its rule reads a control value, set that"));
    }
    slicing.stated_window =
        slicing.window.as_ref().zip(window).map(|((_, field), window)| periods(field, window)).transpose()?;
    Ok(slicing)
}

pub fn periods(field: &Field, [first, last]: &[String; 2]) -> Result<[Period; 2]> {
    let period = |text: &String| {
        let column =
            parse_value(text, field).map_err(|error| Error::invalid(&error.message).within("in `--window`"))?;
        let ordinal = ordinals(&column)[0]
            .ok_or_else(|| Error::invalid(format!("{} in `--window` is not a period", text::quoted(text))))?;
        Ok::<_, Error>(Period { ordinal, text: text::value(&column, 0) })
    };
    let periods = [period(first)?, period(last)?];
    if periods[0].ordinal > periods[1].ordinal {
        return Err(Error::invalid(format!("the window {first}..{last} ends before it starts")));
    }
    Ok(periods)
}

/// What the name says in terms of the target's fields, for the loads that will read a journal.
pub fn in_target(load: &LoadPlan, transformer: &Transformer<'_>, named: &Values) -> Result<Values> {
    let mut values = Values::new();
    for (at, field) in load.target.fields.iter().enumerate().filter(|_| !named.is_empty()) {
        let value = value(load, transformer, named, at)?.filter(|value| value.null_count() == 0);
        values.extend(value.map(|value| (field.name.clone(), text::value(&value, 0))));
    }
    Ok(values)
}

/// A column of the one value that a field of the target has in all rows, if it depends on nothing but the name.
fn value(load: &LoadPlan, transformer: &Transformer<'_>, named: &Values, at: usize) -> Result<Option<ArrayRef>> {
    let pipeline = &load.pipeline;
    let Some(slot) = pipeline.outputs[at] else { return Ok(None) };
    let subset = pipeline.subset(vec![slot], |_, _| false);
    let sees_rows = |step: &crate::transform::Step| {
        (load.has_packet_routine && matches!(step.action, Action::Routine(_)))
            || step.reads.iter().any(|&slot| pipeline.slots[slot].field.is_mode())
    };
    let fields = pipeline.input_fields(&subset.inputs);
    let columns: Option<_> = fields.iter().map(|field| parse_value(named.get(&field.name)?, field).ok()).collect();
    let Some(columns) = columns.filter(|_| !pipeline.steps_of(&subset).any(sees_rows)) else { return Ok(None) };
    let mut packet = transformer
        .run_subset(&subset, Packet { rows: vec![Row::new(0, Mode::After)], columns, ..Packet::default() })?;
    Ok(packet.columns.pop().filter(|column| column.len() == 1))
}
