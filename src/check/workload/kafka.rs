//! Logs that clients send to and poll from, as in Jepsen's Kafka workload.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Alternative, Assumption, Claims, Fit, Inquiry, Statement, Survey, Workload};
use crate::check::generate::object::{Client, Draw, Fault, Request, Simulated, Simulation, Simulator, request};
use crate::kernel;
use crate::kernel::history::{History, Level, Op, Status};
use crate::kernel::rules::kafka::steps::{Purpose, admits};
use crate::kernel::rules::kafka::{ABORTS_ADVANCE, CUT_SHORT, MAY_LAG, SUBSCRIBES, WW_DEPS};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

/// The day on which Jepsen began to expect that a consumer polls the messages of an aborted transaction again.
const ABORTS_ROLL_BACK_SINCE: &str = "2024-09-24";

const ASSUMPTIONS: &[Assumption] = &[Assumption::new(died_while_closing), Assumption::new(aborts_advance)];

/// How many keys a generated history sends to. A planted fault uses one more key, number 4, which nothing else does.
const TOPICS: usize = 4;
/// The most messages of one key that a poll gives.
const BATCH: usize = 8;
/// One generated operation in this many is an `assign`.
const ASSIGNS: u32 = 64;

pub(super) fn workload() -> Workload {
    let faults = SCRIPTS
        .iter()
        .map(|&(name, script)| Fault::new(name, &[Level::Invariant], |run, client| play(script, run, client)));
    let simulation = Simulation::new(|_| Broker::default(), faults.collect());
    Workload {
        recognise,
        claims,
        assumptions: ASSUMPTIONS,
        generator: Some(Simulation { closing: Some(closing_polls), ..simulation }.into()),
        ..Workload::of_invariant(
            kernel::rules::kafka(),
            "send, poll and txn of [:send k v] and [:poll]; assign, subscribe",
        )
    }
}

fn recognise(survey: &Survey) -> Fit {
    let history = survey.history;
    let has_steps = |op: &Op| op.input != Value::ABSENT && Purpose::of(history, op) == Some(Purpose::Steps);
    let fits = |op: &Op| op.status == Status::Failed || admits(history, op);
    // Elle's transactions are all parsed as steps, so this cheap test rules them out without looking up any names.
    let has_plain_values = history.ops.iter().any(|op| op.input != Value::ABSENT);
    survey.fit_if(
        has_plain_values
            && history.ops.iter().all(fits)
            && history.ops.iter().any(|op| has_steps(op) && admits(history, op)),
    )
}

/// The settings that Jepsen's checker takes from the test, and those that follow from when and how the run ended.
fn claims(run: &Statement) -> Claims {
    let mut fields = serde_json::Map::new();
    let mut state = |name: &str, is_set: bool| fields.insert(name.to_owned(), is_set.into());
    if let Some(ways) = run.parameters.get("sub-via") {
        state(SUBSCRIBES, ways.contains("subscribe"));
    }
    if let Some(is_set) = run.parameters.get("ww-deps") {
        state(WW_DEPS, is_set == "true");
    }
    if run.died {
        state(CUT_SHORT, true);
    } else if run.passed == Some(true) {
        // Jepsen's checker passed the complete run, so it must have tolerated any messages that were never polled.
        state(MAY_LAG, true);
    }
    if run.date.as_deref().is_some_and(|date| date < ABORTS_ROLL_BACK_SINCE) {
        state(ABORTS_ADVANCE, true);
    }
    Claims { level: None, initial: (!fields.is_empty()).then(|| serde_json::Value::from(fields).to_string()) }
}

/// Offers the reading that a consumer does not rewind after an aborted transaction, as older Jepsen expected. A suite
/// may keep an old version of Jepsen for years, so a run's date does not rule that out.
fn aborts_advance(inquiry: &Inquiry) -> Option<Alternative> {
    let is_about_places = inquiry.has_found(Anomaly::PollSkip) || inquiry.has_found(Anomaly::NonmonotonicPoll);
    if !is_about_places || is_stated(inquiry.history, ABORTS_ADVANCE) || !inquiry.is_worth_a_guess() {
        return None;
    }
    let [advancing, rolling_back] = [true, false].map(|is_set| with_setting(inquiry.history, ABORTS_ADVANCE, is_set));
    let remedy = |history: &History| {
        Remedy::set(Setting::Initial, history.values.print(history.header.initial.unwrap_or(Value::NIL), Syntax::Json))
    };
    let cause = format!(
        "it is consistent only if a consumer goes on after the messages that an aborted transaction polled, as Jepsen \
         expected until {ABORTS_ROLL_BACK_SINCE}"
    );
    let doubt = Undecided::new(Reason::InitialValue, cause)
        .or(remedy(&advancing).when("if it does"))
        .or(remedy(&rolling_back).when("if it polls them again"));
    Some(Alternative::new(advancing, doubt))
}

