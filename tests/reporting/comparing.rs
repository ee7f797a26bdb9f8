//! `compare` on one results directory.

use histsweep::internals::batch::tables::VerdictRow;
use histsweep::internals::kernel::history::Level;
use serde_json::{Value, json};

use crate::support::{Desk, Ran, expected, known, on, runs, with};

fn compare(rows: impl IntoIterator<Item = Vec<VerdictRow>>, options: &str) -> Ran {
    Desk::new().results("results", rows).run(format!("compare results {options}").trim_end())
}

/// The groups of the only pairing.
fn groups(rows: impl IntoIterator<Item = Vec<VerdictRow>>, options: &str) -> Vec<Value> {
    let answer = compare(rows, &format!("--format json {options}")).json();
    assert_eq!(answer["comparisons"].as_array().unwrap().len(), 1);
    answer["comparisons"][0]["groups"].as_array().unwrap().clone()
}

fn classes(groups: &[Value]) -> Vec<&str> {
    groups.iter().map(|group| group["class"].as_str().unwrap()).collect()
}

#[test]
fn a_first_violation_is_a_regression_with_its_smallest_counterexample() {
    let smallest = with(runs(1, "2", "t", "G2-item"), |row| row.counterexample_operations = Some(2));
    compare([runs(5, "1", "t", "pass"), runs(1, "2", "t", "G2-item"), smallest, runs(3, "2", "t", "pass")], "")
        .says(1, "regressed t 0 of 5 2 of 5")
        .says(1, "Regression: db 2 got worse in t (G2-item).")
        .says(1, "New in 2, never seen in 1: G2-item. One violation proves a bug, however rare.")
        .says(1, "rose from 0% to 40%, which could be chance (p = 0.222), so 1 may have the bug too.")
        .says(1, "has 2 operations, from /archive/000006/history.edn The story of G2-item in /archive/000006/")
        .says(1, "Evidence: results/evidence/6");
}

#[test]
fn a_fix_says_whether_it_may_be_luck() {
    let rows =
        |failures| [runs(failures, "1", "t", "G0"), runs(20 - failures, "1", "t", "pass"), runs(20, "2", "t", "pass")];
    compare(rows(2), "").says(0, "possibly fixed t").says(0, "24.4% of the time. It would take 48 more passing runs");
    compare(rows(6), "")
        .says(0, "2 has enough passes to call it fixed. If both failed equally often, luck would give this result 1%");
}

#[test]
fn a_new_kind_regresses_even_at_a_lower_rate() {
    let rows = [runs(9, "1", "t", "G0"), runs(1, "2", "t", "G0+G1c"), runs(8, "2", "t", "pass")];
    let group = groups(rows, "").remove(0);
    assert_eq!([&group["class"], &group["new_anomalies"]], [&json!("regressed"), &json!(["G1c"])]);
    // The run's counterexample shows G0, so it is not offered for G1c.
    assert_eq!(group["candidate"]["anomalies"]["G1c"]["example"]["evidence"], Value::Null);
}

#[test]
fn a_higher_rate_must_survive_the_correction() {
    let risen = || {
        vec![runs(4, "1", "t", "G0"), runs(34, "1", "t", "pass"), runs(12, "2", "t", "G0"), runs(28, "2", "t", "pass")]
    };
    assert_eq!(classes(&groups(risen(), "")), ["regressed"]);
    assert_eq!(classes(&groups(risen(), "--alpha 0.01")), ["still-failing"]);
    let beside_another = risen().into_iter().chain([runs(9, "1", "u", "pass"), runs(9, "2", "u", "pass")]);
    assert_eq!(classes(&groups(beside_another, "")), ["still-failing", "unchanged"]);
}

#[test]
fn only_like_runs_are_compared() {
    let weaker = with(runs(3, "2", "t", "G0"), |row| row.level = Some(Level::ReadCommitted));
    let rows = || [runs(3, "1", "t", "pass"), runs(3, "2", "new", "G0"), weaker.clone()];
    assert_eq!(classes(&groups(rows(), "")), ["not-comparable"; 3]);
    compare(rows(), "")
        .says(3, "Nothing could be compared")
        .says(3, "has violations in 2 tests with no baseline")
        .says(3, "G0 in 3 of 3 runs of 2");
    assert_eq!(classes(&groups(rows(), "--group-by test")), ["regressed", "not-comparable"]);
    assert_eq!(classes(&groups(rows(), "--group-by=")), ["regressed"]);
}

