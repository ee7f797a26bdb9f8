//! Puts what is wrong with a history of etcd into words.

use crate::kernel::etcd::watch::{self, Breach, Discrepancy};
use crate::kernel::etcd::{Action, Event, Exchange, Expected, Need, Record, Request, Seen, Sighting, Writers};
use crate::kernel::history::OpId;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY, EtcdClaim, EtcdProof, Finding, Proof};

/// The finding that `claim`, which holds, proves.
pub(super) fn finding(writers: &Writers, claim: EtcdClaim) -> Finding {
    let record = writers.record;
    let (anomaly, account) = Words { record }.account(writers, &claim).expect("the claim was found to hold");
    let finding = Finding::about(record.history, anomaly, claim.ops(), &account);
    Finding { proof: Some(Proof::Etcd(EtcdProof::Claim(claim))), ..finding }
}

/// The finding of a search that could not place `culprit`.
pub(super) fn no_order(record: &Record, culprit: OpId) -> Finding {
    let account = format!(
        "no order of the requests, with any of the pending ones, gives the answers up to that of {}.",
        Words { record }.cite(culprit)
    );
    Finding::about(record.history, Anomaly::NoValidOrder, vec![culprit], &account)
}

struct Words<'r, 'a> {
    record: &'r Record<'a>,
}

impl Words<'_, '_> {
    fn account(&self, writers: &Writers, claim: &EtcdClaim) -> Option<(Anomaly, String)> {
        let exchange = |id| self.record.exchange(id);
        Some(match *claim {
            EtcdClaim::Impossible(id) => {
                let account = format!("{} has an answer that no state gives. {DATA_INCONSISTENCY}", self.cite(id));
                (Anomaly::ImpossibleResult, account)
            }
            EtcdClaim::Backwards { earlier, later } => {
                let anomaly = if exchange(later)?.made().is_some() { Anomaly::LostWrite } else { Anomaly::StaleRead };
                let (first, second) = (self.cite_with_revision(earlier)?, self.cite_with_revision(later)?);
                (anomaly, format!("{first}. After it had returned, {second}."))
            }
            EtcdClaim::SameRevision(first, second) => {
                let (revision, first, second) = (exchange(first)?.made()?, self.cite(first), self.cite(second));
                (Anomaly::LostWrite, format!("{first} and {second} both made revision {revision}."))
            }
            EtcdClaim::Contradiction { ref key, first, second } => {
                let (one, other) = pair(
                    exchange(first)?.sightings_of(key),
                    exchange(second)?.sightings_of(key),
                    Sighting::contradicts,
                )?;
                let anomaly = if other.from < one.from { Anomaly::StaleRead } else { Anomaly::Divergence };
                (anomaly, format!("{}, but {}.", self.shown(first, &one), self.shown(second, &other)))
            }
            EtcdClaim::Invented { ref key, op, context } => {
                let deadline = self.record.history.op(op).ret;
                let is_unmet =
                    |sighting: &Sighting| Need::of(sighting).is_some_and(|need| !writers.can_meet(&need, deadline));
                let sighting = exchange(op)?.sightings_of(key).into_iter().find(is_unmet)?;
                let (anomaly, rest) = self.instead(context, deadline)?;
                (
                    anomaly,
                    format!("{}, but no request can have put it so at that revision.{rest}", self.shown(op, &sighting)),
                )
            }
            EtcdClaim::Unchanged { ref key, earlier, later } => {
                let deadline = self.record.history.op(later).ret;
                let is_unmet = |one: &Sighting, other: &Sighting| {
                    Need::between(one, other).is_some_and(|need| !writers.can_meet(&need, deadline))
                };
                let before =
                    earlier.and_then(exchange).map_or(vec![Sighting::at_start(key)], |own| own.sightings_of(key));
                let (one, other) = pair(before, exchange(later)?.sightings_of(key), is_unmet)?;
                let anomaly = if one.seen == Seen::Absent { Anomaly::GarbageRead } else { Anomaly::LostWrite };
                let first = earlier.map_or("the store began empty".into(), |earlier| self.shown(earlier, &one));
                (
                    anomaly,
                    format!(
                        "{first}, and {}. No request can have changed it so in between.",
                        self.shown(later, &other)
                    ),
                )
            }
            EtcdClaim::Watch(id) => {
                let breach = watch::breach(self.record.watch(id)?)?;
                (breach.anomaly, format!("{} {}.", self.cite(id), breach_in_words(&breach)))
            }
            EtcdClaim::Unreliable { watch: id, write } => {
                let fault = match watch::first_discrepancy(writers, self.record.watch(id)?)?.1 {
                    Discrepancy::Missed(event) => format!("reached that revision without the {}", self.event(event)),
                    Discrepancy::Invented(event) => format!("gave a {} for that revision", self.event(event)),
                };
                (Anomaly::WatchReliable, format!("{}, but {} {fault}.", self.cite_with_revision(write)?, self.cite(id)))
            }
        })
    }

