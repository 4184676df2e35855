//! partitions.csv: the schemes by which tables are divided.

use std::path::Path;

use super::sheet::{self, Cells};
use super::{At, Problems};
use crate::model::range::{Comparison, Range, Sign};
use crate::model::{Error, Place};

pub const FILE: &str = "partitions.csv";
const MAX_PARTITIONS: usize = 250;

#[derive(Debug, Clone)]
pub struct SchemeRows {
    pub name: String,
    /// Each with its ranges. The catch-all has none.
    pub partitions: Vec<(At<String>, Vec<At<Range>>)>,
}

pub(super) fn read(root: &Path, problems: &Problems) -> Vec<SchemeRows> {
    let mut schemes: Vec<SchemeRows> = Vec::new();
    let optional = ["field", "sign", "option", "low", "high", "active", "description"];
    sheet::read(root, FILE, [&["scheme", "partition"], &optional], problems, |cells| {
        let (scheme, name, range) = (cells.require("scheme"), cells.require("partition"), range(cells));
        let Some(((scheme, name), range)) = scheme.zip(name).zip(range).filter(|_| cells.is_active()) else { return };
        let at = schemes.iter().position(|known| known.name.eq_ignore_ascii_case(&scheme)).unwrap_or(schemes.len());
        if at == schemes.len() {
            schemes.push(SchemeRows { name: scheme, partitions: Vec::new() });
        }
        if let Err(error) = schemes[at].add(name, range, &cells.place) {
            problems.error(error, &cells.place);
        }
    });
    schemes
}

/// `Some(None)` for the catch-all.
fn range(cells: &Cells<'_>) -> Option<Option<Range>> {
    let (low, high) = (cells.get("low").to_owned(), cells.get("high").to_owned());
    if low.is_empty() && high.is_empty() && cells.get("field").is_empty() {
        return Some(None);
    }
    let usual = if high.is_empty() { Comparison::Equal } else { Comparison::Between };
    let sign = cells.read("sign", |sign| if sign.is_empty() { Ok(Sign::Include) } else { sign.parse() });
    let option = cells.read("option", |option| if option.is_empty() { Ok(usual) } else { option.parse() });
    Some(Some(Range { field: cells.require("field")?, sign: sign?, option: option?, low, high }))
}

impl SchemeRows {
    fn add(&mut self, name: String, range: Option<Range>, place: &Place) -> Result<(), Error> {
        let range = range.map(|value| At { value, place: place.clone() });
        let catch_all =
            self.partitions.iter().find(|(_, ranges)| ranges.is_empty()).map(|(name, _)| name.value.clone());
        let count = self.partitions.len();
        match (self.partitions.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(&name)), catch_all) {
            (Some((_, ranges)), _) if ranges.is_empty() || range.is_none() => {
                return Err(Error::invalid(format!("`{name}` is the catch-all, which has one row and no `field`")));
            }
            (Some((_, ranges)), _) => ranges.extend(range),
            (None, Some(other)) if range.is_none() => {
                return Err(Error::invalid(format!("`{other}` is already the catch-all of `{}`", self.name)));
            }
            (None, _) if count == MAX_PARTITIONS => {
                return Err(Error::invalid(format!("a scheme has {MAX_PARTITIONS} partitions at most")));
            }
            (None, _) => self.partitions.push((At { value: name, place: place.clone() }, range.into_iter().collect())),
        }
        Ok(())
    }
}
