//! Echo: each reply holds what was sent.

use super::{Breaches, Grounds, Key, Rule, function};
use crate::kernel::history::Level;
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule =
    Rule { level: Level::Invariant, admits: Some(|history, op| function(history, op) == "echo"), scan };

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    for (id, op) in key.all().filter(|(_, op)| op.is_ok()) {
        // Maelstrom records the whole message, of which the payload is one field.
        let payload = key.history.values.field(op.output, "echo");
        if payload == Some(op.input) || (payload.is_none() && op.output == op.input) {
            continue;
        }
        breaches.add(Anomaly::WrongEcho, &[id], || {
            let (sent, received) = (key.quote(op.input), key.quote(payload.unwrap_or(op.output)));
            (format!("{} sent {sent} and got back {received}.", key.mention(id)), Grounds::default())
        });
    }
    Ok(())
}
