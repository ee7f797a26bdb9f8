//! What a run directory says about its history.

#[path = "../formats/fressian.rs"]
mod fressian;
mod saved;

use histsweep::internals::batch::archive::{DEFAULT_MAX_SIZE, Run, find_one};
use histsweep::internals::batch::tables::SourceRow;

use crate::archives::{tar, zip};
use crate::sandbox::{RUN, Sandbox, eventually, good, gzip, stale};

const PREFIX: &str = "2024-01-01 12:00:00,000{GMT}\tINFO\t[jepsen test runner] jepsen.core:";

pub fn log(command_line: &str, test_map: &str) -> String {
    format!(
        "{PREFIX} Test version 28a200cbc82b (plus uncommitted changes)\n{PREFIX} Command line:\nlein run test \
         {command_line}\n{PREFIX} Running test:\n{test_map}\n\n{PREFIX} Relative time begins now\n"
    )
}

pub fn run_with(files: &[(&str, &[u8])]) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write(format!("folder/{RUN}/history.edn"), good());
    for (name, bytes) in files {
        sandbox.write(format!("folder/{RUN}/{name}"), bytes);
    }
    find_one(&sandbox.path(format!("folder/{RUN}")), DEFAULT_MAX_SIZE).unwrap().unwrap().run()
}

fn pairs(pairs: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    pairs.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// What Jepsen writes with `--logging-json`, for messages of its own and then of its logger of events.
fn json_log(messages: &[&str], events: &[&str]) -> String {
    let record = |logger: &str, message: &str| {
        let message = serde_json::Value::from(message);
        format!(
            r#"{{"@timestamp":"2024-01-01T12:00:00.000Z","@version":"1","message":{message},"logger_name":"{logger}","thread_name":"main","level":"INFO"}}"#
        ) + "\r\n"
    };
    let own = messages.iter().map(|message| record("jepsen.core", message));
    own.chain(events.iter().map(|event| record("jepsen.print", event))).collect()
}

const WRITE_SKEW: [&str; 4] = [
    "0\t:invoke\t:txn\t[[:r 1 nil] [:append 2 1]]",
    "1\t:invoke\t:txn\t[[:r 2 nil] [:append 1 1]]",
    "0\t:ok\t:txn\t[[:r 1 nil] [:append 2 1]]",
    "1\t:ok\t:txn\t[[:r 2 nil] [:append 1 1]]",
];

#[test]
fn a_json_log_gives_its_test_map_and_its_events() {
    let sandbox = Sandbox::new();
    let messages = [
        "Command line:\nlein run test --nemesis kill",
        "Running test:\n{:name \"demo\"\n :consistency-models [:read-committed]}\n",
        "The client said 7\t:ok\t:txn\t[]",
    ];
    let log = json_log(&messages, &WRITE_SKEW);
    // The run died in the middle of a record.
    sandbox.write(format!("{RUN}/jepsen.log"), format!("\u{feff}{log}{}", &log[..50]));
    sandbox.run(&format!("check {RUN}")).exits(0).says("read-committed (level: run)");
    sandbox.run(&format!("check {RUN} --level serializable")).exits(1).says("line 6");
    assert_eq!(pairs(run_with(&[("jepsen.log", log.as_bytes())]).labels), ["nemesis=kill"]);

    sandbox.write("damaged.log", format!("{log}{}\n{log}", &log[..50]));
    sandbox.run("check damaged.log").exits(4).says("line 8: this is not a whole record");
    sandbox.write("quiet/20240101T120000.000Z/jepsen.log", json_log(&messages, &[]));
    sandbox.run("check quiet/20240101T120000.000Z").exits(3).says("no-history");
}

#[test]
fn a_file_of_any_name_in_a_run_directory_is_held_to_the_claims_of_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("{RUN}/jepsen.log"), log("", "{:consistency-models [:read-committed]}"));
    sandbox.write(format!("{RUN}/histsweep.txt"), WRITE_SKEW.join("\n") + "\n");
    sandbox.run(&format!("check {RUN}/histsweep.txt")).exits(0).says("read-committed (level: run)");
}

