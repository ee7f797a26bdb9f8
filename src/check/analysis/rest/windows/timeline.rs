//! Windows of one key at `linearizable`: each begins where the last one has shown what the state must be.
//!
//! A window begins at an operation that leaves one state whatever came before, such as a write, or else with the
//! earlier updates folded into its initial state, as a counter's can be. Those are the kernel's own steps. Where a
//! model allows neither, the windows all begin at the start and grow.
//!
//! These windows have a second job. An update that was set aside is pending, and could excuse a violation much later:
//! a second acquire of a lock, once pending, would explain any release by a client that never held it. A window that
//! begins after the update has no such excuse, so one is begun there.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::super::objects::Objects;
use super::super::search::{Part, Recipe, Search, Taken};
use super::OVERLAP;
use crate::check::explain::quote::original_of;
use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::model::laws::{Facts, Leaves, Needs};
use crate::kernel::objects::ObjectStep;
use crate::kernel::objects::verify::{Subject, apply};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value};
use crate::kernel::verdict::SetAside;

/// At how many operations of a window `ObjectStep::FoldBefore` is tried, to find where the next window begins.
const MOST_FOLDS: usize = 8;
/// How many operations before a window are looked at to name a finding in it.
const LOOK_BACK: usize = 64;
/// A window does not begin within this many operations of an update that was set aside and has the same function.
/// With no limit, once both functions of a lock were set aside, no window could ever begin again.
const EXCUSE_REACH: usize = 16;

struct Timeline<'a> {
    objects: &'a Objects<'a>,
    /// Every operation on the key.
    ops: &'a [OpId],
    /// How many of them have entered a window.
    entered: usize,
    /// Those that the current window holds.
    current: Vec<OpId>,
    /// The operations among those that overlap the one at which a window began. They may have taken effect before it,
    /// so they are treated as pending.
    overlapping: BTreeSet<OpId>,
    /// The updates that timed out before the window began. Any of them may yet take effect, but few ever do.
    timed_out: TimedOut,
    /// The JSON of the state that the window begins in, unless that is the key's initial one.
    initial: Option<String>,
    /// The last operation at which a window began afresh.
    start: Option<OpId>,
}

/// A window with no finding left.
struct Passed {
    window: History,
    /// A legal order of it, if one is known.
    order: Vec<OpId>,
}

#[derive(Default)]
struct TimedOut {
    ops: Vec<OpId>,
    /// The states that they would leave, where the laws say.
    states: HashSet<u32>,
    may_leave_any: bool,
}

impl TimedOut {
    fn add(&mut self, id: OpId, facts: &Facts) {
        match facts.footprint(id).leaves {
            Leaves::Unchanged => return,
            Leaves::Only(state) => _ = self.states.insert(state),
            Leaves::Unknown => self.may_leave_any = true,
        }
        self.ops.push(id);
    }

    /// Whether one of them could give the operation `id` the state that it needs.
    fn may_explain(&self, id: OpId, facts: &Facts) -> bool {
        match facts.footprint(id).needs {
            Needs::Only(state) => self.may_leave_any || self.states.contains(&state),
            _ => !self.ops.is_empty(),
        }
    }
}

pub(super) fn clear(search: &mut Search, objects: &Objects, key: Value, size: usize) {
    // The same windows would pass again, since setting more aside only relaxes them.
    if search.cleared.contains(&(key, size)) {
        return;
    }
    let ops = objects.on_key(key);
    let mut timeline = Timeline {
        objects,
        ops,
        entered: 0,
        current: Vec::new(),
        overlapping: BTreeSet::new(),
        timed_out: TimedOut::default(),
        initial: None,
        start: None,
    };
    let mut growth = size;
    loop {
        let entering = &ops[timeline.entered..ops.len().min(timeline.entered.saturating_add(growth))];
        timeline.entered += entering.len();
        timeline.current.extend(entering.iter().filter(|&&id| search.whole.op(id).status != Status::Failed));

        let Some(Passed { window, order }) = timeline.clear_current(search) else { return };
        growth = if timeline.begin_at_late_effect(search, &window, &order) {
            0
        } else if timeline.begin_after_an_excuse(search, &window) {
            size.saturating_sub(timeline.current.len())
        } else if timeline.entered == ops.len() {
            search.cleared.insert((key, size));
            return;
        } else if timeline.begin_near_the_end(search, &window, size) {
            size - size / OVERLAP
        } else {
            timeline.current.len().max(size)
        };
    }
}

