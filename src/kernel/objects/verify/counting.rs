//! Checks claims that refute `linearizable` or `sequential` by counting, where a graph of states would be too large.
//!
//! Each is an argument about the built-in counter, containers or versioned register, and holds of no other specification.

use foldhash::HashSet;

use super::Subject;
use super::stock::Stock;
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::model::laws::Facts;
use crate::kernel::model::{Call, Role, Specification};
use crate::kernel::objects::Claim;
use crate::kernel::objects::counter::Counter;
use crate::kernel::objects::versioned::VersionedRegister;
use crate::kernel::rules::counter::{Add, Tally, Totals};
use crate::kernel::rules::{Grounds, Key};
use crate::kernel::value::{Syntax, Value};

/// `None` if `claim` is false. Otherwise the further operations and start that a counterexample needs to show it. The
/// claim must name ok operations of `key`.
pub(super) fn check(subject: Subject, key: &Key, claim: &Claim) -> Option<Grounds> {
    let (parsed, op) = (subject.parsed?, |id| key.history.op(id));
    let tally = || subject.entry.specification::<Counter>().and_then(|_| Tally::of(key).ok());
    match (subject.level, claim) {
        (_, &Claim::Malformed(id)) => parsed.is_impossible(id).then(Grounds::default),
        (Level::Linearizable, &Claim::OutOfBounds(read)) => out_of_bounds(&tally()?, op(read)),
        (Level::Linearizable, &Claim::CountFell(earlier, read)) => count_fell(key, &tally()?, op(earlier), op(read)),
        (Level::Linearizable, Claim::Undelivered(puts, empty)) => never_emptied(key, parsed.facts(), puts, *empty),
        (Level::Linearizable, &Claim::Unbalanced(culprit)) => {
            let imbalance = Stock::of(key.history, key.ops, parsed.facts())?.imbalance(culprit)?;
            Some(Grounds::of_ops(imbalance.remainder()))
        }
        (Level::Sequential, &Claim::OutOfBounds(read)) => count_fell_in_session(key, &tally()?, None, op(read)),
        (Level::Sequential, &Claim::CountFell(earlier, read)) => {
            count_fell_in_session(key, &tally()?, Some(op(earlier)), op(read))
        }
        (Level::Linearizable | Level::Sequential, &Claim::VersionsClash(first, second)) if first != second => {
            versions_clash(subject, op(first), op(second))
        }
        _ => None,
    }
}

/// See [`VersionedOp::clash`](crate::kernel::objects::versioned::VersionedOp::clash).
fn versions_clash(subject: Subject, first: &Op, second: &Op) -> Option<Grounds> {
    let (history, register) = (subject.history, subject.entry.specification::<VersionedRegister>()?);
    let parse = |op| register.parse(&Call::of(history, op)).ok();
    let comes_first = first.ret < second.call && subject.lane(first) == subject.lane(second);
    let earlier = parse(first)?;
    earlier.clash(&parse(second)?, comes_first)?;
    let found = history.values.print(earlier.found.unwrap_or(Value::NIL), Syntax::Json);
    Some(Grounds { start: Some(format!("[{},{found}]", earlier.version_found()?)), ..Grounds::default() })
}

/// In an order that keeps real time, a read follows the adds that returned before it and precedes those called after it.
fn out_of_bounds(tally: &Tally, read: &Op) -> Option<Grounds> {
    let count = tally.count(read)?;
    (!tally.range(read).contains(count)).then(|| tally.grounds(read, count))
}

/// Whether every count that `adds` can make from `start` fits 64 bits, so that adding never lowers it.
fn cannot_wrap<'a>(start: i64, adds: impl Iterator<Item = &'a Add>) -> bool {
    let totals = adds.fold(Totals::default(), |totals, add| totals.and(add.amount));
    [totals.up, totals.down].iter().all(|total| i64::try_from(i128::from(start) + total).is_ok())
}

