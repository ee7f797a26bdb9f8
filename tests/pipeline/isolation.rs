//! A history that brings its worker down costs one row.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use histsweep::internals::kernel::verdict::{Reason, Verdict};
use rustix::process::Signal;

use crate::sandbox::{Ran, Sandbox, eventually, good, operation, signal, stale};

// The values that make the model of `fragile.rs` misbehave when they are written.
const PANIC: u32 = 101;
const OVERFLOW: u32 = 102;
const SWELL: u32 = 103;
const ASK_TOO_MUCH: u32 = 104;
pub const HANG: u32 = 105;
const CHATTER: u32 = 106;
const PANIC_LATER: u32 = 107;
const HOLD: u32 = 108;
const SPARE_THE_SECOND: u32 = 109;
const MISLEAD: u32 = 108;

/// Built here as well as by `cargo test`, so that it is fresh when only this test is named.
static FRAGILE: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--offline", "--example", "fragile"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    assert!(cargo.args((!cfg!(debug_assertions)).then_some("--release")).status().unwrap().success());
    PathBuf::from(env!("CARGO_BIN_EXE_histsweep")).with_file_name("examples/fragile")
});

/// A store to be swept by a library user's binary, which has the model `fragile`.
pub fn fragile_store(count: usize) -> Sandbox {
    let mut sandbox = Sandbox::with_store(count);
    sandbox.binary = FRAGILE.clone();
    sandbox
}

pub fn fragile(value: u32) -> String {
    operation("write", &value.to_string(), &value.to_string()) + &good()
}

#[test]
fn each_failure_costs_one_row_with_its_reason() {
    let sandbox = fragile_store(200);
    sandbox.run("sweep store --out calm --model fragile").exits(0);
    let failures = [
        (PANIC, "crashed", "panicked: the model broke"),
        (OVERFLOW, "crashed", "overflowed its stack"),
        (SWELL, "memory", "--max-memory"),
        (ASK_TOO_MUCH, "memory", "refused memory"),
        (HANG, "timeout", "--timeout"),
    ];
    for (value, ..) in failures {
        sandbox.write(format!("store/00{}0-bad.edn", value % 10), fragile(value));
    }
    assert_eq!(sandbox.sweep("--model fragile --timeout 3s --max-memory 32MiB"), (205, 0));
    for (value, reason, words) in failures {
        let row = sandbox.row(&format!("{}0-bad.edn", value % 10));
        assert!(row.reason.unwrap().name() == reason && row.message.as_ref().unwrap().contains(words), "{row:?}");
    }
    let mut others = sandbox.contents("out");
    others.0.retain(|row| !row.path.ends_with("bad.edn"));
    assert_eq!(others, sandbox.contents("calm"));
    assert_eq!(sandbox.workers(), [0; 0]);
}

#[test]
fn a_model_may_print() {
    let sandbox = fragile_store(0);
    sandbox.write("store/a.edn", fragile(CHATTER));
    sandbox.sweep("--model fragile");
    assert_eq!(sandbox.verdicts(), ["a.edn consistent"]);
}

#[test]
fn a_crash_while_reducing_keeps_the_verdict() {
    let sandbox = fragile_store(0);
    sandbox.write("store/a.edn", operation("write", &PANIC_LATER.to_string(), &PANIC_LATER.to_string()) + &stale());
    sandbox.sweep("--model fragile");
    let row = sandbox.row("a.edn");
    assert!(row.verdict == Verdict::Violation && row.evidence.is_none(), "{row:?}");
    assert!(row.message.unwrap().contains("the evidence was not completed"));
    // The next sweeps try again, but not for ever.
    assert_eq!([(); 3].map(|()| sandbox.sweep("--model fragile")), [(1, 0), (1, 0), (0, 1)]);
    assert_eq!(sandbox.sweep("--model fragile --retry-unknown"), (1, 0));
}

