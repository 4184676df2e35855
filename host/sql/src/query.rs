//! Read-only queries over the caller's tables.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemorySchemaProvider, Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::Dialect;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan::{Aggregate, Distinct, Join, Sort, Window};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use futures::{StreamExt, stream};
use tokio::runtime::Runtime;

use crate::{CallerError, Engine, Error, exact, names};

/// The rows of a table.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, CallerError>> + Send>;

type Scan = dyn Fn(&[usize]) -> Result<Batches, CallerError> + Send + Sync;

/// A table that queries can read.
#[derive(Clone)]
pub struct Table {
    name: TableReference,
    schema: SchemaRef,
    scan: Arc<Scan>,
}

impl Table {
    /// `name` may have one dot in it. `scan` reads the columns at the positions that it is given.
    pub fn new(
        name: &str,
        schema: SchemaRef,
        scan: impl Fn(&[usize]) -> Result<Batches, CallerError> + Send + Sync + 'static,
    ) -> Self {
        let name = name.to_lowercase();
        let name = match name.split_once('.') {
            Some((group, table)) => TableReference::partial(group, table),
            None => TableReference::bare(name),
        };
        Self { name, schema, scan: Arc::new(scan) }
    }
}

/// The result of a query, batch by batch.
pub struct Answer {
    stream: SendableRecordBatchStream,
    runtime: Runtime,
}

impl Answer {
    pub fn schema(&self) -> SchemaRef {
        self.stream.schema()
    }
}

impl Iterator for Answer {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.runtime.block_on(self.stream.next())?.map_err(Error::failed))
    }
}

impl Engine {
    /// Starts a query. Statements that would change anything are refused.
    pub fn query(self, sql: &str, tables: Vec<Table>) -> Result<Answer, Error> {
        let mut statement = self.state.sql_to_statement(sql, &Dialect::Generic).map_err(Error::invalid)?;
        let named = self.state.resolve_table_references(&statement).map_err(Error::invalid)?;
        let context = SessionContext::new_with_state(self.state);
        let fields = tables.iter().filter(|table| named.contains(&table.name)).flat_map(|table| table.schema.fields());
        if let Statement::Statement(statement) = &mut statement {
            names::respell(statement.as_mut(), &fields.map(|field| field.name().as_str()).collect::<Vec<_>>());
        }
        let known: Vec<String> = tables.iter().map(|table| table.name.to_string()).collect();
        tables.into_iter().try_for_each(|table| register(&context, table)).map_err(Error::invalid)?;

        let runtime = Runtime::new().map_err(|error| Error::Caller(error.into()))?;
        let plan = runtime.block_on(context.state().statement_to_plan(statement)).map_err(|error| {
            let mut unknown = named.iter().map(ToString::to_string).filter(|name| !known.contains(name));
            match unknown.find(|name| error.to_string().contains(&format!("{name}' not found"))) {
                Some(name) => Error::UnknownTable { name, known },
                None => Error::invalid(error),
            }
        })?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only
            .verify_plan(&plan)
            .map_err(|_| Error::Invalid("only queries are allowed: `sql` changes nothing".into()))?;
        let plan = exact::plan(plan).map_err(Error::invalid)?;
        // Rows that are only picked come in the order in which they are stored, and that needs one thread.
        let reorders =
            |node: &LogicalPlan| Ok(matches!(node, Aggregate(_) | Join(_) | Sort(_) | Window(_) | Distinct(_)));
        let is_parallel = plan.exists(reorders).map_err(Error::invalid)?;
        context.state_ref().write().config_mut().options_mut().optimizer.enable_round_robin_repartition = is_parallel;
        let stream = runtime.block_on(async { context.execute_logical_plan(plan).await?.execute_stream().await });
        Ok(Answer { stream: stream.map_err(Error::failed)?, runtime })
    }
}

fn register(context: &SessionContext, table: Table) -> Result<()> {
    if let Some(group) = table.name.schema()
        && let Some(catalog) = context.catalog("datafusion")
        && catalog.schema(group).is_none()
    {
        catalog.register_schema(group, Arc::new(MemorySchemaProvider::new()))?;
    }
    context.register_table(table.name.clone(), Arc::new(table)).map(drop)
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&columns)?);
        let scan = Projected { table: self.clone(), columns, schema: Arc::clone(&schema) };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Projected {
    table: Table,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Projected {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = (self.table.scan)(&self.columns).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        let batches = batches.map(|batch| batch.map_err(DataFusionError::External));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream::iter(batches)))
    }
}
