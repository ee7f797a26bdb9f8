//! Where each key is written once, no two reads disagree on which of two writes came first.

use foldhash::{HashMap, HashSet};

use super::{Fit, Survey, Workload, claims_nothing, invariant};
use crate::check::engine::scan::{Key, ScanJudge, nothing_observed};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, transaction};
use crate::kernel::budget::Exhausted;
use crate::kernel::history::{History, Level, Op, Status, StepKind};
use crate::kernel::model::catalogue;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Anomaly, Claim, Finding, Judgement, Reason, Remedy, Setting, Undecided};

pub(super) fn workload() -> Workload {
    Workload {
        specification: catalogue::long_fork(),
        hints: None,
        aliases: &[],
        summary: "write of one key once, read of several".into(),
        recognise: recognise,
        claims: claims_nothing,
        default_level: invariant,
        assumptions: &[],
        scan: Some(ScanJudge { admits: Some(admits), judge }),
        generator: Some(simulation()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    if fits(survey) { Fit::Yes("its transactions are named read and write".into()) } else { Fit::No }
}

pub(super) fn fits(survey: &Survey) -> bool {
    survey.has_transactions && survey.asks_only(&[Level::Invariant]) && has_its_shape(survey.history)
}

/// Elle's workloads call every transaction `txn`, and other suites write several keys at once, or one key often.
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

fn admits(history: &History, op: &Op) -> bool {
    op.input == Value::ABSENT && history.steps_of(op).iter().all(|step| step.kind != StepKind::Append)
}

fn judge(key: &Key) -> Judgement {
    find_fork(key).unwrap_or_else(|exhausted| Judgement::Open(exhausted.into()))
}

fn find_fork(key: &Key) -> Result<Judgement, Exhausted> {
    let (history, mut meter) = (key.history, key.budget.meter());
    let (mut written, mut first_before, mut any_read) = (HashSet::default(), HashMap::default(), false);
    let mut fork = None;
    for (id, op) in key.ops.iter().map(|&id| (id, history.op(id))).filter(|(_, op)| op.status != Status::Failed) {
        let steps = history.steps_of(op);
        if steps.iter().any(|step| step.kind == StepKind::Write && (step.value.is_nil() || !written.insert(step.key))) {
            let advice =
                format!("line {} writes nil or a key for the second time, which long-fork never does", op.call_line);
            return Ok(Judgement::Open(
                Undecided::new(Reason::UnsupportedWorkload, advice).or(Remedy::set(Setting::Model, "rw-register")),
            ));
        }
        if !op.is_ok() || fork.is_some() || steps.iter().any(|step| step.kind != StepKind::Read) {
            continue;
        }
        any_read = true;
        for seen in steps.iter().filter(|step| !step.value.is_nil()) {
            meter.spend(steps.len() as u64)?;
            for missed in steps.iter().filter(|step| step.value.is_nil() && step.key != seen.key) {
                first_before.entry((seen.key, missed.key)).or_insert(id);
                fork =
                    fork.or(first_before.get(&(missed.key, seen.key)).map(|&other| (other, id, seen.key, missed.key)));
            }
            meter.hold(first_before.capacity() * 13)?;
        }
    }
    let Some((other, id, seen, missed)) = fork else {
        return Ok(if any_read { Judgement::Holds } else { nothing_observed("read") });
    };
    let [seen, missed] = [seen, missed].map(|key| history.values.brief(key));
    let account = format!(
        "{} saw key {seen} written and not key {missed}, but {} saw the reverse.",
        history.cite(id),
        history.cite(other)
    );
    Ok(Judgement::Broken(Finding::claimed(history, Anomaly::LongFork, Claim::Fork(other, id), &account)))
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
