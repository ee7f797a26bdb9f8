//! Names the kind of a violation and says what happened.

use super::Refutation;
use crate::kernel::verdict::Anomaly;

use crate::check::model::{Effect, HintedHistory, Role, Shape, StateId, left, needed};
use crate::kernel::history::{History, Level, OpId, Status};
use crate::kernel::value::Value;
use crate::kernel::verdict::{DATA_INCONSISTENCY, Finding};

/// The kind that says least, for when no few operations tell the story.

/// A kind, the other operations that show it, and the rest of a sentence that begins with the culprit.
type Story = (Anomaly, Vec<OpId>, String);

struct Scene<'a> {
    bound: &'a HintedHistory<'a>,
    history: &'a History,
    level: Level,
    /// The operations on the culprit's key.
    ops: Vec<OpId>,
    culprit: OpId,
}

pub(super) fn refutation(bound: &HintedHistory, level: Level, ops: &[OpId], refutation: &Refutation) -> Finding {
    // An update that cannot be illegal is not to blame for the read that came too early for it.
    let is_blind = |op| matches!(bound.effect(op), Effect::Overwrites(_) | Effect::Commutes | Effect::Blind);
    let (history, related) = (bound.history, &refutation.related);
    let culprit =
        related.iter().copied().find(|&op| is_blind(refutation.culprit) && !is_blind(op)).unwrap_or(refutation.culprit);
    if bound.is_impossible(culprit) {
        return Finding::malformed(history, culprit);
    }
    let ops =
        ops.iter().copied().filter(|&op| op != culprit && history.op(op).key == history.op(culprit).key).collect();
    let scene = Scene { bound, history, level, ops, culprit };
    let story = match (bound.effect(culprit), bound.role(culprit)) {
        (_, Role::Take(element, _)) => scene.removal(element, &refutation.related),
        (_, Role::TakeNothing) => scene.empty_removal(&refutation.related),
        (_, Role::Lists) => scene.whole_read(),
        (Effect::Sees(_), _) if bound.shape == Shape::Text => scene.text_read(),
        (Effect::Sees(state) | Effect::Swaps(state, _), _) => scene.observation(state),
        _ => None,
    };
    let story = story.or_else(|| scene.outdated_read());
    let order = if level == Level::Linearizable { "real time" } else { "each process's own order" };
    let (anomaly, mut ops, rest) = story.unwrap_or_else(|| {
        (Anomaly::NoValidOrder, Vec::new(), format!("fits no legal order of the operations that keeps {order}."))
    });
    ops.extend(related.iter().chain([&refutation.culprit]).filter(|&&op| op != culprit));
    ops.sort_unstable();
    ops.dedup();
    ops.push(culprit);
    Finding::about(history, anomaly, ops, &format!("{} {rest}", history.cite(culprit)))
}

