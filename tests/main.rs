//! End-to-end tests: each drives the `afterimage` binary in a project of its own.

#![allow(clippy::unwrap_used, clippy::panic)]

mod check;
mod commands;
mod commit;
mod conversions;
mod cursors;
mod deliveries;
mod deltas;
mod errors;
mod examples;
mod file_check;
mod files;
mod filters;
mod flows;
mod force_delta;
mod forms;
mod formulas;
mod harness;
mod init;
mod journals;
mod loads;
mod lookups;
mod model;
mod plugins;
mod property;
mod routines;
mod sandbox;
mod slices;
mod upkeep;
