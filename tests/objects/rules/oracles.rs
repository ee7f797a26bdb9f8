//! Each rule as its definition reads, with no thought for speed.

use std::collections::BTreeSet;

use fastrand::Rng;
use histsweep::{Level, Verdict};
use serde_json::{Value as Json, json};

use super::{End, NEVER, Op, Subject};

const NO_INITIAL: &[&str] = &["null"];

fn verdict(is_broken: bool, is_observed: bool) -> Verdict {
    match (is_broken, is_observed) {
        (true, _) => Verdict::Violation,
        (false, true) => Verdict::Consistent,
        (false, false) => Verdict::Unknown,
    }
}

fn calling<'a>(ops: &'a [Op], f: &str) -> Vec<&'a Op> {
    ops.iter().filter(|op| op.f == f).collect()
}

fn completed<'a>(ops: &'a [Op], f: &str) -> Vec<&'a Op> {
    ops.iter().filter(|op| op.f == f && op.ok()).collect()
}

fn items(list: &Json) -> Vec<Json> {
    list.as_array().cloned().unwrap_or_default()
}

fn update(f: &'static str, value: impl Into<Json>) -> super::Draft {
    let value = value.into();
    (f, value.clone(), value)
}

/// Most of the numbers below `end`.
fn most(rng: &mut Rng, end: usize) -> Vec<usize> {
    (0..end).filter(|_| rng.u8(..4) > 0).collect()
}

fn follows_all(read: &Op, updates: &[&Op]) -> bool {
    updates.iter().all(|op| op.end == End::Fail || read.call > if op.ret == NEVER { op.call } else { op.ret })
}

/// Those that are marked, or else each process's last read if it follows every update.
fn final_reads(ops: &[Op]) -> Vec<&Op> {
    let reads = completed(ops, "read");
    if ops.iter().any(|op| op.is_final) {
        return reads.into_iter().filter(|read| read.is_final).collect();
    }
    let updates: Vec<_> = ops.iter().filter(|op| op.f != "read").collect();
    let is_last = |read: &Op| !reads.iter().any(|other| other.process == read.process && other.call > read.call);
    reads.iter().copied().filter(|read| is_last(read) && follows_all(read, &updates)).collect()
}

#[test]
fn set() {
    let draw = |rng: &mut Rng, nth| match rng.u8(..12) {
        _ if nth < 2 => update("add", nth),
        0 => update("add", rng.u8(..3)),
        1 => ("read", Json::Null, json!([0, 1, rng.u8(..3)])),
        _ => ("read", Json::Null, most(rng, 2).into()),
    };
    let oracle = |ops: &[Op], initial: &Json| {
        let (adds, reads, initial) = (calling(ops, "add"), completed(ops, "read"), items(initial));
        let is_wrong = |read: &&Op| {
            items(&read.output).iter().any(|item| {
                let is_twice = items(&read.output).iter().filter(|other| *other == item).count() > 1;
                let is_added = adds.iter().any(|add| add.input == *item && add.may_precede(read));
                !initial.contains(item) && (is_twice || !is_added)
            })
        };
        let lacks = |read: &&Op| {
            let added = adds.iter().filter(|add| add.precedes(read)).map(|add| add.input.clone());
            let seen = reads.iter().filter(|other| other.precedes(read)).flat_map(|other| items(&other.output));
            added.chain(seen).chain(initial.clone()).any(|item| !items(&read.output).contains(&item))
        };
        let is_closing = |read: &&Op| match ops.iter().any(|op| op.is_final) {
            true => read.is_final,
            false => follows_all(read, &adds) && !reads.iter().any(|other| read.precedes(other)),
        };
        let mut closing: Vec<&Op> = reads.iter().copied().filter(is_closing).collect();
        let mut is_observed = !closing.is_empty();
        if !is_observed && !ops.iter().any(|op| op.is_final) {
            closing.extend(reads.last());
            is_observed = reads.last().is_some_and(|last| !items(&last.output).is_empty());
        }
        verdict(reads.iter().any(is_wrong) || closing.iter().any(lacks), is_observed)
    };
    Subject { model: "g-set", level: Level::Eventual, initials: &["null", "null", "[1]"], draw, oracle }
        .agrees("lost-element garbage-read aborted-read duplicate");
}

