//! Known bugs, and the nightly job that they keep green.

use std::fs;

use histsweep::Verdict;
use histsweep::internals::batch::tables::{AnomalyRow, FunctionRow, VerdictRow};

use crate::sandbox::{RUN, Sandbox, good, operation, stale};

/// A list-append history that has write skew if `skew`, and reads an aborted write if `dirty`.
fn appends(skew: bool, dirty: bool, salt: usize) -> String {
    let event = |kind: &str, process: u32, steps: &str| {
        format!("{{:type :{kind}, :process {process}, :f :txn, :value [{steps}]}}\n")
    };
    [
        operation("txn", &format!("[[:append 9 {salt}]]"), &format!("[[:append 9 {salt}]]")),
        event("invoke", 1, "[:r 1 nil] [:append 2 1]"),
        event("invoke", 2, "[:r 2 nil] [:append 1 1]"),
        event("ok", 1, "[:r 1 nil] [:append 2 1]"),
        event("ok", 2, &format!("[:r 2 {}] [:append 1 1]", if skew { "nil" } else { "[1]" })),
        event("invoke", 3, "[:append 5 1]"),
        event("fail", 3, "[:append 5 1]"),
        operation("txn", "[[:r 5 nil]]", if dirty { "[[:r 5 [1]]]" } else { "[[:r 5 nil]]" }),
    ]
    .concat()
}

const KNOWN_SKEW: &str = "[[known]]\nmatch = './store/*/append/**'\nanomaly = 'G2-item*'\nticket = 'DB-123'\n";

fn pipeline(entries: &str) -> String {
    let gate = "inputs = ['store']\nout = 'results'\nfail_on = ['new', 'unknown', 'error']";
    format!("{gate}\nlabel = '^(?<version>[^/]+)/'\n{entries}")
}

/// Hashes whose order as text or as numbers is not that of their nights.
fn commit(night: usize) -> String {
    format!("{:07x}", (night as u64 * 0x9e37_79b9) % 0xfff_ffff)
}

#[test]
fn a_month_of_nights_on_a_runner_that_moves() {
    const NEW_BUG: usize = 23;
    let sandbox = Sandbox::new();
    // The known bug is flaky. The new one first shows in a history that has it too, after two nights without the test.
    let runs_of = |night: usize| {
        let mut runs = vec![("register", 0, good())];
        for hour in (0..3).filter(|_| !(NEW_BUG - 2..NEW_BUG).contains(&night)) {
            let is_new = night == NEW_BUG && hour == 1;
            runs.push(("append", hour, appends(is_new || (night + 2 * hour) % 7 == 3, is_new, night)));
        }
        let place = |(test, hour, text)| {
            (format!("store/{}/{test}/202701{night:02}T0{hour}0000.000Z/history.edn", commit(night)), text)
        };
        runs.into_iter().map(place).collect::<Vec<(String, String)>>()
    };
    for night in 1..=30 {
        let runner = format!("runner-{night}");
        sandbox.write(format!("{runner}/gate.toml"), pipeline(KNOWN_SKEW));
        for (path, text) in runs_of(night) {
            sandbox.write(format!("{runner}/{path}"), &text);
            sandbox.write(format!("all/{path}"), &text);
        }
        if night > 1 {
            let last = sandbox.path(format!("runner-{}", night - 1));
            fs::rename(last.join("results"), sandbox.path(format!("{runner}/results"))).unwrap();
            fs::remove_dir_all(last).unwrap();
        }
        // Now and then the sync brings the runs of the night before as well.
        let again = if night % 4 == 1 && night > 1 { runs_of(night - 1) } else { Vec::new() };
        for (path, text) in &again {
            sandbox.write(format!("{runner}/{path}"), text);
        }
        let code = i32::from(night == NEW_BUG);
        let swept = sandbox.run(&format!("sweep --pipeline {runner}/gate.toml")).exits(code);
        let swept = swept.says(&format!("{} checked, {} reused", runs_of(night).len(), again.len()));
        if night == 1 {
            continue;
        }
        let compared = sandbox.run(&format!("compare {runner}/results --format json")).exits(code);
        let answer: serde_json::Value = serde_json::from_str(&compared.stdout).unwrap();
        let pairing = &answer["comparisons"][0];
        assert_eq!([&pairing["baseline"], &pairing["candidate"]], [&commit(night - 1), &commit(night)]);
        if night == NEW_BUG {
            swept.says(&format!("G1a in 1 history, first in version {}", commit(night)));
            let [new, known] = &pairing["bugs"].as_array().unwrap()[..] else { panic!("{pairing}") };
            assert_eq!([&new["anomaly"], &known["runs"]["tickets"][0]], ["G1a", "DB-123"]);
            assert_eq!(new["versions"]["first_bad"], commit(night));
            assert_eq!(new["versions"]["last_clean"], commit(night - 3));
            assert_eq!(new["versions"]["clean_runs"], 60);
            assert!((new["versions"]["chance_of_luck"].as_f64().unwrap() - 3.0 / 63.0).abs() < 1e-9);
            assert_eq!(pairing["groups"][0]["baseline_value"], commit(night - 3));
        }
    }
    sandbox.write("all/gate.toml", pipeline(KNOWN_SKEW));
    sandbox.run("sweep --pipeline all/gate.toml").exits(1);
    let counts = |dir: &str| {
        let below = |path: &str| path.split_once("/store/").unwrap().1.to_owned();
        let mut rows: Vec<String> = Vec::new();
        for row in sandbox.table::<VerdictRow>(dir) {
            rows.push(format!("{} {:?} {} {:?}", below(&row.path), row.version, row.verdict, row.tickets));
        }
        for row in sandbox.table::<AnomalyRow>(dir) {
            rows.push(format!("{} {} {:?}", below(&row.path), row.signature, row.ticket));
        }
        for row in sandbox.table::<FunctionRow>(dir) {
            rows.push(format!("{} {} {} {}", below(&row.path), row.f, row.ok, row.failed));
        }
        rows.sort();
        rows
    };
    assert_eq!(counts("runner-30/results"), counts("all/results"));
    sandbox.run("verify runner-30/results/evidence").exits(0);
}

