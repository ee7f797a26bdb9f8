//! The laws of registers.

use super::{Folded, Laws};
use crate::kernel::history::StepKind;
use crate::kernel::model::register::{BestOp, BestWins, Flag, MultiRegister, PLAIN, Register, RegisterOp, Transaction};
use crate::kernel::model::versioned::{Versioned, VersionedOp, VersionedRegister};
use crate::kernel::model::{Effect, End, Rank, Role, Shape, Specification};
use crate::kernel::value::{Syntax, Value, Values};

impl Laws<Value, RegisterOp> for Register {
    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        match op {
            RegisterOp::Write(new) => Effect::Overwrites(*new),
            RegisterOp::Cas(old, new) => Effect::Swaps(*old, *new),
            RegisterOp::Read(Some(seen)) => Effect::Sees(*seen),
            RegisterOp::Read(None) | RegisterOp::Differs(_) => Effect::Reads,
        }
    }

    /// A compare-and-set is legal in just its old value.
    fn start_for(&self, op: &RegisterOp, values: &Values) -> Option<String> {
        let RegisterOp::Cas(old, _) = op else { return None };
        Some(values.print(*old, Syntax::Json).to_string())
    }
}

impl Laws<Value, RegisterOp> for Flag {
    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        PLAIN.effect(op)
    }
}

impl Laws<Vec<[Value; 2]>, Transaction> for MultiRegister {
    fn effect(&self, Transaction(steps): &Transaction) -> Effect<Vec<[Value; 2]>> {
        Effect::reads_if(steps.iter().all(|step| step.kind == StepKind::Read))
    }

    fn shape(&self) -> Shape {
        Shape::Registers
    }
}

type Best = (Value, Option<Rank>);

impl Laws<Best, BestOp> for BestWins {
    fn effect(&self, op: &BestOp) -> Effect<Best> {
        Effect::reads_if(matches!(op, BestOp::Read(_)))
    }

    fn shape(&self) -> Shape {
        Shape::Ranked
    }

    fn role(&self, op: &BestOp) -> Role {
        match *op {
            BestOp::Write { value, .. } => Role::Put(value, End::Back),
            BestOp::Read(seen) => seen.map_or(Role::Other, Role::About),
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
    fn effect(&self, op: &VersionedOp) -> Effect<Versioned> {
        match (op.version, op.found, op.written) {
            (Some(version), Some(value), None) => Effect::Sees(Versioned { version, value }),
            (_, _, None) => Effect::Reads,
            (Some(version), _, Some(value)) => Effect::Leaves(Versioned { version, value }),
            (None, _, Some(_)) => Effect::Other,
        }
    }

    /// An operation that reports a version, and a value that it read or wrote, has said all of the state after it.
    fn start_for(&self, op: &VersionedOp, values: &Values) -> Option<String> {
        op.found.or(op.written)?;
        let version = op.version?.wrapping_sub(op.written.is_some().into());
        Some(format!("[{version},{}]", values.print(op.found.unwrap_or(Value::NIL), Syntax::Json)))
    }
}
