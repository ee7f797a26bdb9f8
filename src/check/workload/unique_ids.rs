//! A generator that gives no id twice.

use super::{Workload, claims_nothing, invariant};
use crate::check::generate::object::{Client, Draw, Fault, Request, Simulated, Simulation, Simulator, request};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::rules::unique_ids(),
        hints: None,
        aliases: &[],
        summary: "generate".into(),
        recognise: |survey| survey.fit_if(survey.calls_only(&["generate"])),
        claims: claims_nothing,
        default_level: invariant,
        assumptions: &[],
        generator: Some(
            Simulation::new(|_| Ids(0), vec![Fault::new("duplicate", &[Level::Invariant], plant_duplicate)]).into(),
        ),
    }
}

fn plant_duplicate(run: &mut Simulator, client: &mut Client) {
    let id = run.perform(client, 0, request("generate", Value::NIL));
    run.record(client, 0, request("generate", Value::NIL), id);
}

struct Ids(i64);

impl Simulated for Ids {
    fn request(&mut self, _: &mut Draw) -> Request {
        request("generate", Value::NIL)
    }

    fn apply(&mut self, _: &mut Request, values: &mut Values) -> Option<Value> {
        self.0 += 1;
        Some(values.int(self.0))
    }
}
