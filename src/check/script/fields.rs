//! What a script sees of an operation.

use std::fmt::{self, Display, Formatter};

use smallvec::SmallVec;
use starlark::const_frozen_string;
use starlark::eval::Evaluator;
use starlark::values::structs::AllocStruct;
use starlark::values::{FrozenStringValue, Value as Starlark};

use super::datum::{Collection, Datum, Encoder};
use super::program::Program;
use crate::kernel::history::Recorded;
use crate::kernel::model::Call;
use crate::kernel::value::Value;

/// The argument `op` of a script's functions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fields {
    pub f: Datum,
    input: Datum,
    /// `None` if it is pending.
    output: Option<Datum>,
    /// These two are left out for a script that never names them, so that operations which differ in no other way are
    /// one and the same to the search.
    key: Option<Datum>,
    client: Option<Datum>,
}

impl Fields {
    pub fn of(call: &Call, program: &Program) -> Fields {
        Fields::with(call, program.names_key, program.names_client)
    }

    pub fn all_of(call: &Call) -> Fields {
        Fields::with(call, true, true)
    }

    fn with(call: &Call, names_key: bool, names_client: bool) -> Fields {
        let datum = |value| Datum::of_value(value, call.values);
        let is_transaction = call.input == Value::ABSENT;
        let own_key = if is_transaction { Value::NIL } else { call.key };
        let Recorded { key, input } =
            Recorded::kept_in(call.input, call.values).unwrap_or(Recorded { key: own_key, input: call.input });
        Fields {
            f: datum(call.f),
            input: if is_transaction { steps(call, false) } else { datum(input) },
            output: call.output.map(|output| if is_transaction { steps(call, true) } else { datum(output) }),
            key: names_key.then(|| datum(key)),
            client: names_client.then(|| datum(call.process)),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.output.is_none()
    }

    pub fn to_starlark<'v>(&self, evaluator: &mut Evaluator<'v, '_, '_>) -> Starlark<'v> {
        let mut fields = self.values(evaluator);
        fields.push((const_frozen_string!("pending"), Starlark::new_bool(self.is_pending())));
        evaluator.heap().alloc(AllocStruct(fields))
    }

    /// Each field but `pending`, with its name.
    pub fn values<'v>(
        &self,
        evaluator: &mut Evaluator<'v, '_, '_>,
    ) -> SmallVec<[(FrozenStringValue, Starlark<'v>); 6]> {
        let mut fields = SmallVec::new();
        fields.push((const_frozen_string!("f"), self.f.to_starlark(evaluator)));
        if let Some(key) = &self.key {
            fields.push((const_frozen_string!("key"), key.to_starlark(evaluator)));
        }
        fields.push((const_frozen_string!("input"), self.input.to_starlark(evaluator)));
        let output = self.output.as_ref().map_or(Starlark::new_none(), |output| output.to_starlark(evaluator));
        fields.push((const_frozen_string!("output"), output));
        if let Some(client) = &self.client {
            fields.push((const_frozen_string!("client"), client.to_starlark(evaluator)));
        }
        fields
    }
}

/// A transaction as `[["r", key, value], ...]`. Its input does not yet have the results of its reads.
fn steps(call: &Call, with_results: bool) -> Datum {
    let mut encoder = Encoder::default();
    encoder.begin(Collection::List);
    for step in call.steps {
        encoder.begin(Collection::List);
        encoder.text(step.kind.name());
        encoder.value(step.key, call.values);
        encoder.value(if with_results || !step.kind.is_read() { step.value } else { Value::NIL }, call.values);
        encoder.end();
    }
    encoder.end();
    encoder.finish()
}

impl Display for Fields {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "op(f={}", self.f)?;
        for (name, datum) in [("key", &self.key), ("client", &self.client)] {
            if let Some(datum) = datum {
                write!(out, ", {name}={datum}")?;
            }
        }
        match &self.output {
            Some(output) => write!(out, ", input={}, output={output})", self.input),
            None => write!(out, ", input={}, pending=True)", self.input),
        }
    }
}
