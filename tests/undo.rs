//! `delete` and `undo`.

use crate::harness::{Project, plants};

/// Requests 1, 3 and 5 load the store, and 2, 4 and 6 the cube.
fn three_files() -> Project {
    let project = plants("after-images");
    project.bring("1.csv", "1,A,1 2,B,2");
    project.bring("2.csv", "1,A,10 3,B,30");
    project.bring("3.csv", "4,A,400");
    project
}

#[test]
fn a_deletion_reaches_the_cube_and_outlives_a_rebuild() {
    let project = three_files();
    assert_eq!(project.delete("things", "plant = 'B' and n > 2").exits(0).requests(), ["delete ok +0 ~0 -1 =0"]);
    assert_eq!(project.sql("select recordmode, id, n from changes.things where request = 7"), ["R|3|-30"]);
    project.run().exits(0);
    assert_eq!(project.table("totals"), ["A|410", "B|2"]);
    assert_eq!(project.call("--json rebuild things").exits(0).requests(), ["rebuild ok +0 ~0 -0 =3"]);
    project.call("undo 7 --yes").exits(0);
    assert_eq!(project.table("things"), ["1|A|10", "2|B|2", "3|B|30", "4|A|400"]);
}

#[test]
fn nothing_changes_without_consent() {
    let project = three_files();
    for command in ["delete things --where id=1", "undo 5"] {
        project.call(command).exits(2).says("this reaches `totals`").says("add `--yes`");
        project.call(&format!("{command} --dry-run")).exits(0).says("nothing has changed yet");
        project.answer(command, "n\n").exits(0).says("go on? [y/N]");
        assert_eq!(project.call(&format!("--json {command}")).exits(2).json()["applied"], false);
    }
    assert_eq!(project.table("things").len(), 4);
    project.answer("delete things --where id=1", "y\n").exits(0).says("delete 1 of 4 rows from `things`");
    assert_eq!(project.table("things").len(), 3);
}

#[test]
fn a_wrong_deletion_is_refused() {
    let project = three_files();
    project.delete("totals", "true").exits(2).says("follows `things`").says("the filter of `totals_in`");
    project.call("undo 6 --yes").exits(2).says("follows `things`");
    project.delete("things", "plnt = 'A'").exits(2).says("did you mean `plant`");
    project.delete("things", "1 / (id - 3) = 0").exits(1).says("division by zero");
    project.call("undo 99 --yes").exits(2).says("there is no request 99");
    assert_eq!(project.table("things").len(), 4);
}

#[test]
fn undo_skips_its_delivery_and_makes_later_ones_pending() {
    let project = three_files();
    let undone = project.call("--json undo 3 --yes").exits(0);
    assert_eq!(undone.requests(), ["undo ok +0 ~1 -2 =0"]);
    assert_eq!(
        undone.json()["undone"].as_array().unwrap().iter().map(|request| &request["id"]).collect::<Vec<_>>(),
        [3, 5]
    );
    project.call("undo 5 --yes").exits(2).says("already been undone");
    assert_eq!(project.run().exits(0).requests(), ["things_in ok +1 ~0 -0 =0", "totals_in ok +0 ~2 -0 =0"]);
    assert_eq!(project.table("totals"), ["A|401", "B|2"]);
    assert_eq!(project.verify(), ["things equal", "totals equal"]);
    project.write("inbox/2.csv", "id,plant,n\n1,A,11\n").run().exits(3).says("sorts before");
}

#[test]
fn an_undone_delivery_stays_skipped_when_an_earlier_one_is_undone() {
    let project = three_files();
    project.call("undo 5 --yes").exits(0);
    project.call("undo 3 --yes").exits(0);
    project.run().exits(0);
    assert_eq!(project.table("things"), ["1|A|1", "2|B|2"]);
    assert_eq!(project.call("--json monitor 5").json()["status"], "undone");
}

