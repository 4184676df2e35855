//! The example projects give the results that their READMEs state.

use tempfile::TempDir;

use crate::harness::{Ran, afterimage, repository};

/// Runs an example where it stands, with its warehouse elsewhere. Gives a way to query it as CSV.
fn run(name: &str) -> impl Fn(&str) -> String {
    let (root, warehouse) = (repository().join("configs").join(name), TempDir::new().unwrap());
    let call = move |arguments: &[&str]| {
        Ran::from(afterimage(&root).arg("--warehouse").arg(warehouse.path()).args(arguments).output().unwrap()).exits(0)
    };
    assert!(!call(&["run", "--build"]).err.contains("warning"));
    move |query| call(&["sql", query, "--format", "csv"]).out.split_once('\n').unwrap().1.into()
}

#[test]
fn purchasing() {
    let sql = run("purchasing");
    assert_eq!(
        sql("select * from spend order by country, month"),
        "DE,EUR,202611,1,500.00\nDE,EUR,202612,3,745.00\nGB,GBP,202612,1,1050.00\n"
    );
    assert_eq!(
        sql("select material, unit_price from items where doc = '4500000003' order by item"),
        "BASIN-60,133.33\nFREIGHT,\n"
    );
}

#[test]
fn deleted_records() {
    let sql = run("deleted-records");
    assert_eq!(sql("select * from staging order by id"), "1,200\n2,150\n3,100\n");
    assert_eq!(
        sql("select recordmode, id, value from changes.staging where request = 2"),
        "X,1,-100\n,1,200\nX,3,-300\n,3,100\nR,4,-400\n"
    );
    assert_eq!(sql("select sum(value) from changes.staging where request = 1"), "950\n");
    assert_eq!(sql("select * from total"), "450\n");
}
