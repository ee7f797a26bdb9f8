//! Each strategy by itself against brute force. In the portfolio an earlier strategy hides the faults of a later one.

use std::collections::HashMap;

use histsweep::internals::check::analysis::selected_outcome;
use histsweep::internals::check::engine::schedule::Selection;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::{Conclusion, Outcome};
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::verify;
use histsweep::{Call, Effect, History, Level, Model, Registry, Unfit, Value, Values, Verdict};
use rayon::prelude::*;
use serde_json::Value as Json;

use crate::oracle::{self, Case, End, MODELS, Size};
use crate::{analyse, cases, edn, read, registry};

const SIZE: Size = Size { operations: 13, processes: 5 };
const CONTAINERS: &[&str] = &["queue", "stack", "deque", "priority-queue", "unordered-queue"];
const COUNTERS: &[&str] = &["counter", "pn-counter"];

/// What a strategy promises for the models that it is tested on.
#[derive(Clone, Copy, PartialEq)]
enum Decides {
    Everything,
    /// Some passes and some violations.
    Some,
    SomeViolations,
    SomePasses,
}

/// The outcome of `strategy` alone. Its witness, if it has one, must satisfy the proof checker.
fn alone(strategy: &'static str, history: &History, level: Level, registry: &Registry, states: u64) -> Outcome {
    let workload = registry.workloads().find(|it| Some(it.name()) == history.header.model.as_deref()).unwrap();
    let budget = Budget::start(Limits { max_states: Some(states), ..Limits::default() });
    let outcome = selected_outcome(workload, history, level, Selection::Only(strategy), &budget).unwrap();
    if let Conclusion::Consistent(proof) = &outcome.conclusion {
        let checked = verify::check(history, level, proof.as_ref().unwrap(), registry.catalogue());
        assert_eq!(checked, Ok(Verdict::Consistent), "{strategy}\n{}", crate::text(history));
    }
    outcome
}

fn verdict_of(holds: bool) -> Verdict {
    if holds { Verdict::Consistent } else { Verdict::Violation }
}

/// Compares about `count` histories, shared among `models`.
fn compare(strategy: &'static str, level: Level, models: &[&'static str], promise: Decides, count: u64) {
    // A search that cannot refute goes on until its states run out.
    let states = if promise == Decides::SomePasses { 5000 } else { 10_000_000 };
    let decide = |seed: u64| {
        let case = Case::random(models[seed as usize % models.len()], SIZE, seed);
        let outcome = alone(strategy, &read(&case.text()), level, registry(), states);
        let context = format!("{strategy} at {level}, seed {seed}\n{}", case.text());
        let Some(decider) = outcome.decider() else {
            assert!(promise != Decides::Everything, "{:?}: {context}", outcome.conclusion);
            return None;
        };
        let holds = match level {
            Level::Linearizable => case.is_linearizable(),
            Level::Sequential => case.is_sequential(),
            _ => case.is_causal(),
        };
        assert_eq!(outcome.conclusion.verdict(), verdict_of(holds), "{context}");
        assert!([strategy, "impossible-result"].contains(&decider), "{decider}: {context}");
        (decider == strategy).then_some(holds)
    };
    let verdicts: Vec<bool> = (0..cases(count)).into_par_iter().filter_map(decide).collect();
    assert_eq!(verdicts.contains(&true), promise != Decides::SomeViolations, "{strategy} at {level}");
    assert_eq!(verdicts.contains(&false), promise != Decides::SomePasses, "{strategy} at {level}");
}

fn all_models() -> Vec<&'static str> {
    MODELS.iter().map(|model| model.0).collect()
}

#[test]
fn each_general_search_alone_decides_linearizability() {
    for strategy in ["depth-first", "depth-first-by-call", "frontier"] {
        compare(strategy, Level::Linearizable, &all_models(), Decides::Everything, 3000);
    }
}

#[test]
fn each_shortcut_to_linearizability_alone_agrees_with_brute_force() {
    let distinct = [&["register", "cas-register", "kv", "g-set"], CONTAINERS].concat();
    let table: [(&str, &[&str], Decides); 9] = [
        ("distinct-values", &distinct, Decides::Some),
        ("transactions", &["multi-register"], Decides::Some),
        ("element-counts", CONTAINERS, Decides::SomeViolations),
        ("precedence", CONTAINERS, Decides::Some),
        ("queue-elements", &["queue"], Decides::Everything),
        ("stack-sets", &["stack"], Decides::Everything),
        ("copy-counts", CONTAINERS, Decides::SomeViolations),
        ("counter-bounds", COUNTERS, Decides::SomeViolations),
        ("counter-sums", &["counter"], Decides::Everything),
    ];
    for (strategy, models, promise) in table {
        compare(strategy, Level::Linearizable, models, promise, 800);
    }
}

