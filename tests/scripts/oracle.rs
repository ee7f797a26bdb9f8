//! Three objects in plain Rust, and their verdicts by trying every order. It shares no code with the crate.

use fastrand::Rng;
use histsweep::{Level, Verdict};

#[derive(Clone, Copy, PartialEq)]
pub enum Object {
    Register,
    Queue,
    /// A put may be evicted at once.
    Cache,
}

#[derive(Clone, Copy)]
enum Action {
    Read,
    Write(u8),
    Swap(u8, u8),
}

#[derive(Clone, Copy)]
struct Operation {
    client: usize,
    call: u32,
    /// `None` if it is pending.
    ret: Option<u32>,
    action: Action,
    seen: Option<u8>,
}

pub struct Case {
    object: Object,
    operations: Vec<Operation>,
}

impl Object {
    fn step(self, state: &[u8], operation: &Operation) -> Vec<Vec<u8>> {
        match (self, operation.action) {
            (_, Action::Read) if operation.ret.is_some() && operation.seen != state.first().copied() => vec![],
            (Object::Queue, Action::Read) => vec![state.iter().skip(1).copied().collect()],
            (_, Action::Read) => vec![state.to_vec()],
            (Object::Queue, Action::Write(value)) => vec![[state, &[value]].concat()],
            (Object::Register, Action::Write(value)) => vec![vec![value]],
            (Object::Cache, Action::Write(value)) => vec![vec![value], vec![]],
            (_, Action::Swap(old, new)) => Vec::from_iter((state == [old]).then(|| vec![new])),
        }
    }
}

impl Case {
    pub fn random(object: Object, seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let (mut state, mut operations, mut free_from) = (Vec::new(), Vec::new(), [0; 3]);
        for moment in (1..=rng.u32(2..9)).map(|nth| 10 * nth) {
            let action = match (rng.u8(..5), state.first()) {
                (0, Some(&held)) if object == Object::Register => Action::Swap(held, rng.u8(..3)),
                (0..3, _) => Action::Write(rng.u8(..3)),
                _ => Action::Read,
            };
            let client = rng.usize(..3);
            let call = moment.saturating_sub(rng.u32(..20)).max(free_from[client]);
            let ret = moment.max(call) + rng.u32(..20);
            free_from[client] = ret + 1;
            let mut operation = Operation { client, call, ret: Some(ret), action, seen: state.first().copied() };
            state = rng.choice(object.step(&state, &operation)).unwrap();
            match rng.u8(..6) {
                0 => operation.ret = None,
                1 | 2 => operation.seen = rng.choice([None, Some(0), Some(1), Some(2)]).unwrap(),
                _ => {}
            }
            operations.push(operation);
        }
        // A table in which nothing succeeded has no verdict.
        operations.push(Operation { client: 3, call: 0, ret: Some(0), action: Action::Read, seen: None });
        Case { object, operations }
    }

    pub fn table(&self) -> String {
        let [reads, writes] = match self.object {
            Object::Register => ["read", "write"],
            Object::Queue => ["dequeue", "enqueue"],
            Object::Cache => ["get", "put"],
        };
        let mut table = "client,call,return,f,input,output\n".to_owned();
        for Operation { client, call, ret, action, seen } in &self.operations {
            let rest = match action {
                Action::Read => format!("{reads},,{}", seen.map_or(String::new(), |seen| seen.to_string())),
                Action::Write(value) => format!("{writes},{value},"),
                Action::Swap(old, new) => format!("cas,\"[{old},{new}]\","),
            };
            table += &format!("{client},{call},{},{rest}\n", ret.map_or(String::new(), |ret| ret.to_string()));
        }
        table
    }

    pub fn verdict(&self, level: Level) -> Verdict {
        if self.finishes(&[], &self.operations, level) { Verdict::Consistent } else { Verdict::Violation }
    }

    fn finishes(&self, state: &[u8], left: &[Operation], level: Level) -> bool {
        let precedes = |one: &Operation, other: &Operation| {
            one.ret.is_some_and(|ret| ret < other.call) && (level == Level::Linearizable || one.client == other.client)
        };
        left.iter().all(|operation| operation.ret.is_none())
            || (0..left.len()).filter(|&next| !left.iter().any(|other| precedes(other, &left[next]))).any(|next| {
                let rest = [&left[..next], &left[next + 1..]].concat();
                self.object.step(state, &left[next]).iter().any(|after| self.finishes(after, &rest, level))
            })
    }
}
