//! Bundles as they are written, and `verify` and `replay` on sound ones.

use std::fs;
use std::os::unix::fs::MetadataExt;

use histsweep::internals::batch::tables::{self, AnomalyRow};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Desk, families, register, transactions};

#[test]
fn a_bundle_verifies_and_replays_after_it_is_moved_and_its_source_is_gone() {
    for histories in families() {
        for (history, verdict) in histories.iter().zip(["violation", "consistent"]) {
            let desk = Desk::new();
            desk.bundle("bundle", history, "");
            fs::remove_file(desk.path("history.edn")).unwrap();
            fs::rename(desk.path("bundle"), desk.path("moved")).unwrap();
            desk.run("verify moved").says(0, &format!("moved verified: {verdict}"));
            desk.run("verify moved/manifest.json").says(0, "moved verified");
            desk.run("replay moved").says(0, &format!("moved replayed: {verdict}"));
        }
    }
}

#[test]
fn a_counterexample_fails_alone() {
    for [violation, _] in families() {
        let desk = Desk::new();
        desk.bundle("bundle", &violation, "");
        desk.run("check bundle/counterexample.jsonl").says(1, "violation");
    }
}

#[test]
fn the_manifest_records_the_options() {
    let desk = Desk::new();
    desk.bundle("bundle", &register(1), "--model cas-register --level sequential --initial 7 --pending resolve");
    let manifest: Value = serde_json::from_str(&desk.read("bundle/manifest.json")).unwrap();
    let options = json!({"model": "cas-register", "level": "sequential", "initial": "7", "pending": "resolve"});
    assert_eq!(manifest["options"], options);
    assert_eq!(manifest["source_sha256"], crate::damage::sha256(&register(1)));
    // The same history is a violation at the default level.
    desk.run("verify bundle").says(0, "consistent as cas-register, sequential");
    desk.run("replay bundle").says(0, "consistent as cas-register, sequential");
    desk.run("replay bundle --level linearizable").says(2, "a bundle fixes its own");
}

#[test]
fn a_bundle_names_the_faults_but_no_host_error_or_directory_and_is_always_the_same() {
    let desk = Desk::new();
    desk.write("history.edn", &register(1));
    desk.run(&format!("check {} --bundle first", desk.path("history.edn").display())).says(1, "");
    desk.run("check history.edn --bundle second --jobs 1").says(1, "");
    assert!(desk.read("first/explanation.txt").contains("Faults active at the time: start-partition."));
    for file in fs::read_dir(desk.path("first")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let text = desk.read(&format!("first/{name}"));
        assert!(!text.contains("secret-host") && !text.contains(desk.path("").to_str().unwrap()), "{name}");
        assert_eq!(text, desk.read(&format!("second/{name}")), "{name}");
    }
}

#[test]
fn a_directory_stands_for_every_bundle_under_it() {
    let desk = Desk::new();
    for name in ["all/a", "all/b/deeper", "all/c"] {
        desk.bundle(name, &register(1), "");
    }
    desk.run("verify all").says(0, "3 of 3 bundles verified");
    desk.run("show all").says(2, "holds 3 bundles");
    fs::remove_file(desk.path("all/a/manifest.json")).unwrap();
    desk.run("verify all").says(4, "2 of 3 bundles verified");
    desk.write("all/c/proof.json", "{}");
    desk.run("replay all").says(1, "1 of 3 bundles replayed");
    desk.run("verify nowhere").says(4, "name the directory of a bundle");
    desk.run("verify history.edn").says(4, "name the directory of a bundle");
}

#[test]
fn a_bundle_written_over_another_leaves_nothing_of_it() {
    let desk = Desk::new();
    desk.bundle("bundle", &register(1), "");
    desk.bundle("bundle", &register(2), "--force");
    desk.run("verify bundle").says(0, "verified: consistent");
}

/// The write of 3 overlaps the one that the counterexample starts from, and its process goes on to read.
#[test]
fn a_counterexample_can_be_read_back_when_a_process_has_a_reopened_operation() {
    let events = [
        ("invoke", 0, "write", "1"),
        ("ok", 0, "write", "1"),
        ("invoke", 2, "write", "3"),
        ("invoke", 3, "write", "1"),
        ("ok", 2, "write", "3"),
        ("ok", 3, "write", "1"),
        ("invoke", 2, "read", "nil"),
        ("ok", 2, "read", "3"),
        ("invoke", 3, "read", "nil"),
        ("ok", 3, "read", "1"),
    ];
    let line = |(kind, process, f, value)| format!("{{:type :{kind}, :process {process}, :f :{f}, :value {value}}}\n");
    let desk = Desk::new();
    desk.bundle("bundle", &events.map(line).concat(), "");
    desk.run("check bundle/counterexample.jsonl").says(1, "violation");
    desk.run("verify bundle").says(0, "verified");
}

