//! Selective deletion.

use std::sync::Arc;

use chrono::DateTime;

use super::Runner;
use crate::model::{Error, Result, Table, TableKind, text};
use crate::sql::Environment;
use crate::transform::{Compiled, compile_condition};
use crate::warehouse::{Commit, Level, Message, Request, TableChange, Taken};

impl Runner<'_> {
    /// Ends every hold on the rows for which `condition` is true.
    pub fn delete(&self, table: &Table, condition: &str) -> Result<Request> {
        self.plan.refuse_derived(table)?;
        self.admit_change(table)?;
        let environment = self.environment()?;
        let taken = Taken {
            request: environment.request,
            load: "delete".into(),
            started: environment.now.timestamp_micros(),
            control: environment
                .control
                .iter()
                .filter(|(name, _)| condition.contains(*name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            deleted: Some(condition.into()),
            ..Taken::default()
        };
        self.delete_as(table, &taken)
    }

    /// The condition of a deletion, with the values that it had then.
    pub(super) fn condition_of(&self, table: &Table, taken: &Taken) -> Result<crate::sql::Formula> {
        let environment = Environment {
            request: taken.request,
            now: DateTime::from_timestamp_micros(taken.started).unwrap_or_default(),
            control: Arc::new(taken.control.clone()),
            ..self.environment()?
        };
        let condition = taken.deleted.as_deref().unwrap_or_default();
        compile_condition(&environment.engine(Vec::new()), condition, &table.fields_and_stamps())
    }

    pub(super) fn delete_as(&self, table: &Table, taken: &Taken) -> Result<Request> {
        let from = format!("where {}", taken.deleted.as_deref().unwrap_or_default());
        self.act("delete", &table.name, &from, |request| {
            let (version, formula, all) = (self.warehouse.working(table)?, self.condition_of(table, taken)?, table.fields_and_stamps());
            let condition = Compiled::new(formula, &all);
            let doomed = version.rows().filter(condition.fields(), self.options.threads, |_, columns, rows| {
                let mut faults = Vec::new();
                let passing = condition.test_read(&columns, rows, &mut faults)?;
                faults.first().map_or(Ok(passing), |fault| Err(Error::failed(format!("the condition fails for a row: {}", fault.cause))))
            })?;
            let mut change = TableChange::default();
            for (file, (_, rows)) in version.files.iter().zip(&doomed.0) {
                let mut followers = self.plan.loads_into(&table.name).filter(|load| load.follows_changes());
                if let Some(load) = followers.find(|load| file.holds.get(&load.name).is_some_and(|held| !held.is_disjoint(rows))) {
                    return Err(Error::invalid(format!("some of these rows follow `{}`", load.from.name()))
                        .help(format!("delete them there, or change the filter of `{}`", load.name)));
                }
                change.hold_rows(file, file.holds.iter().map(|(load, held)| (load.clone(), held - rows)).collect());
            }
            (request.rows.read, request.rows.deleted) = (version.len(), doomed.len());
            let fed: Vec<&String> = self.plan.loads.iter().filter(|load| load.from.name() == table.name).map(|load| &load.target.name).collect();
            if table.kind == TableKind::Journal && !fed.is_empty() && doomed.len() > 0 {
                let text = format!("what {} has taken from these deliveries stays, and a load that still needs one fails until it is skipped; `undo` takes a delivery back everywhere", text::listed(fed));
                request.messages.push(Message::new(Level::Warning, text));
            }
            self.warehouse.commit(request, Commit { taken: Some(taken.clone()), ..Commit::new(table, change) })
        })
    }
}
