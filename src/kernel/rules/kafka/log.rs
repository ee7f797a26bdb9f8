//! What the operations show of each key's log.
//!
//! A log holds every offset and value that any poll shows, with the sends that must have committed. Offsets may have
//! gaps, so a message's place is its rank among the offsets that are known. If one offset has two values, or one value
//! has two offsets, the log has no order to check clients against, and its messages get no ranks.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::steps::{Assignment, Purpose, Record, Step, are_steps};
use crate::kernel::history::{OpId, Status};
use crate::kernel::rules::{Breaches, Key, function, unquoted};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Undecided};

/// A key's number. It is called a topic here, since a key is also what a whole history is split by.
pub(super) type Topic = u32;
pub(super) type MessageId = u32;

/// A value of one topic.
pub(super) struct Message {
    pub topic: Topic,
    pub value: Value,
    pub sender: Option<OpId>,
    /// The first ok operation that polled it.
    pub poller: Option<OpId>,
    /// The first offset that it was seen at.
    pub place: Option<Place>,
    /// Its index in [`Log::ranked`], so that neighbours in a log differ by one.
    pub rank: Option<u32>,
}

/// That an operation showed a message at an offset.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub offset: i64,
    pub message: MessageId,
    pub by: OpId,
}

/// One thing that an operation did.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Sent(MessageId),
    Polled(MessageId),
    Rebalanced(Topic),
    Assigned(Topic),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A `send`, `poll` or `txn`. `polls` is true only if it recorded what a poll returned.
    Steps {
        polls: bool,
        sends: bool,
    },
    Assigns {
        subscribes: bool,
        rewinds: bool,
        lacks_fields: bool,
    },
}

/// An operation that does something, with its range of [`Log::events`].
pub(super) struct Action {
    pub id: OpId,
    pub kind: Kind,
    events: Range<u32>,
}

pub(super) struct Log<'a> {
    pub key: &'a Key<'a>,
    /// Each topic as it was first spelled.
    pub topics: Vec<Value>,
    pub messages: Vec<Message>,
    /// The messages that have ranks, by topic and then by offset.
    pub ranked: Vec<MessageId>,
    /// In order of calls.
    pub actions: Vec<Action>,
    events: Vec<Event>,
}

impl<'a> Log<'a> {
    /// Reports what is wrong with the logs themselves.
    pub fn of(key: &'a Key<'a>, breaches: &mut Breaches) -> Result<Log<'a>, Undecided> {
        let log = Log { key, topics: vec![], messages: vec![], ranked: vec![], actions: vec![], events: vec![] };
        let mut builder = Builder {
            log,
            topic_numbers: HashMap::default(),
            message_numbers: Vec::new(),
            moved: Vec::new(),
            tentative: Vec::new(),
        };
        let mut malformed = Vec::new();
        for &id in key.ops {
            if !builder.add_operation(id)? && key.history.op(id).is_ok() {
                malformed.push(id);
            }
        }
        if !malformed.is_empty() {
            // What such an operation sent or polled is not known, so nothing else can be judged.
            for id in malformed {
                breaches.add_malformed(key, id);
            }
            return Err(Undecided::new(Reason::UnsupportedWorkload, "a result is not a list of sends and polls"));
        }
        builder.place_committed_sends();
        builder.rank(breaches);
        Ok(builder.log)
    }

    pub fn message(&self, message: MessageId) -> &Message {
        &self.messages[message as usize]
    }

    pub fn events(&self, action: &Action) -> &[Event] {
        &self.events[action.events.start as usize..action.events.end as usize]
    }

    pub fn polled(&self, action: &Action) -> impl Iterator<Item = MessageId> {
        self.events(action)
            .iter()
            .filter_map(|event| if let Event::Polled(message) = event { Some(*message) } else { None })
    }

    /// Where the operation `id`, which must do something, is in [`Log::actions`].
    pub fn index_of(&self, id: OpId) -> usize {
        self.actions.partition_point(|action| action.id < id)
    }

    /// The operations that are pending and of which an ok poll saw some send, so that all their sends committed.
    pub fn seen_to_commit(&self) -> HashSet<OpId> {
        let seen = self.messages.iter().filter(|message| message.poller.is_some()).filter_map(|message| message.sender);
        seen.filter(|&sender| self.key.history.op(sender).status == Status::Pending).collect()
    }

    /// A message in words: `3 of key "a"`.
    pub fn name(&self, message: MessageId) -> String {
        let message = self.message(message);
        format!("{} of key {}", self.key.quote(message.value), self.key.quote(self.topics[message.topic as usize]))
    }

    /// A message's value with its offset: `3 (offset 7)`.
    pub fn at(&self, message: MessageId) -> String {
        let Message { value, place, .. } = self.message(message);
        let offset = place.map_or(String::new(), |place| format!(" (offset {})", place.offset));
        self.key.quote(*value) + &offset
    }
}

