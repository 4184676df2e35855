//! Reads a file of expected rows, and finds the real ones in the same columns.

use std::path::Path;

use arrow::datatypes::DataType;

use super::compare::{Comparison, Row};
use crate::check::Plan;
use crate::formats::{Column, Dialect, Reader, each_row};
use crate::load::Runner;
use crate::model::{BadRow, Error, Field, FieldType, Place, RECORDMODE, Result, Table, TableKind, text};

const REJECTS: &str = "rejects";

/// A table, a change log or a view.
pub struct Subject<'a> {
    name: String,
    table: Option<&'a Table>,
    is_log: bool,
}

impl<'a> Subject<'a> {
    /// What a file of this name, in any case, has the rows of. `None` for the rejected rows.
    pub fn named(plan: &'a Plan, name: &str) -> Result<Option<Self>> {
        let tables = || plan.tables.iter().map(|table| &table.value);
        let plain = tables().map(|table| Self { name: table.name.clone(), table: Some(table), is_log: false });
        let logs = tables().filter(|table| table.kind != TableKind::Journal);
        let logs = logs.map(|table| Self { name: format!("changes.{}", table.name), table: Some(table), is_log: true });
        let views = plan.views.iter().map(|view| Self { name: view.name.clone(), table: None, is_log: false });
        let mut all: Vec<Self> = plain.chain(logs).chain(views).collect();
        match all.iter().position(|subject| subject.name.eq_ignore_ascii_case(name)) {
            Some(at) => Ok(Some(all.swap_remove(at))),
            None if name.eq_ignore_ascii_case(REJECTS) => Ok(None),
            None => {
                let known = all.iter().map(|subject| subject.name.as_str()).chain([REJECTS]);
                Err(Error::unknown("table, view or change log", name, known))
            }
        }
    }
}

