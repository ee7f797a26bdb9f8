//! When the fault injector had each fault in force.

mod nemesis;

use std::collections::BTreeMap;

use crate::kernel::events::pairing::Pairing;
use crate::kernel::history::{FaultEvent, History, Op};
use crate::kernel::value::{Value, Values};
use nemesis::{Actions, Effect};

/// A stretch of the history during which a fault was in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultSpan {
    /// The name of the event that began it.
    pub name: String,
    /// The position of that event.
    pub from: u32,
    /// The position of the event that ended it, or [`Op::NEVER`].
    pub to: u32,
}

/// A history under construction that gives the nemesis's events their plain names.
pub(crate) fn pairing() -> Pairing {
    Pairing::adding_faults_with(add_event)
}

/// Adds an event of the nemesis. `values` is the table that the history will have.
///
/// A bare `start` is renamed after what its `value` says that it did, and so is the event that announced it.
#[cold]
pub(crate) fn add_event(faults: &mut Vec<FaultEvent>, mut event: FaultEvent, value: Value, values: &mut Values) {
    event.f = nemesis::without_hosts(event.f, values);
    if values.as_text(event.f) == Some("start")
        && let Some(name) = nemesis::telling_name(value, values)
    {
        let renamed = values.text(name);
        if let Some(announcement) = faults.last_mut().filter(|last| last.f == event.f) {
            announcement.f = renamed;
        }
        event.f = renamed;
    }
    faults.push(event);
}

impl History {
    /// When each fault was in force, going by the names that Jepsen's nemeses use.
    pub fn fault_spans(&self) -> Vec<FaultSpan> {
        let actions = Actions::of(self.faults.iter().map(|event| event.f), &self.values);
        let mut spans: Vec<FaultSpan> = Vec::new();
        // The function of each fault that is in force, and its span. A nemesis logs every action twice.
        let mut open: Vec<(Value, usize)> = Vec::new();
        for event in &self.faults {
            match actions.effect(event.f) {
                Effect::Begins if open.iter().all(|&(f, _)| f != event.f) => {
                    open.push((event.f, spans.len()));
                    let name = actions.name(event.f).to_owned();
                    spans.push(FaultSpan { name, from: event.position, to: Op::NEVER });
                }
                Effect::Heals => {
                    for (_, span) in open.extract_if(.., |&mut (fault, _)| actions.ends(event.f, fault)) {
                        spans[span].to = event.position;
                    }
                }
                Effect::Begins | Effect::None => {}
            }
        }
        spans
    }
}

/// Tells which faults were in force during some operations.
#[derive(Debug)]
pub struct Faults {
    /// Spans of one name are in order, and do not overlap.
    by_name: BTreeMap<String, Vec<[u32; 2]>>,
}

impl Faults {
    /// The faults that `history` records.
    pub fn of(history: &History) -> Faults {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for FaultSpan { name, from, to } in history.fault_spans() {
            by_name.entry(name).or_default().push([from, to]);
        }
        Faults { by_name }
    }

    /// The names of the faults that were in force at some moment of one of `ops`, each once, in the order they began.
    pub fn during<'a>(&self, ops: impl Iterator<Item = &'a Op> + Clone) -> Vec<String> {
        let began = |spans: &[[u32; 2]], op: &Op| {
            // An operation that never returned would otherwise collect every later fault.
            let end = if op.ret == Op::NEVER { op.call } else { op.ret };
            spans.get(spans.partition_point(|&[_, to]| to < op.call)).map(|&[from, _]| from).filter(|&from| from <= end)
        };
        let active = self
            .by_name
            .iter()
            .filter_map(|(name, spans)| Some((ops.clone().filter_map(|op| began(spans, op)).min()?, name)));
        active.collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }
}
