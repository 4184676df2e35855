//! Manual activation.

use crate::harness::{Project, plants};

/// Requests 1 and 2 wait.
fn queued() -> Project {
    let project = plants("snapshot");
    project.configure("activation = \"manual\"");
    assert_eq!(project.bring("1.csv", "1,A,1 2,B,2").requests(), ["things_in queued +2 ~0 -0 =0"]);
    assert_eq!(project.bring("2.csv", "1,A,10").requests(), ["things_in queued +0 ~1 -1 =0"]);
    project
}

#[test]
fn requests_wait_unseen_until_they_are_activated() {
    let project = queued();
    project.call("compact --retain 0").exits(0);
    assert!(project.table("things").is_empty() && project.table("changes.things").is_empty());
    project.call("status").says("2 requests, from 1 on");
    project.delete("things", "true").exits(2).says("afterimage activate things");
    assert_eq!(project.call("--json activate things").exits(0).requests(), ["activate ok +1 ~0 -0 =0"]);
    project.call("activate things").exits(0).says("no request waits");
    project.bring("3.csv", "1,A,100");
    assert_eq!((project.table("things"), project.table("totals")), (vec!["1|A|10".into()], vec!["A|10".into()]));
    project.call("activate things").exits(0);
    project.run().exits(0);
    assert_eq!(project.table("totals"), ["A|100"]);
    assert_eq!(project.verify(), ["things equal", "totals equal"]);
}

#[test]
fn a_dropped_request_leaves_no_trace() {
    let project = queued();
    project.call("undo 2 --yes").exits(0).says("dropped from the queue");
    assert!(project.table("things").is_empty() && project.run().requests().is_empty());
    project.call("activate things").exits(0);
    assert_eq!(project.table("changes.things"), ["1|N|1|A|1", "1|N|2|B|2"]);
    assert_eq!(project.files("things"), ["00000001.parquet"]);
    project.call("undo 4 --yes").exits(2).says("brought no rows of its own");
}

#[test]
fn undo_of_an_activated_request_takes_the_queue_with_it() {
    let project = queued();
    project.call("activate things").exits(0);
    project.bring("3.csv", "1,A,1 2,B,2 3,C,3");
    project.call("undo 2 --yes").exits(0);
    assert_eq!(project.table("things"), ["1|A|1", "2|B|2"]);
    assert_eq!(project.run().requests()[0], "things_in queued +1 ~0 -0 =2");
    assert_eq!(project.table("totals"), ["A|1", "B|2"]);
}
