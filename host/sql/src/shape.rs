//! What can be told of an expression from its syntax alone.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator as Operator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
    visit_expressions, visit_expressions_mut,
};

use crate::formula::syntax;

/// A condition, as far as it compares fields with constants.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Test {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    /// The field, or expression, stands to the value in one of these ways.
    Compare {
        field: String,
        ways: &'static [Ordering],
        value: String,
        is_quoted: bool,
    },
    IsNull(String),
    /// Anything else, as it is written.
    Other(String),
}

impl Test {
    pub fn of(sql: &str) -> Self {
        syntax(sql).map_or_else(|_| Self::Other(sql.into()), |expr| test(&expr))
    }

    pub fn negated(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }
}

fn test(expr: &Expr) -> Test {
    let other = || Test::Other(expr.to_string());
    let compare = |field: &Expr, ways, value: &Expr| match (field, constant(value)) {
        (Expr::Identifier(field), Some((value, is_quoted))) => {
            Test::Compare { field: field.value.clone(), ways, value, is_quoted }
        }
        (_, Some((value, is_quoted))) => Test::Compare { field: field.to_string(), ways, value, is_quoted },
        _ => Test::Other(format!("{field} {ways:?} {value}")),
    };
    match expr {
        Expr::Nested(inner) => test(inner),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => test(expr).negated(true),
        Expr::BinaryOp { left, op, right } => match op {
            Operator::And => Test::All(vec![test(left), test(right)]),
            Operator::Or => Test::Any(vec![test(left), test(right)]),
            Operator::Eq | Operator::NotEq => compare(left, &[Equal], right).negated(*op == Operator::NotEq),
            Operator::Lt | Operator::GtEq => compare(left, &[Less], right).negated(*op == Operator::GtEq),
            Operator::Gt | Operator::LtEq => compare(left, &[Greater], right).negated(*op == Operator::LtEq),
            _ => other(),
        },
        Expr::InList { expr, list, negated } => {
            Test::Any(list.iter().map(|value| compare(expr, &[Equal], value)).collect()).negated(*negated)
        }
        Expr::Between { expr, negated, low, high } => {
            Test::Any(vec![compare(expr, &[Less], low), compare(expr, &[Greater], high)]).negated(!negated)
        }
        Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
            let start = constant(pattern).and_then(|(pattern, _)| Some(pattern.strip_suffix('%')?.to_owned()));
            let beyond = |ways, value| compare(expr, ways, &Expr::value(Value::SingleQuotedString(value)));
            match start.filter(|start| !start.contains(['%', '_', '\\'])) {
                Some(start) => {
                    Test::Any(vec![beyond(&[Greater], format!("{start}{}", char::MAX)), beyond(&[Less], start)])
                        .negated(!negated)
                }
                None => Test::Other(format!("{expr} LIKE {pattern}")).negated(*negated),
            }
        }
        Expr::IsNull(field) | Expr::IsNotNull(field) => match field.as_ref() {
            Expr::Identifier(field) => Test::IsNull(field.value.clone()).negated(matches!(expr, Expr::IsNotNull(_))),
            _ => other(),
        },
        _ => other(),
    }
}

/// A literal's text, and whether it stands in quotes.
fn constant(expr: &Expr) -> Option<(String, bool)> {
    let value = match expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => return Some((format!("-{}", constant(expr)?.0), false)),
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) => &typed.value.value,
        _ => return None,
    };
    match value {
        Value::Number(number, _) => Some((number.clone(), false)),
        Value::SingleQuotedString(text) => Some((text.clone(), true)),
        _ => None,
    }
}

/// The fields whose values go into the result, as against those that only choose between results.
pub fn operands(sql: &str) -> Vec<String> {
    let Ok(mut expr) = syntax(sql) else { return Vec::new() };
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut expr, |expr| {
        if let Expr::Case { operand, conditions, .. } = expr {
            *operand = None;
            conditions.iter_mut().for_each(|when| when.condition = Expr::value(Value::Null));
        }
        ControlFlow::Continue(())
    });
    names(&expr)
}

fn names(expr: &Expr) -> Vec<String> {
    let mut names = Vec::new();
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions(expr, |expr| {
        if let Expr::Identifier(name) = expr {
            names.push(name.value.clone());
        }
        ControlFlow::Continue(())
    });
    names
}

/// Whether its results for two rows add up to its result for their sum, rounding aside, where the rows differ
/// only in the fields that `is_measure` chooses.
pub fn is_linear(sql: &str, is_measure: &dyn Fn(&str) -> bool) -> bool {
    syntax(sql).is_ok_and(|expr| linear(&expr, is_measure))
}

fn linear(expr: &Expr, is_measure: &dyn Fn(&str) -> bool) -> bool {
    let is_fixed = |expr: &Expr| !names(expr).iter().any(|name| is_measure(name));
    let linear = |expr: &Expr| linear(expr, is_measure);
    match expr {
        Expr::Identifier(name) => is_measure(&name.value),
        Expr::Value(value) => value.value == Value::Null || value.to_string().parse() == Ok(0.0),
        Expr::Nested(expr) | Expr::Cast { expr, .. } | Expr::UnaryOp { expr, .. } => linear(expr),
        Expr::BinaryOp { left, op, right } => match op {
            Operator::Plus | Operator::Minus => linear(left) && linear(right),
            Operator::Multiply if is_fixed(left) => linear(right),
            Operator::Multiply | Operator::Divide => linear(left) && is_fixed(right),
            _ => false,
        },
        Expr::Case { operand, conditions, else_result, .. } => {
            operand.as_deref().is_none_or(is_fixed)
                && conditions.iter().all(|when| is_fixed(&when.condition) && linear(&when.result))
                && else_result.as_deref().is_none_or(linear)
        }
        Expr::Function(call) => {
            let FunctionArguments::List(list) = &call.args else { return false };
            let is_linear = |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if linear(expr));
            match call.name.to_string().to_lowercase().as_str() {
                "coalesce" | "ifnull" | "nvl" => list.args.iter().all(is_linear),
                "round" => list.args.first().is_some_and(is_linear),
                _ => false,
            }
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sums_of_multiples_are_linear() {
        let linear = |sql| is_linear(sql, &|name| name.starts_with('m'));
        for sql in ["m * rate / 100", "-(m1 - 2 * m2)", "case when a = 1 then coalesce(m, 0) else 0 end"] {
            assert!(linear(sql), "{sql}");
        }
        for sql in ["m + 1", "m1 * m2", "1 / m", "abs(m)", "case when m > 0 then m end", "coalesce(m, 1)"] {
            assert!(!linear(sql), "{sql}");
        }
    }

    #[test]
    fn conditions_are_not_operands() {
        assert_eq!(operands("case kind when 1 then amount * rate else 0 end"), ["amount", "rate"]);
    }
}
