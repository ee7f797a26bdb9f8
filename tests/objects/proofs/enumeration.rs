//! Offers the proof checker every small proof and step over tiny histories, and holds what it accepts to brute force.

use histsweep::internals::check::analysis::Options;
use histsweep::internals::check::{analysis, reduce};
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::objects::{Closure, ClosureNode, Excerpt, ObjectProof, ObjectStep};
use histsweep::internals::kernel::verdict::{Derivation, Proof};
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Registry, Verdict};
use rayon::prelude::*;

use super::hints::{Hinting, registry_with};
use super::tiny::{MODELS, Tiny};
use crate::oracle::{Case, Size};
use crate::{analyse, cases, read, registry, reread, text};

const ORDERS: [Level; 2] = [Level::Linearizable, Level::Sequential];

fn check(history: &History, level: Level, proof: ObjectProof, registry: &Registry) -> Result<Verdict, String> {
    verify::check(history, level, &Proof::Object(proof), registry.catalogue()).map_err(|rejected| rejected.to_string())
}

fn derive(history: &History, level: Level, step: &ObjectStep, registry: &Registry) -> Option<History> {
    verify::derive(history, level, &Derivation::Object(vec![step.clone()]), registry.catalogue()).ok()
}

/// Every sequence of distinct operations.
fn sequences(count: usize) -> Vec<Vec<u32>> {
    let mut all = vec![Vec::new()];
    let mut next = 0;
    while let Some(shorter) = all.get(next).cloned() {
        all.extend((0..count as u32).filter(|op| !shorter.contains(op)).map(|op| [&shorter[..], &[op]].concat()));
        next += 1;
    }
    all
}

fn subsets(count: usize) -> impl Iterator<Item = Vec<u32>> {
    (0..1u32 << count).map(move |mask| (0..count as u32).filter(|op| mask >> op & 1 == 1).collect())
}

fn every_step(count: usize) -> Vec<ObjectStep> {
    let by_operation = [ObjectStep::KeepKey, ObjectStep::CutAfter, ObjectStep::StartAt, ObjectStep::FoldBefore];
    let mut steps: Vec<_> = by_operation.iter().flat_map(|step| (0..=count as u32).map(step)).collect();
    steps.extend(subsets(count).flat_map(|ops| [ObjectStep::Keep(ops.clone()), ObjectStep::KeepElements(ops)]));
    steps
}

/// Runs `test` on seeded histories of each model, and sums what it counts.
fn count_over(usual: u64, operations: usize, test: impl Fn(&Tiny) -> usize + Sync) -> usize {
    let seeded: Vec<_> =
        MODELS.iter().flat_map(|&model| (0..cases(usual * 100) / 100).map(move |seed| (model, seed))).collect();
    let numbered = seeded.into_par_iter().enumerate();
    numbered.map(|(number, (model, seed))| test(&Tiny::random(model, operations, seed + 1000 * number as u64))).sum()
}

#[test]
fn some_order_is_accepted_just_where_brute_force_finds_one() {
    let refuted = count_over(20, 4, |tiny| {
        let mut refuted = 0;
        for level in ORDERS {
            let accepts = |order| check(&tiny.history, level, ObjectProof::Order(order), registry()).is_ok();
            let is_accepted = sequences(tiny.history.ops.len()).into_iter().any(accepts);
            assert_eq!(is_accepted, tiny.holds(&tiny.history, level), "{level}\n{}", tiny.text);
            refuted += usize::from(!is_accepted);
        }
        refuted
    });
    assert!(refuted > 0);
}

/// Tries every graph, node by node. The proof checker looks at nodes in order and names the first that is wrong, so a
/// choice that it has refused need not be combined with any other.
struct Forger<'a> {
    history: &'a History,
    level: Level,
    registry: &'a Registry,
    closure: Closure,
}

impl Forger<'_> {
    fn find(
        history: &History,
        level: Level,
        viewer: Option<u32>,
        pruned: bool,
        registry: &Registry,
    ) -> Option<Closure> {
        let closure = Closure { viewer, pruned, nodes: vec![ClosureNode { state: 0, next: Vec::new() }] };
        let mut forger = Forger { history, level, registry, closure };
        forger.complete(0).then_some(forger.closure)
    }

    /// Whether the proof checker finds nothing wrong up to the node `at`.
    fn passes(&self, at: usize) -> bool {
        let Err(why) = check(self.history, self.level, ObjectProof::Closure(self.closure.clone()), self.registry)
        else {
            return true;
        };
        let blamed = why.split("node ").nth(1).and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
        blamed.is_some_and(|blamed| blamed > at)
    }

    fn complete(&mut self, at: usize) -> bool {
        let known = self.closure.nodes.len();
        if at == known {
            return true;
        }
        for ops in subsets(self.history.ops.len()) {
            self.closure.nodes[at].next = ops.iter().zip(known as u32..).map(|(&op, fresh)| (op, fresh)).collect();
            self.add_nodes(known, ops.len());
            if self.passes(at) && self.redirect(at, 0, known) {
                return true;
            }
        }
        self.closure.nodes[at].next.clear();
        self.add_nodes(known, 0);
        false
    }

    fn add_nodes(&mut self, known: usize, fresh: usize) {
        self.closure.nodes.truncate(known);
        self.closure
            .nodes
            .extend((known..known + fresh).map(|node| ClosureNode { state: node as u32, next: Vec::new() }));
    }

    /// Leads each step from `edge` on to an earlier node if one is accepted, since that leaves less to prove.
    fn redirect(&mut self, at: usize, edge: usize, known: usize) -> bool {
        if edge == self.closure.nodes[at].next.len() {
            return self.complete(at + 1);
        }
        let before = self.closure.clone();
        for target in 0..known as u32 {
            let next = &mut self.closure.nodes[at].next;
            next[edge].1 = target;
            next[edge + 1..].iter_mut().for_each(|later| later.1 -= 1);
            self.closure.nodes.pop();
            if self.passes(at) {
                return self.redirect(at, edge + 1, known);
            }
            self.closure = before.clone();
        }
        self.redirect(at, edge + 1, known)
    }
}

