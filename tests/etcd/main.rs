//! etcd's robustness reports.

mod oracle;

use std::collections::BTreeMap;

use histsweep::internals::check::analysis::{self, Answered, Options};
use histsweep::internals::check::engine::etcd;
use histsweep::internals::check::format::{self, etcd::heading};
use histsweep::internals::check::generate::Settings;
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::reduce::{self, Reduction};
use histsweep::internals::check::workload::generate;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::etcd::{EtcdClaim, EtcdProof};
use histsweep::internals::kernel::verdict::{Proof, Rejected};
use histsweep::internals::kernel::verify;
use histsweep::{History, Level, Registry, Verdict};
use serde_json::{Value as Json, json};

fn cases() -> u64 {
    std::env::var("HISTSWEEP_CASES").map_or(3000, |count| count.parse().unwrap())
}

fn read(text: &str) -> Result<History, String> {
    let read = format::read(&mut text.as_bytes(), "", None, &Budget::default());
    read.map(|(history, _)| history).map_err(|error| error.to_string())
}

fn answer(history: History, registry: &Registry) -> Answered {
    analysis::pose(history, &Options::default(), registry).answer(registry, &Budget::default())
}

fn prove(history: &History, proof: EtcdProof, registry: &Registry) -> Result<Verdict, Rejected> {
    verify::check(history, Level::Linearizable, &Proof::Etcd(proof), registry.catalogue())
}

/// The counterexample, which must follow from the history, and fail by itself once it is written and read back.
fn reduced(answered: &Answered, registry: &Registry) -> Reduction {
    let finding = &answered.analysis.results[0].outcome.conclusion.findings()[0];
    let reduction =
        reduce::reduce(&answered.history, Level::Linearizable, finding, registry, &Budget::default()).unwrap();
    let derived = verify::derive(&answered.history, Level::Linearizable, &reduction.derivation, registry.catalogue());
    let mut text = Vec::new();
    format::write_jsonl(&derived.unwrap(), &mut text).unwrap();
    let alone = answer(read(str::from_utf8(&text).unwrap()).unwrap(), registry);
    assert_eq!(alone.analysis.results[0].verdict(), Verdict::Violation);
    reduction
}

#[test]
fn the_engine_agrees_with_brute_force_and_proves_every_verdict() {
    let registry = Registry::default();
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for seed in 0..cases() {
        let case = oracle::Case::random(seed);
        let answered = answer(read(&case.report()).unwrap(), &registry);
        let result = &answered.analysis.results[0];
        let expected = if case.is_consistent() { Verdict::Consistent } else { Verdict::Violation };
        assert_eq!(result.verdict(), expected, "seed {seed}: {:?}\n{}", result.outcome.conclusion, case.report());
        assert!(result.verified, "seed {seed}: {:?}\n{}", result.outcome.conclusion, case.report());
        let kind = match expected {
            Verdict::Violation => {
                match reduced(&answered, &registry).finding.proof.expect("a counterexample has a proof") {
                    Proof::Etcd(EtcdProof::DeadEnds(_)) => "dead ends",
                    Proof::Etcd(EtcdProof::Claim(EtcdClaim::Event { .. })) => "a wrong event",
                    _ => "another claim",
                }
            }
            _ => "consistent",
        };
        *counts.entry(kind).or_default() += 1;
    }
    assert!(counts.len() == 4 && counts.values().all(|&count| count > cases() / 200), "{counts:?}");
}

/// The general proof is tried by itself here, since the engine turns to it only for a few violations.
#[test]
fn every_execution_has_a_dead_end_exactly_when_brute_force_finds_none() {
    let registry = Registry::default();
    for seed in 0..cases() / 3 {
        let case = oracle::Case::random(seed);
        let history = read(&case.report()).unwrap();
        let proves = |graph| prove(&history, EtcdProof::DeadEnds(graph), &registry) == Ok(Verdict::Violation);
        let [relaxed, exact] = [true, false].map(|repeats_pending| etcd::dead_ends(&history, repeats_pending));
        let Some(exact) = exact else { continue };
        assert_eq!(exact.is_none(), case.is_consistent(), "seed {seed}\n{}", case.report());
        assert!(exact.is_some() || relaxed == Some(None), "seed {seed}\n{}", case.report());
        let Some(mut graph) = exact else { continue };
        assert!(proves(graph.clone()), "seed {seed}");
        if let Some(next) = graph.next.iter_mut().find(|next| !next.is_empty()) {
            next.pop();
            assert!(!proves(graph), "seed {seed}");
        }
    }
}

