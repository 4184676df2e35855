//! Before images, differences, aggregated fields, and the set-ups that would count wrongly.

use crate::harness::Project;

/// The source `file` feeds the table `t` by the load `t_in`.
fn flow(source: &str, table: &str, transformation: &str) -> Project {
    let fields = r#"fields = { id = "integer", kind = "text", n = "integer" }"#;
    Project::new(&format!(
        "[source.file]\nfiles = \"inbox/*\"\n{fields}\n{source}\n{table}\nkey = [\"id\"]\n\
         [transformation.t_in]\nfrom = \"file\"\nto = \"t\"\n{transformation}\n"
    ))
}

const IMAGES: &str = "delivers = \"before-after-images\"\nrecordmode = \"op\"\nmeasures = [\"n\"]";
const ADDITIVE: &str = "delivers = \"additive\"\nmeasures = [\"n\"]";
const STORE: &str = "[store.t]\nlike = \"file\"";
const CUBE: &str = "[cube.t]\nfields = { id = \"integer\", n = \"integer\" }";

fn loads(filters: [&str; 2]) -> String {
    (0..2).map(|at| format!("[load.l{at}]\ntransformation = \"t_in\"\nfilter.{}\n", filters[at])).collect()
}

#[test]
fn rules_and_filters_see_the_true_values_of_before_images() {
    let load = "rules.n = \"n * n\"\n[load.l]\ntransformation = \"t_in\"\nfilter.where = \"n > 0\"";
    let project = flow(IMAGES, CUBE, load);
    project.deliver("1.csv", "id,kind,n,op\n1,a,3,N\n1,b,4,N\n2,a,5,N\n").exits(0);
    project.deliver("2.csv", "id,kind,n,op\n1,a,-3,X\n1,a,2,\n2,a,-5,X\n2,a,-1,\n").exits(0);
    assert_eq!(project.table("t"), ["1|20"]);
    project.edit("afterimage.toml", "n * n", "n * 2");
    project.deliver("3.csv", "id,kind,n,op\n1,b,-4,R\n").exits(3).says("afterimage rebuild t");
    project.call("rebuild t").exits(0);
    project.run().exits(0);
    assert_eq!(project.table("t"), ["1|4"]);
}

#[test]
fn an_image_that_changes_its_key_or_leaves_the_filter_withdraws_its_row() {
    let load = "rules.id = \"id * 10 + length(kind)\"\n[load.l]\ntransformation = \"t_in\"\nfilter.where = \"n > 0\"";
    let project = flow(IMAGES, STORE, load);
    project.deliver("1.csv", "id,kind,n,op\n1,a,3,N\n2,a,4,N\n3,a,5,N\n").exits(0);
    project.deliver("2.csv", "id,kind,n,op\n1,a,-3,X\n1,bb,3,\n2,a,-4,X\n2,a,0,\n").exits(0);
    project.deliver("3.csv", "id,kind,n,op\n3,a,-5,X\n").exits(0);
    assert_eq!(project.table("t"), ["12|bb|3", "31|a|5"]);
}

#[test]
fn a_filter_that_moves_withdraws_nothing_by_itself() {
    let load =
        "[load.l]\ntransformation = \"t_in\"\nfilter.where = \"n >= cast(control('FROM') as int) and kind <> 'x'\"";
    let project = flow("delivers = \"after-images\"", STORE, load);
    project.call("control set FROM 1").exits(0);
    project.deliver("all.csv", "id,kind,n\n1,a,1\n2,a,2\n3,a,2\n").exits(0);
    project.call("control set FROM 3").exits(0);
    project.deliver("all.csv", "id,kind,n\n1,a,1\n2,a,2\n3,x,3\n").exits(0);
    assert_eq!(project.table("t"), ["1|a|1", "2|a|2"]);
    project.edit("afterimage.toml", "cast(control('FROM') as int)", "4");
    project.deliver("all.csv", "id,kind,n\n1,a,1\n2,a,2\n4,a,4\n").exits(3).says("would withdraw 2 of 2 rows");
}