fn graphs_agree_with_brute_force(tiny: &Tiny, registry: &Registry) -> usize {
    let mut proved = 0;
    for (level, pruned) in ORDERS.into_iter().flat_map(|level| [(level, false), (level, true)]) {
        let forged = Forger::find(&tiny.history, level, None, pruned, registry);
        let holds = tiny.holds(&tiny.history, level);
        assert_eq!(forged.is_none(), holds, "{forged:?} at {level} of\n{}", tiny.text);
        proved += usize::from(forged.is_some());
    }
    proved
}

#[test]
fn some_graph_is_accepted_just_where_brute_force_finds_no_order() {
    assert!(count_over(3, 4, |tiny| graphs_agree_with_brute_force(tiny, registry())) > 0);
}

#[test]
fn so_it_is_for_a_model_that_the_kernel_has_no_laws_for() {
    let registry = registry_with(Hinting::True);
    let tried = (0..cases(5000) / 100).into_par_iter();
    assert!(
        tried
            .map(|seed| graphs_agree_with_brute_force(&Tiny::random("cas-register", 4, seed), &registry))
            .sum::<usize>()
            > 0
    );
}

#[test]
fn no_step_that_is_accepted_makes_a_consistent_history_fail() {
    let shortened = count_over(25, 5, |tiny| {
        let mut shortened = 0;
        for level in ORDERS.into_iter().filter(|&level| tiny.holds(&tiny.history, level)) {
            // Later steps meet what only steps make: a folded start, or a pending operation that has a return.
            let (mut sources, mut seen) = (vec![tiny.history.clone()], vec![text(&tiny.history)]);
            while let Some(source) = sources.pop() {
                for step in every_step(source.ops.len()) {
                    let Some(derived) = derive(&source, level, &step, registry()) else { continue };
                    if !seen.contains(&text(&derived)) {
                        assert!(tiny.holds(&derived, level), "{step:?} at {level} of\n{}", text(&source));
                        seen.push(text(&derived));
                        shortened += usize::from(derived.ops.len() < source.ops.len());
                        if derived.header.initial.is_some()
                            && matches!(step, ObjectStep::StartAt(_) | ObjectStep::FoldBefore(_))
                        {
                            sources.push(derived);
                        }
                    }
                }
            }
        }
        shortened
    });
    assert!(shortened > 0);
}

#[test]
fn no_excerpt_is_taken_of_a_consistent_history() {
    let registry = registry_with(Hinting::True);
    let mut taken = 0;
    for seed in 0..cases(6000) / 100 {
        let tiny = Tiny::random("cas-register", 4, seed);
        let level = Level::Linearizable;
        for step in every_step(tiny.history.ops.len()) {
            let Some(part) = derive(&tiny.history, level, &step, &registry) else { continue };
            let proof = reduce::graph::state_graph(&part, level, true, &registry, &Budget::default());
            for (proof, is_enumerated) in [(proof, false), (None, false), (None, true)] {
                let steps = vec![step.clone()];
                let excerpt = Excerpt {
                    steps,
                    proof,
                    is_enumerated,
                    kept: vec![0],
                    reopened: Vec::new(),
                    initial: Some("9".into()),
                };
                let is_taken =
                    derive(&tiny.history, level, &ObjectStep::Excerpt(Box::new(excerpt)), &registry).is_some();
                assert!(!is_taken || !tiny.holds(&tiny.history, level), "{step:?} of\n{}", tiny.text);
                taken += usize::from(is_taken);
            }
        }
    }
    assert!(taken > 0);
}

