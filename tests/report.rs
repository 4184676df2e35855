//! The monitor's page. `tests/interop/browser` opens it in a browser.

use crate::harness::plants;

#[test]
fn the_page_shows_changes_and_errors_and_keeps_text_as_text() {
    let project = plants("after-images");
    let page = || {
        project.call(&format!("report {}", project.path("page.html").display())).exits(0);
        project.read("page.html")
    };
    assert!(page().contains("Nothing has run yet"));
    project.append("[load.things_in]\ntransformation = \"things_in\"\non_error = \"stack\"");
    project.append("[chain.nightly]\nsteps = [{ name = \"<step>\", load = \"*\" }]");
    project.bring("1.csv", "1,A,1");
    project.write("inbox/2<file>.csv", "id,plant,n\n1,<cell>,2\n2,B,<bad>\n").call("run nightly").exits(0);
    project.deliver("3.csv", "<heading>\n").exits(1);

    let page = page();
    for text in ["step", "file", "cell", "bad", "heading"] {
        assert!(page.contains(&format!("&lt;{text}&gt;")) && !page.contains(&format!("<{text}>")), "{text}");
    }
    assert!(page.contains("<del class=\"deleted\">1</del> <ins class=\"inserted\">2</ins>"));
    assert_eq!([page.matches("class=\"node failed\"").count(), page.matches("class=\"node ok\"").count()], [2, 1]);
    assert!(!page.contains("<script") && !page.contains("://"));
}
