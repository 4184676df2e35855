//! What an operator does between runs.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Captures, Regex};

use super::Game;
use super::systems::Event;
use crate::harness::cell;

/// The rows of partitions.csv, after the scheme's name. Those by `x` are for the tables that overwrite it.
const SCHEMES: [&[&str]; 4] = [
    &["all,,,,,"],
    &["zero,a,I,EQ,0,", "more,a,E,EQ,0,"],
    &["low,b,I,LT,3,", "middle,b,I,BT,3,20", "rest,,,,,"],
    &["none,x,I,EQ,,", "odd,x,I,EQ,1,", "odd,x,I,EQ,3,", "rest,,,,,"],
];
const TABLES: [&str; 9] = ["t0", "t1", "j0", "j1", "c0", "c1", "t2", "t3", "t4"];

/// What has been changed in the tables' definitions.
#[derive(Default)]
pub struct Keeping {
    schemes: BTreeMap<&'static str, usize>,
    /// These have a further field.
    extended: BTreeSet<&'static str>,
}

impl Keeping {
    pub fn apply(&self, toml: &str) -> String {
        let table = Regex::new(r"(?m)^(\w+\.(\w+) = \{ )((?:key = .*, )?fields = \{ )").unwrap();
        let toml = table.replace_all(toml, |found: &Captures<'_>| {
            let name = &found[2];
            let scheme = self.schemes.contains_key(name).then(|| format!("partitioning = \"{name}\", "));
            let field = self.extended.contains(name).then(|| format!("more_{name} = \"integer\", "));
            format!("{}{}{}{}", &found[1], scheme.unwrap_or_default(), &found[3], field.unwrap_or_default())
        });
        // In a table that follows others a rule fills it, unless rows of one key would overwrite each other.
        let line = |line: &str| {
            let fills =
                |name: &&&str| line.contains(&format!("to = \"{name}\", rules = {{ b")) && !line.contains("sum = ");
            self.extended
                .iter()
                .find(fills)
                .map_or(line.into(), |name| line.replace("rules = { ", &format!("rules = {{ more_{name} = \"b\", ")))
        };
        toml.lines().map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn schemes(&self) -> String {
        self.schemes
            .iter()
            .flat_map(|(name, &scheme)| SCHEMES[scheme].iter().map(move |row| format!("{name},{row}\n")))
            .collect()
    }
}

impl Game {
    pub fn keep_up(&mut self) {
        let (at, table) = (self.random.usize(..2), self.random.usize(..TABLES.len()));
        match self.random.u8(..9) {
            0 | 1 => self.delete(at),
            2..=4 => self.undo(at),
            5 if self.random.bool() => _ = self.project.call("compact").exits(0),
            5 => self.lose_history("compact --retain 0"),
            6 | 7 => {
                for (at, name) in TABLES.into_iter().enumerate().filter(|(at, _)| *at == table || at % 3 == table % 3) {
                    self.keeping.schemes.insert(name, self.random.usize(..SCHEMES.len() - usize::from(at >= 4)));
                }
                self.write_project();
            }
            _ => {
                let is_added = self.keeping.extended.insert(TABLES[table]);
                if !is_added || self.random.bool() {
                    self.write_project();
                    self.run();
                    self.keeping.extended.remove(TABLES[table]);
                    self.write_project();
                    self.lose_history("migrate --yes");
                }
                self.write_project();
            }
        }
    }

    fn lose_history(&mut self, command: &str) {
        self.project.call(command).exits(0);
        self.systems.iter_mut().for_each(|system| system.past.clear());
    }

    fn delete(&mut self, at: usize) {
        let b = self.random.i64(0..8);
        let delete = |table: &String| {
            self.project.delete(table, &format!("b = {b}")).exits(0).json()["requests"][0]["id"].as_u64()
        };
        let requests = self.systems[at].tables().iter().map(delete).collect::<Option<_>>().unwrap();
        self.systems[at].delete(b, requests);
    }

    fn undo(&mut self, at: usize) {
        let older = self.random.bool();
        let requests = match self.systems[at].undo(older) {
            None => return,
            Some(Event::Deletion(requests)) => requests,
            Some(Event::Delivery(file)) => {
                let request = |load: &String| {
                    let all = self.project.call(&format!("--json deliveries list {load}")).json()["deliveries"]
                        .as_array()
                        .unwrap()
                        .clone();
                    all.iter().find(|entry| entry["load"] == **load && cell(&entry["file"]).ends_with(&file)).unwrap()["request"].as_u64()
                };
                self.systems[at].readers().iter().map(request).collect::<Option<_>>().unwrap()
            }
        };
        requests.iter().for_each(|request| _ = self.project.call(&format!("undo {request} --yes")).exits(0));
        // Rows of earlier files that were replayed since are in the stack again.
        self.run();
        self.compare();
    }

    /// Corrects and replays what waits in the error stacks. False if nothing does.
    pub fn repair(&self) -> bool {
        let stacking =
            self.systems.iter().flat_map(|system| system.tables().into_iter().filter(|table| system.stacks_in(table)));
        let exports: Vec<_> = stacking
            .map(|load| self.project.call(&format!("errors export {load}")))
            .filter(|export| export.code == 0)
            .collect();
        for export in &exports {
            self.project.write("fixed.csv", export.out.replace('?', "")).call("errors replay fixed.csv").exits(0);
        }
        !exports.is_empty()
    }
}