#[test]
fn no_claim_is_accepted_of_a_consistent_history() {
    let registry = Registry::default();
    for case in (0..cases() / 20).map(oracle::Case::random).filter(oracle::Case::is_consistent) {
        let history = read(&case.report()).unwrap();
        let is_watch = |id| history.values.as_text(history.op(id).f) == Some("watch");
        let ids = 0..history.ops.len() as u32;
        for (one, other) in ids.clone().flat_map(|one| ids.clone().map(move |other| (one, other))) {
            let mut claims =
                vec![EtcdClaim::Backwards { earlier: one, later: other }, EtcdClaim::SameRevision(one, other)];
            for key in oracle::KEYS.map(String::from) {
                claims.push(EtcdClaim::Contradiction { key: key.clone(), first: one, second: other });
                claims.push(EtcdClaim::Unchanged {
                    key: key.clone(),
                    earlier: (one != other).then_some(one),
                    later: other,
                });
                for revision in 1..6 {
                    let event = |witness| EtcdClaim::Event { watch: one, key: key.clone(), revision, witness };
                    claims.extend([event(Some(other)), event(None)].into_iter().filter(|_| is_watch(one)));
                }
                if one == other {
                    claims.extend([EtcdClaim::Invented { key, op: one, context: None }, EtcdClaim::Impossible(one)]);
                }
            }
            for claim in claims {
                assert!(
                    prove(&history, EtcdProof::Claim(claim.clone()), &registry).is_err(),
                    "{claim:?}\n{}",
                    case.report()
                );
            }
        }
    }
}

fn simulated(fault: Option<&str>, seed: u64) -> History {
    let (model, fault) = ("etcd".to_owned(), fault.map(str::to_owned));
    let settings = Settings {
        model,
        clients: 20,
        operations: 1500,
        pending: 0.1,
        fault,
        fault_at: 1.0,
        seed,
        ..Settings::default()
    };
    generate(&settings).unwrap()
}

#[test]
fn pending_grants_and_revokes_do_not_multiply_the_search() {
    let registry = Registry::default();
    for seed in 0..12 {
        let settings = Settings {
            model: "etcd".into(),
            clients: 50,
            operations: 20_000,
            pending: 0.1,
            seed,
            ..Settings::default()
        };
        let budget = Budget::start(Limits { max_states: Some(200_000), ..Limits::default() });
        let posed = analysis::pose(generate(&settings).unwrap(), &Options::default(), &registry);
        assert_eq!(posed.answer(&registry, &budget).analysis.results[0].verdict(), Verdict::Consistent, "seed {seed}");
    }
}

#[test]
fn each_simulated_bug_is_found_and_reduced_to_two_operations() {
    let registry = Registry::default();
    let bugs = [
        ("stale-read", "stale-read"),
        ("stale-content", "stale-read"),
        // The read is at the revision of the write, so the two show one moment differently.
        ("lost-write", "divergence"),
        ("duplicate-revision", "lost-write"),
        ("garbage-read", "garbage-read"),
        ("watch-drops-event", "watch-reliable"),
        ("watch-repeats-event", "watch-unique"),
        ("watch-goes-back", "watch-ordered"),
        ("watch-early-progress", "watch-bookmarkable"),
        ("watch-splits-revision", "watch-atomic"),
        ("watch-starts-early", "watch-resumable"),
        ("watch-wrong-is-create", "watch-is-create"),
        ("watch-wrong-prev-kv", "watch-prev-kv"),
    ];
    for (seed, (fault, anomaly)) in (0..).zip(bugs) {
        let reduction = reduced(&answer(simulated(Some(fault), seed), &registry), &registry);
        assert!(reduction.counterexample.ops.len() <= 2 && reduction.finding.proof.is_some(), "{fault}");
        assert!(reduction.finding.anomaly.name() == anomaly, "{fault}: {:?}", reduction.finding);
    }
}

