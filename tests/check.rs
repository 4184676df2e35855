//! `check` reports every problem at once, each at its file and line.

use crate::harness::{Project, things};

#[track_caller]
fn places(project: &Project) -> Vec<String> {
    let problems = project.call("--json check").exits(2).json()["problems"].clone();
    let errors = problems.as_array().unwrap().iter().filter(|problem| problem["severity"] == "error");
    errors.map(|problem| format!("{}:{}", problem["file"].as_str().unwrap(), problem["line"])).collect()
}

#[test]
fn all_problems_of_a_project_come_at_once() {
    let project = Project::new(
        r#"
include = ["flows/*.toml"]

[source.file]
files = "inbox/*.csv"
delivers = "after-images"
delimeter = ";"
fields = { id = "integer", day = "date", amount = "decimal(9,2)" }

[store.things]
like = "file"
key = ["idd"]

[store.others]
like = "file"
key = ["id"]
fields = { size = "decimal(40,2)" }

[cube.sums]
key = ["month"]
fields = { month = "integer", amount = "float" }
"#,
    );
    project.write(
        "flows/sums.toml",
        r#"[transformation.things_in]
from = "flie"
to = "others"

[transformation.sums_in]
from = "file"
to = "sums"
rules.month = "calmonth(dya)"
rules.amuont = "amount +"
"#,
    );
    project.conversions("sums_in,start,1,amount,upper,,,X\nsums_in,middle,x,id,uper,,,X\nsum_in,start,1,id,required,,,X\nsums_in,start,1,id,nonsense,,,\n");
    project.lookups("sums_in,end,1,other,id = row.month,amount,null,X\n");
    let lines = [
        ("afterimage.toml", &[6, 11, 16, 20][..]),
        ("customizing/conversions.csv", &[2, 3, 3, 4]),
        ("customizing/lookups.csv", &[2]),
        ("flows/sums.toml", &[2, 5, 8, 9]),
    ];
    assert_eq!(
        places(&project),
        lines
            .iter()
            .flat_map(|(file, lines)| lines.iter().map(move |line| format!("{file}:{line}")))
            .collect::<Vec<_>>()
    );
    insta::assert_snapshot!(project.call("check").err);
}

#[test]
fn syntax_errors_have_their_lines() {
    assert_eq!(
        places(&Project::new("[source.a]\nfiles = inbox\n\n[store.b]\nkey = 1 2\n")),
        ["afterimage.toml:2", "afterimage.toml:5"]
    );
}

#[test]
fn set_ups_that_would_count_wrongly_are_refused() {
    let cube = "[cube.sums]\nkey = [\"id\"]\nfields = { id = \"integer\", amount = \"integer\" }\n[transformation.sums_in]\nfrom = \"things\"\nto = \"sums\"\n";
    for (more, message) in [
        ("rules.amount = \"request_id()\"", "gives other values on each run, and decides `amount`"),
        ("[load.l]\ntransformation = \"sums_in\"\nfilter.where = \"random() > 0.5\"", "decides which rows are loaded"),
        (
            "[load]\na.transformation = \"sums_in\"\nb = { transformation = \"sums_in\", mode = \"full\" }",
            "may both bring the same row",
        ),
        ("[transformation.back]\nfrom = \"sums\"\nto = \"things\"", "in a circle"),
    ] {
        things("id = \"integer\", amount = \"integer\"", "")
            .append(cube)
            .append(more)
            .call("check")
            .exits(2)
            .says(message);
    }
}

#[test]
fn a_field_that_nothing_fills_is_reported() {
    let project = things("id = \"integer\"", "");
    project
        .edit("afterimage.toml", "key = [\"id\"]", "key = [\"id\"]\nfields = { note = \"text\" }")
        .call("check")
        .exits(0)
        .says("warning: nothing fills `note` of `things`");
    project
        .edit("afterimage.toml", "[\"id\"]", "[\"id\", \"note\"]")
        .call("check")
        .exits(2)
        .says("nothing fills `note`, a key field");
}

#[test]
fn routines_are_checked_against_their_rows() {
    let project = things("id = \"integer\", amount = \"text\", price = \"decimal(9,2)\"", "");
    for (row, message) in [
        ("start,1,samples::at_mots,,", "did you mean `samples::at_most`?"),
        ("start,1,sample::at_most,,", "there is no plugin `sample`"),
        ("start,1,samples::at_most,amount=price,", "needs the parameter `limit`"),
        ("start,1,samples::at_most,amount=price limit=many,", "\"many\" for the parameter `limit` is not a number"),
        ("start,1,samples::at_most,amount=price limit=1 limt=2,", "no parameter of `samples::at_most` called `limt`"),
        ("start,1,samples::at_most,limit=1,", "reads `amount` as decimal, but that is text"),
        ("start,1,samples::at_most,amount=cost limit=1,", "there is no field `cost`"),
        ("end,1,samples::stamp,,", "there is no field `stamp`"),
        ("end,1,samples::stamp,stamp=id,", "writes `id` as text, but that is integer"),
        ("filter,1,samples::from_control,field=id control=FROM,", "needs the grant `control:FROM`"),
        ("start,1,samples::stamp,,write:things", "`write:things` is not a grant"),
        ("start,1,samples::stamp,,read:thing", "there is no table `thing`"),
        ("start,1,samples::percent,,", "cannot run in the phase `start`"),
        ("program,1,samples::renew_stamp,,", "there is no chain `things_in`"),
    ] {
        project
            .routines(&format!("things_in,{row},X\n"))
            .call("check")
            .exits(2)
            .says(message)
            .says("customizing/routines.csv:2");
    }
}

#[test]
fn a_misspelt_customizing_table_or_column_is_not_passed_over() {
    let project = things("id = \"text\"", "");
    project.write("customizing/conversion.csv", "").call("check").exits(2).says("did you mean `conversions.csv`?");
    project
        .write("customizing/conversions.csv", "transformation,phase,field,action,activ\n*,start,id,upper,\n")
        .call("check")
        .exits(2)
        .says("did you mean `active`?");
}
