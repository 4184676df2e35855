//! The customizing tables, whose rows are the steps of transformations.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use wildmatch::WildMatch;

use super::Problems;
use super::sheet::{self, Cells, FOLDER};
use crate::model::{Error, Place, Result, choice, text};

/// All files of customizing.
pub const CUSTOMIZING: [&str; 4] = [
    "customizing/conversions.csv",
    "customizing/lookups.csv",
    "customizing/routines.csv",
    "customizing/partitions.csv",
];

#[derive(Debug, Clone)]
pub struct StepRow {
    pub place: Place,
    /// The transformation, or for a filter the load. `*` is a wildcard.
    pub object: String,
    pub phase: Phase,
    pub seq: i64,
    pub kind: StepKind,
    /// Of the rows that are switched off, only those of programs are kept, since chains name them.
    pub is_active: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Check,
    Filter,
    Start,
    Rule,
    Expert,
    End,
    Program,
    /// Of conventions.toml, not of a table.
    Convention,
}

impl Phase {
    /// The first two are for all steps, and the first six for loads.
    pub(super) const WORDS: [(&str, Self); 7] = [
        ("start", Self::Start),
        ("end", Self::End),
        ("filter", Self::Filter),
        ("rule", Self::Rule),
        ("expert", Self::Expert),
        ("check", Self::Check),
        ("program", Self::Program),
    ];
}

#[derive(Debug, Clone)]
pub enum StepKind {
    Conversion(Conversion),
    Lookup(Lookup),
    Routine(Routine),
}

#[derive(Debug, Clone)]
pub struct Conversion {
    /// `*` is a wildcard.
    pub field: String,
    pub action: String,
    pub parameter: String,
    pub on_fail: OnFail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFail {
    Reject,
    Null,
    Warn,
}

impl OnFail {
    pub(super) const WORDS: [(&str, Self); 3] = [("reject", Self::Reject), ("null", Self::Null), ("warn", Self::Warn)];
}

#[derive(Debug, Clone)]
pub struct Lookup {
    pub table: String,
    pub condition: String,
    /// Each field to fill, with the table's column that fills it.
    pub fields: Vec<(String, String)>,
    pub on_miss: OnMiss,
    pub frozen: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMiss {
    Null,
    Keep,
    Reject,
    Skip,
}

#[derive(Debug, Clone)]
pub struct Routine {
    pub plugin: String,
    pub name: String,
    pub parameters: BTreeMap<String, String>,
    pub grants: Vec<String>,
}

impl Routine {
    /// From `plugin::routine`, without parameters or grants.
    pub(super) fn named(text: &str) -> Result<Self> {
        let is_plain = |name: &str| {
            !name.is_empty()
                && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
        };
        let names = text.split_once("::").filter(|(plugin, name)| is_plain(plugin) && is_plain(name));
        let names = names.ok_or_else(|| {
            Error::invalid(format!("`{text}` does not name a routine")).help("write `plugin::routine`")
        })?;
        Ok(Self { plugin: names.0.into(), name: names.1.into(), parameters: BTreeMap::new(), grants: Vec::new() })
    }

