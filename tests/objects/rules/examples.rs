//! Histories in the shapes of real suites, checked with no options.

use histsweep::Level;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel::objects::{Claim, ObjectProof};

use super::proves;
use crate::{analyse, edn, read};

/// The model, and then the anomalies, the reason or the verdict.
fn outcome(text: &str, level: Option<Level>) -> String {
    let mut analysis = analyse(&mut read(text), level);
    let result = analysis.results.remove(0);
    let words = match &result.outcome.conclusion {
        Conclusion::Violation(findings) => findings.iter().map(|finding| finding.anomaly.name()).collect(),
        Conclusion::Unknown(undecided) => vec![undecided.reason.name()],
        other => vec![other.verdict().name()],
    };
    format!("{} {}", analysis.model.as_deref().unwrap_or("none"), words.join(" "))
}

/// Events from operations that follow one another, such as `write 1; !write 2; read -> [1]`, where `!` marks one that
/// fails and `?` one that times out. Each has a process of its own unless it begins with `=`.
fn serial(script: &str) -> String {
    let (mut events, mut process) = (Vec::new(), 0);
    for op in script.split(';').map(str::trim) {
        process += u32::from(!op.starts_with('='));
        let op = op.trim_start_matches('=');
        let kind = match op.as_bytes()[0] {
            b'!' => "fail",
            b'?' => "info",
            _ => "ok",
        };
        let op = op.trim_start_matches(['!', '?']);
        let (call, result) = op.split_once(" -> ").map_or((op, None), |(call, result)| (call, Some(result)));
        let (f, argument) = call.split_once(' ').unwrap_or((call, "nil"));
        events.push(format!("{process} invoke {f} {argument}; {process} {kind} {f} {}", result.unwrap_or(argument)));
    }
    edn(&events.join(";"))
}

fn expect(examples: &[(&str, &str)]) {
    for (script, expected) in examples {
        assert_eq!(outcome(&serial(script), None), *expected, "{script}");
    }
}

#[test]
fn workloads_named_read_and_write_are_told_apart_by_their_values() {
    expect(&[
        ("write 1; read -> 1", "register consistent"),
        ("write [1 2]; read -> [1 2]", "register consistent"),
        ("write 1; write 2; read -> #{1 2}", "causal-reverse consistent"),
        ("write 1; write 2; read -> [1 2]; read -> [2]", "causal-reverse causal-reverse"),
        ("write [7 1]; write [7 2]; read [7 nil] -> [7 #{2}]", "causal-reverse causal-reverse"),
        ("write 1; write 1; read -> #{1}", "causal-reverse repeated-values"),
        ("read -> [-1 -1]; write 5; read -> [5 5]", "dirty-reads consistent"),
        ("write 5; !write 6; read -> [5 5 6]", "dirty-reads aborted-read"),
        ("write 0; read 0; refresh; strong-read -> #{0}", "dirty-reads consistent"),
        ("write 0; write 1; read 0; !read 2", "dirty-reads no-final-read"),
        ("write 0; read 0 -> [0 [nil \"0_0\"]]", "sequential-keys consistent"),
        ("write 0; read 0 -> [0 [\"0_1\" nil]]", "sequential-keys monotonic-writes"),
        ("write 1; write 2; read -> [2]", "none ambiguous-model"),
        ("write 1; read -> #{\"x\"}", "none unsupported-workload"),
    ]);
}

#[test]
fn other_workloads_are_recognised() {
    expect(&[
        ("echo \"a\" -> {:echo \"a\" :type \"echo_ok\"}; ?echo \"b\"", "echo consistent"),
        ("echo \"a\" -> {:echo \"a\"}; echo \"b\" -> {:type \"echo_ok\"}", "echo wrong-echo"),
        ("insert [1 [nil 1]]; !insert [1 [2 nil]]; insert [2 [3 nil]]", "g2 consistent"),
        ("insert [1 [nil 1]]; insert [1 [2 nil]]", "g2 G2"),
        ("insert 1; insert 1", "priority-queue consistent"),
    ]);
}

#[test]
fn sets_banks_and_counters() {
    expect(&[
        ("add 50; add 51; read -> (nil 51)", "g-set lost-element garbage-read"),
        ("add 1; read -> [1 1]", "g-set duplicate"),
        ("broadcast 1; read -> [1 1]", "g-set consistent"),
        ("add 1; read -> [1]; add 2", "g-set consistent"),
        ("!add 1; read -> [1]", "g-set aborted-read"),
        ("transfer {:from 0 :to 1}; read -> {0 7, 1 3}; read -> {0 7, 9 3}", "bank unexpected-account"),
        ("transfer {:from 0 :to 1}; read -> {0 7, 1 3, 2 0}; read -> {0 10}", "bank consistent"),
    ]);
}

#[test]
fn a_counter_wraps_at_every_level() {
    let text = serial("add 9223372036854775807; =add 1; =read -> -9223372036854775808");
    for level in [Level::Linearizable, Level::Sequential, Level::Bounded, Level::Eventual] {
        assert_eq!(outcome(&text, Some(level)), "counter consistent", "{level}");
    }
}

#[test]
fn the_sums_of_many_pending_adds_are_not_tried_one_by_one() {
    let pending =
        |amounts: &mut dyn Iterator<Item = u64>| amounts.map(|amount| format!("?add {amount};")).collect::<String>();
    let powers = pending(&mut (0..60).map(|power| 1 << power)) + "?add 4611686018427387904;";
    let tens = pending(&mut std::iter::repeat_n(10, 5000));
    let scattered = pending(&mut (1..38).map(|power| 3u64.pow(power) + 1));
    for (adds, count, expected) in [
        (&powers, 1u64 << 59, "counter consistent"),
        (&powers, 1 << 61, "counter impossible-count"),
        (&tens, 49_990, "counter consistent"),
        (&tens, 49_995, "counter impossible-count"),
        (&scattered, 1 << 58, "counter pending-operations"),
    ] {
        assert_eq!(outcome(&serial(&format!("{adds} read -> {count}")), Some(Level::Eventual)), expected);
    }
}

