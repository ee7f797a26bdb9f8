//! The whole history as the columns that the page's script draws.

use foldhash::HashMap;
use serde::Serialize;

use crate::check::explain::scene::{Scene, sole_key};
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::value::Value;

/// An entry of each `Vec` up to `ret_line` describes one operation. Columns of small numbers keep the page small.
#[derive(Default, Serialize)]
pub(super) struct Timeline<'a> {
    /// `process`, `key` and `text` index `strings`.
    process: Vec<u32>,
    key: Vec<u32>,
    text: Vec<u32>,
    /// 0 ok, 1 failed, 2 pending.
    status: Vec<u8>,
    /// From the call before it.
    call: Vec<u32>,
    /// From its own call; 0 if it never returned.
    ret: Vec<u32>,
    /// From the call before it.
    call_line: Vec<i64>,
    /// From its own call; 0 if it never returned.
    ret_line: Vec<i64>,
    /// The first is empty, and stands for no key.
    strings: Vec<String>,
    /// Name, start and end.
    faults: Vec<(String, u32, Option<u32>)>,
    order: &'a [OpId],
    counterexample: &'a [OpId],
    culprit: Option<OpId>,
    /// The key to bring forward at first.
    focus_key: u32,
}

impl<'a> Timeline<'a> {
    pub fn of(scene: &'a Scene) -> Timeline<'a> {
        let history = &*scene.history;
        let mut timeline = Timeline { strings: vec![String::new()], order: scene.order(), ..Timeline::default() };
        timeline.add_operations(history);
        let spans = history.fault_spans().into_iter();
        timeline.faults = spans.map(|span| (span.name, span.from, (span.to != Op::NEVER).then_some(span.to))).collect();
        if let Some(violation) = &scene.violation {
            let originals = &violation.account.originals;
            timeline.counterexample = originals;
            timeline.culprit = violation.account.culprit.and_then(|id| originals.get(id as usize).copied());
            let first = originals.first().filter(|_| sole_key(&violation.counterexample).is_some());
            timeline.focus_key = first.and_then(|&id| timeline.key.get(id as usize).copied()).unwrap_or(0);
        }
        timeline
    }

    fn add_operations(&mut self, history: &History) {
        let mut labels: HashMap<Value, u32> = HashMap::from_iter([(Value::ABSENT, 0)]);
        let mut texts: HashMap<[Value; 3], u32> = HashMap::default();
        let mut add = |text: String| {
            self.strings.push(text);
            self.strings.len() as u32 - 1
        };
        let (mut call, mut line) = (0, 0);
        for op in &history.ops {
            let mut label = |value| *labels.entry(value).or_insert_with(|| add(history.values.label(value)));
            self.process.push(label(op.process));
            self.key.push(label(op.key));
            self.text.push(match op.input {
                Value::ABSENT => add(history.describe(op)),
                _ => *texts.entry([op.f, op.input, op.output]).or_insert_with(|| add(history.describe(op))),
            });
            self.status.push(match op.status {
                Status::Ok => 0,
                Status::Failed => 1,
                Status::Pending => 2,
            });
            self.call.push(op.call - call);
            self.call_line.push(i64::from(op.call_line) - line);
            (call, line) = (op.call, op.call_line.into());
            let returned = op.ret != Op::NEVER;
            self.ret.push(if returned { op.ret - call } else { 0 });
            self.ret_line.push(if returned { i64::from(op.ret_line) - line } else { 0 });
        }
    }
}
