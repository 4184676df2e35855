//! The check digit of `plugins/check_digits` as native code. Prints the sum of the digits for the
//! lines of a file, and the nanoseconds for each.

#[allow(dead_code)]
#[path = "../plugins/check_digits/src/digits.rs"]
mod digits;

fn main() -> std::io::Result<()> {
    let text = std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?;
    let numbers: Vec<&str> = text.lines().collect();
    let started = std::time::Instant::now();
    let total: u64 =
        std::hint::black_box(numbers.iter().filter_map(|number| digits::luhn(number)).map(u64::from).sum());
    println!("{total} {}", started.elapsed().as_secs_f64() * 1e9 / numbers.len() as f64);
    Ok(())
}