/// If no add that may come between two reads subtracts, the count rises from the first to the second by at least the
/// adds that surely come between: those that were called after the first returned, and returned before the second was
/// called.
///
/// So `read → 5; add 2; read → 6` is a violation.
fn count_fell(key: &Key, tally: &Tally, earlier: &Op, read: &Op) -> Option<Grounds> {
    let (start, mut between): (_, Vec<Add>) =
        (tally.settled_before(earlier.call), tally.unsure(earlier.call, read).collect());
    let (first, second) = (tally.count(earlier)?, tally.count(read)?);
    let only_grows = between.iter().all(|add| add.amount >= 0) && cannot_wrap(start, between.iter());
    if earlier.ret >= read.call || !only_grows {
        return None;
    } else if first > second {
        return Some(Grounds { start: Some(start.to_string()), ..Grounds::of_ops(between.iter().map(|add| add.id)) });
    }
    between.retain(|add| earlier.ret < key.history.op(add.id).call && key.history.op(add.id).deadline() < read.call);
    let least = i128::from(first) + between.iter().map(|add| i128::from(add.amount)).sum::<i128>();
    let holds = i128::from(second) < least;
    holds.then(|| Grounds { start: Some(first.to_string()), ..Grounds::of_ops(between.iter().map(|add| add.id)) })
}

/// In an order that keeps each process's own, a read sees at least what its process saw `earlier`, or else the initial
/// count, plus that process's adds since, plus every add that subtracts and may come between.
fn count_fell_in_session(key: &Key, tally: &Tally, earlier: Option<&Op>, read: &Op) -> Option<Grounds> {
    let (start, since) = match earlier {
        Some(earlier) if earlier.process == read.process && earlier.ret < read.call => {
            (tally.count(earlier)?, Some(earlier.ret))
        }
        Some(_) => return None,
        None => (tally.initial, None),
    };
    let counts = |add: &&Add| {
        let op = key.history.op(add.id);
        let is_own = op.process == read.process;
        let surely_between = is_own && op.deadline() < read.call && Some(op.call) > since;
        let surely_outside = is_own && (op.call > read.ret || Some(op.deadline()) < since);
        surely_between || (add.amount < 0 && !surely_outside)
    };
    let counted = tally.adds.iter().filter(counts);
    let least = i128::from(start) + counted.clone().map(|add| i128::from(add.amount)).sum::<i128>();
    let holds = i128::from(tally.count(read)?) < least && cannot_wrap(start, tally.adds.iter());
    holds.then(|| Grounds { start: Some(start.to_string()), ..Grounds::of_ops(counted.map(|add| add.id)) })
}

/// `empty` found the container empty. It cannot have been, if more copies of the elements of `puts` were surely in
/// before `empty` was called than can have left by its return. Each pending removal can have taken one.
///
/// So two enqueues, one pending dequeue and then `dequeue → nil` are a violation.
fn never_emptied(key: &Key, facts: &Facts, puts: &[OpId], empty: OpId) -> Option<Grounds> {
    if !facts.shape.is_container() || facts.role(empty) != Role::TakeNothing {
        return None;
    }
    let elements: HashSet<_> = puts.iter().filter_map(|&put| facts.element(put)).collect();
    let (empty, mut stock, mut counted) = (key.history.op(empty), 0, Vec::new());
    for (id, op) in key.all().filter(|(_, op)| op.call < empty.ret) {
        stock += match facts.role(id) {
            Role::Put(element, _) if elements.contains(&element) && op.deadline() < empty.call => 1,
            Role::Take(element, _) if elements.contains(&element) => -1,
            Role::TakeAnything => -1,
            Role::Put(..) | Role::Take(..) => continue,
            _ if facts.only_reads(id) => continue,
            _ => return None,
        };
        counted.push(id);
    }
    (stock > 0).then(|| Grounds::of_ops(counted))
}
