//! Finds the files that a pattern names, in the order that people expect.

use std::cmp::Ordering;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::model::{Error, IoContext, Result};

/// The files that match a path or glob, named from `root` if they lie in it, in natural order.
/// Wildcards pass over hidden files and the lock files of spreadsheets.
pub fn matching_files(root: &Path, pattern: &str) -> Result<Vec<String>> {
    let base =
        if Path::new(pattern).is_absolute() { String::new() } else { Pattern::escape(&root.to_string_lossy()) + "/" };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let paths = glob::glob_with(&(base + pattern), options)
        .map_err(|cause| Error::invalid(format!("`{pattern}` is not a valid pattern: {}", cause.msg)))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.doing("list", Path::new(pattern))?;
        let is_lock = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
        if !path.is_dir() && !is_lock {
            files.push(
                path.strip_prefix(root).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
            );
        }
    }
    files.sort_by(|a, b| natural_order(a, b));
    Ok(files)
}

/// Compares runs of digits by their value and letters in any case, and the extension last: `day9.csv`,
/// `day10.csv`, `day10-fixed.csv`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

fn runs(path: &str) -> impl Iterator<Item = (usize, Vec<u8>)> {
    let is_extension = |text: &str| text.starts_with(|first: char| first.is_ascii_alphabetic()) && !text.contains('/');
    let stem = path.rsplit_once('.').filter(|(_, extension)| is_extension(extension)).map_or(path, |(stem, _)| stem);
    stem.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (digits.len(), digits.to_vec())
        }
        false => (usize::MAX, run.to_ascii_lowercase()),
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
