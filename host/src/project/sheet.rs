//! Reads a customizing table row by row.

use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::AsArray;

use super::Problems;
use crate::formats::{self, Column, Dialect, Reader};
use crate::model::{Error, Field, FieldType, Place, Result, choice, text};

pub const FOLDER: &str = "customizing";

/// `columns` has those that it must have, and those with a default. A table that is not there has no rows.
pub fn read(root: &Path, name: &str, columns: [&[&str]; 2], problems: &Problems, take: impl FnMut(&Cells<'_>)) {
    let file = format!("{FOLDER}/{name}");
    if root.join(&file).exists() {
        problems.take(read_rows(root, &file, columns, problems, take), &Place::file(&file));
    }
}

fn read_rows(
    root: &Path,
    file: &str,
    [required, optional]: [&[&str]; 2],
    problems: &Problems,
    mut take: impl FnMut(&Cells<'_>),
) -> Result<()> {
    let (required, optional) = (required.iter().map(|name| (*name, true)), optional.iter().map(|name| (*name, false)));
    let column = |(name, required)| {
        let mut column = Column::new(Field::new(name, FieldType::Text(None)));
        column.wanted.required = required;
        column
    };
    let columns: Vec<Column> = required.chain(optional).map(column).collect();
    let names: Vec<&str> = columns.iter().map(|column| column.field.name.as_str()).collect();
    let as_table =
        |error: Error| error.help(format!("save it as CSV in UTF-8, with the columns {}", text::listed(&names)));
    let reader = Reader::open(&root.join(file), file, &Dialect::default(), &columns, 1024).map_err(as_table)?;
    let (layout, notation) = (reader.layout.clone(), reader.layout.notation());

    let absent: Vec<&str> =
        names.iter().zip(&layout.positions).filter(|(_, at)| at.is_none()).map(|(name, _)| *name).collect();
    for heading in layout.ignored() {
        let place = Place::line(file, layout.header_line);
        match text::nearest(heading, &absent) {
            Some(_) => problems.error(Error::unknown("column", heading, &absent), &place),
            None => problems.warning(Error::invalid(format!("the column `{heading}` is ignored")), &place),
        }
    }
    for piece in reader {
        for packet in layout.decode(piece?, &notation) {
            let packet = packet.map_err(as_table)?;
            for (row, &line) in packet.lines.iter().enumerate() {
                let value = |column: &'_ arrow::array::ArrayRef| column.as_string::<i32>().value(row).to_owned();
                let values = names.iter().copied().zip(packet.columns.iter().map(value)).collect();
                let cells =
                    Cells { values, place: Place::line(file, line), has_switch: !absent.contains(&"active"), problems };
                match packet.faults.iter().find(|fault| fault.row == row) {
                    Some(fault) => problems.error(Error::invalid(&fault.cause), &cells.place),
                    None => take(&cells),
                }
            }
        }
    }
    Ok(())
}

/// One row of a table.
pub struct Cells<'a> {
    values: BTreeMap<&'a str, String>,
    pub place: Place,
    has_switch: bool,
    problems: &'a Problems,
}

impl Cells<'_> {
    pub fn get(&self, column: &str) -> &str {
        self.values.get(column).map_or("", String::as_str)
    }

    pub fn read<T>(&self, column: &str, read: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.problems.take(read(self.get(column)), &self.place)
    }

    pub fn require(&self, column: &str) -> Option<String> {
        self.read(column, |text| {
            if text.is_empty() { Err(Error::invalid(format!("`{column}` is empty"))) } else { Ok(text.into()) }
        })
    }

    /// An empty cell stands for the first choice.
    pub fn choose<T: Copy>(&self, column: &str, choices: &[(&str, T)]) -> Option<T> {
        self.read(column, |text| {
            if text.is_empty() { Ok(choices[0].1) } else { choice(&format!("`{column}` called"), text, choices) }
        })
    }

    pub fn is_active(&self) -> bool {
        let help = "write X, true, yes or 1 to switch the row on; nothing, false, no or 0 to switch it off";
        let read = |text: &str| {
            formats::boolean(text).ok_or_else(|| Error::invalid(format!("`active` cannot be `{text}`")).help(help))
        };
        !self.has_switch || (!self.get("active").is_empty() && self.read("active", read) == Some(true))
    }
}
