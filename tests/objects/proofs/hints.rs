//! A model's hints are tested against its `step`, and the proof checker believes none of them.

use histsweep::internals::check::analysis::{self, Options};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::reduce::{self, Reduction};
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::objects::ObjectStep;
use histsweep::internals::kernel::verdict::{Derivation, Rejected};
use histsweep::internals::kernel::verify;
use histsweep::model::{End, Role, Shape};
use histsweep::{Call, Effect, History, Level, Model, Registry, Unfit, Value, Values, Verdict};

use super::tiny::{MODELS, Tiny};
use crate::{cases, edn, read, registry, reread, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hinting {
    True,
    /// A compare-and-set is said only to read.
    CasReads,
    /// A compare-and-set is said to be always legal.
    CasOverwrites,
    WritesCommute,
    LaterWriteOverrules,
    WritesAreAbsorbed,
    ReadsSettleAtNil,
    FoldKeepsTheStart,
    StatesCountAsZero,
    /// No hint, but a fault in `step`: a pending write has no effect.
    PendingWritesVanish,
}

/// A register of the user's own, with hints of some truth.
struct OwnRegister(Hinting);

#[derive(PartialEq, Eq, Hash)]
enum RegisterOp {
    Read(Option<Value>),
    Write(Value),
    Cas([Value; 2]),
}

impl Model for OwnRegister {
    type State = Value;
    type Op = RegisterOp;

    fn initial(&self, given: Option<Value>, _: &Values) -> Result<Value, String> {
        Ok(given.unwrap_or(Value::NIL))
    }

    fn parse(&self, call: &Call) -> Result<RegisterOp, Unfit> {
        match call.name() {
            "read" => Ok(RegisterOp::Read(call.output)),
            "write" if self.0 == Hinting::PendingWritesVanish && call.output.is_none() => Ok(RegisterOp::Read(None)),
            "write" => Ok(RegisterOp::Write(call.input)),
            _ => call.values.as_pair(call.input).map(RegisterOp::Cas).ok_or(Unfit::Function),
        }
    }

    fn step(&self, state: Value, op: &RegisterOp) -> impl IntoIterator<Item = Value> {
        match *op {
            RegisterOp::Read(seen) => seen.is_none_or(|seen| seen == state).then_some(state),
            RegisterOp::Write(new) => Some(new),
            RegisterOp::Cas([old, new]) => (old == state).then_some(new),
        }
    }

    fn effect(&self, op: &RegisterOp) -> Effect<Value> {
        match (op, self.0) {
            (RegisterOp::Read(seen), _) => seen.map_or(Effect::Reads, Effect::Sees),
            (RegisterOp::Write(_), Hinting::WritesCommute) => Effect::Commutes,
            (RegisterOp::Write(new), _) => Effect::Overwrites(*new),
            (RegisterOp::Cas(_), Hinting::CasReads) => Effect::Reads,
            (RegisterOp::Cas([_, new]), Hinting::CasOverwrites) => Effect::Overwrites(*new),
            (RegisterOp::Cas([old, new]), _) => Effect::Swaps(*old, *new),
        }
    }

    fn count(&self, _: &Value) -> Option<i64> {
        (self.0 == Hinting::StatesCountAsZero).then_some(0)
    }

    fn overrules(&self, winner: &RegisterOp, loser: &RegisterOp) -> bool {
        self.0 == Hinting::LaterWriteOverrules
            && matches!((winner, loser), (RegisterOp::Write(a), RegisterOp::Write(b)) if a > b)
    }

    fn absorbs(&self, _: &Value, op: &RegisterOp) -> bool {
        self.0 == Hinting::WritesAreAbsorbed && matches!(op, RegisterOp::Write(_))
    }

    fn start_for(&self, op: &RegisterOp, values: &Values) -> Option<String> {
        match op {
            RegisterOp::Read(_) if self.0 == Hinting::ReadsSettleAtNil => Some("null".into()),
            RegisterOp::Cas([old, _]) => values.as_int(*old).map(|old| old.to_string()),
            _ => None,
        }
    }

    fn fold(&self, _: Value, _: &[&RegisterOp], _: &[&RegisterOp], _: &Values) -> Option<String> {
        (self.0 == Hinting::FoldKeepsTheStart).then(|| "null".into())
    }
}

/// The built-in models, with the user's own in place of `cas-register`.
pub fn registry_with(hinting: Hinting) -> Registry {
    let mut registry = Registry::default();
    registry.register("cas-register", "", OwnRegister(hinting));
    registry
}

fn named(model: &str) -> Options {
    Options { model: Some(model.into()), levels: vec![Level::Linearizable], ..Options::default() }
}

const FALSE_HINTS: [(Hinting, &str); 9] = [
    (Hinting::CasReads, "effect"),
    (Hinting::CasOverwrites, "effect"),
    (Hinting::WritesCommute, "effect"),
    (Hinting::LaterWriteOverrules, "overrules"),
    (Hinting::WritesAreAbsorbed, "absorbs"),
    (Hinting::ReadsSettleAtNil, "start_for"),
    (Hinting::FoldKeepsTheStart, "fold"),
    (Hinting::StatesCountAsZero, "count"),
    (Hinting::PendingWritesVanish, "step"),
];

#[test]
fn each_false_hint_is_found_and_named() {
    let events = "0 invoke write 1; 0 ok write 1; 0 invoke cas [1 2]; 0 ok cas [1 2]; 0 invoke read; 0 ok read 2; 0 invoke write 3; 0 ok write 3";
    let test = |hinting| registry_with(hinting).test_hints(read(&edn(events)), &named("cas-register"));
    let tested = test(Hinting::True).unwrap();
    assert_eq!((tested.operations, tested.states), (5, 4));
    for (hinting, method) in FALSE_HINTS {
        assert_eq!(test(hinting).unwrap_err().method, method, "{hinting:?}");
    }
    let why = test(Hinting::CasReads).unwrap_err().why;
    assert!(why.starts_with("after ") && why.ends_with("changes the state, which its `Reads` rules out"), "{why}");
}

/// A stack, whatever shape it claims.
struct OwnStack(Shape);

impl Model for OwnStack {
    type State = Vec<Value>;
    /// A push of a value, or a pop with its result.
    type Op = Result<Value, Option<Value>>;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<Vec<Value>, String> {
        Ok(Vec::new())
    }

    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        Ok(if call.name() == "push" { Ok(call.input) } else { Err(call.output) })
    }

    fn step(&self, mut stack: Vec<Value>, op: &Self::Op) -> impl IntoIterator<Item = Vec<Value>> {
        let is_legal = match op {
            Ok(element) => {
                stack.push(*element);
                true
            }
            Err(popped) => {
                let top = stack.pop().unwrap_or(Value::NIL);
                popped.is_none_or(|popped| popped == top)
            }
        };
        is_legal.then_some(stack)
    }

    fn effect(&self, op: &Self::Op) -> Effect<Vec<Value>> {
        if *op == Err(Some(Value::NIL)) { Effect::Reads } else { Effect::Other }
    }

    fn shape(&self) -> Shape {
        self.0
    }

    fn role(&self, op: &Self::Op) -> Role {
        match *op {
            Ok(element) => Role::Put(element, End::Back),
            Err(Some(Value::NIL)) => Role::TakeNothing,
            Err(Some(element)) => Role::Take(element, End::Back),
            Err(None) => Role::TakeAnything,
        }
    }
}

