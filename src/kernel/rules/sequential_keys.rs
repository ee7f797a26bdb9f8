//! Jepsen's sequential test. A write inserts a key's sub-keys one after another. A read looks for them in the reverse
//! order, and gives nil for each that it does not find.
//!
//! Whoever finds one sub-key must find all that were inserted before it, so no nil may follow a value: `[nil 2 1]` is
//! legal, and `[3 nil 1]` is not. A write is many transactions, so even one that failed may have made some of its
//! inserts.

use super::{Breaches, Grounds, Key, Rule, require_a_read};
use crate::kernel::history::{Level, Op};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule =
    Rule { level: Level::Invariant, admits: Some(|_, op| matches!(op.f, Value::READ | Value::WRITE)), scan };

/// The list in the result of `read k → [k [...]]`.
pub(crate) fn sub_keys<'a>(read: &Op, values: &'a Values) -> Option<&'a [Value]> {
    let [asked, found] = values.as_pair(read.output)?;
    if asked == read.input { values.as_items(found) } else { None }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let reads = key.completed(&[Value::READ]);
    for (id, read) in reads.clone() {
        let Some(found) = sub_keys(read, &key.history.values) else {
            breaches.add_malformed(key, id);
            continue;
        };
        let Some(&[last_found, _]) = found.windows(2).find(|pair| !pair[0].is_nil() && pair[1].is_nil()) else {
            continue;
        };
        breaches.add(Anomaly::MonotonicWrites, &[id], || {
            let (cited, last_found) = (key.history.cite(id), key.quote(last_found));
            let write = key.calling(&[Value::WRITE]).find(|(_, write)| write.input == read.input);
            let account = format!("{cited} found {last_found}, and then not the sub-key that was written before it.");
            (account, Grounds::of_ops(write.map(|(id, _)| id)))
        });
    }
    require_a_read(reads.count() > 0)
}
