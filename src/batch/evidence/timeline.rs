//! What the page's script draws: some operations in full, and an overview of all.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::neighbourhood;
use super::page::script_json;
use crate::check::explain::keys::{key_name, keys_of};
use crate::check::explain::scene::Scene;
use crate::check::words::clip;
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::printable::safe;
use crate::kernel::value::Value;

/// The most operations that a page holds in full, and the most bytes that it spends on its timeline.
const MOST_OPERATIONS: usize = 20_000;
const MOST_BYTES: usize = 3_000_000;
/// Of those bytes, the most that spell out the long values of the counterexample, and of the operations around it.
const MOST_BYTES_OF_CITED_VALUES: usize = 1_000_000;
const MOST_BYTES_OF_OTHER_VALUES: usize = 100_000;
/// How many operations on each side of the culprit may have their long values spelled out.
const NEIGHBOURS_IN_FULL: usize = 200;
/// The most keys of one transaction that the key filter knows.
const MOST_KEYS: usize = 64;
const MOST_FAULTS: usize = 2000;
const LONGEST_FAULT_NAME: usize = 60;
/// The overview has about a bar for every other pixel.
const OVERVIEW_BARS: usize = 500;

#[derive(Serialize)]
struct Timeline {
    operations: Columns,
    /// By number in the whole history, some operations whose text is otherwise shortened.
    unabridged: BTreeMap<OpId, String>,
    /// The first is empty, and stands for none.
    strings: Vec<String>,
    /// How many operations the history has.
    total: usize,
    /// The position of its last event.
    end: u32,
    /// The stretches whose operations are left out.
    gaps: Vec<Gap>,
    overview: Vec<OverviewBar>,
    faults: Vec<Fault>,
    /// How many operations the legal order has.
    ordered: usize,
    /// These two are numbers in the whole history.
    counterexample: Vec<OpId>,
    culprit: Option<OpId>,
    /// The key to bring forward at first.
    focus_key: Option<String>,
    /// The line to select at first.
    focus_line: Option<u32>,
    /// The time of day at which the elapsed time is zero, in microseconds.
    clock: Option<i64>,
}

/// The operations as parallel arrays, one entry for each. Most are delta-encoded, since small numbers keep the page
/// small.
#[derive(Default, Serialize)]
struct Columns {
    /// These four are differences from the operation before. A time is in microseconds.
    id: Vec<i64>,
    call: Vec<i64>,
    call_line: Vec<i64>,
    call_time: Vec<i64>,
    /// These three are differences from its own call, and all 0 if it never returned.
    ret: Vec<u32>,
    ret_line: Vec<i64>,
    ret_time: Vec<i64>,
    /// These four index `strings`.
    process: Vec<u32>,
    node: Vec<u32>,
    keys: Vec<Vec<u32>>,
    text: Vec<u32>,
    /// 0 ok, 1 failed, 2 pending.
    status: Vec<u8>,
    /// Its place in the legal order, from 1; 0 if it has none.
    rank: Vec<usize>,
}

/// From the call of the first operation that is left out to that of the last.
#[derive(Serialize)]
struct Gap {
    from: u32,
    to: u32,
    first_line: u32,
    last_line: u32,
    /// The lowest and highest lines of any of their calls and completions. Operations that are held may be between.
    lines: [u32; 2],
}

/// One bar of the overview. The history's positions are cut into equal stretches, and a bar counts the operations that
/// were called in one of them.
#[derive(Clone, Default, Serialize)]
struct OverviewBar {
    calls: u32,
    ok: u32,
    /// Of the first call, or else of the last one before it.
    line: u32,
}

#[derive(Serialize)]
struct Fault {
    name: String,
    start: Moment,
    /// `None` if it lasted to the end of the history.
    end: Option<Moment>,
}

/// Where and when one of the fault injector's events is.
#[derive(Serialize)]
struct Moment {
    position: u32,
    line: u32,
    /// Microseconds since the test began.
    time: Option<i64>,
}

/// The timeline as JSON, with the operations around the counterexample, and around `focus_line` if one is given.
pub(super) fn json(scene: &Scene, focus_line: Option<u32>) -> String {
    let history = &*scene.history;
    let mut anchors = scene.violation.as_ref().map(|violation| violation.account.originals.clone()).unwrap_or_default();
    if let Some(line) = focus_line {
        let nearest = history.numbered().min_by_key(|(_, op)| call_line(history, op).abs_diff(line));
        anchors.extend(nearest.map(|(id, _)| id));
    }
    let unabridged = unabridged(scene, &anchors);
    let mut most = MOST_OPERATIONS;
    loop {
        let held = neighbourhood::around(&anchors, history.ops.len(), most);
        let json = script_json(&Timeline { focus_line, unabridged: unabridged.clone(), ..Timeline::of(scene, &held) });
        if json.len() <= MOST_BYTES || most == 1 {
            return json;
        }
        // A little less than would just fit, so that the next try is the last.
        most = (most.min(history.ops.len()) * MOST_BYTES / json.len() * 9 / 10).max(1);
    }
}