#[test]
fn every_counterexample_fails_by_brute_force_and_verifies_as_it_is_stored() {
    let reduced = count_over(15, 8, |tiny| {
        let mut reduced = 0;
        for level in ORDERS {
            let options = Options { levels: vec![level], ..Options::default() };
            let answered =
                analysis::pose(tiny.history.clone(), &options, registry()).answer(registry(), &Budget::default());
            let conclusion = &answered.analysis.results[0].outcome.conclusion;
            let Some(finding) = conclusion.findings().first() else { continue };
            let reduction = reduce::reduce(&answered.history, level, finding, registry(), &Budget::default()).unwrap();
            assert!(!tiny.holds(&reduction.counterexample, level), "{level}\n{}", tiny.text);
            let derived =
                verify::derive(&reread(&answered.history), level, &reduction.derivation, registry().catalogue());
            assert_eq!(text(&derived.unwrap()), text(&reduction.counterexample));
            let stored = reread(&reduction.counterexample);
            let verdict = verify::check(&stored, level, &reduction.finding.proof.unwrap(), registry().catalogue());
            assert_eq!(verdict, Ok(Verdict::Violation), "{level}\n{}", tiny.text);
            reduced += 1;
        }
        reduced
    });
    assert!(reduced > 0);
}

/// A history of registers whose written values are distinct.
fn memory(operations: usize, seed: u64) -> Option<(Case, History)> {
    let case = Case::random("register", Size { operations, processes: 3 }, seed);
    let writes: Vec<_> = case.ops.iter().filter(|op| op.f == "write").map(|op| (op.key, op.args[0])).collect();
    let are_distinct = writes.iter().enumerate().all(|(at, write)| !writes[..at].contains(write));
    let history = read(&case.text());
    (are_distinct && case.is_observed()).then_some((case, history))
}

/// Whether the checker accepts the `proof` of any views at all.
fn accepts_some_views(case: &Case, history: &History, proof: impl Fn(Vec<Vec<u32>>) -> ObjectProof) -> bool {
    let views_of = |views| check(history, Level::Causal, proof(views), registry());
    // Each view is judged by itself, so one for each process is all that a forger needs.
    let mut views = std::collections::BTreeMap::new();
    for view in sequences(history.ops.len()).into_iter().skip(1) {
        if views_of(vec![view.clone()]).err().is_none_or(|why| why.contains("has no view")) {
            views.insert(case.ops[view[view.len() - 1] as usize].process, view);
        }
    }
    views_of(views.into_values().collect()).is_ok()
}

#[test]
fn views_with_chosen_sources_are_accepted_just_of_a_causal_history() {
    let refuted = |seed| {
        let case = Case::random("register", Size { operations: 5, processes: 3 }, seed);
        if !case.is_observed() {
            return 0;
        }
        let history = read(&case.text());
        let numbered = |f| (0..).zip(&case.ops).filter(move |(_, op)| op.f == f).map(|(id, _)| id);
        // Each read is given each write, right or wrong, or none.
        let mut choices: Vec<Vec<(u32, u32)>> = vec![Vec::new()];
        for read in numbered("read") {
            for others in choices.clone() {
                choices.extend(numbered("write").map(|write| [&others[..], &[(read, write)]].concat()));
            }
        }
        let is_accepted = choices.into_iter().any(|sources| {
            accepts_some_views(&case, &history, |views| ObjectProof::ChosenViews { sources: sources.clone(), views })
        });
        assert_eq!(is_accepted, case.is_causal(), "{}", case.text());
        usize::from(!is_accepted)
    };
    assert!((0..cases(30_000) / 100).into_par_iter().map(refuted).sum::<usize>() > 0);
}

#[test]
fn views_are_accepted_just_of_a_causal_history_and_a_graph_just_of_another() {
    let refuted = |seed| {
        let Some((case, history)) = memory(5, seed) else { return 0 };
        let is_causal = case.is_causal();
        assert_eq!(accepts_some_views(&case, &history, ObjectProof::Views), is_causal, "{}", case.text());
        if history.ops.len() <= 4 {
            let forge = |viewer| Forger::find(&history, Level::Causal, Some(viewer), false, registry());
            assert_eq!((0..history.ops.len() as u32).find_map(forge).is_none(), is_causal, "{}", case.text());
        }
        usize::from(!is_causal)
    };
    assert!((0..cases(30_000) / 100).into_par_iter().map(refuted).sum::<usize>() > 0);
}

#[test]
fn no_step_that_is_accepted_makes_a_causal_history_fail() {
    for seed in 0..cases(20_000) / 100 {
        let Some((case, history)) = memory(6, seed).filter(|(case, _)| case.is_causal()) else { continue };
        let tiny = Tiny { text: case.text(), case, history };
        for step in every_step(tiny.history.ops.len()) {
            if let Some(derived) = derive(&tiny.history, Level::Causal, &step, registry()) {
                assert!(
                    Case { model: "register", ops: tiny.ops_of(&derived), initial: Vec::new() }.is_causal(),
                    "{step:?} of\n{}",
                    tiny.text
                );
            }
        }
    }
}

#[test]
fn a_pass_at_causal_has_a_proof_where_no_one_order_serves() {
    let only_causal = |seed| {
        let Some((case, mut history)) = memory(12, seed).filter(|(case, _)| case.is_causal()) else { return 0 };
        let result = analyse(&mut history, Some(Level::Causal)).results.remove(0);
        assert!(result.verdict() == Verdict::Consistent && result.verified, "{result:?}\n{}", case.text());
        usize::from(!case.is_sequential())
    };
    assert!((0..cases(400_000) / 100).into_par_iter().map(only_causal).sum::<usize>() > 0);
}
