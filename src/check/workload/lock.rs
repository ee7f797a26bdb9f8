//! Locks and semaphores.

use foldhash::HashMap;

use super::relatives::as_relative;
use super::{Alternative, Assumption, Inquiry, Survey, Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::history::{History, Op};
use crate::kernel::objects::lock::{LockOp, Mutex, Permits, RwLock, Semaphore};
use crate::kernel::value::{Value, Values};

/// The permits of a generated semaphore.
const PERMITS: i64 = 3;

/// A mutex is assumed not to be reentrant and to have one permit. These try the alternatives.
pub(super) const ASSUMPTIONS: &[Assumption] = &[Assumption::new(reentry), Assumption::new(several_permits)];

pub(super) fn mutex() -> Workload {
    Workload {
        specification: kernel::objects::mutex(),
        hints: hints_of::<kernel::objects::lock::Mutex>(),
        aliases: &[],
        summary: "acquire, release".into(),
        recognise: |survey| survey.fit_if(calls_lock_functions(survey) && has_no_arguments_or_results(survey)),
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: ASSUMPTIONS,
        generator: Some(simulation(Some(1), "acquire").into()),
    }
}

pub(super) fn semaphore() -> Workload {
    Workload {
        specification: kernel::objects::semaphore(),
        hints: hints_of::<kernel::objects::lock::Semaphore>(),
        aliases: &[],
        summary: "acquire, release, with several permits".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(Simulation { initial: Some(PERMITS), ..simulation(Some(PERMITS), "acquire") }.into()),
    }
}

pub(super) fn readers_writer() -> Workload {
    Workload {
        specification: kernel::objects::rw_lock(),
        hints: hints_of::<kernel::objects::lock::RwLock>(),
        aliases: &[],
        summary: "acquire-read, release-read, acquire-write, release-write".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["acquire-read", "release-read", "acquire-write", "release-write"])
                    && has_no_arguments_or_results(survey),
            )
        },
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(None, "acquire-write").into()),
    }
}

pub(super) fn calls_lock_functions(survey: &Survey) -> bool {
    survey.calls_only(&["acquire", "release"]) || survey.calls_only(&["lock", "unlock"])
}

/// Whether no call has an argument or an informative result, such as an owner or a fencing token. These models ignore
/// both, so they could pass a history that is wrong in them.
fn has_no_arguments_or_results(survey: &Survey) -> bool {
    survey.history.ops.iter().all(|op| op.input.is_nil() && (!op.is_ok() || survey.is_acknowledged(op)))
}

/// The calls that succeeded, each with whether it is an acquire.
fn grants(history: &History) -> impl Iterator<Item = (&Op, bool)> {
    let granted = history.ops.iter().filter(|op| op.is_ok() && op.output != Value::FALSE);
    granted.map(|op| (op, matches!(history.values.as_text(op.f), Some("acquire" | "lock"))))
}

/// Offers a reentrant lock if some owner acquires the lock twice in a row.
fn reentry(inquiry: &Inquiry) -> Option<Alternative> {
    let mut last_acquired = HashMap::default();
    for (op, acquires) in grants(inquiry.history) {
        let owner = if op.input.is_nil() { op.process } else { op.input };
        if last_acquired.insert((op.key, owner), acquires) == Some(true) && acquires {
            return as_relative(inquiry, &kernel::objects::reentrant_lock(), None).map(Alternative::indicated);
        }
    }
    None
}

/// Offers a semaphore, with as many permits as some key certainly had holders at one time.
fn several_permits(inquiry: &Inquiry) -> Option<Alternative> {
    let change = |(op, acquires): (&Op, bool)| if acquires { (op.ret, op.key, 1) } else { (op.call, op.key, -1) };
    let mut changes: Vec<(u32, Value, i64)> = grants(inquiry.history).map(change).collect();
    changes.sort_unstable();
    let (mut holders, mut most) = (HashMap::<Value, i64>::default(), 2);
    for (_, key, change) in changes {
        let holders = holders.entry(key).or_default();
        *holders += change;
        most = most.max(*holders);
    }
    as_relative(inquiry, &kernel::objects::semaphore(), Some(most))
}

/// A lock with so many `permits`, or a readers-writer lock for `None`. The planted fault calls `acquire` too many times
/// in a row.
fn simulation(permits: Option<i64>, acquire: &'static str) -> Simulation {
    let double_acquire = Fault::new("double-acquire", faults::TIMED, move |run, client| {
        // Each pending release could explain one extra acquire, so plant that many more.
        for _ in 0..=permits.unwrap_or(1) + i64::from(run.pending) {
            run.record(client, 0, request(acquire, Value::NIL), Some(Value::NIL));
        }
    });
    Simulation::new(move |_| Lock { permits, readers: 0, writers: 0 }, vec![double_acquire])
}

/// A semaphore whose holders count as readers, or with no number of permits, a lock for readers and a writer.
struct Lock {
    permits: Option<i64>,
    readers: i64,
    writers: i64,
}

impl Simulated for Lock {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let functions: &[_] = match self.permits {
            Some(_) => &["acquire", "release"],
            None => &["acquire-read", "release-read", "release-read", "acquire-write", "release-write"],
        };
        request(functions[draw.rng.usize(..functions.len())], Value::NIL)
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        match request.f {
            "acquire" | "acquire-read"
                if self.writers == 0 && self.permits.is_none_or(|permits| self.readers < permits) =>
            {
                self.readers += 1
            }
            "release" | "release-read" if self.readers > 0 => self.readers -= 1,
            "acquire-write" if self.readers + self.writers == 0 => self.writers = 1,
            "release-write" if self.writers == 1 => self.writers = 0,
            _ => return None,
        }
        Some(Value::NIL)
    }
}

impl Hints for Mutex {
    fn effect(&self, op: &LockOp) -> Effect<bool> {
        match op {
            LockOp::Acquire => Effect::Swaps(false, true),
            LockOp::Refused => Effect::Sees(true),
            LockOp::Release => Effect::Swaps(true, false),
            LockOp::Kept => Effect::Reads,
        }
    }
}

impl Hints for Semaphore {
    fn effect(&self, op: &LockOp) -> Effect<Permits> {
        if matches!(op, LockOp::Refused | LockOp::Kept) { Effect::Reads } else { Effect::Other }
    }
}

impl Hints for RwLock {
    fn effect(&self, op: &Self::Op) -> Effect<(i64, i64)> {
        match op {
            (LockOp::Refused | LockOp::Kept, _) => Effect::Reads,
            (LockOp::Acquire, true) => Effect::Swaps((0, 0), (0, 1)),
            _ => Effect::Other,
        }
    }
}