#[test]
fn a_replay_that_runs_out_of_budget_neither_holds_nor_fails() {
    let desk = Desk::new();
    desk.run("gen --operations 2000 --clients 10 --out history.edn").says(0, "");
    desk.run("check history.edn --bundle bundle").says(0, "");
    desk.run("replay bundle --max-states 1").says(3, "raise --max-states");
}

#[test]
fn a_bundle_of_format_version_1_holds_for_each_kind_of_proof() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reporting/bundles-v1"), desk.path("kept"))
        .unwrap();
    let passes = ["order", "serial", "snapshots"].map(|kind| (kind, "consistent"));
    for (kind, verdict) in
        passes.into_iter().chain(["closure", "claim", "direct", "cycle", "case-split"].map(|kind| (kind, "violation")))
    {
        desk.run(&format!("verify kept/{kind}")).says(0, &format!("verified: {verdict}"));
        desk.run(&format!("replay kept/{kind}")).says(0, &format!("replayed: {verdict}"));
        desk.run(&format!("show kept/{kind}")).says(i32::from(verdict == "violation"), "process");
    }
}

#[test]
fn bundles_of_format_version_2_hold() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reporting/bundles-v2"), desk.path("kept"))
        .unwrap();
    for (kind, verdict) in [("closure", "violation"), ("cycle", "violation"), ("script", "consistent")] {
        desk.run(&format!("verify kept/{kind}")).says(0, &format!("verified: {verdict}"));
        desk.run(&format!("replay kept/{kind}")).says(0, &format!("replayed: {verdict}"));
        desk.run(&format!("show kept/{kind}")).says(i32::from(verdict == "violation"), "process");
    }
}

/// More than a megabyte of operations, with a blank line among them, that end in a read of a value that nobody wrote.
fn long_history() -> String {
    let write = |value| {
        ["invoke", "ok"].map(|kind| format!("{{:type :{kind}, :process 0, :f :write, :value {value}}}\n")).concat()
    };
    let writes: String = (0..10_000).map(write).collect();
    format!("{writes}\n{{:type :invoke, :process 1, :f :read}}\n{{:type :ok, :process 1, :f :read, :value -1}}\n")
}

#[test]
fn large_operations_are_compressed_shared_between_levels_and_keep_their_lines() {
    let desk = Desk::new();
    desk.bundle("both", &long_history(), "--level linearizable,sequential");
    let stored = |level| fs::metadata(desk.path(&format!("both/{level}/operations.jsonl.zst"))).unwrap();
    assert_eq!(stored("linearizable").ino(), stored("sequential").ino());
    assert!(stored("sequential").len() < 50_000);
    fs::remove_dir_all(desk.path("both/linearizable")).unwrap();
    desk.run("verify both").says(0, "verified: violation");
    desk.run("replay both").says(0, "replayed: violation");
    desk.run("check both/sequential/operations.jsonl.zst").says(1, "read → -1 (line 20003)");
}

#[test]
fn operations_that_compress_past_the_limit_are_refused_but_never_written() {
    let desk = Desk::new();
    let value = "x".repeat(3000);
    let write = ["invoke", "ok"].map(|kind| format!("{{:type :{kind}, :process 0, :f :write, :value \"{value}\"}}\n"));
    desk.bundle("bundle", &write.concat().repeat(1000), "");
    desk.run("verify bundle").says(0, "verified: consistent");

    let stored = desk.path("bundle/operations.jsonl.zst");
    let squeezed = zstd::encode_all(&*zstd::decode_all(&*fs::read(&stored).unwrap()).unwrap(), 3).unwrap();
    let mut manifest: Value = serde_json::from_str(&desk.read("bundle/manifest.json")).unwrap();
    manifest["files"]["operations.jsonl.zst"] =
        Sha256::digest(&squeezed).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
    desk.write("bundle/manifest.json", &manifest.to_string());
    fs::write(stored, squeezed).unwrap();
    desk.run("verify bundle").says(1, "past the limit of 1000 times its size");
}

#[test]
fn a_sweep_gives_each_signature_of_a_history_a_bundle_of_its_own() {
    let desk = Desk::new();
    let garbage = "{:type :invoke, :process 0, :f :txn, :value [[:r 5 nil]]}\n{:type :ok, :process 0, :f :txn, :value [[:r 5 [4]]]}\n";
    desk.write("history.edn", &(transactions("nil") + garbage));
    desk.run("sweep history.edn --out results").says(0, "");
    let mut shown = Vec::new();
    tables::scan(&desk.path("results"), &["anomaly", "evidence"], |row: &AnomalyRow| {
        desk.run(&format!("show results/{}", row.evidence.as_ref().unwrap())).says(1, &format!("{} in ", row.anomaly));
        shown.push(row.anomaly.clone());
    })
    .unwrap();
    assert_eq!(shown, ["garbage-read", "G2-item"]);
    desk.run("verify results/evidence").says(0, "2 of 2 bundles verified");
}
