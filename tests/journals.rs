//! Journals, and the loads from them.

use crate::harness::Project;

fn through_a_journal(source: &str, journal: &str) -> Project {
    Project::new(&format!(
        r#"
[source.file]
files = "inbox/*"
fields = {{ id = "integer", n = "integer" }}
{source}
[journal.memory]
like = "file"
{journal}
[store.things]
like = "file"
key = ["id"]
[transformation]
keep = {{ from = "file", to = "memory" }}
things_in = {{ from = "memory", to = "things" }}
"#
    ))
}

#[test]
fn rows_are_kept_as_they_came() {
    let project = through_a_journal("delivers = \"before-after-images\"\nrecordmode = \"op\"\nmeasures = [\"n\"]", "");
    project.deliver("1.csv", "id,n,op\n1,5,N\n1,-5,X\n1,7,\n").exits(0);
    let stamps = "1|2027-01-31|22:30:00";
    assert_eq!(
        project.sql("select * from memory"),
        [format!("1|5|{stamps}|N"), format!("1|-5|{stamps}|X"), format!("1|7|{stamps}|")]
    );
    assert_eq!(project.table("things"), ["1|7"]);
}

#[test]
fn a_load_from_a_journal_is_guarded_as_one_from_its_source() {
    let project = through_a_journal("delivers = \"snapshot\"", "");
    project.write("inbox/1.csv", "id,n\n1,1\n2,2\n3,3\n").write("inbox/2.csv", "id,n\n1,1\n");
    project.deliver("3.csv", "id,n\n1,1\n2,5\n").exits(3).says("deliveries accept memory/2/2.csv");
    project.call("deliveries skip 2.csv").exits(0);
    assert_eq!(project.run().exits(0).requests(), ["things_in ok +0 ~1 -1 =1"]);

    project.edit("afterimage.toml", "\"snapshot\"", "\"after-images\"");
    project
        .append("later = { from = \"memory\", to = \"things\" }")
        .run()
        .exits(3)
        .says("when its source delivered \"snapshot\"");
}

#[test]
fn a_store_is_rebuilt_after_the_files_are_gone() {
    let project = through_a_journal("delivers = \"after-images\"\nrecordmode = \"op\"", "");
    project.append("total_in = { from = \"things\", to = \"total\" }\n[cube.total]\nkey = []\nfields.n = \"integer\"");
    project.deliver("1.csv", "id,n,op\n1,1,\n2,2,\n3,30,\n").exits(0);
    project.deliver("2.csv", "id,n,op\n1,,D\n2,4,\n").exits(0);
    project.remove("inbox/1.csv").remove("inbox/2.csv");
    project.edit("afterimage.toml", "to = \"things\"", "to = \"things\", rules.n = \"least(n, 10)\"");
    assert_eq!(project.call("--json rebuild things --dry-run").exits(0).requests(), ["rebuild ok +0 ~1 -0 =1"]);
    assert_eq!(project.table("things"), ["2|4", "3|30"]);
    project.call("rebuild things").exits(0);
    assert_eq!(project.sql("select recordmode, id, n from changes.things where request > 6"), ["X|3|30", "|3|10"]);
    assert_eq!(project.run().exits(0).requests(), ["total_in ok +0 ~1 -0 =0"]);
    assert_eq!(project.table("total"), ["14"]);
    assert_eq!(project.verify(), ["memory sound", "things equal", "total equal"]);
}

#[test]
fn a_journal_with_a_key_takes_each_once() {
    let project = through_a_journal("delivers = \"after-images\"", "key = [\"id\"]");
    project.deliver("1.csv", "id,n\n1,1\n1,2\n").exits(1).says("comes twice, on lines 2 and 3");
    project.deliver("1.csv", "id,n\n1,1\n").exits(0);
    project
        .deliver("2.csv", "id,n\n2,1\n1,2\n")
        .exits(1)
        .says("already has a row with the key id = \"1\"")
        .says("2.csv:3");
}

#[test]
fn a_replaced_snapshot_takes_the_place_of_a_held_one() {
    let project = through_a_journal("delivers = \"snapshot\"", "");
    project.deliver("1.csv", "id,n\n").exits(3);
    project.deliver("1.csv", "id,n\n1,1\n").exits(0);
    assert_eq!(project.table("things"), ["1|1"]);
}
