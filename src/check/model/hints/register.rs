//! Hints for registers.

use crate::check::model::{Effect, Hints, Shape};
use crate::kernel::history::StepKind;
use crate::kernel::model::register::{BestOp, BestWins, Flag, MultiRegister, PLAIN, Register, RegisterOp, Transaction};
use crate::kernel::value::Value;

impl Hints for Register {
    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        match *op {
            RegisterOp::Read(Some(seen)) => Effect::Sees(seen),
            RegisterOp::Read(None) | RegisterOp::Differs(_) => Effect::Reads,
            RegisterOp::Write(new) => Effect::Overwrites(new),
            RegisterOp::Cas(old, new) => Effect::Swaps(old, new),
        }
    }
}

impl Hints for MultiRegister {
    fn effect(&self, op: &Transaction) -> Effect<Self::State> {
        if op.0.iter().all(|step| step.kind == StepKind::Read) { Effect::Reads } else { Effect::Other }
    }

    fn shape(&self) -> Shape {
        Shape::Registers
    }
}

impl Hints for BestWins {
    fn effect(&self, op: &BestOp) -> Effect<Self::State> {
        if let BestOp::Read(_) = op { Effect::Reads } else { Effect::Other }
    }

    fn overrules(&self, winner: &BestOp, loser: &BestOp) -> bool {
        let (BestOp::Write { rank: higher, must_win: false, .. }, BestOp::Write { rank: lower, must_win: false, .. }) =
            (winner, loser)
        else {
            return false;
        };
        if *self == BestWins::Least { lower > higher } else { lower < higher }
    }
}

impl Hints for Flag {
    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        PLAIN.effect(op)
    }
}
