//! Finds deleted records by their stale stamps.

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Stamped {
    stamp: String,
}

#[derive(Row)]
struct Mode {
    recordmode: String,
}

fn stamp(host: &Host) -> Result<String> {
    host.control("STAMP").ok_or_else(|| abort("the control value STAMP is not set"))
}

/// Makes a stamp that no earlier run has had.
#[routine(program, needs = "set:STAMP")]
fn renew(request: &Request, host: &Host) {
    host.set_control("STAMP", request.id);
}

/// Puts the stamp on every row.
#[routine(needs = "control:STAMP")]
fn put(_: &(), host: &Host) -> Result<Stamped> {
    Ok(Stamped { stamp: stamp(host)? })
}

/// Passes the rows that the last file did not have.
#[routine(filter, needs = "control:STAMP")]
fn stale(host: &Host) -> Result<Vec<Range>> {
    Ok(vec![Range::equal("stamp", stamp(host)?).excluded()])
}

/// Passes the rows that the last file had.
#[routine(filter, needs = "control:STAMP")]
fn current(host: &Host) -> Result<Vec<Range>> {
    Ok(vec![Range::equal("stamp", stamp(host)?)])
}

/// Makes every row a reverse image.
#[routine]
fn reverse(_: &()) -> Mode {
    Mode { recordmode: "R".into() }
}

plugin!(renew, put, stale, current, reverse);
