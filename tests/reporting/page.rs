//! `report.html`, as far as it can be judged without a browser.

use std::fs;

use histsweep::internals::batch::report;
use histsweep::internals::batch::tables::VerdictRow;
use histsweep::internals::kernel::history::Level;
use histsweep::internals::kernel::verdict::Verdict;

use crate::support::{Desk, HOSTILE, expected, known, on, runs, with};

fn page(rows: impl IntoIterator<Item = Vec<VerdictRow>>) -> String {
    report::render(&Desk::new().results("results", rows).path("results"), &Default::default()).unwrap()
}

/// Asserts that the element with `id` says `words`, tags aside.
#[track_caller]
fn assert_says(page: &str, id: &str, words: &str) {
    let section = page.split(&format!("id=\"{id}\"")).nth(1).unwrap().split("</section>").next().unwrap();
    let text: String = section.split('<').filter_map(|part| part.split_once('>')).map(|(_, text)| text).collect();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

fn table_rows(page: &str) -> Vec<serde_json::Value> {
    let data = page.split("id=\"data\">").nth(1).unwrap().split("</script>").next().unwrap();
    serde_json::from_str::<serde_json::Value>(data).unwrap()["rows"].as_array().unwrap().clone()
}

fn varied() -> Vec<Vec<VerdictRow>> {
    vec![
        with(runs(4, "3.9", "t", "G0"), |row| row.started_at = Some("2026-02-04T05:06:07Z".parse().unwrap())),
        with(runs(1, "3.10", "t", "G0"), |row| row.counterexample_operations = Some(2)),
        with(runs(1, "3.10", "t", "G1c+G0"), |row| row.counterexample_operations = Some(1)),
        with(runs(3, "3.11", "t", "pass"), |row| row.started_at = Some("2026-03-04T05:06:07Z".parse().unwrap())),
        runs(2, "3.11", "t", "timeout"),
        with(runs(1, "3.11", "u", "pass"), |row| (row.operations, row.ok_operations) = (1000, 99)),
        with(runs(1, "3.11", "u", "pass"), |row| row.recorded_verdict = Some(Verdict::Violation)),
        with(expected(runs(1, "3.11", "u", "pass")), |row| row.check_ms = 2500.0),
    ]
}

#[test]
fn each_section_answers_its_question() {
    let page = page(varied());
    assert_says(&page, "summary", "6 ✗ violation 5 ✓ consistent 2 ? unknown 0 ! error 1 △ unexpected pass");
    assert_says(&page, "comparison", "db 3.11 against baseline 3.10");
    assert_says(&page, "grid", "✗ 4/4✗ 2/2✓ 3 ? 2");
    assert_says(&page, "rates", "3.110 of 50%0% to 43.4%");
    assert_says(&page, "rates", "2026-02-04: 4 of 4, 100% (51% to 100%) 2026-03-04: 0 of 3");
    assert_says(&page, "anomalies", "db: seen from 3.9 to 3.10, and not in 3 runs of later versions");
    // The run with a smaller counterexample shows G1c in it.
    assert!(page.contains("<a href=\"./evidence/4/view.html\">Smallest counterexample: 2 operations</a>"));
    assert_says(&page, "undecided", "timeout2000009/history.ednraise --timeout");
    assert_says(&page, "thin", "000011/history.ednserializable99 of 1,000");
    assert_says(&page, "thin", "1 expected failure passed");
    assert_says(&page, "disagreements", "the opposite in 1 of 1 run");
    assert_says(&page, "slowest", "Total 000013/history.ednconsistent1000.0 ms2.5 s");
    assert_eq!(table_rows(&page).len(), 14);
}

#[test]
fn runs_with_no_version_come_last() {
    let unversioned = with(runs(1, "", "t", "pass"), |row| row.version = None);
    let page = page([unversioned, runs(1, "3.10", "t", "pass"), runs(1, "3.9", "t", "pass")]);
    assert_says(&page, "grid", "db3.93.10no version");
}

#[test]
fn a_history_at_two_levels_is_one_history() {
    let at = |level| with(runs(1, "1", "t", "pass"), |row| (row.path, row.level) = ("/a/b".into(), Some(level)));
    assert!(page([at(Level::Causal), at(Level::Serializable)]).contains("1 history, 100 operations, 2 runs"));
}

#[test]
fn no_rows_make_a_page_too() {
    assert_says(&page([]), "rates", "No run passed or failed.");
}

#[test]
fn the_command_rebuilds_the_same_page_and_keeps_the_users_files() {
    let desk = Desk::new();
    desk.results("results", varied()).run("report results").says(0, "results/report.html");
    assert_eq!(desk.read("results/report.html"), page(varied()));
    desk.write("results/queries/grid.sql", "-- edited");
    desk.run("report results").says(0, "");
    assert_eq!(desk.read("results/queries/grid.sql"), "-- edited");
    desk.write("results/report.html", "<p>Notes of my own");
    desk.run("report results").says(2, "--force");
    desk.run("report results --force").says(0, "");
    desk.run("report nowhere").says(4, "give the --out directory");
}

#[test]
fn every_query_travels_with_the_binary() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/reports")).unwrap();
    for name in files.map(|file| file.unwrap().file_name().into_string().unwrap()).filter(|name| name.ends_with(".sql"))
    {
        assert!(report::queries::QUERIES.iter().any(|query| query.0 == name), "{name}");
    }
}

