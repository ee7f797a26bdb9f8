//! When the fault injector had each fault in force.

use std::collections::BTreeMap;

use super::{History, Op};
use crate::kernel::value::Value;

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

impl History {
    /// When each fault was in force, going by the names that Jepsen's nemeses use.
    ///
    /// `stop-X` and `heal-X` end `start-X` and `X`; `resume` ends `pause`; `start` or `restart` ends `kill`
    /// and `crash`; a bare `stop` or `heal` ends every fault. Any other name begins one.
    pub fn fault_spans(&self) -> Vec<FaultSpan> {
        let mut spans: Vec<FaultSpan> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut previous = (Value::ABSENT, false);
        for event in &self.faults {
            let name = self.values.label(event.f);
            let before = open.len();
            open.retain(|&span| {
                let ended = ends(&name, &spans[span].name);
                if ended {
                    spans[span].to = event.position;
                }
                !ended
            });
            // A nemesis logs each action twice: as it begins and as it completes.
            let healing = open.len() < before || previous == (event.f, true) || only_heals(&name);
            if !healing && open.iter().all(|&span| spans[span].name != name) {
                open.push(spans.len());
                spans.push(FaultSpan { name, from: event.position, to: Op::NEVER });
            }
            previous = (event.f, healing);
        }
        spans
    }
}

const HEALING: [&str; 5] = ["stop", "heal", "resume", "restart", "reset"];

fn only_heals(name: &str) -> bool {
    name.split('-').any(|word| HEALING.contains(&word))
}

fn ends(event: &str, fault: &str) -> bool {
    let has = |name: &str, words: &[&str]| name.split('-').any(|word| words.contains(&word));
    let subject =
        |name: &'_ str| name.split('-').filter(|word| *word != "start" && !HEALING.contains(word)).collect::<String>();
    matches!(event, "stop" | "heal")
        || (has(event, &["resume"]) && has(fault, &["pause"]))
        || (has(fault, &["kill", "crash"]) && (event == "start" || has(event, &["restart"])))
        || (only_heals(event) && !subject(event).is_empty() && subject(fault).contains(&subject(event)))
}

/// Tells which faults were in force during some operations.
#[derive(Debug)]
pub struct Faults {
    /// Spans of one name are in order, and do not overlap.
    by_name: BTreeMap<String, Vec<[u32; 2]>>,
}

impl Faults {
    /// Those of `history`.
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
