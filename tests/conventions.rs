//! conventions.toml, and how `check` shows what breaks it.

use serde_json::{Value, json};

use crate::harness::{Project, Ran, afterimage, cell};

/// Each object starts on a line that ends in 1, so that a test can tell its place.
const OBJECTS: [&str; 9] = [
    // 1
    "[source.file]\nlayer = \"inbound\"\ndescription = \"Items\"\nfiles = \"inbox/items.csv\"\ndelivers = \"snapshot\"
fields = { id = \"integer\", plant = \"text(4)\", amount = \"decimal(9,2)\" }",
    // 11
    "[source.sites]\nlayer = \"inbound\"\ndescription = \"Plants\"\nfiles = \"inbox/plants.csv\"\ndelivers = \"snapshot\"
fields = { plant = \"text(4)\", country = \"text\" }",
    // 21
    "[store.items]\nlayer = \"core\"\ndescription = \"Open items\"\nlike = \"file\"\nkey = [\"id\"]
fields = { country = \"text\" }",
    // 31
    "[store.plants]\nlayer = \"master\"\ndescription = \"All plants\"\nlike = \"sites\"\nkey = [\"plant\"]",
    // 41
    "[cube.mart_sums]\nlayer = \"mart\"\nkey = [\"plant\"]\nfields = { plant = \"text(4)\", amount = \"decimal(17,2)\" }",
    // 51
    "[transformation.items_in]\nfrom = \"file\"\nto = \"items\"",
    // 61
    "[transformation.plants_in]\nfrom = \"sites\"\nto = \"plants\"",
    // 71
    "[transformation.sums_in]\nfrom = \"items\"\nto = \"mart_sums\"",
    // 81
    "[chain.nightly]\nsteps = [{ name = \"load\", load = \"*\" }]",
];

/// What is appended starts on line 91.
fn project() -> Project {
    let padded = |object: &str| object.to_owned() + &"\n".repeat(11 - object.lines().count());
    let project = Project::new(&OBJECTS.map(padded).concat());
    project.conversions("items_in,start,10,plant,upper,,,X\n");
    project.lookups("items_in,end,10,plants,plant = row.plant,country,,X\n");
    project
}

/// With `samples::from_control`, and three grants, as the filter of `items_in`.
fn with_routine() -> Project {
    let project = project();
    project
        .routines("items_in,filter,10,samples::from_control,field=id control=LOW,control:LOW set:HIGH read:plants,X\n");
    project
}

fn check(project: &Project, conventions: &str) -> Ran {
    project.write("conventions.toml", conventions).call("check --format json")
}

fn place(problem: &Value) -> String {
    format!("{}:{}", cell(&problem["file"]), cell(&problem["line"]))
}

/// Each is `SEVERITY RULE OBJECT FILE:LINE`, with a part of its fix. The exit code must follow from the severities.
#[track_caller]
fn finds(project: &Project, conventions: &str, expected: &[(&str, &str)]) -> Ran {
    let ran = check(project, conventions);
    let (report, is_ok) = (ran.json(), !expected.iter().any(|(finding, _)| finding.starts_with("error")));
    let problems = report["problems"].as_array().unwrap();
    let line = |problem: &Value| {
        let [severity, rule, object] = ["severity", "rule", "object"].map(|key| cell(&problem[key]));
        format!("{severity} {rule} {object} {}", place(problem))
    };
    let findings: Vec<&str> = expected.iter().map(|(finding, _)| *finding).collect();
    assert_eq!(problems.iter().map(line).collect::<Vec<_>>(), findings, "{conventions}\n{}", ran.err);
    for (problem, (_, fix)) in problems.iter().zip(expected) {
        assert!(problem["help"].as_str().is_some_and(|help| help.contains(fix)), "no {fix:?} in {problem}");
    }
    assert_eq!(report["ok"], is_ok);
    ran.exits(if is_ok { 0 } else { 2 })
}

#[track_caller]
fn passes(project: &Project, conventions: &str) {
    finds(project, conventions, &[]);
}

/// Each row has conventions that the project keeps, a change to them, and the one finding and its fix after that.
#[track_caller]
fn each_fires(project: &Project, rows: &[(&str, (&str, &str), &str, &str)]) {
    for (kept, (from, to), finding, fix) in rows {
        passes(project, kept);
        finds(project, &kept.replace(from, to), &[(finding, fix)]);
    }
}

#[test]
fn names_match_their_patterns_as_a_whole() {
    let project = with_routine();
    project.append(
        "\n[load.sums_in_delta]\ntransformation = \"sums_in\"\n[view.v_all]\nlayer = \"mart\"\nsql = \"select * from items\"
[journal.memory]\nlike = \"file\"\n[transformation.memory_in]\nfrom = \"file\"\nto = \"memory\"",
    );
    #[rustfmt::skip]
    each_fires(&project, &[
        ("names.source = 'file|sites'", ("sites", "site"), "error names source.sites afterimage.toml:11", "matches `file|site`"),
        ("names.journal = 'mem.*'", ("mem", "em"), "error names journal.memory afterimage.toml:97", "matches `em.*`"),
        ("[layer.core]\nnames.store = 'i\\w+'", ("core", "master"), "error names store.plants afterimage.toml:31", "`i\\w+`"),
        ("names.cube = '{layer}_sums'", ("sums", "x"), "error names cube.mart_sums afterimage.toml:41", "call it `mart_x`"),
        ("names.view = '{layer}?v_\\p{L}+'", ("?", "_"), "error names view.v_all afterimage.toml:94", "mart_v_"),
        ("[layer.core]\nnames.transformation = '{to}_in'", ("{to}", "{from}"), "error names transformation.items_in afterimage.toml:51", "call it `file_in`"),
        ("names.load = '{transformation}_delta'", ("_delta", "_d"), "error names load.sums_in_delta afterimage.toml:92", "call it `sums_in_d`"),
        ("names.chain = '^nightly$'", ("nightly", "daily"), "error names chain.nightly afterimage.toml:81", "call it `daily`"),
        ("[layer.mart]\nnames.field = 'plant|amount'", ("amount", "{table}"), "error names field.mart_sums.amount afterimage.toml:44", "`plant|mart_sums`"),
        ("[layer.mart]\nnames.plugin = 'z.*'", ("mart", "core"), "error names plugin.samples customizing/routines.csv:2", "`z.*`"),
        ("names.routine = 'from_.*'", ("from", "to"), "error names routine.samples::from_control customizing/routines.csv:2", "`to_.*`"),
    ]);
    // The journal is in no layer.
    passes(&project, "names.journal = '{layer}_.*'");
}

#[test]
fn names_of_fields_need_not_be_ascii() {
    let project = project();
    project.edit(
        "afterimage.toml",
        "country = \"text\" }\n\n\n\n\n[store.items]",
        "country = \"text\", \"größe\" = \"text\" }\n\n\n\n\n[store.items]",
    );
    passes(&project, "names.field = '\\w{1,7}'\nlengths.field = 7");
    let finding = ("error names field.plants.größe afterimage.toml:16", "`[a-z]+`");
    finds(&project, "[layer.master]\nnames.field = '[a-z]+'", &[finding]).says("a field of `plants`");
}

#[test]
fn names_have_a_greatest_length() {
    #[rustfmt::skip]
    each_fires(&with_routine(), &[
        ("lengths.store = 6", ("6", "5"), "error lengths store.plants afterimage.toml:31", "shorten it to 5"),
        ("[layer.mart]\nlengths.field = 6", ("6", "5"), "error lengths field.mart_sums.amount afterimage.toml:44", "to 5"),
        ("lengths.plugin = 7", ("7", "6"), "error lengths plugin.samples customizing/routines.csv:2", "to 6"),
        ("lengths.routine = 12", ("12", "11"), "error lengths routine.samples::from_control customizing/routines.csv:2", "to 11"),
        ("lengths.store = 6\n[layer.master]\nlengths.store = 9", ("6", "5"), "error lengths store.plants afterimage.toml:31", "to 5"),
    ]);
}

#[test]
fn objects_are_in_a_layer_that_the_conventions_know() {
    let (project, layers) = (project(), "[layer.inbound]\n[layer.core]\n[layer.master]\n[layer.mart]");
    let required = format!("requires.layer = true\n{layers}");
    #[rustfmt::skip]
    each_fires(&project, &[
        (&required, ("[layer.core]", ""), "error layer store.items afterimage.toml:21", "`[layer.core]`"),
        // A misspelt heading, with nothing that requires layers.
        ("[layer.core]", ("core", "coer"), "error layer store.items afterimage.toml:21", "write `coer`, or"),
        ("[layer.mart]\nfed_by = ['core']\n[layer.core]", ("r.core", "r.coer"), "error layer store.items afterimage.toml:21", "`[layer.core]`"),
    ]);
    passes(&project, "requires.layer = true");

    project.edit("afterimage.toml", "layer = \"master\"", "");
    finds(&project, &required, &[("error layer store.plants afterimage.toml:31", "add `layer = ")]);
    passes(&project, &required.replace("true", "['source', 'cube']"));
}

#[test]
fn a_layer_is_fed_by_and_looks_up_only_those_listed() {
    let (project, items) = (project(), "error fed_by transformation.items_in afterimage.toml:52");
    #[rustfmt::skip]
    each_fires(&project, &[
        ("[layer.core]\nfed_by = ['inbound']", ("inbound", "master"), items, "read from `master`"),
        ("[layer.core]\nfed_by = ['source']", ("'source'", ""), items, "another layer"),
        ("[layer.mart]\nfed_by = ['core']", ("core", "source"), "error fed_by transformation.sums_in afterimage.toml:72", "`source`"),
        ("[layer.core]\nlooks_up = ['master']", ("master", "core"), "error looks_up transformation.items_in customizing/lookups.csv:2", "read from `core`"),
    ]);
}

#[test]
fn a_routine_that_may_read_a_store_looks_it_up() {
    let expected = [
        ("error looks_up transformation.items_in customizing/lookups.csv:2", "another layer"),
        ("error looks_up transformation.items_in customizing/routines.csv:2", "another layer"),
    ];
    finds(&with_routine(), "[layer.core]\nlooks_up = []", &expected);
}

#[test]
fn a_layer_allows_only_the_grants_listed() {
    let (project, finding) = (with_routine(), "error grants transformation.items_in customizing/routines.csv:2");
    #[rustfmt::skip]
    each_fires(&project, &[
        ("[layer.core]\ngrants = ['read', 'control', 'set']", (", 'set'", ""), finding, "allowed are `read`, `control`"),
        ("grants = ['read:pl*', 'control:LOW', 'set']", ("pl*", "it*"), finding, "take it out of `grants`"),
    ]);
    passes(&project, "[layer.mart]\ngrants = []");

    project.edit("afterimage.toml", "load = \"*\"", "program = \"samples::renew_stamp\"");
    project.routines("nightly,program,,samples::renew_stamp,,set:STAMP,X\n");
    let finding = "error grants chain.nightly customizing/routines.csv:2";
    each_fires(&project, &[("grants = ['set']", ("'set'", ""), finding, "none is allowed")]);
}

const LACKS_STEP: &str = "error steps transformation.items_in afterimage.toml:51";

fn step(keys: &str) -> String {
    format!("[layer.core]\nrequires.steps = [{{ {keys} }}]")
}

#[test]
fn a_required_step_has_all_that_is_stated() {
    let project = project();
    project.conversions("*_in,start,10,plant,upper,,,X\nitems_in,end,20,pl*,required,,warn,X\n").routines(
        "items_in,end,30,samples::at_most,limit=9,,X\nfile,check,,samples::at_most,limit=9,,X
items_in,filter,,samples::from_control,field=id control=LOW,control:LOW,X\nitems_in,rule,,samples::percent,,,X\n",
    );
    project.edit("afterimage.toml", "to = \"items\"\n", "to = \"items\"\nrules.amount = \"percent(amount, amount)\"");
    for (keys, change, file) in [
        ("action = 'upper'", ("upper", "lower"), "conversions"),
        ("action = 'upper', phase = 'start'", ("start", "end"), "conversions"),
        ("action = 'required', field = 'PLANT'", ("PLANT", "id"), "conversions"),
        ("action = 'required', on_fail = 'warn'", ("warn", "reject"), "conversions"),
        ("lookup = 'plants'", ("plants", "items"), "lookups"),
        ("lookup = 'pl*', phase = 'end', field = 'country'", ("country", "amount"), "lookups"),
        ("routine = 'samples::at_most', phase = 'end'", ("end", "start"), "routines"),
        ("routine = 'samples::at_most', phase = 'check'", ("check", "start"), "routines"),
        ("routine = 'samples::from_*', phase = 'filter'", ("from", "to"), "routines"),
        ("routine = 'samples::percent', phase = 'rule'", ("rule", "expert"), "routines"),
    ] {
        each_fires(&project, &[(&step(keys), change, LACKS_STEP, &format!("customizing/{file}.csv"))]);
    }
}

#[test]
fn a_step_that_is_inactive_or_in_the_wrong_phase_does_not_count() {
    let (project, required) = (project(), step("action = 'upper', phase = 'start'"));
    passes(&project, &required);
    project.conversions("items_in,start,10,plant,upper,,,\n");
    finds(&project, &required, &[(LACKS_STEP, "switch it on with `active`")]);
    project.conversions("items_in,end,10,plant,upper,,,X\n");
    finds(&project, &required, &[(LACKS_STEP, "add such a row")])
        .says("the row at customizing/conversions.csv:2 is in the phase `end`");
    // This row is for all transformations, and gives only `plants_in` a step.
    project.conversions("*,start,10,count*,upper,,,X\n");
    finds(&project, &required, &[(LACKS_STEP, "add such a row")]);
}

#[test]
fn each_load_of_a_transformation_needs_the_step() {
    let (project, required) = (with_routine(), step("routine = 'samples::from_control'"));
    for (name, id) in [("north", 1), ("south", 2)] {
        project.append(&format!(
            "[load.{name}]\ntransformation = 'items_in'\nfilter.ranges = [{{ field = 'id', sign = 'I', option = 'EQ', low = '{id}' }}]"
        ));
    }
    project.edit("afterimage.toml", "\"snapshot\"", "\"after-images\"");
    passes(&project, &required);
    project.edit("customizing/routines.csv", "items_in", "north");
    finds(&project, &required, &[(LACKS_STEP, "routines.csv")]);
}

#[test]
fn fields_and_descriptions_can_be_required() {
    let (project, items) = (project(), "error fields store.items afterimage.toml:21");
    #[rustfmt::skip]
    each_fires(&project, &[
        ("[layer.core]\nrequires.fields = ['ID', 'country']", ("country", "client"), items, "declare `client = "),
        ("[layer.core]\nrequires.fields.plant = 'text(4)'", ("4", "5"), items, "declare `plant = \"text(5)\"`"),
        ("requires.description = ['source', 'store']", ("['source', 'store']", "true"), "error description cube.mart_sums afterimage.toml:41", "add `description = "),
        ("[layer.core]\nrequires.description = ['store']", ("store", "transformation"), "error description transformation.items_in afterimage.toml:51", "add `description = "),
    ]);
    project.edit("afterimage.toml", "Open items", " ");
    finds(&project, "requires.description = ['store']", &[("error description store.items afterimage.toml:21", "add")]);
}

#[test]
fn an_object_is_tested_if_a_case_expects_something_of_it() {
    let project = project();
    project
        .write("tests/one/1/inbox/items.csv", "id,plant,amount\n")
        .write("tests/one/1/expected/plants.csv", "plant\n");
    for (conventions, finding, fix, (file, content)) in [
        (
            "[layer.mart]\nrequires.test = true",
            "error test cube.mart_sums afterimage.toml:41",
            "tests/CASE/1/expected/mart_sums.csv",
            ("expected/mart_sums.csv", "plant\n"),
        ),
        (
            "[layer.core]\nrequires.test = ['transformation']",
            "error test transformation.items_in afterimage.toml:51",
            "expected/items.csv",
            ("expected/changes.items.csv", "id\n"),
        ),
        (
            "requires.test = ['chain']",
            "error test chain.nightly afterimage.toml:81",
            "run = [\"nightly\"]",
            ("step.toml", "run = ['nightly']"),
        ),
    ] {
        finds(&project, conventions, &[(finding, fix)]);
        passes(project.write(&format!("tests/one/1/{file}"), content), conventions);
    }

    let (project, sources) = (self::project(), "requires.test = ['source']");
    project.write("tests/one/expected/plants.csv", "plant\n").write("tests/one/inbox/plants.csv", "plant,country\n");
    project.write("tests/no_delivery/expected/items.csv", "id\n");
    finds(&project, sources, &[("error test source.file afterimage.toml:1", "a table that it feeds")]);
    passes(
        project.remove("tests/one/expected/plants.csv").write("tests/one/expected/mart_sums.csv", "plant\n"),
        sources,
    );
}

#[test]
fn a_row_that_matches_nothing_is_a_warning() {
    let project = project();
    passes(project.conversions("it*,start,10,pl*,upper,,,X\nold_*,start,10,plant,upper,,,\n"), "");
    project.conversions("it*,start,10,*_code,upper,,,X\nold_*,start,10,plant,upper,,,X\n");
    let expected = [
        ("warning unmatched row.it* customizing/conversions.csv:2", "switch it off"),
        ("warning unmatched row.old_* customizing/conversions.csv:3", "switch it off"),
    ];
    finds(&project, "", &expected);
    let expected = [
        ("error unmatched row.it* customizing/conversions.csv:2", ""),
        ("exempt unmatched row.old_* customizing/conversions.csv:3", ""),
    ];
    finds(&project, &format!("levels.unmatched = 'error'\n{}", exempt("row.old_*", "unmatched")), &expected);
}

#[test]
fn what_nothing_uses_is_a_warning() {
    let project = with_routine();
    project.partitions("by_plant,north,plant,I,EQ,N,\n");
    project.edit("afterimage.toml", "key = [\"id\"]", "key = [\"id\"]\npartitioning = \"by_plant\"");
    passes(&project, "");

    project.edit("afterimage.toml", "\npartitioning = \"by_plant\"", "").edit("customizing/routines.csv", ",X", ",");
    project.append(
        "\n[source.spare]\nlayer = 'inbound'\nfiles = 'x'\ndelivers = 'snapshot'\nlike = 'file'
[store.empty]\nlayer = 'core'\nlike = 'file'\nkey = ['id']",
    );
    let mut expected = [
        ("warning unused source.spare afterimage.toml:92", "add a transformation from it"),
        ("warning unused store.empty afterimage.toml:97", "add a transformation to it"),
        ("warning unused scheme.by_plant customizing/partitions.csv:2", "`partitioning`"),
        ("warning unused plugin.samples plugins/samples.wasm:∅", "an active row"),
    ];
    finds(&project, "", &expected);
    expected[0].0 = "error unused source.spare afterimage.toml:92";
    expected[1].0 = "error unused store.empty afterimage.toml:97";
    finds(&project, "[layer.inbound]\nlevels.unused = 'error'\n[layer.core]\nlevels.unused = 'error'", &expected);
}

#[test]
fn a_plugin_s_rule_judges_each_object() {
    let (project, rule) = (with_routine(), "[[rule]]\nroutine = 'samples::avoids'\nparameters.text = 'nowhere'");
    #[rustfmt::skip]
    each_fires(&project, &[
        (rule, ("nowhere", "plants.csv"), "error samples::avoids source.sites afterimage.toml:11", "exempt `source.sites`"),
        (rule, ("nowhere'", "upper plant'\nlevel = 'warning'\nhelp = 'ask'"), "warning samples::avoids transformation.items_in afterimage.toml:51", "ask"),
    ]);
    // Only `all_fields` shows that the store has this field.
    let expected = [
        ("error samples::avoids source.file afterimage.toml:1", ""),
        ("warning samples::avoids store.items afterimage.toml:21", ""),
    ];
    let rule = rule.replace("nowhere", "decimal(9,2)") + "\n[layer.core]\nlevels.'samples::avoids' = 'warning'";
    finds(&project, &rule, &expected).says("the store `items`: it has `decimal(9,2)`");
}

#[test]
fn a_plugin_s_rule_can_see_all_objects_at_once() {
    let (project, rule) = (with_routine(), "[[rule]]\nroutine = 'samples::has_own_description'\n");
    // A rule is use enough for its plugin.
    passes(project.routines(""), rule);
    project.edit("afterimage.toml", "All plants", "Items");
    finds(&project, rule, &[("error samples::has_own_description store.plants afterimage.toml:31", "change it")])
        .says("it has the description of `file`");
    let exempted = format!("{rule}{}", exempt("store.plants", "samples::has_own_description"));
    finds(&project, &exempted, &[("exempt samples::has_own_description store.plants afterimage.toml:31", "")]);
    passes(project.write("afterimage.toml", "").conversions("").lookups(""), rule);
}

#[test]
fn a_layer_s_level_stands_over_the_project_s_and_covers_its_fields_and_routines() {
    let (project, rules) = (with_routine(), "lengths = { store = 4, routine = 4 }\n[layer.core]\nlengths.field = 6\n");
    let objects = [
        "lengths store.items afterimage.toml:21",
        "lengths field.items.country afterimage.toml:26",
        "lengths store.plants afterimage.toml:31",
        "lengths routine.samples::from_control customizing/routines.csv:2",
    ];
    for (all, core) in [("warning", "warning"), ("warning", "error"), ("error", "warning")] {
        let findings = objects.map(|object| format!("{} {object}", if object.contains("plants") { all } else { core }));
        let conventions = format!("levels.lengths = '{all}'\n{rules}levels.lengths = '{core}'");
        finds(&project, &conventions, &findings.each_ref().map(|finding| (finding.as_str(), "shorten")));
    }
}

fn exempt(object: &str, rule: &str) -> String {
    format!("[[exempt]]\nobject = '{object}'\nrule = '{rule}'\nreason = 'read from outside'\n")
}

#[test]
fn an_exemption_covers_one_rule_and_must_be_needed() {
    let (project, rules) = (project(), "lengths.store = 5\nnames.store = 'items'\n");
    let (names, lengths) = ("names store.plants afterimage.toml:31", "lengths store.plants afterimage.toml:31");
    let one = format!("{rules}{}", exempt("store.pl*", "names"));
    let ran = finds(&project, &one, &[(&format!("exempt {names}"), ""), (&format!("error {lengths}"), "")]);
    assert_eq!(ran.json()["problems"][0]["reason"], "read from outside");

    project.write("conventions.toml", one + &exempt("store.plants", "lengths"));
    let ran = project.call("check").exits(0);
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("ok: 3 tables, 3 loads, 0 warnings, 2 exempt\n", ""));
    finds(&project, &exempt("store.plants", "names"), &[("warning ∅ ∅ conventions.toml:1", "remove it")]);
}

#[test]
fn a_mistake_in_the_conventions_is_one_error_at_its_line() {
    let (project, exemption) = (with_routine(), exempt("store.items", "names"));
    #[rustfmt::skip]
    let mistakes = [
        ("lengths.store = 1\n[layer.core", 2, "this is not valid TOML"),
        ("\nname.store = 'x'", 2, "did you mean `names`?"),
        ("names.stor = 'x'", 1, "did you mean `store`?"),
        ("names.store = '(x'", 1, "is not a regular expression"),
        ("names.store = '{from}_x'", 1, "it can also have `{layer}`"),
        ("names = 'x'", 1, "`names` must be a table"),
        ("lengths.store = 'long'", 1, "must be a number"),
        ("levels.names = 'fatal'", 1, "`error`, `warning`"),
        ("levels.name = 'error'", 1, "did you mean `names`?"),
        ("[layer.core]\nfedby = []", 2, "did you mean `fed_by`?"),
        ("[layer.core]\nnames.chain = 'x'", 2, "there is no kind of name `chain`"),
        ("[layer.mart]\ngrants = ['Read']", 2, "did you mean `read`?"),
        ("[layer.mart]\ngrants = [1]", 2, "must be text"),
        ("requires.tests = true", 1, "did you mean `test`?"),
        ("requires.test = ['field']", 1, "`field`"),
        ("requires.fields.plant = 'txet'", 1, "txet"),
        (&step("action = 'uper'"), 2, "did you mean `upper`?"),
        (&step("action = 'upper', phase = 'strat'"), 2, "did you mean `start`?"),
        (&step("action = 'upper', phase = 'filter'"), 2, "`start` or `end`"),
        (&step("action = 'upper', lookup = 'plants'"), 2, "exactly one of"),
        (&step("lookup = 'plants', on_fail = 'warn'"), 2, "only an `action` has `on_fail`"),
        (&step("routine = 'at_most'"), 2, "`plugin::routine`"),
        ("[[rule]]\nlevel = 'error'", 1, "`routine` is missing"),
        ("[[rule]]\nroutine = 'samples::is_describd'", 1, "did you mean `samples::is_described`?"),
        ("[[rule]]\nroutine = 'samples::at_most'", 1, "convention"),
        ("[[rule]]\nroutine = 'samples::avoids'", 1, "`text`"),
        ("[[rule]]\nroutine = 'house::rule'", 1, "house"),
        (&exemption.replace("reason", "#"), 1, "`reason` is missing"),
        (&exemption.replace("read from outside", " - "), 4, "needs a written reason"),
        (&exemption.replace("'read from outside'", "true"), 4, "`reason` must be text"),
        (&exemption.replace("names", "naming"), 3, "there is no rule `naming`"),
        (&format!("names.store = '(x'\n{exemption}"), 1, "is not a regular expression"),
    ];
    for (conventions, line, text) in mistakes {
        let ran = check(&project, conventions).exits(2).says(text);
        let places: Vec<String> = ran.json()["problems"].as_array().unwrap().iter().map(place).collect();
        assert_eq!(places, [format!("conventions.toml:{line}")], "{conventions}\n{}", ran.err);
    }
}

#[test]
fn text_shows_the_rule_the_line_and_the_fix_and_run_ignores_it() {
    let project = project();
    project.write("conventions.toml", "\nlengths.store = 5");
    let ran = project.call("check").exits(2);
    assert_eq!(
        ran.err.trim_end(),
        "error[lengths]: the name of the store `plants` has 6 characters
  --> afterimage.toml:31
    | [store.plants]
  note: the rule is at conventions.toml:2
  help: shorten it to 5"
    );
    assert_eq!(ran.out, "1 error, 0 warnings\n");
    assert_eq!(project.call("--json check").exits(2).out, project.call("check --format json").out);
    project.deliver("plants.csv", "plant,country\nP1,DE\n").exits(0);
    assert_eq!(project.table("plants"), ["P1|DE"]);
}

#[test]
fn sarif_has_each_finding_with_its_path_from_the_current_folder() {
    let (project, repository) = (project(), Project::new(""));
    let rules = "lengths.store = 5\nnames.cube = 'x'\nrequires.description = true\nlevels.names = 'warning'\n";
    project
        .write("conventions.toml", format!("{rules}{}{}", exempt("cube.*", "description"), exempt("view.*", "test")));
    repository.copy(&project.path(""), "the dwh").copy(&project.path("customizing"), "the dwh/customizing");
    let mut command = afterimage("the dwh".as_ref());
    command.current_dir(repository.path("")).args(["check", "--format", "sarif"]);
    let log = Ran::from(command.output().unwrap()).exits(2).json();

    let (run, at) = (&log["runs"][0], |file: &str, line: u32| {
        let file = json!({ "uri": format!("the%20dwh/{file}") });
        json!([{ "physicalLocation": { "artifactLocation": file, "region": { "startLine": line } } }])
    });
    assert_eq!((&log["version"], &run["tool"]["driver"]["name"]), (&json!("2.1.0"), &json!("afterimage")));
    let rules = ["description", "lengths", "names", "project"].map(|id| json!({ "id": id }));
    assert_eq!(run["tool"]["driver"]["rules"], json!(rules));
    let brief = |result: &Value| json!(["ruleId", "level", "locations", "suppressions"].map(|key| &result[key]));
    let suppressed = json!([{ "kind": "external", "justification": "read from outside" }]);
    assert_eq!(
        run["results"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>(),
        [
            json!(["lengths", "error", at("afterimage.toml", 31), null]),
            json!(["names", "warning", at("afterimage.toml", 41), null]),
            json!(["description", "note", at("afterimage.toml", 41), suppressed]),
            json!(["project", "warning", at("conventions.toml", 9), null]),
        ]
    );
    assert!(cell(&run["results"][0]["message"]["text"]).ends_with("\nFix: shorten it to 5"));
    let clean = project.remove("conventions.toml").call("check --format sarif").exits(0).json();
    assert_eq!(clean["runs"][0]["results"], json!([]));
}

#[test]
fn a_view_keeps_to_the_layers_that_feed_its_own() {
    let project = project();
    project.append("\n[view.wide]\nlayer = \"mart\"\nsql = \"select * from mart_sums join PLANTS using (plant)\"");
    passes(&project, "[layer.mart]\nfed_by = ['core']\nlooks_up = ['master']");
    finds(&project, "[layer.mart]\nfed_by = ['core']", &[("error fed_by view.wide afterimage.toml:92", "`core`")]);
}

#[test]
fn a_rule_that_could_never_apply_is_not_taken_for_kept() {
    for key in ["requires.layer = true", "levels.unmatched = 'error'"] {
        check(&project(), &format!("[layer.core]\n{key}")).exits(2).says("move it to the top");
    }
    project().write("convention.toml", "").call("check").exits(2).says("call it conventions.toml");
    project().write("test/a/expected/items.csv", "id\n").call("check").exits(2).says("never run");
}
