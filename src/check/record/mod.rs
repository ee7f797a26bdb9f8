//! Records a history from threads or async tasks.

mod log;
pub mod typed;

use std::sync::Arc;

use serde::Serialize;

use crate::kernel::history::{History, Op, Status, Step, StepKind};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};
use log::{Log, OpenCall};

/// Numbers the calls and returns of a concurrent test. Clones share one history.
///
/// A call costs one atomic increment before the operation, and takes no lock until after it.
#[derive(Clone, Default)]
pub struct Recorder {
    log: Arc<Log<Recorded>>,
}

/// A value as JSON text. It is parsed only when the history is made, where no thread is waiting.
#[derive(Clone)]
struct Json(String);

impl Json {
    fn of(value: impl Serialize) -> Json {
        Json(serde_json::to_string(&value).expect("a recorded value must be representable as JSON"))
    }

    fn intern(&self, values: &mut Values) -> Value {
        parse_value(self.0.as_bytes(), Syntax::Json, values).expect("a recorded value is nested too deeply")
    }
}

/// A transaction has steps, and no input or output.
#[derive(Clone, Default)]
struct Recorded {
    f: String,
    key: Option<Json>,
    input: Option<Json>,
    output: Option<Json>,
    steps: Vec<RecordedStep>,
}

#[derive(Clone)]
struct RecordedStep {
    kind: StepKind,
    key: Json,
    value: Json,
}

/// An operation that has been called. Dropping it, as a timeout or a cancelled task does, leaves it pending.
#[must_use = "an invocation that is dropped is recorded as pending"]
pub struct Invocation(OpenCall<Recorded>);

/// A transaction that has begun. Dropping it leaves it pending: it may have committed or not.
///
/// Record each write before sending it, or a write that took effect could be missing from the history.
#[must_use = "a transaction that is dropped is recorded as pending"]
pub struct Transaction(OpenCall<Recorded>);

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
        let recorded = Recorded { f: f.into(), input: Some(Json::of(input)), ..Recorded::default() };
        Invocation(self.log.open(process, recorded))
    }

    /// Records that `process` is about to begin a transaction, for the models `list-append` and `rw-register`.
    pub fn begin(&self, process: u32) -> Transaction {
        Transaction(self.log.open(process, Recorded { f: "txn".into(), ..Recorded::default() }))
    }

    /// The operations so far. Call it once every [`Invocation`] and [`Transaction`] has ended or been dropped.
    ///
    /// An event's line is its number, from 1.
    ///
    /// # Panics
    /// If one is still open, since leaving it out could make a correct history look wrong.
    pub fn history(&self) -> History {
        let mut history = History::default();
        history.header.keys_split = true;
        for logged in self.log.operations() {
            let (recorded, values) = (&logged.content, &mut history.values);
            let [key, input, output] = [&recorded.key, &recorded.input, &recorded.output]
                .map(|json| json.as_ref().map_or(Value::ABSENT, |json| json.intern(values)));
            let op = Op { key, output, ..logged.op(values.text(&recorded.f), input, values) };
            let mut steps = Vec::new();
            for step in &recorded.steps {
                let is_void = step.kind.is_read() && !op.is_ok();
                let value = if is_void { Value::NIL } else { step.value.intern(values) };
                steps.push(Step { kind: step.kind, key: step.key.intern(values), value });
            }
            history.push(op, steps);
        }
        history
    }
}

impl Invocation {
    /// Names the object that it acts on. Different keys are checked apart.
    pub fn on(mut self, key: impl Serialize) -> Invocation {
        self.0.content().key = Some(Json::of(key));
        self
    }

    /// Records that the operation happened and returned `output`.
    pub fn ok(mut self, output: impl Serialize) {
        self.0.complete(Status::Ok);
        self.0.content().output = Some(Json::of(output));
    }

    /// Records that the operation certainly had no effect.
    pub fn fail(mut self) {
        self.0.complete(Status::Failed);
    }
}

impl Transaction {
    /// Records that a read of `key` gave `value`: a register's value or a whole list, and `None` for a missing key.
    pub fn read(&mut self, key: impl Serialize, value: impl Serialize) {
        self.step(StepKind::Read, key, value);
    }

    /// Records a write of `value` to the register `key`.
    pub fn write(&mut self, key: impl Serialize, value: impl Serialize) {
        self.step(StepKind::Write, key, value);
    }

    /// Records that `element` is appended to the list `key`.
    pub fn append(&mut self, key: impl Serialize, element: impl Serialize) {
        self.step(StepKind::Append, key, element);
    }

    /// Records an insert of the row `value` under `key`, which must have no row by the time that this commits.
    ///
    /// If the insert fails and the transaction goes on, call [`Transaction::retract`].
    pub fn insert(&mut self, key: impl Serialize, value: impl Serialize) {
        self.step(StepKind::Insert, key, value);
    }

    /// Records a delete of the row under `key`, whether or not there is one.
    pub fn delete(&mut self, key: impl Serialize) {
        self.step(StepKind::Delete, key, ());
    }

    /// Records that `key` has a row, whatever its value, as when an insert meets a duplicate key.
    pub fn exists(&mut self, key: impl Serialize) {
        self.step(StepKind::Exists, key, ());
    }

    /// Records that exactly these `rows`, as pairs of a key and a value, match `predicate`.
    ///
    /// A predicate is `true`, `("=", v)`, `("mod", m, r)`, `("between", lo, hi)`, `("keys", lo, hi)` or
    /// `("keys-before", lo, hi)`. The last leaves `hi` out, and `None` leaves an end open.
    ///
    /// ```
    /// let recorder = histsweep::Recorder::new();
    /// let mut booking = recorder.begin(0);
    /// booking.scan(("keys", 10, 19), [(12, "Ada")]);
    /// booking.insert(13, "Grace");
    /// booking.commit();
    /// ```
    pub fn scan<K: Serialize, V: Serialize>(
        &mut self,
        predicate: impl Serialize,
        rows: impl IntoIterator<Item = (K, V)>,
    ) {
        self.step(StepKind::Predicate, predicate, rows.into_iter().collect::<Vec<_>>());
    }

    /// Takes back the last step. A write is recorded before it is sent, and may then turn out to have changed no row.
    pub fn retract(&mut self) {
        self.0.content().steps.pop();
    }

    /// Records that the transaction committed.
    pub fn commit(mut self) {
        self.0.complete(Status::Ok);
    }

    /// Records that the transaction certainly did not commit.
    pub fn abort(mut self) {
        self.0.complete(Status::Failed);
    }

    fn step(&mut self, kind: StepKind, key: impl Serialize, value: impl Serialize) {
        self.0.content().steps.push(RecordedStep { kind, key: Json::of(key), value: Json::of(value) });
    }
}
