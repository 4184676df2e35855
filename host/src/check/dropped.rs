//! Works out what can be known of the delivered rows that a load's steps drop.
//!
//! A step that goes by the time, or by the very fields in question, only selects. It runs as part of a projection, so
//! that the rows which it drops stay unseen.

use super::LoadPlan;
use crate::activate::Feed;
use crate::model::TableKind;
use crate::project::Phase;
use crate::transform::{Action, Step, Subset};

/// What computes some fields of the target, and no others.
pub struct Projection {
    pub fields: Vec<usize>,
    pub subset: Subset,
}

/// The key, if a change of its image can take a row out of the load.
pub fn key(load: &LoadPlan) -> Option<Projection> {
    let (pipeline, holder) = (&load.pipeline, &load.holder);
    let slots = load.target.key.iter().filter_map(|&at| pipeline.outputs[at]);
    let of_key = pipeline.trace(slots, |step| matches!(step.action, Action::Map | Action::Conversion(_)));
    let selects = |step: &Step| {
        step.is_moving || (step.phase == Phase::Filter && step.reads.iter().all(|slot| of_key.contains(slot)))
    };
    let applies = load.target.kind == TableKind::Store
        && !holder.aggregates
        && (matches!(holder.feed, Feed::AfterImages | Feed::BeforeAfterImages)
            || (matches!(holder.feed, Feed::Snapshots { .. }) && load.max_errors.is_some()))
        && pipeline.steps.iter().any(|step| step.drops_rows && !selects(step));
    projection(load, load.target.key.clone(), selects).filter(|_| applies)
}

/// The fields of `per` and `window`: a file speaks for a plant even if none of its rows passes the filter.
pub fn slice(load: &LoadPlan) -> Option<Projection> {
    let fields: Vec<usize> = load.slicing.per.iter().chain(&load.slicing.window).map(|(at, _)| *at).collect();
    let feeding = load.pipeline.trace(fields.iter().filter_map(|&at| load.pipeline.outputs[at]), |_| true);
    let selects = |step: &Step| step.is_moving || step.reads.iter().any(|slot| feeding.contains(slot));
    projection(load, fields, selects).filter(|_| load.delivers.is_some() && !load.slicing.is_whole())
}

pub fn stacked_key(load: &LoadPlan) -> Option<Projection> {
    let slice = load.slicing.per.iter().chain(&load.slicing.window).map(|(at, _)| *at);
    let fields = load.target.key.iter().copied().chain(slice).filter(|&at| load.pipeline.outputs[at].is_some());
    projection(load, fields.collect(), |_| false).filter(|_| load.delivers.is_some())
}

fn projection(load: &LoadPlan, fields: Vec<usize>, selects: impl Fn(&Step) -> bool) -> Option<Projection> {
    let slots = fields.iter().map(|&at| load.pipeline.outputs[at]).collect::<Option<_>>()?;
    let subset = load.pipeline.subset(slots, |_, step| step.drops_rows && selects(step));
    // A routine that sees other rows would make something else of a row by itself.
    let has_routine = load.pipeline.steps_of(&subset).any(|step| matches!(step.action, Action::Routine(_)));
    (!(has_routine && load.has_packet_routine)).then_some(Projection { fields, subset })
}
