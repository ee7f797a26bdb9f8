//! Each level by its definition: try every outcome of the pending transactions and every order of commits.

use histsweep::internals::kernel::history::{Level, Status};

use crate::random::{Action, Sample, Transaction};

/// Whether a read of a key, after these writes of its own to it, may return this state.
type ReadRule<'a> = dyn Fn(usize, &[i64], &[i64]) -> bool + 'a;

pub fn holds(sample: &Sample, level: Level) -> bool {
    if level == Level::ReadUncommitted && !reads_were_written(sample) {
        return false;
    }
    let may_commit = |it: &&Transaction| {
        it.status == Status::Ok || (it.status == Status::Pending && level != Level::ReadUncommitted)
    };
    extend(sample, level, &mut Vec::new(), &mut Vec::new(), sample.transactions.iter().filter(may_commit).collect())
}

/// Whether `order` can be completed from `rest`. `views` holds, as a bit mask, whom each in `order` sees.
fn extend<'a>(
    sample: &Sample,
    level: Level,
    order: &mut Vec<&'a Transaction>,
    views: &mut Vec<u32>,
    rest: Vec<&'a Transaction>,
) -> bool {
    if rest.iter().all(|it| it.status == Status::Pending) && keeps_version_orders(sample, level, order) {
        return true;
    }
    (0..rest.len()).any(|index| {
        let mut rest = rest.clone();
        let next = rest.remove(index);
        if rest.iter().any(|other| must_precede(level, other, next)) {
            return false;
        }
        let mut allowed = (0..1 << order.len()).filter(|&view| may_see(sample, level, order, views, next, view));
        let allowed: Vec<u32> =
            if level == Level::Causal { allowed.collect() } else { allowed.next().into_iter().collect() };
        allowed.into_iter().any(|view| {
            order.push(next);
            views.push(view);
            let found = extend(sample, level, order, views, rest.clone());
            order.pop();
            views.pop();
            found
        })
    })
}

fn must_precede(level: Level, first: &Transaction, second: &Transaction) -> bool {
    use Level::*;
    let completes_first = first.status == Status::Ok && first.ret < second.call;
    match level {
        StrictSerializable | StrongSnapshotIsolation => completes_first,
        StrongSessionSerializable | StrongSessionSnapshotIsolation | Causal => {
            completes_first && first.process == second.process
        }
        _ => false,
    }
}

/// Whether `next` may commit after `order`, having seen those of them in `view`.
fn may_see(
    sample: &Sample,
    level: Level,
    order: &[&Transaction],
    views: &[u32],
    next: &Transaction,
    view: u32,
) -> bool {
    use Level::*;
    let all = (1 << order.len()) - 1;
    let sees_all =
        |needed: &dyn Fn(&Transaction) -> bool| (0..order.len()).all(|it| view >> it & 1 == 1 || !needed(order[it]));
    let conflicts =
        |other: &Transaction| (0..sample.keys).any(|key| other.writes(key).count() * next.writes(key).count() > 0);
    let state = |key: usize, view: u32, own: &[i64]| {
        let seen = (0..order.len()).filter(|it| view >> it & 1 == 1).flat_map(|it| order[it].writes(key));
        let state: Vec<i64> = sample.initial.iter().copied().chain(seen).chain(own.iter().copied()).collect();
        if sample.lists { state } else { state.last().copied().into_iter().collect() }
    };
    let reads = |is_legal: &ReadRule<'_>| {
        let mut own = vec![Vec::new(); sample.keys];
        next.actions.iter().all(|action| match action {
            Action::Read(key, seen) => next.status != Status::Ok || is_legal(*key, &own[*key], seen),
            Action::Write(key, value) => {
                own[*key].push(*value);
                true
            }
        })
    };
    let from_view = |key, own: &[i64], seen: &[i64]| state(key, view, own) == seen;
    let from_latest =
        |key, own: &[i64], seen: &[i64]| (0..=own.len()).any(|some| state(key, all, &own[..some]) == seen);
    let from_any_commit = |key, own: &[i64], seen: &[i64]| {
        from_latest(key, own, seen) || (0..order.len()).any(|length| state(key, (1 << length) - 1, &[]) == seen)
    };
    let is_transitive = || (0..order.len()).all(|it| view >> it & 1 == 0 || views[it] & !view == 0);
    sees_all(&|other| must_precede(level, other, next))
        && match level {
            ReadUncommitted => true,
            ReadCommitted => reads(&from_any_commit),
            ReadAtomic => reads(&from_view) && reads(&from_any_commit),
            Causal => is_transitive() && reads(&from_view) && reads(&from_any_commit),
            RepeatableRead => reads(&from_latest),
            SnapshotIsolation | StrongSessionSnapshotIsolation | StrongSnapshotIsolation => {
                (view + 1).is_power_of_two() && sees_all(&conflicts) && reads(&from_view)
            }
            _ => view == all && reads(&from_view),
        }
}

fn ok_reads(sample: &Sample, key: usize) -> impl Iterator<Item = &Vec<i64>> {
    let actions = sample.transactions.iter().filter(|it| it.status == Status::Ok).flat_map(|it| &it.actions);
    actions.filter_map(move |action| match action {
        Action::Read(read, seen) if *read == key => Some(seen),
        _ => None,
    })
}

fn reads_were_written(sample: &Sample) -> bool {
    (0..sample.keys).all(|key| {
        let written: Vec<i64> =
            sample.transactions.iter().flat_map(|it| it.writes(key)).chain(sample.initial.clone()).collect();
        let count = |list: &[i64], value| list.iter().filter(|&&other| other == value).count();
        ok_reads(sample, key).all(|seen| {
            let may_be_empty = sample.lists || sample.initial.is_empty();
            (may_be_empty || !seen.is_empty()) && seen.iter().all(|&value| count(seen, value) <= count(&written, value))
        })
    })
}

fn keeps_version_orders(sample: &Sample, level: Level, order: &[&Transaction]) -> bool {
    let installed = order.iter().filter(|it| it.status == Status::Ok).filter_map(|it| it.writes(0).last());
    let keeps_asserted = sample.asserted.as_ref().is_none_or(|asserted| installed.eq(asserted.iter().copied()));
    keeps_asserted
        && (level != Level::ReadUncommitted
            || !sample.lists
            || (0..sample.keys).all(|key| keeps_dirty_list(sample, order, key)))
}

/// If the reads agree on the committed appends, those must be in commit order, and the unseen ones after them.
fn keeps_dirty_list(sample: &Sample, order: &[&Transaction], key: usize) -> bool {
    let writer = |value: &i64| order.iter().position(|it| it.writes(key).any(|written| written == *value));
    let committed = |seen: &Vec<i64>| {
        Some(seen.strip_prefix(&sample.initial[..])?.iter().copied().filter(|it| writer(it).is_some()).collect())
    };
    let Some(lists) = ok_reads(sample, key).map(committed).collect::<Option<Vec<Vec<i64>>>>() else { return true };
    let longest = lists.iter().max_by_key(|list| list.len()).cloned().unwrap_or_default();
    let unseen = order.iter().flat_map(|it| it.writes(key)).filter(|value| !longest.contains(value));
    !lists.iter().all(|list| longest.starts_with(list))
        || longest.iter().copied().chain(unseen).map(|it| writer(&it)).is_sorted()
}
