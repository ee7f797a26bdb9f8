//! A client polls each message of a log after the one before it, and what it sends lands in the order that it was sent.
//!
//! Sends may have other clients' between them. A consumer loses its place in a key that is rebalanced or that an
//! assignment leaves out. While it subscribes, a rebalance may come between any two of its operations.
//!
//! For example, a client polls offset 0 and next offset 2 of a log that has 0, 1 and 2. That is a `poll-skip` if it
//! assigned itself the key, and is allowed if it subscribed.

use foldhash::HashMap;

use super::Settings;
use super::log::{Action, Event, Kind, Log, MessageId, Topic};
use crate::kernel::history::{OpId, Status};
use crate::kernel::rules::Breaches;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Undecided};

/// That an operation polled or sent a message.
#[derive(Clone, Copy)]
struct Mark {
    op: OpId,
    message: MessageId,
}

/// The last poll or send of each topic.
#[derive(Default)]
struct Marks {
    /// By topic, the latest of any client. It is used only to find the previous one within the same operation.
    latest: Vec<Option<Mark>>,
    /// By process, as its earlier operations left them.
    kept: HashMap<Value, HashMap<Topic, Mark>>,
}

impl Marks {
    fn new(log: &Log) -> Marks {
        Marks { latest: vec![None; log.topics.len()], ..Marks::default() }
    }

    /// Records `mark`, and returns the client's previous mark in the topic, from this operation or an earlier one. If
    /// `lasts` is false, as for an aborted poll, the client's later operations do not see `mark`.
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

/// How a client gets its keys.
#[derive(Clone, Copy)]
struct Consumer {
    subscribes: bool,
    /// The `assign` that ended its subscription, if the test takes clients to subscribe until they assign.
    assigning_since: Option<OpId>,
    /// Its latest assignment, if the file could not record the client's seeks and rebalances.
    lacking_fields: Option<OpId>,
}

struct Scan<'a> {
    log: &'a Log<'a>,
    settings: &'a Settings,
    polls: Marks,
    sends: Marks,
    consumers: HashMap<Value, Consumer>,
    /// By topic, the latest operation during which it was rebalanced.
    rebalanced_in: Vec<Option<OpId>>,
    /// The first poll that is out of order unless something happened that the file could not record.
    unexplained: Option<OpId>,
}

/// Reports the polls and sends that skip or go back. Returns an error if a poll is out of order, but the file's format
/// cannot record the seeks and rebalances that might explain it.
pub(super) fn find_disorder(log: &Log, settings: &Settings, breaches: &mut Breaches) -> Result<(), Undecided> {
    let mut scan = Scan {
        log,
        settings,
        polls: Marks::new(log),
        sends: Marks::new(log),
        consumers: HashMap::default(),
        rebalanced_in: vec![None; log.topics.len()],
        unexplained: None,
    };
    for action in &log.actions {
        match action.kind {
            Kind::Assigns { .. } => scan.assign(action),
            Kind::Steps { .. } => scan.follow_steps(action, breaches),
        }
    }
    let Some(poll) = scan.unexplained else { return Ok(()) };
    let cause = format!(
        "{} skips messages or goes back, which a rebalance or a seek could explain, but Jepsen's text records neither; \
         check the run's history.edn or test.jepsen",
        log.key.mention(poll)
    );
    Err(Undecided::new(Reason::UnrecordedField, cause))
}

