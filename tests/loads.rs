//! Activation, change logs, and loads from tables.

use crate::harness::{Project, things};

const STAGED: &str = r#"
[source.file]
files = "inbox/day*.csv"
delivers = "snapshot"
fields = { id = "integer", kind = "text", amount = "integer" }

[store.staged]
like = "file"
key = ["id"]
measures = ["amount"]

[cube.totals]
key = ["kind"]
fields = { kind = "text", amount = "integer" }

[transformation.staged_in]
from = "file"
to = "staged"

[transformation.totals_in]
from = "staged"
to = "totals"
"#;

fn staged(first_day: &str) -> Project {
    let project = Project::new(STAGED);
    project.deliver("day1.csv", format!("id,kind,amount\n{first_day}")).exits(0);
    project
}

fn with_source(project: &Project, name: &str, delivers: &str, fields: &str, target: &str) {
    project.append(&format!(
        "[source.{name}]\nfiles = \"inbox/{name}*.csv\"\ndelivers = \"{delivers}\"\nmax_deleted = \"100%\"\n{fields}\n\
         [transformation.{name}_in]\nfrom = \"{name}\"\nto = \"{target}\""
    ));
}

#[test]
fn a_key_that_returns_is_new_again() {
    let project = staged("1,a,1\n2,a,2\n3,a,3\n");
    project.deliver("day2.csv", "id,kind,amount\n1,a,1\n2,a,2\n").exits(0);
    project.deliver("day3.csv", "id,kind,amount\n3,a,3\n1,a,1\n2,a,2\n").exits(0);
    assert_eq!(
        project.sql("select recordmode, amount from changes.staged where id = 3 order by request"),
        ["N|3", "R|-3", "N|3"]
    );
}

#[test]
fn a_delta_reads_only_the_net_difference() {
    let project = staged("1,a,1\n2,a,2\n");
    project.write("inbox/day2.csv", "id,kind,amount\n1,b,5\n2,a,7\n3,c,1\n");
    let ran = project.deliver("day3.csv", "id,kind,amount\n1,a,1\n2,a,8\n").exits(0);
    assert_eq!(ran.json()["requests"][2]["rows"]["read"], 2);
    assert_eq!(project.table("totals"), ["a|9"]);
}

#[test]
fn a_summed_row_goes_only_with_its_last_contribution() {
    let project = staged("1,a,5\n2,a,-5\n3,b,\n4,c,1\n");
    assert_eq!(project.table("totals"), ["a|0", "b|0", "c|1"]);
    let ran = project.deliver("day2.csv", "id,kind,amount\n1,a,0\n4,c,1\n").exits(0);
    assert_eq!(ran.requests()[1], "totals_in ok +0 ~0 -1 =1");
    project.deliver("day3.csv", "id,kind,amount\n4,c,1\n").exits(0);
    assert_eq!(project.table("totals"), ["c|1"]);
}

#[test]
fn a_snapshot_into_a_cube_replaces_only_its_own_contribution() {
    let project = staged("1,a,1\n");
    with_source(&project, "plan", "snapshot", "fields = { kind = \"text\", amount = \"integer\" }", "totals");
    project.deliver("plan1.csv", "kind,amount\na,10\na,20\nb,5\n").exits(0);
    assert_eq!(project.table("totals"), ["a|31", "b|5"]);
    project.deliver("plan2.csv", "kind,amount\nc,7\n").exits(0);
    assert_eq!(project.table("totals"), ["a|1", "c|7"]);
}

#[test]
fn two_snapshots_cannot_wipe_each_other() {
    let project = staged("1,a,1\n2,a,2\n");
    with_source(&project, "other", "snapshot", "like = \"file\"", "staged");
    project.deliver("other1.csv", "id,kind,amount\n2,a,2\n3,b,3\n").exits(0);
    assert_eq!(project.deliver("day2.csv", "id,kind,amount\n1,a,1\n").requests(), ["staged_in ok +0 ~0 -0 =2"]);
    project.deliver("other2.csv", "id,kind,amount\n3,b,3\n").exits(0);
    assert_eq!(project.table("staged"), ["1|a|1", "3|b|3"]);
}

#[test]
fn a_deletion_needs_only_its_key() {
    let project = staged("1,a,1\n2,a,2\n3,a,3\n");
    with_source(
        &project,
        "fix",
        "after-images",
        "like = \"file\"\nrecordmode = { column = \"op\", values = { U = \"\", DEL = \"D\" } }",
        "staged",
    );
    project.conversions("fix_in,start,1,kind,required,,,X\n");
    let ran = project
        .deliver("fix1.csv", "op,id,kind,amount\nDEL,1,,n/a\nDEL,9,,\nU,4,b,4\ndel,4,,\nDEL,2,,\nU,2,c,7\n")
        .exits(0);
    assert_eq!(ran.requests()[0], "fix_in ok +0 ~1 -1 =0");
    assert_eq!(project.table("staged"), ["2|c|7", "3|a|3"]);
    project
        .deliver("fix2.csv", "op,id,kind,amount\nDEL,x,,\nI,1,a,1\n")
        .exits(1)
        .says("fix2.csv:2: id = \"x\"")
        .says("fix2.csv:3: recordmode = \"I\"");
}

