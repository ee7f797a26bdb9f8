//! Trims the sends and polls of a Kafka counterexample to the few messages that matter.
//!
//! That cannot create a skip. A message's place is its rank among the known offsets, so two kept messages that were
//! neighbours in the log still are.

use foldhash::HashSet;

use super::log::{Log, MessageId};
use super::steps::{Purpose, Record, Step};
use crate::kernel::history::{History, OpId};
use crate::kernel::rules::{Grounds, unquoted};
use crate::kernel::value::{Value, Values};

/// Each message as its topic, unquoted, and its value.
type Kept = HashSet<[Value; 2]>;

impl Log<'_> {
    /// What a counterexample about `messages` keeps besides the operations `named`: for each message, its send, an
    /// operation that shows its offset, and a poll of it.
    pub(super) fn grounds(&self, messages: &[MessageId], named: &[OpId]) -> Grounds {
        let history = self.key.history;
        let messages = messages.iter().map(|&message| self.message(message));
        let mut ops = named.to_vec();
        for message in messages.clone() {
            ops.extend(message.sender);
            ops.extend(message.place.map(|place| place.by));
        }
        // Add at most one poll for each process. With the polls between them left out, two would look like a skip.
        let mut processes: HashSet<Value> = named.iter().map(|&op| history.op(op).process).collect();
        for poller in messages.clone().filter_map(|message| message.poller) {
            if processes.insert(history.op(poller).process) {
                ops.push(poller);
            }
        }
        let kept: Vec<[Value; 2]> =
            messages.map(|message| [self.topics[message.topic as usize], message.value]).collect();
        Grounds { trim: Some(Box::new(move |source, part| trim(source, part, &kept))), ..Grounds::of_ops(ops) }
    }
}

fn trim(source: &History, part: &mut History, messages: &[[Value; 2]]) {
    let mut kept = Kept::default();
    for message in messages {
        let [topic, value] = message.map(|value| part.values.import(&source.values, value));
        kept.insert([unquoted(topic, &part.values), value]);
    }
    for index in 0..part.ops.len() {
        if Purpose::of(part, &part.ops[index]) == Some(Purpose::Steps) {
            let op = &mut part.ops[index];
            op.input = trim_steps(op.input, &kept, &mut part.values);
            op.output = trim_steps(op.output, &kept, &mut part.values);
        }
    }
}

fn trim_steps(steps: Value, kept: &Kept, values: &mut Values) -> Value {
    let Some(steps) = values.as_items(steps).map(<[_]>::to_vec) else { return steps };
    let mut trimmed = Vec::new();
    for step in steps {
        match Step::of(step, values) {
            Some(Step::Send(topic, record)) if !kept.contains(&[unquoted(topic, values), record.value]) => {}
            Some(Step::Poll(polled)) if !polled.is_empty() => {
                let polled = trim_polled(polled.to_vec(), kept, values);
                trimmed.push(values.list(&[Value::POLL, polled]));
            }
            _ => trimmed.push(step),
        }
    }
    values.list(&trimmed)
}

fn trim_polled(polled: Vec<[Value; 2]>, kept: &Kept, values: &mut Values) -> Value {
    let mut trimmed = Vec::new();
    for [topic, records] in polled {
        let name = unquoted(topic, values);
        let is_kept =
            |pair: &Value| Record::of(*pair, values).is_some_and(|record| kept.contains(&[name, record.value]));
        let records: Vec<Value> =
            values.as_items(records).unwrap_or_default().iter().copied().filter(is_kept).collect();
        if !records.is_empty() {
            trimmed.push([topic, values.list(&records)]);
        }
    }
    values.map(trimmed)
}
