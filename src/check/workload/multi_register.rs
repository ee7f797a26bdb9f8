//! Several registers that one operation reads and writes together, judged as one object.

use foldhash::HashSet;

use super::{Fit, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, transaction};
use crate::check::model::{Effect, Hints, Shape, hints_of};
use crate::kernel;
use crate::kernel::history::{History, Level, StepKind};
use crate::kernel::objects::register::{MultiRegister, Transaction};
use crate::kernel::value::{Value, Values};

/// Elle's workloads never repeat a written value, and others do so at once.
const SAMPLED_WRITES: usize = 2000;

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::objects::multi_register(),
        hints: hints_of::<kernel::objects::register::MultiRegister>(),
        aliases: &[],
        summary: "txn of [read k v] and [write k v]".into(),
        recognise,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: super::register_readings::OF_SEVERAL,
        generator: Some(Simulation::new(|_| Registers([Value::NIL; 3]), vec![faults::stale_read()]).into()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    if !survey.has_transactions || super::transactions::holds_lists(survey.history) {
        return Fit::No;
    }
    // SQL's transactions are judged by isolation levels, even if their values repeat.
    if survey.history.has_row_steps() || !survey.history.step_lines.is_empty() {
        return Fit::No;
    }
    let is_asked_as_object = !survey.levels.is_empty() && survey.asks_only(&[Level::Linearizable, Level::Sequential]);
    let is_left_open = survey.levels.is_empty()
        && !super::long_fork::has_its_shape(survey.history)
        && !survey.is_named(&["rw-register", "txn-rw-register", "wr"]);
    if is_asked_as_object || (is_left_open && repeats_a_write(survey.history)) {
        return Fit::Yes("its transactions write registers, and values repeat or the level is an object's".into());
    }
    Fit::No
}

fn repeats_a_write(history: &History) -> bool {
    let mut seen = HashSet::default();
    let writes = history.steps.iter().filter(|step| step.kind == StepKind::Write);
    writes.take(SAMPLED_WRITES).any(|step| !seen.insert((step.key, step.value)))
}

struct Registers([Value; 3]);

impl Simulated for Registers {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let (count, reads) = (draw.rng.usize(1..=2), draw.rng.bool());
        let step = |_| {
            if reads {
                (StepKind::Read, draw.rng.i64(0..3), Value::NIL)
            } else {
                (StepKind::Write, draw.rng.i64(0..3), draw.value())
            }
        };
        transaction("txn", (0..count).map(step))
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        for step in &mut request.steps {
            let register = &mut self.0[step.key.as_small()? as usize];
            if step.kind == StepKind::Read { step.value = *register } else { *register = step.value }
        }
        Some(Value::ABSENT)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        Some(
            [(StepKind::Write, 0, draw.values.int(fresh)), (StepKind::Read, 0, Value::NIL)]
                .map(|step| transaction("txn", [step])),
        )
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
