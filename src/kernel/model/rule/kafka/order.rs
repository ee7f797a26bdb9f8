//! A client polls each message of a log after the one before it, and what it sends lands in the order that it was sent.
//!
//! Sends may have other clients' between them. A consumer loses its place in a key that is rebalanced or that an
//! assignment leaves out, and where clients subscribe, a rebalance may come between any two operations.

use foldhash::HashMap;

use super::log::{Action, Event, Kind, Log, MessageId, Topic};
use crate::kernel::history::{OpId, Status};
use crate::kernel::model::rule::Breaches;
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

/// That an operation polled or sent a message.
#[derive(Clone, Copy)]
struct Mark {
    op: OpId,
    message: MessageId,
}

/// The last poll or send of each topic.
#[derive(Default)]
struct Marks {
    /// By topic, whichever operation it was of.
    latest: Vec<Option<Mark>>,
    /// By process, as its earlier operations left them.
    kept: HashMap<Value, HashMap<Topic, Mark>>,
}

impl Marks {
    fn new(log: &Log) -> Marks {
        Marks { latest: vec![None; log.topics.len()], ..Marks::default() }
    }

    /// Notes `mark`, which later operations go on from if it `lasts`, and gives the one that it follows.
    fn advance(&mut self, process: Value, topic: Topic, mark: Mark, lasts: bool) -> Option<Mark> {
        let within = self.latest[topic as usize].replace(mark).filter(|latest| latest.op == mark.op);
        let kept = self.kept.entry(process).or_default();
        let earlier = if lasts { kept.insert(topic, mark) } else { kept.get(&topic).copied() };
        within.or(earlier)
    }

    /// Forgets where `process` was in every topic but those that `events` assign.
    fn keep_only(&mut self, process: Value, events: &[Event]) {
        let Some(mut earlier) = self.kept.remove(&process) else { return };
        let mut kept = HashMap::default();
        for event in events {
            if let Event::Assigned(topic) = event {
                kept.extend(earlier.remove_entry(topic));
            }
        }
        self.kept.insert(process, kept);
    }
}

pub(super) fn find_disorder(log: &Log, subscribes: bool, breaches: &mut Breaches) {
    let (mut polls, mut sends) = (Marks::new(log), Marks::new(log));
    let mut rebalanced_in = vec![None; log.topics.len()];
    for action @ &Action { id, kind, .. } in &log.actions {
        let (op, events) = (log.key.history.op(id), log.events(action));
        if let Kind::Assigns { rewinds } = kind {
            if op.status != Status::Failed {
                polls.keep_only(op.process, if rewinds { &[] } else { events });
                sends.keep_only(op.process, events);
            }
            continue;
        }
        for event in events {
            if let Event::Rebalanced(topic) = *event {
                rebalanced_in[topic as usize] = Some(id);
                polls.kept.entry(op.process).or_default().remove(&topic);
            }
        }
        for event in events {
            let (Event::Polled(message) | Event::Sent(message)) = *event else { continue };
            let (mark, topic) = (Mark { op: id, message }, log.message(message).topic);
            if let Event::Polled(_) = event {
                // A transaction that does not commit leaves its consumer where it was.
                if let Some(previous) = polls.advance(op.process, topic, mark, op.is_ok())
                    && rebalanced_in[topic as usize] != Some(id)
                    && (previous.op == id || !subscribes)
                {
                    compare_polls(log, previous, mark, breaches);
                }
            } else if op.status != Status::Failed
                && let Some(previous) = sends.advance(op.process, topic, mark, true)
            {
                compare_sends(log, previous, mark, breaches);
            }
        }
    }
}

fn ranks(log: &Log, previous: Mark, next: Mark) -> Option<(u32, u32)> {
    log.message(previous.message).rank.zip(log.message(next.message).rank)
}

fn compare_polls(log: &Log, previous: Mark, next: Mark, breaches: &mut Breaches) {
    let Some((from, to)) = ranks(log, previous, next).filter(|&(from, to)| to != from + 1) else { return };
    let anomaly = match (previous.op == next.op, to > from) {
        (true, true) => Anomaly::IntPollSkip,
        (true, false) => Anomaly::IntNonmonotonicPoll,
        (false, true) => Anomaly::PollSkip,
        (false, false) => Anomaly::NonmonotonicPoll,
    };
    let skipped = if to > from { Some(log.ranked[from as usize + 1]) } else { None };
    report(log, anomaly, "polled", [previous, next], skipped, breaches);
}

fn compare_sends(log: &Log, previous: Mark, next: Mark, breaches: &mut Breaches) {
    if ranks(log, previous, next).is_some_and(|(from, to)| to < from) {
        let anomaly = if previous.op == next.op { Anomaly::IntNonmonotonicSend } else { Anomaly::NonmonotonicSend };
        report(log, anomaly, "sent", [previous, next], None, breaches);
    }
}

fn report(
    log: &Log,
    anomaly: Anomaly,
    verb: &str,
    [previous, next]: [Mark; 2],
    skipped: Option<MessageId>,
    breaches: &mut Breaches,
) {
    let key = log.key;
    let ops: &[OpId] = if previous.op == next.op { &[next.op] } else { &[previous.op, next.op] };
    breaches.add(anomaly, ops, || {
        let topic = key.quote(log.topics[log.message(next.message).topic as usize]);
        let then = if previous.op == next.op { String::new() } else { format!("{} {verb} ", key.mention(next.op)) };
        let fault = match skipped {
            Some(skipped) => format!("which skips {}", log.at(skipped)),
            None => "which is not later in the log".into(),
        };
        let (first, second) = (log.at(previous.message), log.at(next.message));
        let account =
            format!("{} {verb} {first} on key {topic}, and next {then}{second}, {fault}.", key.mention(previous.op));
        let messages: Vec<MessageId> = [previous.message, next.message].into_iter().chain(skipped).collect();
        (account, log.grounds(&messages, ops))
    });
}
