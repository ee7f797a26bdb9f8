//! Counters.

use super::{Claims, Fit, Statement, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::history::{History, Level};
use crate::kernel::objects::counter::{Counter, CounterOp};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

pub(super) fn growing() -> Workload {
    Workload {
        specification: kernel::objects::counter(),
        hints: hints_of::<kernel::objects::counter::Counter>(),
        aliases: &["g-counter"],
        summary: "add n, read".into(),
        recognise: recognise_growing,
        claims,
        default_level: inferred_level,
        assumptions: &[],
        generator: Some(Simulation { keys_in_tuples: true, ..simulation(false) }.into()),
    }
}

pub(super) fn signed() -> Workload {
    Workload {
        specification: kernel::objects::pn_counter(),
        hints: hints_of::<kernel::objects::counter::Counter>(),
        aliases: &[],
        summary: "add n, increment n, decrement n, read".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["read", "add", "increment", "decrement"]) && survey.calls_any(&["decrement"]),
            )
        },
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(true).into()),
    }
}

fn recognise_growing(survey: &Survey) -> Fit {
    if !survey.calls_only(&["read", "add", "increment"]) || !survey.calls_any(&["add", "increment"]) {
        return Fit::No;
    }
    if survey.calls_any(&["add"])
        && survey.results().next().is_none()
        && !survey.is_named(&["counter", "g-counter", "pn-counter"])
    {
        let undecided =
            Undecided::new(Reason::AmbiguousModel, "no read shows whether add adds to a counter or to a set");
        return Fit::Ambiguous(
            undecided.or(Remedy::set(Setting::Model, "counter")).or(Remedy::set(Setting::Model, "g-set")),
        );
    }
    survey.fit_if(reads_numbers(survey))
}

fn reads_numbers(survey: &Survey) -> bool {
    let mut results = survey.results().peekable();
    results.peek().is_none() || results.any(|result| survey.history.values.as_float(result).is_some())
}

/// Maelstrom's counters need only converge, so their level is `eventual`. That is taken from the workload's name, since
/// Maelstrom's log does not mark final reads, and a run that died has none.
fn claims(run: &Statement) -> Claims {
    let is_maelstroms = matches!(run.workload.as_deref(), Some("g-counter" | "pn-counter"));
    Claims { level: is_maelstroms.then_some(Level::Eventual), initial: None }
}

/// Marked final reads mean a Maelstrom test, which checks only those. Jepsen's own checker bounds every read.
fn inferred_level(history: &History) -> Level {
    if history.ops.iter().any(|op| op.is_final) { Level::Eventual } else { Level::Bounded }
}

fn simulation(subtracts: bool) -> Simulation {
    Simulation::new(move |_| SimulatedCounter { count: 0, subtracts }, vec![faults::stale_read(), faults::lost_write()])
}

struct SimulatedCounter {
    count: i64,
    subtracts: bool,
}

impl Simulated for SimulatedCounter {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let amount = (1 + draw.number()) * if self.subtracts && draw.rng.bool() { -1 } else { 1 };
        if draw.rng.bool() { request("add", draw.values.int(amount)) } else { request("read", Value::NIL) }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(values.int(self.count));
        }
        self.count = self.count.wrapping_add(values.as_int(request.input)?);
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        // The amount is so large that no combination of pending adds could explain a read that misses it.
        Some([request("add", draw.values.int(1 << 31)), request("read", Value::NIL)])
    }
}

impl Hints for Counter {
    fn effect(&self, op: &CounterOp) -> Effect<i64> {
        match *op {
            CounterOp::Read(seen) => seen.map_or(Effect::Reads, Effect::Sees),
            CounterOp::Add(amount) => Effect::Adds(amount),
        }
    }

    fn count(&self, state: &i64) -> Option<i64> {
        Some(*state)
    }
}
