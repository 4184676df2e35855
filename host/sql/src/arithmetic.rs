//! The operators that replace DataFusion's where those wrap around or cut digits off.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Decimal128Type, i256};
use arrow::error::ArrowError;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The decimals that a quotient keeps, and beyond which a product is rounded.
const WORKING_SCALE: i8 = 18;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    operator: Operator,
    returns: DataType,
    signature: Signature,
}

impl Arithmetic {
    /// The replacement for `left operator right`, if it needs one.
    pub fn replacing(left: &DataType, operator: Operator, right: &DataType) -> Option<ScalarUDF> {
        use DataType::Decimal128;
        use Operator::{Divide, Minus, Multiply, Plus};
        let returns = match (left, operator, right) {
            (_, Plus | Minus | Multiply, _) if left.is_integer() && left == right => left.clone(),
            (Decimal128(_, a), Divide, Decimal128(..)) => Decimal128(38, WORKING_SCALE.max(*a)),
            (Decimal128(_, a), Multiply, Decimal128(_, b)) if a + b > WORKING_SCALE => {
                Decimal128(38, WORKING_SCALE.max(*a).max(*b))
            }
            _ => return None,
        };
        let signature = Signature::any(2, Volatility::Immutable);
        Some(ScalarUDF::new_from_impl(Self { operator, returns, signature }))
    }

    fn decimals(&self, left: &Decimal128Array, right: &Decimal128Array, scale: i8) -> Result<ArrayRef, ArrowError> {
        let overflow = || ArrowError::ArithmeticOverflow(String::new());
        let divide = self.operator == Operator::Divide;
        let shift = if divide { scale + right.scale() - left.scale() } else { left.scale() + right.scale() - scale };
        let power = i256::from_i128(10).checked_pow(shift.unsigned_abs().into()).ok_or_else(overflow)?;
        let result: Decimal128Array = try_binary(left, right, |a, b| {
            let (a, b) = (i256::from_i128(a), i256::from_i128(b));
            let (factor, divisor) = if divide { (power, b) } else { (b, power) };
            let dividend = a.checked_mul(factor).ok_or_else(overflow)?;
            rounded_quotient(dividend, divisor)?.to_i128().ok_or_else(overflow)
        })?;
        Ok(Arc::new(result.with_data_type(self.returns.clone())))
    }
}

/// Rounds half away from zero.
fn rounded_quotient(dividend: i256, divisor: i256) -> Result<i256, ArrowError> {
    let quotient = dividend.checked_div(divisor).ok_or(ArrowError::DivideByZero)?;
    let rest = (dividend - quotient * divisor).wrapping_abs();
    let reaches_half = rest >= divisor.wrapping_abs() - rest;
    Ok(if reaches_half { quotient + dividend.signum() * divisor.signum() } else { quotient })
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "exact_add",
            Operator::Minus => "exact_subtract",
            Operator::Multiply => "exact_multiply",
            _ => "exact_divide",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let left = call.args[0].to_array(call.number_rows)?;
        let right = call.args[1].to_array(call.number_rows)?;
        let result = match (&self.returns, self.operator) {
            (DataType::Decimal128(_, scale), _) => {
                self.decimals(left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>(), *scale)
            }
            (_, Operator::Plus) => numeric::add(&left, &right),
            (_, Operator::Minus) => numeric::sub(&left, &right),
            _ => numeric::mul(&left, &right),
        };
        Ok(ColumnarValue::Array(result?))
    }
}
