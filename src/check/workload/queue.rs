//! Queues: checked for order, or drained at the end of the run.

use super::container::{self, ContainerKind, QUEUE};
use super::relatives::as_relative;
use super::{Assumption, Workload, claims_nothing, only_by_name};
use crate::check::generate::Generator;
use crate::check::generate::object::{Client, Fault, Simulation, Simulator, request};
use crate::check::model::hints_of;
use crate::kernel;
use crate::kernel::history::{History, Level};
use crate::kernel::value::Value;

/// A queue is assumed to be FIFO. Jepsen's queue checker accepts any order, so the test may not have meant that. The
/// alternative to try is the related model, an unordered queue.
const KEEPS_ORDER: &[Assumption] =
    &[Assumption::new(|inquiry| as_relative(inquiry, &kernel::objects::unordered_queue(), None))];

pub(super) fn ordered() -> Workload {
    Workload {
        specification: kernel::objects::queue(),
        hints: hints_of::<kernel::objects::container::Sequence>(),
        aliases: &[],
        summary: "enqueue v, dequeue, peek; drain at eventual".into(),
        recognise: |survey| {
            let has_the_functions = survey.calls_only(&["enqueue", "dequeue", "peek", "drain"]);
            survey.fit_if(has_the_functions && survey.gives_back(&["enqueue"], &["dequeue", "peek"]))
        },
        claims: claims_nothing,
        default_level: inferred_level,
        assumptions: KEEPS_ORDER,
        generator: Some(simulation(QUEUE)),
    }
}

pub(super) fn unordered() -> Workload {
    Workload {
        specification: kernel::objects::unordered_queue(),
        hints: hints_of::<kernel::objects::container::Bag>(),
        aliases: &[],
        summary: "enqueue v, dequeue, in any order".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: inferred_level,
        assumptions: &[],
        generator: Some(simulation(ContainerKind { is_unordered: true, ..QUEUE })),
    }
}

/// A test that ends with a `drain` asks only whether every element came out, as Jepsen's `total-queue` checker does.
fn inferred_level(history: &History) -> Level {
    if history.ops.iter().any(|op| op.f == Value::DRAIN) { Level::Eventual } else { Level::Linearizable }
}

fn simulation(kind: ContainerKind) -> Generator {
    let mut simulation = Simulation { ending: drain, ..container::simulation(kind) };
    simulation.faults.push(Fault::new("lost-write", &[Level::Eventual], |run, client| {
        // Each pending dequeue may have taken one element, so lose one more than that. An element is lost by
        // recording its enqueue as ok without applying it to the simulated queue.
        for _ in 0..=run.pending {
            let number = -run.draw.fresh();
            let element = run.draw.values.int(number);
            run.record(client, 0, request("enqueue", element), Some(element));
        }
    }));
    simulation.into()
}

fn drain(run: &mut Simulator, clients: &mut [Client], key: u32) {
    let mut rest = Vec::new();
    while let Some(element) = run.apply(key, &mut request("dequeue", Value::NIL)).filter(|element| !element.is_nil()) {
        rest.push(element);
    }
    let rest = run.draw.values.list(&rest);
    run.record(&mut clients[0], key, request("drain", Value::NIL), Some(rest));
}
