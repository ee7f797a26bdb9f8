//! Models are told from shapes, no result is ignored, and a model's levels do not contradict each other.

use histsweep::analysis::{Options, analyse};
use histsweep::budget::Budget;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::workload::{Statement, generate};
use histsweep::internals::kernel::transactions::Isolation;
use histsweep::{History, Level, Registry, Value, Verdict};

use crate::{analysis, answer, answers, edn, serial};

fn model(name: &str) -> Options {
    Options { model: Some(name.into()), ..Options::default() }
}

#[test]
fn results_must_have_the_shapes_of_the_arguments() {
    for operations in [
        "write nil; read nil -> {:a 1}",
        "put 1; get nil -> {:value 1}",
        "enqueue 1; dequeue nil -> {:message 1}",
        "push 1; pop nil -> [1 :ok]",
        "add 1; remove 2; read nil -> [{:id 1}]",
    ] {
        assert_eq!(answer(&serial(operations)), "unsupported-workload", "{operations}");
    }
    let versions = analysis(&serial("read [nil nil]"), &Options::default());
    assert_eq!(versions.model.unwrap(), "versioned-register");
}

#[test]
fn a_register_may_have_started_at_a_value_that_nobody_writes() {
    for operations in [
        "read nil -> :none; write 3; read nil -> 3",
        "get nil -> \"\"; put 3; get nil -> 3",
        "get nil -> 0; put 1; get nil -> 1",
        "put 1; get nil -> 1; delete nil; get nil -> 0",
        "txn [[:r 1 nil]] -> [[:r 1 -1]]; txn [[:w 1 2]]; txn [[:w 1 2]]",
    ] {
        assert_eq!(answer(&serial(operations)), "initial-value", "{operations}");
    }
    for operations in [
        "write 3; read nil -> 3; read nil -> :none",
        "read nil; read nil -> 7; write 3",
        "read nil -> 7; read nil -> 8; write 3",
        "read nil -> 3",
        "put 0; delete nil; get nil; get nil -> 0",
        "read nil -> {1 {2 3}}",
        "read nil -> 7; write 3; read nil -> 7",
    ] {
        assert_eq!(answer(&serial(operations)), "violation", "{operations}");
    }
}

#[test]
fn a_pass_is_doubted_if_the_model_was_inferred_and_the_run_failed() {
    let text = serial("add 1; add 2; read nil -> (2 1)");
    let run = Statement { passed: Some(false), ..Statement::default() };
    assert_eq!(answers(&text, &Options { run: run.clone(), ..Options::default() }), ["ambiguous-model"]);
    assert_eq!(answers(&text, &Options { run: run.clone(), ..model("g-set") }), ["consistent"]);
    let named = Statement { workload: Some("g-set".into()), ..run };
    assert_eq!(answers(&text, &Options { run: named, ..Options::default() }), ["consistent"]);
}

#[test]
fn a_result_that_the_model_cannot_read_is_an_error() {
    for (name, operations, should_give) in [
        ("fenced-lock", "acquire :a -> \"5\"", "a fence from 1"),
        ("fenced-lock", "acquire :a -> 9223372036854775813", "a fence from 1"),
        ("fenced-lock", "acquire :a -> {:client :a :fence \"5\"}", "a fence from 1"),
        ("fenced-lock", "acquire :a -> 0", "a fence from 1"),
        ("owned-lock", "acquire :a -> 0", "nothing, true, \"ok\" or its argument"),
        ("mutex", "acquire nil -> :busy", "nothing, true or \"ok\""),
        ("pn-counter", "increment nil -> 7", "nothing, true or \"ok\""),
        ("map", "put 5; delete nil -> 1", "true or false"),
    ] {
        let result = analysis(&serial(operations), &model(name)).results.remove(0);
        let Conclusion::Error(malformed) = result.outcome.conclusion else { panic!("{operations}: {result:?}") };
        assert!(malformed.cause.contains(&format!("should give {should_give}")), "{malformed}");
    }
}

#[test]
fn ok_in_any_letter_case_acknowledges_an_update() {
    assert_eq!(answer(&serial("write 1 -> \"OK\"; write 2 -> \"Ok\"; read nil -> 2")), "consistent");
    assert_eq!(answer(&serial("write [1 1] -> \"OK\"; read [1 nil] -> [1 1]")), "consistent");
    assert_eq!(answer(&serial("write \"ok\"; read nil -> \"OK\"")), "violation");
}