#[test]
fn one_read_is_no_fork() {
    let mut history = read(&serial("write [[:w 1 1]]; read [[:r 1 nil] [:r 1 nil]] -> [[:r 1 nil] [:r 1 1]]"));
    analyse(&mut history, None);
    assert!(!proves(&history, Level::Invariant, ObjectProof::Claim(Claim::Fork(1, 1))));
}

#[test]
fn kafka() {
    let sends = "send [[:send 1 7]] -> [[:send 1 [0 7]]]; send [[:send 1 8]] -> [[:send 1 [2 8]]]";
    let [first, both] =
        ["[0 7]", "[0 7] [2 8]"].map(|records| format!("poll [[:poll]] -> [[:poll {{1 [{records}]}}]]"));
    for (rest, expected) in [
        (format!("?crash; assign [1]; =poll [[:poll]]; ={both}"), "consistent"),
        ("poll [[:poll]] -> [[:poll {\"1\" [[0 7] [2 8]]}]]".into(), "consistent"),
        (first.clone(), "no-final-read"),
        ("assign [1]; =poll [[:poll]]".into(), "no-final-read"),
        (format!("assign [1]; ={first}"), "no-final-read"),
        (format!("assign [1]; ={first}; =poll [[:poll]] -> [[:poll {{}}]]"), "unseen"),
        (format!("assign [1]; ={both}; ={both}"), "nonmonotonic-poll"),
        (format!("subscribe [1]; ={both}; ={both}"), "consistent"),
        ("send [[:send 1 7]] -> [[:send 1 [3 7]]]".into(), "repeated-values"),
        ("poll [[:poll]] -> [[:poll {1 [7]}]]".into(), "impossible-result"),
    ] {
        expect(&[(&format!("{sends}; {rest}"), &format!("kafka {expected}"))]);
    }
}

#[test]
fn a_chain_of_kafka_transactions_cannot_end_before_it_begins() {
    let text = edn("0 invoke txn [[:poll] [:send 2 1]]; 1 invoke poll [[:poll]]; 1 ok poll [[:poll {2 [[0 1]]}]];\
        2 invoke send [[:send 1 1]]; 2 ok send [[:send 1 [0 1]]]; 0 ok txn [[:poll {1 [[0 1]]}] [:send 2 [0 1]]]");
    assert_eq!(outcome(&text, None), "kafka G1c-realtime");
}

#[test]
fn what_kafka_events_say_outside_an_ok_value_is_used_and_kept() {
    let sends = serial("send [[:send 1 7] [:send 1 8]] -> [[:send 1 [0 7]] [:send 1 [1 8]]]");
    let poll = |kind: &str, records: &str, more: &str| {
        format!(
            "{{:process 5 :type :invoke :f :poll :value [[:poll]]}}\n{{:process 5 :type :{kind} :f :poll :value [[:poll {{1 [{records}]}}]] {more}}}\n"
        )
    };
    let seek = ["invoke", "ok"]
        .map(|kind| format!("{{:process 5 :type :{kind} :f :assign :value [1] :seek-to-beginning? true}}\n"))
        .concat();
    let both = poll("ok", "[0 7] [1 8]", "");
    for (rest, expected) in [
        (poll("ok", "[1 8] [0 7]", ""), "int-nonmonotonic-poll"),
        (poll("ok", "[1 8] [0 7]", ":rebalance-log [{:type :revoked :keys [1]}]"), "consistent"),
        (both.clone() + &seek + &both, "consistent"),
        (seek.clone() + &poll("ok", "[0 7]", ""), "unseen"),
        (poll("fail", "[4 7]", "") + &both, "duplicate"),
    ] {
        let text = sends.clone() + &rest;
        assert_eq!(outcome(&text, None), format!("kafka {expected}"), "{text}");
        assert_eq!(outcome(&crate::text(&read(&text)), None), format!("kafka {expected}"), "{text}");
    }
}

#[test]
fn a_fault_of_a_lock_with_owners_is_named() {
    let granted = |client: &str, fence: u32| format!("{{:client :{client} :fence {fence}}}");
    let (a_high, a_none, b_low, b_higher) = (granted("a", 5), granted("a", 0), granted("b", 4), granted("b", 6));
    expect(&[
        ("acquire :a; release :a; acquire :b; release :a", "owned-lock unheld-release"),
        ("acquire :a; release :b; acquire :b; release :a", "owned-lock unheld-release"),
        (&format!("acquire -> {a_high}; acquire -> {b_higher}"), "fenced-lock double-acquire"),
        (&format!("acquire -> {a_high}; release -> {a_none}; acquire -> {b_low}"), "fenced-lock stale-fence"),
    ]);
}

#[test]
fn a_message_cuts_a_long_value() {
    let long = "x".repeat(5000);
    let result = analyse(&mut read(&serial(&format!("{long} 1"))), None).results.remove(0);
    let Conclusion::Unknown(undecided) = result.outcome.conclusion else { panic!("no model has such a function") };
    assert!(undecided.cause.len() < 300, "{}", undecided.cause);

    let line = format!(r#"{{"process":0,"start":0,"end":1,"kind":{{"tag":"{long}"}},"result":{{"tag":"Ok"}}}}"#);
    let error = histsweep::format::read(&mut line.as_bytes(), "", None, &Default::default()).unwrap_err().to_string();
    assert!(error.len() < 1000 && error.ends_with("Append or Pop"), "{error}");
}
