//! A table's verdict uses everything in it that could change it, or the table is refused.

use histsweep::Registry;
use histsweep::internals::check::analysis::{self, Options};
use histsweep::internals::check::format::table::{Contents, TableOptions};
use histsweep::internals::check::format::{self, ReadError};
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel::budget::Budget;

use super::read;

/// The verdict, the reason that it is unknown, or the message of the refusal.
fn outcome_with(columns: &str, text: &str) -> String {
    let columns = if columns.is_empty() { Default::default() } else { columns.parse().unwrap() };
    let options = TableOptions { columns: &columns, verbatim: false };
    match format::read_with(&mut text.as_bytes(), "h.csv", None, options, &|| 1, &Budget::default()) {
        Ok((history, _)) => verdict_of(&history),
        Err(ReadError::Malformed(malformed)) => malformed.to_string(),
        Err(other) => panic!("{other}"),
    }
}

fn outcome(text: &str) -> String {
    outcome_with("", text)
}

fn verdict_of(history: &histsweep::History) -> String {
    let mut analysis = analysis::analyse(history, &Options::default(), &Registry::default(), &Budget::default());
    match analysis.results.remove(0).outcome.conclusion {
        Conclusion::Unknown(undecided) => undecided.reason.name().into(),
        other => other.verdict().name().into(),
    }
}

/// A table with the columns `names` whose `rows` follow one another in time.
fn serial(names: &str, rows: &[&str]) -> String {
    let rows = rows.iter().zip(1..).map(|(row, at)| format!("{},{},{row}\n", 2 * at, 2 * at + 1));
    format!("call,return,{names}\n{}", rows.collect::<String>())
}

#[track_caller]
fn expect(names: &str, rows: &[&str], expected: &str) {
    let found = outcome(&serial(names, rows));
    assert!(found.contains(expected), "{found}");
}

#[test]
fn the_usual_names_are_read() {
    expect("op,val", &["put,1", "put,2", "get,1"], "violation");
    expect("f,arg,ret", &["put,1,", "put,2,", "get,,1"], "violation");
    expect("f,value,result", &["put,1,", "put,2,", "get,,2"], "consistent");
    expect("f,value,outcome", &["put,1,committed", "put,2,Aborted", "get,2,committed"], "violation");
    expect("f,value,type", &["put,1,ok", "put,2,fail", "get,1,ok"], "consistent");
    expect("f,value,type", &["put,1,kv", "put,2,kv", "get,1,kv"], "violation");
    expect("f,value,type", &["put,1,fast", "put,2,slow"], "the status \"fast\" in the column \"type\"");
    expect("f,value,result", &["put,a,ok", "get,a,ok"], "status=result");
}

#[test]
fn a_column_that_is_not_read_must_be_constant_or_harmless() {
    let with = |name: &str, [a, b, c]: [&str; 3]| {
        serial(&format!("f,value,{name}"), &[&format!("write,1,{a}"), &format!("write,2,{b}"), &format!("read,1,{c}")])
    };
    for name in ["note", "Latency_ms", "duration", "host", "line", "Unnamed: 0"] {
        assert_eq!(outcome(&with(name, ["a", "b", "a"])), "violation", "{name}");
    }
    assert_eq!(outcome(&with("bucket", ["a", "a", "a"])), "violation");
    assert_eq!(outcome(&with("id", ["a", "b", "c"])), "violation");
    for (name, cells) in [("id", ["a", "b", "a"]), ("bucket", ["a", "b", "c"]), ("error", ["", "timeout", ""])] {
        let message = outcome(&with(name, cells));
        assert!(message.starts_with(&format!("line 3: the column \"{name}\" is not read")), "{message}");
        assert_eq!(outcome_with(&format!("ignore={name}"), &with(name, cells)), "violation");
    }
    assert_eq!(outcome_with("key=bucket", &with("bucket", ["a", "b", "a"])), "consistent");
    assert_eq!(outcome_with("key=column5", &with("", ["a", "b", "a"])), "consistent");
    assert!(outcome_with("f=f", &with("\"a,b\"", ["a", "b", "a"])).contains("f=f,ignore=a,,b to leave it"));
    assert_eq!(outcome_with("ignore=a,,b", &with("\"a,b\"", ["a", "b", "a"])), "violation");
    // A second name for a column that is read is a column like any other.
    expect("f,op,value", &["write,a,1", "write,b,2"], "the column \"op\" is not read");
    expect("f,input,output,value", &["write,1,,7", "read,,1,8"], "the column \"value\" is not read");

    let json = "{\"call\":1,\"return\":2,\"f\":\"put\",\"value\":1}\n{\"call\":3,\"return\":4,\"f\":\"put\",\"value\":2,\"late\":true}";
    assert!(outcome(json).starts_with("line 2: the column \"late\" is not read"));
}

