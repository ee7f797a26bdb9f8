//! Messages that were polled and should not have been, or should have been and were not.

use foldhash::HashMap;

use super::Settings;
use super::log::{Action, Event, Kind, Log, MessageId, Topic};
use crate::kernel::history::{OpId, Status};
use crate::kernel::rules::{Breaches, quiet_since};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY, Reason, Undecided};

/// A poll gives only what was sent before it returned, by another operation that did not fail.
pub(super) fn find_bad_sources(log: &Log, breaches: &mut Breaches) {
    let key = log.key;
    for action in &log.actions {
        let (id, poll) = (action.id, key.history.op(action.id));
        for message in log.polled(action) {
            let sender = log.message(message).sender;
            let anomaly = match sender.map(|sender| key.history.op(sender)) {
                _ if sender == Some(id) => Anomaly::PrecommittedRead,
                _ if !poll.is_ok() => continue,
                None => Anomaly::GarbageRead,
                Some(send) if send.status == Status::Failed => Anomaly::G1a,
                Some(send) if send.call > poll.ret => Anomaly::FutureRead,
                Some(_) => continue,
            };
            let sender = sender.unwrap_or(id);
            let ops: &[OpId] = if sender == id { &[id] } else { &[sender, id] };
            breaches.add(anomaly, ops, || {
                let fault = match anomaly {
                    Anomaly::PrecommittedRead => ", which it sent itself and had not committed.".into(),
                    Anomaly::G1a => format!(", which comes from {}.", key.mention(sender)),
                    Anomaly::FutureRead => format!(" before {}, which sent it, began.", key.mention(sender)),
                    _ => format!(", which nobody sent. {DATA_INCONSISTENCY}"),
                };
                (format!("{} polled {}{fault}", key.mention(id), log.name(message)), log.grounds(&[message], ops))
            });
        }
    }
}

/// Finds lost writes. If a message was polled, every committed message at a lower offset must also have been polled by
/// the end of the test.
///
/// A consumer may begin in the middle of a log, and leave the earlier messages to the polls that close the test. A run
/// that was `cut_short` may lack those, so there only a consumer that went back to the beginning shows a loss.
pub(super) fn find_lost_writes(log: &Log, cut_short: bool, breaches: &mut Breaches) {
    let (key, seen_to_commit) = (log.key, log.seen_to_commit());
    let from_beginning = if cut_short { polls_from_beginning(log) } else { HashMap::default() };
    // The nearest polled message at a higher offset, and the operation that polled it.
    let mut above: Option<(MessageId, OpId)> = None;
    for &lost in log.ranked.iter().rev() {
        let message = log.message(lost);
        if let Some(poller) = message.poller {
            let poller = if cut_short { from_beginning.get(&lost).map(|closing| closing.poll) } else { Some(poller) };
            above = poller.map(|poller| (lost, poller)).or(above);
            continue;
        }
        let (Some((later, poller)), Some(sender)) = (above, message.sender) else { continue };
        let is_acknowledged = key.history.op(sender).is_ok();
        if log.message(later).topic != message.topic || !(is_acknowledged || seen_to_commit.contains(&sender)) {
            continue;
        }
        breaches.add(Anomaly::LostWrite, &[sender, poller], || {
            let mut account = format!(
                "{} sent {} to key {}, and no poll that completed has it, though {} has the later {}.",
                key.mention(sender),
                log.at(lost),
                key.quote(log.topics[message.topic as usize]),
                key.mention(poller),
                log.at(later)
            );
            let (mut messages, mut ops) = (vec![lost, later], vec![sender, poller]);
            ops.extend(from_beginning.get(&later).map(|closing| closing.assign));
            if !is_acknowledged && let Some((sibling, seen_by)) = polled_send_of(log, sender) {
                account += &format!(" It committed, since {} has its {}.", key.mention(seen_by), log.name(sibling));
                messages.push(sibling);
                ops.push(seen_by);
            }
            (account, log.grounds(&messages, &ops))
        });
    }
}

/// The messages that a client polled after it had gone back to the beginning of their logs.
fn polls_from_beginning(log: &Log) -> HashMap<MessageId, Closing> {
    let (mut polls, mut rewound) = (HashMap::default(), HashMap::<Value, OpId>::default());
    for action in &log.actions {
        let op = log.key.history.op(action.id);
        match action.kind {
            Kind::Assigns { rewinds: true, subscribes: false, .. } if op.is_ok() => {
                rewound.insert(op.process, action.id);
            }
            Kind::Steps { .. } if op.is_ok() => {
                let Some(&assign) = rewound.get(&op.process) else { continue };
                for message in log.polled(action) {
                    polls.entry(message).or_insert(Closing { assign, poll: action.id });
                }
            }
            // Anything else may have moved the client.
            _ => {
                rewound.remove(&op.process);
            }
        }
    }
    polls
}

