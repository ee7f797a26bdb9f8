//! A script as a specification.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use foldhash::{HashMap, HashSet};

use super::datum::{Datum, Token};
use super::effects::{Explored, MOST_TICKS};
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
    /// Found when it is first asked for.
    probed: OnceLock<Option<ProbedEffect>>,
}

/// What a [probe](super::probe) has shown of an operation.
#[derive(Debug)]
struct ProbedEffect {
    effect: Effect<Datum>,
    /// If so, the effect holds only in states that have no float.
    rests_on_comparison: bool,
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
    /// The functions of which the probe of some operation has failed. A failure is slow, so no more are probed.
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
    /// How many of the operations are known to bring no float into the state.
    without_float: usize,
    has_start_with_float: bool,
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
        met.has_start_with_float |= start.has_float();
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
        let operation =
            Arc::new(Operation { number: met.operations.len(), fields: fields.clone(), hint, probed: OnceLock::new() });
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

    fn probed<'a>(&self, op: &'a Operation) -> Option<&'a ProbedEffect> {
        let probe = || {
            let probed = self.program.probe(&op.fields)?;
            let step = |state: &Datum| self.program.step(state, &op.fields, MOST_TICKS).ok();
            let effect = probed.effect(op.fields.is_pending(), step)?;
            Some(ProbedEffect { effect, rests_on_comparison: !probed.compared.is_empty() })
        };
        op.probed.get_or_init(probe).as_ref()
    }

    /// Whether it is certain that `op` leads from a state with no float to another such state.
    fn brings_no_float(&self, op: &Operation) -> bool {
        match self.probed(op).map(|probed| &probed.effect) {
            Some(Effect::Overwrites(left) | Effect::Swaps(_, left)) => !left.has_float(),
            Some(_) => true,
            None => false,
        }
    }

    /// Whether no state has a float, in any order of the operations in `met`.
    fn never_holds_float(&self, met: &mut Met) -> bool {
        while met.operations.get(met.without_float).is_some_and(|op| self.brings_no_float(op)) {
            met.without_float += 1;
        }
        met.without_float == met.operations.len() && !met.has_start_with_float
    }

    /// The effect that a probe shows, unless it rests on a comparison and the state `may_hold_float`.
    fn known_effect(&self, op: &Operation, may_hold_float: bool) -> Option<Effect<Datum>> {
        let probed = self.probed(op)?;
        (!probed.rests_on_comparison || !may_hold_float).then(|| probed.effect.clone())
    }

    /// As [`Machine::known_effect`], but it probes no more operations of a function that has used the state once.
    fn cheaply_known_effect(&self, op: &Operation, may_hold_float: bool) -> Option<Effect<Datum>> {
        let is_promised = matches!(op.hint, Hint::Overwrites(_));
        if may_hold_float && !is_promised && lock(&self.stateful_functions).contains(&op.fields.f) {
            return None;
        }
        let effect = self.known_effect(op, may_hold_float);
        if effect.is_none() {
            lock(&self.stateful_functions).insert(op.fields.f.clone());
        }
        effect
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

    fn known_effects(&self, ops: &[Arc<Operation>], mut starts: impl Iterator<Item = Datum>) -> Vec<Effect<Datum>> {
        let machine = &*self.machine;
        let may_hold_float = starts.any(|start| start.has_float()) || !ops.iter().all(|op| machine.brings_no_float(op));
        ops.iter().map(|op| machine.known_effect(op, may_hold_float).unwrap_or(Effect::Other)).collect()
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
        let mut met = lock(&machine.met);
        if let Some(effect) = lock(&machine.explored).effect(machine, &met, op) {
            return effect;
        }
        if let Some(effect) = machine.cheaply_known_effect(op, !machine.never_holds_float(&mut met)) {
            return effect;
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
