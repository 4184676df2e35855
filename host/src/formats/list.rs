//! SAP lists that are framed with `|` and rules of dashes.

use super::lines::{Rewrite, characters, write_record, write_uncut};

pub struct List {
    /// The lines that are still to come before the header.
    titles: u64,
    /// The characters of the header that are bars.
    bars: Vec<usize>,
    has_top_rule: bool,
    /// The last line was a row.
    is_open: bool,
    /// The rules since the last row. After two, a new page or list has begun.
    rules: u32,
    header: Option<Vec<Vec<u8>>>,
}

impl List {
    /// `start` is the beginning of a file whose header, by the delimiter `|`, lies on `line` at the offset `at`.
    pub fn recognise(start: &[u8], line: u64, at: usize) -> Option<Self> {
        let lines = |text| {
            <[u8]>::split(text, |byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.trim_ascii().is_empty())
        };
        let (above, mut below) = (lines(&start[..at]).next_back(), lines(&start[at..]));
        let (header, has_top_rule) = (below.next()?, above.is_some_and(is_rule));
        let is_framed = header.trim_ascii().starts_with(b"|") && (has_top_rule || below.next().is_some_and(is_rule));
        let bars = characters(header).into_iter().enumerate().filter(|(_, at)| header.get(*at) == Some(&b'|'));
        is_framed.then(|| Self {
            titles: line - 1,
            bars: bars.map(|(character, _)| character).collect(),
            has_top_rule,
            is_open: false,
            rules: 0,
            header: None,
        })
    }

    /// A cell can have a bar in it, or characters of double width, but not both.
    fn cells<'a>(&self, line: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let (offsets, found): (_, Vec<usize>) = (characters(line), memchr::memchr_iter(b'|', line).collect());
        let in_place = self.bars.iter().map(|&bar| offsets.get(bar).copied().filter(|&at| line.get(at) == Some(&b'|')));
        let bars = if found.len() == self.bars.len() { found } else { in_place.collect::<Option<_>>()? };
        line[bars.last()? + 1..]
            .trim_ascii()
            .is_empty()
            .then(|| bars.windows(2).map(|ends| &line[ends[0] + 1..ends[1]]).collect())
    }
}

pub fn is_rule(line: &[u8]) -> bool {
    // A row of cells that are each just a dash is data.
    line.windows(3).any(|three| three == b"---") && line.trim_ascii().iter().all(|byte| b"-|+".contains(byte))
}

/// SAP marks subtotals and totals with stars at the start of the first cell.
pub fn is_total(first: &[u8]) -> bool {
    first.starts_with(b"*") && first.iter().find(|&&byte| byte != b'*').is_none_or(u8::is_ascii_whitespace)
}

impl Rewrite for List {
    fn line(&mut self, line: &[u8], _: bool, out: &mut Vec<u8>) {
        if self.titles > 0 {
            self.titles -= 1;
            return;
        }
        let (text, was_open) = (line.trim_ascii(), self.is_open);
        if text.iter().all(|byte| b"| \x1a".contains(byte)) {
            return;
        }
        let bars = memchr::memchr_iter(b'|', line).count();
        self.rules += u32::from(is_rule(line));
        self.is_open = !is_rule(line) && (was_open || text.starts_with(b"|") || bars > 1);
        // Between a page's last rule and the next one stand that page's titles.
        if !self.is_open {
            return;
        }
        let (rules, first) =
            (std::mem::take(&mut self.rules), line.split(|&byte| byte == b'|').nth(1).unwrap_or_default());
        let says_it_is_empty =
            !was_open && bars == 2 && self.bars.len() > 2 && text.starts_with(b"|") && text.ends_with(b"|");
        if says_it_is_empty || (text.starts_with(b"|") && is_total(first.trim_ascii())) {
            return;
        }
        let Some(cells) = self.cells(line) else {
            return write_uncut(line, "the line's bars are not where the header has them", self.bars.len(), out);
        };
        let trimmed = || cells.iter().map(|cell| cell.trim_ascii());
        let header = self.header.get_or_insert_with(|| trimmed().map(Vec::from).collect());
        if rules > 1 && !trimmed().eq(header.iter().map(Vec::as_slice)) {
            return write_uncut(line, "another list starts here, with other headings", self.bars.len(), out);
        }
        write_record(cells, out);
    }

    fn end(&self) -> Option<&'static str> {
        (self.has_top_rule && self.is_open).then_some("the list has no rule below its last row")
    }
}
