//! A script as a specification.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use foldhash::{HashMap, HashSet};

use super::datum::{Datum, Token};
use super::effects::Explored;
use super::fields::Fields;
use super::memo::Memo;
use super::program::{Failure, Function, MAX_TICKS, Outcomes, Program};
use crate::check::model::{Effect, Hints, resumed};
use crate::kernel::budget::Limits;
use crate::kernel::history::Conventions;
use crate::kernel::model::{Call, Mistake, Specification, Unfit};
use crate::kernel::value::{Syntax, Value, Values};

/// Remembered steps may take one part in this many of the memory budget.
const MEMORY_SHARE: u64 = 8;

/// One of the distinct operations that a [`Machine`] has met.
#[derive(Debug)]
pub(super) struct Operation {
    /// Its place among them.
    pub number: usize,
    pub fields: Fields,
    hint: Hint,
    /// The state that it leaves, if `step` does not look at the one before. Found when it is first asked for.
    overwrite: OnceLock<Option<Datum>>,
}

#[derive(Debug)]
enum Hint {
    None,
    Reads,
    Overwrites(Datum),
}

impl PartialEq for Operation {
    fn eq(&self, other: &Operation) -> bool {
        self.number == other.number
    }
}

impl Eq for Operation {}

impl Hash for Operation {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.number.hash(hasher);
    }
}

/// A script, with all that it has been asked about one history and the parts of it that reduction tries.
pub(super) struct Machine {
    pub program: Program,
    met: Mutex<Met>,
    memo: Mutex<Memo>,
    explored: Mutex<Explored>,
    /// The functions of which some operation has looked at the state.
    stateful_functions: Mutex<HashSet<Datum>>,
    /// Once a call has run away, every later one fails at once.
    runaway: OnceLock<Mistake>,
    has_relied_on_hints: AtomicBool,
}

/// The initial states and the distinct operations that a script has been given.
#[derive(Default)]
pub(super) struct Met {
    pub starts: Vec<Datum>,
    pub operations: Vec<Arc<Operation>>,
    by_fields: HashMap<Fields, Arc<Operation>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

impl Machine {
    pub fn new(program: Program, limits: Limits) -> Machine {
        Machine {
            program,
            met: Mutex::default(),
            memo: Mutex::new(Memo::new((limits.max_memory / MEMORY_SHARE) as usize)),
            explored: Mutex::default(),
            stateful_functions: Mutex::default(),
            runaway: OnceLock::new(),
            has_relied_on_hints: AtomicBool::new(false),
        }
    }

    /// Whether an engine was told something that only the script's hints say.
    pub fn has_relied_on_hints(&self) -> bool {
        self.has_relied_on_hints.load(Relaxed)
    }

    /// Makes a call of the script that may take `ticks`, unless an earlier call has run away.
    fn guarded<T>(&self, ticks: u64, call: impl FnOnce() -> Result<T, Failure>) -> Result<T, Mistake> {
        if let Some(mistake) = self.runaway.get() {
            return Err(mistake.clone());
        }
        call().map_err(|Failure { mistake, ran_away }| {
            if ran_away && ticks == MAX_TICKS {
                self.runaway.get_or_init(|| mistake.clone());
            }
            mistake
        })
    }

    /// Notes that a history begins in `start`, so that effects are explored from there too.
    fn note_start(&self, start: Datum) -> Datum {
        let mut met = lock(&self.met);
        if met.starts.len() <= Explored::MOST_STATES && !met.starts.contains(&start) {
            met.starts.push(start.clone());
        }
        start
    }

    fn operation(&self, call: &Call) -> Result<Arc<Operation>, Mistake> {
        let fields = Fields::of(call, &self.program);
        let mut met = lock(&self.met);
        if let Some(known) = met.by_fields.get(&fields) {
            return Ok(known.clone());
        }
        let hint = self.hint(&fields, met.starts.first())?;
        let operation = Arc::new(Operation {
            number: met.operations.len(),
            fields: fields.clone(),
            hint,
            overwrite: OnceLock::new(),
        });
        met.operations.push(operation.clone());
        met.by_fields.insert(fields, operation.clone());
        Ok(operation)
    }

    /// Whether the script defines `hint`, and it returns `True` for `op`.
    fn says(&self, hint: Option<&Function>, op: &Fields) -> Result<bool, Mistake> {
        let Some(function) = hint else { return Ok(false) };
        let answer = self.guarded(MAX_TICKS, || self.program.ask(function, op))?;
        Ok(answer.tokens().read() == Token::Bool(true))
    }

    /// `start` is a state to try an overwrite in, to learn what it leaves.
    fn hint(&self, op: &Fields, start: Option<&Datum>) -> Result<Hint, Mistake> {
        if self.says(self.program.reads.as_ref(), op)? {
            return Ok(Hint::Reads);
        }
        let (Some(start), true) = (start, self.says(self.program.overwrites.as_ref(), op)?) else {
            return Ok(Hint::None);
        };
        let outcomes = self.guarded(MAX_TICKS, || self.program.step(start, op, MAX_TICKS))?;
        match outcomes.iter().find(|&outcome| outcome != start).or(outcomes.first()) {
            Some(left) => Ok(Hint::Overwrites(left.clone())),
            None => Err(self.false_hint("overwrites", start, op, &outcomes, "")),
        }
    }

