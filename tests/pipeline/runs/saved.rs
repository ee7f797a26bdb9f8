//! Runs whose history is in a binary file or a log, and the secrets that those hold.

use std::fs;

use histsweep::internals::batch::tables::{AnomalyRow, KeyRow, SourceRow, SweepRow, VerdictRow};
use histsweep::internals::kernel::verdict::Verdict;

use super::fressian::*;
use super::{log, run_with};
use crate::archives::{tar, zip};
use crate::sandbox::{RUN, Sandbox, gzip, stale};

/// The names and bytes of the files of one run.
type Files<'a> = &'a [(&'a str, Vec<u8>)];

fn log_with_events(head: String, seen: u32) -> String {
    let events = [("invoke", "write", "1"), ("ok", "write", "1"), ("invoke", "write", "2"), ("ok", "write", "2")];
    let seen = seen.to_string();
    let line = |(kind, f, value)| {
        format!("2024-01-01 12:00:01,000{{GMT}}\tINFO\t[jepsen worker 0] jepsen.util: 0\t:{kind}\t:{f}\t{value}\n")
    };
    head + &events.into_iter().chain([("invoke", "read", "nil"), ("ok", "read", &seen)]).map(line).collect::<String>()
}

#[test]
fn a_run_with_no_history_file_takes_the_best_events_that_it_has() {
    let (bad, good) = (reading(1), reading(2));
    let mut damaged = Blocks::of(vec![], &good, 2).file();
    damaged.truncate(100);
    let runs: [(&str, Files, &str); 7] = [
        (
            "a",
            &[("test.jepsen", dead_run(vec![], &bad, 2)), ("jepsen.log", log_with_events(log("", "{}"), 2).into())],
            "/test.jepsen violation",
        ),
        (
            "b",
            &[("test.jepsen", dead_run(vec![], &[], 0)), ("jepsen.log", log_with_events(log("", "{}"), 1).into())],
            "/jepsen.log violation",
        ),
        ("c", &[("history.edn", Vec::new()), ("test.fressian", lone_map(vec![], &good))], "/test.fressian consistent"),
        ("d", &[("test.jepsen", damaged.clone())], "/test.jepsen error"),
        ("e", &[("test.jepsen", damaged), ("history.edn", stale().into())], "/history.edn violation"),
        (
            "f",
            &[("test.jepsen", dead_run(vec![], &[], 0)), ("jepsen.log", log("", "{:retries 3 :fail 1}").into())],
            " no-history",
        ),
        ("g", &[("test.jepsen.gz", gzip(dead_run(vec![], &bad, 0)))], "/test.jepsen.gz violation"),
    ];
    let mut files = Vec::new();
    for (test, own, _) in runs {
        files.extend(own.iter().map(|(name, bytes)| (format!("{test}/{RUN}/{name}"), bytes)));
    }
    let rows = |prefix| runs.map(|(test, _, row)| format!("{prefix}{test}/{RUN}{row}"));

    let sandbox = Sandbox::new();
    files.iter().for_each(|(path, bytes)| sandbox.write(format!("store/{path}"), bytes));
    sandbox.sweep("--label (?<suite>[^/]+)/[^/]+/history");
    assert_eq!(sandbox.verdicts(), rows(""));
    assert_eq!(sandbox.row(&format!("a/{RUN}/test.jepsen")).labels["suite"], "a");
    sandbox.run("plan store/e").exits(0).says("lost: test.jepsen: byte 100: ").says("cut off");

    let sandbox = Sandbox::new();
    sandbox.write("store/a.tgz", gzip(tar(&files)));
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), rows("a.tgz/"));
}

#[test]
fn a_run_died_if_its_events_were_written_as_it_ran_and_it_has_no_results() {
    let died = |files: &[(&str, &[u8])]| run_with(&[files, &[("history.edn", b"")]].concat()).statement.died;
    let saved = dead_run(vec![], &reading(2), 6);
    assert!(died(&[("test.jepsen", &saved)]));
    assert!(died(&[("jepsen.log", log_with_events(String::new(), 2).as_bytes())]));
    assert!(!died(&[("test.jepsen", &saved), ("results.edn", b"{:valid? true}")]));
    assert!(!died(&[("test.fressian", &lone_map(vec![], &reading(2)))]));
}

#[test]
fn a_counter_that_need_only_converge_is_not_held_to_more_when_its_run_died() {
    let events = [operation("add", Int(4), Int(4)), operation("read", Nil, Int(0))].concat();
    let sandbox = Sandbox::new();
    sandbox.write(format!("{RUN}/test.jepsen"), dead_run(vec![("workload", Keyword("g-counter"))], &events, 0));
    sandbox.run(&format!("check {RUN}")).exits(3).says("eventual");
}

#[test]
fn a_binary_file_gives_the_statement_and_the_results() {
    let test = vec![
        ("consistency-models", List(vec![Keyword("serializable")])),
        ("argv", List(["test", "-w", "append", "--nemesis", "kill"].map(text).into())),
        ("start-time", Struct("date-time", vec![text("20240101T120000.000Z")])),
    ];
    let checkers = vec![("workload", Map(vec![("valid?", Raw(vec![0xf6])), ("lost-count", Int(2))]))];
    let results = Map([checkers.clone(), vec![("valid?", Raw(vec![0xf6]))]].concat());
    let mut blocks = Blocks::of([test.clone(), vec![("results", block_ref(3))]].concat(), &[], 1);
    blocks.0.extend([partial_map(4, vec![("valid?", Raw(vec![0xf6]))]), partial_map(0, checkers)]);
    let lone = lone_map([test, vec![("results", results)]].concat(), &reading(1));
    for file in [("test.jepsen", &*blocks.file()), ("test.fressian", &lone)] {
        let run = run_with(&[file]);
        assert_eq!(run.statement.workload.as_deref(), Some("append"));
        assert_eq!(run.statement.claimed_levels, ["serializable"]);
        assert_eq!(
            (run.recorded_verdict, run.statement.result_fields["lost-count"]),
            (Some(Verdict::Violation), Some(2))
        );
        assert!(run.labels.contains(&("nemesis".into(), "kill".into())) && run.lost.is_empty());
    }
}

