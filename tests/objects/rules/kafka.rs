//! Kafka's anomalies as their definitions read.

use std::collections::BTreeSet;

use fastrand::Rng;
use histsweep::{Level, Verdict};
use serde_json::{Value as Json, json};

use super::{Draft, End, NEVER, Op, agree, schedule, text};
use crate::cases;

const TOPICS: [&str; 2] = ["a", "b"];

/// A message that an operation sent or polled.
#[derive(Clone, Copy)]
struct Record<'a> {
    op: &'a Op,
    is_send: bool,
    topic: &'a str,
    offset: Option<u64>,
    value: u64,
}

impl Record<'_> {
    fn is_of(&self, other: &Record) -> bool {
        (self.topic, self.value) == (other.topic, other.value)
    }
}

/// Value n belongs at offset 2n, and is mostly there.
fn draw_record(rng: &mut Rng, value: u64) -> Json {
    match rng.u8(..40) {
        0 => json!([rng.u64(..6), value]),
        1 => json!([null, value]),
        _ => json!([2 * value, value]),
    }
}

/// Sends go mostly in order, and polls mostly take a run of what has been sent.
fn draw_drafts(rng: &mut Rng) -> Vec<Draft> {
    let mut unsent = TOPICS.map(|_| if rng.u8(..8) == 0 { vec![2, 0, 1] } else { vec![2, 1, 0] });
    let (mut drafts, mixes) = (Vec::new(), rng.bool());
    for _ in 0..rng.usize(2..=7) {
        if rng.u8(..6) == 0 {
            let keys = json!(TOPICS[..rng.usize(..=2)]);
            drafts.push((if rng.u8(..4) == 0 { "subscribe" } else { "assign" }, keys.clone(), keys));
            continue;
        }
        let (mut invoked, mut completed) = (Vec::new(), Vec::new());
        for _ in 0..if mixes { rng.u8(1..=3) } else { 1 } {
            let topic = usize::from(rng.u8(..4) == 0);
            if let Some(value) = unsent[topic].pop_if(|_| rng.bool()) {
                invoked.push(json!(["send", TOPICS[topic], value]));
                completed.push(json!(["send", TOPICS[topic], draw_record(rng, value)]));
                continue;
            }
            let end = (3 - unsent[topic].len() as u64 + u64::from(rng.u8(..5) == 0)).min(3);
            let values: Vec<u64> = (rng.u64(..=end)..end).filter(|_| rng.u8(..8) > 0).collect();
            let records: Vec<Json> = values.into_iter().map(|value| draw_record(rng, value)).collect();
            invoked.push(json!(["poll"]));
            completed.push(json!(["poll", {TOPICS[topic]: records}]));
        }
        drafts.push(("txn", invoked.into(), completed.into()));
    }
    drafts
}

fn records(op: &Op) -> Vec<Record<'_>> {
    let mut records = Vec::new();
    let steps = if op.ok() { &op.output } else { &op.input };
    for step in steps.as_array().unwrap().iter().filter(|_| op.f == "txn") {
        let mut add = |is_send, topic, record: &Json| {
            let value = record.as_u64().or(record[1].as_u64()).unwrap();
            records.push(Record { op, is_send, topic, offset: record[0].as_u64(), value });
        };
        if step[0] == "send" {
            add(true, step[1].as_str().unwrap(), &step[2]);
        }
        for (topic, polled) in step[1].as_object().into_iter().flatten() {
            for record in polled.as_array().unwrap() {
                add(false, topic, record);
            }
        }
    }
    records
}

fn assigns(op: &Op, topic: &str) -> bool {
    op.input.as_array().unwrap().contains(&topic.into())
}

/// Whether the client of `op` subscribed when it called it. `at_first` is what it does before any assignment.
fn subscribes(ops: &[Op], op: &Op, at_first: bool) -> bool {
    let earlier = ops.iter().filter(|other| other.process == op.process && other.call < op.call);
    let assignments = earlier.filter(|other| other.f != "txn" && other.end != End::Fail);
    assignments.max_by_key(|other| other.call).map_or(at_first, |latest| latest.f == "subscribe")
}

