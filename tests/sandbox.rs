//! A misbehaving plugin fails its request with a clear message, and nothing is committed.

use crate::harness::{Project, things};

fn project() -> Project {
    let project = things("id = \"integer\", name = \"text\"", "");
    project.write("inbox/1.csv", "id,name\n1,a\n2,b\n3,c\n");
    project
}

#[test]
fn each_misbehaviour_has_its_message() {
    let project = project();
    let routines = [
        "panics",
        "aborts",
        "overflows_integer",
        "hogs_memory",
        "overflows_stack",
        "floods_log",
        "multiplies_rows",
        "miscounts_results",
        "reads_without_grant",
        "sets_without_grant",
        "peeks_without_grant",
        "deletes_without_grant",
        "bad_offsets",
        "falling_offsets",
        "split_character",
        "invalid_utf8",
        "missing_value",
        "wrong_row_count",
        "bad_origins",
        "undeclared_field",
    ];
    let message = |routine| {
        let ran = project.routines(&format!("things_in,start,1,misbehaving::{routine},,,X\n")).run().exits(1);
        regex::Regex::new(r"lib.rs:\d+").unwrap().replace(&ran.err, "lib.rs:LINE").into_owned()
    };
    insta::assert_snapshot!(routines.map(message).concat());
    assert!(project.table("things").is_empty());
    assert_eq!(project.call("control list").out, "no control values\n");
}

#[test]
fn the_limits_can_be_set() {
    let project = project();
    project.append("[sandbox]\ntimeout = \"200 ms\"").routines("things_in,end,1,misbehaving::loops,,,X\n");
    project.run().exits(1).says("`misbehaving::loops` failed: it ran for more than 200ms on one packet");
    project
        .edit("afterimage.toml", "timeout = \"200 ms\"", "memory = \"8 MB\"")
        .routines("things_in,end,1,misbehaving::hogs_memory,,,X\n");
    project.run().exits(1).says("more than its 8 MB of memory");
}

#[test]
fn what_is_not_a_plugin_is_refused_before_any_load() {
    let exporting = |version: &str| {
        format!("(component (instance $none) (export \"afterimage:plugin/routines@{version}\" (instance $none)))")
    };
    let cases = [
        (
            "(component (import \"wasi:cli/environment@0.2.0\" (instance)))".into(),
            "it imports `wasi:cli/environment@0.2.0`",
        ),
        ("(module (import \"wasi_snapshot_preview1\" \"sched_yield\" (func (result i32))))".into(), "it imports WASI"),
        ("(module)".into(), "it exports no routines"),
        (exporting("2.0.0"), "built for interface 2.0.0, and this Afterimage has interface 1.0.0"),
        (exporting("1.1.0"), "built for interface 1.1.0, and this Afterimage has interface 1.0.0"),
        (exporting("1.0.0"), "does not fit the interface"),
    ];
    let files = cases.map(|(text, message)| (wat::parse_str(text).unwrap(), message));
    for (bytes, message) in files
        .into_iter()
        .chain([(b"\x7fELF".to_vec(), "it is not WebAssembly"), (b"\0asm\x0d\0\x01\0\x7f".to_vec(), "does not fit")])
    {
        let project = project();
        project
            .write("customizing/routines.csv", "transformation,phase,routine\nthings_in,start,odd::one\n")
            .write("plugins/odd.wasm", bytes);
        project.run().exits(2).says("plugins/odd.wasm cannot be loaded").says("routines.csv:2").says(message);
        assert!(!project.path("warehouse").exists());
    }
}