fn tickets(sandbox: &Sandbox) -> Vec<String> {
    let findings = sandbox.table::<AnomalyRow>("results").into_iter();
    findings.map(|row| format!("{} {}", row.anomaly, row.ticket.unwrap_or_default())).collect()
}

#[test]
fn entries_change_tickets_without_a_check_even_of_runs_that_have_gone() {
    let sandbox = Sandbox::new();
    sandbox.write("store/1/append/a.edn", appends(true, false, 1));
    sandbox.write("store/1/other/b.edn", appends(true, false, 2));
    let sweep = |entries: &str| {
        sandbox.write("gate.toml", pipeline(entries));
        sandbox.run("sweep --pipeline gate.toml")
    };
    sweep("").exits(1);
    sweep(KNOWN_SKEW).exits(1).says("0 checked, 2 reused").says("Known bug DB-123: 1 history");
    assert_eq!(tickets(&sandbox), ["G2-item DB-123", "G2-item "]);
    fs::remove_file(sandbox.path("store/1/other/b.edn")).unwrap();
    sweep("[[known]]\nanomaly = ['G0', 'G2-item']\nticket = 'DB-9'\nuntil = 2999-01-01").exits(0);
    assert_eq!(tickets(&sandbox), ["G2-item DB-9", "G2-item DB-9"]);
    let expired = "The entry for DB-9 expired on 2020-01-01";
    let entry = "[[known]]\nanomaly = 'G2-item'\nticket = 'DB-9'\nuntil = 2020-01-01";
    sweep(entry).exits(1).says(expired).says("0 checked");
    assert_eq!(tickets(&sandbox), ["G2-item ", "G2-item "]);
    assert!(fs::read_to_string(sandbox.path("results/report.html")).unwrap().contains(expired));
}

#[test]
fn the_entry_that_the_summary_prints_covers_that_finding_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("store/1/a.edn", stale());
    sandbox.write("gate.toml", pipeline(""));
    let printed = sandbox.run("sweep --pipeline gate.toml").exits(1).stdout;
    let entry: Vec<&str> = printed.lines().skip_while(|line| line.trim() != "[[known]]").take(3).collect();
    sandbox.write("gate.toml", pipeline(&entry.join("\n")));
    sandbox.run("sweep --pipeline gate.toml").exits(0);
    sandbox.write("store/1/b.edn", operation("write", "1", "1") + &operation("read", "nil", "nil"));
    sandbox.run("sweep --pipeline gate.toml").exits(1).says("New findings").says("b.edn");
}

