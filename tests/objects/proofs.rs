//! The proof checker accepts nothing false.

mod counting;
mod enumeration;
mod hints;
mod specifications;
mod tiny;

use fastrand::Rng;
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::reduce;
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::model::Family;
use histsweep::internals::kernel::objects::{Claim, Closure, ObjectProof};
use histsweep::internals::kernel::verdict::Proof;
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Verdict};
use rayon::prelude::*;

use crate::oracle::{Case, MODELS, Size};
use crate::{analyse, cases, edn, read, registry, text};

fn random_claim(rng: &mut Rng, count: u32) -> Claim {
    let (a, b) = (rng.u32(..=count), rng.u32(..count));
    let claims = [
        Claim::Malformed(a),
        Claim::OutOfBounds(a),
        Claim::CountFell(a, b),
        Claim::Unreachable(a),
        Claim::Lost(a, b),
        Claim::Invented(a),
        Claim::Undelivered(vec![a, a], b),
        Claim::Unbalanced(a),
        Claim::VersionsClash(a, b),
        Claim::Diverged(a, b),
        Claim::WrongTotal(Some(a).filter(|_| rng.bool()), b),
        Claim::Overdrawn(a),
        Claim::Duplicate(a, b),
        Claim::Fork(a, b),
    ];
    rng.choice(claims).unwrap()
}

#[test]
fn no_claim_holds_of_a_consistent_history() {
    for entry in registry()
        .workloads()
        .map(|workload| &workload.specification)
        .filter(|entry| entry.family != Family::Transaction)
    {
        for (&level, seed) in entry.levels.iter().flat_map(|level| (0..10).map(move |seed| (level, seed))) {
            let settings = Settings {
                model: entry.name.to_string(),
                level: Some(level),
                operations: 12,
                pending: 0.2,
                seed,
                ..Settings::default()
            };
            let (mut history, mut rng) = (generate(&settings).unwrap(), Rng::with_seed(seed));
            analyse(&mut history, None);
            for claim in (0..200).map(|_| random_claim(&mut rng, history.ops.len() as u32)) {
                let proof = Proof::Object(ObjectProof::Claim(claim));
                assert!(
                    verify::check(&history, level, &proof, registry().catalogue()).is_err(),
                    "{proof:?} at {level} of\n{}",
                    text(&history)
                );
            }
        }
    }
}

#[test]
fn a_planted_stale_read_stays_a_stale_read_of_three_operations() {
    for seed in 0..cases(600) / 10 {
        let settings = Settings {
            operations: 400,
            clients: 8,
            pending: 0.03,
            fault: Some("stale-read".into()),
            fault_at: seed as f64 % 5.0 / 4.0,
            seed,
            ..Settings::default()
        };
        let mut history = generate(&settings).unwrap();
        let result = analyse(&mut history, None).results.remove(0);
        let reduction = reduce::reduce(
            &history,
            Level::Linearizable,
            &result.outcome.conclusion.findings()[0],
            registry(),
            &Budget::default(),
        )
        .unwrap();
        assert_eq!(
            (reduction.finding.anomaly.name(), reduction.counterexample.ops.len(), reduction.minimal),
            ("stale-read", 3, true),
            "seed {seed}"
        );
    }
}

fn verdict_of(history: &History, proof: ObjectProof) -> Option<Verdict> {
    verify::check(history, Level::Linearizable, &Proof::Object(proof), registry().catalogue()).ok()
}

