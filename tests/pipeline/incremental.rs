//! Sweeping into a directory again.

use std::fs::{self, File};

use histsweep::internals::batch::tables::VerdictRow;
use histsweep::internals::kernel::verdict::Verdict;

use crate::sandbox::{RUN, Sandbox, eventually, good, stale};

#[test]
fn only_what_is_new_or_changed_is_checked() {
    let sandbox = Sandbox::with_store(10);
    assert_eq!(sandbox.sweep(""), (10, 0));
    assert_eq!(sandbox.sweep(""), (0, 10));
    sandbox.write("store/0000.edn", good());
    sandbox.write("store/0001.edn", good());
    sandbox.write("store/new.edn", stale());
    assert_eq!(sandbox.sweep(""), (2, 9));
    sandbox.run("sweep store --out fresh").exits(0);
    assert_eq!(sandbox.contents("out"), sandbox.contents("fresh"));
}

#[test]
fn a_rewrite_with_the_same_size_and_time_is_noticed() {
    let sandbox = Sandbox::with_store(2);
    eventually(|| {
        sandbox.sweep("");
        sandbox
            .table::<histsweep::internals::batch::tables::SourceRow>("out")
            .iter()
            .all(|source| source.stamp.is_some())
    });
    let path = sandbox.path("store/0001.edn");
    let modified = path.metadata().unwrap().modified().unwrap();
    sandbox.write(&path, stale());
    File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(sandbox.sweep(""), (1, 1));
    assert_eq!(sandbox.row("0001.edn").verdict, Verdict::Violation);
}

#[test]
fn another_spelling_is_the_same_history() {
    let sandbox = Sandbox::with_store(3);
    sandbox.link("alias", "store");
    sandbox.sweep("");
    sandbox.run("sweep ./alias/../store/ alias store/0001.edn --out out").exits(0).says("0 checked, 3 reused");
}

#[test]
fn options_recheck_but_labels_and_budgets_do_not() {
    let sandbox = Sandbox::with_store(3);
    sandbox.sweep("");
    assert_eq!(sandbox.sweep(r"--label (?<version>\d+)\.edn --timeout 5s --jobs 1"), (0, 3));
    assert_eq!(sandbox.row("0002.edn").version.as_deref(), Some("0002"));
    assert_eq!(sandbox.sweep("--initial 0"), (3, 0));
    assert_eq!(sandbox.row("0002.edn").version, None);
    assert_eq!(sandbox.bundles("out").len(), 1);
    assert_eq!(sandbox.sweep("--initial 0 --recheck"), (3, 0));
    sandbox.run("verify out/evidence").exits(0);
}

#[test]
fn a_results_file_that_arrives_later_is_a_new_question() {
    let sandbox = Sandbox::new();
    sandbox.write("store/t/history.edn", good());
    sandbox.sweep("");
    sandbox.write("store/t/results.edn", "{:valid? false}");
    assert_eq!(sandbox.sweep(""), (1, 0));
    assert_eq!(sandbox.row("history.edn").recorded_verdict, Some(Verdict::Violation));
}

#[test]
fn unknown_rows_are_retried_only_on_request() {
    let sandbox = Sandbox::with_store(2);
    sandbox.sweep("");
    sandbox.write("store/long.edn", good().repeat(5000));
    sandbox.sweep("--timeout 1ns");
    assert_eq!(sandbox.sweep(""), (0, 3));
    assert_eq!(sandbox.verdicts()[2], "long.edn timeout");
    assert_eq!(sandbox.sweep("--retry-unknown"), (1, 2));
    assert_eq!(sandbox.verdicts()[2], "long.edn consistent");
}

#[test]
fn only_prune_drops_rows_and_only_of_files_that_have_gone() {
    let sandbox = Sandbox::with_store(6);
    sandbox.sweep("");
    sandbox.write("out/evidence/mine/notes.txt", "");
    fs::remove_file(sandbox.path("store/0000.edn")).unwrap();
    sandbox.sweep("--recheck");
    assert_eq!((sandbox.verdicts().len(), sandbox.bundles("out").len()), (6, 3));
    sandbox.run("sweep store/0001.edn --out out --prune --fail-on violation").exits(0).says("1 pruned");
    assert_eq!((sandbox.verdicts().len(), sandbox.bundles("out").len()), (5, 2));
}

#[test]
fn a_run_has_one_row_as_its_files_come_and_go() {
    let sandbox = Sandbox::new();
    let (run, edn) = (format!("store/t/{RUN}"), format!("store/t/{RUN}/history.edn"));
    let expect = |options, row: &str| {
        sandbox.sweep(options);
        assert_eq!(sandbox.verdicts(), [format!("t/{RUN}{row}")]);
    };
    sandbox.write(format!("{run}/jepsen.log"), "");
    expect("", " no-history");
    sandbox.write(format!("{edn}.gz"), crate::sandbox::gzip(stale()));
    expect("", "/history.edn.gz violation");
    fs::rename(sandbox.path(format!("{edn}.gz")), sandbox.path(&edn)).unwrap();
    expect("", "/history.edn violation");
    fs::remove_file(sandbox.path(&edn)).unwrap();
    expect("", "/history.edn violation");
    expect("--prune", " no-history");
}

#[test]
fn a_history_overwritten_with_something_else_loses_its_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a.txt", good());
    sandbox.sweep("");
    sandbox.write("store/a.txt", "some words");
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), ["a.txt error"]);
}

#[test]
fn evidence_and_tables_that_are_lacking_are_made() {
    let sandbox = Sandbox::with_store(5);
    sandbox.sweep("--evidence none");
    assert_eq!(sandbox.bundles("out").len(), 0);
    assert_eq!(sandbox.sweep(""), (1, 4));
    assert_eq!(sandbox.sweep("--evidence all"), (4, 1));
    let whole = sandbox.contents("out");
    fs::remove_dir_all(sandbox.path("out").join(sandbox.row("0003.edn").evidence.unwrap())).unwrap();
    assert_eq!(sandbox.sweep("--evidence all"), (1, 4));
    fs::remove_file(sandbox.path("out/keys.parquet")).unwrap();
    assert_eq!(sandbox.sweep("--evidence all"), (5, 0));
    assert_eq!(sandbox.contents("out"), whole);
    assert!(sandbox.table::<VerdictRow>("out").iter().all(|row| row.verified && row.evidence.is_some()));
}

#[test]
fn the_number_of_jobs_changes_nothing() {
    let sandbox = Sandbox::with_store(200);
    sandbox.sweep("--jobs 1");
    sandbox.run("sweep store --out wide --jobs 5").exits(0);
    assert_eq!(sandbox.contents("out"), sandbox.contents("wide"));
}
