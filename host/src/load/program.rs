//! The requests of a chain that change control values and no table.

use std::sync::Arc;

use super::Runner;
use crate::check::Program;
use crate::formats::{Notation, Rounding, fit};
use crate::model::{Error, Field, FieldType, Result, text};
use crate::transform::{Context, compile_rule};
use crate::warehouse::{Level, Message, Request};

impl Runner<'_> {
    /// Each formula sees the values as they were before all of them.
    pub fn set(&self, step: &str, formulas: &[(String, String)]) -> Result<Request> {
        let engine = self.environment()?.engine(Vec::new());
        let value = |(name, formula): &(String, String)| {
            let field = Field::new(name, FieldType::Text(None));
            let value = compile_rule(&engine, formula, &[], &field)?.evaluate(&[], 1)?;
            let value = fit(&value, field.kind, Rounding::Refuse, &Notation::default())?.column;
            Ok((name.clone(), text::value(&value, 0)))
        };
        self.act(step, "", "formulas", |request| {
            self.set_control(request, formulas.iter().map(value).collect::<Result<_>>()?)
        })
    }

    pub fn program(&self, step: &str, Program { routine, tables }: &Program) -> Result<Request> {
        let tables = tables.iter().map(|table| {
            self.warehouse.admit(table)?;
            Ok::<_, Error>((table.name.clone(), Arc::new(self.warehouse.current(table)?)))
        });
        let context =
            Context { environment: self.environment()?, tables: tables.collect::<Result<_>>()?, ..Context::default() };
        self.act(step, "", &routine.routine.name(), |request| {
            request.plugins.extend([routine.routine.plugin.name_and_sha256()]);
            let effects = routine.run_program(&context)?;
            request.messages.extend(effects.messages.into_iter().take(20));
            self.set_control(request, effects.control)
        })
    }

    fn set_control(&self, request: &mut Request, values: Vec<(String, String)>) -> Result<()> {
        let said = values
            .iter()
            .take(20)
            .map(|(name, value)| Message::new(Level::Info, format!("{name} = {}", text::quoted(value))));
        request.messages.extend(said);
        values.iter().try_for_each(|(name, value)| self.warehouse.set_control(name, value))?;
        self.warehouse.record(request, None)
    }
}
