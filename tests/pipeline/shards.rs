//! `--shard` and `merge`.

use histsweep::internals::batch::tables::{SweepRow, VerdictRow};

use crate::sandbox::{Sandbox, good, stale};

fn sweep_shards(sandbox: &Sandbox, count: usize) {
    for index in 1..=count {
        sandbox.run(&format!("sweep store --shard {index}/{count} --out {index}")).exits(0);
    }
}

#[test]
fn merged_shards_equal_one_sweep() {
    let sandbox = Sandbox::with_store(120);
    sweep_shards(&sandbox, 3);
    for shard in ["1", "2", "3"] {
        assert!((25..=55).contains(&sandbox.table::<VerdictRow>(shard).len()));
    }
    sandbox.sweep("");
    for _ in 0..2 {
        sandbox.run("merge 1 2 3 ./3 --out merged").exits(0).says("120 histories");
        assert_eq!(sandbox.contents("merged"), sandbox.contents("out"));
        assert_eq!(sandbox.table::<SweepRow>("merged").len(), 3);
    }
    sandbox.run("verify merged/evidence").exits(0);
    sandbox.run("sweep store --out merged").exits(0).says("0 checked, 120 reused");
    sandbox.run("merge 1 2 3 --out merged --fail-on violation").exits(1);
}

#[test]
fn a_history_keeps_its_shard_when_others_come_or_the_archive_moves() {
    let names = |sandbox: &Sandbox| {
        sandbox.sweep("--shard 2/3");
        sandbox.verdicts()
    };
    let (few, many) = (names(&Sandbox::with_store(20)), names(&Sandbox::with_store(40)));
    assert!(!few.is_empty() && many.starts_with(&few));
}

#[test]
fn an_empty_shard_is_no_error() {
    let sandbox = Sandbox::with_store(1);
    sweep_shards(&sandbox, 3);
    sandbox.run("merge 1 2 3 --out out").exits(0).says("1 history");
    sandbox.run("sweep store --shard 0/3 --out out").exits(2);
}

#[test]
fn rows_from_an_earlier_split_give_way() {
    let sandbox = Sandbox::new();
    let fill = |history: String| (0..12).for_each(|name| sandbox.write(format!("store/{name}.edn"), &history));
    fill(good());
    sweep_shards(&sandbox, 2);
    fill(stale());
    for index in [3, 2, 1] {
        sandbox.run(&format!("sweep store --shard {index}/3 --out {index} --level sequential")).exits(0);
    }
    sandbox.run("merge 1 2 3 --out merged").exits(0);
    sandbox.sweep("--level sequential");
    assert_eq!(sandbox.contents("merged").0, sandbox.contents("out").0);
}

#[test]
fn a_merge_is_not_green_if_it_drops_a_violation_or_has_nothing() {
    let sandbox = Sandbox::new();
    for (history, out) in [(stale(), "1"), (good(), "2")] {
        sandbox.write("store/a.edn", history);
        sandbox.run(&format!("sweep store --out {out}")).exits(0);
    }
    sandbox.run("merge 1 2 --out merged").exits(3).says("another history at that path");

    let sandbox = Sandbox::new();
    sandbox.write("none.star", "def adapt(record):\n    return None\n");
    (0..6).for_each(|name| sandbox.write(format!("store/{name}.jsonl"), "{\"a\": 1}\n"));
    for index in 1..=2 {
        sandbox.run(&format!("sweep store --shard {index}/2 --out {index} --adapter none.star")).exits(0);
    }
    sandbox.run("merge 1 2 --out merged").exits(4).says("no history was found");
}

#[test]
fn shards_that_ran_different_scripts_of_one_name_do_not_match() {
    let sandbox = Sandbox::with_store(6);
    for index in 1..=2 {
        sandbox.write("m.star", format!("initial = {index}\ndef step(state, op):\n    return [state]\n"));
        sandbox.run(&format!("sweep store --shard {index}/2 --out {index} --model m.star")).exits(0);
    }
    sandbox.run("merge 1 2 --out merged").exits(3).says("mismatched options").says("script");
}

