//! Functions that the caller adds to SQL.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use crate::CallerError;

type Body = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef, CallerError> + Send + Sync;

type Check = dyn Fn(usize, &DataType) -> Option<String> + Send + Sync;

/// A scalar function over whole columns.
pub struct Function {
    name: String,
    parameters: Vec<Option<DataType>>,
    required: usize,
    returns: DataType,
    signature: Signature,
    body: Box<Body>,
    check: Box<Check>,
}

impl Function {
    /// `body` gets the number of rows and one column for each argument, cast to its parameter's type
    /// where that is given.
    pub fn new(
        name: &str,
        parameters: impl IntoIterator<Item = Option<DataType>>,
        returns: DataType,
        body: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef, CallerError> + Send + Sync + 'static,
    ) -> Self {
        let parameters: Vec<_> = parameters.into_iter().collect();
        // Volatile, or the planner would call the body while it folds constants.
        let signature = Signature::user_defined(Volatility::Volatile);
        Self {
            name: name.into(),
            required: parameters.len(),
            parameters,
            returns,
            signature,
            body: Box::new(body),
            check: Box::new(|_, _| None),
        }
    }

    /// Lets callers leave out all but the first `required` arguments.
    pub fn requiring(self, required: usize) -> Self {
        Self { required, ..self }
    }

    /// `check` says what is wrong with the type of the argument at a position.
    pub fn checking(self, check: impl Fn(usize, &DataType) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { check: Box::new(check), ..self }
    }

    pub(crate) fn into_udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        if !(self.required..=self.parameters.len()).contains(&given.len()) {
            return plan_err!("{} takes {} argument(s), not {}", self.name, self.parameters.len(), given.len());
        }
        if let Some(cause) = given.iter().enumerate().find_map(|(at, given)| (self.check)(at, given)) {
            return plan_err!("{}: {cause}", self.name);
        }
        let coerce = |(given, wanted): (&DataType, &Option<DataType>)| match wanted {
            // A cast would read 20260131 as that many days since 1970.
            Some(wanted) if wanted.is_temporal() && given.is_numeric() => {
                plan_err!("{} takes a date or time, not a number", self.name)
            }
            wanted => Ok(wanted.as_ref().unwrap_or(given).clone()),
        };
        given.iter().zip(&self.parameters).map(coerce).collect()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns = call.args.into_iter().map(|value| value.into_array(rows)).collect::<Result<Vec<_>>>()?;
        (self.body)(&columns, rows).map(ColumnarValue::Array).map_err(DataFusionError::External)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
