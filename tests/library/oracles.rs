//! Locks with owners and the versioned register, against a search of every order that shares no code with them.

use fastrand::Rng;
use histsweep::analysis::Options;
use histsweep::budget::Budget;
use histsweep::internals::check::analysis::pose;
use histsweep::internals::kernel::objects::ObjectStep;
use histsweep::internals::kernel::verdict::Derivation;
use histsweep::internals::kernel::verify;
use histsweep::{Checker, History, Level, Registry, Verdict, format};

const MODELS: [&str; 4] = ["owned-lock", "reentrant-lock", "fenced-lock", "versioned-register"];
const PROCESSES: usize = 3;
const VALUES: i64 = 2;

#[derive(Clone, Debug)]
struct Call {
    process: usize,
    f: &'static str,
    /// A lock's owner, or the value that a register's call reads or writes.
    value: i64,
    /// What a compare-and-set expects.
    expected: i64,
    /// The fence or version that it reported.
    number: i64,
    call: usize,
    /// `None` if it is pending.
    ret: Option<usize>,
}

#[derive(Clone, Debug, Default)]
struct State {
    holders: Vec<i64>,
    /// The last fence or version.
    number: i64,
    value: Option<i64>,
    /// Whether the present holder has been seen with `number`.
    has_fence: bool,
}

/// The states that `call` can leave, by the definitions.
fn outcomes(model: &str, state: &State, call: &Call) -> Vec<State> {
    let is_fenced = model == "fenced-lock";
    // A pending call on a fenced lock says neither whose it is nor what its fence was.
    let owners = if is_fenced && call.ret.is_none() { (0..=VALUES).collect() } else { vec![call.value] };
    let mut found = Vec::new();
    for owner in owners {
        let mut next = state.clone();
        let holds = state.holders.last() == Some(&owner);
        let is_legal = match call.f {
            "acquire" => {
                next.holders.push(owner);
                let mut is_fence_right = true;
                if is_fenced && call.ret.is_some() {
                    is_fence_right =
                        if state.has_fence { call.number == state.number } else { call.number > state.number };
                    (next.number, next.has_fence) = (call.number, true);
                }
                is_fence_right && (state.holders.is_empty() || (holds && model != "owned-lock"))
            }
            "release" => {
                next.holders.pop();
                next.has_fence &= !next.holders.is_empty();
                holds
            }
            "read" => call.ret.is_none() || (call.number == state.number && state.value == Some(call.value)),
            update => {
                (next.number, next.value) = (state.number + 1, Some(call.value));
                (call.ret.is_none() || call.number == next.number)
                    && (update == "write" || state.value == Some(call.expected))
            }
        };
        found.extend(is_legal.then_some(next));
    }
    found
}

fn has_order(model: &str, level: Level, state: &State, left: &[Call]) -> bool {
    if left.iter().all(|call| call.ret.is_none()) {
        return true;
    }
    (0..left.len()).any(|index| {
        let (next, mut rest) = (&left[index], left.to_vec());
        rest.remove(index);
        let precedes = |other: &Call| {
            other.ret.is_some_and(|ret| ret < next.call)
                && (level == Level::Linearizable || other.process == next.process)
        };
        !rest.iter().any(precedes)
            && outcomes(model, state, next).iter().any(|state| has_order(model, level, state, &rest))
    })
}

/// Calls that are mostly legal in the order in which they are made, and overlap at random.
fn random_calls(model: &str, rng: &mut Rng) -> Vec<Call> {
    let functions: &[_] =
        if model == "versioned-register" { &["read", "write", "cas"] } else { &["acquire", "release"] };
    let (mut calls, mut state) = (Vec::<Call>::new(), State::default());
    let mut processes: Vec<usize> = (0..PROCESSES).collect();
    let mut open: [Option<usize>; PROCESSES] = [None; PROCESSES];
    let count = rng.usize(2..=7);
    for position in 0.. {
        let client = rng.usize(..PROCESSES);
        if let Some(index) = open[client].take() {
            if rng.u8(..6) == 0 { processes[client] += PROCESSES } else { calls[index].ret = Some(position) }
        } else if calls.len() < count {
            let may_be_illegal = rng.u8(..5) == 0;
            let call = loop {
                let (f, number) = (functions[rng.usize(..functions.len())], (state.number + rng.i64(-1..=1)).max(1));
                let (value, expected) = (rng.i64(0..VALUES), rng.i64(0..VALUES));
                let call =
                    Call { process: processes[client], f, value, expected, number, call: position, ret: Some(0) };
                let next = outcomes(model, &state, &call).pop();
                if next.is_some() || may_be_illegal {
                    state = next.unwrap_or(state);
                    break call;
                }
            };
            open[client] = Some(calls.len());
            calls.push(Call { ret: None, ..call });
        } else if open.iter().all(Option::is_none) {
            break;
        }
    }
    calls
}