struct Builder<'a> {
    log: Log<'a>,
    /// Under each of a topic's spellings.
    topic_numbers: HashMap<Value, Topic>,
    /// By topic. Few topics are live at a time, so their tables stay in the cache.
    message_numbers: Vec<HashMap<Value, MessageId>>,
    /// Further offsets of messages that had already been seen at another. Each is a duplicate.
    moved: Vec<Place>,
    /// The places of sends that were not acknowledged.
    tentative: Vec<Place>,
}

impl Builder<'_> {
    /// Says whether the operation was of a known shape.
    fn add_operation(&mut self, id: OpId) -> Result<bool, Undecided> {
        let history = self.log.key.history;
        let (op, values, first_event) = (history.op(id), &history.values, self.log.events.len() as u32);
        let kind = match Purpose::of(history, op) {
            Some(Purpose::Steps) => self.add_steps(id, if op.is_ok() { op.output } else { op.input })?,
            Some(Purpose::Assigns) => {
                let subscribes = function(history, op) == "subscribe";
                Assignment::of(op.input, values).map(|assignment| self.add_assignment(assignment, subscribes))
            }
            Some(Purpose::Nothing) | None => return Ok(true),
        };
        let Some(kind) = kind else { return Ok(false) };
        self.log.actions.push(Action { id, kind, events: first_event..self.log.events.len() as u32 });
        Ok(true)
    }

    fn add_assignment(&mut self, assignment: Assignment, subscribes: bool) -> Kind {
        for &name in assignment.keys {
            let topic = self.topic(name);
            self.log.events.push(Event::Assigned(topic));
        }
        Kind::Assigns { subscribes, rewinds: assignment.rewinds, lacks_fields: assignment.lacks_fields }
    }

    fn add_steps(&mut self, id: OpId, steps: Value) -> Result<Option<Kind>, Undecided> {
        let values = &self.log.key.history.values;
        // Validate the whole operation first, so that a malformed one adds nothing to the log. `ABSENT` is the value of
        // a transaction with no steps.
        if steps != Value::ABSENT && !are_steps(steps, values) {
            return Ok(None);
        }
        let steps = values.as_items(steps).unwrap_or_default();
        let (mut polls, mut sends) = (false, false);
        for step in steps.iter().filter_map(|&step| Step::of(step, values)) {
            match step {
                Step::Send(name, record) => {
                    sends = true;
                    self.add_send(id, name, record)?;
                }
                Step::BlankPoll => {}
                Step::Poll(polled) => {
                    polls = true;
                    for &[name, records] in polled {
                        self.add_polled(id, name, values.as_items(records).unwrap_or_default());
                    }
                }
                Step::Rebalance(names) => {
                    for &name in names {
                        let topic = self.topic(name);
                        self.log.events.push(Event::Rebalanced(topic));
                    }
                }
            }
        }
        Ok(Some(Kind::Steps { polls, sends }))
    }

    fn add_send(&mut self, id: OpId, name: Value, record: Record) -> Result<(), Undecided> {
        let (op, topic) = (self.log.key.history.op(id), self.topic(name));
        let message = self.message(topic, record.value);
        if self.log.messages[message as usize].sender.replace(id).is_some() {
            let (line, message) = (op.call_line, self.log.name(message));
            let cause = format!(
                "line {line} sends {message} again, and kafka needs distinct values for each key; make the test send each value once"
            );
            return Err(Undecided::new(Reason::RepeatedValues, cause));
        }
        self.log.events.push(Event::Sent(message));
        match record.offset {
            Some(offset) if op.is_ok() => self.place(Place { offset, message, by: id }),
            Some(offset) => self.tentative.push(Place { offset, message, by: id }),
            None => {}
        }
        Ok(())
    }

    fn add_polled(&mut self, id: OpId, name: Value, records: &[Value]) {
        let (history, topic) = (self.log.key.history, self.topic(name));
        for record in records.iter().filter_map(|&pair| Record::of(pair, &history.values)) {
            let message = self.message(topic, record.value);
            self.log.events.push(Event::Polled(message));
            if history.op(id).is_ok() {
                self.log.messages[message as usize].poller.get_or_insert(id);
            }
            if let Some(offset) = record.offset {
                self.place(Place { offset, message, by: id });
            }
        }
    }

    fn topic(&mut self, name: Value) -> Topic {
        if let Some(&topic) = self.topic_numbers.get(&name) {
            return topic;
        }
        let next = self.log.topics.len() as Topic;
        let topic = *self.topic_numbers.entry(unquoted(name, &self.log.key.history.values)).or_insert(next);
        self.topic_numbers.insert(name, topic);
        if topic == next {
            self.log.topics.push(name);
            self.message_numbers.push(HashMap::default());
        }
        topic
    }

    fn message(&mut self, topic: Topic, value: Value) -> MessageId {
        let next = self.log.messages.len() as MessageId;
        let message = *self.message_numbers[topic as usize].entry(value).or_insert(next);
        if message == next {
            self.log.messages.push(Message { topic, value, sender: None, poller: None, place: None, rank: None });
        }
        message
    }

    fn place(&mut self, place: Place) {
        if self.log.messages[place.message as usize].place.get_or_insert(place).offset != place.offset {
            self.moved.push(place);
        }
    }

    fn place_committed_sends(&mut self) {
        let committed = self.log.seen_to_commit();
        for place in std::mem::take(&mut self.tentative) {
            if committed.contains(&place.by) {
                self.place(place);
            }
        }
    }

    fn rank(&mut self, breaches: &mut Breaches) {
        let log = &self.log;
        let topic_of = |place: &Place| log.message(place.message).topic;
        let mut is_broken = vec![false; log.topics.len()];
        let firsts = log.messages.iter().filter_map(|message| message.place);
        let mut places: Vec<(Topic, Place)> =
            firsts.chain(self.moved.iter().copied()).map(|place| (topic_of(&place), place)).collect();
        places.sort_unstable_by_key(|&(topic, place)| (topic, place.offset, place.by, place.message));
        for pair in places.windows(2) {
            let [(topic, first), (other_topic, second)] = [pair[0], pair[1]];
            if topic == other_topic && first.offset == second.offset && first.message != second.message {
                is_broken[topic as usize] = true;
                report_shared_offset(log, first, second, breaches);
            }
        }
        for &second in &self.moved {
            is_broken[topic_of(&second) as usize] = true;
            if let Some(first) = log.message(second.message).place {
                report_duplicate(log, first, second, breaches);
            }
        }
        for (topic, place) in places {
            if !is_broken[topic as usize] {
                self.log.messages[place.message as usize].rank = Some(self.log.ranked.len() as u32);
                self.log.ranked.push(place.message);
            }
        }
    }
}

fn report_shared_offset(log: &Log, first: Place, second: Place, breaches: &mut Breaches) {
    breaches.add(Anomaly::InconsistentOffsets, &[first.by, second.by], || {
        let account = format!(
            "{} has {} at offset {}, and {} has {} there.",
            log.key.mention(first.by),
            log.name(first.message),
            first.offset,
            log.key.mention(second.by),
            log.key.quote(log.message(second.message).value)
        );
        (account, log.grounds(&[first.message, second.message], &[first.by, second.by]))
    });
}

fn report_duplicate(log: &Log, first: Place, second: Place, breaches: &mut Breaches) {
    breaches.add(Anomaly::Duplicate, &[first.by, second.by], || {
        let account = format!(
            "{} has {} at offset {}, and {} has it at offset {}.",
            log.key.mention(first.by),
            log.name(first.message),
            first.offset,
            log.key.mention(second.by),
            second.offset
        );
        (account, log.grounds(&[first.message], &[first.by, second.by]))
    });
}
