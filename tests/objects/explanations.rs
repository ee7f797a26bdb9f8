//! Every sentence of an explanation is true of the source.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::explain::{self, Case as Shown, Scene};
use histsweep::internals::check::format::{self, Style};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::reduce::{self, Reduction};
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::{Op, Status, StepKind};
use histsweep::internals::kernel::value::Syntax;
use histsweep::{History, Level, Value, Verdict};
use rayon::prelude::*;

use crate::oracle::{Case, MODELS, Size};
use crate::{analyse, analyse_with, cases, edn, read, registry};

/// A violation with all that is said of it.
struct Told {
    history: History,
    level: Level,
    reduction: Reduction,
    /// Each operation of the counterexample as it is shown, by the line of its call.
    shown: Vec<(u32, String)>,
    text: String,
}

/// Some generated histories are hard to decide at `sequential`, and those are passed over.
fn small_budget() -> Budget {
    Budget::start(Limits { max_states: Some(20_000), ..Limits::default() })
}

/// `None` unless `source` is a violation.
fn tell(source: &str, level: Option<Level>) -> Option<Told> {
    let mut history = read(source);
    let options = Options { levels: Vec::from_iter(level), ..Options::default() };
    let result = analyse_with(&mut history, &options, &small_budget()).results.remove(0);
    let (level, finding) = result.level.zip(result.outcome.conclusion.findings().first())?;
    let mut reduction = reduce::reduce(&history, level, finding, registry(), &small_budget()).unwrap();
    explain::retell(&history, finding, &mut reduction, registry(), &small_budget());
    let scene =
        Scene::of(Shown { source: "", sha256: "", history: &history, result: &result, reduction: Some(&reduction) });
    let shown = scene.cited_operations().into_iter().map(|op| (op.call_line, op.operation)).collect();
    let text = scene.text(1000, 100).split_whitespace().collect::<Vec<_>>().join(" ");
    Some(Told { history, level, reduction, shown, text })
}

/// Whether `quoted` is `actual`, where each `…` stands for something that is left out.
fn quotes(quoted: &str, actual: &str) -> bool {
    let Some((start, rest)) = quoted.split_once('…') else { return quoted == actual };
    let Some(after) = actual.strip_prefix(start.trim_end()) else { return false };
    (1..=after.len()).any(|skipped| after.get(skipped..).is_some_and(|left| quotes(rest.trim_start(), left)))
}

impl Told {
    fn on_line(&self, line: u32) -> &Op {
        self.history.ops.iter().find(|op| op.line() == line).unwrap_or_else(|| panic!("line {line}: {}", self.text))
    }

    /// Whether `quoted` spells `op`, with or without a result that only acknowledges it.
    fn spells(&self, quoted: &str, op: &Op) -> bool {
        let values = &self.history.values;
        if op.input == Value::ABSENT {
            let steps = self.history.steps_of(op).iter();
            let steps: Vec<_> = steps
                .map(|step| match step.kind {
                    StepKind::Delete | StepKind::Exists => format!("[{} {}]", step.kind, values.edn(step.key)),
                    kind => format!("[{kind} {} {}]", values.edn(step.key), values.edn(step.value)),
                })
                .collect();
            return quotes(quoted, &steps.join(" "));
        }
        let (call, result) = quoted.split_once(" → ").map_or((quoted, None), |(call, result)| (call, Some(result)));
        let (function, argument) =
            call.split_once(' ').map_or((call, None), |(function, argument)| (function, Some(argument)));
        function == values.label(op.f)
            && argument.is_none_or(|argument| quotes(argument, &values.edn(op.input).to_string()))
            && match result {
                Some(result) => op.is_ok() && quotes(result, &values.edn(op.output).to_string()),
                None => !op.is_ok() || [op.input, Value::NIL, Value::OK].contains(&op.output),
            }
    }

