//! Puts steps, edges and proofs into sentences, with source lines.

use super::naming;
use crate::check::words::capitalized;
use crate::kernel::history::{OpId, Step, StepKind};
use crate::kernel::transactions::{
    Case, DirectAnomaly, Edge, EdgeKind, Grounds, Predicate, Refutation, Source, StepId, TransactionProof, Transactions,
};
use crate::kernel::verdict::DATA_INCONSISTENCY;

/// The most cases, and edges of one cycle, that an explanation spells out.
const MOST_CASES: usize = 4;
const MOST_EDGES: usize = 12;

/// Why a cycle is a violation.
const CIRCLE: &str = "each transaction below must come before the next, and the last before the first";

/// Puts the steps and edges of one history into words.
#[derive(Clone, Copy, Debug)]
pub struct Wording<'a> {
    recorded: &'a Transactions<'a>,
    /// For a counterexample, each step's value as the source has it. Otherwise empty.
    quotes: &'a [String],
}

impl<'a> Wording<'a> {
    /// Describes a history as it is.
    pub fn of(recorded: &'a Transactions<'a>) -> Wording<'a> {
        Wording { recorded, quotes: &[] }
    }

    /// Describes a counterexample, with a quotation from the source for each of its steps.
    pub fn quoting(recorded: &'a Transactions<'a>, quotes: &'a [String]) -> Wording<'a> {
        Wording { recorded, quotes }
    }

    fn step(self, at: StepId) -> Step {
        at.of(self.recorded.history)
    }

    /// "process 3 (line 12)".
    fn transaction(self, op: OpId) -> String {
        self.transaction_at(op, self.recorded.history.locate(self.recorded.history.op(op)))
    }

    /// The same for the transaction of a step, with the line of that step if it has one of its own.
    fn who(self, at: StepId) -> String {
        match self.recorded.history.step_line(self.recorded.history.op(at.op), at.step) {
            Some(line) => self.transaction_at(at.op, format!("line {line}")),
            None => self.transaction(at.op),
        }
    }

    fn transaction_at(self, op: OpId, place: String) -> String {
        let (history, op) = (self.recorded.history, self.recorded.history.op(op));
        let name = history.values.brief_label(op.process);
        if op.process.is_nil() {
            return format!("the transaction on {place}");
        }
        format!("{} {name} ({place})", history.conventions().process_noun)
    }

    fn value(self, at: StepId) -> String {
        let history = self.recorded.history;
        match self.quotes.get((history.op(at.op).first_step + at.step) as usize) {
            Some(quote) => quote.clone(),
            None => history.values.brief(self.step(at).value),
        }
    }

    fn key(self, at: StepId) -> String {
        format!("key {}", self.recorded.history.values.brief(self.step(at).key))
    }

    /// The predicate that a read is part of.
    fn predicate(self, at: StepId) -> Option<String> {
        let values = &self.recorded.history.values;
        Some(values.brief(Predicate::unnarrowed(self.recorded.expansion?.predicate(at)?, values)))
    }

    /// What a read found: "read 5 from key 1".
    fn found(self, at: StepId) -> String {
        let (step, key) = (self.step(at), self.key(at));
        match self.predicate(at) {
            Some(predicate) if step.kind.is_left_out() => format!("scanned {predicate} and did not get {key}"),
            Some(predicate) => format!("scanned {predicate} and got {} for {key}", self.value(at)),
            None if step.kind == StepKind::Exists => format!("found a row at {key}"),
            None if step.value.is_nil() && self.recorded.expansion.is_some() => format!("found no row at {key}"),
            None => format!("read {} from {key}", self.value(at)),
        }
    }

    /// The same with its transaction as the subject.
    fn read(self, at: StepId) -> String {
        format!("{} {}", self.who(at), self.found(at))
    }

    fn verb(self, write: StepId) -> &'static str {
        match self.step(write).kind {
            StepKind::Append => "appended",
            StepKind::Insert => "inserted",
            StepKind::Delete => "deleted",
            _ => "wrote",
        }
    }

    /// What a write did: "wrote 5".
    fn did(self, write: StepId) -> String {
        match self.step(write).kind {
            StepKind::Delete => "deleted the row".to_owned(),
            _ => format!("{} {}", self.verb(write), self.value(write)),
        }
    }

    /// The same with its key: "wrote 5 to key 1".
    fn did_to_key(self, write: StepId) -> String {
        match self.step(write).kind {
            StepKind::Delete => format!("deleted {}", self.key(write)),
            StepKind::Insert => format!("{} at {}", self.did(write), self.key(write)),
            _ => format!("{} to {}", self.did(write), self.key(write)),
        }
    }

    /// A write as a noun: "the 5 that process 3 (line 12) wrote".
    fn write(self, at: StepId) -> String {
        match self.step(at).kind {
            StepKind::Delete => format!("the delete by {}", self.who(at)),
            _ => format!("the {} that {} {}", self.value(at), self.who(at), self.verb(at)),
        }
    }

    /// An edge's kind, with its key if it has one.
    pub fn label(self, edge: &Edge) -> String {
        match edge.steps().first() {
            Some(&at) => format!("{} {}", edge.kind(), self.recorded.history.values.brief(self.step(at).key)),
            None => edge.kind().to_string(),
        }
    }

    /// Why the edge's first transaction precedes its second.
    pub fn edge(self, edge: &Edge) -> String {
        match *edge {
            Edge::Wr { write, read } => format!("{} {} and {}", self.who(write), self.did(write), self.read(read)),
            Edge::Ww { earlier, later, grounds } => {
                let (first, grounds) = (self.who(earlier), self.grounds(grounds));
                format!("{first} {} before {}{grounds}", self.did_to_key(earlier), self.write(later))
            }
            Edge::Rw { read, seen: None, later, .. } => format!("{}, missing {}", self.read(read), self.write(later)),
            Edge::Rw { read, later, grounds, .. } => {
                format!("{}, missing {}, a later version{}", self.read(read), self.write(later), self.grounds(grounds))
            }
            Edge::Inserted { insert, seen, later, grounds } => {
                let since = seen.map_or("the start".to_owned(), |seen| self.write(seen));
                let (insert, grounds) =
                    (format!("{} {}", self.who(insert), self.did_to_key(insert)), self.grounds(grounds));
                format!(
                    "{insert}, which had had no row since {since}, so it came before {}{grounds}",
                    self.write(later)
                )
            }
            Edge::Process { from, to } => {
                format!("{} came before {} in its session", self.transaction(from), self.transaction(to))
            }
            Edge::Realtime { from, to } => {
                format!("{} completed before {} began", self.transaction(from), self.transaction(to))
            }
        }
    }

    fn grounds(self, grounds: Grounds) -> String {
        match grounds {
            Grounds::Initial => String::new(),
            Grounds::Asserted => ", by the asserted version order".into(),
            Grounds::Listed(read) => format!(", since {} read {}", self.who(read), self.value(read)),
            Grounds::Updated(read) if self.step(read).kind.is_about_rows() => {
                ", whose writer had seen the earlier version".into()
            }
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

    /// What such a cycle is called in plain words.
    fn title(self, cycle: &[Edge]) -> &'static str {
        use EdgeKind::*;
        let kinds: Vec<EdgeKind> = cycle.iter().map(Edge::kind).collect();
        let has_phantom = cycle.iter().any(|edge| edge.is_phantom(self.recorded.history));
        match kinds[..] {
            [Rw, Rw] if has_phantom => "Write skew through a phantom",
            [Realtime | Process, Rw] if has_phantom => "A stale scan, which missed a phantom row",
            _ if has_phantom => "A phantom",
            [Rw, Rw] => "Write skew",
            [Wr, Rw] => "Read skew",
            [Ww, Rw] => "An unseen earlier write",
            [Realtime | Process, Rw] => "A stale read",
            [Wr, Rw, Wr, Rw] => "A long fork",
            _ if naming::is_duplicate_insert(self.recorded.history, cycle.iter().flat_map(Edge::steps)) => {
                "An insert of a key that had a row"
            }
            _ if kinds.iter().all(|&kind| kind == Ww) => "A cycle of writes",
            _ if kinds.iter().all(|&kind| kind == Ww || kind == Wr) => "Circular information flow",
            _ => "A dependency cycle",
        }
    }

    /// A proof by cases.
    pub(super) fn cases(self, refutation: &Refutation) -> String {
        let history = self.recorded.history;
        let mut cases: Vec<&Case> = refutation.cases.iter().filter(|case| !case.is_split()).collect();
        // That a read has exactly one source goes without saying.
        let is_spelled_out = |case: &&Case| case.cycle().is_some() || matches!(case, Case::SourcedAnomaly { .. });
        if !cases.iter().any(is_spelled_out) {
            let sourceless = cases.iter().find_map(|case| match **case {
                Case::SourcelessPendingInsert { insert, .. } => Some(insert),
                Case::Sourceless { read, .. } if cases.len() == 1 => Some(read),
                _ => None,
            });
            if let Some(read) = sourceless {
                return self.sourceless(read);
            }
        }
        cases.retain(is_spelled_out);
        let listed = format!("Where steps are listed, {CIRCLE}.");
        let mut text = if refutation.cycles().flatten().any(|edge| edge.is_phantom(history)) {
            format!("A phantom. A scan left out a row, and no version of its key explains that. {listed}")
        } else if naming::is_duplicate_insert(history, refutation.steps()) {
            format!(
                "An insert of a key that had a row. No order of the writes leaves it empty for each insert. {listed}"
            )
        } else if refutation.supposes_sources() {
            format!(
                "Several writes have the value that was read, and no choice among them explains the reads. {listed}"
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

    /// A read or an insert whose every source is ruled out by sessions or real time.
    fn sourceless(self, read: StepId) -> String {
        const TOO_EARLY_OR_LATE: &str = "had been overwritten before this transaction began, or came after it";
        let kind = self.step(read).kind;
        capitalized(&if kind == StepKind::Insert {
            format!(
                "{} {}, but that key had a row, and no delete can have come between.",
                self.who(read),
                self.did_to_key(read)
            )
        } else if kind.is_left_out() {
            format!("A phantom: {}, but each version that does not match {TOO_EARLY_OR_LATE}.", self.read(read))
        } else if kind == StepKind::Exists {
            format!("{}, but each write of a row there {TOO_EARLY_OR_LATE}.", self.read(read))
        } else {
            format!("{}, but each write of that value {TOO_EARLY_OR_LATE}.", self.read(read))
        })
    }

    fn order(self, [first, second]: [StepId; 2], refutation: &Refutation) -> String {
        // Where values repeat, only its writer tells a version from the others.
        let may_repeat = refutation.supposes_sources() || self.recorded.expansion.is_some();
        let name = |write| if may_repeat { self.write(write) } else { self.value(write) };
        format!("{} precedes {} on {}", name(first), name(second), self.key(first))
    }

    fn source(self, source: &Source) -> String {
        let (reader, key) = (self.who(source.read), self.key(source.read));
        let write = source.write.map_or("the initial value".into(), |write| self.write(write));
        match source.element {
            Some(index) => format!("element {} of {key} is {write}", index + 1),
            None if self.step(source.read).kind == StepKind::Insert => {
                format!("{reader} inserted {key} right after {write}")
            }
            None => format!("{reader} saw {write} on {key}"),
        }
    }

    /// What a proof of a violation shows.
    pub(crate) fn proof(self, proof: &TransactionProof) -> Option<String> {
        match proof {
            TransactionProof::Direct(anomaly) => Some(self.direct(anomaly)),
            TransactionProof::Cycles(refutation) => Some(match refutation.sole_cycle() {
                Some(cycle) => format!("{}. No order fits, since {CIRCLE}:{}", self.title(cycle), self.cycle(cycle)),
                None => self.cases(refutation),
            }),
            _ => None,
        }
    }

    fn direct(self, anomaly: &DirectAnomaly) -> String {
        let values = &self.recorded.history.values;
        let element = |read, index| values.brief(self.recorded.elements(self.step(read).value)[index as usize]);
        let (read, fault) = match *anomaly {
            DirectAnomaly::Garbage { read, element: None } => {
                (read, format!("which nobody wrote. {DATA_INCONSISTENCY}"))
            }
            DirectAnomaly::Garbage { read, element: Some(index) } => {
                (read, format!("but nobody appended {}. {DATA_INCONSISTENCY}", element(read, index)))
            }
            DirectAnomaly::Omitted { read } => {
                let initial = values.brief(self.recorded.initial(self.step(read).key));
                (read, format!("though that row started as {initial} and has matched ever since"))
            }
            DirectAnomaly::Mismatched { read } => {
                match self.recorded.expansion.map(|it| it.values_returned(read).len()) {
                    Some(rows @ 2..) => (read, format!("as one of {rows} rows with that key")),
                    _ => (read, "a row that does not match".to_owned()),
                }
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
                (read, format!("before it {} itself. {DATA_INCONSISTENCY}", self.did(write)))
            }
            DirectAnomaly::Diverging { read, other: None } => {
                (read, format!("which does not begin with the initial list. {DATA_INCONSISTENCY}"))
            }
            DirectAnomaly::Diverging { read, other: Some(other) } => {
                (read, format!("and {} read {}: neither is a prefix of the other", self.who(other), self.value(other)))
            }
            DirectAnomaly::Reordered { read, earlier, later } => {
                (read, format!("but {} appended {} before {}", self.who(later), self.value(earlier), self.value(later)))
            }
            DirectAnomaly::Internal { read } if self.recorded.expansion.is_some() => return self.changed_row(read),
            DirectAnomaly::Internal { read } => {
                let history = self.recorded.history;
                let steps = history.steps_of(history.op(read.op));
                let earlier = (0..read.step).rfind(|&step| steps[step as usize].key == self.step(read).key);
                let at = StepId { step: earlier.unwrap_or(read.step), ..read };
                let step = history.describe_step(&self.step(at), |_| self.value(at));
                (read, format!("which disagrees with its own earlier steps, among them {step}{}", self.own_line(at)))
            }
            DirectAnomaly::LostUpdate { reads: [first, second], writes } => {
                let [mine, theirs] = writes.map(|write| self.did(write));
                let seen = match self.step(second).kind {
                    StepKind::Exists => "found the same row".to_owned(),
                    _ => format!("read {}", self.value(second)),
                };
                let other = self.who(second);
                (first, format!("and {mine}; {other} {seen} and {theirs}, so neither saw the other's change"))
            }
        };
        capitalized(&format!("{}, {}.", self.read(read), fault.trim_end_matches('.')))
    }

    /// " on line 7" if the step has a line of its own.
    fn own_line(self, at: StepId) -> String {
        let line = self.recorded.history.step_line(self.recorded.history.op(at.op), at.step);
        line.map(|line| format!(" on line {line}")).unwrap_or_default()
    }

    /// A read of a row that contradicts an earlier step of its transaction.
    fn changed_row(self, read: StepId) -> String {
        let earlier = self.recorded.contradicted_step(read).unwrap_or(read);
        let [first, second] = [earlier, read].map(|at| self.step(at).kind);
        let title = match first.is_read() {
            true if first.is_left_out() || second.is_left_out() => "A phantom",
            true => "A non-repeatable read",
            false => "A transaction missed its own write",
        };
        let before = if first.is_read() { self.found(earlier) } else { self.did_to_key(earlier) };
        format!("{title}: {} {before}, and then{} it {}.", self.who(earlier), self.own_line(read), self.found(read))
    }

    pub(super) fn unknown_source(self, read: StepId) -> String {
        format!(
            "{}, which no recorded transaction wrote; record its writer, or start the log from that version",
            self.read(read)
        )
    }

    pub(super) fn missing_interval(self, op: OpId) -> String {
        let who = self.transaction(op);
        format!("{who} has no start and end; record both on one clock, or check a level without real time")
    }
}
