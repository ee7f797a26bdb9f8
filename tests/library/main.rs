//! The library as its users call it, and the questions that it asks of histories.

mod assumptions;
mod claims;
mod kafka;
mod layers;
mod oracles;
mod own_models;
mod recognition;
mod recording;
mod rest;
mod suites;
mod typed;

use histsweep::analysis::{Analysis, Options, analyse};
use histsweep::budget::Budget;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::{Registry, format};

/// EDN from events such as `0 invoke write 1; 0 ok write 1`.
fn edn(events: &str) -> String {
    let mut text = String::new();
    for event in events.split(';') {
        let fields: Vec<_> = event.trim().splitn(4, ' ').collect();
        let value = fields.get(3).unwrap_or(&"nil");
        text += &format!("{{:process {} :type :{} :f :{} :value {value}}}\n", fields[0], fields[1], fields[2]);
    }
    text
}

/// EDN from operations that overlap no other, such as `write 1; read nil -> 1`. The processes take turns.
fn serial(operations: &str) -> String {
    let mut events = Vec::new();
    for (index, operation) in operations.split(';').enumerate() {
        let (f, values) = operation.trim().split_once(' ').unwrap_or((operation.trim(), "nil"));
        let (input, output) = values.split_once(" -> ").unwrap_or((values, values));
        events.push(format!("{0} invoke {f} {input}; {0} ok {f} {output}", index % 2));
    }
    edn(&events.join(";"))
}

fn analysis(text: &str, options: &Options) -> Analysis {
    let budget = Budget::default();
    let (history, _) =
        format::read(&mut text.as_bytes(), "", None, &budget).unwrap_or_else(|e| panic!("{e} in\n{text}"));
    analyse(&history, options, &Registry::default(), &budget)
}

/// For each row, the verdict's name or the reason that it is unknown.
fn answers(text: &str, options: &Options) -> Vec<&'static str> {
    let answer = |conclusion: &Conclusion| match conclusion {
        Conclusion::Unknown(undecided) => undecided.reason.name(),
        other => other.verdict().name(),
    };
    analysis(text, options).results.iter().map(|result| answer(&result.outcome.conclusion)).collect()
}

fn answer(text: &str) -> &'static str {
    answers(text, &Options::default())[0]
}
