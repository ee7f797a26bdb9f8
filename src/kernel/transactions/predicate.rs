//! The `WHERE` clause of a predicate read, `[:rp predicate rows]`.
//!
//! A row is a key whose value is not nil. No predicate matches a key that has no row.

use std::cmp::Ordering;

use crate::kernel::value::{Value, Values, View};

/// The supported predicates, as the message about an unknown one lists them.
pub(super) const KNOWN_PREDICATES: &str =
    "true, [= v], [mod m r], [between lo hi], [keys lo hi] and [keys-before lo hi]";

/// A pair such as `["a", "m"]` is a key range, but an unsupported predicate such as `["like", "z%"]` has the same form.
/// So a pair that starts with one of these words is refused, and not misread as a range.
const SQL_OPERATORS: &[&str] = &[
    "<", "<=", ">", ">=", "<>", "!=", "not=", "not", "in", "like", "prefix", "limit", "count", "sum", "min", "max",
    "avg", "keys", "between", "mod",
];

/// A parsed predicate: a condition, and the keys that it is applied to.
#[derive(Clone, Copy, Debug)]
pub struct Predicate<'a> {
    /// `[:among keys p]` applies `p` to these keys only. A counterexample narrows its predicate reads this way.
    pub among: Option<&'a [Value]>,
    /// `[:table t p]` applies `p` to the keys `[t k]` only, and a key range in `p` is a range of `k`.
    pub table: Option<Value>,
    /// What a row must satisfy.
    pub condition: Condition,
}

/// What a row must satisfy to match.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    /// Its key is in the range. `:true` is the range with no ends.
    Keys(Range),
    /// Its value is this one.
    Equals(Value),
    /// Its value is in the range.
    Between(Range),
    /// Its value leaves this remainder. As in SQL, the remainder of a negative value is negative.
    Mod {
        /// What the value is divided by. It is positive.
        modulus: i64,
        /// What must be left.
        remainder: i64,
    },
}

/// A range in the order of [`Values::compare`]. An end that is nil is unbounded.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// The lower end, which is included.
    pub low: Value,
    /// The upper end.
    pub high: Value,
    /// Whether the upper end is included.
    pub includes_high: bool,
}

impl Range {
    const EVERYTHING: Range = Range::inclusive(Value::NIL, Value::NIL);

    const fn inclusive(low: Value, high: Value) -> Range {
        Range { low, high, includes_high: true }
    }

    /// Whether `value` lies before the lower end.
    #[inline]
    pub fn starts_after(self, value: Value, values: &Values) -> bool {
        self.low != Value::NIL && values.compare(value, self.low) == Ordering::Less
    }

    /// Whether `value` lies past the upper end.
    #[inline]
    pub fn ends_before(self, value: Value, values: &Values) -> bool {
        if self.high == Value::NIL {
            return false;
        }
        match values.compare(value, self.high) {
            Ordering::Less => false,
            Ordering::Equal => !self.includes_high,
            Ordering::Greater => true,
        }
    }

    #[inline]
    fn contains(self, value: Value, values: &Values) -> bool {
        !self.starts_after(value, values) && !self.ends_before(value, values)
    }

    /// Whether `value` has the type of both ends. How a database orders a number against a string is anybody's guess.
    pub fn is_comparable(self, value: Value, values: &Values) -> bool {
        let has_type_of = |end: Value| match values.view(end) {
            View::Nil => true,
            View::Int(_) | View::Number(_) => matches!(values.view(value), View::Int(_) | View::Number(_)),
            View::Text(_) => matches!(values.view(value), View::Text(_)),
            View::List(_) => matches!(values.view(value), View::List(_)),
            View::Bool(_) | View::Set(_) | View::Map(_) => false,
        };
        has_type_of(self.low) && has_type_of(self.high)
    }
}

