//! Refutations of containers that count the copies of each element.

use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::workload::generate;
use histsweep::internals::check::{explain, reduce};
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::objects::{Claim, ObjectProof};
use histsweep::internals::kernel::verdict::Proof;
use histsweep::internals::kernel::verify;
use histsweep::{Level, Verdict};
use rayon::prelude::*;

use crate::oracle::{Case, Size};
use crate::{analyse, cases, read, registry, reread, text};

#[test]
fn no_count_refutes_a_history_that_brute_force_linearizes() {
    for model in ["queue", "bounded-queue", "unordered-queue", "stack", "deque", "priority-queue"] {
        let is_refuted = |&seed: &u64| {
            let case = Case::random(model, Size { operations: 10, processes: 4 }, seed);
            let mut history = read(&case.text());
            analyse(&mut history, Some(Level::Linearizable));
            let holds = |op| {
                let proof = Proof::Object(ObjectProof::Claim(Claim::Unbalanced(op)));
                verify::check(&history, Level::Linearizable, &proof, registry().catalogue()).is_ok()
            };
            let is_refuted = (0..history.ops.len() as u32).any(holds);
            assert!(!(is_refuted && case.is_linearizable()), "{}", case.text());
            is_refuted
        };
        let count = cases(3000);
        let refuted = (0..count).into_par_iter().filter(is_refuted).count() as u64;
        assert!(refuted > count / 50, "only {refuted} histories of {model} were refuted");
    }
}

#[test]
fn a_fault_among_repeated_values_has_a_short_counterexample_with_a_proof() {
    let (level, catalogue, mut counted) = (Level::Linearizable, registry().catalogue(), 0);
    for (seed, fault) in (0..6).zip(["dropped-updates", "split-brain"].into_iter().cycle()) {
        let settings = Settings {
            model: "queue".into(),
            operations: 3000,
            clients: 30,
            values: Some(5),
            fault: Some(fault.into()),
            fault_at: 0.5,
            seed,
            ..Settings::default()
        };
        let mut history = generate(&settings).unwrap();
        let result = analyse(&mut history, Some(level)).results.remove(0);
        let (found, budget) = (&result.outcome.conclusion.findings()[0], Budget::default());
        let mut reduction = reduce::reduce(&history, level, found, registry(), &budget).unwrap();
        explain::retell(&history, found, &mut reduction, registry(), &budget);
        assert!(reduction.counterexample.ops.len() <= 25, "{settings:?}");
        let derived = verify::derive(&reread(&history), level, &reduction.derivation, catalogue).unwrap();
        assert_eq!(text(&derived), text(&reduction.counterexample));
        let proof = reduction.finding.proof.unwrap();
        assert_eq!(verify::check(&derived, level, &proof, catalogue), Ok(Verdict::Violation));
        counted += usize::from(reduction.finding.explanation.contains("The counts are from the start"));
    }
    assert!(counted > 0);
}