#[test]
fn reads_need_a_column_for_their_results() {
    expect("f,input", &["write,1", "read,"], "there is no column \"output\"");
    expect("f,latency", &["write,1", "read,2"], "there is no column \"value\"");
    expect("f,client", &["acquire,0", "acquire,1"], "violation");
}

#[test]
fn values_that_differ_in_the_file_differ_in_the_check() {
    let names = "f,key,input,output";
    expect(names, &["write,x,1,", "read,x,,1.0"], "consistent");
    expect(names, &["write,x,1.1,", "write,x,1.10,", "read,x,,1.1"], "the input \"1.1\" and the \"1.10\" of line 3");
    expect(names, &["write,1,1,", "write,1.0,2,", "read,1,,1"], "the key");
    expect(names, &["write,x,true,", "write,x,True,"], "may be one value or two");
    expect(names, &["write,x,a,", "write,x,\"\"\"a\"\"\","], "may be one value or two");
    expect(names, &["write,x,\"a \",", "write,x,a,", "read,x,,\"a \""], "violation");
    expect(names, &["write,x,a ,", "write,x,a,", "read,x,,a "], "quote that if its spaces are part of it");
    expect(names, &["append,x,a ,", "append,x,b ,", "get,x,,a b "], "consistent");
    expect(names, &[" write, x, a,", " read, x,,a"], "consistent");
    expect(names, &["write,x,a,", "write,x,\"\",", "read,x,,"], "violation");
    expect(
        names,
        &["\"read\",\"x\",\"\",\"\"", "\"write\",\"x\",\"1\",\"\"", "\"read\",\"x\",\"\",\"1\""],
        "consistent",
    );
    for rounded in ["1.152921504606847e+18", "9007199254740992.0", "1.23457E+11"] {
        expect(names, &[&format!("write,x,{rounded},")], "lost digits in a float");
    }
    expect(names, &["write,x,1e+06,", "read,x,,1000000", "write,x,1e300,"], "consistent");
}

#[test]
fn a_word_for_null_is_null_unless_it_was_written() {
    for word in ["None", "NULL", "NA", "<nil>", "\\N", "nan", "NaN"] {
        expect("f,input,output", &[&format!("read,,{word}"), &format!("write,1,{word}"), "read,,1"], "consistent");
        expect("f,input,output", &["write,1,", &format!("read,{word},{word}"), "read,,1"], "violation");
    }
    expect("f,value", &["write,NA", "read,NA", "read,"], "violation");
    expect("f,key,value", &["write,NA,1", "write,None,2", "read,NA,1"], "consistent");
}

#[test]
fn damaged_tables_are_noticed() {
    let names = "f,value,note";
    expect(names, &["write,1,\"slow", "write,2,", "read,1,"], "line 2: a cell opens with a quote that is never closed");
    expect(names, &["write,1,\"slow", "write,2,\"fast", "read,1,"], "line 2: a cell opens with a quote that is closed");
    expect(names, &["write,1,\"slow", "write,2,5\"", "read,1,"], "line 2: a cell opens with a quote that runs over");
    expect(
        names,
        &["write,1,\"slow,\r\nvery\"", "write,2,", "read"],
        "line 5: the header has 5 cells and the row has 3",
    );
    assert!(outcome("call,return,status,f,value\n1,,ok,read,1\n").contains("the status is ok, and there is no return"));
    assert!(read(b"\xff\xfec\0a\0").unwrap_err().to_string().contains("UTF-16"));
}

#[test]
fn a_last_row_with_no_line_end_is_doubted_if_more_of_it_could_matter() {
    let cases = [
        ("f,input,output", &["write,123,", "read,,12"][..], "cut-file"),
        ("f,input,output", &["write,123,", "read,,"], "cut-file"),
        ("f,input,output", &["write,12,", "write,123,", "write,12,", "read,,12"], "cut-file"),
        ("f,input,output", &["write,1,", "write,2,", "read,,1"], "violation"),
        ("f,input,output", &["write,1,", "read,,1", "write,2,"], "consistent"),
        ("f,value,key", &["write,1,ab", "read,1,a"], "cut-file"),
        ("f,value,key", &["write,1,a", "write,2,a", "read,1,a"], "violation"),
        ("f,value,status", &["write,1,ok", "write,2,ok", "read,1,"], "cut-file"),
        ("f,value,note", &["write,1,", "write,2,", "read,1,"], "violation"),
    ];
    for (names, rows, expected) in cases {
        assert_eq!(outcome(serial(names, rows).trim_end()), expected, "{rows:?}");
    }
}

