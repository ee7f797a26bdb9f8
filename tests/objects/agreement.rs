//! Every engine against brute force.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::reduce;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::verdict::Anomaly;
use histsweep::internals::kernel::verify;
use histsweep::{Level, Verdict};
use rayon::prelude::*;

use crate::oracle::{Case, MODELS, Size};
use crate::{analyse, analyse_with, cases, read, registry, reread, text};

const SMALL: Size = Size { operations: 8, processes: 4 };

/// Compares `count` random histories, and says what share were consistent.
fn compare(model: &'static str, level: Level, size: Size, count: u64) -> f64 {
    let agree = |seed| {
        let case = Case::random(model, size, seed);
        if !case.is_observed() {
            return None;
        }
        let holds = match level {
            Level::Linearizable => case.is_linearizable(),
            Level::Sequential => case.is_sequential(),
            _ => case.is_causal(),
        };
        let result = analyse(&mut read(&case.text()), Some(level)).results.remove(0);
        let expected = if holds { Verdict::Consistent } else { Verdict::Violation };
        assert_eq!(
            result.verdict(),
            expected,
            "{model} at {level}, seed {seed}: {:?}\n{}",
            result.outcome.conclusion,
            case.text()
        );
        assert!(result.verified || !holds);
        Some(holds)
    };
    let verdicts: Vec<_> = (0..count).into_par_iter().filter_map(agree).collect();
    let share = verdicts.iter().filter(|&&holds| holds).count() as f64 / verdicts.len() as f64;
    println!("{model} at {level}: {} histories, {:.0}% consistent", verdicts.len(), 100.0 * share);
    share
}

#[test]
fn the_oracle_has_every_object_model() {
    let with_oracles_of_their_own =
        ["owned-lock", "reentrant-lock", "fenced-lock", "versioned-register", "etcd", "ordered-map"];
    let objects = registry().workloads().filter(|workload| workload.levels().contains(&Level::Linearizable));
    let objects = objects.filter(|workload| !with_oracles_of_their_own.contains(&workload.name()));
    assert_eq!(
        objects.map(|workload| workload.name()).collect::<Vec<_>>(),
        MODELS.iter().map(|model| model.0).collect::<Vec<_>>()
    );
}

#[test]
fn every_model_is_linearizable_just_when_brute_force_says() {
    for (model, _) in MODELS {
        assert!((0.3..0.99).contains(&compare(model, Level::Linearizable, SMALL, cases(2000))));
    }
}

#[test]
fn every_model_is_sequential_just_when_brute_force_says() {
    for (model, _) in MODELS {
        assert!((0.3..0.999).contains(&compare(model, Level::Sequential, SMALL, cases(1000))));
    }
}

#[test]
fn longer_and_wider_histories_agree_too() {
    for model in [
        "register",
        "cas-register",
        "mutex",
        "counter",
        "kv",
        "g-set",
        "queue",
        "stack",
        "priority-queue",
        "unordered-queue",
        "deque",
        "bounded-queue",
        "multi-register",
        "max-register",
        "lww-register",
    ] {
        assert!((0.2..0.95).contains(&compare(
            model,
            Level::Linearizable,
            Size { operations: 16, processes: 6 },
            cases(8000) / 10
        )));
    }
}

#[test]
fn longer_sequential_histories_agree_too() {
    for model in [
        "register",
        "cas-register",
        "multi-register",
        "kv",
        "map",
        "counter",
        "g-set",
        "queue",
        "stack",
        "deque",
        "priority-queue",
        "unordered-queue",
        "max-register",
        "lww-register",
    ] {
        let share = compare(model, Level::Sequential, Size { operations: 13, processes: 4 }, cases(4000) / 10);
        assert!((0.2..0.95).contains(&share));
    }
}

