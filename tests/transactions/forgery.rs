//! The proof checker against damaged and borrowed proofs.

use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::transactions::TransactionProof;
use histsweep::internals::kernel::transactions::verify::check;
use histsweep::internals::kernel::verdict::{Proof, Verdict};
use serde_json::{Value as Json, json};

use crate::oracle;
use crate::random::Sample;
use crate::support::{conclude, concurrent, jsonl, seeds, sequential};

fn proofs(conclusion: Conclusion) -> Vec<TransactionProof> {
    let proofs = match conclusion {
        Conclusion::Consistent(witness) => Vec::from_iter(witness),
        other => other.findings().iter().filter_map(|finding| finding.proof.clone()).collect(),
    };
    proofs
        .into_iter()
        .filter_map(|proof| if let Proof::Transaction(proof) = proof { Some(proof) } else { None })
        .collect()
}

/// Every value that differs from `json` in one place: a number, a name, or an item dropped, repeated or moved.
fn damaged(json: &Json) -> Vec<Json> {
    const GROUNDS: [&str; 5] = ["initial", "asserted", "process", "realtime", "assumed"];
    match json {
        Json::Number(n) => {
            let n = n.as_u64().unwrap();
            [0, 1, 2, 3, 4, u32::MAX.into()].into_iter().filter(|&other| other != n).map(Json::from).collect()
        }
        Json::String(name) => GROUNDS.into_iter().filter(|other| other != name).map(Json::from).collect(),
        Json::Array(items) => (0..items.len())
            .flat_map(|index| {
                let with = |new: &[Json]| Json::Array([&items[..index], new, &items[index + 1..]].concat());
                let swapped = items.get(index + 1).filter(|&next| *next != items[index]).map(|_| {
                    let mut items = items.clone();
                    items.swap(index, index + 1);
                    Json::Array(items)
                });
                let changed = damaged(&items[index]).into_iter().map(|item| with(&[item]));
                changed
                    .chain([with(&[]), with(&[items[index].clone(), items[index].clone()])])
                    .chain(swapped)
                    .collect::<Vec<_>>()
            })
            .collect(),
        Json::Object(fields) => (fields.iter())
            .flat_map(|(name, value)| {
                damaged(value).into_iter().chain((!value.is_null()).then_some(Json::Null)).map(move |value| {
                    let mut fields = fields.clone();
                    fields[name] = value;
                    Json::Object(fields)
                })
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn forgeries(proof: &TransactionProof) -> impl Iterator<Item = TransactionProof> + use<> {
    damaged(&json!(proof)).into_iter().filter_map(|json| serde_json::from_value(json).ok())
}

/// A proof has as many forgeries as it has parts, each as large as itself, and a few splits into cases are huge.
const MOST_BYTES_TO_DAMAGE: usize = 4000;

/// Some damage gives another true proof, so what counts is that nothing accepted is false.
#[test]
fn no_accepted_proof_is_of_a_false_verdict() {
    let plain = seeds(1500).step_by(10).map(|seed| (seed, Sample::new(seed)));
    for (seed, sample) in plain.chain(seeds(1500).step_by(25).map(|seed| (seed, Sample::with_rows(seed)))) {
        let history = sample.history();
        let mut own: Vec<_> = Level::ISOLATION.iter().flat_map(|&level| proofs(conclude(&history, level))).collect();
        // A neighbour has much the same steps, so its proofs nearly fit.
        own.extend(
            Level::ISOLATION.iter().flat_map(|&level| proofs(conclude(&sample.neighbour(seed).history(), level))),
        );
        own.sort_by_cached_key(|proof| json!(proof).to_string());
        own.dedup();
        let is_small = |proof: &&TransactionProof| json!(proof).to_string().len() <= MOST_BYTES_TO_DAMAGE;
        let all: Vec<_> = own.iter().filter(is_small).flat_map(forgeries).chain(own.clone()).collect();
        for &level in Level::ISOLATION {
            let wrong = if oracle::holds(&sample, level) { Verdict::Violation } else { Verdict::Consistent };
            let accepted = all.iter().find(|proof| check(&history, level, proof) == Ok(wrong));
            assert_eq!(accepted, None, "seed {seed} at {level}\n{}", jsonl(&history));
        }
    }
}

#[test]
fn a_tight_proof_survives_no_damage() {
    let (lists, registers) = ("list-append", "rw-register");
    let cases: [(History, Level); 12] = [
        (sequential(lists, &["0 ok [:append 1 1]", "1 ok [:r 1 [1]]", "2 ok [:append 1 2]"]), Level::Serializable),
        (sequential(registers, &["0 ok [:w 1 1]", "1 ok [:w 2 1]"]), Level::StrongSnapshotIsolation),
        (sequential(registers, &["0 ok [:w 1 1]", "0 ok [:w 2 1]"]), Level::StrongSessionSerializable),
        (sequential(registers, &["0 ok [:w 1 1]", "1 ok [:w 1 2]", "2 ok [:r 1 1]"]), Level::StrictSerializable),
        (concurrent(registers, &["0 info [:w 1 1] [:w 2 1]", "1 ok [:r 1 1] [:r 2 nil]"]), Level::ReadAtomic),
        (
            concurrent(registers, &["0 ok [:w 1 1] [:w 2 1]", "1 ok [:w 1 2] [:w 2 2]", "2 ok [:r 1 1] [:r 2 2]"]),
            Level::Serializable,
        ),
        (concurrent(registers, &["0 ok [:r 1 nil] [:w 1 1]", "1 ok [:r 1 nil] [:w 1 2]"]), Level::SnapshotIsolation),
        (concurrent(registers, &["0 ok [:w 1 1] [:w 1 2]", "1 ok [:r 1 1]"]), Level::ReadCommitted),
        (concurrent(lists, &["0 fail [:append 1 1]", "1 ok [:append 1 2]", "2 ok [:r 1 [1 2]]"]), Level::ReadCommitted),
        (concurrent(lists, &["0 ok [:append 1 1] [:append 1 2]", "1 ok [:r 1 [2]]"]), Level::ReadCommitted),
        (concurrent(lists, &["0 ok [:append 1 1]", "1 ok [:r 1 [1 7]]"]), Level::ReadUncommitted),
        (
            concurrent(
                lists,
                &["0 ok [:append 1 1] [:append 2 1]", "1 ok [:append 1 2] [:append 2 2]", "2 ok [:r 1 [1]] [:r 2 [2]]"],
            ),
            Level::ReadUncommitted,
        ),
    ];
    for (history, level) in cases {
        let proof = proofs(conclude(&history, level)).remove(0);
        let as_set = |proof: &TransactionProof| {
            let TransactionProof::Cycles(refutation) = proof else { return None };
            let mut parts: Vec<_> = refutation.cycles().flatten().map(|edge| format!("{edge:?}")).collect();
            parts.sort();
            parts.dedup();
            Some(parts)
        };
        // Turning a cycle, or repeating a case, leaves it the same proof.
        for forgery in
            forgeries(&proof).filter(|forgery| as_set(forgery).is_none() || as_set(forgery) != as_set(&proof))
        {
            assert!(check(&history, level, &forgery).is_err(), "{forgery:?} for {proof:?}");
        }
    }
}
