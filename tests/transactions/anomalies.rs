//! Textbook histories: their names, words, coverage and missing facts.

use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::format::parse_value;
use histsweep::internals::check::outcome::{Conclusion, GraphStats, Outcome, VersionOrderSource};
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::History;
use histsweep::internals::kernel::history::Level::{self, *};
use histsweep::internals::kernel::value::Syntax;
use histsweep::internals::kernel::verdict::{Reason, Verdict};

use crate::support::{anomalies, conclude, concurrent, reason, sequential};

const LISTS: &str = "list-append";
const REGISTERS: &str = "rw-register";

fn check(history: &History, level: Level) -> (Outcome, Option<Level>) {
    let (mut outcomes, strongest) = transaction::check(history, &[level], &Budget::default());
    (outcomes.remove(0), strongest)
}

fn json(history: &mut History, text: &str) -> Option<histsweep::internals::kernel::value::Value> {
    Some(parse_value(text.as_bytes(), Syntax::Json, &mut history.values).unwrap())
}

#[test]
fn anomalies_have_their_names_and_leave_the_right_level() {
    let cases: &[(&[&str], &str, Option<Level>)] = &[
        (&["0 ok [:r 1 [7]]"], "garbage-read", None),
        (&["0 ok [:append 1 1]", "1 ok [:r 1 [1 1]]"], "duplicate-elements", None),
        (&["0 ok [:append 1 1] [:append 1 3]", "1 ok [:append 1 2]", "2 ok [:r 1 [1 2 3]]"], "G0", None),
        (&["0 fail [:append 1 1]", "1 ok [:r 1 [1]]"], "G1a", Some(ReadUncommitted)),
        (&["0 fail [:append 1 1]", "1 ok [:append 1 2]", "2 ok [:r 1 [1 2]]"], "dirty-update", Some(ReadUncommitted)),
        (&["0 ok [:append 1 1] [:append 1 2]", "1 ok [:r 1 [1]]"], "G1b", Some(ReadUncommitted)),
        (&["0 ok [:r 1 [1]] [:append 1 1]"], "future-read", Some(ReadUncommitted)),
        (&["0 ok [:append 1 1] [:append 1 2]", "1 ok [:r 1 [2]]"], "incompatible-order", Some(ReadUncommitted)),
        (&["0 ok [:append 1 1] [:r 2 [1]]", "1 ok [:append 2 1] [:r 1 [1]]"], "G1c", Some(ReadUncommitted)),
        (&["0 ok [:append 1 1] [:r 1 []]"], "internal", Some(RepeatableRead)),
        (&["0 ok [:append 1 1] [:append 2 1]", "1 ok [:r 1 [1]] [:r 2 nil]"], "G-single-item", Some(ReadCommitted)),
        (&["0 ok [:r 1 []] [:append 1 1]", "1 ok [:r 1 nil] [:append 1 2]"], "lost-update", Some(Causal)),
        (
            &["0 ok [:append 1 1]", "1 ok [:append 2 1]", "2 ok [:r 1 [1]] [:r 2 []]", "3 ok [:r 2 [1]] [:r 1 []]"],
            "G-nonadjacent-item",
            Some(Causal),
        ),
        (&["0 ok [:r 1 []] [:append 2 1]", "1 ok [:r 2 []] [:append 1 1]"], "G2-item", Some(StrongSnapshotIsolation)),
    ];
    for &(transactions, anomaly, strongest) in cases {
        let history = concurrent(LISTS, transactions);
        assert!(anomalies(&history, Serializable).contains(&anomaly), "{anomaly}");
        assert_eq!(check(&history, Serializable).1, strongest, "{anomaly}");
    }
}

#[test]
fn a_stale_read_is_named_by_the_order_that_it_breaks() {
    let apart = sequential(REGISTERS, &["0 ok [:w 1 1]", "1 ok [:w 1 2]", "2 ok [:r 1 1]"]);
    assert_eq!(anomalies(&apart, StrictSerializable), ["G-single-item-realtime"]);
    assert_eq!(check(&apart, StrictSerializable).1, Some(StrongSessionSerializable));
    let together = sequential(REGISTERS, &["0 ok [:w 1 1]", "0 ok [:w 1 2]", "0 ok [:r 1 1]"]);
    assert_eq!(anomalies(&together, Causal), ["G-single-item-process"]);
    assert_eq!(check(&together, Causal).1, Some(Serializable));
}

