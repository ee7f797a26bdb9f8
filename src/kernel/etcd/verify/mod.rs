//! Checks proofs about histories of etcd.

mod derive;

use foldhash::HashMap;

use super::{DeadEnds, EtcdClaim, EtcdProof};
use crate::kernel::etcd::conflict::conflict;
use crate::kernel::etcd::steps::{Frontier, Steps};
use crate::kernel::etcd::{Deliveries, Exchange, Need, Record, Revision, Sighting, Store, Writers, watch};
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::verdict::{Rejected, Verdict};

pub(crate) use derive::derive;

fn rejected<T>(cause: impl Into<String>) -> Result<T, Rejected> {
    Err(Rejected::Invalid(cause.into()))
}

pub(crate) fn record_of(history: &History, level: Level) -> Result<Record<'_>, Rejected> {
    if level != Level::Linearizable {
        return rejected(format!("etcd has no level {level}"));
    }
    Record::of(history).or_else(|malformed| rejected(malformed.to_string()))
}

/// The verdict that `proof` establishes.
pub(crate) fn check(writers: &Writers, proof: &EtcdProof) -> Result<Verdict, Rejected> {
    match proof {
        EtcdProof::Execution(order) => check_execution(writers.record, order).map(|()| Verdict::Consistent),
        EtcdProof::Order(order) => check_released_order(writers, order).map(|()| Verdict::Consistent),
        EtcdProof::DeadEnds(graph) => check_dead_ends(writers, graph).map(|()| Verdict::Violation),
        EtcdProof::Claim(claim) if holds(writers, claim) == Some(true) => Ok(Verdict::Violation),
        EtcdProof::Claim(_) => rejected("the operations do not show what is claimed of them"),
    }
}

fn check_execution(record: &Record, order: &[OpId]) -> Result<(), Rejected> {
    check_each_watch(record)?;
    check_order(record, order, &Deliveries::of(record))
}

fn check_released_order(writers: &Writers, order: &[OpId]) -> Result<(), Rejected> {
    let record = writers.record;
    check_each_watch(record)?;
    for watch in &record.watches {
        if watch.marks_creation || watch::first_discrepancy(writers, watch).is_some() {
            return rejected(format!("it does not explain the watch of line {}", record.history.op(watch.op).line()));
        }
    }
    check_order(record, order, &Deliveries::default())
}

fn check_each_watch(record: &Record) -> Result<(), Rejected> {
    match record.watches.iter().find(|watch| watch::breach(watch).is_some()) {
        Some(watch) => rejected(format!("the watch of line {} breaks a guarantee", record.history.op(watch.op).line())),
        None => Ok(()),
    }
}

fn check_order<'a>(record: &Record<'a>, order: &[OpId], deliveries: &Deliveries<'_, 'a>) -> Result<(), Rejected> {
    let mut past_reads: HashMap<Revision, Vec<&Exchange>> = HashMap::default();
    for (.., exchange) in record.numbered() {
        if let Some(revision) = exchange.past_read() {
            past_reads.entry(revision).or_default().push(exchange);
        }
    }
    let (mut store, mut placed, mut latest_call) = (Store::default(), vec![false; record.exchanges.len()], 0);
    for &id in order {
        // A range at an earlier revision must show what the store held then.
        if !past_reads.remove(&store.revision()).unwrap_or_default().iter().all(|read| store.shows(read)) {
            return rejected(format!("a range at revision {} shows what the store did not hold", store.revision()));
        }
        let Some(exchange) = record.exchange(id) else { return rejected(format!("there is no request {id}")) };
        let (op, before) = (record.history.op(id), store.mark());
        latest_call = op.call.max(latest_call);
        if std::mem::replace(&mut placed[id as usize], true) || op.deadline() < latest_call || !store.admits(exchange) {
            return rejected(format!("the request of line {} cannot stand where the order has it", op.call_line));
        }
        let revision = store.revision();
        if revision > before.revision && !deliveries.agree_with(revision, store.changes_since(before)) {
            return rejected(format!("a watch did not deliver the changes that the order has at revision {revision}"));
        }
    }
    if let Some((_, op, _)) = record.numbered().find(|&(id, op, _)| op.is_ok() && !placed[id as usize]) {
        return rejected(format!("the order lacks the request of line {}", op.call_line));
    }
    if store.revision() < deliveries.last_revision {
        return rejected(format!("a watch reached revision {}, and the order does not", deliveries.last_revision));
    }
    Ok(())
}

