//! A boolean that is set and cleared.

use super::{Fit, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::object::{Client, Draw, Fault, Request, Simulated, Simulation, Simulator, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::objects::register::{Flag, PLAIN, RegisterOp};
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::objects::flag(),
        hints: hints_of::<kernel::objects::register::Flag>(),
        aliases: &[],
        summary: "read, set, clear".into(),
        recognise,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(
            Simulation::new(|_| SimulatedFlag(false), vec![Fault::new("stale-read", faults::TIMED, plant_stale_read)])
                .into(),
        ),
    }
}

fn recognise(survey: &Survey) -> Fit {
    let has_no_arguments = || survey.history.ops.iter().all(|op| op.f == Value::READ || op.input == Value::NIL);
    survey.fit_if(
        survey.calls_only(&["read", "set", "clear"]) && survey.calls_any(&["set", "clear"]) && has_no_arguments(),
    )
}

/// Each pending `clear` could explain one stale read, so this plants one more than that.
fn plant_stale_read(run: &mut Simulator, client: &mut Client) {
    for _ in 0..=run.pending {
        run.perform(client, 0, request("set", Value::NIL));
        run.record(client, 0, request("read", Value::NIL), Some(Value::FALSE));
    }
}

struct SimulatedFlag(bool);

impl Simulated for SimulatedFlag {
    fn request(&mut self, draw: &mut Draw) -> Request {
        request(["read", "read", "set", "clear"][draw.rng.usize(..4)], Value::NIL)
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(Value::boolean(self.0));
        }
        self.0 = request.f == "set";
        Some(Value::NIL)
    }
}

impl Hints for Flag {
    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        PLAIN.effect(op)
    }
}
