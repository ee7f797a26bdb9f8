//! Sub-keys that are written in one order and read in the reverse.

use foldhash::HashSet;

use super::{Fit, Survey, Workload};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, request};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::rules::sequential_keys::sub_keys;
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    let trailing_nil = Fault::new("monotonic-writes", &[Level::Invariant], |run, client| {
        let key = run.draw.values.int(-1);
        run.perform(client, 0, request("write", key));
        let found = found(key, [true, true, false], &mut run.draw.values);
        run.record(client, 0, request("read", key), Some(found));
    });
    Workload {
        aliases: &["sequential"],
        recognise,
        generator: Some(Simulation::new(|_| Rows::default(), vec![trailing_nil]).into()),
        ..Workload::of_invariant(
            kernel::rules::sequential_keys(),
            "write k, read k of its sub-keys, last written first",
        )
    }
}

fn recognise(survey: &Survey) -> Fit {
    let history = survey.history;
    let mut reads = history.ops.iter().filter(|op| op.f == Value::READ && !op.input.is_nil());
    survey.fit_if(survey.calls_only(&["read", "write"]) && reads.any(|read| sub_keys(read, &history.values).is_some()))
}

/// The result of a read of `key`. `present` says which of its three sub-keys it finds, the last written first.
fn found(key: Value, present: [bool; 3], values: &mut Values) -> Value {
    let mut sub_keys = Vec::new();
    for (number, is_present) in (0..present.len()).rev().zip(present) {
        sub_keys.push(if is_present { values.text(&format!("{}_{number}", values.label(key))) } else { Value::NIL });
    }
    let sub_keys = values.list(&sub_keys);
    values.list(&[key, sub_keys])
}

#[derive(Default)]
struct Rows {
    last_key: i64,
    written: HashSet<Value>,
}

impl Simulated for Rows {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            self.last_key += 1;
            return request("write", draw.values.int(self.last_key));
        }
        let recent = (self.last_key - draw.rng.i64(0..4)).max(0);
        request("read", draw.values.int(recent))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "write" {
            self.written.insert(request.input);
            return Some(request.input);
        }
        Some(found(request.input, [self.written.contains(&request.input); 3], values))
    }
}
