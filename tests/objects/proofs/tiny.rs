//! Tiny histories with keys and initial values, and a brute-force verdict on whatever a derivation makes of them.

use std::collections::HashSet;

use fastrand::Rng;
use histsweep::internals::kernel::history::Status;
use histsweep::internals::kernel::value::Syntax;
use histsweep::{History, Level};
use serde_json::{Value as Json, json};

use crate::oracle::{Case, End, Op, Size, State, outcomes};
use crate::read;

/// The models whose initial values [`state_of`] understands.
#[rustfmt::skip]
pub const MODELS: &[&str] = &[
    "register", "cas-register", "kv-register", "multi-register", "max-register", "min-register", "lww-register", "flag",
    "kv", "map", "lww-map", "set", "g-set", "two-phase-set", "lww-set", "or-set", "multiset", "counter", "pn-counter",
    "queue", "unordered-queue", "bounded-queue", "stack", "deque", "priority-queue", "mutex", "semaphore", "rw-lock",
];

const KEYS: [&str; 2] = ["x", "y"];

/// A history as the oracle has it and as the crate has read it.
pub struct Tiny {
    pub case: Case,
    pub history: History,
    pub text: String,
}

/// An initial value other than the model's own, in which the number `n` figures.
fn some_initial(model: &str, n: i64) -> Option<Json> {
    Some(match model {
        "two-phase-set" | "lww-set" | "or-set" => return None,
        "multi-register" => json!({"#map": [[n % 2, n]]}),
        "lww-register" | "lww-map" => json!({"value": n, "at": 1}),
        "flag" | "mutex" => json!(true),
        "kv" => json!(n.to_string()),
        "semaphore" => json!({"permits": 2, "taken": n}),
        "rw-lock" => json!({"readers": n}),
        "bounded-queue" => json!({"capacity": 2, "items": [n]}),
        "set" | "g-set" | "multiset" | "queue" | "unordered-queue" | "stack" | "deque" | "priority-queue" => json!([n]),
        _ => json!(n),
    })
}

/// The oracle's state for an initial value.
fn state_of(model: &str, initial: &Json) -> State {
    let number = |json: &Json| json.as_i64().unwrap();
    let holders = |count: &Json| vec![0; count.as_u64().unwrap_or(0) as usize];
    match (model, initial) {
        (_, Json::Null | Json::Bool(false)) | ("semaphore" | "bounded-queue", Json::Number(_)) => Vec::new(),
        ("flag", _) => vec![1],
        ("mutex", _) => vec![0],
        ("semaphore", _) => holders(&initial["taken"]),
        ("rw-lock", _) => holders(&initial["readers"]),
        ("bounded-queue", _) => state_of("queue", &initial["items"]),
        ("lww-register" | "lww-map", _) => vec![number(&initial["value"]), number(&initial["at"])],
        ("multi-register", _) => {
            let mut registers = vec![-1; 2];
            registers[number(&initial["#map"][0][0]) as usize] = number(&initial["#map"][0][1]);
            registers
        }
        (_, Json::String(digits)) => digits.bytes().map(|digit| i64::from(digit - b'0')).collect(),
        (_, Json::Array(items)) => items.iter().map(number).collect(),
        _ => vec![number(initial)],
    }
}

/// The state of each key under a header's initial value, which is one for all keys or a map by key.
fn states_of(model: &str, initial: &Json) -> [State; 2] {
    let is_by_key = initial.as_object().is_some_and(|map| map.keys().all(|key| KEYS.contains(&key.as_str())));
    KEYS.map(|key| state_of(model, if is_by_key { &initial[key] } else { initial }))
}

