//! Scripts that define `check(ops)`: what they are given, what they may answer, and those in `examples/models`.

use std::time::Duration;

use histsweep::internals::check::analysis::{Answered, Options, analyse};
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::reduce;
use histsweep::internals::check::script::Script;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Registry, Verdict, format};

/// A history from operations such as `0 read nil -> 1`, one after another. `|` in place of `;` makes two overlap. An
/// operation with no result returns its argument, and one whose result is `?` or `!` times out or fails.
fn history(operations: &str) -> History {
    let (mut text, mut time) = (String::new(), 0);
    for overlapping in operations.split(';') {
        let mut completions = Vec::new();
        let mut event = |process: &str, kind: &str, f: &str, value: &str| {
            time += 10;
            text += &format!("{{:process {process} :type :{kind} :f :{f} :value {value} :time {time}}}\n");
        };
        for operation in overlapping.split('|') {
            let [process, f, values] = operation.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{operation}")
            };
            let (input, output) = values.split_once(" -> ").unwrap_or((values, values));
            event(process, "invoke", f, input);
            completions.push(match output {
                "?" => (process, "info", f, input),
                "!" => (process, "fail", f, input),
                _ => (process, "ok", f, output),
            });
        }
        for (process, kind, f, value) in completions {
            event(process, kind, f, value);
        }
    }
    format::read(&mut text.as_bytes(), "", None, &Budget::default()).unwrap().0
}

fn answer(script: &Script, history: History, limits: Limits) -> Answered {
    script.answer(script.pose(history, &Options::default()), &Options::default(), &Budget::start(limits))
}

/// The names of the anomalies, or else the verdict with its message. Each violation must have a counterexample that
/// follows from the history and fails by itself.
fn outcome_within(source: &str, operations: &str, limits: Limits) -> String {
    let script = match Script::load("r.star", source, limits, &Registry::default()) {
        Ok(script) => script,
        Err(mistake) => return mistake.0,
    };
    let Answered { history, analysis } = answer(&script, history(operations), limits);
    let (conclusion, catalogue) = (&analysis.results[0].outcome.conclusion, script.registry().catalogue());
    for finding in conclusion.findings() {
        let reduction =
            reduce::reduce(&history, Level::Invariant, finding, script.registry(), &Budget::default()).unwrap();
        let derived = verify::derive(&history, Level::Invariant, &reduction.derivation, catalogue).unwrap();
        assert_eq!(derived.ops, reduction.counterexample.ops);
        assert_eq!(answer(&script, derived, limits).analysis.results[0].verdict(), Verdict::Violation);
    }
    match conclusion {
        Conclusion::Consistent(proof) => {
            verify::check(&history, Level::Invariant, proof.as_ref().unwrap(), catalogue).unwrap().to_string()
        }
        Conclusion::Violation(findings) => findings.iter().map(|finding| finding.name()).collect::<Vec<_>>().join(", "),
        Conclusion::Unknown(undecided) => format!("{}: {}", undecided.reason, undecided.cause),
        Conclusion::Error(malformed) => format!("error: {}", malformed.cause),
    }
}

fn outcome(source: &str, operations: &str) -> String {
    outcome_within(source, operations, Limits::default())
}

#[track_caller]
fn assert_outcomes(source: &str, cases: &[(&str, &str)]) {
    for (operations, expected) in cases {
        let found = outcome(source, operations);
        let is_right = found == *expected || (*expected == "unknown" && found.starts_with("undecided-by-rule"));
        assert!(is_right, "{operations}\nis {found}, not {expected}");
    }
}

#[test]
fn a_rule_sees_every_operation_with_its_outcome_and_times() {
    let source = "def check(ops):
    fields = 'index f input output client status pending call ret call_time ret_time line'.split()
    return unknown(' / '.join([' '.join([str(getattr(op, name)) for name in fields]) for op in ops]))";
    let seen = outcome(source, "0 put 1 -> 2 | 1 put 3 -> !; 2 put 4 -> ?");
    let expected = "0 put 1 2 0 ok False 0 2 10 30 3 / 1 put 3 None 1 fail False 1 3 20 40 2 / \
                    2 put 4 None 2 pending True 4 None 50 None 5";
    assert_eq!(seen, format!("undecided-by-rule: {expected}"));
}

