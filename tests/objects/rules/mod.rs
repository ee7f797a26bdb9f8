//! The levels that a scan decides, against oracles that are written from their definitions.

mod examples;
mod kafka;
mod oracles;

use std::collections::BTreeSet;

use fastrand::Rng;
use histsweep::internals::check::reduce;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::objects::{Claim, ObjectProof};
use histsweep::internals::kernel::verdict::{Anomaly, Proof};
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Verdict};
use rayon::prelude::*;
use serde_json::{Value as Json, json};

use crate::oracle::{Case, Size};
use crate::{analyse, cases, read, registry};

/// The `ret` of an operation with no completion.
const NEVER: usize = usize::MAX;
/// Every claim is tried on one history in this many.
const ENUMERATED: u64 = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Ok,
    Fail,
    Info,
}

#[derive(Clone)]
struct Op {
    process: usize,
    key: u8,
    is_keyed: bool,
    /// Whether a read of any key completed.
    run_has_a_read: bool,
    f: &'static str,
    input: Json,
    output: Json,
    end: End,
    is_final: bool,
    call: usize,
    ret: usize,
}

impl Op {
    fn ok(&self) -> bool {
        self.end == End::Ok
    }

    fn precedes(&self, other: &Op) -> bool {
        self.ok() && self.ret < other.call
    }

    /// Whether it may have taken effect by the time `other` returned.
    fn may_precede(&self, other: &Op) -> bool {
        self.end != End::Fail && self.call < other.ret
    }
}

/// A function, its argument and its result.
type Draft = (&'static str, Json, Json);

/// A workload at a level.
struct Subject {
    model: &'static str,
    level: Level,
    /// To choose among.
    initials: &'static [&'static str],
    /// Draws the nth operation of a history.
    draw: fn(&mut Rng, usize) -> Draft,
    /// Judges one key from its initial value.
    oracle: fn(&[Op], &Json) -> Verdict,
}

/// Gives `drafts` processes, outcomes and a random interleaving.
fn schedule(drafts: Vec<Draft>, keys: u8, rng: &mut Rng) -> Vec<Op> {
    let (mut ops, mut open, mut position) = (Vec::<Op>::new(), [None::<usize>; 3], 0);
    let (marks_finals, mut drafts) = (rng.u8(..3) == 0, drafts.into_iter().peekable());
    let mut processes = [0, 1, 2];
    while drafts.peek().is_some() || open.iter().any(Option::is_some) {
        // Leaning toward one client makes operations that follow one another common.
        let client = rng.usize(..6).saturating_sub(3);
        position += 1;
        if let Some(index) = open[client].take() {
            let op = &mut ops[index];
            op.ret = if op.end == End::Info && rng.bool() { NEVER } else { position };
            processes[client] += if op.end == End::Info { 3 } else { 0 };
        } else if let Some((f, input, output)) = drafts.next() {
            let end = [End::Fail, End::Info].get(rng.usize(..9)).copied().unwrap_or(End::Ok);
            let is_final = marks_finals && f == "read" && rng.bool();
            open[client] = Some(ops.len());
            let (process, key) = (processes[client], rng.u8(..keys));
            ops.push(Op {
                process,
                key,
                is_keyed: keys > 1,
                run_has_a_read: false,
                f,
                input,
                output,
                end,
                is_final,
                call: position,
                ret: NEVER,
            });
        }
    }
    let run_has_a_read = ops.iter().any(|op| op.f == "read" && op.ok());
    ops.into_iter().map(|op| Op { run_has_a_read, ..op }).collect()
}