#[test]
fn each_strategy_for_the_weaker_levels_alone_agrees_with_brute_force() {
    let table: [(&str, &[&str], Decides); 10] = [
        ("causal", &["register"], Decides::SomeViolations),
        ("counter-bounds", COUNTERS, Decides::SomeViolations),
        ("element-counts", CONTAINERS, Decides::SomeViolations),
        ("distinct-values", &["g-set"], Decides::Some),
        ("transactions", &["register", "cas-register", "multi-register", "kv"], Decides::Some),
        ("ranked-writes", &["max-register", "min-register", "lww-register"], Decides::Some),
        ("precedence", CONTAINERS, Decides::Some),
        ("each-object", &all_models(), Decides::SomeViolations),
        ("depth-first", &all_models(), Decides::Everything),
        ("least-lag", &all_models(), Decides::SomePasses),
    ];
    for (strategy, models, promise) in table {
        compare(strategy, Level::Sequential, models, promise, 400);
    }
    compare("causal", Level::Causal, &["register"], Decides::Everything, 200);
    compare("sequential-order", Level::Causal, &["register"], Decides::SomePasses, 200);
}

/// The oracle's own definition of a model, with no hints.
struct Unhinted {
    case: Case,
}

impl Unhinted {
    fn spelling(f: &str, input: Json, output: Option<Json>) -> String {
        format!("{f} {input} {output:?}")
    }
}

impl Model for Unhinted {
    type State = oracle::State;
    /// The index of the first operation of the case that is spelled the same.
    type Op = usize;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<oracle::State, String> {
        Ok(self.case.initial.clone())
    }

    fn parse(&self, call: &Call) -> Result<usize, Unfit> {
        let spelled = Unhinted::spelling(call.name(), call.input_as()?, call.output_as()?);
        let is_same = |op: &oracle::Op| {
            let output = (op.end == End::Ok).then(|| op.result.clone());
            op.end != End::Fail && spelled == Unhinted::spelling(op.f, oracle::input(self.case.model, op), output)
        };
        self.case.ops.iter().position(is_same).ok_or(Unfit::Function)
    }

    fn step(&self, state: oracle::State, &op: &usize) -> impl IntoIterator<Item = oracle::State> {
        let op = &self.case.ops[op];
        let outcomes = oracle::outcomes(self.case.model, &state, op).into_iter();
        outcomes.filter(|(result, _)| op.end == End::Info || *result == op.result).map(|(_, next)| next)
    }
}

#[test]
fn the_general_searches_need_no_hints() {
    let models = ["cas-register", "map", "set", "max-register", "unordered-queue", "stack", "flag", "semaphore"];
    (0..cases(1200)).into_par_iter().for_each(|seed| {
        let case = Case::random(models[seed as usize % models.len()], SIZE, seed);
        let (mut history, expected) = (read(&case.text()), verdict_of(case.is_linearizable()));
        history.header.model = Some("unhinted".into());
        let mut registry = registry().clone();
        registry.register("unhinted", "", Unhinted { case });
        for strategy in ["depth-first", "depth-first-by-call", "frontier"] {
            let outcome = alone(strategy, &history, Level::Linearizable, &registry, u64::MAX);
            assert_eq!(outcome.conclusion.verdict(), expected, "{strategy}, seed {seed}\n{}", crate::text(&history));
        }
    });
}

/// A register with no hints, whose states carry so many bytes of ballast.
struct HeavyRegister(usize);

#[derive(PartialEq, Eq, Hash)]
enum RegisterOp {
    Read(Option<Value>),
    Write(Value),
}

impl Model for HeavyRegister {
    type State = (Value, Vec<u8>);
    type Op = RegisterOp;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<Self::State, String> {
        Ok((Value::NIL, vec![0; self.0]))
    }

    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        Ok(if call.name() == "read" { RegisterOp::Read(call.output) } else { RegisterOp::Write(call.input) })
    }

    fn step(&self, (value, ballast): Self::State, op: &RegisterOp) -> impl IntoIterator<Item = Self::State> {
        match *op {
            RegisterOp::Read(seen) => seen.is_none_or(|seen| seen == value).then_some((value, ballast)),
            RegisterOp::Write(new) => Some((new, ballast)),
        }
    }
}

