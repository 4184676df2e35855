//! Windows, `per`, values in names, `--until` and `expect`.

use crate::harness::{Project, things};

fn windows() -> Project {
    let project = things(
        "id = \"integer\", plant = \"text\", week = \"integer\"",
        "per = [\"plant\"]\nwindow = { field = \"week\" }",
    );
    project.edit("afterimage.toml", "\"snapshot\"", "\"window\"");
    project.deliver("1.csv", "id,plant,week\n1,A,1\n2,A,2\n3,A,3\n4,A,4\n5,A,5\n6,A,6\n7,B,3\n8,B,6\n").exits(0);
    project
}

fn ids(project: &Project) -> String {
    project.sql("select id from things order by id").concat()
}

#[test]
fn a_window_spans_the_periods_of_each_plant_in_its_file() {
    let project = windows();
    project.deliver("2.csv", "id,plant,week\n5,A,5\n8,B,6\n1,A,3\n3,A,3\n").exits(0);
    assert_eq!(project.table("things"), ["1|A|3", "2|A|2", "3|A|3", "5|A|5", "6|A|6", "7|B|3", "8|B|6"]);
    project.deliver("3.csv", "id,plant,week\n2,A,2\n3,A,3\n1,A,3\n").exits(3).says("the one before it started at 3");
}

#[test]
fn only_a_stated_window_clears_its_edges() {
    let project = windows();
    project.write("inbox/2.csv", "id,plant,week\n4,A,4\n5,A,5\n");
    project.call("run --window 5..6").exits(1).says("2.csv:2: week = \"4\": is outside the window 5..6");
    project.call("run --window 6..4").exits(2).says("ends before it starts");
    project.call("run --window 4..6").exits(0);
    assert_eq!(ids(&project), "1234578");
    things("id = \"integer\"", "").call("run --window 1..2").exits(2).says("none of these loads reads windows");
}

#[test]
fn the_guard_judges_each_plant_by_itself() {
    let project = things("id = \"integer\", plant = \"text\"", "per = [\"plant\"]");
    let many: String = (10..40).map(|id| format!("{id},A\n")).collect();
    project.deliver("1.csv", format!("id,plant\n{many}1,B\n2,B\n3,B\n")).exits(0);
    project.deliver("2.csv", format!("id,plant\n{many}1,B\n")).exits(3).says("2 of 3 rows (67%) with plant = \"B\"");
}

#[test]
fn a_bad_file_stops_only_those_of_the_plants_that_it_has() {
    let project = things("id = \"integer\", plant = \"text\"", "per = [\"plant\"]");
    project.write("inbox/a1.csv", "id,plant\n1,A\nx,A\n").write("inbox/a2.csv", "id,plant\n2,A\n");
    project.deliver("b1.csv", "id,plant\n3,B\n").exits(1).says("waits for plant = \"A\" behind inbox/a1.csv");
    assert_eq!(ids(&project), "3");
    project.write("inbox/a1.csv", "id,plant\n2,A\n").run().exits(0);
    assert_eq!(ids(&project), "23");
    project.deliver("a0.csv", "id,plant\n2,A\n").exits(3).says("sorts before inbox/a2.csv");
}

fn named(source: &str) -> Project {
    let project =
        things("id = \"integer\", plant = \"text(4)\", day = \"date\"", &format!("per = [\"plant\"]\n{source}"));
    project.edit("afterimage.toml", "inbox/*", "inbox/{plant}_{day}.csv");
    project
}

#[test]
fn files_go_by_the_values_in_their_names_which_pass_through_the_steps() {
    let project = named("");
    project.conversions("things_in,end,1,plant,alpha_in,,,X\n");
    project.write("inbox/7_31.12.2026.csv", "id\n1\n2\n").write("inbox/7_01.01.2027.csv", "id\n1\n");
    project.call("run --until 20261231").exits(0);
    assert_eq!(project.table("things"), ["1|0007|2026-12-31", "2|0007|2026-12-31"]);
    project.call("run --until soon").exits(2).says("\"soon\" for `--until` is no value of `day`");
    project.deliver("8_someday.csv", "id\n3\n").exits(1).says("in the name: \"someday\" for `day`");
    assert_eq!(project.table("things"), ["1|0007|2027-01-01"]);
}

