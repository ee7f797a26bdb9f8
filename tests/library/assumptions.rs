//! The one rule for verdicts that rest on what nobody stated.

use histsweep::Level;
use histsweep::analysis::{Options, Order};
use histsweep::internals::check::workload::Statement;

use crate::{analysis, answer, answers, edn, serial};

fn passed() -> Options {
    Options { run: Statement { passed: Some(true), ..Statement::default() }, ..Options::default() }
}

#[test]
fn a_violation_of_an_assumption_is_withheld_only_if_the_run_passed() {
    for (operations, reason, remark) in [
        ("enqueue 1; enqueue 2; dequeue nil -> 2; dequeue nil -> 1", "ambiguous-model", "unordered-queue"),
        ("acquire; acquire; release; release", "ambiguous-model", "semaphore"),
        ("read nil -> {0 100, 1 0}; read nil -> {0 103, 1 -3}", "initial-value", "negative_balances"),
    ] {
        let text = serial(operations);
        assert_eq!(answers(&text, &passed()), [reason], "{operations}");
        assert_eq!(answer(&text), "violation", "{operations}");
        let assumed = analysis(&text, &Options::default()).assumed.into_values().next().unwrap();
        assert!(assumed.to_string().contains(remark), "{assumed}");
    }
}

#[test]
fn a_violation_of_an_assumed_level_is_withheld_if_the_run_passed_and_else_needs_no_remark() {
    let stale = serial("txn [[:w 1 1]]; txn [[:r 1 nil]]");
    assert_eq!(answers(&stale, &passed()), ["unstated-level"]);
    assert_eq!(answer(&stale), "violation");
    let found = analysis(&stale, &Options::default());
    assert!(found.assumed.is_empty() && found.strongest_level == Some(Level::StrongSessionSerializable));
}

#[test]
fn what_is_stated_is_never_doubted() {
    let reordered = serial("enqueue 1; enqueue 2; dequeue nil -> 2; dequeue nil -> 1");
    let stated = Options { model: Some("queue".into()), levels: vec![Level::Linearizable], ..passed() };
    assert_eq!(answers(&reordered, &stated), ["violation"]);
    let overdrawn = serial("read nil -> {0 103, 1 -3}");
    let stated = Options { initial: Some(r#"{"negative_balances":false}"#.into()), ..passed() };
    assert_eq!(answers(&overdrawn, &stated), ["violation"]);
}

#[test]
fn a_violation_that_no_reading_excuses_stands_though_the_run_passed() {
    assert_eq!(answers(&serial("txn [[:w 1 1]]; txn [[:r 1 nil]] -> [[:r 1 2]]"), &passed()), ["violation"]);
    assert_eq!(answers(&serial("enqueue 1; dequeue nil -> 2"), &passed()), ["violation"]);
}

#[test]
fn a_process_that_enters_a_lock_twice_points_to_a_reentrant_one() {
    let enters_twice = "0 invoke acquire; 0 ok acquire; 0 invoke acquire; 0 ok acquire";
    assert_eq!(answer(&edn(enters_twice)), "ambiguous-model");
    assert_eq!(answer(&edn(&format!("{enters_twice}; 1 invoke acquire; 1 ok acquire"))), "violation");
}

/// A read, and then in the file a write that had completed before it.
fn client_by_client(seen: &str, with_index: bool) -> String {
    let events = [
        (0, "invoke", "read", "null", 30),
        (0, "ok", "read", seen, 40),
        (1, "invoke", "write", "1", 10),
        (1, "ok", "write", "1", 20),
    ];
    let mut text = String::new();
    for (index, (process, kind, f, value, time)) in events.into_iter().enumerate() {
        let index = if with_index { format!(r#""index":{index},"#) } else { String::new() };
        text += &format!(r#"{{{index}"process":{process},"type":"{kind}","f":"{f}","value":{value},"time":{time}}}"#);
    }
    text
}

#[test]
fn times_that_contradict_positions_matter_only_if_they_change_the_verdict() {
    let by = |order| Options { order: Some(order), ..Options::default() };
    for (seen, by_time, by_position) in [("1", "consistent", "violation"), ("null", "violation", "consistent")] {
        let text = client_by_client(seen, false);
        assert_eq!(answer(&text), "ambiguous-order");
        assert_eq!(answers(&text, &by(Order::Time)), [by_time]);
        assert_eq!(answers(&text, &by(Order::Position)), [by_position]);
        assert_eq!(answer(&client_by_client(seen, true)), by_position);
    }
    let from_nil = Options { initial: Some("null".into()), ..Options::default() };
    assert_eq!(answers(&client_by_client("2", false), &from_nil), ["violation"]);
    assert_eq!(answers(&serial("write 1"), &by(Order::Time)), ["error"]);
}

#[test]
fn a_last_line_with_no_end_matters_only_if_a_longer_value_changes_the_verdict() {
    let text = |f: &str, first: u32, second: u32, seen: u32| {
        let update = |value| format!("0\t:invoke\t:{f}\t{value}\n0\t:ok\t:{f}\t{value}\n");
        format!("{}{}1\t:invoke\t:read\tnil\n1\t:ok\t:read\t{seen}", update(first), update(second))
    };
    assert_eq!(answer(&text("write", 5, 107, 10)), "cut-file");
    assert_eq!(answer(&(text("write", 5, 107, 10) + "\n")), "violation");
    assert_eq!(answer(&text("write", 107, 10, 10)), "cut-file");
    assert_eq!(answer(&text("add", 60, 47, 10)), "cut-file");
    assert_eq!(answer(&text("write", 1, 2, 1)), "violation");
    assert_eq!(answer(&text("write", 1, 2, 2)), "consistent");
}
