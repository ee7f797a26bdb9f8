//! A sweep that is killed, interrupted or short of disk.

use std::fs;
use std::process::Command;
use std::time::Instant;

use histsweep::internals::batch::tables::{self, AnomalyRow, KeyRow, Row, SweepRow, TableError, VerdictRow};
use rustix::process::Signal;

use crate::isolation::{HANG, fragile, fragile_store};
use crate::sandbox::{Ran, Sandbox, eventually, good, signal, stale};

const JOURNAL: &str = "out/.histsweep.journal";

fn whole<R: Row>(sandbox: &Sandbox) -> Vec<R> {
    match tables::read(&sandbox.path("out")) {
        Err(TableError::Missing(_)) => Vec::new(),
        rows => rows.unwrap(),
    }
}

fn assert_sound(sandbox: &Sandbox) {
    let _ = (whole::<AnomalyRow>(sandbox), whole::<KeyRow>(sandbox), whole::<SweepRow>(sandbox));
    for evidence in whole::<VerdictRow>(sandbox).into_iter().filter_map(|row| row.evidence) {
        assert!(sandbox.path("out").join(&evidence).join("manifest.json").exists(), "{evidence}");
    }
    eventually(|| sandbox.workers().is_empty());
}

#[test]
fn a_hundred_kills_at_random_moments_change_nothing() {
    let sandbox = Sandbox::with_store(100);
    let start = Instant::now();
    sandbox.run("sweep store --out calm").exits(0);
    let mut length = start.elapsed();
    let mut random = fastrand::Rng::with_seed(7);
    let mut kills = 0;
    while kills < 100 {
        for _ in 0..random.usize(..40) {
            sandbox
                .write(format!("store/{:04}.edn", random.usize(..110)), if random.bool() { good() } else { stale() });
        }
        let mut child = sandbox.spawn("sweep store --out out");
        std::thread::sleep(length.mul_f64(random.f64()));
        signal(child.id() as i32, if random.usize(..5) == 0 { Signal::INT } else { Signal::KILL });
        // The moments stay spread over the whole of a sweep, however fast this machine is just now.
        let finished = child.wait().unwrap().success();
        length = length.mul_f64(if finished { 0.8 } else { 1.04 });
        kills += usize::from(!finished);
        assert_sound(&sandbox);
        if random.usize(..10) == 0 || kills == 100 {
            sandbox.sweep("");
            sandbox.run("sweep store --out calm").exits(0);
            assert_eq!(sandbox.contents("out"), sandbox.contents("calm"));
        }
    }
    sandbox.run("verify out/evidence").exits(0);
}

#[test]
fn a_kill_between_the_renames_of_the_tables_is_completed() {
    let sandbox = Sandbox::with_store(5);
    sandbox.sweep("--evidence none");
    sandbox.write("store/0001.edn", stale());
    sandbox.run("sweep store --out next --evidence none").exits(0);
    fs::copy(sandbox.path("next/sources.parquet"), sandbox.path("out/sources.parquet")).unwrap();
    for table in [KeyRow::FILE, AnomalyRow::FILE, VerdictRow::FILE] {
        fs::copy(sandbox.path("next").join(table), sandbox.path(format!("out/.{table}.tmp"))).unwrap();
    }
    sandbox.write(JOURNAL, "");
    assert_eq!(sandbox.sweep("--evidence none"), (0, 5));
    assert_eq!(sandbox.contents("out"), sandbox.contents("next"));
}

#[test]
fn finished_work_survives_and_a_second_sweep_is_refused() {
    for ending in [Signal::KILL, Signal::INT, Signal::TERM] {
        let sandbox = fragile_store(20);
        sandbox.write("store/z.edn", fragile(HANG));
        let child = sandbox.spawn("sweep store --out out --model fragile --jobs 1");
        let holds_the_last = |journal: Vec<u8>| journal.windows(8).any(|name| name == b"0019.edn");
        eventually(|| fs::read(sandbox.path(JOURNAL)).is_ok_and(holds_the_last));
        sandbox.run("sweep store --out out").exits(4).says("another sweep");
        signal(child.id() as i32, ending);
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_sound(&sandbox);
        if ending == Signal::KILL {
            sandbox.run("merge out --out merged").exits(4).says("run it again");
            let journal = fs::read(sandbox.path(JOURNAL)).unwrap();
            sandbox.write(JOURNAL, [&journal[..], b"\x40\0\0\0\0\0\0\0a torn record"].concat());
        } else {
            ran.exits(128 + ending.as_raw()).says("the same command resumes");
            assert_eq!(sandbox.verdicts().len(), 20);
            sandbox.run("merge out --out merged").exits(3).says("interrupted");
        }
        assert_eq!(sandbox.sweep("--model fragile --timeout 1ms"), (1, 20));
    }
}

#[test]
fn a_full_disk_loses_nothing_that_was_there() {
    let sandbox = Sandbox::with_store(300);
    sandbox.run("sweep store --out calm").exits(0);
    let mut refusals = 0;
    // In turn these refuse a bundle, the journal, and at last nothing.
    for blocks in [0, 1, 8, 40, 80, 160, 4000] {
        fs::remove_dir_all(sandbox.path("out")).ok();
        sandbox.sweep("--include 000*");
        let script = format!("ulimit -f {blocks} && exec \"$0\" sweep store --out out");
        let limited = Command::new("sh").args(["-c", &script]).arg(&sandbox.binary).current_dir(&sandbox.root).output();
        let ran = Ran::from(limited.unwrap());
        if ran.code != Some(0) {
            ran.exits(4).says("File too large");
            refusals += 1;
        }
        assert_sound(&sandbox);
        assert!([10, 300].contains(&sandbox.verdicts().len()));
        sandbox.sweep("");
        assert_eq!(sandbox.contents("out"), sandbox.contents("calm"));
    }
    assert!(refusals >= 4);
}