#[test]
fn the_test_map_wins_over_the_command_line_and_survives_what_is_not_edn() {
    let map = " {:db #object[demo.Db 0x1f \"demo\"],\n :broken #<Thing (unbalanced,\n :workload :append,\n \
               :ssh {:username \"u\",\n  :name \"inner\"},\n :name \"demo append\",\n :accounts (0 1 2),\n \
               :sub-via #{:subscribe :assign},\n :nodes [\"n1\" \"n2\"],\n :concurrency 4,\n :version \"1.2.3\",\n \
               :expected-consistency-model :snapshot-isolation}";
    let text =
        log("-w bank --isolation=serializable --nemesis kill,pause --no-ww-deps --note \"a --total-amount 3\"", map);
    for bytes in [text.clone().into_bytes(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), gzip(&text)] {
        let Run { statement, labels, setup, lost, .. } = run_with(&[("jepsen.log", &bytes)]);
        assert_eq!(statement.workload.as_deref(), Some("append"));
        assert_eq!(statement.claimed_levels, ["snapshot-isolation"]);
        assert_eq!(statement.isolation.as_deref(), Some("serializable"));
        assert_eq!(statement.names, ["demo append", "folder"]);
        let parameters = ["accounts=[0,1,2]", "concurrency=4", r#"sub-via=["assign","subscribe"]"#, "ww-deps=false"];
        assert_eq!(pairs(statement.parameters), parameters);
        assert_eq!(
            pairs(labels),
            ["version=1.2.3", "workload=append", "nemesis=kill,pause", "test_commit=28a200cbc82b"]
        );
        assert_eq!((setup.nodes, setup.concurrency), (vec!["n1".into(), "n2".into()], Some(4)));
        assert!(lost.is_empty(), "{lost:?}");
    }
}

#[test]
fn a_shortened_or_cut_field_is_lost_and_not_guessed() {
    let run = run_with(&[("jepsen.log", log("", "{:accounts [0 1 ...]\n :total-amount 100}").as_bytes())]);
    assert_eq!(pairs(run.statement.parameters), ["total-amount=100"]);
    assert!(run.lost[0].contains(":accounts"));

    let whole = log("", "{:workload :bank\n :total-amount 100}");
    let run = run_with(&[("jepsen.log", &whole.as_bytes()[..whole.find("00}").unwrap()])]);
    assert_eq!((run.statement.workload.as_deref(), run.statement.parameters.len()), (Some("bank"), 0));
    assert!(run.lost[0].contains("cut off"));
}

#[test]
fn the_results_are_those_of_the_workload_summed_over_its_keys() {
    let results = "{:stats {:valid? false, :count 9}, :valid? false, :workload {:valid? true, :results \
                   {1 {:valid? true, :stale-count 1, :stale (1)}, 2 {:valid? true, :stale-count 2, :stale (1 2)}}}}";
    let statement = run_with(&[("results.edn", results.as_bytes())]).statement;
    assert_eq!(statement.passed, Some(true));
    let fields: Vec<_> = statement.result_fields.iter().map(|(name, count)| (name.as_str(), *count)).collect();
    assert_eq!(fields, [("stale", None), ("stale-count", Some(3)), ("workload", None)]);
}

#[test]
fn commands_for_one_history_take_a_run_and_a_path_inside_an_archive() {
    let sandbox = Sandbox::new();
    let files = [(format!("t/{RUN}/history.edn"), stale()), ("other.edn".into(), good())];
    sandbox.write(&files[0].0, stale());
    sandbox.write("a.zip", zip(&files));
    sandbox.write("a.tgz", gzip(tar(&files)));
    for path in [format!("t/{RUN}"), format!("a.zip/t/{RUN}"), format!("a.tgz/t/{RUN}/history.edn")] {
        sandbox.run(&format!("check {path}")).exits(1).says(&format!("t/{RUN}/history.edn"));
        sandbox.run(&format!("show {path}")).exits(1);
        sandbox.run(&format!("reduce {path} --out -")).exits(1);
    }
    sandbox.run("check a.zip/other.edn").exits(0);
    sandbox.run("check a.zip").exits(4).says("it holds 2 histories");
    sandbox.run("check a.zip/missing.edn").exits(4).says("no history there");
    sandbox.run("check t").exits(4).says("histsweep sweep");
}

#[test]
fn a_changed_statement_is_a_new_question_and_a_changed_label_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("store/t/{RUN}/history.edn"), good());
    let sweep_with = |command_line| {
        sandbox.write(format!("store/t/{RUN}/jepsen.log"), log(command_line, "{}"));
        sandbox.sweep("")
    };
    assert_eq!(sweep_with("--nemesis kill"), (1, 0));
    assert_eq!(sweep_with("--nemesis pause"), (0, 1));
    assert_eq!(sandbox.sweep(""), (0, 1));
    assert_eq!(sandbox.row("history.edn").labels["nemesis"], "pause");
    assert_eq!(sweep_with("--nemesis pause -w register"), (1, 0));
}

#[test]
fn a_run_that_is_not_read_again_still_follows_the_options_and_labels() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("store/t/{RUN}/history.edn"), good());
    sandbox.write(format!("store/t/{RUN}/jepsen.log"), log("--nemesis kill", "{}"));
    // A file has no stamp in the moment after it is written.
    eventually(|| {
        sandbox.sweep("");
        sandbox.table::<SourceRow>("out")[0].basis.is_some()
    });
    assert_eq!(sandbox.sweep(""), (0, 1));
    assert_eq!(sandbox.sweep("--label ^(?<nemesis>t)/"), (0, 1));
    assert_eq!(sandbox.row("history.edn").labels["nemesis"], "t");
    assert_eq!(sandbox.sweep(""), (0, 1));
    assert_eq!(sandbox.row("history.edn").labels["nemesis"], "kill");
    assert_eq!(sandbox.sweep("--order time"), (1, 0));
}

#[test]
fn the_rows_of_a_deleted_history_are_kept_in_place_of_those_of_its_log() {
    let sandbox = Sandbox::new();
    let history = format!("store/t/{RUN}/history.edn");
    sandbox.write(&history, stale());
    sandbox.write(format!("store/t/{RUN}/jepsen.log"), "0\t:invoke\t:write\t1\n0\t:ok\t:write\t1\n");
    sandbox.sweep("");
    std::fs::remove_file(sandbox.path(history)).unwrap();
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), [format!("t/{RUN}/history.edn violation")]);
    sandbox.sweep("--prune");
    assert_eq!(sandbox.verdicts(), [format!("t/{RUN}/jepsen.log consistent")]);
}
