//! Lets SQL name a field in any case, however the project spells it.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, ObjectNamePart, Query, SelectItem, SetExpr, VisitMut, VisitorMut,
    visit_expressions_mut,
};

/// Respells each unquoted field name in `sql` as it stands in `fields`.
pub fn respell(sql: &mut impl VisitMut, fields: &[&str]) {
    let ControlFlow::Continue(()) = sql.visit(&mut Respell { fields });
}

/// Turns `keep.NAME` into one name with a dot in it, and `drop.NAME` into `NAME`.
pub fn flatten(sql: &mut Expr, keep: &str, drop: &str) {
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(sql, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr
            && let [table, name] = parts.as_slice()
        {
            if table.value.eq_ignore_ascii_case(keep) {
                *expr = Expr::Identifier(Ident { value: format!("{keep}.{}", name.value), ..name.clone() });
            } else if table.value.eq_ignore_ascii_case(drop) {
                *expr = Expr::Identifier(name.clone());
            }
        }
        ControlFlow::Continue(())
    });
}

struct Respell<'a> {
    fields: &'a [&'a str],
}

impl Respell<'_> {
    fn name(&self, name: &mut Ident) {
        let lower = name.value.to_lowercase();
        let spellings: Vec<&str> = self.fields.iter().copied().filter(|field| field.to_lowercase() == lower).collect();
        let as_typed = spellings.iter().find(|field| **field == name.value);
        if name.quote_style.is_none()
            && let Some(field) = as_typed.or(spellings.first())
            && **field != lower
        {
            *name = Ident::with_quote('"', *field);
        }
    }

    /// Names that are not expressions: aliases and the columns of `USING`.
    fn select(&self, body: &mut SetExpr) {
        match body {
            SetExpr::SetOperation { left, right, .. } => [left, right].into_iter().for_each(|side| self.select(side)),
            SetExpr::Select(select) => {
                for item in &mut select.projection {
                    if let SelectItem::ExprWithAlias { alias, .. } = item {
                        self.name(alias);
                    }
                }
                for join in select.from.iter_mut().flat_map(|table| &mut table.joins) {
                    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
                    if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                        &mut join.join_operator
                        && let JoinConstraint::Using(columns) = on
                    {
                        for part in columns.iter_mut().flat_map(|column| &mut column.0) {
                            if let ObjectNamePart::Identifier(name) = part {
                                self.name(name);
                            }
                        }
                    }
                }
            }
            _ => {}
        }
    }
}

impl VisitorMut for Respell<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.select(&mut query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => self.name(name),
            Expr::CompoundIdentifier(parts) => parts.last_mut().into_iter().for_each(|name| self.name(name)),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
