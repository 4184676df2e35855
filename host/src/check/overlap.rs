//! Proves that no row can pass two filters.
//!
//! It tries one field at a time, with a value from each stretch between the constants that the filters compare
//! it with, and lets all else come out either way.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeSet;

use crate::model::ordinal::{Ordinal, ordinals};
use crate::model::range::{Comparison, Range, Sign};
use crate::model::{Field, FieldType, text};
use crate::project::{self, parse_value};
use crate::sql::{self, Test};
use crate::transform::{Pipeline, Slot};

/// A constant as its field orders it.
pub type Value = (Ordinal, String);

pub struct Filter(Node);

enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    /// With how it comes out for NULL.
    Compare(Subject, &'static [Ordering], Value, Option<bool>),
    IsNull(Subject),
}

/// A field, or a condition that is not understood, which then counts as a field that must be 0.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    name: String,
    feeds_key: bool,
}

/// A value to try: one just below a constant, the constant, or one just above it. `None` is NULL.
type Sample<'a> = Option<(&'a Value, Ordering)>;

impl Filter {
    pub fn new(filter: &project::Filter, pipeline: &Pipeline) -> Self {
        let slots: Vec<&Slot> = pipeline.inputs.iter().map(|&slot| &pipeline.slots[slot]).collect();
        Self::of(filter.condition.as_deref(), &filter.ranges, &slots)
    }

    pub fn of(condition: Option<&String>, ranges: &[project::At<Range>], slots: &[&Slot]) -> Self {
        let mut all: Vec<Node> = condition.iter().map(|sql| of_test(Test::of(sql), slots)).collect();
        for slot in slots {
            let with = |sign| {
                let ranges = ranges.iter().filter(|range| range.sign == sign && slot.field.is_named(&range.field));
                ranges.map(|range| of_range(range, slot)).collect::<Vec<_>>()
            };
            all.extend(Some(with(Sign::Include)).filter(|ranges| !ranges.is_empty()).map(Node::Any));
            all.push(Node::Any(with(Sign::Exclude)).negated(true));
        }
        Self(Node::All(all))
    }

    /// `by_key` counts only the fields that the target's key is computed from.
    pub fn excludes(&self, other: &Self, by_key: bool) -> bool {
        let (mut constants, both) = (BTreeSet::new(), [&self.0, &other.0]);
        both.iter().for_each(|node| node.constants(&mut constants));
        let subjects: BTreeSet<&Subject> = constants.iter().map(|(subject, _)| *subject).collect();
        subjects.into_iter().filter(|subject| subject.feeds_key || !by_key).any(|subject| {
            !samples(&constants, subject).any(|sample| both.iter().all(|node| node.can_be(true, subject, sample)))
        })
    }

    /// The one value of a field that it passes, if it passes only one.
    pub fn pinned(&self, field: &Field) -> Option<Value> {
        let mut constants = BTreeSet::new();
        self.0.constants(&mut constants);
        let (subject, _) = constants.iter().find(|(subject, _)| subject.name == field.name)?;
        let passing: Vec<_> =
            samples(&constants, subject).filter(|&sample| self.0.can_be(true, subject, sample)).collect();
        if let [Some((value, Equal))] = passing[..] { Some(value.clone()) } else { None }
    }
}

type Constants<'a> = BTreeSet<(&'a Subject, Option<&'a Value>)>;

fn samples<'a>(constants: &Constants<'a>, subject: &'a Subject) -> impl Iterator<Item = Sample<'a>> {
    static ANY: Value = (0, String::new());
    let mut values: Vec<&Value> =
        constants.iter().filter(|(of, _)| *of == subject).filter_map(|(_, value)| *value).collect();
    values.extend(values.is_empty().then_some(&ANY));
    values.into_iter().flat_map(|value| [Less, Equal, Greater].map(|side| Some((value, side)))).chain([None])
}

impl Node {
    fn negated(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }

    fn other(name: String, feeds_key: bool) -> Self {
        Self::Compare(Subject { name, feeds_key }, &[Equal], Value::default(), None)
    }

