//! Tells from the lowest and highest values of some rows whether a query can want any of them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

/// What a query asks of the rows of a table.
#[derive(Debug)]
pub struct Condition(Option<PruningPredicate>);

impl Condition {
    pub(crate) fn new(session: &dyn Session, filters: &[Expr], schema: &SchemaRef) -> Self {
        let predicate = conjunction(filters.iter().cloned()).and_then(|all| {
            let compiled = session.create_physical_expr(all, &DFSchema::try_from(Arc::clone(schema)).ok()?).ok()?;
            PruningPredicateBuilder::new()
                .with_file_schema(Arc::clone(schema))
                .with_max_in_list_size(200)
                .try_build(compiled)
                .ok()
        });
        Self(predicate)
    }

    /// Whether it can hold for a row whose value in a column lies in one of some stretches. NULL is a stretch by itself.
    pub fn may_hold(&self, column: usize, lows: &ArrayRef, highs: &ArrayRef) -> bool {
        self.0.as_ref().is_none_or(|predicate| {
            let stretches = Stretches { column: predicate.schema().field(column).name(), lows, highs };
            predicate.prune(&stretches).map_or(true, |kept| kept.contains(&true))
        })
    }
}

struct Stretches<'a> {
    column: &'a str,
    lows: &'a ArrayRef,
    highs: &'a ArrayRef,
}

impl PruningStatistics for Stretches<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        (column.name == self.column).then(|| Arc::clone(self.lows))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        (column.name == self.column).then(|| Arc::clone(self.highs))
    }

    fn num_containers(&self) -> usize {
        self.lows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts = (0..self.lows.len()).map(|at| u64::from(self.lows.is_null(at)));
        (column.name == self.column).then(|| Arc::new(UInt64Array::from_iter_values(counts)) as ArrayRef)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_value(1, self.lows.len())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