#[test]
fn a_damaged_order_is_rejected() {
    let mut history = read(&edn(
        "0 invoke write 1; 0 ok write 1; 0 invoke write 1; 1 invoke write 2; 1 fail write 2; 0 ok write 1; 1 invoke read; 1 ok read 1",
    ));
    let Conclusion::Consistent(Some(proof)) = analyse(&mut history, None).results.remove(0).outcome.conclusion else {
        panic!()
    };
    assert_eq!(proof.order(), Some(vec![0, 1, 3]));
    for damaged in [vec![0, 1], vec![0, 1, 1, 3], vec![1, 0, 3], vec![0, 2, 1, 3], vec![0, 1, 3, 9], vec![]] {
        assert_eq!(verdict_of(&history, ObjectProof::Order(damaged.clone())), None, "{damaged:?}");
    }
    let mut other = read(&edn(
        "0 invoke write 1; 0 ok write 1; 0 invoke write 5; 1 invoke write 2; 1 fail write 2; 0 ok write 5; 1 invoke read; 1 ok read 1",
    ));
    analyse(&mut other, None);
    assert_eq!(verdict_of(&other, ObjectProof::Order(vec![0, 1, 3])), None);
}

#[test]
fn a_damaged_closure_is_rejected() {
    let events = "0 invoke write 1; 1 invoke write 2; 0 ok write 1; 1 ok write 2; 0 invoke read; 0 ok read 1; 0 invoke read; 0 ok read 2";
    let mut history = read(&edn(events));
    let result = analyse(&mut history, None).results.remove(0);
    let reduction = reduce::reduce(
        &history,
        Level::Linearizable,
        &result.outcome.conclusion.findings()[0],
        registry(),
        &Budget::default(),
    )
    .unwrap();
    let Some(Proof::Object(ObjectProof::Closure(closure))) = reduction.finding.proof else { panic!() };
    let verdict = |closure: &Closure| verdict_of(&reduction.counterexample, ObjectProof::Closure(closure.clone()));
    assert_eq!(verdict(&closure), Some(Verdict::Violation));
    let damages: [fn(&mut Closure, usize); 6] = [
        |closure, at| _ = closure.nodes[at].next.pop(),
        |closure, at| closure.nodes[at].state += 9,
        |closure, at| closure.nodes[at].next.iter_mut().for_each(|next| next.1 += 1),
        |closure, at| closure.nodes[at].next.push((3, 0)),
        |closure, at| closure.nodes.truncate(at),
        |closure, at| closure.nodes.push(closure.nodes[at].clone()),
    ];
    for (damage, at) in damages.iter().flat_map(|damage| (0..closure.nodes.len()).map(move |at| (damage, at))) {
        let mut damaged = closure.clone();
        damage(&mut damaged, at);
        assert!(damaged == closure || verdict(&damaged).is_none(), "{damaged:?}");
    }
    let mut consistent = read(&edn(&events.replace("read 2", "read 1")));
    analyse(&mut consistent, None);
    assert_eq!(verdict_of(&consistent, ObjectProof::Closure(closure)), None);
}

#[test]
fn a_graph_pruned_or_not_is_accepted_just_where_brute_force_finds_no_order() {
    for &(model, _) in MODELS {
        let violations = |seed| {
            let case = Case::random(model, Size { operations: 8, processes: 4 }, seed);
            let mut history = read(&case.text());
            analyse(&mut history, None);
            let levels = [(Level::Linearizable, case.is_linearizable()), (Level::Sequential, case.is_sequential())];
            for ((level, holds), pruned) in levels.into_iter().flat_map(|level| [(level, false), (level, true)]) {
                let graph = reduce::graph::state_graph(&history, level, pruned, registry(), &Budget::default());
                let Some(graph) = graph else { continue };
                let verdict =
                    verify::check(&history, level, &Proof::Object(ObjectProof::Closure(graph)), registry().catalogue());
                assert_eq!(verdict.is_err(), holds, "{level}, pruned: {pruned}, {verdict:?}\n{}", case.text());
            }
            u64::from(!levels[0].1)
        };
        assert!((0..cases(1500) / 5).into_par_iter().map(violations).sum::<u64>() > 0, "{model}");
    }
}

