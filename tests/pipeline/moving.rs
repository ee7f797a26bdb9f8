//! Archives and results that turn up at another path.

use std::fs;

use histsweep::internals::batch::tables::{SweepRow, VerdictRow};

use crate::sandbox::{RUN, Sandbox, good, reading, stale};

/// Sweeps `inputs` into `out`, and returns how many histories were checked and reused, and how many have rows.
#[track_caller]
fn sweep(sandbox: &Sandbox, inputs: &str) -> [usize; 3] {
    sandbox.run(&format!("sweep {inputs} --out out")).exits(0);
    let last = sandbox.table::<SweepRow>("out").pop().unwrap();
    [last.checked as usize, last.reused as usize, sandbox.table::<VerdictRow>("out").len()]
}

fn fill(sandbox: &Sandbox, root: &str) {
    sandbox.write(format!("{root}/1.0/t/{RUN}/history.edn"), good());
    sandbox.write(format!("{root}/1.1/t/{RUN}/history.edn"), stale());
    sandbox.write(format!("{root}/1.1/dead/{RUN}/jepsen.log"), "");
    sandbox.write(format!("{root}/broken.edn"), good() + "{:type :ok, :process 9, :f :read, :value 1}\n");
}

#[test]
fn rows_follow_an_archive_that_was_moved_or_copied() {
    let sandbox = Sandbox::new();
    fill(&sandbox, "a/store");
    assert_eq!(sweep(&sandbox, "a/store"), [4, 0, 4]);
    fs::rename(sandbox.path("a"), sandbox.path("b")).unwrap();
    // The run with no history has no bytes to know it by, and its log has a stamp only if it was not just written.
    assert!(matches!(sweep(&sandbox, "b/store --prune"), [1, 3, 4] | [0, 4, 4]));
    fill(&sandbox, "c/d/store");
    assert_eq!(sweep(&sandbox, "c/d"), [1, 3, 4]);
    sandbox.run("sweep c/d --out fresh").exits(0);
    let told = |dir| {
        let rows = sandbox.table::<VerdictRow>(dir).into_iter();
        rows.map(|row| (row.path, row.verdict, row.message, row.labels)).collect::<Vec<_>>()
    };
    assert_eq!(told("out"), told("fresh"));
    sandbox.run("verify out/evidence").exits(0);
}

#[test]
fn a_history_that_moved_and_must_be_checked_again_is_not_doubled() {
    let sandbox = Sandbox::new();
    fill(&sandbox, "a");
    fill(&sandbox, "b");
    sweep(&sandbox, "a");
    assert_eq!(sweep(&sandbox, "b --initial 0"), [4, 0, 4]);
}

#[test]
fn the_same_name_or_the_same_bytes_alone_make_no_repeat() {
    let sandbox = Sandbox::new();
    sandbox.write("a/t/history.edn", good());
    sandbox.write("b/t/history.edn", reading(7));
    sandbox.write("c/u/history.edn", good());
    // Nor do both, where the paths give different versions.
    sandbox.write(format!("1.0/t/{RUN}/history.edn"), good());
    sandbox.write(format!("1.1/t/{RUN}/history.edn"), good());
    let inputs = ["a", "b", "c", "1.0", "1.1"];
    for (before, input) in inputs.iter().enumerate() {
        assert_eq!(sweep(&sandbox, input), [1, 0, before + 1]);
        sandbox.run(&format!("sweep {input} --out part-{input}")).exits(0);
    }
    let parts = inputs.map(|input| format!("part-{input}")).join(" ");
    sandbox.run(&format!("merge {parts} --out merged")).exits(0).says("Merged 5 histories; 0 repeats");
}

#[test]
fn merge_counts_a_history_once_wherever_it_was_swept() {
    let sandbox = Sandbox::new();
    for place in ["a", "b", "c"] {
        fill(&sandbox, place);
        sandbox.run(&format!("sweep {place} --out of-{place}")).exits(0);
    }
    sandbox.run("merge of-a of-b --out out").exits(0).says("Merged 4 histories; 4 repeats removed");
    assert_eq!(sandbox.contents("out"), sandbox.contents("of-b"));
    sandbox.run("merge of-c --out out").exits(0);
    assert_eq!(sandbox.contents("out"), sandbox.contents("of-c"));
}

/// Release 0.1.0 swept these eight runs as `store` from one folder, and then from another.
#[test]
fn results_that_format_version_1_doubled_are_mended() {
    let sandbox = Sandbox::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pipeline/results-v1-doubled")).unwrap() {
        let file = file.unwrap();
        sandbox.write(std::path::Path::new("out").join(file.file_name()), fs::read(file.path()).unwrap());
    }
    fs::create_dir(sandbox.path("out/queries")).unwrap();
    fs::rename(sandbox.path("out/grid.sql"), sandbox.path("out/queries/grid.sql")).unwrap();
    assert_eq!(sandbox.table::<VerdictRow>("out").len(), 16);
    sandbox.run("compare out").exits(1).says("stale-read in 4 of 4 runs");
    sandbox.run("report out").exits(0);
    assert!(fs::read_to_string(sandbox.path("out/report.html")).unwrap().contains("8 histories"));
    assert!(fs::read_to_string(sandbox.path("out/queries/grid.sql")).unwrap().contains("version_rank"));
    sandbox.run("merge out --out merged").exits(0).says("Merged 8 histories");
    // Two of the runs turn up at a third path.
    for (version, history) in [("1.0", good()), ("1.1", stale())] {
        sandbox.write(format!("store/{version}/t/20270101T000000.000Z/history.edn"), history);
    }
    assert_eq!(sweep(&sandbox, "store"), [2, 0, 8]);
}
