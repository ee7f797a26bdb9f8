//! The simulated database keeps its level, and each planted fault breaks just the levels that it should.

use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::Level;
use histsweep::internals::kernel::verdict::Verdict;

use crate::support::{assert_proved, conclude, faults, jsonl, read, seeds};

const MODELS: [&str; 2] = ["list-append", "rw-register"];

fn settings(model: &str, level: Level, seed: u64) -> Settings {
    Settings { model: model.into(), level: Some(level), operations: 300, seed, ..Settings::default() }
}

#[test]
fn the_database_keeps_its_level() {
    for seed in seeds(10_000).step_by(100).map(|seed| seed / 100) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let level = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
        let settings = Settings {
            clients: rng.u32(1..40),
            keys: Some(rng.u32(1..20)),
            writes_per_key: rng.u32(1..200),
            pending: [0.0, 0.1][rng.usize(..2)],
            partitions: rng.bool(),
            ..settings(MODELS[rng.usize(..2)], level, seed)
        };
        let history = generate(&settings).unwrap();
        assert_eq!(history.ops.len(), 300);
        assert_eq!(conclude(&history, level).verdict(), Verdict::Consistent, "{settings:?}");
        // Whatever the other levels come to, their proofs must hold.
        Level::ISOLATION.iter().for_each(|&level| assert_ne!(conclude(&history, level).verdict(), Verdict::Unknown));
    }
}

#[test]
fn a_table_keeps_its_level() {
    for seed in seeds(4800).step_by(100).map(|seed| seed / 100) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let level = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
        let settings = Settings {
            rows: true,
            clients: rng.u32(1..10),
            keys: Some(rng.u32(20..200)),
            pending: [0.0, 0.05][rng.usize(..2)],
            ..settings("rw-register", level, seed)
        };
        let history = read(&jsonl(&generate(&settings).unwrap()));
        let outcome = transaction::check(&history, &[level], &Budget::default()).0.remove(0);
        assert_eq!(outcome.conclusion.verdict(), Verdict::Consistent, "{settings:?}");
        assert_proved(&history, level, &outcome.conclusion);
    }
}

#[test]
fn stale_snapshots_of_a_table_take_few_guesses() {
    let settings = Settings { rows: true, operations: 3000, ..settings("rw-register", Level::SnapshotIsolation, 9) };
    let budget = Budget::start(Limits { max_states: Some(200_000), ..Limits::default() });
    let conclusion = transaction::decide_level(&generate(&settings).unwrap(), Level::SnapshotIsolation, &budget);
    assert_eq!(conclusion.verdict(), Verdict::Consistent);
}

#[test]
fn the_database_takes_the_liberties_of_its_level() {
    use Level::*;
    for model in MODELS {
        let history = |level| generate(&Settings { operations: 3000, ..settings(model, level, 1) }).unwrap();
        for &level in Level::PRINCIPAL_ISOLATION {
            let strongest = if level == RepeatableRead { Serializable } else { level };
            assert_eq!(transaction::check(&history(level), &[], &Budget::default()).1, Some(strongest), "{model}");
        }
        for (level, broken) in [
            (ParallelSnapshotIsolation, Prefix),
            (Prefix, CursorStability),
            (CausalCerone, Prefix),
            (MonotonicView, ConsistentView),
            (MonotonicAtomicView, CursorStability),
            (CursorStability, ReadAtomic),
        ] {
            assert_eq!(conclude(&history(level), broken).verdict(), Verdict::Violation, "{model} {level} {broken}");
        }
    }
}

#[test]
fn a_fault_breaks_the_levels_that_list_it_and_no_other() {
    for model in MODELS {
        for (fault, at) in faults(model, Level::StrictSerializable).into_iter().zip([0.0, 0.5, 1.0].into_iter().cycle())
        {
            let settings = settings(model, Level::StrictSerializable, 7);
            let history = generate(&Settings { fault: Some(fault.into()), fault_at: at, ..settings }).unwrap();
            for &level in Level::ISOLATION {
                let expected =
                    if faults(model, level).contains(&fault) { Verdict::Violation } else { Verdict::Consistent };
                assert_eq!(conclude(&history, level).verdict(), expected, "{model} {fault} {level}");
            }
        }
    }
}

#[test]
fn a_seed_gives_one_history_and_one_outcome() {
    let settings = Settings { pending: 0.1, clients: 30, ..settings("rw-register", Level::SnapshotIsolation, 3) };
    let text = jsonl(&generate(&settings).unwrap());
    assert_eq!(text, jsonl(&generate(&settings).unwrap()));
    let check = || transaction::check(&read(&text), Level::ISOLATION, &Budget::default());
    assert_eq!(check(), check());
}

#[test]
fn bad_settings_are_refused() {
    let good = settings("rw-register", Level::SnapshotIsolation, 0);
    assert!(
        generate(&Settings { fault: Some("write-skew".into()), ..good.clone() }).unwrap_err().contains("lost-update")
    );
    assert!(generate(&Settings { keys: Some(0), ..good.clone() }).is_err());
    assert!(generate(&Settings { level: Some(Level::Bounded), ..good }).is_err());
}

#[test]
fn a_large_history_has_one_outcome_on_any_number_of_threads() {
    let levels = [Level::StrictSerializable, Level::ReadCommitted, Level::ReadUncommitted];
    for model in MODELS {
        let weak = settings(model, Level::ReadCommitted, 1);
        let history = generate(&Settings { operations: 70_000, pending: 0.01, ..weak }).unwrap();
        let outcomes = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| transaction::check(&history, &levels, &Budget::default()).0)
        };
        let alone = outcomes(1);
        let verdicts: Vec<_> = alone.iter().map(|outcome| outcome.conclusion.verdict()).collect();
        assert_eq!(verdicts, [Verdict::Violation, Verdict::Consistent, Verdict::Consistent]);
        assert!(format!("{:?}", outcomes(3)) == format!("{alone:?}"), "{model}");
    }
}