#[test]
fn an_entry_that_has_long_been_silent_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("gate.toml", pipeline(KNOWN_SKEW));
    sandbox.write("store/1/append/20270101T000000.000Z/history.edn", appends(true, false, 1));
    sandbox.write("store/2/append/20270120T000000.000Z/history.edn", appends(false, false, 1));
    assert!(!sandbox.run("sweep --pipeline gate.toml").exits(0).stdout.contains("silent"));
    sandbox.write("store/3/append/20270301T000000.000Z/history.edn", appends(false, false, 1));
    let silent = "The entry for DB-123 has been silent since 2027-01-01.";
    sandbox.run("sweep --pipeline gate.toml").exits(0).says(silent);
    sandbox.run("compare results").exits(0).says(silent);
}

#[test]
fn an_entry_that_could_mute_more_or_less_than_was_meant_is_refused() {
    let sandbox = Sandbox::with_store(1);
    for (entry, words) in [
        ("ticket = 'A'", "known 1: it needs an anomaly or a signature"),
        ("anomaly = 'G0'", "it needs a ticket"),
        ("anomaly = 'G2-itme'\nticket = 'A'", "did you mean \"G2-item\""),
        ("anomaly = 'G0'\nmatch = []\nticket = 'A'", "match: the list is empty"),
        ("anomaly = 'G0'\nticket = 'A'\nuntil = 'soon'", "until: give a date"),
        ("anomaly = 'G0'\nticket = 'A'\nuntill = 2027-01-01", "did you mean \"until\""),
    ] {
        sandbox.write("gate.toml", pipeline(&format!("[[known]]\n{entry}")));
        sandbox.run("sweep --pipeline gate.toml").exits(2).says(words);
    }
}

#[test]
fn a_verdict_that_contradicts_the_runs_own_can_fail_the_sweep() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("store/t/{RUN}/history.edn"), good());
    for (valid, code) in [("true", 0), (":unknown", 0), ("false", 1)] {
        sandbox.write(format!("store/t/{RUN}/results.edn"), format!("{{:valid? {valid}}}"));
        sandbox.run("sweep store --out out --fail-on disagreement").exits(code);
    }
}

#[test]
fn a_lone_shard_or_a_killed_sweep_does_not_look_whole() {
    let sandbox = Sandbox::new();
    for number in 0..20 {
        sandbox.write(format!("store/1.{}/t/run-{number}/history.edn", number % 2), good());
    }
    let is_flagged = |dir: &str| {
        let page = fs::read_to_string(sandbox.path(format!("{dir}/report.html"))).unwrap();
        assert!(page.contains("Swept on <time"));
        page.contains("id=\"incomplete\"")
    };
    sandbox.run("sweep store --out one --shard 1/2").exits(0);
    sandbox.run("sweep store --out two --shard 2/2").exits(0);
    sandbox.run("compare one").exits(3).says("These results are incomplete: missing shards: 2/2").says("Inconclusive");
    sandbox.run("compare one --format junit").exits(3).says("<error ");
    assert!(is_flagged("one"));
    sandbox.run("merge one two --out out").exits(0);
    sandbox.run("compare out").exits(0);
    sandbox.run("compare out one").exits(3);
    assert!(!is_flagged("out"));
    // Last night's second shard, which the log of `out` still has, does not stand in for tonight's.
    sandbox.run("merge one --out out").exits(3);
    sandbox.run("compare out").exits(3);
    assert_eq!(sandbox.sweep(""), (0, 20));
    assert!(!is_flagged("out"));
    sandbox.write("out/.histsweep.journal", "");
    sandbox.run("compare out").exits(3).says("was killed");
    sandbox.sweep("");
    sandbox.run("compare out").exits(0);
}

#[test]
fn functions_are_counted_and_timed_and_a_pass_without_an_update_is_weak() {
    let sandbox = Sandbox::new();
    let event = |kind: &str, f: &str, value: &str, millisecond: u64| {
        format!("{{:type :{kind}, :process 0, :f :{f}, :value {value}, :time {}}}\n", millisecond * 1_000_000)
    };
    let mut history = String::new();
    for call in 1..=100 {
        let start = call * 1000;
        if call == 91 {
            history += &format!("{{:type :info, :process :nemesis, :f :start-partition, :time {start}000000}}\n");
        }
        history += &(event("invoke", "read", "nil", start) + &event("ok", "read", "nil", start + call));
        history += &(event("invoke", "write", "1", start + 200) + &event("fail", "write", "1", start + 900));
    }
    sandbox.write("store/a.edn", history + &event("invoke", "write", "2", 200_000));
    sandbox.sweep("");
    let [read, write] = &sandbox.table::<FunctionRow>("out")[..] else { panic!() };
    assert_eq!((&*read.f, read.ok, read.fault_ok), ("read", 100, 10));
    assert_eq!([read.p50_ms, read.p95_ms, read.p99_ms, read.max_ms], [50.0, 95.0, 99.0, 100.0].map(Some));
    let counts = [write.ok, write.failed, write.pending, write.fault_failed, write.fault_pending];
    assert_eq!((counts, write.max_ms), ([0, 100, 1, 10, 1], None));
    assert!(fs::read_to_string(sandbox.path("out/report.html")).unwrap().contains("100 of 201, and no update"));
}

