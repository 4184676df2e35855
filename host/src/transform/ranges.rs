//! A load's ranges as a step.

use arrow::buffer::BooleanBuffer;

use super::{Applied, Input, Operation, Slot};
use crate::formats::RangeTable;
use crate::model::range::Range;
use crate::model::{Mode, Result};
use crate::sandbox::Failed;

/// Deletions pass the ranges of fields outside the key.
pub struct RangeFilter {
    table: RangeTable,
    feeds_key: Vec<bool>,
}

impl RangeFilter {
    pub fn new(ranges: &[Range], slots: &[Slot]) -> Result<Self> {
        let table = RangeTable::new(ranges, &slots.iter().map(|slot| slot.field.clone()).collect::<Vec<_>>())?;
        Ok(Self {
            feeds_key: table.reads().map(|at| slots[at].feeds_key || slots[at].field.is_mode()).collect(),
            table,
        })
    }
}

impl Operation for RangeFilter {
    fn apply(&self, input: &Input<'_>) -> Result<Applied, Failed> {
        let is_deletion: BooleanBuffer = input.rows.iter().map(|row| row.mode == Mode::Delete).collect();
        let mut passed = BooleanBuffer::new_set(input.rows.len());
        for (passes, &feeds_key) in self.table.passes(|at| input.columns[at].clone()).zip(&self.feeds_key) {
            passed = &passed & &if feeds_key { passes? } else { &passes? | &is_deletion };
        }
        let origins = (passed.count_set_bits() < passed.len()).then(|| passed.set_indices_u32().collect());
        Ok(Applied { origins, ..Applied::default() })
    }
}
