//! Check digits of card numbers, article numbers and bank accounts.

mod digits;

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Number<'a> {
    number: Option<&'a str>,
}

#[derive(Row)]
struct CheckDigit {
    check_digit: Option<i64>,
}

fn not_digits() -> afterimage_sdk::Error {
    reject("it is not all digits")
}

/// Fills `check_digit` with the Luhn digit of `number`.
#[routine]
fn add_luhn(row: &Number) -> Result<CheckDigit> {
    Ok(CheckDigit { check_digit: row.number.map(luhn).transpose()? })
}

/// The Luhn digit that follows a number, as on payment cards.
#[routine(field)]
fn luhn(number: &str) -> Result<i64> {
    digits::luhn(number).map(i64::from).ok_or_else(not_digits)
}

/// Rejects a GTIN, EAN or UPC whose last digit is wrong.
#[routine]
fn check_gtin(row: &Number) -> Result<()> {
    let Some(number) = row.number else { return Ok(()) };
    let body = number.get(..number.len().saturating_sub(1)).filter(|_| [8, 12, 13, 14].contains(&number.len()));
    let digit =
        digits::gtin(body.ok_or_else(|| reject("a GTIN has 8, 12, 13 or 14 digits"))?).ok_or_else(not_digits)?;
    if number.ends_with(char::from(b'0' + digit)) {
        Ok(())
    } else {
        Err(reject(format!("the last digit of {number} should be {digit}")))
    }
}

/// Rejects an IBAN whose check digits are wrong. Blanks in it are allowed.
#[routine]
fn check_iban(row: &Number) -> Result<()> {
    match row.number {
        Some(number) if !digits::is_iban(number) => Err(reject(format!("{number} is not a valid IBAN"))),
        _ => Ok(()),
    }
}

plugin!(add_luhn, luhn, check_gtin, check_iban);

#[test]
fn knows_right_numbers_from_wrong_ones() {
    let number = |number| Number { number: Some(number) };
    assert_eq!((luhn("7992739871"), luhn("411111111111111")), (Ok(3), Ok(1)));
    assert_eq!(luhn("79x"), Err(not_digits()));
    assert_eq!(check_gtin(&number("4006381333931")), Ok(()));
    assert_eq!(check_gtin(&number("4006381333930")), Err(reject("the last digit of 4006381333930 should be 1")));
    assert!(check_iban(&number("GB82 WEST 1234 5698 7654 32")).is_ok());
    assert!(check_iban(&number("GB82 WEST 1234 5698 7654 23")).is_err());
}
