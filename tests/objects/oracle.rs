//! Random histories, and their verdicts by brute force. Nothing here uses the crate.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde_json::{Value as Json, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Ok,
    Fail,
    Info,
}

#[derive(Clone, Debug)]
pub struct Op {
    pub process: usize,
    pub key: usize,
    pub f: &'static str,
    pub args: [i64; 2],
    pub result: Json,
    pub call: usize,
    pub ret: usize,
    pub end: End,
}

/// Every model's state is a list of numbers.
pub type State = Vec<i64>;

/// The models with their functions; one that stands twice is drawn twice as often.
pub const MODELS: &[(&str, &[&str])] = &[
    ("register", &["read", "write"]),
    ("cas-register", &["read", "read", "write", "cas", "cas"]),
    ("kv-register", &["read", "write", "cas"]),
    ("multi-register", &["read-both", "write-both", "write-one"]),
    ("max-register", &["read", "write"]),
    ("min-register", &["read", "write"]),
    ("lww-register", &["read", "write"]),
    ("flag", &["read", "set", "clear"]),
    ("kv", &["get", "get", "put", "append", "append"]),
    ("map", &["get", "put", "remove"]),
    ("lww-map", &["get", "put"]),
    ("set", &["add", "add", "remove", "contains", "read"]),
    ("g-set", &["add", "read"]),
    ("two-phase-set", &["add", "remove", "contains"]),
    ("lww-set", &["add", "remove", "contains"]),
    ("or-set", &["add", "remove", "contains"]),
    ("multiset", &["add", "remove", "count"]),
    ("counter", &["add", "read"]),
    ("pn-counter", &["increment", "decrement", "read"]),
    ("queue", &["enqueue", "dequeue"]),
    ("unordered-queue", &["enqueue", "dequeue"]),
    ("bounded-queue", &["enqueue", "enqueue", "dequeue", "peek"]),
    ("stack", &["push", "pop"]),
    ("deque", &["push-front", "push-back", "pop-front", "pop-back"]),
    ("priority-queue", &["insert", "poll"]),
    ("mutex", &["acquire", "release"]),
    ("semaphore", &["acquire", "release"]),
    ("rw-lock", &["acquire-read", "release-read", "acquire-write", "release-write"]),
];

/// The permits of a semaphore, and the capacity of a bounded queue.
const LIMIT: usize = 2;

pub fn input(model: &str, op: &Op) -> Json {
    let [a, b] = op.args;
    match (model, op.f) {
        (_, "read-both") => json!([["read", 0, null], ["read", 1, null]]),
        (_, "write-both") => json!([["write", 0, a], ["write", 1, b]]),
        (_, "write-one") => json!([["write", b % 2, a]]),
        (_, "cas") => json!([b, a]),
        ("kv", "put" | "append") => json!(format!("{a}")),
        ("lww-register" | "lww-map" | "lww-set" | "or-set", "write" | "put" | "add" | "remove") => json!([a, b]),
        ("map", "remove") => Json::Null,
        (_, "write" | "put" | "add" | "remove" | "contains" | "count" | "increment" | "decrement") => json!(a),
        (_, "enqueue" | "push" | "push-front" | "push-back" | "insert") => json!(a),
        _ => Json::Null,
    }
}