impl Timeline {
    fn of(scene: &Scene, held: &[Range<usize>]) -> Timeline {
        let history = &*scene.history;
        let violation = scene.violation.as_ref();
        let originals = violation.map_or(&[][..], |violation| &violation.account.originals);
        let is_held = |id: &OpId| {
            let range = held.get(held.partition_point(|range| range.end <= *id as usize));
            range.is_some_and(|range| range.contains(&(*id as usize)))
        };
        let order_start = violation.map_or(0, |violation| violation.account.legal_prefix_start as usize);
        let ranked = scene.order().iter().copied().zip(order_start + 1..);
        let ranks: HashMap<OpId, usize> = ranked.filter(|(id, _)| is_held(id)).collect();
        let mut builder = Builder::new(scene);
        for id in held.iter().cloned().flatten() {
            builder.add(id as OpId, ranks.get(&(id as OpId)).copied().unwrap_or(0));
        }
        let last_event = |op: &Op| if op.ret == Op::NEVER { op.call } else { op.ret };
        let end = history.ops.iter().map(last_event).max().unwrap_or(0).max(1);
        Timeline {
            operations: builder.columns,
            unabridged: BTreeMap::new(),
            strings: builder.strings,
            total: history.ops.len(),
            end,
            gaps: gaps(history, held),
            overview: overview(history, end),
            faults: faults(scene, originals.last().map_or(0, |&id| history.op(id).call)),
            ordered: order_start + scene.order().len(),
            counterexample: originals.iter().copied().filter(is_held).collect(),
            culprit: violation.and_then(|violation| originals.get(violation.account.culprit? as usize).copied()),
            focus_key: violation.and_then(|violation| shared_key(&violation.counterexample)),
            focus_line: None,
            clock: scene.whereabouts.run.clock.as_ref().map(|clock| clock.nanosecond / 1000),
        }
    }
}

/// The one key that every operation of `history` touches.
fn shared_key(history: &History) -> Option<String> {
    let names =
        |op| -> HashSet<String> { keys_of(history, op).into_iter().map(|key| key_name(history, key)).collect() };
    let shared = history.ops.iter().map(names).reduce(|shared, own| &shared & &own)?;
    if shared.len() == 1 { shared.into_iter().next() } else { None }
}

/// The whole text of the `anchors`, and then of the operations nearest to the last of them, as far as there is room.
fn unabridged(scene: &Scene, anchors: &[OpId]) -> BTreeMap<OpId, String> {
    let history = &*scene.history;
    let centre = anchors.last().map_or(0, |&id| id as usize);
    let near = centre.saturating_sub(NEIGHBOURS_IN_FULL)..history.ops.len().min(centre + NEIGHBOURS_IN_FULL);
    let mut neighbours: Vec<OpId> = near.map(|id| id as OpId).collect();
    neighbours.sort_by_key(|&id| centre.abs_diff(id as usize));
    let cited: Vec<OpId> = anchors.iter().rev().take(NEIGHBOURS_IN_FULL).copied().collect();

    let mut texts = BTreeMap::new();
    for (ids, mut room, is_cited) in
        [(cited, MOST_BYTES_OF_CITED_VALUES, true), (neighbours, MOST_BYTES_OF_OTHER_VALUES, false)]
    {
        for id in ids {
            let text = whole_text(history, history.op(id));
            // A neighbour needs its whole text only if `describe` shortens it. A cited operation always gets it, since
            // the counterexample's table shortens values differently.
            if texts.contains_key(&id) || (!is_cited && text == history.describe(history.op(id))) {
                continue;
            }
            let Some(left) = room.checked_sub(script_json(&text).len()) else { break };
            room = left;
            texts.insert(id, text);
        }
    }
    texts
}

fn whole_text(history: &History, op: &Op) -> String {
    let spell = |value| safe(&history.values.edn(value).to_string()).into_owned();
    if op.input != Value::ABSENT {
        return history.describe_with(op, spell);
    }
    let steps: Vec<String> = history.steps_of(op).iter().map(|step| history.describe_step(step, spell)).collect();
    steps.join(" ")
}

/// In a file that is all one line, positions stand in for lines.
fn call_line(history: &History, op: &Op) -> u32 {
    if history.is_one_line() { op.call } else { op.call_line }
}

/// The line of the completion, or of the call if there is none.
fn last_line(history: &History, op: &Op) -> u32 {
    match op.ret {
        Op::NEVER => call_line(history, op),
        position if history.is_one_line() => position,
        _ => op.ret_line.max(op.call_line),
    }
}

