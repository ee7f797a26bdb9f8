//! No id is generated twice.

use foldhash::HashMap;

use super::Key;
use crate::value::Value;
use crate::verdict::{Claim, Finding, Judgement};

pub(super) fn judge(key: &Key) -> Judgement {
    let mut first = HashMap::default();
    let repeated = key.completed(&[Value::GENERATE]).find_map(|(id, op)| Some((first.insert(op.output, id)?, id)));
    repeated.map_or(Judgement::Holds, |(earlier, later)| {
        let account = format!("{} repeats the id of {}.", key.history.cite(later), key.history.cite(earlier));
        Judgement::Broken(Finding::claimed(key.history, "duplicate", Claim::Duplicate(earlier, later), &account))
    })
}
