//! Lays the data flow out from left to right.

use std::collections::HashMap;

use serde::Serialize;

use super::overview::{LoadStatus, Overview};
use crate::check::Plan;
use crate::model::text::{counted, shortened};
use crate::warehouse::Status;

const NODE: (f64, f64) = (190.0, 48.0);
const GAP: (f64, f64) = (90.0, 22.0);
/// Leaves room for the arrows that lead back.
const MARGIN: f64 = 26.0;

#[derive(Serialize)]
pub struct Graph {
    size: (f64, f64),
    node_size: (f64, f64),
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    label: String,
    detail: String,
    state: State,
    at: (f64, f64),
}

#[derive(Serialize)]
struct Edge {
    title: String,
    state: State,
    is_lookup: bool,
    path: String,
}

/// From good to bad.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Idle,
    Ok,
    Pending,
    Held,
    Failed,
}

impl State {
    pub fn of(load: &LoadStatus<'_>) -> Self {
        // A failure is over once nothing is left to load.
        let last = load.last_status.filter(|status| {
            load.pending.is_some() || load.mode == "full" || !matches!(status, Status::Failed | Status::Held)
        });
        match last {
            Some(Status::Failed) => Self::Failed,
            Some(Status::Held) => Self::Held,
            _ if load.errors > 0 || !load.problems.is_empty() => Self::Held,
            Some(Status::Queued) => Self::Pending,
            _ if load.pending.is_some() => Self::Pending,
            _ if load.last_status.is_some() => Self::Ok,
            _ => Self::Idle,
        }
    }
}

/// A source or table, or a place that is kept free for an arrow.
struct Slot {
    column: usize,
    /// The slots that lead to it from the column before.
    before: Vec<usize>,
    row: f64,
}

impl Graph {
    pub fn of(plan: &Plan, overview: &Overview<'_>) -> Self {
        let mut sources: Vec<&str> = plan.sources.iter().map(|source| source.name.as_str()).collect();
        sources.sort_by_key(|name| (plan.loads.iter().position(|load| load.from.name() == *name), *name));
        let names: Vec<&str> = sources.iter().copied().chain(overview.tables.iter().map(|table| table.name)).collect();
        let numbers: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let mut arrows = Vec::new();
        for (load, status) in plan.loads.iter().zip(&overview.loads) {
            let read = load.reads_tables.keys().map(|name| (name.as_str(), true)).chain([(load.from.name(), false)]);
            arrows.extend(read.map(|(from, is_lookup)| (numbers[from], numbers[status.target], is_lookup, status)));
        }

        // Loads are in the order in which they run, so only an arrow that leads back finds its start not yet placed.
        let mut slots: Vec<Slot> = names.iter().map(|_| Slot { column: 0, before: Vec::new(), row: 0.0 }).collect();
        for &(from, to, ..) in arrows.iter().filter(|(from, to, ..)| from != to) {
            slots[to].column = slots[to].column.max(slots[from].column + 1);
        }
        let ways: Vec<Vec<usize>> = arrows.iter().map(|&(from, to, ..)| way(&mut slots, from, to)).collect();
        place(&mut slots);

        let at = |slot: usize| {
            (MARGIN + slots[slot].column as f64 * (NODE.0 + GAP.0), MARGIN + slots[slot].row * (NODE.1 + GAP.1))
        };
        let node = |(slot, name): (usize, &&str)| {
            let table = slot.checked_sub(sources.len()).map(|table| &overview.tables[table]);
            let own =
                overview.loads.iter().filter(|load| *name == if table.is_some() { load.target } else { load.from });
            let detail =
                table.map_or("source".into(), |table| format!("{}, {}", table.kind, counted(table.rows, "row")));
            Node {
                name: name.to_string(),
                label: shortened(name, 21),
                detail,
                state: own.map(State::of).max().unwrap_or(State::Idle),
                at: at(slot),
            }
        };
        let edge = |(&(.., is_lookup, load), way): (&(_, _, bool, &LoadStatus<'_>), &Vec<usize>)| Edge {
            title: [load.name.to_owned() + if is_lookup { " looks up here" } else { "" }]
                .into_iter()
                .chain(load.remarks())
                .collect::<Vec<_>>()
                .join(": "),
            state: if is_lookup { State::Idle } else { State::of(load) },
            is_lookup,
            path: path(&way.iter().map(|&slot| at(slot)).collect::<Vec<_>>()),
        };
        let (right, bottom) = (0..slots.len()).map(at).fold((0.0, 0.0), |(x, y), at| (at.0.max(x), at.1.max(y)));
        Self {
            size: (right + NODE.0 + MARGIN, bottom + NODE.1 + MARGIN),
            node_size: NODE,
            nodes: names.iter().enumerate().map(node).collect(),
            edges: arrows.iter().zip(&ways).map(edge).collect(),
        }
    }
}

/// The slots that an arrow passes, with a new one for each column between its ends.
fn way(slots: &mut Vec<Slot>, from: usize, to: usize) -> Vec<usize> {
    let mut way = vec![from];
    for column in slots[from].column + 1..slots[to].column {
        slots.push(Slot { column, before: way[way.len() - 1..].to_vec(), row: 0.0 });
        way.push(slots.len() - 1);
    }
    if slots[from].column < slots[to].column {
        slots[to].before.extend(way.last());
    }
    way.push(to);
    way
}

/// Puts each slot as near as there is room to the middle of those that lead to it.
fn place(slots: &mut [Slot]) {
    for column in 0..=slots.iter().map(|slot| slot.column).max().unwrap_or(0) {
        let middle = |slot: &Slot| {
            slot.before.iter().map(|&other| slots[other].row).sum::<f64>() / slot.before.len().max(1) as f64
        };
        let mut wishes: Vec<(usize, f64)> =
            slots.iter().map(middle).enumerate().filter(|(at, _)| slots[*at].column == column).collect();
        wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
        wishes.into_iter().fold(0.0, |free: f64, (slot, wish)| {
            slots[slot].row = wish.max(free);
            slots[slot].row + 1.0
        });
    }
}

/// `corners` has the upper left one of each slot on the way.
fn path(corners: &[(f64, f64)]) -> String {
    let ((x, y), (last_x, last_y)) = (corners[0], corners[corners.len() - 1]);
    if last_x <= x {
        let (start, end, top) = (x + NODE.0 * 0.7, last_x + NODE.0 * 0.3, y.min(last_y) - MARGIN);
        return format!("M{start} {y}C{start} {top} {end} {top} {end} {last_y}");
    }
    let curve = |pair: &[(f64, f64)]| {
        let (start, end, (from, to)) =
            (pair[0].0 + NODE.0, pair[1].0, (pair[0].1 + NODE.1 / 2.0, pair[1].1 + NODE.1 / 2.0));
        format!("L{start} {from}C{0} {from} {0} {to} {end} {to}", (start + end) / 2.0)
    };
    corners.windows(2).map(curve).collect::<String>().replacen('L', "M", 1)
}
