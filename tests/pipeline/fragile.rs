//! A library user's binary, whose register model breaks when certain values are written. The tests sweep with it.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

use histsweep::{Call, Effect, Model, Registry, Unfit, Value, Values};

struct Fragile;

#[derive(PartialEq, Eq, Hash)]
enum Op {
    Write(Value),
    Read(Option<Value>),
}

impl Model for Fragile {
    type State = Value;
    type Op = Op;

    fn initial(&self, given: Option<Value>, _values: &Values) -> Result<Value, String> {
        Ok(given.unwrap_or(Value::NIL))
    }

    fn parse(&self, call: &Call) -> Result<Op, Unfit> {
        call.input.as_small().into_iter().for_each(misbehave);
        Ok(if call.f == Value::WRITE { Op::Write(call.input) } else { Op::Read(call.output) })
    }

    fn step(&self, state: Value, op: &Op) -> impl IntoIterator<Item = Value> {
        match *op {
            Op::Write(value) => Some(value),
            Op::Read(seen) => seen.is_none_or(|seen| seen == state).then_some(state),
        }
    }

    /// A false hint, which leads the engine to the wrong verdict whichever that is.
    fn effect(&self, op: &Op) -> Effect<Value> {
        match *op {
            Op::Write(value) if value.as_small() == Some(108) => Effect::Overwrites(Value::NIL),
            _ => Effect::Other,
        }
    }
}

fn misbehave(value: i64) {
    match value {
        101 => panic!("the model broke"),
        102 => _ = recurse(0),
        103 => {
            // Bounded, so that a missing guard fails the test and not the machine.
            let _held = black_box((0..512).map(|_| vec![1u8; 1 << 20]).collect::<Vec<_>>());
            hang();
        }
        104 => _ = black_box(Vec::<u8>::with_capacity(1 << 60)),
        105 => hang(),
        106 => (0..10_000).for_each(|line| {
            println!("line {line} of a model that is being debugged");
            eprintln!("line {line} of a model that is being debugged");
        }),
        107 => assert!(
            !Backtrace::force_capture().to_string().contains("histsweep::check::reduce"),
            "broke while reducing"
        ),
        108 => {
            static HELD: Once = Once::new();
            HELD.call_once(|| {
                let _held = black_box((0..256).map(|_| vec![1u8; 1 << 20]).collect::<Vec<_>>());
                std::thread::sleep(Duration::from_secs(1));
            });
        }
        // A model is not told the level, so this one spares only the second worker that meets it.
        109 => {
            std::fs::create_dir_all(format!("visitors/{}", std::process::id())).unwrap();
            assert_eq!(std::fs::read_dir("visitors").unwrap().count(), 2);
        }
        _ => {}
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + depth } else { 0 }
}

fn hang() {
    std::fs::write(format!("hanging-{}", std::process::id()), "").unwrap();
    std::thread::sleep(Duration::from_secs(600));
}

fn main() -> ExitCode {
    histsweep::cli::main(Registry::default().register("fragile", "a register that breaks", Fragile))
}
