//! Jepsen's events.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::faults::Faults;
use histsweep::internals::check::format::{self, Style};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::history::Status;
use histsweep::internals::kernel::text::scan::MAX_DEPTH;
use histsweep::internals::kernel::value::Syntax;

use crate::{jsonl, read, verdict};

const INVOKE: &str = "{:type :invoke :process 0 :f :write :value 1}";

#[test]
fn a_bad_file_is_named_by_line_and_cause() {
    let deep = format!("{{:type :invoke :junk {}", "[".repeat(100_000));
    for (second_line, cause) in [
        (INVOKE, "while that of line 1 is still open"),
        ("{:type :ok :process 1 :f :write :value 1}", "never invoked"),
        ("{:type :ok :process 0 :f :read :value 1}", "does not match"),
        ("{:type :ok :process 0 :f :wri", "cut off"),
        ("{:type :ok :process 0 :value \"abc", "cut off"),
        ("{:type :okay :process 0}\n", "must be invoke, ok, fail or info"),
        ("{:process 0}\n", "must be a map with a type"),
        ("{:type :ok :value 1 :value 2}\n", "twice"),
        ("{:type :ok :value 1x}\n", "number"),
        ("{:type :ok :value [1}\n{:type :ok}\n", "out of place"),
        ("{:type :ok :value}\n", "without a value"),
        ("{:histsweep 1}\n", "must come first"),
        (&deep, &format!("more than {MAX_DEPTH} deep")),
    ] {
        let message = read(format!("{INVOKE}\n{second_line}")).unwrap_err().to_string();
        assert!(message.starts_with("line 2: ") && message.contains(cause), "{message}");
    }
    for (text, expected) in [
        (&b"[{:type :info :process :nemesis}\n"[..], "cut off"),
        (b"{:type :invoke :value \"\xff\"}\n", "UTF-8"),
        (b"{\"histsweep\":2}\n", "upgrade"),
        (b"0\t:invoke\t:read\tnil\n0\t:o", "line 2"),
        (b"0\t:invoke\t:cas\t[1 2]\n0\t:ok\t:cas\t[1", "line 2: the line ends"),
        (b"{\"type\":\"invoke\" \"f\":1}\n", "out of place"),
        (b"{:valid? true}", "not a history"),
    ] {
        assert!(read(text).unwrap_err().to_string().contains(expected), "{expected}");
    }
}

#[test]
fn all_of_edn_can_stand_around_the_fields() {
    let text = r#"; a comment
( #jepsen.history.Op{:index 0 :type :invoke, :process 0
    :f :write #_ :ignored :value (1N 0x10 0xFFN 6/4 1.50M ##Inf \a :k #{2 1})}
  {:type :ok :process 0 :f :write :value [1 16 255 3/2 1.5 ##Inf "a" "k" #{1 2}]
   :exception {:via [{:type java.io.IOException :message "a \"}\" b" :at [a.b$c invoke "x.clj" 1]}] :o #object[a.B 0x1f "x"] :c \} :r #"[)"}}
  {:type :info :process 7 :f :read}
  {"type" :invoke :process 0 :f :read} )"#;
    let history = read(text).unwrap();
    let [write, last] = history.ops[..] else { panic!("{:?}", history.ops) };
    assert_eq!(write.input, write.output);
    assert_eq!((write.call_line, write.ret_line, last.call_line, last.status), (2, 4, 7, Status::Pending));
}

#[test]
fn values_compare_structurally_and_keep_every_digit() {
    let outcome = |written: &str, seen: &str| {
        let text = format!(
            "{{:type :invoke :f :write :value {written}}} {{:type :ok :f :write}} {{:type :invoke :f :read}} {{:type :ok :f :read :value {seen}}}"
        );
        let options = Options { model: Some("register".into()), ..Options::default() };
        assert_eq!(verdict(&jsonl(&read(&text).unwrap()), &options), verdict(&text, &options), "{written} and {seen}");
        verdict(&text, &options)
    };
    for (a, b) in [
        (":a", "\"a\""),
        ("(1 2)", "[1 2]"),
        ("{:a 1 2 3}", "{2 3 :a 1}"),
        ("1e2", "100.0"),
        ("\"\\ud83d\\ude00\"", "\"😀\""),
    ] {
        assert_eq!(outcome(a, b), "consistent", "{a} and {b}");
    }
    let near =
        [("123456789012345678901234567890", "123456789012345678901234567891"), ("0.10000000000000000001M", "0.1M")];
    for (a, b) in [
        ("true", "1"),
        ("6", "\"6\""),
        ("1", "1.0"),
        ("#{1}", "[1]"),
        ("{1 2}", "{\"1\" 2}"),
        ("{\"#set\" [1]}", "#{1}"),
    ]
    .into_iter()
    .chain(near)
    {
        assert_eq!(outcome(a, b), "violation", "{a} and {b}");
    }
}

#[test]
fn a_symbol_names_a_step_as_a_keyword_does() {
    let history =
        read("{:type invoke :f txn :value [[append 1 2]]} {:type :ok :f :txn :value [[:append 1 2]]}").unwrap();
    assert_eq!((history.steps.len(), history.ops[0].status), (1, Status::Ok));
}

#[test]
fn a_client_with_a_name_is_not_the_nemesis() {
    let text = r#"[{"type":"invoke","process":"c1","f":"read"},{"type":"info","process":"nemesis","f":"kill"},{"type":"ok","process":"c1","f":"read","value":3}]"#;
    assert_eq!(verdict(text, &Options { initial: Some("null".into()), ..Options::default() }), "violation");
    assert_eq!(read(text).unwrap().fault_spans()[0].name, "kill");
}

#[test]
fn a_client_keeps_its_operations_whatever_its_name() {
    let events = r#"[{"type":"invoke","process":"nemesis-probe","f":"read"},{"type":"info","process":"clock-nemesis","f":"skew"},
        {"type":"ok","process":"nemesis-probe","f":"read","value":3}]"#;
    assert_eq!(verdict(events, &Options { initial: Some("null".into()), ..Options::default() }), "violation");
    assert_eq!(read(events).unwrap().fault_spans()[0].name, "skew");
    let records = r#"{"model":"register","initial":0,"operations":[
        {"id":"r","client":"nemesis","call":1,"return":2,"input":{"type":"read"},"output":3}]}"#;
    assert_eq!(verdict(&jsonl(&read(records).unwrap()), &Options::default()), "violation");
}

