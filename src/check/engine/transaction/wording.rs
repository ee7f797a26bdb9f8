//! Findings in words, with source lines.

use super::cycles;
use super::decide::Evidence;
use crate::check::words::capitalized;
use crate::kernel::history::{Dialect, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY};
use crate::kernel::verdict::{
    Case, DirectAnomaly, Edge, EdgeKind, Finding, Grounds, Proof, Refutation, Source, StepId, TransactionProof,
    Transactions,
};

/// The most cases, and edges of one cycle, that an explanation spells out.
const MOST_CASES: usize = 4;
const MOST_EDGES: usize = 12;

/// Why a cycle is a violation.
const CIRCLE: &str = "each transaction below must come before the next, and the last before the first";

/// Orders direct anomalies so that a cause comes before what it leads to.
pub(super) fn gravity(anomaly: &DirectAnomaly) -> u8 {
    match anomaly {
        DirectAnomaly::Garbage { .. } => 0,
        DirectAnomaly::Duplicate { .. } => 1,
        DirectAnomaly::Aborted { .. } => 2,
        DirectAnomaly::DirtyUpdate { .. } => 3,
        DirectAnomaly::Future { .. } => 4,
        DirectAnomaly::Diverging { .. } | DirectAnomaly::Reordered { .. } => 5,
        DirectAnomaly::Intermediate { .. } => 6,
        DirectAnomaly::Internal { .. } => 7,
        DirectAnomaly::LostUpdate { .. } => 8,
    }
}

/// Puts the steps and edges of one history into words.
#[derive(Clone, Copy, Debug)]
pub struct Wording<'a> {
    recorded: &'a Transactions<'a>,
    /// For a counterexample, each step's value as the source has it. Otherwise empty.
    quotes: &'a [String],
}

