//! conversions.csv, and how customizing tables are read.

use crate::harness::{Project, things};

fn project() -> Project {
    things("id = \"integer\", code = \"text(8)\"", "trim = false")
}

fn deliver(project: &Project, values: &[&str]) -> crate::harness::Ran {
    project.deliver(
        "1.csv",
        values
            .iter()
            .enumerate()
            .fold(String::from("id,code\n"), |csv, (id, value)| csv + &format!("{id},\"{value}\"\n")),
    )
}

fn codes(project: &Project) -> Vec<String> {
    project.sql("select code from things order by id")
}

#[test]
fn each_action_in_both_phases() {
    let cases: [(&str, &[&str], &[&str]); 13] = [
        ("upper,", &["a-ü", ""], &["A-Ü", "∅"]),
        ("lower,", &["A-Ü"], &["a-ü"]),
        ("trim,", &[" a b ", "  "], &["a b", "∅"]),
        ("alpha_in,", &[" 1234", "12 34", "-12", "007A"], &["00001234", "12 34", "-12", "007A"]),
        ("alpha_in,4", &["12"], &["0012"]),
        ("alpha_out,", &["00120", "000", "007A"], &["120", "0", "007A"]),
        ("check_chars,#Ä", &["A_9 !#Ä", "a", "!A", "A@"], &["A_9 !#Ä", "∅", "∅", "∅"]),
        ("replace_chars,", &["!aB!"], &["__B!"]),
        ("check_date,", &["20261231", "20261301", "00000000"], &["20261231", "∅", "00000000"]),
        ("check_number,", &["12.5-", "1x"], &["12.5-", "∅"]),
        ("check_pattern,P\\d+|X", &["P12", "X", "P1x", "aX"], &["P12", "X", "∅", "∅"]),
        ("required,", &["a", ""], &["a", "∅"]),
        ("default,none", &["a", ""], &["a", "none"]),
    ];
    for (number, (action, values, expected)) in cases.into_iter().enumerate() {
        let (project, phases) = (project(), ["start", "end"]);
        for phase in [phases[number % 2], phases[(number + 1) % 2]] {
            project.conversions(&format!("things_in,{phase},1,code,{action},null,X\n"));
            deliver(&project, values).exits(0);
            assert_eq!(codes(&project), expected, "{action} in the phase {phase}");
            std::fs::remove_dir_all(project.path("warehouse")).unwrap();
        }
    }
}

#[test]
fn a_failing_value_is_rejected_or_warned_of() {
    let project = project();
    project.conversions("things_in,start,1,code,required,,,X\nthings_in,start,2,code,check_chars,,reject,X\n");
    deliver(&project, &["A", "", "Ab"])
        .exits(1)
        .says("1.csv:3: code: is empty (required code)")
        .says("1.csv:4: code = \"Ab\": has \"b\" at position 2");
    project.conversions("things_in,start,1,code,upper,,warn,X\nthings_in,start,2,code,check_chars,,warn,X\n");
    deliver(&project, &["a", "ßßßßß"])
        .exits(0)
        .says("upper code: inbox/1.csv:3: code = \"SSSSSSSSSS\": has 10 characters")
        .says("check_chars code: inbox/1.csv:3");
    assert_eq!(codes(&project), ["A", "ßßßßß"]);
}

#[test]
fn checked_text_becomes_typed_as_its_file_writes_it() {
    let project = things("id = \"integer\", amount = \"text\", day = \"text\"", "");
    project.edit(
        "afterimage.toml",
        "key = [\"id\"]",
        "key = [\"id\"]\nfields = { amount = \"decimal(9,2)\", day = \"date\" }",
    );
    project.conversions("*,start,1,amount,check_number,,null,X\n*,start,2,day,check_date,,null,X\n");
    project.deliver("1.csv", "id;amount;day\n1;1.500;01/02/2026\n2;n/a;soon\n3;2,5;30/06/2026\n").exits(0);
    assert_eq!(project.table("things"), ["1|1500.00|2026-02-01", "2|∅|∅", "3|2.50|2026-06-30"]);
    project.deliver("2.csv", "id;amount;day\n1;1.500;\n2;;\n").exits(1).says("can be read two ways");
}

#[test]
fn seq_orders_active_switches_and_wildcards_match() {
    let project = things("id = \"integer\", code = \"text(8)\", code2 = \"text\", note = \"text\"", "");
    project.conversions("th*,start,20,co*,upper,,,yes\n*,start,3,*,default,0,,1\n*,start,5,code,alpha_in,,,TRUE\n*,end,1,*,lower,,,\n*,end,2,note,upper,,,no\n");
    project.deliver("1.csv", "id,code,code2,note\n1,,b,c\n").exits(0);
    assert_eq!(project.table("things"), ["1|00000000|B|c"]);
}

#[test]
fn tables_read_as_spreadsheets_save_them() {
    for table in [
        "\u{feff}Active;Transformation;Phase;Seq;Field;Action;;\r\nx;things_in;Start;10;CODE;UPPER;;\r\n;;;;;;;\r\n",
        "Conversions\n\ntransformation\tphase\tfield\taction\tdescription\nthings_in\tstart \tcode\tupper\tfor the old system",
    ] {
        let project = project();
        project.write("customizing/conversions.csv", table).call("check").exits(0).says("0 warnings");
        deliver(&project, &["a"]).exits(0);
        assert_eq!(codes(&project), ["A"]);
    }
}