impl Tiny {
    pub fn random(model: &'static str, operations: usize, seed: u64) -> Tiny {
        let mut rng = Rng::with_seed(!seed);
        let mut case = Case::random(model, Size { operations, processes: 3 }, seed);
        let is_keyed = case.ops.iter().any(|op| op.key == 1) || rng.bool();
        let has_capacity = matches!(model, "semaphore" | "bounded-queue");
        let [first, second] = [(); 2].map(|()| some_initial(model, rng.i64(0..3)));
        let initial = match (first, second, rng.u8(..4)) {
            // To a model that is a map itself, a map is always by key.
            (Some(first), _, 0) if model != "lww-map" => first,
            (Some(first), Some(second), 1) if is_keyed => json!({"x": first, "y": second}),
            (Some(first), _, 2) if is_keyed && !has_capacity => json!({KEYS[case.ops[0].key]: first}),
            _ if has_capacity => json!(2),
            _ => Json::Null,
        };
        // The results were drawn for an empty start. Most are drawn again, or few histories would be consistent.
        let mut states = states_of(model, &initial);
        if states.iter().any(|state| !state.is_empty()) && rng.u8(..4) > 0 {
            let mut order: Vec<_> = case.ops.iter_mut().map(|op| (rng.usize(op.call..=op.ret), op)).collect();
            order.sort_by_key(|(moment, _)| *moment);
            for (_, op) in order.into_iter().filter(|(_, op)| op.end != End::Fail) {
                match rng.choice(outcomes(model, &states[op.key], op)) {
                    Some((result, next)) => (op.result, states[op.key]) = (result, next),
                    None => op.end = End::Fail,
                }
            }
        }
        let mut text = json!({"histsweep": 1, "model": model, "initial": initial, "keys_split": true}).to_string();
        for line in case.text().lines().skip(1) {
            let mut event: Json = serde_json::from_str(line).unwrap();
            let key = event.as_object_mut().unwrap().remove("key").unwrap();
            if is_keyed {
                event["key"] = json!(KEYS[key.as_u64().unwrap() as usize]);
            }
            text += &format!("\n{event}");
        }
        Tiny { case, history: read(&text), text }
    }

    /// Whether `part`, which is this history or derived from it, has a legal order at `linearizable` or `sequential`.
    pub fn holds(&self, part: &History, level: Level) -> bool {
        let json = |value| serde_json::from_str::<Json>(&part.values.print(value, Syntax::Json).to_string()).unwrap();
        let initial = part.header.initial.map_or(Json::Null, json);
        let mut ops = self.ops_of(part);
        for (op, kept) in ops.iter_mut().zip(&part.ops) {
            // A step may leave elements out of a result.
            if kept.is_ok() && op.f == "read" && op.result.is_array() {
                op.result = json(kept.output);
            }
        }
        let precedes = |a: &Op, b: &Op| {
            a.end == End::Ok && a.ret < b.call && (level == Level::Linearizable || a.process == b.process)
        };
        let (mut open, mut seen) = (vec![(0u32, states_of(self.case.model, &initial))], HashSet::new());
        while let Some((done, states)) = open.pop() {
            let remaining: Vec<_> = ops.iter().enumerate().filter(|(at, _)| done >> at & 1 == 0).collect();
            if remaining.iter().all(|(_, op)| op.end != End::Ok) {
                return true;
            }
            for &(at, op) in &remaining {
                if op.end == End::Fail || remaining.iter().any(|(_, other)| precedes(other, op)) {
                    continue;
                }
                for (result, state) in outcomes(self.case.model, &states[op.key], op) {
                    let mut next = (done | 1 << at, states.clone());
                    next.1[op.key] = state;
                    if (op.end == End::Info || result == op.result) && seen.insert(next.clone()) {
                        open.push(next);
                    }
                }
            }
        }
        false
    }

    /// The oracle's operations that `part` keeps, each ending as it does there.
    pub fn ops_of(&self, part: &History) -> Vec<Op> {
        let mut ops = Vec::new();
        for kept in &part.ops {
            let original = self.history.ops.iter().position(|op| op.call == kept.call).unwrap();
            let end = match kept.status {
                Status::Ok => End::Ok,
                Status::Failed => End::Fail,
                Status::Pending => End::Info,
            };
            ops.push(Op { end, ..self.case.ops[original].clone() });
        }
        ops
    }
}
