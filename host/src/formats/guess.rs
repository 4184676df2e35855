//! Finds the header of a file of which nothing is declared. Only `init` guesses.

use std::collections::HashMap;

use super::header::Header;
use super::list::is_rule;
use super::notation::{Mark, Notation};
use super::{number, temporal};

/// `lines` are the first ones, each as read under each delimiter.
pub fn header(lines: Vec<Header>) -> Option<Header> {
    let filled =
        |line: &Header| line.headings.iter().filter(|cell| !cell.is_empty() && !is_rule(cell.as_bytes())).count();
    let mut counts: HashMap<(u8, usize), usize> = HashMap::new();
    lines
        .iter()
        .filter(|line| filled(line) > 0)
        .for_each(|line| *counts.entry((line.delimiter, line.headings.len())).or_default() += 1);
    let all = |delimiter: u8| {
        counts.iter().filter(|((other, _), _)| *other == delimiter).map(|(_, count)| count).sum::<usize>()
    };
    // Decimal commas can make as even a table as the delimiter does, but then the header does not fit it.
    let rank = |&(&(delimiter, width), &count): &(&(u8, usize), &usize)| {
        (width > 1 && count * 3 > all(delimiter), count, width, delimiter != b',', delimiter)
    };
    let (&(delimiter, width), _) = counts.iter().max_by_key(rank)?;
    let lines: Vec<Header> = lines.into_iter().filter(|line| line.delimiter == delimiter).collect();
    let most = lines.iter().filter(|line| line.headings.len() == width).map(filled).max()?;
    lines.into_iter().find(|line| line.headings.len() >= width && filled(line) * 2 > most)
}

/// Whether a cell is a number or a date, and so probably no heading.
pub fn is_value(cell: &str) -> bool {
    let with = |mark| Notation::of_file(Some(mark), None, false, |_, _| None);
    [Mark::Point, Mark::Comma].into_iter().any(|mark| number::check(cell, &with(mark)).is_ok())
        || !matches!(temporal::timestamp(cell, &Notation::default()), Err(super::notation::Unreadable::Invalid(_)))
}
