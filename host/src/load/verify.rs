//! Checks a table against its files, and against what computing it afresh gives.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Runner;
use crate::model::fingerprint::{self, Content, Key};
use crate::model::{Error, Field, Result, Table, text};
use crate::warehouse::{Difference, Version};

/// How many differences are shown.
const SHOWN: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Its files are sound, and computing it afresh gives the same rows.
    Equal,
    /// Its files are sound, and it cannot be computed afresh.
    Sound,
    Differs,
    Damaged,
}

pub struct Finding {
    pub verdict: Verdict,
    /// Why it is not `Equal`.
    pub cause: Option<Error>,
}

impl Runner<'_> {
    /// The warehouse must be a scratch one, since the table is loaded afresh in it.
    pub fn verify(&self, table: &Table) -> Finding {
        let warehouse = self.warehouse;
        let verify = || {
            let audit = || warehouse.audit(&warehouse.readable(table)?, self.options.threads);
            audit().map_err(|error| (Verdict::Damaged, error))?;
            let requests = self.repeatable(table).map_err(|error| (Verdict::Sound, error))?;
            let compare = || {
                let stored = warehouse.working(table)?;
                warehouse.empty(table)?;
                self.replay_all(table, &requests, true)?;
                let is_steady = |at: &usize| self.plan.loads_into(&table.name).all(|load| !load.volatile.contains(at));
                compare(
                    &stored,
                    &warehouse.working(table)?,
                    &table.data().filter(is_steady).map(|at| table.fields[at].clone()).collect::<Vec<_>>(),
                )
            };
            compare().map_err(|error| {
                let mut read = self
                    .plan
                    .loads_into(&table.name)
                    .flat_map(|load| load.from.table().into_iter().chain(load.reads_tables.values()));
                let damage = read.find_map(|read| {
                    warehouse.audit(read, self.options.threads).err().filter(|_| read.name != table.name)
                });
                damage.map_or((Verdict::Differs, error), |damage| (Verdict::Sound, damage))
            })
        };
        let (verdict, cause) =
            verify().map_or_else(|(verdict, error)| (verdict, Some(error)), |()| (Verdict::Equal, None));
        Finding { verdict, cause }
    }

    fn repeatable(&self, table: &Table) -> Result<Vec<super::rebuild::Again<'_>>> {
        self.plan.loads_into(&table.name).try_for_each(|load| self.admit(load))?;
        let requests = self.requests_of(table)?;
        for (load, taken) in requests.iter().filter_map(|again| Some((again.load?, &again.taken))) {
            if taken.definition != load.definition {
                return Err(Error::failed(format!("`{}` has changed since request {}", load.name, taken.request)));
            }
            let source = load.follows_changes().then(|| (load.from.name(), taken.request));
            let read = load.reads_tables.keys().map(|name| (name.as_str(), taken.made_by)).chain(source);
            read.filter(|(name, _)| *name != table.name)
                .try_for_each(|(name, request)| self.warehouse.require_version(name, request))?;
        }
        Ok(requests)
    }
}

/// Compares the keys, and `fields`.
fn compare(stored: &Version, computed: &Version, fields: &[Field]) -> Result<()> {
    let Difference { removed, added } = Difference::between(stored, computed)?;
    let mut contents: BTreeMap<Key, [Option<Content>; 2]> = BTreeMap::new();
    for (side, rows) in [&removed, &added].into_iter().enumerate() {
        for part in rows.parts()? {
            let values = fingerprint::contents(
                fields.iter().map(|field| field.name.as_str()).zip(&part.read(fields)?),
                part.rows.len() as usize,
            );
            for (row, content) in part.rows.iter().zip(values) {
                contents.entry(part.file.entry(row)?.0).or_default()[side] = Some(content);
            }
        }
    }
    contents.retain(|_, [stored, computed]| stored != computed);
    if contents.is_empty() {
        return Ok(());
    }
    let table = &stored.table;
    let mut error = Error::failed(format!(
        "computing it afresh gives another result for {}",
        text::counted(contents.len() as u64, "key")
    ));
    for &key in contents.keys().take(SHOWN) {
        let (was, is) = (row(stored, key)?, row(computed, key)?);
        let Some(any) = was.as_ref().or(is.as_ref()) else { continue };
        let difference = match (&was, &is) {
            (Some(was), Some(is)) => {
                let values = table
                    .fields
                    .iter()
                    .zip(was.iter().zip(is))
                    .filter(|(field, (was, is))| fields.contains(field) && was != is);
                let quoted = |column| text::quoted(&text::value(column, 0));
                values
                    .map(|(field, (was, is))| {
                        format!("{} is stored as {} and computed as {}", field.name, quoted(was), quoted(is))
                    })
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            (Some(_), None) => "it is stored, but not computed".into(),
            _ => "it is computed, but not stored".into(),
        };
        error.notes.push(format!("{}: {difference}", table.describe_key(&table.key_columns(any), 0)));
    }
    error.notes.sort();
    Err(error.help(format!("`afterimage rebuild {}` stores what is computed", table.name)))
}

fn row(version: &Version, key: Key) -> Result<Option<Vec<arrow::array::ArrayRef>>> {
    let found = version.probe(&[key])?.into_iter().flatten().map(|found| found.address);
    version.parts(found)?.pop().map(|(_, part)| part.read(&version.table.fields)).transpose()
}
