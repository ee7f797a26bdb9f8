//! Finds G1c cycles. A transaction comes after each one whose send it polled (a write-read edge), and after each that
//! returned before it began (a real-time edge). These edges must form no cycle.
//!
//! Real time is an interval order: given two real-time edges A → B and C → D, there is also A → D or C → B. So any
//! cycle can be shortened until it has at most one real-time edge. It is then either a cycle of write-read edges, or a
//! chain of them whose last poll returned before its first send began. One depth-first search, backwards along the
//! write-read edges, finds both.

use super::log::{Event, Kind, Log, MessageId};
use crate::kernel::history::{OpId, Status};
use crate::kernel::rules::Breaches;
use crate::kernel::verdict::Anomaly;

/// That the action `poller` polled `message`, which the action `sender` sent. Both are indexes of [`Log::actions`].
#[derive(Clone, Copy)]
struct Edge {
    sender: usize,
    message: MessageId,
    poller: usize,
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    OnThePath,
    Done(Latest),
}

/// The latest call among an action and all that it comes after by sends and polls.
#[derive(Clone, Copy)]
struct Latest {
    call: u32,
    /// The first step back toward that call, unless it is the action's own.
    through: Option<Edge>,
}

/// An action on the walk's path.
struct Frame {
    action: usize,
    /// How many of its events have been followed.
    followed: usize,
    latest: Latest,
    /// The edge that the walk took to get here.
    came_by: Option<Edge>,
}

pub(super) fn find_cycle(log: &Log, breaches: &mut Breaches) {
    // Unless some operation both polls and sends, every chain has one edge, and a backward one is a future read.
    if !log.actions.iter().any(|action| action.kind == Kind::Steps { polls: true, sends: true }) {
        return;
    }
    let mut visits = vec![Visit::NotYet; log.actions.len()];
    for start in 0..log.actions.len() {
        if let Visit::NotYet = visits[start]
            && let Some((anomaly, edges)) = walk_back(log, start, &mut visits)
        {
            return report(log, anomaly, &edges, breaches);
        }
    }
}

/// The edges of the first cycle or backward chain behind `start`, from its last poll to its first send.
fn walk_back(log: &Log, start: usize, visits: &mut [Visit]) -> Option<(Anomaly, Vec<Edge>)> {
    let op = |action: usize| log.key.history.op(log.actions[action].id);
    let enter = |action, came_by| Frame {
        action,
        followed: 0,
        latest: Latest { call: op(action).call, through: None },
        came_by,
    };
    let mut path = vec![enter(start, None)];
    visits[start] = Visit::OnThePath;
    while let Some(frame) = path.last_mut() {
        let Some(&event) = log.events(&log.actions[frame.action]).get(frame.followed) else {
            visits[frame.action] = Visit::Done(frame.latest);
            if frame.latest.call > op(frame.action).deadline() {
                let back =
                    |edge: &Edge| if let Visit::Done(latest) = visits[edge.sender] { latest.through } else { None };
                return Some((Anomaly::G1cRealtime, std::iter::successors(frame.latest.through, back).collect()));
            }
            path.pop();
            continue;
        };
        if let Some(edge) = edge_of(log, frame.action, event) {
            match visits[edge.sender] {
                // This event is followed again once its sender is done.
                Visit::NotYet => {
                    visits[edge.sender] = Visit::OnThePath;
                    path.push(enter(edge.sender, Some(edge)));
                    continue;
                }
                Visit::OnThePath => {
                    let on_cycle = path.iter().skip_while(|frame| frame.action != edge.sender).skip(1);
                    return Some((Anomaly::G1c, on_cycle.filter_map(|frame| frame.came_by).chain([edge]).collect()));
                }
                Visit::Done(Latest { call, .. }) if call > frame.latest.call => {
                    frame.latest = Latest { call, through: Some(edge) };
                }
                Visit::Done(_) => {}
            }
        }
        frame.followed += 1;
    }
    None
}

/// The edge that `event` is, if it is an ok poll of what another operation sent, and not a breach by itself.
fn edge_of(log: &Log, poller: usize, event: Event) -> Option<Edge> {
    let Event::Polled(message) = event else { return None };
    let (history, sender) = (log.key.history, log.message(message).sender?);
    let (poll, send) = (history.op(log.actions[poller].id), history.op(sender));
    let counts =
        poll.is_ok() && send.status != Status::Failed && sender != log.actions[poller].id && send.call < poll.ret;
    counts.then(|| Edge { sender: log.index_of(sender), message, poller })
}

fn report(log: &Log, anomaly: Anomaly, edges: &[Edge], breaches: &mut Breaches) {
    let (key, id) = (log.key, |action: usize| log.actions[action].id);
    let mut ops: Vec<OpId> = edges.iter().rev().map(|edge| id(edge.poller)).collect();
    if let Some(first) = edges.last().filter(|_| anomaly == Anomaly::G1cRealtime) {
        ops.insert(0, id(first.sender));
    }
    breaches.add(anomaly, &ops, || {
        let link = |edge: &Edge| {
            format!(
                "{} sent {}, which {} polled",
                key.mention(id(edge.sender)),
                log.name(edge.message),
                key.mention(id(edge.poller))
            )
        };
        let links: Vec<String> = edges.iter().rev().map(link).collect();
        let end = match anomaly {
            Anomaly::G1c => "So each of them came before itself.",
            _ => "But the last of them had returned before the first began.",
        };
        let messages: Vec<MessageId> = edges.iter().map(|edge| edge.message).collect();
        (format!("{}. {end}", links.join("; ")), log.grounds(&messages, &ops))
    });
}
