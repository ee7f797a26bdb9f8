//! What a sweep finds in folders.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use histsweep::internals::kernel::verdict::Verdict;

use crate::sandbox::{RUN, Sandbox, good, gzip, stale};

const TEXT: &str = "0\t:invoke\t:write\t1\n0\t:ok\t:write\t1\n";

/// The files of an untidy Jepsen store, and the rows that they should give.
pub fn untidy_store() -> (Vec<(String, Vec<u8>)>, Vec<String>) {
    let files = [
        (format!("etcd [a=1] /{RUN}/history.edn"), stale().into_bytes()),
        (format!("etcd [a=1] /{RUN}/history.txt"), TEXT.into()),
        (format!("etcd [a=1] /{RUN}/results.edn"), "{:linear {:valid? false} :valid? false}".into()),
        (format!("etcd [a=1] /{RUN}/independent/0/history.edn"), good().into()),
        (format!("etcd [a=1] /{RUN}/n1/etcd.log"), TEXT.into()),
        ("etcd [a=1] /latest/history.edn".into(), stale().into()),
        (format!("old/{RUN}/history.edn"), Vec::new()),
        (format!("old/{RUN}/history.txt"), TEXT.into()),
        (format!("dead/{RUN}/test.jepsen"), vec![0; 18]),
        (format!("dead/{RUN}/jepsen.log"), "INFO setting up\n".into()),
        ("named/pause/history.edn.gz".into(), gzip(good())),
        ("named/pause/independent/1/history.edn".into(), good().into()),
        ("notes.txt".into(), "some words".into()),
    ];
    let rows = [
        format!("dead/{RUN} no-history"),
        format!("etcd [a=1] /{RUN}/history.edn violation"),
        "named/pause/history.edn.gz consistent".into(),
        format!("old/{RUN}/history.txt consistent"),
    ];
    (files.into(), rows.into())
}

#[test]
fn a_run_is_one_row_whatever_else_its_store_holds() {
    let sandbox = Sandbox::new();
    let (files, rows) = untidy_store();
    files.iter().for_each(|(path, bytes)| sandbox.write(format!("store/{path}"), bytes));
    sandbox.write("beside/history.edn", good());
    sandbox.link("store/latest", &format!("old/{RUN}"));
    sandbox.link("store/current", "gone");
    sandbox.link("store/old/loop", "..");
    sandbox.link("store/up", "..");
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), rows);
    let row = sandbox.row(&format!("{RUN}/history.edn"));
    assert_eq!((row.test.as_deref(), row.recorded_verdict), (Some("etcd [a=1] "), Some(Verdict::Violation)));
    assert_eq!(sandbox.row("history.edn.gz").test.as_deref(), Some("pause"));
}

#[test]
fn a_latest_that_is_no_copy_is_a_run_until_its_original_appears() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("store/t/{RUN}/history.edn"), good());
    sandbox.write("store/t/latest/history.edn", stale());
    sandbox.sweep("");
    assert_eq!(sandbox.row("latest/history.edn").verdict, Verdict::Violation);
    sandbox.write("store/t/20240202T120000.000Z/history.edn", stale());
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts().len(), 2);
}

#[test]
fn a_link_leads_to_histories_elsewhere() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("elsewhere/a.edn", good());
    sandbox.link("store/linked", "../elsewhere");
    sandbox.link("store/again.edn", "0000.edn");
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), ["elsewhere/a.edn consistent", "0000.edn violation"]);
}

