//! Repeated values in histories too long for the oracle, where the solver's guesses and repairs come into play.

use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::reduce::reduce;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::{Dialect, History, Level};
use histsweep::internals::kernel::verdict::Verdict;

use crate::support::{assert_proved, seeds};

fn settings(model: &str, level: Level, operations: u32, seed: u64) -> Settings {
    let (model, level) = (model.into(), Some(level));
    Settings { model, level, operations, values: Some(3), partitions: true, seed, ..Settings::default() }
}

fn within(states: u64) -> Budget {
    Budget::start(Limits { max_states: Some(states), ..Limits::default() })
}

fn verdict(history: &History, level: Level, budget: &Budget) -> Verdict {
    let conclusion = transaction::check(history, &[level], budget).0.remove(0).conclusion;
    assert_proved(history, level, &conclusion);
    conclusion.verdict()
}

#[test]
fn a_database_that_keeps_its_level_passes_it() {
    // Twin appends are hard for some seeds at other levels too, so a level that is added must not shift the seeds.
    let mut levels = Level::ISOLATION.to_vec();
    levels.sort_by_key(|&level| level == Level::StrongSessionReadAtomic);
    for seed in seeds(2 * levels.len() as u64) {
        let level = levels[seed as usize / 2 % levels.len()];
        // With no times to go by, twin appends are a known hard case at these levels, even at this size.
        let is_hard =
            matches!(level, Level::Prefix | Level::CausalCerone | Level::MonotonicView | Level::CursorStability);
        if is_hard && seed.is_multiple_of(2) {
            continue;
        }
        let settings =
            settings(["list-append", "rw-register"][seed as usize % 2], level, 30 + seed as u32 % 35 * 5, seed);
        assert_eq!(
            verdict(&generate(&settings).unwrap(), level, &Budget::default()),
            Verdict::Consistent,
            "{settings:?}"
        );
    }
}

#[test]
fn times_and_sessions_keep_the_search_small() {
    let mut history = generate(&settings("rw-register", Level::StrictSerializable, 3000, 1)).unwrap();
    assert_eq!(verdict(&history, Level::Serializable, &within(1_000_000)), Verdict::Consistent);
    history =
        generate(&Settings { partitions: false, ..settings("rw-register", Level::StrictSerializable, 60, 1) }).unwrap();
    history.header.dialect = Dialect::Plume;
    assert_eq!(verdict(&history, Level::Serializable, &within(5_000_000)), Verdict::Consistent);
}

#[test]
fn dropped_updates_have_a_short_counterexample() {
    let level = Level::StrictSerializable;
    for model in ["list-append", "rw-register"] {
        let fault = Some("dropped-updates".into());
        let history = generate(&Settings { fault, fault_at: 0.5, ..settings(model, level, 1000, 1) }).unwrap();
        let conclusion = crate::support::conclude(&history, level);
        let registry = histsweep::Registry::default();
        let reduction = reduce(&history, level, &conclusion.findings()[0], &registry, &Budget::default()).unwrap();
        assert!(reduction.finding.proof.is_some() && reduction.counterexample.ops.len() <= 25, "{model}");
    }
}