/// Offers the reading that the run died before its final polls ended. [`claims`] normally says so in the initial value,
/// but that is lost if the caller gives an initial value.
fn died_while_closing(inquiry: &Inquiry) -> Option<Alternative> {
    if !inquiry.question.run_died || is_stated(inquiry.history, CUT_SHORT) {
        return None;
    }
    let doubt = Undecided::new(Reason::NoFinalRead, "the run died before its closing polls had ended");
    Some(Alternative::new(with_setting(inquiry.history, CUT_SHORT, true), doubt).indicated())
}

fn is_stated(history: &History, setting: &str) -> bool {
    history.header.initial.is_some_and(|initial| history.values.field(initial, setting).is_some())
}

fn with_setting(history: &History, setting: &str, is_set: bool) -> History {
    let mut other = history.clone();
    let mut fields =
        history.header.initial.and_then(|initial| history.values.as_map(initial)).unwrap_or_default().to_vec();
    fields.push([other.values.text(setting), Value::boolean(is_set)]);
    other.header.initial = Some(other.values.map(fields));
    other
}

/// An operation's function, and its steps as they complete, in EDN. One that is not a `txn` has one step.
#[derive(Clone, Copy)]
enum Line {
    Done(&'static str, &'static str),
    Fails(&'static str, &'static str),
}

use Line::{Done, Fails};

const SEND_1: Line = Done("send", "[[:send 4 [0 1]]]");
const SEND_2: Line = Done("send", "[[:send 4 [1 2]]]");
const SEND_3: Line = Done("send", "[[:send 4 [2 3]]]");
const POLL_1: Line = Done("poll", "[[:poll {4 [[0 1]]}]]");
const POLL_2: Line = Done("poll", "[[:poll {4 [[1 2]]}]]");
const POLL_BOTH: Line = Done("poll", "[[:poll {4 [[0 1] [1 2]]}]]");
/// Unassigns every key, so that the consumer's offsets are reset and its next poll may start anywhere.
const FORGET: Line = Done("assign", "[]");

/// Each has the anomaly that it is named after.
const SCRIPTS: &[(&str, &[Line])] = &[
    ("inconsistent-offsets", &[SEND_1, Done("send", "[[:send 4 [0 2]]]")]),
    ("duplicate", &[SEND_1, Done("poll", "[[:poll {4 [[0 1] [1 1]]}]]")]),
    ("G1a", &[Fails("send", "[[:send 4 [0 1]]]"), POLL_1]),
    ("precommitted-read", &[Done("txn", "[[:send 4 [0 1]] [:poll {4 [[0 1]]}]]")]),
    ("lost-write", &[SEND_1, SEND_2, POLL_2]),
    ("unseen", &[SEND_1]),
    ("int-poll-skip", &[SEND_1, SEND_2, SEND_3, POLL_BOTH, FORGET, Done("poll", "[[:poll {4 [[0 1] [2 3]]}]]")]),
    ("int-nonmonotonic-poll", &[SEND_1, SEND_2, Done("poll", "[[:poll {4 [[1 2] [0 1]]}]]")]),
    ("poll-skip", &[SEND_1, SEND_2, SEND_3, POLL_BOTH, FORGET, POLL_1, Done("poll", "[[:poll {4 [[2 3]]}]]")]),
    ("nonmonotonic-poll", &[SEND_1, SEND_2, POLL_BOTH, POLL_1]),
    ("int-nonmonotonic-send", &[Done("txn", "[[:send 4 [1 2]] [:send 4 [0 1]]]"), POLL_BOTH]),
    ("nonmonotonic-send", &[SEND_2, SEND_1, POLL_BOTH]),
    ("future-read", &[POLL_1, SEND_1]),
];

fn play(script: &[Line], run: &mut Simulator, client: &mut Client) {
    for &line in script {
        let (Done(f, steps) | Fails(f, steps)) = line;
        let values = &mut run.draw.values;
        let Ok(completed) = parse_value(steps.as_bytes(), Syntax::Edn, values) else { unreachable!("a script is EDN") };
        let invoked = as_invoked(completed, values);
        run.record(client, 0, request(f, invoked), matches!(line, Done(..)).then_some(completed));
    }
}

/// Steps without what their completion added.
fn as_invoked(completed: Value, values: &mut Values) -> Value {
    let mut steps = values.as_items(completed).unwrap_or_default().to_vec();
    for step in &mut steps {
        *step = match *values.as_items(*step).unwrap_or_default() {
            [send, topic, record] if let Some([_, value]) = values.as_pair(record) => {
                values.list(&[send, topic, value])
            }
            _ => values.list(&[Value::POLL]),
        };
    }
    values.list(&steps)
}

