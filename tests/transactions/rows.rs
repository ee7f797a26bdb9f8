//! Inserts, deletes and predicate reads.

use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::transactions::Expansion;
use histsweep::internals::kernel::verdict::Verdict;
use histsweep::{Checker, Recorder};

use crate::agreement::agree;
use crate::random::Sample;
use crate::reduction::reduced;
use crate::support::{anomalies, assert_has, check_file, conclude, concurrent, jsonl, read, seeds, sequential, told};

const TABLE: &str = "rw-register";

#[test]
fn every_level_agrees_with_brute_force() {
    let mut passes = vec![0; Level::ISOLATION.len()];
    for seed in seeds(1500) {
        for (passes, holds) in passes.iter_mut().zip(agree(&Sample::with_rows(seed), seed)) {
            *passes += u32::from(holds);
        }
    }
    assert!(passes.iter().all(|&passes| passes > 0) && passes[0] < passes[passes.len() - 1], "{passes:?}");
}

#[test]
fn every_finding_reduces_to_a_counterexample_that_fails_alone() {
    for seed in seeds(3000) {
        let history = Sample::with_rows(seed).history();
        let level = Level::ISOLATION[seed as usize % Level::ISOLATION.len()];
        for finding in conclude(&history, level).findings() {
            assert!(reduced(&history, level, finding, &Budget::default()).minimal, "seed {seed}\n{}", jsonl(&history));
        }
    }
}

fn holding(history: &History) -> Vec<Level> {
    Level::ISOLATION
        .iter()
        .copied()
        .filter(|&level| conclude(history, level).verdict() == Verdict::Consistent)
        .collect()
}

fn counterexample(history: &History, level: Level) -> (usize, String) {
    let reduction = reduced(history, level, &conclude(history, level).findings()[0], &Budget::default());
    (reduction.counterexample.ops.len(), format!("{}: {}", reduction.finding.anomaly, reduction.finding.explanation))
}