impl Timeline<'_> {
    /// Sets aside the findings of the current window, and returns it once it passes.
    fn clear_current(&self, search: &mut Search) -> Option<Passed> {
        loop {
            search.budget.check_time().ok()?;
            let mut history = self.window(search, &[])?;
            let mut finding = match decide(search, &history)? {
                Ok(order) => return Some(Passed { window: history, order }),
                Err(finding) => finding,
            };
            let culprit = original_of(search.whole, history.op(*finding.ops.last()?));
            if self.timed_out.may_explain(culprit, self.objects.facts()) {
                let fuller = self.window(search, &self.timed_out.ops)?;
                let Err(standing) = decide(search, &fuller)? else {
                    return Some(Passed { window: history, order: Vec::new() });
                };
                (history, finding) = (fuller, standing);
            }
            let window = Part { history, recipe: None };
            let (part, finding) = self.with_context(search, &window.history, &finding).unwrap_or((window, finding));
            let is_set_aside = match search.take(&part, &finding) {
                Taken::SetAside => true,
                Taken::NoChange => false,
                Taken::Unconfirmed => self.confirm(search, &finding),
            };
            if !is_set_aside {
                return None;
            }
        }
    }

    /// The window of the current operations and `earlier` ones. Those that had not returned when the key's next
    /// operation was called are made pending.
    fn window(&self, search: &Search, earlier: &[OpId]) -> Option<History> {
        let end = self.ops.get(self.entered).map_or(Op::NEVER, |&next| search.whole.op(next).call);
        let cut = |&id: &OpId| {
            let op = search.remaining(id);
            if op.ret > end || self.overlapping.contains(&id) { op.reopened() } else { op }
        };
        let mut ids = [earlier, &self.current].concat();
        ids.sort_unstable();
        let mut window = search.whole.select(ids.iter().map(cut));
        if let Some(json) = &self.initial {
            window.header.initial = Some(parse_value(json.as_bytes(), Syntax::Json, &mut window.values).ok()?);
        }
        Some(window)
    }

    /// Names a finding again with what came before the window. A stale read looks like garbage without its write.
    fn with_context(&self, search: &Search, window: &History, finding: &Finding) -> Option<(Part, Finding)> {
        if !finding.anomaly.is_unsourced() {
            return None;
        }
        let whole = search.whole;
        let culprit = original_of(whole, window.op(*finding.ops.last()?));
        let op = whole.op(culprit);
        let mut ids: BTreeSet<OpId> = self.current.iter().copied().collect();
        ids.extend(&self.ops[self.entered.saturating_sub(self.current.len() + LOOK_BACK)..self.entered]);

        let expected = if op.f == Value::CAS { whole.values.as_pair(op.input) } else { None };
        let attempts = self.objects.attempts_to_write(op.key, expected.map_or(op.output, |[old, _]| old));
        let (earlier, later) = attempts.split_at(attempts.partition_point(|&id| id < culprit));
        let may_have_written = |id: &&OpId| whole.op(**id).status != Status::Failed;
        ids.extend(earlier.last());
        ids.extend(earlier.iter().rfind(may_have_written));
        ids.extend(later.iter().find(may_have_written));

        let history = whole.select(ids.iter().map(|&id| search.remaining(id)));
        let finding = search.workload.apply(&history)?.ok()?.blame(search.level, ids.range(..culprit).count() as OpId);
        Some((Part { history, recipe: None }, finding))
    }

    /// Handles a finding with a new signature, which a check of the whole rest might miss because an update that was
    /// set aside explains it. It is accepted if it recurs in a part that the kernel derives, starting where the window
    /// does.
    fn confirm(&self, search: &mut Search, finding: &Finding) -> bool {
        let Some(start) = self.start else { return false };
        let results: BTreeSet<OpId> =
            search.aside.results.iter().copied().filter(|&id| !has_lapsed(search, id, start)).collect();
        let is_on_key = |id: &OpId| self.ops.binary_search(id).is_ok();
        if !search.aside.results.difference(&results).any(is_on_key) {
            return false;
        }
        let place = self.ops.partition_point(|&id| id < start) as OpId;
        let steps = vec![ObjectStep::KeepKey(start), ObjectStep::StartAt(place)];
        let Ok(part) = search.part(Recipe { aside: SetAside { results, ..SetAside::default() }, steps }) else {
            return false;
        };
        match search.conclude(&part.history, u64::MAX).findings().first() {
            Some(found) if found.signature == finding.signature => search.take(&part, found) == Taken::SetAside,
            _ => false,
        }
    }

    /// Begins the next window at the first point where an update that was set aside has lapsed, so that it can explain
    /// no later operation. Returns false if there is no such point.
    fn begin_after_an_excuse(&mut self, search: &Search, window: &History) -> bool {
        let excuses = self.current.iter().filter_map(|&id| Some((search.excuses_until.get(&id)?, id)));
        let Some((_, first_to_lapse)) = excuses.min() else { return false };
        let places = (0..self.current.len()).filter(|&place| has_lapsed(search, first_to_lapse, self.current[place]));
        self.begin_at_any(search, window, places.collect(), 0)
    }

    /// Begins the next window where `order` has an update take effect after it had returned.
    ///
    /// An update that overlaps the start of a window is pending in it. A release would then excuse a double acquire
    /// anywhere in that window, but not in one that begins at the first of the two acquires.
    fn begin_at_late_effect(&mut self, search: &Search, window: &History, order: &[OpId]) -> bool {
        let mut latest_called: Option<OpId> = None;
        for &place in order {
            let (id, op) = (self.current[place as usize], window.op(place));
            if op.is_ok() {
                latest_called = latest_called.max(Some(place));
            } else if let Some(latest) = latest_called
                && self.overlapping.contains(&id)
                && search.remaining(id).deadline() < window.op(latest).call
            {
                return self.begin_at_any(search, window, vec![latest as usize], 0);
            }
        }
        false
    }

    /// Begins the next window so that it shares a few operations with this one.
    fn begin_near_the_end(&mut self, search: &Search, window: &History, size: usize) -> bool {
        let latest = self.current.len().saturating_sub(size / OVERLAP);
        self.begin_at_any(search, window, (latest / 2 + 1..latest).rev().collect(), MOST_FOLDS)
    }

    /// Begins the next window at the first of `places` whose operation determines the state, such as a write. Failing
    /// that, tries to fold the earlier updates into the initial state, at the first `folds` places.
    fn begin_at_any(&mut self, search: &Search, window: &History, places: Vec<usize>, folds: usize) -> bool {
        // An operation may have passed only because another call of its function was set aside. The state that it
        // implies could then be false, so do not begin there.
        let is_suspect = |place: usize| {
            let function = |id: OpId| search.whole.op(id).f;
            let mut nearby = self.current.iter().skip(place.saturating_sub(EXCUSE_REACH)).take(2 * EXCUSE_REACH);
            nearby.any(|&id| search.excuses_until.contains_key(&id) && function(id) == function(self.current[place]))
        };
        let found = Subject::with(window, self.objects.entry, search.level, search.budget, |subject| {
            let Some(parsed) = subject.parsed else { return Ok(None) };
            let ok_places = places.iter().map(|&place| place as OpId).filter(|&id| window.op(id).is_ok());
            let settles = |&id: &OpId| {
                parsed.facts().footprint(id).needs == Needs::Nothing
                    || (parsed.has_start(id) && !is_suspect(id as usize))
            };
            let starts = ok_places.clone().filter(settles).map(ObjectStep::StartAt);
            let mut steps = starts.chain(ok_places.take(folds).map(ObjectStep::FoldBefore));
            Ok(steps.find_map(|step| Some((apply(subject, &step).ok()?, step))))
        });
        let Ok(Some((left, step))) = found else { return false };

        let start = if let ObjectStep::StartAt(place) = step { Some(self.current[place as usize]) } else { None };
        self.initial = left.header.initial.map(|initial| left.values.print(initial, Syntax::Json).to_string());
        self.current = left.ops.iter().map(|op| original_of(search.whole, op)).collect();
        if let Some(start) = start {
            self.start = Some(start);
            let Op { call, ret, .. } = *search.whole.op(start);
            let is_over = |id: OpId| search.remaining(id).deadline() < call || has_lapsed(search, id, start);
            self.current.retain(|&id| !is_over(id));
            let has_timed_out = |id: &mut OpId| *id < start && search.whole.op(*id).status == Status::Pending;
            for id in self.current.extract_if(.., has_timed_out) {
                self.timed_out.add(id, self.objects.facts());
            }
            let overlaps = |id: &OpId| *id != start && search.whole.op(*id).call < ret;
            self.overlapping = self.current.iter().copied().filter(overlaps).collect();
        }
        true
    }
}

/// A legal order of the window, or else its first finding. `None` means that it was not decided.
fn decide(search: &Search, window: &History) -> Option<Result<Vec<OpId>, Finding>> {
    match search.conclude_window(window) {
        Conclusion::Consistent(proof) => Some(Ok(proof.and_then(|proof| proof.order()).unwrap_or_default())),
        Conclusion::Violation(findings) => findings.into_iter().next().map(Err),
        Conclusion::Unknown(_) | Conclusion::Error(_) => None,
    }
}

/// Whether `id` is an update that was set aside, and that a window which begins at `start` leaves out.
///
/// In the whole history it had returned by then, so the window is still consistent if that history is.
fn has_lapsed(search: &Search, id: OpId, start: OpId) -> bool {
    search.excuses_until.get(&id).is_some_and(|&until| until <= start)
        && search.whole.op(id).ret < search.whole.op(start).call
}
