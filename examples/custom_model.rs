//! A model of your own: a pool that hands out any free id, which makes it non-deterministic.
//!
//! With no arguments this checks a recorded history. With arguments it is the whole `histsweep` command line with one
//! more model: `cargo run --example custom_model -- sweep store --model id-pool --out results`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use histsweep::{Call, Checker, Model, Recorder, Registry, Unfit, Value, Values, Verdict};

struct IdPool;

#[derive(PartialEq, Eq, Hash)]
enum PoolOp {
    /// With the id that was handed out, unless the call is pending.
    Take(Option<u8>),
    Return(u8),
}

impl Model for IdPool {
    /// The free ids.
    type State = BTreeSet<u8>;
    type Op = PoolOp;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<Self::State, String> {
        Ok((0..3).collect())
    }

    fn parse(&self, call: &Call) -> Result<PoolOp, Unfit> {
        match call.name() {
            "take" => Ok(PoolOp::Take(call.output_as()?)),
            "return" => Ok(PoolOp::Return(call.input_as()?)),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, free: Self::State, op: &PoolOp) -> impl IntoIterator<Item = Self::State> {
        let toggled = |id: &u8| &free ^ &BTreeSet::from([*id]);
        match op {
            PoolOp::Take(taken) => {
                free.iter().filter(|&&id| taken.is_none_or(|taken| taken == id)).map(toggled).collect()
            }
            PoolOp::Return(id) if free.contains(id) => Vec::new(),
            PoolOp::Return(id) => vec![toggled(id)],
        }
    }
}

fn main() -> ExitCode {
    if std::env::args().len() > 1 {
        return histsweep::cli::main(Registry::default().register("id-pool", "take, return id", IdPool));
    }
    let recorder = Recorder::new();
    // This call times out. It must have taken id 2, since that is returned next.
    drop(recorder.invoke(0, "take", ()));
    recorder.invoke(1, "return", 2).ok(());
    recorder.invoke(1, "take", ()).ok(1);
    Checker::new(IdPool).check(recorder.history()).assert_consistent();

    recorder.invoke(2, "take", ()).ok(1);
    let checked = Checker::new(IdPool).check(recorder.history());
    assert_eq!(checked.verdict(), Verdict::Violation);
    println!("{checked}");
    ExitCode::SUCCESS
}
