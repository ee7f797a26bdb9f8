//! A generator of ids: no two operations that completed gave the same one.

use foldhash::HashMap;

use super::{Breaches, Grounds, Key, Rule};
use crate::kernel::history::Level;
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule = Rule { level: Level::Invariant, admits: Some(|_, op| op.f == Value::GENERATE), scan };

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let mut given_by = HashMap::default();
    for (id, op) in key.completed(&[Value::GENERATE]) {
        let Some(earlier) = given_by.insert(op.output, id) else { continue };
        breaches.add_claim(Anomaly::Duplicate, Claim::Duplicate(earlier, id), || {
            (format!("{} repeats the id of {}.", key.history.cite(id), key.history.cite(earlier)), Grounds::default())
        });
    }
    Ok(())
}
