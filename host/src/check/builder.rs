//! Builds the pipeline of one load, step by step, and traces what each value depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wildmatch::WildMatch;
use xxhash_rust::xxh3::xxh3_128;

use super::journals::Contract;
use super::{Checker, From, LoadPlan};
use crate::activate::{Feed, Holder, Slicing};
use crate::model::{Error, Field, FieldType, Place, RECORDMODE, Result, Table, TableKind};
use crate::project::{Conversion, Delivers, Load, Phase, StepKind, StepRow, TableObject, Transformation};
use crate::source::Naming;
use crate::sql::Engine;
use crate::transform::{Action, Converter, Pipeline, Slot, Step};

pub struct Builder<'a, 'l> {
    pub checker: &'a Checker<'a>,
    pub load: &'l Load,
    pub transformation: &'a Transformation,
    pub from: From,
    contract: Option<Contract>,
    pub target: &'a Table,
    pub pipeline: Pipeline,
    traces: Vec<Trace>,
    /// The slots that names stand for at this point: source and work fields, later the target's.
    pub visible: Vec<usize>,
    /// What each step does, hashed.
    step_hashes: Vec<u128>,
    pub reads_tables: BTreeMap<String, Table>,
    pub granted_tables: BTreeSet<String>,
    pub reads_control: BTreeSet<String>,
    pub has_packet_routine: bool,
    /// With the transformation's field routines, if it has any.
    pub own_engine: Option<Engine>,
    /// Some type is a guess, so complaints about types and formulas would mislead.
    pub doubtful: bool,
    /// A step could not be resolved, so the fields that it would add are not known.
    pub incomplete: bool,
}

/// What is known of a slot's values.
#[derive(Clone, Default)]
struct Trace {
    /// Of all that they are computed from.
    hash: u128,
    /// The step from which on they differ from run to run.
    volatile: Option<Place>,
    is_moving: bool,
    /// No step or source fills the slot.
    is_empty: bool,
}

/// A step to add.
pub struct Draft {
    pub phase: Phase,
    pub label: String,
    pub place: Place,
    pub action: Action,
    /// All that its results depend on, beside its inputs.
    pub definition: String,
    pub reads: Vec<usize>,
    pub writes: Vec<Field>,
    pub is_volatile: bool,
    pub reads_control: bool,
    pub drops_rows: bool,
}

impl Draft {
    pub fn new(phase: Phase, label: String, place: &Place, action: Action, definition: String) -> Self {
        Self {
            phase,
            label,
            place: place.clone(),
            action,
            definition,
            reads: Vec::new(),
            writes: Vec::new(),
            is_volatile: false,
            reads_control: false,
            drops_rows: false,
        }
    }
}

impl<'a, 'l> Builder<'a, 'l> {
    pub fn new(
        checker: &'a Checker<'a>,
        load: &'l Load,
        transformation: &'a Transformation,
        (from, contract): (From, Option<Contract>),
        target: &'a TableObject,
        doubtful: bool,
    ) -> Self {
        let fields = match &from {
            From::Source(source) => source.fields(),
            From::Journal(table) | From::Table(table) => {
                table.fields_and_stamps().into_iter().filter(|field| !field.is_mode()).collect()
            }
        };
        let pipeline = Pipeline {
            slots: Vec::new(),
            inputs: (0..fields.len()).collect(),
            steps: Vec::new(),
            outputs: Vec::new(),
            target_fields: target.table.fields.clone(),
            functions: Vec::new(),
        };
        let mut builder = Self {
            checker,
            load,
            transformation,
            from,
            contract,
            target: &target.table,
            pipeline,
            traces: Vec::new(),
            visible: Vec::new(),
            step_hashes: Vec::new(),
            reads_tables: BTreeMap::new(),
            granted_tables: BTreeSet::new(),
            reads_control: BTreeSet::new(),
            has_packet_routine: false,
            own_engine: None,
            doubtful: doubtful || target.doubtful,
            incomplete: false,
        };
        for field in fields.into_iter().chain([mode_field()]) {
            // A file's `01` is `01` as text, `0001` as digits, and `1` as a number.
            let reading = (field.kind.is_text() && builder.from.table().is_none()).then(|| size(field.kind));
            let trace = Trace { hash: digest(&(field.name.to_lowercase(), reading)), ..Trace::default() };
            let slot = builder.add_slot(field, trace);
            builder.show(slot);
        }
        builder
    }

