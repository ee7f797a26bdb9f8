//! Puts what is wrong with a history of etcd into words.

use super::refute::{DeadEnd, Refutation};
use super::search::Progress;
use crate::check::outcome::Finding;
use crate::kernel::etcd::conflict::{Conflict, conflict};
use crate::kernel::etcd::deliveries::mismatch;
use crate::kernel::etcd::watch::{self, Breach, Discrepancy};
use crate::kernel::etcd::{
    Action, Change, EtcdClaim, EtcdProof, Event, Exchange, Expected, FIRST_REVISION, Need, Record, Request, Revision,
    Seen, Sighting, Watch, Writers,
};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY, Proof};

/// How many of one revision's events a sentence names.
const MOST_EVENTS_NAMED: usize = 4;

/// The finding that `claim`, which holds, proves.
pub(crate) fn finding(writers: &Writers, claim: EtcdClaim) -> Finding {
    let record = writers.record;
    let (anomaly, account) = Words { record }.account(writers, &claim).expect("the claim was found to hold");
    let finding = Finding::about(record.history, anomaly, claim.ops(), &account);
    Finding { proof: Some(Proof::Etcd(EtcdProof::Claim(claim))), ..finding }
}

/// The finding of a search that found no order, where the proof of that would be too large.
pub(super) fn unproved(record: &Record, progress: Progress) -> Finding {
    let words = Words { record };
    match progress.culprit {
        Some(culprit) => words.no_order(culprit),
        None => words.unmade_revision(progress.revision + 1).expect("only a watch is left to explain"),
    }
}

/// The finding that `refutation` proves. It speaks of the execution that got furthest.
pub(super) fn refuted<'a>(writers: &Writers<'_, 'a>, refutation: Refutation<'a>) -> Finding {
    let words = Words { record: writers.record };
    let finding = match refutation.furthest {
        Some(dead_end) => words.dead_end(writers, dead_end),
        None => words.wrong_past_read(FIRST_REVISION, |_| true).expect("a range at the first revision shows a key"),
    };
    Finding { proof: Some(Proof::Etcd(EtcdProof::DeadEnds(refutation.proof))), ..finding }
}

struct Words<'r, 'a> {
    record: &'r Record<'a>,
}