impl<'a> Wording<'a> {
    /// Tells of a history as it is.
    pub fn of(recorded: &'a Transactions<'a>) -> Wording<'a> {
        Wording { recorded, quotes: &[] }
    }

    /// Tells of a counterexample, with a quotation from the source for each of its steps.
    pub fn quoting(recorded: &'a Transactions<'a>, quotes: &'a [String]) -> Wording<'a> {
        Wording { recorded, quotes }
    }

    fn who(self, op: OpId) -> String {
        let (history, op) = (self.recorded.history, self.recorded.history.op(op));
        let (name, place) = (history.values.brief_label(op.process), history.locate(op));
        match history.header.dialect {
            _ if op.process.is_nil() => format!("the transaction on {place}"),
            Dialect::TxnV1 => format!("transaction {name} ({place})"),
            Dialect::Plume => format!("session {name} ({place})"),
            _ => format!("process {name} ({place})"),
        }
    }

    fn value(self, at: StepId) -> String {
        let history = self.recorded.history;
        match self.quotes.get((history.op(at.op).first_step + at.step) as usize) {
            Some(quote) => quote.clone(),
            None => history.values.brief(at.of(history).value),
        }
    }

    fn key(self, at: StepId) -> String {
        format!("key {}", self.recorded.history.values.brief(at.of(self.recorded.history).key))
    }

    fn read(self, at: StepId) -> String {
        format!("{} read {} from {}", self.who(at.op), self.value(at), self.key(at))
    }

    fn wrote(self) -> &'static str {
        if self.recorded.lists { "appended" } else { "wrote" }
    }

    fn write(self, at: StepId) -> String {
        format!("the {} that {} {}", self.value(at), self.who(at.op), self.wrote())
    }

    /// An edge's kind, with its key if it has one.
    pub fn label(self, edge: &Edge) -> String {
        let key = edge.steps().first().map(|at| self.recorded.history.values.brief(at.of(self.recorded.history).key));
        key.map_or_else(|| edge.kind().to_string(), |key| format!("{} {key}", edge.kind()))
    }

    /// Why the edge's first transaction precedes its second.
    pub fn edge(self, edge: &Edge) -> String {
        match *edge {
            Edge::Wr { write, read } => {
                format!("{} {} {} and {}", self.who(write.op), self.wrote(), self.value(write), self.read(read))
            }
            Edge::Ww { earlier, later, grounds } => {
                let (first, grounds) = (self.who(earlier.op), self.grounds(grounds));
                format!(
                    "{first} {} {} to {} before {}{grounds}",
                    self.wrote(),
                    self.value(earlier),
                    self.key(earlier),
                    self.write(later)
                )
            }
            Edge::Rw { read, seen: None, later, .. } => format!("{}, missing {}", self.read(read), self.write(later)),
            Edge::Rw { read, later, grounds, .. } => {
                format!("{}, missing {}, a later version{}", self.read(read), self.write(later), self.grounds(grounds))
            }
            Edge::Process { from, to } => format!("{} came before {} in its session", self.who(from), self.who(to)),
            Edge::Realtime { from, to } => format!("{} completed before {} began", self.who(from), self.who(to)),
        }
    }

    fn grounds(self, grounds: Grounds) -> String {
        match grounds {
            Grounds::Initial => String::new(),
            Grounds::Asserted => ", by the asserted version order".into(),
            Grounds::Listed(read) => format!(", since {} read {}", self.who(read.op), self.value(read)),
            Grounds::Updated(read) => format!(", whose writer had read {}", self.value(read)),
            Grounds::Process => ", by the order of the writers' session".into(),
            Grounds::Realtime => ", since one writer completed before the other began".into(),
            Grounds::Assumed => ", as supposed".into(),
        }
    }

    /// A line for each edge.
    fn cycle(self, cycle: &[Edge]) -> String {
        let mut text = String::new();
        for edge in cycle.iter().take(MOST_EDGES) {
            text += &format!("\n- {} ({}).", self.edge(edge), edge.kind());
        }
        if cycle.len() > MOST_EDGES {
            text += &format!("\n- {} more such steps lead back to the first.", cycle.len() - MOST_EDGES);
        }
        text
    }

    fn cases(self, refutation: &Refutation) -> String {
        let mut cases: Vec<&Case> = refutation.cases.iter().filter(|case| !case.is_split()).collect();
        if let [Case::Sourceless { read, .. }] = cases[..] {
            return capitalized(&format!(
                "{}, but each write of that value had been overwritten before this transaction began, or came after it.",
                self.read(*read)
            ));
        }
        // That a read has just one source goes without saying.
        cases.retain(|case| !matches!(case, Case::Sourceless { .. } | Case::Rivals(_)));
        let mut text = if refutation.supposes_sources() {
            let cycles = format!("Where steps are listed, {CIRCLE}");
            format!(
                "Several writes have the value that was read, and no choice among them explains the reads. {cycles}."
            )
        } else {
            format!("No order of the writes explains the reads. Whichever is supposed, {CIRCLE}.")
        };
        for case in cases.iter().take(MOST_CASES) {
            let cycle = case.cycle().unwrap_or_default();
            let sources = case.sources().iter().map(|source| self.source(source));
            let orders = cycle.iter().filter_map(Edge::assumption).map(|writes| self.order(writes, refutation));
            let supposed: Vec<String> = sources.chain(orders).take(MOST_EDGES).collect();
            text += &format!("\nSuppose that {}:{}", supposed.join(" and "), self.cycle(cycle));
            if let Case::SourcedAnomaly { anomaly, .. } = case {
                text += &format!("\n- {}", self.direct(anomaly));
            }
        }
        if cases.len() > MOST_CASES {
            text += &format!("\nThe other choices end the same way, in {} more cases.", cases.len() - MOST_CASES);
        }
        text
    }

    fn order(self, [first, second]: [StepId; 2], refutation: &Refutation) -> String {
        // Where values repeat, only its writer names a version.
        let name = |write| if refutation.supposes_sources() { self.write(write) } else { self.value(write) };
        format!("{} precedes {} on {}", name(first), name(second), self.key(first))
    }

    fn source(self, source: &Source) -> String {
        let (reader, key) = (self.who(source.read.op), self.key(source.read));
        let write = source.write.map_or("the initial value".into(), |write| self.write(write));
        match source.element {
            Some(index) => format!("element {} of {key} is {write}", index + 1),
            None => format!("{reader} saw {write} on {key}"),
        }
    }

    /// What a proof of a violation shows.
    pub(crate) fn proof(self, proof: &TransactionProof) -> Option<String> {
        match proof {
            TransactionProof::Direct(anomaly) => Some(self.direct(anomaly)),
            TransactionProof::Cycles(refutation) => Some(match refutation.sole_cycle() {
                Some(cycle) => format!("{}. No order fits, since {CIRCLE}:{}", summary(cycle), self.cycle(cycle)),
                None => self.cases(refutation),
            }),
            _ => None,
        }
    }

    fn direct(self, anomaly: &DirectAnomaly) -> String {
        let history = self.recorded.history;
        let element =
            |read: StepId, index| history.values.brief(self.recorded.elements(read.of(history).value)[index as usize]);
        let (read, fault) = match *anomaly {
            DirectAnomaly::Garbage { read, element: None } => {
                (read, format!("which nobody wrote. {DATA_INCONSISTENCY}"))
            }
            DirectAnomaly::Garbage { read, element: Some(index) } => {
                (read, format!("but nobody appended {}. {DATA_INCONSISTENCY}", element(read, index)))
            }
            DirectAnomaly::Duplicate { read, element: index } => {
                (read, format!("which holds {} more often than it was appended", element(read, index)))
            }
            DirectAnomaly::Aborted { read, write } => {
                (read, format!("which shows {}, though that transaction failed", self.write(write)))
            }
            DirectAnomaly::DirtyUpdate { read, aborted, committed } => (
                read,
                format!("where {} follows {} in a transaction that failed", self.write(committed), self.write(aborted)),
            ),
            DirectAnomaly::Intermediate { read, write } => (
                read,
                format!("the state after {}, which was not that transaction's last change to it", self.write(write)),
            ),
            DirectAnomaly::Future { read, write } => {
                (read, format!("before it {} {} itself. {DATA_INCONSISTENCY}", self.wrote(), self.value(write)))
            }
            DirectAnomaly::Diverging { read, other: None } => {
                (read, format!("which does not begin with the initial list. {DATA_INCONSISTENCY}"))
            }
            DirectAnomaly::Diverging { read, other: Some(other) } => (
                read,
                format!("and {} read {}: neither is a prefix of the other", self.who(other.op), self.value(other)),
            ),
            DirectAnomaly::Reordered { read, earlier, later } => (
                read,
                format!("but {} appended {} before {}", self.who(later.op), self.value(earlier), self.value(later)),
            ),
            DirectAnomaly::Internal { read } => {
                let steps = history.steps_of(history.op(read.op));
                let earlier = (0..read.step).rfind(|&step| steps[step as usize].key == read.of(history).key);
                let at = StepId { step: earlier.unwrap_or(read.step), ..read };
                let step = history.describe_step(&at.of(history), |_| self.value(at));
                (read, format!("which disagrees with its own earlier steps, among them {step}"))
            }
            DirectAnomaly::LostUpdate { reads: [first, second], writes } => {
                let [mine, theirs] = writes.map(|write| format!("{} {}", self.wrote(), self.value(write)));
                let (other, seen) = (self.who(second.op), self.value(second));
                (first, format!("and {mine}; {other} read {seen} and {theirs}, so neither saw the other's change"))
            }
        };
        capitalized(&format!("{}, {}.", self.read(read), fault.trim_end_matches('.')))
    }

    pub(super) fn unknown_source(self, read: StepId) -> String {
        format!(
            "{}, which no recorded transaction wrote; record its writer, or start the log from that version",
            self.read(read)
        )
    }

    pub(super) fn missing_interval(self, op: OpId) -> String {
        format!("{} has no start and end; record both on one clock, or check a level without real time", self.who(op))
    }

    pub(super) fn finding(self, evidence: &Evidence) -> Finding {
        let (anomaly, shape, proof) = match evidence {
            Evidence::Direct(anomaly, _) => (anomaly.name(), "", Some(TransactionProof::Direct(*anomaly))),
            Evidence::Cycles(refutation) => {
                let proof = Some(TransactionProof::Cycles(refutation.clone()));
                match refutation.sole_cycle() {
                    Some(cycle) => (cycles::name(cycle), shape(cycle), proof),
                    None => (Anomaly::NoValidExecution, "", proof),
                }
            }
            Evidence::Unsplit(_) => (Anomaly::NoValidExecution, "", None),
        };
        let mut explanation = proof.as_ref().and_then(|proof| self.proof(proof)).unwrap_or_default();
        match evidence {
            Evidence::Direct(_, count @ 2..) => explanation += &format!(" The history has {count} of these."),
            Evidence::Unsplit(refutation) => explanation = self.cases(refutation),
            _ => {}
        }
        let keys = self.keys(evidence);
        Finding {
            anomaly,
            key: keys.first().copied().filter(|&first| keys.iter().all(|&key| key == first)),
            ops: transactions(evidence),
            explanation,
            signature: format!("{anomaly}{shape}"),
            proof: proof.map(Proof::Transaction),
        }
    }

    /// The keys that the evidence speaks of, with repeats.
    pub(super) fn keys(self, evidence: &Evidence) -> Vec<Value> {
        evidence.steps().iter().map(|at| at.of(self.recorded.history).key).collect()
    }
}

