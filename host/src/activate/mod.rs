//! Activation: works out what a request's packets change in a table, and writes the new rows.

mod groups;
mod guard;
mod merge;
mod overwrite;
mod sum;

use arrow::array::Array;
use roaring::RoaringBitmap;

pub use guard::Withdrawal;
pub use overwrite::Overwrite;
pub use sum::Sum;

use crate::model::fingerprint::Key;
use crate::model::{Counts, Fault, Mode, Packet, RECORDMODE, Result, Table, TableKind};
use crate::warehouse::{TableChange, Version};

/// A load into a table, as far as activation is concerned.
#[derive(Debug, Clone)]
pub struct Holder {
    pub load: String,
    /// For each field of the table, whether the load writes it. Key fields are false.
    pub writes: Vec<bool>,
    pub feed: Feed,
}

/// What a load's rows are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    Snapshots {
        filtered: bool,
    },
    AfterImages,
    /// The changes of a table.
    Changes,
    /// All rows of a file or table, by a full load.
    Full,
}

impl Holder {
    /// A load that writes only the key speaks of whole rows, so it shares with every load.
    pub fn shares_fields(&self, other: &Self) -> bool {
        let writes_none = |holder: &Self| !holder.writes.contains(&true);
        writes_none(self) || writes_none(other) || self.writes.iter().zip(&other.writes).any(|(a, b)| *a && *b)
    }
}

/// What the packets of one request amount to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// All that the load brings: what it holds beyond these rows has left it.
    Everything,
    /// All rows of a source, for a full load. They replace its sums, and withdraw nothing else.
    Repetition { in_order: bool },
    /// States of some keys, of which the last counts.
    Images,
    /// The rows that left a table, then those that came.
    Difference,
}

/// One request's activation.
pub struct Task<'a> {
    pub version: &'a Version,
    pub holder: &'a Holder,
    /// Every load into the table, this one included.
    pub holders: &'a [Holder],
    pub input: Input,
    /// The rows come from a table, so no value may outlive the rule that made it.
    pub derived: bool,
    pub threads: usize,
}

/// The stages of an activation. Packets have one column for each field of the table.
pub trait Activation: Sync {
    /// What one thread makes of the packets of one piece.
    type Piece: Default + Send;
    /// What has been taken in so far.
    type State: Send;

    fn prepare(&self, piece: &mut Self::Piece, packet: Packet) -> Result<()>;
    fn seal(&self, _piece: &mut Self::Piece) -> Result<()> {
        Ok(())
    }
    /// Called for each piece in the order of the input.
    fn take(&self, state: &mut Self::State, piece: Self::Piece) -> Result<()>;
    /// `cleared` has the rows of each stored file that count as deleted before the request.
    fn finish(&self, state: Self::State, cleared: &[RoaringBitmap]) -> Result<Outcome>;
}

pub enum Outcome {
    Activated {
        change: TableChange,
        counts: Counts,
        withdrawal: Withdrawal,
    },
    /// Two rows claim this key, where only one may.
    Repeated(Key),
}

/// The rows of a packet that `table` cannot take.
pub fn faults(table: &Table, packet: &Packet) -> Vec<Fault> {
    let rows = 0..packet.rows.len();
    match table.kind {
        TableKind::Cube => {
            let refused = |row| Fault::of_value(row, "D", "a cube cannot delete by key").in_field(RECORDMODE);
            rows.filter(|&row| packet.rows[row].mode == Mode::Delete).map(refused).collect()
        }
        TableKind::Store => {
            let key = table.key_columns(&packet.columns);
            if key.iter().any(|column| column.null_count() == 0) {
                return Vec::new();
            }
            let names = table.key_fields().into_iter().map(|field| field.name).collect::<Vec<_>>().join(", ");
            let empty = rows.filter(|&row| key.iter().all(|column| column.is_null(row)));
            empty.map(|row| Fault::new(row, "the key is empty").in_field(&names)).collect()
        }
    }
}
