//! `[source.NAME]`.

use super::document::{Node, Section};
use super::fields::{Shapes, Unit};
use super::{Cursor, Delivers, Expect, Extent, FileNames, Object, Paths};
use crate::formats::{Column, Dialect};
use crate::model::{Error, Field, FieldType, Mode, RECORDMODE, Result};

/// What a trailer calls the number of rows.
pub const ROWS: &str = "rows";

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub files: FileNames,
    pub delivers: Delivers,
    pub extent: Extent,
    pub cursor: Option<Cursor>,
    pub expect: Option<Expect>,
    pub columns: Vec<Column>,
    /// Positions in `columns`.
    pub measures: Vec<usize>,
    pub units: Vec<Unit>,
    pub recordmode: Option<ModeColumn>,
    pub dialect: Dialect,
    pub doubtful: bool,
}

/// The column that holds each row's record mode.
#[derive(Debug, Clone)]
pub struct ModeColumn {
    pub column: Column,
    /// The source's own letters. If there are none, it uses the usual ones.
    pub values: Vec<(String, Mode)>,
}

impl Source {
    pub(super) fn read(object: &Object<'_>, shapes: &Shapes, paths: Paths) -> Option<Self> {
        let section = &object.section;
        section.get("layer").and_then(|node| node.text());
        let files = section.require("files", "\"inbox/*.csv\"");
        let delivers = section.require("delivers", "\"snapshot\"").and_then(|node| node.choose(&Delivers::WORDS));
        let (extent, cursor) = (Extent::read(section), section.get("cursor"));
        let expect = section.get("expect").and_then(|node| Expect::read(&node));
        let null: Vec<String> =
            section.get("null").iter().flat_map(Node::items).filter_map(|item| item.scalar()).collect();
        let (dialect, mut recordmode) = (dialect(section), section.get(RECORDMODE).and_then(|node| mode_column(&node)));

        let shape = shapes.of(&object.name)?;
        let mut columns: Vec<Column> = shape.columns.iter().map(|column| column.value.clone()).collect();
        columns.iter_mut().for_each(|column| column.null.extend_from_slice(&null));
        if let Some(mode) = &mut recordmode
            && let Some(position) = shape.position(&mode.column.wanted.headings[0])
        {
            mode.column.wanted = columns[position].wanted.clone();
        } else if recordmode.is_some() && !dialect.header {
            let help = "without a header, declare the column as a field, and name that field here";
            section.get(RECORDMODE)?.refuse(Error::invalid("the column of the record mode cannot be found").help(help));
        }
        if let Some(position) = shape.position(RECORDMODE) {
            recordmode.get_or_insert_with(|| ModeColumn { column: columns[position].clone(), values: Vec::new() });
        }
        recordmode.iter_mut().for_each(|mode| mode.column.field = Field::new(RECORDMODE, FieldType::Text(None)));

        let fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let files = files
            .and_then(|node| node.read(|files| FileNames::new(&paths.expand(files, glob::Pattern::escape)?, &fields)));
        let cursor = cursor.and_then(|node| Cursor::read(&node, &fields));
        let (mut files, delivers) = (files?, delivers?);
        files.date_format = dialect.date_format.clone();
        columns.iter_mut().for_each(|column| column.wanted.required = !files.fields.contains(&column.field));
        let source = Self {
            name: object.name.clone(),
            measures: (0..fields.len()).filter(|&at| shape.measures.contains(&fields[at].name)).collect(),
            units: shape.units.clone(),
            doubtful: shape.doubtful,
            files,
            delivers,
            extent,
            cursor,
            expect,
            columns,
            recordmode,
            dialect,
        };
        source.check(section);
        Some(source)
    }

    /// Refuses the keys that do not go together.
    fn check(&self, section: &Section<'_>) {
        let refuse = |key, message: &str, help: &str| {
            section.get(key).into_iter().for_each(|node| node.refuse(Error::invalid(message).help(help)));
        };
        let is_placed = |column: &Column| column.wanted.at.is_some();
        if self.columns.iter().any(is_placed) {
            let modes = self.recordmode.iter().map(|mode| &mode.column);
            if let Some(column) =
                self.columns.iter().chain(modes).find(|column| column.wanted.required && !is_placed(column))
            {
                let message = format!(
                    "this source has fixed widths, but `{}` is not a field with `at`",
                    column.wanted.headings[0]
                );
                refuse("files", &message, "give its characters, as in `at = \"11-20\"`");
            }
            if section.get("header").is_none() {
                refuse(
                    "files",
                    "it is not said whether a fixed-width file starts with a line of headings",
                    "add `header = true` or `header = false`",
                );
            }
        }
        for name in self.dialect.trailer.iter().flat_map(|trailer| &trailer.names).filter(|name| *name != ROWS) {
            if !self.columns.iter().any(|column| column.field.is_named(name) && column.field.kind.is_exact_number()) {
                refuse(
                    "trailer",
                    &format!("`{name}` is not an integer or decimal field"),
                    "a trailer states `{rows}`, or the totals of fields",
                );
            }
        }
        if self.delivers.is_whole() {
            let message = "the rows that a cursor leaves out of a snapshot or window would count as deleted";
            refuse("cursor", message, "remove it: only what has changed is stored anyway");
        }
        if self.delivers != Delivers::Window {
            refuse("window", "this source does not deliver windows", "set `delivers = \"window\"`, or remove this");
        }
        if self.delivers == Delivers::BeforeAfterImages && self.recordmode.is_none() {
            let help = "name the column that holds it, as in `recordmode = \"op\"`";
            refuse("delivers", "before images cannot be told from after images without a record mode", help);
        }
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }
}

fn dialect(section: &Section<'_>) -> Dialect {
    let flag = |key| section.get(key).and_then(|node| node.boolean()).unwrap_or(true);
    Dialect {
        delimiter: section.get("delimiter").and_then(|node| node.read(delimiter)),
        encoding: section.get("encoding").and_then(|node| node.parse()).unwrap_or_default(),
        decimal: section.get("decimal").and_then(|node| node.parse()),
        date_format: section.get("date_format").and_then(|node| node.parse()),
        trim: flag("trim"),
        header: flag("header"),
        header_line: None,
        quotes: flag("quotes"),
        sheet: section.get("sheet").and_then(|node| node.scalar()),
        trailer: section.get("trailer").and_then(|node| node.parse()),
    }
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n ".contains(&byte) => Ok(byte),
        _ => {
            Err(Error::invalid(format!("`{text}` cannot be a delimiter"))
                .help("give one sign, such as \";\" or \"\\t\""))
        }
    }
}

fn mode_column(node: &Node<'_>) -> Option<ModeColumn> {
    let column = |heading: String| Column::new(Field::new(heading, FieldType::Text(None)));
    if !node.is_table() {
        return Some(ModeColumn { column: column(node.text()?.value), values: Vec::new() });
    }
    let section = node.section()?;
    let heading = section.require("column", "\"op\"").and_then(|node| node.text());
    let letters =
        section.get("values").and_then(|node| node.section()).map(|values| values.entries()).unwrap_or_default();
    let mode =
        |letter: &str| Mode::from_letter(letter).ok_or_else(|| Error::invalid(format!("`{letter}` {}", Mode::UNKNOWN)));
    let values = letters.into_iter().filter_map(|(own, node)| Some((own, node.read(mode)?))).collect();
    section.finish();
    Some(ModeColumn { column: column(heading?.value), values })
}