fn history(model: &str, calls: &[Call]) -> History {
    let mut events = Vec::new();
    for &Call { process, f, value, expected, number, call, ret } in calls {
        let (input, output) = match f {
            "read" => ("[nil nil]".into(), format!("[{number} {value}]")),
            "write" => (format!("[nil {value}]"), format!("[{number} {value}]")),
            "cas" => (format!("[nil [{expected} {value}]]"), format!("[{number} [{expected} {value}]]")),
            _ if model == "fenced-lock" => {
                (format!("\"token {call}\""), format!("{{:client {value} :fence {number}}}"))
            }
            _ => (value.to_string(), value.to_string()),
        };
        events.push((call, format!("{process} invoke {f} {input}")));
        events.extend(ret.map(|ret| (ret, format!("{process} ok {f} {output}"))));
    }
    events.sort();
    let text = crate::edn(&events.into_iter().map(|(_, event)| event).collect::<Vec<_>>().join(";"));
    format::read(&mut text.as_bytes(), "", None, &Budget::default()).unwrap().0
}

fn cases() -> impl Iterator<Item = (&'static str, Vec<Call>)> {
    let count = std::env::var("HISTSWEEP_CASES").map_or(400, |count| count.parse().unwrap());
    let all = MODELS
        .into_iter()
        .flat_map(move |model| (0..count).map(move |seed| (model, random_calls(model, &mut Rng::with_seed(seed)))));
    all.filter(|(_, calls)| calls.iter().any(|call| call.ret.is_some()))
}

#[test]
fn each_verdict_is_that_of_brute_force_and_is_proved() {
    let (mut passes, mut violations) = (0, 0);
    for (model, calls) in cases() {
        for level in [Level::Linearizable, Level::Sequential] {
            let holds = has_order(model, level, &State::default(), &calls);
            let checked = Checker::named(model).level(level).check(history(model, &calls));
            let expected = if holds { Verdict::Consistent } else { Verdict::Violation };
            assert_eq!(checked.verdict(), expected, "{model} at {level}: {checked}\n{calls:#?}");
            assert!(checked.analysis.results[0].verified, "{model} at {level}: {calls:#?}");
            *if holds { &mut passes } else { &mut violations } += 1;
        }
    }
    assert!(passes > violations / 4 && violations > passes / 8, "{passes} and {violations}");
}

#[test]
fn no_law_makes_a_violation_of_a_history_that_brute_force_passes() {
    let (registry, mut applied) = (Registry::default(), 0);
    for (model, calls) in
        cases().filter(|(model, calls)| has_order(model, Level::Linearizable, &State::default(), calls))
    {
        let options = Options { model: Some(model.into()), ..Options::default() };
        let posed = pose(history(model, &calls), &options, &registry).history;
        for step in (0..calls.len() as u32).flat_map(|op| [ObjectStep::StartAt(op), ObjectStep::FoldBefore(op)]) {
            let derivation = Derivation::Object(vec![step]);
            let Ok(derived) = verify::derive(&posed, Level::Linearizable, &derivation, registry.catalogue()) else {
                continue;
            };
            applied += 1;
            assert_ne!(
                Checker::named(model).check(derived).verdict(),
                Verdict::Violation,
                "{derivation:?} of {calls:#?}"
            );
        }
    }
    assert!(applied > 500, "{applied}");
}

#[test]
fn no_versions_clash_in_a_history_that_brute_force_passes() {
    use histsweep::internals::kernel::objects::{Claim, ObjectProof};
    use histsweep::internals::kernel::verdict::Proof;
    let (registry, mut clashes) = (Registry::default(), 0);
    for (model, calls) in cases().filter(|(model, _)| *model == "versioned-register") {
        let (mut history, count) = (history(model, &calls), calls.len() as u32);
        history.header.model = Some(model.into());
        for level in [Level::Linearizable, Level::Sequential] {
            let is_accepted = |(first, second)| {
                let proof = Proof::Object(ObjectProof::Claim(Claim::VersionsClash(first, second)));
                verify::check(&history, level, &proof, registry.catalogue()).is_ok()
            };
            let has_clash = (0..count).flat_map(|first| (0..count).map(move |second| (first, second))).any(is_accepted);
            assert!(!(has_clash && has_order(model, level, &State::default(), &calls)), "{level}: {calls:#?}");
            clashes += usize::from(has_clash);
        }
    }
    assert!(clashes > 50, "{clashes}");
}