#[test]
fn locks_read_fences_owners_and_hazelcasts_results() {
    let fences = |second: u32| serial(&format!("acquire 2 -> 3; release 2; acquire 1 -> {second}"));
    assert_eq!([4, 1].map(|second| answer(&fences(second))), ["consistent", "violation"]);

    let granted = |count: u32| {
        let grants: Vec<_> = (0..count).map(|n| format!("acquire {n} -> {{:client {n} :fence 0}}")).collect();
        serial(&grants.join(";"))
    };
    let two_permits = Options { initial: Some("2".into()), ..model("semaphore") };
    assert_eq!([2, 3].map(|count| answers(&granted(count), &two_permits)[0]), ["consistent", "violation"]);
    assert_eq!([1, 2].map(|count| answers(&granted(count), &model("mutex"))[0]), ["consistent", "violation"]);

    // Only a pending release by the holder, or by a client that is not known, excuses the second grant.
    let (holder, other) = ("\"00000000-0000-0000-0000-00000000000a\"", "\"00000000-0000-0000-0000-00000000000c\"");
    for (first, granted, releaser, expected) in [
        (":a", "1", ":c", "violation"),
        (":a", "1", ":a", "consistent"),
        (holder, "1", other, "violation"),
        (holder, "1", holder, "consistent"),
        (":token1", "{:client :a :fence 1}", ":token2", "consistent"),
    ] {
        let text = edn(&format!(
            "0 invoke acquire {first}; 0 ok acquire {granted}; 2 invoke release {releaser}; 1 invoke acquire :b; 1 ok acquire 2"
        ));
        assert_eq!(answers(&text, &model("fenced-lock")), [expected], "{text}");
    }
}

#[test]
fn only_a_broadcast_message_may_be_read_twice() {
    let linearizable = Options { levels: vec![Level::Linearizable], ..Options::default() };
    assert_eq!(answers(&serial("add 4; read nil -> [4 4]"), &linearizable), ["violation"]);
    assert_eq!(answers(&serial("broadcast 4; read nil -> [4 4]"), &linearizable), ["consistent"]);
}

/// Gives a result that the history has elsewhere, nil, or a list with an item more or less.
fn damage(history: &mut History, random: &mut fastrand::Rng) {
    if !history.steps.is_empty() {
        let [from, to] = [(); 2].map(|()| random.usize(..history.steps.len()));
        if history.steps[from].kind == history.steps[to].kind {
            history.steps[to].value = history.steps[from].value;
        }
        return;
    }
    let [from, to] = [(); 2].map(|()| random.usize(..history.ops.len()));
    let (other, op) = (history.ops[from], &mut history.ops[to]);
    if !op.is_ok() || op.output == op.input {
        return;
    }
    let mut items = history.values.as_items(op.output).unwrap_or_default().to_vec();
    op.output = match random.u8(..4) {
        0 if other.is_ok() && other.f == op.f => other.output,
        1 if !items.is_empty() => {
            items.push(items[random.usize(..items.len())]);
            history.values.list(&items)
        }
        2 if !items.is_empty() => {
            items.remove(random.usize(..items.len()));
            history.values.list(&items)
        }
        _ => Value::NIL,
    };
}

fn implies(stronger: Level, weaker: Level, is_of_transactions: bool) -> bool {
    match Isolation::of(stronger).zip(Isolation::of(weaker)) {
        Some((stronger, weaker)) if is_of_transactions => stronger.implies(weaker),
        _ => stronger == Level::Linearizable || (stronger, weaker) == (Level::Sequential, Level::Causal),
    }
}

#[test]
fn no_level_of_any_model_holds_where_one_that_it_implies_is_broken() {
    let registry = Registry::default();
    let cases = std::env::var("HISTSWEEP_CASES").map_or(25, |count| count.parse().unwrap());
    let mut violations = 0;
    for workload in registry.workloads().filter(|it| it.generator.is_some() && it.levels().len() > 1) {
        let levels = workload.levels();
        for seed in 0..cases {
            let (model, level) = (workload.name().into(), Some(levels[0]));
            let settings =
                Settings { model, level, clients: 3, operations: 8, pending: 0.15, seed, ..Settings::default() };
            let (mut history, mut random) = (generate(&settings).unwrap(), fastrand::Rng::with_seed(seed));
            (0..3).for_each(|_| damage(&mut history, &mut random));
            // Each level is asked alone, so that none is answered from another.
            let verdict_at = |&level: &Level| {
                let options = Options { levels: vec![level], ..Options::default() };
                analyse(&history, &options, &registry, &Budget::default()).results[0].verdict()
            };
            let verdicts: Vec<Verdict> = levels.iter().map(verdict_at).collect();
            let with = |verdict| levels.iter().zip(&verdicts).filter(move |it| *it.1 == verdict).map(|it| *it.0);
            for broken in with(Verdict::Violation) {
                violations += 1;
                let holding = with(Verdict::Consistent).find(|&it| implies(it, broken, !history.steps.is_empty()));
                assert_eq!(holding, None, "{} breaks {broken} with seed {seed}", workload.name());
            }
        }
    }
    assert!(violations > 100);
}
