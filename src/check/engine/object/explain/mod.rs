//! Names the kind of a violation and says what happened.
//!
//! An engine only suggests which operation to blame. Each story here therefore checks the facts that it states, and
//! where none fits, the finding says no more than that there is no legal order.
//!
//! | File | Tells of an operation that |
//! |---|---|
//! | `state` | Needs one state, as a register's read, a cas or a lock's acquire does; or reads a state that has passed |
//! | `collection` | Takes an element, finds none, or lists them |
//! | `lock` | Acquires or releases a lock that knows its holder |
//! | `text` | Reads a string that others append to |

mod collection;
mod lock;
mod state;
mod text;

use super::Refutation;
use crate::check::model::{Effect, HintedHistory, Role, Shape};
use crate::check::outcome::Finding;
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY};

/// How many other operations are tried for a plainer story. Each try is a pass over the key.
const MOST_OTHER_SUSPECTS: usize = 4;

/// An order that the model accepts, and that explains the culprit at the cost of one other operation.
pub(crate) struct NearMiss {
    /// What the order has between the operation that contradicts the culprit, and the culprit.
    pub between: Vec<OpId>,
    /// The operation that the order does not give its result, or has too late.
    pub wronged: OpId,
    /// If the order has it too late: an operation that must follow it, and does not.
    pub overtaken_by: Option<OpId>,
}

/// What is wrong with one operation.
struct Story {
    anomaly: Anomaly,
    /// The other operations that show it.
    witnesses: Vec<OpId>,
    /// The rest of a sentence that begins with the operation.
    predicate: String,
    /// False if the operation could be legal, and only the others' results rule that out.
    is_direct: bool,
}

impl Story {
    fn new(anomaly: Anomaly, witnesses: impl IntoIterator<Item = OpId>, predicate: impl Into<String>) -> Story {
        Story { anomaly, witnesses: witnesses.into_iter().collect(), predicate: predicate.into(), is_direct: true }
    }
}

/// An operation that may be to blame, among the others on its key.
struct Suspect<'a> {
    hinted: &'a HintedHistory<'a>,
    history: &'a History,
    level: Level,
    id: OpId,
    op: &'a Op,
    others: Vec<OpId>,
}

/// The finding for an engine's refutation of `ops`.
pub(super) fn refutation(hinted: &HintedHistory, level: Level, ops: &[OpId], refutation: &Refutation) -> Finding {
    // An update that cannot be illegal is not to blame for the read that came too early for it.
    let can_be_illegal = |op| !matches!(hinted.effect(op), Effect::Overwrites(_) | Effect::Commutes | Effect::Blind);
    let named: Vec<OpId> = [refutation.culprit].into_iter().chain(refutation.related.iter().copied()).collect();
    let mut culprit = named.iter().copied().find(|&op| can_be_illegal(op)).unwrap_or(refutation.culprit);
    if hinted.is_impossible(culprit) {
        return Finding::malformed(hinted.history, culprit);
    }
    let mut story = Suspect::new(hinted, level, ops, culprit).story(&refutation.related);
    if !story.is_direct && story.anomaly != Anomaly::NoValidOrder {
        // Of two reads that disagree, an engine may name the first, which is legal until the second returns.
        let deadline = hinted.history.op(culprit).deadline();
        let returns_later = |op| (deadline.saturating_add(1)..Op::NEVER).contains(&hinted.history.op(op).deadline());
        let key = hinted.history.op(culprit).key;
        let is_suspect = |op| can_be_illegal(op) && returns_later(op) && hinted.history.op(op).key == key;
        let suspects = named.iter().chain(ops).filter(|&&op| is_suspect(op) && !hinted.is_impossible(op));
        for &other in suspects.take(MOST_OTHER_SUSPECTS) {
            let plainer = Suspect::new(hinted, level, ops, other).story(&refutation.related);
            if plainer.is_direct && plainer.anomaly == story.anomaly {
                (culprit, story) = (other, plainer);
                break;
            }
        }
    }
    story.witnesses.extend(named);
    finding(hinted.history, culprit, story)
}

impl HintedHistory<'_> {
    /// The finding that blames `culprit`, which is known to be the first operation that cannot be explained.
    pub(crate) fn blame(&self, level: Level, culprit: OpId) -> Finding {
        if self.is_impossible(culprit) {
            return Finding::malformed(self.history, culprit);
        }
        finding(self.history, culprit, self.suspect(level, culprit).story(&[]))
    }

    /// A finding that also says what would have made `culprit` legal, and which other result rules that out.
    ///
    /// `search` is given an earlier operation that shows another state than the culprit needs. The result is `None`
    /// if it finds nothing, or if no update between the two could restore that state.
    pub(crate) fn blame_with_near_miss(
        &self,
        level: Level,
        culprit: OpId,
        search: impl FnOnce(OpId) -> Option<NearMiss>,
    ) -> Option<Finding> {
        Some(finding(self.history, culprit, self.suspect(level, culprit).near_miss(search)?))
    }

    fn suspect(&self, level: Level, op: OpId) -> Suspect<'_> {
        let on_key = self.on_key(self.history.op(op).key);
        let effective: Vec<OpId> = on_key.iter().copied().filter(|&op| self.class(op).is_some()).collect();
        Suspect::new(self, level, &effective, op)
    }
}