#[test]
fn a_stack_is_told_from_the_other_shapes() {
    let events = "0 invoke push 1; 0 ok push 1; 0 invoke push 2; 0 ok push 2; 0 invoke pop; 0 ok pop 2; 0 invoke pop; 0 ok pop 1";
    for shape in
        [Shape::Opaque, Shape::Stack, Shape::Sequence, Shape::Queue, Shape::PriorityQueue, Shape::Bag, Shape::Set]
    {
        let tested =
            Registry::default().register("own", "", OwnStack(shape)).test_hints(read(&edn(events)), &named("own"));
        let is_true = matches!(shape, Shape::Opaque | Shape::Stack | Shape::Sequence);
        assert_eq!(tested.err().map(|wrong| wrong.method), (!is_true).then_some("shape"), "{shape:?}");
    }
}

#[test]
fn the_built_in_hints_are_true() {
    for (model, seed) in MODELS.iter().flat_map(|model| (0..cases(300) / 100).map(move |seed| (model, seed))) {
        let tiny = Tiny::random(model, 8, seed);
        if tiny.case.is_observed() {
            registry()
                .test_hints(tiny.history, &Options::default())
                .unwrap_or_else(|wrong| panic!("{wrong}\n{}", tiny.text));
        }
    }
}

/// The reduction of the violation that the engine finds, if it finds one. If that has a proof, it is verified as stored.
fn reduced(history: History, model: &str, registry: &Registry) -> Option<Result<Reduction, Rejected>> {
    let level = Level::Linearizable;
    let answered = analysis::pose(history, &named(model), registry).answer(registry, &Budget::default());
    let finding = answered.analysis.results[0].outcome.conclusion.findings().first()?;
    let reduction = reduce::reduce(&answered.history, level, finding, registry, &Budget::default());
    if let Ok(reduction) = &reduction
        && let Some(proof) = &reduction.finding.proof
    {
        let derived =
            verify::derive(&reread(&answered.history), level, &reduction.derivation, registry.catalogue()).unwrap();
        assert_eq!(text(&derived), text(&reduction.counterexample));
        assert_eq!(verify::check(&reread(&derived), level, proof, registry.catalogue()), Ok(Verdict::Violation));
    }
    Some(reduction)
}