    /// The kind of a put that nobody can have made, and a sentence about the request that is shown beside it.
    fn instead(&self, context: Option<OpId>, deadline: u32) -> Option<(Anomaly, String)> {
        Some(match context {
            None => (Anomaly::GarbageRead, String::new()),
            Some(id) if self.record.history.op(id).call > deadline => {
                (Anomaly::FutureRead, format!(" Only after it had returned came {}.", self.cite(id)))
            }
            Some(id) => {
                let other = self.cite_with_revision(id).unwrap_or_else(|| self.cite(id));
                (Anomaly::GarbageRead, format!(" Compare: {other}."))
            }
        })
    }

    /// Such as `client-3's put of "a" (line 17)`.
    fn cite(&self, id: OpId) -> String {
        let (history, op) = (self.record.history, self.record.history.op(id));
        let what = match (self.record.exchange(id), self.record.watch(id)) {
            (Some(exchange), _) => request_in_words(exchange),
            (None, Some(own)) => format!("watch of {:?}", own.key),
            (None, None) => history.values.label(op.f),
        };
        let process = history.values.brief_label(op.process);
        let prefix = if history.values.as_text(op.process).is_some() { "" } else { "process " };
        format!("the {what} by {prefix}{} (line {})", process.escape_debug(), op.line())
    }

    fn cite_with_revision(&self, id: OpId) -> Option<String> {
        let exchange = self.record.exchange(id)?;
        let verb = if exchange.made().is_some() { "made" } else { "was answered at" };
        Some(format!("{} {verb} revision {}", self.cite(id), exchange.revision()?))
    }

    fn shown(&self, id: OpId, sighting: &Sighting) -> String {
        let state = match sighting.seen {
            Seen::Absent => "absent".to_owned(),
            Seen::Unlike(Expected::Modified(revision)) => format!("not as modified at {revision}"),
            Seen::Unlike(Expected::Version(version)) => format!("not at version {version}"),
            Seen::Present { value, modified, version } => {
                let value = value.map_or("present".into(), |value| self.record.history.values.brief(value));
                let details = [modified.map(|at| format!("modified at {at}")), version.map(|n| format!("version {n}"))];
                let details: Vec<String> = details.into_iter().flatten().collect();
                if details.is_empty() { value } else { format!("{value} ({})", details.join(", ")) }
            }
        };
        format!("{} shows that at revision {} the key {:?} was {state}", self.cite(id), sighting.to, sighting.key)
    }

    fn event(&self, event: Event) -> String {
        match event.value {
            Some(value) => format!("put of {} to {:?}", self.record.history.values.brief(value), event.key),
            None => format!("delete of {:?}", event.key),
        }
    }
}

/// The first sighting of each list that go together as `is_wanted` says.
fn pair<'a>(
    ones: Vec<Sighting<'a>>,
    others: Vec<Sighting<'a>>,
    is_wanted: impl Fn(&Sighting<'a>, &Sighting<'a>) -> bool,
) -> Option<(Sighting<'a>, Sighting<'a>)> {
    ones.into_iter().find_map(|one| others.iter().find(|other| is_wanted(&one, other)).map(|&other| (one, other)))
}

fn request_in_words(exchange: &Exchange) -> String {
    match &exchange.request {
        Request::Range(span, _) if span.end.is_empty() => format!("get of {:?}", span.key),
        Request::Range(span, _) => format!("range from {:?}", span.key),
        Request::Txn(txn) => match (&*txn.conditions, &*txn.on_success) {
            ([], [Action::Put { key, .. }]) => format!("put of {key:?}"),
            ([], [Action::Delete(key)]) => format!("delete of {key:?}"),
            _ => "txn".into(),
        },
        Request::Grant(lease) => format!("grant of lease {lease}"),
        Request::Revoke(lease) => format!("revoke of lease {lease}"),
        Request::Compact(revision) => format!("compaction at {revision}"),
    }
}

fn breach_in_words(breach: &Breach) -> String {
    let Breach { revision, after, .. } = breach;
    let Some(key) = breach.key else {
        return format!("reported progress to revision {revision}, after it had reached {after}");
    };
    let fault = match breach.anomaly {
        Anomaly::WatchFilter => "which it does not cover".to_owned(),
        Anomaly::WatchOrdered => format!("after one at revision {after}"),
        Anomaly::WatchUnique => "which it had given already".to_owned(),
        Anomaly::WatchAtomic => "in another response than the rest of that revision".to_owned(),
        _ => format!("after it had reported progress to revision {after}"),
    };
    format!("gave an event for {key:?} at revision {revision}, {fault}")
}
