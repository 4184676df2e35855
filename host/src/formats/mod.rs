//! Bytes to typed columns, and values from one type to another.

mod cells;
mod columnar;
mod decode;
mod delimited;
mod fit;
mod fixed;
mod form;
mod guess;
mod header;
mod lines;
mod list;
mod native;
mod notation;
mod number;
mod pieces;
mod piped;
mod scan;
mod temporal;
mod trailer;
mod typed;
mod workbook;

pub use decode::{Digest, hash_beginnings, read_start, read_text};
pub use delimited::{Column, Decoded, Dialect, Layout, Reader};
pub use fit::{Rounding, can_fit, fit};
pub use fixed::columns as fixed_columns;
pub use form::Form;
pub use guess::is_row;
pub use header::plain;
pub use lines::write_record;
pub use native::NATIVE;
pub use notation::{Mark, Notation, Order, Settlement};
pub use temporal::DateFormat;
pub use trailer::Trailer;
pub use typed::{boolean, is_number, map_text, parse_column, trimmed};