impl<'a> Words<'_, 'a> {
    fn dead_end(&self, writers: &Writers, DeadEnd { point, has_finished_revision }: DeadEnd<'a>) -> Finding {
        let (mut store, record) = (point.store, self.record);
        let (before, next) = (store.mark(), store.revision() + 1);
        if has_finished_revision {
            for (id, exchange) in point.ready.iter().filter_map(|&id| Some((id, record.exchange(id)?))) {
                if store.admits(exchange) && store.revision() == next {
                    let wrong_events = self.wrong_events(id, next, store.changes_since(before));
                    if let Some(finding) =
                        wrong_events.or_else(|| self.wrong_past_read(next, |read| !store.shows(read)))
                    {
                        return finding;
                    }
                }
                store.rewind(before);
            }
            if writers.maker(next).is_none()
                && let Some(finding) = self.unmade_revision(next)
            {
                return finding;
            }
        }
        // A refusal has no revision, and so comes first.
        let earliest = |&id: &OpId| (record.exchange(id).and_then(Exchange::revision), record.history.op(id).ret);
        match point.ready.iter().copied().min_by_key(earliest) {
            Some(culprit) => self.no_order(culprit),
            None => self.unmade_revision(next).expect("only a watch is left to explain"),
        }
    }

    fn no_order(&self, culprit: OpId) -> Finding {
        let watches = if self.record.watches.is_empty() { "" } else { "the watches' events and " };
        let account = format!(
            "no order of the requests, with any of the pending ones, gives {watches}the answers up to that of {}.",
            self.cite(culprit)
        );
        Finding::about(self.record.history, Anomaly::NoValidOrder, vec![culprit], &account)
    }

    fn wrong_past_read(&self, revision: Revision, is_wrong: impl Fn(&Exchange) -> bool) -> Option<Finding> {
        let (id, ..) =
            self.record.numbered().find(|(.., read)| read.past_read() == Some(revision) && is_wrong(read))?;
        Some(self.no_order(id))
    }

    /// About a watch whose events are not the `changes` with which `request` made `revision`.
    fn wrong_events(&self, request: OpId, revision: Revision, changes: &[Change]) -> Option<Finding> {
        let mut covering = self.record.watches.iter().filter(|watch| watch.reach().contains(&revision));
        let (watch, anomaly) =
            covering.find_map(|watch| Some((watch, mismatch(watch, watch.events_at(revision), changes)?)))?;
        let mut made = Vec::new();
        for change in changes {
            let Change::Key { key, before, after } = *change else { continue };
            if watch.covers(key) {
                let mut words = self.change(key, after.map(|stored| stored.value));
                if anomaly != Anomaly::WatchReliable {
                    words += &format!(", which was {}", self.state(Seen::of(before)));
                }
                made.push(words);
            }
        }
        let account = format!(
            "{} made revision {revision} with {}, but {} gave {} for it. No other order of the requests gets further.",
            self.cite(request),
            listed(made, "no change to the watched keys"),
            self.cite(watch.op),
            self.delivered(watch, revision, anomaly),
        );
        Some(Finding::about(self.record.history, anomaly, vec![request, watch.op], &account))
    }

    /// About a watch that got to `revision`, which no request can have made.
    fn unmade_revision(&self, revision: Revision) -> Option<Finding> {
        let reaching = self.record.watches.iter().filter(|watch| *watch.reach().end() >= revision);
        let watch = reaching.min_by_key(|watch| (watch.events_at(revision).is_empty(), *watch.reach().start()))?;
        let (cited, anomaly) = (self.cite(watch.op), Anomaly::WatchReliable);
        let account = if watch.reach().contains(&revision) {
            let delivered = self.delivered(watch, revision, Anomaly::WatchPrevKv);
            format!("{cited} gave {delivered} for revision {revision}, and no request can have made that revision so.")
        } else {
            format!(
                "{cited} reached revision {}, but no request can have made revision {revision}.",
                watch.reach().end()
            )
        };
        Some(Finding::about(self.record.history, anomaly, vec![watch.op], &account))
    }

    /// The events of `watch` at `revision`, with the field that `anomaly` is about.
    fn delivered(&self, watch: &Watch, revision: Revision, anomaly: Anomaly) -> String {
        listed(watch.events_at(revision).iter().map(|&event| self.event_with(event, anomaly)).collect(), "no event")
    }

    fn event_conflict(&self, writers: &Writers, claim: &EtcdClaim) -> Option<(Anomaly, String)> {
        let EtcdClaim::Event { watch, ref key, revision, witness } = *claim else { return None };
        let gave = |event, anomaly| {
            let who = if witness == Some(watch) { "it then".to_owned() } else { self.cite(watch) };
            format!("{who} gave a {} at revision {revision}", self.event_with(event, anomaly))
        };
        Some(match conflict(writers, writers.record.watch(watch)?, key, revision, witness)? {
            Conflict::Skipped => {
                let (witness, watch) = (self.cite(witness?), self.cite(watch));
                let account = format!(
                    "{witness} shows that {key:?} changed at revision {revision}, but {watch} went past that revision with no event for it."
                );
                (Anomaly::WatchReliable, account)
            }
            Conflict::Contradicted { anomaly, event, shown } => {
                let shown =
                    Sighting { to: shown.to.min(revision - i64::from(anomaly != Anomaly::WatchReliable)), ..shown };
                (anomaly, format!("{}, but {}.", self.shown(witness?, &shown), gave(event, anomaly)))
            }
            Conflict::Unwritten(event) => {
                let anomaly = Anomaly::WatchReliable;
                (anomaly, format!("{}, but no request can have made that change.", gave(event, anomaly)))
            }
        })
    }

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
            EtcdClaim::Event { .. } => self.event_conflict(writers, claim)?,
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

    fn shown(&self, id: OpId, Sighting { key, to, seen, .. }: &Sighting) -> String {
        format!("{} shows that at revision {to} the key {key:?} was {}", self.cite(id), self.state(*seen))
    }

    fn state(&self, seen: Seen) -> String {
        match seen {
            Seen::Absent => "absent".to_owned(),
            Seen::Unlike(Expected::Modified(revision)) => format!("not as modified at {revision}"),
            Seen::Unlike(Expected::Version(version)) => format!("not at version {version}"),
            Seen::Present { value, modified, version } => {
                let value = value.map_or("present".into(), |value| self.record.history.values.brief(value));
                let details = [modified.map(|at| format!("modified at {at}")), version.map(|n| format!("version {n}"))];
                let details: Vec<String> = details.into_iter().flatten().collect();
                if details.is_empty() { value } else { format!("{value} ({})", details.join(", ")) }
            }
        }
    }

    fn event(&self, event: Event) -> String {
        self.change(event.key, event.value)
    }

    /// An event, with the field that `anomaly` is about.
    fn event_with(&self, event: Event, anomaly: Anomaly) -> String {
        let detail = match (anomaly, event.previous) {
            (Anomaly::WatchIsCreate, _) => format!(" with IsCreate {}", event.is_create),
            (Anomaly::WatchPrevKv, Some(previous)) => {
                format!(" with the previous value {}", self.state(previous.into()))
            }
            _ => String::new(),
        };
        self.event(event) + &detail
    }

    fn change(&self, key: &str, value: Option<Value>) -> String {
        match value {
            Some(value) => format!("put of {} to {key:?}", self.record.history.values.brief(value)),
            None => format!("delete of {key:?}"),
        }
    }
}

/// Such as `a delete of "a" and a delete of "b"`.
fn listed(mut changes: Vec<String>, if_none: &str) -> String {
    let unnamed = changes.len().saturating_sub(MOST_EVENTS_NAMED);
    changes.truncate(MOST_EVENTS_NAMED);
    match unnamed {
        _ if changes.is_empty() => if_none.to_owned(),
        0 => format!("a {}", changes.join(" and a ")),
        _ => format!("a {} and {unnamed} more", changes.join(", a ")),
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
        Anomaly::WatchResumable => format!("though the first revision that it could have was {after}"),
        Anomaly::WatchPrevKv => format!("with a previous value that it says was put at revision {after}"),
        Anomaly::WatchAtomic => "in another response than the rest of that revision".to_owned(),
        _ => format!("after it had reported progress to revision {after}"),
    };
    format!("gave an event for {key:?} at revision {revision}, {fault}")
}
