//! Tables of operations.

use histsweep::internals::check::analysis::{self, Options};
use histsweep::internals::check::format::table::{self, TableOptions};
use histsweep::internals::check::format::{self, Format};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::Budget;
use histsweep::{Registry, Verdict};

use super::{jsonl, read, verdict};

fn plain(text: &str) -> &'static str {
    verdict(text, &Options::default())
}

fn error(text: &str) -> String {
    format::read(&mut text.as_bytes(), "h.csv", None, &Budget::default()).unwrap_err().to_string()
}

/// A write, and a read that misses it. Only if the first time is below the second is that a violation.
fn missed_write(returned: &str, called: &str, start: &str, end: &str) -> String {
    format!("call,return,f,value\n{start},{returned},write,1\n{called},{end},read,\n{end},{end},read,1\n")
}

#[test]
fn intervals_are_closed_and_no_digit_is_lost() {
    let spellings = [
        ["1767225600000000000", "1767225600000000001", "1767225600000000002", "1767225600000000003"],
        ["-2.5", "-2.25", "1e-05", "3.0"],
        ["1767225600.0", "1767225600.000000001", "1767225600.000000002", "1767225601"],
        [
            "2026-01-01T00:00:00Z",
            "2026-01-01T01:00:00.000000001+01:00",
            "2025-12-31 19:00:00.000000002-05",
            "2026-01-01 00:00:01 +0000 UTC",
        ],
        ["2024-02-28 23:59:59", "2024-02-29 00:00:00", "2024-02-29 00:00:00.5", "2024-03-01 00:00:00"],
    ];
    for [start, early, late, end] in spellings {
        assert_eq!(plain(&missed_write(early, late, start, end)), "violation", "{early}");
        assert_eq!(plain(&missed_write(early, early, start, end)), "consistent", "{early}");
    }
}

#[test]
fn bad_input_names_its_line_and_cause() {
    let cases = [
        ("client,t0,return,f\n0,1,2,read\n", "line 1: there is no column \"call\"; the file has \"client\", \"t0\""),
        (
            "call,return,f\r\n\r\n1,1.7672256e+18,read\r\n",
            "line 3: the return 1.7672256e+18 has passed through a float",
        ),
        ("call,return,f\n1.76723E+12,,read\n", "line 2: the call 1.76723E+12 has passed through a float"),
        ("call,return,f\n1,1767225600000000000.0,read\n", "line 2: the return 1767225600000000000.0 has passed"),
        ("call,return,f\n1,2,read\n5,4,read\n", "line 3: the operation returns before its call"),
        (
            "call,return,f\n1,2026-01-01T00:00:00Z,read\n",
            "line 2: a time is a timestamp with a zone, and one on line 2",
        ),
        ("call,return,f\n01/02/2026 10:00:00,,read\n", "line 2: the call 01/02/2026 10:00:00 is neither"),
        ("call,return,f,status\n1,2,read,error\n", "line 2: the status \"error\" in the column \"status\" is not"),
        ("call,return,f,input\n1,2,cas,[1,2]\n", "line 2: the header has 4 cells and the row has 5"),
        ("call,return,f,input\n1,2,rea", "line 2: the header has 4 cells and the row has 3"),
        ("call,return,method,input\n1,2,read,\n", "line 2: there is no column \"f\"; the file has \"call\""),
        ("call,return,f,F\n", "line 1: two columns are named \"F\""),
        ("{\"call\":1,\"finish\":2,\"f\":\"read\",\"client\":0}", "line 1: there is no column \"return\""),
        ("kind,id,time,f\nreturn,7,1,read\n", "line 2: no call has this id"),
    ];
    for (text, expected) in cases {
        assert!(error(text).starts_with(expected), "{} for\n{text}", error(text));
    }
}

