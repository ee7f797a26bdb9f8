//! Short scripts, run while no other operation is in flight, that are violations whatever the pending ones did.

use super::collections::functions;
use super::registers::transaction;
use super::{CAPACITY, Client, PERMITS, Run, request, workloads};
use crate::history::{Level, StepKind};
use crate::value::Value;

/// The faults that are sure to make a history of `model` a violation at `level`.
pub(in crate::generate) fn names(model: &str, level: Level) -> Vec<&'static str> {
    // Without real time, other processes' operations can come between those of a script.
    let timed = level == Level::Linearizable;
    match model {
        _ if level == Level::Eventual => vec!["lost-write"],
        "bank" => vec!["wrong-total", "negative-balance"],
        "unique-ids" => vec!["duplicate"],
        "long-fork" => vec!["long-fork"],
        "mutex" | "semaphore" | "rw-lock" if timed => vec!["double-acquire"],
        "flag" if timed => vec!["stale-read"],
        "mutex" | "semaphore" | "rw-lock" | "flag" => Vec::new(),
        "unordered-queue" | "bounded-queue" if timed => vec!["duplicate", "garbage-read"],
        _ if functions(model).is_some() && timed => vec!["out-of-order", "lost-element", "duplicate", "garbage-read"],
        _ if functions(model).is_some() => vec!["duplicate", "garbage-read"],
        "register" | "cas-register" | "kv-register" | "map" => vec!["stale-read", "garbage-read"],
        _ => vec!["stale-read"],
    }
}

pub(super) fn plant(run: &mut Run, client: &mut Client, fault: &str) {
    let (model, excuses) = (run.settings.model.as_str(), i64::from(run.pending));
    if let Some([puts, takes]) = functions(model) {
        return in_container(run, client, fault, puts[0], takes[0]);
    }
    match fault {
        "stale-read" if model == "flag" => {
            for _ in 0..=excuses {
                run.perform(client, 0, request("set", Value::NIL));
                run.record(client, 0, request("read", Value::NIL), Some(Value::FALSE));
            }
        }
        "stale-read" => stale_read(run, client, false),
        "garbage-read" => {
            let (object, draw) = run.object(0);
            let read = object.landmark(draw).map(|[_, read]| read);
            read.into_iter().for_each(|read| run.record(client, 0, read, Value::small(-1)));
        }
        "double-acquire" => {
            let (f, permits) = if model == "rw-lock" {
                ("acquire-write", 1)
            } else {
                ("acquire", if model == "mutex" { 1 } else { PERMITS })
            };
            (0..=permits + excuses).for_each(|_| run.record(client, 0, request(f, Value::NIL), Some(Value::NIL)));
        }
        "wrong-total" | "negative-balance" => {
            run.perform(client, 0, request("read", Value::NIL));
            let balances =
                workloads::accounts(&[101, if fault == "wrong-total" { 0 } else { -1 }, 0, 0, 0], &mut run.draw.values);
            run.record(client, 0, request("read", Value::NIL), Some(balances));
        }
        "duplicate" => {
            let id = run.perform(client, 0, request("generate", Value::NIL));
            run.record(client, 0, request("generate", Value::NIL), id);
        }
        _ => {
            let one = run.draw.values.int(1);
            for key in [-1, -2] {
                run.record(client, 0, transaction("write", [(StepKind::Write, key, one)]), Some(Value::ABSENT));
            }
            for [seen, missed] in [[-1, -2], [-2, -1]] {
                run.record(
                    client,
                    0,
                    transaction("read", [(StepKind::Read, seen, one), (StepKind::Read, missed, Value::NIL)]),
                    Some(Value::ABSENT),
                );
            }
        }
    }
}

/// Makes two updates, and then reads what was there between them.
fn stale_read(run: &mut Run, client: &mut Client, is_final: bool) {
    let (object, draw) = run.object(0);
    let Some(([first, _], [second, mut read])) = object.landmark(draw).zip(object.landmark(draw)) else { return };
    run.perform(client, 0, first);
    let stale = run.apply(0, &mut read);
    run.perform(client, 0, second);
    run.record(client, 0, read, stale);
    mark_final(run, is_final);
}

fn mark_final(run: &mut Run, is_final: bool) {
    run.history.ops.last_mut().into_iter().for_each(|op| op.is_final = is_final);
}

fn in_container(run: &mut Run, client: &mut Client, fault: &str, put: &'static str, take: &'static str) {
    let taking = || request(take, Value::NIL);
    // Each is less than all before it, so that a priority queue gives it up first.
    let put_fresh = |run: &mut Run, client: &mut Client| {
        let number = -run.draw.fresh();
        let element = run.draw.values.int(number);
        run.perform(client, 0, request(put, element));
        element
    };
    match fault {
        "garbage-read" => run.record(client, 0, taking(), Value::small(-(1 << 29))),
        "lost-element" => {
            (0..=run.pending).for_each(|_| _ = put_fresh(run, client));
            run.record(client, 0, taking(), Some(Value::NIL));
        }
        _ => {
            if run.settings.model == "bounded-queue" {
                (0..CAPACITY).for_each(|_| _ = run.perform(client, 0, taking()));
            }
            let (pair, mut taken) = ([put_fresh(run, client), put_fresh(run, client)], Vec::new());
            while taken.len() < 2 {
                let result = run.apply(0, &mut taking());
                if result.is_some_and(|element| pair.contains(&element)) {
                    taken.push(result)
                } else {
                    run.record(client, 0, taking(), result)
                }
            }
            taken[0] = taken[1];
            taken[1] = if fault == "duplicate" {
                taken[1]
            } else {
                pair.into_iter().find(|&element| Some(element) != taken[0])
            };
            taken.into_iter().for_each(|result| run.record(client, 0, taking(), result));
        }
    }
}

/// Ends a history at the level `eventual` with final reads, or a drain. With `loses`, an update goes missing.
pub(super) fn finish(run: &mut Run, clients: &mut [Client], loses: bool) {
    let is_queue = functions(&run.settings.model).is_some();
    if loses && is_queue {
        for _ in 0..=run.pending {
            let number = -run.draw.fresh();
            let element = run.draw.values.int(number);
            run.record(&mut clients[0], 0, request("enqueue", element), Some(element));
        }
    } else if loses {
        stale_read(run, &mut clients[0], true);
    }
    for key in 0..run.settings.keys.unwrap_or(1) {
        if is_queue {
            let rest: Vec<_> = std::iter::from_fn(|| {
                run.apply(key, &mut request("dequeue", Value::NIL)).filter(|element| !element.is_nil())
            })
            .collect();
            let rest = run.draw.values.list(&rest);
            run.record(&mut clients[0], key, request("drain", Value::NIL), Some(rest));
            continue;
        }
        for client in clients.iter_mut().take(3) {
            run.perform(client, key, request("read", Value::NIL));
            mark_final(run, true);
        }
    }
}
