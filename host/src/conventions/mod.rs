//! Holds a project to its conventions.toml.

mod flows;
mod model;
mod names;
mod own;
mod required;
mod unused;

use wildmatch::WildMatch;

use self::model::{Culprit, Model, Subject};
use crate::check::Plan;
use crate::model::Error;
use crate::project::{At, Case, Conventions, Problem, Problems, Project, Rules, Severity};
use crate::sandbox::Sandbox;

struct Judge<'a> {
    conventions: &'a Conventions,
    model: Model<'a>,
    problems: &'a Problems,
}

/// Adds what the rules find. Levels and exemptions also apply to the findings that `problems` already has.
pub fn check((project, plan, sandbox): (&Project, &Plan, &Sandbox), cases: &[Case], problems: &Problems) {
    // In a project with errors, objects and steps may only seem to be missing.
    let is_sound = !problems.has_errors();
    let Some(conventions) = &Conventions::read(&project.root, problems) else { return };
    let judge = Judge { conventions, model: Model::of(project, plan), problems };
    problems.revise(|problem| {
        let Some((rule, object)) = problem.rule.as_ref().zip(problem.object.as_ref()) else { return };
        let layer = object.split_once('.').and_then(|(kind, name)| judge.model.find(kind, name)?.layer);
        problem.severity = judge.level(rule, layer).unwrap_or(problem.severity);
    });
    judge.check_names(sandbox);
    judge.check_layers();
    judge.check_descriptions_and_fields();
    if is_sound {
        judge.check_flows();
        judge.check_tests(cases);
        judge.check_use(sandbox);
        judge.check_own_rules(sandbox);
    }

    let mut is_needed = vec![!is_sound || conventions.has_errors; conventions.exemptions.len()];
    let exempted: Vec<WildMatch> =
        conventions.exemptions.iter().map(|exemption| WildMatch::new(&exemption.object)).collect();
    problems.revise(|problem| {
        let Some((rule, object)) = problem.rule.as_ref().zip(problem.object.as_ref()) else { return };
        let applies = |&at: &usize| conventions.exemptions[at].rule == *rule && exempted[at].matches(object);
        for at in (0..exempted.len()).filter(applies) {
            (problem.severity, is_needed[at]) = (Severity::Exempt, true);
            problem.reason = Some(conventions.exemptions[at].reason.clone());
        }
    });
    for (exemption, _) in conventions.exemptions.iter().zip(is_needed).filter(|(_, is_needed)| !is_needed) {
        let error = Error::invalid(format!(
            "`{}` does not break the rule `{}`, so it needs no exemption",
            exemption.object, exemption.rule
        ));
        problems.warning(
            error.help("remove it, or name the object as KIND.NAME, as in \"store.items\" or \"field.items.plant\""),
            &exemption.place,
        );
    }
}

impl<'a> Judge<'a> {
    /// Those for the whole project, and then those of the layer.
    fn rules(&self, layer: Option<&str>) -> impl Iterator<Item = &'a Rules> + use<'a> {
        std::iter::once(&self.conventions.all).chain(layer.and_then(|layer| self.conventions.layers.get(layer)))
    }

    /// The layer's word stands over the project's.
    fn level(&self, rule: &str, layer: Option<&str>) -> Option<Severity> {
        self.rules(layer).filter_map(|rules| rules.levels.get(rule)).last().copied()
    }

    /// `usual` is the rule's level where `levels` gives none.
    fn add(&self, (rule, usual): (&str, Severity), (object, layer, place): Culprit<'_>, error: Error) {
        self.problems.add(Problem::finding(self.level(rule, layer).unwrap_or(usual), rule, object, error), place);
    }

    /// `stated` is the convention that is broken.
    fn report<T>(&self, rule: &str, culprit: Culprit<'_>, stated: &At<T>, error: Error) {
        self.add((rule, Severity::Error), culprit, error.note(format!("the rule is at {}", stated.place)));
    }

    fn report_of<T>(&self, rule: &str, subject: &Subject<'_>, stated: &At<T>, error: Error) {
        self.report(rule, subject.at(subject.place), stated, error);
    }
}
