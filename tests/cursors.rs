//! Cursors, and `--no-transfer`.

use crate::harness::Project;

/// Differences in `inbox/all.csv` add up in the cube `total`.
fn adding(kind: &str, cursor: &str) -> Project {
    Project::new(&format!(
        r#"
        source.file = {{ files = "inbox/*", delivers = "additive", fields = {{ at = "{kind}", n = "integer" }}, cursor = {{ field = "at", {cursor} }} }}
        cube.total = {{ key = [], fields = {{ n = "integer" }} }}
        transformation.add = {{ from = "file", to = "total" }}
        "#
    ))
}

/// The total after a delivery at a time.
fn total(project: &Project, now: &str, rows: &str) -> String {
    project.write("inbox/all.csv", format!("at,n\n{rows}")).call_at(now, "run").exits(0);
    project.table("total").concat()
}

const NOON: &str = "2027-01-10T12:00:00Z";

#[test]
fn the_overlap_is_read_again_but_moves_only_what_is_new() {
    let project = adding("integer", "lower = 2");
    assert_eq!(total(&project, NOON, "1,1\n8,10\n10,100\n"), "111");
    // 7 lies below the overlap, and 8 comes a second time.
    assert_eq!(total(&project, NOON, "1,1\n7,5\n8,10\n8,10\n9,1000\n10,100\n"), "1121");
    assert_eq!(total(&project, NOON, ""), "1121");
    project.edit("afterimage.toml", "lower = 2", "lower = 20");
    assert_eq!(total(&project, NOON, "1,1\n8,10\n8,10\n9,1000\n10,100\n11,2\n"), "1123");
}

#[test]
fn the_pointer_follows_neither_the_clock_nor_the_future() {
    let project = adding("date", "lower = \"0 days\"");
    assert_eq!(total(&project, NOON, "2027-01-01,1\n2072-01-01,10\n"), "11");
    assert_eq!(total(&project, NOON, "2027-01-01,1\n2072-01-01,10\n2027-01-02,100\n"), "111");
}

#[test]
fn rows_above_the_upper_bound_follow_when_they_are_old_enough() {
    let project = adding("timestamp", "upper = \"1 hour\", zone = \"Europe/Berlin\"");
    let rows = "2027-01-10 12:00:00,1\n2027-01-10 12:30:00,10\n";
    assert_eq!(total(&project, NOON, rows), "1");
    project.call_at("2027-01-10T12:29:00Z", "run").says("nothing to do");
    assert_eq!(total(&project, "2027-01-10T12:30:00Z", rows), "11");
    project.call_at("2027-01-11T00:00:00Z", "run").says("nothing to do");
}

#[test]
fn no_row_is_lost_when_the_clocks_go_back() {
    let project = adding("timestamp", "zone = \"Europe/Berlin\"");
    assert_eq!(total(&project, "2026-10-25T00:55:00Z", "2026-10-25 02:50:00,1\n"), "1");
    assert_eq!(total(&project, "2026-10-25T01:20:00Z", "2026-10-25 02:50:00,1\n2026-10-25 02:10:00,10\n"), "11");
}

#[test]
fn only_the_cursor_field_of_a_passed_row_must_be_right() {
    let project = adding("integer", "lower = 0");
    total(&project, NOON, "5,1\n");
    assert_eq!(total(&project, NOON, "1,bad\n5,1\n6,10\n"), "11");
    project.deliver("all.csv", "at,n\n6,10\n,3\n").exits(1).says("all.csv:3: at: is empty");
}

#[test]
fn a_new_cursor_does_not_add_old_rows_again() {
    let project = adding("integer", "lower = 0");
    let cursor = ", cursor = { field = \"at\", lower = 0 }";
    project.edit("afterimage.toml", cursor, " ").deliver("1.csv", "at,n\n1,1\n").exits(0);
    project.edit("afterimage.toml", "\"additive\"", &format!("\"additive\"{cursor}"));
    project.deliver("2.csv", "at,n\n1,1\n").exits(3).says("--no-transfer");
    project.call("run --no-transfer").exits(0);
    project.deliver("3.csv", "at,n\n1,1\n2,10\n").exits(0);
    assert_eq!(project.table("total"), ["11"]);
    assert_eq!(project.verify(), ["total equal"]);
}

#[test]
fn a_new_field_does_not_make_fetched_differences_new() {
    let project = adding("integer", "lower = 0");
    total(&project, NOON, "5,1\n");
    project
        .edit("afterimage.toml", "{ at =", "{ note = \"text\", at =")
        .deliver("all.csv", "at,n,note\n5,1,a\n6,10,b\n")
        .exits(0);
    assert_eq!(project.table("total"), ["11"]);
}

#[test]
fn the_cursor_field_can_come_from_the_name() {
    let project = adding("date", "lower = \"3 days\"");
    project.edit("afterimage.toml", "inbox/*", "inbox/{at}.csv").write("inbox/20270108.csv", "n\n5\n");
    project.deliver("20270109.csv", "n\n5\n").exits(0);
    assert_eq!(project.table("total"), ["10"]);
    project
        .edit("afterimage.toml", "delivers", "per = [\"n\"], delivers")
        .call("check")
        .exits(2)
        .says("one cursor for all `per` values");
}

#[test]
fn a_file_waits_for_the_rows_that_an_earlier_one_has_left_for_later() {
    let project = adding("timestamp", "upper = \"10 minutes\"");
    project.write("inbox/1.csv", "at,n\n2027-01-10 11:00:00,1\n2027-01-10 11:55:00,10\n");
    project.write("inbox/2.csv", "at,n\n2027-01-10 11:58:00,100\n").call_at(NOON, "run").exits(0);
    project.call_at("2027-01-10T13:00:00Z", "run").exits(0);
    assert_eq!(project.table("total"), ["111"]);
}
