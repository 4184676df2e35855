//! The steps of a load, as `check` resolves them.
//!
//! Each value that a step writes gets a new slot, so what any value was computed from can be traced.

use std::collections::BTreeSet;

use super::{BoundRoutine, Converter, LookupStep};
use crate::formats::Rounding;
use crate::model::range::Range;
use crate::model::{Field, Place};
use crate::project::Phase;

pub struct Pipeline {
    /// The source's fields come first.
    pub slots: Vec<Slot>,
    /// The slots that a packet's columns fill.
    pub inputs: Vec<usize>,
    pub steps: Vec<Step>,
    /// For each field of the target, its slot if the load writes it.
    pub outputs: Vec<Option<usize>>,
    pub target_fields: Vec<Field>,
    /// The routines that rules can call.
    pub functions: Vec<BoundRoutine>,
}

#[derive(Debug, Clone)]
pub struct Slot {
    pub field: Field,
    /// The target's key is computed from it, so even a deletion needs it to be right.
    pub feeds_key: bool,
}

pub struct Step {
    pub phase: Phase,
    /// What the monitor calls it.
    pub label: String,
    /// The row or key that asks for it.
    pub place: Place,
    pub reads: Vec<usize>,
    /// Each slot that it writes, with the slot that had the field's value before.
    pub writes: Vec<(usize, Option<usize>)>,
    pub action: Action,
    pub drops_rows: bool,
    /// Its results move with the time or with control values.
    pub is_moving: bool,
}

pub enum Action {
    /// Passes a value on to a field of another type.
    Map,
    Rule(String),
    Condition(String),
    Ranges(Vec<Range>),
    FilterRoutine(BoundRoutine),
    Conversion(Converter),
    Lookup(LookupStep),
    Routine(BoundRoutine),
}

/// The steps that some slots are computed by.
#[derive(Debug, Clone)]
pub struct Subset {
    pub(super) steps: Vec<bool>,
    /// Positions among the pipeline's inputs.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Pipeline {
    /// All that `slots` are computed from, and they themselves, through the steps that `follows` allows.
    pub fn trace(&self, slots: impl IntoIterator<Item = usize>, follows: impl Fn(&Step) -> bool) -> BTreeSet<usize> {
        let mut found: BTreeSet<usize> = slots.into_iter().collect();
        for step in self.steps.iter().rev() {
            if step.writes.iter().any(|(slot, _)| found.contains(slot)) && follows(step) {
                found.extend(&step.reads);
            }
        }
        found
    }

    /// What it takes to compute `outputs`, and to run the steps that `also` chooses by their position.
    pub fn subset(&self, outputs: Vec<usize>, also: impl Fn(usize, &Step) -> bool) -> Subset {
        let chosen = || self.steps.iter().enumerate().map(|(at, step)| (step, also(at, step)));
        let read = chosen().filter(|(_, chosen)| *chosen).flat_map(|(step, _)| &step.reads);
        let slots = self.trace(read.chain(&outputs).copied(), |_| true);
        let steps = chosen().map(|(step, chosen)| chosen || step.writes.iter().any(|(slot, _)| slots.contains(slot)));
        let inputs = (0..self.inputs.len()).filter(|&at| slots.contains(&self.inputs[at]));
        Subset { steps: steps.collect(), inputs: inputs.collect(), outputs }
    }

    /// The step that has made the values that a step writes: itself, unless it only passes them on. `None` if they are
    /// the source's.
    pub(super) fn maker<'a>(&'a self, step: &'a Step) -> Option<&'a Step> {
        if !matches!(step.action, Action::Map | Action::Conversion(_)) {
            return Some(step);
        }
        self.maker(self.steps.iter().find(|earlier| earlier.writes.iter().any(|(slot, _)| *slot == step.reads[0]))?)
    }

    /// Computed numbers are rounded to their field; delivered ones must fit it.
    pub(super) fn rounding(&self, step: &Step) -> Rounding {
        match self.maker(step).map(|maker| &maker.action) {
            Some(Action::Rule(_) | Action::Routine(_)) => Rounding::HalfAwayFromZero,
            _ => Rounding::Refuse,
        }
    }

    pub fn steps_of<'a>(&'a self, subset: &'a Subset) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().zip(&subset.steps).filter(|(_, runs)| **runs).map(|(step, _)| step)
    }

    pub fn routines(&self) -> impl Iterator<Item = &BoundRoutine> {
        let steps = self.steps.iter().filter_map(|step| match &step.action {
            Action::Routine(bound) | Action::FilterRoutine(bound) => Some(bound),
            _ => None,
        });
        steps.chain(&self.functions)
    }

    pub fn all_input_fields(&self) -> Vec<Field> {
        self.fields(self.inputs.iter().copied())
    }

    pub fn input_fields(&self, positions: &[usize]) -> Vec<Field> {
        self.fields(positions.iter().map(|&at| self.inputs[at]))
    }

    pub fn fields(&self, slots: impl IntoIterator<Item = usize>) -> Vec<Field> {
        slots.into_iter().map(|slot| self.slots[slot].field.clone()).collect()
    }

    /// Whether a row with the record mode D passes a step whatever that says of it.
    pub fn excuses_deletions(&self, step: &Step) -> bool {
        match step.action {
            Action::Condition(_) => {
                !step.reads.iter().all(|&slot| self.slots[slot].feeds_key || self.slots[slot].field.is_mode())
            }
            // These tell the fields apart by themselves.
            Action::Ranges(_) | Action::FilterRoutine(_) => false,
            _ => !step.writes.iter().any(|&(slot, _)| self.slots[slot].feeds_key),
        }
    }
}
