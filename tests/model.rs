//! The rules of loading, written as plainly as possible, for the property test to compare against.

use std::collections::{BTreeMap, BTreeSet};

pub type Key = (Option<u8>, u8);

/// The loads into the store `items`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    /// A snapshot of `group` and `amount`.
    Snapshot,
    /// After images of `amount` alone.
    Fix,
    /// A snapshot of `note`.
    Notes,
}

pub const GROUP: usize = 0;
pub const AMOUNT: usize = 1;
pub const NOTE: usize = 2;

pub type Values = [Option<i64>; 3];

impl Load {
    pub fn writes(self) -> &'static [usize] {
        match self {
            Self::Snapshot => &[GROUP, AMOUNT],
            Self::Fix => &[AMOUNT],
            Self::Notes => &[NOTE],
        }
    }

    fn shares_fields(self, other: Self) -> bool {
        self.writes().iter().any(|field| other.writes().contains(field))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub key: Key,
    pub values: Values,
    pub is_deletion: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Held,
    Failed,
}

#[derive(Default, Clone)]
pub struct Model {
    items: BTreeMap<Key, (Values, BTreeSet<Load>)>,
    /// The looked-up store: a region for each group.
    pub regions: BTreeMap<i64, i64>,
    /// What the rule into the cube multiplies by.
    pub factor: i64,
}

impl Model {
    pub fn with_factor(factor: i64) -> Self {
        Self { factor, ..Self::default() }
    }

    /// What a request would come to, and the state after it if it is let through.
    pub fn deliver(&self, load: Load, rows: &[Row]) -> (Verdict, Self) {
        let (mut after, keys) = (self.clone(), rows.iter().map(|row| row.key).collect::<BTreeSet<_>>());
        if load != Load::Fix && keys.len() < rows.len() {
            return (Verdict::Failed, after);
        }
        for row in rows {
            if row.is_deletion {
                after.withdraw(row.key, |holder| holder.shares_fields(load));
            } else {
                let (values, holders) = after.items.entry(row.key).or_default();
                load.writes().iter().for_each(|&field| values[field] = row.values[field]);
                holders.insert(load);
            }
        }
        if load == Load::Fix {
            return (Verdict::Ok, after);
        }
        let speaks_for = |holder: Load| holder == load || (holder == Load::Fix && holder.shares_fields(load));
        let scope: Vec<Key> = self
            .items
            .iter()
            .filter(|(_, (_, holders))| holders.iter().copied().any(speaks_for))
            .map(|(key, _)| *key)
            .collect();
        let leaving: Vec<Key> = scope.iter().copied().filter(|key| !keys.contains(key)).collect();
        leaving.iter().for_each(|&key| after.withdraw(key, speaks_for));
        let is_held = rows.is_empty()
            || leaving.len() * 2 > scope.len()
            || (leaving.len() * 10 > scope.len() && leaving.len() > 10);
        (if is_held { Verdict::Held } else { Verdict::Ok }, after)
    }

    fn withdraw(&mut self, key: Key, ends: impl Fn(Load) -> bool) {
        let Some((values, holders)) = self.items.get_mut(&key) else { return };
        holders.retain(|&holder| !ends(holder));
        for (field, value) in values.iter_mut().enumerate() {
            *value = value.filter(|_| holders.iter().any(|holder| holder.writes().contains(&field)));
        }
        if holders.is_empty() {
            self.items.remove(&key);
        }
    }

    /// Every table, as rows of two key parts and three values.
    pub fn tables(&self) -> BTreeMap<&'static str, Table> {
        let items: Table =
            self.items.iter().map(|(&(a, b), (values, _))| ([a.map(i64::from), Some(b.into())], *values)).collect();
        let (mut large, mut totals) = (Table::new(), Table::new());
        for (key, values) in &items {
            let region = values[GROUP].and_then(|group| self.regions.get(&group).copied());
            if let Some(amount) = values[AMOUNT].filter(|&amount| amount > 0) {
                large.insert(
                    [Some(key[0].unwrap_or(9) * 100 + key[1].unwrap()), values[GROUP]],
                    [region, Some(amount * amount), None],
                );
            }
            // Two loads feed the cube: one from `items` itself, and one from `large`.
            let mut add =
                |key, field: usize, value: i64| *totals.entry(key).or_default()[field].get_or_insert(0) += value;
            add([region, key[0]], 0, 1);
            add([region, key[0]], 2, values[NOTE].unwrap_or(0));
            add([region, key[0]], 1, values[AMOUNT].unwrap_or(0) * self.factor);
            if let Some(amount) = values[AMOUNT].filter(|&amount| amount > 0) {
                add([region, values[GROUP]], 0, 1);
                add([region, values[GROUP]], 1, 0);
                add([region, values[GROUP]], 2, amount * amount);
            }
        }
        BTreeMap::from([("items", items), ("large", large), ("totals", totals)])
    }
}

pub type Table = BTreeMap<[Option<i64>; 2], Values>;

/// The images that take a table from `old` to `new`, with the `measures` negated in `X` and `R`.
pub fn change_log(old: &Table, new: &Table, measures: &[usize]) -> Vec<(&'static str, [Option<i64>; 2], Values)> {
    let negated = |values: &Values| {
        std::array::from_fn(|field| values[field].map(|value| if measures.contains(&field) { -value } else { value }))
    };
    let images = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().flat_map(|&key| {
        match (old.get(&key), new.get(&key)) {
            (None, Some(new)) => vec![("N", key, *new)],
            (Some(old), None) => vec![("R", key, negated(old))],
            (Some(old), Some(new)) if old != new => vec![("X", key, negated(old)), ("", key, *new)],
            _ => Vec::new(),
        }
    });
    images.collect()
}
