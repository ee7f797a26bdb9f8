//! `histsweep` with the two models of `peers/src/stores.rs`, as a user would register them: with no hints.

#[path = "peers/src/stores.rs"]
mod stores;

use std::marker::PhantomData;
use std::process::ExitCode;

use histsweep::{Call, Model, Registry, Unfit, Value, Values};
use stores::{Log, Map, Store};

struct Whole<S>(PhantomData<S>);

impl<S: Store> Model for Whole<S> {
    type State = S;
    type Op = S::Op;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<S, String> {
        Ok(S::default())
    }

    fn parse(&self, call: &Call) -> Result<S::Op, Unfit> {
        S::parse(call.name(), &call.key_as()?, &call.input_as()?, call.output_as()?.as_ref()).ok_or(Unfit::Function)
    }

    fn step(&self, mut state: S, op: &S::Op) -> impl IntoIterator<Item = S> {
        state.apply(op).then_some(state)
    }

    fn spans_keys(&self) -> bool {
        true
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.register("own-log", "append, last, read", Whole::<Log>(PhantomData));
    registry.register("own-map", "get, put, delete, scan", Whole::<Map>(PhantomData));
    histsweep::cli::main(&registry)
}