#[test]
fn a_violation_that_needs_every_pending_operation_counted_has_a_proof() {
    for (model, fault) in [("mutex", "double-acquire"), ("semaphore", "double-acquire")] {
        let settings = Settings {
            model: model.into(),
            operations: 3000,
            clients: 10,
            pending: 0.03,
            fault: Some(fault.into()),
            ..Settings::default()
        };
        let mut history = generate(&settings).unwrap();
        let result = analyse(&mut history, None).results.remove(0);
        let finding = &result.outcome.conclusion.findings()[0];
        let reduction = reduce::reduce(&history, Level::Linearizable, finding, registry(), &Budget::default()).unwrap();
        let Some(Proof::Object(ObjectProof::Closure(closure))) = reduction.finding.proof else { panic!("{model}") };
        let verdict = |closure| verdict_of(&reduction.counterexample, ObjectProof::Closure(closure));
        assert_eq!(verdict(Closure { pruned: false, ..closure.clone() }), None, "{model}");
        assert_eq!(verdict(closure), Some(Verdict::Violation), "{model}");
    }
}

#[test]
fn elements_lost_among_many_pending_removals_have_a_proof() {
    for model in ["queue", "stack", "priority-queue", "deque"] {
        let fault = Some("lost-element".into());
        let settings = Settings { model: model.into(), operations: 500, pending: 0.1, fault, ..Settings::default() };
        let mut history = generate(&settings).unwrap();
        let result = analyse(&mut history, None).results.remove(0);
        let finding = &result.outcome.conclusion.findings()[0];
        let reduction = reduce::reduce(&history, Level::Linearizable, finding, registry(), &Budget::default()).unwrap();
        assert!(reduction.finding.proof.is_some(), "{model}");
    }
}

#[test]
fn a_refusal_is_not_explained_as_a_read_of_false() {
    let mut history = read(&edn("0 invoke acquire; 0 ok acquire false"));
    let result = analyse(&mut history, None).results.remove(0);
    assert_eq!(result.outcome.conclusion.findings()[0].anomaly.name(), "no-valid-order");
}

#[test]
fn a_later_violation_is_shown_where_the_first_rests_on_the_whole_history() {
    let [acquire, release] = ["acquire", "release"].map(|f| format!("0 invoke {f}; 0 ok {f};"));
    let spending = format!("1 invoke release; 2 invoke acquire; {}{}", acquire.repeat(2), release.repeat(2));
    let events = spending + &(acquire.clone() + &release).repeat(100) + &acquire.repeat(3);
    // Unless the model is named, a process that enters twice points to a reentrant lock.
    let mut history = read(&format!("{{:histsweep 1 :model \"mutex\"}}\n{}", edn(events.trim_end_matches(';'))));
    let result = analyse(&mut history, None).results.remove(0);
    let finding = &result.outcome.conclusion.findings()[0];
    let reduction = reduce::reduce(&history, Level::Linearizable, finding, registry(), &Budget::default()).unwrap();
    assert!(reduction.counterexample.ops.len() < 10, "{}", text(&reduction.counterexample));
}

#[test]
fn many_concurrent_appends_still_have_a_closure() {
    let pieces = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let all = |kind| {
        pieces
            .iter()
            .zip(0..)
            .map(|(piece, process)| format!("{process} {kind} append [1 \"{piece}\"];"))
            .collect::<String>()
    };
    let stale = format!(
        "0 invoke append [1 \"z\"]; 0 ok append [1 \"z\"]; 0 invoke get [1 nil]; 0 ok get [1 \"{}\"]",
        pieces.concat()
    );
    let mut history = read(&edn(&(all("invoke") + &all("ok") + &stale)));
    let result = analyse(&mut history, None).results.remove(0);
    let reduction = reduce::reduce(
        &history,
        Level::Linearizable,
        &result.outcome.conclusion.findings()[0],
        registry(),
        &Budget::default(),
    )
    .unwrap();
    assert_eq!(reduction.counterexample.ops.len(), 12);
    assert_eq!(
        verify::check(
            &reduction.counterexample,
            Level::Linearizable,
            &reduction.finding.proof.unwrap(),
            registry().catalogue()
        ),
        Ok(Verdict::Violation)
    );
}