#[test]
fn the_shortest_cycle_is_reported_with_its_lines() {
    let ring = ["0 ok [:r 1 nil] [:w 2 1]", "1 ok [:r 2 nil] [:w 3 1]", "2 ok [:r 3 nil] [:w 1 1]"];
    let pair = ["3 ok [:r :x nil] [:w :y 5]", "4 ok [:r :y nil] [:w :x 6]"];
    let (outcome, _) = check(&concurrent(REGISTERS, &[&ring[..], &pair].concat()), Serializable);
    let [finding] = outcome.conclusion.findings() else { panic!("{outcome:?}") };
    assert_eq!(finding.signature, "G2-item:rw,rw");
    for words in ["process 3 (line 9) read nil from key \"x\"", "the 6 that process 4 (line 10) wrote"] {
        assert!(finding.explanation.contains(words), "{}", finding.explanation);
    }
    assert_eq!(outcome.graph, Some(GraphStats { edges: 5, components: 2, transactions_in_cycles: 5 }));
}

#[test]
fn no_cycle_is_invented_where_no_order_was_recorded() {
    let history =
        concurrent(REGISTERS, &["0 ok [:w 1 1] [:w 2 1]", "1 ok [:w 1 2] [:w 2 2]", "2 ok [:r 1 1] [:r 2 2]"]);
    for level in [ReadAtomic, Causal, SnapshotIsolation, Serializable] {
        assert_eq!(anomalies(&history, level), ["no-valid-execution"]);
    }
}

#[test]
fn read_atomic_with_sessions_sees_the_whole_session_but_not_what_it_read() {
    let forgotten = sequential(REGISTERS, &["0 ok [:w 1 1]", "0 ok [:w 2 1]", "0 ok [:r 1 nil]"]);
    assert_eq!(conclude(&forgotten, ReadAtomic).verdict(), Verdict::Consistent);
    assert_eq!(anomalies(&forgotten, StrongSessionReadAtomic), ["G-single-item-process"]);
    let read_earlier = sequential(REGISTERS, &["1 ok [:w 1 1]", "0 ok [:r 1 1]", "0 ok [:r 1 nil]"]);
    assert_eq!(conclude(&read_earlier, StrongSessionReadAtomic).verdict(), Verdict::Consistent);
    assert_eq!(conclude(&read_earlier, Causal).verdict(), Verdict::Violation);
}

#[test]
fn a_pending_transaction_commits_wholly_and_at_any_later_time() {
    let late = sequential(REGISTERS, &["0 info [:w 1 1]", "0 ok [:r 1 nil]", "0 ok [:r 1 1]"]);
    assert_eq!(conclude(&late, StrictSerializable).verdict(), Verdict::Consistent);
    let half = sequential(REGISTERS, &["0 info [:w 1 1] [:w 2 1]", "1 ok [:r 1 1] [:r 2 nil]"]);
    assert_eq!(anomalies(&half, ReadAtomic), ["G-single-item"]);
}

