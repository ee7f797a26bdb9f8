//! Registers that are read, written and swapped, alone or one for each key.

use super::register_readings::{OF_MAP, READINGS};
use super::{Claims, Fit, Statement, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::objects::map::{Slot, SlotOp};
use crate::kernel::objects::register::{Register, RegisterOp};
use crate::kernel::value::{Value, Values};

pub(super) fn plain() -> Workload {
    Workload {
        specification: kernel::objects::register(),
        hints: hints_of::<kernel::objects::register::Register>(),
        aliases: &[],
        summary: "read, write v".into(),
        recognise: recognise_plain,
        claims,
        default_level: linearizable,
        assumptions: READINGS,
        generator: Some(simulation("write")),
    }
}

pub(super) fn with_cas() -> Workload {
    Workload {
        specification: kernel::objects::cas_register(),
        hints: hints_of::<kernel::objects::register::Register>(),
        aliases: &["lin-kv"],
        summary: "read, write v, cas [old new]".into(),
        recognise: |survey| recognise_cas(survey, &["read", "write", "cas"]),
        claims,
        default_level: linearizable,
        assumptions: READINGS,
        generator: Some(simulation("cas")),
    }
}

pub(super) fn keyed() -> Workload {
    Workload {
        specification: kernel::objects::kv_register(),
        aliases: &[],
        summary: "read, write v, cas [old new], for each key; get and put work too".into(),
        recognise: |survey| recognise_cas(survey, &["get", "put", "cas"]),
        ..with_cas()
    }
}

fn recognise_cas(survey: &Survey, functions: &[&str]) -> Fit {
    survey.fit_if(survey.calls_only(functions) && survey.calls_any(&["cas"]) && reads_what_is_written(survey))
}

pub(super) fn map() -> Workload {
    Workload {
        specification: kernel::objects::map(),
        hints: hints_of::<kernel::objects::map::Slot>(),
        aliases: &[],
        summary: "get, put v, remove, for each key".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["get", "put", "remove", "delete"])
                    && survey.calls_any(&["get", "put", "delete"])
                    && survey.gives_back(&["put"], &["get"]),
            )
        },
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: OF_MAP,
        generator: Some(
            Simulation::new(
                |_| Cell { reads: "get", writes: "put", other: "remove", held: None },
                vec![faults::stale_read(), faults::garbage_read()],
            )
            .into(),
        ),
    }
}

fn recognise_plain(survey: &Survey) -> Fit {
    // With no update to go by, the shape of what was read must tell.
    if survey.calls_only(&["read"]) && (survey.reads_collections() || super::bank::reads_accounts(survey)) {
        return Fit::No;
    }
    let has_the_functions = survey.calls_only(&["read", "write"]) || survey.calls_only(&["r", "w"]);
    survey.fit_if(has_the_functions && reads_what_is_written(survey) && !super::dirty_reads::looks_rows_up(survey))
}

/// Whether reads return values of the shape that writes put in. The names alone do not show a register, since many
/// workloads call their functions `read` and `write`.
fn reads_what_is_written(survey: &Survey) -> bool {
    !super::versioned_register::fits(survey) && survey.echoes(&[Value::WRITE, Value::PUT], survey.results())
}

/// A run claims linearizability if it is Maelstrom's `lin-kv`, or if its result has the fields that Knossos writes.
pub(super) fn claims(run: &Statement) -> Claims {
    let is_lin_kv = run.workload.iter().chain(&run.names).any(|name| name == "lin-kv");
    let ran_knossos = ["analyzer", "configs", "final-paths"].iter().any(|&field| run.result_fields.contains_key(field));
    Claims { level: (is_lin_kv || ran_knossos).then_some(Level::Linearizable), initial: None }
}

/// `other` is the function that is called besides `read` and `write`.
fn simulation(other: &'static str) -> Generator {
    // Causal memory has no compare-and-set.
    let object = move |level| {
        let other = if level == Level::Causal { "write" } else { other };
        Cell { reads: "read", writes: "write", other, held: None }
    };
    let faults = vec![faults::stale_read(), faults::garbage_read(), faults::lost_write()];
    Simulation { keys_in_tuples: true, ..Simulation::new(object, faults) }.into()
}

/// Half reads, a quarter writes, and a quarter of `other`.
struct Cell {
    reads: &'static str,
    writes: &'static str,
    other: &'static str,
    held: Option<Value>,
}

impl Simulated for Cell {
    fn request(&mut self, draw: &mut Draw) -> Request {
        match [self.reads, self.reads, self.writes, self.other][draw.rng.usize(..4)] {
            "cas" => {
                let (old, new) = (draw.familiar(), draw.number());
                request("cas", draw.pair(old, new))
            }
            f if f == self.writes => request(f, draw.value()),
            f => request(f, Value::NIL),
        }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        self.held = match request.f {
            "remove" => return Some(Value::boolean(self.held.take().is_some())),
            "cas" => Some(values.as_pair(request.input).filter(|[old, _]| Some(*old) == self.held)?[1]),
            f if f == self.writes => Some(request.input),
            _ => return Some(self.held.unwrap_or(Value::NIL)),
        };
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        Some([request(self.writes, draw.values.int(fresh)), request(self.reads, Value::NIL)])
    }
}

impl Hints for Slot {
    fn effect(&self, op: &SlotOp) -> Effect<Option<Value>> {
        match *op {
            // Nil is what both a missing entry and a stored nil look like.
            SlotOp::Get(None | Some(Value::NIL)) => Effect::Reads,
            SlotOp::Get(seen) => Effect::Sees(seen),
            SlotOp::Put(new) => Effect::Overwrites(Some(new)),
            SlotOp::Remove(None) => Effect::Overwrites(None),
            SlotOp::Remove(Some(false)) => Effect::Sees(None),
            SlotOp::Remove(Some(true)) => Effect::Leaves(None),
        }
    }
}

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
