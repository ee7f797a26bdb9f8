//! A register whose every update raises its version by one, as etcd's does.

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::Laws;
use crate::kernel::model::{Call, Effect, Mistake, Specification, Unfit, agrees, initial_int, legal_if};
use crate::kernel::value::{Syntax, Value, Values};

pub(crate) struct VersionedRegister;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Versioned {
    pub version: i64,
    pub value: Value,
}

/// A read, a write or a compare-and-set. A field that the history did not record is `None`, and matches anything.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VersionedOp {
    /// The register's version after the operation.
    pub version: Option<i64>,
    /// The value that it found.
    pub found: Option<Value>,
    /// The value that it wrote; `None` for a read.
    pub written: Option<Value>,
}

/// Why two operations cannot both have had their results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clash {
    /// The later operation found a lower version than the earlier one left.
    WentBack,
    /// Both are updates, and they made the same version.
    MadeTwice,
    /// They show one version with two values.
    TwoValues,
}

impl VersionedOp {
    /// The version and value that it found, and those that it left.
    fn before_and_after(&self) -> Option<[(i64, Option<Value>); 2]> {
        let version = self.version?;
        let before = version.wrapping_sub(self.written.is_some().into());
        Some([(before, self.found), (version, self.written.or(self.found))])
    }

    /// The version that it found.
    pub fn version_found(&self) -> Option<i64> {
        self.before_and_after().map(|[(version, _), _]| version)
    }

    /// Why this operation and `other` contradict each other, if they do. `comes_first` says that this one must take
    /// effect before `other`.
    ///
    /// In any order, the version is the initial one plus the number of updates so far. So the version never falls, each
    /// version is made by exactly one update, and each has exactly one value.
    pub(crate) fn clash(&self, other: &VersionedOp, comes_first: bool) -> Option<Clash> {
        let (own, others) = (self.before_and_after()?, other.before_and_after()?);
        let ([_, (left, _)], [(found, _), (others_left, _)]) = (own, others);
        let differ = |(version, value): (i64, Option<Value>), (other_version, other_value): (i64, Option<Value>)| {
            version == other_version && value.zip(other_value).is_some_and(|(value, other)| value != other)
        };
        if self.written.is_some() && other.written.is_some() && left == others_left {
            Some(Clash::MadeTwice)
        } else if comes_first && found.wrapping_sub(left) < 0 {
            Some(Clash::WentBack)
        } else {
            own.iter().any(|&shown| others.iter().any(|&also| differ(shown, also))).then_some(Clash::TwoValues)
        }
    }
}

impl Specification for VersionedRegister {
    type State = Versioned;
    type Op = VersionedOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Versioned, String> {
        let Some(given) = given.filter(|given| !given.is_nil()) else {
            return Ok(Versioned { version: 0, value: Value::NIL });
        };
        let [version, value] =
            values.as_pair(given).ok_or_else(|| format!("expected [version, value], not {}", values.brief(given)))?;
        Ok(Versioned { version: initial_int(Some(version), 0, values)?, value })
    }

    fn parse(&self, call: &Call) -> Result<VersionedOp, Unfit> {
        let [version, reported] = match call.output {
            None | Some(Value::NIL) => [Value::NIL; 2],
            Some(output) => call.values.as_pair(output).ok_or(Unfit::Result)?,
        };
        let version = if version.is_nil() { None } else { Some(call.values.as_int(version).ok_or(Unfit::Result)?) };
        if call.f == Value::READ {
            return Ok(VersionedOp { version, found: Some(reported).filter(|seen| !seen.is_nil()), written: None });
        }
        if !matches!(call.f, Value::WRITE | Value::CAS) {
            return Err(Unfit::Function);
        }
        let [_, argument] = call.pair("a pair of a version and a value")?;
        if !reported.is_nil() && reported != argument {
            return Err(Unfit::Mismatch);
        }
        if call.f == Value::WRITE {
            return Ok(VersionedOp { version, found: None, written: Some(argument) });
        }
        let [old, new] = call.values.as_pair(argument).ok_or(Unfit::Argument("a version and an [old new] pair"))?;
        Ok(VersionedOp { version, found: Some(old), written: Some(new) })
    }

    fn step(&self, before: Versioned, op: &VersionedOp) -> Result<impl IntoIterator<Item = Versioned>, Mistake> {
        let after = match op.written {
            Some(value) => Versioned { version: before.version.wrapping_add(1), value },
            None => before,
        };
        Ok(legal_if(agrees(&op.found, before.value) && agrees(&op.version, after.version), after))
    }
}

impl Laws<Versioned, VersionedOp> for VersionedRegister {
    fn effect(&self, op: &VersionedOp) -> Effect<Versioned> {
        match (op.version, op.found, op.written) {
            (Some(version), Some(value), None) => Effect::Sees(Versioned { version, value }),
            (_, _, None) => Effect::Reads,
            (Some(version), _, Some(value)) => Effect::Leaves(Versioned { version, value }),
            (None, _, Some(_)) => Effect::Other,
        }
    }

    /// An operation that reports a version, and a value that it read or wrote, determines the whole state after it.
    fn start_for(&self, op: &VersionedOp, values: &Values) -> Option<String> {
        op.found.or(op.written)?;
        let version = op.version?.wrapping_sub(op.written.is_some().into());
        Some(format!("[{version},{}]", values.print(op.found.unwrap_or(Value::NIL), Syntax::Json)))
    }
}