#[test]
fn a_plant_that_falls_silent_is_overdue() {
    let project = named("expect = { every = \"1 day\" }");
    project.run().exits(3).says("it has delivered nothing yet");
    project.write("inbox/A_2027-01-01.csv", "id\n1\n").call_at("2027-01-02T06:00:00Z", "run").exits(0);
    project.call_at("2027-01-03T06:00:00Z", "run").exits(0);
    project.call_at("2027-01-03T06:00:01Z", "run").exits(3).says("`file` is overdue for plant = \"A\"");
    project.edit("afterimage.toml", "day\" }", "day\", except = [\"A\"] }").run().exits(0);
}

#[test]
fn a_full_load_reads_the_newest_file_of_each_plant() {
    let project = named("");
    project.append("[load.again]\ntransformation = \"things_in\"\nmode = \"full\"");
    project.write("inbox/A_2027-01-01.csv", "id\n1\n").write("inbox/A_2027-01-02.csv", "id\n2\n3\n");
    project.write("inbox/B_2027-01-01.csv", "id\n4\n").call("run again").exits(0);
    project.write("inbox/A_2027-01-03.csv", "id\n3\n").call("run again").exits(0);
    assert_eq!(ids(&project), "34");
}

#[test]
fn a_file_speaks_for_a_slice_even_if_the_filter_passes_none_of_its_rows() {
    let project = windows();
    project.append("[load.things_in]\ntransformation = \"things_in\"\nmax_deleted = \"100%\"\nfilter.where = \"id not in (3, 8) and week > 1\"");
    // The stray row of week 1 is kept out by its week, so it does not widen the window.
    project.deliver("2.csv", "id,plant,week\n9,A,1\n3,A,3\n4,A,4\n8,B,6\n").exits(0);
    assert_eq!(ids(&project), "124567");
}

#[test]
fn a_bad_row_stops_the_later_files_of_its_own_plant() {
    let project = things("id = \"integer\", plant = \"text\"", "per = [\"plant\"]");
    project
        .write("inbox/1.csv", "id,plant\n1,A\nx,B\n")
        .deliver("2.csv", "id,plant\n2,B\n")
        .exits(1)
        .says("behind inbox/1.csv");
    assert_eq!(ids(&project), "");
}

#[test]
fn until_names_the_plant_that_lacks_that_day() {
    let project = named("expect = { every = \"1 month\" }\ndate_format = \"DDMMYYYY\"");
    for file in ["A_28022027", "A_31032027", "B_31012027", "B_31032027"] {
        project.write(&format!("inbox/{file}.csv"), format!("id\n{}\n", file.as_bytes()[0]));
    }
    project.call("run --until 2027-02-28").exits(3).says("overdue for plant = \"B\"");
}

#[test]
fn until_compares_all_numbers_in_a_name() {
    let project = things("id = \"integer\", year = \"integer\", month = \"integer\"", "");
    project.edit("afterimage.toml", "inbox/*", "inbox/{year}_{month}.csv");
    project
        .write("inbox/2026_12.csv", "id\n1\n")
        .write("inbox/2027_01.csv", "id\n1\n")
        .write("inbox/2027_02.csv", "id\n1\n");
    project.call("run --until 202701").exits(2).says("is no value of `year`, `month`");
    project.call("run --until 2027-01").exits(0);
    assert_eq!(project.table("things"), ["1|2027|1"]);
}

#[test]
fn a_row_that_moved_to_another_plant_and_went_is_not_rebuilt() {
    let project = named("");
    project.write("inbox/A_2027-01-01.csv", "id\n1\n2\n").write("inbox/B_2027-01-02.csv", "id\n1\n3\n");
    project.deliver("B_2027-01-03.csv", "id\n3\n").exits(0);
    assert_eq!((ids(&project), project.verify()), ("23".into(), vec!["things equal".into()]));
}
