//! Registers: one value, replaced in various ways.

use super::call::Rank;
use super::{
    Call, Effect, Model, Shape, Unfit, agrees, initial_bool, initial_field, initial_int, legal_if, reads_register,
};
use crate::kernel::history::{Dialect, StepKind};
use crate::kernel::value::{Syntax, Value, Values};

/// `read`, `write` and, if it allows it, `cas`.
pub(super) struct Register {
    pub cas: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum RegisterOp {
    Read(Option<Value>),
    Write(Value),
    Cas(Value, Value),
    /// A compare-and-set that was answered with false.
    Differs(Value),
}

impl Model for Register {
    type State = Value;
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, _: &Values) -> Result<Value, String> {
        Ok(given.unwrap_or(Value::NIL))
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        match call.f {
            _ if !call.steps.is_empty() => Err(Unfit::Function),
            f if reads_register(f) => Ok(RegisterOp::Read(call.output)),
            Value::WRITE | Value::PUT | Value::W => call.argument().map(RegisterOp::Write),
            Value::CAS if self.cas || call.dialect != Dialect::Jepsen => {
                let [old, new] = call.pair("a pair of the old and the new value")?;
                Ok(if call.succeeded()? == Some(false) { RegisterOp::Differs(old) } else { RegisterOp::Cas(old, new) })
            }
            _ => Err(Unfit::Function),
        }
    }

    #[inline]
    fn step(&self, state: Value, op: &RegisterOp) -> impl IntoIterator<Item = Value> {
        match *op {
            RegisterOp::Read(seen) => legal_if(agrees(&seen, state), state),
            RegisterOp::Write(new) => Some(new),
            RegisterOp::Cas(old, new) => legal_if(state == old, new),
            RegisterOp::Differs(old) => legal_if(state != old, state),
        }
    }

    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        match *op {
            RegisterOp::Read(Some(seen)) => Effect::Sees(seen),
            RegisterOp::Read(None) | RegisterOp::Differs(_) => Effect::Reads,
            RegisterOp::Write(new) => Effect::Overwrites(new),
            RegisterOp::Cas(old, new) => Effect::Swaps(old, new),
        }
    }

    fn start_for(&self, op: &RegisterOp, values: &Values) -> Option<String> {
        if let RegisterOp::Cas(old, _) = *op { Some(values.print(old, Syntax::Json).to_string()) } else { None }
    }
}

/// Several registers, read and written together by transactions.
pub(super) struct MultiRegister;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Transaction(Vec<crate::kernel::history::Step>);

impl Model for MultiRegister {
    /// The registers that are not nil, sorted by key.
    type State = Vec<[Value; 2]>;
    type Op = Transaction;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String> {
        let Some(map) = given.filter(|value| !value.is_nil()) else { return Ok(Vec::new()) };
        let pairs = values.as_map(map).ok_or("expected a map from each register to its value")?;
        Ok(pairs.iter().filter(|pair| pair[1] != Value::NIL).copied().collect())
    }

    fn parse(&self, call: &Call) -> Result<Transaction, Unfit> {
        if call.input != Value::ABSENT || call.steps.iter().any(|step| step.kind == StepKind::Append) {
            return Err(Unfit::Function);
        }
        let known = call.steps.iter().filter(|step| call.output.is_some() || step.kind == StepKind::Write);
        Ok(Transaction(known.copied().collect()))
    }

    fn step(&self, mut state: Self::State, op: &Transaction) -> impl IntoIterator<Item = Self::State> {
        for step in &op.0 {
            match (step.kind, state.binary_search_by_key(&step.key, |pair| pair[0]), step.value) {
                (StepKind::Read, Ok(at), seen) if state[at][1] == seen => {}
                (_, Err(_), Value::NIL) => {}
                (StepKind::Read, ..) => return None,
                (_, Ok(at), Value::NIL) => drop(state.remove(at)),
                (_, Ok(at), new) => state[at][1] = new,
                (_, Err(at), new) => state.insert(at, [step.key, new]),
            }
        }
        Some(state)
    }

    fn effect(&self, op: &Transaction) -> Effect<Self::State> {
        if op.0.iter().all(|step| step.kind == StepKind::Read) { Effect::Reads } else { Effect::Other }
    }

    fn shape(&self) -> Shape {
        Shape::Registers
    }
}

/// A register that keeps the write that ranks best.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BestWins {
    Greatest,
    Least,
    /// Writes are `[value timestamp]`, and the first with the latest timestamp wins.
    Latest,
    /// The same, as one entry of a map, where `historycheck` too lets a stale write pass.
    LatestEntry,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum BestOp {
    Read(Option<Value>),
    /// With `must_win`, a write that loses is a violation, as the other tools' formats define it.
    Write {
        value: Value,
        rank: Rank,
        must_win: bool,
    },
}