#[test]
fn a_mistake_in_a_rule_is_an_error_and_never_a_verdict() {
    for (body, says) in [
        ("pass", "returns a value of type NoneType"),
        ("return True", "returns a value of type bool"),
        ("return violation('x', ops, '')", "must return a list"),
        ("return ['lost']", "a list that holds a value of type string"),
        ("return [ops[0]]", "a list that holds a value of type struct"),
        ("return [violation('x', [], '')]", "r.star:2: the second argument"),
        ("return [violation('x', [1], '')]", "r.star:2: the second argument"),
        ("return [violation('a: b', ops, '')]", "r.star:2: an anomaly is a name"),
        ("return ops[5]", "r.star:2: Index"),
        ("return []\ndef partition(op): return 1", "partition would never be called"),
    ] {
        let found = outcome(&format!("def check(ops):\n    {body}"), "0 put 1");
        assert!(found.contains(says), "{body}: {found}");
    }
}

#[test]
fn a_rule_that_runs_out_of_budget_is_unknown() {
    let limits = Limits { timeout: Duration::from_millis(50), max_memory: 16 << 20, max_states: None };
    let looping = |body| format!("def check(ops):\n    kept = []\n    for n in range(2000000000):\n        {body}");
    assert!(outcome_within(&looping("pass"), "0 put 1", limits).starts_with("timeout"));
    let patient = Limits { timeout: Duration::from_secs(60), ..limits };
    assert!(outcome_within(&looping("kept.append([n] * 1000)"), "0 put 1", patient).starts_with("memory"));
}

#[test]
fn a_counterexample_keeps_what_the_rule_needs_besides_what_it_cites() {
    let source = "def check(ops):
    removed = {op.input: op for op in ops if op.f == 'remove'}
    return [violation('ghost', [op], 'It is back.') for op in ops if op.f == 'see' and op.input in removed]";
    let script = Script::load("r.star", source, Limits::default(), &Registry::default()).unwrap();
    let noise: String = (10..30).map(|number| format!("0 remove {number}; ")).collect();
    let Answered { history, analysis } =
        answer(&script, history(&format!("{noise}0 remove 1; {noise}1 see 1; 1 see 1")), Limits::default());
    let [finding] = analysis.results[0].outcome.conclusion.findings() else { panic!("{analysis:?}") };
    assert_eq!(finding.signature, "ghost: r.star see");
    assert_eq!(finding.explanation, "It is back. The history has 2 of these.");
    let reduction = reduce::reduce(&history, Level::Invariant, finding, script.registry(), &Budget::default()).unwrap();
    assert_eq!((reduction.counterexample.ops.len(), reduction.finding.ops, reduction.minimal), (2, vec![1], true));
}

#[test]
fn a_model_may_have_a_helper_named_check() {
    let source =
        "initial = 0\ndef check(op): return op.input == 1\ndef step(state, op): return [state] if check(op) else []";
    let script = Script::load("m.star", source, Limits::default(), &Registry::default()).unwrap();
    let result = answer(&script, history("0 put 1"), Limits::default()).analysis.results.remove(0);
    assert_eq!((result.level, result.verdict()), (Some(Level::Linearizable), Verdict::Consistent));
}

macro_rules! shipped {
    ($file:literal) => {
        ($file, include_str!(concat!("../../examples/models/", $file)))
    };
}

/// Also requires that the first case, checked with no model, names the script.
#[track_caller]
fn assert_shipped((file, source): (&str, &str), cases: &[(&str, &str)]) {
    assert_outcomes(source, cases);
    let analysis = analyse(&history(cases[0].0), &Options::default(), &Registry::default(), &Budget::default());
    let conclusion = &analysis.results[0].outcome.conclusion;
    let Conclusion::Unknown(undecided) = conclusion else { panic!("as {:?}: {conclusion:?}", analysis.model) };
    assert!(undecided.to_string().contains(&format!("examples/models/{file}")), "{undecided}");
}