impl Scene<'_> {
    fn precedes(&self, first: OpId, second: OpId) -> bool {
        let (first, second) = (self.history.op(first), self.history.op(second));
        first.deadline() < second.call && (self.level == Level::Linearizable || first.process == second.process)
    }

    fn those(&self, wanted: impl Fn(OpId) -> bool) -> Vec<OpId> {
        self.ops.iter().copied().filter(|&op| wanted(op)).collect()
    }

    /// The story of a value that no operation before the culprit's end wrote; `sources` are those that wrote it.
    fn unwritten(&self, value: Value, sources: &[OpId]) -> Story {
        let (history, culprit) = (self.history, self.history.op(self.culprit));
        let shown = history.values.brief(value);
        if let Some(&source) = sources.first() {
            return (
                Anomaly::FutureRead,
                vec![source],
                format!("had completed before {} began.", history.cite(source)),
            );
        }
        let wrote =
            |input: Value| if let Some([_, new]) = history.values.as_pair(input) { [input, new] } else { [input; 2] };
        let on_key = self
            .bound
            .on_key(culprit.key)
            .iter()
            .map(|&id| (id, history.op(id)))
            .filter(|(_, op)| op.call < culprit.ret && !op.input.is_nil());
        if let Some((failed, _)) =
            on_key.clone().rfind(|(_, op)| op.status == Status::Failed && wrote(op.input).contains(&value))
        {
            return (
                Anomaly::AbortedRead,
                vec![failed],
                format!("needs a value that only {} could have written.", history.cite(failed)),
            );
        }
        let spelled_alike =
            |written: Value| written != value && history.values.label(written) == history.values.label(value);
        let alike =
            on_key.clone().find_map(|(_, op)| wrote(op.input).into_iter().find(|&written| spelled_alike(written)));
        let hint = alike.map_or(String::new(), |written| {
            format!(" ({} was written, which is another type)", history.values.brief(written))
        });
        (
            Anomaly::GarbageRead,
            Vec::new(),
            format!("needs the value {shown}, which nobody had written{hint}. {DATA_INCONSISTENCY}"),
        )
    }

    /// The culprit is legal in just one state, in a model whose updates each leave a known state.
    fn observation(&self, state: StateId) -> Option<Story> {
        let (bound, history, culprit) = (self.bound, self.history, self.history.op(self.culprit));
        // A refused acquire or removal answers false, which is no value that anyone writes.
        let is_refusal = culprit.output == Value::FALSE
            && bound.is_read_only(self.culprit)
            && matches!(&*history.values.label(culprit.f), "acquire" | "lock" | "remove" | "delete");
        if is_refusal || self.ops.iter().any(|&op| !bound.is_read_only(op) && left(bound.effect(op)).is_none()) {
            return None;
        }
        let (is_lock, is_read) = (
            culprit.input.is_nil() && culprit.output != Value::FALSE && !bound.is_read_only(self.culprit),
            bound.is_read_only(self.culprit),
        );
        let value = history
            .values
            .as_pair(culprit.input)
            .filter(|_| culprit.f == Value::CAS)
            .map_or(culprit.output, |pair| pair[0]);
        let sources = self.those(|op| left(bound.effect(op)) == Some(state));
        let timely: Vec<_> = sources.iter().copied().filter(|&source| !self.precedes(self.culprit, source)).collect();
        if timely.is_empty() && bound.machine(culprit.key).initial() != state {
            return Some(if is_lock {
                (Anomaly::UnheldRelease, sources, "succeeded, but nobody held the lock.".into())
            } else {
                self.unwritten(value, &sources)
            });
        }
        let shows = |op| left(bound.effect(op)).or(needed(bound.effect(op)));
        // An update makes the plainest story; failing that, a read shows as well that the state had moved on.
        let earlier = self.those(|op| shows(op).is_some_and(|other| other != state) && self.precedes(op, self.culprit));
        let latest = [earlier.iter().rfind(|&&op| !bound.is_read_only(op)), earlier.last()];
        let in_flight = |proof| {
            timely.iter().filter(move |&&source| !self.precedes(source, proof)).map(|&source| history.op(source).line())
        };
        let proof =
            *latest.into_iter().flatten().find(|&&proof| in_flight(proof).next().is_none()).or(earlier.last())?;
        let (anomaly, undoing) = match (is_lock, is_read) {
            (true, _) if culprit.f == Value::RELEASE => (Anomaly::UnheldRelease, "acquire".into()),
            (true, _) => (Anomaly::DoubleAcquire, "release".into()),
            (_, is_read) => (
                if is_read { Anomaly::StaleRead } else { Anomaly::LostWrite },
                format!("write of {}", history.values.brief(value)),
            ),
        };
        let lines: Vec<_> = in_flight(proof).take(5).map(|line| line.to_string()).collect();
        let excuse = if lines.is_empty() {
            format!("no {undoing} was in flight")
        } else if self
            .ops
            .iter()
            .any(|&op| history.op(op).is_ok() && shows(op) == Some(state) && !self.precedes(proof, op))
        {
            format!("each {undoing} in flight (line {}) was needed before that or could not apply", lines.join(", "))
        } else {
            return None;
        };
        let source = timely.iter().copied().rfind(|&source| self.precedes(source, proof));
        let verb = if is_read { "is stale" } else { "succeeded" };
        Some((
            anomaly,
            source.into_iter().chain([proof]).collect(),
            format!("{verb}: {} had completed, and {excuse}.", history.cite(proof)),
        ))
    }

    /// A read of any model that some update alone would explain, but for a later one.
    fn outdated_read(&self) -> Option<Story> {
        /// How many updates back the story may begin.
        const RECENT: usize = 64;
        let (bound, read) =
            (self.bound, self.bound.class(self.culprit).filter(|_| self.bound.is_read_only(self.culprit))?);
        let updates = self.those(|op| !bound.is_read_only(op) && self.precedes(op, self.culprit));
        let updates = &updates[updates.len().saturating_sub(RECENT)..];
        let mut machine = bound.machine(self.history.op(self.culprit).key);
        let (initial, fits_initial) = (machine.initial(), machine.allows(machine.initial(), read));
        let mut after = |state, update| {
            let mut next = Vec::new();
            machine.step(state, bound.class(update)?, &mut next);
            next.first().map(|&state| (state, machine.allows(state, read)))
        };
        let sources: Vec<_> = updates
            .iter()
            .rev()
            .filter_map(|&source| Some((Some(source), after(initial, source).filter(|found| found.1)?.0)))
            .collect();
        sources.into_iter().chain(fits_initial.then_some((None, initial))).find_map(|(source, state)| {
            let is_later = |&&update: &&OpId| source.is_none_or(|source| self.precedes(source, update));
            let missed = *updates
                .iter()
                .filter(is_later)
                .rfind(|&&update| after(state, update).is_some_and(|found| !found.1))?;
            let rest = format!(
                "is stale: {} had completed, and no order of the others brings back what it saw.",
                self.history.cite(missed)
            );
            Some((Anomaly::StaleRead, source.into_iter().chain([missed]).collect(), rest))
        })
    }

    fn text_read(&self) -> Option<Story> {
        let history = self.history;
        let text = |value| history.values.as_text(value).unwrap_or_default();
        let seen = text(history.op(self.culprit).output);
        let initial = self.bound.initial(history.op(self.culprit).key).map_or("", text);
        let pieces = self
            .ops
            .iter()
            .filter(|&&op| !self.bound.is_read_only(op))
            .map(|&op| text(history.op(op).input))
            .chain([initial]);
        // Each byte that was read must lie in some piece that was written.
        let is_affordable = seen.len().saturating_mul(self.ops.len()) < 1 << 28;
        let mut is_covered = vec![!is_affordable; seen.len()];
        for (at, piece) in
            pieces.filter(|piece| is_affordable && !piece.is_empty()).flat_map(|piece| seen.match_indices(piece))
        {
            is_covered[at..at + piece.len()].fill(true);
        }
        if is_covered.contains(&false) {
            return Some((
                Anomaly::GarbageRead,
                Vec::new(),
                format!("has text that nobody had written. {DATA_INCONSISTENCY}"),
            ));
        }
        let puts =
            self.those(|op| matches!(self.bound.effect(op), Effect::Overwrites(_)) && !self.precedes(self.culprit, op));
        let bases: Vec<_> = puts.into_iter().filter(|&put| seen.starts_with(text(history.op(put).input))).collect();
        let missed = |&&op: &&OpId| {
            !self.bound.is_read_only(op)
                && self.precedes(op, self.culprit)
                && !seen.contains(text(history.op(op).input))
                && bases.iter().all(|&base| self.precedes(base, op))
        };
        let missed = *self.ops.iter().rfind(missed)?;
        Some((
            Anomaly::StaleRead,
            vec![missed],
            format!(
                "misses {}, which had completed and which no put can have replaced with what it saw.",
                history.cite(missed)
            ),
        ))
    }

    fn removal(&self, element: Value, related: &[OpId]) -> Option<Story> {
        let (bound, history) = (self.bound, self.history);
        if !bound.starts_empty {
            return None;
        }
        let puts = self.those(|op| matches!(bound.role(op), Role::Put(put, _) if put == element));
        let takes = self.those(|op| matches!(bound.role(op), Role::Take(taken, _) if taken == element));
        if puts.iter().all(|&put| self.precedes(self.culprit, put)) {
            return Some(self.unwritten(element, &puts));
        }
        if takes.len() >= puts.len() {
            let other = takes[takes.len() - 1];
            return Some((
                Anomaly::Duplicate,
                vec![puts[0], other],
                format!("took an element that {} took too, once more than it was put in.", history.cite(other)),
            ));
        }
        let ahead = related.iter().find(|&&op| matches!(bound.role(op), Role::Put(other, _) if other != element));
        let blocker = ahead.map_or("another element".into(), |&op| format!("the element of {}", history.cite(op)));
        Some((
            Anomaly::OutOfOrder,
            puts[..1].to_vec(),
            format!("took the element of {} while {blocker} was due to leave first.", history.cite(puts[0])),
        ))
    }

    fn empty_removal(&self, related: &[OpId]) -> Option<Story> {
        let put = related.first().copied().or(self
            .those(|op| matches!(self.bound.role(op), Role::Put(..)) && self.precedes(op, self.culprit))
            .pop())?;
        let rest = format!(
            "found nothing, but {} had completed, and some element was there from then until it returned.",
            self.history.cite(put)
        );
        Some((Anomaly::LostElement, vec![put], rest))
    }

    fn whole_read(&self) -> Option<Story> {
        let (bound, history) = (self.bound, self.history);
        let seen: foldhash::HashSet<_> =
            history.values.as_items(history.op(self.culprit).output).unwrap_or_default().iter().collect();
        let touched: foldhash::HashSet<_> = self
            .ops
            .iter()
            .filter(|&&op| !bound.is_read_only(op))
            .filter_map(|&op| if let Role::About(element) = bound.role(op) { Some(element) } else { None })
            .collect();
        let missed = |&&op: &&OpId| {
            matches!(bound.role(op), Role::Put(element, _) if !seen.contains(&element) && !touched.contains(&element))
                && self.precedes(op, self.culprit)
        };
        let missed = *self.ops.iter().rfind(missed)?;
        Some((
            Anomaly::StaleRead,
            vec![missed],
            format!("lacks the element of {}, which had completed.", history.cite(missed)),
        ))
    }
}
