//! The start and end routine of the purchasing example.

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Plant<'a> {
    plant: &'a str,
}

/// Leaves out the items of a plant that exists only for training.
#[routine]
fn without_plant(item: &Plant, parameters: &Excluded) -> Option<()> {
    (item.plant != parameters.excluded).then_some(())
}

#[derive(Row)]
struct Excluded {
    excluded: String,
}

#[derive(Row)]
struct Item {
    amount: Decimal,
    quantity: Decimal,
}

#[derive(Row)]
struct Priced {
    unit_price: Option<Decimal>,
}

/// The price of one unit. An item without a quantity has none.
#[routine]
fn unit_price(item: &Item) -> Priced {
    Priced { unit_price: item.amount.checked_div(item.quantity) }
}

plugin!(without_plant, unit_price);

#[test]
fn an_item_without_a_quantity_has_no_price() {
    let price = |quantity: i64| unit_price(&Item { amount: 10.into(), quantity: quantity.into() }).unit_price;
    assert_eq!((price(4), price(0)), (Some(Decimal::new(25, 1)), None));
}
