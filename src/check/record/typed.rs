//! Models and recordings in the user's own types.
//!
//! The history holds only a label for each operation and result, made from its `Debug` text. The model is given the
//! very values that were recorded, so nothing is parsed and a wrong type cannot compile.

use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use foldhash::HashMap;

use super::log::{Log, OpenCall};
use crate::check::checker::{Checked, Checker};
use crate::check::model::{Effect, Hints, resumed};
use crate::kernel::budget::Limits;
use crate::kernel::history::{Conventions, History, Level, Status};
use crate::kernel::model::{Call, Mistake, Specification, Unfit};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};

/// A plain object that one client uses at a time. The concurrent one is checked against it.
pub trait TypedModel: Clone + Eq + Hash + Send + Sync + 'static {
    /// A function with its arguments, usually an enum.
    type Op: Clone + Debug + Eq + Hash + Send + Sync;
    /// What an operation returns.
    type Output: Clone + Debug + Eq + Hash + Send + Sync;

    /// Performs `op`. A panic here makes the verdict `error`.
    fn apply(&mut self, op: &Self::Op) -> Self::Output;

    /// Whether `op` never changes the object. Saying so gives less search and shorter counterexamples.
    fn is_read(_op: &Self::Op) -> bool {
        false
    }

    /// The object in a few words, such as `format!("{self:?}")`. An explanation then shows the states that were possible.
    fn describe(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
struct Recorded<M: TypedModel> {
    op: M::Op,
    output: Option<M::Output>,
}

/// A [`Recorder`](crate::Recorder) for the operations of `M`. Clones share one history.
#[derive(Clone)]
pub struct TypedRecorder<M: TypedModel> {
    log: Arc<Log<Recorded<M>>>,
    initial: M,
    level: Level,
    limits: Limits,
}

/// An operation that has been called. Dropping it, as a timeout or a cancelled task does, leaves it pending.
#[must_use = "an invocation that is dropped is recorded as pending"]
pub struct TypedInvocation<M: TypedModel>(OpenCall<Recorded<M>>);

impl<M: TypedModel> TypedRecorder<M> {
    /// An empty history of an object that starts as `initial`.
    pub fn new(initial: M) -> TypedRecorder<M> {
        TypedRecorder { log: Arc::default(), initial, level: Level::Linearizable, limits: Limits::default() }
    }

    /// Checks at `level` and not at `linearizable`.
    pub fn level(self, level: Level) -> TypedRecorder<M> {
        TypedRecorder { level, ..self }
    }

    /// Allows this much for the check, and as much again for shrinking a violation.
    pub fn limits(self, limits: Limits) -> TypedRecorder<M> {
        TypedRecorder { limits, ..self }
    }

    /// Records that `process` is about to perform `op`. A process makes one call at a time.
    pub fn invoke(&self, process: u32, op: M::Op) -> TypedInvocation<M> {
        TypedInvocation(self.log.open(process, Recorded { op, output: None }))
    }

    /// Decides the operations so far, and shrinks them if they are a violation.
    ///
    /// # Panics
    /// If an invocation is still open, since leaving it out could make a correct history look wrong.
    pub fn check(&self) -> Checked {
        let mut model = Labelled { initial: self.initial.clone(), ops: Labels::default(), outputs: Labels::default() };
        let mut history = History::default();
        history.header.keys_split = true;
        for logged in self.log.operations() {
            let values = &mut history.values;
            let text = format!("{:?}", logged.content.op);
            let (name, arguments) = split_variant(&text);
            let input = model.ops.label(&logged.content.op, name, arguments, values);
            let mut op = logged.op(values.text(name), input, values);
            if let Some(output) = &logged.content.output {
                op.output = model.outputs.label(output, "", &format!("{output:?}"), values);
            }
            history.push(op, []);
        }
        Checker::of_specification(model).level(self.level).limits(self.limits).check(history)
    }
}

impl<M: TypedModel> TypedInvocation<M> {
    /// Records that the operation happened and returned `output`.
    pub fn ok(mut self, output: M::Output) {
        self.0.complete(Status::Ok);
        self.0.content().output = Some(output);
    }

    /// Records that the operation certainly had no effect.
    pub fn fail(mut self) {
        self.0.complete(Status::Failed);
    }
}

/// `Push(3)` is the function `Push` with the arguments `3`.
fn split_variant(text: &str) -> (&str, &str) {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let unwrapped = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    (if name.is_empty() { "call" } else { name }, unwrapped.unwrap_or(rest).trim())
}

/// Gives distinct values distinct labels, and finds each again by its label.
struct Labels<T> {
    given: HashMap<T, Value>,
    /// By spelling, since a counterexample has a table of values of its own.
    by_spelling: HashMap<String, T>,
}

impl<T> Default for Labels<T> {
    fn default() -> Self {
        Labels { given: HashMap::default(), by_spelling: HashMap::default() }
    }
}

fn spelling(name: &str, label: Value, values: &Values) -> String {
    format!("{name} {}", values.print(label, Syntax::Json))
}

impl<T: Clone + Eq + Hash> Labels<T> {
    fn label(&mut self, item: &T, name: &str, text: &str, values: &mut Values) -> Value {
        if let Some(&label) = self.given.get(item) {
            return label;
        }
        // Numbers, strings and lists of them read better without another pair of quotes.
        let mut label = match text {
            "" | "()" => Value::NIL,
            _ => parse_value(text.as_bytes(), Syntax::Json, values).unwrap_or_else(|_| values.text(text)),
        };
        // A `Debug` of the user's own may leave out what tells two values apart.
        while self.by_spelling.contains_key(&spelling(name, label, values)) {
            let serial = values.int(self.given.len() as i64);
            label = values.list(&[label, serial]);
        }
        self.by_spelling.insert(spelling(name, label, values), item.clone());
        self.given.insert(item.clone(), label);
        label
    }

    fn find(&self, name: &str, label: Value, values: &Values) -> Result<T, Unfit> {
        self.by_spelling.get(&spelling(name, label, values)).cloned().ok_or(Unfit::Function)
    }
}

/// A typed model with the values of one recording.
struct Labelled<M: TypedModel> {
    initial: M,
    ops: Labels<M::Op>,
    outputs: Labels<M::Output>,
}

impl<M: TypedModel> Specification for Labelled<M> {
    type State = M;
    type Op = (M::Op, Option<M::Output>);

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<M, String> {
        resumed::initial_state(self, given, values, conventions, &|_| Ok(self.initial.clone()))
    }

    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        let op = self.ops.find(call.name(), call.input, call.values)?;
        let output = call.output.map(|output| self.outputs.find("", output, call.values)).transpose()?;
        Ok((op, output))
    }

    fn step(&self, mut state: M, (op, recorded): &Self::Op) -> Result<impl IntoIterator<Item = M>, Mistake> {
        // The state is this call's own, so a panic leaves nothing half changed.
        let actual = catch_unwind(AssertUnwindSafe(|| state.apply(op))).map_err(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Mistake(format!("it panicked: {}", message.unwrap_or("no message")))
        })?;
        Ok(recorded.as_ref().is_none_or(|recorded| *recorded == actual).then_some(state))
    }

    fn describe(&self, state: &M) -> Option<String> {
        state.describe()
    }
}

impl<M: TypedModel> Hints for Labelled<M> {
    fn effect(&self, (op, _): &Self::Op) -> Effect<M> {
        if M::is_read(op) { Effect::Reads } else { Effect::Other }
    }
}
