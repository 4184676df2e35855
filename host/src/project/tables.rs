//! `[store.NAME]` and `[cube.NAME]`.

use super::Object;
use super::document::not_built;
use super::fields::Shapes;
use crate::model::{Error, FieldType, Place, RECORDMODE, REQUEST, Table, TableKind};

#[derive(Debug, Clone)]
pub struct TableObject {
    pub table: Table,
    pub place: Place,
    /// Where each field is declared.
    pub field_places: Vec<Place>,
    pub doubtful: bool,
}

impl TableObject {
    pub(super) fn read(object: &Object<'_>, shapes: &Shapes) -> Option<Self> {
        let (section, problems) = (&object.section, object.section.problems);
        let kind = if object.kind == "cube" { TableKind::Cube } else { TableKind::Store };
        section.get("layer").and_then(|node| node.text());
        section.not_built(if kind == TableKind::Cube { &["partitioning", "min", "max"] } else { &["partitioning"] });
        if let Some(node) = section.get("activation").filter(|_| kind == TableKind::Store)
            && node.choose(&[("auto", false), ("manual", true)]) == Some(true)
        {
            node.refuse(not_built("`activation = \"manual\"`"));
        }
        let key_node = section.require("key", "[\"id\"]");

        let mut shape = shapes.of(&object.name)?.clone();
        // A source's record mode comes along with `like`, but says nothing once its row is stored.
        shape.columns.retain(|column| !column.field.is_named(RECORDMODE));
        let key_node = key_node?;
        let key = shape.positions(&key_node.texts(), problems)?;
        if key.is_empty() && kind == TableKind::Store {
            key_node.refuse(Error::invalid("a store needs at least one key field"));
        }
        let fields = shape.columns.iter().map(|column| column.field.clone()).collect();
        let mut table = Table { name: object.name.clone(), kind, fields, key, measures: Vec::new() };
        let is_measure = |&at: &usize| kind == TableKind::Cube || shape.measures.contains(&table.fields[at].name);
        table.measures = table.data().filter(is_measure).collect();

        for (position, column) in shape.columns.iter().enumerate() {
            let (name, field_type) = (&column.field.name, column.field.kind);
            if column.field.is_named(REQUEST) {
                let error = Error::invalid(format!(
                    "`{name}` is a column of the change log, so `{}` cannot have it",
                    table.name
                ));
                problems.error(error.help("give the field another name"), &column.place);
            }
            if kind == TableKind::Cube
                && !table.key.contains(&position)
                && !field_type.is_exact_number()
                && !shape.doubtful
            {
                let help = match field_type {
                    FieldType::Float => "floats do not add up exactly; make it a decimal",
                    _ => "add it to the cube's `key`, or remove it",
                };
                let error =
                    Error::invalid(format!("`{name}` is {field_type}, which the cube `{}` cannot sum", table.name));
                problems.error(error.help(help), &column.place);
            }
        }
        let field_places = shape.columns.iter().map(|column| column.place.clone()).collect();
        Some(Self { table, place: section.place.clone(), field_places, doubtful: shape.doubtful })
    }
}