#[test]
fn every_spelling_of_a_table_gives_the_same_operations() {
    let operations = |text: &str| {
        let mut history = read(text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
        history.times.clear();
        for op in &mut history.ops {
            (op.call_line, op.ret_line) = (1, 1);
            op.output = if op.f == histsweep::Value::WRITE { histsweep::Value::NIL } else { op.output };
        }
        jsonl(&history)
    };
    let expected = operations("client,call,return,f,input,output\n0,1,2,write,5,\n1,3,4,read,,5\n1,5,,write,true,\n");
    let others = [
        ",Process,START,End,Op,value,note\n0,1,5,,write,True,x\n1,1,3,4.0,read,5.0,\n2,0,1,2.0,write,5.0,\n",
        "Run 7\n\nclient;call;return;f;value\r\n0;1;2;Write;5\r\n;;;;\r\n1;3;4;Read;5\r\n1;5;;Write;TRUE\r\n",
        "client\tcall\treturn\tf\tvalue\n0\t1\t2\twrite\t5\nclient\tcall\treturn\tf\tvalue\n1\t3\t4\tread\t5\n1\t5\t\twrite\ttrue",
        r#"{"client_id":1,"call":5,"f":"write","input":true}
           {"client_id":0,"call":"1","return":2,"f":"write","input":5,"type":"kv"}
           {"client_id":1,"call":3,"return":4,"f":"read","output":5}"#,
        r#"[{"ClientId":0,"Input":{"op":"write","value":5},"Call":1,"Output":{"value":0,"ok":true},"Return":2},
            {"ClientId":1,"Input":{"op":"read","value":0},"Call":3,"Output":{"value":5,"ok":true},"Return":4},
            {"ClientId":1,"Input":{"op":"write","value":true},"Call":5,"Output":null,"Return":9223372036854775807}]"#,
        "kind,id,time_ns,client,f,value\nreturn,b,4,1,,5\ncall,a,1,0,write,5\nreturn,a,2,0,,\ncall,b,3,1,read,\ncall,c,5,1,write,true\n",
        r#"[{"ClientId":0,"Kind":false,"Value":{"Op":"write","Value":5},"Id":0},{"ClientId":0,"Kind":true,"Value":{},"Id":0},
            {"ClientId":1,"Kind":false,"Value":{"Op":"read"},"Id":1},{"ClientId":1,"Kind":true,"Value":{"Value":5},"Id":1},
            {"ClientId":1,"Kind":false,"Value":{"Op":"write","Value":true},"Id":2}]"#,
    ];
    for text in others {
        assert_eq!(operations(text), expected, "{text}");
    }
}

#[test]
fn the_status_says_whether_a_write_may_have_happened() {
    let with =
        |status: &str| plain(&format!("call,return,status,f,value\n1,2,{status},write,1\n3,4,,read,\n5,6,,read,1\n"));
    assert_eq!(
        ["ok", "fail", "unknown", "INFO", "timeout"].map(with),
        ["violation", "violation", "consistent", "consistent", "consistent"]
    );
}

#[test]
fn the_flags_of_a_go_struct_count() {
    let with = |output: &str| {
        plain(&format!(
            r#"{{"Call":1,"Return":2,"Input":{{"Op":"write","Value":1}},"Output":{{}}}}
               {{"Call":3,"Return":4,"Input":{{"Op":"cas","Value":[7,2]}},"Output":{output}}}"#
        ))
    };
    assert_eq!(with(r#"{"Value":0,"Ok":false}"#), "consistent");
    assert_eq!(with(r#"{"Value":0,"Ok":true}"#), "violation");
    assert_eq!(with(r#"{"Ok":true,"Err":"timeout"}"#), "consistent");
}

#[test]
fn the_default_level_is_the_strongest_and_sessions_need_clients() {
    let counter = "call,return,f,value\n1,9,add,2\n2,3,read,1\n";
    assert_eq!(plain(counter), "violation");
    let sequential = Options { levels: vec![histsweep::Level::Sequential], ..Options::default() };
    assert_eq!(verdict("call,return,f,value\n1,2,write,1\n3,4,read,\n", &sequential), "unsupported-level");
}

#[test]
fn text_that_only_resembles_json_stays_text() {
    assert_eq!(plain("call,return,f,value\n1,2,write,007\n3,4,read,7\n"), "violation");
    assert_eq!(plain("call,return,f,value\n1,2,write,[a\n3,4,read,\"\"\"[a\"\"\"\n"), "consistent");
}

#[test]
fn columns_can_be_renamed() {
    let columns = "call=t0,end=T1,f=what".parse().unwrap();
    let options = TableOptions { columns: &columns, verbatim: false };
    for text in ["t0,t1,what,call,value\n1,2,read,x,\n", r#"{"t0":1,"t1":2,"what":"read","call":"x"}"#] {
        let (history, format) =
            format::read_with(&mut text.as_bytes(), "", None, options, &|| 1, &Budget::default()).unwrap();
        assert!(format == Format::Table && history.ops[0].is_ok(), "{text}");
    }
}

#[test]
fn a_history_written_as_csv_keeps_its_verdict() {
    let registry = Registry::default();
    for model in ["cas-register", "kv", "queue", "set", "list-append", "rw-register", "multi-register", "bank"] {
        let workload = registry.workloads().find(|workload| workload.name() == model).unwrap();
        let level = workload.levels()[0];
        for fault in [None, workload.faults(level).first().map(|&fault| fault.to_owned())] {
            let expected = if fault.is_some() { Verdict::Violation } else { Verdict::Consistent };
            let settings = Settings {
                model: model.into(),
                level: Some(level),
                operations: 60,
                pending: 0.1,
                fault,
                ..Settings::default()
            };
            let history = analysis::pose(generate(&settings).unwrap(), &Options::default(), &registry).history;
            let initial = history.header.initial.map(|initial| {
                history.values.print(initial, histsweep::internals::kernel::value::Syntax::Json).to_string()
            });
            let mut csv = Vec::new();
            table::write_csv(&history, &mut csv).unwrap();
            let options = Options { model: Some(model.into()), levels: vec![level], initial, ..Options::default() };
            assert_eq!(verdict(str::from_utf8(&csv).unwrap(), &options), expected.name(), "{model}");
        }
    }
}