/// Compares the histories that a plain search decides. They are long enough for beams to be cut and choices to be
/// learnt from, and the engine may need only so many more states than the plain search is given.
fn compare_long(model: &'static str, level: Level, size: Size) {
    const PLAIN_STATES: usize = 3000;
    const ENGINE_STATES: u64 = 1_000_000;
    let agree = |seed| {
        let case = Case::random(model, size, seed);
        let holds = match level {
            _ if !case.is_observed() => return None,
            Level::Linearizable => case.is_linearizable_within(PLAIN_STATES)?,
            _ => case.is_sequential_within(PLAIN_STATES)?,
        };
        let budget = Budget::start(Limits { max_states: Some(ENGINE_STATES), ..Limits::default() });
        let options = Options { levels: vec![level], ..Options::default() };
        let result = analyse_with(&mut read(&case.text()), &options, &budget).results.remove(0);
        let expected = if holds { Verdict::Consistent } else { Verdict::Violation };
        assert_eq!(result.verdict(), expected, "{model} at {level}, seed {seed}: {:?}", result.outcome.conclusion);
        Some(holds)
    };
    let verdicts: Vec<bool> = (0..cases(1500) / 50).into_par_iter().filter_map(agree).collect();
    let consistent = verdicts.iter().filter(|&&holds| holds).count();
    println!("{model} at {level}: {} long histories, {consistent} consistent", verdicts.len());
    assert!(0 < consistent && consistent < verdicts.len(), "{model} at {level}");
}

#[test]
fn histories_of_up_to_200_operations_agree_with_a_plain_search() {
    let containers = ["queue", "stack", "deque", "priority-queue", "unordered-queue"];
    for model in containers.into_iter().chain(["bounded-queue", "counter", "pn-counter", "cas-register"]) {
        compare_long(model, Level::Linearizable, Size { operations: 200, processes: 6 });
    }
    for model in containers.into_iter().chain(["max-register", "lww-register"]) {
        compare_long(model, Level::Sequential, Size { operations: 60, processes: 3 });
    }
}

#[test]
fn causal_memory_agrees_with_its_definition() {
    assert!((0.3..0.99).contains(&compare(
        "register",
        Level::Causal,
        Size { operations: 11, processes: 4 },
        cases(10_000)
    )));
}

#[test]
fn every_violation_shrinks_to_one_of_its_kind_that_is_proved_and_fails_alone() {
    for (&(model, _), level) in MODELS
        .iter()
        .flat_map(|model| [Level::Linearizable, Level::Sequential, Level::Causal].map(|level| (model, level)))
    {
        (0..cases(3000) / 10).into_par_iter().for_each(|seed| {
            let case = Case::random(model, Size { operations: 12, processes: 4 }, seed);
            let mut history = read(&case.text());
            let result = analyse(&mut history, Some(level)).results.remove(0);
            let Some(finding) = result.outcome.conclusion.findings().first() else { return };
            let context = format!("{model} at {level}, seed {seed}\n{}", case.text());
            let reduction = reduce::reduce(&history, level, finding, registry(), &Budget::default()).expect(&context);
            assert!(reduction.minimal, "{context}");
            let is_refined = finding.anomaly == Anomaly::StaleRead
                && level == Level::Sequential
                && !reduction.finding.anomaly.name().ends_with("-read");
            assert!(
                is_refined || [reduction.finding.anomaly, Anomaly::NoValidOrder].contains(&finding.anomaly),
                "{context}"
            );
            let derived = verify::derive(&reread(&history), level, &reduction.derivation, registry().catalogue())
                .expect(&context);
            assert_eq!(text(&derived), text(&reduction.counterexample), "{context}");
            // The orders of ten operations can be too many for a closure.
            let proved = reduction
                .finding
                .proof
                .map(|proof| verify::check(&reread(&derived), level, &proof, registry().catalogue()));
            assert!(
                proved == Some(Ok(Verdict::Violation)) || (proved.is_none() && derived.ops.len() >= 10),
                "{context}"
            );
            assert_eq!(analyse(&mut reread(&derived), None).results[0].verdict(), Verdict::Violation, "{context}");
        });
    }
}