#[test]
fn rows_longer_than_the_window_are_read_whole() {
    let long = "ab\"\"\n".repeat(40_000);
    let rows = [&*format!("write,\"{long}\""), &format!("write,\"{long}c\""), &format!("read,\"{long}\"")];
    let history = read(serial("f,value", &rows)).unwrap();
    assert_eq!((verdict_of(&history).as_str(), history.ops[2].call_line), ("violation", 80_004));
}

#[test]
fn only_the_readings_of_go_structs_that_cannot_be_wrong_are_made() {
    let with = |columns: &str, calls: &[(&str, &str)]| {
        let row = |((input, output), at): (&(&str, &str), i32)| {
            format!(r#"{{"Call":{},"Return":{},"Input":{{{input}}},"Output":{{{output}}}}}"#, 2 * at, 2 * at + 1)
        };
        outcome_with(columns, &calls.iter().zip(0..).map(row).collect::<Vec<_>>().join("\n"))
    };
    let (put, get) = (r#""Op":"Put","Value":"a""#, r#""Op":"Get","Value":"""#);
    let cases: [(&[(&str, &str)], &str); 10] = [
        (&[(put, r#""Err":"OK""#), (get, r#""Value":"a","Err":"OK""#)], "consistent"),
        (&[(put, r#""Err":"OK""#), (get, r#""Value":"","Err":"ErrNoKey""#)], "Output.Err is \"ErrNoKey\""),
        (
            &[(put, r#""Err":"context deadline exceeded""#), (get, r#""Value":"""#), (get, r#""Value":"a""#)],
            "consistent",
        ),
        (&[(put, r#""Ok":false"#), (get, r#""Value":"a""#)], "Output.Ok is false"),
        (&[(put, r#""Ok":true"#), (get, r#""Value":"","Ok":false"#)], "Output.Ok is false"),
        (&[(put, r#""Found":false"#), (get, r#""Value":"","Found":false"#)], "violation"),
        (&[(put, ""), (get, r#""Value":"a","Found":false"#)], "stands beside a value"),
        (&[(r#""Op":"Put","Value":0"#, ""), (get, r#""Value":0,"Exists":false"#)], "is never true"),
        (&[(put, ""), (r#""Op":"Get","Stale":true"#, r#""Value":"""#)], "the field Input.Stale is not read"),
        (&[(put, r#""Value":"","Version":1"#), (get, r#""Value":"a","Version":2"#)], "Output.Version is not read"),
    ];
    for (calls, expected) in cases {
        assert!(with("", calls).contains(expected), "{} for {calls:?}", with("", calls));
    }
    assert_eq!(with("ignore=Output.Ok", cases[3].0), "consistent");
}

#[test]
fn rows_of_the_nemesis_are_faults() {
    let rows = ["0,write,1", "nemesis,start-partition,", "0,read,1", "nemesis,stop-partition,", "0,read,1"];
    let history = read(serial("client,f,value", &rows)).unwrap();
    let spans = history.fault_spans();
    assert_eq!((history.ops.len(), spans.len(), &*spans[0].name), (3, 1, "start-partition"));
    assert!(spans[0].from < history.ops[1].call && spans[0].to < history.ops[2].call);
}

#[test]
fn a_seed_column_divides_a_table() {
    let rows = ["7,a,put,1", "8,b,put,2", "7,a,put,2", "8,b,get,2", "7,a,get,1"];
    let text = serial("seed,setting,f,value", &rows);
    let read = format::read_all(&mut text.as_bytes(), "", None, TableOptions::default(), &|| 1, &Budget::default());
    let Contents::Many(divided) = read.unwrap().0 else { panic!("it is one history") };
    let histories = [0, 1].map(|number| divided.part(number).into_history().unwrap());
    assert_eq!(divided.names(), ["7", "8"]);
    assert_eq!(histories.each_ref().map(verdict_of), ["violation", "consistent"]);
    assert_eq!(histories[1].ops[1].call_line, 5);

    expect("seed,f,value", &["7,put,1", "7,get,1"], "consistent");
    expect("seed,f,value", &["7,put,1", "8,get,1"], "ignore=seed");
    expect("seed,f,value", &["7,put,1", "7,put,1", ",get,1"], "line 4: the column \"seed\" is empty");
}