fn gaps(history: &History, held: &[Range<usize>]) -> Vec<Gap> {
    let ends = [0].into_iter().chain(held.iter().map(|range| range.end));
    let starts = held.iter().map(|range| range.start).chain([history.ops.len()]);
    let mut gaps = Vec::new();
    for (first, beyond) in ends.zip(starts).filter(|(first, beyond)| first < beyond) {
        let mut lines = [u32::MAX, 0];
        for op in &history.ops[first..beyond] {
            lines = [lines[0].min(call_line(history, op)), lines[1].max(last_line(history, op))];
        }
        let (first, last) = (&history.ops[first], &history.ops[beyond - 1]);
        let (first_line, last_line) = (call_line(history, first), call_line(history, last));
        gaps.push(Gap { from: first.call, to: last.call, first_line, last_line, lines });
    }
    gaps
}

fn overview(history: &History, end: u32) -> Vec<OverviewBar> {
    let count = OVERVIEW_BARS.min(history.ops.len().div_ceil(10));
    let mut bars = vec![OverviewBar::default(); count];
    for op in &history.ops {
        let bar = &mut bars[op.call as usize * count / (end as usize + 1)];
        if bar.calls == 0 {
            bar.line = call_line(history, op);
        }
        bar.calls += 1;
        bar.ok += u32::from(op.is_ok());
    }
    for index in 1..count {
        if bars[index].calls == 0 {
            bars[index].line = bars[index - 1].line;
        }
    }
    bars
}

/// The faults nearest to `position`.
fn faults(scene: &Scene, position: u32) -> Vec<Fault> {
    let history = &*scene.history;
    let moment = |position: u32| {
        let event = &history.faults[history.faults.partition_point(|event| event.position < position)];
        let time = scene.whereabouts.elapsed(history, position).map(|nanoseconds| nanoseconds / 1000);
        Moment { position, line: if history.is_one_line() { position } else { event.line }, time }
    };
    let mut spans = history.fault_spans();
    spans.sort_by_key(|span| span.from.saturating_sub(position).max(position.saturating_sub(span.to)));
    spans.truncate(MOST_FAULTS);
    spans.sort_by_key(|span| span.from);
    let mut faults = Vec::new();
    for span in spans {
        let name = clip(&safe(&span.name), LONGEST_FAULT_NAME);
        faults.push(Fault { name, start: moment(span.from), end: (span.to != Op::NEVER).then(|| moment(span.to)) });
    }
    faults
}

/// Fills the columns, an operation at a time.
struct Builder<'a> {
    scene: &'a Scene<'a>,
    columns: Columns,
    strings: Vec<String>,
    numbers: HashMap<String, u32>,
    previous: Call,
}

/// What the next operation's differences are from.
#[derive(Clone, Copy, Default)]
struct Call {
    id: i64,
    position: i64,
    line: i64,
    time: i64,
}

impl<'a> Builder<'a> {
    fn new(scene: &'a Scene) -> Builder<'a> {
        let numbers = HashMap::from_iter([(String::new(), 0)]);
        Builder { scene, columns: Columns::default(), strings: vec![String::new()], numbers, previous: Call::default() }
    }

    fn number(&mut self, text: String) -> u32 {
        if let Some(&number) = self.numbers.get(&text) {
            return number;
        }
        let number = self.strings.len() as u32;
        self.strings.push(text.clone());
        self.numbers.insert(text, number);
        number
    }

    fn add(&mut self, id: OpId, rank: usize) {
        let (history, whereabouts) = (&*self.scene.history, &self.scene.whereabouts);
        let op = history.op(id);
        let mut keys: Vec<u32> = Vec::new();
        for key in keys_of(history, op) {
            let number = self.number(key_name(history, key));
            if !keys.contains(&number) {
                keys.push(number);
            }
            if keys.len() == MOST_KEYS {
                break;
            }
        }
        let process = self.number(history.values.brief_label(op.process));
        let node = self.number(whereabouts.node(history, op).unwrap_or_default().to_owned());
        let text = self.number(history.describe(op));

        let time = |position| whereabouts.elapsed(history, position).map(|nanoseconds| nanoseconds / 1000);
        let line = i64::from(call_line(history, op));
        let call = Call { id: id.into(), position: op.call.into(), line, time: time(op.call).unwrap_or(0) };
        let (columns, previous) = (&mut self.columns, std::mem::replace(&mut self.previous, call));
        columns.id.push(call.id - previous.id);
        columns.call.push(call.position - previous.position);
        columns.call_line.push(call.line - previous.line);
        if whereabouts.has_times() {
            columns.call_time.push(call.time - previous.time);
            columns.ret_time.push(time(op.ret).map_or(0, |time| time - call.time));
        }
        let has_returned = op.ret != Op::NEVER;
        let ret_line = if history.is_one_line() { op.ret } else { op.ret_line };
        columns.ret.push(if has_returned { op.ret - op.call } else { 0 });
        columns.ret_line.push(if has_returned { i64::from(ret_line) - line } else { 0 });
        columns.process.push(process);
        columns.node.push(node);
        columns.keys.push(keys);
        columns.text.push(text);
        columns.rank.push(rank);
        columns.status.push(match op.status {
            Status::Ok => 0,
            Status::Failed => 1,
            Status::Pending => 2,
        });
    }
}
