//! What the operations of the workloads that a scan decides mean.

use smallvec::SmallVec;

use super::{Call, initial_bool, initial_field, initial_int};
use crate::kernel::history::{History, Op};
use crate::kernel::value::{Value, Values};

/// The rule by which a model is judged at the level `eventual` or `invariant`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scan {
    Set,
    Queue,
    Register,
    Bank,
    UniqueIds,
    LongFork,
}

/// Whether `f` is one of the names of a register's read.
pub(crate) fn reads_register(f: Value) -> bool {
    matches!(f, Value::READ | Value::GET | Value::R)
}

/// The value that a register's operation writes if it takes effect.
pub(crate) fn written(history: &History, op: &Op) -> Option<Value> {
    match op.f {
        Value::WRITE | Value::PUT | Value::W => Some(op.input),
        Value::CAS if op.output != Value::FALSE => history.values.as_pair(op.input).map(|[_, new]| new),
        _ => None,
    }
}

/// The elements that an ok `dequeue` or `drain` gave; `None` if its result is of neither form.
pub(crate) fn delivered(history: &History, op: &Op) -> Option<SmallVec<[Value; 1]>> {
    match (op.f, op.output) {
        (Value::DRAIN, Value::NIL) => Some(SmallVec::new()),
        (Value::DRAIN, list) => history.values.as_items(list).map(SmallVec::from_slice),
        _ => Some(Call::of(history, op).taken().ok()?.flatten().into_iter().collect()),
    }
}

/// The balances in a bank's read, which is a map from account to balance or a list of balances.
pub(crate) fn balances(read: Value, values: &Values) -> Option<Vec<i128>> {
    let balance = |&balance: &Value| values.as_int(balance).map(i128::from);
    match values.as_map(read) {
        Some(accounts) => accounts.iter().map(|account| balance(&account[1])).collect(),
        None => values.as_items(read)?.iter().map(balance).collect(),
    }
}

/// A bank's initial value: its total, or `{"total":100,"negative_balances":true}` with either field.
pub(crate) struct BankRules {
    pub total: Option<i128>,
    pub negative_balances: bool,
}

impl BankRules {
    pub fn parse(given: Option<Value>, values: &Values) -> Result<BankRules, String> {
        if let Some(total) = given.and_then(|given| values.as_int(given)) {
            return Ok(BankRules { total: Some(total.into()), negative_balances: false });
        }
        let (total, negative) =
            (initial_field(given, "total", values)?, initial_field(given, "negative_balances", values)?);
        let fields = given.and_then(|given| values.as_map(given)).map_or(0, <[_]>::len);
        if fields > total.iter().chain(&negative).count() {
            return Err(
                r#"a bank's initial value is its total, or a map like {"total":100,"negative_balances":true}"#.into()
            );
        }
        let total = total.map(|total| initial_int(Some(total), 0, values)).transpose()?.map(i128::from);
        Ok(BankRules { total, negative_balances: initial_bool(negative, values)? })
    }
}
