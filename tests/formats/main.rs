//! The readers and writers of histories.

mod edn;
mod intervals;
mod jepsen;
mod mutation;

use histsweep::analysis::{self, Options};
use histsweep::budget::Budget;
use histsweep::format::{self, ReadError};
use histsweep::verdict::Conclusion;
use histsweep::{History, Registry};

fn read(bytes: impl AsRef<[u8]>) -> Result<History, ReadError> {
    format::read(&mut bytes.as_ref(), "", None, &Budget::default()).map(|(history, _)| history)
}

/// The verdict's name, or the reason that it is unknown.
fn verdict(text: &str, options: &Options) -> &'static str {
    let mut history = read(text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    match analysis::analyse(&mut history, options, &Registry::default(), &Budget::default())
        .results
        .remove(0)
        .outcome
        .conclusion
    {
        Conclusion::Unknown(undecided) => undecided.reason.name(),
        other => other.verdict().name(),
    }
}

fn jsonl(history: &History) -> String {
    let mut bytes = Vec::new();
    format::write_jsonl(history, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// A stale read on a key that is not ASCII, in each format that has a reader of its own here.
const SAMPLES: [&str; 6] = [
    r#"{:type :invoke, :process 0, :f :write, :value ["clé" "ü"], :time 5}
{:type :ok, :process 0, :f :write, :value ["clé" "ü"], :time 9}
{:type :info, :process :nemesis, :f :start, :value [:isolated {"n1" #{"n2"}}], :time 10}
{:type :invoke, :process 1, :f :read, :value ["clé" nil], :time 11}
{:type :ok, :process 1, :f :read, :value ["clé" nil], :time 12}
"#,
    r#"{"type":"invoke","process":0,"f":"write","key":"clé","value":"ü"}
{"type":"ok","process":0,"f":"write","key":"cl\u00e9","value":"\u00fc"}
{"value":null,"f":"read","process":1,"type":"invoke","key":"clé","extra":{"a":[1,"]"]}}
{"type":"ok","process":1,"f":"read","key":"clé","value":null}
"#,
    "0\t:invoke\t:write\t[\"clé\" \"ü\"]\n0\t:ok\t:write\t[\"clé\" \"ü\"]\n2\t:invoke\t:read\t[\"clé\" nil]\n\
     2\t:info\t:read\t[\"clé\" nil]\tindeterminate: lost\n  at line two\n1\t:invoke\t:read\t[\"clé\" nil]\n1\t:ok\t:read\t[\"clé\" nil]\n",
    "INFO  jepsen.core - Running test\nINFO  jepsen.util - 0\t:invoke\t:write\t1\nINFO  jepsen.util - 0   :ok  :write  1\n\
     WARN  other - noise\nINFO  jepsen.util - 1\t:invoke\t:read\tnil\nINFO  jepsen.util - 1\t:ok\t:read\tnil\n",
    r#"{"id":1,"process":1,"kind":{"tag":"Read"},"result":{"tag":"Value","value":0},"start":11,"end":20,"note":"é"}
{"id":0,"process":0,"kind":{"tag":"Write","value":1},"result":{"tag":"Ok"},"start":0,"end":10}
"#,
    r#"{"operations":[
{"id":"r","client":"b","call":3,"return":4,"input":{"type":"read","key":"clé"},"output":0},
{"id":"w","client":"a","call":1,"return":2,"input":{"type":"write","key":"clé","value":"ü"},"output":"ok"}],
"initial":{"clé":0.0},"model":"kv_register"}
"#,
];

#[test]
fn files_as_people_save_them_give_the_same_verdict() {
    for sample in SAMPLES {
        let saved = [
            sample.into(),
            format!("\u{feff}{sample}"),
            sample.replace('\n', "\r\n"),
            sample.replace('\n', "\r"),
            format!("\n\n{}", sample.replace('\n', "\n \n")),
            sample.trim_end().into(),
        ];
        saved.iter().for_each(|text| assert_eq!(verdict(text, &Options::default()), "violation", "{text}"));
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    for sample in SAMPLES {
        let written = jsonl(&read(sample).unwrap());
        assert_eq!(jsonl(&read(&written).unwrap()), written);
        assert_eq!(verdict(&written, &Options::default()), "violation", "{written}");
    }
}
