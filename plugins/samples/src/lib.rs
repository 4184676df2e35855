//! One small routine of each form: examples to start from, and the subjects of the end-to-end tests.

use std::collections::HashMap;

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Amount {
    amount: Decimal,
}

#[derive(Row)]
struct Limit {
    limit: Decimal,
    text: Option<String>,
}

/// Rejects a row whose amount is over a limit.
#[routine]
fn at_most(row: &Amount, parameters: &Limit) -> Result<()> {
    let text = parameters.text.as_deref().unwrap_or("is over");
    if row.amount > parameters.limit {
        Err(reject(format!("{} {text} {}", row.amount, parameters.limit)))
    } else {
        Ok(())
    }
}

/// Skips the rows whose amount is zero, and warns of negative ones.
#[routine]
fn not_zero(row: &Amount, host: &Host) -> Option<()> {
    if row.amount.is_sign_negative() {
        host.warn(format!("{} is negative", row.amount));
    }
    (!row.amount.is_zero()).then_some(())
}

#[derive(Row)]
struct Status<'a> {
    status: Option<&'a str>,
    recordmode: &'a str,
}

#[derive(Row)]
struct Mode<'a> {
    recordmode: &'a str,
}

/// Turns a row whose status is `cancelled` into a deletion.
#[routine]
fn delete_cancelled<'a>(row: &Status<'a>) -> Mode<'a> {
    Mode { recordmode: if row.status == Some("cancelled") { "D" } else { row.recordmode } }
}

#[derive(Row)]
struct Year {
    account: String,
    q1: Option<Decimal>,
    q2: Option<Decimal>,
    q3: Option<Decimal>,
    q4: Option<Decimal>,
}

#[derive(Row)]
struct Quarter<'a> {
    account: &'a str,
    quarter: i64,
    amount: Decimal,
}

/// An expert routine: makes a row of each quarter's column that has a value.
#[routine]
fn quarters(year: &Year) -> Vec<Quarter<'_>> {
    let amounts = (1..).zip([year.q1, year.q2, year.q3, year.q4]);
    amounts.filter_map(|(quarter, amount)| Some(Quarter { account: &year.account, quarter, amount: amount? })).collect()
}

#[derive(Row)]
struct Part<'a> {
    group: Option<&'a str>,
    amount: Decimal,
}

#[derive(Row)]
struct Total {
    total: Decimal,
}

/// Gives each row the total of its group. The load's `group_by` must keep groups in one packet.
#[routine]
fn group_total(parts: &[Part]) -> Vec<Total> {
    let mut totals = HashMap::<_, Decimal>::new();
    parts.iter().for_each(|part| *totals.entry(part.group).or_default() += part.amount);
    parts.iter().map(|part| Total { total: totals[&part.group] }).collect()
}

#[derive(Row)]
struct Stamp {
    stamp: String,
}

/// Writes down the request and packet that brought a row.
#[routine]
fn stamp(_: &(), request: &Request) -> Stamp {
    Stamp { stamp: format!("{}/{} {} {}", request.id, request.packet, request.date, request.time) }
}

#[derive(Row)]
struct Week {
    plant: String,
    week: i64,
}

/// On the first packet of a sorted file, deletes its plant's rows from its first week on.
#[routine(needs = "delete set:LAST_WINDOW")]
fn clear_window(rows: &[Week], request: &Request, host: &Host) -> Vec<()> {
    if let Some(first) = rows.first().filter(|_| request.packet == 1) {
        host.delete(&[Range::equal("plant", &first.plant), Range::new("week", "GE", first.week)]);
        host.set_control("LAST_WINDOW", first.week);
    }
    vec![(); rows.len()]
}

#[derive(Row)]
struct Selection {
    field: String,
    control: String,
}