    fn constants<'a>(&'a self, found: &mut Constants<'a>) {
        match self {
            Self::All(nodes) | Self::Any(nodes) => nodes.iter().for_each(|node| node.constants(found)),
            Self::Not(node) => node.constants(found),
            Self::Compare(subject, _, value, _) => _ = found.insert((subject, Some(value))),
            Self::IsNull(subject) => _ = found.insert((subject, None)),
        }
    }

    fn can_be(&self, outcome: bool, tried: &Subject, sample: Sample<'_>) -> bool {
        let can_be = |node: &Self| node.can_be(outcome, tried, sample);
        match (self, outcome) {
            (Self::All(nodes), true) | (Self::Any(nodes), false) => nodes.iter().all(can_be),
            (Self::All(nodes), false) | (Self::Any(nodes), true) => nodes.iter().any(can_be),
            (Self::Not(node), _) => node.can_be(!outcome, tried, sample),
            (Self::Compare(subject, ..) | Self::IsNull(subject), _) if subject != tried => true,
            (Self::Compare(_, ways, value, for_null), _) => {
                sample.map_or(*for_null, |(near, side)| Some(ways.contains(&near.cmp(value).then(side))))
                    == Some(outcome)
            }
            (Self::IsNull(_), _) => sample.is_none() == outcome,
        }
    }
}

fn subject(slot: &Slot) -> Subject {
    Subject { name: slot.field.name.clone(), feeds_key: slot.feeds_key }
}

fn ordinal(value: &str, field: &Field) -> Option<Value> {
    Some((ordinals(&parse_value(value, field).ok()?)[0]?, String::new()))
}

fn of_test(test: Test, slots: &[&Slot]) -> Node {
    let each = |tests: Vec<Test>| tests.into_iter().map(|test| of_test(test, slots)).collect();
    let find = |name: &str| slots.iter().find(|slot| slot.field.is_named(name));
    let understood = match test {
        Test::All(tests) => return Node::All(each(tests)),
        Test::Any(tests) => return Node::Any(each(tests)),
        Test::Not(test) => return of_test(*test, slots).negated(true),
        Test::IsNull(ref field) => find(field).map(|slot| Node::IsNull(subject(slot))),
        Test::Compare { ref field, ways, ref value, is_quoted } => {
            let computed = || Slot {
                field: Field::new(field, if is_quoted { FieldType::Text(None) } else { FieldType::Decimal(29, 9) }),
                feeds_key: !field.to_lowercase().contains("case")
                    && sql::operands(field).iter().all(|name| find(name).is_some_and(|slot| slot.feeds_key)),
            };
            let slot = find(field).map_or_else(computed, |&slot| slot.clone());
            let value = match slot.field.kind {
                kind if is_quoted == kind.is_number() => None,
                kind if kind.is_text() => Some((0, value.clone())),
                _ => ordinal(value, &slot.field),
            };
            value.map(|value| Node::Compare(subject(&slot), ways, value, None))
        }
        Test::Other(_) => None,
    };
    understood.unwrap_or_else(|| Node::other(format!("{test:?}"), false))
}

fn of_range(range: &Range, slot: &Slot) -> Node {
    use Comparison::{AtLeast, AtMost, Between, NotBetween, NotEqual, NotPattern, Pattern};
    let compare = |ways: &'static [Ordering], value: &str| {
        let is_text = slot.field.kind.is_text();
        let value = match slot.field.kind {
            FieldType::Digits(_) if !value.is_empty() => (0, text::value(&parse_value(value, &slot.field).ok()?, 0)),
            _ if is_text => (0, value.into()),
            _ if value.is_empty() && ways == [Equal] => return Some(Node::IsNull(subject(slot))),
            _ => ordinal(value, &slot.field)?,
        };
        // To a range, NULL is the empty text.
        let for_null = is_text && ways.contains(&"".cmp(value.1.as_str()));
        Some(Node::Compare(subject(slot), ways, value, Some(for_null)))
    };
    let between =
        |low: &str, high: &str| Some(Node::All(vec![compare(&[Equal, Greater], low)?, compare(&[Less, Equal], high)?]));
    let understood = match range.option {
        Comparison::Equal | NotEqual => compare(&[Equal], &range.low),
        Comparison::Greater => compare(&[Greater], &range.low),
        AtLeast => compare(&[Equal, Greater], &range.low),
        Comparison::Less => compare(&[Less], &range.low),
        AtMost => compare(&[Less, Equal], &range.low),
        Between | NotBetween => between(&range.low, &range.high),
        Pattern | NotPattern => {
            let is_plain =
                |start: &&str| !start.contains(['*', '+', '#']) && matches!(slot.field.kind, FieldType::Text(_));
            range
                .low
                .strip_suffix('*')
                .filter(is_plain)
                .and_then(|start| between(start, &format!("{start}{}", char::MAX)))
        }
    };
    let is_negated = matches!(range.option, NotEqual | NotBetween | NotPattern);
    let other = || {
        let is_pattern = matches!(range.option, Pattern | NotPattern);
        let name =
            format!("{} {} {} {:?}", slot.field.name, range.low, range.high, (!is_pattern).then_some(range.option));
        Node::other(name, slot.feeds_key)
    };
    understood.unwrap_or_else(other).negated(is_negated)
}
