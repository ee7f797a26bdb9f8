//! A history of transactions as the engines and the proof checker see it: its steps, the initial value of each key,
//! and which transactions are ordered by sessions or by real time.

use foldhash::HashMap;

use super::{Expansion, Isolation, Precedence, StepId};
use crate::kernel::history::{History, Level, Op, OpId, Step, StepKind};
use crate::kernel::value::{Value, View};
use crate::kernel::verdict::Malformed;

/// A history of transactions in which each step is about one key, and is of a kind that the model has.
#[derive(Debug)]
pub struct Transactions<'a> {
    /// The history.
    pub history: &'a History,
    /// Whether keys hold lists, and not registers.
    pub lists: bool,
    /// What `history` is the result of, if its source has inserts, deletes or predicate reads.
    pub expansion: Option<&'a Expansion<'a>>,
    initial_by_key: HashMap<Value, Value>,
    /// The same by the key's text, since a JSON object can name the key 1 only as "1".
    initial_by_label: HashMap<&'a str, Value>,
    initial_otherwise: Value,
    asserted: HashMap<Value, &'a [Value]>,
}

impl<'a> Transactions<'a> {
    /// The name of the model whose keys hold lists.
    pub const LISTS: &'static str = "list-append";
    /// The name of the model whose keys hold registers.
    pub const REGISTERS: &'static str = "rw-register";
    /// The name of the model in which each call of a key-value store is a transaction on registers.
    pub const ORDERED_MAP: &'static str = "ordered-map";
    /// Its levels, which are named as an object's are.
    pub const LEVELS_OF_MAP: &'static [Level] = &[Level::Linearizable, Level::Sequential];