#[test]
fn an_undo_can_be_undone() {
    let project = three_files();
    project.remove("inbox/3.csv").call("undo 3 --yes").exits(0).says("inbox/3.csv is gone or has changed");
    project.call("undo 7 --yes").exits(0);
    assert_eq!(project.table("things"), ["1|A|10", "2|B|2", "3|B|30", "4|A|400"]);
    assert_eq!(project.call("--json monitor 5").json()["status"], "ok");
    assert_eq!(project.run().exits(0).requests(), ["totals_in ok +0 ~0 -0 =0"]);
}

#[test]
fn undo_in_a_journal_takes_the_delivery_back_everywhere() {
    let project = plants("additive");
    project.edit("afterimage.toml", "to = \"things\"", "to = \"things\"\nsum = [\"n\"]").with_journal("");
    ["1,A,1", "1,A,20", "1,A,300"]
        .iter()
        .enumerate()
        .for_each(|(day, rows)| _ = project.bring(&format!("{day}.csv"), rows));
    assert_eq!(project.call("--json undo 4 --yes").exits(0).requests(), ["undo ok +0 ~0 -2 =0", "undo ok +0 ~1 -0 =0"]);
    project.run().exits(0);
    assert_eq!(
        (project.sql("select n from memory"), project.table("totals")),
        (vec!["1".into(), "300".into()], vec!["A|301".into()])
    );

    project.delete("memory", "request = 1").exits(0).says("a load that still needs one fails");
    project.call("rebuild things").exits(1).says("no longer has all of request 1");
    assert_eq!(project.table("things"), ["1|A|301"]);
}

#[test]
fn undo_takes_back_the_cursor_and_the_error_stack() {
    let project = plants("after-images");
    project.edit("afterimage.toml", "measures =", "cursor = { field = \"id\" }\nmeasures =");
    project.append("[load.things_in]\ntransformation = \"things_in\"\non_error = \"stack\"");
    project.bring("all.csv", "1,A,1");
    project.bring("all.csv", "1,A,1 2,A,x 3,A,3");
    project.call("undo 3 --yes").exits(0);
    project.call("errors list").says("no rows wait");
    project.bring("all.csv", "1,A,1 2,A,2 3,A,3");
    assert_eq!(project.table("totals"), ["A|6"]);
}

#[test]
fn a_file_that_is_overwritten_stays_skipped_while_its_days_are_undone() {
    let project = plants("snapshot");
    for rows in ["1,A,1", "1,A,2", "1,A,666"] {
        project.bring("day.csv", rows);
    }
    for request in [5, 3] {
        project.call(&format!("undo {request} --yes")).exits(0);
        project.run().exits(0);
    }
    assert_eq!(project.table("totals"), ["A|1"]);
}

#[test]
fn a_full_load_does_not_bring_back_what_was_undone() {
    let project = plants("snapshot");
    project.append(
        "[load]\ndaily = { transformation = \"things_in\" }\nall = { transformation = \"things_in\", mode = \"full\" }",
    );
    project.bring("1.csv", "1,A,1");
    project.bring("2.csv", "1,A,666");
    project.call("undo 3 --yes").exits(0);
    project.call("run all").exits(0);
    assert_eq!(project.table("things"), ["1|A|1"]);
}

#[test]
fn a_store_does_not_get_back_what_its_journal_has_taken_back() {
    let project = plants("after-images");
    project.with_journal("");
    // Three requests for each file, then 7 into the journal and 8 into the store.
    project.bring("1.csv", "1,A,1");
    project.bring("2.csv", "1,A,666");
    project.call("undo 4 --yes").exits(0);
    project.call("undo 8 --yes").exits(2).says("is undone in `memory`");
    assert_eq!(project.table("things"), ["1|A|1"]);
    project.call("undo 7 --yes").exits(0);
    project.run().exits(0);
    assert_eq!(project.table("totals"), ["A|666"]);
}
