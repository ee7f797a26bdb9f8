//! The `lincheck` and `historycheck` formats, with their own definitions of the models.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::kernel::history::Pending;
use serde_json::{Value, json};

use crate::{jsonl, read, verdict};

fn lincheck(ops: &[(Value, Value, i64, i64)]) -> String {
    let line = |(kind, result, start, end): &(Value, Value, i64, i64)| {
        json!({"id":0,"process":0,"kind":kind,"result":result,"start":start,"end":end}).to_string()
    };
    ops.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn tag(tag: &str, value: impl Into<Value>) -> Value {
    json!({"tag": tag, "value": value.into()})
}

fn model(name: &str) -> Options {
    Options { model: Some(name.into()), ..Options::default() }
}

#[test]
fn lincheck_intervals_that_touch_are_concurrent_even_on_one_process() {
    let history =
        |start| lincheck(&[(tag("Write", 1), tag("Ok", ()), 0, 10), (tag("Read", ()), tag("Value", 0), start, 20)]);
    assert_eq!(verdict(&history(10), &Options::default()), "consistent");
    assert_eq!(verdict(&jsonl(&read(history(5)).unwrap()), &Options::default()), "consistent");
    assert_eq!(verdict(&history(11), &Options::default()), "violation");
    assert!(read(history(21)).unwrap_err().to_string().starts_with("line 2: "));
}

#[test]
fn lincheck_models_are_its_own() {
    let serial = |ops: &[(Value, Value)]| {
        lincheck(
            &ops.iter()
                .zip(0..)
                .map(|((kind, result), at)| (kind.clone(), result.clone(), 2 * at, 2 * at + 1))
                .collect::<Vec<_>>(),
        )
    };
    let (ok, read, pop) = (tag("Ok", ()), tag("Read", ()), tag("Pop", ()));
    let two = [(tag("Append", 5), ok.clone()), (tag("Append", 2), ok.clone())];
    for (name, ops, expected) in [
        ("counter", vec![(tag("Write", 5), ok.clone()), (tag("Write", 2), ok.clone())], "violation"),
        ("counter", vec![(tag("Write", 5), ok.clone()), (read.clone(), tag("Value", 5))], "consistent"),
        (
            "set",
            [&two[..], &[(pop.clone(), tag("Bool", true)), (read.clone(), tag("Value", 5))]].concat(),
            "consistent",
        ),
        ("set", [&two[..], &[(pop.clone(), tag("Bool", true)), (read.clone(), tag("Value", 2))]].concat(), "violation"),
        (
            "queue",
            [&two[..], &[(read.clone(), tag("Value", 5)), (pop.clone(), tag("Value", 5))]].concat(),
            "consistent",
        ),
        ("queue", [&two[..], &[(pop.clone(), tag("Empty", ()))]].concat(), "violation"),
        ("queue", vec![(read.clone(), tag("Value", -1))], "consistent"),
        ("register", vec![(json!({"tag":"Cas","expected":0,"new":1}), tag("Bool", false))], "violation"),
    ] {
        assert_eq!(verdict(&serial(&ops), &model(name)), expected, "{name} {ops:?}");
    }
}

#[test]
fn a_pending_operation_is_unknown_unless_it_cannot_matter_or_may_resolve() {
    let history =
        |seen| lincheck(&[(tag("Write", 1), tag("Nil", ()), 0, 1), (tag("Read", ()), tag("Value", seen), 2, 3)]);
    assert_eq!(verdict(&history(1), &Options::default()), "pending-operations");
    assert_eq!(verdict(&history(2), &Options::default()), "violation");
    assert_eq!(verdict(&history(1), &Options { pending: Some(Pending::Resolve), ..Options::default() }), "consistent");
}

fn historycheck(model: &str, initial: Value, ops: &[(Value, Value)]) -> String {
    let record = |((input, output), at): (&(Value, Value), i64)| json!({"id":at.to_string(),"client":"c","call":2*at,"return":2*at+1,"input":input,"output":output});
    json!({"model": model, "initial": initial, "operations": ops.iter().zip(0..).map(record).collect::<Vec<_>>()})
        .to_string()
}

#[test]
fn historycheck_models_are_its_own() {
    let (ok, call) = (json!("ok"), |kind: &str| json!({"type": kind}));
    let with = |kind: &str, value: Value| json!({"type": kind, "value": value});
    let push = |value, priority| (json!({"type":"push","value":value,"priority":priority}), json!("ok"));
    for (model, initial, ops, expected) in [
        ("register", json!(0), vec![], "consistent"),
        ("register", json!(0), vec![(with("write", json!(1)), json!(true))], "violation"),
        ("queue", json!([null]), vec![(call("dequeue"), json!({"value": null}))], "consistent"),
        ("queue", json!([null]), vec![(call("dequeue"), json!({"empty": true}))], "violation"),
        ("bounded_queue", json!([1, 2, 3]), vec![(with("enqueue", json!(4)), json!(false))], "consistent"),
        ("max_register", json!(5), vec![(with("write", json!(4)), ok.clone())], "violation"),
        ("lock", json!(true), vec![(call("acquire"), json!(false)), (call("release"), ok.clone())], "consistent"),
        (
            "multiset",
            json!([7, 7]),
            vec![(with("remove", json!(7)), json!(2)), (with("count", json!(7)), json!(1))],
            "consistent",
        ),
        (
            "priority_queue",
            json!([]),
            vec![push("b", 1), push("a", 1), (call("pop_min"), json!({"value": "a"}))],
            "violation",
        ),
        ("pncounter", json!({"p":{"a":3},"n":{"a":1}}), vec![(call("read"), json!(2))], "consistent"),
        ("map", json!({"k": null}), vec![(json!({"type":"remove","key":"k"}), json!(true))], "consistent"),
    ] {
        let text = historycheck(model, initial, &ops);
        assert_eq!(verdict(&text, &Options::default()), expected, "{text}");
        assert_eq!(verdict(&jsonl(&read(&text).unwrap()), &Options::default()), expected, "{text}");
    }
}

#[test]
fn historycheck_records_must_be_whole_and_unique() {
    let good =
        historycheck("register", json!(0), &[(json!({"type":"read"}), json!(0)), (json!({"type":"read"}), json!(0))]);
    for (from, to, cause) in [
        (r#""id":"1""#, r#""id":"0""#, "this id"),
        (r#""call":2"#, r#""call":1"#, "another event"),
        (r#","return":3"#, "", "or neither"),
        (r#""return":3"#, r#""return":2"#, "not after"),
    ] {
        assert!(read(good.replace(from, to)).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
