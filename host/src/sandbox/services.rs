//! What a running routine can ask for, and the limits that it runs under.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use wasmtime::ResourceLimiter;

use super::bindings::afterimage::plugin::{host, types};
use super::{Declared, Limits, wire};
use crate::model::range::Range;
use crate::model::{Error, Result, text};
use crate::warehouse::{Level, Message};

/// The messages, control values and ranges that a call may leave: so many, and so many more for each row.
const ITEMS: (usize, usize) = (10_000, 10);
const MAX_ITEM_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grant {
    Read(String),
    Control(String),
    Set(String),
    Delete,
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("read", store)) => Ok(Self::Read(store.into())),
            Some(("control", name)) => Ok(Self::Control(name.into())),
            Some(("set", name)) => Ok(Self::Set(name.into())),
            _ if text == "delete" => Ok(Self::Delete),
            _ => Err(Error::invalid(format!("`{text}` is not a grant"))
                .help("write `read:STORE`, `control:NAME`, `set:NAME` or `delete`")),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(store) => write!(f, "read:{store}"),
            Self::Control(name) => write!(f, "control:{name}"),
            Self::Set(name) => write!(f, "set:{name}"),
            Self::Delete => f.write_str("delete"),
        }
    }
}

/// Takes a store, the keys with their number, and the fields wanted. Gives each match's key, and the fields.
type Lookup =
    dyn Fn(&str, &[(Declared, ArrayRef)], usize, &[Declared]) -> Result<(Vec<u32>, Vec<ArrayRef>)> + Send + Sync;

/// What stands behind one row of routines.csv.
pub struct Services {
    pub grants: Vec<Grant>,
    pub control: Arc<BTreeMap<String, String>>,
    pub lookup: Box<Lookup>,
}

impl Services {
    pub(super) fn none() -> Self {
        Self {
            grants: Vec::new(),
            control: Arc::default(),
            lookup: Box::new(|_, _, _, _| Err(Error::bug("a lookup without a grant"))),
        }
    }
}

/// What routines have asked for, in order. None of it happens unless the request commits.
#[derive(Debug, Default)]
pub struct Effects {
    pub messages: Vec<Message>,
    pub control: Vec<(String, String)>,
    pub deletions: Vec<Vec<Range>>,
}

/// The host's side of one call.
pub(super) struct State {
    services: Arc<Services>,
    limits: Limits,
    pub deadline: Instant,
    pub effects: Effects,
    pub panic: Option<(String, Option<u32>)>,
    items_left: usize,
    bytes_left: usize,
    stores_read: Vec<String>,
}

impl State {
    pub fn new(services: Arc<Services>, limits: Limits, rows: usize) -> Self {
        Self {
            services,
            limits,
            deadline: Instant::now() + limits.timeout,
            effects: Effects::default(),
            panic: None,
            items_left: ITEMS.0 + ITEMS.1 * rows,
            bytes_left: MAX_ITEM_BYTES,
            stores_read: Vec::new(),
        }
    }

    fn require(&self, grant: &Grant) -> Result<()> {
        if self.services.grants.contains(grant) {
            return Ok(());
        }
        let grant = text::shortened(&grant.to_string(), 100);
        Err(Error::failed(format!("it used `{grant}` without that grant"))
            .help("if it may, add that to `grants` in routines.csv"))
    }

    fn spend(&mut self, items: usize, bytes: usize) -> Result<()> {
        let left = self.items_left.checked_sub(items).zip(self.bytes_left.checked_sub(bytes));
        (self.items_left, self.bytes_left) = left.ok_or_else(|| {
            Error::failed("it left too many messages, control values or ranges for one packet")
                .help("the limit is 10,000 and 10 for each row, and 32 MiB in all")
        })?;
        Ok(())
    }
}

fn broken(what: String) -> Error {
    Error::failed(format!("it handed over {what}"))
}

impl types::Host for State {}

impl host::Host for State {
    fn message(&mut self, level: host::Level, text: String) -> wasmtime::Result<()> {
        self.spend(1, text.len())?;
        let level = if level == host::Level::Info { Level::Info } else { Level::Warning };
        self.effects.messages.push(Message::new(level, text::shortened(&text, 1000)));
        Ok(())
    }

    fn panicked(&mut self, message: String, row: Option<u32>) -> wasmtime::Result<()> {
        self.spend(1, message.len())?;
        self.panic = Some((text::shortened(&message, 1000), row));
        Ok(())
    }

    fn lookup(
        &mut self,
        store: String,
        keys: types::Table,
        fields: Vec<types::Field>,
    ) -> wasmtime::Result<types::Derived> {
        self.require(&Grant::Read(store.clone()))?;
        let (started, count) = (Instant::now(), keys.rows as usize);
        let fields: Vec<Declared> = fields.into_iter().map(Declared::from).collect();
        let (origins, columns) =
            (self.services.lookup)(&store, &wire::lift_named(keys).map_err(broken)?, count, &fields)?;
        // The first lookup may have to read the whole store, which is not the routine's doing.
        if !self.stores_read.contains(&store) {
            self.stores_read.push(store);
            self.deadline += started.elapsed();
        }
        Ok(types::Derived { table: wire::lower(&fields, &columns, origins.len())?, origins: Some(origins) })
    }

    fn control(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        self.require(&Grant::Control(name.clone()))?;
        Ok(self.services.control.get(&name).cloned())
    }

    fn set_control(&mut self, name: String, value: String) -> wasmtime::Result<()> {
        self.require(&Grant::Set(name.clone()))?;
        self.spend(1, value.len())?;
        self.effects.control.push((name, value));
        Ok(())
    }

    fn delete(&mut self, ranges: types::Table) -> wasmtime::Result<()> {
        self.require(&Grant::Delete)?;
        let rows = ranges.rows as usize;
        let columns = wire::lift(ranges, &wire::range_fields(), &[]).map_err(broken)?;
        self.spend(rows.max(1), columns.iter().map(|column| column.get_buffer_memory_size()).sum())?;
        self.effects.deletions.push(wire::ranges(&columns)?);
        Ok(())
    }
}

impl ResourceLimiter for State {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired <= self.limits.memory {
            return Ok(true);
        }
        Err(Error::failed(format!("it asked for more than its {} MB of memory", self.limits.memory >> 20))
            .help("lower the load's `packet_size`, or raise `memory` under [sandbox]")
            .into())
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}