    /// The transactions of any history, once it is expanded.
    pub fn expanded(expansion: &'a Expansion<'a>) -> Result<Transactions<'a>, Malformed> {
        Transactions::new(expansion.history(), expansion.has_rows().then_some(expansion))
    }

    /// The transactions of a history that has only reads, writes and appends.
    pub fn of(history: &'a History) -> Result<Transactions<'a>, Malformed> {
        Transactions::new(history, None)
    }

    fn new(history: &'a History, expansion: Option<&'a Expansion<'a>>) -> Result<Transactions<'a>, Malformed> {
        let (header, values) = (&history.header, &history.values);
        let by_key = header.initial.and_then(|initial| values.as_map(initial));
        let pairs = || by_key.unwrap_or_default().iter();
        let orders = header.version_orders.and_then(|orders| values.as_map(orders)).unwrap_or_default();
        let recorded = Transactions {
            history,
            lists: header.model.as_deref() == Some(Transactions::LISTS),
            expansion,
            initial_by_key: pairs().map(|&[key, value]| (key, value)).collect(),
            initial_by_label: pairs().filter_map(|&[key, value]| Some((values.as_text(key)?, value))).collect(),
            initial_otherwise: header.initial.filter(|_| by_key.is_none()).unwrap_or(Value::NIL),
            asserted: orders.iter().filter_map(|&[key, order]| Some((key, values.as_items(order)?))).collect(),
        };
        if recorded.lists {
            let mut initial_values = pairs().map(|pair| pair[1]).chain([recorded.initial_otherwise]);
            if let Some(value) = initial_values.find(|&value| recorded.list(value).is_none()) {
                return Err(Malformed::new(1, format!("the initial value {} is not a list", values.brief(value))));
            }
        }
        if !recorded.asserted.is_empty() && (recorded.lists || expansion.is_some()) {
            return Err(Malformed::new(1, "version orders can be asserted only for reads and writes of registers"));
        }
        recorded.check_steps()?;
        Ok(recorded)
    }

    fn check_steps(&self) -> Result<(), Malformed> {
        let History { ops, steps, values, .. } = self.history;
        let model = if self.lists { Transactions::LISTS } else { Transactions::REGISTERS };
        if let Some(op) = ops.iter().find(|op| !op.input.is_nil() && values.as_items(op.input) != Some(&[])) {
            let cause = format!("{model} takes transactions of [f key value] steps, not {}", values.brief(op.input));
            return Err(Malformed::new(op.call_line, cause));
        }
        let other_update = if self.lists { StepKind::Write } else { StepKind::Append };
        // Reads and writes alternate at random, so telling them apart must not take a branch.
        let is_foreign =
            |step: &&Step| (step.kind == other_update) | (step.kind.is_about_rows() & self.expansion.is_none());
        if !steps.iter().any(|step| is_foreign(&step)) {
            return Ok(());
        }
        for op in ops {
            if let Some(step) = self.history.steps_of(op).iter().find(is_foreign) {
                return Err(Malformed::new(op.call_line, format!("{model} has no `{}` step", step.kind)));
            }
        }
        Ok(())
    }

    /// The elements of a list, where nil is the empty one, or `None` for any other value.
    #[inline]
    pub fn list(&self, value: Value) -> Option<&'a [Value]> {
        match self.history.values.view(value) {
            View::List(elements) => Some(elements),
            View::Nil => Some(&[]),
            _ => None,
        }
    }

    /// The elements of a list. A value that is not a list has none.
    #[inline]
    pub fn elements(&self, list: Value) -> &'a [Value] {
        self.list(list).unwrap_or_default()
    }

    /// The elements of `list`, a state of `key`, after the initial ones; all of them if it does not begin with those.
    pub fn added(&self, key: Value, list: Value) -> &'a [Value] {
        let list = self.elements(list);
        list.strip_prefix(self.elements(self.initial(key))).unwrap_or(list)
    }

    /// What `key` holds before any transaction.
    pub fn initial(&self, key: Value) -> Value {
        if let Some(&initial) = self.initial_by_key.get(&key) {
            return initial;
        }
        if self.initial_by_label.is_empty() {
            return self.initial_otherwise;
        }
        let label = self.history.values.label(key);
        self.initial_by_label.get(label.as_str()).copied().unwrap_or(self.initial_otherwise)
    }

    /// Whether a register that holds `value` explains `step`: it gives a read its result, or lets an insert succeed.
    #[inline]
    pub fn fits(&self, step: &Step, value: Value) -> bool {
        match step.kind {
            StepKind::Insert => value == Value::NIL,
            StepKind::Exists => value != Value::NIL,
            StepKind::Unmatched => {
                let condition = self.expansion.and_then(|expansion| expansion.condition(step));
                !condition.expect("an expansion made this step").admits(value, &self.history.values)
            }
            StepKind::Mismatched => false,
            _ => value == step.value,
        }
    }

    /// The earlier step of its own transaction that a read of a register contradicts, if there is one.
    ///
    /// In `[:w 1 5] [:r 1 6]` the read contradicts the write. In `[:exists 1] [:r 1 nil]` it contradicts the first
    /// read, though that one does not say what the value was.
    pub fn contradicted_step(&self, read: StepId) -> Option<StepId> {
        let steps = self.history.steps_of(self.history.op(read.op));
        let this = &steps[read.step as usize];
        for (place, earlier) in steps[..read.step as usize].iter().enumerate().rev() {
            if earlier.key != this.key {
                continue;
            }
            let at = StepId { step: place as u32, ..read };
            if !earlier.kind.is_partial_read() {
                return (!self.fits(this, earlier.value)).then_some(at);
            } else if !this.kind.is_partial_read() && !self.fits(earlier, this.value) {
                return Some(at);
            }
        }
        None
    }

    /// The last step that is simultaneous with `read`. The keys of one predicate read are all read at once.
    pub fn last_simultaneous(&self, read: StepId) -> StepId {
        self.expansion.map_or(read, |expansion| expansion.end_of_predicate_read(read))
    }

    /// The insert with which the transaction of `write` began to write that key, if it began with one.
    ///
    /// Its version is then a new row, which does not conflict with the key's earlier versions.
    pub fn insert_before(&self, write: StepId) -> Option<StepId> {
        self.expansion?;
        let steps = &self.history.steps_of(self.history.op(write.op))[..=write.step as usize];
        let key = steps[write.step as usize].key;
        let place = steps.iter().rposition(|step| step.kind == StepKind::Insert && step.key == key)?;
        Some(StepId { step: place as u32, ..write })
    }

    /// Whether every history like this one that keeps `stronger` keeps `weaker` too.
    pub fn implies(&self, stronger: Isolation, weaker: Isolation) -> bool {
        let may_differ_on_phantoms = self.expansion.is_some() && stronger.allows_phantoms();
        stronger.implies(weaker) && (!may_differ_on_phantoms || weaker.allows_phantoms())
    }

    /// Whether a pass at `isolation` has to be a schedule that keeps real time, because the expansion is abridged.
    pub fn needs_realtime_schedule(&self, isolation: Isolation) -> bool {
        self.expansion.is_some_and(Expansion::is_abridged) && !isolation.allows_phantoms()
    }

    /// The versions of `key` in their asserted order, the initial one first; empty if none is asserted.
    pub fn asserted(&self, key: Value) -> &'a [Value] {
        self.asserted.get(&key).copied().unwrap_or_default()
    }

    /// Whether the history may be only a stretch of a longer log, so that a read may return a write from before it.
    pub fn is_window(&self) -> bool {
        self.history.conventions().may_be_window && !self.lists && self.expansion.is_none()
    }

    /// Whether the transactions of one process are ordered.
    pub fn has_sessions(&self) -> bool {
        self.history.conventions().has_sessions
    }

    /// Whether the positions of `op` say when it ran.
    #[inline]
    pub fn is_timed(&self, op: &Op) -> bool {
        !op.untimed && self.history.conventions().has_real_time
    }

    /// Whether one process completed `first` and later began `second`.
    pub fn in_session_order(&self, first: &Op, second: &Op) -> bool {
        self.has_sessions() && first.is_ok() && first.process == second.process && first.call < second.call
    }

    /// Whether `first` completed before `second` began.
    #[inline]
    pub fn in_realtime_order(&self, first: &Op, second: &Op) -> bool {
        first.deadline() < second.call && self.is_timed(first) && self.is_timed(second)
    }

    /// Whether a level that keeps `precedence` has `first` commit before `second` begins.
    #[inline]
    pub fn must_precede(&self, precedence: Precedence, first: OpId, second: OpId) -> bool {
        let (first, second) = (self.history.op(first), self.history.op(second));
        match precedence {
            Precedence::None => false,
            Precedence::Session => self.in_session_order(first, second),
            Precedence::Realtime => self.in_realtime_order(first, second) || self.in_session_order(first, second),
        }
    }

    /// The last of `writers` that `reader` must see at `isolation`, because it came earlier in the reader's session or
    /// in real time. The writers all write one register, and are in ascending order.
    pub fn last_obliged(&self, isolation: Isolation, writers: &[OpId], reader: OpId) -> Option<OpId> {
        if !isolation.sees_predecessors() {
            return None;
        }
        let called_earlier = &writers[..writers.partition_point(|&writer| writer < reader)];
        called_earlier.iter().copied().rfind(|&writer| self.must_precede(isolation.precedence, writer, reader))
    }

    /// Whether sessions and real time, as far as the level keeps them, let `reader` see the version of `writer`.
    /// `None` is the initial version, and `obliged` is what [`Transactions::last_obliged`] gives for the key.
    ///
    /// Nobody reads from a transaction that begins after the reader has committed. Nor does anybody read a version
    /// that `obliged` has certainly overwritten.
    #[inline]
    pub fn could_see(&self, precedence: Precedence, reader: OpId, writer: Option<OpId>, obliged: Option<OpId>) -> bool {
        let Some(writer) = writer else { return obliged.is_none() };
        let is_overwritten = obliged.is_some_and(|obliged| self.must_precede(precedence, writer, obliged));
        !is_overwritten && !self.must_precede(precedence, reader, writer)
    }
}
