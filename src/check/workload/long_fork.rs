//! Recognises and generates Jepsen's long-fork test: each key is written once, and no two reads may disagree on which
//! of two writes came first.

use foldhash::HashSet;

use super::{Fit, Survey, Workload, claims_nothing, invariant};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, transaction};
use crate::kernel;
use crate::kernel::history::{History, Level, StepKind};
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::rules::long_fork(),
        hints: None,
        aliases: &[],
        summary: "write of one key once, read of several".into(),
        recognise,
        claims: claims_nothing,
        default_level: invariant,
        assumptions: &[],
        generator: Some(simulation()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    if fits(survey) { Fit::Yes("its transactions are named read and write".into()) } else { Fit::No }
}

pub(super) fn fits(survey: &Survey) -> bool {
    survey.has_transactions && survey.asks_only(&[Level::Invariant]) && has_its_shape(survey.history)
}

/// Whether each transaction is a `read`, or a `write` of one key that no other writes. That rules out Elle's workloads,
/// which call every transaction `txn`, and suites that write several keys at once or one key often.
pub(super) fn has_its_shape(history: &History) -> bool {
    let mut written = HashSet::default();
    for op in &history.ops {
        let fits = match (op.f, history.steps_of(op)) {
            (Value::READ, _) => true,
            (Value::WRITE, [step]) => written.insert((op.key, step.key)),
            _ => false,
        };
        if !fits {
            return false;
        }
    }
    true
}

fn simulation() -> Generator {
    let fork = Fault::new("long-fork", &[Level::Invariant], |run, client| {
        let one = run.draw.values.int(1);
        for key in [-1, -2] {
            run.record(client, 0, transaction("write", [(StepKind::Write, key, one)]), Some(Value::ABSENT));
        }
        for (seen, missed) in [(-1, -2), (-2, -1)] {
            let read = transaction("read", [(StepKind::Read, seen, one), (StepKind::Read, missed, Value::NIL)]);
            run.record(client, 0, read, Some(Value::ABSENT));
        }
    });
    Simulation::new(|_| WriteOnce { written: HashSet::default(), next: 0 }, vec![fork]).into()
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
