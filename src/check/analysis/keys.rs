//! Recognises `[key value]` tuples, and moves each key to where the engines look for it.

use foldhash::HashMap;

use super::rows;
use crate::check::format::tuples::{Unsplit, are_tuples, split};
use crate::check::outcome::Conclusion;
use crate::check::workload::Registry;
use crate::kernel::history::{History, Op, Status};
use crate::kernel::model::{Entry, Family};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Undecided};

/// If the operations' values are `[key value]` tuples, splits them into a key and a value. `named` is the model, if one
/// was named.
pub(super) fn find(history: &mut History, named: Option<&Entry>) -> Result<(), Conclusion> {
    let is_map = named.is_some_and(Entry::is_map);
    if !history.header.keys_split {
        if history.conventions().is_raw_record && are_tuples(history, is_map) {
            split(history).map_err(|unsplit| match unsplit {
                Unsplit::BareResult(malformed) if named.is_none() => {
                    Conclusion::Unknown(Registry::nothing_fits(&malformed.to_string()))
                }
                Unsplit::BareResult(malformed) | Unsplit::Contradiction(malformed) => Conclusion::Error(malformed),
            })?;
        } else {
            all_or_none(history).map_err(Conclusion::Unknown)?;
        }
    }
    history.header.keys_split = true;
    Ok(())
}

/// Gives `unknown` if a read has a `[key nil]` tuple and another operation has no tuple. Checking such a history as a
/// single object would report a false violation.
fn all_or_none(history: &History) -> Result<(), Undecided> {
    let pair = |op: &Op| history.values.as_pair(op.input);
    let names_a_key =
        |op: &&Op| op.f == Value::READ && op.key == Value::ABSENT && matches!(pair(op), Some([_, Value::NIL]));
    let Some(keyed) = history.ops.iter().find(names_a_key) else { return Ok(()) };
    let Some(plain) = history.ops.iter().find(|op| op.status != Status::Failed && pair(op).is_none()) else {
        return Ok(());
    };
    let cause = format!(
        "line {} has a [key value] tuple and line {} has none; give every operation a key, or none",
        keyed.call_line, plain.call_line
    );
    Err(Undecided::new(Reason::AmbiguousModel, cause))
}

/// Normalises keys in two ways. If transactions run on several objects, each step's key is qualified by its object. And
/// a string key of the initial value, such as `"1"`, becomes the key `1` if only that is used in the history.
pub(super) fn settle(history: &mut History, entry: &Entry) {
    // Transactions on different objects share no keys.
    if entry.family == Family::Transaction {
        for op in history.ops.iter_mut().filter(|op| op.key != Value::ABSENT && op.input == Value::ABSENT) {
            let object = std::mem::replace(&mut op.key, Value::ABSENT);
            history.steps[op.first_step as usize..][..op.step_count as usize]
                .iter_mut()
                .for_each(|step| *step = rows::step_in_system(object, *step, &mut history.values));
        }
    }
    // JSON can only give the keys of an initial value as strings.
    let Some(entries) = history.header.initial.and_then(|initial| history.values.as_map(initial)) else { return };
    let used: foldhash::HashSet<_> =
        history.ops.iter().filter_map(|op| op.key.present()).chain(history.steps.iter().map(|step| step.key)).collect();
    let spelled: HashMap<_, _> = used
        .iter()
        .filter(|&&key| history.values.as_text(key).is_none())
        .map(|&key| (history.values.label(key), key))
        .collect();
    let meant = |key| {
        history
            .values
            .as_text(key)
            .filter(|_| !used.contains(&key))
            .and_then(|text| spelled.get(text))
            .copied()
            .unwrap_or(key)
    };
    let entries = entries.iter().map(|&[key, value]| [meant(key), value]).collect();
    history.header.initial = Some(history.values.map(entries));
}
