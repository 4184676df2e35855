//! Adds a load's filter, and the rules and mappings that lead from source fields to target fields.

use super::builder::{Builder, Draft};
use crate::formats::{RangeTable, can_fit};
use crate::model::range::Range;
use crate::model::{Error, Field, Place, RECORDMODE, Result, text};
use crate::project::{At, Phase, StepKind};
use crate::sql::{self, Formula};
use crate::transform::{Action, compile_condition, compile_rule};

impl Builder<'_, '_> {
    pub fn add_filter(&mut self) {
        let (filter, fields) = (&self.load.filter, self.visible_fields());
        if let Some(condition) = &filter.condition {
            // Each part is a step of its own, so that a deletion can pass just those outside the key.
            let parts = self.typed(sql::conjuncts(condition).map_err(Error::from), &condition.place);
            for part in parts.unwrap_or_default() {
                let Some(formula) = self.typed(compile_condition(self.engine(), &part, &fields), &condition.place)
                else {
                    continue;
                };
                let draft = Draft::new(
                    Phase::Filter,
                    text::shortened(&part, 60),
                    &condition.place,
                    Action::Condition(part.clone()),
                    part,
                );
                let draft = self.with_formulas(Draft { drops_rows: true, ..draft }, &[&formula]);
                self.add(draft);
            }
        }
        let is_sound = |range: &&At<Range>| {
            self.typed(RangeTable::new(std::slice::from_ref(range), &fields), &range.place).is_some()
        };
        let ranges: Vec<Range> = filter.ranges.iter().filter(is_sound).map(|range| range.value.clone()).collect();
        if let (Some(first), Ok(table)) = (filter.ranges.first(), RangeTable::new(&ranges, &fields)) {
            let reads: Vec<usize> = table.reads().map(|position| self.visible[position]).collect();
            let label = format!(
                "ranges of {}",
                reads.iter().map(|&slot| self.field(slot).name.as_str()).collect::<Vec<_>>().join(", ")
            );
            let draft =
                Draft::new(Phase::Filter, label, &first.place, Action::Ranges(ranges.clone()), format!("{ranges:?}"));
            self.add(Draft { reads, drops_rows: true, ..draft });
        }
        self.add_customizing(Phase::Filter);
    }