    /// Asserts that the table and the explanation quote only what the source's lines hold.
    fn assert_quotes_the_source(&self) {
        let values = &self.history.values;
        for (line, shown) in &self.shown {
            let op = self.history.ops.iter().find(|op| op.call_line == *line).unwrap();
            let shown = shown.strip_prefix("key ").map_or(&**shown, |rest| rest.split_once(": ").unwrap().1);
            let bare = shown.trim_end_matches(" (pending)").trim_end_matches(" (failed)");
            assert!(self.spells(bare, op) && (bare == shown) == op.is_ok(), "{shown}: {}", self.text);
        }
        let explanation = &self.reduction.finding.explanation;
        for (at, opening) in explanation.match_indices(" (line ") {
            let (line, after) = explanation[at + opening.len()..].split_once(')').unwrap();
            let (before, op) = (&explanation[..at], self.on_line(line.parse().unwrap()));
            let owner = format!("rocess {}", values.edn(op.process));
            if !before.ends_with(&owner) {
                let cited =
                    before.rsplit_once(&format!("{owner}'s ")).unwrap_or_else(|| panic!("{owner}: {}", self.text)).1;
                let bare = cited.trim_start_matches("pending ").trim_start_matches("failed ");
                let is_true = bare == values.label(op.f) || self.spells(bare, op);
                assert!(is_true && (bare == cited) == op.is_ok(), "{cited}: {}", self.text);
            } else if let Some(read) = after.strip_prefix(" read ") {
                let seen = |value| {
                    let actual = values.edn(value).to_string();
                    (1..=read.len()).any(|end| read.get(..end).is_some_and(|quoted| quotes(quoted, &actual)))
                };
                let mut reads = self.history.steps_of(op).iter().filter(|step| step.kind == StepKind::Read);
                assert!(reads.any(|step| seen(step.value)), "line {line}: {}", self.text);
            }
        }
    }

    /// etcd's requests are too long to quote, so its explanations name them, in the order of their revisions.
    fn assert_cites_requests_by_their_clients(&self) {
        let finding = &self.reduction.finding;
        let culprit = self.reduction.counterexample.op(*finding.ops.last().unwrap());
        assert!(finding.explanation.contains(&format!("(line {})", culprit.line())), "{}", self.text);
        for (at, opening) in finding.explanation.match_indices(" (line ") {
            let line = finding.explanation[at + opening.len()..].split_once(')').unwrap().0;
            let client = self.history.values.label(self.on_line(line.parse().unwrap()).process);
            assert!(finding.explanation[..at].ends_with(&client), "{}", self.text);
        }
    }

    /// Asserts that what is said to be legal is, and that no write is denied that could have happened.
    ///
    /// It replays the source's own operations on a register of its own, and returns how many such claims there were.
    fn assert_claims_about_a_register(&self) -> usize {
        let explanation = &self.reduction.finding.explanation;
        let lines = explanation.split("(line ").skip(1).map(|rest| rest.split_once(')').unwrap().0.parse().unwrap());
        let cited: Vec<&Op> = lines.map(|line| self.on_line(line)).collect();
        let pair = |op: &Op| self.history.values.as_pair(op.input);
        let needs = |op: &Op| if op.f == Value::READ { Some(op.output) } else { pair(op).map(|[old, _]| old) };
        let leaves = |op: &Op| if op.f == Value::READ { op.output } else { pair(op).map_or(op.input, |[_, new]| new) };
        let precedes =
            |a: &Op, b: &Op| a.deadline() < b.call && (self.level == Level::Linearizable || a.process == b.process);
        let &[culprit, witness, ..] = cited.as_slice() else { return 0 };
        let may_be_between = |op: &&Op| {
            op.f != Value::READ && op.status != Status::Failed && !precedes(op, witness) && !precedes(culprit, op)
        };
        let updates: Vec<&Op> = self.history.ops.iter().filter(may_be_between).filter(|op| *op != culprit).collect();

        if explanation.contains("It would be legal if") {
            let is_about_time = explanation.contains("that order puts");
            let (between, obstacle) = cited[2..].split_at(cited.len() - 3 - usize::from(is_about_time));
            let order: Vec<&Op> = between.iter().copied().chain([culprit]).collect();
            let mut value = leaves(witness);
            for (place, op) in order.iter().enumerate() {
                assert!(needs(op).is_none_or(|needed| needed == value), "{}", self.text);
                assert!(order[place..].iter().all(|later| !precedes(later, op)), "{}", self.text);
                value = leaves(op);
            }
            assert!(between.iter().all(|op| updates.contains(op)), "{}", self.text);
            match obstacle {
                [wronged, later] => assert!(precedes(wronged, later), "{}", self.text),
                _ => assert!(obstacle[0].is_ok() && !order.contains(&obstacle[0]), "{}", self.text),
            }
        } else if explanation.contains("could not have succeeded there") {
            let mut reached = vec![leaves(witness)];
            for _ in &updates {
                let is_enabled = |op: &&&Op| needs(op).is_none_or(|needed| reached.contains(&needed));
                let next: Vec<Value> = updates.iter().filter(is_enabled).map(|op| leaves(op)).collect();
                reached.extend(next);
            }
            assert!(!reached.contains(&needs(culprit).unwrap()), "{}", self.text);
        } else if explanation.contains("No write of") {
            assert!(
                updates.iter().all(|op| Some(leaves(op)) != needs(culprit) || needs(op) == needs(culprit)),
                "{}",
                self.text
            );
            return 0;
        } else {
            return 0;
        }
        1
    }

