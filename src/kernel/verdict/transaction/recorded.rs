//! What a history's header says about its transactions.

use foldhash::HashMap;

use super::{Isolation, Precedence};
use crate::kernel::history::{Dialect, History, Op, OpId, Step, StepKind};
use crate::kernel::value::{Value, View};
use crate::kernel::verdict::Malformed;

/// A history of transactions whose steps are all of the kinds that its model has.
#[derive(Debug)]
pub struct Transactions<'a> {
    /// The history.
    pub history: &'a History,
    /// Whether keys hold lists, and not registers.
    pub lists: bool,
    initial_by_key: HashMap<Value, Value>,
    /// A JSON object can name the key 1 only as "1".
    initial_by_label: HashMap<&'a str, Value>,
    initial_otherwise: Value,
    asserted: HashMap<Value, &'a [Value]>,
}

impl<'a> Transactions<'a> {
    /// The name of the model whose keys hold lists.
    pub const LISTS: &'static str = "list-append";
    /// The name of the model whose keys hold registers.
    pub const REGISTERS: &'static str = "rw-register";

    /// Reads the header and checks each step against the model.
    pub fn of(history: &'a History) -> Result<Transactions<'a>, Malformed> {
        let (header, values) = (&history.header, &history.values);
        let by_key = header.initial.and_then(|initial| values.as_map(initial));
        let pairs = || by_key.unwrap_or_default().iter();
        let orders = header.version_orders.and_then(|orders| values.as_map(orders)).unwrap_or_default();
        let recorded = Transactions {
            history,
            lists: header.model.as_deref() == Some(Transactions::LISTS),
            initial_by_key: pairs().map(|&[key, value]| (key, value)).collect(),
            initial_by_label: pairs().filter_map(|&[key, value]| Some((values.as_text(key)?, value))).collect(),
            initial_otherwise: header.initial.filter(|_| by_key.is_none()).unwrap_or(Value::NIL),
            asserted: orders.iter().filter_map(|&[key, order]| Some((key, values.as_items(order)?))).collect(),
        };
        let initial_values = pairs().map(|pair| pair[1]).chain([recorded.initial_otherwise]);
        if let Some(value) = initial_values.into_iter().find(|&value| recorded.lists && recorded.list(value).is_none())
        {
            return Err(Malformed::new(1, format!("the initial value {} is not a list", values.brief(value))));
        }
        if recorded.lists && !recorded.asserted.is_empty() {
            return Err(Malformed::new(1, "version orders can be asserted only for registers"));
        }
        recorded.admit_steps()?;
        Ok(recorded)
    }

    fn admit_steps(&self) -> Result<(), Malformed> {
        let History { ops, steps, values, .. } = self.history;
        let (model, foreign) = if self.lists {
            (Transactions::LISTS, StepKind::Write)
        } else {
            (Transactions::REGISTERS, StepKind::Append)
        };
        if let Some(op) = ops.iter().find(|op| !op.input.is_nil() && values.as_items(op.input) != Some(&[])) {
            let cause = format!("{model} takes transactions of [f key value] steps, not {}", values.brief(op.input));
            return Err(Malformed::new(op.call_line, cause));
        }
        let has_foreign = |steps: &[Step]| steps.iter().any(|step| step.kind == foreign);
        match has_foreign(steps).then(|| ops.iter().find(|op| has_foreign(self.history.steps_of(op)))).flatten() {
            Some(op) => Err(Malformed::new(op.call_line, format!("{model} has no `{foreign}` step"))),
            None => Ok(()),
        }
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

    /// The same with no elements for any other value.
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

    /// The versions of `key` in their asserted order, the initial one first; empty if none is asserted.
    pub fn asserted(&self, key: Value) -> &'a [Value] {
        self.asserted.get(&key).copied().unwrap_or_default()
    }

    /// Whether a read's source may lie outside the history.
    pub fn is_window(&self) -> bool {
        self.history.header.dialect == Dialect::TxnV1 && !self.lists
    }

    /// Whether the transactions of one process are ordered.
    pub fn has_sessions(&self) -> bool {
        self.history.header.dialect != Dialect::TxnV1
    }

    /// Whether the positions of `op` speak of real time.
    #[inline]
    pub fn is_timed(&self, op: &Op) -> bool {
        !op.untimed && self.history.header.dialect != Dialect::Plume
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

    /// The last of `writers`, which ascend and all write one register, that `isolation` obliges `reader` to see.
    pub fn last_obliged(&self, isolation: Isolation, writers: &[OpId], reader: OpId) -> Option<OpId> {
        if !isolation.sees_predecessors() {
            return None;
        }
        let called_earlier = &writers[..writers.partition_point(|&writer| writer < reader)];
        called_earlier.iter().copied().rfind(|&writer| self.must_precede(isolation.precedence, writer, reader))
    }

    /// Whether the order that a level keeps lets `reader` see the version of `writer`, or with `None` the initial
    /// one. `obliged` is what [`Transactions::last_obliged`] gives for the key.
    ///
    /// Nobody reads from a transaction that begins after it has committed. And a version that precedes one which
    /// the reader sees is hidden from it.
    #[inline]
    pub fn could_see(&self, precedence: Precedence, reader: OpId, writer: Option<OpId>, obliged: Option<OpId>) -> bool {
        let Some(writer) = writer else { return obliged.is_none() };
        let is_hidden = obliged.is_some_and(|obliged| self.must_precede(precedence, writer, obliged));
        !is_hidden && !self.must_precede(precedence, reader, writer)
    }
}