    /// Afterwards names stand for the fields of the target.
    pub fn add_rules(&mut self) {
        let transformation = self.transformation;
        let mode = self.find(RECORDMODE);
        // The record mode comes last, so that all rules see it as it came.
        let targets: Vec<Field> =
            self.target.fields.iter().cloned().chain(mode.map(|slot| self.field(slot).clone())).collect();
        for (position, (name, rule)) in transformation.rules.iter().enumerate() {
            if !targets.iter().any(|field| field.is_named(name)) {
                let known = targets.iter().map(|field| &field.name);
                self.error(
                    Error::unknown(&format!("field of `{}` called", self.target.name), name, known),
                    &rule.place,
                );
            } else if transformation.rules[..position].iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                self.error(Error::invalid(format!("`{name}` has two rules")), &rule.place);
            }
        }
        let filled = match self.rows(Phase::Expert).as_slice() {
            [] => targets.iter().map(|field| self.add_rule(field)).collect(),
            [row, others @ ..] => {
                let clashes = others
                    .iter()
                    .map(|other| &other.place)
                    .chain(transformation.rules.first().map(|(_, rule)| &rule.place));
                clashes.for_each(|place| {
                    self.error(
                        Error::invalid(format!("the expert routine at {} already stands for all rules", row.place)),
                        place,
                    )
                });
                let written = if let StepKind::Routine(routine) = &row.kind {
                    self.routine_step(row, routine, Some(&targets))
                } else {
                    Vec::new()
                };
                let slot = |field: &Field| {
                    written
                        .iter()
                        .copied()
                        .find(|&slot| self.field(slot).name == field.name)
                        .or(mode.filter(|_| field.is_mode()))
                };
                targets.iter().map(slot).collect::<Vec<_>>()
            }
        };
        self.visible = targets
            .into_iter()
            .zip(filled)
            .map(|(field, slot)| slot.unwrap_or_else(|| self.add_empty(field)))
            .collect();
    }

    /// The slot that fills a field of the target, if there is one.
    fn add_rule(&mut self, field: &Field) -> Option<usize> {
        let Some((_, rule)) = self.transformation.rules.iter().find(|(name, _)| field.is_named(name)) else {
            return self.add_mapping(self.find(&field.name)?, field, &self.transformation.place);
        };
        // A text field that is only renamed is read as its file writes numbers and dates.
        if let Some(slot) = self
            .find(rule.trim().trim_matches('"'))
            .filter(|&slot| self.field(slot).kind.is_text() || self.field(slot).kind == field.kind)
        {
            return self.add_mapping(slot, field, &rule.place);
        }
        let formula = compile_rule(self.engine(), rule, &self.visible_fields(), field);
        let formula =
            self.typed(formula.map_err(|error| error.within(format!("the rule for `{}`", field.name))), &rule.place);
        let length = rule.contains("alpha_in").then(|| field.kind.length());
        let draft = Draft::new(
            Phase::Rule,
            format!("rule for {}", field.name),
            &rule.place,
            Action::Rule(rule.value.clone()),
            format!("{} {length:?}", rule.value),
        );
        let draft = self.with_formulas(Draft { writes: vec![field.clone()], ..draft }, formula.as_ref().as_slice());
        self.add(draft).pop()
    }

    fn add_mapping(&mut self, slot: usize, to: &Field, place: &Place) -> Option<usize> {
        let from = self.field(slot).clone();
        if from == *to {
            return Some(slot);
        }
        if !can_fit(&from.kind.arrow(), to.kind) {
            let error = Error::invalid(format!(
                "`{}` is {} in the source, which cannot become the {} of `{}`",
                from.name, from.kind, to.kind, self.target.name
            ));
            self.typed::<()>(Err(error.help("change one of the types, or add a rule")), place);
        }
        let draft = Draft::new(Phase::Rule, format!("{} as {}", to.name, to.kind), place, Action::Map, String::new());
        self.add(Draft { reads: vec![slot], writes: vec![to.clone()], ..draft }).pop()
    }

    /// Makes a step read what its formulas read of the visible fields, and depend on what they call.
    pub fn with_formulas(&mut self, mut draft: Draft, formulas: &[&Formula]) -> Draft {
        let mut positions: Vec<usize> = formulas
            .iter()
            .flat_map(|formula| formula.reads())
            .copied()
            .filter(|&at| at < self.visible.len())
            .collect();
        positions.sort_by_key(|&at| self.field(self.visible[at]).name.clone());
        positions.dedup();
        draft.reads = positions.into_iter().map(|at| self.visible[at]).collect();
        for call in formulas.iter().flat_map(|formula| formula.calls()) {
            let followed = self.follow_call(&mut draft, &call.function, &call.arguments);
            self.typed(followed, &draft.place);
        }
        draft
    }

    fn follow_call(&mut self, draft: &mut Draft, function: &str, arguments: &[Option<String>]) -> Result<()> {
        let fiscal_years = &self.checker.environment.fiscal_years;
        draft.is_volatile |= sql::VOLATILE.contains(&function);
        match (function, arguments) {
            ("control", [Some(name)]) => {
                self.reads_control.insert(name.clone());
                draft.reads_control = true;
            }
            ("control", _) => {
                return Err(Error::invalid("`control` takes a name in quotes, as in control('KEY_DATE')"));
            }
            ("fiscper", [_, Some(variant)]) if !fiscal_years.contains_key(variant) => {
                return Err(Error::unknown("fiscal year variant", variant, fiscal_years.keys())
                    .note(format!("a variant is declared as [fiscal.{variant}]")));
            }
            ("alpha_in", [_]) => {
                return Err(Error::invalid("`alpha_in` needs a length here, as in alpha_in(vendor, 10)"));
            }
            ("fiscper", _) => draft.definition += &format!("{fiscal_years:?}"),
            _ => {}
        }
        if let Some(bound) =
            self.pipeline.functions.iter().find(|bound| bound.routine.signature().name.eq_ignore_ascii_case(function))
        {
            draft.is_volatile |= bound.routine.signature().sees_request;
            draft.reads_control |= bound.reads_control();
            draft.definition += &bound.definition;
        }
        Ok(())
    }
}