    /// The verdict on the counterexample without the completions from `position` on.
    fn verdict_before(&self, position: u32) -> Verdict {
        let whole = &self.reduction.counterexample;
        let forget = |op: &Op| if op.is_ok() && op.ret >= position { op.reopened() } else { *op };
        analyse(&mut whole.select(whole.ops.iter().map(forget)), Some(self.level)).results[0].verdict()
    }

    /// Asserts that the culprit is the first operation by whose return the counterexample has no legal order.
    fn assert_blames_the_culprit(&self) {
        let finding = &self.reduction.finding;
        if matches!(self.level, Level::Linearizable | Level::Sequential) && !finding.anomaly.is_session_guarantee() {
            let culprit = self.reduction.counterexample.op(*finding.ops.last().unwrap());
            assert_ne!(self.verdict_before(culprit.ret), Verdict::Violation, "{}", self.text);
            assert_eq!(self.verdict_before(culprit.ret + 1), Verdict::Violation, "{}", self.text);
            let first_cited = finding.explanation.split_once("(line ").unwrap().1;
            assert!(first_cited.starts_with(&format!("{})", culprit.line())), "{}", self.text);
        }
    }
}

#[test]
fn every_model_blames_its_culprit_and_quotes_its_source() {
    for &(model, _) in MODELS {
        for (level, count) in [(Level::Linearizable, 200), (Level::Sequential, 60)] {
            let check = |seed| {
                let told = tell(&Case::random(model, Size { operations: 10, processes: 4 }, seed).text(), Some(level))?;
                told.assert_blames_the_culprit();
                told.assert_quotes_the_source();
                Some(())
            };
            let violations = (0..cases(count)).into_par_iter().filter_map(check).count();
            assert!(violations > 0 || level == Level::Sequential, "{model}");
        }
    }
}

#[test]
fn an_order_that_is_called_legal_is_legal() {
    let check = |seed| {
        let level = if seed % 4 == 0 { Level::Sequential } else { Level::Linearizable };
        let source = Case::random("cas-register", Size { operations: 14, processes: 5 }, seed).text();
        Some(tell(&source, Some(level))?.assert_claims_about_a_register())
    };
    let claims: usize = (0..cases(2000)).into_par_iter().filter_map(check).sum();
    assert!(claims >= 5, "{claims}");
}

#[test]
fn every_generated_fault_of_every_workload_is_told_truly() {
    let mut all = Vec::new();
    for workload in registry().workloads() {
        for &level in workload.levels() {
            for (fault, seed) in
                workload.faults(level).into_iter().flat_map(|fault| (0..cases(1)).map(move |seed| (fault, seed)))
            {
                let (model, fault) = (workload.name().to_owned(), Some(fault.to_owned()));
                all.push(Settings { model, level: Some(level), operations: 30, fault, seed, ..Settings::default() });
            }
        }
    }
    let check = |settings: &Settings| {
        let mut source = Vec::new();
        let style = Style { syntax: Syntax::Json, header: true, source_lines: false };
        format::write(&generate(settings).unwrap(), style, &mut source).unwrap();
        let told = tell(str::from_utf8(&source).unwrap(), settings.level)?;
        if settings.model == "etcd" {
            told.assert_cites_requests_by_their_clients();
        } else {
            told.assert_blames_the_culprit();
            told.assert_quotes_the_source();
        }
        Some(())
    };
    assert!(all.par_iter().filter_map(check).count() > all.len() * 3 / 4);
}