#[test]
fn a_file_of_keys_alone_can_delete() {
    let project = staged("1,a,1\n2,a,2\n");
    with_source(&project, "gone", "after-images", "fields = { id = \"integer\", recordmode = \"text\" }", "staged");
    project.deliver("gone1.csv", "id,recordmode\n2,D\n").exits(0);
    assert_eq!(project.table("totals"), ["a|1"]);
}

#[test]
fn a_record_mode_column_is_never_ignored() {
    let project = things("id = \"integer\"", "");
    project.deliver("1.csv", "id,RECORDMODE\n1,D\n").exits(1).says("add `recordmode = \"RECORDMODE\"`");
}

#[test]
fn a_key_twice_in_a_snapshot_names_both_lines() {
    let twice = "id,kind,amount\n1,a,1\n2,a,2\n\n1,a,1\n";
    Project::new(STAGED).deliver("day1.csv", twice).exits(1).says("the key id = \"1\" comes twice, on lines 2 and 5");
    let project = staged("1,a,1\n");
    project.deliver("day2.csv", twice).exits(1).says("on lines 2 and 5");
    assert_eq!(project.table("staged"), ["1|a|1"]);
}

#[test]
fn an_empty_key_part_equals_an_empty_one_but_a_wholly_empty_key_is_bad() {
    let project = things("id = \"text\", part = \"text\", amount = \"integer\"", "");
    project
        .edit("afterimage.toml", "[\"id\"]", "[\"id\", \"part\"]")
        .deliver("1.csv", "id,part,amount\na,,1\n,a,2\n")
        .exits(0);
    assert_eq!(project.deliver("2.csv", "id,part,amount\na, ,3\n\"\",a,2\n").requests(), ["things_in ok +0 ~1 -0 =1"]);
    project.deliver("3.csv", "id,part,amount\na,,3\n,a,2\n,,4\n").exits(1).says("3.csv:4: id, part: the key is empty");
}

#[test]
fn two_rows_of_a_store_may_not_overwrite_each_other() {
    let project = staged("1,a,1\n2,b,2\n");
    project.append("[store.by_kind]\nlike = \"file\"\nkey = [\"kind\"]\n[transformation.by_kind_in]\nfrom = \"staged\"\nto = \"by_kind\"");
    project.run().exits(0);
    project.deliver("day2.csv", "id,kind,amount\n1,b,1\n2,a,2\n").exits(0);
    assert_eq!(project.table("by_kind"), ["1|b|1", "2|a|2"]);
    project
        .deliver("day3.csv", "id,kind,amount\n1,b,1\n2,a,2\n3,a,3\n")
        .exits(1)
        .says("staged (id = \"2\")")
        .says("staged (id = \"3\")");
    assert_eq!(project.table("totals"), ["a|5", "b|1"]);
}

#[test]
fn a_full_load_runs_only_by_name_and_does_not_double() {
    let project = Project::new(STAGED);
    project.append(
        "[store.copy]\nlike = \"staged\"\nkey = [\"id\"]\n[transformation.copy_in]\nfrom = \"staged\"\nto = \"copy\"",
    );
    project.append("[load.sum]\ntransformation = \"totals_in\"\nmode = \"full\"\n[load.keep]\ntransformation = \"copy_in\"\nmode = \"full\"");
    assert_eq!(project.deliver("day1.csv", "id,kind,amount\n1,a,1\n2,b,2\n").requests().len(), 1);
    project.call("run sum keep").exits(0);
    project.deliver("day2.csv", "id,kind,amount\n1,a,5\n").exits(0);
    project.call("run sum keep").exits(0);
    assert_eq!(project.call("--json run sum").requests(), ["sum ok +0 ~0 -0 =1"]);
    assert_eq!(project.table("totals"), ["a|5"]);
    assert_eq!(project.table("copy"), ["1|a|5", "2|b|2"]);
}

#[test]
fn a_full_load_reads_the_newest_delivery_again() {
    let project = things("id = \"integer\", run = \"integer\"", "");
    project.append("rules = { run = \"request_id()\" }\n[load.all]\ntransformation = \"things_in\"\nmode = \"full\"");
    project.write("inbox/1.csv", "id,run\n1,\n").write("inbox/2.csv", "id,run\n2,\n").call("run all").exits(0);
    project.call("run all").exits(0);
    assert_eq!(project.table("things"), ["2|2"]);
}

