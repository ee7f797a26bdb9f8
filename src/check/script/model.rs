//! A script as a specification.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use foldhash::HashMap;

use super::datum::Datum;
use super::effects::Explored;
use super::program::{Failure, Fields, Function, MAX_TICKS, Program};
use crate::check::model::{Effect, Hints};
use crate::kernel::budget::Limits;
use crate::kernel::history::{Dialect, History, Status, StepKind};
use crate::kernel::model::{Call, Mistake, Specification, Unfit};
use crate::kernel::value::{Value, Values};

/// An operation whose partition has taken the place of its key keeps that key beside its input, under these names.
const KEPT_KEY: &str = "op.key";
const KEPT_INPUT: &str = "op.input";

/// The part of the memory budget that remembered steps may take.
const MEMORY_SHARE: u64 = 4;

/// The outcomes of a step, each once.
pub(super) type States = Arc<[Datum]>;

/// One of the distinct operations that a [`Machine`] has met.
#[derive(Debug)]
pub(super) struct Operation {
    /// Its place among them.
    pub number: usize,
    pub fields: Fields,
    hint: Hint,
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
    program: Program,
    met: Mutex<Met>,
    steps: Mutex<Steps>,
    most_step_bytes: usize,
    explored: Mutex<Explored>,
    /// Once a call has run away, every later one fails at once.
    runaway: OnceLock<Mistake>,
    has_relied_on_hints: AtomicBool,
}

#[derive(Default)]
pub(super) struct Met {
    pub starts: Vec<Datum>,
    pub operations: Vec<Arc<Operation>>,
    by_fields: HashMap<Fields, Arc<Operation>>,
}

#[derive(Default)]
struct Steps {
    known: HashMap<(Datum, usize), States>,
    bytes: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

impl Machine {
    pub fn new(program: Program, limits: Limits) -> Machine {
        Machine {
            program,
            met: Mutex::default(),
            steps: Mutex::default(),
            most_step_bytes: (limits.max_memory / MEMORY_SHARE) as usize,
            explored: Mutex::default(),
            runaway: OnceLock::new(),
            has_relied_on_hints: AtomicBool::new(false),
        }
    }

    /// Whether an engine was told something that only the script's hints say.
    pub fn has_relied_on_hints(&self) -> bool {
        self.has_relied_on_hints.load(Relaxed)
    }

    fn call(&self, function: &Function, state: Option<&Datum>, op: &Fields, ticks: u64) -> Result<Datum, Mistake> {
        if let Some(mistake) = self.runaway.get() {
            return Err(mistake.clone());
        }
        self.program.call(function, state, op, ticks).map_err(|Failure { mistake, ran_away }| {
            if ran_away && ticks == MAX_TICKS {
                self.runaway.get_or_init(|| mistake.clone());
            }
            mistake
        })
    }

    fn fields(&self, call: &Call) -> Fields {
        let datum = |value| Datum::of_value(value, call.values);
        let kept = call.values.field(call.input, KEPT_KEY).zip(call.values.field(call.input, KEPT_INPUT));
        let (key, input) = kept.unwrap_or((call.key, call.input));
        let steps = |with_results: bool| {
            let listed = call.steps.iter().map(|step| {
                let value = if with_results || step.kind != StepKind::Read { step.value } else { Value::NIL };
                Datum::List([Datum::Text(step.kind.name().into()), datum(step.key), datum(value)].into())
            });
            Datum::List(listed.collect())
        };
        let is_transaction = input == Value::ABSENT;
        Fields {
            f: datum(call.f),
            input: if is_transaction { steps(false) } else { datum(input) },
            output: call.output.map(|output| if is_transaction { steps(true) } else { datum(output) }),
            key: self.program.names_key.then(|| datum(key)),
            client: self.program.names_client.then(|| datum(call.process)),
        }
    }

    /// Makes the script's partition the key of an operation. Doing so twice changes nothing.
    pub fn partition(&self, history: &mut History, id: usize) -> Result<(), Mistake> {
        let (Some(function), op) = (&self.program.partition, history.ops[id]) else { return Ok(()) };
        if op.status == Status::Failed {
            return Ok(());
        }
        let fields = self.fields(&Call::of(history, &op));
        let values = &mut history.values;
        let part = self.call(function, None, &fields, MAX_TICKS)?.to_value(values);
        let part = if part.is_nil() { Value::ABSENT } else { part };
        let op = &mut history.ops[id];
        if let Some(key) = fields.key.filter(|_| part != op.key && values.field(op.input, KEPT_KEY).is_none()) {
            let kept = vec![
                [values.text(KEPT_KEY), key.to_value(values)],
                [values.text(KEPT_INPUT), fields.input.to_value(values)],
            ];
            op.input = values.map(kept);
            if let Some(output) = fields.output.filter(|_| op.step_count > 0) {
                op.output = output.to_value(values);
            }
            op.step_count = 0;
        }
        op.key = part;
        Ok(())
    }