#[test]
fn an_operation_sees_the_faults_that_were_in_force_while_it_ran() {
    let nemesis = |f: &str| format!("{{:type :info :process :nemesis :f :{f}}}");
    let (done, [start, stop, pause]) =
        (INVOKE.replace("invoke", "ok"), ["start-cut", "stop-cut", "pause"].map(nemesis));
    let events = [INVOKE, &done, &start, INVOKE, &done, &stop, INVOKE, &done, INVOKE, &pause, &start, &done];
    let history = read(events.join("\n")).unwrap();
    let faults = Faults::of(&history);
    let seen: Vec<_> = history.ops.iter().map(|op| faults.during([op].into_iter()).join(" ")).collect();
    assert_eq!(seen, ["", "start-cut", "", "pause start-cut"]);
}

#[test]
fn what_only_a_header_allows_brings_one() {
    for extra in [":overlap 1", ":untimed true"] {
        let second = if extra.contains("overlap") { 0 } else { 1 };
        let history =
            read(format!("{{:histsweep 1}}\n{INVOKE}\n{{:type :invoke :process {second} :f :read {extra}}}")).unwrap();
        let mut bytes = Vec::new();
        format::write(&history, Style { syntax: Syntax::Edn, header: false, source_lines: false }, &mut bytes).unwrap();
        assert_eq!(jsonl(&read(bytes).unwrap()), jsonl(&history));
    }
}

#[test]
fn an_event_is_read_alike_whatever_came_before_it() {
    let spellings = [
        "{:type :TYPE, :process 7, :f :write, :value N}",
        "{:type :TYPE, :process 7, :final? false, :f :write, :values 2, :value N}",
        "{:process 7 :type :TYPE :f :write :value N}",
        "{:type :TYPE, :process  7, :f\n:write, :value #_1 N}",
        "{:type :TYPE, :process ;3\n 7, :f :write, :value N, :time 12345678901234567}",
    ];
    for digits in 1..25 {
        let number = &"987654321098765432109876"[..digits];
        let event = |spelling: &str, kind| spelling.replace("TYPE", kind).replace('N', number) + "\n";
        for first in spellings {
            for second in spellings {
                let history = read(event(first, "invoke") + &event(second, "ok") + &" ".repeat(40)).unwrap();
                let [op] = history.ops[..] else { panic!("{first} {second}") };
                let shown = |value| history.values.print(value, Syntax::Edn).to_string();
                assert_eq!([op.process, op.input, op.output].map(shown), ["7", number, number], "{first} {second}");
            }
        }
    }
}

#[test]
fn an_event_is_read_alike_wherever_a_chunk_ends() {
    for (model, syntax) in [("list-append", Syntax::Edn), ("kv", Syntax::Json), ("cas-register", Syntax::Edn)] {
        let history = generate(&Settings { model: model.into(), operations: 600, ..Settings::default() }).unwrap();
        let mut bytes = Vec::new();
        format::write(&history, Style { syntax, header: true, source_lines: false }, &mut bytes).unwrap();
        let expected = jsonl(&read(&bytes).unwrap());
        assert!(bytes.len() > 1 << 16);
        for shift in 1..100 {
            assert!(
                jsonl(&read([&b" ".repeat(shift), &bytes[..]].concat()).unwrap()) == expected,
                "{model} shifted by {shift}"
            );
        }
    }
}

#[test]
fn a_log_keeps_the_events_before_a_cut_and_takes_none_from_other_messages() {
    let line = |logger, message| format!("2024-01-01 12:00:00,000{{GMT}}\tINFO\t[worker 0] {logger}: {message}\n");
    let whole = [
        line("jepsen.core", "Running test:\n{:retries 3 :fail 1}"),
        line("jepsen.print", "0\t:invoke\t:read\tnil"),
        line("demo.client", "attempt 0 :fail :read nil\n0\t:fail\t:read\tnil"),
        line("jepsen.print", "0\t:ok\t:read\t[1 2]"),
    ]
    .concat();
    assert_eq!(read(&whole).unwrap().ops[0].status, Status::Ok);
    for length in whole.rfind("2024").unwrap()..whole.len() - 1 {
        assert_eq!(read(&whole[..length]).unwrap().ops[0].status, Status::Pending, "{}", &whole[..length]);
    }
    assert!(read(whole.replace("2]", "2")).unwrap_err().to_string().contains("cut off"));
}
