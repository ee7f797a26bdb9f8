//! Turns a violation among objects into a counterexample with its proof.

use super::dead_end::{self, Effort, Found};
use super::shrink::{Reducer, decide};
use super::{Reduction, excerpt, graph};
use crate::check::engine::object::{first_imbalance, has_distinct_writes, never_emptied};
use crate::check::model::{Effect, Shape};
use crate::check::outcome::{Conclusion, Finding};
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::events;
use crate::kernel::events::write::write_jsonl;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Entry;
use crate::kernel::objects::verify::{Subject, apply, check};
use crate::kernel::objects::{Claim, ObjectProof, ObjectStep};
use crate::kernel::text::window::Window;
use crate::kernel::verdict::{Anomaly, Derivation, Proof, Rejected, Verdict};

/// If a counterexample has more operations than this, look for a shorter one later in the history.
const LONG: usize = 50;
/// A counterexample of up to this many operations is easier to follow than an argument by counting elements.
const SHORT: usize = 25;
/// The limit on shrinking when counting already proves the violation, so that there is something to fall back on.
const ALLOWANCE_BESIDE_COUNT: u64 = 300_000;

pub(super) fn reduce(
    history: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let entry = &workload.specification;
    let Shrunk { mut counterexample, steps, finding: mut shown, is_derived, minimal } =
        match (entry.has_laws(), finding.ops.last()) {
            (false, Some(&blamed)) if level == Level::Linearizable && finding.proof.is_none() => {
                shrink_without_laws(history, workload, finding, blamed, budget)?
            }
            _ => shrink_by_steps(history, workload, level, finding, budget)?,
        };
    counterexample.header.level = Some(level);
    if shown.proof.is_none() {
        counterexample = as_read_from_a_file(&counterexample).unwrap_or(counterexample);
    }
    shown.key = shown.ops.last().and_then(|&culprit| counterexample.op(culprit).key.present());
    // A proof of the counterexample says nothing of the history unless its derivation is proved too.
    shown.proof = prove(&counterexample, workload, level, &shown, budget)?.filter(|_| is_derived).map(Proof::Object);

    let legal_prefix = match finding.ops.last() {
        Some(&culprit) if level == Level::Linearizable => {
            Subject::with(history, entry, level, budget, |subject| legal_prefix(workload, subject, culprit, budget))?
        }
        _ => Vec::new(),
    };
    Ok(Reduction {
        counterexample,
        derivation: Derivation::Object(steps),
        finding: shown,
        arrows: Vec::new(),
        legal_prefix,
        minimal,
    })
}

/// A counterexample that has no proof of its own yet.
struct Shrunk {
    counterexample: History,
    steps: Vec<ObjectStep>,
    finding: Finding,
    /// Whether the proof checker accepts the steps.
    is_derived: bool,
    minimal: bool,
}

/// Shrinks a violation of a user's model, which has no laws in the kernel. The counterexample of `dead_end` is
/// preferred, since it shows the states that were possible. But shrinking by hints may give a more exact anomaly, such
/// as `lost-write`, and copes with more concurrency.
fn shrink_without_laws(
    history: &History,
    workload: &Workload,
    finding: &Finding,
    blamed: OpId,
    budget: &Budget,
) -> Result<Shrunk, Rejected> {
    let by_steps = || shrink_by_steps(history, workload, Level::Linearizable, finding, budget);
    let hinted = if hints_describe_every_update(history, workload) { Some(by_steps()?) } else { None };
    let short_and_proved =
        hinted.as_ref().filter(|shrunk| shrunk.is_derived && shrunk.counterexample.ops.len() <= SHORT);
    let hinted_name = short_and_proved.map(|shrunk| shrunk.finding.anomaly);
    let effort = if hinted_name.is_some() { Effort::Little } else { Effort::Full };
    if let Some(Found { excerpt, counterexample, finding }) = dead_end::find(history, workload, blamed, effort, budget)?
        && hinted_name.is_none_or(|name| name == finding.anomaly || name == Anomaly::NoValidOrder)
    {
        let steps = vec![ObjectStep::Excerpt(Box::new(excerpt))];
        return Ok(Shrunk { counterexample, steps, finding, is_derived: true, minimal: true });
    }
    hinted.map_or_else(by_steps, Ok)
}