#[test]
fn no_false_hint_leads_to_the_proof_of_a_false_violation() {
    let mut refused = 0;
    // A false `count` makes the engine take the model for a counter, and a false `step` is another model.
    for (hinting, _) in FALSE_HINTS.into_iter().filter(|(_, method)| !["count", "step"].contains(method)) {
        let registry = registry_with(hinting);
        for tiny in (0..cases(20_000) / 100).map(|seed| Tiny::random("cas-register", 8, seed)) {
            match reduced(tiny.history.clone(), "cas-register", &registry) {
                Some(Ok(reduction)) if reduction.finding.proof.is_some() => {
                    assert!(!tiny.holds(&tiny.history, Level::Linearizable), "{hinting:?}\n{}", tiny.text)
                }
                Some(_) => refused += 1,
                None => {}
            }
        }
    }
    assert!(refused > 0);
}

#[test]
fn true_hints_still_give_a_short_counterexample_with_a_proof() {
    let mut registry = registry_with(Hinting::True);
    registry.register("stack", "", OwnStack(Shape::Stack));
    for (model, fault, operations) in [("cas-register", "stale-read", 600), ("stack", "lost-element", 60)] {
        let fault = Some(fault.into());
        let settings =
            Settings { model: model.into(), operations, clients: 3, pending: 0.005, fault, ..Settings::default() };
        let reduction = reduced(generate(&settings).unwrap(), model, &registry).unwrap().unwrap();
        assert!(reduction.counterexample.ops.len() < 8, "{}", text(&reduction.counterexample));
        assert!(reduction.finding.proof.is_some(), "{model}");
        assert!(
            matches!(&reduction.derivation, Derivation::Object(steps) if matches!(steps[..], [ObjectStep::Excerpt(_)]))
        );
    }
}

/// A counter of the user's own.
struct OwnCounter;

impl Model for OwnCounter {
    type State = i64;
    type Op = Result<i64, Option<i64>>;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<i64, String> {
        Ok(given.and_then(|given| values.as_int(given)).unwrap_or(0))
    }

    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        Ok(if call.name() == "add" { Ok(call.input_as()?) } else { Err(call.output_as()?) })
    }

    fn step(&self, count: i64, op: &Self::Op) -> impl IntoIterator<Item = i64> {
        match op {
            Ok(amount) => Some(count + amount),
            Err(seen) => seen.is_none_or(|seen| seen == count).then_some(count),
        }
    }

    fn effect(&self, op: &Self::Op) -> Effect<i64> {
        match *op {
            Ok(amount) => Effect::Adds(amount),
            Err(seen) => seen.map_or(Effect::Reads, Effect::Sees),
        }
    }

    fn count(&self, count: &i64) -> Option<i64> {
        Some(*count)
    }

    fn fold(&self, count: i64, ops: &[&Self::Op], _: &[&Self::Op], _: &Values) -> Option<String> {
        Some((count + ops.iter().filter_map(|op| op.ok()).sum::<i64>()).to_string())
    }
}

#[test]
fn a_counter_of_ones_own_is_refuted_without_the_built_in_counters_rules() {
    let mut registry = Registry::default();
    registry.register("own", "", OwnCounter);
    let events = "0 invoke add 1; 0 ok add 1; ".repeat(20) + "1 invoke read; 1 ok read 19";
    assert!(registry.test_hints(read(&edn(&events)), &named("own")).is_ok());
    let reduction = reduced(read(&edn(&events)), "own", &registry).unwrap().unwrap();
    assert!(reduction.finding.proof.is_some() && reduction.counterexample.ops.len() <= 3, "{reduction:?}");
}
