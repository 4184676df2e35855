//! Results go to standard output, diagnostics to standard error. The worst of them picks the exit code.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

use crate::model::parallel::lock;
use crate::model::{Error, Failure, Place, text};
use crate::project::{Problem, Severity};

pub struct Output {
    pub is_json: bool,
    colours: bool,
    /// Where to find the files that messages quote.
    root: Mutex<Option<PathBuf>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failure: Option<Failure>,
    /// The errors that no result has shown as JSON yet.
    errors: Vec<Error>,
    has_result: bool,
    is_closed: bool,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        let colours = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { is_json, colours, root: Mutex::default(), state: Mutex::default() }
    }

    pub fn quote_from(&self, root: &Path) {
        *lock(&self.root) = Some(root.into());
    }

    /// Writes part of the result. False once nobody reads it any more.
    pub fn write(&self, text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
        lock(&self.state).has_result = true;
        let mut out = io::stdout().lock();
        let Err(cause) = out.write_all(text.as_ref()).and_then(|()| out.flush()) else { return true };
        let is_first = !std::mem::replace(&mut lock(&self.state).is_closed, true);
        if is_first && cause.kind() != io::ErrorKind::BrokenPipe {
            self.error(&Error::failed(format!("cannot write the result: {cause}")));
        }
        false
    }

    /// Writes the result in the form that was asked for.
    pub fn result(&self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) {
        self.write(&(if self.is_json { json().to_string() } else { text().trim_end().into() } + "\n"));
    }

    pub fn say(&self, text: &str) {
        // With standard error closed there is nobody left to tell.
        writeln!(io::stderr(), "{text}").ok();
    }

    /// Shows an error, and makes the command fail.
    pub fn error(&self, error: &Error) {
        self.fail(error.kind);
        lock(&self.state).errors.push(error.clone());
        self.show(if error.kind == Failure::Held { "held" } else { "error" }, None, error);
    }

    pub fn problem(&self, problem: &Problem) {
        match problem.severity {
            Severity::Error => {
                self.fail(problem.error.kind);
                lock(&self.state).errors.push(problem.error.clone());
                self.show("error", problem.rule.as_deref(), &problem.error);
            }
            Severity::Warning => self.show("warning", problem.rule.as_deref(), &problem.error),
            Severity::Exempt => {}
        }
    }

    pub fn warning(&self, text: &str) {
        self.say(&format!("{}: {}", self.heading("warning"), text::printable(text)));
    }

    /// Where outcomes are mixed, the lowest exit code stands.
    pub fn fail(&self, failure: Failure) {
        let worst = &mut lock(&self.state).failure;
        *worst = Some(worst.map_or(failure, |worst| worst.min(failure)));
    }

    pub fn errors(&self) -> Vec<Error> {
        lock(&self.state).errors.clone()
    }

    pub fn json_failure(&self, error: Error) {
        lock(&self.state).errors.push(error);
        self.finish();
    }

    /// With `--json` there is always one object, even if the command got to no result.
    pub fn finish(&self) -> Option<Failure> {
        if self.is_json && !lock(&self.state).has_result {
            self.result(|| json!({ "requests": [], "errors": self.errors() }), String::new);
        }
        lock(&self.state).failure
    }

    fn heading(&self, word: &str) -> String {
        let colour = if word == "error" { 31 } else { 33 };
        if self.colours { format!("\x1b[1;{colour}m{word}\x1b[0m") } else { word.into() }
    }

    fn show(&self, word: &str, rule: Option<&str>, error: &Error) {
        let statement =
            error.place.as_ref().filter(|_| error.kind == Failure::Invalid).and_then(|place| self.statement(place));
        let rule = rule.map(|rule| format!("[{rule}]")).unwrap_or_default();
        self.say(&format!("{}{rule}: {}\n", self.heading(word), describe(error, statement)));
    }

    /// The line of a project file at `place`.
    fn statement(&self, place: &Place) -> Option<String> {
        let text = crate::formats::read_text(&lock(&self.root).as_ref()?.join(&place.file)).ok()?;
        Some(text::shortened(&text.lines().nth(place.line?.checked_sub(1)? as usize)?.trim().replace('\t', " "), 200))
    }
}

/// An error in full. `statement` is the line at its place.
pub fn describe(error: &Error, statement: Option<String>) -> String {
    let mut shown = text::printable(&error.message);
    let mut line = |label: &str, text: &str| _ = write!(shown, "\n  {label} {}", text::printable(text));
    error.place.iter().for_each(|place| line("-->", &place.to_string()));
    statement.iter().for_each(|statement| line("  |", statement));
    error.rows.iter().for_each(|row| line("-->", &row.to_string()));
    error.notes.iter().for_each(|note| line("note:", note));
    error.help.iter().for_each(|help| line("help:", help));
    shown
}

/// Lays rows out under their headings. A heading that starts with `>` aligns its column to the right.
pub fn table<R: IntoIterator<Item = String>>(headings: &[&str], rows: impl IntoIterator<Item = R>) -> String {
    let columns = headings.iter().map(|heading| (heading.trim_start_matches('>'), heading.starts_with('>')));
    aligned(&columns.collect::<Vec<_>>(), rows)
}

/// `columns` has each heading with whether its column aligns to the right.
pub fn aligned<R: IntoIterator<Item = String>>(columns: &[(&str, bool)], rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|(heading, _)| text::printable(heading)));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| text::printable(&cell)).collect::<Vec<_>>()));
    for (column, (_, right)) in table.column_iter_mut().zip(columns) {
        column.set_padding((0, 2)).set_cell_alignment(if *right { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt() + "\n"
}