#[track_caller]
fn assert_says(events: &str, words: &str) {
    let told = tell(&edn(events), None).expect("it is a violation");
    assert!(told.text.contains(words), "{}", told.text);
}

#[test]
fn of_two_reads_that_disagree_the_later_is_blamed() {
    let events = "0 invoke write 3; 1 invoke write 1; 0 ok write 3; 1 ok write 1; \
                  0 invoke read; 0 ok read 3; 1 invoke read; 1 ok read 1";
    let words = "Process 1's read → 1 (line 8) disagrees with process 0's read → 3 (line 6)";
    assert_says(events, words);
    let unreduced = analyse(&mut read(&edn(events)), None).results.remove(0).outcome.conclusion;
    assert!(unreduced.findings()[0].explanation.starts_with(words));
}

#[test]
fn a_cas_that_succeeded_is_said_to_have_been_bound_to_fail() {
    let events = "0 invoke write 1; 0 ok write 1; 0 invoke write 2; 0 ok write 2; 1 invoke cas [1 3]; 1 ok cas [1 3]";
    assert_says(events, "cas [1 3] (line 6) succeeded, but was bound to fail: it needs the value 1");
}

#[test]
fn a_cas_that_could_not_succeed_is_not_offered_as_a_way_out() {
    let events = "0 invoke write 3; 0 ok write 3; 1 invoke write 1; 1 ok write 1; 2 invoke cas [2 3]; 2 info cas [2 3]; \
                  3 invoke read; 3 ok read 3";
    assert_says(events, "is process 2's pending cas [2 3] (line 5), but it could not have succeeded there");
}

#[test]
fn a_way_out_names_every_update_that_it_needs_and_the_result_that_rules_it_out() {
    let events = "0 invoke write 1; 0 ok write 1; 1 invoke cas [1 2]; 2 invoke cas [2 3]; 0 invoke read; 0 ok read 3; \
                  0 invoke write 1; 0 ok write 1; 3 invoke read; 3 ok read 3";
    assert_says(
        events,
        "It would be legal if process 1's pending cas [1 2] (line 3) and then process 2's pending cas [2 3] (line 4) \
         had come between the two, but that leaves process 0's read → 3 (line 6) unexplained.",
    );
}

#[test]
fn a_way_out_that_breaks_real_time_says_so() {
    let events =
        "1 invoke read; 0 invoke write 2; 0 ok write 2; 2 invoke write 1; 1 ok read 1; 0 invoke read; 0 ok read 2";
    assert_says(events, "but that order puts process 0's write 2 (line 3) after");
    assert_says(events, "after process 2's pending write 1 (line 4), which began only after it had completed");
}

#[test]
fn a_long_read_is_quoted_with_what_is_left_out_marked() {
    let adds: String = (0..60).map(|element| format!("0 invoke add {element}; 0 ok add {element}; ")).collect();
    let seen: Vec<_> =
        (0..60).filter(|element| ![20, 30].contains(element)).map(|element: u32| element.to_string()).collect();
    let events = format!("{adds}1 invoke read; 1 ok read [{}]", seen.join(" "));
    assert_says(&events, "121–122 1 read → [0 1 … 58 59]");
    assert_says(&events, "(line 122) is final and lacks 20");
    assert_says(&events, "It lacks 1 more.");
}

#[test]
fn a_file_of_one_line_is_cited_by_its_events() {
    let events = edn("0 invoke write 1; 0 ok write 1; 0 invoke write 2; 0 ok write 2; 1 invoke read; 1 ok read 1");
    let told = tell(&events.replace('\n', " "), None).unwrap();
    assert!(told.text.contains("read → 1 (event 5) is stale: process 0's write 2 (event 3)"), "{}", told.text);
}

#[test]
fn elements_that_nobody_added_do_not_hide_a_loss() {
    let events = "1 invoke add 50; 1 ok add 50; 1 invoke add 52; 1 ok add 52; 7 invoke read; 7 ok read [nil 52]";
    assert_says(events, "lost-element in 2 of 3 operations");
}
