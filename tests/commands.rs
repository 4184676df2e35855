//! What the commands print, and what they leave alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::harness::{Project, Ran, things};

fn project() -> Project {
    let project = things("id = \"integer\", name = \"text\", amount = \"decimal(9,2)\"", "");
    project.append("[cube.total]\nkey = []\nfields = { amount = \"decimal(9,2)\" }\n[transformation.total_in]\nfrom = \"things\"\nto = \"total\"");
    project.write("inbox/1.csv", "id,name,amount\n1,\"a, \"\"b\"\"\",1.5\n2,=1+1,\n3,+49 (30) 12,-2\n");
    project
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() { contents(&path) } else { BTreeMap::from([(path.clone(), std::fs::read(path).unwrap())]) }
        })
        .collect()
}

#[test]
fn plan_gives_the_counts_of_run_and_changes_nothing() {
    let project = project();
    assert_eq!(project.call("--json plan").requests(), ["things_in ok +3 ~0 -0 =0", "total_in ok +1 ~0 -0 =0"]);
    assert!(project.table("things").is_empty() && project.table("changes.total").is_empty());
    project.call("status").exits(0);
    assert!(!project.path("warehouse").exists());
    project.run().exits(0);
    project
        .write("inbox/2.csv", "id,name,amount\n1,a,2\n2,=1+1,\n")
        .write("inbox/3.csv", "id,name,amount\n1,a,2\n4,d,1\n");
    let before = contents(&project.path(""));
    let planned = project.call("--json plan").requests();
    assert_eq!(contents(&project.path("")), before);
    assert_eq!(planned, ["things_in ok +0 ~1 -1 =1", "things_in ok +1 ~0 -1 =1", "total_in ok +0 ~1 -0 =0"]);
    assert_eq!(project.run().requests(), planned);
}

#[test]
fn names_choose_loads_and_plus_adds_those_that_follow() {
    let project = project();
    assert_eq!(project.call("--json plan things_in").requests().len(), 1);
    assert_eq!(project.call("--json plan things_in+").requests().len(), 2);
    let ran = project.call("--json run thing_in").exits(2).says("did you mean `things_in`?");
    assert_eq!((ran.requests().len(), &ran.json()["errors"][0]["kind"]), (0, &"invalid".into()));
    assert!(project.call("--json run --window 1..2").exits(2).json()["errors"].is_array());
}

#[test]
fn a_session_reads_well() {
    let project = project();
    let mut session = String::new();
    for line in ["check", "run things_in", "status", "run", "monitor 1", "deliveries list", "steps"] {
        session += &format!("$ afterimage {line}\n{}\n", project.call(line).exits(0).out);
    }
    insta::assert_snapshot!(regex::Regex::new(r"\d+\.\d{3} s").unwrap().replace_all(&session, "0.000 s"));
}

#[test]
fn sql_prints_three_formats_and_text_stays_text() {
    let project = project();
    project.run().exits(0);
    let print = |more: &[&str]| {
        Ran::from(project.command(&["sql", "select * from things order by id"]).args(more).output().unwrap())
            .exits(0)
            .out
    };
    assert_eq!(
        print(&[]),
        "id  name         amount\n 1  a, \"b\"         1.50\n 2  =1+1\n 3  +49 (30) 12   -2.00\n(3 rows)\n"
    );
    assert_eq!(print(&["--format", "csv"]), "id,name,amount\n1,\"a, \"\"b\"\"\",1.50\n2,'=1+1,\n3,+49 (30) 12,-2.00\n");
    assert!(print(&["--format", "csv", "--verbatim"]).contains("\n2,=1+1,\n"));
    assert!(print(&["--json"]).starts_with(r#"[{"id":1,"name":"a, \"b\"","amount":"1.50"},"#));
}

#[test]
fn sql_only_reads_and_only_the_warehouse() {
    let project = project();
    project.run().exits(0);
    let out = project.path("out.csv");
    for statement in [
        "delete from things",
        "drop table things",
        "create table t (a int)",
        &format!("copy things to '{}'", out.display()),
    ] {
        project.query(statement).exits(2);
    }
    project.query(&format!("select * from '{}'", project.path("inbox/1.csv").display())).exits(2);
    project.query("select * from thing").exits(2).says("did you mean `things`?");
    project.query("select nmae from things").exits(2).says("did you mean `name`?");
    assert!(!out.exists() && project.table("things").len() == 3);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let project = project();
    let mut command = project.command(&["sql", "select * from generate_series(1, 1000000)", "--format", "csv"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).err, "");
}

#[test]
fn the_warehouse_can_lie_elsewhere_and_verbose_traces() {
    let project = project();
    Ran::from(project.command(&["-v", "run"]).env("AFTERIMAGE_WAREHOUSE", project.path("far/away")).output().unwrap())
        .exits(0)
        .says("INFO request{id=1");
    assert!(project.table("things").is_empty());
    project.call(&format!("--warehouse {} monitor", project.path("far/away").display())).says("things_in");
}
