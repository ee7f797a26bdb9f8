//! Violations of sequential consistency that need no search, however deep in the history they lie.

use foldhash::HashMap;

use super::Session;
use crate::history::OpId;
use crate::model::{Bound, Effect, Shape, assigned, needed};
use crate::object::elements;

/// An operation that no order can place. `all` is every operation, in order of calls.
pub(super) fn culprit(bound: &Bound, sessions: &[Session], all: &[OpId]) -> Option<OpId> {
    let impossible = || all.iter().copied().find(|&op| bound.is_impossible(op));
    impossible().or_else(|| match bound.shape {
        _ if bound.counts => count_fell(bound, sessions, all),
        Shape::Opaque | Shape::Text => out_of_reach(bound, sessions, all),
        _ => elements::taken_too_often(bound, all),
    })
}

/// An operation that needs a state which its own process has seen left behind, and which only that process,
/// earlier, can have brought about.
fn out_of_reach(bound: &Bound, sessions: &[Session], all: &[OpId]) -> Option<OpId> {
    let history = bound.history;
    let mut sources = HashMap::<_, Vec<OpId>>::default();
    for &op in all.iter().filter(|&&op| !bound.is_read_only(op)) {
        sources.entry((history.op(op).key, assigned(bound.effect(op))?)).or_default().push(op);
    }
    for session in sessions {
        let mut last = HashMap::default();
        for &id in session.ops.iter().filter(|&&op| history.op(op).is_ok()) {
            let (op, effect) = (history.op(id), bound.effect(id));
            let Some(state) = needed(effect) else {
                last.extend(assigned(effect).map(|state| (op.key, (id, state))));
                continue;
            };
            let sources = sources.get(&(op.key, state)).map_or(&[][..], Vec::as_slice);
            let hopeless = match last.insert(op.key, (id, assigned(effect).unwrap_or(state))) {
                Some((earlier, seen)) => {
                    seen != state
                        && sources.iter().all(|&source| {
                            history.op(source).process == op.process
                                && history.op(source).is_ok()
                                && !(earlier..id).contains(&source)
                        })
                }
                None => sources.is_empty() && bound.machine(op.key).initial() != state,
            };
            if hopeless {
                return Some(id);
            }
        }
    }
    None
}

/// A read that is less than what its process last read plus its own adds since, though all other adds cannot
/// subtract that much.
fn count_fell(bound: &Bound, sessions: &[Session], all: &[OpId]) -> Option<OpId> {
    let amounts =
        all.iter().filter_map(|&op| if let Effect::Adds(amount) = bound.effect(op) { Some(amount) } else { None });
    let (up, down) = amounts
        .fold((0i128, 0i128), |(up, down), amount| (up + i128::from(amount.max(0)), down + i128::from(amount.min(0))));
    for session in sessions {
        let mut floors = HashMap::default();
        for &id in session.ops.iter().filter(|&&op| bound.history.op(op).is_ok()) {
            let key = bound.history.op(id).key;
            let floor = floors.entry(key).or_insert_with(|| i128::from(bound.machine(key).initial() as i64));
            // The count wraps at 64 bits, and these sums do not.
            i64::try_from(*floor + up).and(i64::try_from(*floor + down)).ok()?;
            match bound.effect(id) {
                Effect::Adds(amount) => *floor += i128::from(amount.max(0)),
                Effect::Sees(count) if i128::from(count as i64) < *floor + down => return Some(id),
                Effect::Sees(count) => *floor = (count as i64).into(),
                _ => {}
            }
        }
    }
    None
}
