//! A register whose operations report its version.

use super::{Survey, Workload, linearizable};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::objects::versioned::{Versioned, VersionedOp, VersionedRegister};
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    let empty = |_| Cell { version: 0, held: Value::NIL };
    let faults = vec![faults::stale_read()];
    Workload {
        specification: kernel::objects::versioned_register(),
        hints: hints_of::<VersionedRegister>(),
        aliases: &[],
        summary: "read, write [version v], cas [version [old new]]; each update raises the version".into(),
        recognise: |survey| survey.fit_if(fits(survey)),
        claims: super::register::claims,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(Simulation { keys_in_tuples: true, ..Simulation::new(empty, faults) }.into()),
    }
}

/// Whether every argument is `[nil v]`, with a place for the version, and some completion fills that in. A read with
/// such an argument is also enough, since a plain register's read has none.
pub(super) fn fits(survey: &Survey) -> bool {
    let history = survey.history;
    let version = |pair| history.values.as_pair(pair).map(|[version, _]| version);
    let has_version = |pair| version(pair).is_some_and(|version| history.values.as_int(version).is_some());
    survey.calls_only(&["read", "write", "cas"])
        && history.ops.iter().all(|op| version(op.input) == Some(Value::NIL))
        && history.ops.iter().any(|op| op.f == Value::READ || has_version(op.output))
}

struct Cell {
    version: i64,
    held: Value,
}

fn unversioned(f: &'static str, argument: Value, draw: &mut Draw) -> Request {
    request(f, draw.values.list(&[Value::NIL, argument]))
}

impl Simulated for Cell {
    fn request(&mut self, draw: &mut Draw) -> Request {
        match draw.rng.u8(..4) {
            0 => unversioned("write", draw.value(), draw),
            1 => {
                let (old, new) = (draw.familiar(), draw.number());
                unversioned("cas", draw.pair(old, new), draw)
            }
            _ => unversioned("read", Value::NIL, draw),
        }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let [_, argument] = values.as_pair(request.input)?;
        let reported = if request.f == "read" { self.held } else { argument };
        self.held = match request.f {
            "write" => argument,
            "cas" => values.as_pair(argument).filter(|&[old, _]| old == self.held)?[1],
            _ => self.held,
        };
        self.version += i64::from(request.f != "read");
        let version = values.int(self.version);
        Some(values.list(&[version, reported]))
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        Some([unversioned("write", draw.values.int(fresh), draw), unversioned("read", Value::NIL, draw)])
    }
}

impl Hints for VersionedRegister {
    fn effect(&self, op: &VersionedOp) -> Effect<Versioned> {
        match (op.version, op.found, op.written) {
            (Some(version), Some(value), None) => Effect::Sees(Versioned { version, value }),
            (_, _, None) => Effect::Reads,
            (Some(version), Some(old), Some(value)) => {
                Effect::Swaps(Versioned { version: version.wrapping_sub(1), value: old }, Versioned { version, value })
            }
            (Some(version), None, Some(value)) => Effect::Leaves(Versioned { version, value }),
            (None, None, Some(_)) => Effect::Blind,
            (None, Some(_), Some(_)) => Effect::Other,
        }
    }
}