#[test]
fn a_phantom_breaks_serializability_and_not_repeatable_read() {
    let history =
        concurrent(TABLE, &["0 ok [:rp [:mod 2 1] {}] [:insert 3 1]", "1 ok [:rp [:mod 2 1] []] [:insert 6 1]"]);
    assert_eq!(anomalies(&history, Level::Serializable), ["G2"]);
    assert!(
        holding(&history).contains(&Level::RepeatableRead) && holding(&history).contains(&Level::SnapshotIsolation)
    );
    let (_, words) = counterexample(&history, Level::Serializable);
    assert_has(&words, &["phantom", r#"scanned ["mod" 2 1] and did not get key 6"#, "the 1 that process 1"]);

    // With the row read by itself too, the cycle needs no predicate.
    let with_reads =
        concurrent(TABLE, &["0 ok [:rp :true {}] [:r 6 nil] [:insert 3 1]", "1 ok [:r 3 nil] [:insert 6 1]"]);
    assert_eq!(anomalies(&with_reads, Level::Serializable), ["G2-item"]);
}

#[test]
fn repeatable_read_does_not_imply_the_levels_that_forbid_phantoms() {
    let history = concurrent(TABLE, &["0 ok [:insert 1 5] [:insert 2 5]", "1 ok [:rp :true {2 5}]"]);
    let levels = holding(&history);
    assert!(levels.contains(&Level::RepeatableRead) && levels.contains(&Level::CursorStability));
    assert!(!levels.contains(&Level::ConsistentView) && !levels.contains(&Level::MonotonicAtomicView));
}

#[test]
fn an_insert_needs_its_key_free_only_when_it_commits() {
    let reuse = ["0 ok [:insert 1 5]", "1 ok [:r 1 5] [:delete 1]", "2 ok [:rp :true {1 5}] [:insert 1 6]"];
    assert!(holding(&concurrent(TABLE, &reuse)).contains(&Level::SnapshotIsolation));
    assert!(!holding(&concurrent(TABLE, &reuse)).contains(&Level::Serializable));
    let overwrite = [reuse[0], reuse[1], "2 ok [:rp :true {1 5}] [:w 1 6]"];
    assert!(!holding(&concurrent(TABLE, &overwrite)).contains(&Level::SnapshotIsolation));
}

#[test]
fn a_pending_insert_must_fit_only_if_it_is_seen() {
    let unseen = ["0 ok [:insert 1 5]", "1 info [:insert 1 6] [:w 2 6]"];
    assert_eq!(holding(&sequential(TABLE, &unseen)), Level::ISOLATION);
    let seen = sequential(TABLE, &[unseen[0], unseen[1], "2 ok [:r 2 6]"]);
    assert_eq!(conclude(&seen, Level::ReadCommitted).verdict(), Verdict::Violation);
}

#[test]
fn a_counterexample_keeps_no_deletes_that_do_not_matter() {
    let mut transactions = vec!["0 ok [:w 1 nil]"; 37];
    transactions.extend(["1 ok [:w 1 5]", "2 ok [:r 1 nil] [:r 1 5]"]);
    assert_eq!(counterexample(&sequential(TABLE, &transactions), Level::ReadAtomic).0, 2);

    // Write skew on two rows, whose inserts could each have followed any of twenty deletes.
    let mut transactions = ["0 ok [:delete 1] [:delete 2]"].repeat(20);
    transactions.extend(["0 ok [:insert 1 5] [:insert 2 5]", "0 ok [:insert 1 6] [:insert 2 6]"]);
    transactions.extend(["1 ok [:r 1 5] [:r 2 5] [:delete 1]", "2 ok [:r 1 5] [:r 2 5] [:delete 2]"]);
    assert_eq!(counterexample(&sequential(TABLE, &transactions), Level::Serializable).0, 3);

    // The key has been empty many times, but only the last time counts.
    let mut transactions = ["0 ok [:insert 1 5]", "0 ok [:delete 1]"].repeat(20);
    transactions.extend(["1 ok [:insert 1 6]", "2 ok [:rp [:keys 0 9] []]"]);
    let (size, words) = counterexample(&sequential(TABLE, &transactions), Level::StrictSerializable);
    assert_eq!(size, 2);
    assert_has(&words, &["G-single-realtime", "phantom", "did not get key 1, missing the 6"]);
}

/// Events of transactions that run one after another, each given as its function and its completion's value.
fn edn(operations: &[(&str, &str)]) -> String {
    let events = |(f, value): &(&str, &str)| {
        ["invoke", "ok"].map(|kind| format!("{{:type :{kind} :process 0 :f :{f} :value {value}}}\n")).concat()
    };
    operations.iter().map(events).collect()
}

#[test]
fn each_system_has_its_own_initial_rows() {
    let with_scan = |scan| {
        let set_up = [("init", "[0 {1 10}]"), ("await-init", "[0 [[:r 1 nil]]]"), ("init", "[1 {1 20, 2 21}]")];
        told(check_file(&edn(&[&set_up[..], &[("txn", "[0 [[:insert 2 11]]]"), ("txn", scan)]].concat()), None))
    };
    assert_eq!(with_scan("[1 [[:rp :true {1 20, 2 21}]]]"), "consistent");
    assert_eq!(with_scan("[0 [[:rp [:keys 2 nil] {2 11}] [:delete 1]]]"), "consistent");
    assert_has(&with_scan("[1 [[:rp [:mod 2 1] {}]]]"), &["predicate-read-miss", "key [1 2]"]);
}

#[test]
fn json_gives_rows_under_strings() {
    let events = [("init", r#"{"1": 10}"#), ("txn", r#"[["insert", 2, 11], ["rp", true, {"1": 10, "2": 11}]]"#)];
    let json = |(f, value): &(&str, &str)| {
        ["invoke", "ok"].map(|kind| format!("{{\"type\":\"{kind}\",\"process\":0,\"f\":\"{f}\",\"value\":{value}}}\n"))
    };
    assert_eq!(told(check_file(&events.iter().flat_map(json).collect::<String>(), None)), "consistent");
}

#[test]
fn a_completion_with_other_steps_is_left_to_the_model() {
    let text = "{:type :invoke :process 0 :f :txn :value [[:delete 1]]}\n\
                {:type :ok :process 0 :f :txn :value [[:delete 1 true]]}\n";
    let history = read(text);
    assert_eq!(history.values.brief(history.ops[0].output), r#"[["delete" 1 true]]"#);
    assert_has(&told(check_file(text, None)), &[r#"line 2 has the step ["delete" 1 true]"#]);
}

#[test]
fn a_step_that_cannot_be_checked_is_named() {
    for (step, named) in [
        ("[:rp [:> 5] {}]", r#"line 4: the predicate [">" 5] is not known"#),
        ("[:rp [:like \"a%\"] {}]", r#"["like" "a%"] is not known"#),
        ("[:rp :true 1]", "aggregates cannot be checked"),
        ("[:rp [:keys \"a\" \"z\"] {}]", "cannot be applied to 1"),
        ("[:sum :true 5]", r#"line 3 has the step ["sum" "true" 5]"#),
    ] {
        let text = edn(&[("txn", "[[:insert 1 5]]"), ("txn", &format!("[{step}]"))]);
        assert_has(&told(check_file(&text, None)), &["unknown (unsupported-workload)", named]);
    }
}

/// Each job is inserted under a fresh key, seen by a scan of the whole table, and deleted.
fn job_queue(jobs: u32, last_scan: &str) -> History {
    let job = |key| [format!("[[:insert {key} 1]]"), format!("[[:rp :true {{{key} 1}}] [:delete {key}]]")];
    let values: Vec<String> = (0..jobs).flat_map(job).chain([last_scan.to_owned()]).collect();
    let mut history = read(&edn(&values.iter().map(|value| ("txn", value.as_str())).collect::<Vec<_>>()));
    history.header.model = Some(TABLE.into());
    history
}

#[test]
fn scans_of_a_table_of_fresh_keys_stay_linear() {
    let history = job_queue(2100, "[[:rp :true {}]]");
    let expansion = Expansion::of(&history).unwrap();
    assert!(expansion.is_abridged() && expansion.history().steps.len() < 2 * history.steps.len());
    assert_eq!(told(check_file(&jsonl(&history), Some(Level::Serializable))), "consistent");

    // A row that comes back long after its delete is stale in real time. Without that, too much was left out to tell.
    let revived = job_queue(2100, "[[:rp :true {7 1, 9 1}]]");
    assert_eq!(conclude(&revived, Level::StrictSerializable).verdict(), Verdict::Violation);
    assert_eq!(conclude(&revived, Level::ReadCommitted).verdict(), Verdict::Consistent);
    assert_ne!(conclude(&job_queue(2100, "[[:rp :true {7 1}]]"), Level::Serializable).verdict(), Verdict::Violation);
}

#[test]
fn the_library_records_a_phantom() {
    let recorder = Recorder::new();
    let mut load = recorder.begin(0);
    load.insert(1, "Ada");
    load.insert(1, "Grace");
    load.retract();
    load.exists(1);
    load.delete(1);
    load.commit();
    let mut bookings = [recorder.begin(0), recorder.begin(1)];
    for (booking, seat) in bookings.iter_mut().zip([10, 11]) {
        booking.scan(("keys", 10, None::<i32>), Vec::<(i32, &str)>::new());
        booking.insert(seat, "Edsger");
    }
    bookings.into_iter().for_each(|booking| booking.commit());
    let at = |level| Checker::named(TABLE).level(level).check(recorder.history()).verdict();
    assert_eq!(at(Level::StrongSnapshotIsolation), Verdict::Consistent);
    assert_eq!(at(Level::Serializable), Verdict::Violation);
}
