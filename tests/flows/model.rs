//! Random tables that follow other tables, and what computing them afresh gives.

use std::collections::BTreeMap;

use fastrand::Rng;

/// Every table has the key `a`, `b` and the fields `x`, `y`.
pub type Rows = BTreeMap<[i64; 2], [Option<i64>; 2]>;
pub type Regions = BTreeMap<i64, i64>;
pub const FIELDS: &str = r#"fields = { a = "integer", b = "integer", x = "integer", y = "integer" }"#;

#[derive(Clone, Copy)]
pub struct Row {
    pub a: i64,
    pub b: i64,
    pub x: Option<i64>,
    pub y: Option<i64>,
    pub region: Option<i64>,
}

impl Row {
    pub fn new((&[a, b], &[x, y]): (&[i64; 2], &[Option<i64>; 2])) -> Self {
        Self { a, b, x, y, region: None }
    }
}

/// The same in SQL and in Rust.
pub type Rule<T> = (&'static str, fn(Row) -> T);

pub const FILTERS: [Rule<bool>; 4] = [
    ("a >= 0", |_| true),
    ("b % 3 <> 1", |row| row.b % 3 != 1),
    ("y > 0", |row| row.y > Some(0)),
    ("x is null or x <> 1", |row| row.x != Some(1)),
];

/// The first three keep rows apart, and the others are coarser.
const KEYS: [Rule<i64>; 6] = [
    ("b", |row| row.b),
    ("b * 10 + coalesce(abs(x) % 9, 9)", |row| row.b * 10 + row.x.map_or(9, |x| x.abs() % 9)),
    ("b * 10 + coalesce(region, 9)", |row| row.b * 10 + row.region.unwrap_or(9)),
    ("b % 2", |row| row.b % 2),
    ("coalesce(region, 9)", |row| row.region.unwrap_or(9)),
    ("coalesce(abs(x), 9)", |row| row.x.map_or(9, i64::abs)),
];

const VALUES: [Rule<Option<i64>>; 7] = [
    ("x", |row| row.x),
    ("y", |row| row.y),
    ("1", |_| Some(1)),
    ("region", |row| row.region),
    ("y * y % 7", |row| Some(row.y? * row.y? % 7)),
    ("y * region", |row| Some(row.y? * row.region?)),
    ("case when y > 1 then x else -1 end", |row| if row.y > Some(1) { row.x } else { Some(-1) }),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Store,
    /// One transformation's two loads share the rows by a value that changes.
    SplitStore,
    /// One load writes `x`, and another `y`.
    JoinedStore,
    /// These two sum `y`, and keep the named extreme of `x`.
    SummingStore(&'static str),
    Cube(&'static str),
}

struct Load {
    from: usize,
    filter: Rule<bool>,
    key: Rule<i64>,
    values: [Rule<Option<i64>>; 2],
    skips_misses: bool,
}

pub struct Derived {
    table: usize,
    kind: Kind,
    loads: Vec<Load>,
}

impl Load {
    fn draw(from: usize, kind: Kind, random: &mut Rng) -> Self {
        let keys = if matches!(kind, Kind::SummingStore(_) | Kind::Cube(_)) { &KEYS[..] } else { &KEYS[..3] };
        Self {
            from,
            filter: FILTERS[if kind == Kind::SplitStore { 0 } else { random.usize(..FILTERS.len()) }],
            key: keys[random.usize(..keys.len())],
            values: [(); 2].map(|()| VALUES[random.usize(..VALUES.len())]),
            skips_misses: random.u8(..4) == 0,
        }
    }
}

impl Derived {
    pub fn draw(table: usize, random: &mut Rng) -> Self {
        let extreme = ["min", "max"][random.usize(..2)];
        let kinds = [
            Kind::Store,
            Kind::SplitStore,
            Kind::JoinedStore,
            Kind::SummingStore(extreme),
            Kind::Cube(extreme),
            Kind::Cube("sum"),
        ];
        let kind = kinds[random.usize(..kinds.len())];
        let count = match kind {
            Kind::Store | Kind::SplitStore => 1,
            Kind::JoinedStore => 2,
            Kind::SummingStore(_) | Kind::Cube(_) => random.usize(1..3),
        };
        Self { table, kind, loads: (0..count).map(|_| Load::draw(random.usize(..table), kind, random)).collect() }
    }

    pub fn change_rules(&mut self, random: &mut Rng) {
        let at = random.usize(..self.loads.len());
        self.loads[at] = Load::draw(self.loads[at].from, self.kind, random);
    }

    fn writes(&self, load: usize, field: usize) -> bool {
        self.kind != Kind::JoinedStore || load == field
    }

    pub fn toml(&self) -> String {
        let table = self.table;
        let (object, of_table, of_load) = match self.kind {
            Kind::Cube("sum") => ("cube", String::new(), String::new()),
            Kind::Cube(extreme) => ("cube", format!(", {extreme} = [\"x\"]"), String::new()),
            Kind::SummingStore(extreme) => ("store", String::new(), format!(", sum = [\"y\"], {extreme} = [\"x\"]")),
            _ => ("store", String::new(), String::new()),
        };
        // In a joined store the fields have other names, so that a load writes only the one that it has a rule for.
        let names = if self.kind == Kind::JoinedStore { ["p", "q"] } else { ["x", "y"] };
        let fields = FIELDS.replace("x =", &format!("{} =", names[0])).replace("y =", &format!("{} =", names[1]));
        let to = if self.kind == Kind::JoinedStore { format!("joined{table}") } else { format!("t{table}") };
        let mut toml = format!("{object}.{to} = {{ key = [\"a\", \"b\"], {fields}{of_table} }}\n");
        for (at, load) in self.loads.iter().enumerate() {
            let written = (0..2).filter(|&field| self.writes(at, field));
            let rules: String =
                written.map(|field| format!(", {} = \"{}\"", names[field], load.values[field].0)).collect();
            let (name, from, key) = (format!("l{table}_{at}"), load.from, load.key.0);
            toml += &format!(
                "transformation.{name} = {{ from = \"t{from}\", to = \"{to}\", rules = {{ b = \"{key}\"{rules} }}{of_load} }}\n"
            );
            let filters =
                if self.kind == Kind::SplitStore { &["y > 0", "y <= 0 or y is null"][..] } else { &[load.filter.0] };
            for (part, filter) in filters.iter().enumerate() {
                toml += &format!(
                    "load.{name}_{part} = {{ transformation = \"{name}\", packet_size = SIZE, filter.where = \"{filter}\" }}\n"
                );
            }
        }
        if self.kind == Kind::JoinedStore {
            toml += &format!("store.t{table} = {{ key = [\"a\", \"b\"], {FIELDS} }}\n");
            toml += &format!(
                "transformation.copy{table} = {{ from = \"{to}\", to = \"t{table}\", rules = {{ x = \"p\", y = \"q\" }} }}\n"
            );
        }
        toml
    }

    pub fn lookups(&self) -> String {
        let row = |(at, load): (usize, &Load)| {
            format!(
                "l{}_{at},start,1,regions,x = row.x,region,{},X\n",
                self.table,
                if load.skips_misses { "skip" } else { "null" }
            )
        };
        self.loads.iter().enumerate().map(row).collect()
    }

    pub fn compute(&self, tables: &[Rows], regions: &Regions) -> Rows {
        let mut rows = Rows::new();
        for (at, load) in self.loads.iter().enumerate() {
            for row in tables[load.from].iter().map(Row::new).filter(|&row| load.filter.1(row)) {
                let row = Row { region: row.x.and_then(|x| regions.get(&x).copied()), ..row };
                if load.skips_misses && row.region.is_none() {
                    continue;
                }
                let stored = rows.entry([row.a, load.key.1(row)]).or_default();
                for field in (0..2).filter(|&field| self.writes(at, field)) {
                    let both = stored[field].into_iter().chain(load.values[field].1(row));
                    stored[field] = match self.kind {
                        Kind::SummingStore("min") | Kind::Cube("min") if field == 0 => both.min(),
                        Kind::SummingStore("max") | Kind::Cube("max") if field == 0 => both.max(),
                        Kind::SummingStore(_) | Kind::Cube(_) => Some(both.sum()),
                        _ => load.values[field].1(row),
                    };
                }
            }
        }
        rows
    }
}