#[test]
fn gaps_are_reported() {
    let sandbox = Sandbox::with_store(20);
    sweep_shards(&sandbox, 3);
    sandbox.run("merge 1 3 --out part").exits(3).says("missing shards: 2/3");
    sandbox.run("merge part 2 --out whole").exits(0);
    sandbox.run("sweep store --shard 2/3 --out 2 --initial 0").exits(0);
    sandbox.run("merge 1 2 3 --out out").exits(3).says("mismatched options").says("initial");
    sandbox.run("merge 1 store --out out").exits(4).says("verdicts.parquet does not exist");
}

#[test]
fn of_repeats_the_latest_stands_unless_it_is_undecided() {
    let sandbox = Sandbox::with_store(2);
    sandbox.run("sweep store --out old").exits(0);
    sandbox.write("store/0000.edn", good());
    sandbox.run("sweep store --out new").exits(0);
    sandbox.run("merge new old --out out").exits(3).says("2 repeats removed");
    assert_eq!(sandbox.contents("out"), sandbox.contents("new"));
    sandbox.run("sweep store --out hurried --timeout 1ns").exits(0).says("2 timeout");
    sandbox.run("merge new hurried --out out");
    assert_eq!(sandbox.contents("out"), sandbox.contents("new"));
}

#[test]
fn the_outputs_own_rows_stay_unless_pruned() {
    let sandbox = Sandbox::with_store(3);
    sandbox.sweep("");
    sandbox.run("sweep store/0001.edn --out one").exits(0);
    sandbox.run("merge one --out out").exits(0).says("Merged 1 history; 0 repeats removed; 2 others kept from before");
    sandbox.run("merge one out --out out --prune").exits(0);
    assert_eq!((sandbox.verdicts().len(), sandbox.bundles("out").len()), (3, 1));
    sandbox.run("merge one --out out --prune").exits(0);
    assert_eq!((sandbox.verdicts().len(), sandbox.bundles("out").len()), (1, 0));
}

#[test]
fn a_merge_exits_as_one_whole_sweep_would() {
    let sandbox = Sandbox::with_store(4);
    sandbox.write("gate.toml", "inputs = ['store']\nfail_on = ['new', 'unexpected']");
    let night = |code: i32| {
        sandbox.run("sweep --pipeline gate.toml --out whole").exits(code);
        for shard in 1..=2 {
            sandbox.run(&format!("sweep --pipeline gate.toml --shard {shard}/2 --out {shard}"));
        }
        sandbox.run("merge 1 2 --out merged").exits(code);
        sandbox.run("merge merged --out again --fail-on violation").exits(code);
    };
    night(1);
    // The bad run is deleted. Its rows stay, and fail nothing until it comes back.
    std::fs::rename(sandbox.path("store/0000.edn"), sandbox.path("away.edn")).unwrap();
    night(0);
    assert_eq!(sandbox.table::<VerdictRow>("merged").len(), 4);
    std::fs::rename(sandbox.path("away.edn"), sandbox.path("store/0000.edn")).unwrap();
    night(1);
}

#[test]
fn compare_doubts_a_merge_of_mismatched_options_and_names_a_test_that_was_not_run() {
    let sandbox = Sandbox::new();
    for run in ["1/a", "1/b", "2/a", "2/b"] {
        sandbox.write(format!("store/{run}/h.edn"), good());
    }
    let sweep = "sweep store --label ^(?<version>[^/]+)/(?<test>[^/]+)/";
    sandbox.run(&format!("{sweep} --shard 1/2 --out 1")).exits(0);
    sandbox.run(&format!("{sweep} --shard 2/2 --out 2 --initial 0")).exits(0);
    sandbox.run("merge 1 2 --out merged").exits(3);
    sandbox.run("compare merged").exits(3).says("mismatched");

    sandbox.run(&format!("{sweep} --exclude **/2/b/** --out out")).exits(0);
    sandbox.run("compare out").exits(0).says("2 did not run b");
}