#[test]
fn each_key_tells_where_its_order_came_from() {
    let writes = ["0 ok [:w 1 1] [:w 2 1] [:w 3 1] [:w 4 1] [:r 5 nil]", "1 ok [:w 2 2] [:w 4 2]"];
    let mut history =
        concurrent(REGISTERS, &[writes[0], writes[1], "2 ok [:r 5 nil] [:w 5 1]", "3 ok [:r 5 1] [:w 5 2]"]);
    history.header.version_orders = json(&mut history, r##"{"#map":[[4,[null,2,1]]]}"##);
    let sources =
        |level| check(&history, level).0.keys.iter().map(|key| key.version_order_source.unwrap()).collect::<Vec<_>>();
    use VersionOrderSource::*;
    assert_eq!(sources(Serializable), [SingleWriter, Searched, SingleWriter, Asserted, Observed]);
    assert_eq!(sources(ReadCommitted), [SingleWriter, Missing, SingleWriter, Asserted, Observed]);
    let last = check(&history, Serializable).0.keys.pop().unwrap();
    assert_eq!((last.reads, last.writes, last.verdict), (3, 2, Verdict::Consistent));
}

#[test]
fn reading_a_later_version_than_one_writes_is_no_write_cycle() {
    let mut history = concurrent(REGISTERS, &["0 ok [:r 1 2] [:w 1 1]", "1 ok [:w 1 2]"]);
    history.header.version_orders = json(&mut history, r##"{"#map":[[1,[null,1,2]]]}"##);
    assert_eq!(conclude(&history, ReadUncommitted).verdict(), Verdict::Consistent);
    assert_eq!(anomalies(&history, ReadCommitted), ["G1c"]);
}

#[test]
fn a_read_of_a_repeated_value_may_have_seen_any_write_of_it() {
    let retried = sequential(REGISTERS, &["0 fail [:w 1 1]", "0 ok [:w 1 1]", "1 ok [:r 1 1]"]);
    assert_eq!(conclude(&retried, StrictSerializable).verdict(), Verdict::Consistent);
    let doubtful = ["0 ok [:w 1 1]", "1 ok [:w 1 1]", "2 ok [:r 1 1]"];
    assert_eq!(conclude(&sequential(REGISTERS, &doubtful), StrictSerializable).verdict(), Verdict::Consistent);
    let overwritten = sequential(REGISTERS, &["0 ok [:w 1 1]", "1 ok [:w 1 1]", "2 ok [:w 1 2]", "3 ok [:r 1 1]"]);
    assert_eq!(anomalies(&overwritten, StrictSerializable), ["no-valid-execution"]);
    assert_eq!(conclude(&overwritten, Serializable).verdict(), Verdict::Consistent);
    let stale = sequential(REGISTERS, &[&doubtful[..], &["3 ok [:r 1 nil]"]].concat());
    assert_eq!(anomalies(&stale, StrictSerializable), ["G-single-item-realtime"]);
}

#[test]
fn the_initial_value_is_one_for_all_keys_or_one_for_each() {
    let mut history = concurrent(REGISTERS, &["0 ok [:r 1 0] [:r :x 0]"]);
    for (initial, verdict) in
        [("0", Verdict::Consistent), (r#"{"1":0,"x":0}"#, Verdict::Consistent), (r#"{"x":0}"#, Verdict::Violation)]
    {
        history.header.initial = json(&mut history, initial);
        assert_eq!(conclude(&history, Serializable).verdict(), verdict, "{initial}");
    }
}

#[test]
fn an_initial_element_does_not_pass_for_an_append() {
    let mut history = concurrent(LISTS, &["0 ok [:append 1 0] [:r 1 [0]]"]);
    history.header.initial = json(&mut history, "[0]");
    assert_eq!(anomalies(&history, Serializable), ["internal"]);
}

#[test]
fn steps_that_the_model_lacks_are_errors() {
    for (model, steps, cause) in [
        (LISTS, "0 ok [:w 1 1]", "has no `w` step"),
        (REGISTERS, "0 ok [:append 1 1]", "has no `append` step"),
        (LISTS, "0 ok [:r 1 5]", "not a list"),
        (LISTS, "0 ok [:r 1 #{5}]", "not a list"),
        (LISTS, "0 ok 1 2", "[f key value]"),
    ] {
        let conclusion = conclude(&concurrent(model, &[steps]), Serializable);
        assert!(matches!(&conclusion, Conclusion::Error(error) if error.cause.contains(cause)), "{conclusion:?}");
    }
    let empty = concurrent(LISTS, &["0 ok "]);
    assert_eq!(conclude(&empty, SnapshotIsolation).verdict(), Verdict::Consistent);
    assert_eq!(reason(&check(&empty, Linearizable).0.conclusion), Some(Reason::UnsupportedLevel));
}

#[test]
fn an_append_is_missed_even_if_its_value_is_repeated() {
    let history = concurrent("list-append", &["0 ok [:append 1 1] [:append 1 2]", "1 ok [:r 1 [2]] [:append 1 1]"]);
    assert!(anomalies(&history, ReadCommitted).contains(&"incompatible-order"));
}

#[test]
fn elles_names_for_levels_are_known() {
    for (name, level) in [
        ("PL-1", ReadUncommitted),
        ("PL-2", ReadCommitted),
        ("PL-2L", MonotonicView),
        ("PL-2+", ConsistentView),
        ("PL-2.99", RepeatableRead),
        ("PL-CS", CursorStability),
        ("PL-SI", SnapshotIsolation),
        ("PL-3", Serializable),
        ("conflict-serializable", Serializable),
        ("PL-SS", StrictSerializable),
        ("strong-session-PL-2", StrongSessionReadCommitted),
    ] {
        assert_eq!(name.parse(), Ok(level));
    }
}
