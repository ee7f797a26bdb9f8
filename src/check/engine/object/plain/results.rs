//! Guesses the order of updates from the results that list their arguments.
//!
//! If a read returns `["a", "c", "b"]`, and just one operation had each of those as an argument, then they probably
//! took effect in that order, or in its reverse. Otherwise the search would try the orders of eight concurrent appends
//! one by one. Nothing is assumed of the model: the guess only decides which move is tried first.

use foldhash::{HashMap, HashSet};

use crate::check::engine::object::cut::Timed;
use crate::kernel::history::History;
use crate::kernel::value::{Value, Values, View};

/// Results are believed if they agree with real time this many times as often as they do not.
const AGREEMENT: usize = 10;

/// An estimate of when an operation took effect: a little before some position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Estimate {
    position: u32,
    /// How many operations come between the two, negated.
    offset: i64,
}

/// The indices of `ops` in the order to try them, unless the results show no order.
pub(super) fn likely_order(history: &History, ops: &[Timed]) -> Option<Vec<usize>> {
    let lists = listed_writers(history, ops);
    let neighbours = || lists.iter().flat_map(|list| list.windows(2)).map(|pair| (ops[pair[0]], ops[pair[1]]));
    let forwards = neighbours().filter(|(first, second)| first.deadline < second.call).count();
    let backwards = neighbours().filter(|(first, second)| second.deadline < first.call).count();
    if forwards.max(backwards) <= AGREEMENT * forwards.min(backwards) {
        return None;
    }
    // Each operation goes by its return, or just before the one that a list has after it.
    let mut estimates: Vec<Estimate> = ops.iter().map(|op| Estimate { position: op.deadline, offset: 0 }).collect();
    for mut list in lists.into_iter().rev() {
        if forwards > backwards {
            list.reverse();
        }
        for pair in list.windows(2) {
            let (later, earlier) = (estimates[pair[0]], &mut estimates[pair[1]]);
            *earlier = (*earlier).min(Estimate { offset: later.offset - 1, ..later });
        }
    }
    let mut order: Vec<usize> = (0..ops.len()).collect();
    order.sort_by_key(|&at| estimates[at]);
    Some(order)
}

/// For each distinct result that names the arguments of several operations, those operations as it has them.
fn listed_writers(history: &History, ops: &[Timed]) -> Vec<Vec<usize>> {
    // `None` for a value that several operations have as an argument.
    let mut writer_of: HashMap<Value, Option<usize>> = HashMap::default();
    let mut scalars = Vec::new();
    for (at, timed) in ops.iter().enumerate() {
        flatten(history.op(timed.op).input, &history.values, &mut scalars);
        for scalar in scalars.drain(..) {
            writer_of.entry(scalar).and_modify(|writer| *writer = None).or_insert(Some(at));
        }
    }
    let (mut lists, mut seen) = (Vec::new(), HashSet::default());
    for output in ops.iter().map(|timed| history.op(timed.op).output) {
        if seen.insert(output) {
            flatten(output, &history.values, &mut scalars);
            let mut writers: Vec<usize> = scalars.drain(..).filter_map(|scalar| *writer_of.get(&scalar)?).collect();
            writers.dedup();
            if writers.len() > 1 {
                lists.push(writers);
            }
        }
    }
    lists
}

/// Adds the numbers and strings within `value` to `scalars`. Sets have no order, so theirs are left out.
fn flatten(value: Value, values: &Values, scalars: &mut Vec<Value>) {
    let Some(value) = value.present() else { return };
    match values.view(value) {
        View::List(items) => items.iter().for_each(|&item| flatten(item, values, scalars)),
        View::Map(entries) => entries.iter().for_each(|&[_, item]| flatten(item, values, scalars)),
        View::Set(_) => {}
        _ => scalars.push(value),
    }
}
