//! Adapters, in every command that reads a history.

use histsweep::internals::batch::tables::VerdictRow;

use crate::sandbox::{RUN, Sandbox, gzip};

/// Makes a row of a record that has the fields of [`record`].
const ROWS: &str = r#"
def adapt(record):
    if not record.get("verb"):
        return None
    f = {"SET": "write", "GET": "read"}[record["verb"]]
    return {"client": record["who"], "call": record["t"], "return": record["t"] + 1, "f": f, "value": record["data"]}
"#;

/// Makes an invocation and a completion of each. Only a read's completion has a value.
const EVENTS: &str = r#"
def adapt(record):
    if not record.get("verb"):
        return []
    is_read = record["verb"] == "GET"
    call = {"type": "invoke", "process": record["who"], "f": "read" if is_read else "write"}
    done = {"type": "ok", "process": record["who"]}
    (done if is_read else call)["value"] = record["data"]
    return [call, done]
"#;

fn record(t: usize, verb: &str, data: usize) -> String {
    format!(r#"{{"who":"a","t":{},"verb":"{verb}","data":{data}}}"#, 2 * t)
}

/// A line that is no operation, two writes, and on line 5 a read of `seen`.
fn log(seen: usize) -> String {
    format!("{{\"msg\":\"up\"}}\n{}\n{}\n\n{}\n", record(1, "SET", 1), record(2, "SET", 2), record(3, "GET", seen))
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rows.star", ROWS);
    sandbox.write("events.star", EVENTS);
    sandbox
}

/// The line of the last operation of the counterexample.
fn blamed_line(sandbox: &Sandbox, arguments: &str) -> u64 {
    let rows = sandbox.run(&format!("check {arguments} --json --explain")).exits(1).json();
    rows[0]["counterexample"].as_array().unwrap().last().unwrap()["call_line"].as_u64().unwrap()
}

#[test]
fn records_of_every_kind_become_rows_or_events_that_cite_their_lines() {
    let sandbox = sandbox();
    let edn = |t, verb, data| format!("#my.Record{{:who :a :t {t} :verb :{verb} :data {data} :tags #{{1}}}}\n");
    let files = [
        ("a.jsonl", log(1).into_bytes(), 5),
        ("a.json.gz", gzip(format!("[{}]", log(1).split_whitespace().collect::<Vec<_>>().join(","))), 4),
        ("a.edn", [edn(2, "SET", 1), edn(4, "SET", 2), edn(6, "GET", 1)].concat().into(), 3),
        ("a.csv", "\u{feff}who;t;verb;data\r\ncall;0;;\r\na;2;SET;1\r\na;4;SET;2.0\r\na;6;GET;1\r\n".into(), 5),
    ];
    for (name, bytes, line) in files {
        sandbox.write(name, bytes);
        for adapter in ["rows.star", "events.star"] {
            assert_eq!(blamed_line(&sandbox, &format!("{name} --adapter {adapter}")), line, "{name} {adapter}");
        }
    }
    sandbox.run("convert a.jsonl --adapter rows.star --out a.parquet").exits(0);
    sandbox.write("same.star", "def adapt(record):\n    return record\n");
    assert_eq!(blamed_line(&sandbox, "a.parquet --adapter same.star"), 3);
}

#[test]
fn values_pass_through_unchanged() {
    let sandbox = sandbox();
    let values = [r#"[1,[2.5,null],"é\"\n"]"#, r##"{"#set":1,"b":{"c":true}}"##, "18446744073709551617", "-3", "\"\""];
    for (adapter, value) in ["rows.star", "events.star"].into_iter().flat_map(|it| values.map(|value| (it, value))) {
        sandbox.write("a.jsonl", record(1, "SET", 777).replace("777", value));
        sandbox.write("b.jsonl", format!(r#"{{"type":"invoke","process":0,"f":"write","value":{value}}}"#));
        let adapted = sandbox.run(&format!("convert a.jsonl --adapter {adapter}")).exits(0).json();
        assert_eq!(adapted[1]["value"], sandbox.run("convert b.jsonl").exits(0).json()[1]["value"], "{adapter}");
    }
}

#[test]
fn a_completion_has_what_it_leaves_out_from_its_invocation() {
    let sandbox = sandbox();
    sandbox.write("a.jsonl", r#"{"steps":[["w",1,2]]}"#);
    let script = "def adapt(record):\n    call = {'type': 'invoke', 'process': 0, 'f': 'txn', 'value': record['steps']}\n    return call, {'type': 'ok', 'process': 0}\n";
    sandbox.write("txn.star", script);
    let events = sandbox.run("convert a.jsonl --adapter txn.star").exits(0).json();
    assert_eq!((&events[2]["f"], &events[2]["value"]), (&"txn".into(), &events[1]["value"]));
}

#[test]
fn many_blocks_on_several_threads_keep_their_order_and_lines() {
    let sandbox = sandbox();
    let padded = |t| record(t, "SET", t).replace('}', &format!(r#","pad":"{}"}}"#, "x".repeat(300))) + "\n";
    let writes: String = (1..=2000).map(padded).collect();
    sandbox.write("a.jsonl", format!("{writes}{}", record(2001, "GET", 1999)));
    assert_eq!(blamed_line(&sandbox, "a.jsonl --adapter events.star --jobs 3"), 2001);
    sandbox.write("a.jsonl", writes.replace("\"t\":1400,", "").replace("\"t\":3000,", ""));
    sandbox
        .run("check a.jsonl --adapter rows.star --jobs 3")
        .exits(4)
        .says("line 700: the adapter failed: rows.star:6");
}

#[test]
fn a_mistake_is_an_error_with_its_lines() {
    let sandbox = sandbox();
    sandbox.write("a.jsonl", log(2));
    for (body, words) in [
        ("return record['verb']", "line 1: the adapter failed: bad.star:2"),
        ("return 5", "a value of type int"),
        ("return {'type': 'begin', 'process': 0}", "an event of the type \"begin\""),
        ("return {'type': 'invoke', 'client': 0}", "an event with no process"),
        (
            "return {'type': 'invoke', 'process': 0} if 'msg' in record else {'call': 1}",
            "line 2: the adapter failed: bad.star: adapt returns both",
        ),
        ("return {'call': 1, 'return': 2, 'f': 'put', 'value': 1, 'k': len(record)}", "the column \"k\" is not read"),
        ("record['self'] = record; return record", "nested more than"),
        ("SEEN.append(record)", "bad.star:2"),
    ] {
        sandbox.write("bad.star", format!("def adapt(record):\n    {body}\nSEEN = []\n"));
        sandbox.run("check a.jsonl --adapter bad.star").exits(4).says(words);
    }
    sandbox.write("bad.star", "def adapt(record):\n    for _ in range(2000000000):\n        pass\n");
    sandbox.run("convert a.jsonl --adapter bad.star --timeout 300ms").exits(3).says("--timeout");
    sandbox.write("bad.star", "def step(state, op):\n    return []\n");
    sandbox.run("check a.jsonl --adapter bad.star").exits(2).says("needs a function adapt(record)");
    sandbox.write("cut.jsonl", &log(2)[..30]);
    sandbox.run("check cut.jsonl --adapter rows.star").exits(4).says("line 2: the file ends in the middle");
}

#[test]
fn a_rule_with_an_adapter_makes_its_files_histories() {
    let sandbox = sandbox();
    sandbox.write(format!("store/1.0/kv/{RUN}/raw.jsonl"), log(1));
    sandbox.write(format!("store/1.1/kv/{RUN}/raw.jsonl"), log(2));
    sandbox.write(format!("store/1.1/kv/{RUN}/jepsen.log"), "setting up\n");
    sandbox.write("store/quiet/raw.jsonl", "{\"msg\":\"up\"}\n");
    sandbox.write("store/other.jsonl", log(1));
    sandbox.write("p.toml", "[[rule]]\nmatch = 'raw.jsonl'\nadapter = 'rows.star'\n");
    assert_eq!(sandbox.sweep("--pipeline p.toml"), (3, 0));
    let expected = [
        format!("1.0/kv/{RUN}/raw.jsonl violation"),
        format!("1.1/kv/{RUN}/raw.jsonl consistent"),
        "quiet/raw.jsonl nothing-observed".into(),
    ];
    assert_eq!(sandbox.verdicts(), expected);
    let row = sandbox.row(&format!("1.0/kv/{RUN}/raw.jsonl"));
    assert_eq!(row.version.unwrap(), "1.0");
    sandbox.run("plan store --pipeline p.toml").exits(0).says("3 histories to sweep");

    assert_eq!(sandbox.sweep("--pipeline p.toml"), (0, 3));
    sandbox.write("rows.star", format!("{ROWS}# changed\n"));
    assert_eq!(sandbox.sweep("--pipeline p.toml"), (3, 0));
    // A bundle holds the adapted operations.
    let evidence = sandbox.row(&format!("1.0/kv/{RUN}/raw.jsonl")).evidence.unwrap();
    std::fs::remove_file(sandbox.path("rows.star")).unwrap();
    sandbox.run(&format!("verify out/{evidence}")).exits(0);
}

#[test]
fn an_adapter_works_with_archives_seeds_and_a_scripted_model() {
    let sandbox = sandbox();
    let seeded = |seed, seen| log(seen).replace("\"who\"", &format!("\"run\":{seed},\"who\""));
    let (mut archive, text) = (tar::Builder::new(Vec::new()), seeded(1, 2) + &seeded(2, 1));
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    archive.append_data(&mut header, "raw.jsonl", text.as_bytes()).unwrap();
    sandbox.write("store/a.tar", archive.into_inner().unwrap());
    sandbox.write("store/notes.txt", "one, two\nthree\n");
    sandbox.write("rows.star", ROWS.replace("{\"client\"", "{\"seed\": record[\"run\"], \"client\""));
    let model = "initial = None\ndef step(state, op):\n    return [op.input] if op.f == 'write' else [state] if op.output == state else []\n";
    sandbox.write("model.star", model);
    sandbox.sweep("--adapter rows.star --model model.star");
    assert_eq!(sandbox.verdicts(), ["a.tar/raw.jsonl#1 consistent", "a.tar/raw.jsonl#2 violation"]);
    sandbox.run(&format!("verify out/{}", sandbox.row("#2").evidence.unwrap())).exits(0);
}

#[test]
fn commits_are_ordered_by_their_folders_start_times_whatever_their_files_are_called() {
    let sandbox = sandbox();
    for (commit, day, seen) in [("fed1111", 1, 2), ("abc2222", 2, 1)] {
        let run = format!("{commit}/soak/2027010{day}T030000.000Z");
        sandbox.write(format!("logs/{run}/soak.log"), log(seen));
        let table = format!("client,call,return,f,value\n0,1,2,write,1\n0,3,4,write,2\n0,5,6,read,{seen}\n");
        sandbox.write(format!("tables/{run}/ops.csv"), table);
    }
    for (input, out) in [("logs --adapter rows.star", "of-logs"), ("tables", "of-tables")] {
        sandbox.run(&format!("sweep {input} --out {out} --label ^(?<version>[^/]+)/(?<test>[^/]+)/")).exits(0);
        let rows: Vec<VerdictRow> = sandbox.table(out);
        let start = |commit| rows.iter().find(|row| row.version.as_deref() == Some(commit)).unwrap().started_at;
        assert!(start("fed1111").unwrap() < start("abc2222").unwrap(), "{input}");
    }
}

#[test]
fn a_state_that_json_cannot_express_is_not_shown_as_its_list_of_operations() {
    let sandbox = sandbox();
    let pair = "initial = (0, 0)\n\ndef step(pair, op):\n    if op.f == \"push\":\n        return [(pair[1], op.input)]\n    \
                return [pair] if op.pending or op.output == list(pair) else []\n";
    sandbox.write("pair.star", pair);
    let pushes: String = (1..50).map(|n| format!("0,{},{},push,k,{n},\n", 2 * n, 2 * n + 1)).collect();
    sandbox.write("a.csv", format!("client,call,return,f,key,input,output\n{pushes}0,200,201,get,k,,\"[47,48]\"\n"));
    sandbox.run("check a.csv --model pair.star").exits(1).says(", from the state that earlier operations left");
}