#[test]
fn a_stale_read_of_nil_is_another_bug_than_one_of_an_old_value() {
    let sandbox = Sandbox::new();
    let lagging = |function, input| operation("write", "1", "1") + &operation(function, input, input);
    sandbox.write("store/a.edn", lagging("write", "2") + &operation("read", "nil", "1"));
    sandbox.write("store/b.edn", lagging("cas", "[1 3]") + &operation("read", "nil", "1"));
    sandbox.write("store/c.edn", lagging("write", "2") + &operation("read", "nil", "nil"));
    sandbox.sweep("--model cas-register");
    let signatures: Vec<String> = sandbox.table::<AnomalyRow>("out").into_iter().map(|row| row.signature).collect();
    assert!(signatures[0] == signatures[1] && signatures[1] != signatures[2], "{signatures:?}");
}

const KNOWN_STALE_READ: &str = "[[known]]\nsignature = 'stale-read: register read'\nticket = 'DB-7'\n";

#[test]
fn a_ticket_does_not_cover_a_later_bug_on_the_same_key() {
    let sandbox = Sandbox::new();
    sandbox.write("gate.toml", pipeline(KNOWN_STALE_READ));
    let stale_again = operation("read", "nil", "1");
    sandbox.write("store/1/a.edn", stale() + &stale_again);
    sandbox.run("sweep --pipeline gate.toml").exits(0).says("with nothing else found: 1");
    let row = sandbox.table::<VerdictRow>("results").remove(0);
    assert_eq!((row.rest, row.set_aside), (Some(Verdict::Consistent), Some(2)));

    sandbox.write(
        "store/1/a.edn",
        stale() + &stale_again + &operation("write", "3", "3") + &operation("read", "nil", "nil"),
    );
    sandbox.run("sweep --pipeline gate.toml").exits(1).says("stale-read: register read of nil");
    let findings = sandbox.table::<AnomalyRow>("results");
    let tickets: Vec<_> = findings.iter().map(|finding| finding.ticket.as_deref()).collect();
    assert!(tickets.contains(&None) && tickets.contains(&Some("DB-7")) && tickets.len() == 2, "{findings:?}");
    assert!(findings.iter().all(|finding| finding.counterexample_operations <= Some(3)), "{findings:?}");
    sandbox.run("verify results/evidence").exits(0).says("2 of 2 bundles verified");
    sandbox.run("replay results/evidence").exits(0);
    sandbox.run(&format!("show results/{}", findings[1].evidence.as_ref().unwrap())).exits(1).says("stale-read");
}

#[test]
fn a_ticket_covers_a_run_that_its_own_checker_failed_too() {
    let sandbox = Sandbox::new();
    sandbox.write("gate.toml", pipeline(KNOWN_STALE_READ));
    sandbox.write(format!("store/t/{RUN}/history.edn"), stale());
    sandbox.write(format!("store/t/{RUN}/results.edn"), "{:valid? false}");
    sandbox.run("sweep --pipeline gate.toml").exits(0).says("with nothing else found: 1");
}

#[test]
fn a_covered_violation_is_unknown_if_the_rest_of_its_history_is() {
    let sandbox = Sandbox::new();
    sandbox.write("gate.toml", pipeline(KNOWN_STALE_READ));
    sandbox.write("store/1/a.edn", good());
    sandbox.write("store/2/a.edn", stale() + "{:type :invoke, :process 1, :f :write, :value 3}\n");
    let sweep = "sweep --pipeline gate.toml --pending unknown";
    for _ in 0..2 {
        sandbox.run(sweep).exits(1).says(
            "the rest of the history was not decided: it is consistent for some outcome of its 1 pending operation",
        );
    }
    sandbox.run(&format!("{sweep} --fail-on new")).exits(0).says("count as unknown: 1");
    sandbox.run("compare results").exits(3).says("may hide another");
    sandbox.run(&format!("{sweep} --retry-unknown")).exits(1).says("1 checked, 1 reused");
}