    /// The outcomes of `op` in `state`, if they bear out its hint.
    pub fn step(&self, state: &Datum, op: &Operation, ticks: u64) -> Result<Outcomes, Mistake> {
        if let Some(known) = lock(&self.memo).recall(state, op.number) {
            return Ok(known);
        }
        let mut outcomes = self.guarded(ticks, || self.program.step(state, &op.fields, ticks))?;
        match &op.hint {
            Hint::Reads if outcomes.iter().any(|outcome| outcome != state) => {
                return Err(self.false_hint("reads", state, &op.fields, &outcomes, ""));
            }
            Hint::Overwrites(left) => {
                // A pending operation may also have done nothing.
                let is_allowed = |outcome| outcome == left || (op.fields.is_pending() && outcome == state);
                if !outcomes.contains(left) || !outcomes.iter().all(is_allowed) {
                    let elsewhere = format!(", and from the initial state it leads to {left}");
                    return Err(self.false_hint("overwrites", state, &op.fields, &outcomes, &elsewhere));
                }
            }
            _ => {}
        }
        lock(&self.memo).remember(state, op.number, &mut outcomes);
        Ok(outcomes)
    }

    fn overwrite(&self, op: &Operation) -> Option<Datum> {
        op.overwrite.get_or_init(|| self.program.step_from_any_state(&op.fields)).clone()
    }

    /// As [`Machine::overwrite`], but it makes no further call for a function that has looked at the state once.
    fn likely_overwrite(&self, op: &Operation) -> Option<Datum> {
        let is_promised = matches!(op.hint, Hint::Overwrites(_));
        if !is_promised && lock(&self.stateful_functions).contains(&op.fields.f) {
            return None;
        }
        let left = self.overwrite(op);
        if left.is_none() {
            lock(&self.stateful_functions).insert(op.fields.f.clone());
        }
        left
    }

    fn false_hint(&self, hint: &str, state: &Datum, op: &Fields, outcomes: &Outcomes, more: &str) -> Mistake {
        let name = &self.program.name;
        let listed = outcomes.iter().map(Datum::to_string).collect::<Vec<_>>().join(", ");
        Mistake(format!("{name}: {hint}(op) is True, but step({state}, {op}) returns [{listed}]{more}"))
    }
}

/// A [`Machine`] as the kernel and the engines take it.
pub(super) struct Scripted {
    pub machine: Arc<Machine>,
    pub uses_hints: bool,
}

impl Specification for Scripted {
    type State = Datum;
    type Op = Arc<Operation>;
    const SEES_PROCESS: bool = true;

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<Datum, String> {
        let program = &self.machine.program;
        let plain = |given: Option<Value>| {
            let start = given.map(|given| Datum::of_value(given, values)).or_else(|| program.initial.clone());
            let start = start.ok_or_else(|| format!("{} does not set initial", program.name))?;
            Ok(self.machine.note_start(start))
        };
        Ok(self.machine.note_start(resumed::initial_state(self, given, values, conventions, &plain)?))
    }

    fn parse(&self, call: &Call) -> Result<Arc<Operation>, Unfit> {
        self.machine.operation(call).map_err(Unfit::Mistake)
    }

    fn step(&self, state: Datum, op: &Arc<Operation>) -> Result<impl IntoIterator<Item = Datum>, Mistake> {
        self.machine.step(&state, op, MAX_TICKS)
    }

    fn overwrite(&self, op: &Arc<Operation>) -> Option<Datum> {
        self.machine.overwrite(op)
    }

    fn describe(&self, state: &Datum) -> Option<String> {
        Some(state.to_string())
    }

    fn to_initial(&self, state: &Datum) -> Option<String> {
        let mut values = Values::default();
        let value = state.to_value(&mut values);
        // A tuple would come back as a list, and a dict sorted.
        (Datum::of_value(value, &values) == *state).then(|| values.print(value, Syntax::Json).to_string())
    }
}

impl Hints for Scripted {
    fn effect(&self, op: &Arc<Operation>) -> Effect<Datum> {
        let machine = &*self.machine;
        let met = lock(&machine.met);
        if let Some(effect) = lock(&machine.explored).effect(machine, &met, op) {
            return effect;
        }
        if let Some(left) = machine.likely_overwrite(op) {
            return Effect::Overwrites(left);
        }
        let effect = match &op.hint {
            Hint::Reads if self.uses_hints => Effect::Reads,
            Hint::Overwrites(left) if self.uses_hints => Effect::Overwrites(left.clone()),
            _ => return Effect::Other,
        };
        machine.has_relied_on_hints.store(true, Relaxed);
        effect
    }
}
