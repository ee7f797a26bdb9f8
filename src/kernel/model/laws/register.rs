//! The laws of registers.

use super::{Concern, Folded, Footprint, Laws, Structure};
use crate::kernel::history::StepKind;
use crate::kernel::model::register::{BestOp, BestWins, Flag, MultiRegister, PLAIN, Register, RegisterOp, Transaction};
use crate::kernel::model::versioned::{Versioned, VersionedOp, VersionedRegister};
use crate::kernel::model::{Rank, Specification};
use crate::kernel::value::{Syntax, Value, Values};

impl Laws<Value, RegisterOp> for Register {
    fn footprint(&self, op: &RegisterOp) -> Footprint<Value> {
        match op {
            RegisterOp::Write(new) => Footprint::overwrites(*new),
            RegisterOp::Cas(old, new) => Footprint::swaps(*old, *new),
            RegisterOp::Read(Some(seen)) => Footprint::sees(*seen),
            RegisterOp::Read(None) | RegisterOp::Differs(_) => Footprint::READS,
        }
    }

    /// A compare-and-set is legal in just its old value.
    fn start_for(&self, op: &RegisterOp, values: &Values) -> Option<String> {
        let RegisterOp::Cas(old, _) = op else { return None };
        Some(values.print(*old, Syntax::Json).to_string())
    }
}

impl Laws<Value, RegisterOp> for Flag {
    fn footprint(&self, op: &RegisterOp) -> Footprint<Value> {
        PLAIN.footprint(op)
    }
}

impl Laws<Vec<[Value; 2]>, Transaction> for MultiRegister {
    fn footprint(&self, Transaction(steps): &Transaction) -> Footprint<Vec<[Value; 2]>> {
        Footprint::reads_if(steps.iter().all(|step| step.kind == StepKind::Read))
    }

    fn structure(&self) -> Structure {
        Structure::Registers
    }
}

type Best = (Value, Option<Rank>);

impl Laws<Best, BestOp> for BestWins {
    fn footprint(&self, op: &BestOp) -> Footprint<Best> {
        Footprint::reads_if(matches!(op, BestOp::Read(_)))
    }

    fn structure(&self) -> Structure {
        Structure::Ranked
    }

    fn concern(&self, op: &BestOp) -> Concern {
        match *op {
            BestOp::Write { value, .. } => Concern::Adds(value),
            BestOp::Read(seen) => seen.map_or(Concern::Other, Concern::About),
        }
    }

    /// The rank that is held only improves, so a write that ranks worse than it never wins.
    fn absorbs(&self, (_, held): &Best, op: &BestOp) -> bool {
        match (op, held) {
            (BestOp::Write { rank, must_win: false, .. }, Some(held)) => rank != held && !self.replaces(rank, held),
            _ => false,
        }
    }

    /// Writes that may lose are always legal, and what is left is one of the best rank. Unless two values tie with the
    /// best of the settled ones, those can all go first, in any one order.
    fn fold(&self, start: Best, settled: &[&BestOp], open: &[&BestOp], values: &Values) -> Option<Folded<Best>> {
        let mut state = start;
        for write in settled.iter().filter(|op| matches!(op, BestOp::Write { .. })) {
            state = self.step(state, write).ok()?.into_iter().next()?;
        }
        let (best, best_rank) = &state;
        for op in settled.iter().chain(open) {
            if let BestOp::Write { value, rank, must_win } = op
                && (*must_win || (Some(rank) == best_rank.as_ref() && value != best))
            {
                return None;
            }
        }
        let value = values.print(*best, Syntax::Json);
        let json = match best_rank {
            Some(at) if self.stamped() => format!(r#"{{"value":{value},"at":{}}}"#, at.integer_text()?),
            None if self.stamped() && !best.is_nil() => format!(r#"{{"value":{value}}}"#),
            _ => value.to_string(),
        };
        Some(Folded { state, json })
    }
}

impl Laws<Versioned, VersionedOp> for VersionedRegister {
    fn footprint(&self, op: &VersionedOp) -> Footprint<Versioned> {
        match (op.version, op.found, op.written) {
            (Some(version), Some(value), None) => Footprint::sees(Versioned { version, value }),
            (_, _, None) => Footprint::READS,
            (Some(version), _, Some(value)) => Footprint::leaves(Versioned { version, value }),
            (None, _, Some(_)) => Footprint::UNKNOWN,
        }
    }

    /// An operation that reports a version, and a value that it read or wrote, has said all of the state after it.
    fn start_for(&self, op: &VersionedOp, values: &Values) -> Option<String> {
        op.found.or(op.written)?;
        let version = op.version?.wrapping_sub(op.written.is_some().into());
        Some(format!("[{version},{}]", values.print(op.found.unwrap_or(Value::NIL), Syntax::Json)))
    }
}
