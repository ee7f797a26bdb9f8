//! The readers and writers of histories.

mod binary;
mod edn;
mod faults;
mod fressian;
mod intervals;
mod jepsen;
mod mutation;
mod saved_tables;
mod survival;
mod table;
mod ties;
mod unguessed;

use histsweep::internals::check::analysis::{self, Options};
use histsweep::internals::check::format::{self, ReadError};
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel::budget::Budget;
use histsweep::{History, Registry};

/// `usual`, or as many as `HISTSWEEP_CASES` asks for.
fn cases(usual: u64) -> u64 {
    std::env::var("HISTSWEEP_CASES").map_or(usual, |count| count.parse().expect("HISTSWEEP_CASES is a number"))
}

fn read(bytes: impl AsRef<[u8]>) -> Result<History, ReadError> {
    format::read(&mut bytes.as_ref(), "", None, &Budget::default()).map(|(history, _)| history)
}

/// The verdict's name, or the reason that it is unknown.
fn verdict(text: &str, options: &Options) -> &'static str {
    let history = read(text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    match analysis::analyse(&history, options, &Registry::default(), &Budget::default())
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

/// A violation in each format, most on a key that is not ASCII. They also seed the fuzzer.
const SAMPLES: [&str; 11] = [
    include_str!("samples/jepsen-edn/stale-read.edn"),
    include_str!("samples/jepsen-edn/future-read.edn"),
    include_str!("samples/jepsen-json/stale-read.jsonl"),
    include_str!("samples/jepsen-text/stale-read.txt"),
    include_str!("samples/jepsen-text/stale-read.log"),
    include_str!("samples/lincheck/stale-read.jsonl"),
    include_str!("samples/historycheck/stale-read.json"),
    include_str!("samples/txn-v1/write-skew.json"),
    include_str!("samples/plume/write-skew.txt"),
    include_str!("samples/table/stale-read.csv"),
    include_str!("samples/table/stale-read.json"),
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
