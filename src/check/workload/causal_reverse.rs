//! Jepsen's causal-reverse (or comments) test: a read that shows an inserted row must show every row inserted before
//! it.

use super::dirty_reads::Listings;
use super::{Fit, Survey, Workload};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, request};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::value::{Value, Values};

const NAMES: &[&str] = &["causal-reverse", "comments"];

pub(super) fn workload() -> Workload {
    let reversal = Fault::new("causal-reverse", &[Level::Invariant], |run, client| {
        let [earlier, later] = [-1, -2].map(|row| run.draw.values.int(row));
        run.perform(client, 0, request("write", earlier));
        run.perform(client, 0, request("write", later));
        let table = run.apply(0, &mut request("read", Value::NIL)).unwrap_or(Value::NIL);
        let mut rows = run.draw.values.as_items(table).unwrap_or_default().to_vec();
        rows.retain(|&row| row != earlier);
        let seen = run.draw.values.set(rows);
        run.record(client, 0, request("read", Value::NIL), Some(seen));
    });
    let simulation = Simulation { keys_in_tuples: true, ..Simulation::new(|_| Table(Vec::new()), vec![reversal]) };
    Workload {
        aliases: &NAMES[1..],
        recognise,
        generator: Some(simulation.into()),
        ..Workload::of_invariant(
            kernel::rules::causal_reverse(),
            "write of a distinct v, read of all that were written",
        )
    }
}

/// Reads are sets, or lists that hold several values and mostly repeat none.
fn recognise(survey: &Survey) -> Fit {
    let Some(listings) = Listings::of(survey) else { return Fit::No };
    let are_sets = listings.sets > 0 || listings.distinct > listings.repeating || survey.is_named(NAMES);
    survey.fit_if(are_sets && (listings.shows_a_write || listings.are_empty))
}

struct Table(Vec<Value>);

impl Simulated for Table {
    fn request(&mut self, draw: &mut Draw) -> Request {
        // Reads grow rarer as the table grows, or the history would be quadratic.
        if draw.rng.usize(..2 + self.0.len() / 8) == 0 {
            return request("read", Value::NIL);
        }
        let row = draw.fresh();
        request("write", draw.values.int(row))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(values.set(self.0.clone()));
        }
        self.0.push(request.input);
        Some(request.input)
    }
}
