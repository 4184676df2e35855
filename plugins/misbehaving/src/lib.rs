//! Breaks each rule of the sandbox, for its tests. Each routine reads and writes the text field `name`.

use std::hint::black_box;

use afterimage_sdk::prelude::*;
use afterimage_sdk::runtime::Routine;
use afterimage_sdk::wire::{self, Texts, Values};

#[derive(Row, Clone)]
struct Name {
    name: String,
}

#[routine]
fn panics(row: &Name) -> Name {
    assert!(row.name != "b", "no b, please");
    row.clone()
}

#[routine]
fn aborts(row: &Name) -> Result<Name> {
    Ok(Name { name: row.name.parse::<i64>()?.to_string() })
}

#[routine]
fn overflows_integer(row: &Name) -> Name {
    Name { name: (black_box(i64::MAX) + row.name.len() as i64).to_string() }
}

#[routine]
fn loops(row: &Name) -> Name {
    while black_box(true) {}
    row.clone()
}

#[routine]
fn hogs_memory(row: &Name) -> Name {
    (0..u64::MAX).for_each(|_| _ = black_box(vec![1_u8; 1 << 20].leak()));
    row.clone()
}

#[routine]
fn overflows_stack(row: &Name) -> Name {
    fn deeper(depth: u64) -> u64 {
        if black_box(true) { black_box(deeper(depth + 1)) ^ depth } else { depth }
    }
    Name { name: deeper(row.name.len() as u64).to_string() }
}

#[routine]
fn floods_log(row: &Name, host: &Host) -> Name {
    (0..u64::MAX).for_each(|_| host.info("again"));
    row.clone()
}

#[routine]
fn multiplies_rows(_: &Name) -> Vec<()> {
    vec![(); 3_000_000]
}

#[routine]
fn miscounts_results(rows: &[Name]) -> Vec<Name> {
    rows[1..].to_vec()
}

#[routine]
fn reads_without_grant(row: &Name, host: &Host) -> Result<Name> {
    Ok(host.lookup::<_, Name>("things", std::slice::from_ref(row))?.concat().pop().unwrap_or_else(|| row.clone()))
}

#[routine]
fn sets_without_grant(row: &Name, host: &Host) {
    host.set_control("STAMP", &row.name);
}

#[routine]
fn peeks_without_grant(_: &Name, host: &Host) -> Option<Name> {
    host.control("SECRET").map(|name| Name { name })
}

#[routine]
fn deletes_without_grant(_: &Name, host: &Host) {
    host.delete(&[]);
}

#[routine]
fn copies(row: &Name) -> Name {
    row.clone()
}

/// A routine that does what `copies` does, and then damages its output in a way that the SDK would not allow.
macro_rules! damaging {
    ($name:ident, |$output:ident, $texts:ident| $damage:expr) => {
        #[allow(non_camel_case_types)]
        struct $name;

        impl Routine for $name {
            fn describe() -> wire::Routine {
                wire::Routine { name: stringify!($name).into(), ..copies::describe() }
            }

            fn run(call: wire::Call) -> Result<wire::Output> {
                let mut $output = copies::run(call)?;
                let Values::Text(mut $texts) = $output.rows.table.columns[0].values.clone() else { unreachable!() };
                let _: &mut Texts = &mut $texts;
                $damage;
                $output.rows.table.columns[0].values = Values::Text($texts);
                Ok($output)
            }
        }
    };
}

damaging!(bad_offsets, |output, texts| texts.ends[1] = 1 << 20);
damaging!(falling_offsets, |output, texts| texts.ends.reverse());
damaging!(split_character, |output, texts| texts.data = "äö".into());
// SAFETY: none. The bytes are only handed to the host, which must refuse them.
damaging!(invalid_utf8, |output, texts| unsafe { texts.data.as_bytes_mut()[0] = 0xff });
damaging!(missing_value, |output, texts| texts.ends.pop());
damaging!(wrong_row_count, |output, texts| (texts.ends.pop(), output.rows.table.rows -= 1));
damaging!(bad_origins, |output, texts| output.rows.origins = Some(vec![0, 1, 99]));
damaging!(undeclared_field, |output, texts| {
    output.rows.table.columns.push(wire::Column {
        name: "id".into(),
        nulls: Vec::new(),
        values: Values::Text(texts.clone()),
    })
});

plugin!(
    panics,
    aborts,
    overflows_integer,
    loops,
    hogs_memory,
    overflows_stack,
    floods_log,
    multiplies_rows,
    miscounts_results,
    reads_without_grant,
    sets_without_grant,
    peeks_without_grant,
    deletes_without_grant,
    bad_offsets,
    falling_offsets,
    split_character,
    invalid_utf8,
    missing_value,
    wrong_row_count,
    bad_origins,
    undeclared_field,
);
