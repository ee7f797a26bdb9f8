//! Counterexamples follow from their histories, fail alone, and keep their anomaly.

use std::time::Duration;

use fastrand::Rng;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::{Conclusion, Finding};
use histsweep::internals::check::reduce::{Reduction, reduce};
use histsweep::internals::check::workload::{Registry, generate};
use histsweep::internals::kernel;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::transactions::{Expansion, StepId, TransactionDerivation, TransactionProof};
use histsweep::internals::kernel::verdict::Proof;
use histsweep::internals::kernel::verify;

use crate::oracle;
use crate::random::Sample;
use crate::support::{anomalies, assert_proved, conclude, concurrent, faults, jsonl, read, seeds};

pub fn reduced(history: &History, level: Level, finding: &Finding, budget: &Budget) -> Reduction {
    let registry = Registry::default();
    let reduction = reduce(history, level, finding, &registry, budget).unwrap();
    let text = jsonl(&reduction.counterexample);
    let derived = verify::derive(history, level, &reduction.derivation, registry.catalogue());
    assert_eq!(derived.map(|derived| jsonl(&derived)).as_ref(), Ok(&text), "{level}\n{}", jsonl(history));
    let alone = read(&text);
    assert!(anomalies(&alone, level).contains(&reduction.finding.anomaly.name()), "{level}\n{text}");
    assert_proved(&alone, level, &Conclusion::Violation(vec![reduction.finding.clone()]));
    reduction
}

/// A cycle can be one of several readings of a violation, and the part that it cites may show only a plainer one.
#[test]
fn findings_reduce_to_their_own_kind_and_few_cycles_to_another() {
    let (mut findings, mut renamed) = (0, 0);
    for seed in seeds(6000) {
        let history = Sample::new(seed).history();
        let level = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
        for (index, finding) in conclude(&history, level).findings().iter().enumerate() {
            let reduction = reduced(&history, level, finding, &Budget::default());
            let is_kept = reduction.finding.anomaly == finding.anomaly;
            let is_direct = matches!(finding.proof, Some(Proof::Transaction(TransactionProof::Direct(_))));
            assert!(reduction.minimal && (is_kept || !is_direct || index > 0), "seed {seed}\n{}", jsonl(&history));
            // A case split over repeated values is meant to become a plain cycle where it can.
            if !Sample::new(seed).repeats_values {
                (findings, renamed) = (findings + 1, renamed + u32::from(!is_kept));
            }
        }
    }
    assert!(renamed * 500 <= findings, "{renamed} of {findings} changed their kind");
}

#[test]
fn no_derivation_makes_a_consistent_history_fail() {
    for (seed, sample) in seeds(600).flat_map(|seed| [(seed, Sample::new(seed)), (seed, Sample::with_rows(seed))]) {
        let (history, rng) = (sample.history(), &mut Rng::with_seed(seed));
        for &level in Level::ISOLATION {
            let kept = StepId::all(Expansion::of(&history).unwrap().history())
                .map(|(at, _)| at)
                .filter(|_| rng.u8(..4) > 0)
                .collect();
            let Ok(part) = kernel::transactions::verify::derive(&history, level, &TransactionDerivation { kept })
            else {
                continue;
            };
            let is_sound = !oracle::holds(&sample, level) || oracle::holds(&Sample::of(&part), level);
            assert!(is_sound, "seed {seed} at {level}\n{}{}", jsonl(&history), jsonl(&part));
        }
    }
}

#[test]
fn a_planted_fault_comes_out_alone() {
    for model in ["list-append", "rw-register"] {
        for fault in faults(model, Level::StrictSerializable) {
            let history =
                generate(&Settings { model: model.into(), fault: Some(fault.into()), ..Settings::default() }).unwrap();
            let conclusion = conclude(&history, Level::StrictSerializable);
            let finding = &conclusion.findings()[0];
            let reduction = reduced(&history, Level::StrictSerializable, finding, &Budget::default());
            assert!(reduction.minimal && reduction.counterexample.ops.len() <= 4, "{fault}");
            assert_eq!(reduction.finding.signature, finding.signature, "{fault}");
            assert_eq!(
                reduction.arrows.is_empty(),
                !finding.signature.contains(':') && fault != "duplicate-insert",
                "{fault}"
            );
        }
    }
}

#[test]
fn a_spent_budget_leaves_a_counterexample_that_is_not_called_minimal() {
    let level = Some(Level::ReadCommitted);
    let history = generate(&Settings { model: "list-append".into(), level, ..Settings::default() }).unwrap();
    let spent = Budget::start(Limits { timeout: Duration::ZERO, ..Limits::default() });
    for finding in conclude(&history, Level::StrictSerializable).findings() {
        assert!(!reduced(&history, Level::StrictSerializable, finding, &spent).minimal);
    }
}

#[test]
fn steps_that_could_manufacture_a_violation_are_refused() {
    let derive = |history: &History, level, kept: &[(u32, u32)]| {
        let kept = kept.iter().map(|&(op, step)| StepId { op, step }).collect();
        kernel::transactions::verify::derive(history, level, &TransactionDerivation { kept }).is_ok()
    };
    let registers = concurrent("rw-register", &["0 ok [:w 1 1]", "1 ok [:r 1 1]"]);
    assert!(derive(&registers, Level::Serializable, &[(0, 0), (1, 0)]));
    for kept in [&[(1, 0)][..], &[(1, 0), (0, 0)], &[(0, 0), (0, 0)], &[(0, 1)], &[(2, 0)]] {
        assert!(!derive(&registers, Level::Serializable, kept), "{kept:?}");
    }
    let twins = concurrent("list-append", &["0 ok [:append 1 1]", "1 ok [:append 1 1]", "2 ok [:r 1 [1 1]]"]);
    assert!(!derive(&twins, Level::Serializable, &[(0, 0), (2, 0)]));
    let disagreeing =
        concurrent("list-append", &["0 ok [:append 1 1]", "1 ok [:append 1 2]", "2 ok [:r 1 [1]]", "3 ok [:r 1 [2]]"]);
    assert!(derive(&disagreeing, Level::ReadCommitted, &[(0, 0), (1, 0), (2, 0)]));
    assert!(!derive(&disagreeing, Level::ReadUncommitted, &[(0, 0), (1, 0), (2, 0)]));
}
