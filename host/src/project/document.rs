//! Reads TOML key by key. Unlike serde it goes on after a mistake, and keeps each value's line.

use std::cell::RefCell;
use std::path::Path;
use std::str::FromStr;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::{At, Problems};
use crate::formats;
use crate::model::{Error, IoContext, Place, Result, choice};

/// A project file, which a [`Document`] borrows from.
pub struct Text {
    file: String,
    text: String,
}

impl Text {
    pub fn read(root: &Path, file: &str, problems: &Problems) -> Option<Self> {
        let text = formats::read_text(&root.join(file)).doing("read", Path::new(file));
        let text = problems.take(text.map_err(|error| error.help("save it as UTF-8")), &Place::file(file))?;
        Some(Self { file: file.into(), text })
    }
}

pub struct Document<'a> {
    file: &'a str,
    line_starts: Vec<usize>,
    top: DeTable<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(Text { file, text }: &'a Text, problems: &Problems) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let (top, errors) = DeTable::parse_recoverable(text);
        let document = Self { file, line_starts, top: top.into_inner() };
        let mut last_line = None;
        for error in errors {
            let place = document.place(error.span().map_or(0, |span| span.start));
            if last_line.replace(place.line) != Some(place.line) {
                problems.error(Error::invalid(format!("this is not valid TOML: {}", error.message())), &place);
            }
        }
        document
    }

    pub fn top(&'a self, problems: &'a Problems) -> Section<'a> {
        Section {
            table: &self.top,
            place: Place::line(self.file, 1),
            known: RefCell::default(),
            document: self,
            problems,
        }
    }

    fn place(&self, offset: usize) -> Place {
        Place::line(self.file, self.line_starts.partition_point(|&start| start <= offset) as u64)
    }
}

/// A table whose keys are asked for one by one.
pub struct Section<'a> {
    table: &'a DeTable<'a>,
    pub place: Place,
    known: RefCell<Vec<&'static str>>,
    document: &'a Document<'a>,
    pub problems: &'a Problems,
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &'static str) -> Option<Node<'a>> {
        self.known.borrow_mut().push(key);
        self.find(key)
    }

    pub fn require(&self, key: &'static str, example: &str) -> Option<Node<'a>> {
        let node = self.get(key);
        let keys: Vec<&str> = self.table.keys().map(|key| key.get_ref().as_ref()).collect();
        // A misspelt key is reported as such, by `finish`.
        if node.is_none() && !keys.iter().any(|other| strsim::osa_distance(key, other) <= 1) {
            self.problems.error(
                Error::invalid(format!("`{key}` is missing")).help(format!("add `{key} = {example}`")),
                &self.place,
            );
        }
        node
    }

    /// All keys, in the order of the file.
    pub fn entries(&self) -> Vec<(String, Node<'a>)> {
        let mut entries: Vec<_> = self.table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        entries.into_iter().map(|(key, value)| (key.get_ref().to_string(), self.node(key, value.get_ref()))).collect()
    }

    pub fn json(&self) -> Value {
        Value::Object(self.entries().into_iter().map(|(key, node)| (key, node.json())).collect())
    }

    /// Reports the keys that nobody asked for.
    pub fn finish(&self) {
        let mut known = self.known.take();
        known.sort_unstable();
        known.dedup();
        for (key, node) in self.entries().into_iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            node.refuse(Error::unknown("key", &key, &known));
        }
    }

    fn find(&self, key: &str) -> Option<Node<'a>> {
        self.table.get_key_value(key).map(|(key, value)| self.node(key, value.get_ref()))
    }

    fn node(&self, key: &'a toml::Spanned<toml::de::DeString<'a>>, value: &'a DeValue<'a>) -> Node<'a> {
        let place = self.document.place(key.span().start);
        Node { key: key.get_ref(), value, place, document: self.document, problems: self.problems }
    }
}

/// A value. Each way of reading it reports a value of the wrong kind, and then gives nothing.
#[derive(Clone)]
pub struct Node<'a> {
    key: &'a str,
    value: &'a DeValue<'a>,
    pub place: Place,
    document: &'a Document<'a>,
    problems: &'a Problems,
}

impl<'a> Node<'a> {
    pub fn refuse(&self, error: Error) {
        self.problems.error(error, &self.place);
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub fn is_number(&self) -> bool {
        self.value.is_integer() || self.value.is_float()
    }

    pub fn text(&self) -> Option<At<String>> {
        self.expect("text in quotes", self.value.as_str())
            .map(|text| At { value: text.into(), place: self.place.clone() })
    }

    /// Text, or a number, date or boolean as it is written.
    pub fn scalar(&self) -> Option<String> {
        let written = match self.value {
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).ok().map(|number| number.to_string())
            }
            DeValue::Float(number) => Some(number.as_str().into()),
            DeValue::Boolean(value) => Some(value.to_string()),
            DeValue::Datetime(moment) => Some(moment.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => None,
        };
        self.expect("a single value", written)
    }

    pub fn parse<T: FromStr<Err = Error>>(&self) -> Option<T> {
        self.read(str::parse)
    }

    pub fn read<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.problems.take(read(&self.scalar()?), &self.place)
    }

    pub fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.read(|text| choice(&format!("`{}` called", self.key), text, choices))
    }

    pub fn as_boolean(&self) -> Option<bool> {
        self.value.as_bool()
    }

    fn json(&self) -> Value {
        match self.value {
            DeValue::Table(_) => self.section().map(|table| table.json()).unwrap_or_default(),
            DeValue::Array(_) => self.items().iter().map(Self::json).collect(),
            DeValue::Boolean(value) => (*value).into(),
            _ => self
                .scalar()
                .map(|text| text.parse().ok().filter(|_| self.is_number()).unwrap_or(Value::String(text)))
                .unwrap_or_default(),
        }
    }

    pub fn boolean(&self) -> Option<bool> {
        self.expect("true or false", self.value.as_bool())
    }

    pub fn number(&self, range: std::ops::RangeInclusive<u64>) -> Option<u64> {
        let number =
            self.value.as_integer().and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok());
        self.expect(
            &format!("a number from {} to {}", range.start(), range.end()),
            number.filter(|number| range.contains(number)),
        )
    }

    /// The items of a list. A single value is a list of one.
    pub fn items(&self) -> Vec<Self> {
        let Some(items) = self.value.as_array() else { return vec![self.clone()] };
        let item = |item: &'a toml::Spanned<DeValue<'a>>| Self {
            value: item.get_ref(),
            place: self.document.place(item.span().start),
            ..*self
        };
        items.iter().map(item).collect()
    }

    pub fn texts(&self) -> Vec<At<String>> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub fn section(&self) -> Option<Section<'a>> {
        let table = self.expect("a table", self.value.as_table())?;
        Some(Section {
            table,
            place: self.place.clone(),
            known: RefCell::default(),
            document: self.document,
            problems: self.problems,
        })
    }

    fn expect<T>(&self, what: &str, value: Option<T>) -> Option<T> {
        if value.is_none() {
            self.refuse(Error::invalid(format!("`{}` must be {what}", self.key)));
        }
        value
    }
}
