//! Every small proof and derivation over tiny histories: the kernel accepts none that the oracle contradicts.

use histsweep::internals::kernel::history::{History, Level, OpId, Step, StepKind};
use histsweep::internals::kernel::transactions::verify::{check, derive};
use histsweep::internals::kernel::transactions::{
    Case, Commits, DirectAnomaly, Edge, Expansion, Grounds, Refutation, Source, StepId, TransactionDerivation,
    TransactionProof, Transactions,
};
use histsweep::internals::kernel::verdict::Verdict;

use crate::oracle;
use crate::random::Sample;
use crate::support::{concurrent, jsonl, seeds};

const MOST_TRANSACTIONS: usize = 3;
const MOST_STEPS: usize = 7;

/// A tiny history, and the levels that the oracle says it keeps and breaks.
struct Judged {
    history: History,
    /// Its expansion, whose steps the proofs name.
    expanded: History,
    kept: Vec<Level>,
    broken: Vec<Level>,
    reads: Vec<StepId>,
    writes: Vec<StepId>,
    inserts: Vec<StepId>,
}

/// About one seed in four gives a history that is small enough.
fn tiny_histories(quick: u64) -> impl Iterator<Item = Judged> {
    let samples =
        seeds(quick).flat_map(|seed| [Sample::with_repeats(seed, seed.is_multiple_of(2)), Sample::with_rows(seed)]);
    samples.filter_map(|sample| {
        let history = sample.history();
        let expanded = Expansion::of(&history).unwrap().history().clone();
        if history.ops.len() > MOST_TRANSACTIONS || expanded.steps.len() > MOST_STEPS {
            return None;
        }
        let (kept, broken) = Level::ISOLATION.iter().partition(|&&level| oracle::holds(&sample, level));
        let steps = || StepId::all(&expanded).map(|(at, _)| at);
        let (reads, writes) = steps().partition(|at| at.of(&expanded).kind.is_read());
        let inserts = steps().filter(|at| at.of(&expanded).kind == StepKind::Insert).collect();
        Some(Judged { history, expanded, kept, broken, reads, writes, inserts })
    })
}

impl Judged {
    fn assert_not_refuted(&self, proof: &TransactionProof) {
        for &level in &self.kept {
            let verdict = check(&self.history, level, proof);
            assert!(verdict != Ok(Verdict::Violation), "{level}: {proof:?}\n{}", jsonl(&self.history));
        }
    }

    fn assert_not_passed(&self, proof: &TransactionProof) {
        for &level in &self.broken {
            let verdict = check(&self.history, level, proof);
            assert!(verdict != Ok(Verdict::Consistent), "{level}: {proof:?}\n{}", jsonl(&self.history));
        }
    }

    fn step(&self, at: StepId) -> Step {
        at.of(&self.expanded)
    }

    /// The steps that can have a source.
    fn observers(&self) -> Vec<StepId> {
        [&self.reads[..], &self.inserts].concat()
    }

    /// Those of `steps` on the key of `at`. A proof that mixes keys is refused before any rule is tried.
    fn on_key_of(&self, at: StepId, steps: &[StepId]) -> Vec<StepId> {
        steps.iter().copied().filter(|&other| self.step(other).key == self.step(at).key).collect()
    }

    fn anomalies(&self) -> Vec<DirectAnomaly> {
        use DirectAnomaly::*;
        let mut all = Vec::new();
        for read in self.observers() {
            all.extend([Omitted { read }, Mismatched { read }]);
            let (reads, writes) = (self.on_key_of(read, &self.reads), self.on_key_of(read, &self.writes));
            all.extend([Garbage { read, element: None }, Internal { read }, Diverging { read, other: None }]);
            for element in 0..4 {
                all.extend([Garbage { read, element: Some(element) }, Duplicate { read, element }]);
            }
            all.extend(reads.iter().map(|&other| Diverging { read, other: Some(other) }));
            for &write in &writes {
                all.extend([Aborted { read, write }, Intermediate { read, write }, Future { read, write }]);
                for &later in &writes {
                    all.push(DirtyUpdate { read, aborted: write, committed: later });
                    all.push(Reordered { read, earlier: write, later });
                    all.extend(reads.iter().map(|&other| LostUpdate { reads: [read, other], writes: [write, later] }));
                }
            }
        }
        all
    }

