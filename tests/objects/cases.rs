//! Small histories with known answers, checked with no options unless one is shown.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::reduce;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::{Op, Status};
use histsweep::{History, Level, Verdict};

use crate::{analyse, edn, read, registry, reread};

/// EDN from operations that do not overlap, such as `0 write 1; 1 read -> 2; 2 ?write 3; 0 !write 4`, where `?` is
/// pending and `!` failed.
fn serial(ops: &str) -> String {
    let events = |op: &str| {
        let (process, op) = op.trim().split_once(' ').unwrap();
        let (call, result) = op.split_once(" -> ").map_or((op, None), |(call, result)| (call, Some(result)));
        let kind = if call.starts_with('?') {
            "info"
        } else if call.starts_with('!') {
            "fail"
        } else {
            "ok"
        };
        let call = call.trim_start_matches(['?', '!']);
        let completion = result.map_or(call.into(), |result| format!("{} {result}", call.split(' ').next().unwrap()));
        edn(&format!("{process} invoke {call}; {process} {kind} {completion}"))
    };
    ops.split(';').map(events).collect()
}

/// The model and level, then the verdict's name, anomaly or reason. A violation must also shrink to one.
fn answer_with(mut history: History, options: &Options, limits: Limits) -> String {
    let analysis = crate::analyse_with(&mut history, options, &Budget::start(limits));
    let result = &analysis.results[0];
    let word = match &result.outcome.conclusion {
        Conclusion::Violation(findings) => {
            let reduction =
                reduce::reduce(&history, result.level.unwrap(), &findings[0], registry(), &Budget::default()).unwrap();
            assert!(reduction.finding.proof.is_some() && reduction.minimal, "{reduction:?}");
            assert_eq!(analyse(&mut reread(&reduction.counterexample), None).results[0].verdict(), Verdict::Violation);
            findings[0].anomaly.name()
        }
        Conclusion::Unknown(undecided) => undecided.reason.name(),
        other => other.verdict().name(),
    };
    [analysis.model.as_deref(), result.level.map(Level::name), Some(word)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn expect(options: Options, table: &[(&str, &str)]) {
    for (ops, expected) in table {
        let text = if ops.contains("invoke") { edn(ops) } else { serial(ops) };
        assert_eq!(answer_with(read(&text), &options, Limits::default()), *expected, "{ops}");
    }
}

fn at(level: Level) -> Options {
    Options { levels: vec![level], ..Options::default() }
}

#[test]
fn violations_are_named_by_kind() {
    expect(
        Options::default(),
        &[
            ("0 write 1; 0 write 2; 1 read -> 1", "register linearizable stale-read"),
            ("0 write 1; 1 read -> nil", "register linearizable stale-read"),
            ("0 write 6; 1 read -> \"6\"", "register linearizable garbage-read"),
            ("0 write 1; 0 !write 2; 1 read -> 2", "register linearizable aborted-read"),
            ("1 read -> 2; 0 write 2", "register linearizable future-read"),
            ("0 write 1; 0 cas [1 2]; 1 cas [1 3]", "cas-register linearizable lost-write"),
            ("0 acquire; 1 acquire", "mutex linearizable double-acquire"),
            ("0 release", "mutex linearizable unheld-release"),
            ("0 enqueue 1; 0 dequeue -> 1; 1 dequeue -> 1", "queue linearizable duplicate"),
            ("0 enqueue 1; 1 dequeue -> nil", "queue linearizable lost-element"),
            ("0 push 1; 0 push 2; 1 pop -> 1", "stack linearizable out-of-order"),
            ("0 insert 2; 0 insert 1; 1 poll -> 2", "priority-queue linearizable out-of-order"),
            ("0 append [1 \"a\"]; 0 append [1 \"b\"]; 1 get [1 nil] -> [1 \"a\"]", "kv linearizable stale-read"),
            ("0 append [1 \"a\"]; 1 get [1 nil] -> [1 \"ab\"]", "kv linearizable garbage-read"),
            ("0 add 1; 0 remove 1; 1 contains 1 -> true", "set linearizable stale-read"),
            ("0 add 1; 0 contains 1 -> true; 0 read nil -> 7", "set linearizable impossible-result"),
        ],
    );
}

#[test]
fn a_pending_operation_takes_effect_once_at_most_and_after_its_call() {
    expect(
        Options::default(),
        &[
            ("0 ?write 8; 1 write 5; 1 read -> 8", "register linearizable consistent"),
            ("0 ?write 8; 1 read -> 8; 1 write 5; 1 write 5; 1 read -> 8", "register linearizable stale-read"),
            ("0 ?write 8; 2 ?write 8; 1 read -> 8; 1 write 5; 1 read -> 8", "register linearizable consistent"),
            ("0 write 1; 0 write 1; 2 ?cas [2 3]; 3 ?cas [1 2]; 1 read -> 3", "cas-register linearizable consistent"),
            ("0 enqueue 1; 0 enqueue 2; 2 ?dequeue; 1 dequeue -> 2", "queue linearizable consistent"),
            ("0 push 1; 0 push 2; 0 push 3; 2 ?pop; 1 pop -> 1", "stack linearizable out-of-order"),
        ],
    );
}

#[test]
fn what_was_only_guessed_is_never_a_violation() {
    expect(
        Options::default(),
        &[
            ("0 read -> 0; 0 write 1; 0 read -> 1", "register linearizable initial-value"),
            ("0 read -> 0; 0 write 1; 0 write 2; 0 read -> 1", "register linearizable stale-read"),
            ("0 read -> nil; 0 read -> 0", "register linearizable garbage-read"),
            ("0 write 1; 0 read -> \"1\"; 0 write 2; 0 read -> \"2\"", "register linearizable ambiguous-model"),
            ("0 write [1 5]; 0 write [2 6]; 0 read -> [1 5]", "register linearizable ambiguous-model"),
            ("0 add 1", "ambiguous-model"),
            ("0 add-job 1", "unsupported-workload"),
            ("0 add {:a 1}; 0 read -> 3", "counter bounded unsupported-workload"),
            ("0 !write 1; 1 ?read", "register linearizable nothing-observed"),
            ("0 write 1 -> 2", "register linearizable unsupported-workload"),
        ],
    );
    let from = |initial: &str| Options { initial: Some(initial.into()), ..Options::default() };
    expect(from("null"), &[("0 read -> 0", "register linearizable garbage-read")]);
    expect(
        from(r#"{"1":7}"#),
        &[("0 read [1 nil] -> [1 7]; 0 read [2 nil] -> [2 nil]", "register linearizable consistent")],
    );
    expect(at(Level::Serializable), &[("0 write 1", "register serializable unsupported-level")]);
}

#[test]
fn keys_are_told_from_pairs() {
    expect(
        Options::default(),
        &[
            ("0 write 2; 0 cas [2 3]; 0 read -> 3", "cas-register linearizable consistent"),
            (
                "0 write [1 2]; 0 write [2 3]; 0 cas [1 [2 4]]; 0 read [2 nil] -> [2 3]",
                "cas-register linearizable consistent",
            ),
            ("0 write [1 2]; 0 write [2 3]; 0 read -> [2 3]", "register linearizable consistent"),
            ("0 read [1 nil] -> [2 nil]", "error"),
            ("0 txn [1 [[:w 1 2]]] -> [1 [[:w 1 3]]]", "error"),
            ("0 write [1 2]; 0 write [2 3]; 0 !read; 0 read [1 nil] -> [1 2]", "register linearizable consistent"),
            ("0 write [1 2]; 0 write [2 3]; 0 write 4; 0 read [1 nil] -> [1 2]", "ambiguous-model"),
            ("0 acquire [1 nil]; 1 acquire [2 nil]", "mutex linearizable consistent"),
        ],
    );
}

#[test]
fn the_stock_checkers_judge_as_jepsen_does() {
    expect(
        Options::default(),
        &[
            ("0 add 1; 1 read -> []; 0 ?add 2; 1 read -> #{1}", "g-set eventual consistent"),
            ("0 add 1; 0 add 2; 1 read -> [2]", "g-set eventual lost-element"),
            ("0 ?add 1; 1 read -> [1]; 1 read -> []", "g-set eventual lost-element"),
            ("0 add 1; 1 read -> [1 9]", "g-set eventual garbage-read"),
            ("1 read -> []; 0 add 1", "g-set eventual no-final-read"),
            (
                "0 add [1 5]; 0 add [2 6]; 1 read [1 nil] -> [1 [5]]; 1 read [2 nil] -> [2 []]",
                "g-set eventual lost-element",
            ),
            ("0 add 2; 1 ?add 4; 0 read -> 3", "counter bounded consistent"),
            ("0 add 2; 1 ?add -4; 0 read -> 3", "counter bounded overcount"),
            ("0 add 2; 0 add 3; 1 read -> 2", "counter bounded stale-read"),
            ("0 enqueue 1; 0 enqueue 2; 1 dequeue -> 2; 1 drain -> [1 2]", "queue eventual consistent"),
            ("0 enqueue 1; 0 enqueue 2; 1 drain -> [2]", "queue eventual lost-element"),
            ("0 enqueue 1; 2 ?dequeue; 1 drain -> []", "queue eventual consistent"),
            ("0 enqueue 1; 2 ?drain; 1 drain -> []; 0 enqueue 2; 1 drain -> []", "queue eventual pending-operations"),
            ("1 drain -> [7]", "queue eventual garbage-read"),
            ("0 read -> {0 5, 1 5}; 0 transfer {:from 0}; 0 read -> {0 4, 1 6}", "bank invariant consistent"),
            ("0 read -> {0 5, 1 5}; 0 read -> {0 4, 1 5}", "bank invariant wrong-total"),
            ("0 read -> {0 11, 1 -1}", "bank invariant negative-balance"),
            ("0 transfer {}; 0 read -> {0 nil}", "bank invariant impossible-result"),
            ("0 generate -> 1; 1 generate -> 2; 0 generate -> 1", "unique-ids invariant duplicate"),
            (
                "0 read [[:r 1 nil] [:r 2 nil]] -> [[:r 1 1] [:r 2 nil]]; 1 read [[:r 2 nil] [:r 1 nil]] -> [[:r 2 1] [:r 1 nil]]",
                "long-fork invariant long-fork",
            ),
        ],
    );
    let allowed = Options { initial: Some(r#"{"total":10,"negative_balances":true}"#.into()), ..Options::default() };
    expect(
        allowed,
        &[("0 read -> {0 11, 1 -1}", "bank invariant consistent"), ("0 read -> {0 11}", "bank invariant wrong-total")],
    );
    expect(
        at(Level::Eventual),
        &[
            ("0 add 2; 1 ?add 4; 0 read -> 3", "counter eventual impossible-count"),
            ("0 add 2; 1 ?add 4; 0 read -> 0; 0 read -> 6", "counter eventual consistent"),
            ("0 read -> 0; 0 add 2", "counter eventual no-final-read"),
            ("0 write 1; 1 write 2; 0 read -> 1; 1 read -> 1", "register eventual consistent"),
            ("0 write 1; 1 write 2; 0 read -> 1; 1 read -> 2", "register eventual divergence"),
            ("0 write 1; 0 read -> nil", "register eventual lost-write"),
        ],
    );
}

#[test]
fn causal_violations_name_the_session_guarantee() {
    expect(
        at(Level::Causal),
        &[
            ("0 write 1; 0 read -> nil", "register causal read-your-writes"),
            ("0 write 1; 1 read -> 1; 1 read -> nil", "register causal monotonic-reads"),
            (
                "0 write [1 1]; 0 write [2 1]; 1 read [2 nil] -> [2 1]; 1 read [1 nil] -> [1 nil]",
                "register causal monotonic-writes",
            ),
            (
                "0 write [1 1]; 1 read [1 nil] -> [1 1]; 1 write [2 1]; 2 read [2 nil] -> [2 1]; 2 read [1 nil] -> [1 nil]",
                "register causal writes-follow-reads",
            ),
            ("0 write 1; 0 write 1; 0 read -> nil", "register causal read-your-writes"),
            ("0 write 1; 0 write 2; 0 write 1; 1 read -> 2; 1 read -> 1", "register causal consistent"),
            ("0 write 1; 0 write 1; 0 write 2; 1 read -> 2; 1 read -> 1", "register causal stale-read"),
        ],
    );
}

#[test]
fn the_strongest_level_is_found() {
    let strongest = |ops| analyse(&mut read(&serial(ops)), None).strongest_level;
    assert_eq!(strongest("0 write 1; 1 read -> 1"), Some(Level::Linearizable));
    assert_eq!(strongest("0 write 1; 1 read -> nil"), Some(Level::Sequential));
    assert_eq!(
        strongest("0 write [1 1]; 1 write [2 1]; 0 read [2 nil] -> [2 nil]; 1 read [1 nil] -> [1 nil]"),
        Some(Level::Causal)
    );
    assert_eq!(strongest("0 write 1; 1 read -> 9"), None);
    assert_eq!(strongest("0 add 0; 0 add 1; 1 read -> 1"), Some(Level::Linearizable));
}

#[test]
fn an_exhausted_budget_is_unknown() {
    let history = generate(&Settings { operations: 5000, ..Settings::default() }).unwrap();
    let usual = Limits::default();
    for (limits, reason) in [
        (Limits { max_states: Some(100), ..usual }, "states"),
        (Limits { max_memory: 1000, ..usual }, "memory"),
        (Limits { timeout: Default::default(), ..usual }, "timeout"),
    ] {
        assert_eq!(
            answer_with(history.clone(), &Options::default(), limits),
            format!("cas-register linearizable {reason}")
        );
    }
}

#[test]
fn a_late_fault_is_found_where_the_exact_search_cannot_reach() {
    for (model, fault) in [("deque", "out-of-order"), ("multi-register", "stale-read"), ("bounded-queue", "duplicate")]
    {
        let settings = Settings {
            model: model.into(),
            operations: 3000,
            clients: 10,
            fault: Some(fault.into()),
            ..Settings::default()
        };
        let limits = Limits { max_states: Some(5_000_000), ..Limits::default() };
        let mut history = generate(&settings).unwrap();
        let analysis = crate::analyse_with(&mut history, &Options::default(), &Budget::start(limits));
        assert_eq!(analysis.results[0].outcome.conclusion.findings()[0].anomaly.name(), fault, "{model}");
    }
}

#[test]
fn a_late_fault_in_a_long_history_does_not_wait_for_the_plain_search() {
    let fault = Some("stale-read".into());
    let settings = Settings {
        model: "lww-register".into(),
        operations: 20_000,
        clients: 10,
        seed: 7,
        fault,
        ..Settings::default()
    };
    let limits = Limits { max_states: Some(400_000), ..Limits::default() };
    let answer = answer_with(generate(&settings).unwrap(), &Options::default(), limits);
    assert_eq!(answer, "lww-register linearizable stale-read");
}

#[test]
fn any_number_of_clients_is_decided() {
    for (clients, fault) in
        [70, 300].into_iter().flat_map(|clients| [(clients, None), (clients, Some("stale-read".to_owned()))])
    {
        let expected = format!("cas-register linearizable {}", fault.as_deref().unwrap_or("consistent"));
        let history =
            generate(&Settings { operations: 2000, clients, pending: 0.01, fault, ..Settings::default() }).unwrap();
        assert_eq!(answer_with(history, &Options::default(), Limits::default()), expected);
    }
}

/// Generates a history, and answers for it in a number of states that no blind search would do with.
#[track_caller]
fn expect_generated(model: &str, level: Level, settings: Settings, expected: &str) {
    let history = generate(&Settings { model: model.into(), level: Some(level), ..settings }).unwrap();
    let limits = Limits { max_states: Some(5_000_000), ..Limits::default() };
    assert_eq!(answer_with(history, &Options::default(), limits), format!("{model} {level} {expected}"));
}

#[test]
fn long_sequential_histories_are_decided() {
    let long = Settings { operations: 2000, clients: 10, ..Settings::default() };
    for model in ["register", "cas-register", "kv", "g-set", "counter"] {
        expect_generated(model, Level::Sequential, long.clone(), "consistent");
    }
    for values in [0, 5] {
        let keyed = Settings { keys: Some(20), values: Some(values), ..long.clone() };
        expect_generated("cas-register", Level::Sequential, keyed, "consistent");
    }
    for model in ["multi-register", "queue", "stack", "deque"] {
        expect_generated(model, Level::Sequential, Settings { operations: 150, ..Settings::default() }, "consistent");
    }
}

#[test]
fn a_deep_sequential_violation_is_found_and_shrinks() {
    let fault = Some("stale-read".into());
    let faulty = Settings { operations: 2000, clients: 10, pending: 0.02, fault, fault_at: 0.8, ..Settings::default() };
    for model in ["register", "cas-register", "multi-register", "kv", "set", "g-set", "counter"] {
        expect_generated(model, Level::Sequential, faulty.clone(), "stale-read");
    }
}

#[test]
fn many_clients_and_timeouts_hide_no_fault() {
    let wide = Settings { operations: 2000, clients: 40, pending: 0.05, ..Settings::default() };
    for model in ["max-register", "lww-register"] {
        expect_generated(model, Level::Linearizable, wide.clone(), "consistent");
    }
    expect_generated("multi-register", Level::Linearizable, Settings { values: Some(0), ..wide.clone() }, "consistent");
    for (model, fault) in [
        ("max-register", "stale-read"),
        ("multi-register", "stale-read"),
        ("deque", "out-of-order"),
        ("stack", "out-of-order"),
    ] {
        let settings = Settings { values: Some(4), fault: Some(fault.into()), ..wide.clone() };
        expect_generated(model, Level::Linearizable, settings, fault);
    }
}

#[test]
fn a_pending_update_that_was_seen_must_have_been_legal() {
    expect(
        at(Level::Sequential),
        &[
            ("0 write 1; 0 ?cas [1 2]; 1 read -> 2", "cas-register sequential consistent"),
            ("0 write 1; 0 write 3; 0 ?cas [1 2]; 1 read -> 2", "cas-register sequential no-valid-order"),
            ("0 ?cas [1 2]; 0 write 1; 1 read -> 2", "cas-register sequential consistent"),
        ],
    );
}

#[test]
fn collections_whose_values_repeat_are_decided() {
    let long = Settings { operations: 2000, clients: 10, values: Some(4), ..Settings::default() };
    let seldom = Settings { clients: 50, values: Some(50_000), ..long.clone() };
    for model in ["queue", "stack", "priority-queue", "unordered-queue"] {
        for settings in [long.clone(), Settings { clients: 5, pending: 0.01, ..long.clone() }, seldom.clone()] {
            expect_generated(model, Level::Linearizable, settings, "consistent");
        }
    }
}

#[test]
fn partitions_leave_containers_and_counters_decided() {
    let cut = Settings { operations: 2000, clients: 30, partitions: true, ..Settings::default() };
    for model in ["queue", "stack", "deque", "priority-queue", "unordered-queue"] {
        expect_generated(model, Level::Linearizable, cut.clone(), "consistent");
        expect_generated(model, Level::Sequential, Settings { clients: 10, ..cut.clone() }, "consistent");
    }
    expect_generated("queue", Level::Linearizable, Settings { values: Some(5), ..cut.clone() }, "consistent");
    expect_generated("counter", Level::Linearizable, cut, "consistent");
}

#[test]
fn ranked_registers_are_decided_at_sequential() {
    let long = Settings { operations: 3000, clients: 10, partitions: true, ..Settings::default() };
    for model in ["max-register", "min-register", "lww-register"] {
        expect_generated(model, Level::Sequential, long.clone(), "consistent");
        let faulty = Settings { fault: Some("stale-read".into()), ..long.clone() };
        expect_generated(model, Level::Sequential, faulty, "stale-read");
    }
}

#[test]
fn a_peek_or_an_initial_element_after_many_overlapping_insertions_costs_little() {
    const CLIENTS: usize = 40;
    let all = |kind, f| (0..CLIENTS).map(|client| format!("{client} {kind} {f} {client};")).collect::<String>();
    let limits = Limits { max_states: Some(20_000), ..Limits::default() };
    for (put, take) in [("enqueue", "dequeue"), ("push", "pop")] {
        let start = all("invoke", put) + &all("ok", put);
        for (initial, seen, taken, holds) in [("[]", 7, 7, true), ("[]", 7, 8, false), ("[99]", 7, 7, put == "push")] {
            let end = format!("0 invoke peek; 0 ok peek {seen}; 0 invoke {take}; 0 ok {take} {taken}");
            let options = Options { initial: Some(initial.into()), ..Options::default() };
            let answer = answer_with(read(&edn(&(start.clone() + &end))), &options, limits);
            assert!(answer.ends_with("consistent") == holds && !answer.ends_with("states"), "{put} {end}: {answer}");
        }
    }
}

#[test]
fn a_partition_times_out_a_twentieth_of_the_operations_in_bursts() {
    let history = generate(&Settings { operations: 10_000, partitions: true, ..Settings::default() }).unwrap();
    let pending = |ops: &[Op]| ops.iter().filter(|op| op.status == Status::Pending).count();
    for (stretch, ops) in history.ops.chunks(1000).enumerate() {
        let expected = if stretch % 2 == 0 { 0..1 } else { 60..140 };
        assert!(expected.contains(&pending(ops)), "stretch {stretch}");
    }
}

#[test]
fn faults_among_ordinary_operations_are_found() {
    for fault in ["split-brain", "dropped-updates"] {
        let settings =
            Settings { model: "queue".into(), fault: Some(fault.into()), fault_at: 0.5, ..Settings::default() };
        let result = analyse(&mut generate(&settings).unwrap(), None).results.remove(0);
        assert_eq!(result.verdict(), Verdict::Violation, "{fault}");
    }
}

#[test]
fn an_add_that_is_lost_while_others_are_pending_is_shown_by_two_reads() {
    let mut history = read(&serial("1 ?add 5; 2 ?add 1; 0 read -> 5; 0 add 2; 0 add 3; 0 read -> 8"));
    let result = analyse(&mut history, Some(Level::Linearizable)).results.remove(0);
    let finding = &result.outcome.conclusion.findings()[0];
    assert!(result.verified && finding.explanation.contains("at least 10"), "{finding:?}");
    let reduction = reduce::reduce(&history, Level::Linearizable, finding, registry(), &Budget::default()).unwrap();
    assert_eq!(reduction.counterexample.ops.len(), 4);
}

#[test]
fn a_long_history_of_no_collection_shrinks_by_blocks() {
    let (model, level, fault) = ("max-register".into(), Level::Sequential, Some("split-brain".into()));
    let usual =
        Settings { operations: 2000, clients: 10, partitions: true, fault_at: 0.6, seed: 11, ..Settings::default() };
    let mut history = generate(&Settings { model, level: Some(level), fault, ..usual }).unwrap();
    let result = analyse(&mut history, None).results.remove(0);
    let finding = &result.outcome.conclusion.findings()[0];
    let reduction = reduce::reduce(&history, level, finding, registry(), &Budget::default()).unwrap();
    assert!(reduction.counterexample.ops.len() <= 25 && reduction.finding.proof.is_some());
}
