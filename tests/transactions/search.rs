//! Histories that only a complete search decides, and its budgets.

use std::time::Duration;

use fastrand::Rng;
use histsweep::internals::check::engine::schedule::Selection;
use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::history::{Dialect, History, Level};
use histsweep::internals::kernel::verdict::{Reason, Verdict};

use crate::support::{assert_proved, conclude, concurrent, reason, seeds};

/// A history that is serializable exactly when the clauses, of variables and their signs, can be satisfied.
///
/// Each variable and each literal is a key with two versions. Whichever comes first, its reader precedes the
/// other's writer. A literal whose variable is against it must have its second version first, and that is an edge
/// of a ring through the clause's literals.
fn from_clauses(clauses: &[[(usize, bool); 3]], variables: usize) -> History {
    let mut steps = vec![String::new(); 4 * (variables + 3 * clauses.len())];
    let [writer, reader] = [0, 2].map(|role| move |key: usize, second: bool| 4 * key + role + usize::from(second));
    for (key, second) in (0..steps.len() / 4).flat_map(|key| [(key, false), (key, true)]) {
        steps[writer(key, second)] += &format!("[:w {key} {second}]");
        steps[reader(key, second)] += &format!("[:r {key} {second}]");
    }
    let mut edges = 0;
    let mut edge = |from: usize, to: usize| {
        edges += 1;
        steps[from] += &format!("[:w -{edges} 1]");
        steps[to] += &format!("[:r -{edges} 1]");
    };
    for (number, clause) in clauses.iter().enumerate() {
        let literal = |place: usize| variables + 3 * number + place % 3;
        for (place, &(variable, sign)) in clause.iter().enumerate() {
            edge(writer(variable, sign), reader(literal(place), false));
            edge(writer(literal(place), true), reader(variable, !sign));
            edge(writer(literal(place), false), reader(literal(place + 1), true));
        }
    }
    let transactions: Vec<String> =
        steps.iter().enumerate().map(|(process, steps)| format!("{process} ok {steps}")).collect();
    concurrent("rw-register", &transactions.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn the_search_decides_satisfiability() {
    let mut verdicts = Vec::new();
    for seed in seeds(20_000).step_by(500) {
        let rng = &mut Rng::with_seed(seed);
        let variables = rng.usize(2..7);
        let clauses: Vec<_> =
            (0..variables * 5).map(|_| [(); 3].map(|()| (rng.usize(..variables), rng.bool()))).collect();
        let satisfies =
            |bits: u32| clauses.iter().all(|clause| clause.iter().any(|&(it, sign)| (bits >> it & 1 == 1) == sign));
        let expected = if (0..1 << variables).any(satisfies) { Verdict::Consistent } else { Verdict::Violation };
        let history = from_clauses(&clauses, variables);
        for strategy in ["version-search", "source-search"] {
            let (level, selection) = (Level::Serializable, Selection::Only(strategy));
            let outcome = transaction::check_with(&history, &[level], selection, &Budget::default()).0.remove(0);
            assert_eq!((outcome.conclusion.verdict(), outcome.decider()), (expected, Some(strategy)), "seed {seed}");
            assert_proved(&history, level, &outcome.conclusion);
        }
        verdicts.push(expected);
    }
    assert!(verdicts.contains(&Verdict::Consistent) && verdicts.contains(&Verdict::Violation));
}

fn registers(level: Level, clients: u32, keys: u32, operations: u32, seed: u64) -> History {
    let model = "rw-register".into();
    generate(&Settings {
        model,
        level: Some(level),
        clients,
        keys: Some(keys),
        operations,
        seed,
        ..Settings::default()
    })
    .unwrap()
}

fn within(states: u64) -> Budget {
    Budget::start(Limits { max_states: Some(states), timeout: Duration::MAX, ..Limits::default() })
}

#[test]
fn many_clients_and_missing_order_take_few_states() {
    let snapshots = registers(Level::StrongSnapshotIsolation, 100, 200, 5000, 1);
    let without_times = |mut history: History| {
        for (op, position) in history.ops.iter_mut().zip((0..).step_by(2)) {
            (op.call, op.ret, op.untimed) = (position, position + 1, true);
        }
        history.header.dialect = Dialect::TxnV1;
        history
    };
    let mut shuffled = registers(Level::Serializable, 10, 10, 3000, 1);
    Rng::with_seed(1).shuffle(&mut shuffled.ops);
    let untimed = [shuffled, registers(Level::StrongSnapshotIsolation, 50, 200, 5000, 1)].map(without_times);
    for history in [snapshots, registers(Level::Serializable, 300, 100, 5000, 1)].into_iter().chain(untimed) {
        let conclusion = transaction::decide_level(&history, Level::Serializable, &within(10_000_000));
        assert_eq!(reason(&conclusion), None);
        assert_proved(&history, Level::Serializable, &conclusion);
    }
}

#[test]
fn a_long_history_that_passes_a_weak_level_is_not_tried_at_stronger_ones() {
    let strongest = |operations, level| {
        let history = registers(Level::StrictSerializable, 5, 10, operations, 1);
        transaction::check(&history, &[level], &Budget::default()).1
    };
    assert_eq!(strongest(1000, Level::ReadCommitted), Some(Level::StrictSerializable));
    assert_eq!(strongest(25_000, Level::ReadCommitted), Some(Level::ReadCommitted));
    assert_eq!(strongest(25_000, Level::SnapshotIsolation), Some(Level::StrictSerializable));
}

#[test]
fn a_spent_budget_is_unknown() {
    let history = registers(Level::StrictSerializable, 30, 10, 2000, 1);
    for (limits, expected) in [
        (Limits { max_states: Some(10), ..Limits::default() }, Reason::States),
        (Limits { max_memory: 1000, ..Limits::default() }, Reason::Memory),
        (Limits { timeout: Duration::ZERO, ..Limits::default() }, Reason::Timeout),
    ] {
        for level in [Level::StrictSerializable, Level::Serializable, Level::Causal] {
            let (outcomes, _) = transaction::check(&history, &[level], &Budget::start(limits));
            assert_eq!(reason(&outcomes[0].conclusion), Some(expected), "{level}");
        }
    }
}

#[test]
fn a_long_chain_needs_no_stack() {
    let mut history = registers(Level::StrictSerializable, 1, 1, 50_000, 1);
    // Called together and completed in reverse, the first to complete depends on all the others.
    for (op, id) in history.ops.iter_mut().zip(0..) {
        (op.call, op.ret) = (id, 100_000 - id);
    }
    let check = move || conclude(&history, Level::StrongSessionSerializable).verdict();
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap();
    assert_eq!(thread.join().unwrap(), Verdict::Consistent);
}
