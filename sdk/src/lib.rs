//! Write routines for Afterimage: start and end routines, exits, field routines and filters.
//!
//! A routine is a function. The struct that it takes says which fields it reads, and the one that it
//! returns which it writes. All other fields pass by.
//!
//! ```
//! use afterimage_sdk::prelude::*;
//!
//! #[derive(Row)]
//! struct Line { amount: Decimal, quantity: Decimal }
//!
//! #[derive(Row)]
//! struct Priced { unit_price: Option<Decimal> }
//!
//! /// The price of one unit.
//! #[routine]
//! fn unit_price(line: &Line) -> Priced {
//!     Priced { unit_price: line.amount.checked_div(line.quantity) }
//! }
//!
//! plugin!(unit_price);
//! # fn main() {
//!
//! // It stays a plain function, so a test just calls it.
//! let line = Line { amount: 10.into(), quantity: 4.into() };
//! assert_eq!(unit_price(&line).unit_price, Some(Decimal::new(250, 2)));
//! # }
//! ```
//!
//! [`macro@routine`] lists the forms that a routine can take.

extern crate self as afterimage_sdk;

mod column;
mod error;
mod host;
mod range;
mod request;
mod row;
#[doc(hidden)]
pub mod runtime;
mod value;

/// Makes a struct of [`Column`]s the input or result of a routine that works on whole columns.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[derive(Columns)]
/// struct Names { name: Column<String> }
///
/// #[routine(independent)]
/// fn shout(input: Names) -> Names {
///     Names { name: input.name.iter().map(|name| name.map(str::to_uppercase)).collect() }
/// }
///
/// let names = shout(Names { name: [Some("ada"), None].into_iter().collect() });
/// assert_eq!(names.name.iter().collect::<Vec<_>>(), [Some("ADA"), None]);
/// ```
pub use afterimage_sdk_macros::Columns;
/// Makes a struct a row that routines read or write, or their parameters.
///
/// Its fields are `String` or `&str`, `i64`, [`Decimal`], `f64`, `bool`, [`NaiveDate`], [`NaiveTime`] or
/// [`NaiveDateTime`], or an `Option` of one. A row that is empty in a field without `Option` is rejected.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[derive(Row)]
/// struct Order<'a> { customer: &'a str, amount: Decimal, delivered: Option<NaiveDate> }
/// ```
pub use afterimage_sdk_macros::Row;
/// Makes a function a routine.
///
/// | first argument | returns | is called |
/// | --- | --- | --- |
/// | `&In` | a result | for each row |
/// | `&[In]` | `Vec` with one result for each row | for each packet |
/// | `In`, deriving [`Columns`] | `Out`, deriving [`Columns`] | for each packet |
///
/// A result is `Out` (one row), `Option<Out>` (`None` skips the row), `Vec<Out>` (any number of rows)
/// or `()` (the row stays as it is). Any of these can be wrapped in a [`Result`].
///
/// Further arguments, in any order, are [`&Request`](Request), [`&Host`](Host), and a reference to a
/// struct that derives [`Row`], which takes the `parameters` of routines.csv.
///
/// | option | says |
/// | --- | --- |
/// | `needs = "read:{table} delete"` | the grants that it uses; `{table}` is a parameter's value |
/// | `independent` | though it takes a packet, no row's result depends on another row |
/// | `field` | it takes and returns single values, and rules call it like a SQL function |
/// | `filter` | it takes no rows, and returns a `Vec` of [`Range`] |
/// | `program` | it takes no rows, and returns `()` |
/// | `convention` | it takes [`Object`]s, and rejects those that break a rule |
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[derive(Row)]
/// struct Line { amount: Decimal }
///
/// #[derive(Row)]
/// struct Limit { limit: Decimal }
///
/// #[routine]
/// fn at_most(line: &Line, parameters: &Limit) -> Result<()> {
///     if line.amount > parameters.limit { Err(reject("the amount is over the limit")) } else { Ok(()) }
/// }
///
/// #[routine(field)]
/// fn initial(name: &str) -> String {
///     name.chars().take(1).collect()
/// }
///
/// assert!(at_most(&Line { amount: 501.into() }, &Limit { limit: 500.into() }).is_err());
/// assert_eq!(initial("Ada"), "A");
/// ```
pub use afterimage_sdk_macros::routine;
pub use chrono::{self, NaiveDate, NaiveDateTime, NaiveTime};
pub use column::Column;
pub use error::{Error, Result, abort, reject};
pub use host::Host;
pub use range::Range;
pub use request::{Object, Request};
pub use rust_decimal::{self, Decimal};

/// All that a plugin usually needs.
pub mod prelude {
    pub use chrono::{Datelike, Timelike};

    pub use crate::{
        Column, Columns, Decimal, Host, NaiveDate, NaiveDateTime, NaiveTime, Object, Range, Request, Result, Row,
        abort, plugin, reject, routine,
    };
}

/// The types of `wit/plugin.wit`, for plugins that do without the rest of this crate.
#[doc(hidden)]
#[allow(unsafe_code, clippy::all, clippy::unwrap_used)]
pub mod wire {
    wit_bindgen::generate!({ pub_export_macro: true, default_bindings_module: "afterimage_sdk::wire" });

    pub use self::afterimage::plugin::host;
    pub use self::afterimage::plugin::types::*;
    pub use self::exports::afterimage::plugin::routines::{
        Abort, Call, Guest, Output, Reject, Request, Role, Routine, Yields,
    };
}

/// Lists the routines of a plugin. Use it once.
///
/// ```
/// # use afterimage_sdk::prelude::*;
/// #[routine(program)]
/// fn greet(host: &Host) {
///     host.info("hello");
/// }
///
/// plugin!(greet);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! plugin {
    ($($routine:ty),+ $(,)?) => {
        #[doc(hidden)]
        pub struct AfterimagePlugin;

        impl $crate::wire::Guest for AfterimagePlugin {
            fn describe() -> ::std::vec::Vec<$crate::wire::Routine> {
                ::std::vec![$(<$routine as $crate::runtime::Routine>::describe()),+]
            }

            fn run(call: $crate::wire::Call) -> ::std::result::Result<$crate::wire::Output, $crate::wire::Abort> {
                $crate::runtime::run(call, &[$(<$routine as $crate::runtime::Routine>::run),+])
            }
        }

        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            $crate::wire::export!(AfterimagePlugin);
        };
    };
}
