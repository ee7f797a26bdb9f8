//! Checks proofs about histories of etcd.

use foldhash::HashMap;

use crate::kernel::etcd::{
    Exchange, INCOMPLETE, Need, Record, Revision, Sighting, Store, Watch, Writers, encode, watch,
};
use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::verdict::{EtcdClaim, EtcdDerivation, EtcdProof, Rejected, Verdict};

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
        EtcdProof::Order(order) => check_order(writers, order).map(|()| Verdict::Consistent),
        EtcdProof::Claim(claim) if holds(writers, claim) == Some(true) => Ok(Verdict::Violation),
        EtcdProof::Claim(_) => rejected("the operations do not show what is claimed of them"),
    }
}

fn check_order(writers: &Writers, order: &[OpId]) -> Result<(), Rejected> {
    let record = writers.record;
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
        let op = record.history.op(id);
        latest_call = op.call.max(latest_call);
        if std::mem::replace(&mut placed[id as usize], true) || op.deadline() < latest_call || !store.admits(exchange) {
            return rejected(format!("the request of line {} cannot stand where the order has it", op.call_line));
        }
    }
    if let Some((_, op, _)) = record.numbered().find(|&(id, op, _)| op.is_ok() && !placed[id as usize]) {
        return rejected(format!("the order lacks the request of line {}", op.call_line));
    }
    let is_broken = |own: &&Watch| watch::breach(own).is_some() || watch::first_discrepancy(writers, own).is_some();
    match record.watches.iter().find(is_broken) {
        Some(own) => rejected(format!("the watch of line {} breaks a guarantee", record.history.op(own.op).line())),
        None => Ok(()),
    }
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
    })
}

/// The counterexample that `derivation` makes of a record.
pub(crate) fn derive(writers: &Writers, derivation: &EtcdDerivation) -> Result<History, Rejected> {
    let (record, history) = (writers.record, writers.record.history);
    match derivation {
        // The claim refutes the whole history, so the excerpt has only to show it.
        EtcdDerivation::Isolate(claim) => {
            check(writers, &EtcdProof::Claim(claim.clone()))?;
            Ok(excerpt(record, claim))
        }
        // Any legal order of the whole begins with a legal order of this part.
        &EtcdDerivation::CutAfter(last) => {
            let Some(end) = history.ops.get(last as usize).filter(|op| op.is_ok()).map(|op| op.ret) else {
                return rejected("the cut needs an answered request");
            };
            let cut = |op: &Op| if op.ret > end { op.reopened() } else { *op };
            Ok(history.select(record.numbered().filter(|(_, op, _)| op.call < end).map(|(_, op, _)| cut(op))))
        }
    }
}

fn excerpt(record: &Record, claim: &EtcdClaim) -> History {
    let mut ids = claim.ops();
    ids.sort_unstable();
    ids.dedup();
    let mut ops: Vec<Op> = ids.iter().map(|&id| *record.history.op(id)).collect();
    let mut source = History { values: record.history.values.clone(), ..History::default() };
    source.header = record.history.header.clone();
    for (op, &id) in ops.iter_mut().zip(&ids) {
        if let Some(short) = record.watch(id).and_then(|whole| shortened(record, whole, claim)) {
            op.input = encode::watch_request(&short, &mut source.values).input;
            op.output = encode::responses(&short.responses, &mut source.values);
        }
    }
    if !claim.needs_whole_history() {
        source.header.initial = Some(source.values.text(INCOMPLETE));
    }
    source.select(ops)
}

/// A watch with only the responses that `claim` is about.
fn shortened<'a>(record: &Record, whole: &Watch<'a>, claim: &EtcdClaim) -> Option<Watch<'a>> {
    let (first, last) = match *claim {
        EtcdClaim::Unreliable { write, .. } => {
            let revision = record.exchange(write)?.made();
            let last = whole.responses.iter().position(|response| response.last_revision() >= revision)?;
            (whole.responses[..last].iter().rposition(|response| response.last_revision().is_some()), last)
        }
        _ => watch::breach(whole)
            .map(|breach| (Some(breach.earlier).filter(|&at| at < breach.response), breach.response))?,
    };
    let responses = first.into_iter().chain([last]).map(|at| whole.responses[at].clone()).collect();
    // Without its first responses, it is a watch that began where those that are left do.
    let start = if first.is_some_and(|first| first > 0) { 0 } else { whole.start };
    Some(Watch { responses, start, ..*whole })
}
