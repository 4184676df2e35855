//! `[source.NAME]`.

use super::Object;
use super::document::{Node, Section, not_built};
use super::fields::Shapes;
use crate::formats::{Column, Dialect};
use crate::model::{Error, Field, FieldType, Limit, Mode, RECORDMODE, Result};

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    /// A path or glob.
    pub files: String,
    pub delivers: Delivers,
    pub columns: Vec<Column>,
    pub recordmode: Option<ModeColumn>,
    pub max_deleted: Option<Limit>,
    pub dialect: Dialect,
    pub doubtful: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivers {
    Snapshot,
    AfterImages,
}

/// The column that holds each row's record mode.
#[derive(Debug, Clone)]
pub struct ModeColumn {
    pub column: Column,
    /// The source's own letters. If there are none, it uses the usual ones.
    pub values: Vec<(String, Mode)>,
}

impl Source {
    pub(super) fn read(object: &Object<'_>, shapes: &Shapes) -> Option<Self> {
        let section = &object.section;
        section.not_built(&["per", "window", "cursor", "expect"]);
        section.get("layer").and_then(|node| node.text());
        let files = section.require("files", "\"inbox/*.csv\"").and_then(|node| node.read(pattern));
        let delivers = section.require("delivers", "\"snapshot\"").and_then(|node| delivers(&node));
        let max_deleted = section.get("max_deleted").and_then(|node| node.parse());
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
        let name = object.name.clone();
        Some(Self {
            name,
            files: files?,
            delivers: delivers?,
            columns,
            recordmode,
            max_deleted,
            dialect,
            doubtful: shape.doubtful,
        })
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }
}

fn pattern(files: &str) -> Result<String> {
    if files.contains('{') {
        return Err(not_built("taking a `{field}` from the name of a file"));
    }
    let files = files.replace('\\', "/");
    glob::Pattern::new(&files)
        .map_err(|cause| Error::invalid(format!("`{files}` is not a valid pattern: {}", cause.msg)))?;
    Ok(files)
}

fn delivers(node: &Node<'_>) -> Option<Delivers> {
    let kinds = [
        ("snapshot", Some(Delivers::Snapshot)),
        ("after-images", Some(Delivers::AfterImages)),
        ("window", None),
        ("before-after-images", None),
        ("additive", None),
    ];
    let delivers = node.choose(&kinds)?;
    if delivers.is_none() {
        node.refuse(not_built(format!("`delivers = \"{}\"`", node.scalar()?)));
    }
    delivers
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
