//! Reads a file of expected rows, and finds the real ones in the same columns.

use std::path::Path;

use arrow::datatypes::DataType;

use super::compare::{Comparison, Row};
use crate::formats::{Column, Dialect, Reader, each_row};
use crate::load::Runner;
use crate::model::{BadRow, Error, Field, FieldType, Place, RECORDMODE, Result, text};
use crate::warehouse::Request;

/// Of a change log, only the requests from `first` on count.
pub fn rows(runner: &Runner<'_>, (name, first): (&str, u64), file: (&Path, &str)) -> Result<()> {
    let (table, is_log) = name.strip_prefix("changes.").map_or((name, false), |table| (table, true));
    let answer = runner.query(
        &(text::select_all(name) + &if is_log { format!(" where request >= {first}") } else { String::new() }),
    )?;
    let table = runner.plan.table(table).ok();
    let field = |column: &arrow::datatypes::FieldRef| {
        let declared = table.and_then(|table| Some(table.fields[table.position(column.name())?].kind));
        Field::new(
            column.name(),
            declared.filter(|kind| matches!(kind, FieldType::Digits(_))).unwrap_or_else(|| widest(column.data_type())),
        )
    };
    let fields: Vec<Field> = answer.schema().fields().iter().map(field).collect();
    let (named, expected) = read(file, &fields)?;

    let mut found = Vec::new();
    for batch in answer {
        each_row(&batch?.project(&named)?, |cells| found.push(cells.iter().map(|(text, _)| text.clone()).collect()))?;
    }
    let mut key: Vec<String> = table.iter().flat_map(|table| table.key_fields()).map(|field| field.name).collect();
    key.extend(is_log.then(|| RECORDMODE.into()));
    let columns: Vec<&str> = named.iter().map(|&at| fields[at].name.as_str()).collect();
    let key = key
        .iter()
        .map(|name| columns.iter().position(|column| column == name))
        .collect::<Option<_>>()
        .unwrap_or_default();
    Comparison { name, columns, key, contained: None }.check(expected, found)
}

/// The rows that have failed the requests, and those that wait in an error stack.
pub fn rejects(runner: &Runner<'_>, requests: &[Request], file: (&Path, &str)) -> Result<()> {
    const COLUMNS: [&str; 6] = ["load", "file", "line", "field", "value", "cause"];
    let (named, expected) = read(file, &COLUMNS.map(|name| Field::new(name, FieldType::Text(None))))?;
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
    let failed = requests.iter().flat_map(|request| {
        request.error.iter().flat_map(|error| &error.rows).map(|bad| row(&request.load, bad.clone()))
    });
    let mut found: Vec<_> = failed.collect();
    for load in &runner.plan.loads {
        found.extend(runner.warehouse.stack(load.id())?.into_iter().map(|stacked| row(&load.name, stacked.fault)));
    }
    let columns: Vec<&str> = named.iter().map(|&at| COLUMNS[at]).collect();
    Comparison {
        name: "rejects",
        contained: columns.iter().position(|name| *name == "cause"),
        columns,
        key: Vec::new(),
    }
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
fn read((root, file): (&Path, &str), fields: &[Field]) -> Result<(Vec<usize>, Vec<Row>)> {
    let mut columns: Vec<Column> = fields.iter().cloned().map(Column::new).collect();
    columns.iter_mut().for_each(|column| column.wanted.required = false);
    let reader = Reader::open(&root.join(file), file, &Dialect::default(), &columns, 8192)?;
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
            let packet = packet?;
            if let Some(fault) = packet.faults.first() {
                let (place, fault) = (Place::line(file, packet.lines[fault.row]), fault.clone());
                let mut error = Error::invalid("an expected row cannot be read");
                error.rows.push(BadRow { place, field: fault.field, value: fault.value, cause: fault.cause });
                return Err(error);
            }
            let cells = |row: usize| named.iter().map(|&at| text::value(&packet.columns[at], row)).collect();
            rows.extend(packet.lines.iter().enumerate().map(|(row, &line)| Row { line, cells: cells(row) }));
        }
    }
    Ok((named, rows))
}