#[test]
fn queue() {
    let draw = |rng: &mut Rng, nth| match rng.u8(..6) {
        _ if nth < 2 => update("enqueue", nth),
        0 => update("enqueue", rng.u8(..2)),
        1 => ("dequeue", Json::Null, Json::Null),
        2 | 3 => ("dequeue", Json::Null, rng.u8(..2).into()),
        _ => ("drain", Json::Null, most(rng, 2).into()),
    };
    let oracle = |ops: &[Op], initial: &Json| {
        let given = |op: &Op| if op.output.is_number() { vec![op.output.clone()] } else { items(&op.output) };
        let takes: Vec<_> = ops.iter().filter(|op| op.f != "enqueue" && op.ok()).collect();
        let was_put = |item: &Json, take: &Op| {
            items(initial).contains(item)
                || calling(ops, "enqueue").iter().any(|put| put.input == *item && put.may_precede(take))
        };
        if takes.iter().any(|take| given(take).iter().any(|item| !was_put(item, take))) {
            return Verdict::Violation;
        }
        let puts = completed(ops, "enqueue");
        let drains =
            |take: &&Op| (take.f == "drain" || take.output.is_null()) && puts.iter().all(|put| put.precedes(take));
        let mut owed: Vec<Json> = puts.iter().map(|put| put.input.clone()).chain(items(initial)).collect();
        for item in takes.iter().flat_map(|take| given(take)) {
            if let Some(index) = owed.iter().position(|other| *other == item) {
                owed.remove(index);
            }
        }
        let pending = |f| calling(ops, f).iter().filter(|op| op.end == End::Info).count();
        let is_short = owed.len() > pending("dequeue") + pending("drain");
        let is_judged = takes.iter().any(drains) && !(is_short && pending("drain") > 0);
        verdict(is_judged && is_short, is_judged)
    };
    Subject { model: "queue", level: Level::Eventual, initials: &["null", "null", "[1]"], draw, oracle }
        .agrees("lost-element garbage-read aborted-read");
}

#[test]
fn register() {
    let draw = |rng: &mut Rng, nth| match rng.u8(..8) {
        _ if nth < 2 => update("write", nth),
        0 => update("cas", json!([rng.u8(..2), rng.u8(..3)])),
        1 => ("read", Json::Null, Json::Null),
        _ => ("read", Json::Null, rng.u8(..2).into()),
    };
    let oracle = |ops: &[Op], initial: &Json| {
        let writing = |value: &Json| -> Vec<&Op> {
            ops.iter()
                .filter(|op| (op.f == "write" && op.input == *value) || (op.f == "cas" && op.input[1] == *value))
                .collect()
        };
        let sources = |op: &Op, value: &Json| {
            writing(value).into_iter().filter(|write| write.may_precede(op)).collect::<Vec<_>>()
        };
        let saw_a_failure = ops.iter().filter(|op| op.ok() && op.f != "write").any(|op| {
            let value = if op.f == "cas" { &op.input[0] } else { &op.output };
            value != initial && sources(op, value).is_empty() && writing(value).iter().any(|write| write.call < op.ret)
        });
        let finals = final_reads(ops);
        let is_unwritten = |read: &&Op| {
            let is_overwritten = ops.iter().any(|op| op.f != "read" && op.precedes(read));
            sources(read, &read.output).is_empty() && (read.output != *initial || is_overwritten)
        };
        let is_settled = |read: &&&Op| sources(read, &read.output).iter().all(|write| write.precedes(finals[0]));
        let settled: BTreeSet<String> = finals.iter().filter(is_settled).map(|read| read.output.to_string()).collect();
        verdict(saw_a_failure || finals.iter().any(is_unwritten) || settled.len() > 1, !finals.is_empty())
    };
    Subject { model: "cas-register", level: Level::Eventual, initials: &["null", "1"], draw, oracle }
        .agrees("lost-write garbage-read aborted-read divergence");
}