#[test]
fn unknowns_and_errors_are_never_passes() {
    let rows = || [runs(4, "1", "t", "G0"), runs(3, "2", "t", "timeout"), runs(1, "2", "t", "error")];
    assert_eq!(classes(&groups(rows(), "")), ["not-comparable"]);
    compare(rows(), "")
        .says(3, "No run of db 2 passed or failed")
        .says(3, "4 of 4 0 of 0 (+3 unknowns, 1 error)")
        .says(3, "Unknowns rose from 0 of 4 runs to 3 of 4 runs.")
        .says(3, "Errors rose from 0 of 4 runs to 1 of 4 runs.");
}

#[test]
fn more_unknowns_at_the_same_share_are_not_a_rise() {
    let rows = [
        runs(1, "1", "t", "timeout"),
        runs(1, "1", "t", "pass"),
        runs(5, "2", "t", "timeout"),
        runs(5, "2", "t", "pass"),
    ];
    assert_eq!(groups(rows, "")[0]["called_out"], json!([]));
}

#[test]
fn expected_failures_are_counted_apart_and_one_that_passes_is_called_out() {
    let rows = |result| [runs(2, "1", "t", "pass"), runs(2, "2", "t", "pass"), expected(runs(1, "2", "t", result))];
    compare(rows("G0"), "").says(0, "unchanged t 0 of 2 0 of 2 (+1 expected failure)");
    compare(rows("pass"), "")
        .says(0, "0 of 2 (+1 unexpected pass)")
        .says(0, "An expected failure passed in 1 of 3 runs");
}

#[test]
fn the_newest_version_is_held_against_the_one_before() {
    let rows = || ["3.10", "3.8", "3.10-rc1", "3.9"].map(|version| runs(1, version, "t", "pass"));
    compare(rows(), "").says(0, "db 3.10 against baseline 3.10-rc1");
    compare(rows(), "--candidate 3.10-rc1").says(0, "db 3.10-rc1 against baseline 3.9");
    compare(rows(), "--baseline 3.8").says(0, "db 3.10 against baseline 3.8");
    compare(rows(), "--candidate 3.8").says(2, "name two of these with --baseline and --candidate");
    compare(rows(), "--baseline 3.10").says(2, "no earlier and later version");
}

#[test]
fn each_database_has_its_own_versions() {
    let other = |version, result| with(runs(1, version, "t", result), |row| row.database = Some("other".into()));
    let rows = || [runs(1, "1", "t", "pass"), runs(1, "3", "t", "pass"), other("2", "G0"), other("4", "G0")];
    compare(rows(), "").says(0, "db 3 against baseline 1").says(0, "other 4 against baseline 2");
    compare(rows(), "--candidate 3").says(0, "Left out, for lack of two versions to compare: other.");
    compare(rows(), "--baseline 3 --candidate 4").says(1, "version 4 against baseline 3");
}

#[test]
fn any_label_can_be_compared_or_filtered_on() {
    let under = |nemesis: &str, version, result| {
        with(runs(2, version, "t", result), |row| _ = row.labels.insert("nemesis".into(), nemesis.into()))
    };
    let rows = || {
        [under("none", "1", "pass"), under("pause", "1", "G0"), under("none", "2", "pass"), under("pause", "2", "pass")]
    };
    compare(rows(), "--by nemesis --baseline none --candidate pause").says(1, "0 of 4 2 of 4");
    compare(rows(), "--by nemesis --baseline none --candidate pause --where version=2").says(0, "0 of 2 0 of 2");
    compare(rows(), "--group-by nemesis").says(0, "Of 2 test configurations, 1 possibly fixed, 1 unchanged");
    let unlabelled = rows().into_iter().chain([runs(3, "1", "t", "pass")]);
    compare(unlabelled, "--by nemesis --baseline none --candidate pause").says(1, "Left out: 3 runs with no nemesis.");
}