/// Every transaction that the evidence needs, once: first those that only give grounds, then those on its cycles.
fn transactions(evidence: &Evidence) -> Vec<OpId> {
    let mut all: Vec<OpId> = evidence.steps().iter().map(|at| at.op).collect();
    if let Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) = evidence {
        all.extend(refutation.cycles().flatten().map(|edge| edge.ends()[0]));
    }
    let mut seen = foldhash::HashSet::default();
    let mut ops: Vec<OpId> = all.into_iter().rev().filter(|&op| seen.insert(op)).collect();
    ops.reverse();
    ops
}

/// The edges that make the cycle the anomaly that it is: its anti-dependencies, up to two, or else its weakest
/// dependency. Its length and its other edges are those that the search met first, and differ from run to run.
fn shape(cycle: &[Edge]) -> &'static str {
    let count = |kind| cycle.iter().filter(|edge| edge.kind() == kind).count();
    match (count(EdgeKind::Rw), count(EdgeKind::Wr)) {
        (2.., _) => ":rw,rw",
        (1, _) => ":rw",
        (0, 1..) => ":wr",
        (0, 0) => ":ww",
    }
}

/// What such a cycle is called in plain words.
fn summary(cycle: &[Edge]) -> &'static str {
    use EdgeKind::*;
    match cycle.iter().map(Edge::kind).collect::<Vec<_>>()[..] {
        [Rw, Rw] => "Write skew",
        [Wr, Rw] => "Read skew",
        [Ww, Rw] => "An unseen earlier write",
        [Realtime | Process, Rw] => "A stale read",
        [Wr, Rw, Wr, Rw] => "A long fork",
        ref kinds if kinds.iter().all(|&kind| kind == Ww) => "A cycle of writes",
        ref kinds if kinds.iter().all(|&kind| kind == Ww || kind == Wr) => "Circular information flow",
        _ => "A dependency cycle",
    }
}
