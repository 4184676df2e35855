//! lookups.csv.

use crate::harness::{Project, things};

const PROJECT: &str = r#"
[source]
order_file = { files = "inbox/orders*", delivers = "snapshot", fields = { id = "integer", customer = "text", day = "date", region = "text" } }
customer_file = { files = "inbox/customers*", delivers = "snapshot", fields = { customer = "digits(3)", client = "text", since = "date", until = "date", area = "text" } }

[store]
orders = { like = "order_file", key = ["id"] }
customers = { like = "customer_file", key = ["client", "customer", "since"] }

[transformation]
orders_in = { from = "order_file", to = "orders" }
customers_in = { from = "customer_file", to = "customers" }
"#;

const VALID: &str = "client = '100' and customer = row.customer and row.day between since and until";

fn project(lookups: &str) -> Project {
    let project = Project::new(PROJECT);
    let customers =
        "1,100,2026-01-01,2026-06-30,NORTH\n1,100,2026-07-01,9999-12-31,SOUTH\n1,200,2026-01-01,9999-12-31,WEST\n";
    project.lookups(lookups).write("inbox/customers1.csv", format!("customer,client,since,until,area\n{customers}"));
    project.write(
        "inbox/orders1.csv",
        "id,customer,day,region\n1,1,2026-06-30,a\n2,001,2026-07-01,b\n3,1,2025-12-31,c\n4,x,2026-07-01,d\n",
    );
    project
}

fn regions(project: &Project) -> Vec<String> {
    project.run().exits(0);
    project.sql("select region from orders order by id")
}

#[test]
fn keys_constants_and_validity_dates_with_each_on_miss() {
    let with = |on_miss: &str| project(&format!("orders_in,end,1,customers,{VALID},region=area,{on_miss},X\n"));
    assert_eq!(regions(&with("null")), ["NORTH", "SOUTH", "∅", "∅"]);
    assert_eq!(regions(&with("keep")), ["NORTH", "SOUTH", "c", "d"]);
    assert_eq!(regions(&with("skip")), ["NORTH", "SOUTH"]);
    with("reject")
        .run()
        .exits(1)
        .says("orders1.csv:4: `customers` has no row for customer = \"1\", day = \"2025-12-31\"")
        .says("orders1.csv:5");
}

#[test]
fn more_than_one_match_is_an_error() {
    project("orders_in,end,1,customers,customer = row.customer,region=area,null,X\n")
        .run()
        .exits(1)
        .says("orders1.csv:2: `customers` has more than one row");
}

#[test]
fn a_start_lookup_adds_work_fields_that_later_steps_and_rules_see() {
    let project = project(&format!("orders_in,start,10,customers,{VALID},found=area since,null,X\n"));
    project.conversions("orders_in,start,20,found,lower,,,X\n");
    project.edit("afterimage.toml", "to = \"orders\"", "to = \"orders\", rules.region = \"found || calmonth(since)\"");
    assert_eq!(regions(&project), ["north202601", "south202607", "∅", "∅"]);
}

#[test]
fn a_change_in_a_looked_up_store_reaches_the_cube() {
    let project = project(&format!("by_area_in,start,1,customers,{VALID},area,null,X\n"));
    project.append("by_area_in = { from = \"orders\", to = \"by_area\", rules.orders = \"1\" }\n[cube.by_area]\nkey = [\"area\"]\nfields = { area = \"text\", orders = \"integer\" }");
    project.run().exits(0);
    assert_eq!(project.table("by_area"), ["NORTH|1", "SOUTH|1", "∅|2"]);
    project.edit("inbox/customers1.csv", "2026-01-01,2026-06-30,NORTH", "2025-01-01,2026-06-30,EAST").run().exits(0);
    assert_eq!(project.table("by_area"), ["EAST|2", "SOUTH|1", "∅|1"]);
}

/// Few keys are fetched through the index on disk, and many from memory.
#[test]
fn a_large_store_gives_the_same_answers_to_few_keys_and_many() {
    let project = project(
        "orders_in,end,1,customers,client = row.region and customer = row.customer and since = row.day,region=area,null,X\n",
    );
    let customers = (0..1000).fold(String::from("customer,client,since,until,area\n"), |csv, id| {
        csv + &format!("{id},,2026-01-01,,A{id}\n")
    });
    project
        .write("inbox/customers1.csv", customers)
        .write("inbox/orders1.csv", "id,customer,day,region\n1,999,2026-01-01,\n2,5,2026-01-01,\n3,5,2026-01-02,\n");
    assert_eq!(regions(&project), ["A999", "A5", "∅"]);
    project.write(
        "inbox/orders2.csv",
        (0..50).fold(String::from("id,customer,day,region\n"), |csv, id| csv + &format!("{id},{id},2026-01-01,\n")),
    );
    assert_eq!(regions(&project), (0..50).map(|id| format!("A{id}")).collect::<Vec<_>>());
}

#[test]
fn slips_and_text_that_reads_two_ways_are_not_passed_over() {
    let project = things("id = \"integer\", code = \"text\"", "");
    project.append("[store.priced]\nkey = [\"id\"]\nfields = { id = \"integer\", price = \"decimal(9,3)\" }");
    project.append("[transformation.priced_in]\nfrom = \"things\"\nto = \"priced\"");
    let lookup = |phase: &str, condition: &str, fields: &str| {
        project.lookups(&format!("priced_in,{phase},1,things,{condition},{fields},null,X\n"))
    };
    for phase in ["start", "end"] {
        lookup(phase, "id = row.id", "price=code")
            .deliver("1.csv", "id;code\n1;1,500\n")
            .exits(1)
            .says("can be read two ways");
    }
    lookup("start", "id = id and code = 'a'", "price=code").call("check").exits(2).says("only with itself");
    lookup("start", "id = row.id", "prize=code").call("check").exits(0).says("nothing reads the work field `prize`");
}

#[test]
fn a_deletion_without_the_values_for_its_key_is_an_error() {
    let project = things("id = \"integer\", code = \"text\"", "");
    project.append("[source.fixes]\nfiles = \"fixes.csv\"\ndelivers = \"after-images\"\nrecordmode = \"op\"\nfields.code = \"text\"");
    project.append(
        "[store.fixed]\nlike = \"things\"\nkey = [\"id\"]\n[transformation.fix]\nfrom = \"fixes\"\nto = \"fixed\"",
    );
    project.lookups("fix,start,1,things,code = row.code,id,skip,X\n").write("fixes.csv", "code,op\na,\nb,D\n,D\n");
    project
        .deliver("1.csv", "id,code\n1,a\n")
        .exits(1)
        .says("1 bad row")
        .says("fixes.csv:4: this deletion lacks values");
}
