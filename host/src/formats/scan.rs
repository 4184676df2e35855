//! Finds the cells and records of delimited text, 64 bytes at a time.
//!
//! One scanner both cuts a file into pieces and splits the pieces into cells, so the two cannot
//! disagree. Unlike the usual CSV readers it refuses a quote that is not closed properly, which would
//! otherwise swallow the rows after it.

use wide::u8x64;

/// What 64 bytes of text have, as a bit for each byte. A line end of two bytes counts at its first.
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub start: usize,
    /// The delimiters and line ends outside quotes.
    pub cell_ends: u64,
    pub record_ends: u64,
    pub line_ends: u64,
    /// The quotes that are doubled, or that have blanks between them and the edge of their cell.
    pub untidy: u64,
}

/// A badly quoted cell. `opened` is the position of its opening quote.
#[derive(Debug, PartialEq, Eq)]
pub enum BadQuote {
    Unclosed { opened: usize },
    TextAfter { opened: usize },
}

/// Whole records at the start of a text.
#[derive(Default)]
pub struct Counted {
    pub records: usize,
    pub bytes: usize,
    pub lines: u64,
    /// What follows them, if that is why there are no more.
    pub bad: Option<BadQuote>,
}

/// Scans `text` from the start of a record, until `take` returns false. Unless `is_end`, a last record that may go on
/// gets no end.
#[inline(always)]
pub fn scan(text: &[u8], delimiter: u8, is_end: bool, mut take: impl FnMut(Block) -> bool) -> Result<(), BadQuote> {
    let text = text.strip_suffix(b"\r").filter(|_| !is_end).unwrap_or(text);
    let filler = if is_end && !matches!(text.last(), None | Some(b'\n' | b'\r')) { b'\n' } else { b'x' };
    let is_edge = |byte: u8| (byte == delimiter) | (byte == b'\n') | (byte == b'\r');
    let is_blank = |byte: u8| byte == b' ' || (byte == b'\t' && delimiter != b'\t');
    // What the last byte of the block before was.
    let (mut was_inside, mut was_edge, mut was_quote, mut was_return) = (0_u64, 1, 0, 0);

    for start in (0..=text.len()).step_by(64) {
        let rest = &text[start..];
        let bytes = u8x64::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest, filler)));
        let is = |byte| bytes.simd_eq(u8x64::splat(byte)).to_bitmask();
        let (mut quotes, returns, feeds, delimiters) = (is(b'"'), is(b'\r'), is(b'\n'), is(delimiter));
        let (edges, line_ends) = (delimiters | returns | feeds, returns | (feeds & !(returns << 1 | was_return)));
        let next = rest.get(64).map_or(b'\n', |&byte| byte);
        let before_edge = (edges | quotes) >> 1 | u64::from(is_edge(next) | (next == b'"')) << 63;

        // Quotes mostly stand at the edges of cells, or doubled. The others are looked at one by one.
        let (mut padded_quotes, mut bad) = (0, None);
        let inside = loop {
            let inside = prefix_parity(quotes) ^ was_inside;
            let after_edge = (edges | quotes) << 1 | was_edge | was_quote;
            let odd = quotes & !padded_quotes & ((inside & !after_edge) | (!inside & !before_edge));
            if odd == 0 {
                break inside;
            }
            let (bit, at) = (odd & odd.wrapping_neg(), start + odd.trailing_zeros() as usize);
            let opens = inside & bit != 0;
            let neighbour = match opens {
                true => text[..at].iter().rfind(|&&byte| !is_blank(byte)),
                false => text[at + 1..].iter().find(|&&byte| !is_blank(byte)),
            };
            if neighbour.is_none_or(|&byte| is_edge(byte)) {
                padded_quotes |= bit;
            } else if opens {
                // In the middle of a cell, as in `24" pipe`, a quote is just a character.
                quotes ^= bit;
            } else {
                bad = Some(BadQuote::TextAfter { opened: opening(&text[..at]) });
                break inside | bit.wrapping_neg();
            }
        };
        let block = Block {
            start,
            cell_ends: (delimiters | line_ends) & !inside,
            record_ends: line_ends & !inside,
            line_ends,
            untidy: padded_quotes | (quotes & inside & (quotes << 1 | was_quote)),
        };
        if !take(block) {
            return Ok(());
        }
        bad.map_or(Ok(()), Err)?;
        (was_inside, was_edge) = ((inside >> 63).wrapping_neg(), edges >> 63);
        (was_quote, was_return) = (quotes >> 63, returns >> 63);
    }
    if is_end && was_inside != 0 { Err(BadQuote::Unclosed { opened: opening(text) }) } else { Ok(()) }
}

/// Counts up to `most` records.
pub fn count(text: &[u8], delimiter: u8, is_end: bool, most: usize) -> Counted {
    // The last block with the end of a record, and the lines before it.
    let (mut records, mut lines, mut last) = (0, 0, (0, 0_u64, 0_u64, 0));
    let bad = scan(text, delimiter, is_end, |Block { start, mut record_ends, line_ends, .. }| {
        let count = record_ends.count_ones() as usize;
        records += count;
        while records > most {
            (record_ends, records) = (record_ends ^ 1 << record_ends.ilog2(), records - 1);
        }
        last = std::hint::select_unpredictable(record_ends != 0, (start, record_ends, line_ends, lines), last);
        lines += if line_ends == record_ends { count as u64 } else { line_ends.count_ones().into() };
        records < most
    });
    let (start, record_ends, line_ends, lines) = last;
    let Some(bit) = record_ends.checked_ilog2() else { return Counted { bad: bad.err(), ..Counted::default() } };
    let lines = lines + u64::from((line_ends << (63 - bit)).count_ones());
    Counted { records, bytes: after_line_end(text, start + bit as usize), lines, bad: bad.err() }
}

#[inline(always)]
pub fn after_line_end(text: &[u8], at: usize) -> usize {
    text.len().min(at + 1 + usize::from(text.get(at..at + 2) == Some(b"\r\n")))
}

/// The number of line ends in `text`.
pub fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}

/// Each bit says whether an odd number of bits is set up to it.
#[inline(always)]
fn prefix_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Where the quoted cell starts that `text` ends within. All later quotes come in pairs.
#[cold]
fn opening(mut text: &[u8]) -> usize {
    while let Some(last) = memchr::memrchr(b'"', text) {
        let run = text[..=last].iter().rev().take_while(|&&byte| byte == b'"').count();
        text = &text[..last + 1 - run];
        if run % 2 == 1 {
            break;
        }
    }
    text.len()
}

#[cold]
fn padded(rest: &[u8], next: u8) -> [u8; 64] {
    let mut block = [b'x'; 64];
    block[..rest.len()].copy_from_slice(rest);
    block[rest.len()] = next;
    block
}
