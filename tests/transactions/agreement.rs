//! The engines against the oracle.

use std::collections::HashSet;

use histsweep::Level;
use histsweep::internals::check::engine::schedule::Selection;
use histsweep::internals::check::engine::transaction;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::verdict::Verdict;

use crate::oracle;
use crate::random::Sample;
use crate::support::{assert_proved, conclude, jsonl, seeds};

/// Checks every level of a sample, together and alone, and tells which hold.
pub fn agree(sample: &Sample, seed: u64) -> Vec<bool> {
    let history = sample.history();
    let (together, strongest) = transaction::check(&history, Level::ISOLATION, &Budget::default());
    let holds: Vec<bool> = Level::ISOLATION.iter().map(|&level| oracle::holds(sample, level)).collect();
    let mut first_to_hold = None;
    for ((&level, outcome), &holds) in Level::ISOLATION.iter().zip(&together).zip(&holds) {
        assert_proved(&history, level, &outcome.conclusion);
        let expected = if holds { Verdict::Consistent } else { Verdict::Violation };
        for conclusion in [&outcome.conclusion, &conclude(&history, level)] {
            assert!(conclusion.verdict() == expected, "seed {seed} at {level}: {conclusion:?}\n{}", jsonl(&history));
        }
        if holds && first_to_hold.is_none() && Level::PRINCIPAL_ISOLATION.contains(&level) {
            first_to_hold = Some(level);
        }
    }
    assert_eq!(strongest, first_to_hold, "seed {seed}");
    let asked = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
    assert_eq!(transaction::check(&history, &[asked], &Budget::default()).1, strongest, "seed {seed}");
    holds
}

#[test]
fn every_level_agrees_with_brute_force() {
    let mut passes = vec![0; Level::ISOLATION.len()];
    for seed in seeds(2000) {
        for (passes, holds) in passes.iter_mut().zip(agree(&Sample::with_repeats(seed, false), seed)) {
            *passes += u32::from(holds);
        }
    }
    assert!(passes.iter().all(|&passes| passes > 0) && passes[0] < passes[passes.len() - 1], "{passes:?}");
}

#[test]
fn each_strategy_alone_agrees_with_brute_force() {
    const STRATEGIES: [&str; 4] = ["saturation", "version-search", "source-search", "stronger-level"];
    let mut reached = HashSet::new();
    for seed in seeds(300) {
        let sample = Sample::with_repeats(seed, seed % 3 == 0);
        let history = sample.history();
        for &level in Level::ISOLATION {
            let expected = if oracle::holds(&sample, level) { Verdict::Consistent } else { Verdict::Violation };
            for strategy in STRATEGIES {
                let selection = Selection::Only(strategy);
                let outcome = transaction::check_with(&history, &[level], selection, &Budget::default()).0.remove(0);
                // Once a strategy has given up, the search for the strongest level may still settle the question.
                let decider = outcome.decider().filter(|&decider| decider == strategy || decider != "stronger-level");
                let Some(decider) = decider else {
                    assert_ne!(strategy, "source-search", "it is complete, but gave up on seed {seed} at {level}");
                    continue;
                };
                assert!([strategy, "direct-anomaly", "dependency-graph"].contains(&decider), "{strategy}: {decider}");
                assert_eq!(outcome.conclusion.verdict(), expected, "{strategy}, seed {seed} at {level}");
                assert_proved(&history, level, &outcome.conclusion);
                reached.insert((decider, expected == Verdict::Consistent));
            }
        }
    }
    for strategy in STRATEGIES.into_iter().chain(["dependency-graph"]) {
        assert!(reached.contains(&(strategy, true)), "{strategy} found no pass");
        assert_eq!(reached.contains(&(strategy, false)), strategy != "stronger-level", "violations by {strategy}");
    }
    assert!(reached.contains(&("direct-anomaly", false)));
}

#[test]
fn repeated_values_agree_with_brute_force() {
    for seed in seeds(2000) {
        agree(&Sample::with_repeats(seed, true), seed);
    }
}
