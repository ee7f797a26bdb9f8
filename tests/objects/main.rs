//! The object engines, the stock checkers, their proofs and their reductions.

mod agreement;
mod cases;
mod explanations;
mod oracle;
mod proofs;
mod rules;
mod strategies;

use histsweep::internals::check::analysis::{self, Analysis, Options};
use histsweep::internals::check::format;
use histsweep::internals::kernel::budget::Budget;
use histsweep::{History, Level, Registry};

/// `usual`, or as many as `HISTSWEEP_CASES` asks for.
fn cases(usual: u64) -> u64 {
    std::env::var("HISTSWEEP_CASES").map_or(usual, |count| count.parse().expect("HISTSWEEP_CASES is a number"))
}

fn read(text: &str) -> History {
    format::read(&mut text.as_bytes(), "", None, &Budget::default())
        .unwrap_or_else(|error| panic!("{error} in\n{text}"))
        .0
}

fn registry() -> &'static Registry {
    static REGISTRY: std::sync::LazyLock<Registry> = std::sync::LazyLock::new(Registry::default);
    &REGISTRY
}

/// Puts the history that the analysis speaks of in place of `history`.
fn analyse(history: &mut History, level: Option<Level>) -> Analysis {
    let options = Options { levels: level.into_iter().collect(), ..Options::default() };
    analyse_with(history, &options, &Budget::default())
}

fn analyse_with(history: &mut History, options: &Options, budget: &Budget) -> Analysis {
    let answered = analysis::pose(std::mem::take(history), options, registry()).answer(registry(), budget);
    *history = answered.history;
    answered.analysis
}

/// The history as another process would get it from a bundle.
fn reread(history: &History) -> History {
    read(&text(history))
}

fn text(history: &History) -> String {
    let mut bytes = Vec::new();
    format::write_jsonl(history, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// EDN from events such as `0 invoke write 1; 0 ok write 1`.
fn edn(events: &str) -> String {
    let event = |event: &str| {
        let fields: Vec<_> = event.trim().splitn(4, ' ').collect();
        format!(
            "{{:process {} :type :{} :f :{} :value {}}}\n",
            fields[0],
            fields[1],
            fields[2],
            fields.get(3).unwrap_or(&"nil")
        )
    };
    events.split(';').map(event).collect()
}