#[test]
fn a_changed_rule_reconciles_under_the_guard() {
    let project = staged("1,a,1\n2,a,2\n3,b,3\n");
    project.append("rules = { amount = \"case when kind = 'a' then amount * 10 else amount end\" }");
    assert_eq!(project.run().requests(), ["totals_in ok +0 ~1 -0 =1"]);
    project.append("[load.totals_in]\ntransformation = \"totals_in\"\nfilter.where = \"kind = 'b'\"");
    project.run().exits(3).says("withdraw 2 of 3 rows").says("--allow-deletions");
    assert_eq!(project.table("totals"), ["a|30", "b|3"]);
    project.call("run --allow-deletions").exits(0);
    assert_eq!(project.table("totals"), ["b|3"]);
}

#[test]
fn deletions_that_a_rule_sets_are_guarded() {
    let project = staged("1,a,1\n2,a,2\n3,b,3\n");
    project.edit(
        "afterimage.toml",
        "to = \"staged\"",
        "to = \"staged\"\nrules = { recordmode = \"case when amount = 0 then 'D' else '' end\" }",
    );
    project.deliver("day2.csv", "id,kind,amount\n1,a,0\n2,a,0\n3,b,3\n").exits(3).says("withdraw 2 of 3 rows");
    project.deliver("day2.csv", "id,kind,amount\n1,a,0\n2,a,2\n3,b,3\n").exits(0);
    assert_eq!(project.table("totals"), ["a|2", "b|3"]);
}

#[test]
fn a_sum_that_outgrows_its_field_fails() {
    let project = Project::new(STAGED);
    let ran = project.deliver("day1.csv", "id,kind,amount\n1,a,9223372036854775807\n2,a,1\n");
    ran.exits(1).says("the sum of `amount` for kind = \"a\" is too large for integer");
    assert!(project.table("totals").is_empty());
}

#[test]
fn added_fields_and_wider_types_apply_by_themselves() {
    let project = things("id = \"text(2)\", amount = \"decimal(5,1)\"", "");
    project.deliver("1.csv", "id,amount\na,1.5\nb,2\n").exits(0);
    project.edit("afterimage.toml", "text(2)", "text(9)").edit(
        "afterimage.toml",
        "\"decimal(5,1)\"",
        "\"decimal(30,3)\", note = \"text\"",
    );
    assert_eq!(project.deliver("2.csv", "id,amount,note\na,1.5,\nb,2,x\n").requests(), ["things_in ok +0 ~1 -0 =1"]);
    assert_eq!(project.table("things"), ["a|1.500|∅", "b|2.000|x"]);
}

#[test]
fn other_changes_to_a_loaded_table_are_refused() {
    let changes = [
        ("key = [\"id\"]", "key = [\"id\", \"kind\"]", "its key was `id`"),
        ("id = \"integer\"", "id = \"text\"", "its field `id` was integer and is now text"),
        (
            "transformation.totals_in",
            "transformation.renamed",
            "has rows of the load `totals_in`, which no longer feeds it",
        ),
    ];
    for (from, to, message) in changes {
        let project = staged("1,a,1\n");
        project.edit("afterimage.toml", from, to).call("check").exits(2).says(message);
        project.deliver("day2.csv", "id,kind,amount\n1,a,1\n").exits(2).says(message);
        assert_eq!((project.table("staged"), project.table("totals")), (vec!["1|a|1".into()], vec!["a|1".into()]));
    }
}

/// Large enough for several pieces, row groups and pages.
#[test]
fn a_large_shuffled_snapshot_gives_exact_changes() {
    let (project, padding) = (Project::new(STAGED), "k".repeat(150));
    let csv = |rows: &[(u32, u32)]| {
        rows.iter().fold(String::from("id,kind,amount\n"), |csv, (id, amount)| {
            csv + &format!("{id},{padding}{},{amount}\n", id % 3)
        })
    };
    project.deliver("day1.csv", csv(&(0..60_000).map(|id| (id, 1)).collect::<Vec<_>>())).exits(0);
    let mut rows: Vec<_> = (600..61_000).map(|id| (id, 1 + u32::from(id % 2 == 0))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    assert_eq!(project.deliver("day2.csv", csv(&rows)).requests()[0], "staged_in ok +1000 ~29700 -600 =29700");
    assert_eq!(project.sql("select sum(amount) from totals"), ["90600"]);
    assert_eq!(project.sql("select sum(amount), count(*) from changes.staged"), ["90600|121000"]);
}
