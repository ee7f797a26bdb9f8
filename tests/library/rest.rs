//! A known bug hides nothing: what is found in the rest of a history, once its findings are set aside.

use std::collections::BTreeSet;

use histsweep::analysis::Options;
use histsweep::budget::Budget;
use histsweep::internals::check::analysis::{Answered, pose};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::reduce::Reduction;
use histsweep::internals::check::workload::generate;
use histsweep::internals::check::{explain, reduce};
use histsweep::internals::kernel::history::{Op, Status, Step, StepKind};
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Registry, Value, Verdict, format};

use crate::serial;

/// What a sweep would say of a violation.
#[derive(Debug)]
struct Row {
    /// The signature of the first finding.
    first: String,
    signatures: BTreeSet<String>,
    is_rest_consistent: bool,
}

impl Row {
    fn is_green(&self, tickets: &BTreeSet<String>) -> bool {
        self.is_rest_consistent && self.signatures.is_subset(tickets)
    }
}

/// `None` unless the history is a violation. Each counterexample must follow from the whole history.
fn row(history: History, level: Level) -> Option<Row> {
    let (registry, budget) = (Registry::default(), Budget::default());
    let options = Options { levels: vec![level], ..Options::default() };
    let Answered { history, analysis } = pose(history, &options, &registry).answer(&registry, &budget);
    let findings = analysis.results[0].outcome.conclusion.findings();
    let mut first = reduce::reduce(&history, level, findings.first()?, &registry, &budget).unwrap();
    explain::retell(&history, &findings[0], &mut first, &registry, &budget);
    let rest = analysis.rest(&history, 0, Some(&first), &registry, &budget).unwrap();

    let mut signatures: Vec<&String> = findings.iter().map(|finding| &finding.signature).collect();
    signatures[0] = &first.finding.signature;
    for further in &rest.further {
        match further.number {
            Some(number) => signatures[number] = &further.finding.signature,
            None => signatures.push(&further.finding.signature),
        }
        if let Some(reduction) = &further.reduction {
            assert_follows(reduction, &history, level, &registry);
        }
    }
    let signatures = signatures.into_iter().cloned().collect();
    Some(Row { first: first.finding.signature, signatures, is_rest_consistent: rest.undecided.is_none() })
}

fn assert_follows(reduction: &Reduction, whole: &History, level: Level, registry: &Registry) {
    let derived = verify::derive(whole, level, &reduction.derivation, registry.catalogue()).unwrap();
    assert_eq!(jsonl(&derived), jsonl(&reduction.counterexample));
    if let Some(proof) = &reduction.finding.proof {
        let read_back = read(&jsonl(&derived));
        assert_eq!(verify::check(&read_back, level, proof, registry.catalogue()), Ok(Verdict::Violation));
    }
}

fn jsonl(history: &History) -> String {
    let mut text = Vec::new();
    format::write_jsonl(history, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn read(text: &str) -> History {
    format::read(&mut text.as_bytes(), "", None, &Budget::default()).unwrap().0
}

/// Each model and level that `gen` has faults for, with those faults, for each seed.
fn generated() -> Vec<(Settings, Vec<&'static str>)> {
    let seeds: u64 = std::env::var("HISTSWEEP_CASES").map_or(1, |cases| cases.parse::<u64>().unwrap().div_ceil(1000));
    let mut all = Vec::new();
    for workload in Registry::default().workloads() {
        for &level in workload.levels().iter().filter(|&&level| !workload.faults(level).is_empty()) {
            for _ in 0..seeds {
                let (model, seed) = (workload.name().to_owned(), all.len() as u64);
                let settings =
                    Settings { model, level: Some(level), operations: 24, clients: 3, seed, ..Settings::default() };
                all.push((Settings { fault_at: 0.9, ..settings }, workload.faults(level)));
            }
        }
    }
    all
}

fn planted(settings: &Settings, faults: &[&str]) -> History {
    generate(&Settings { fault: Some(faults.join(",")), ..settings.clone() }).unwrap()
}

/// Two different faults that the seed picks, or the only one twice.
fn pick<'a>(faults: &[&'a str], seed: u64) -> [&'a str; 2] {
    let mut faults = faults.to_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut faults);
    [faults[0], faults[1 % faults.len()]]
}

/// The anomaly of a signature. One fault can show in several functions, such as a deque's two ways to pop.
fn anomaly(signature: &str) -> &str {
    signature.split(':').next().unwrap()
}

/// Says so if the tickets of either history alone cover `both`, though the other has an anomaly of another kind.
fn hidden_in(both: History, alone: [History; 2], level: Level) -> Option<String> {
    let [first, second] = alone.map(|history| row(history, level).expect("each fault is a violation"));
    // Two scripts of `gen` can clash, and then the history has no verdict. That is not green either.
    let both = row(both, level)?;
    let hides = |known: &Row, other: &Row| {
        known.signatures.iter().all(|it| anomaly(it) != anomaly(&other.first)) && both.is_green(&known.signatures)
    };
    (hides(&first, &second) || hides(&second, &first)).then(|| format!("{first:?} and {second:?} give {both:?}"))
}