fn hints_describe_every_update(history: &History, workload: &Workload) -> bool {
    let Some(Ok(hinted)) = workload.apply(history) else { return false };
    hinted.shape != Shape::Opaque || history.numbered().all(|(id, _)| hinted.effect(id) != Effect::Other)
}

/// Shrinks by the steps that the model's laws allow, or else its hints.
fn shrink_by_steps(
    history: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Shrunk, Rejected> {
    let entry = &workload.specification;
    let believed = if entry.has_laws() { None } else { workload.hints.and_then(|hints| hints.believe(entry)) };
    let (reducer, minimal) = shrink(history, workload, believed.as_ref().unwrap_or(entry), level, finding, budget);
    let Reducer { current, finding: shown, steps, .. } = reducer;
    let counterexample = current.unwrap_or_else(|| history.select(history.ops.iter().copied()));
    if believed.is_none() || excerpt::are_allowed(history, entry, level, &steps, &counterexample) {
        return Ok(Shrunk { counterexample, steps, finding: shown, is_derived: true, minimal });
    }
    let (excerpt, counterexample) = excerpt::prove(history, workload, level, finding, &counterexample, budget)?;
    let is_derived = excerpt.proof.is_some();
    Ok(Shrunk {
        counterexample,
        steps: vec![ObjectStep::Excerpt(Box::new(excerpt))],
        finding: shown,
        is_derived,
        minimal,
    })
}

/// The smallest violation that steps allowed under `entry` lead to, and whether no single step makes it smaller.
fn shrink<'a>(
    history: &'a History,
    workload: &'a Workload,
    entry: &'a Entry,
    level: Level,
    finding: &Finding,
    budget: &'a Budget,
) -> (Reducer<'a>, bool) {
    let mut first = Reducer::new(history, workload, entry, level, finding, budget);
    if let Some(Proof::Object(ObjectProof::Claim(claim))) = &finding.proof {
        let is_isolated = first.attempt(|_, _| Some(ObjectStep::Isolate(claim.clone())));
        return (first, is_isolated);
    }
    let count = count_of_copies(history, workload, level, finding);
    if count.is_some() {
        first.allow_at_most(ALLOWANCE_BESIDE_COUNT);
    }
    let is_minimal = first.shrink();
    if first.history().ops.len() > SHORT
        && let Some(count) = count
        && let Some(counted) = Reducer::new(history, workload, entry, level, &count, budget).isolate_count()
    {
        return (counted, true);
    }
    // The first violation may rest on all that came before it, where a later one stands by itself.
    if level == Level::Linearizable && first.history().ops.len() > LONG {
        let mut later = Reducer::new(history, workload, entry, level, finding, budget);
        later.keep_key();
        if later.trim_start(|history, _| Some(history.ops.len() as OpId)) {
            let is_minimal = later.shrink();
            if later.history().ops.len() < first.history().ops.len() {
                return (later, is_minimal);
            }
        }
    }
    (first, is_minimal)
}

/// A violation on the key of `finding` that counting a container's elements shows.
fn count_of_copies(history: &History, workload: &Workload, level: Level, finding: &Finding) -> Option<Finding> {
    if level != Level::Linearizable || history.ops.len() <= SHORT {
        return None;
    }
    let hinted = workload.apply(history)?.ok().filter(|hinted| hinted.shape.is_container())?;
    first_imbalance(&hinted, hinted.on_key(history.op(*finding.ops.last()?).key))
}

