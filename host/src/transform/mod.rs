//! Takes packets from a source's fields to a target's: filter, start steps, rules, end steps.

mod conversion;
mod formula;
mod lookup;
mod pipeline;
mod ranges;
mod routine;
mod runner;
mod table_index;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;

pub use conversion::Converter;
pub use formula::{Compiled, compile_condition, compile_rule};
pub use lookup::{Lookup, LookupStep};
pub use pipeline::{Action, Pipeline, Slot, Step, Subset};
pub use routine::{BoundRoutine, FieldMessages};
pub use runner::Transformer;
pub use tally::{Rejected, Tally};

use crate::formats::Notation;
use crate::model::{Fault, Row};
use crate::sandbox::{Effects, Failed};
use crate::sql::Environment;
use crate::warehouse::Version;

/// What the steps of one request can see beside its rows.
#[derive(Default)]
pub struct Context {
    pub environment: Environment,
    /// The tables that its lookups and routines read.
    pub tables: BTreeMap<String, Arc<Version>>,
    /// For each table that is looked up frozen, its version for the rows that each request wrote to the source.
    pub frozen: BTreeMap<String, BTreeMap<u64, Arc<Version>>>,
    pub notation: Arc<Notation>,
}

/// A step, ready for the packets of one request.
trait Operation: Send + Sync {
    fn apply(&self, input: &Input<'_>) -> Result<Applied, Failed>;

    fn as_lookup(&self) -> Option<&Lookup<'_>> {
        None
    }
}

/// What a step reads of a packet.
struct Input<'a> {
    packet: u64,
    written: u64,
    rows: &'a [Row],
    columns: &'a [ArrayRef],
}

/// What a step makes of a packet. Faults name rows of the input.
#[derive(Default)]
struct Applied {
    /// One for each field that the step writes, not yet fitted to its type.
    columns: Vec<ArrayRef>,
    /// The rising input row of each row that goes on, unless each goes on once.
    origins: Option<Vec<u32>>,
    rejects: Vec<Fault>,
    warnings: Vec<Fault>,
    effects: Effects,
}
