//! Pipeline files, patterns and `plan`.

use histsweep::internals::batch::pipeline::Pipeline;
use histsweep::internals::check::workload::Registry;
use histsweep::internals::kernel::verdict::Verdict;

use crate::sandbox::{RUN, Sandbox, good, operation, stale};

const PIPELINE: &str = r#"
inputs = ["../store"]
out = "../out"
label = '(?<database>[^/]+)/(?<version>[^/]+)/(?<test>[^/]+)/[^/]+/history'
fail_on = ["violation", "unexpected"]

[budget]
timeout = "30s"

[[rule]]
match = "**/zk/**"
initial = 7

[[rule]]
match = "../store/zk/3.4"
initial = 0
labels = { owner = "storage" }

[[rule]]
match = "EXPECTED-RED-*"
expect = "violation"

[[rule]]
match = "bench"
skip = true
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("config/nightly.toml", PIPELINE);
    sandbox.write(format!("store/zk/3.4/register/{RUN}/history.edn"), operation("read", "nil", "0") + &good());
    sandbox.write(format!("store/etcd/3.5/EXPECTED-RED-stale/{RUN}/history.edn"), stale());
    sandbox.write(format!("store/etcd/3.5/bench/{RUN}/history.edn"), stale());
    sandbox.write(format!("store/etcd/3.6/dead/{RUN}/jepsen.log"), "");
    sandbox
}

#[test]
fn later_rules_win_and_flags_win_over_them() {
    let sandbox = sandbox();
    sandbox.run("sweep --pipeline config/nightly.toml").exits(0).says("1 skipped");
    let row = sandbox.row(&format!("register/{RUN}/history.edn"));
    assert_eq!((row.verdict, &*row.labels["owner"], &*row.labels["database"]), (Verdict::Consistent, "storage", "zk"));
    assert_eq!(sandbox.row(&format!("stale/{RUN}/history.edn")).expected, Some(Verdict::Violation));
    assert_eq!(sandbox.row(RUN).version.as_deref(), Some("3.6"));
    sandbox.run("sweep --pipeline config/nightly.toml --initial 5").exits(1).says("--fail-on matches 1 row");
    sandbox.run("sweep --pipeline config/nightly.toml --initial 5").exits(1).says("0 checked");
}

#[test]
fn a_planted_bug_that_is_no_longer_found_is_unexpected() {
    let sandbox = sandbox();
    sandbox.write(format!("store/etcd/3.5/EXPECTED-RED-stale/{RUN}/history.edn"), good());
    sandbox.run("sweep --pipeline config/nightly.toml").exits(1).says("the pipeline file expects: 1");
}

#[test]
fn plan_explains_and_writes_nothing() {
    let sandbox = sandbox();
    let plan = sandbox.run("plan --pipeline config/nightly.toml --json").exits(0).json();
    let actions: Vec<_> = plan.iter().map(|entry| entry["action"].as_str().unwrap()).collect();
    assert_eq!(actions, ["check", "skip", "unknown", "check"]);
    assert_eq!((&plan[3]["rules"], &plan[3]["initial"]), (&serde_json::json!([1, 2]), &"0".into()));
    sandbox.run("plan --pipeline config/nightly.toml").exits(0).says("rule 4 skips it").says("linearizable");
    sandbox.run("plan store --label (?<version>nowhere)").exits(0).says("matches no history");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn mistakes_in_a_pipeline_file_are_named() {
    let sandbox = sandbox();
    let mistakes = [
        ("input = ['store']", r#"did you mean "inputs""#),
        ("[budget]\ntimeuot = '1s'", r#"did you mean "timeout""#),
        (
            "[[rule]]\nmatch = 'a'\n[[rule]]\nmatch = 'b'\nlevle = 'x'",
            r#"rule 2: the key "levle" is not known; did you mean "level""#,
        ),
        ("[[rule]]\nskip = true", "needs a match"),
        ("level = 'strong'", "linearizable"),
        ("label = '(.*)'", "named group"),
        ("include = '['", "not a glob"),
        ("inputs = [", "line 1"),
    ];
    for (text, words) in mistakes {
        sandbox.write("bad.toml", text);
        sandbox.run("plan store --pipeline bad.toml").exits(2).says(words);
    }
}

#[test]
fn a_lone_name_matches_below_the_input_and_a_path_anywhere() {
    let sandbox = sandbox();
    let cases = [
        ("store --include zk", 1),
        ("store --include *.edn --exclude 3.5/bench", 3),
        ("store --exclude store", 4),
        ("store/etcd --include **/etcd/3.5/**", 2),
        ("store --include ./store/etcd/*/dead", 1),
    ];
    for (arguments, count) in cases {
        let plan = sandbox.run(&format!("plan --json {arguments}")).exits(0).json();
        assert_eq!(plan.iter().filter(|entry| entry["action"] != "skip").count(), count, "{arguments}");
    }
}

#[test]
fn labels_prefer_the_path_below_the_input() {
    let sandbox = sandbox();
    let database =
        |arguments: &str| sandbox.run(&format!("plan --json {arguments}")).json()[0]["labels"]["database"].clone();
    assert_eq!(database("store --label (?<database>[^/]+)/"), "etcd");
    assert_eq!(database("store/zk/../zk/3.4 --label (?<database>[^/]+)/3.4/"), "zk");
}

#[test]
fn the_shipped_pipeline_files_load() {
    for name in ["nightly", "jepsen-store"] {
        let path = format!("{}/pipelines/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        Pipeline::load(path.as_ref(), &Registry::default()).unwrap();
    }
}
