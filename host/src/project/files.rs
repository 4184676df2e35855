//! Finds the files that a pattern names, in the order that people expect.

use std::cmp::Ordering;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::model::{Error, IoContext, Result};

/// The files that match a path or glob, named from `root` if they lie in it, in natural order.
/// Wildcards pass over hidden files and the lock files of spreadsheets.
pub fn matching_files(root: &Path, pattern: &str) -> Result<Vec<String>> {
    matching_files_with(root, pattern, |_| false)
}

/// What `is_file` vouches for is not looked at, which counts in a folder of thousands.
pub fn matching_files_with(root: &Path, pattern: &str, is_file: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let base =
        if Path::new(pattern).is_absolute() { String::new() } else { Pattern::escape(&root.to_string_lossy()) + "/" };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let paths = glob::glob_with(&(base + pattern), options)
        .map_err(|cause| Error::invalid(format!("`{pattern}` is not a valid pattern: {}", cause.msg)))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.doing("list", Path::new(pattern))?;
        let is_lock = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        if !is_lock && (is_file(&name) || !path.is_dir()) {
            files.push(name);
        }
    }
    files.sort_by(|a, b| natural_order(a, b));
    Ok(files)
}

/// Compares runs of digits by their value and letters in any case, and the extension last: `day9.csv`,
/// `day10.csv`, `day10-fixed.csv`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    let compare = |(a, b): (Run<'_>, Run<'_>)| {
        a.0.cmp(&b.0).then_with(|| a.1.iter().map(u8::to_ascii_lowercase).cmp(b.1.iter().map(u8::to_ascii_lowercase)))
    };
    let first = runs(a).zip(runs(b)).map(compare).find(|order| order.is_ne());
    first.unwrap_or_else(|| runs(a).count().cmp(&runs(b).count()).then_with(|| a.cmp(b)))
}

/// Digits with their number, or other characters, which come after any digits.
type Run<'a> = (usize, &'a [u8]);

fn runs(path: &str) -> impl Iterator<Item = Run<'_>> {
    let is_extension = |text: &str| text.starts_with(|first: char| first.is_ascii_alphabetic()) && !text.contains('/');
    let stem = path.rsplit_once('.').filter(|(_, extension)| is_extension(extension)).map_or(path, |(stem, _)| stem);
    stem.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (digits.len(), digits)
        }
        false => (usize::MAX, run),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn orders_names_as_people_do() {
        let expected = [
            "day.csv",
            "day2.csv",
            "day2-fixed.csv",
            "day2_b.csv",
            "Day8.csv",
            "day09.csv",
            "day10.csv",
            "day010a.csv",
        ];
        let mut names = expected;
        names.reverse();
        names.sort_by(|a, b| super::natural_order(a, b));
        assert_eq!(names, expected);
    }
}
