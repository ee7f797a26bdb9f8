//! Random scripts against brute force. Each script is a few statements on a dict, which exist here twice: as Starlark
//! and as plain Rust. The Rust shares no code with the crate.

use fastrand::Rng;
use histsweep::internals::check::analysis::Answered;
use histsweep::internals::check::reduce;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::objects::{Excerpt, ObjectStep};
use histsweep::internals::kernel::verdict::Derivation;
use histsweep::internals::kernel::verify;
use histsweep::{Level, Verdict};

use super::{cases, run};

/// A dict, in the order of insertion.
type Dict = Vec<(u8, u8)>;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Put,
    MoveToEnd,
    Remove,
    EvictOldest,
    Clear,
}

impl Change {
    const ALL: [Change; 5] = [Change::Put, Change::MoveToEnd, Change::Remove, Change::EvictOldest, Change::Clear];

    fn starlark(self) -> &'static str {
        match self {
            Change::Put => "m[op.key] = op.input",
            Change::MoveToEnd => "m[op.key] = m.pop(op.key, op.input)",
            Change::Remove => "m.pop(op.key, None)",
            Change::EvictOldest => "m.pop((m.keys() + [None])[0], None)",
            Change::Clear => "m.clear()",
        }
    }

    fn apply(self, dict: &mut Dict, key: u8, input: u8) {
        let place = dict.iter().position(|entry| entry.0 == key);
        match (self, place) {
            (Change::Put, Some(place)) => dict[place].1 = input,
            (Change::Put | Change::MoveToEnd, None) => dict.push((key, input)),
            (Change::MoveToEnd, Some(place)) => dict[place..].rotate_left(1),
            (Change::Remove, _) => dict.retain(|entry| entry.0 != key),
            (Change::EvictOldest, _) => *dict = dict.iter().copied().skip(1).collect(),
            (Change::Clear, _) => dict.clear(),
        }
    }
}

/// What a function returns, from the state before it.
#[derive(Clone, Copy)]
enum Answer {
    Nothing,
    Get,
    Total,
    SortedKeys,
    Keys,
}

impl Answer {
    const ALL: [Answer; 5] = [Answer::Nothing, Answer::Get, Answer::Total, Answer::SortedKeys, Answer::Keys];

    fn starlark(self) -> &'static str {
        match self {
            Answer::Nothing => "[]",
            Answer::Get => "[m.get(op.key, 0)]",
            Answer::Total => "[sum(m.values())]",
            Answer::SortedKeys => "sorted(m)",
            Answer::Keys => "[k for k in m]",
        }
    }

    fn of(self, dict: &Dict, key: u8) -> Vec<u8> {
        let has = |key: &u8| dict.iter().any(|entry| entry.0 == *key);
        match self {
            Answer::Nothing => vec![],
            Answer::Get => vec![dict.iter().find(|entry| entry.0 == key).map_or(0, |entry| entry.1)],
            Answer::Total => vec![dict.iter().map(|entry| entry.1).sum()],
            Answer::SortedKeys => (0..KEYS).filter(has).collect(),
            Answer::Keys => dict.iter().map(|entry| entry.0).collect(),
        }
    }
}

struct Function {
    answer: Answer,
    change: Option<Change>,
    /// Whether the change may or may not happen.
    is_optional: bool,
}

const KEYS: u8 = 3;
/// Each way to define `partition`, and the object that it gives each key.
const PARTITIONS: [(&str, [usize; KEYS as usize]); 3] = [
    ("", [0, 1, 2]),
    ("def partition(op): return None\n", [0, 0, 0]),
    ("def partition(op): return op.key % 2\n", [0, 1, 0]),
];

struct Program {
    functions: Vec<Function>,
    partition: usize,
    has_hints: bool,
    /// A state that counts its updates is one of too many to try them all, so the script's effects stay unknown.
    counts_updates: bool,
}

#[derive(Clone)]
struct Operation {
    client: usize,
    call: u32,
    /// `None` if it is pending.
    ret: Option<u32>,
    function: usize,
    key: u8,
    input: u8,
    output: Vec<u8>,
}

type Objects = [Dict; KEYS as usize];

impl Program {
    fn random(rng: &mut Rng) -> Program {
        let mut function = |change: Option<Change>| Function {
            answer: rng.choice(&Answer::ALL[usize::from(change.is_none())..]).copied().unwrap(),
            change,
            is_optional: change.is_some() && rng.u8(..4) == 0,
        };
        let mut functions = vec![function(Some(Change::Put)), function(None)];
        functions.extend(Change::ALL.map(|change| function(Some(change))));
        rng.shuffle(&mut functions[2..]);
        functions.truncate(3);
        Program {
            functions,
            partition: rng.usize(..PARTITIONS.len()),
            has_hints: rng.bool(),
            counts_updates: rng.bool(),
        }
    }

    fn starlark(&self) -> String {
        let mut source =
            "initial = [{}, 0]\ndef step(state, op):\n    m = state[0]\n    before = [dict(m), state[1]]\n".to_owned();
        for (number, function) in self.functions.iter().enumerate() {
            source += &format!("    if op.f == 'f{number}':\n");
            source +=
                &format!("        if not op.pending and op.output != {}: return []\n", function.answer.starlark());
            if let Some(change) = function.change {
                source +=
                    &format!("        {}\n        state[1] += {}\n", change.starlark(), u8::from(self.counts_updates));
            }
            source +=
                if function.is_optional { "        return [state, before]\n" } else { "        return [state]\n" };
        }
        let hints = if self.has_hints { "def reads(op): return op.f == 'f1'\n" } else { "" };
        source + hints + PARTITIONS[self.partition].0
    }