/// Each result that `op` can have in `state`, with the state after it; none if it can only fail.
pub fn outcomes(model: &str, state: &State, op: &Op) -> Vec<(Json, State)> {
    let [a, b] = op.args;
    let sets = |next: State| vec![(input(model, op), next)];
    let when = |possible: bool, next: State| if possible { sets(next) } else { Vec::new() };
    let sees = |result: Json| vec![(result, state.clone())];
    let with = |more: &[i64]| [state, more].concat();
    let bag = |more: &[i64]| {
        let mut items = with(more);
        items.sort();
        items
    };
    let takes = |at: Option<usize>| {
        (
            json!(at.map(|at| state[at])),
            state.iter().enumerate().filter(|item| Some(item.0) != at).map(|item| *item.1).collect::<State>(),
        )
    };
    let (first, last, found) =
        ((!state.is_empty()).then_some(0), state.len().checked_sub(1), state.iter().position(|&item| item == a));
    // Replicated sets keep a log: an entry is element, stamp and whether it is a removal.
    let entry = |removal: i64| a * 1000 + b * 10 + removal;
    let stamps = |removal| {
        state.iter().filter(move |&&item| item / 1000 == a && item % 10 == removal).map(|item| item / 10 % 100)
    };
    let register = |at: usize| state.get(at).filter(|&&value| value >= 0);
    match (model, op.f) {
        (_, "pass") => sees(Json::Null),
        (_, "read-both") => sees(json!([["read", 0, register(0)], ["read", 1, register(1)]])),
        (_, "write-both") => sets(vec![a, b]),
        (_, "write-one") => {
            sets((0..2).map(|at| if at as i64 == b % 2 { a } else { *register(at).unwrap_or(&-1) }).collect())
        }
        ("max-register", "write") => sets(vec![a.max(*state.first().unwrap_or(&a))]),
        ("min-register", "write") => sets(vec![a.min(*state.first().unwrap_or(&a))]),
        ("lww-register" | "lww-map", "write" | "put") => {
            sets(if state.is_empty() || b > state[1] { vec![a, b] } else { state.clone() })
        }
        ("flag", "read") => sees(json!(!state.is_empty())),
        ("flag", f) => sets(if f == "set" { vec![1] } else { vec![] }),
        ("kv", "get") => sees(json!(state.iter().map(i64::to_string).collect::<String>())),
        ("map", "remove") => vec![(json!(!state.is_empty()), vec![])],
        ("set" | "g-set", "read") => sees(json!(state)),
        ("set" | "g-set", "add") => sets(if found.is_some() { state.clone() } else { bag(&[a]) }),
        ("set" | "multiset", "remove") => vec![(json!(found.is_some()), takes(found).1)],
        ("set", "contains") => sees(json!(found.is_some())),
        ("multiset", "count") => sees(json!(state.iter().filter(|&&item| item == a).count())),
        ("multiset", "add") | (_, "insert") | ("unordered-queue", "enqueue") => sets(bag(&[a])),
        ("two-phase-set" | "lww-set" | "or-set", "add") => sets(bag(&[entry(0)])),
        ("lww-set", "remove") => sets(bag(&[entry(1)])),
        ("lww-set", "contains") => {
            sees(json!(stamps(0).max().is_some_and(|added| stamps(1).all(|removed| removed <= added))))
        }
        ("two-phase-set" | "or-set", f) => {
            let live = |tag: i64| {
                if model == "or-set" { stamps(1).all(|removed| removed != tag) } else { stamps(1).count() == 0 }
            };
            let present = stamps(0).any(|tag| live(tag) && (f == "contains" || model != "or-set" || tag == b));
            vec![(json!(present), if present && f == "remove" { bag(&[entry(1)]) } else { state.clone() })]
        }
        ("counter" | "pn-counter", "read") => sees(json!(state.iter().sum::<i64>())),
        ("counter" | "pn-counter", f) => sets(vec![state.iter().sum::<i64>() + if f == "decrement" { -a } else { a }]),
        ("stack", "peek") => sees(json!(state.last())),
        (_, "read" | "get" | "peek") => sees(json!(state.first())),
        (_, "write" | "put") => sets(vec![a]),
        (_, "cas") => when(*state == [b], vec![a]),
        ("bounded-queue", "enqueue") if state.len() == LIMIT => sees(json!(false)),
        (_, "append" | "enqueue" | "push" | "push-back") => sets(with(&[a])),
        (_, "push-front") => sets([&[a], &state[..]].concat()),
        ("unordered-queue", "dequeue") if !state.is_empty() => (0..state.len()).map(|at| takes(Some(at))).collect(),
        (_, "dequeue" | "pop-front" | "poll") => vec![takes(first)],
        (_, "pop" | "pop-back") => vec![takes(last)],
        (_, "acquire") => when(state.len() < if model == "mutex" { 1 } else { LIMIT }, with(&[0])),
        (_, "acquire-read") => when(!state.contains(&1), with(&[0])),
        (_, "acquire-write") => when(state.is_empty(), vec![1]),
        (_, "release" | "release-read") => when(state.contains(&0), takes(first).1),
        (_, "release-write") => when(state.contains(&1), vec![]),
        unknown => panic!("the oracle lacks {unknown:?}"),
    }
}