impl Scan<'_> {
    fn consumer(&self, process: Value) -> Consumer {
        let subscribes = self.settings.subscribes == Some(true);
        let unassigned = Consumer { subscribes, assigning_since: None, lacking_fields: None };
        self.consumers.get(&process).copied().unwrap_or(unassigned)
    }

    fn assign(&mut self, action: &Action) {
        let (op, events) = (self.log.key.history.op(action.id), self.log.events(action));
        let Kind::Assigns { subscribes, rewinds, lacks_fields } = action.kind else { return };
        if op.status == Status::Failed {
            return;
        }
        let (before, subscribes) = (self.consumer(op.process), subscribes && self.settings.subscribes != Some(false));
        // To switch between `subscribe` and `assign`, a client must first give up all its keys.
        let keeps_places = !rewinds && subscribes == before.subscribes;
        self.polls.keep_only(op.process, if keeps_places { events } else { &[] });
        self.sends.keep_only(op.process, events);
        let mut consumer = Consumer { subscribes, lacking_fields: lacks_fields.then_some(action.id), ..before };
        if before.subscribes && self.settings.subscribes == Some(true) {
            consumer.assigning_since = Some(action.id);
        }
        self.consumers.insert(op.process, consumer);
    }

    fn follow_steps(&mut self, action: &Action, breaches: &mut Breaches) {
        let (log, id) = (self.log, action.id);
        let (op, events) = (log.key.history.op(id), log.events(action));
        for event in events {
            if let Event::Rebalanced(topic) = *event {
                self.rebalanced_in[topic as usize] = Some(id);
                self.polls.kept.entry(op.process).or_default().remove(&topic);
            }
        }
        let consumer = self.consumer(op.process);
        let moves_consumer = op.is_ok() || self.settings.aborts_advance;
        for event in events {
            let (Event::Polled(message) | Event::Sent(message)) = *event else { continue };
            let (mark, topic) = (Mark { op: id, message }, log.message(message).topic);
            if let Event::Polled(_) = event {
                if let Some(previous) = self.polls.advance(op.process, topic, mark, moves_consumer)
                    && self.rebalanced_in[topic as usize] != Some(id)
                    && (previous.op == id || !consumer.subscribes)
                {
                    self.compare_polls(consumer, previous, mark, breaches);
                }
            } else if op.status != Status::Failed
                && let Some(previous) = self.sends.advance(op.process, topic, mark, true)
            {
                compare_sends(log, previous, mark, breaches);
            }
        }
    }

    fn compare_polls(&mut self, consumer: Consumer, previous: Mark, next: Mark, breaches: &mut Breaches) {
        let log = self.log;
        let Some((from, to)) = ranks(log, previous, next).filter(|&(from, to)| to != from + 1) else { return };
        if let Some(assignment) = consumer.lacking_fields {
            let topic_at = |rank: u32| log.message(log.ranked[rank as usize]).topic;
            let is_first_of_log = to == 0 || topic_at(to - 1) != topic_at(to);
            if consumer.subscribes || (previous.op < assignment && is_first_of_log) {
                self.unexplained.get_or_insert(next.op);
                return;
            }
        }
        let anomaly = match (previous.op == next.op, to > from) {
            (true, true) => Anomaly::IntPollSkip,
            (true, false) => Anomaly::IntNonmonotonicPoll,
            (false, true) => Anomaly::PollSkip,
            (false, false) => Anomaly::NonmonotonicPoll,
        };
        let skipped = if to > from { Some(log.ranked[from as usize + 1]) } else { None };
        let assign = if previous.op == next.op { None } else { consumer.assigning_since };
        report(log, Disorder { anomaly, verb: "polled", previous, next, skipped, assign }, breaches);
    }
}

/// Two polls or sends of one client that are out of order.
struct Disorder {
    anomaly: Anomaly,
    verb: &'static str,
    previous: Mark,
    next: Mark,
    skipped: Option<MessageId>,
    /// What a counterexample needs to show that the client did not subscribe.
    assign: Option<OpId>,
}

fn ranks(log: &Log, previous: Mark, next: Mark) -> Option<(u32, u32)> {
    log.message(previous.message).rank.zip(log.message(next.message).rank)
}

fn compare_sends(log: &Log, previous: Mark, next: Mark, breaches: &mut Breaches) {
    if ranks(log, previous, next).is_some_and(|(from, to)| to < from) {
        let anomaly = if previous.op == next.op { Anomaly::IntNonmonotonicSend } else { Anomaly::NonmonotonicSend };
        report(log, Disorder { anomaly, verb: "sent", previous, next, skipped: None, assign: None }, breaches);
    }
}

fn report(log: &Log, Disorder { anomaly, verb, previous, next, skipped, assign }: Disorder, breaches: &mut Breaches) {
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
        let mut grounds = log.grounds(&messages, ops);
        grounds.ops.extend(assign);
        (account, grounds)
    });
}