    fn step(&self, objects: &Objects, operation: &Operation) -> Vec<Objects> {
        let (function, object) = (&self.functions[operation.function], self.object_of(operation.key));
        if operation.ret.is_some() && operation.output != function.answer.of(&objects[object], operation.key) {
            return vec![];
        }
        let mut changed = objects.clone();
        if let Some(change) = function.change {
            change.apply(&mut changed[object], operation.key, operation.input);
        }
        if function.is_optional { vec![changed, objects.clone()] } else { vec![changed] }
    }

    fn object_of(&self, key: u8) -> usize {
        PARTITIONS[self.partition].1[usize::from(key)]
    }

    /// A legal run, but that some operations answer from an earlier state.
    fn history(&self, rng: &mut Rng) -> Vec<Operation> {
        let (mut past, mut operations, mut free_from) = (vec![Objects::default()], Vec::new(), [0; 3]);
        for moment in (1..=rng.u32(3..9)).map(|nth| 10 * nth) {
            let (client, function, key) = (rng.usize(..3), rng.usize(..self.functions.len()), rng.u8(..KEYS));
            let call = moment.saturating_sub(rng.u32(..20)).max(free_from[client]);
            free_from[client] = moment.max(call) + rng.u32(1..20) + 1;
            let seen = if rng.u8(..3) == 0 { rng.choice(&past).unwrap() } else { past.last().unwrap() };
            let output = self.functions[function].answer.of(&seen[self.object_of(key)], key);
            let mut operation = Operation { client, call, ret: None, function, key, input: rng.u8(1..3), output };
            past.push(rng.choice(self.step(past.last().unwrap(), &operation)).unwrap());
            if operations.is_empty() || rng.u8(..5) > 0 {
                operation.ret = Some(free_from[client] - 1);
            }
            operations.push(operation);
        }
        operations
    }

    fn has_order(&self, objects: &Objects, left: &[Operation], level: Level) -> bool {
        let precedes = |one: &Operation, other: &Operation| {
            one.ret.is_some_and(|ret| ret < other.call) && (level == Level::Linearizable || one.client == other.client)
        };
        left.iter().all(|operation| operation.ret.is_none())
            || (0..left.len()).filter(|&next| !left.iter().any(|other| precedes(other, &left[next]))).any(|next| {
                let rest = [&left[..next], &left[next + 1..]].concat();
                self.step(objects, &left[next]).iter().any(|after| self.has_order(after, &rest, level))
            })
    }
}

fn table(operations: &[Operation]) -> String {
    let mut table = "client,call,return,f,key,input,output\n".to_owned();
    for Operation { client, call, ret, function, key, input, output } in operations {
        let (ret, output) = ret.map_or_else(Default::default, |ret| (ret.to_string(), format!("\"{output:?}\"")));
        table += &format!("{client},{call},{ret},f{function},{key},{input},{output}\n");
    }
    table
}

/// The claim that following every order of the key of `op` leads to a dead end.
fn enumeration_of_key(op: u32) -> Derivation {
    let steps = vec![ObjectStep::KeepKey(op)];
    let excerpt = Excerpt { steps, proof: None, is_enumerated: true, kept: vec![op], reopened: vec![], initial: None };
    Derivation::Object(vec![ObjectStep::Excerpt(Box::new(excerpt))])
}

#[test]
fn random_scripts_agree_with_brute_force_and_their_violations_are_proved() {
    let (count, mut violations) = (cases(), 0);
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let program = Program::random(&mut rng);
        let (source, operations) = (program.starlark(), program.history(&mut rng));
        let level = if seed % 4 == 0 { Level::Sequential } else { Level::Linearizable };
        let case = format!("seed {seed} at {level}\n{source}\n{}", table(&operations));

        let (script, Answered { history, analysis }) =
            run(&source, &table(&operations), level, Limits::default()).unwrap();
        let is_consistent = program.has_order(&Objects::default(), &operations, level);
        let result = &analysis.results[0];
        assert_eq!(result.verdict(), if is_consistent { Verdict::Consistent } else { Verdict::Violation }, "{case}");

        let catalogue = script.registry().catalogue();
        if level == Level::Linearizable {
            let has_dead_end = |op| verify::derive(&history, level, &enumeration_of_key(op), catalogue).is_ok();
            assert_eq!(!(0..history.ops.len() as u32).any(has_dead_end), is_consistent, "{case}");
        }
        let Some(finding) = result.outcome.conclusion.findings().first() else { continue };
        violations += 1;
        let reduction = reduce::reduce(&history, level, finding, script.registry(), &Budget::default()).unwrap();
        let derived = verify::derive(&history, level, &reduction.derivation, catalogue).expect(&case);
        let proof = reduction.finding.proof.expect(&case);
        assert_eq!(verify::check(&derived, level, &proof, catalogue), Ok(Verdict::Violation), "{case}");
    }
    assert!(violations > count / 10 && violations < count * 9 / 10, "{violations} violations");
}