    fn edges(&self) -> Vec<Edge> {
        let mut all = Vec::new();
        for &later in &self.writes {
            let reads = self.on_key_of(later, &self.observers());
            let mut grounds =
                vec![Grounds::Initial, Grounds::Asserted, Grounds::Process, Grounds::Realtime, Grounds::Assumed];
            grounds.extend(reads.iter().flat_map(|&read| [Grounds::Listed(read), Grounds::Updated(read)]));
            all.extend(reads.iter().map(|&read| Edge::Wr { write: later, read }));
            for &grounds in &grounds {
                all.extend(reads.iter().map(|&read| Edge::Rw { read, seen: None, later, grounds }));
                all.extend(reads.iter().map(|&insert| Edge::Inserted { insert, seen: None, later, grounds }));
                for earlier in self.on_key_of(later, &self.writes).into_iter().filter(|it| it.op != later.op) {
                    all.push(Edge::Ww { earlier, later, grounds });
                    all.extend(reads.iter().map(|&read| Edge::Rw { read, seen: Some(earlier), later, grounds }));
                    let inserts = self.on_key_of(later, &self.inserts).into_iter();
                    all.extend(inserts.map(|insert| Edge::Inserted { insert, seen: Some(earlier), later, grounds }));
                }
            }
        }
        for (from, _) in self.history.numbered() {
            for (to, _) in self.history.numbered() {
                all.extend([Edge::Process { from, to }, Edge::Realtime { from, to }]);
            }
        }
        all.retain(|edge| edge.ends()[0] != edge.ends()[1]);
        all
    }

    /// The sources of each read or element, among the writes of its value.
    fn sources(&self) -> Vec<Vec<Source>> {
        let mut all = Vec::new();
        let expansion = Expansion::of(&self.history).unwrap();
        let recorded = Transactions::expanded(&expansion).unwrap();
        for read in self.observers() {
            let value = self.step(read).value;
            let list = self.history.values.as_items(value).filter(|_| recorded.lists);
            for (&value, index) in list.unwrap_or(&[value]).iter().zip(0..) {
                let writes = self.on_key_of(read, &self.writes).into_iter();
                let wanted = Step { value, ..self.step(read) };
                let writes = writes.filter(|&write| recorded.fits(&wanted, self.step(write).value));
                let writes = writes.map(Some).chain([None]);
                all.push(writes.map(|write| Source { read, element: list.map(|_| index), write }).collect());
            }
        }
        all
    }

    /// Why the kernel rejects `case` as a whole proof. A sound step is rejected only for what it leaves unrefuted.
    fn objection(&self, level: Level, case: Case) -> Option<String> {
        check(&self.history, level, &refutation(vec![case])).err().map(|rejected| rejected.to_string())
    }
}

fn refutation(cases: Vec<Case>) -> TransactionProof {
    TransactionProof::Cycles(Refutation { cases })
}

/// Every sequence in which each of `count` transactions is named at most `most` times.
fn sequences(count: OpId, most: usize) -> Vec<Vec<OpId>> {
    let mut all = vec![Vec::new()];
    let mut next = 0;
    while let Some(start) = all.get(next).cloned() {
        for op in (0..count).filter(|op| start.iter().filter(|&other| other == op).count() < most) {
            all.push([&start[..], &[op]].concat());
        }
        next += 1;
    }
    all
}

#[test]
fn no_schedule_passes_a_violation() {
    for judged in tiny_histories(400).filter(|judged| !judged.broken.is_empty()) {
        let count = judged.history.ops.len() as OpId;
        for events in sequences(count, 2) {
            judged.assert_not_passed(&TransactionProof::Snapshots(events));
        }
        let mut choices = vec![Vec::new()];
        for sources in judged.sources().iter().filter(|sources| sources[0].element.is_none()) {
            for chosen in choices.clone() {
                choices.extend(sources.iter().map(|&source| [&chosen[..], &[source]].concat()));
            }
        }
        for order in sequences(count, 1) {
            judged.assert_not_passed(&TransactionProof::Serial(order.clone()));
            for sources in choices.iter().cloned() {
                judged.assert_not_passed(&TransactionProof::Commits(Commits { order: order.clone(), sources }));
            }
        }
    }
}

#[test]
fn no_direct_anomaly_refutes_a_pass() {
    for judged in tiny_histories(600) {
        for anomaly in judged.anomalies() {
            judged.assert_not_refuted(&TransactionProof::Direct(anomaly));
        }
    }
}

