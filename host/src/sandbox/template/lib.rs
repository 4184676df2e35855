//! To run `tidy` in a load, add a row like this to customizing/routines.csv:
//!
//! ```text
//! transformation,phase,seq,routine,parameters,grants,active
//! TRANSFORMATION,start,10,PLUGIN::tidy,field=FIELD,,X
//! ```

use afterimage_sdk::prelude::*;

/// The fields that `tidy` reads and writes. The parameter `field=note` makes `field` stand for `note`.
#[derive(Row)]
struct Text {
    field: Option<String>,
}

/// Leaves one blank between words.
#[routine]
fn tidy(row: &Text) -> Result<Text> {
    let tidy = |text: &String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Text { field: row.field.as_ref().map(tidy) })
}

plugin!(tidy);

#[test]
fn leaves_one_blank_between_words() {
    let row = Text { field: Some("Tap,   chrome".into()) };
    assert_eq!(tidy(&row).unwrap().field.as_deref(), Some("Tap, chrome"));
}
