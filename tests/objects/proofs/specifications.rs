//! The specifications at their edges, and derivations that once changed where a history starts.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::reduce;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::objects::{ObjectProof, ObjectStep};
use histsweep::internals::kernel::text::scan::MAX_DEPTH;
use histsweep::internals::kernel::verdict::{Derivation, Proof};
use histsweep::internals::kernel::verify;
use histsweep::{Level, Verdict};

use crate::{analyse, analyse_with, edn, read, registry, reread, text};

/// One client's operations, each as `function argument > result`.
fn in_sequence(operations: &str) -> String {
    let events = operations.split(';').map(|operation| {
        let (call, result) = operation.split_once('>').unwrap();
        format!("0 invoke {}; 0 ok {} {}", call.trim(), call.split_whitespace().next().unwrap(), result.trim())
    });
    edn(&events.collect::<Vec<_>>().join(";"))
}

/// The verdict at `linearizable` and `sequential`, which one client's history must share. A violation is verified as a
/// bundle would store it.
fn verdict(model: &str, initial: Option<&str>, history: &str) -> Verdict {
    let levels = vec![Level::Linearizable, Level::Sequential];
    let options = Options { model: Some(model.into()), initial: initial.map(Into::into), levels, ..Options::default() };
    let mut history = read(history);
    let results = analyse_with(&mut history, &options, &Budget::default()).results;
    for result in &results {
        let (level, catalogue) = (result.level.unwrap(), registry().catalogue());
        if let Some(finding) = result.outcome.conclusion.findings().first() {
            let reduction = reduce::reduce(&history, level, finding, registry(), &Budget::default()).unwrap();
            let derived = verify::derive(&reread(&history), level, &reduction.derivation, catalogue).unwrap();
            assert_eq!(text(&derived), text(&reduction.counterexample));
            let proof = reduction.finding.proof.unwrap();
            assert_eq!(verify::check(&reread(&derived), level, &proof, catalogue), Ok(Verdict::Violation));
        }
    }
    assert_eq!(results[0].verdict(), results[1].verdict(), "{}", text(&history));
    results[0].verdict()
}

#[test]
fn a_refused_update_did_not_happen() {
    use Verdict::{Consistent, Error, Violation};
    for (model, initial, operations, expected) in [
        ("mutex", None, "acquire > true; release > false; acquire > true", Violation),
        ("mutex", None, "acquire > true; release > false; acquire > false; release > true", Consistent),
        ("mutex", None, "unlock > false; lock > true", Consistent),
        ("semaphore", Some("1"), "acquire > true; release > false; acquire > true", Violation),
        ("rw-lock", None, "acquire-read > true; release-read > false; acquire-write > true", Violation),
        ("rw-lock", None, "acquire-write > true; release-write > false; acquire-read > false", Consistent),
        ("pn-counter", None, "increment > false; read > 1", Violation),
        ("pn-counter", None, "decrement > false; add 5 > false; read > 0", Consistent),
        // False may as well be the old value, or that a set had the element already.
        ("flag", None, "set > false; read > true", Error),
        ("set", None, "add 1 > false; read > [1]", Error),
        ("register", None, "write nil > false", Error),
        ("flag", None, "set > true; clear > false; read > false", Consistent),
        ("register", None, "write false > false; read > false", Consistent),
    ] {
        assert_eq!(verdict(model, initial, &in_sequence(operations)), expected, "{model}: {operations}");
    }
}

#[test]
fn numbers_rank_exactly_at_any_size() {
    for (less, more) in [
        ("9223372036854775807", "9223372036854775808"),
        ("9223372036854775808", "9223372036854775809"),
        ("-18446744073709551617", "-18446744073709551616"),
        ("0.1", "0.10000000000000000001"),
        ("0.33333333333333333333", "1/3"),
        ("1e400", "1e401"),
    ] {
        let mut shown = vec![
            ("max-register", format!("write {more} > nil; write {less} > nil; read >"), more, less),
            ("min-register", format!("write {less} > nil; write {more} > nil; read >"), less, more),
            ("priority-queue", format!("insert {more} > nil; insert {less} > nil; poll >"), less, more),
        ];
        if !less.contains(['.', 'e']) {
            shown.push(("lww-register", format!("write [1 {less}] > nil; write [2 {more}] > nil; read >"), "2", "1"));
            shown.push(("lww-set", format!("add [1 {less}] > nil; remove [1 {more}] > nil; read >"), "[]", "[1]"));
        }
        for (model, operations, right, wrong) in shown {
            assert_eq!(
                verdict(model, None, &in_sequence(&format!("{operations} {right}"))),
                Verdict::Consistent,
                "{operations}"
            );
            assert_eq!(
                verdict(model, None, &in_sequence(&format!("{operations} {wrong}"))),
                Verdict::Violation,
                "{operations}"
            );
        }
    }
    assert_eq!(verdict("max-register", None, &in_sequence("write ##NaN > nil")), Verdict::Error);
}