    pub fn build(mut self) -> LoadPlan {
        self.add_field_routines();
        let group_by: Vec<usize> =
            self.load.group_by.iter().filter_map(|name| self.find_or_report(name, &name.place)).collect();
        self.add_customizing(Phase::Check);
        self.add_filter();
        self.add_customizing(Phase::Start);
        self.add_rules();
        self.add_customizing(Phase::End);

        let filled = |field: &Field| self.find(&field.name).filter(|&slot| !self.traces[slot].is_empty);
        self.pipeline.outputs = self.target.fields.iter().map(filled).collect();
        self.check_outputs();
        self.check_work_fields();
        self.trace_back();
        let group_by = if self.has_packet_routine { group_by } else { Vec::new() };
        let order_by = match &self.from {
            From::Table(table) if self.has_packet_routine => table.key.clone(),
            _ => Vec::new(),
        };
        let [group_by, order_by] = self.narrow_inputs([group_by, order_by]);
        let extent = self.contract.iter().fold(self.load.extent.clone(), |own, contract| own.or(&contract.extent));

        let hash = |slot: &Option<usize>| slot.map(|slot| self.traces[slot].hash);
        let outputs: BTreeMap<_, _> = self
            .target
            .fields
            .iter()
            .zip(&self.pipeline.outputs)
            .map(|(field, slot)| (field.name.to_lowercase(), hash(slot)))
            .collect();
        let key: Vec<_> = outputs
            .iter()
            .filter(|(name, _)| self.target.position(name).is_some_and(|at| self.target.key.contains(&at)))
            .collect();
        let packets = self
            .has_packet_routine
            .then(|| (self.load.packet_size, self.load.group_by.iter().map(|name| &name.value).collect::<Vec<_>>()));
        // A row that waits because it fits no partition must be tried again under another scheme.
        let stacks =
            (self.retracts() && self.load.max_errors.is_some()).then(|| format!("{:?}", self.target.keeping.scheme));
        let slices = (extent.per(), extent.window.as_deref());
        // A wider type in a table changes what rules make of rows that have not changed.
        let inputs = self.pipeline.fields(self.pipeline.inputs.iter().copied().filter(|_| self.retracts()));
        let inputs: BTreeMap<_, _> = inputs.iter().map(|field| (field.name.to_lowercase(), size(field.kind))).collect();
        let written: Vec<_> = outputs.iter().filter(|(_, hash)| hash.is_some()).collect();
        let definition = digest(&(self.from.name(), &self.step_hashes, written, packets, slices, inputs, stacks));
        let definition = format!("{definition:032x}");
        let fields = 0..self.target.fields.len();
        let writes: Vec<bool> =
            fields.clone().map(|at| self.pipeline.outputs[at].is_some() && !self.target.key.contains(&at)).collect();
        let aggregates = self.target.kind == TableKind::Cube
            || fields.clone().any(|at| writes[at] && self.target.aggregates[at].is_some());
        let is_volatile =
            |&at: &usize| self.pipeline.outputs[at].is_some_and(|slot| self.traces[slot].volatile.is_some());
        let holder = Holder {
            load: self.load.name.clone(),
            writes,
            aggregates,
            feed: self.feed(),
            definition: definition.clone(),
        };
        LoadPlan {
            name: self.load.name.clone(),
            place: self.load.place.clone(),
            transformation: self.transformation.name.clone(),
            target: self.target.clone(),
            is_full: self.load.is_full,
            dropped_key: None,
            dropped_slice: None,
            max_errors: self.load.max_errors,
            stacked_key: None,
            partitioner: None,
            holder,
            packet_size: self.load.packet_size,
            group_by,
            order_by,
            delivers: self.contract.map(|contract| contract.delivers),
            extent,
            slicing: Slicing::default(),
            is_scoped: false,
            naming: Naming::default(),
            negated: Vec::new(),
            volatile: fields.filter(is_volatile).collect(),
            // What a full load has left is not what the changes since then would apply to.
            definition: definition + if self.load.is_full { " full" } else { "" },
            key_definition: format!("{:032x}", digest(&key)),
            reads_tables: self.reads_tables,
            granted_tables: self.granted_tables,
            reads_control: self.reads_control,
            has_packet_routine: self.has_packet_routine,
            is_whole: !self.incomplete,
            from: self.from,
            pipeline: self.pipeline,
        }
    }

