//! Reads chosen values of Parquet's two bit-packed encodings. The library unpacks and copies all that lies between
//! them, which for scattered rows is most of the work. Each function gives `None` for what it does not expect.

/// The widest value that one unaligned read of 64 bits always holds.
const MAX_WIDTH: usize = 56;

/// Values of `width` bits. There may be more bytes after them.
#[derive(Clone, Copy)]
struct Packed<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Packed<'_> {
    #[inline(always)]
    fn get(self, at: usize) -> u64 {
        let rest = self.bytes.get(at * self.width / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u64::from_le_bytes(word) >> (at * self.width % 8) & ((1 << self.width) - 1)
    }

    /// Calls `take` for the first `count` values. Eight of them fill whole bytes, so their shifts are the same.
    #[inline(always)]
    fn each(self, count: usize, mut take: impl FnMut(usize, u64)) {
        let (mask, mut done) = ((1_u64 << self.width) - 1, 0);
        while done + 8 <= count
            && let Some(group) = self.bytes.get(done / 8 * self.width..).and_then(<[u8]>::first_chunk::<72>)
        {
            for at in 0..8 {
                let bit = at * (self.width & 63);
                let word = group[bit / 8..].first_chunk().copied().unwrap_or_default();
                take(done + at, u64::from_le_bytes(word) >> (bit % 8) & mask);
            }
            done += 8;
        }
        (done..count).for_each(|at| take(at, self.get(at)));
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 8] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}

#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 127) << shift;
        if byte < 128 {
            return Some(value);
        }
    }
    None
}

fn zigzag(bytes: &mut &[u8]) -> Option<u64> {
    varint(bytes).map(|value| value >> 1 ^ (value & 1).wrapping_neg())
}

/// `count` small numbers, in runs of one value and runs of packed ones.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub bytes: &'a [u8],
    pub width: usize,
    pub count: usize,
}

impl<'a> Runs<'a> {
    /// The next run's values and length, and whether it repeats its first value.
    #[inline(always)]
    fn next(&mut self) -> Option<(Packed<'a>, usize, bool)> {
        let header = u32::try_from(varint(&mut self.bytes).filter(|_| self.width <= 32)?).ok()? as usize;
        let (repeats, values) = (header & 1 == 0, Packed { bytes: self.bytes, width: self.width });
        let (length, size) =
            if repeats { (header / 2, self.width.div_ceil(8)) } else { (header / 2 * 8, header / 2 * self.width) };
        self.bytes = self.bytes.get(size..)?;
        Some((values, length, repeats))
    }

    /// Takes the values at rising positions.
    pub fn pick(mut self, positions: &[u32], mut take: impl FnMut(u64)) -> Option<()> {
        let (mut start, mut run) = (0, self.next()?);
        for &position in positions {
            while start + run.1 <= position as usize {
                (start, run) = (start + run.1, self.next()?);
            }
            take(run.0.get(if run.2 { 0 } else { position as usize - start }));
        }
        Some(())
    }

    /// The positions of the values for which `passes` is true.
    pub fn matching(mut self, passes: &[bool]) -> Option<Vec<u32>> {
        let (mut start, mut found) = (0, Vec::new());
        let passes = |value: u64| passes.get(value as usize) == Some(&true);
        while start < self.count {
            let (values, length, repeats) = self.next()?;
            let length = length.min(self.count - start);
            if !repeats {
                values.each(length, |at, value| found.extend(passes(value).then_some((start + at) as u32)));
            } else if passes(values.get(0)) {
                found.extend(start as u32..(start + length) as u32);
            }
            start += length;
        }
        Some(found)
    }
}

/// Takes the values at rising positions of `DELTA_BINARY_PACKED`. Those of 32 bits are right in their low bits.
pub fn pick_deltas(mut bytes: &[u8], mut positions: &[u32], mut take: impl FnMut(u64)) -> Option<()> {
    let bytes = &mut bytes;
    let (block, parts, _count, mut value) = (varint(bytes)?, varint(bytes)?, varint(bytes)?, zigzag(bytes)?);
    let length = block.checked_div(parts).filter(|length| (1..=1024).contains(length))? as usize;
    if positions.first() == Some(&0) {
        take(value);
        positions = &positions[1..];
    }
    // The position of `value`.
    let mut start = 0;
    while !positions.is_empty() {
        let (least, widths) = (zigzag(bytes)?, bytes.split_off(..parts as usize)?);
        for &width in widths {
            let deltas = Packed { bytes, width: Some(usize::from(width)).filter(|&width| width <= MAX_WIDTH)? };
            if positions[0] as usize > start + length {
                deltas.each(length, |_, delta| value = value.wrapping_add(delta));
                value = value.wrapping_add(least.wrapping_mul(length as u64));
            } else {
                deltas.each(length, |at, delta| {
                    value = value.wrapping_add(least).wrapping_add(delta);
                    if positions.first() == Some(&((start + at + 1) as u32)) {
                        take(value);
                        positions = &positions[1..];
                    }
                });
            }
            (start, *bytes) = (start + length, bytes.get(length * deltas.width / 8..)?);
            if positions.is_empty() {
                break;
            }
        }
    }
    Some(())
}
