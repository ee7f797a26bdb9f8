//! Checks a CSV table against one of the models in `stores`.

use std::marker::PhantomData;
use std::time::Duration;

use porcupine_rs::{Model, Operation, check_operations_timeout};
use serde::Deserialize;
use serde_json::Value;

use crate::stores::Store;

#[derive(Deserialize)]
struct Row<'a> {
    call: i64,
    #[serde(rename = "return")]
    returned: Option<i64>,
    f: &'a str,
    key: &'a str,
    input: &'a str,
    output: &'a str,
}

#[derive(Clone)]
struct Whole<S>(PhantomData<S>);

impl<S: Store> Model for Whole<S> {
    type State = S;
    type Op = S::Op;
    type Metadata = ();

    fn init() -> S {
        S::default()
    }

    fn step(state: &S, op: &S::Op) -> (bool, S) {
        let mut next = state.clone();
        (next.apply(op), next)
    }
}

pub fn check<S: Store>(path: &str, limit: Duration) -> std::io::Result<()> {
    let json = |cell: &str| if cell.is_empty() { Ok(Value::Null) } else { serde_json::from_str(cell) };
    let mut reader = csv::Reader::from_path(path)?;
    let header = reader.headers()?.clone();
    let mut record = csv::StringRecord::new();
    let mut history = Vec::<Operation<Whole<S>>>::new();
    while reader.read_record(&mut record)? {
        let row: Row = record.deserialize(Some(&header))?;
        let output = json(row.output)?;
        let op = S::parse(row.f, &json(row.key)?, &json(row.input)?, row.returned.map(|_| &output));
        history.push(Operation {
            client_id: None,
            call_time: row.call,
            return_time: row.returned.unwrap_or(i64::MAX),
            op: op.expect("each row is an operation of the model"),
            metadata: None,
        });
    }
    println!("{:?}", check_operations_timeout(&history, limit));
    Ok(())
}
