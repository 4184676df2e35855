//! The arithmetic, apart from the SDK, so that the benchmark can also run it natively.

/// The digit that makes a weighted sum a multiple of ten. `weigh` applies to the last digit and each second one before it.
fn check_digit(number: &str, weigh: impl Fn(u32) -> u32) -> Option<u8> {
    let mut sum = 0;
    for (position, byte) in number.bytes().rev().enumerate() {
        let digit = char::from(byte).to_digit(10)?;
        sum += if position % 2 == 0 { weigh(digit) } else { digit };
    }
    Some(((10 - sum % 10) % 10) as u8)
}

pub fn luhn(number: &str) -> Option<u8> {
    check_digit(number, |digit| digit * 2 - 9 * u32::from(digit > 4))
}

pub fn gtin(number: &str) -> Option<u8> {
    check_digit(number, |digit| digit * 3)
}

/// With its first four characters moved to the end, and A as 10 up to Z as 35, an IBAN leaves 1 modulo 97.
pub fn is_iban(text: &str) -> bool {
    let characters: Vec<char> = text.chars().filter(|&character| character != ' ').collect();
    let Some((head, tail)) = characters.split_at_checked(4).filter(|_| (15..=34).contains(&characters.len())) else {
        return false;
    };
    let append = |rest: u32, character: &char| {
        character.to_digit(36).map(|value| (rest * if value < 10 { 10 } else { 100 } + value) % 97)
    };
    tail.iter().chain(head).try_fold(0, append) == Some(1)
}
