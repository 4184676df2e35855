//! The example projects give the results that their READMEs state.

use crate::harness::{Project, Ran};

/// Delivers the files that wait in `later`.
fn later(project: &Project) -> &Project {
    project.copy(&project.path("later"), "inbox")
}

#[test]
fn purchasing() {
    let project = Project::example("purchasing");
    project.run().exits(0);
    assert_eq!(project.table("spend"), ["DE|EUR|202611|1|500.00", "DE|EUR|202612|3|745.00", "GB|GBP|202612|1|1050.00"]);
    assert_eq!(
        project.sql("select material, unit_price from items where doc = '4500000003' order by item"),
        ["BASIN-60|133.33", "FREIGHT|∅"]
    );
}

#[test]
fn rolling_window() {
    let project = Project::example("rolling-window");
    let totals = |expected: [&str; 2]| {
        assert_eq!(project.sql("select plant, sum(pieces) from output group by plant order by plant"), expected);
        assert_eq!(project.table("classic_output"), project.table("output"));
    };
    project.run().exits(0);
    totals(["P1|2000", "P2|2000"]);

    later(&project).edit("inbox/week21_P1.csv", "19,L1,60", "19,L1,sixty").run().exits(1);
    totals(["P1|2000", "P2|2000"]);

    let ran = later(&project).run().exits(0);
    assert_eq!(ran.requests(), ["output_in ok +1 ~1 -1 =7", "classic_in ok +1 ~1 -1 =7"]);
    totals(["P1|1930", "P2|2000"]);
    assert_eq!(project.verify(), ["output equal", "classic_output equal"]);
}

#[test]
fn deleted_records() {
    let project = Project::example("deleted-records");
    project.run().exits(0);
    assert_eq!(project.table("staging"), ["1|200", "2|150", "3|100"]);
    assert_eq!(
        project.sql("select recordmode, id, value from changes.staging where request = 2"),
        ["X|1|-100", "|1|200", "X|3|-300", "|3|100", "R|4|-400"]
    );
    assert_eq!(project.sql("select sum(value) from changes.staging where request = 1"), ["950"]);
    assert_eq!(project.table("total"), ["450"]);
}

#[test]
fn deleted_records_the_classic_way() {
    let project = Project::example("deleted-records-classic");
    let run = || project.call("--json run nightly").exits(0).requests();
    run();
    assert_eq!(project.table("total"), ["950"]);
    later(&project);
    run();
    assert_eq!(project.table("staging"), ["1|200", "2|150", "3|100"]);
    assert_eq!(
        project.sql("select recordmode, id, value from changes.staging where request > 5"),
        ["R|4|-400", "X|1|-100", "|1|200", "X|3|-300", "|3|100"]
    );
    assert_eq!(project.table("total"), ["450"]);
    assert_eq!(run()[1..], ["stamp ok +0 ~3 -0 =0", "reverse_stale ok +0 ~0 -0 =0", "bring_current ok +0 ~0 -0 =3"]);
}

#[test]
fn generic_delta() {
    let on_date = "\"changed_on\", lower = \"1 day\", upper = \"0 days\"";
    let cursors = [
        ("date", on_date.into(), "$"),
        ("timestamp", format!("{on_date}, zone = \"Asia/Tokyo\""), "$ 23:30:00"),
        ("integer", "\"changed_on\", lower = 1".into(), "$"),
    ];
    for (kind, cursor, pattern) in cursors {
        let project = Project::example("generic-delta");
        project.edit("afterimage.toml", on_date, &cursor).edit("afterimage.toml", "\"date\"", &format!("\"{kind}\""));
        for file in ["inbox/customers.csv", "later/customers.csv"] {
            let text = std::fs::read_to_string(project.path(file)).unwrap();
            let (header, rows) = text.split_once('\n').unwrap();
            let rows: String = rows.lines().map(|row| pattern.replace('$', row) + "\n").collect();
            project.write(file, format!("{header}\n{}", if kind == "integer" { rows.replace('-', "") } else { rows }));
        }
        let run = |arguments: &str| {
            project.call_at("2026-12-31T15:00:00Z", &format!("--json run {arguments}")).exits(0).requests()
        };
        assert_eq!(run("everything+"), ["everything ok +4 ~0 -0 =0", "customers_in ok +4 ~0 -0 =0"]);
        assert_eq!(run("--no-transfer"), ["changes ok +0 ~0 -0 =0"]);
        later(&project);
        assert_eq!(run(""), ["changes ok +1 ~0 -0 =0", "customers_in ok +0 ~1 -0 =0"], "{kind}");
        assert_eq!(project.sql("select quantity, price from customers where customer = 10"), ["1|20.00"]);
    }
}

