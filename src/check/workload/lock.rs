//! Locks and semaphores.

use super::{Workload, linearizable, only_by_name};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, faults, request};
use crate::check::model::hints_of;
use crate::kernel::model::{self, catalogue};
use crate::kernel::value::{Value, Values};

/// The permits of a generated semaphore.
const PERMITS: i64 = 3;

pub(super) fn mutex() -> Workload {
    Workload {
        specification: catalogue::mutex(),
        hints: hints_of::<model::lock::Mutex>(),
        summary: "acquire, release".into(),
        recognise: |survey| {
            survey.fit_if(survey.calls_only(&["acquire", "release"]) || survey.calls_only(&["lock", "unlock"]))
        },
        default_level: linearizable,
        alternatives: &[],
        scan: None,
        generator: Some(simulation(Some(1), "acquire").into()),
    }
}

pub(super) fn semaphore() -> Workload {
    Workload {
        specification: catalogue::semaphore(),
        hints: hints_of::<model::lock::Semaphore>(),
        summary: "acquire, release, with several permits".into(),
        recognise: only_by_name,
        default_level: linearizable,
        alternatives: &[],
        scan: None,
        generator: Some(Simulation { initial: Some(PERMITS), ..simulation(Some(PERMITS), "acquire") }.into()),
    }
}

pub(super) fn readers_writer() -> Workload {
    Workload {
        specification: catalogue::rw_lock(),
        hints: hints_of::<model::lock::RwLock>(),
        summary: "acquire-read, release-read, acquire-write, release-write".into(),
        recognise: |survey| {
            survey.fit_if(survey.calls_only(&["acquire-read", "release-read", "acquire-write", "release-write"]))
        },
        default_level: linearizable,
        alternatives: &[],
        scan: None,
        generator: Some(simulation(None, "acquire-write").into()),
    }
}

/// `acquire` is the function of which only `permits` calls can succeed in a row, or one if there is no number.
fn simulation(permits: Option<i64>, acquire: &'static str) -> Simulation {
    let double_acquire = Fault::new("double-acquire", faults::TIMED, move |run, client| {
        // Each pending release can excuse one more.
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
