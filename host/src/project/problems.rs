//! Collects what is wrong with a project, so that all of it is reported at once.

use std::cell::RefCell;
use std::ops::Deref;

use serde::Serialize;

use crate::model::{Error, Failure, Place, Result};

/// A value, and where the project states it.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// It breaks a convention, for a written reason.
    Exempt,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    #[serde(flatten)]
    pub error: Error,
    /// The convention that it breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What breaks that, as `KIND.NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// Why it is exempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Problem {
    fn new(severity: Severity, error: Error) -> Self {
        Self { severity, error, rule: None, object: None, reason: None }
    }

    /// One whose level conventions can change, and that they can exempt.
    pub fn finding(severity: Severity, rule: &str, object: String, error: Error) -> Self {
        Self { rule: Some(rule.into()), object: Some(object), ..Self::new(severity, error) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

#[derive(Default)]
pub struct Problems(RefCell<Vec<Problem>>);

impl Problems {
    pub fn error(&self, error: Error, place: &Place) {
        self.add(Problem::new(Severity::Error, error), place);
    }

    pub fn warning(&self, error: Error, place: &Place) {
        self.add(Problem::new(Severity::Warning, error), place);
    }

    /// The value, or `None` with the error noted.
    pub fn take<T>(&self, result: Result<T>, place: &Place) -> Option<T> {
        result.map_err(|error| self.error(error, place)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.0.borrow().iter().any(Problem::is_error)
    }

    /// In the order of files and lines, each once.
    pub fn into_sorted(self) -> Vec<Problem> {
        let mut problems = self.0.into_inner();
        problems.sort_by(|a, b| (&a.error.place, &a.error.message).cmp(&(&b.error.place, &b.error.message)));
        problems.dedup();
        problems
    }

    pub fn add(&self, mut problem: Problem, place: &Place) {
        problem.error.kind = Failure::Invalid;
        problem.error.place.get_or_insert_with(|| place.clone());
        self.0.borrow_mut().push(problem);
    }

    pub fn revise(&self, change: impl FnMut(&mut Problem)) {
        self.0.borrow_mut().iter_mut().for_each(change);
    }
}