#[test]
fn what_matches_nothing_is_an_error_that_lists_what_exists() {
    let rows = || [runs(1, "3.10", "t", "pass"), runs(1, "3.9", "u", "pass")];
    compare(rows(), "--baseline 3.1").says(2, "no run has version \"3.1\"; the values that exist are: 3.9, 3.10");
    for options in ["--by versoin", "--group-by versoin", "--where versoin=1"] {
        compare(rows(), options)
            .says(2, "\"versoin\"; those that exist are: checker_version, database, level, model, test, version");
    }
    compare(rows(), "--where test=v").says(2, "the values that exist are: t, u");
    compare(rows(), "--where test=t --where version=3.9").says(2, "drop one of them");
    Desk::new().run("compare nowhere").says(4, "give the --out directory");
}

#[test]
fn values_that_are_not_version_numbers_are_ordered_by_time() {
    let pairs = [["f00dfee", "1a2b3c4"], ["9876543", "1234567"], ["main", "2.0"], ["2.0-ffe12ab", "2.0-3fa9c1d"]];
    for [older, newer] in pairs {
        // A later run of the older commit does not make it the newer.
        let dated = [(1, older, "pass"), (2, newer, "G0"), (3, older, "pass")];
        let dated = dated.map(|(day, version, result)| on(day, runs(1, version, "t", result)));
        compare(dated, "").says(1, &format!("db {newer} against baseline {older}"));
        let undated = || [runs(1, older, "t", "pass"), runs(1, newer, "t", "G0")];
        compare(undated(), "").says(2, "name both sides with --baseline and --candidate");
        compare(undated(), &format!("--candidate {newer}")).says(2, "name both sides");
        compare(undated(), &format!("--baseline {older} --candidate {newer}")).says(1, "regressed");
    }
    for [older, newer] in [["3.9", "v3.10"], ["pg9", "pg12"], ["20261231", "20270101"], ["18beta1", "18.6"]] {
        let rows = [on(2, runs(1, older, "t", "pass")), on(1, runs(1, newer, "t", "pass"))];
        compare(rows, "").says(0, &format!("db {newer} against baseline {older}"));
    }
}

#[test]
fn a_version_that_skipped_a_test_or_did_not_decide_it_is_not_its_baseline() {
    let rows = || {
        let others = ["1", "2", "3", "4"].map(|version| runs(1, version, "u", "pass"));
        others.into_iter().chain([runs(5, "1", "t", "pass"), runs(1, "2", "t", "timeout"), runs(1, "4", "t", "G0")])
    };
    compare(rows(), "")
        .says(1, "regressed t 0 of 5 in 1 1 of 1")
        .says(1, "seen in 4, which is the newest version.")
        .says(1, "Not seen in 5 runs of earlier versions, up to 1. If it had been there all along, luck would hide it so well 16.7%");
    compare(rows(), "--baseline 3").says(3, "Inconclusive");
}

#[test]
fn a_known_bug_is_no_regression_and_hides_none() {
    let rows = |anomalies| [runs(20, "1", "t", "pass"), known("G0", runs(20, "2", "t", anomalies))];
    compare(rows("G0"), "").says(0, "No regression. Of 1 test, 1 known.").says(0, "G0:shape (known as DB-1)");
    compare(rows("G0+G1a"), "").says(1, "never seen in 1: G1a.").says(1, "candidate - G1a:shape (no ticket)");
    // The same kind is new where the entry does not cover it.
    compare([known("G0", runs(1, "1", "t", "G0")), runs(1, "2", "t", "G0")], "").says(1, "regressed");
    let without_baseline = known("G0", runs(1, "2", "u", "G0"));
    compare([runs(1, "1", "t", "pass"), runs(1, "2", "t", "pass"), without_baseline], "").says(0, "No regression");
}

#[test]
fn violations_of_a_database_with_one_version_are_not_passed_over() {
    let other = with(runs(1, "7", "t", "G0"), |row| row.database = Some("other".into()));
    compare([runs(1, "1", "t", "pass"), runs(1, "2", "t", "pass"), other], "")
        .says(3, "The only version of other has violations, and no earlier one");
}