    fn operation(&self, call: &Call) -> Result<Arc<Operation>, Mistake> {
        let fields = self.fields(call);
        let mut met = lock(&self.met);
        if let Some(known) = met.by_fields.get(&fields) {
            return Ok(known.clone());
        }
        let hint = self.hint(&fields, met.starts.first().unwrap_or(&Datum::None))?;
        let operation = Arc::new(Operation { number: met.operations.len(), fields: fields.clone(), hint });
        met.operations.push(operation.clone());
        met.by_fields.insert(fields, operation.clone());
        Ok(operation)
    }

    fn hint(&self, op: &Fields, start: &Datum) -> Result<Hint, Mistake> {
        let says = |function: &Option<Function>| match function {
            Some(function) => self.call(function, None, op, MAX_TICKS).map(|answer| answer == Datum::Bool(true)),
            None => Ok(false),
        };
        if says(&self.program.reads)? {
            return Ok(Hint::Reads);
        } else if !says(&self.program.overwrites)? {
            return Ok(Hint::None);
        }
        let outcomes = self.evaluate(start, op, MAX_TICKS)?;
        match outcomes.iter().find(|&outcome| outcome != start).or(outcomes.first()) {
            Some(left) => Ok(Hint::Overwrites(left.clone())),
            None => Err(self.false_hint("overwrites", start, op, &outcomes, "")),
        }
    }

    fn evaluate(&self, state: &Datum, op: &Fields, ticks: u64) -> Result<States, Mistake> {
        match self.call(&self.program.step, Some(state), op, ticks)? {
            Datum::List(states) | Datum::Tuple(states) if states.len() < 2 => Ok(states),
            Datum::List(states) | Datum::Tuple(states) => {
                let mut distinct = states.to_vec();
                distinct.sort_unstable();
                distinct.dedup();
                Ok(distinct.into())
            }
            other => Err(Mistake(format!(
                "{}: step must return a list of states, but step({state}, {op}) returns {other}",
                self.program.name
            ))),
        }
    }

    /// The outcomes of `op` in `state`, if they bear out its hint.
    pub fn step(&self, state: &Datum, op: &Operation, ticks: u64) -> Result<States, Mistake> {
        let step = (state.clone(), op.number);
        if let Some(known) = lock(&self.steps).known.get(&step) {
            return Ok(known.clone());
        }
        let outcomes = self.evaluate(state, &op.fields, ticks)?;
        match &op.hint {
            Hint::Reads if outcomes.iter().any(|outcome| outcome != state) => {
                return Err(self.false_hint("reads", state, &op.fields, &outcomes, ""));
            }
            Hint::Overwrites(left) => {
                // A pending operation may also have done nothing.
                let is_allowed = |outcome| outcome == left || (op.fields.output.is_none() && outcome == state);
                if !outcomes.contains(left) || !outcomes.iter().all(is_allowed) {
                    let elsewhere = format!(", and from the initial state it leads to {left}");
                    return Err(self.false_hint("overwrites", state, &op.fields, &outcomes, &elsewhere));
                }
            }
            _ => {}
        }
        let mut steps = lock(&self.steps);
        steps.bytes += 2 * size_of_val(&step) + state.bytes() + outcomes.iter().map(Datum::bytes).sum::<usize>();
        if steps.bytes > self.most_step_bytes {
            *steps = Steps::default();
        }
        steps.known.insert(step, outcomes.clone());
        Ok(outcomes)
    }

    fn false_hint(&self, hint: &str, state: &Datum, op: &Fields, outcomes: &States, more: &str) -> Mistake {
        let (name, outcomes) = (&self.program.name, Datum::List(outcomes.clone()));
        Mistake(format!("{name}: {hint}(op) is True, but step({state}, {op}) returns {outcomes}{more}"))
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

    fn initial(&self, given: Option<Value>, values: &Values, _: Dialect) -> Result<Datum, String> {
        let program = &self.machine.program;
        let start = given.map(|given| Datum::of_value(given, values)).or_else(|| program.initial.clone());
        let start = start.ok_or_else(|| format!("{} does not set initial", program.name))?;
        let mut met = lock(&self.machine.met);
        if met.starts.len() <= Explored::MOST_STATES && !met.starts.contains(&start) {
            met.starts.push(start.clone());
        }
        Ok(start)
    }

    fn parse(&self, call: &Call) -> Result<Arc<Operation>, Unfit> {
        self.machine.operation(call).map_err(Unfit::Mistake)
    }

    fn step(&self, state: Datum, op: &Arc<Operation>) -> Result<impl IntoIterator<Item = Datum>, Mistake> {
        let outcomes = self.machine.step(&state, op, MAX_TICKS)?;
        Ok((0..outcomes.len()).map(move |nth| outcomes[nth].clone()))
    }
}

impl Hints for Scripted {
    fn effect(&self, op: &Arc<Operation>) -> Effect<Datum> {
        let machine = &*self.machine;
        let met = lock(&machine.met);
        if let Some(effect) = lock(&machine.explored).effect(machine, &met, op) {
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
