//! The example `layered`: its conventions and cases, its way into production, and what its cases cannot see.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{Project, Ran, afterimage, cell, repository};

/// All of the example, with its plugin built.
fn layered() -> Project {
    static BUILT: LazyLock<Ran> = LazyLock::new(|| {
        afterimage(&repository().join("configs/layered")).args(["plugin", "build"]).output().unwrap().into()
    });
    assert_eq!(BUILT.code, 0, "{}", BUILT.err);
    let project = Project::new("");
    copy_all(&project, &repository().join("configs/layered"), Path::new(""));
    project
}

fn copy_all(project: &Project, from: &Path, to: &Path) {
    project.copy(from, to.to_str().unwrap());
    for folder in fs::read_dir(from).unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        if !["warehouse", "outbox", "production", "releases"].iter().any(|made| folder.file_name() == *made) {
            copy_all(project, &folder.path(), &to.join(folder.file_name()));
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

/// The monitor's steps of a load's request in a run, as `phase step changed`, without the mapping of fields.
fn steps(project: &Project, run: &Value, load: &str) -> Vec<String> {
    let request = list(&run["requests"]).find(|request| request["load"] == load).unwrap();
    let shown = project.call(&format!("monitor {}", request["id"])).exits(0).out;
    let lines = shown.lines().filter(|line| line.starts_with("start ") || line.starts_with("end "));
    let describe = |line: &str| {
        // The last columns are rows in, changed, added, skipped, rejected, and a time with its unit.
        let words: Vec<&str> = line.split_whitespace().collect();
        let (step, counts) = words.split_at(words.len() - 7);
        format!("{} {}", step.join(" "), counts[1])
    };
    lines.map(describe).collect()
}

#[track_caller]
fn refused(project: &Project) -> Ran {
    let ran = project.call("release").exits(2).says("nothing is released");
    assert!(!project.path("releases").exists());
    ran
}

#[test]
fn it_keeps_its_conventions_and_passes_its_cases() {
    let project = layered();
    assert_eq!(project.call("check").exits(0).says("0 warnings").err, "");
    project.call("test").exits(0).says("9 passed, 0 failed");
}

#[test]
fn it_is_released_and_runs_in_an_empty_folder() {
    let (project, production) = (layered(), Project::new(""));
    production.remove("afterimage.toml");
    let released = project.call("--json release").exits(0).json();
    Ran::from(production.command(&["deploy", &cell(&released["package"])]).output().unwrap()).exits(0);
    assert!(!production.path("inbox").exists());
    let nightly = || {
        let mut command = production.command(&["--json", "run", "nightly"]);
        Ran::from(command.env("INBOX", "arrivals").env_remove("OUTBOX").output().unwrap()).exits(0).json()
    };

    production.copy(&project.path("inbox"), "arrivals");
    assert_eq!(nightly()["requests"][0]["release"], released["release"]);
    assert_eq!(
        production.table("rp_sales"),
        ["NORTH|PARTS|100.00", "WEST|MACHINES|1500.00", "WEST|PARTS|500.00", "∅|PARTS|70.00"]
    );

    production.copy(&project.path("later"), "arrivals");
    nightly();
    assert_eq!(production.table("rp_sales"), ["SOUTH|PARTS|120.00", "WEST|MACHINES|1500.00", "WEST|PARTS|570.00"]);
    assert_eq!(production.table("rp_regions"), ["SOUTH|120.00", "WEST|2070.00"]);
    assert!(production.read("outbox/sales.csv").contains("WEST,PARTS,570.00"));

    production.call("control set WRONG_DOC 2").exits(0);
    production.call("run pr_orders_purge+").exits(0);
    assert_eq!(production.table("rp_regions"), ["SOUTH|120.00", "WEST|70.00"]);
}

#[test]
fn release_refuses_a_store_that_is_named_against_the_conventions() {
    let project = layered();
    project.edit("layers/4_reporting.toml", "rp_orders]", "orders]");
    project.edit("layers/4_reporting.toml", "rp_orders.fields", "orders.fields");
    project.edit("layers/4_reporting.toml", "\"rp_orders\"", "\"orders\"");
    refused(&project).says("error[names]: `orders` is not a name for a store in the layer `reporting`");
}

#[test]
fn release_refuses_a_transformation_into_propagation_that_lacks_a_required_step() {
    for row in ["", "start,40,region,check_chars,,reject,,", "end,40,region,check_chars,,reject,X,"] {
        let (project, row) = (layered(), if row.is_empty() { String::new() } else { format!("pr_customers_in,{row}") });
        project.edit("customizing/conversions.csv", "pr_customers_in,start,40,region,check_chars,,reject,X,", &row);
        refused(&project)
            .says("error[steps]: `pr_customers_in` in the layer `propagation` lacks the action `check_chars`");
    }
}

#[test]
fn release_refuses_what_the_projects_own_rule_finds() {
    let project = layered();
    project.edit("layers/1_files.toml", " Owner: product management", "");
    refused(&project).says("house::has_owner").says("the source `product_file`: it names no owner");
}

#[test]
fn the_monitor_shows_what_each_step_did() {
    let project = layered();
    let run = project.run().exits(0).json();
    // Of four items, three are of `bolt` and one of `00000815`; one is due on 30 February, and one weighs `n/a`.
    assert_eq!(
        steps(&project, &run, "pr_orders_in"),
        [
            "start upper product 3",
            "start alpha_in customer 4",
            "start alpha_in doc 4",
            "start alpha_out product 1",
            "start check_chars product 0",
            "start check_date due_date 1",
            "start check_number weight 1",
        ]
    );
    assert_eq!(steps(&project, &run, "pr_products_in"), [""; 0]);
    // Each has a product and an amount, and one customer has not come yet.
    assert_eq!(
        steps(&project, &run, "rp_orders_in"),
        [
            "start default product 0",
            "start lookup in pr_products 4",
            "start house::without_free_items 0",
            "end lookup in pr_customers 3",
            "end upper category 4",
            "end alpha_out customer 4",
            "end house::size_of_item 4",
            "end house::share_of_order 4",
        ]
    );
}

#[test]
fn each_conversion_and_exit_has_its_own_switch() {
    let query = "select name, size, share from rp_orders, pr_customers where item = 20 and name ilike 'Birk%'";
    for (file, from, to, expected) in [
        ("conversions", "name,upper,,,,", "name,upper,,,X,", "BIRK AG|LARGE|25.00"),
        ("routines", "large=500,,X", "large=500,,", "Birk AG|∅|25.00"),
        ("routines", "share_of_order,,,X", "share_of_order,,,", "Birk AG|LARGE|∅"),
    ] {
        let project = layered();
        project.edit(&format!("customizing/{file}.csv"), from, to).run().exits(0);
        assert_eq!(project.sql(query), [expected]);
    }
}

#[test]
fn two_stores_follow_one_scheme() {
    let project = layered();
    let partitions = || {
        let status = project.call("--json status").exits(0).json();
        let describe = |table: &Value| {
            let rows: Vec<String> = list(&table["partitions"]).map(|partition| cell(&partition["rows"])).collect();
            (!rows.is_empty()).then(|| format!("{} {}", cell(&table["name"]), rows.join(" ")))
        };
        list(&status["tables"]).filter_map(describe).collect::<Vec<_>>()
    };
    project.run().exits(0);
    assert_eq!(partitions(), ["pr_orders 1 3 0", "rp_orders 1 3 0"]);
    project.edit("customizing/partitions.csv", "LT,2027-01-01", "LT,2026-01-01").call("compact").exits(0);
    assert_eq!(partitions(), ["pr_orders 0 3 1", "rp_orders 0 3 1"]);
}
