//! Adds the steps of lookups.csv.

use super::builder::{Builder, Draft, size};
use crate::formats::can_fit;
use crate::model::{Error, Field, FieldType, Place, Table, TableKind};
use crate::project::{At, Lookup, OnMiss, StepRow};
use crate::transform::{Action, LookupStep};

impl<'a> Builder<'a, '_> {
    pub fn add_lookup(&mut self, row: &StepRow, lookup: &Lookup) {
        let (place, table) = (&row.place, self.read_table(&lookup.table, &row.place));
        // Any other load looks up as of its own time anyway.
        let is_frozen = lookup.frozen && self.retracts();
        let (mut columns, mut writes) = (Vec::new(), Vec::<Field>::new());
        for (name, column) in &lookup.fields {
            let found = table.and_then(|table| {
                let unknown = || {
                    Error::unknown(
                        &format!("field of `{}` called", table.name),
                        column,
                        table.fields.iter().map(|field| &field.name),
                    )
                };
                self.checker
                    .problems
                    .take(table.position(column).map(|at| table.fields[at].clone()).ok_or_else(unknown), place)
            });
            self.doubtful |= found.is_none();
            let column = found.unwrap_or_else(|| Field::new(column, FieldType::Text(None)));
            let Some(field) = self.writable(row.phase, name, column.kind, place) else { continue };
            if !can_fit(&column.kind.arrow(), field.kind) {
                let error = Error::invalid(format!(
                    "`{}` is {}, and cannot take the {} of `{}`",
                    field.name, field.kind, column.kind, lookup.table
                ));
                self.typed::<()>(Err(error), place);
            }
            columns.push(column);
            writes.push(field);
        }

        let step = LookupStep {
            table: table.unwrap_or(self.target).clone(),
            condition: lookup.condition.clone(),
            columns,
            on_miss: lookup.on_miss,
            is_frozen,
        };
        let compiled = table.and_then(|_| self.typed(step.compile(self.engine(), &self.visible_fields()), place));
        let formulas: Vec<_> =
            compiled.iter().flat_map(|found| found.equal.iter().map(|(_, value)| value).chain(&found.rest)).collect();
        let is_compared = |field: &&Field| lookup.condition.to_lowercase().contains(&field.name.to_lowercase());
        let read = step.table.fields.iter().filter(is_compared).chain(&step.columns);
        let sizes: std::collections::BTreeSet<_> =
            read.map(|field| (field.name.to_lowercase(), size(field.kind))).collect();
        let definition = format!(
            "{} {} {:?} {:?} {is_frozen} {sizes:?}",
            lookup.table, lookup.condition, lookup.fields, lookup.on_miss
        );
        let draft =
            Draft::new(row.phase, format!("lookup in {}", lookup.table), place, Action::Lookup(step), definition);
        let mut draft = self.with_formulas(Draft { drops_rows: lookup.on_miss == OnMiss::Skip, ..draft }, &formulas);
        let has_constant = lookup.condition.contains(['\'', '(']) || lookup.condition.contains(char::is_numeric);
        let is_idle = |part: &String| part.split_once(" = ").is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        let has_idle_part = crate::sql::conjuncts(&lookup.condition).is_ok_and(|parts| parts.iter().any(is_idle));
        if compiled.is_some() && (has_idle_part || (draft.reads.is_empty() && !has_constant)) {
            let error = Error::invalid("the condition compares the table only with itself")
                .help("name the row's fields as in `vendor = row.vendor`");
            self.error(error, place);
        }
        for field in writes.iter().filter(|_| lookup.on_miss == OnMiss::Keep) {
            let kept = self.find(&field.name).unwrap_or_else(|| self.add_empty(field.clone()));
            draft.reads.push(kept);
        }
        self.add(Draft { writes, ..draft }).into_iter().for_each(|slot| self.show(slot));
    }

    /// Notes that the load reads a table beside its source.
    pub fn read_table(&mut self, name: &str, place: &Place) -> Option<&'a Table> {
        let object = self.checker.table(&At { value: name.into(), place: place.clone() })?;
        if object.table.kind == TableKind::Journal {
            let error = Error::invalid(format!("`{name}` is a journal, which keeps old rows beside new ones"));
            self.error(error.help("load it into a store, and look up there"), place);
        }
        self.doubtful |= object.doubtful;
        self.reads_tables.insert(name.into(), object.table.clone());
        Some(&object.table)
    }
}
