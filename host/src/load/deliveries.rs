//! Runs a load over the deliveries that are due.

use std::collections::HashSet;

use super::sequence::Sequence;
use super::{Options, Runner};
use crate::activate::Slices;
use crate::check::{From, LoadPlan, Plan};
use crate::model::{Error, Field, FieldType, Result, text};
use crate::project::{natural_order, parse_value};
use crate::source::{self, Delivery};
use crate::warehouse::{State, Status, Warehouse};

/// The files of a load's source, or the deliveries in its journal, as the load sees them.
pub fn deliveries(plan: &Plan, load: &LoadPlan, warehouse: &Warehouse) -> Result<Vec<Delivery>> {
    match &load.from {
        From::Source(source) => source::of_files(&plan.root, source, &load.naming, &warehouse.ledger(load.id())?),
        From::Journal(journal) => {
            Ok(source::of_journal(&journal.name, warehouse.history(&journal.name)?, &warehouse.ledger(load.id())?))
        }
        From::Table(_) => Ok(Vec::new()),
    }
}

/// Those that a load takes if it runs now, unless one of them stops it.
pub fn due(
    load: &LoadPlan,
    mut deliveries: Vec<Delivery>,
    warehouse: &Warehouse,
    options: &Options,
) -> Result<Vec<Delivery>> {
    if let Some(until) = &options.until {
        let mut is_within =
            deliveries.iter().map(|delivery| is_within(delivery, until)).collect::<Result<Vec<_>>>()?.into_iter();
        deliveries.retain(|_| is_within.next().unwrap_or(true));
    }
    if load.is_full {
        let mut lanes = HashSet::new();
        deliveries.reverse();
        deliveries.retain(|delivery| delivery.state != State::Skipped && lanes.insert(delivery.label.lane.clone()));
        deliveries.reverse();
        return Ok(deliveries);
    }
    // A file is due again when a row that the cursor has left for later is old enough.
    let mut again = Vec::new();
    if let From::Source(source) = &load.from
        && let Some(cursor) = &source.cursor
    {
        let (ceiling, left_out) = (
            cursor.ceiling(options.now()),
            warehouse.pointers(load.id())?.into_iter().filter_map(|pointer| pointer.left_out),
        );
        again.extend(
            left_out.filter(|(_, value)| ceiling.is_none_or(|ceiling| *value <= ceiling)).map(|(path, _)| path),
        );
    }
    deliveries.retain(|delivery| {
        !delivery.state.is_settled() || (delivery.state == State::Loaded && again.contains(&delivery.path))
    });
    Ok(deliveries)
}

fn is_within(delivery: &Delivery, until: &str) -> Result<bool> {
    let Some((kind, value)) = delivery.label.order.first().filter(|_| delivery.misnamed.is_none()) else {
        return Ok(true);
    };
    let as_kind =
        |kind: FieldType| parse_value(until, &Field::new("--until", kind)).map(|column| text::value(&column, 0));
    // A date takes in all of its day.
    if let (FieldType::Timestamp, Ok(day)) = (kind, as_kind(FieldType::Date)) {
        return Ok(value.get(..day.len()) <= Some(&day));
    }
    Ok(natural_order(value, &as_kind(*kind).map_err(|error| Error::invalid(&error.message))?).is_le())
}

impl Runner<'_> {
    pub(super) fn run_deliveries(&self, load: &LoadPlan) -> Result<()> {
        let all = deliveries(self.plan, load, self.warehouse)?;
        self.warehouse
            .put_entries(all.iter().filter_map(|delivery| Some((load.id(), delivery.restamped.as_ref()?))))?;
        let due = due(load, all, self.warehouse, self.options)?;
        if due.is_empty() {
            return Ok(());
        }
        let (mut sequence, mut stopped) = (Sequence::new(self, load)?, HashSet::new());
        for delivery in &due {
            if stopped.contains(&delivery.label.lane) {
                continue;
            }
            let (mut slices, mut receipt) = (Slices::default(), None);
            let request = self.request(load, &delivery.path, None, |attempt, request| {
                let commit = attempt.load_delivery(delivery, Some(&sequence), &mut slices, request)?;
                receipt = commit.taken.as_ref().and_then(|taken| taken.receipt.clone());
                Ok(commit)
            });
            if request.status == Status::Ok {
                sequence.note_loaded(receipt);
                self.finish(&request, None)?;
                continue;
            }
            let state = if request.status == Status::Held { State::Held } else { State::Failed };
            self.finish(&request, delivery.entry(&self.plan.root, state, Some(request.id)).ok())?;
            if sequence.note_stopped(delivery, slices) {
                stopped.insert(&delivery.label.lane);
            }
        }
        Ok(())
    }
}
