//! Counters.

use super::{Fit, Survey, Workload, linearizable};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::hints_of;
use crate::kernel::history::{History, Level};
use crate::kernel::model::{self, catalogue};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

pub(super) fn growing() -> Workload {
    Workload {
        specification: catalogue::counter(),
        hints: hints_of::<model::counter::Counter>(),
        summary: "add n, read".into(),
        recognise: recognise_growing,
        default_level: claimed_level,
        alternatives: &[],
        scan: None,
        generator: Some(Simulation { keys_in_tuples: true, ..simulation(false) }.into()),
    }
}

pub(super) fn signed() -> Workload {
    Workload {
        specification: catalogue::pn_counter(),
        hints: hints_of::<model::counter::Counter>(),
        summary: "add n, increment n, decrement n, read".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["read", "add", "increment", "decrement"]) && survey.calls_any(&["decrement"]),
            )
        },
        default_level: linearizable,
        alternatives: &[],
        scan: None,
        generator: Some(simulation(true).into()),
    }
}

fn recognise_growing(survey: &Survey) -> Fit {
    if !survey.calls_only(&["read", "add", "increment"]) || !survey.calls_any(&["add", "increment"]) {
        return Fit::No;
    }
    if survey.calls_any(&["add"]) && survey.results().next().is_none() {
        let undecided = Undecided::new(Reason::AmbiguousModel, "no read shows whether add is a counter's or a set's");
        return Fit::Ambiguous(
            undecided.or(Remedy::set(Setting::Model, "counter")).or(Remedy::set(Setting::Model, "g-set")),
        );
    }
    Fit::Yes(survey.describe())
}

/// Maelstrom marks the reads by which it judges a counter, and Jepsen's own checker bounds every read.
fn claimed_level(history: &History) -> Level {
    if history.ops.iter().any(|op| op.is_final) { Level::Eventual } else { Level::Bounded }
}

fn simulation(subtracts: bool) -> Simulation {
    Simulation::new(move |_| Counter { count: 0, subtracts }, vec![faults::stale_read(), faults::lost_write()])
}

struct Counter {
    count: i64,
    subtracts: bool,
}

impl Simulated for Counter {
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
        // More than all pending adds can make up for.
        Some([request("add", draw.values.int(1 << 31)), request("read", Value::NIL)])
    }
}