impl BestWins {
    fn stamped(self) -> bool {
        matches!(self, BestWins::Latest | BestWins::LatestEntry)
    }

    /// Whether `op` is a write that is let pass, with no effect, once one of the rank `held` has been made.
    fn loses(self, op: &BestOp, held: &Rank) -> bool {
        matches!(op, BestOp::Write { rank, must_win: false, .. } if if self == BestWins::Least { rank > held } else { rank < held })
    }
}

impl Model for BestWins {
    type State = (Value, Option<Rank>);
    type Op = BestOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String> {
        let Some(start) = given.filter(|value| !value.is_nil()) else { return Ok((Value::NIL, None)) };
        if !self.stamped() {
            return Ok((start, Some(Rank::of(start, values).ok_or("expected a number")?)));
        }
        let at = initial_field(given, "at", values)?;
        initial_int(at, 0, values)?;
        Ok((initial_field(given, "value", values)?.unwrap_or(Value::NIL), at.and_then(|at| Rank::of(at, values))))
    }

    fn parse(&self, call: &Call) -> Result<BestOp, Unfit> {
        let must_win = call.dialect != Dialect::Jepsen && *self != BestWins::LatestEntry;
        let (value, ranked) = match call.f {
            Value::READ | Value::GET => return Ok(BestOp::Read(call.output)),
            Value::WRITE | Value::PUT if self.stamped() => (call.stamped()?.0, call.pair("a pair")?[1]),
            Value::WRITE => (call.argument()?, call.input),
            _ => return Err(Unfit::Function),
        };
        let unranked = if must_win { Unfit::Result } else { Unfit::Argument("a number") };
        let rank = Rank::of(ranked, call.values).filter(|rank| matches!(rank, Rank::Number(..))).ok_or(unranked)?;
        Ok(BestOp::Write { value, rank, must_win })
    }

    fn step(&self, state: Self::State, op: &BestOp) -> impl IntoIterator<Item = Self::State> {
        match op {
            BestOp::Read(seen) => legal_if(agrees(seen, state.0), state),
            BestOp::Write { value, rank, must_win } => {
                let wins = state.1.as_ref().is_none_or(|held| match self {
                    BestWins::Greatest => rank >= held,
                    BestWins::Least => rank <= held,
                    BestWins::Latest | BestWins::LatestEntry => rank > held,
                });
                if wins { Some((*value, Some(rank.clone()))) } else { legal_if(!must_win, state) }
            }
        }
    }

    fn effect(&self, op: &BestOp) -> Effect<Self::State> {
        if let BestOp::Read(_) = op { Effect::Reads } else { Effect::Other }
    }

    fn fold(&self, start: Self::State, ops: &[&BestOp], others: &[&BestOp], values: &Values) -> Option<String> {
        let mut writes = ops.iter().filter(|op| matches!(op, BestOp::Write { .. }));
        let (best, best_rank) = writes.try_fold(start, |state, op| self.step(state, op).into_iter().next())?;
        let order_matters = |op: &&BestOp| matches!(op, BestOp::Write { value, rank, must_win } if *must_win || (Some(rank) == best_rank.as_ref() && *value != best));
        match (values.print(best, Syntax::Json), &best_rank) {
            _ if ops.iter().chain(others).any(order_matters) => None,
            (best, Some(Rank::Number(_, at))) if self.stamped() => Some(format!(r#"{{"value":{best},"at":{at}}}"#)),
            (best, _) => Some(best.to_string()),
        }
    }

    fn absorbs(&self, state: &Self::State, op: &BestOp) -> bool {
        state.1.as_ref().is_some_and(|held| self.loses(op, held))
    }

    fn overrules(&self, winner: &BestOp, loser: &BestOp) -> bool {
        matches!(winner, BestOp::Write { rank, must_win: false, .. } if self.loses(loser, rank))
    }
}

/// A boolean under `set`, `clear` and `read`.
pub(super) struct Flag;

impl Model for Flag {
    type State = Value;
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Value, String> {
        initial_bool(given, values).map(Value::boolean)
    }

    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        match call.name() {
            "read" => Ok(RegisterOp::Read(call.output)),
            name @ ("set" | "clear") => call.argument().map(|_| RegisterOp::Write(Value::boolean(name == "set"))),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, state: Value, op: &RegisterOp) -> impl IntoIterator<Item = Value> {
        PLAIN.step(state, op)
    }

    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        PLAIN.effect(op)
    }
}

pub(super) const PLAIN: Register = Register { cas: false };
