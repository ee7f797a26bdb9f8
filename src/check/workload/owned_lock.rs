//! Locks that know their holder.

use foldhash::HashMap;

use super::{Fit, Survey, Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::history::{Op, Status};
use crate::kernel::objects::owned_lock::{OwnedLock, OwnedLockOp, Tenure};
use crate::kernel::value::{Value, Values};

/// How many owners a simulation has. Planted faults use other owners, so that no pending call by these can explain
/// them.
const OWNERS: i64 = 3;

pub(super) fn plain() -> Workload {
    Workload {
        specification: kernel::objects::owned_lock(),
        hints: hints_of::<OwnedLock>(),
        aliases: &[],
        summary: "acquire owner, release owner; only the holder releases".into(),
        recognise: recognise_owners,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: super::lock::ASSUMPTIONS,
        generator: Some(simulation(OwnedLock::Plain)),
    }
}

pub(super) fn reentrant() -> Workload {
    Workload {
        specification: kernel::objects::reentrant_lock(),
        summary: "acquire owner, release owner; the holder may acquire it again".into(),
        recognise: only_by_name,
        assumptions: &[],
        generator: Some(simulation(OwnedLock::Reentrant)),
        ..plain()
    }
}

pub(super) fn fenced() -> Workload {
    Workload {
        specification: kernel::objects::fenced_lock(),
        summary: "acquire owner, release owner; each new holder is given a higher fencing token".into(),
        recognise: recognise_fences,
        assumptions: &[],
        generator: Some(simulation(OwnedLock::Fenced)),
        ..plain()
    }
}

/// Takes the arguments for owners if every call has one, and at least half of the calls share theirs with another call.
/// Tokens that are unique to each call would not repeat.
fn recognise_owners(survey: &Survey) -> Fit {
    let ops = || survey.history.ops.iter().filter(|op| op.status != Status::Failed);
    let names_only_an_owner = |op: &Op| !op.input.is_nil() && (!op.is_ok() || survey.is_acknowledged(op));
    if !super::lock::calls_lock_functions(survey) || !ops().all(names_only_an_owner) {
        return Fit::No;
    }
    let mut uses: HashMap<Value, u32> = HashMap::default();
    for op in ops() {
        *uses.entry(op.input).or_default() += 1;
    }
    let used_again = ops().filter(|op| uses[&op.input] > 1).count();
    if 2 * used_again >= ops().count() {
        Fit::Yes("its locks are acquired and released by name".into())
    } else {
        Fit::No
    }
}

/// A fence is a number, alone or in a map. Hazelcast's semaphore gives such maps too, with the fence 0, and a result
/// that is never more than 1 may only say whether the lock was granted.
fn recognise_fences(survey: &Survey) -> Fit {
    let values = &survey.history.values;
    let has_fence = |op: &Op| match values.field(op.output, "fence") {
        Some(fence) => values.as_int(fence) > Some(0),
        None => op.output != op.input && values.as_int(op.output) > Some(1),
    };
    if super::lock::calls_lock_functions(survey) && survey.history.ops.iter().any(has_fence) {
        return Fit::Yes("its locks are granted with fences".into());
    }
    Fit::No
}

fn simulation(kind: OwnedLock) -> Generator {
    let double_acquire = Fault::new("double-acquire", faults::TIMED, move |run, client| {
        // Each pending release with no known owner could explain one extra acquire, so plant that many more.
        for stranger in 0..2 + i64::from(run.pending) {
            let (owner, fence) = (run.draw.values.int(-1 - stranger), i64::from(u32::MAX) + stranger);
            let result = granted(kind, owner, fence, &mut run.draw.values);
            run.record(client, 0, request("acquire", owner), Some(result));
        }
    });
    Simulation::new(move |_| Lock { kind, holders: Vec::new(), fence: 0 }, vec![double_acquire]).into()
}

fn granted(kind: OwnedLock, owner: Value, fence: i64, values: &mut Values) -> Value {
    if kind != OwnedLock::Fenced {
        return owner;
    }
    let fields = vec![[values.text("client"), owner], [values.text("fence"), values.int(fence)]];
    values.map(fields)
}

struct Lock {
    kind: OwnedLock,
    /// The holder, once for each time that it entered.
    holders: Vec<Value>,
    fence: i64,
}

impl Simulated for Lock {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let owner = draw.values.int(draw.rng.i64(0..OWNERS));
        request(["acquire", "release", "release"][draw.rng.usize(..3)], owner)
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let holds = self.holders.last() == Some(&request.input);
        match request.f {
            "acquire" if self.holders.is_empty() => self.fence += 1,
            "acquire" if holds && self.kind != OwnedLock::Plain => {}
            "release" if holds => return self.holders.pop().map(|owner| granted(self.kind, owner, 0, values)),
            _ => return None,
        }
        self.holders.push(request.input);
        Some(granted(self.kind, request.input, self.fence, values))
    }
}

impl Hints for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        if op.is_refused { Effect::Reads } else { Effect::Other }
    }
}