#[test]
fn a_worker_killed_from_outside_gets_a_second_try() {
    let sandbox = fragile_store(3);
    sandbox.write("store/z.edn", fragile(HANG));
    let mut child = sandbox.spawn("sweep store --out out --model fragile --jobs 1");
    let mut killed = Vec::new();
    let is_hanging = |worker: &i32| std::fs::exists(sandbox.path(format!("hanging-{worker}"))).unwrap();
    eventually(|| {
        let hanging: Vec<_> =
            sandbox.workers().into_iter().filter(|worker| is_hanging(worker) && !killed.contains(worker)).collect();
        hanging.iter().for_each(|&worker| signal(worker, Signal::KILL));
        killed.extend(hanging);
        child.try_wait().unwrap().is_some()
    });
    Ran::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(killed.len(), 2);
    assert_eq!(
        sandbox.verdicts(),
        ["0000.edn violation", "0001.edn consistent", "0002.edn consistent", "z.edn crashed"]
    );
    // The kills said nothing about the history, so the next sweep checks it again.
    assert_eq!(sandbox.sweep("--model fragile --timeout 50ms"), (1, 3));
}

#[test]
fn check_gives_unknown_for_a_model_that_panics_swells_or_hangs() {
    let sandbox = fragile_store(0);
    for (value, reason) in [(PANIC, "crashed"), (SWELL, "memory"), (HANG, "timeout")] {
        sandbox.write("a.edn", fragile(value));
        let budget = if value == HANG { "--timeout 10ms" } else { "--max-memory 32MiB" };
        let ran = sandbox.run(&format!("check a.edn --model fragile --json {budget}")).exits(3);
        assert_eq!(ran.json()[0]["reason"], reason);
    }
}

#[test]
fn a_proof_that_the_kernel_rejects_is_unknown_through_every_command() {
    let sandbox = fragile_store(0);
    let written = MISLEAD.to_string();
    for (name, seen) in [("store/holds.edn", written.as_str()), ("store/fails.edn", "nil")] {
        sandbox.write(name, operation("write", &written, &written) + &operation("read", "nil", seen));
        for command in ["check", "check --json", "show"] {
            sandbox.run(&format!("{command} {name} --model fragile")).exits(3).says("internal-error");
        }
        sandbox.run(&format!("reduce {name} --model fragile --out -")).exits(3);
    }
    sandbox.run("sweep store --out out --model fragile --fail-on violation").exits(0);
    let rows = sandbox.contents("out").0;
    assert_eq!(rows.len(), 2);
    assert!(rows.iter().all(|row| row.reason == Some(Reason::InternalError) && row.anomalies.is_empty()), "{rows:?}");
}

#[test]
fn only_a_large_history_gets_more_than_a_jobs_share_of_memory_and_only_by_default() {
    let sandbox = fragile_store(0);
    sandbox.write("store/large.edn", fragile(HOLD) + &format!("; {}\n", "padding ".repeat(1 << 19)));
    sandbox.write("store/small.edn", fragile(SWELL));
    // So many jobs that each has the least budget, on any machine of up to 64 GiB.
    sandbox.sweep("--model fragile --jobs 1024");
    assert_eq!(sandbox.verdicts(), ["large.edn consistent", "small.edn memory"]);
    sandbox.sweep("--model fragile --max-memory 32MiB --recheck");
    assert_eq!(sandbox.verdicts(), ["large.edn memory", "small.edn memory"]);
}

#[test]
fn a_level_that_brings_its_worker_down_costs_only_its_own_row() {
    let sandbox = fragile_store(0);
    sandbox.write("store/a.edn", fragile(SPARE_THE_SECOND) + &stale());
    sandbox.run("sweep store --out out --model fragile --level linearizable,sequential --fail-on violation").exits(1);
    assert_eq!(sandbox.verdicts(), ["a.edn violation", "a.edn crashed"]);
    assert_eq!(sandbox.bundles("out").len(), 1);
}