    fn feed(&self) -> Feed {
        match self.contract.as_ref().map(|contract| contract.delivers) {
            _ if self.load.is_full => Feed::Full,
            None => Feed::Changes,
            Some(Delivers::AfterImages | Delivers::Additive) => Feed::AfterImages,
            Some(Delivers::BeforeAfterImages) => Feed::BeforeAfterImages,
            Some(Delivers::Snapshot | Delivers::Window) => {
                Feed::Snapshots { filtered: self.pipeline.steps.iter().any(|step| step.phase == Phase::Filter) }
            }
        }
    }

    /// Whether the load takes back what a row once brought by computing that again.
    pub fn retracts(&self) -> bool {
        self.feed() == Feed::Changes
    }

    /// The active rows of a phase that concern this load.
    pub fn rows(&self, phase: Phase) -> Vec<&'a StepRow> {
        let concerns = |row: &&StepRow| match phase {
            Phase::Check => matches!(&self.from, From::Source(source) if row.concerns(&source.name)),
            _ => row.concerns(&self.transformation.name) || (phase == Phase::Filter && row.concerns(&self.load.name)),
        };
        self.checker.project.steps.iter().filter(|row| row.phase == phase).filter(concerns).collect()
    }

    pub fn add_customizing(&mut self, phase: Phase) {
        for row in self.rows(phase) {
            match &row.kind {
                StepKind::Conversion(conversion) => self.add_conversion(row, conversion),
                StepKind::Lookup(lookup) => self.add_lookup(row, lookup),
                StepKind::Routine(routine) => self.add_routine(row, routine),
            }
        }
    }

    fn add_conversion(&mut self, row: &'a StepRow, conversion: &Conversion) {
        let (pattern, any_field) = (WildMatch::new_case_insensitive(&conversion.field), conversion.field.contains('*'));
        // A row that names both its transformation and its field must apply; a wildcard takes what it can.
        let must_apply = !any_field && !row.object.contains('*');
        let is_meant = |field: &Field| pattern.matches(&field.name) && !(any_field && field.is_mode());
        let slots: Vec<usize> = self.visible.iter().copied().filter(|&slot| is_meant(self.field(slot))).collect();
        if must_apply {
            self.checker.used.borrow_mut().insert(&row.place);
            self.find_or_report(&conversion.field, &row.place);
        }
        for slot in slots.into_iter().filter(|_| Converter::check(conversion).is_ok()) {
            let field = self.field(slot).clone();
            let converter = match Converter::new(conversion, &field) {
                Ok(Ok(converter)) if self.traces[slot].is_empty && (any_field || !converter.fills()) => {
                    if must_apply && !self.incomplete {
                        self.error(
                            Error::invalid(format!("nothing fills `{}` before this step", field.name)),
                            &row.place,
                        );
                    }
                    continue;
                }
                Ok(Ok(converter)) => Ok(converter),
                Ok(Err(_)) if any_field => continue,
                Ok(Err(why)) => Err(Error::invalid(why)),
                Err(error) => Err(error),
            };
            self.checker.used.borrow_mut().insert(&row.place);
            let Some(converter) = self.typed(converter, &row.place) else { continue };
            let (label, definition) =
                (format!("{} {}", conversion.action.to_lowercase(), field.name), converter.definition(conversion));
            let (hash, changes) = (self.traces[slot].hash, converter.changes_values());
            let draft = Draft::new(row.phase, label, &row.place, Action::Conversion(converter), definition);
            let written = self.add(Draft { reads: vec![slot], writes: vec![field], ..draft })[0];
            if !changes {
                self.traces[written].hash = hash;
            }
            self.show(written);
        }
    }

    /// Adds a step, and returns the slots that it writes. They are not yet [shown](Self::show).
    pub fn add(&mut self, draft: Draft) -> Vec<usize> {
        let Draft { phase, label, place, action, definition, reads, writes, is_volatile, reads_control, drops_rows } =
            draft;
        let is_moving = is_volatile || reads_control || reads.iter().any(|&slot| self.traces[slot].is_moving);
        let hash = digest(&(definition, reads.iter().map(|&slot| self.traces[slot].hash).collect::<Vec<_>>()));
        let volatile =
            reads.iter().find_map(|&slot| self.traces[slot].volatile.clone()).or(is_volatile.then(|| place.clone()));
        if let Some(source) = volatile.as_ref().filter(|_| drops_rows || writes.iter().any(Field::is_mode)) {
            self.refuse_volatile(source, "which rows are loaded");
        }
        let mut written = Vec::new();
        for (position, field) in writes.into_iter().enumerate() {
            let before = self.find(&field.name).filter(|&slot| *self.field(slot) == field);
            let is_same_value = matches!(action, Action::Map)
                && matches!((self.field(reads[0]).kind, field.kind), (FieldType::Text(_), FieldType::Text(_)));
            let hash =
                if is_same_value { self.traces[reads[0]].hash } else { digest(&(hash, position, size(field.kind))) };
            written.push((
                self.add_slot(field, Trace { hash, volatile: volatile.clone(), is_moving, is_empty: false }),
                before,
            ));
        }
        if !matches!(action, Action::Map) {
            self.step_hashes.push(hash);
        }
        self.pipeline.steps.push(Step {
            phase,
            label,
            place,
            reads,
            writes: written.clone(),
            action,
            drops_rows,
            is_moving,
        });
        written.into_iter().map(|(slot, _)| slot).collect()
    }

    fn add_slot(&mut self, field: Field, trace: Trace) -> usize {
        let field = if field.is_named(RECORDMODE) { mode_field() } else { field };
        self.pipeline.slots.push(Slot { field, feeds_key: false });
        self.traces.push(trace);
        self.traces.len() - 1
    }

    /// A slot for a field of the target that nothing has filled.
    pub fn add_empty(&mut self, field: Field) -> usize {
        self.add_slot(field, Trace { is_empty: true, ..Trace::default() })
    }

    /// Makes a slot's name stand for it from here on.
    pub fn show(&mut self, slot: usize) {
        match self.visible.iter().position(|&other| self.field(other).is_named(&self.field(slot).name)) {
            Some(position) => self.visible[position] = slot,
            None => self.visible.push(slot),
        }
    }

    pub fn field(&self, slot: usize) -> &Field {
        &self.pipeline.slots[slot].field
    }

    pub fn visible_fields(&self) -> Vec<Field> {
        self.pipeline.fields(self.visible.iter().copied())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.visible.iter().copied().find(|&slot| self.field(slot).is_named(name))
    }

    pub fn find_or_report(&self, name: &str, place: &Place) -> Option<usize> {
        let slot = self.find(name);
        if slot.is_none() && !self.incomplete {
            self.error(Error::unknown("field", name, self.visible_fields().iter().map(|field| &field.name)), place);
        }
        slot
    }

    /// The field that a step of `phase` writes under `name`. In the start phase a new one is a work field.
    pub fn writable(&self, phase: Phase, name: &str, kind: FieldType, place: &Place) -> Option<Field> {
        match self.find(name) {
            None if phase == Phase::Start => Some(Field::new(name, kind)),
            _ => self.find_or_report(name, place).map(|slot| self.field(slot).clone()),
        }
    }

    pub fn engine(&self) -> &Engine {
        self.own_engine
            .as_ref()
            .unwrap_or_else(|| self.checker.engine.get_or_init(|| self.checker.environment.engine(Vec::new())))
    }

    pub fn error(&self, error: Error, place: &Place) {
        self.checker.problems.error(error.within(format!("in `{}`", self.transformation.name)), place);
    }

    /// The value, or `None` with the error noted unless it may only follow from another one.
    pub fn typed<T>(&self, result: Result<T>, place: &Place) -> Option<T> {
        let report = |error: Error| {
            let is_about_names = error.message.contains("there is no");
            if !self.incomplete && (is_about_names || !self.doubtful) {
                self.error(error, place);
            }
        };
        result.map_err(report).ok()
    }

    fn refuse_volatile(&self, source: &Place, decides: &str) {
        if self.retracts() {
            let error = Error::invalid(format!("this gives other values on each run, and decides {decides}"))
                .note("a delta load could then not take back what it loaded earlier")
                .help("compute the value on the way into the store, or make this a full load");
            self.error(error, source);
        }
    }

    fn check_outputs(&self) {
        for (position, (field, slot)) in self.target.fields.iter().zip(&self.pipeline.outputs).enumerate() {
            let (is_key, is_cube) = (self.target.key.contains(&position), self.target.kind == TableKind::Cube);
            let is_aggregated = self.target.aggregates[position].is_some();
            match slot.map(|slot| &self.traces[slot].volatile) {
                Some(Some(source)) if is_key || is_aggregated => {
                    self.refuse_volatile(source, &format!("`{}`", field.name))
                }
                None if is_key && !self.incomplete => {
                    let message = format!(
                        "in `{}`: nothing fills `{}`, a key field of `{}`",
                        self.transformation.name, field.name, self.target.name
                    );
                    let error =
                        Error::invalid(message).help("add a rule for it; the rule \"null\" leaves it empty on purpose");
                    let report =
                        if is_cube { crate::project::Problems::warning } else { crate::project::Problems::error };
                    report(self.checker.problems, error, &self.transformation.place);
                }
                _ => {}
            }
        }
    }

    /// A misspelt name in a start step makes a work field, where it was to change a field of the source.
    fn check_work_fields(&self) {
        let Pipeline { steps, outputs, .. } = &self.pipeline;
        let used: BTreeSet<_> = steps.iter().flat_map(|step| &step.reads).chain(outputs.iter().flatten()).collect();
        for step in steps.iter().filter(|step| step.phase == Phase::Start && !step.drops_rows && !self.incomplete) {
            let is_named = |row: &StepRow| row.place == step.place && !row.object.contains('*');
            if let Some(&(slot, _)) = step.writes.first()
                && step.writes.iter().all(|(slot, before)| before.is_none() && !used.contains(slot))
                && self.rows(Phase::Start).into_iter().any(is_named)
                && !self.checker.problems.has_errors()
            {
                let message = format!(
                    "in `{}`: nothing reads the work field `{}`",
                    self.transformation.name,
                    self.field(slot).name
                );
                self.checker.problems.warning(Error::invalid(message), &step.place);
            }
        }
    }

    /// Marks the slots that the key is computed from, and the text columns that are read as numbers or dates.
    fn trace_back(&mut self) {
        let Pipeline { slots, steps, outputs, .. } = &mut self.pipeline;
        self.target.key.iter().filter_map(|&at| outputs[at]).for_each(|slot| slots[slot].feeds_key = true);
        let mut read_as: Vec<Option<FieldType>> = vec![None; slots.len()];
        for step in steps.iter().rev() {
            if step.writes.iter().any(|&(slot, _)| slots[slot].feeds_key) {
                step.reads.iter().for_each(|&slot| slots[slot].feeds_key = true);
            }
            let kind = match (&step.action, step.writes.first()) {
                (Action::Map, Some(&(slot, _))) if !slots[slot].field.kind.is_text() => Some(slots[slot].field.kind),
                (Action::Map, Some(&(slot, _))) => read_as[slot],
                (Action::Conversion(converter), Some(&(slot, _))) => converter.reads_as().or(read_as[slot]),
                _ => continue,
            };
            read_as[step.reads[0]] = read_as[step.reads[0]].or(kind);
        }
        if let From::Source(source) = &mut self.from {
            for (column, kind) in Arc::make_mut(source).columns.iter_mut().zip(read_as) {
                column.read_later_as = kind.filter(|_| column.field.kind.is_text());
            }
        }
    }

    /// Of a table, only the fields in use are read. Returns the positions of the slots of `also` among the inputs.
    fn narrow_inputs(&mut self, also: [Vec<usize>; 2]) -> [Vec<usize>; 2] {
        let Pipeline { inputs, steps, outputs, .. } = &mut self.pipeline;
        let used: BTreeSet<usize> = steps
            .iter()
            .flat_map(|step| &step.reads)
            .chain(outputs.iter().flatten())
            .chain(also.iter().flatten())
            .copied()
            .collect();
        if self.from.table().is_some() {
            inputs.retain(|slot| used.contains(slot));
        }
        also.map(|slots| slots.iter().filter_map(|slot| inputs.iter().position(|input| input == slot)).collect())
    }
}

/// Only these sizes can change a value; the others can only make it fail.
pub fn size(kind: FieldType) -> String {
    match kind {
        FieldType::Decimal(_, scale) => format!("decimal {scale}"),
        FieldType::Text(_) => "text".into(),
        other => other.to_string(),
    }
}

fn mode_field() -> Field {
    Field::new(RECORDMODE, FieldType::Text(None))
}

/// These hashes are stored, and JSON, unlike `Hash`, is the same from one version of Rust to the next.
fn digest(value: &impl serde::Serialize) -> u128 {
    xxh3_128(&serde_json::to_vec(value).unwrap_or_default())
}
