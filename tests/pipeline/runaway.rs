//! A script cannot take the machine, whichever command runs it.

use crate::sandbox::{Sandbox, good};

/// Comparing two of these takes 2^60 steps, all within one operation of the interpreter.
const TOWER: &str = "def tower():\n    a = [1]\n    for _ in range(60):\n        a = [a, a]\n    return a\n";
const HANGS: &str = "tower() == tower()";
const SWELLS: &str = "str(tower())";
const RECURSES: &str = "str(nested())";
const NESTED: &str = "def nested():\n    a = []\n    for _ in range(100000):\n        a = [a]\n    return a\n";

const LIMITS: &str = "--timeout 50ms --max-memory 64MiB";

/// A model that accepts everything, after it has evaluated `on_load` once and `on_write` for each write of 2.
fn script(on_load: &str, on_write: &str) -> String {
    let functions = format!(
        "def partition(op):\n    if op.input == 2:\n        {on_write}\ndef step(state, op):\n    return [state]\n"
    );
    format!("{TOWER}{NESTED}initial = 0\nloaded = {on_load}\n{functions}")
}

#[track_caller]
fn assert_stopped(sandbox: &Sandbox, command: &str) {
    let ran = sandbox.run(&format!("{command} {LIMITS}"));
    assert_eq!(ran.code, Some(3), "{command}: {}{}", ran.stdout, ran.stderr);
    ran.says("ran out; raise --");
}

#[test]
fn a_script_that_never_finishes_loading_is_stopped() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("m.star", script(HANGS, "pass"));
    sandbox.write("nightly.toml", "inputs = ['store']\nout = 'out'\nmodel = 'm.star'");
    assert_stopped(&sandbox, "check store/0000.edn --model m.star");
    assert_stopped(&sandbox, "sweep --pipeline nightly.toml");
}

#[test]
fn each_command_stops_a_script_that_hangs_swells_or_recurses() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a.edn", good());
    for (runaway, commands) in
        [(HANGS, ["plan store", "show store/a.edn"].as_slice()), (SWELLS, &["check store/a.edn"])]
    {
        sandbox.write("m.star", script("0", runaway));
        for command in commands {
            assert_stopped(&sandbox, &format!("{command} --model m.star"));
        }
    }
    // An ordinary stack would overflow, and abort the process. Whether it fits in the budget depends on the build.
    sandbox.write("m.star", script("0", RECURSES));
    let ran = sandbox.run("check store/a.edn --model m.star --timeout 2s --max-memory 32MiB");
    assert!(matches!(ran.code, Some(0 | 3 | 4)), "{:?}: {}", ran.code, ran.stderr);
    assert!(!ran.stderr.contains("overflow"), "{}", ran.stderr);
}

#[test]
fn a_bundles_script_is_stopped() {
    use sha2::{Digest, Sha256};
    let sandbox = Sandbox::new();
    sandbox.write("a.edn", good());
    sandbox.write("m.star", script("0", "pass"));
    sandbox.run("check a.edn --model m.star --bundle b").exits(0);
    let read = |name: &str| std::fs::read_to_string(sandbox.path("b").join(name)).unwrap();
    let mut manifest: serde_json::Value = serde_json::from_str(&read("manifest.json")).unwrap();
    for name in ["model.star", "operations.jsonl"] {
        let text = read(name).replace("        pass", &format!("        {HANGS}"));
        manifest["files"][name] =
            Sha256::digest(&text).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        sandbox.write(format!("b/{name}"), text);
    }
    sandbox.write("b/manifest.json", manifest.to_string());
    assert_stopped(&sandbox, "verify b");
    assert_stopped(&sandbox, "replay b");
}

#[test]
fn brackets_past_the_limit_are_refused() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("m.star", script(&format!("{}{}", "[".repeat(300), "]".repeat(300)), "pass"));
    sandbox
        .run("check store/0000.edn --model m.star")
        .exits(2)
        .says("m.star:12: brackets can be nested at most 200 deep");
}
