//! Simulated banks, id generators and write-once registers.

use foldhash::HashSet;

use super::registers::transaction;
use super::{Draw, Request, Simulated, request};
use crate::history::StepKind;
use crate::value::{Value, Values};

pub(super) fn simulated(model: &str) -> Option<Box<dyn Simulated>> {
    Some(match model {
        "bank" => Box::new(Bank([20; 5])),
        "unique-ids" => Box::new(Ids(0)),
        "long-fork" => Box::new(WriteOnce { written: HashSet::default(), next: 0 }),
        _ => return None,
    })
}

struct Bank([i64; 5]);

pub(super) fn accounts(balances: &[i64], values: &mut Values) -> Value {
    let pairs =
        balances.iter().zip(0..).map(|(&balance, account)| [values.int(account), values.int(balance)]).collect();
    values.map(pairs)
}

impl Simulated for Bank {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            return request("read", Value::NIL);
        }
        let fields = [("from", 0..5), ("to", 0..5), ("amount", 1..6)]
            .map(|(name, range)| [draw.values.text(name), draw.values.int(draw.rng.i64(range))]);
        request("transfer", draw.values.map(fields.into()))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(accounts(&self.0, values));
        }
        let field = |name| values.as_int(values.field(request.input, name)?);
        let (from, to, amount) = (field("from")? as usize, field("to")? as usize, field("amount")?);
        self.0[from] = Some(self.0[from] - amount).filter(|&left| left >= 0)?;
        self.0[to] += amount;
        Some(request.input)
    }
}

struct Ids(i64);

impl Simulated for Ids {
    fn request(&mut self, _: &mut Draw) -> Request {
        request("generate", Value::NIL)
    }

    fn apply(&mut self, _: &mut Request, values: &mut Values) -> Option<Value> {
        self.0 += 1;
        Some(values.int(self.0))
    }
}

/// Keys are written once each, and read in groups of three.
struct WriteOnce {
    written: HashSet<Value>,
    next: i64,
}

impl Simulated for WriteOnce {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            self.next += 1;
            return transaction("write", [(StepKind::Write, self.next - 1, draw.values.int(1))]);
        }
        let group = (self.next - 1).max(0) / 3 * 3;
        transaction("read", (group..group + 3).map(|key| (StepKind::Read, key, Value::NIL)))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        for step in &mut request.steps {
            if step.kind == StepKind::Write || self.written.contains(&step.key) {
                self.written.insert(step.key);
                step.value = values.int(1);
            }
        }
        Some(Value::ABSENT)
    }
}