/// One client is assigned every key afresh, and polls from the beginning until nothing comes.
fn closing_polls(run: &mut Simulator, clients: &mut [Client], key: u32) {
    let values = &mut run.draw.values;
    let topics: Vec<Value> = (0..=TOPICS as i64).map(|topic| values.int(topic)).collect();
    let [none, all, poll] = [&[][..], &topics, &[Value::POLL]].map(|items| values.list(items));
    let nothing = values.map(Vec::new());
    let empty_poll = values.list(&[Value::POLL, nothing]);
    let [poll, empty_poll] = [poll, empty_poll].map(|step| values.list(&[step]));
    for (f, topics) in [("assign", none), ("debug-topic-partitions", all), ("assign", all)] {
        run.perform(&mut clients[0], key, request(f, topics));
    }
    while run.perform(&mut clients[0], key, request("poll", poll)).is_some_and(|polled| polled != empty_poll) {}
}

#[derive(Default)]
struct Broker {
    logs: [Vec<Value>; TOPICS],
    /// For each process, the next index of each topic that it consumes. A new process consumes all.
    consumers: HashMap<u32, BTreeMap<usize, usize>>,
    /// Whether the test has begun to close, so that consumers start at the beginning and not near the end.
    is_closing: bool,
}

impl Broker {
    fn start(&self, topic: usize) -> usize {
        if self.is_closing { 0 } else { self.logs[topic].len().saturating_sub(BATCH) }
    }

    /// Assigns `topics` to `process`. It keeps its position in each topic that it already had.
    fn assign(&mut self, process: u32, topics: impl Iterator<Item = usize>) {
        let earlier = self.consumers.remove(&process).unwrap_or_default();
        let places = topics.map(|topic| (topic, earlier.get(&topic).copied().unwrap_or(self.start(topic))));
        self.consumers.insert(process, places.collect());
    }

    fn poll(&mut self, process: u32, values: &mut Values) -> Value {
        if !self.consumers.contains_key(&process) {
            self.assign(process, 0..TOPICS);
        }
        let mut polled = Vec::new();
        for (&topic, next) in self.consumers.entry(process).or_default() {
            let batch = self.logs[topic].iter().enumerate().skip(*next).take(BATCH);
            let records: Vec<Value> = batch.map(|(index, &value)| record(index, value, values)).collect();
            *next += records.len();
            if !records.is_empty() {
                polled.push([values.int(topic as i64), values.list(&records)]);
            }
        }
        values.map(polled)
    }
}

/// Offsets have gaps, as they do where a broker writes its own markers.
fn record(index: usize, value: Value, values: &mut Values) -> Value {
    let offset = values.int((index + index / 3) as i64);
    values.list(&[offset, value])
}

fn send_step(draw: &mut Draw) -> Value {
    let (topic, value) = (draw.rng.usize(..TOPICS) as i64, draw.fresh());
    let step = [draw.values.text("send"), draw.values.int(topic), draw.values.int(value)];
    draw.values.list(&step)
}

impl Simulated for Broker {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let poll = draw.values.list(&[Value::POLL]);
        let (f, items) = match draw.rng.u32(..ASSIGNS) {
            0 => {
                let first = draw.rng.i64(0..TOPICS as i64);
                ("assign", (first..TOPICS as i64).map(|topic| draw.values.int(topic)).collect())
            }
            // Its poll comes first, so it never sees its own sends.
            nth if nth % 8 == 1 => ("txn", vec![poll, send_step(draw), send_step(draw)]),
            nth if nth % 2 == 0 => ("send", vec![send_step(draw)]),
            _ => ("poll", vec![poll]),
        };
        request(f, draw.values.list(&items))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let mut items = values.as_items(request.input)?.to_vec();
        match request.f {
            "debug-topic-partitions" => self.is_closing = true,
            "assign" => {
                let topics = items.iter().filter_map(|topic| topic.as_small()).map(|topic| topic as usize);
                self.assign(request.process, topics.filter(|&topic| topic < TOPICS));
            }
            _ => {
                for step in &mut items {
                    *step = if let [send, topic, value] = *values.as_items(*step)? {
                        let log = &mut self.logs[topic.as_small()? as usize];
                        log.push(value);
                        let record = record(log.len() - 1, value, values);
                        values.list(&[send, topic, record])
                    } else {
                        let polled = self.poll(request.process, values);
                        values.list(&[Value::POLL, polled])
                    };
                }
            }
        }
        Some(values.list(&items))
    }
}
