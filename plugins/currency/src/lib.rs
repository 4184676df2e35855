//! Converts amounts at the rate that was valid on a date.

use std::collections::{BTreeMap, BTreeSet};

use afterimage_sdk::prelude::*;

#[derive(Row)]
struct Amount<'a> {
    amount: Option<Decimal>,
    currency: Option<&'a str>,
    date: Option<NaiveDate>,
}

#[derive(Row)]
struct Converted {
    converted: Option<Decimal>,
}

#[derive(Row)]
struct Parameters {
    /// The currency to convert into.
    to: String,
    /// A store with the fields of [`Pair`] and [`Rate`].
    rates: String,
}

#[derive(Row)]
struct Pair<'a> {
    from_currency: &'a str,
    to_currency: &'a str,
}

#[derive(Row)]
struct Rate {
    valid_from: NaiveDate,
    rate: Decimal,
}

/// Multiplies an amount by the latest rate that is valid on its date.
#[routine(independent, needs = "read:{rates}")]
fn convert(amounts: &[Amount], parameters: &Parameters, host: &Host) -> Result<Vec<Result<Converted>>> {
    let currencies: BTreeSet<&str> = amounts.iter().filter_map(|amount| amount.currency).collect();
    let pairs: Vec<Pair> =
        currencies.iter().map(|from_currency| Pair { from_currency, to_currency: &parameters.to }).collect();
    let by_date =
        |rates: Vec<Rate>| rates.into_iter().map(|rate| (rate.valid_from, rate.rate)).collect::<BTreeMap<_, _>>();
    let found: Vec<Vec<Rate>> = host.lookup(&parameters.rates, &pairs)?;
    let counts: Vec<usize> = found.iter().map(Vec::len).collect();
    let rates: BTreeMap<&str, _> = currencies.into_iter().zip(found.into_iter().map(by_date)).collect();
    if let Some(((currency, _), _)) = rates.iter().zip(counts).find(|((_, rates), count)| rates.len() < *count) {
        return Err(abort(format!(
            "`{}` has two rates from {currency} to {} for one date",
            parameters.rates, parameters.to
        )));
    }

    let convert = |row: &Amount| {
        let Some(amount) = row.amount else { return Ok(Converted { converted: None }) };
        if row.currency == Some(&parameters.to) {
            return Ok(Converted { converted: Some(amount) });
        }
        let (currency, date) =
            row.currency.zip(row.date).ok_or_else(|| reject("the amount lacks its currency or date"))?;
        let (_, rate) = rates[currency]
            .range(..=date)
            .next_back()
            .ok_or_else(|| reject(format!("there is no rate from {currency} to {} on {date}", parameters.to)))?;
        Ok(Converted { converted: Some(amount * rate) })
    };
    Ok(amounts.iter().map(convert).collect())
}

plugin!(convert);

#[test]
fn takes_the_latest_rate_on_or_before_the_date() {
    #[derive(Row)]
    struct Stored<'a> {
        from_currency: &'a str,
        to_currency: &'a str,
        valid_from: NaiveDate,
        rate: Decimal,
    }
    let day = |day| NaiveDate::from_ymd_opt(2027, 1, day).unwrap();
    let stored = |from, cents| Stored {
        from_currency: "USD",
        to_currency: "EUR",
        valid_from: day(from),
        rate: Decimal::new(cents, 2),
    };
    let host = Host::default().with_store("rates", &[stored(20, 80), stored(10, 90)]);
    let amount = |currency, on| Amount { amount: Some(100.into()), currency: Some(currency), date: Some(day(on)) };

    let amounts = [amount("USD", 19), amount("USD", 20), amount("EUR", 1), amount("USD", 9)];
    let results = convert(&amounts, &Parameters { to: "EUR".into(), rates: "rates".into() }, &host).unwrap();
    let results: Vec<_> = results.into_iter().map(|result| result.map(|row| row.converted.unwrap())).collect();
    assert_eq!(
        results,
        [Ok(90.into()), Ok(80.into()), Ok(100.into()), Err(reject("there is no rate from USD to EUR on 2027-01-09"))]
    );
}
