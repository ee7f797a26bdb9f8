//! Helpers that several modules use.

use histsweep::analysis::{Options, analyse};
use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::format;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::verdict::{Proof, Reason, Verdict};

/// The seeds to try: `quick` of them, unless `HISTSWEEP_CASES` says otherwise.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("HISTSWEEP_CASES").map_or(quick, |cases| cases.parse().expect("HISTSWEEP_CASES is a number"))
}

pub fn jsonl(history: &History) -> String {
    let mut text = Vec::new();
    format::write_jsonl(history, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn read(text: &str) -> History {
    format::read(&mut text.as_bytes(), "history", None, &Budget::default()).unwrap().0
}

/// Panics unless the proof checker accepts every proof in `conclusion`, and there is one wherever one is due.
pub fn assert_proved(history: &History, level: Level, conclusion: &Conclusion) {
    let proofs: Vec<_> = match conclusion {
        Conclusion::Consistent(witness) => witness.iter().collect(),
        _ => {
            conclusion.findings().iter().map(|finding| finding.proof.as_ref().expect("a finding has a proof")).collect()
        }
    };
    let is_due = matches!(conclusion.verdict(), Verdict::Violation | Verdict::Consistent);
    assert!(!is_due || !proofs.is_empty(), "{level}: no proof\n{}", jsonl(history));
    for proof in proofs {
        let Proof::Transaction(proof) = proof else { panic!("not a proof about transactions") };
        let verdict = kernel::transactions::verify::check(history, level, proof);
        assert!(verdict == Ok(conclusion.verdict()), "{level}: {verdict:?} for {proof:?}\n{}", jsonl(history));
    }
}

/// The conclusion at one level, with its proofs checked.
pub fn conclude(history: &History, level: Level) -> Conclusion {
    let conclusion = transaction::decide_level(history, level, &Budget::default());
    assert_proved(history, level, &conclusion);
    conclusion
}

/// A history of transactions that run one after another, each written as `process type steps`.
pub fn sequential(model: &str, transactions: &[&str]) -> History {
    script(model, transactions, false)
}

/// The same with every transaction called before any completes.
pub fn concurrent(model: &str, transactions: &[&str]) -> History {
    script(model, transactions, true)
}

fn script(model: &str, transactions: &[&str], is_concurrent: bool) -> History {
    let mut events = Vec::new();
    for transaction in transactions {
        let [process, outcome, steps] = transaction.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{transaction}")
        };
        let event = |kind| format!("{{:type :{kind} :process {process} :f :txn :value [{steps}]}}\n");
        events.extend([(false, event("invoke")), (is_concurrent, event(outcome))]);
    }
    events.sort_by_key(|&(is_deferred, _)| is_deferred);
    let mut history = read(&events.into_iter().map(|(_, event)| event).collect::<String>());
    history.header.model = Some(model.into());
    history
}

/// The names of the anomalies at one level, with their proofs checked.
pub fn anomalies(history: &History, level: Level) -> Vec<&'static str> {
    conclude(history, level).findings().iter().map(|finding| finding.anomaly.name()).collect()
}

/// What `check` concludes of a file, at `level` or else at the default one.
pub fn check_file(text: &str, level: Option<Level>) -> Conclusion {
    let options = Options { levels: Vec::from_iter(level), ..Options::default() };
    let mut analysis = analyse(&read(text), &options, &histsweep::Registry::default(), &Budget::default());
    let result = analysis.results.remove(0);
    assert!(result.verified || !matches!(result.verdict(), Verdict::Consistent | Verdict::Violation), "{text}");
    result.outcome.conclusion
}

/// A conclusion in a line: `consistent`, the first anomaly with its explanation, or why there is no verdict.
pub fn told(conclusion: Conclusion) -> String {
    match conclusion {
        Conclusion::Consistent(_) => "consistent".to_owned(),
        Conclusion::Violation(findings) => format!("{}: {}", findings[0].anomaly, findings[0].explanation),
        Conclusion::Unknown(undecided) => format!("unknown ({}): {undecided}", undecided.reason),
        Conclusion::Error(malformed) => format!("error: {malformed}"),
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in: {text}");
}

pub fn faults(model: &str, level: Level) -> Vec<&'static str> {
    histsweep::Registry::default().workloads().find(|workload| workload.name() == model).unwrap().faults(level)
}

pub fn reason(conclusion: &Conclusion) -> Option<Reason> {
    if let Conclusion::Unknown(undecided) = conclusion { Some(undecided.reason) } else { None }
}
