//! `compare` on two results directories.

use histsweep::internals::batch::tables::VerdictRow;

use crate::support::{Desk, Ran, expected, known, runs, with};

fn file(path: &str, result: &str) -> Vec<VerdictRow> {
    let content = path.rsplit('/').next().map(String::from);
    with(runs(1, "1", "t", result), |row| (row.path, row.sha256) = (path.into(), content.clone()))
}

fn compare<const A: usize, const B: usize>(before: [Vec<VerdictRow>; A], after: [Vec<VerdictRow>; B]) -> Ran {
    Desk::new().results("before", before).results("after", after).run("compare before after")
}

#[test]
fn files_whose_verdict_changed_are_listed() {
    let before = [file("/a", "G0"), file("/b", "pass"), file("/c", "pass"), file("/gone", "pass")];
    let after = [file("/a", "pass"), file("/b", "G1c"), file("/c", "pass"), file("/new", "G0")];
    let ran = compare(before, after)
        .says(1, "regressed consistent violation (G1c) serializable /b fixed violation (G0) consistent serializable /a")
        .says(1, "Only in the first: 1 verdict (0 violations). Only in the second: 1 verdict (1 violation).")
        .says(1, "2 of 3 verdicts changed, 1 to a violation");
    assert!(!ran.out.contains("/c"));
}

#[test]
fn a_moved_archive_is_matched_by_content() {
    compare([file("/here/a", "pass")], [file("/there/a", "G0")]).says(1, "1 of 1 verdict changed");
}

#[test]
fn a_file_that_became_unreadable_is_matched_though_it_has_no_level() {
    compare([file("/a", "pass")], [file("/a", "error")]).says(0, "no answer consistent error serializable /a");
}

#[test]
fn an_expected_violation_is_no_regression() {
    compare([file("/a", "timeout")], [expected(file("/a", "G0"))]).says(0, "changed unknown (timeout) violation (G0)");
}

#[test]
fn options_for_labels_are_refused() {
    Desk::new().run("compare before after --baseline 1").says(2, "cannot be used with");
}

#[test]
fn a_violation_that_only_the_second_has_regresses_unless_it_is_expected_or_known() {
    let arrives = |rows| compare([file("/a", "pass")], [file("/a", "pass"), rows]);
    arrives(file("/b", "G1a")).says(1, "new not run violation (G1a) serializable /b").says(1, "1 new violation");
    arrives(known("G0", file("/b", "G0+G1a"))).says(1, "1 new violation");
    arrives(known("G0", file("/b", "G0"))).says(0, "No regression");
    arrives(expected(file("/b", "G0"))).says(0, "No regression");
    let rerun = with(file("/a", "G0+G1a"), |row| row.sha256 = Some("other".into()));
    compare([file("/a", "G0")], [rerun]).says(1, "regressed violation (G0) violation (G0, G1a)");
}