fn is_disordered(ops: &[Op], all: &[Record], subscribes_at_first: bool) -> bool {
    let rank = |record: &Record| {
        let offset = all.iter().filter(|other| other.is_of(record)).find_map(|other| other.offset)?;
        let lower = all.iter().filter(|other| other.topic == record.topic).filter_map(|other| other.offset);
        Some(lower.filter(|&other| other < offset).collect::<BTreeSet<_>>().len())
    };
    let is_lost = |send: &Record| {
        let polled = || all.iter().filter(|poll| !poll.is_send && poll.topic == send.topic);
        let is_passed = rank(send).is_some() && polled().any(|poll| rank(poll) > rank(send));
        send.is_send && send.op.ok() && is_passed && !polled().any(|poll| poll.is_of(send))
    };
    let goes_wrong = |index: usize| {
        let next = &all[index];
        let is_like = |other: &&Record| {
            (other.op.process, other.is_send, other.topic) == (next.op.process, next.is_send, next.topic)
        };
        let previous = all[..index].iter().filter(|other| other.op.end != End::Fail).rfind(is_like)?;
        let forgets = |op: &Op| {
            let is_between = op.process == next.op.process && previous.op.call < op.call && op.call < next.op.call;
            let changes_its_way = !next.is_send && (op.f == "subscribe") != subscribes(ops, op, subscribes_at_first);
            is_between && op.f != "txn" && op.end != End::Fail && (changes_its_way || !assigns(op, next.topic))
        };
        let may_be_rebalanced = subscribes(ops, next.op, subscribes_at_first) && previous.op.call != next.op.call;
        let is_excused = ops.iter().any(forgets) || (may_be_rebalanced && !next.is_send);
        let (from, to) = (rank(previous)?, rank(next)?);
        Some(!is_excused && if next.is_send { to < from } else { to != from + 1 })
    };
    all.iter().any(is_lost) || (0..all.len()).any(|index| goes_wrong(index) == Some(true))
}

/// The transitive closure of sends that were polled and of real time.
fn has_cycle(ops: &[Op], all: &[Record]) -> bool {
    let feeds = |a: &Op, b: &Op| {
        let sends = all.iter().filter(|send| send.is_send && send.op.call == a.call);
        sends.into_iter().any(|send| all.iter().any(|poll| !poll.is_send && poll.op.call == b.call && poll.is_of(send)))
    };
    let mut reaches: Vec<Vec<bool>> =
        ops.iter().map(|a| ops.iter().map(|b| a.precedes(b) || feeds(a, b)).collect()).collect();
    for via in 0..ops.len() {
        for from in 0..ops.len() {
            for to in 0..ops.len() {
                reaches[from][to] |= reaches[from][via] && reaches[via][to];
            }
        }
    }
    (0..ops.len()).any(|op| reaches[op][op])
}

/// Whether some client was assigned `topic` after the last send, and its last poll under that assignment had none of it.
fn is_closed(ops: &[Op], all: &[Record], topic: &str) -> bool {
    let end = |op: &Op| if op.ret == NEVER { op.call } else { op.ret };
    let is_late = |op: &Op| all.iter().all(|send| !send.is_send || send.op.end == End::Fail || end(send.op) < op.call);
    ops.iter().filter(|op| op.f != "txn" && op.ok() && is_late(op) && assigns(op, topic)).any(|assign| {
        let later =
            ops.iter().filter(|op| op.process == assign.process && op.call > assign.call && op.end != End::Fail);
        let polls = later.take_while(|op| op.f == "txn").filter(|op| op.ok());
        polls.last().is_some_and(|poll| records(poll).iter().all(|record| record.topic != topic))
    })
}

fn oracle(ops: &[Op], settings: &Json) -> Verdict {
    let all: Vec<Record> = ops.iter().flat_map(records).collect();
    let placed = || all.iter().filter(|record| record.offset.is_some());
    let clash = |a: &Record, b: &Record| a.topic == b.topic && (a.offset == b.offset) != (a.value == b.value);
    let is_sourced = |poll: &Record| {
        all.iter().any(|send| {
            send.is_send && send.is_of(poll) && send.op.may_precede(poll.op) && send.op.call != poll.op.call
        })
    };
    let is_polled = |send: &Record| all.iter().any(|poll| !poll.is_send && poll.is_of(send));
    let unseen: Vec<_> = all.iter().filter(|send| send.is_send && send.op.ok() && !is_polled(send)).collect();
    let is_broken = placed().any(|a| placed().any(|b| clash(a, b)))
        || all.iter().any(|poll| !poll.is_send && !is_sourced(poll))
        || is_disordered(ops, &all, settings["subscribes"] == true)
        || (settings["ww-deps"] != true && has_cycle(ops, &all))
        || unseen.iter().any(|send| is_closed(ops, &all, send.topic));
    match is_broken {
        true => Verdict::Violation,
        false if unseen.is_empty() && all.iter().any(|record| !record.is_send) => Verdict::Consistent,
        false => Verdict::Unknown,
    }
}

#[test]
fn kafka() {
    let anomalies = "inconsistent-offsets duplicate G1a precommitted-read garbage-read future-read lost-write unseen \
        int-poll-skip int-nonmonotonic-poll poll-skip nonmonotonic-poll int-nonmonotonic-send nonmonotonic-send G1c";
    agree(Level::Invariant, cases(1500) * 2, anomalies, |seed| {
        let mut rng = Rng::with_seed(seed);
        let ops = schedule(draw_drafts(&mut rng), 1, &mut rng);
        let settings =
            rng.choice([json!(null), json!(null), json!({"subscribes": true}), json!({"ww-deps": true})]).unwrap();
        (text("kafka", &settings, &ops), oracle(&ops, &settings))
    });
}
