//! A few of the rows that a request has changed, with their old and new values.

use serde::Serialize;

use crate::model::{Result, Table, text};
use crate::warehouse::{Address, Difference, Request, Selection, Version, Warehouse};

#[derive(Default, Serialize)]
pub struct Sample {
    pub fields: Vec<String>,
    pub rows: Vec<Change>,
}

/// A value for each field. A new row has no old ones, and a deleted row no new ones.
#[derive(Serialize)]
pub struct Change {
    pub old: Option<Vec<String>>,
    pub new: Option<Vec<String>>,
}

impl Sample {
    /// Up to `most` rows each of those changed, deleted and new. There are none of a version that is no longer kept.
    pub fn of(request: &Request, warehouse: &Warehouse, most: usize) -> Result<Self> {
        let has_changes = request.rows.changes() > 0 && request.id > warehouse.oldest(&request.target)?;
        let Some(table) = warehouse.definition(&request.target)?.filter(|_| has_changes) else {
            return Ok(Self::default());
        };
        let (old, new) = (warehouse.stored(&table, request.id - 1)?, warehouse.stored(&table, request.id)?);
        let (Difference { removed, added }, mut rows) = (Difference::by_address(&old, &new), Vec::new());
        let wanted = |count: u64| most.min(count as usize);
        let [updated, deleted] = find(&removed, &new, [wanted(request.rows.updated), wanted(request.rows.deleted)])?;
        let [_, inserted] = find(&added, &old, [0, wanted(request.rows.inserted)])?;
        for (was, is) in updated.into_iter().chain(deleted) {
            rows.push(Change {
                old: Some(values(&table, &old, was)?),
                new: is.map(|is| values(&table, &new, is)).transpose()?,
            });
        }
        for (is, _) in inserted {
            rows.push(Change { old: None, new: Some(values(&table, &new, is)?) });
        }
        Ok(Self { fields: table.fields.into_iter().map(|field| field.name).collect(), rows })
    }
}

type Pairs = Vec<(Address, Option<Address>)>;

/// So many of `rows` that `other` has with other values, and so many that it lacks.
fn find(rows: &Selection, other: &Version, wanted: [usize; 2]) -> Result<[Pairs; 2]> {
    let mut found = [Pairs::new(), Pairs::new()];
    for (file, part) in rows.numbered_parts()? {
        if found.iter().zip(wanted).all(|(found, wanted)| found.len() == wanted) {
            break;
        }
        for (row, there) in part.rows.iter().zip(other.probe(&part.keys()?)?) {
            let kind = usize::from(there.is_none());
            if found[kind].len() < wanted[kind] && there.map(|there| there.content) != Some(part.file.entry(row)?.1) {
                found[kind].push((Address { file, row }, there.map(|there| there.address)));
            }
        }
    }
    Ok(found)
}

fn values(table: &Table, version: &Version, address: Address) -> Result<Vec<String>> {
    let columns = version.parts([address].into_iter())?.pop().map(|(_, part)| part.read(&table.fields)).transpose()?;
    Ok(columns.iter().flatten().map(|column| text::shortened(&text::value(column, 0), 200)).collect())
}
