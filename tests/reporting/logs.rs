//! From a violation to its run, nodes, times and logs.

use std::fs;

use serde_json::{Value, json};

use crate::support::Desk;

const RUN: &str = "store/db/1.2/register/20270102T235950.000+0300";

/// A stale read by process 7, which is the second life of thread 1. Events are a second apart.
fn stale_read(extra: impl Fn(u32) -> String) -> String {
    let operations = [(0, "write", 1), (2, "write", 2), (7, "read", 1)];
    let events = operations.into_iter().flat_map(|op| [("invoke", op), ("ok", op)]).zip(1..);
    let line = |((kind, (process, f, value)), second): ((&str, (u32, &str, u32)), u32)| {
        format!(
            "{{:time {second}000000000, :type :{kind}, :process {process}, :f :{f}, :value {value}{}}}\n",
            extra(process)
        )
    };
    events.map(line).collect()
}

/// A run on three hosts, whose servers took five and a half seconds to set up.
fn desk_with_run() -> Desk {
    let desk = Desk::new();
    fs::create_dir_all(desk.path(&format!("{RUN}/host-b"))).unwrap();
    desk.write(&format!("{RUN}/history.edn"), &stale_read(|_| String::new()));
    let log = "2027-01-02 23:59:50,100{GMT}\tINFO\t[jepsen test runner] jepsen.core: Running test:
{:concurrency 6
 :nodes [\"host-a\" \"host-b\" \"host-c\"]}
2027-01-02 23:59:55,500{GMT}\tINFO\t[jepsen test runner] jepsen.core: Relative time begins now
";
    desk.write(&format!("{RUN}/jepsen.log"), log);
    desk
}

/// All that the files under `dir` hold, as text, without the name of an option that looks like a host.
fn contents(desk: &Desk, dir: &str) -> String {
    let files = walkdir::WalkDir::new(desk.path(dir)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let text: String =
        files.map(|file| String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned()).collect();
    text.replace("--host-names", "")
}

#[test]
fn check_gives_each_operation_its_node_and_the_time_that_the_log_has() {
    let desk = desk_with_run();
    desk.run(&format!("check {RUN}"))
        .says(1, "3–4 host-c 3.000000–4.000000 23:59:58.500–23:59:59.500")
        .says(1, "5–6 host-b 5.000000–6.000000 00:00:00.500+1d–00:00:01.500+1d")
        .says(1, "Run: db 1.2, register, started 2027-01-02 20:59:50 UTC. Clock times are in UTC+03:00 on 2027-01-02.")
        .says(1, "Logs there: jepsen.log, host-b");
    desk.run(&format!("show {RUN} --html -"))
        .says(1, "<title>stale-read in db 1.2, register, started 2027-01-02 20:59:50 UTC")
        .says(1, "0300/host-b\">host-b</a>");
}

#[test]
fn without_a_log_the_clock_counts_from_the_start_and_says_so() {
    let desk = desk_with_run();
    fs::remove_file(desk.path(&format!("{RUN}/jepsen.log"))).unwrap();
    desk.run(&format!("check {RUN}"))
        .says(1, "5–6 5.000000–6.000000 20:59:55.000–20:59:56.000")
        .says(1, "the logs are later");
}

#[test]
fn a_bundle_numbers_the_nodes_unless_it_is_asked_to_name_them() {
    let desk = desk_with_run();
    desk.write("fields.edn", &stale_read(|process| format!(", :node \"host-{process}\"")));
    for (source, numbered, named) in [(RUN, "5–6 #2", "5–6 host-b"), ("fields.edn", "5–6 #3", "5–6 host-7")] {
        desk.run(&format!("check {source} --bundle numbered --force")).says(1, named);
        desk.run("show numbered").says(1, numbered);
        let held = contents(&desk, "numbered");
        assert!(!held.contains("host-") && !held.contains(desk.path("").to_str().unwrap()));
        assert!(desk.read("numbered/counterexample.jsonl").contains("\"time\":6000000000"));
        desk.run(&format!("check {source} --bundle named --force --host-names")).says(1, "");
        desk.run("show named").says(1, named);
        desk.run("verify numbered named").says(0, "2 of 2");
    }
}

#[test]
fn the_report_names_the_nodes_though_the_bundles_do_not() {
    let desk = desk_with_run();
    desk.run("sweep store --out results").says(0, "");
    let report = desk.read("results/report.html");
    assert!(report.contains("6.0 s into the test") && report.contains("on host-a, host-b, host-c"));
    assert!(report.contains("0300/jepsen.log\""));
    let bundles = contents(&desk, "results/evidence");
    assert!(bundles.contains("Run: db 1.2, register") && !bundles.contains("host-"));
    desk.run("sweep store --out named --host-names").says(0, "");
    assert!(contents(&desk, "named/evidence").contains("host-b"));
}

#[test]
fn json_explains_on_request_and_cannot_steer_a_terminal() {
    let desk = Desk::new();
    desk.write("history.edn", &stale_read(|_| ", :node \"n1\"".into()).replace(":value 1", ":value \"\u{202e}\""));
    assert_eq!(desk.run("check history.edn --json").json().get("explanation"), None);
    let ran = desk.run("check history.edn --json --explain").says(1, "");
    assert!(!ran.out.contains('\u{202e}'));
    let row = ran.json();
    assert!(row["explanation"].as_str().unwrap().contains("(line 6) is stale"));
    let culprit =
        ["culprit", "return_line", "node", "return_elapsed_ns"].map(|field| row["counterexample"][2][field].clone());
    assert_eq!(culprit, [json!(true), json!(6), json!("n1"), json!(6_000_000_000_u64)]);
    assert_eq!(desk.run("check history.edn --json --explain --level sequential").json()["explanation"], Value::Null);
}
