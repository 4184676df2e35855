//! Fixed-width files, in which each field has its own characters of a line.

use std::ops::Range;

use super::lines::{Rewrite, characters, write_cell, write_record, write_uncut};
use super::list::is_rule;
use super::{Trailer, guess};

pub struct Fixed {
    /// Each with whether it is a number.
    pub fields: Vec<(Range<usize>, bool)>,
    /// The first line that is not empty holds headings.
    pub has_header: bool,
    pub trailer: Option<Trailer>,
    pub header: Option<Vec<u8>>,
}

impl Rewrite for Fixed {
    fn line(&mut self, line: &[u8], is_ended: bool, out: &mut Vec<u8>) {
        let text = line.trim_ascii();
        if text.is_empty()
            || text == b"\x1a"
            || (self.has_header && (self.header.as_deref() == Some(text) || is_rule(text)))
        {
            return;
        }
        let as_text = String::from_utf8_lossy(text);
        if self.trailer.as_ref().is_some_and(|trailer| trailer.values([&*as_text].into_iter()).is_some()) {
            return write_cell(text, out);
        }
        let (offsets, end) = (characters(line), self.fields.iter().map(|(field, _)| field.end).max().unwrap_or(0));
        let (length, offset) =
            (offsets.len() - 1, |character: usize| offsets.get(character).copied().unwrap_or(line.len()));
        let cell = |field: &Range<usize>| &line[offset(field.start)..offset(field.end)];
        let mut numbers = self.fields.iter().filter(|(_, is_number)| *is_number).map(|(field, _)| (field, cell(field)));
        if self.has_header && self.header.is_none() {
            self.header = Some(text.into());
            let is_value = |cell: &[u8]| {
                cell.trim_ascii().len() != 4 && guess::class(String::from_utf8_lossy(cell).trim()).is_some()
            };
            if numbers.any(|(_, cell)| is_value(cell)) {
                write_uncut(line, "the first line is no header; set `header = false`", self.fields.len(), out);
            }
            return;
        }
        // Blanks at the end of a line are often left out, but not the end of the line, or that of a padded number.
        let is_cut = |(field, cell): (&Range<usize>, &[u8])| {
            length + usize::from(cell.starts_with(b" ")) < field.end
                && matches!(cell, [b' ', .., b'0'..=b'9'] | [b'0', b'0'..=b'9', ..])
        };
        let cause = if length < end && line.len() == end {
            format!("the line has {end} bytes, but widths count characters; save it in an encoding of single bytes")
        } else if !line[offset(end)..].trim_ascii().is_empty() || (length < end && (!is_ended || numbers.any(is_cut))) {
            format!("the line has {length} characters, and its fields have {end}")
        } else {
            return write_record(self.fields.iter().map(|(field, _)| cell(field)), out);
        };
        write_uncut(line, &cause, self.fields.len(), out);
    }
}

/// The characters of each column, if blanks part them throughout the beginning of a file.
pub fn columns(start: &str) -> Vec<Range<usize>> {
    let mut is_used: Vec<bool> = Vec::new();
    for line in start.lines().filter(|line| !is_rule(line.as_bytes())) {
        is_used.resize(is_used.len().max(line.chars().count()), false);
        is_used.iter_mut().zip(line.chars()).for_each(|(is_used, character)| *is_used |= character != ' ');
    }
    let header: Vec<char> = start.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().chars().collect();
    let mut starts: Vec<usize> =
        (1..is_used.len()).filter(|&at| is_used[at] && !is_used[at - 1] && is_used[..at].contains(&true)).collect();
    // Words of a text can line up by chance, but have no heading.
    let has_heading = |from: usize| {
        header
            .iter()
            .zip(&is_used)
            .skip(from)
            .take_while(|(_, is_used)| **is_used)
            .any(|(character, _)| *character != ' ')
    };
    starts.retain(|&from| has_heading(from));
    let ends = starts.iter().copied().chain([is_used.len()]);
    std::iter::once(0).chain(starts.iter().copied()).zip(ends).map(|(start, end)| start..end).collect()
}