/// The history as it will be after it is written to a bundle and read back, which renumbers its values.
///
/// The proof must be built on that form. A graph lists the outcomes of a step in the order that `step` gives them, and
/// that order can depend on how values are numbered.
fn as_read_from_a_file(history: &History) -> Option<History> {
    let (mut text, budget) = (Vec::new(), Budget::default());
    write_jsonl(history, &mut text).ok()?;
    let mut read = events::maps::read::<true>(&mut Window::open(&mut text.as_slice(), &budget).ok()?).ok()?;
    // Positions are what finds each operation in the original, and a file does not keep them.
    for (op, original) in read.ops.iter_mut().zip(&history.ops) {
        (op.call, op.ret, op.call_line, op.ret_line) =
            (original.call, original.ret, original.call_line, original.ret_line);
    }
    Some(read)
}

/// A proof of the counterexample that the proof checker has accepted; `None` if it would be too large.
fn prove(
    counterexample: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Option<ObjectProof>, Rejected> {
    let proof = match &finding.proof {
        Some(Proof::Object(proof)) => Some(proof.clone()),
        _ => graph::of_finding(counterexample, workload, level, finding, budget)
            .map(ObjectProof::Closure)
            .or_else(|| lost_elements(counterexample, workload, level)),
    };
    let Some(proof) = proof else { return Ok(None) };
    // Use the budget that `verify` has by default, since it must be able to accept this proof too.
    let (entry, budget) = (&workload.specification, Budget::default());
    match Subject::with(counterexample, entry, level, &budget, |subject| check(subject, &proof)) {
        Ok(Verdict::Violation) => Ok(Some(proof)),
        Ok(_) => Err(Rejected::Invalid("the counterexample is consistent".into())),
        Err(Rejected::Unchecked(_)) => Ok(None),
        // A graph covers one process's view. With repeated values, each view may be fine by itself, and only their
        // combination fail.
        Err(_) if level == Level::Causal && repeats_a_write(counterexample, workload) => Ok(None),
        Err(rejected) => Err(rejected),
    }
}

fn repeats_a_write(history: &History, workload: &Workload) -> bool {
    matches!(workload.apply(history), Some(Ok(hinted)) if !has_distinct_writes(&hinted))
}

/// Proves a lost element by counting. A graph would have to try every way in which the pending removals could have
/// taken elements.
fn lost_elements(history: &History, workload: &Workload, level: Level) -> Option<ObjectProof> {
    if level != Level::Linearizable || !workload.specification.has_laws() {
        return None;
    }
    let hinted = workload.apply(history)?.ok()?;
    let (puts, empty) = never_emptied(&hinted, hinted.on_key(history.ops.first()?.key))?;
    Some(ObjectProof::Claim(Claim::Undelivered(puts, empty)))
}

/// A legal order of the culprit's key up to shortly before the culprit returned, if a few tries find one.
fn legal_prefix(workload: &Workload, subject: Subject, culprit: OpId, budget: &Budget) -> Result<Vec<OpId>, Rejected> {
    let (history, end) = (subject.history, subject.history.op(culprit));
    let mut earlier: Vec<_> = history
        .numbered()
        .filter(|(_, op)| op.key == end.key && op.deadline() < end.ret)
        .map(|(id, op)| (op.ret, id))
        .collect();
    earlier.sort_unstable();
    let side = budget.side(10 * earlier.len() as u64 + 20_000);
    for &(_, last) in [1, 4, 64].iter().filter_map(|&back| earlier.get(earlier.len().checked_sub(back)?)) {
        let mut cut = apply(subject, &ObjectStep::CutAfter(last))?;
        let key = cut.op(last).key;
        cut.ops.retain(|op| op.key == key);
        match decide(&cut, workload, subject.level, true, &side).map(|outcome| outcome.conclusion) {
            Some(Conclusion::Consistent(Some(proof))) => {
                let original = |op| history.ops.partition_point(|known| known.call < cut.op(op).call) as OpId;
                return Ok(proof.order().unwrap_or_default().into_iter().map(original).collect());
            }
            Some(Conclusion::Violation(_)) => {}
            _ => break,
        }
    }
    Ok(Vec::new())
}
