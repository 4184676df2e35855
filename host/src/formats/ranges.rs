//! Range tables as predicates over columns.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;
use hashbrown::HashSet;
use regex::Regex;

use super::{Notation, parse_column};
use crate::model::range::{self, Comparison, Range, Sign};
use crate::model::{Error, Field, FieldType, Result, fingerprint, text};

/// The ranges of each field that has any, by the field's position.
pub struct RangeTable(Vec<(usize, FieldRanges)>);

#[derive(Default)]
struct FieldRanges {
    included: Option<Tests>,
    excluded: Option<Tests>,
}

/// A value passes if it passes any of these.
#[derive(Default)]
struct Tests {
    equal: HashSet<fingerprint::Key>,
    /// Each with whether it is negated.
    others: Vec<(Test, bool)>,
}

type Compare = fn(&dyn arrow::array::Datum, &dyn arrow::array::Datum) -> Result<BooleanArray, arrow::error::ArrowError>;

enum Test {
    /// All of these hold.
    Bounds(Vec<(Compare, Scalar<ArrayRef>)>),
    Pattern(Regex),
}

impl RangeTable {
    pub fn new(ranges: &[Range], fields: &[Field]) -> Result<Self> {
        let mut table = Self(Vec::new());
        for range in ranges {
            let position = fields.iter().position(|field| field.is_named(&range.field));
            let position = position.ok_or_else(|| {
                Error::unknown("field", &text::shortened(&range.field, 100), fields.iter().map(|field| &field.name))
            })?;
            let known = table.0.iter().position(|(other, _)| *other == position).unwrap_or(table.0.len());
            if known == table.0.len() {
                table.0.push((position, FieldRanges::default()));
            }
            let ranges = &mut table.0[known].1;
            let tests = if range.sign == Sign::Include { &mut ranges.included } else { &mut ranges.excluded };
            tests.get_or_insert_default().add(range, &fields[position])?;
        }
        Ok(table)
    }

    /// The positions of the fields that are tested.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(position, _)| *position)
    }

    /// `columns` has one for each of the fields that the table was made for.
    pub fn all_pass(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        self.passes(|at| columns[at].clone()).try_fold(BooleanBuffer::new_set(rows), |all, passes| Ok(&all & &passes?))
    }

    /// Which rows pass, for each field of [`Self::reads`]. `column` gives a field's values.
    pub fn passes(&self, column: impl Fn(usize) -> ArrayRef) -> impl Iterator<Item = Result<BooleanBuffer>> {
        self.0.iter().map(move |(position, ranges)| {
            let column = column(*position);
            let included = ranges
                .included
                .as_ref()
                .map_or(Ok(BooleanBuffer::new_set(column.len())), |tests| tests.pass(&column))?;
            ranges.excluded.as_ref().map_or(Ok(included.clone()), |tests| Ok(&included & &!&tests.pass(&column)?))
        })
    }
}

impl Tests {
    fn add(&mut self, range: &Range, field: &Field) -> Result<()> {
        use Comparison::*;
        if matches!(range.option, Between | NotBetween) == range.high.is_empty() {
            return Err(Error::invalid(format!(
                "a range of `{}` has a `high` value if, and only if, its option is BT or NB",
                field.name
            )));
        }
        let (low, high) = (|| bound(&range.low, field), || bound(&range.high, field));
        let one = |compare: Compare| Ok::<_, Error>(Test::Bounds(vec![(compare, Scalar::new(low()?))]));
        // An empty value is the lowest of any type, as the initial one is in SAP.
        let is_open = !field.kind.is_text() && !matches!(range.option, Pattern | NotPattern) && low()?.is_null(0);
        let test = match range.option {
            AtLeast if is_open => Test::Bounds(Vec::new()),
            Greater if is_open => one(cmp::distinct)?,
            AtMost if is_open => one(cmp::not_distinct)?,
            Between | NotBetween if is_open => {
                self.others.push((Test::Bounds(vec![(cmp::gt, Scalar::new(high()?))]), range.option == Between));
                return Ok(());
            }
            Equal => {
                self.equal.extend(fingerprint::keys([("", &low()?)], 1));
                return Ok(());
            }
            NotEqual => one(cmp::distinct)?,
            Greater => one(cmp::gt)?,
            AtLeast => one(cmp::gt_eq)?,
            Less => one(cmp::lt)?,
            AtMost => one(cmp::lt_eq)?,
            Between | NotBetween => {
                Test::Bounds(vec![(cmp::gt_eq, Scalar::new(low()?)), (cmp::lt_eq, Scalar::new(high()?))])
            }
            Pattern | NotPattern => Test::Pattern(
                Regex::new(&range::pattern(&range.low)).map_err(|_| Error::invalid("the pattern is too long"))?,
            ),
        };
        self.others.push((test, matches!(range.option, NotBetween | NotPattern)));
        Ok(())
    }

    fn pass(&self, column: &ArrayRef) -> Result<BooleanBuffer> {
        // In text, NULL is the empty text: it sorts first, and `*` matches it.
        let filled: ArrayRef = match column.as_string_opt::<i32>().filter(|text| text.null_count() > 0) {
            Some(text) => std::sync::Arc::new(arrow::array::StringArray::from_iter_values(
                text.iter().map(Option::unwrap_or_default),
            )),
            None => column.clone(),
        };
        let mut passes = match self.equal.is_empty() {
            true => BooleanBuffer::new_unset(column.len()),
            false => {
                fingerprint::keys([("", &filled)], column.len()).iter().map(|key| self.equal.contains(key)).collect()
            }
        };
        for (test, negated) in &self.others {
            let holds = match test {
                Test::Bounds(bounds) => {
                    bounds.iter().try_fold(BooleanBuffer::new_set(column.len()), |holds, (compare, bound)| {
                        let (values, nulls) = compare(&filled, bound)?.into_parts();
                        Ok::<_, Error>(&holds & &nulls.map_or(values.clone(), |nulls| &values & nulls.inner()))
                    })?
                }
                Test::Pattern(pattern) => cast(column, &DataType::Utf8)?
                    .as_string::<i32>()
                    .iter()
                    .map(|value| pattern.is_match(value.unwrap_or_default()))
                    .collect(),
            };
            passes = &passes | &if *negated { !&holds } else { holds };
        }
        Ok(passes)
    }
}

/// A column of one value.
fn bound(value: &str, field: &Field) -> Result<ArrayRef> {
    if matches!(field.kind, FieldType::Text(_)) || (field.kind.is_text() && value.is_empty()) {
        return Ok(std::sync::Arc::new(arrow::array::StringArray::from(vec![value])));
    }
    let typed = parse_column(&[value.trim()], field.kind, &Notation::default())?;
    let fault = typed.faults().next();
    fault.map_or(Ok(typed.column), |fault| {
        Err(Error::invalid(format!("{} in a range of `{}` {}", text::quoted(value), field.name, fault.cause)))
    })
}