/// Of a change log, only the requests from `first` on count.
pub fn rows(runner: &Runner<'_>, subject: &Subject<'_>, first: u64, file: (&Path, &str)) -> Result<()> {
    let &Subject { ref name, table, is_log } = subject;
    let answer = runner.query(
        &(text::select_all(name) + &if is_log { format!(" where request >= {first}") } else { String::new() }),
    )?;
    let field = |column: &arrow::datatypes::FieldRef| {
        let declared = table.and_then(|table| Some(table.fields[table.position(column.name())?].kind));
        Field::new(
            column.name(),
            declared.filter(|kind| matches!(kind, FieldType::Digits(_))).unwrap_or_else(|| widest(column.data_type())),
        )
    };
    let fields: Vec<Field> = answer.schema().fields().iter().map(field).collect();
    let (named, mut expected) = read(file, &fields, true)?;

    let mut found: Vec<Vec<String>> = Vec::new();
    for batch in answer {
        each_row(&batch?.project(&named)?, |cells| found.push(cells.iter().map(|(text, _)| text.clone()).collect()))?;
    }
    // Otherwise there would be no way to expect such a value.
    if found.iter().flatten().any(|cell| cell.trim() != cell) {
        expected = read(file, &fields, false)?.1;
    }
    let mut key: Vec<String> = table.iter().flat_map(|table| table.key_fields()).map(|field| field.name).collect();
    key.extend(is_log.then(|| RECORDMODE.into()));
    let columns: Vec<&str> = named.iter().map(|&at| fields[at].name.as_str()).collect();
    let key = key
        .iter()
        .map(|name| columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
        .collect::<Option<_>>()
        .unwrap_or_default();
    Comparison { name, columns, key, contained: None }.check(expected, found)
}

/// The rows that the errors name, each with its load, and those that wait in an error stack.
pub fn rejects(runner: &Runner<'_>, errors: &[(String, Error)], file: (&Path, &str)) -> Result<()> {
    const COLUMNS: [&str; 6] = ["load", "file", "line", "field", "value", "cause"];
    let (named, expected) = read(file, &COLUMNS.map(|name| Field::new(name, FieldType::Text(None))), true)?;
    let row = |load: &String, BadRow { place, field, value, cause }: BadRow| {
        let line = place.line.map(|line| line.to_string());
        let cells = [
            load.clone(),
            place.file,
            line.unwrap_or_default(),
            field.unwrap_or_default(),
            value.unwrap_or_default(),
            cause,
        ];
        named.iter().map(|&at| cells[at].trim().to_owned()).collect::<Vec<_>>()
    };
    let failed = errors.iter().flat_map(|(load, error)| error.rows.iter().map(|bad| row(load, bad.clone())));
    let mut found: Vec<_> = failed.collect();
    for load in &runner.plan.loads {
        found.extend(runner.warehouse.stack(load.id())?.into_iter().map(|stacked| row(&load.name, stacked.fault)));
    }
    let columns: Vec<&str> = named.iter().map(|&at| COLUMNS[at]).collect();
    Comparison { name: REJECTS, contained: columns.iter().position(|name| *name == "cause"), columns, key: Vec::new() }
        .check(expected, found)
}

/// The type as which an expected value is read, so that it does not matter how it is spelled.
fn widest(kind: &DataType) -> FieldType {
    match kind {
        &DataType::Decimal128(_, scale @ 0..) => FieldType::Decimal(38, scale.cast_unsigned()),
        _ if kind.is_integer() => FieldType::Integer,
        _ if kind.is_floating() => FieldType::Float,
        DataType::Boolean => FieldType::Boolean,
        DataType::Date32 => FieldType::Date,
        DataType::Time64(_) => FieldType::Time,
        DataType::Timestamp(_, None) => FieldType::Timestamp,
        _ => FieldType::Text(None),
    }
}

/// The positions of the fields that the file names, in its order, and its rows.
fn read((root, file): (&Path, &str), fields: &[Field], trim: bool) -> Result<(Vec<usize>, Vec<Row>)> {
    let open = |fields: &[Field]| {
        let mut columns: Vec<Column> = fields.iter().cloned().map(Column::new).collect();
        columns.iter_mut().for_each(|column| column.wanted.required = false);
        Reader::open(&root.join(file), file, &Dialect { trim, ..Dialect::default() }, &columns, 8192).map_err(own_help)
    };
    // A spreadsheet can leave columns without a heading. They are read too, so that no value is passed over.
    let unnamed = open(fields)?.layout.headings.iter().filter(|heading| heading.is_empty()).count();
    let unnamed = (1..=unnamed).map(|number| Field::new(format!("#{number}"), FieldType::Text(None)));
    let reader = open(&fields.iter().cloned().chain(unnamed).collect::<Vec<_>>())?;
    let (layout, notation, mut rows) = (reader.layout.clone(), reader.layout.notation(), Vec::new());
    if let Some(heading) = layout.ignored().first() {
        return Err(Error::unknown("column", heading, fields.iter().map(|field| &field.name))
            .at(&Place::line(file, layout.header_line)));
    }
    let mut named: Vec<usize> = (0..fields.len()).filter(|&at| layout.positions[at].is_some()).collect();
    named.sort_by_key(|&at| layout.positions[at]);
    if named.is_empty() {
        return Err(Error::invalid("this file names no column").help("for no rows, write just a header"));
    }
    for piece in reader {
        for packet in layout.decode(piece?, &notation) {
            let packet = packet.map_err(own_help)?;
            if let Some(fault) = packet.faults.first() {
                let (place, fault) = (Place::line(file, packet.lines[fault.row]), fault.clone());
                let mut error = Error::invalid("an expected row cannot be read");
                let cause = match fault.cause.split_once("; give the source") {
                    Some((cause, _)) => format!("{cause}; write numbers as 1234.50 and dates as 2027-01-31"),
                    None => fault.cause,
                };
                error.rows.push(BadRow { place, field: fault.field, value: fault.value, cause });
                return Err(error);
            }
            let is_astray = |row: &usize| {
                packet.columns[fields.len()..].iter().any(|cells| !text::value(cells, *row).trim().is_empty())
            };
            if let Some(row) = (0..packet.lines.len()).find(is_astray) {
                let error = Error::invalid("a value is in a column that has no heading");
                return Err(error.at(&Place::line(file, packet.lines[row])));
            }
            let cells = |row: usize| named.iter().map(|&at| text::value(&packet.columns[at], row)).collect();
            rows.extend(packet.lines.iter().enumerate().map(|(row, &line)| Row { line, cells: cells(row) }));
        }
    }
    Ok((named, rows))
}

/// The reader's help is about a source's keys, which an expected file does not have.
fn own_help(error: Error) -> Error {
    error.help("save the file as CSV in UTF-8, with a header that names each column once")
}