fn draw_count(rng: &mut Rng, nth: usize) -> super::Draft {
    const AMOUNTS: [i64; 10] = [1, 1, 1, 2, 2, 3, -1, -2, i64::MAX, i64::MIN];
    let mut amount = || AMOUNTS[rng.usize(..AMOUNTS.len())];
    let (first, second) = (amount(), amount());
    match rng.u8(..5) {
        choice if choice == 0 || nth < 2 => update("add", first),
        1 => ("read", Json::Null, first.into()),
        _ => ("read", Json::Null, first.wrapping_add(second).into()),
    }
}

/// Every sum of `start`, all of the `sure` adds and any of the others, without wrapping.
fn sums(start: &Json, adds: &[&Op], sure: impl Fn(&Op) -> bool) -> BTreeSet<i128> {
    let mut sums = BTreeSet::from([i128::from(start.as_i64().unwrap_or(0))]);
    for add in adds {
        let with: BTreeSet<_> = sums.iter().map(|sum| sum + i128::from(add.input.as_i64().unwrap())).collect();
        sums = if sure(add) { with } else { &sums | &with };
    }
    sums
}

/// The numbers that a read's 64 bits can stand for.
fn unwrapped(read: &Op) -> impl Iterator<Item = i128> {
    (-6..=6).map(|laps: i128| i128::from(read.output.as_i64().unwrap()) + (laps << 64))
}

fn lies_among(read: &Op, sums: &BTreeSet<i128>) -> bool {
    unwrapped(read).any(|count| sums.first() <= Some(&count) && Some(&count) <= sums.last())
}

fn possible_adds<'a>(ops: &'a [Op], read: &Op) -> Vec<&'a Op> {
    calling(ops, "add").into_iter().filter(|add| add.may_precede(read)).collect()
}

const COUNTS: &[&str] = &["null", "null", "1", "9223372036854775807"];

#[test]
fn bounded_counter() {
    let oracle = |ops: &[Op], initial: &Json| {
        let is_within =
            |read: &&Op| lies_among(read, &sums(initial, &possible_adds(ops, read), |add| add.precedes(read)));
        verdict(!completed(ops, "read").iter().all(is_within), true)
    };
    Subject { model: "counter", level: Level::Bounded, initials: COUNTS, draw: draw_count, oracle }
        .agrees("stale-read overcount");
}

#[test]
fn eventual_counter() {
    let oracle = |ops: &[Op], initial: &Json| {
        let is_a_sum = |read: &&Op| {
            let sums = sums(initial, &possible_adds(ops, read), |add| add.precedes(read));
            unwrapped(read).any(|count| sums.contains(&count))
        };
        let needs_a_failure = |read: &&Op| {
            let begun: Vec<_> = calling(ops, "add").into_iter().filter(|add| add.call < read.ret).collect();
            !lies_among(read, &sums(initial, &possible_adds(ops, read), |_| false))
                && lies_among(read, &sums(initial, &begun, |_| false))
        };
        let finals = final_reads(ops);
        verdict(!finals.iter().all(is_a_sum) || completed(ops, "read").iter().any(needs_a_failure), !finals.is_empty())
    };
    Subject { model: "counter", level: Level::Eventual, initials: COUNTS, draw: draw_count, oracle }
        .agrees("lost-write overcount impossible-count aborted-read");
}

