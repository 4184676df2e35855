//! Bytes to typed columns, and values from one type to another.

mod cells;
mod decode;
mod delimited;
mod fit;
mod header;
mod notation;
mod number;
mod pieces;
mod scan;
mod temporal;
mod typed;

pub use decode::{Digest, hash_beginnings, read_text};
pub use delimited::{Column, Decoded, Dialect, Layout, Reader};
pub use fit::{Rounding, can_fit, fit};
pub use notation::Notation;
pub use temporal::DateFormat;
pub use typed::{boolean, is_number, map_text, parse_column, trimmed};