/// A filter routine: passes the rows whose field is at least a control value.
#[routine(filter, needs = "control:{control}")]
fn from_control(selection: &Selection, host: &Host) -> Result<Vec<Range>> {
    let low = host.control(&selection.control).ok_or_else(|| abort(format!("{} is not set", selection.control)))?;
    Ok(vec![Range::new(&selection.field, "GE", low)])
}

/// A field routine: a share as a percentage.
#[routine(field)]
fn percent(part: Decimal, whole: Option<Decimal>) -> Result<Decimal> {
    (part * Decimal::ONE_HUNDRED)
        .checked_div(whole.unwrap_or(Decimal::ONE_HUNDRED))
        .ok_or_else(|| reject("the whole is zero"))
}

/// A program: sets a control value to the number of the request.
#[routine(program, needs = "set:STAMP")]
fn renew_stamp(request: &Request, host: &Host) {
    host.set_control("STAMP", request.id);
}

/// A check of conventions: every object says what it is for.
#[routine(convention)]
fn is_described(object: &Object) -> Result<()> {
    object.description.as_ref().map(drop).ok_or_else(|| reject("it has no description"))
}

/// A check of conventions that sees all objects at once: no description is copied from another object.
#[routine(convention)]
fn has_own_description(objects: &[Object]) -> Vec<Result<()>> {
    let mut first = HashMap::new();
    let judge = |(at, object): (usize, &Object)| {
        let Some(description) = object.description.clone() else { return Ok(()) };
        match *first.entry(description).or_insert(at) {
            other if other == at => Ok(()),
            other => Err(reject(format!("it has the description of `{}`", objects[other].name))),
        }
    };
    objects.iter().enumerate().map(judge).collect()
}

#[derive(Row)]
struct Banned {
    text: String,
}

/// A check of conventions with a parameter: no definition has a certain text.
#[routine(convention)]
fn avoids(object: &Object, banned: &Banned) -> Result<()> {
    if object.definition.contains(&banned.text) { Err(reject(format!("it has `{}`", banned.text))) } else { Ok(()) }
}

#[derive(Row, Clone)]
struct EachType {
    text: Option<String>,
    integer: Option<i64>,
    decimal: Option<Decimal>,
    float: Option<f64>,
    boolean: Option<bool>,
    date: Option<NaiveDate>,
    time: Option<NaiveTime>,
    timestamp: Option<NaiveDateTime>,
}

/// Passes a value of each type through.
#[routine]
fn each_type(row: &EachType) -> EachType {
    row.clone()
}

#[derive(Columns)]
struct Item {
    doc: Column<String>,
    item: Column<i64>,
    vendor: Column<String>,
    material: Column<String>,
    plant: Column<String>,
    doc_date: Column<NaiveDate>,
    quantity: Column<Decimal>,
    amount: Column<Decimal>,
}

/// Passes eight columns of a purchasing item through.
#[routine(independent)]
fn pass_through(items: Item) -> Item {
    items
}

plugin!(
    at_most,
    not_zero,
    delete_cancelled,
    quarters,
    group_total,
    stamp,
    clear_window,
    from_control,
    percent,
    renew_stamp,
    is_described,
    has_own_description,
    avoids,
    each_type,
    pass_through,
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_packet_clears_the_window() {
        let (host, rows) = (Host::default(), [Week { plant: "P1".into(), week: 12 }]);
        clear_window(&rows, &Request { packet: 2, ..Request::default() }, &host);
        assert!(host.deletions().is_empty());
        clear_window(&rows, &Request::default(), &host);
        assert_eq!(host.deletions(), [[Range::equal("plant", "P1"), Range::new("week", "GE", 12)]]);
        assert_eq!(host.control_after("LAST_WINDOW").as_deref(), Some("12"));
    }

    #[test]
    fn the_program_renews_the_stamp() {
        let host = Host::default().with_control("STAMP", 1);
        renew_stamp(&Request { id: 9, ..Request::default() }, &host);
        assert_eq!(host.control_after("STAMP").as_deref(), Some("9"));
    }
}