impl<'a> Predicate<'a> {
    /// `None` if `written` is not a predicate that is known here.
    pub fn parse(written: Value, values: &'a Values) -> Option<Predicate<'a>> {
        let (among, inner) = match arguments_of("among", written, values) {
            Some([keys, inner]) => (Some(values.as_items(keys)?), inner),
            None => (None, written),
        };
        let (table, inner) = match arguments_of("table", inner, values) {
            Some([table, inner]) => (Some(table), inner),
            None => (None, inner),
        };
        Some(Predicate { among, table, condition: Condition::parse(inner, values)? })
    }

    /// The predicate as its user wrote it, without the `among` that a counterexample has put around it.
    pub fn unnarrowed(written: Value, values: &Values) -> Value {
        arguments_of("among", written, values).map_or(written, |[_, inner]| inner)
    }

    /// Whether `key` is in the predicate's table and key range. Its row then matches if `Condition::admits` accepts the
    /// value. `among` is not considered here.
    #[inline]
    pub fn covers(&self, key: Value, values: &Values) -> bool {
        let key_in_table = match (self.table, values.as_pair(key)) {
            (None, _) => key,
            (Some(table), Some([own_table, inner])) if own_table == table => inner,
            (Some(_), _) => return false,
        };
        match self.condition {
            Condition::Keys(range) => range.contains(key_in_table, values),
            _ => true,
        }
    }

    /// Why a returned row that does not match is more likely recorded in another way than wrong.
    pub(super) fn likely_misspelling(&self, key: Value, value: Value, values: &Values) -> Option<&'static str> {
        let is_backwards = |range: Range| range.low != Value::NIL && range.ends_before(range.low, values);
        match self.condition {
            _ if value == Value::NIL => Some("its value is nil, which stands for no row; record NULL as a string"),
            _ if self.table.is_some() && values.as_pair(key).is_none() => {
                Some("the keys of a table must be pairs [table key], in results too")
            }
            Condition::Keys(range) if is_backwards(range) && range.low != range.high => {
                Some("the range is backwards; put its lower end first, and give an open end as null")
            }
            _ => None,
        }
    }
}

/// The two arguments of `[name a b]`.
fn arguments_of(name: &str, written: Value, values: &Values) -> Option<[Value; 2]> {
    match *values.as_items(written)? {
        [head, first, second] if values.as_text(head) == Some(name) => Some([first, second]),
        _ => None,
    }
}

impl Condition {
    fn parse(written: Value, values: &Values) -> Option<Condition> {
        if written == Value::TRUE || values.as_text(written) == Some("true") {
            return Some(Condition::Keys(Range::EVERYTHING));
        }
        let View::List([head, arguments @ ..]) = values.view(written) else { return None };
        match (values.as_text(*head), arguments) {
            (Some("="), &[value]) => Some(Condition::Equals(value)),
            (Some("between"), &[low, high]) => Some(Condition::Between(Range::inclusive(low, high))),
            (Some("keys"), &[low, high]) => Some(Condition::Keys(Range::inclusive(low, high))),
            (Some("keys-before"), &[low, high]) => Some(Condition::Keys(Range { low, high, includes_high: false })),
            (Some("mod"), &[modulus, remainder]) => {
                let modulus = values.as_int(modulus).filter(|&modulus| modulus > 0)?;
                Some(Condition::Mod { modulus, remainder: values.as_int(remainder)? })
            }
            // `[lo hi]` is short for `[:keys lo hi]`.
            (None, &[high]) => Some(Condition::Keys(Range::inclusive(*head, high))),
            // The same for a string `lo`, unless it is a known operator, or sorts after `hi` and so is likely one.
            (Some(text), &[high]) => {
                let range = Range::inclusive(*head, high);
                let is_operator = SQL_OPERATORS.iter().any(|operator| operator.eq_ignore_ascii_case(text));
                (!is_operator && range.contains(*head, values)).then_some(Condition::Keys(range))
            }
            _ => None,
        }
    }

    /// Whether a key that the predicate covers matches while it holds `value`.
    #[inline]
    pub fn admits(self, value: Value, values: &Values) -> bool {
        match self {
            _ if value == Value::NIL => false,
            Condition::Keys(_) => true,
            Condition::Equals(wanted) => value == wanted,
            Condition::Between(range) => range.contains(value, values),
            Condition::Mod { modulus, remainder } => values.as_int(value).is_some_and(|n| n % modulus == remainder),
        }
    }
}
