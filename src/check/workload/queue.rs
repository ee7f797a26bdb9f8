//! Queues: checked for order, or drained at the end of the run.

use foldhash::HashMap;

use super::container::{self, ContainerKind, QUEUE};
use super::relatives::as_relative;
use super::{Workload, claims_nothing, only_by_name};
use crate::check::analysis::Assumption;
use crate::check::engine::scan::{Key, ScanJudge};
use crate::check::generate::Generator;
use crate::check::generate::object::{Client, Fault, Simulation, Simulator, request};
use crate::check::model::hints_of;
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::model::{self, catalogue, delivered};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Claim, DATA_INCONSISTENCY, Finding, Judgement, Reason, Undecided};

const TAKING: [Value; 2] = [Value::DEQUEUE, Value::DRAIN];

/// A `drain` is no single operation of the model, so the scan says for itself what it takes.
const DRAINED: ScanJudge = ScanJudge {
    admits: Some(|_, op| matches!(op.f, Value::ENQUEUE | Value::DEQUEUE | Value::DRAIN | Value::PEEK)),
    judge,
};

/// Jepsen's queue checker takes elements in any order.
const KEEPS_ORDER: &[Assumption] =
    &[Assumption::new(|inquiry| as_relative(inquiry, &catalogue::unordered_queue(), None))];

pub(super) fn ordered() -> Workload {
    Workload {
        specification: catalogue::queue(),
        hints: hints_of::<model::container::Sequence>(),
        aliases: &[],
        summary: "enqueue v, dequeue, peek; drain at eventual".into(),
        recognise: |survey| survey.fit_if(survey.calls_only(&["enqueue", "dequeue", "peek", "drain"])),
        claims: claims_nothing,
        default_level: claimed_level,
        assumptions: KEEPS_ORDER,
        scan: Some(DRAINED),
        generator: Some(simulation(QUEUE)),
    }
}

pub(super) fn unordered() -> Workload {
    Workload {
        specification: catalogue::unordered_queue(),
        hints: hints_of::<model::container::Bag>(),
        aliases: &[],
        summary: "enqueue v, dequeue, in any order".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: claimed_level,
        assumptions: &[],
        scan: Some(DRAINED),
        generator: Some(simulation(ContainerKind { is_unordered: true, ..QUEUE })),
    }
}

fn claimed_level(history: &History) -> Level {
    if history.ops.iter().any(|op| op.f == Value::DRAIN) { Level::Eventual } else { Level::Linearizable }
}

/// A drained queue has delivered all that it acknowledged, and nothing that nobody tried to enqueue.
///
/// As in Jepsen's `total-queue`, delivering an element twice is allowed.
fn judge(key: &Key) -> Judgement {
    let (history, values) = (key.history, &key.history.values);
    // Each element's first attempt, and how often it was delivered.
    let initial = key.initial.and_then(|list| values.as_items(list)).unwrap_or_default();
    let mut elements: HashMap<Value, (u32, u32)> = initial.iter().map(|&element| (element, (0, 0))).collect();
    key.calling(&[Value::ENQUEUE]).for_each(|(_, op)| _ = elements.entry(op.input).or_insert((op.call, 0)));
    // The operation that last found the queue empty.
    let mut emptied: Option<(OpId, &Op)> = None;
    for (id, op) in key.completed(&TAKING) {
        let Some(items) = delivered(history, op) else { return Judgement::Broken(Finding::malformed(history, id)) };
        if items.is_empty() || op.f == Value::DRAIN {
            emptied = Some((id, op));
        }
        for item in values.sorted(&items) {
            let Some((_, deliveries)) = elements.get_mut(&item).filter(|element| element.0 < op.ret) else {
                let account = format!(
                    "{} gave {}, which nobody had tried to enqueue. {DATA_INCONSISTENCY}",
                    history.cite(id),
                    values.brief(item)
                );
                return Judgement::Broken(Finding::claimed(
                    history,
                    Anomaly::GarbageRead,
                    Claim::Invented(id),
                    &account,
                ));
            };
            *deliveries += 1;
        }
    }
    let drained = emptied.filter(|(_, last)| key.completed(&[Value::ENQUEUE]).all(|(_, op)| op.ret < last.call));
    let Some((drain, _)) = drained else { return Judgement::no_final_read() };
    let mut undelivered = |op: &Op| {
        elements
            .get_mut(&op.input)
            .is_some_and(|element| element.1.checked_sub(1).map(|left| element.1 = left).is_none())
    };
    let mut lost: Vec<OpId> =
        key.completed(&[Value::ENQUEUE]).filter(|(_, op)| undelivered(op)).map(|(id, _)| id).collect();
    let pending: Vec<_> = key.calling(&TAKING).filter(|(_, op)| op.status == Status::Pending).collect();
    if lost.len() <= pending.len() {
        return Judgement::Holds;
    } else if let Some((id, _)) = pending.iter().find(|(_, op)| op.f == Value::DRAIN) {
        let advice =
            format!("{} elements were not delivered, but {} may have taken them", lost.len(), history.cite(*id));
        return Judgement::Open(Undecided::new(Reason::PendingOperations, advice));
    }
    let excuse =
        if pending.is_empty() { String::new() } else { format!(", and only {} dequeues are pending", pending.len()) };
    let account = format!(
        "{} emptied the queue, but {} acknowledged elements were never delivered{excuse}. The first is that of {}.",
        history.cite(drain),
        lost.len(),
        history.cite(lost[0])
    );
    lost.truncate(pending.len() + 1);
    Judgement::Broken(Finding::claimed(history, Anomaly::LostElement, Claim::Undelivered(lost, drain), &account))
}

fn simulation(kind: ContainerKind) -> Generator {
    let mut simulation = Simulation { ending: drain, ..container::simulation(kind) };
    simulation.faults.push(Fault::new("lost-write", &[Level::Eventual], |run, client| {
        // Each pending dequeue can have taken one.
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
