//! Semantic partitions.

use crate::harness::{Project, cell, plants};

const HALVES: &str = "plants,early,plant,I,BT,A,M\nplants,late,plant,I,CP,Z*,\n";

fn partitioned(delivers: &str) -> Project {
    let project = plants(delivers);
    project.configure("partitioning = \"plants\"").partitions(HALVES);
    project.edit("afterimage.toml", "[cube.totals]", "[cube.totals]\npartitioning = \"plants\"");
    project
}

fn counts(project: &Project) -> Vec<String> {
    let partitions =
        project.call("--json status").exits(0).json()["tables"][0]["partitions"].as_array().unwrap().clone();
    partitions.iter().map(|partition| format!("{} {}", cell(&partition["name"]), partition["rows"])).collect()
}

#[test]
fn a_row_that_changes_its_partition_leaves_no_copy() {
    let project = partitioned("after-images");
    project.bring("1.csv", "1,A,1 2,Z,2 3,Z,3 3,B,4");
    assert_eq!(counts(&project), ["early 2", "late 1"]);
    assert_eq!(project.bring("2.csv", "1,Z,1").requests()[0], "things_in ok +0 ~1 -0 =0");
    assert_eq!(counts(&project), ["early 1", "late 2"]);
    assert_eq!(project.table("totals"), ["B|4", "Z|3"]);
    assert_eq!(project.verify(), ["things equal", "totals equal"]);
}

#[test]
fn a_key_that_comes_twice_is_found_across_partitions() {
    partitioned("snapshot").deliver("1.csv", "id,plant,n\n1,A,1\n1,Z,2\n").exits(1).says("on lines 2 and 3");
}

#[test]
fn a_row_needs_a_partition_and_a_new_scheme_loses_none() {
    let project = partitioned("snapshot");
    project
        .deliver("1.csv", "id,plant,n\n1,A,1\n2,P,2\n3,,3\n")
        .exits(1)
        .says("inbox/1.csv:3: plant = \"P\" fits no partition");
    project.partitions(&format!("{HALVES}plants,others,,,,,\n")).run().exits(0);
    assert_eq!(counts(&project), ["early 1", "late 0", "others 2"]);
    let (rows, log) = (project.table("things"), project.table("changes.things"));

    project.partitions(HALVES).run().exits(1).says("cannot be repartitioned").says("fits no partition");
    project.partitions("plants,named,plant,E,EQ,,\nplants,unnamed,plant,I,EQ,,\n");
    assert_eq!(counts(&project), ["named 0", "unnamed 0", "∅ 3"]);
    assert!(project.run().exits(0).requests().is_empty());
    assert_eq!(counts(&project), ["named 2", "unnamed 1"]);
    assert_eq!((project.table("things"), project.table("changes.things")), (rows, log));
}

#[test]
fn queries_and_windows_pass_other_partitions_by() {
    let project = plants("window");
    project
        .edit("afterimage.toml", "measures =", "window = { field = \"id\" }\nmeasures =")
        .configure("partitioning = \"ids\"");
    project.partitions("ids,old,id,I,LT,100,\nids,new,id,I,GE,100,\n");
    project.bring("1.csv", &(1..=103).map(|id| format!("{id},A,1 ")).collect::<String>());
    project.remove("warehouse/tables/things/00000001p000.parquet");
    assert_eq!(project.bring("2.csv", "101,A,5 103,A,1").requests()[0], "things_in ok +0 ~1 -1 =1");
    for condition in ["id >= 100", "id in (100, 101, 103)", "plant = 'A' and (id > 99 or id is null)"] {
        assert_eq!(project.sql(&format!("select sum(n) from things where {condition}")), ["7"]);
    }
    for condition in ["id >= 99", "id = 50", "id > 100 or n = 1"] {
        project.query(&format!("select sum(n) from things where {condition}")).exits(1).says("00000001p000.parquet");
    }
}

#[test]
fn a_divided_journal_hands_its_rows_on_in_order() {
    let project = plants("after-images");
    project.with_journal("partitioning = \"plants\"").partitions(HALVES);
    project.bring("1.csv", "1,Z,1 1,A,2 2,A,3 2,Z,4");
    project.bring("2.csv", "3,Z,5 3,A,6");
    project.partitions("plants,small,n,I,LT,4,\nplants,large,,,,,\n").call("compact --retain 0").exits(0);
    assert_eq!(project.table("things"), ["1|A|2", "2|Z|4", "3|A|6"]);
    assert_eq!(project.call("--json rebuild things").exits(0).requests(), ["rebuild ok +0 ~0 -0 =3"]);
}

#[test]
fn a_wrong_scheme_is_refused() {
    for (rows, message) in [
        ("plants,a,plant,I,BT,A,M\nplants,b,plant,I,GE,M,\n", "`a` and `b` of `plants` may overlap"),
        ("plants,a,plant,I,EQ,A,\nplants,b,n,I,EQ,1,\n", "may overlap"),
        ("plants,a,,,,,\nplants,b,,,,,\n", "`a` is already the catch-all"),
        ("plants,a,id,I,EQ,1,\n", "for `totals`: there is no field `id`"),
        ("plants,a,n,I,EQ,1,\n", "divide the table by a field of its key"),
        ("plant,a,plant,I,EQ,A,\n", "there is no scheme `plants`"),
    ] {
        partitioned("snapshot").partitions(rows).call("check").exits(2).says(message);
    }
}
