//! Tables in a store: as runs, beside other files, and with many histories each.

use histsweep::internals::batch::tables::{AnomalyRow, VerdictRow};

use crate::sandbox::{RUN, Sandbox, good, gzip, stale};

/// Two writes and a read of `seen`, as in [`crate::sandbox::reading`]. Each row begins with `first_cells`.
fn rows(first_cells: &str, seen: u32) -> String {
    format!("{first_cells}0,1,2,write,1\n{first_cells}0,3,4,write,2\n{first_cells}0,5,6,read,{seen}\n")
}

fn csv(seen: u32) -> String {
    format!("client,call,return,f,value\n{}", rows("", seen))
}

/// A history for each seed, with what its read saw.
fn seeds(histories: &[(&str, u32)]) -> String {
    let all: String = histories.iter().map(|(seed, seen)| rows(&format!("{seed},"), *seen)).collect();
    format!("seed,client,call,return,f,value\n{all}")
}

fn tar(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, &**bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Sweeps `files` as a folder and as an archive, and requires these rows of both.
#[track_caller]
fn sweep_both_ways(files: &[(String, Vec<u8>)], options: &str, expected: &[String]) -> Sandbox {
    let packed = Sandbox::new();
    packed.write("store/a.tgz", gzip(tar(files)));
    packed.sweep(options);
    assert_eq!(packed.verdicts(), expected.iter().map(|row| format!("a.tgz/{row}")).collect::<Vec<_>>());
    let sandbox = Sandbox::new();
    files.iter().for_each(|(path, bytes)| sandbox.write(format!("store/{path}"), bytes));
    sandbox.sweep(options);
    assert_eq!(sandbox.verdicts(), expected);
    sandbox
}

#[test]
fn a_table_makes_a_run_and_an_empty_one_is_a_row() {
    let files = [
        (format!("1.0/kv/{RUN}/history.csv"), csv(2).into()),
        (format!("1.0/kv/{RUN}/second.csv"), csv(1).into()),
        (format!("1.1/kv/{RUN}/history.tsv.gz"), gzip(csv(1).replace(',', "\t"))),
        (format!("1.2/kv/{RUN}/history.parquet"), Vec::new()),
    ];
    let verdicts = ["consistent", "violation", "violation", "nothing-observed"];
    let expected: Vec<String> =
        files.iter().zip(verdicts).map(|((path, _), verdict)| format!("{path} {verdict}")).collect();
    let sandbox = sweep_both_ways(&files, "", &expected);
    let row = sandbox.row("history.csv");
    assert!(row.started_at.is_some() && row.version.unwrap() == "1.0" && row.test.unwrap() == "kv");
    sandbox.run(&format!("check store/1.1/kv/{RUN}")).exits(1);
}

#[test]
fn two_history_files_of_a_run_are_both_checked_if_they_differ() {
    let files = [
        ("differ/history.edn".into(), good().into()),
        ("differ/history.csv".into(), csv(1).into()),
        ("same/history.edn".into(), stale().into()),
        ("same/history.csv".into(), csv(1).into()),
    ];
    let expected = ["differ/history.csv violation", "differ/history.edn consistent", "same/history.edn violation"];
    let sandbox = sweep_both_ways(&files, "", &expected.map(String::from));
    sandbox.run("check store/differ").exits(1).says("consistent: store/differ/history.edn");
    assert_eq!(sandbox.run("check store/same --json").exits(1).json().len(), 1);

    sandbox.write("store/differ/history.edn", stale());
    sandbox.write("store/same/history.edn", good());
    sandbox.sweep("");
    let expected = ["differ/history.edn violation", "same/history.csv violation", "same/history.edn consistent"];
    assert_eq!(sandbox.verdicts(), expected);
}

#[test]
fn only_what_is_plainly_no_history_is_passed_over() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files = [
        ("crashed.csv", Vec::new()),
        ("locks.csv", "client,call,return,f,latency\n0,1,2,acquire,1\n1,3,5,acquire,2\n".into()),
        ("payload.csv", "call,return,f,payload\n1,2,put,1\n3,4,get,2\n".into()),
        ("utf16.csv", utf16(&csv(1))),
        ("app.jsonl", "{\"type\":\"info\",\"msg\":\"process started\"}\n".into()),
        ("latency.csv", "op,start,end,latency_ms\nread,1,2,1\nwrite,3,5,2\n".into()),
        ("notes.txt", utf16("some words")),
        ("package.json", r#"{"type":"module","dependencies":{"process":"1"}}"#.into()),
        ("pod.json", r#"{"kind":"Pod"}"#.into()),
        ("sales.csv", "id,kind,client,amount\n1,sale,acme,3\n".into()),
        ("summary.json", r#"{"operations":1000}"#.into()),
    ];
    let expected = ["crashed.csv nothing-observed", "locks.csv violation", "payload.csv error", "utf16.csv error"];
    let sandbox = sweep_both_ways(&files.map(|(name, bytes)| (name.into(), bytes)), "", &expected.map(String::from));
    let plan = sandbox.run("plan store --json").exits(0).json();
    let passed_over: Vec<_> = plan.iter().filter(|entry| entry["action"] == "pass-over").collect();
    assert_eq!(passed_over.len(), 7);
    assert!(passed_over[1]["why"].as_str().unwrap().contains("no values"), "{passed_over:?}");
}

#[test]
fn a_table_with_names_of_its_own_is_not_passed_over() {
    let table = |more: &str| format!("t0,t1,what,v,tag\n1,2,put,1,a\n3,4,get,1,{more}\n").into_bytes();
    let files = [("plain.csv".into(), table("a")), ("tagged.csv".into(), table("b"))];
    let expected = ["plain.csv consistent".into(), "tagged.csv error".into()];
    sweep_both_ways(&files, "--columns call=t0,return=t1,f=what,value=v", &expected);
}

#[test]
fn each_history_of_a_table_has_its_own_rows_and_bundle() {
    let table = seeds(&[("17", 1), ("2", 2), ("a/b", 1)]);
    let expected = ["s.csv#17 violation", "s.csv#2 consistent", "s.csv#a%2Fb violation"].map(String::from);
    let sandbox = sweep_both_ways(&[("s.csv".into(), table.into())], "", &expected);
    let row = sandbox.row("#a%2Fb");
    assert_eq!(row.labels["history"], "a/b");
    assert_eq!(sandbox.bundles("out").len(), 2);
    sandbox.run(&format!("verify out/{}", row.evidence.unwrap())).exits(0);
    assert_eq!(sandbox.run("plan store --json").exits(0).json().len(), 3);

    sandbox.run("check store/s.csv").exits(1).says("store/s.csv#17").says("1 consistent, 2 violation");
    assert_eq!(sandbox.run("check store/s.csv --json").json()[1]["labels"]["history"], "2");
    sandbox.run("check store/s.csv#2").exits(0);
    sandbox.run("check store/s.csv#3").exits(4).says("no such history");
    sandbox.run("check store/s.csv#a%2Fb --bundle b").exits(1);
    sandbox.run("convert store/s.csv").exits(2).says("name one, as in store/s.csv#17");
}

#[test]
fn the_rows_of_a_table_follow_its_histories() {
    let sandbox = Sandbox::new();
    let sweep = |table: String, options: &str| {
        sandbox.write("store/s.csv", table);
        (sandbox.sweep(options), sandbox.verdicts())
    };
    assert_eq!(sweep(csv(2), ""), ((1, 0), vec!["s.csv consistent".into()]));
    assert_eq!(sweep(seeds(&[("1", 2), ("2", 1)]), "").0, (2, 0));
    assert_eq!(sweep(seeds(&[("1", 2), ("2", 1), ("3", 2)]), "--prune").0, (1, 2));
    let left = vec!["s.csv#1 consistent".into(), "s.csv#4 violation".into()];
    assert_eq!(sweep(seeds(&[("1", 2), ("4", 1)]), ""), ((1, 1), left));

    sandbox.write("gate.toml", "[[known]]\nmatch = '*.csv'\nanomaly = '*'\nticket = 'A'\n");
    sandbox.run("sweep store --out out --fail-on new").exits(1);
    sandbox.run("sweep store --out out --fail-on new --pipeline gate.toml").exits(0);
    sandbox.run("sweep store --out out --fail-on new --exclude s.csv#4").exits(0).says("1 skipped");

    std::fs::rename(sandbox.path("store"), sandbox.path("moved")).unwrap();
    sandbox.run("sweep moved --out out --prune").exits(0).says("0 checked, 2 reused");
    assert!(sandbox.table::<VerdictRow>("out").iter().all(|row| row.path.contains("moved/s.csv#")));
    std::fs::rename(sandbox.path("moved"), sandbox.path("store")).unwrap();

    sandbox.sweep("");
    assert_eq!(sweep("not a table".into(), "").1, ["s.csv error"]);
}

#[test]
fn one_history_of_a_table_can_be_included_and_compared() {
    let sandbox = Sandbox::new();
    for store in ["a", "b"] {
        sandbox.write(format!("{store}/s.csv"), seeds(&[("1", 2), ("2", 1), ("3", 2)]));
    }
    sandbox.run("sweep a --out one --include s.csv#2 --fail-on violation").exits(1);
    assert_eq!(sandbox.table::<VerdictRow>("one").len(), 1);
    sandbox.run("sweep b --out all").exits(0);
    sandbox.run("compare all one").exits(0);
}

/// Clients A and B both return and call again at time 5.
const TIED_AND_CONSISTENT: &str = "C,0,0,write,y,1\nA,1,5,write,y,2\nB,2,5,read,y,1\nA,5,9,read,y,2\nB,5,9,read,y,1\n";
const TIED_AND_STALE: &str = "C,0,0,write,y,1\nA,1,5,write,y,2\nA,5,9,read,y,1\nB,2,5,write,z,1\nB,5,9,read,z,1\n";
const GARBAGE: &str = "C,20,21,write,x,1\nC,22,23,read,x,99\n";

fn keyed(rows: &[&str]) -> String {
    format!("client,call,return,f,key,value\n{}", rows.concat())
}

#[test]
fn bundles_of_tables_with_equal_times_verify() {
    let sandbox = Sandbox::new();
    for (rows, code) in [(TIED_AND_CONSISTENT, 0), (TIED_AND_STALE, 1)] {
        sandbox.write("t.csv", keyed(&[rows]));
        sandbox.run("check t.csv --bundle b --force").exits(code);
        sandbox.run("verify b").exits(0);
        sandbox.run("replay b").exits(0);
    }
}

#[test]
fn equal_times_neither_hide_nor_invent_a_second_bug() {
    let sandbox = Sandbox::new();
    let known = "[[known]]\nanomaly = 'garbage-read'\nticket = 'DB-1'\n";
    sandbox.write("p.toml", format!("inputs = ['store']\nout = 'out'\nfail_on = ['new', 'unknown']\n{known}"));
    for (rows, code) in [(TIED_AND_CONSISTENT, 0), (TIED_AND_STALE, 1)] {
        sandbox.write("store/t.csv", keyed(&[rows, GARBAGE]));
        sandbox.run("sweep --pipeline p.toml").exits(code);
        sandbox.run("sweep --pipeline p.toml --level linearizable,sequential").exits(code);
    }
}

#[test]
fn a_lost_write_is_not_told_as_a_value_that_nobody_wrote() {
    let sandbox = Sandbox::new();
    let rows = "0,1,2,write,1,\n0,3,4,write,2,\n0,5,6,cas,\"[1,3]\",true\n0,7,8,read,,3\n";
    sandbox.write("store/t.csv", format!("client,call,return,f,input,output\n{rows}"));
    sandbox.sweep("");
    let findings = sandbox.table::<AnomalyRow>("out");
    assert_eq!(findings.iter().map(|row| &*row.signature).collect::<Vec<_>>(), ["lost-write: cas-register cas"]);
}

#[test]
fn a_rule_sees_times_with_decimals_as_the_file_has_them() {
    let sandbox = Sandbox::new();
    let check = "[violation('late', [op], 'late') for op in ops if op.output != op.ret_time]";
    sandbox.write("r.star", format!("def check(ops):\n    return {check}\n"));
    sandbox.write("t.csv", "call,return,f,output\n100,110,commit,110\n120,130.1,commit,130.1\n");
    sandbox.run("check t.csv --model r.star --bundle b").exits(0);
    sandbox.run("verify b").exits(0);
}