/// Every step that the kernel accepts under at most one supposed source is gathered, with every cycle of two or
/// three edges. If some split on orders and sources could join them into a proof, no assignment escapes them all.
#[test]
fn no_set_of_cases_refutes_a_pass() {
    for (judged, turn) in tiny_histories(60).zip(0..) {
        let Some(&level) = judged.kept.get(turn % 2 * turn % judged.kept.len().max(1)) else { continue };
        let sources = judged.sources();
        let mut refuted: Vec<(Option<Source>, Vec<[StepId; 2]>)> = Vec::new();
        let mut candidates = vec![None];
        let is_open = |sources: &&Vec<Source>| sources.len() > 2 || judged.inserts.contains(&sources[0].read);
        candidates.extend(sources.iter().filter(is_open).flatten().copied().map(Some));
        for source in candidates {
            let supposed = Vec::from_iter(source);
            let cycle = |edges: &[Edge]| Case::SourcedCycle { sources: supposed.clone(), edges: edges.to_vec() };
            let is_accepted = |case| judged.objection(level, case).is_none_or(|why| why.contains("unrefuted"));
            // Edges are checked in turn, so one that comes first and is not blamed holds.
            let holds = |edge: &Edge| {
                let back = Edge::Realtime { from: edge.ends()[1], to: edge.ends()[0] };
                judged.objection(level, cycle(&[*edge, back])).is_none_or(|why| !why.ends_with(&format!("{edge:?}")))
            };
            // One accepted edge stands for all that differ from it only in their grounds.
            let mut shapes = std::collections::HashSet::new();
            let mut edges = Vec::new();
            for edge in judged.edges().into_iter().filter(holds) {
                let steps = edge.steps().into_iter().take(2).collect::<Vec<_>>();
                if shapes.insert((edge.ends(), edge.kind(), steps, edge.assumption(), edge.precedence() as u8)) {
                    edges.push(edge);
                }
            }
            let after = |edge: Edge| edges.iter().copied().filter(move |next| next.ends()[0] == edge.ends()[1]);
            for &first in &edges {
                for second in after(first).filter(|second| second.ends()[0] > first.ends()[0]) {
                    let paths = after(second).map(|third| vec![first, second, third]).chain([vec![first, second]]);
                    for path in paths.filter(|path| Edge::form_a_cycle(path) && is_accepted(cycle(path))) {
                        refuted.push((source, path.iter().filter_map(Edge::assumption).collect()));
                    }
                }
            }
            let mut anomalies = judged.anomalies().into_iter();
            if anomalies.any(|anomaly| is_accepted(Case::SourcedAnomaly { sources: supposed.clone(), anomaly })) {
                refuted.push((source, Vec::new()));
            }
        }

        let count = judged.history.ops.len();
        let escapes = |order: &Vec<OpId>| {
            let place = |write: StepId| order.iter().position(|&op| op == write.op);
            let is_refuted = |source: Option<Source>| {
                let is_met =
                    |orders: &[[StepId; 2]]| orders.iter().all(|&[first, second]| place(first) < place(second));
                refuted.iter().any(|(supposed, orders)| *supposed == source && is_met(orders))
            };
            let is_possible = |source: &Source| {
                let case = Case::Rivals([*source; 2]);
                judged.objection(level, case).is_some_and(|why| why.contains("both sources"))
            };
            let has_source = |sources: &Vec<Source>| {
                // A pending insert may have failed.
                if !judged.history.op(sources[0].read.op).is_ok() {
                    return true;
                }
                let mut possible = sources.iter().filter(|source| is_possible(source)).peekable();
                possible.peek().is_none() || possible.any(|&source| !is_refuted(Some(source)))
            };
            order.len() == count && !is_refuted(None) && sources.iter().all(has_source)
        };
        assert!(sequences(count as OpId, 1).iter().any(escapes), "{level}: {refuted:?}\n{}", jsonl(&judged.history));
        for &Source { read, element, .. } in sources.iter().map(|sources| &sources[0]) {
            judged.assert_not_refuted(&refutation(vec![Case::Sourceless { read, element }]));
            for &seen in sources.iter().flatten() {
                let case = Case::SourcelessPendingInsert { insert: read, seen, sources: Vec::new() };
                judged.assert_not_refuted(&refutation(vec![case]));
            }
        }
    }
}

#[test]
fn no_derivation_breaks_a_level() {
    for judged in tiny_histories(60) {
        let steps: Vec<StepId> = StepId::all(&judged.expanded).map(|(at, _)| at).collect();
        for subset in 0..1 << steps.len() {
            let kept = (0..steps.len()).filter(|index| subset >> index & 1 == 1).map(|index| steps[index]).collect();
            let derivation = TransactionDerivation { kept };
            for &level in &judged.kept {
                if let Ok(part) = derive(&judged.history, level, &derivation) {
                    assert!(
                        oracle::holds(&Sample::of(&part), level),
                        "{level}\n{}{}",
                        jsonl(&judged.history),
                        jsonl(&part)
                    );
                }
            }
        }
    }
}

#[test]
fn reading_ones_own_write_loses_no_update() {
    let history = concurrent("rw-register", &["0 ok [:w 1 1] [:w 1 2] [:r 1 2]", "1 ok [:r 1 2] [:w 1 3]"]);
    let at = |op, step| StepId { op, step };
    let anomaly = DirectAnomaly::LostUpdate { reads: [at(0, 2), at(1, 0)], writes: [at(0, 0), at(1, 1)] };
    for &level in Level::ISOLATION {
        assert!(check(&history, level, &TransactionProof::Direct(anomaly)).is_err(), "{level}");
    }
}
