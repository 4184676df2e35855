//! A rolling window, the classic way.

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Detail {
    plant: String,
    week: i64,
}

/// On the first packet of a sorted file, deletes its plant's rows from its first week on.
#[routine(needs = "delete")]
fn clear(rows: &[Detail], request: &Request, host: &Host) -> Vec<()> {
    if let Some(first) = rows.first().filter(|_| request.packet == 1) {
        host.delete(&[Range::equal("plant", &first.plant), Range::new("week", "GE", first.week)]);
    }
    vec![(); rows.len()]
}

plugin!(clear);