/// Whether `level` requires `first` to take effect before `second`.
pub(crate) fn must_precede(level: Level, first: &Op, second: &Op) -> bool {
    first.deadline() < second.call && (level == Level::Linearizable || first.process == second.process)
}

fn finding(history: &History, culprit: OpId, story: Story) -> Finding {
    let mut ops = story.witnesses;
    ops.retain(|&op| op != culprit);
    ops.sort_unstable();
    ops.dedup();
    ops.push(culprit);
    Finding::about(history, story.anomaly, ops, &format!("{} {}", history.cite(culprit), story.predicate))
}

impl<'a> Suspect<'a> {
    fn new(hinted: &'a HintedHistory, level: Level, ops: &[OpId], id: OpId) -> Suspect<'a> {
        let (history, op) = (hinted.history, hinted.history.op(id));
        let others = ops.iter().copied().filter(|&other| other != id && history.op(other).key == op.key).collect();
        Suspect { hinted, history, level, id, op, others }
    }

    /// `related` are the operations that the engine found in its way.
    fn story(&self, related: &[OpId]) -> Story {
        let particular = match (self.hinted.effect(self.id), self.hinted.role(self.id)) {
            _ if let Some(own) = self.hinted.lock_use(self.id) => self.lock_use(own),
            (_, Role::Take(element, _)) => self.removal(element, related),
            (_, Role::TakeNothing) => self.empty_removal(related),
            (_, Role::Lists) => self.listing(),
            (Effect::Sees(_), _) if self.hinted.shape == Shape::Text => self.text_read(),
            (Effect::Sees(state) | Effect::Swaps(state, _), _) => self.observation(state),
            _ => None,
        };
        particular.or_else(|| self.outdated_read()).unwrap_or_else(|| self.no_order())
    }

    fn no_order(&self) -> Story {
        let kept = if self.level == Level::Linearizable { "real time" } else { "each process's own order" };
        let predicate =
            format!("cannot be explained: no order that respects {kept} gives it and the others their results.");
        Story { is_direct: false, ..Story::new(Anomaly::NoValidOrder, [], predicate) }
    }

    fn precedes(&self, first: OpId, second: OpId) -> bool {
        must_precede(self.level, self.history.op(first), self.history.op(second))
    }

    /// Those of the other operations that are `wanted`.
    fn those(&self, wanted: impl Fn(OpId) -> bool) -> Vec<OpId> {
        self.others.iter().copied().filter(|&op| wanted(op)).collect()
    }

    fn cite(&self, op: OpId) -> String {
        self.history.cite(op)
    }

    /// The story of a value that nothing could have supplied in time. `sources` supplied it too late, and `supplied`
    /// is what they do with it: `written`, or `put in`.
    fn unsourced(&self, value: Value, sources: &[OpId], supplied: &str) -> Story {
        let values = &self.history.values;
        let needs = format!("needs the value {}", values.brief(value));
        if let Some(&source) = sources.first() {
            let predicate = format!("{needs}, but it had completed before {} began.", self.cite(source));
            return Story::new(Anomaly::FutureRead, [source], predicate);
        }
        let attempts = self.attempts();
        let failed = attempts.iter().rfind(|attempt| attempt.status == Status::Failed && attempt.value == value);
        if let Some(failed) = failed {
            let predicate = format!("{needs}, which only {} could have {supplied}.", self.cite(failed.op));
            return Story::new(Anomaly::AbortedRead, [failed.op], predicate);
        }
        let spelling = values.label(value);
        let alike = attempts.iter().find(|attempt| attempt.value != value && values.label(attempt.value) == spelling);
        let hint = match alike {
            Some(alike) => format!(" ({} was {supplied}, which is of another type)", values.brief(alike.value)),
            None => String::new(),
        };
        Story::new(
            Anomaly::GarbageRead,
            [],
            format!("{needs}, which nobody had {supplied}{hint}. {DATA_INCONSISTENCY}"),
        )
    }

    /// The values that operations on the key had offered by the time the suspect returned, whatever became of them.
    fn attempts(&self) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        for &id in self.hinted.on_key(self.op.key) {
            let op = self.history.op(id);
            if op.call < self.op.ret && !op.input.is_nil() {
                attempts.push(Attempt { op: id, status: op.status, value: op.input });
                // The pair may be a cas's.
                if let Some([_, new]) = self.history.values.as_pair(op.input) {
                    attempts.push(Attempt { op: id, status: op.status, value: new });
                }
            }
        }
        attempts
    }
}

struct Attempt {
    op: OpId,
    status: Status,
    value: Value,
}
