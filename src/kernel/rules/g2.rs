//! Adya's G2 on predicates. Each insert first finds that its key has no row, and gives up otherwise. In a serial order
//! the second would find the first one's row, so at most one succeeds for each key.

use foldhash::HashMap;

use super::{Breaches, Grounds, Key, Rule};
use crate::kernel::history::{History, Level, Op};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule = Rule {
    level: Level::Invariant,
    admits: Some(|history, op| op.f == Value::INSERT && contested_key(history, op).is_some()),
    scan,
};

/// The operation's key, or else the first item of its argument.
fn contested_key(history: &History, op: &Op) -> Option<Value> {
    op.key.present().or_else(|| history.values.as_items(op.input)?.first().copied())
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let mut inserted_by = HashMap::default();
    for (id, insert) in key.completed(&[Value::INSERT]) {
        let Some(earlier) = inserted_by.insert(contested_key(key.history, insert), id) else { continue };
        breaches.add(Anomaly::G2, &[earlier, id], || {
            let [first, second] = [earlier, id].map(|insert| key.history.cite(insert));
            let account = format!("{first} and {second} both succeeded for one key, so neither saw the other's row.");
            (account, Grounds::default())
        });
    }
    Ok(())
}