#[test]
fn tidb_monotonic() {
    let read = "read {0 nil 1 nil} ->";
    let cases = [
        (format!("0 inc 0 -> {{0 0}}; 1 {read} {{0 0 1 -1}} | 0 inc 1 -> {{}}; 1 {read} {{0 0 1 0}}"), "consistent"),
        (format!("0 {read} {{0 1 1 0}} | 1 {read} {{0 0 1 1}}"), "nonmonotonic-read"),
        (format!("0 inc 0 -> {{0 3}}; 1 {read} {{0 2 1 0}}"), "nonmonotonic-read"),
        (format!("0 inc 0 -> {{0 3}} | 1 {read} {{0 2 1 0}}"), "consistent"),
        (
            format!("0 {read} {{0 5}}; 0 {read} {{0 4}}; 0 inc 1 -> {{1 8}}; 0 inc 1 -> {{1 3}}"),
            "nonmonotonic-read, nonmonotonic-read",
        ),
        ("0 inc 0 -> {0 0}".into(), "unknown"),
    ];
    assert_shipped(
        shipped!("tidb_monotonic.star"),
        &cases.each_ref().map(|(history, expected)| (history.as_str(), *expected)),
    );
}

/// The script's search for a cycle, against trying every order of a few operations.
#[test]
fn tidb_monotonic_agrees_with_brute_force() {
    struct Read {
        round: u32,
        saw: [u32; 2],
    }
    fn has_an_order(left: &[&Read]) -> bool {
        let must_follow =
            |read: &Read, other: &Read| other.round < read.round || (0..2).any(|key| other.saw[key] < read.saw[key]);
        let can_be_first = |place: usize| {
            let rest = [&left[..place], &left[place + 1..]].concat();
            !rest.iter().any(|other| must_follow(left[place], other)) && has_an_order(&rest)
        };
        left.is_empty() || (0..left.len()).any(can_be_first)
    }
    for seed in 0..crate::cases() / 3 {
        let (mut rng, mut round, mut text) = (fastrand::Rng::with_seed(seed), 0, String::new());
        let mut reads = Vec::new();
        for process in 0..rng.u32(2..5) {
            if process > 0 {
                let overlaps = rng.u32(..4) > 0;
                round += u32::from(!overlaps);
                text += if overlaps { " | " } else { "; " };
            }
            let saw = [round + rng.u32(..3), round + rng.u32(..2)];
            text += &format!("{process} read {{0 nil 1 nil}} -> {{0 {} 1 {}}}", saw[0], saw[1]);
            reads.push(Read { round, saw });
        }
        let expected = if has_an_order(&reads.iter().collect::<Vec<_>>()) { "consistent" } else { "nonmonotonic-read" };
        assert_outcomes(shipped!("tidb_monotonic.star").1, &[(&text, expected)]);
    }
}

#[test]
fn cockroachdb_monotonic() {
    // The timestamps have 96 bits.
    let row = |value: u32, time: u32| format!("{{:val {value} :sts 1467000000000000000000000000{time}N :process 0}}");
    let adds = format!("0 add nil -> {}; 0 add nil -> {}; 1 add nil -> ?", row(0, 1), row(1, 2));
    let read = |rows: &[(u32, u32)]| {
        format!("{adds}; 2 read nil -> [{}]", rows.iter().map(|&(value, time)| row(value, time)).collect::<String>())
    };
    let keyed = format!("0 add [7 nil] -> [7 {0}]; 0 read [7 nil] -> [7 [{0}]]; 0 read [8 nil] -> [8 []]", row(0, 1));
    let cases = [
        (read(&[(0, 1), (1, 2), (2, 3)]), "consistent"),
        (keyed, "consistent"),
        (read(&[(0, 1)]), "lost-write"),
        (read(&[(0, 1), (1, 2), (1, 3)]), "duplicate"),
        (read(&[(1, 1), (0, 2)]), "out-of-order"),
        (read(&[(0, 2), (1, 1)]), "unsorted-read"),
        (adds.clone(), "unknown"),
    ];
    assert_shipped(
        shipped!("cockroachdb_monotonic.star"),
        &cases.each_ref().map(|(history, expected)| (history.as_str(), *expected)),
    );
}