fn as_heavy_register(mut history: History, ballast: usize) -> (History, Registry) {
    let mut registry = Registry::default();
    registry.register("heavy", "", HeavyRegister(ballast));
    history.header.model = Some("heavy".into());
    (history, registry)
}

fn settings(model: &str, operations: u32) -> Settings {
    Settings { model: model.into(), operations, clients: 4, values: Some(0), ..Settings::default() }
}

#[test]
fn the_plain_search_forgets_old_states_and_still_decides() {
    // All the states together would take several times the budget.
    let limits = Limits { max_memory: 48 << 20, ..Limits::default() };
    for fault in [None, Some("stale-read".to_owned())] {
        let expected = verdict_of(fault.is_none());
        let history = generate(&Settings { fault, ..settings("register", 8000) }).unwrap();
        let (history, registry) = as_heavy_register(history, 4000);
        let workload = registry.workloads().find(|it| it.name() == "heavy").unwrap();
        let only = Selection::Only("depth-first");
        let outcome = selected_outcome(workload, &history, Level::Linearizable, only, &Budget::start(limits));
        assert_eq!(outcome.unwrap().conclusion.verdict(), expected);
    }
}

#[test]
fn the_plain_search_finds_a_witness_behind_what_it_has_forgotten() {
    // Only the last read tells which of the first two writes came second.
    let start = "0 invoke write 1; 1 invoke write 2; 0 ok write 1; 1 ok write 2;";
    let middle = "2 invoke tick; 2 ok tick;".repeat(3000);
    let mut history = read(&edn(&format!("{start} {middle} 0 invoke read; 0 ok read 1")));
    history.header.model = Some("ticking".into());

    /// A register with a clock, so that no state comes twice.
    struct Ticking;
    impl Model for Ticking {
        type State = (Value, Vec<u32>);
        type Op = Option<RegisterOp>;

        fn initial(&self, _: Option<Value>, _: &Values) -> Result<Self::State, String> {
            Ok((Value::NIL, vec![0; 500]))
        }

        fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
            if call.name() == "tick" { Ok(None) } else { HeavyRegister(0).parse(call).map(Some) }
        }

        fn step(&self, (value, mut clock): Self::State, op: &Self::Op) -> impl IntoIterator<Item = Self::State> {
            clock[0] += 1;
            match *op {
                Some(RegisterOp::Read(seen)) => (seen == Some(value)).then_some((value, clock)),
                Some(RegisterOp::Write(new)) => Some((new, clock)),
                None => Some((value, clock)),
            }
        }
    }
    let mut registry = Registry::default();
    registry.register("ticking", "", Ticking);
    let outcome = alone("depth-first", &history, Level::Linearizable, &registry, u64::MAX);
    assert_eq!(outcome.conclusion.verdict(), Verdict::Consistent);
}

#[test]
fn results_that_list_arguments_guide_the_plain_search() {
    struct List;
    impl Model for List {
        type State = Vec<i64>;
        /// What a read returned, or else what to put at the front.
        type Op = Result<Vec<i64>, i64>;

        fn initial(&self, _: Option<Value>, _: &Values) -> Result<Vec<i64>, String> {
            Ok(Vec::new())
        }

        fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
            Ok(if call.name() == "read" { Ok(call.output_as()?.unwrap()) } else { Err(call.input_as()?) })
        }

        fn step(&self, list: Vec<i64>, op: &Self::Op) -> impl IntoIterator<Item = Vec<i64>> {
            match op {
                Ok(seen) => (*seen == list).then_some(list),
                Err(new) => Some([&[*new], &list[..]].concat()),
            }
        }
    }
    // Each round has twelve concurrent adds, and so 479 million orders.
    let (mut events, mut list, mut rng) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for round in 0..5 {
        let mut added: Vec<i64> = (12 * round..12 * round + 12).collect();
        for kind in ["invoke", "ok"] {
            events.extend(added.iter().map(|value| format!("{} {kind} add {value}", value % 12)));
        }
        rng.shuffle(&mut added);
        list.splice(..0, added);
        events.push(format!("0 invoke read; 0 ok read {list:?}"));
    }
    let mut history = read(&edn(&events.join(";")));
    history.header.model = Some("list".into());
    let mut registry = Registry::default();
    registry.register("list", "", List);
    let outcome = alone("depth-first", &history, Level::Linearizable, &registry, 10_000);
    assert_eq!(outcome.conclusion.verdict(), Verdict::Consistent);
}