/// The bounds of a random history.
#[derive(Clone, Copy)]
pub struct Size {
    pub operations: usize,
    pub processes: usize,
}

pub struct Case {
    pub model: &'static str,
    pub ops: Vec<Op>,
    /// The elements that each key of a container starts with.
    pub initial: State,
}

/// The longest history in which most operations may misbehave. In a longer one only a few do, or none would be legal.
const SHORT: usize = 20;

/// A set of operations, of which there are at most 256.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Done([u128; 2]);

impl Done {
    fn with(mut self, at: usize) -> Done {
        self.0[at / 128] |= 1 << (at % 128);
        self
    }

    fn includes(self, other: Done) -> bool {
        (0..2).all(|word| other.0[word] & !self.0[word] == 0)
    }
}

impl Case {
    /// A run of the model in which operations can take effect outside their intervals and results can be spoilt.
    pub fn random(model: &'static str, size: Size, seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let mut functions = MODELS.iter().find(|known| known.0 == model).expect("a model of the oracle").1.to_vec();
        let mut extras = rng.clone().fork();
        if matches!(model, "queue" | "stack" | "priority-queue") && extras.bool() {
            functions.push("peek");
        }
        let (count, processes, keys) =
            (rng.usize(2..=size.operations), rng.usize(1..=size.processes), 1 + usize::from(rng.u8(..5) == 0));
        let (distinct, pending, drift) = (
            rng.bool() && !model.ends_with("set") || model == "g-set" && rng.bool(),
            [0.0, 0.1, 0.35][rng.usize(..3)],
            [0.0, 1.5, 4.0][rng.usize(..3)],
        );
        let rarity = if size.operations > SHORT { (3.0 / count as f64).min(1.0) } else { 1.0 };
        let pending = pending * rarity.sqrt();
        let mut initial = State::new();
        if matches!(model, "queue" | "unordered-queue" | "stack" | "deque" | "priority-queue") && extras.u8(..3) == 0 {
            let element = |nth| if distinct { 900 + nth } else { extras.clone().i64(0..3) + nth % 2 };
            initial = (0..extras.clone().fork().i64(1..4)).map(element).collect();
            if matches!(model, "unordered-queue" | "priority-queue") {
                initial.sort();
            }
        }
        let (mut ops, mut open, mut ids, mut clock) =
            (Vec::<Op>::new(), vec![None; processes], (0..processes).collect::<Vec<_>>(), 0);
        let mut numbers: Vec<i64> = (1..=count as i64).collect();
        rng.shuffle(&mut numbers);
        while ops.len() < count || open.iter().any(Option::is_some) {
            let client = rng.usize(..processes);
            clock += 1;
            if let Some(at) = open[client].take() {
                let op: &mut Op = &mut ops[at];
                op.ret = clock;
                ids[client] += if op.end == End::Info && rng.u8(..4) > 0 { processes } else { 0 };
            } else if ops.len() < count {
                let earlier = numbers[ops.len().saturating_sub(rng.usize(1..4))];
                let args = if distinct { [numbers[ops.len()], earlier] } else { [rng.i64(0..3), rng.i64(0..3)] };
                let (f, end) =
                    (functions[rng.usize(..functions.len())], if rng.f64() < pending { End::Info } else { End::Ok });
                open[client] = Some(ops.len());
                ops.push(Op {
                    process: ids[client],
                    key: rng.usize(..keys),
                    f,
                    args,
                    result: Json::Null,
                    call: clock,
                    ret: 0,
                    end,
                });
            }
        }
        let mut moment = |op: &Op, rng: &mut Rng| {
            let drift = if extras.f64() < rarity { drift } else { 0.0 };
            op.call as f64
                + rng.f64() * (op.ret - op.call) as f64
                + (rng.f64() - 0.5) * drift * (clock / count) as f64
                + if op.end == End::Info { rng.f64().powi(3) * clock as f64 } else { 0.0 }
        };
        let mut order: Vec<_> = ops.iter().enumerate().map(|(at, op)| (moment(op, &mut rng), at)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut states, spoiling) = ([vec![initial.clone()], vec![initial.clone()]], [0.0, 0.3, 0.8][rng.usize(..3)]);
        for (_, at) in order {
            let (op, spoilt) = (&mut ops[at], rng.f64() < spoiling * rarity);
            let past = &mut states[op.key];
            let state =
                &past[if spoilt { rng.usize(past.len().saturating_sub(SHORT)..past.len()) } else { past.len() - 1 }];
            match rng.choice(outcomes(model, state, op)) {
                _ if op.end == End::Info && rng.bool() => {}
                Some((result, next)) => {
                    op.result = result;
                    op.end = if spoilt && rng.u8(..6) == 0 { End::Fail } else { op.end };
                    past.push(next);
                }
                None if op.end == End::Ok && !spoilt => op.end = End::Fail,
                None => op.result = input(model, op),
            }
        }
        Case { model, ops, initial }
    }

