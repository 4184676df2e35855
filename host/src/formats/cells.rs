//! The cells of one packet, as places in its text.

use super::scan::{Block, after_line_end, scan};
use crate::model::{Error, Result};

/// Records, each with as many cells as it has in the file.
pub struct Cells<'a> {
    /// A quoted cell starts with its quote, and has no doubled ones.
    text: &'a str,
    /// Where each cell ends. The next one of its record starts after that byte.
    ends: Vec<u32>,
    pub records: Vec<Record>,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub line: u64,
    start: u32,
    first: u32,
    width: u32,
}

impl Record {
    pub fn width(self) -> usize {
        self.width as usize
    }

    #[inline(always)]
    fn span(self, ends: &[u32], column: usize) -> std::ops::Range<usize> {
        let cell = self.first as usize + column;
        (if column == 0 { self.start } else { ends[cell - 1] + 1 }) as usize..ends[cell] as usize
    }
}

impl<'a> Cells<'a> {
    /// Splits whole records of valid UTF-8, and undoubles the quotes in `text` in place.
    pub fn split(text: &'a mut [u8], delimiter: u8, first_line: u64, counts_records: bool) -> Result<Self> {
        let (mut ends, mut breaks) = (Vec::with_capacity(text.len() / 6), Vec::with_capacity(text.len() / 32));
        let (mut untidy, mut quoted_lines) = (Vec::new(), Vec::new());
        let scanned = scan(text, delimiter, true, |block: Block| {
            push_bits::<10>(&mut ends, block.start, block.cell_ends);
            push_bits::<2>(&mut breaks, block.start, block.record_ends);
            if block.untidy != 0 {
                push_bits::<2>(&mut untidy, block.start, block.untidy);
            }
            if block.line_ends != block.record_ends && !counts_records {
                push_bits::<2>(&mut quoted_lines, block.start, block.line_ends ^ block.record_ends);
            }
            true
        });
        scanned.map_err(|bad| Error::bug(format!("{bad:?} in a scanned packet")))?;

        let (mut next, mut untidy, mut quoted_lines) =
            (Record { line: first_line, start: 0, first: 0, width: 1 }, &untidy[..], &quoted_lines[..]);
        let record = |&end: &u32| {
            let cells = &ends[next.first as usize..];
            // A record is mostly as wide as the one before it.
            if cells.get(next.width as usize - 1) != Some(&end) {
                next.width = cells.iter().take_while(|&&cell| cell <= end).count() as u32;
            }
            let (record, mut column) = (next, 0);
            while let Some(&quote) = untidy.first().filter(|&&quote| quote < end) {
                column += cells[column..].iter().take_while(|&&cell| cell < quote).count();
                tidy(&mut text[record.span(&ends, column)]);
                untidy = &untidy[untidy.iter().take_while(|&&quote| quote < cells[column]).count()..];
            }
            let lines = quoted_lines.iter().take_while(|&&line| line < end).count();
            quoted_lines = &quoted_lines[lines..];
            (next.line, next.first) = (next.line + 1 + lines as u64, next.first + next.width);
            next.start = after_line_end(text, end as usize) as u32;
            record
        };
        let records = breaks.iter().map(record).collect();
        Ok(Self { text: simdutf8::basic::from_utf8(text).map_err(Error::bug)?, ends, records })
    }

    #[inline(always)]
    pub fn get(&self, record: Record, column: usize) -> &'a str {
        let cell = &self.text[record.span(&self.ends, column)];
        let Some(quoted) = cell.strip_prefix('"') else { return cell };
        &quoted[..quoted.bytes().rposition(|byte| byte == b'"').unwrap_or(0)]
    }

    pub fn all(&self, record: Record) -> impl Iterator<Item = &'a str> {
        (0..record.width()).map(move |column| self.get(record, column))
    }
}

/// Appends the positions of bits. Writing `N` at a time, whatever their number, spares the processor a guess.
#[inline(always)]
fn push_bits<const N: usize>(positions: &mut Vec<u32>, start: usize, mut bits: u64) {
    let length = positions.len() + bits.count_ones() as usize;
    loop {
        positions.extend((0..N).map(|_| {
            let position = start as u32 + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
            position
        }));
        if bits == 0 {
            return positions.truncate(length);
        }
    }
}

/// `str::trim`, with a short cut for the usual cell. DOS programs end a file with the character 26.
#[inline(always)]
pub fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] | [] => cell,
        _ => trim_ends(cell),
    }
}

#[inline(never)]
fn trim_ends(cell: &str) -> &str {
    cell.trim_matches(|character: char| character.is_whitespace() || matches!(character, '\x1a' | '\u{feff}'))
}

/// Moves a quoted cell to its start, and undoubles its quotes. What is left over becomes blanks.
fn tidy(cell: &mut [u8]) {
    let opened = cell.iter().position(|&byte| byte == b'"').unwrap_or(0);
    let (mut written, mut is_second) = (1, false);
    cell[0] = b'"';
    for read in opened + 1..cell.len() {
        cell[written] = cell[read];
        let is_quote = cell[read] == b'"';
        written += usize::from(!(is_quote & is_second));
        is_second = is_quote & !is_second;
    }
    cell[written..].fill(b' ');
}

#[cfg(test)]
mod tests {
    use super::Cells;
    use crate::formats::scan::count;

    /// Writes random records in every way that quotes and line ends allow.
    #[test]
    fn reads_back_what_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut text, mut records, mut line) = (String::new(), Vec::new(), 1);
            for _ in 0..random.usize(1..12) {
                let (first_line, mut cells) = (line, Vec::new());
                for column in 0..random.usize(2..14) {
                    let part = |_| ["a", "é", "\"", ",", " ", "\r\n", "0123456789"][random.usize(..7)];
                    let cell: String = (0..text.len() % 5).map(part).collect();
                    line += cell.matches('\n').count() as u64;
                    text += if column > 0 { "," } else { "" };
                    text += &match cell.contains([',', '\n']) || cell.trim().starts_with('"') || random.bool() {
                        true => format!("{0}\"{1}\"{0}", " ".repeat(random.usize(..2)), cell.replace('"', "\"\"")),
                        false => cell.clone(),
                    };
                    cells.push(cell);
                }
                text += ["\n", "\r\n", "\r"][random.usize(..3)];
                records.push((first_line, cells, text.len()));
                line += 1;
            }
            let most = random.usize(1..=records.len());
            let counted = count(text.as_bytes(), b',', true, most);
            let lines = records.get(most).map_or(line, |next| next.0) - 1;
            assert_eq!((counted.records, counted.bytes, counted.lines), (most, records[most - 1].2, lines), "{text:?}");

            let mut bytes = if random.bool() { text.trim_end_matches(['\r', '\n']) } else { &text }.as_bytes().to_vec();
            let cells = Cells::split(&mut bytes, b',', 1, false).unwrap();
            let read = cells.records.iter().map(|&record| (record.line, cells.all(record).map(String::from).collect()));
            assert!(read.eq(records.into_iter().map(|(line, cells, _)| (line, cells))), "{text:?}");
        }
    }
}