#[test]
fn an_initial_value_that_no_operations_could_make_is_an_error() {
    for (model, initial, operation) in [
        ("queue", "[null,1]", "dequeue > nil"),
        ("unordered-queue", "[null]", "dequeue > nil"),
        ("stack", "[null]", "pop > nil"),
        ("priority-queue", r#"[{"value":null,"priority":1}]"#, "poll > nil"),
        ("bounded-queue", r#"{"capacity":1,"items":[1,2]}"#, "dequeue > 1"),
        ("max-register", r#""high""#, "read > 1"),
        ("lww-register", r#"{"a":1}"#, "read > nil"),
        ("lww-register", r#"{"value":1,"at":1.5}"#, "read > 1"),
        ("lww-set", r#"{"adds":{"a":null}}"#, "read > []"),
        ("two-phase-set", r#"{"adds":[1]}"#, "read > [1]"),
        ("semaphore", r#"{"taken":0}"#, "acquire > true"),
        ("rw-lock", r#"{"readers":-1,"writer":true}"#, "acquire-write > true"),
        ("rw-lock", r#"{"readers":1,"writer":true}"#, "release-read > true"),
    ] {
        assert_eq!(verdict(model, Some(initial), &in_sequence(operation)), Verdict::Error, "{model}: {initial}");
    }
    assert_eq!(verdict("map", Some("null"), &in_sequence("remove [:a nil] > [:a false]")), Verdict::Consistent);
    assert_eq!(verdict("map", Some(r#"{"a":null}"#), &in_sequence("remove [:a nil] > [:a true]")), Verdict::Consistent);
}

#[test]
fn a_step_leaves_each_key_the_start_that_it_had() {
    let read_of = |key: &str, value: &str| {
        let event = |kind, value| format!(r#"{{"type":"{kind}","process":0,"f":"read",{key}"value":{value}}}"#);
        format!("{}\n{}\n", event("invoke", "null"), event("ok", value))
    };
    let header =
        |model, initial| format!(r#"{{"histsweep":1,"model":"{model}","initial":{initial},"keys_split":true}}"#) + "\n";
    // A value that has no timestamp yet, and an object without a key beside one with a key.
    let unstamped = header("lww-register", r#"{"value":{"a":1}}"#) + &read_of("", r#"{"a":1}"#);
    let mixed = header("register", r#"{"a":1}"#) + &read_of(r#""key":"a","#, "1") + &read_of("", r#"{"a":1}"#);
    for (source, step) in [
        (&unstamped, ObjectStep::FoldBefore(0)),
        (&mixed, ObjectStep::KeepKey(0)),
        (&mixed, ObjectStep::KeepKey(1)),
        (&mixed, ObjectStep::Keep(vec![1])),
    ] {
        let steps = Derivation::Object(vec![step]);
        let mut derived = verify::derive(&read(source), Level::Linearizable, &steps, registry().catalogue()).unwrap();
        assert_eq!(analyse(&mut derived, None).results[0].verdict(), Verdict::Consistent, "{steps:?} of\n{source}");
    }
}

#[test]
fn a_pending_dequeue_of_a_bag_may_take_any_element() {
    for (first, second) in [(1, 2), (2, 1)] {
        let events = format!(
            "0 invoke enqueue {first}; 0 ok enqueue {first}; 0 invoke enqueue {second}; 0 ok enqueue {second}; 1 invoke dequeue; 0 invoke dequeue; 0 ok dequeue {first}"
        );
        let mut history = read(&edn(&events));
        history.header.model = Some("unordered-queue".into());
        let order = Proof::Object(ObjectProof::Order(vec![0, 1, 2, 3]));
        assert_eq!(
            verify::check(&history, Level::Linearizable, &order, registry().catalogue()),
            Ok(Verdict::Consistent)
        );
    }
}

#[test]
fn a_graph_holds_for_a_file_whose_values_come_in_another_order() {
    // The dequeue is called before its element's enqueue, and names it only after both.
    let events = r#"2 invoke dequeue; 0 invoke enqueue "a"; 0 ok enqueue "a"; 0 invoke enqueue "b"; 0 ok enqueue "b"; 0 invoke enqueue "c"; 0 ok enqueue "c";
        1 invoke dequeue; 0 invoke dequeue; 0 ok dequeue nil; 2 ok dequeue "c""#;
    let mut history = read(&edn(events));
    let options =
        Options { model: Some("unordered-queue".into()), levels: vec![Level::Linearizable], ..Options::default() };
    assert_eq!(analyse_with(&mut history, &options, &Budget::default()).results[0].verdict(), Verdict::Violation);
    assert_eq!(verdict("unordered-queue", None, &edn(events)), Verdict::Violation);
}

#[test]
fn the_deepest_value_that_can_be_read_can_be_verified() {
    let depth = MAX_DEPTH as usize;
    for (open, close) in [("{1 ", "}"), ("[", "]"), ("#{", "}")] {
        let deep = |depth: usize| format!("{}1/3{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(
            verdict("register", Some("null"), &in_sequence(&format!("read > {}", deep(depth)))),
            Verdict::Violation
        );
        let old = deep(depth - 1);
        let swapped = in_sequence(&format!("write {old} > nil; cas [{old} 2] > true; read > {old}"));
        assert_eq!(verdict("cas-register", None, &swapped), Verdict::Violation);
    }
    let initial = format!("{}1{}", r##"{"#a":"##.repeat(depth), "}".repeat(depth));
    assert_eq!(verdict("register", Some(&initial), &in_sequence("read > 1")), Verdict::Violation);
}
