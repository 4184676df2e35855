//! The two ways in which a routine can say no.

use std::fmt;

/// What a routine that can reject or abort returns.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// fn number(text: &str) -> Result<i64> {
///     text.parse().map_err(|_| reject("it is not a number"))
/// }
/// assert_eq!(number("12"), Ok(12));
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Made by [`reject`] or [`abort`]. `?` turns any other error into an abort.
///
/// ```
/// # use afterimage_sdk::{Error, Result};
/// fn number(text: &str) -> Result<i64> {
///     Ok(text.parse()?)
/// }
/// assert!(matches!(number("x"), Err(Error::Abort(_))));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// This row is bad.
    Reject(String),
    /// The request cannot go on.
    Abort(String),
}

/// Rejects the row. Returned for a whole packet, it rejects every row.
///
/// ```
/// # use afterimage_sdk::{Error, reject};
/// assert_eq!(reject("no such plant"), Error::Reject("no such plant".into()));
/// ```
pub fn reject(message: impl fmt::Display) -> Error {
    Error::Reject(message.to_string())
}

/// Fails the request, so that nothing of it is stored.
///
/// ```
/// # use afterimage_sdk::{Error, abort};
/// assert_eq!(abort("no rates are loaded"), Error::Abort("no rates are loaded".into()));
/// ```
pub fn abort(message: impl fmt::Display) -> Error {
    Error::Abort(message.to_string())
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        abort(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Reject(message) | Self::Abort(message)) = self;
        f.write_str(message)
    }
}
