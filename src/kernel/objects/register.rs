//! Registers: one value, replaced in various ways.

use crate::kernel::history::{Conventions, Step, StepKind};
use crate::kernel::model::laws::{Folded, Laws};
use crate::kernel::model::{
    Call, Effect, End, Mistake, Rank, Role, Shape, Specification, Unfit, agrees, initial_bool, initial_fields,
    legal_if, reads_register,
};
use crate::kernel::value::{Syntax, Value, Values};

/// `read`, `write` and, if it allows it, `cas`.
pub(crate) struct Register {
    pub cas: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum RegisterOp {
    Read(Option<Value>),
    Write(Value),
    Cas(Value, Value),
    /// A compare-and-set that was answered with false.
    Differs(Value),
}

impl Specification for Register {
    type State = Value;
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, _: &Values, _: &Conventions) -> Result<Value, String> {
        Ok(given.unwrap_or(Value::NIL))
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        match call.f {
            _ if !call.steps.is_empty() => Err(Unfit::Function),
            f if reads_register(f) => Ok(RegisterOp::Read(call.output)),
            Value::WRITE | Value::PUT | Value::W => call.argument().map(RegisterOp::Write),
            Value::CAS if self.cas || call.conventions.always_has_cas => {
                let [old, new] = call.pair("a pair of the old and the new value")?;
                Ok(if call.succeeded()? == Some(false) { RegisterOp::Differs(old) } else { RegisterOp::Cas(old, new) })
            }
            _ => Err(Unfit::Function),
        }
    }

    #[inline]
    fn step(&self, state: Value, op: &RegisterOp) -> Result<impl IntoIterator<Item = Value>, Mistake> {
        Ok(match *op {
            RegisterOp::Read(seen) => legal_if(agrees(&seen, state), state),
            RegisterOp::Write(new) => Some(new),
            RegisterOp::Cas(old, new) => legal_if(state == old, new),
            RegisterOp::Differs(old) => legal_if(state != old, state),
        })
    }
}

/// Several registers, read and written together by transactions.
pub(crate) struct MultiRegister;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Transaction(pub Vec<Step>);

impl Specification for MultiRegister {
    /// The registers that are not nil, sorted by key.
    type State = Vec<[Value; 2]>;
    type Op = Transaction;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Self::State, String> {
        let Some(map) = given.filter(|value| !value.is_nil()) else { return Ok(Vec::new()) };
        let pairs = values.as_map(map).ok_or("expected a map from each register to its value")?;
        Ok(pairs.iter().filter(|pair| pair[1] != Value::NIL).copied().collect())
    }

    fn parse(&self, call: &Call) -> Result<Transaction, Unfit> {
        if call.input != Value::ABSENT
            || call.steps.iter().any(|step| !matches!(step.kind, StepKind::Read | StepKind::Write))
        {
            return Err(Unfit::Function);
        }
        let known = call.steps.iter().filter(|step| call.output.is_some() || step.kind == StepKind::Write);
        Ok(Transaction(known.copied().collect()))
    }

    fn step(&self, mut state: Self::State, op: &Transaction) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        for step in &op.0 {
            match (step.kind, state.binary_search_by_key(&step.key, |pair| pair[0]), step.value) {
                (StepKind::Read, Ok(at), seen) if state[at][1] == seen => {}
                (_, Err(_), Value::NIL) => {}
                (StepKind::Read, ..) => return Ok(None),
                (_, Ok(at), Value::NIL) => drop(state.remove(at)),
                (_, Ok(at), new) => state[at][1] = new,
                (_, Err(at), new) => state.insert(at, [step.key, new]),
            }
        }
        Ok(Some(state))
    }
}

/// A register that keeps the write that ranks best.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BestWins {
    Greatest,
    Least,
    /// Writes are `[value timestamp]`, and the first with the latest timestamp wins.
    Latest,
    /// As `Latest`, for one entry of a map. Here a write that loses is legal even in `historycheck` files.
    LatestEntry,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum BestOp {
    Read(Option<Value>),
    /// With `must_win`, a write that loses is a violation, as the other tools' formats define it.
    Write {
        value: Value,
        rank: Rank,
        must_win: bool,
    },
}

impl BestWins {
    pub fn stamped(self) -> bool {
        matches!(self, BestWins::Latest | BestWins::LatestEntry)
    }

    /// Whether a write of `rank` replaces one of the rank `held`.
    pub fn replaces(self, rank: &Rank, held: &Rank) -> bool {
        match self {
            BestWins::Greatest => rank >= held,
            BestWins::Least => rank <= held,
            BestWins::Latest | BestWins::LatestEntry => rank > held,
        }
    }

    /// The rank of a written number, or of a timestamp, which is an integer.
    fn rank(self, value: Value, values: &Values) -> Option<Rank> {
        if self.stamped() { Rank::of_integer(value, values) } else { Rank::of_number(value, values) }
    }
}

impl Specification for BestWins {
    type State = (Value, Option<Rank>);
    type Op = BestOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Self::State, String> {
        let Some(start) = given.filter(|value| !value.is_nil()) else { return Ok((Value::NIL, None)) };
        if !self.stamped() {
            return Ok((start, Some(self.rank(start, values).ok_or("expected a number")?)));
        }
        let [value, at] = initial_fields(given, ["value", "at"], values)?;
        let rank = match at {
            None | Some(Value::NIL) => None,
            Some(at) => Some(self.rank(at, values).ok_or("expected an integer timestamp")?),
        };
        Ok((value.unwrap_or(Value::NIL), rank))
    }

    fn parse(&self, call: &Call) -> Result<BestOp, Unfit> {
        let must_win = call.conventions.ranked_writes_must_win && *self != BestWins::LatestEntry;
        let (value, rank) = match call.f {
            Value::READ | Value::GET => return Ok(BestOp::Read(call.output)),
            Value::WRITE | Value::PUT if self.stamped() => call.stamped()?,
            Value::WRITE => {
                let unranked = if must_win { Unfit::Result } else { Unfit::Argument("a number") };
                (call.argument()?, self.rank(call.input, call.values).ok_or(unranked)?)
            }
            _ => return Err(Unfit::Function),
        };
        Ok(BestOp::Write { value, rank, must_win })
    }

    fn step(&self, state: Self::State, op: &BestOp) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        Ok(match op {
            BestOp::Read(seen) => legal_if(agrees(seen, state.0), state),
            BestOp::Write { value, rank, must_win } => {
                let wins = state.1.as_ref().is_none_or(|held| self.replaces(rank, held));
                if wins { Some((*value, Some(rank.clone()))) } else { legal_if(!must_win, state) }
            }
        })
    }
}

/// A boolean under `set`, `clear` and `read`.
pub(crate) struct Flag;

impl Specification for Flag {
    type State = Value;
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Value, String> {
        initial_bool(given, values).map(Value::boolean)
    }

    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        match call.name() {
            "read" => Ok(RegisterOp::Read(call.output)),
            // A result of false from `clear` is the value that it wrote, and does not mean that it was refused.
            "clear" if call.is_refused() => Ok(RegisterOp::Write(Value::FALSE)),
            name @ ("set" | "clear") => call.argument().map(|_| RegisterOp::Write(Value::boolean(name == "set"))),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, state: Value, op: &RegisterOp) -> Result<impl IntoIterator<Item = Value>, Mistake> {
        PLAIN.step(state, op)
    }
}

pub(crate) const PLAIN: Register = Register { cas: false };

// The laws.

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

    /// Writes that are allowed to lose are always legal, and leave the value of the best rank in any order. So the
    /// settled ones can all go first, unless a write of another value ties with the best of them.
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