    /// The history as self-describing JSON Lines.
    pub fn text(&self) -> String {
        let mut events = BTreeMap::new();
        for op in &self.ops {
            let (input, f) = (input(self.model, op), if self.model == "multi-register" { "txn" } else { op.f });
            let (kind, value) = match op.end {
                End::Ok => ("ok", &op.result),
                End::Fail => ("fail", &input),
                End::Info => ("info", &input),
            };
            for (position, kind, value) in [(op.call, "invoke", &input), (op.ret, kind, value)] {
                events.insert(
                    position,
                    format!(
                        r#"{{"type":"{kind}","process":{},"f":"{f}","key":{},"value":{value}}}"#,
                        op.process, op.key
                    ),
                );
            }
        }
        let initial = if matches!(self.model, "semaphore" | "bounded-queue") {
            json!(LIMIT)
        } else if self.model.contains("register") || self.model == "map" {
            Json::Null
        } else if !self.initial.is_empty() {
            json!(self.initial)
        } else {
            return self.lines("", events);
        };
        self.lines(&format!(r#","initial":{initial}"#), events)
    }

    fn lines(&self, initial: &str, events: BTreeMap<usize, String>) -> String {
        let header = format!(r#"{{"histsweep":1,"model":"{}"{initial}}}"#, self.model);
        [header].into_iter().chain(events.into_values()).collect::<Vec<_>>().join("\n")
    }

    pub fn is_observed(&self) -> bool {
        self.ops.iter().any(|op| op.end == End::Ok)
    }

    pub fn is_linearizable(&self) -> bool {
        self.is_linearizable_within(usize::MAX) == Some(true)
    }

    /// `None` if a plain memoised search needs more than `states`.
    pub fn is_linearizable_within(&self, states: usize) -> Option<bool> {
        self.has_order(&|a, b| self.returns_before(a, b), states)
    }

    pub fn is_sequential(&self) -> bool {
        self.is_sequential_within(usize::MAX) == Some(true)
    }

    pub fn is_sequential_within(&self, states: usize) -> Option<bool> {
        self.has_order(&|a, b| self.in_program_order(a, b), states)
    }

    /// Causal memory, from its definition: for some choice of the write that each read saw, each process has a view.
    pub fn is_causal(&self) -> bool {
        self.is_causal_given(&mut Vec::new())
    }

    /// `sources` has the write, if any, that each of the first operations saw.
    fn is_causal_given(&self, sources: &mut Vec<Option<usize>>) -> bool {
        let Some(op) = self.ops.get(sources.len()) else { return self.has_views(sources) };
        let wrote_it = |write: &Op| {
            write.f == "write" && write.end != End::Fail && write.key == op.key && op.result == write.args[0]
        };
        let mut choices = vec![None];
        if op.f == "read" && op.end == End::Ok && !op.result.is_null() {
            choices = (0..self.ops.len()).filter(|&at| wrote_it(&self.ops[at])).map(Some).collect();
        }
        for source in choices {
            sources.push(source);
            if self.is_causal_given(sources) {
                return true;
            }
            sources.pop();
        }
        false
    }

    fn has_views(&self, sources: &[Option<usize>]) -> bool {
        let count = self.ops.len();
        let mut causes: Vec<Vec<bool>> = (0..count)
            .map(|a| (0..count).map(|b| self.in_program_order(a, b) || sources[b] == Some(a)).collect())
            .collect();
        for (via, a, b) in (0..count.pow(3)).map(|n| (n / count / count, n / count % count, n % count)) {
            causes[a][b] |= causes[a][via] && causes[via][b];
        }
        let viewers: HashSet<usize> = self.ops.iter().map(|op| op.process).collect();
        viewers.into_iter().all(|viewer| {
            // Each write writes its own number, and the reads of other processes only pass causes on.
            let mut view = Case { model: self.model, ops: self.ops.clone(), initial: State::new() };
            for (at, op) in view.ops.iter_mut().enumerate() {
                op.args[0] = at as i64;
                op.result = if op.f == "write" { json!(at) } else { json!(sources[at]) };
                if op.f == "read" && op.process != viewer {
                    (op.f, op.result) = ("pass", Json::Null);
                }
            }
            view.has_order(&|a, b| causes[a][b], usize::MAX) == Some(true)
        })
    }

    fn returns_before(&self, a: usize, b: usize) -> bool {
        self.ops[a].end == End::Ok && self.ops[a].ret < self.ops[b].call
    }

    fn in_program_order(&self, a: usize, b: usize) -> bool {
        self.returns_before(a, b) && self.ops[a].process == self.ops[b].process
    }

    /// Whether some order of all ok operations and some pending ones keeps `precedes` and gives their results. `None` if
    /// that takes more than `most_states`. Operations are tried in order of their calls.
    fn has_order(&self, precedes: &dyn Fn(usize, usize) -> bool, most_states: usize) -> Option<bool> {
        let all = 0..self.ops.len();
        let those =
            |is_in: &dyn Fn(usize) -> bool| all.clone().filter(|&at| is_in(at)).fold(Done::default(), Done::with);
        let needed = those(&|at| self.ops[at].end == End::Ok);
        let before: Vec<Done> = all.clone().map(|at| those(&|other| precedes(other, at))).collect();
        let (mut stack, mut seen) =
            (vec![(Done::default(), [self.initial.clone(), self.initial.clone()])], HashSet::new());
        while let Some((done, states)) = stack.pop() {
            if done.includes(needed) {
                return Some(true);
            } else if !seen.insert((done, states.clone())) {
                continue;
            } else if seen.len() > most_states {
                return None;
            }
            for at in all.clone().rev().filter(|&at| done.with(at) != done && done.includes(before[at])) {
                let op = &self.ops[at];
                for (result, state) in outcomes(self.model, &states[op.key], op) {
                    if op.end == End::Info || op.end == End::Ok && result == op.result {
                        let mut next = states.clone();
                        next[op.key] = state;
                        stack.push((done.with(at), next));
                    }
                }
            }
        }
        Some(false)
    }
}