#[test]
fn hostile_text_stays_text() {
    let hostile = |version: &str, result| {
        with(runs(1, &format!("{version}{HOSTILE}"), HOSTILE, result), |row| {
            (row.path, row.database) = (format!("/{HOSTILE}/{version}{result}"), Some(HOSTILE.into()));
            (row.message, row.evidence) = (Some(HOSTILE.into()), Some("javascript:alert(1)//\"".into()));
        })
    };
    let page = page([hostile("1", "pass"), hostile("2", HOSTILE), hostile("2", "error")]);
    assert!(!page.contains("<img") && !page.contains('\u{1b}') && !page.contains("href=\"javascript"));
    assert_eq!(page.matches("</script>").count(), 2);
}

#[test]
fn the_page_stays_small_however_many_and_long_the_labels() {
    let long = "<\u{200b}".repeat(300);
    let run = |number: usize| {
        let result = if number % 5 < 3 { "pass".into() } else { format!("anomaly-{number}") };
        with(runs(1, &format!("{}{long}", number % 19), &format!("{}{long}", number % 47), &result), |row| {
            (row.path, row.database) = (format!("/{number}/{long}"), Some(format!("{}{long}", number % 13)));
        })
    };
    let size = page((0..12_000).map(run)).len();
    assert!(size < 5_000_000, "{size}");
}

#[test]
fn a_table_that_cannot_hold_every_run_keeps_the_violations_and_something_of_each_group() {
    let page = page([runs(15_000, "1", "t", "pass"), runs(300, "2", "t", "G0"), runs(1, "3", "t", "pass")]);
    let rows = table_rows(&page);
    assert_eq!(rows.iter().filter(|row| row[3] == "G0").count(), 300);
    assert_eq!(rows.last().unwrap()[1], "015300/history.edn");
    assert_says(&page, "runs", "10,000 of the 15,301 runs");
}

#[test]
fn new_bugs_come_first_and_only_a_version_that_ran_a_test_has_not_seen_its_bug() {
    let page = page([
        on(1, known("G0", runs(9, "fedcba9", "t", "G0"))),
        on(2, runs(1, "0123abc", "t", "G1a")),
        on(3, runs(5, "abcdef0", "u", "pass")),
    ]);
    assert_says(&page, "anomalies", "pipeline file. G1a 1 run signature G1a:shape · no ticket");
    assert_says(&page, "anomalies", "seen in 0123abc. No later version ran the tests that show it. Not seen in 9 runs");
    assert_says(&page, "anomalies", "G0:shape · known as DB-1");
    assert_says(&page, "grid", "dbfedcba90123abcabcdef0");
}

#[test]
fn each_database_has_its_own_example_and_expected_failures_do_not_date_a_bug() {
    let other =
        |rows| with(rows, |row| (row.database, row.counterexample_operations) = (Some("other".into()), Some(2)));
    let page =
        page([expected(runs(1, "1.0", "broken", "G0")), runs(1, "2.0", "t", "G0"), other(runs(1, "7.0", "t", "G0"))]);
    assert_says(&page, "anomalies", "db: seen in 2.0,");
    assert_says(&page, "anomalies", "5 operations, from 2.0, t, 000001/history.edn");
    assert_says(&page, "anomalies", "2 operations, from 7.0, t, 000002/history.edn");
}

#[test]
fn a_bug_never_links_to_the_bundle_of_another() {
    let page = page([runs(1, "1", "t", "G1c+G0")]);
    let section = page.split("id=\"anomalies\"").nth(1).unwrap().split("</section>").next().unwrap();
    assert_eq!(section.matches("/view.html").count(), 1);
    assert_says(&page, "anomalies", "It has no counterexample of its own");
}
