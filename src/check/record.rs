//! Records a history from threads or async tasks.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use crate::kernel::history::{History, Op, Status};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value};

/// Numbers the calls and returns of a concurrent test. Clones share one history.
///
/// A call costs one atomic increment before the operation, and takes no lock until after it.
#[derive(Clone, Default)]
pub struct Recorder {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    clock: AtomicU32,
    ended: Mutex<Vec<Recorded>>,
}

#[derive(Clone, Default)]
struct Recorded {
    process: u32,
    f: String,
    /// JSON texts.
    key: Option<String>,
    input: String,
    call: u32,
    /// The position of the return, and the result unless the operation failed.
    end: Option<(u32, Option<String>)>,
}

/// An operation that has been called. Dropping it, as a timeout or a cancelled task does, leaves it pending.
#[must_use = "an invocation that is dropped is recorded as pending"]
pub struct Invocation {
    shared: Arc<Shared>,
    recorded: Recorded,
}

fn json(value: impl Serialize) -> String {
    serde_json::to_string(&value).expect("a recorded value must be representable as JSON")
}

impl Recorder {
    /// An empty history.
    pub fn new() -> Recorder {
        Recorder::default()
    }

    /// Records that `process` is about to call `f` with `input`. A process makes one call at a time.
    ///
    /// # Panics
    /// If `input` cannot be serialized as JSON.
    pub fn invoke(&self, process: u32, f: &str, input: impl Serialize) -> Invocation {
        let recorded = Recorded { process, f: f.into(), input: json(input), ..Recorded::default() };
        Invocation {
            recorded: Recorded { call: self.shared.clock.fetch_add(1, SeqCst), ..recorded },
            shared: self.shared.clone(),
        }
    }

    /// The operations so far. Call it once every [`Invocation`] has ended or been dropped.
    ///
    /// An event's line is its number, from 1.
    ///
    /// # Panics
    /// If an invocation is still open, since leaving it out could make a correct history look wrong.
    pub fn history(&self) -> History {
        let mut ended = self.shared.ended.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let events: usize = ended.iter().map(|recorded| 1 + usize::from(recorded.end.is_some())).sum();
        assert!(
            events == self.shared.clock.load(SeqCst) as usize,
            "an invocation is still open; join its thread or task first"
        );
        ended.sort_unstable_by_key(|recorded| recorded.call);
        let mut history = History::default();
        history.header.keys_split = true;
        for Recorded { process, f, key, input, call, end } in ended {
            let (process, f) = (history.values.int(process.into()), history.values.text(&f));
            let mut value = |json: String| {
                parse_value(json.as_bytes(), Syntax::Json, &mut history.values)
                    .expect("a recorded value is nested too deeply")
            };
            let mut op = Op::invoked(process, f, value(input), call, call + 1);
            op.key = key.map_or(Value::ABSENT, &mut value);
            if let Some((ret, output)) = end {
                (op.ret, op.ret_line, op.status) =
                    (ret, ret + 1, if output.is_some() { Status::Ok } else { Status::Failed });
                op.output = output.map_or(Value::ABSENT, value);
            }
            history.ops.push(op);
        }
        history
    }
}

impl Invocation {
    /// Names the object that it acts on. Different keys are checked apart.
    pub fn on(mut self, key: impl Serialize) -> Invocation {
        self.recorded.key = Some(json(key));
        self
    }

    /// Records that the operation happened and returned `output`.
    pub fn ok(mut self, output: impl Serialize) {
        self.recorded.end = Some((self.shared.clock.fetch_add(1, SeqCst), Some(json(output))));
    }

    /// Records that the operation certainly had no effect.
    pub fn fail(mut self) {
        self.recorded.end = Some((self.shared.clock.fetch_add(1, SeqCst), None));
    }
}

impl Drop for Invocation {
    fn drop(&mut self) {
        self.shared.ended.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.recorded));
    }
}
