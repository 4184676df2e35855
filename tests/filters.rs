//! Conditions and range tables.

use crate::harness::things;

/// The ids that pass a filter.
fn passing(filter: &str) -> String {
    let project = things("id = \"integer\", plant = \"text\", day = \"date\"", "");
    project.append(&format!("[load.some]\ntransformation = \"things_in\"\n{filter}"));
    let ran = project
        .deliver("1.csv", "id,plant,day\n1,P1,2026-01-01\n2,P2,2026-02-01\n3,P*,2026-03-01\n4,Q10,\n5,,\n")
        .exits(0);
    let ids = project.sql("select id from things order by id").concat();
    assert_eq!(ran.json()["requests"][0]["rows"]["filtered"], 5 - ids.len());
    ids
}

fn ranges(rows: &[&str]) -> String {
    let range = |row: &&str| {
        let keys = ["field", "sign", "option", "low", "high"].iter().zip(row.split(' '));
        format!("{{ {} }}", keys.map(|(key, value)| format!("{key} = \"{value}\"")).collect::<Vec<_>>().join(", "))
    };
    passing(&format!("filter.ranges = [{}]", rows.iter().map(range).collect::<Vec<_>>().join(", ")))
}

#[test]
fn each_option_of_a_range() {
    for (range, ids) in [
        ("plant I EQ P1", "1"),
        ("plant I EQ ", "5"),
        ("plant I NE P1", "2345"),
        ("id I GT 3", "45"),
        ("id I GE 3", "345"),
        ("day I LT 01.02.2026", "1"),
        ("day I LE 20260201", "12"),
        ("day I EQ ", "45"),
        ("id I BT 2 4", "234"),
        ("day I NB 2026-01-15 2026-02-15", "1345"),
        ("plant I CP P+", "123"),
        ("plant I CP *#*", "3"),
        ("plant I NP *1*", "235"),
    ] {
        assert_eq!(ranges(&[range]), ids, "{range}");
    }
}

#[test]
fn ranges_include_exclude_and_combine() {
    assert_eq!(ranges(&["plant E EQ P2"]), "1345");
    assert_eq!(ranges(&["plant I CP P*", "plant I EQ Q10", "plant E EQ P2", "id E EQ 1"]), "34");
    assert_eq!(
        passing(
            "filter.where = \"id > 1 and (plant <> 'P2' or id * 1.1 = 2.2)\"\nfilter.ranges = [{ field = \"id\", low = 1, high = 3 }]"
        ),
        "23"
    );
}

#[test]
fn a_deletion_passes_the_filter_on_other_fields_than_its_key() {
    let project = things("id = \"integer\", amount = \"integer\"", "recordmode = \"op\"");
    project
        .edit("afterimage.toml", "snapshot", "after-images")
        .deliver("1.csv", "id,amount,op\n1,5,\n2,5,\n3,5,\n")
        .exits(0);
    project
        .append("[load.things_in]\ntransformation = \"things_in\"\nfilter.where = \"id < 3 and amount is not null\"");
    project.append(
        "filter.ranges = [{ field = \"amount\", option = \"GT\", low = 0 }, { field = \"id\", sign = \"E\", low = 2 }]",
    );
    project.deliver("2.csv", "id,amount,op\n1,,D\n2,,D\n3,,D\n").exits(0);
    assert_eq!(project.table("things"), ["2|5", "3|5"]);
}

#[test]
fn a_filter_routine_returns_ranges() {
    let project = things("id = \"integer\"", "");
    project.append(
        "[store.late]\nlike = \"file\"\nkey = [\"id\"]\n[transformation.late_in]\nfrom = \"things\"\nto = \"late\"",
    );
    project.routines("late_in,filter,1,samples::from_control,field=id control=FROM,control:FROM,X\n");
    project.deliver("1.csv", "id\n1\n2\n3\n").exits(1).says("FROM is not set");
    for (from, ids) in [("2", "23"), ("3", "3"), ("1", "123")] {
        project.call(&format!("control set FROM {from}")).exits(0);
        project.run().exits(0);
        assert_eq!(project.table("late").concat(), ids);
    }
    project.call("control set FROM soon").exits(0);
    project.run().exits(1).says("`samples::from_control` returned a bad range");
}

#[test]
fn an_empty_lower_bound_is_open_and_a_comma_reads_two_ways() {
    let project = things("id = \"integer\", day = \"date\"", "");
    project.append("[load.l]\ntransformation = \"things_in\"\nfilter.ranges = [{ field = \"day\", low = \"00000000\", high = \"20261231\" }]");
    project.deliver("1.csv", "id,day\n1,2026-01-01\n2,\n3,2027-01-01\n").exits(0);
    assert_eq!(project.sql("select id from things"), ["1", "2"]);
    project
        .edit("afterimage.toml", "}]", "}, { field = \"id\", low = \"1,500\" }]")
        .call("check")
        .exits(2)
        .says("can be read two ways");
}