fn text(model: &str, initial: &Json, ops: &[Op]) -> String {
    let mut events = Vec::new();
    for op in ops {
        let event = |kind: &str, value: &Json| {
            let mut event =
                json!({"type": kind, "process": op.process, "f": op.f, "value": value, "final?": op.is_final});
            if op.is_keyed {
                event["key"] = op.key.into();
            }
            format!("{event}\n")
        };
        events.push((op.call, event("invoke", &op.input)));
        match op.end {
            _ if op.ret == NEVER => {}
            End::Ok => events.push((op.ret, event("ok", &op.output))),
            End::Fail => events.push((op.ret, event("fail", &op.input))),
            End::Info => events.push((op.ret, event("info", &op.input))),
        }
    }
    events.sort();
    let header = format!(r#"{{"histsweep":1,"keys_split":true,"model":"{model}","initial":{initial}}}"#);
    header + "\n" + &events.into_iter().map(|(_, line)| line).collect::<String>()
}

/// Every claim about at most three of `count` operations, and about one that does not exist.
fn all_claims(count: u32, anomalies: &BTreeSet<Anomaly>) -> Vec<Claim> {
    let mut claims = Vec::new();
    for c in 0..=count {
        claims.extend([Claim::Malformed, Claim::OutOfBounds, Claim::Unreachable].map(|claim| claim(c)));
        claims.extend([Claim::Invented(c), Claim::Overdrawn(c), Claim::WrongTotal(None, c)]);
        let mut others = vec![vec![]];
        for b in 0..count {
            let pairs = [Claim::CountFell, Claim::Lost, Claim::Diverged, Claim::Duplicate, Claim::Fork];
            claims.extend(pairs.map(|claim| claim(b, c)));
            claims.push(Claim::WrongTotal(Some(b), c));
            others.push(vec![b]);
            others.extend((0..count).map(|a| vec![a, b]));
        }
        for others in others {
            claims.extend(anomalies.iter().map(|&anomaly| Claim::Shows(anomaly, others.clone(), c)));
            claims.push(Claim::Undelivered(others, c));
        }
    }
    claims
}

fn proves(history: &History, level: Level, proof: ObjectProof) -> bool {
    verify::check(history, level, &Proof::Object(proof), registry().catalogue()).is_ok()
}

/// One random history, and what the oracle says of it.
fn draw_case(subject: &Subject, seed: u64) -> (String, Verdict) {
    let mut rng = Rng::with_seed(seed);
    let keys = if rng.u8(..4) == 0 { 2 } else { 1 };
    let drafts = (0..rng.usize(1..=6)).map(|nth| (subject.draw)(&mut rng, nth)).collect();
    let ops = schedule(drafts, keys, &mut rng);
    let initial = serde_json::from_str(rng.choice(subject.initials).unwrap()).unwrap();
    let of_key = |key| ops.iter().filter(|op| op.key == key).cloned().collect::<Vec<_>>();
    let verdicts: Vec<_> =
        (0..keys).map(of_key).filter(|ops| !ops.is_empty()).map(|ops| (subject.oracle)(&ops, &initial)).collect();
    let worst = [Verdict::Violation, Verdict::Unknown].into_iter().find(|verdict| verdicts.contains(verdict));
    (text(subject.model, &initial, &ops), worst.unwrap_or(Verdict::Consistent))
}

/// Compares one verdict with the oracle's, checks each proof and counterexample, and gives the anomalies.
fn compare(level: Level, text: &str, expected: Verdict) -> Vec<Anomaly> {
    let mut history = read(text);
    let result = analyse(&mut history, Some(level)).results.remove(0);
    assert_eq!(proves(&history, level, ObjectProof::Scan), expected == Verdict::Consistent, "{expected} of\n{text}");
    if !history.ops.iter().any(|op| op.is_ok()) {
        return Vec::new();
    }
    assert_eq!(result.verdict(), expected, "{:?} of\n{text}", result.outcome.conclusion);
    assert_eq!(result.verified, expected != Verdict::Unknown, "{text}");
    let findings = result.outcome.conclusion.findings();
    for finding in findings {
        let reduction = reduce::reduce(&history, level, finding, registry(), &Budget::default()).unwrap();
        assert!(reduction.minimal && reduction.finding.proof.is_some(), "{finding:?} of\n{text}");
        assert_eq!(reduction.finding.anomaly, finding.anomaly, "{text}");
    }
    findings.iter().map(|finding| finding.anomaly).collect()
}

/// Runs `count` cases, and requires that they have just the `anomalies`, that some pass, and that no claim holds of any
/// that is not a violation.
fn agree(level: Level, count: u64, anomalies: &str, draw: impl Fn(u64) -> (String, Verdict) + Sync) {
    let cases: Vec<_> = (0..count).into_par_iter().map(&draw).collect();
    let found: BTreeSet<Anomaly> =
        cases.par_iter().flat_map_iter(|(text, expected)| compare(level, text, *expected)).collect();
    let expected: BTreeSet<Anomaly> = anomalies.split_whitespace().map(|name| name.parse().unwrap()).collect();
    assert_eq!(found, expected);
    assert!(cases.iter().any(|(_, verdict)| *verdict == Verdict::Consistent));
    let innocent: Vec<_> = cases.iter().filter(|(_, verdict)| *verdict != Verdict::Violation).collect();
    innocent.par_iter().step_by((ENUMERATED as usize * found.len().div_ceil(3)).max(1)).for_each(|(text, _)| {
        let mut history = read(text);
        analyse(&mut history, Some(level));
        for claim in all_claims(history.ops.len() as u32, &found) {
            assert!(!proves(&history, level, ObjectProof::Claim(claim.clone())), "{claim:?} of\n{text}");
        }
    });
}

impl Subject {
    fn agrees(self, anomalies: &str) {
        agree(self.level, cases(1500), anomalies, |seed| draw_case(&self, seed));
    }
}

#[test]
fn no_claim_refutes_an_order_that_brute_force_finds() {
    for model in ["counter", "queue", "stack", "bounded-queue", "priority-queue"] {
        let accepted = |seed| {
            let case = Case::random(model, Size { operations: 5, processes: 3 }, seed);
            let (mut history, mut accepted) = (read(&case.text()), 0);
            analyse(&mut history, None);
            for (level, holds) in
                [(Level::Linearizable, case.is_linearizable()), (Level::Sequential, case.is_sequential())]
            {
                for claim in all_claims(history.ops.len() as u32, &BTreeSet::new()) {
                    let is_accepted = proves(&history, level, ObjectProof::Claim(claim.clone()));
                    assert!(!(is_accepted && holds), "{claim:?} at {level} of\n{}", case.text());
                    accepted += u64::from(is_accepted);
                }
            }
            accepted
        };
        let accepted: u64 = (0..cases(1500) / 50).into_par_iter().map(accepted).sum();
        assert!(accepted > 0 || model != "counter");
    }
}