/// The bound is in search states, which are the same on every machine.
#[test]
fn work_under_partitions_grows_with_the_length() {
    const STATES_PER_OPERATION: u64 = 100;
    const OPERATIONS: u32 = 10_000;
    let states = STATES_PER_OPERATION * u64::from(OPERATIONS);
    let partitioned = |model: &str, fault: Option<&str>| {
        let fault = fault.map(str::to_owned);
        generate(&Settings { partitions: true, fault, clients: 6, ..settings(model, OPERATIONS) }).unwrap()
    };
    for (model, fault) in [("max-register", None), ("lww-register", None), ("lww-register", Some("stale-read"))] {
        let outcome = alone("frontier", &partitioned(model, fault), Level::Linearizable, registry(), states);
        assert_eq!(outcome.conclusion.verdict(), verdict_of(fault.is_none()), "{model}");
    }
    let (history, registry) = as_heavy_register(partitioned("register", None), 0);
    let outcome = alone("depth-first", &history, Level::Linearizable, &registry, states);
    assert_eq!(outcome.conclusion.verdict(), Verdict::Consistent);
}

/// A register that declares its writes, and not its reads.
struct DeclaredWrites;

impl Model for DeclaredWrites {
    type State = (Value, Vec<u8>);
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String> {
        HeavyRegister(0).initial(given, values)
    }

    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        HeavyRegister(0).parse(call)
    }

    fn step(&self, state: Self::State, op: &RegisterOp) -> impl IntoIterator<Item = Self::State> {
        HeavyRegister(0).step(state, op)
    }

    fn effect(&self, op: &RegisterOp) -> Effect<Self::State> {
        if let RegisterOp::Write(new) = *op { Effect::Overwrites((new, Vec::new())) } else { Effect::Other }
    }
}

/// This strategy starts from where the plain search is stuck, so it cannot run alone.
#[test]
fn a_window_refutes_what_pending_writes_make_too_wide_for_the_plain_search() {
    let mut registry = Registry::default();
    registry.register("declared", "", DeclaredWrites);
    let workload = registry.workloads().find(|it| it.name() == "declared").unwrap();
    for (seed, fault) in (0..4).zip([None, Some("stale-read".to_owned())].into_iter().cycle()) {
        let expected = if fault.is_some() { "window" } else { "depth-first" };
        let history = generate(&Settings { partitions: true, fault, seed, ..settings("register", 1500) }).unwrap();
        let outcome = selected_outcome(workload, &history, Level::Linearizable, Selection::All, &Budget::default());
        assert_eq!(outcome.unwrap().decider(), Some(expected));
    }
}

/// The oracle lacks these models, so the plain search stands in for it. Other tests compare that with their own oracles.
#[test]
fn counting_versions_and_holders_refutes_only_what_the_plain_search_does() {
    let table = [
        ("version-clash", "versioned-register"),
        ("holder-counts", "owned-lock"),
        ("holder-counts", "reentrant-lock"),
        ("holder-counts", "fenced-lock"),
    ];
    for (strategy, model) in table {
        let mut verdicts: HashMap<Verdict, u32> = HashMap::new();
        for seed in 0..cases(200) {
            let fault = Some(["split-brain", "dropped-updates"][seed as usize % 2].to_owned());
            let settings = Settings { seed, fault, fault_at: 0.2, pending: 0.1, values: None, ..settings(model, 60) };
            let history = generate(&settings).unwrap();
            let counted = alone(strategy, &history, Level::Linearizable, registry(), u64::MAX).conclusion.verdict();
            let searched = alone("depth-first", &history, Level::Linearizable, registry(), u64::MAX);
            assert!([Verdict::Unknown, searched.conclusion.verdict()].contains(&counted), "{model}, seed {seed}");
            *verdicts.entry(counted).or_default() += 1;
        }
        assert!(verdicts.contains_key(&Verdict::Violation) && verdicts.contains_key(&Verdict::Unknown), "{model}");
    }
}

#[test]
fn the_result_names_the_strategy_of_the_hardest_key() {
    let decider = |events: &str| {
        let result = analyse(&mut read(&edn(events)), Some(Level::Linearizable)).results.remove(0);
        result.outcome.decider()
    };
    let distinct = "0 invoke write [:x 1]; 0 ok write [:x 1]; 0 invoke read [:x nil]; 0 ok read [:x 1]";
    let repeated = "0 invoke write [:y 1]; 0 ok write [:y 1]; 0 invoke write [:y 1]; 0 ok write [:y 1]";
    assert_eq!(decider(distinct), Some("distinct-values"));
    assert_eq!(decider(&format!("{distinct}; {repeated}")), Some("frontier"));
}