#[test]
fn three_deltas() {
    let project = Project::example("three-deltas");
    project.run().exits(0);
    for table in [
        "images_overwritten",
        "images_summed",
        "images_cube",
        "states_overwritten",
        "differences_summed",
        "differences_cube",
    ] {
        assert_eq!(project.table(table), ["1|5360"]);
        assert_eq!(
            project.sql(&format!("select recordmode, weight from changes.{table}")),
            ["N|4093", "X|-4093", "|5360"]
        );
    }
    let requests = later(&project).run().exits(0).requests();
    assert_eq!(
        requests,
        ["overwrite_images", "sum_images", "cube_images"].map(|load| format!("{load} ok +0 ~0 -1 =0"))
    );

    project.append(
        r#"a = { from = "states", to = "images_summed", sum = ["weight"] }
           b = { from = "states", to = "images_cube" }
           c = { from = "differences", to = "images_overwritten" }"#,
    );
    let refused = project.call("check").exits(2).says("3 errors").says("cannot be summed into `images_summed`");
    refused.says("cannot be summed into `images_cube`").says("would overwrite `weight`").says("sum = [\"weight\"]");
}

/// Each of the companies has the given documents, of 100 each.
fn receivables_of(project: &Project, companies: impl IntoIterator<Item = u32>, day: &str, documents: &[u32]) {
    let rows: String = documents.iter().map(|document| format!("{document},C1,2027-01-15,100,EUR\n")).collect();
    for company in companies {
        project
            .write(&format!("inbox/AR_{company}_{day}.csv"), format!("document,customer,due,amount,currency\n{rows}"));
    }
}

#[test]
fn receivables_of_one_company_hold_up_no_other() {
    let project = Project::example("receivables");
    std::fs::remove_dir_all(project.path("inbox")).unwrap();
    let loaded = |ran: &Ran| ran.requests().iter().filter(|request| request.starts_with("open_items_in ok")).count();
    let balance = |company: u32| project.sql(&format!("select amount from balances where company = '{company}'"));
    receivables_of(&project, 1..=30, "2027-01-28", &[1]);
    assert_eq!(loaded(&project.run().exits(0)), 30);

    receivables_of(&project, (1..=30).filter(|&company| company != 7), "2027-01-29", &[1, 2]);
    let ran = project.edit("inbox/AR_3_2027-01-29.csv", "2,C1,2027-01-15", "2,C1,soon").run().exits(1);
    assert_eq!(loaded(&ran), 28);
    ran.says("inbox/AR_3_2027-01-29.csv:3").says("overdue for company = \"7\"");
    assert_eq!([3, 4, 7].map(balance), [["100.00"], ["200.00"], ["100.00"]]);

    receivables_of(&project, [3], "2027-01-29", &[1]);
    receivables_of(&project, [7], "2027-01-29", &[]);
    project.run().exits(3).says("no rows, so it would withdraw 1 row");
    project.call("deliveries accept AR_7_2027-01-29.csv").exits(0);
    assert_eq!(project.run().exits(0).requests(), ["open_items_in ok +0 ~0 -1 =0", "balances_in ok +0 ~0 -1 =0"]);

    let mixed = "company,document,customer,due,amount,currency\n1,1,C1,2027-01-15,100,EUR\n2,1,C1,2027-01-15,5,EUR\n";
    project.deliver("AR_1_2027-01-29.csv", mixed).exits(1).says("csv:3: company = \"2\": the file's name says \"1\"");
    assert_eq!([1, 2].map(balance), [["200.00"], ["200.00"]]);
}

#[test]
fn receivables_are_aged_and_closed() {
    let project = Project::example("receivables");
    let closed = || project.sql("select period, count(*), sum(amount) from month_ends group by period order by period");
    project.call("control set KEY_DATE 2027-01-31").exits(0);
    project.call("run --until 2027-01-31").exits(0);
    project.call("run close").exits(0);
    assert_eq!(closed(), ["202701|4|91580.00"]);
    assert_eq!(
        project.table("ageing"),
        [
            "1000|EUR|1 to 30 days|80.00",
            "1000|EUR|not due|300.00",
            "1000|EUR|over 30 days|1200.00",
            "2000|JPY|1 to 30 days|90000.00"
        ]
    );

    project.edit("inbox/AR_1000_2027-01-31.csv", "900002,C23,2027-02-10,300.00,EUR\n", "");
    project.call("run --until 2027-01-31").exits(0);
    assert_eq!(project.call("--json run close").exits(0).requests(), ["close ok +0 ~0 -1 =3"]);
    project.run().exits(0);
    project.call("control set KEY_DATE 2027-02-28").exits(0);
    project.call("run close").exits(0);
    assert_eq!(closed(), ["202701|3|91280.00", "202702|4|105380.00"]);
    assert_eq!(project.verify(), ["open_items equal", "month_ends equal", "balances equal"]);

    project.append("[cube.group_total]\nkey = []\nfields = { amount = \"decimal(21,2)\" }");
    project.append("[transformation.total_in]\nfrom = \"open_items\"\nto = \"group_total\"");
    project.call("check").exits(2).says("would add up values of different `currency`");
}
