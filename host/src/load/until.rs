//! `--until`: which files are early enough, by the values in their names.

use crate::model::{Field, FieldType, text};
use crate::project::{natural_order, parse_value};
use crate::source::Delivery;

/// A file whose name has nothing to compare is.
pub fn is_within(delivery: &Delivery, until: Option<&str>) -> bool {
    let order = &delivery.label.order;
    let kinds: Vec<FieldType> = order.iter().map(|(kind, _)| *kind).collect();
    let bounds = until.filter(|_| delivery.misnamed.is_none()).and_then(|until| bounds(&kinds, until));
    let mut compared = bounds.into_iter().flatten().map(|(at, bound)| match &order[at] {
        // A date takes in all of its day.
        (kind, value) if kind.has_date() => value.get(..bound.len()).unwrap_or(value).cmp(&bound),
        (_, value) => natural_order(value, &bound),
    });
    compared.find(|order| order.is_ne()).is_none_or(|order| order.is_lt())
}

/// The highest value for some of the fields that order files: for the first date among them, or else for each.
pub fn bounds(kinds: &[FieldType], until: &str) -> Option<Vec<(usize, String)>> {
    let read = |value: &str, kind| parse_value(value, &Field::new("", kind)).ok().map(|column| text::value(&column, 0));
    if let Some(at) = kinds.iter().position(|kind| kind.has_date()) {
        return Some(vec![(at, read(until, FieldType::Date).or_else(|| read(until, kinds[at]))?)]);
    }
    let parts: Vec<&str> = until.splitn(kinds.len(), ['-', '_', '/', ',']).collect();
    let bounds = parts.iter().zip(kinds).enumerate().map(|(at, (part, kind))| Some((at, read(part, *kind)?)));
    bounds.collect::<Option<_>>().filter(|_| !kinds.is_empty() && parts.len() == kinds.len())
}
