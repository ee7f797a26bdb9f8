//! `docs/reference/glossary.md` has every anomaly and level, says of each what the pages say, and its examples are right.

use histsweep::Level;
use histsweep::analysis::{Options, analyse};
use histsweep::budget::Budget;
use histsweep::internals::check::explain::terms::{anomaly_meaning, level_meaning};
use histsweep::internals::kernel::verdict::Anomaly;
use histsweep::model::Registry;

const GLOSSARY: &str = include_str!("../../docs/reference/glossary.md");

/// The cells, without their backticks, of the row that is about `name`.
fn row(name: &str) -> Option<Vec<String>> {
    let line = GLOSSARY.lines().find(|line| line.starts_with(&format!("| `{name}` |")))?;
    Some(line.trim_matches(['|', ' ']).split(" | ").map(|cell| cell.replace('`', "")).collect())
}

/// An example as Jepsen's events, without the operation numbered `dropped`.
fn events(example: &str, dropped: Option<usize>) -> String {
    let (mut text, mut at_the_end, mut numbers) = (String::new(), String::new(), 0..);
    for overlapping in example.split("; ") {
        let mut completions = String::new();
        for operation in overlapping.split(" ‖ ") {
            if numbers.next() == dropped {
                continue;
            }
            let (client, operation) = operation.split_once(' ').unwrap();
            let endings = [(" fails", "fail"), (" times out", "info"), (" slowly", "ok"), ("", "ok")];
            let (ending, outcome) = endings.into_iter().find(|(ending, _)| operation.ends_with(ending)).unwrap();
            let operation = operation.strip_suffix(ending).unwrap();
            let operation = if operation.starts_with('[') { format!("txn [{operation}]") } else { operation.into() };
            let (call, result) = operation.split_once(" → ").map_or((&*operation, None), |(call, it)| (call, Some(it)));
            let (f, argument) = call.split_once(' ').unwrap_or((call, "nil"));
            let process = client.as_bytes()[0] - b'A';
            let event = |kind, value| format!("{{:process {process} :type :{kind} :f :{f} :value {value}}}\n");
            text += &event("invoke", argument);
            let later = if ending == " slowly" { &mut at_the_end } else { &mut completions };
            *later += &event(outcome, result.unwrap_or(argument));
        }
        text += &completions;
    }
    text + &at_the_end
}

fn anomalies(events: &str, checked_as: &str, registry: &Registry) -> Vec<Anomaly> {
    if events.is_empty() {
        return Vec::new();
    }
    let (model, level) = checked_as.split_once(", ").unwrap();
    let options = Options { model: Some(model.into()), levels: vec![level.parse().unwrap()], ..Options::default() };
    let budget = Budget::default();
    let (history, _) = histsweep::format::read(&mut events.as_bytes(), "history.edn", None, &budget).unwrap();
    let analysis = analyse(&history, &options, registry, &budget);
    analysis.results[0].outcome.conclusion.findings().iter().map(|finding| finding.anomaly).collect()
}

#[test]
fn every_anomaly_has_its_meaning_and_a_smallest_history() {
    let (registry, mut needless) = (Registry::default(), Vec::new());
    // A script names its anomalies itself.
    for anomaly in Anomaly::ALL.iter().filter(|&&anomaly| anomaly != Anomaly::BrokenRule) {
        let meaning = anomaly_meaning(anomaly.name()).unwrap_or_else(|| panic!("{anomaly} has no meaning"));
        let cells = row(anomaly.name()).unwrap_or_else(|| panic!("{anomaly} is not in the glossary"));
        let [_, told @ .., checked_as, example] = cells.as_slice() else { panic!("{cells:?}") };
        assert!(told.iter().all(|told| *told == meaning), "{anomaly}");

        let shown = anomalies(&events(example, None), checked_as, &registry);
        assert!(shown.contains(anomaly), "{anomaly}: {shown:?}");
        for dropped in 0..example.split([';', '‖']).count() {
            let left = anomalies(&events(example, Some(dropped)), checked_as, &registry);
            let has_another = left.iter().any(|other| !shown.contains(other));
            if left.contains(anomaly) && !has_another {
                needless.push(format!("operation {dropped} of {anomaly}"));
            }
        }
    }
    assert!(needless.is_empty(), "{needless:?}");
}

#[test]
fn every_level_has_its_meaning() {
    for &level in Level::ALL {
        let meaning = level_meaning(level).unwrap_or_else(|| panic!("{level} has no meaning"));
        match row(level.name()) {
            Some(cells) => assert_eq!(cells[1], meaning),
            None => assert!(level.name().starts_with("strong-") || level == Level::StrictSerializable, "{level}"),
        }
    }
}