#[test]
fn yugabytedb_monotonic() {
    let cases = [
        ("0 inc nil; 0 inc nil; 1 read nil -> 2; 2 read nil -> 1; 2 read nil -> nil; 2 read nil -> 1", "consistent"),
        ("0 inc nil; 0 inc nil; 1 read nil -> 2; 1 read nil -> ?; 2 read nil -> 0", "consistent"),
        ("0 inc nil; 0 inc nil; 1 read nil -> 2; 1 read nil -> 1", "monotonic-reads"),
        ("0 inc nil; 1 read nil -> !", "unknown"),
    ];
    assert_shipped(shipped!("yugabytedb_monotonic.star"), &cases);
}

#[test]
fn mysql_mav() {
    let cases = [
        ("0 write nil; 0 write nil | 1 read nil -> {:a1 1 :b2 2 :a2 2}", "consistent"),
        ("0 write nil | 1 read nil -> {:a1 0 :b2 1 :a2 0}", "fractured-read"),
        ("0 write nil | 1 read nil -> {:a1 1 :b2 0 :a2 1}", "fractured-read"),
        ("0 write nil", "unknown"),
    ];
    assert_shipped(shipped!("mysql_mav.star"), &cases);
}

#[test]
fn nats_stream() {
    let publish = r#"0 publish "0-0" | 1 publish "1-0" -> ?; 0 publish "0-1"; 0 publish "0-2""#;
    let whole = r#"0 fetch nil -> ["0-0" "0-1"]; 0 fetch nil -> ["1-0" "0-2"]"#;
    let cases = [
        // Process 3 is the thread of process 1, and process 5 goes on with its consumer.
        (format!(r#"{whole}; 3 fetch nil -> ["0-0"]; 3 fetch nil -> ?; 5 fetch nil -> ["0-1" "0-2"]"#), "consistent"),
        (r#"0 fetch nil -> ["0-0" "0-2"]"#.into(), "lost-write"),
        (r#"0 fetch nil -> ["0-0" "0-1"]; 0 fetch nil -> []"#.into(), "lost-write"),
        (format!(r#"{whole}; 3 fetch nil -> ?; 5 fetch nil -> ["0-2"]"#), "divergence"),
        (format!(r#"{whole}; 0 fetch nil -> ["9-9"]"#), "garbage-read"),
        (r#"0 fetch nil -> ["0-0" "0-1"]"#.into(), "unknown"),
        (r#"3 fetch nil -> ["0-0"]; 3 fetch nil -> ?; 5 fetch nil -> ["0-2"]"#.into(), "unknown"),
    ];
    let cases = cases.map(|(reads, expected): (String, _)| (format!("{publish}; {reads}"), expected));
    assert_shipped(
        shipped!("nats_stream.star"),
        &cases.each_ref().map(|(history, expected)| (history.as_str(), *expected)),
    );
}

#[test]
fn etcd_watch() {
    let first =
        "0 write 1; 0 write 2; 1 watch nil -> {:revision 2 :log [1]}; 1 final-watch nil -> {:revision 3 :log [2]}";
    let cases = [
        ("{:revision 3 :log [1 2]}", "consistent"),
        ("{:revision 3 :log [2 1]}", "divergence"),
        ("{:revision 3 :log [1]}", "missed-event"),
        ("{:revision 2 :log [1]}", "unknown"),
    ];
    let cases = cases.map(|(second, expected)| (format!("{first}; 2 final-watch nil -> {second}"), expected));
    assert_shipped(
        shipped!("etcd_watch.star"),
        &cases.each_ref().map(|(history, expected)| (history.as_str(), *expected)),
    );
}
