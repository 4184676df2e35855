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
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    #[serde(flatten)]
    pub error: Error,
}

#[derive(Default)]
pub struct Problems(RefCell<Vec<Problem>>);

impl Problems {
    pub fn error(&self, error: Error, place: &Place) {
        self.add(Severity::Error, error, place);
    }

    pub fn warning(&self, error: Error, place: &Place) {
        self.add(Severity::Warning, error, place);
    }

    /// The value, or `None` with the error noted.
    pub fn take<T>(&self, result: Result<T>, place: &Place) -> Option<T> {
        result.map_err(|error| self.error(error, place)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.0.borrow().iter().any(|problem| problem.severity == Severity::Error)
    }

    /// In the order of files and lines, each once.
    pub fn into_sorted(self) -> Vec<Problem> {
        let mut problems = self.0.into_inner();
        problems.sort_by(|a, b| (&a.error.place, &a.error.message).cmp(&(&b.error.place, &b.error.message)));
        problems.dedup();
        problems
    }

    fn add(&self, severity: Severity, mut error: Error, place: &Place) {
        error.kind = Failure::Invalid;
        error.place.get_or_insert_with(|| place.clone());
        self.0.borrow_mut().push(Problem { severity, error });
    }
}