    pub fn full_name(&self) -> String {
        format!("{}::{}", self.plugin, self.name)
    }
}

impl StepRow {
    pub fn concerns(&self, name: &str) -> bool {
        match self.object.contains(['*', '?']) {
            true => WildMatch::new_case_insensitive(&self.object).matches(name),
            false => self.object.eq_ignore_ascii_case(name),
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A customizing table: its name, the columns that it must have, and those with a default.
struct Layout {
    file: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
    read: fn(&Cells<'_>) -> Option<StepKind>,
}

const TABLES: [Layout; 3] = [
    Layout {
        file: "conversions.csv",
        required: &["field", "action"],
        optional: &["parameter", "on_fail"],
        read: conversion,
    },
    Layout {
        file: "lookups.csv",
        required: &["table", "where", "fields"],
        optional: &["on_miss", "on_change"],
        read: lookup,
    },
    Layout { file: "routines.csv", required: &["routine"], optional: &["parameters", "grants"], read: routine },
];

/// The active rows of all tables, by `seq`. Equal ones keep the order of the tables and their lines.
pub(super) fn read(root: &Path, problems: &Problems) -> Vec<StepRow> {
    for entry in root.join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let (name, known) = (
            entry.file_name().to_string_lossy().into_owned(),
            [&TABLES.map(|table| table.file)[..], &[super::schemes::FILE]].concat(),
        );
        let place = Place::file(format!("{FOLDER}/{name}"));
        if !known.contains(&name.as_str()) && !name.starts_with(['.', '~']) && !name.ends_with(['~', '#']) {
            match text::nearest(&name, &known).filter(|near| !root.join(FOLDER).join(near).exists()) {
                Some(_) => problems.error(Error::unknown("customizing table called", &name, known), &place),
                None if name.ends_with(".csv") => {
                    problems.warning(Error::invalid("this is not a customizing table, and is not read"), &place)
                }
                None => {}
            }
        }
    }
    let mut rows = Vec::new();
    for table in &TABLES {
        let required = [&["transformation", "phase"], table.required].concat();
        let optional = [&["seq", "active", "description"], table.optional].concat();
        sheet::read(root, table.file, [&required, &optional], problems, |cells| {
            let is_active = cells.is_active();
            if is_active || cells.get("phase").eq_ignore_ascii_case("program") {
                rows.extend(cells.step(table, is_active));
            }
        });
    }
    rows.sort_by_key(|row| row.seq);
    rows
}

impl Cells<'_> {
    fn step(&self, table: &Layout, is_active: bool) -> Option<StepRow> {
        let phases = &Phase::WORDS;
        let is_routine = table.required.contains(&"routine");
        let phase = self.require("phase").and_then(|_| {
            self.read("phase", |phase| choice("phase", phase, if is_routine { phases } else { &phases[..2] }))
        });
        let seq = self.read("seq", |seq| {
            // Spreadsheets and data frames may write 10 as 10.0.
            let whole = seq
                .split_once(['.', ','])
                .filter(|(_, decimals)| matches!(*decimals, "0" | "00"))
                .map_or(seq, |(whole, _)| whole);
            if seq.is_empty() {
                Ok(0)
            } else {
                whole.parse().map_err(|_| Error::invalid(format!("`seq` must be a whole number, not `{seq}`")))
            }
        });
        let (object, kind) = (self.require("transformation"), (table.read)(self));
        Some(StepRow { place: self.place.clone(), object: object?, phase: phase?, seq: seq?, kind: kind?, is_active })
    }
}

fn conversion(cells: &Cells<'_>) -> Option<StepKind> {
    let (field, action) = (cells.require("field"), cells.require("action"));
    let on_fail = cells.choose("on_fail", &OnFail::WORDS);
    Some(StepKind::Conversion(Conversion {
        field: field?,
        action: action?,
        parameter: cells.get("parameter").into(),
        on_fail: on_fail?,
    }))
}

fn lookup(cells: &Cells<'_>) -> Option<StepKind> {
    let (table, condition) = (cells.require("table"), cells.require("where"));
    let fields = cells.require("fields").and_then(|_| cells.read("fields", pairs));
    let on_miss = [("null", OnMiss::Null), ("keep", OnMiss::Keep), ("reject", OnMiss::Reject), ("skip", OnMiss::Skip)];
    let (on_miss, frozen) =
        (cells.choose("on_miss", &on_miss), cells.choose("on_change", &[("follow", false), ("freeze", true)]));
    let fields = fields?.into_iter().map(|(field, column)| (field.clone(), column.unwrap_or(field))).collect();
    Some(StepKind::Lookup(Lookup { table: table?, condition: condition?, fields, on_miss: on_miss?, frozen: frozen? }))
}

fn routine(cells: &Cells<'_>) -> Option<StepKind> {
    let parameters = cells.read("parameters", |text| {
        let valued = |(name, value): (String, Option<String>)| match value {
            Some(value) => Ok((name, value)),
            None => Err(Error::invalid(format!("the parameter `{name}` has no value"))
                .help("write `name=value`, or `name=\"two words\"`")),
        };
        pairs(text)?.into_iter().map(valued).collect()
    });
    let named = cells.read("routine", Routine::named);
    let grants = cells.get("grants").split([' ', ',']).filter(|grant| !grant.is_empty()).map(String::from).collect();
    Some(StepKind::Routine(Routine { parameters: parameters?, grants, ..named? }))
}

/// Reads `a=1 b = "two words" c`. Spreadsheets turn typed quotes into curly ones, which count too.
fn pairs(text: &str) -> Result<Vec<(String, Option<String>)>> {
    const QUOTES: [char; 4] = ['"', '“', '”', '„'];
    let word = |rest: &mut &str, ends: &dyn Fn(char) -> bool| -> Result<String> {
        let (word, after) = match rest.strip_prefix(QUOTES) {
            Some(quoted) => {
                quoted.split_once(QUOTES).ok_or_else(|| Error::invalid(format!("a quote is not closed in `{text}`")))?
            }
            None => rest.split_at(rest.find(ends).unwrap_or(rest.len())),
        };
        *rest = after.trim_start();
        Ok(word.into())
    };
    let (mut rest, mut pairs) = (text.trim(), Vec::<(String, Option<String>)>::new());
    while !rest.is_empty() {
        let name = word(&mut rest, &|character| character == '=' || character.is_whitespace())?;
        let value = rest.strip_prefix('=').map(|after| {
            // `a= b=1` gives `a` no text, but `a = 1` gives it 1.
            let next = after.split_whitespace().next().unwrap_or_default();
            rest = if next.contains('=') && !next.starts_with(QUOTES) { after } else { after.trim_start() };
            word(&mut rest, &char::is_whitespace)
        });
        if name.is_empty() || pairs.iter().any(|(other, _)| *other == name) {
            return Err(Error::invalid(format!("a name is missing or comes twice in `{text}`")));
        }
        pairs.push((name, value.transpose()?));
    }
    Ok(pairs)
}