#[test]
fn in_a_plain_folder_other_files_are_counted_and_broken_histories_are_errors() {
    let sandbox = Sandbox::new();
    let others =
        [("README.md", "# Hi"), ("package.json", r#"{"type":"module"}"#), ("deps.edn", "{:deps {}}"), ("DONE", "")];
    let histories = [("a.edn", &*good()), ("b.log", TEXT), ("cut.edn", &good()[..60]), ("noise.edn", "\0\x01 noise")];
    others.iter().chain(&histories).for_each(|(name, text)| sandbox.write(format!("store/{name}"), text));
    sandbox.write("store/results.edn", "{:valid? true}");
    sandbox.run("sweep store --out out").exits(0).says("5 other files passed over");
    assert_eq!(sandbox.verdicts(), ["a.edn consistent", "b.log consistent", "cut.edn error", "noise.edn error"]);
    sandbox.run("sweep store --out forced --format jepsen-text").exits(0).says("5 other files passed over");
}

#[test]
fn each_kind_of_bad_input_costs_one_row_that_names_the_cause() {
    let sandbox = Sandbox::with_store(2);
    let packed = gzip(good().repeat(50));
    sandbox.write("store/short.edn.gz", &packed[..packed.len() - 12]);
    sandbox.write("store/deep.edn", format!("{{:type :invoke, :process 0, :f :write, :value {}", "[".repeat(100_000)));
    sandbox.write("store/unpaired.edn", "{:type :ok, :process 0, :f :read, :value 1}\n");
    sandbox.write(OsStr::from_bytes(b"store/caf\xe9.edn"), good());
    sandbox.write("store/bomb.edn.gz", gzip(good() + &" ".repeat(3 << 20)));
    sandbox.write(format!("store/t/{RUN}/jepsen.log"), "");
    sandbox.link(&format!("store/t/{RUN}/history.edn"), "nowhere");
    assert_eq!(sandbox.sweep("--max-decompressed 1MiB"), (8, 0));
    let causes = [
        ("short.edn.gz", "truncated"),
        ("deep.edn", "nest"),
        ("unpaired.edn", "line 1"),
        ("caf\\xe9.edn", "not UTF-8"),
        ("bomb.edn.gz", "--max-decompressed"),
        ("history.edn", "No such file"),
    ];
    for (name, cause) in causes {
        let row = sandbox.row(name);
        assert!(row.verdict == Verdict::Error && row.message.as_ref().unwrap().contains(cause), "{row:?}");
    }
    sandbox.sweep("");
    assert_eq!(sandbox.row("bomb.edn.gz").verdict, Verdict::Consistent);
}

#[test]
fn results_are_never_swept() {
    let sandbox = Sandbox::with_store(1);
    sandbox.run("check store/0000.edn --bundle store/bundle").exits(1);
    for out in ["store/first", "store/second", "store/first"] {
        sandbox.run(&format!("sweep store --out {out}")).exits(0).says("Swept 1 history");
    }
    sandbox.run("sweep store --out store/.").exits(2).says("also an input");
}

#[test]
fn no_history_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/README.md", "");
    sandbox.write("words/notes.txt", "some words");
    sandbox.run("sweep empty --out out").exits(4).says("no history");
    assert!(!sandbox.path("out").exists());
    sandbox.run("sweep words --out out").exits(4).says("no history");
    sandbox.run("sweep absent --out out").exits(4).says("absent");
    sandbox.run("plan words").exits(4);
}

#[test]
fn start_times_keep_their_zones() {
    let sandbox = Sandbox::new();
    sandbox.write("store/t/20220411T190128.000+0300/history.edn", good());
    sandbox.sweep("");
    assert_eq!(sandbox.row("history.edn").started_at.unwrap().to_string(), "2022-04-11T16:01:28Z");
}

#[test]
fn a_folder_named_like_a_version_gives_the_version_and_database() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("store/pg/v12.3-rc1/append/{RUN}/history.edn"), good());
    sandbox.write(format!("store/pg/nightly/append/{RUN}/history.txt"), TEXT);
    sandbox.write("store/pg/9.6/append/17/history.edn.gz", gzip(good()));
    sandbox.sweep("");
    let labels = |name| sandbox.row(name).labels.into_values().collect::<Vec<_>>();
    assert_eq!(labels("history.edn"), ["pg", "append", "v12.3-rc1"]);
    assert_eq!(labels("history.edn.gz"), ["pg", "append", "9.6"]);
    assert_eq!(labels("history.txt"), ["append"]);
}

#[test]
fn the_recorded_verdict_is_that_of_the_consistency_checker() {
    let cases = [
        ("{:stats {:valid? false} :workload {:valid? true} :valid? false}", Some(Verdict::Consistent)),
        ("{:perf {:valid? true} :la {:valid? false :anomalies {}} :valid? false}", Some(Verdict::Violation)),
        ("{:linear {:valid? true} :my-evidence {:valid? false} :valid? false}", Some(Verdict::Consistent)),
        (
            "{:indep {:valid? false :results {1 {:timeline {:valid? false} :linear {:valid? true} :valid? false}}} :valid? false}",
            Some(Verdict::Consistent),
        ),
        ("{:valid? false :lost [1]}", Some(Verdict::Violation)),
        ("{:linear {:valid? :unknown} :valid? :unknown}", Some(Verdict::Unknown)),
        ("{:perf {:valid? true} :valid? true}", None),
        ("{:valid? tr", None),
    ];
    let sandbox = Sandbox::new();
    for (index, (results, _)) in cases.iter().enumerate() {
        sandbox.write(format!("store/{index}/history.edn"), good());
        sandbox.write(format!("store/{index}/results.edn"), results);
    }
    sandbox.run("sweep store --out out --model register").exits(0).says("the test's own checker: 2");
    for (index, (results, expected)) in cases.into_iter().enumerate() {
        assert_eq!(sandbox.row(&format!("/{index}/history.edn")).recorded_verdict, expected, "{results}");
    }
}