#[test]
fn differences_that_come_again_are_held_back() {
    let project = flow(ADDITIVE, CUBE, "");
    project.deliver("b.csv", "id,kind,n\n1,a,3\n").exits(0);
    project.deliver("a.csv", "id,kind,n\n1,a,4\n").exits(0);
    project
        .deliver("c.csv", "\u{feff}id,kind,n\r\n1,a,3")
        .exits(3)
        .says("the content that inbox/b.csv was loaded with");
    project.call("deliveries accept c.csv").exits(0);
    project.deliver("d.csv", "id,kind,n\n").exits(0);
    project.deliver("e.csv", "id,kind,n\n").exits(0);
    project.deliver("a.csv", "id,kind,n\n1,a,4\n1,a,5\n").exits(3).says("begins with the rows");
    assert_eq!(project.table("t"), ["1|10"]);
}

#[test]
fn a_store_sums_some_fields_and_overwrites_others() {
    let source = format!("{ADDITIVE}\nrecordmode = {{ column = \"op\", values = {{ plus = \"A\", gone = \"D\" }} }}");
    let project = flow(&source, STORE, "sum = [\"n\"]");
    project.deliver("1.csv", "id,kind,n,op\n1,a,3,plus\n1,b,,plus\n2,a,4,plus\n3,a,1,plus\n").exits(0);
    project.deliver("2.csv", "id,kind,n,op\n2,,,gone\n2,c,1,plus\n3,,,gone\n").exits(0);
    assert_eq!(project.table("t"), ["1|b|3", "2|c|1"]);
}

#[test]
fn what_would_count_wrongly_is_refused() {
    let unlisted = IMAGES.replace("measures = [\"n\"]", "");
    let filtered = "[load.l]\ntransformation = \"t_in\"\nfilter.where = \"n > 0\"";
    let float = CUBE.replace("n = \"integer\"", "n = \"float\"");
    let with_unit = "[store.t]\nlike = \"file\"\nfields.n = { type = \"integer\", unit = \"kind\" }";
    let second = "sum = [\"n\"]\n[transformation.other]\nfrom = \"file\"\nto = \"t\"";
    let into_itself = "[transformation.again]\nfrom = \"t\"\nto = \"t\"";
    for (source, table, transformation, message) in [
        (unlisted.as_str(), CUBE, "", "`n` feeds the sum `n`, but is not among the `measures`"),
        (IMAGES, STORE, "max = [\"n\"]", "cannot be taken out of a minimum or maximum"),
        ("delivers = \"additive\"", STORE, "", "would overwrite `n`"),
        (ADDITIVE, CUBE, "rules.n = \"n + 1\"", "`n` is a difference"),
        (ADDITIVE, CUBE, filtered, "`n` is a difference"),
        (ADDITIVE, &float, "", "floats do not add up exactly"),
        (ADDITIVE, with_unit, "sum = [\"n\"]", "add `kind` to the key"),
        (IMAGES, STORE, second, "list it under `sum` here too"),
        (IMAGES, STORE, into_itself, "declare [load.again] with `mode = \"full\"`"),
        ("delivers = \"snapshot\"\nper = [\"kind\"]", CUBE, "", "no field of `t` called `kind`"),
        ("delivers = \"snapshot\"\ncursor.field = \"id\"", STORE, "", "would count as deleted"),
        ("delivers = \"window\"", STORE, "", "which field holds a window's period"),
    ] {
        flow(source, table, transformation).call("check").exits(2).says(message);
    }
}