/// Follows the graph from the empty store, and confirms at each point that it lists every request that can come next.
fn check_dead_ends(writers: &Writers, graph: &DeadEnds) -> Result<(), Rejected> {
    if !writers.record.is_complete {
        return rejected("the history may lack requests, so its dead ends show nothing");
    }
    check_each_watch(writers.record)?;
    let deliveries = Deliveries::of(writers.record);
    let steps = Steps::new(writers, &deliveries, graph.repeats_pending);
    let (mut frontier, mut listed) = (Frontier::new(steps.start()), graph.next.iter());
    while let Some(point) = frontier.pop() {
        if steps.is_end(&point) {
            return rejected("one of its executions explains the whole history");
        }
        let legal = steps.legal(&point, &steps.candidates(&point));
        if !listed.next().is_some_and(|listed| listed.iter().eq(legal.iter().map(|(id, _)| id))) {
            return rejected(format!("it does not list what can follow revision {}", point.store.revision()));
        }
        for (_, next) in legal {
            frontier.add(&point, next);
        }
    }
    Ok(())
}

/// `None` if the claim names an operation of the wrong kind.
fn holds(writers: &Writers, claim: &EtcdClaim) -> Option<bool> {
    let record = writers.record;
    if claim.ops().iter().any(|&id| id as usize >= record.exchanges.len()) {
        return None;
    }
    if claim.needs_whole_history() && !record.is_complete {
        return Some(false);
    }
    let op = |id| record.history.op(id);
    Some(match *claim {
        EtcdClaim::Impossible(id) => record.exchange(id)?.is_impossible(),
        // Revisions never fall, and a write finds the store at the revision before its own.
        EtcdClaim::Backwards { earlier, later } => {
            let found = record.exchange(later)?.revision_found()?;
            op(earlier).deadline() < op(later).call && found < record.exchange(earlier)?.revision()?
        }
        EtcdClaim::SameRevision(first, second) => {
            first != second && record.exchange(first)?.made()? == record.exchange(second)?.made()?
        }
        EtcdClaim::Contradiction { ref key, first, second } => {
            let others = record.exchange(second)?.sightings_of(key);
            record
                .exchange(first)?
                .sightings_of(key)
                .iter()
                .any(|one| others.iter().any(|other| one.contradicts(other)))
        }
        // What an answer shows had happened by its return.
        EtcdClaim::Invented { ref key, op: id, .. } => {
            let sightings = record.exchange(id)?.sightings_of(key);
            sightings.iter().filter_map(Need::of).any(|need| !writers.can_meet(&need, op(id).ret))
        }
        EtcdClaim::Unchanged { ref key, earlier, later } => {
            let before = match earlier {
                Some(earlier) => record.exchange(earlier)?.sightings_of(key),
                None => vec![Sighting::at_start(key)],
            };
            let after = record.exchange(later)?.sightings_of(key);
            let mut needs = before.iter().flat_map(|one| after.iter().filter_map(|other| Need::between(one, other)));
            needs.any(|need| !writers.can_meet(&need, op(later).ret))
        }
        EtcdClaim::Watch(id) => watch::breach(record.watch(id)?).is_some(),
        EtcdClaim::Unreliable { watch: id, write } => {
            let (own, maker) = (record.watch(id)?, record.exchange(write)?);
            let revision = maker.made()?;
            let events: Vec<_> = own.events().filter(|event| event.revision == revision).copied().collect();
            own.reach().contains(&revision) && watch::discrepancy(own, &events, maker).is_some()
        }
        EtcdClaim::Event { watch: id, ref key, revision, witness } => {
            conflict(writers, record.watch(id)?, key, revision, witness).is_some()
        }
    })
}
