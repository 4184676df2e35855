//! What Afterimage tells a routine beside its rows.

use chrono::{NaiveDate, NaiveTime};

use crate::Row;

/// The request that a routine runs in. Results that use it differ from run to run, so in a delta load
/// from a store they may reach only overwritten fields outside the key.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[derive(Row)]
/// struct Stamp { loaded_by: i64 }
///
/// #[routine]
/// fn stamp(_: &(), request: &Request) -> Stamp {
///     Stamp { loaded_by: request.id }
/// }
///
/// assert_eq!(stamp(&(), &Request { id: 7, ..Request::default() }).loaded_by, 7);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// The request's number.
    pub id: i64,
    /// The packet's number in the request, from 1.
    pub packet: i64,
    /// The date on which the request began, in UTC.
    pub date: NaiveDate,
    /// The time at which it began, in UTC.
    pub time: NaiveTime,
}

/// The first packet of request 1, at the start of 1970.
impl Default for Request {
    fn default() -> Self {
        Self { id: 1, packet: 1, date: NaiveDate::default(), time: NaiveTime::default() }
    }
}

/// An object of a project, as a convention routine sees it.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[routine(convention)]
/// fn is_described(object: &Object) -> Result<()> {
///     object.description.as_ref().map(drop).ok_or_else(|| reject("it has no description"))
/// }
///
/// assert!(is_described(&Object::default()).is_err());
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Row)]
pub struct Object {
    /// Such as `store` or `transformation`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its `layer`.
    pub layer: Option<String>,
    /// Its `description`.
    pub description: Option<String>,
    /// All its keys, as JSON.
    pub definition: String,
}
