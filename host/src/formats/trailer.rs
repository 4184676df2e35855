//! The form of a file's last line, which states its number of rows or control totals.

use std::str::FromStr;

use regex::Regex;

use crate::model::{Error, Result};

#[derive(Debug, Clone)]
pub struct Trailer {
    pub as_written: String,
    /// What each value is: `rows`, or a field's name.
    pub names: Vec<String>,
    /// The first word, which spares other rows the expression.
    pub(super) start: String,
    expression: Regex,
}

impl FromStr for Trailer {
    type Err = Error;

    fn from_str(pattern: &str) -> Result<Self> {
        let wrong = || {
            Error::invalid(format!("`{pattern}` is not the form of a trailer"))
                .help("start with its fixed text, as in \"END,{rows},{amount}\"")
        };
        let is_gap = |character: char| ",;|".contains(character) || character.is_whitespace();
        let (mut expression, mut names, mut rest) = (String::from("^"), Vec::new(), pattern.trim());
        while let Some(first) = rest.chars().next() {
            rest = &rest[first.len_utf8()..];
            match first {
                '{' => {
                    let (name, after) = rest.split_once('}').ok_or_else(wrong)?;
                    let (name, width) = name.split_once(':').map_or((name, None), |(name, width)| (name, Some(width)));
                    let width = width.map(|width| width.parse::<u8>().map_err(|_| wrong())).transpose()?;
                    expression +=
                        &width.map_or(r"\s*([-+(]?[0-9][0-9.,']*[-)]?)".into(), |width| format!("(.{{{width}}})"));
                    names.push(name.trim().to_owned());
                    rest = after;
                }
                '*' => expression += ".*?",
                _ if is_gap(first) => {
                    expression += r"[\x1f\s]+";
                    rest = rest.trim_start_matches(is_gap);
                }
                _ => expression += &regex::escape(&first.to_string()),
            }
        }
        let start =
            pattern.trim().split(|character| is_gap(character) || "{*".contains(character)).next().unwrap_or_default();
        let expression =
            Regex::new(&format!(r"{expression}[\x1f\s]*$")).ok().filter(|_| !start.is_empty()).ok_or_else(wrong)?;
        Ok(Self { as_written: pattern.into(), names, start: start.into(), expression })
    }
}

impl Trailer {
    /// The values that a record states, if it is a trailer.
    pub fn values<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
        let mut cells =
            cells.map(|cell| cell.trim().trim_start_matches(super::NATIVE)).filter(|cell| !cell.is_empty()).peekable();
        cells.peek().filter(|first| first.starts_with(&self.start))?;
        let line = cells.collect::<Vec<_>>().join("\x1f");
        Some(
            self.expression
                .captures(&line)?
                .iter()
                .skip(1)
                .flatten()
                .map(|value| value.as_str().trim().into())
                .collect(),
        )
    }
}