#[test]
fn two_loads_of_one_transformation_must_not_overlap() {
    let range = |sign: &str, option: &str, low: &str| {
        format!("ranges = [{{ field = \"kind\", sign = \"{sign}\", option = \"{option}\", low = \"{low}\" }}]")
    };
    let sql = |condition: &str| format!("where = \"{condition}\"");
    for (a, b, overlap) in [
        (sql("id < 10"), sql("id >= 10 and kind = 'a'"), false),
        (sql("id <= 10"), sql("id between 10 and 20"), true),
        (sql("id in (1, 2)"), sql("id = 3 or id is null"), false),
        (sql("id = 1"), sql("kind = 'a'"), true),
        (sql("id % 2 = 0"), sql("id % 2 <> 0"), false),
        (sql("id % 2 = 0"), sql("id % 2 = 1"), false),
        (sql("kind like 'a%'"), sql("kind like 'b%'"), false),
        (sql("kind like 'a%'"), sql("kind like 'ab%'"), true),
        (range("I", "CP", "a*"), range("I", "CP", "b*"), false),
        (range("I", "CP", "a*"), sql("kind = 'ab'"), true),
        (range("I", "CP", "*a"), range("E", "CP", "*a"), false),
        (range("E", "EQ", "a"), sql("kind is null"), true),
    ] {
        let ran = flow(ADDITIVE, CUBE, &loads([&a, &b])).call("check");
        assert_eq!(
            (ran.code, ran.err.contains("may both bring the same row")),
            (2 * i32::from(overlap), overlap),
            "{a} {b}"
        );
    }
    let by_kind = loads([&sql("kind = 'a'"), &sql("kind = 'b'")]);
    flow(IMAGES, STORE, &by_kind).call("check").exits(2).says("one key field");
}

#[test]
fn views_can_build_on_views_and_are_checked() {
    let project = flow(
        ADDITIVE,
        CUBE,
        "[view]\nBig.sql = \"select * from doubled where N > 10\"\ndoubled.sql = \"select id, 2 * n as n from t\"",
    );
    project.deliver("1.csv", "id,kind,n\n1,a,3\n2,a,7\n").exits(0);
    assert_eq!(project.table("big"), ["2|14"]);
    project
        .edit("afterimage.toml", "2 * n as", "2 * m as")
        .call("check")
        .exits(2)
        .says("in `doubled`: there is no field `m`");
    project.edit("afterimage.toml", "from t\"", "from big\"").call("check").exits(2).says("reads itself");
}

#[test]
fn filters_keep_a_sum_to_one_unit_only_if_all_loads_agree() {
    let project =
        flow(ADDITIVE, CUBE, &loads(["where = \"kind = 'EUR' and id < 5\"", "where = \"kind = 'EUR' and id >= 5\""]));
    project
        .edit("afterimage.toml", "\"text\", n = \"integer\"", "\"text\", n = { type = \"integer\", unit = \"kind\" }")
        .call("check")
        .exits(0);
    project
        .edit("afterimage.toml", "EUR' and id >=", "JPY' and id >=")
        .call("check")
        .exits(2)
        .says("values of different `kind`");
}

#[test]
fn a_deletion_by_rule_leaves_what_another_row_of_the_store_brings_in_any_order() {
    for days in
        [["1,open", "1,open\n2,void"], ["2,void", "1,open\n2,void"], ["1,open\n2,void", "1,open\n2,void\n3,void"]]
    {
        let project = crate::harness::things("id = \"integer\", state = \"text\"", "");
        project.append("[store.last]\nkey = [\"one\"]\nfields = { one = \"integer\", id = \"integer\" }");
        project.append("[transformation.last_in]\nfrom = \"things\"\nto = \"last\"");
        project.append("rules = { one = 1, recordmode = \"case when state = 'void' then 'D' end\" }");
        for (day, rows) in days.iter().enumerate() {
            project.deliver(&format!("{day}.csv"), format!("id,state\n{rows}\n")).exits(0);
        }
        assert_eq!(project.table("last"), ["1|1"]);
        assert_eq!(project.verify(), ["things equal", "last equal"]);
    }
}
