//! `[chain.NAME]`.

use super::document::{Node, Section};
use super::{At, Object, Paths};
use crate::model::{Error, Place};

#[derive(Debug, Clone)]
pub struct Chain {
    pub name: String,
    pub place: Place,
    pub steps: Vec<ChainStep>,
}

#[derive(Debug, Clone)]
pub struct ChainStep {
    pub name: String,
    pub place: Place,
    pub does: Does,
    /// `None` for the step before it.
    pub after: Option<Vec<At<String>>>,
    /// It is enough that one of those ends as `on` says.
    pub needs_any: bool,
    pub on: On,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum On {
    Success,
    Failure,
    Always,
}

#[derive(Debug, Clone)]
pub enum Does {
    /// As `run` takes them; none are all delta loads.
    Load(Vec<String>),
    Activate(String),
    Check(String),
    Delete {
        table: String,
        condition: String,
    },
    /// Control values, each with its formula.
    Set(Vec<(String, String)>),
    Program(String),
    Export {
        query: String,
        to: String,
    },
    /// None are all tables.
    Compact(Vec<String>),
    Chain(String),
}

const KINDS: [&str; 9] = ["load", "activate", "check", "delete", "set", "program", "export", "compact", "chain"];

impl Chain {
    pub(super) fn read(object: &Object<'_>, paths: Paths) -> Option<Self> {
        let node = object.section.require("steps", "[{ name = \"stage\", load = \"stage_in\" }]")?;
        let steps: Vec<Option<ChainStep>> = node.items().iter().map(|node| step(node, paths)).collect();
        if steps.is_empty() {
            node.refuse(Error::invalid("a chain needs at least one step"));
        }
        Some(Self {
            name: object.name.clone(),
            place: object.section.place.clone(),
            steps: steps.into_iter().collect::<Option<_>>()?,
        })
    }
}

fn step(node: &Node<'_>, paths: Paths) -> Option<ChainStep> {
    let section = node.section()?;
    let name = section.require("name", "\"stage\"").and_then(|node| node.text());
    let given: Vec<_> = KINDS.into_iter().filter_map(|kind| Some((kind, section.get(kind)?))).collect();
    let (all, any) = (section.get("after"), section.get("after_any"));
    let on = [("success", On::Success), ("failure", On::Failure), ("always", On::Always)];
    let on = section.get("on").map_or(Some(On::Success), |node| node.choose(&on));
    section.get("description");
    section.finish();
    if let Some(node) = all.as_ref().and(any.as_ref()) {
        node.refuse(Error::invalid("a step has `after` or `after_any`, not both"));
    }
    let [(kind, what)] = given.as_slice() else {
        node.refuse(
            Error::invalid("a step does exactly one thing")
                .help(format!("give it one of {}", crate::model::text::listed(KINDS))),
        );
        return None;
    };
    let (does, needs_any) = (does(kind, what, paths), any.is_some());
    Some(ChainStep {
        name: name?.value,
        place: node.place.clone(),
        does: does?,
        after: all.or(any).map(|node| node.texts()),
        needs_any,
        on: on?,
    })
}

fn does(kind: &str, node: &Node<'_>, paths: Paths) -> Option<Does> {
    let name = || node.text().map(|text| text.value);
    let names = || {
        let names: Vec<String> = node.texts().into_iter().map(|name| name.value).collect();
        if node.items().is_empty() {
            node.refuse(Error::invalid(format!("`{kind}` names nothing")).help("\"*\" stands for all"));
        }
        if names == ["*"] { Vec::new() } else { names }
    };
    let text = |section: &Section<'_>, key, example| section.require(key, example)?.text().map(|text| text.value);
    Some(match kind {
        "load" => Does::Load(names()),
        "activate" => Does::Activate(name()?),
        "check" => Does::Check(name()?),
        "program" => Does::Program(name()?),
        "compact" => Does::Compact(names()),
        "chain" => Does::Chain(name()?),
        "set" => {
            let entries = node.section()?.entries().into_iter();
            Does::Set(entries.map(|(name, node)| Some((name, super::flows::formula(&node)?))).collect::<Option<_>>()?)
        }
        "delete" => {
            let section = node.section()?;
            let (table, condition) = (text(&section, "table", "\"items\""), text(&section, "where", "\"year < 2020\""));
            section.finish();
            Does::Delete { table: table?, condition: condition? }
        }
        _ => {
            let section = node.section()?;
            let query = match section.get("table") {
                Some(table) => table.text().map(|table| crate::model::text::select_all(&table)),
                None => text(&section, "query", "\"select …\""),
            };
            let to = section
                .require("to", "\"outbox/items.csv\"")
                .and_then(|node| node.read(|path| paths.expand(path, str::to_owned)));
            section.finish();
            Does::Export { query: query?, to: to? }
        }
    })
}

impl std::fmt::Display for Does {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let listed = |names: &[String]| if names.is_empty() { "*".into() } else { names.join(", ") };
        match self {
            Self::Load(names) => write!(f, "load {}", listed(names)),
            Self::Activate(store) => write!(f, "activate {store}"),
            Self::Check(source) => write!(f, "check {source}"),
            Self::Delete { table, condition } => write!(f, "delete from {table} where {condition}"),
            Self::Set(values) => write!(
                f,
                "set {}",
                listed(&values.iter().map(|(name, sql)| format!("{name} = {sql}")).collect::<Vec<_>>())
            ),
            Self::Program(routine) => write!(f, "program {routine}"),
            Self::Export { query, to } => write!(f, "export {query} to {to}"),
            Self::Compact(tables) => write!(f, "compact {}", listed(tables)),
            Self::Chain(chain) => write!(f, "chain {chain}"),
        }
    }
}
