//! Merges a table's newest small files, so that a request does not cost more for each one before it.

use rusqlite::params;

use super::catalog::CURRENT;
use super::{FileWriter, Holds, Rows, StoredFile, TableChange, Warehouse};
use crate::model::{Field, FieldType, Result, Table};

/// Ends the name of a merged file, after the number of the request that it follows.
pub const MERGED: char = 'm';
const LEAST_FILES: usize = 12;
const MOST_ROWS: u64 = 1 << 18;

impl Warehouse {
    /// The rows stay what they are after `request`, which must be the last one. Older versions keep the old files.
    pub fn merge_small_files(&self, table: &Table, request: u64) -> Result<()> {
        let (version, mut rows) = (self.current(table)?, 0);
        // A file joins if it is no larger than the newer ones together, so each row is merged only a few times.
        let joins = |file: &&StoredFile| {
            let (newer, has_shares) = (rows, file.data.facts.filled.iter().any(|name| name.starts_with("_own.")));
            rows += file.live.len();
            file.live.len() <= newer.max(1024) && rows <= MOST_ROWS && !has_shares
        };
        let files = &version.files[version.files.len() - version.files.iter().rev().take_while(joins).count()..];
        if files.len() < LEAST_FILES {
            return Ok(());
        }
        let counts = files.iter().flat_map(|file| &file.data.facts.filled).filter(|name| name.starts_with('_'));
        let counts = counts
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .map(|name| Field::new(name, FieldType::Integer));
        let fields: Vec<Field> = table.fields_and_stamps().into_iter().chain(counts).collect();
        let mut target = self.new_file(&table.name, request)?;
        target.name.push(MERGED);
        let (mut writer, mut change, mut holds) =
            (FileWriter::create(target, &fields)?, TableChange::default(), Holds::new());
        for file in files {
            let mut moved = Vec::new();
            for part in file.data.parts(&file.live)? {
                let (keys, contents) = part.rows.iter().map(|row| part.file.entry(row)).collect::<Result<_>>()?;
                let chunk = writer.encoder().chunk(Rows { columns: part.read(&fields)?, keys, contents })?;
                moved.extend(part.rows.iter().zip(writer.append(chunk)?..));
            }
            change.move_rows(file, file.holds.clone(), &moved, &mut holds);
        }
        change.new_file = writer.finish(1)?.map(|file| file.data);
        change.hold_new_rows(holds);
        self.atomically(|| {
            let request = request.cast_signed();
            for file in files {
                let unseen = "DELETE FROM holds WHERE table_name = ? AND until = ? AND file = ? AND since = ?";
                self.catalog.prepare_cached(unseen)?.execute(params![table.name, CURRENT, file.data.name, request])?;
            }
            self.put_change(&table.name, request, change)
        })
    }
}
