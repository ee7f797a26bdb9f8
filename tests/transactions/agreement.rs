//! The engines against the oracle.

use histsweep::Level;
use histsweep::internals::check::engine::transaction;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::verdict::{Conclusion, Reason, Verdict};

use crate::oracle;
use crate::random::Sample;
use crate::support::{assert_proved, conclude, jsonl, seeds};

#[test]
fn every_level_agrees_with_brute_force() {
    let mut passes = vec![0; Level::ISOLATION.len()];
    for seed in seeds(3000) {
        let sample = Sample::new(seed);
        let history = sample.history();
        let (together, strongest) = transaction::check(&history, Level::ISOLATION, &Budget::default());
        let mut first_to_hold = None;
        for ((&level, outcome), passes) in Level::ISOLATION.iter().zip(&together).zip(&mut passes) {
            assert_proved(&history, level, &outcome.conclusion);
            let is_defined = sample.is_defined_at(level);
            let holds = oracle::holds(&sample, level);
            for conclusion in [&outcome.conclusion, &conclude(&history, level)].into_iter().filter(|_| is_defined) {
                let is_right = match conclusion {
                    Conclusion::Unknown(why) => sample.repeats_values && why.reason == Reason::RepeatedValues,
                    _ => conclusion.verdict() == if holds { Verdict::Consistent } else { Verdict::Violation },
                };
                assert!(is_right, "seed {seed} at {level}: {conclusion:?}\n{}", jsonl(&history));
            }
            *passes += u32::from(holds);
            first_to_hold = first_to_hold.or((outcome.conclusion.verdict() == Verdict::Consistent).then_some(level));
        }
        assert_eq!(strongest, first_to_hold, "seed {seed}");
        let asked = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
        assert_eq!(transaction::check(&history, &[asked], &Budget::default()).1, strongest, "seed {seed}");
    }
    let mut distinct = passes.clone();
    distinct.sort_unstable();
    distinct.dedup();
    assert_eq!(distinct.len(), Level::ISOLATION.len(), "the samples should tell every two levels apart: {passes:?}");
}