#[test]
fn bank() {
    let draw = |rng: &mut Rng, _| {
        let reads = [json!({"0": 1, "1": 1}), json!({"0": 2}), json!({"0": 2, "1": 0}), json!({"0": 1, "2": 1})];
        let odd = [json!({"0": 3, "1": -1}), json!({"0": 1}), json!({"0": null})];
        match rng.u8(..12) {
            0..5 => update("transfer", json!({"from": 0, "to": rng.u8(1..3), "amount": 1})),
            5 => ("read", Json::Null, rng.choice(odd).unwrap()),
            _ => ("read", Json::Null, rng.choice(reads).unwrap()),
        }
    };
    let oracle = |ops: &[Op], terms: &Json| {
        let reads: Vec<_> = completed(ops, "read").iter().map(|read| read.output.as_object().unwrap()).collect();
        if reads.iter().any(|read| read.values().any(Json::is_null)) {
            return Verdict::Violation;
        }
        let balances = |account: u8| -> BTreeSet<i64> {
            reads
                .iter()
                .map(|read| read.get(&account.to_string()).map_or(0, |balance| balance.as_i64().unwrap()))
                .collect()
        };
        let totals = reads.iter().map(|read| read.values().filter_map(Json::as_i64).sum());
        let has_transfers = !calling(ops, "transfer").is_empty();
        let is_named = |account: u8| {
            ops.iter().any(|op| op.end != End::Fail && (op.input["from"] == account || op.input["to"] == account))
        };
        let is_broken = totals.chain(terms["total"].as_i64()).collect::<BTreeSet<i64>>().len() > 1
            || (terms["negative_balances"] != true && balances(1).contains(&-1))
            || (terms["accounts"].is_array() && reads.iter().any(|read| read.contains_key("2")))
            || (0..3).any(|account| has_transfers && !is_named(account) && balances(account).len() > 1);
        verdict(is_broken, !reads.is_empty())
    };
    let initials = &["null", r#"{"total":2,"accounts":[0,1]}"#, r#"{"negative_balances":true}"#];
    Subject { model: "bank", level: Level::Invariant, initials, draw, oracle }
        .agrees("wrong-total negative-balance unexpected-account impossible-result");
}

fn some_pair(ops: &[&Op], clash: impl Fn(&Op, &Op) -> bool) -> bool {
    ops.iter().any(|a| ops.iter().any(|b| a.call != b.call && clash(a, b)))
}

#[test]
fn unique_ids() {
    let draw = |rng: &mut Rng, _| ("generate", Json::Null, rng.u8(..8).into());
    let oracle =
        |ops: &[Op], _: &Json| verdict(some_pair(&completed(ops, "generate"), |a, b| a.output == b.output), true);
    Subject { model: "unique-ids", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }.agrees("duplicate");
}

#[test]
fn g2() {
    let draw = |rng: &mut Rng, nth| update("insert", json!([rng.u8(..6), [null, nth]]));
    let oracle = |ops: &[Op], _: &Json| {
        verdict(some_pair(&completed(ops, "insert"), |a, b| a.is_keyed || a.input[0] == b.input[0]), true)
    };
    Subject { model: "g2", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }.agrees("G2");
}

#[test]
fn echo() {
    let draw = |rng: &mut Rng, _| ("echo", 0.into(), json!({"type": "echo_ok", "echo": u8::from(rng.u8(..6) == 0)}));
    let oracle =
        |ops: &[Op], _: &Json| verdict(completed(ops, "echo").iter().any(|op| op.output["echo"] != op.input), true);
    Subject { model: "echo", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }.agrees("wrong-echo");
}

#[test]
fn long_fork() {
    let draw = |rng: &mut Rng, nth| {
        if nth < 2 {
            return update("write", json!([["w", nth, 1]]));
        }
        let keys: Vec<u8> = (0..rng.u8(2..5)).map(|_| rng.u8(..3)).collect();
        let invoked: Vec<_> = keys.iter().map(|key| json!(["r", key, null])).collect();
        let completed: Vec<_> = keys.iter().map(|key| json!(["r", key, rng.bool().then_some(1)])).collect();
        ("read", invoked.into(), completed.into())
    };
    let oracle = |ops: &[Op], _: &Json| {
        let has = |read: &Op, key: u8, value: Json| items(&read.output).contains(&json!(["r", key, value]));
        let orders = |read: &Op, x, y| x != y && has(read, x, 1.into()) && has(read, y, Json::Null);
        let reads = completed(ops, "read");
        let forks = some_pair(&reads, |a, b| (0..3).any(|x| (0..3).any(|y| orders(a, x, y) && orders(b, y, x))));
        let is_seen =
            |write: &Op| reads.iter().any(|read| has(read, write.input[0][1].as_u64().unwrap() as u8, 1.into()));
        verdict(
            forks || calling(ops, "write").iter().any(|write| write.end == End::Fail && is_seen(write)),
            !reads.is_empty(),
        )
    };
    Subject { model: "long-fork", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }
        .agrees("long-fork aborted-read");
}

#[test]
fn sequential_keys() {
    let draw = |rng: &mut Rng, _| {
        let found: Vec<_> = (0..3).map(|nth| (rng.u8(..4) <= nth + 1).then(|| format!("0_{}", 2 - nth))).collect();
        if rng.bool() { update("write", 0) } else { ("read", 0.into(), json!([0, found])) }
    };
    let oracle = |ops: &[Op], _: &Json| {
        let trails = |read: &&Op| items(&read.output[1]).iter().skip_while(|found| found.is_null()).any(Json::is_null);
        verdict(completed(ops, "read").iter().any(trails), !completed(ops, "read").is_empty())
    };
    Subject { model: "sequential-keys", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }
        .agrees("monotonic-writes");
}

#[test]
fn causal_reverse() {
    let draw =
        |rng: &mut Rng, nth| if nth < 3 { update("write", nth) } else { ("read", Json::Null, most(rng, 3).into()) };
    let oracle = |ops: &[Op], _: &Json| {
        let (writes, reads) = (calling(ops, "write"), completed(ops, "read"));
        let is_right = |read: &&Op| {
            let seen = items(&read.output);
            let has_all_before =
                |write: &Op| writes.iter().all(|other| !other.precedes(write) || seen.contains(&other.input));
            seen.iter().all(|item| {
                writes.iter().any(|write| write.input == *item && write.may_precede(read) && has_all_before(write))
            })
        };
        verdict(!reads.iter().all(is_right), ops[0].run_has_a_read)
    };
    Subject { model: "causal-reverse", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }
        .agrees("causal-reverse garbage-read aborted-read");
}

/// Whether `read` has a value whose only write had begun, and failed.
fn has_a_failed_write(ops: &[Op], read: &Op) -> bool {
    let seen = if read.output.is_array() { items(&read.output) } else { vec![read.output.clone()] };
    calling(ops, "write")
        .iter()
        .any(|write| write.end == End::Fail && write.call < read.ret && seen.contains(&write.input))
}

#[test]
fn dirty_reads_of_rows() {
    let draw = |rng: &mut Rng, nth| {
        if rng.bool() { update("write", nth) } else { ("read", Json::Null, json!([rng.i8(-1..3), rng.i8(-1..3)])) }
    };
    let oracle = |ops: &[Op], _: &Json| {
        let reads = completed(ops, "read");
        verdict(reads.iter().any(|read| has_a_failed_write(ops, read)), !reads.is_empty())
    };
    Subject { model: "dirty-reads", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }
        .agrees("aborted-read");
}

#[test]
fn dirty_reads_with_strong_reads() {
    let draw = |rng: &mut Rng, nth| match nth {
        0 | 1 => update("write", nth),
        2 => update("read", rng.u8(..2)),
        _ => ("strong-read", Json::Null, most(rng, 2).into()),
    };
    let oracle = |ops: &[Op], _: &Json| {
        let (writes, mut closing) = (calling(ops, "write"), completed(ops, "strong-read"));
        closing.retain(|read| follows_all(read, &writes));
        let lacks = |read: &&Op| {
            ops.iter().any(|op| op.f != "strong-read" && op.precedes(read) && !items(&read.output).contains(&op.input))
        };
        let is_dirty = ops.iter().any(|op| op.ok() && op.f != "write" && has_a_failed_write(ops, op));
        verdict(
            is_dirty || closing.iter().any(lacks) || some_pair(&closing, |a, b| a.output != b.output),
            !closing.is_empty(),
        )
    };
    Subject { model: "dirty-reads", level: Level::Invariant, initials: NO_INITIAL, draw, oracle }
        .agrees("aborted-read dirty-read lost-write divergence");
}
