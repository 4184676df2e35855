//! What a load has yet to do.

use xxhash_rust::xxh3::xxh3_128;

use crate::check::{From, LoadPlan, Plan};
use crate::model::{Error, Result, Table};
use crate::source::{self, Delivery};
use crate::warehouse::{LoadState, Warehouse};

/// Why a load from a table has a request to make.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    First,
    Full,
    /// Its source has changed since this version.
    Changes(u64),
    NewDefinition,
    NewInputs,
    /// Its source has changed, and one changed row can change the result of others.
    PacketRoutine,
}

impl Reason {
    /// Why the load computes all its rows again, if it does.
    pub fn to_reconcile(self) -> Option<&'static str> {
        match self {
            Self::NewDefinition => Some("its rules, filter, customizing or plugins have changed"),
            Self::NewInputs => Some("a table or control value that it reads has changed"),
            Self::PacketRoutine => Some("a routine's result for a row can depend on other rows"),
            Self::First | Self::Full | Self::Changes(_) => None,
        }
    }
}

pub enum Pending {
    Nothing,
    Deliveries(Vec<Delivery>),
    Table(Reason),
}

/// What a delta load would take up if it ran now.
pub fn pending(plan: &Plan, load: &LoadPlan, warehouse: &Warehouse) -> Result<Pending> {
    Ok(match &load.from {
        _ if load.is_full => Pending::Nothing,
        From::Table(table) => of_table(load, table, warehouse)?.map_or(Pending::Nothing, Pending::Table),
        From::Source(_) => {
            let due: Vec<Delivery> =
                super::due(load, &deliveries(plan, load, warehouse)?).into_iter().cloned().collect();
            if due.is_empty() { Pending::Nothing } else { Pending::Deliveries(due) }
        }
    })
}

/// The files of a load's source, as the load sees them.
pub fn deliveries(plan: &Plan, load: &LoadPlan, warehouse: &Warehouse) -> Result<Vec<Delivery>> {
    match &load.from {
        From::Source(source) => source::survey(&plan.root, source, &warehouse.ledger(load.id())?),
        From::Table(_) => Ok(Vec::new()),
    }
}

pub(super) fn of_table(load: &LoadPlan, table: &Table, warehouse: &Warehouse) -> Result<Option<Reason>> {
    let now = state_now(load, warehouse)?;
    Ok(match warehouse.load_state(load.id())? {
        _ if load.is_full => Some(Reason::Full),
        None => (warehouse.version_number(&table.name)? > 0).then_some(Reason::First),
        Some(last) if last.definition != now.definition => Some(Reason::NewDefinition),
        Some(last) if last.inputs != now.inputs => Some(Reason::NewInputs),
        Some(last) if last.position == now.position => None,
        Some(_) if load.has_packet_routine => Some(Reason::PacketRoutine),
        Some(last) => Some(Reason::Changes(last.position)),
    })
}

/// The state that a good request of the load would leave.
pub(super) fn state_now(load: &LoadPlan, warehouse: &Warehouse) -> Result<LoadState> {
    let versions = load
        .reads_tables
        .keys()
        .map(|table| Ok((table, warehouse.version_number(table)?)))
        .collect::<Result<Vec<_>>>()?;
    let mut control = warehouse.control()?;
    control.retain(|name, _| load.reads_control.contains(name));
    Ok(LoadState {
        position: load.from.table().map_or(Ok(0), |table| warehouse.version_number(&table.name))?,
        // What a full load has left is not what the changes since then would apply to.
        definition: format!("{}{}", load.definition, if load.is_full { " full" } else { "" }),
        key_definition: load.key_definition.clone(),
        inputs: format!("{:032x}", xxh3_128(&serde_json::to_vec(&(versions, control)).map_err(Error::bug)?)),
    })
}
