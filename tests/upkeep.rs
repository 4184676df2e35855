//! `verify` and `rebuild`.

use crate::harness::{Project, things};

fn corrected() -> Project {
    let project = things("id = \"integer\", n = \"decimal(9,3)\"", "");
    project.edit("afterimage.toml", "\"snapshot\"", "\"after-images\"");
    project.deliver("1.csv", "id,n\n1,1.500\n2,2\n").exits(0);
    project.deliver("2.csv", "id,n\n2,3\n").exits(0);
    project
}

#[test]
fn verify_names_a_damaged_file() {
    for extension in ["parquet", "index"] {
        let (project, file) = (corrected(), format!("warehouse/tables/things/00000001.{extension}"));
        let mut bytes = std::fs::read(project.path(&file)).unwrap();
        bytes[20] ^= 1;
        project.write(&file, bytes).call("verify").exits(1).says(&file).says("its checksum is wrong");
    }
}

#[test]
fn verify_shows_the_rows_that_differ_and_rebuild_mends_them() {
    let project = corrected();
    assert_eq!(project.verify(), ["things equal"]);
    project.edit("afterimage.toml", "\"after-images\"", "\"after-images\"\ndecimal = \",\"");
    project.call("verify").exits(1).says("id = \"1\": n is stored as \"1.500\" and computed as \"1500.000\"");
    project.call("rebuild things").exits(0);
    assert_eq!(project.verify(), ["things equal"]);
}

#[test]
fn a_rebuild_that_lacks_a_file_or_fails_changes_nothing() {
    let project = corrected();
    project.edit("afterimage.toml", "to = \"things\"", "to = \"things\"\nrules.n = \"1 / (n - 3)\"");
    project.call("rebuild things").exits(1).says("request 2 (things_in) fails now").says("division by zero");
    project.remove("inbox/1.csv").call("rebuild things").exits(1).says("inbox/1.csv is gone");
    assert_eq!(project.verify(), ["things sound"]);
    assert_eq!(project.table("things"), ["1|1.500", "2|3.000"]);
}

#[test]
fn a_new_key_waits_for_a_rebuild() {
    let project = corrected();
    project.edit("afterimage.toml", "to = \"things\"", "to = \"things\"\nrules.id = \"id + 10\"");
    project.deliver("3.csv", "id,n\n1,4\n").exits(3).says("afterimage rebuild things");
    assert_eq!(project.call("--json rebuild things").exits(0).requests(), ["rebuild ok +2 ~0 -2 =0"]);
    project.run().exits(0);
    assert_eq!(project.table("things"), ["11|4.000", "12|3.000"]);
}

#[test]
fn a_snapshot_needs_only_its_last_file_and_keeps_its_stamps() {
    let project = things("id = \"integer\", stamp = \"integer\"", "");
    project.edit("afterimage.toml", "to = \"things\"", "to = \"things\"\nrules.stamp = \"request_id()\"");
    project.deliver("1.csv", "id,stamp\n1,\n").exits(0);
    project.deliver("1.csv", "id,stamp\n1,\n2,\n").exits(0);
    assert_eq!(project.call("--json rebuild things").exits(0).requests(), ["rebuild ok +0 ~0 -0 =2"]);
}

#[test]
fn many_small_requests_are_merged_without_a_trace() {
    let project = things("id = \"integer\", n = \"integer\"", "");
    project.edit("afterimage.toml", "\"snapshot\"", "\"additive\"").edit(
        "afterimage.toml",
        "to = \"things\"",
        "to = \"memory\"",
    );
    project.append(
        "[journal.memory]\nlike = \"file\"\n[transformation.add]\nfrom = \"memory\"\nto = \"things\"\nsum = [\"n\"]",
    );
    (1..=40).for_each(|day| _ = project.write(&format!("inbox/{day}.csv"), format!("id,n\n0,1\n{day},{day}\n")));
    project.run().exits(0);
    assert!(project.path("warehouse/tables/things/00000052m.parquet").exists());
    assert_eq!(project.sql("select count(*), sum(n), max(n) from things"), ["41|860|40"]);
    assert_eq!(
        project.sql("select n from memory where id > 0"),
        (1..=40).map(|day| day.to_string()).collect::<Vec<_>>()
    );
    assert_eq!(
        project.sql("select recordmode, id, n from changes.things where request = 52"),
        ["X|0|-11", "|0|12", "N|12|12"]
    );
    assert_eq!(project.verify(), ["things equal", "memory sound"]);
}