/// Runs with `hunter2` wherever it is not to be taken from, whole and damaged.
fn runs_with_secrets() -> Vec<(String, Vec<u8>)> {
    let arguments = "--password hunter2 --node hunter2.example -w hunter2:hunter2@db --ssh-private-key=/hunter2";
    let map = "{:ssh {:password \"hunter2\"\n       :version \"hunter2\"}\n :node-password \"hunter2\"\n \
               :nemesis [:hunter2]\n :version \"https://hunter2@example\"\n :isolation {:hunter2 1}\n \
               :accounts [\"hunter2\" \\hunter2]\n :nodes-file \"hunter2\"\n :hunter2 #<hunter2}";
    let test = || {
        let secrets =
            ["node-password", "private-key-path", "username", "nemesis", "hunter2"].map(|key| (key, text("hunter2")));
        let mut test = secrets.to_vec();
        test.push(("ssh", Map(vec![("password", text("hunter2"))])));
        test.push(("argv", List(arguments.split(' ').map(text).collect())));
        test.push(("version", text("https://hunter2@example")));
        test
    };
    let mut events = vec![Event("info", Keyword("nemesis"), "start", List(vec![Keyword("isolated"), text("hunter2")]))];
    events.extend(reading(1));
    let whole_log =
        log_with_events(log(arguments, map) + "12:00{GMT}\tINFO\t[main] demo: hunter2 had 3 :ok hunter2 [\n", 1);
    let saved = [
        ("jepsen.log", whole_log.into()),
        ("test.jepsen", dead_run(test(), &events, 2)),
        ("test.fressian", lone_map(test(), &events)),
    ];
    let mut files = Vec::new();
    for (number, (name, bytes)) in saved.into_iter().enumerate() {
        let middle = bytes.windows(7).position(|word| word == b"hunter2").unwrap() + 7;
        for (state, bytes) in [("whole", &bytes[..]), ("cut", &bytes[..middle])] {
            files.push((format!("{state}{number}/{RUN}/{name}"), bytes.to_vec()));
            files.push((format!("{state}{number}-beside/{RUN}/{name}"), bytes.to_vec()));
            files.push((format!("{state}{number}-beside/{RUN}/history.edn"), stale().into()));
            let results = "{:workload {:valid? false :error \"hunter2\" :hunter2 1} :valid? false}";
            let length = if state == "cut" { results.len() - 3 } else { results.len() };
            files.push((format!("{state}{number}-beside/{RUN}/results.edn"), results[..length].into()));
        }
    }
    files
}

#[test]
fn no_secret_reaches_any_output() {
    let sandbox = Sandbox::new();
    let mut files = runs_with_secrets();
    let mut commands =
        vec!["plan store".to_owned(), "plan store --json".into(), "sweep store --out out --evidence all".into()];
    for (number, (path, _)) in files.iter().enumerate().filter(|(_, (path, _))| !path.ends_with(".edn")) {
        let run = format!("store/{}", path.rsplit_once('/').unwrap().0);
        commands.push(format!("check {run} --json --bundle out/check{number}"));
        commands.extend(
            ["check", "show", "show --html -", "reduce --out -", "convert --out -"].map(|verb| format!("{verb} {run}")),
        );
    }
    files.iter().for_each(|(path, bytes)| sandbox.write(format!("store/{path}"), bytes));
    // Hosts may be shown to the one who runs `check`, but a sweep's results are passed on.
    files.push((
        format!("hosts/{RUN}/jepsen.log"),
        log_with_events(log("", "{:nodes [\"hunter2\"] :concurrency 1}"), 1).into(),
    ));
    sandbox.write("store/packed.zip", zip(&files));
    for command in commands {
        let ran = sandbox.run(&command);
        assert!(ran.code != Some(2) && !(ran.stdout + &ran.stderr).contains("hunter2"), "{command}");
    }

    let rows = sandbox.table::<VerdictRow>("out");
    assert_eq!(rows.iter().filter(|row| row.verdict == Verdict::Violation).count(), 19, "{:?}", sandbox.verdicts());
    let others = (sandbox.table::<AnomalyRow>("out"), sandbox.table::<KeyRow>("out"));
    let own = (sandbox.table::<SourceRow>("out"), sandbox.table::<SweepRow>("out"));
    assert!(!format!("{rows:?}{others:?}{own:?}").contains("hunter2"));
    for entry in walkdir::WalkDir::new(sandbox.path("out")).into_iter().map(Result::unwrap) {
        let Ok(mut bytes) = fs::read(entry.path()) else { continue };
        if bytes.starts_with(&[0x1f, 0x8b]) {
            bytes = std::io::read_to_string(flate2::read::GzDecoder::new(&*bytes)).unwrap().into();
        }
        let bytes = zstd::decode_all(&*bytes).unwrap_or(bytes);
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{}", entry.path().display());
    }
}