fn assert_none(failures: &[String]) {
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

fn describe(settings: &Settings, faults: &[&str]) -> String {
    let Settings { model, level, keys, seed, .. } = settings;
    format!("{model} at {} with {faults:?}, keys {keys:?}, seed {seed}", level.unwrap())
}

#[test]
fn a_ticket_for_either_of_two_planted_faults_leaves_the_row_red() {
    let mut failures = Vec::new();
    for (settings, faults) in generated().into_iter().filter(|(_, faults)| faults.len() > 1) {
        let pair = pick(&faults, settings.seed);
        for keys in [None, Some(2)] {
            let settings = Settings { keys, ..settings.clone() };
            let alone = pair.map(|fault| planted(&settings, &[fault]));
            let hidden = hidden_in(planted(&settings, &pair), alone, settings.level.unwrap());
            failures.extend(hidden.map(|hidden| format!("{}: {hidden}", describe(&settings, &pair))));
        }
    }
    assert_none(&failures);
}

/// The history with a text in place of the result of an ok operation, the `nth` from its end, or of its last read.
fn with_garbage(mut history: History, nth: usize) -> History {
    let garbage = history.values.text("garbage");
    let Some(op) = history.ops.iter_mut().rev().filter(|op| op.is_ok()).nth(nth) else { return history };
    let steps = &mut history.steps[op.first_step as usize..][..op.step_count as usize];
    match steps.iter_mut().rfind(|step| step.kind == StepKind::Read) {
        Some(read) if history.header.model.as_deref() == Some("list-append") => {
            read.value = history.values.list(&[garbage])
        }
        Some(read) => read.value = garbage,
        None if op.output != Value::ABSENT => op.output = garbage,
        None => {}
    }
    history
}

/// Most models have one fault at most levels, so here the second is a result that makes no sense.
#[test]
fn a_planted_fault_and_a_garbled_result_do_not_hide_each_other() {
    let (mut failures, registry) = (Vec::new(), Registry::default());
    for (settings, faults) in generated() {
        let level = settings.level.unwrap();
        let [fault, _] = pick(&faults, settings.seed);
        for keys in [None, Some(2)] {
            let settings = Settings { keys, fault_at: 0.3, ..settings.clone() };
            let split = |history| pose(history, &Options::default(), &registry).history;
            let (faulty, clean) = (split(planted(&settings, &[fault])), split(generate(&settings).unwrap()));
            let is_garbled = |history: History| {
                let analysis =
                    histsweep::analysis::analyse(&history, &Options::default(), &registry, &Budget::default());
                let mut findings = analysis.results[0].outcome.conclusion.findings().iter();
                findings.any(|finding| finding.explanation.contains("garbage"))
            };
            // The simulation goes another way after the fault, so the two may have to be garbled in different places.
            let Some(alone) = (0..8).map(|nth| with_garbage(clean.clone(), nth)).find(|it| is_garbled(it.clone()))
            else {
                continue;
            };
            let changed = alone.ops.iter().zip(&clean.ops).find(|(garbled, op)| garbled != op);
            let function = changed.map(|(op, _)| alone.values.label(op.f));
            let ok_ops = faulty.ops.iter().rev().filter(|op| op.is_ok()).take(8);
            let is_alike = |op: &Op| match &function {
                Some(function) => faulty.values.label(op.f) == *function,
                None => faulty.steps_of(op).iter().any(|step| step.kind == StepKind::Read && !step.value.is_nil()),
            };
            let Some(nth) = ok_ops.clone().position(is_alike).filter(|_| level != Level::Eventual) else { continue };
            let hidden = hidden_in(with_garbage(faulty.clone(), nth), [faulty, alone], level);
            failures.extend(hidden.map(|hidden| format!("{}: {hidden}", describe(&settings, &[fault]))));
        }
    }
    assert_none(&failures);
}

/// `gen` gives each fault among transactions two keys of its own. This moves the second fault to the keys of the first.
fn on_the_same_keys(first: &History, second: &History) -> History {
    let mut both = first.clone();
    let position = first.ops.iter().map(|op| op.ret + 1).max().unwrap();
    // What the first fault left in a key: its longest list that was read, and then its other committed appends.
    let left_in = |key: Value| {
        let steps = first.ops.iter().filter(|op| op.status == Status::Ok).flat_map(|op| first.steps_of(op));
        let (reads, appends): (Vec<&Step>, Vec<&Step>) =
            steps.filter(|step| step.key == key).partition(|step| step.kind == StepKind::Read);
        let lists = reads.iter().filter_map(|read| first.values.as_items(read.value));
        let mut left = Vec::new();
        for &element in
            lists.max_by_key(|list| list.len()).unwrap_or_default().iter().chain(appends.iter().map(|it| &it.value))
        {
            if !left.contains(&element) && appends.iter().any(|append| append.value == element) {
                left.push(element);
            }
        }
        left
    };
    let shifted = |number: Value| Value::small(number.as_small().unwrap() + 100).unwrap();
    for op in &second.ops {
        let mut steps = second.steps_of(op).to_vec();
        for step in &mut steps {
            step.value = match step.kind {
                StepKind::Read if op.is_ok() => {
                    let own = second.values.as_items(step.value).unwrap_or_default().iter().copied().map(shifted);
                    both.values.list(&left_in(step.key).into_iter().chain(own).collect::<Vec<_>>())
                }
                StepKind::Read => Value::NIL,
                _ => shifted(step.value),
            };
        }
        let [call, ret, call_line, ret_line] = [op.call, op.ret, op.call_line, op.ret_line].map(|at| at + position);
        both.push(Op { process: shifted(op.process), call, ret, call_line, ret_line, ..*op }, steps);
    }
    both
}

#[test]
fn two_faults_on_the_same_lists_do_not_hide_each_other() {
    let mut failures = Vec::new();
    for (settings, faults) in generated().into_iter().filter(|(settings, _)| settings.model == "list-append") {
        let (level, settings) = (settings.level.unwrap(), Settings { operations: 0, ..settings });
        // There a read is set aside with all other reads of its list.
        if level.name().contains("uncommitted") {
            continue;
        }
        let pair = pick(&faults, settings.seed);
        let alone = pair.map(|fault| planted(&settings, &[fault]));
        let hidden = hidden_in(on_the_same_keys(&alone[0], &alone[1]), alone, level);
        failures.extend(hidden.map(|hidden| format!("{}: {hidden}", describe(&settings, &pair))));
    }
    assert_none(&failures);
}

#[test]
fn a_ticketed_fault_leaves_the_row_green_however_often_it_fires() {
    let mut failures = Vec::new();
    for (settings, faults) in generated() {
        let level = settings.level.unwrap();
        let [fault, _] = pick(&faults, settings.seed);
        // A fault's signature can depend on what goes on around it, so the tickets are those of a few nights.
        let night =
            |seed| row(planted(&Settings { seed, fault_at: 0.5, ..settings.clone() }, &[fault]), level).unwrap();
        let mut tickets: BTreeSet<String> = (0..6).flat_map(|seed| night(seed).signatures).collect();
        // Only among distinct values can the engine tell which guarantee of a session a stale read broke.
        let plainer: Vec<String> = tickets.iter().map(|it| it.replace("read-your-writes", "stale-read")).collect();
        // A deque's element that is lost is missed at either end.
        let other_end: Vec<String> = tickets.iter().map(|it| it.replace("pop-front", "pop-back")).collect();
        tickets.extend(plainer.into_iter().chain(other_end));
        // Long enough for windows, except where the searches are slow.
        let operations = if matches!(level, Level::Sequential | Level::Causal) { 60 } else { 150 };
        let settings = Settings { operations, fault_repeats: 8, ..settings };
        // A few scripts of `gen` undo themselves when they are repeated.
        let Some(repeated) = row(planted(&settings, &[fault]), level) else { continue };
        if !repeated.is_green(&tickets) {
            failures.push(format!("{}: {tickets:?} do not cover {repeated:?}", describe(&settings, &[fault])));
        }
    }
    assert_none(&failures);
}

fn anomalies_of(model: &str, operations: &str) -> Vec<String> {
    let mut history = read(&serial(operations));
    history.header.model = Some(model.into());
    let row = row(history, Level::Linearizable).unwrap();
    assert!(row.is_rest_consistent, "{row:?}");
    row.signatures.iter().map(|signature| anomaly(signature).to_owned()).collect()
}

#[test]
fn an_update_that_is_set_aside_excuses_no_later_violation() {
    let duplicate = "enqueue 1; dequeue nil -> 1; dequeue nil -> 1";
    let loss = "enqueue 3; dequeue nil -> nil";
    assert_eq!(anomalies_of("queue", &format!("{duplicate}; {loss}")), ["duplicate", "lost-element"]);

    let both_hold = "acquire; acquire; release; release";
    assert_eq!(anomalies_of("mutex", both_hold), ["double-acquire"]);
    let one_is_evicted = "acquire; acquire; release; acquire; release";
    assert_eq!(anomalies_of("mutex", one_is_evicted), ["double-acquire"]);
    assert_eq!(anomalies_of("mutex", &format!("{one_is_evicted}; release")), ["double-acquire", "unheld-release"]);
}

#[test]
fn a_lost_element_is_not_found_again_in_each_that_passes_it() {
    let later: String = (2..40).map(|n| format!("; enqueue {n}; dequeue nil -> {n}")).collect();
    assert_eq!(anomalies_of("queue", &format!("enqueue 1; dequeue nil -> nil{later}")), ["lost-element"]);
    assert_eq!(anomalies_of("queue", &format!("enqueue 1{later}; dequeue nil -> nil")).len(), 1);
}
