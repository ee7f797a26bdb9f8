//! A recorded operation as a model sees it, with the conventions for arguments and results.

use serde::de::DeserializeOwned;

use super::Mistake;
use super::rank::Rank;
use crate::kernel::history::{Conventions, History, Op, Step};
use crate::kernel::value::{Syntax, Value, Values};

/// Why a model cannot use an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// The model has no such function. The verdict is `unknown`.
    Function,
    /// The argument is not what the text describes, such as "a pair". The verdict is `error`.
    Argument(&'static str),
    /// The completion does not repeat the invocation's argument. The verdict is `error`.
    Mismatch,
    /// The result is not what the text describes, such as "true or false". The verdict is `error`.
    Output(&'static str),
    /// No state gives this result. The verdict is `violation`.
    Result,
    /// The model itself is at fault. The verdict is `error`.
    Mistake(Mistake),
}

/// One recorded operation.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The client that called it. A model of your own must not depend on it.
    pub process: Value,
    /// The function.
    pub f: Value,
    /// The object that it acts on, or [`Value::ABSENT`]. It counts only where the process does.
    pub(crate) key: Value,
    /// The invocation's value, without its key.
    pub input: Value,
    /// The completion's value, without its key; `None` if the operation is pending.
    pub output: Option<Value>,
    /// The steps, if it is a transaction.
    pub steps: &'a [Step],
    /// The table that gives the values their meaning.
    pub values: &'a Values,
    /// What the history's format means for it.
    pub(crate) conventions: &'a Conventions,
}

/// What the argument of a timestamped update must be.
const STAMPED: &str = "a pair of a value and an integer timestamp";

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn of(history: &'a History, op: &Op) -> Call<'a> {
        Call {
            process: op.process,
            f: op.f,
            key: op.key,
            input: op.input,
            output: op.is_ok().then_some(op.output),
            steps: history.steps_of(op),
            values: &history.values,
            conventions: history.conventions(),
        }
    }

    /// The function's name.
    pub fn name(&self) -> &'a str {
        self.values.as_text(self.f).unwrap_or_default()
    }

    /// The key, or nil if the operation has none. Only a model that spans keys is told it.
    pub fn key(&self) -> Value {
        self.key.present().unwrap_or(Value::NIL)
    }

    /// [`Call::key`] as a type of your own.
    pub fn key_as<T: DeserializeOwned>(&self) -> Result<T, Unfit> {
        self.decode(self.key()).ok_or(Unfit::Argument(std::any::type_name::<T>()))
    }

    /// The argument as a type of your own.
    pub fn input_as<T: DeserializeOwned>(&self) -> Result<T, Unfit> {
        self.decode(self.input).ok_or(Unfit::Argument(std::any::type_name::<T>()))
    }

    /// The result as a type of your own; `None` if the operation is pending.
    pub fn output_as<T: DeserializeOwned>(&self) -> Result<Option<T>, Unfit> {
        let Some(output) = self.output else { return Ok(None) };
        // The model and the recording disagree about a type, which says nothing about the system under test.
        self.decode(output).map(Some).ok_or_else(|| {
            let (found, expected) = (self.values.brief(output), std::any::type_name::<T>());
            Unfit::Mistake(Mistake(format!("the result {found} is not of the type {expected}")))
        })
    }

    fn decode<T: DeserializeOwned>(&self, value: Value) -> Option<T> {
        serde_json::from_str(&self.values.print(value, Syntax::Json).to_string()).ok()
    }

    /// The argument of an update that returns nothing but an acknowledgement.
    #[inline]
    pub fn argument(&self) -> Result<Value, Unfit> {
        match self.output {
            None | Some(Value::OK) => Ok(self.input),
            // A model that knows what a refusal of this update means has asked already.
            _ if self.is_refused() => Err(Unfit::Mismatch),
            _ if !self.conventions.has_loose_results => Err(Unfit::Result),
            Some(output) if output == self.input => Ok(self.input),
            Some(Value::NIL | Value::TRUE) => Ok(self.input),
            Some(_) => Err(Unfit::Mismatch),
        }
    }

    /// Whether a Jepsen test recorded false as an update's answer, and not as an echo of its argument.
    #[inline]
    pub(crate) fn is_refused(&self) -> bool {
        self.output == Some(Value::FALSE) && self.input != Value::FALSE && self.conventions.has_loose_results
    }

    /// The answer of an operation that can refuse. Jepsen's `ok` alone means that it did not.
    #[inline]
    pub(crate) fn succeeded(&self) -> Result<Option<bool>, Unfit> {
        if self.conventions.has_loose_results && self.output != Some(Value::FALSE) {
            self.argument().map(|_| self.output.map(|_| true))
        } else {
            self.truth()
        }
    }

    /// The answer of a question.
    pub(crate) fn truth(&self) -> Result<Option<bool>, Unfit> {
        match self.answer() {
            None => Ok(None),
            Some(answer @ (Value::TRUE | Value::FALSE)) => Ok(Some(answer == Value::TRUE)),
            // The other formats define their results, and call any other a violation.
            Some(_) if self.conventions.has_loose_results => Err(Unfit::Output("true or false")),
            Some(_) => Err(Unfit::Result),
        }
    }

    /// The result of a question about an element, which Jepsen tests give alone or as `[element answer]`.
    pub(crate) fn answer(&self) -> Option<Value> {
        self.output.map(|output| match self.values.as_pair(output) {
            Some([element, answer]) if element == self.input && self.conventions.has_loose_results => answer,
            _ => output,
        })
    }

    /// Whether an update found its element, if the test recorded that and did not just acknowledge it.
    pub(crate) fn found(&self) -> Result<Option<bool>, Unfit> {
        let acknowledged = |output| output == self.input || matches!(output, Value::NIL | Value::OK);
        if self.conventions.has_loose_results && self.output.is_some_and(acknowledged) {
            Ok(None)
        } else {
            self.truth()
        }
    }

    /// What was taken from a container: `Some(None)` if it was empty.
    #[inline]
    pub(crate) fn taken(&self) -> Result<Option<Option<Value>>, Unfit> {
        let Some(output) = self.output else { return Ok(None) };
        if self.conventions.has_bare_removals
            && (self.conventions.has_loose_results || !matches!(output, Value::OK | Value::TRUE | Value::FALSE))
        {
            return Ok(Some((output != Value::NIL).then_some(output)));
        }
        match self.values.as_map(output) {
            Some(&[[key, value]]) if self.values.as_text(key) == Some("value") => Ok(Some(Some(value))),
            Some(&[[key, Value::TRUE]]) if self.values.as_text(key) == Some("empty") => Ok(Some(None)),
            _ => Err(Unfit::Result),
        }
    }

    #[inline]
    pub(crate) fn pair(&self, what: &'static str) -> Result<[Value; 2], Unfit> {
        self.values.as_pair(self.input).ok_or(Unfit::Argument(what))
    }

    /// The argument of an update that is `[value timestamp]`.
    pub(crate) fn stamped(&self) -> Result<(Value, Rank), Unfit> {
        let [value, time] = self.pair(STAMPED)?;
        self.argument()?;
        Ok((value, Rank::of_integer(time, self.values).ok_or(Unfit::Argument(STAMPED))?))
    }
}