fn polled_send_of(log: &Log, sender: OpId) -> Option<(MessageId, OpId)> {
    let sent = (0..).zip(&log.messages).filter(|(_, message)| message.sender == Some(sender));
    sent.filter_map(|(id, message)| Some((id, message.poller?))).next()
}

/// A poll that should have found whatever was left of a topic, and the assignment that it came after.
#[derive(Clone, Copy)]
struct Closing {
    assign: OpId,
    poll: OpId,
}

/// Every acknowledged message is polled in the end. Without the polls that close a test, one that is not may only lag.
pub(super) fn find_unseen(log: &Log, settings: &Settings, breaches: &mut Breaches) -> Result<(), Undecided> {
    let key = log.key;
    let mut unseen = Vec::new();
    for (id, message) in (0..).zip(&log.messages) {
        if let (Some(sender), None) = (message.sender, message.poller)
            && key.history.op(sender).is_ok()
        {
            unseen.push((id, sender));
        }
    }
    let Some(&(_, first_sender)) = unseen.first() else {
        let nothing = Undecided::new(
            Reason::NothingObserved,
            "no message was acknowledged or polled, so nothing was checked; look at why the run failed",
        );
        return if log.messages.iter().any(|message| message.poller.is_some()) { Ok(()) } else { Err(nothing) };
    };
    if settings.cut_short {
        let cause = format!(
            "{} acknowledged messages were never polled, the first from {}, but the run died before its closing polls \
             had ended",
            unseen.len(),
            key.mention(first_sender)
        );
        return Err(Undecided::new(Reason::NoFinalRead, cause));
    }
    let closings = closing_polls(log);
    for &(message, sender) in &unseen {
        let Some(Closing { assign, poll }) = closings[log.message(message).topic as usize] else { continue };
        let ops = [sender, assign, poll];
        breaches.add(Anomaly::Unseen, &ops, || {
            let account = format!(
                "{} sent {}, and no poll that completed has it, not even {}, which follows {} at the end of the test.",
                key.mention(sender),
                log.name(message),
                key.mention(poll),
                key.mention(assign)
            );
            (account, log.grounds(&[message], &ops))
        });
    }
    if settings.may_lag {
        return Ok(());
    }
    let cause = format!(
        "{} acknowledged messages were never polled, the first from {}, but that may be lag; end the test by assigning \
         every key and polling it from the beginning",
        unseen.len(),
        key.mention(first_sender)
    );
    Err(Undecided::new(Reason::NoFinalRead, cause))
}

/// For each topic, an ok poll by a client that was assigned it after the last send ended, and that either had gone back
/// to the beginning or got nothing more of it. Only a client's last poll under an assignment counts.
fn closing_polls(log: &Log) -> Vec<Option<Closing>> {
    let history = log.key.history;
    let senders = log.actions.iter().filter(|action| matches!(action.kind, Kind::Steps { sends: true, .. }));
    let quiet = quiet_since(senders.map(|action| history.op(action.id)));
    let mut closings = vec![None; log.topics.len()];
    let mut last_polls = HashMap::<Value, &Action>::default();
    for action in log.actions.iter().rev().take_while(|action| Some(history.op(action.id).call) > quiet) {
        let op = history.op(action.id);
        match action.kind {
            Kind::Steps { polls: true, .. } if op.is_ok() => {
                last_polls.entry(op.process).or_insert(action);
            }
            Kind::Assigns { rewinds, .. } if op.status != Status::Failed => {
                let Some(poll) = last_polls.remove(&op.process).filter(|_| op.is_ok()) else { continue };
                let mut flowing: Vec<Topic> = log.polled(poll).map(|message| log.message(message).topic).collect();
                flowing.sort_unstable();
                for event in log.events(action) {
                    if let Event::Assigned(topic) = event
                        && (rewinds || flowing.binary_search(topic).is_err())
                    {
                        closings[*topic as usize].get_or_insert(Closing { assign: action.id, poll: poll.id });
                    }
                }
            }
            _ => {}
        }
    }
    closings
}