#[test]
fn a_dropped_revoke_is_proved_after_many_pending_writes() {
    let registry = Registry::default();
    let answered = answer(simulated(Some("watch-drops-revoke"), 1), &registry);
    let result = &answered.analysis.results[0];
    let finding = &result.outcome.conclusion.findings()[0];
    assert!(result.verified && finding.anomaly.name() == "watch-reliable", "{finding:?}");
    assert!(
        finding.explanation.contains("with a delete of \"/keys/planted-a\", but the watch"),
        "{}",
        finding.explanation
    );
}

#[test]
fn an_order_is_found_with_watches_and_without_and_only_a_legal_one_is_accepted() {
    let registry = Registry::default();
    for seed in 0..4 {
        let mut history = simulated(None, seed);
        let watch = history.values.text("watch");
        history.ops.retain(|op| op.f != watch || seed % 2 == 0);
        let Answered { history, analysis } = answer(history, &registry);
        let Conclusion::Consistent(Some(proof)) = &analysis.results[0].outcome.conclusion else {
            panic!("seed {seed}: {:?}", analysis.results[0].outcome.conclusion)
        };
        let order = proof.order().unwrap();
        assert_eq!(prove(&history, EtcdProof::Execution(order.clone()), &registry), Ok(Verdict::Consistent));
        for wrong in [order[1..].to_vec(), order.iter().rev().copied().collect(), [&order[..], &order[..1]].concat()] {
            assert!(prove(&history, EtcdProof::Execution(wrong), &registry).is_err());
        }
    }
}

fn put(revision: i64, value: &str) -> Json {
    let step = json!({"Type": "put-operation", "Put": {"Key": "a", "Value": {"Value": value}}});
    let output = json!({"Revision": revision, "Txn": {"Results": [{}]}});
    json!({"Input": {"Type": "txn", "Txn": {"OperationsOnSuccess": [step]}}, "Output": output, "Call": revision, "Return": revision})
}

fn outcome(files: &[(&str, &[Json])]) -> String {
    let text = |records: &[Json]| records.iter().map(|record| format!("{record:#}\n")).collect::<String>();
    let report: String = files.iter().map(|(name, records)| heading(name) + &text(records)).collect();
    match read(&report)
        .map(|history| answer(history, &Registry::default()).analysis.results.remove(0).outcome.conclusion)
    {
        Ok(Conclusion::Violation(findings)) => findings[0].anomaly.to_string(),
        Ok(other) => other.verdict().to_string(),
        Err(error) => error,
    }
}

fn event(key: &str, revision: i64) -> Json {
    json!({"Type": "put-operation", "Key": key, "Value": {"Value": "v"}, "Revision": revision})
}

fn watch(start: i64, events: &[Json]) -> Json {
    json!({"Request": {"Key": "a", "WithPrefix": true, "Revision": start}, "Responses": [{"Events": events, "Time": 9}]})
}

#[test]
fn watches_keep_to_their_keys_and_to_the_traffic() {
    let step = |key| json!({"Type": "put-operation", "Put": {"Key": key, "Value": {"Value": "v"}}});
    let pending = json!({"Input": {"Type": "txn", "Txn": {"OperationsOnSuccess": [step("a"), step("ab")]}}, "Output": {"Error": "timeout"}});
    let with = |traffic: Json, events: &[Json]| {
        outcome(&[
            ("traffic.json", &[traffic]),
            ("client-1/operations.json", &[put(2, "v"), pending.clone()]),
            ("client-1/watch.json", &[watch(0, events)]),
        ])
    };
    let two_keys = [event("a", 3), event("ab", 3)];
    assert_eq!(with(json!({}), &two_keys), "consistent");
    assert_eq!(with(json!({}), &two_keys[1..]), "watch-reliable");
    assert_eq!(with(json!({"expectuniquerevision": true}), &two_keys), "watch-unique");
    assert_eq!(with(json!({}), &[event("b", 3)]), "watch-filter");
    assert_eq!(with(json!({}), &[event("ab", 2)]), "watch-reliable");
}

