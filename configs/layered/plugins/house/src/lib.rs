//! The layered example's own file check, exits and convention.

use std::collections::HashMap;

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Numbered {
    item: i64,
}

#[derive(Row)]
struct Step {
    step: i64,
}

/// A file check: items are numbered in steps. Any other number tells of a file that was edited by hand.
#[routine]
fn item_in_steps(row: &Numbered, parameters: &Step) -> Result<()> {
    match row.item.checked_rem(parameters.step) {
        Some(0) => Ok(()),
        Some(_) => Err(reject(format!("item {} is not a multiple of {}", row.item, parameters.step))),
        None => Err(abort("`step` must be above 0")),
    }
}

#[derive(Row)]
struct Item<'a> {
    doc: &'a str,
    amount: Option<Decimal>,
}

impl Item<'_> {
    fn value(&self) -> Decimal {
        self.amount.unwrap_or_default()
    }
}

/// A row-wise exit: leaves out the items that cost nothing.
#[routine]
fn without_free_items(item: &Item) -> Option<()> {
    (!item.value().is_zero()).then_some(())
}

#[derive(Row)]
struct Limit {
    large: Decimal,
}

#[derive(Row)]
struct Size {
    size: String,
}

/// A row-wise exit: an item is large from an amount on.
#[routine]
fn size_of_item(item: &Item, parameters: &Limit) -> Size {
    Size { size: if item.value() >= parameters.large { "LARGE" } else { "SMALL" }.into() }
}

#[derive(Row)]
struct Share {
    share: Option<Decimal>,
}

/// A packet-wise exit: each item's percentage of its order. The load's `group_by` must keep orders in one packet.
#[routine]
fn share_of_order(items: &[Item]) -> Vec<Share> {
    let mut totals = HashMap::<_, Decimal>::new();
    items.iter().for_each(|item| *totals.entry(item.doc).or_default() += item.value());
    let share = |item: &Item| (item.value() * Decimal::ONE_HUNDRED).checked_div(totals[item.doc]);
    items.iter().map(|item| Share { share: share(item) }).collect()
}

#[derive(Row)]
struct Owned {
    kind: String,
}

/// A convention: each object of a kind names its owner in its description.
#[routine(convention)]
fn has_owner(object: &Object, parameters: &Owned) -> Result<()> {
    let is_named = object.description.as_ref().is_some_and(|text| text.contains("Owner: "));
    if is_named || object.kind != parameters.kind { Ok(()) } else { Err(reject("it names no owner")) }
}

plugin!(item_in_steps, without_free_items, size_of_item, share_of_order, has_owner);

#[test]
fn an_order_that_adds_up_to_nothing_has_no_shares() {
    let items = [("1", 30), ("2", 5), ("1", 10), ("2", -5)].map(|(doc, n)| Item { doc, amount: Some(n.into()) });
    let shares: Vec<_> = share_of_order(&items).into_iter().map(|row| row.share).collect();
    assert_eq!(shares, [Some(75.into()), None, Some(25.into()), None]);
}
