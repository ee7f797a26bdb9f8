//! Pairs of transactions that each insert a row for a key only if it has none.

use foldhash::HashSet;

use super::{Fit, Survey, Workload};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, request};
use crate::kernel;
use crate::kernel::history::{Level, Op};
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    let both_insert = Fault::new("G2", &[Level::Invariant], |run, client| {
        for into_first_table in [true, false] {
            let insert = insert(-1, into_first_table, &mut run.draw);
            let row = insert.input;
            run.record(client, 0, insert, Some(row));
        }
    });
    Workload {
        aliases: &["adya-g2"],
        recognise,
        generator: Some(Simulation::new(|_| Tables::default(), vec![both_insert]).into()),
        ..Workload::of_invariant(kernel::rules::g2(), "insert [key [a-id b-id]], of which one succeeds for each key")
    }
}

/// An insert has an id for just one of the two tables.
fn recognise(survey: &Survey) -> Fit {
    let values = &survey.history.values;
    let names_one_table = |op: &Op| {
        let ids = if op.key == Value::ABSENT { values.as_pair(op.input).map(|[_, ids]| ids) } else { Some(op.input) };
        ids.and_then(|ids| values.as_pair(ids)).is_some_and(|[a, b]| a.is_nil() != b.is_nil())
    };
    survey.fit_if(survey.calls_only(&["insert"]) && survey.history.ops.iter().all(names_one_table))
}

fn insert(key: i64, into_first_table: bool, draw: &mut Draw) -> Request {
    let [key, id] = [key, draw.fresh()].map(|number| draw.values.int(number));
    let ids = draw.values.list(&if into_first_table { [id, Value::NIL] } else { [Value::NIL, id] });
    request("insert", draw.values.list(&[key, ids]))
}

#[derive(Default)]
struct Tables {
    requests: i64,
    keys_with_a_row: HashSet<Value>,
}

impl Simulated for Tables {
    fn request(&mut self, draw: &mut Draw) -> Request {
        self.requests += 1;
        insert(self.requests / 2, self.requests % 2 == 0, draw)
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let [key, _] = values.as_pair(request.input)?;
        self.keys_with_a_row.insert(key).then_some(request.input)
    }
}