#[test]
fn a_watch_may_start_at_a_negative_revision_and_then_asks_for_every_event() {
    let with = |watch: Json| {
        outcome(&[("client-1/operations.json", &[put(2, "v"), put(3, "v")]), ("client-1/watch.json", &[watch])])
    };
    assert_eq!(with(watch(-37, &[])), "consistent");
    assert_eq!(with(watch(-37, &[event("a", 2), event("a", 3)])), "consistent");
    assert_eq!(with(watch(-37, &[event("a", 3)])), "watch-reliable");
}

#[test]
fn is_create_is_checked_unless_the_report_lacks_the_field() {
    let created = |revision| {
        let mut event = event("a", revision);
        event["IsCreate"] = json!(true);
        event
    };
    let with = |events: &[Json]| {
        outcome(&[
            ("client-1/operations.json", &[put(2, "v"), put(3, "v")]),
            ("client-1/watch.json", &[watch(2, events)]),
        ])
    };
    assert_eq!(with(&[event("a", 2), event("a", 3)]), "consistent");
    assert_eq!(with(&[created(2), event("a", 3)]), "consistent");
    assert_eq!(with(&[created(2), created(3)]), "watch-is-create");
    assert_eq!(with(&[event("a", 2), created(3)]), "watch-is-create");
}

#[test]
fn watches_with_no_request_are_not_a_pass() {
    assert_eq!(outcome(&[("client-1/watch.json", &[watch(2, &[event("a", 2)])])]), "unknown");
    assert_eq!(outcome(&[("client-1/watch.json", &[watch(2, &[])])]), "unknown");
}

/// Version 0.2.0 left a last pending write out of its order, even where a watch had seen it.
#[test]
fn an_order_of_the_released_version_is_accepted_only_for_its_own_kind_of_watch() {
    let mut pending = put(3, "v");
    pending["Output"] = json!({"Error": "timeout"});
    let proved = |first: Json, proof: fn(Vec<u32>) -> EtcdProof| {
        let operations = format!("{}\n{pending}\n", put(2, "v"));
        let watches = watch(2, &[first, event("a", 3)]).to_string();
        let report = heading("client-1/operations.json") + &operations + &heading("client-1/watch.json") + &watches;
        prove(&read(&report).unwrap(), proof(vec![0]), &Registry::default()).is_ok()
    };
    let mut marked = event("a", 2);
    marked["IsCreate"] = json!(true);
    assert!(proved(event("a", 2), EtcdProof::Order));
    assert!(!proved(event("a", 2), EtcdProof::Execution));
    assert!(!proved(marked, EtcdProof::Order));
}

#[test]
fn a_long_value_equals_its_hash() {
    let item = json!({"Key": "a", "Value": {"Hash": 0x048f_ff90_u32}, "ModRevision": 2});
    let output = json!({"Revision": 2, "Range": {"KVs": [item], "Count": 1}});
    let get = json!({"Input": {"Type": "range", "Range": {"Start": "a"}}, "Output": output, "Call": 5, "Return": 6});
    let operations = [put(2, "The quick brown fox jumps over the lazy dog"), get];
    assert_eq!(outcome(&[("client-1/operations.json", &operations)]), "consistent");
}

#[test]
fn a_store_that_was_not_seen_empty_is_refuted_only_by_its_answers() {
    assert_eq!(outcome(&[("client-1/operations.json", &[put(7, "v"), put(8, "w")])]), "unknown");
    assert_eq!(outcome(&[("client-1/operations.json", &[put(7, "v"), put(7, "w")])]), "lost-write");
}

#[test]
fn a_bad_report_names_its_file_line_and_cause() {
    let unknown = json!({"Input": {"Type": "moveLeader"}});
    let message = outcome(&[("client-1/operations.json", &[put(2, "v")]), ("client-2/operations.json", &[unknown])]);
    assert!(
        message.starts_with("line 1: in client-2/operations.json, the request has the type \"moveLeader\""),
        "{message}"
    );
    let cut = read(&(heading("client-1/watch.json") + "\n{\"Request\":{\"Key")).unwrap_err();
    assert!(cut.starts_with("line 2: in client-1/watch.json, the record that begins here is cut off"), "{cut}");
    let alone = read(r#"{"ClientId":1,"Input":{"Type":"range","LeaseGrant":null},"Call":1,"Return":2}"#).unwrap_err();
    assert!(alone.contains("give the report's directory"), "{alone}");
}
