//! What read-uncommitted asks of reads: that they return what was written, and that lists show no cycle of writes.
//!
//! A read may show a write that is later rolled back. So two reads of a list need not agree, and only the elements of
//! ok transactions say anything about the order of commits.

use foldhash::{HashMap, HashSet};

use super::{blame, ensure};
use crate::kernel::history::{OpId, Step};
use crate::kernel::transactions::{StepId, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// The steps on one list.
pub(super) struct DirtyList<'a> {
    recorded: &'a Transactions<'a>,
    key: Value,
    /// Of transactions of any outcome.
    appends: Vec<StepId>,
    /// Of ok transactions. A read that only shows the start of another says nothing more, and is left out.
    reads: Vec<StepId>,
}

/// The order in which the appends of ok transactions reached a list.
#[derive(Default)]
pub(super) struct DirtyOrder {
    /// Those that were read, in order.
    pub seen: Vec<StepId>,
    /// Those that follow them all.
    pub unseen: Vec<StepId>,
    /// The values that were read and were appended more than once. Nothing tells where each append went.
    pub placeless: HashSet<Value>,
}

impl<'a> DirtyList<'a> {
    /// The lists of the wanted keys, in one pass over the history.
    pub fn gather(recorded: &'a Transactions<'a>, is_wanted: impl Fn(Value) -> bool) -> HashMap<Value, DirtyList<'a>> {
        let history = recorded.history;
        let mut lists = HashMap::default();
        for (at, &Step { kind, key, value }) in StepId::all(history).filter(|(_, step)| is_wanted(step.key)) {
            let list =
                lists.entry(key).or_insert_with(|| DirtyList { recorded, key, appends: Vec::new(), reads: Vec::new() });
            if !kind.is_read() {
                list.appends.push(at);
            } else if history.op(at.op).is_ok() {
                list.add_read(at, value);
            }
        }
        lists
    }

    fn add_read(&mut self, at: StepId, value: Value) {
        let recorded = self.recorded;
        let initial = recorded.elements(recorded.initial(self.key));
        if let (Some(last), Some(new)) = (self.reads.last_mut(), recorded.list(value))
            && let Some(old) = recorded.list(last.of(recorded.history).value)
            && old.len().min(new.len()) >= initial.len()
        {
            if old.starts_with(new) {
                return;
            } else if new.starts_with(old) {
                *last = at;
                return;
            }
        }
        self.reads.push(at);
    }

    fn value(&self, at: StepId) -> Value {
        at.of(self.recorded.history).value
    }

    /// `None` if the reads disagree, as dirty reads may. The list then orders nothing.
    pub fn order(&self) -> Option<DirtyOrder> {
        let recorded = self.recorded;
        let is_ok = |append: StepId| recorded.history.op(append.op).is_ok();
        // By value: its append, or `None` if it has several.
        let mut sole_appends: HashMap<Value, Option<StepId>> = HashMap::default();
        for &append in &self.appends {
            sole_appends.entry(self.value(append)).and_modify(|sole| *sole = None).or_insert(Some(append));
        }
        let mut order = DirtyOrder::default();
        for &read in &self.reads {
            let added =
                recorded.elements(self.value(read)).strip_prefix(recorded.elements(recorded.initial(self.key)))?;
            let mut place = 0;
            for element in added {
                match sole_appends.get(element) {
                    Some(&Some(append)) if is_ok(append) => {
                        if place == order.seen.len() {
                            order.seen.push(append);
                        } else if order.seen[place] != append {
                            return None;
                        }
                        place += 1;
                    }
                    Some(None) => _ = order.placeless.insert(*element),
                    _ => {}
                }
            }
        }
        let seen: HashSet<StepId> = order.seen.iter().copied().collect();
        for &append in &self.appends {
            if is_ok(append) && !seen.contains(&append) && !order.placeless.contains(&self.value(append)) {
                order.unseen.push(append);
            }
        }
        Some(order)
    }

    /// Fails if a read returned something other than a list, or holds an element more often than it was put there.
    fn check_elements(&self) -> Result<(), Rejected> {
        let recorded = self.recorded;
        let mut supply: HashMap<Value, u32> = HashMap::default();
        let initial = recorded.elements(recorded.initial(self.key)).iter().copied();
        for element in initial.chain(self.appends.iter().map(|&append| self.value(append))) {
            *supply.entry(element).or_default() += 1;
        }
        for &read in &self.reads {
            let refuse = || blame(recorded.history.op(read.op), "reads what was not appended");
            let list = recorded.list(self.value(read)).ok_or_else(refuse)?;
            for element in list {
                match supply.get_mut(element) {
                    Some(left) if *left > 0 => *left -= 1,
                    _ => return Err(refuse()),
                }
            }
            for &element in list {
                *supply.entry(element).or_default() += 1;
            }
        }
        Ok(())
    }
}

/// Checks every read, given an `order` of commits that holds each ok transaction.
pub(super) fn check_reads(recorded: &Transactions, order: &[OpId]) -> Result<(), Rejected> {
    if !recorded.lists {
        return check_registers(recorded);
    }
    let mut positions = vec![0; recorded.history.ops.len()];
    for (position, &op) in order.iter().enumerate() {
        positions[op as usize] = position;
    }
    let position = |append: &StepId| positions[append.op as usize];
    // In the order of the history, so that a rejection is the same each time.
    let mut lists: Vec<DirtyList> = DirtyList::gather(recorded, |_| true).into_values().collect();
    lists.sort_unstable_by_key(|list| list.reads.first().copied());
    for list in lists.iter().filter(|list| !list.reads.is_empty()) {
        list.check_elements()?;
        let Some(DirtyOrder { seen, unseen, .. }) = list.order() else { continue };
        let last_seen = seen.last().map_or(0, position);
        let is_kept = seen.is_sorted_by_key(position) && unseen.iter().all(|append| position(append) >= last_seen);
        ensure(is_kept, || {
            format!("key {} is not appended to in the order of commits", recorded.history.values.brief(list.key))
        })?;
    }
    Ok(())
}

fn check_registers(recorded: &Transactions) -> Result<(), Rejected> {
    let history = recorded.history;
    let mut written: HashMap<Value, HashSet<Value>> = HashMap::default();
    for (_, step) in StepId::all(history).filter(|(_, step)| !step.kind.is_read()) {
        written.entry(step.key).or_default().insert(step.value);
    }
    for op in history.ops.iter().filter(|op| op.is_ok()) {
        for step in history.steps_of(op).iter().filter(|step| step.kind.is_read()) {
            let is_written = match written.get(&step.key) {
                Some(values) if step.kind.is_partial_read() => values.iter().any(|&value| recorded.fits(step, value)),
                Some(values) => values.contains(&step.value),
                None => false,
            };
            if !is_written && !recorded.fits(step, recorded.initial(step.key)) {
                return Err(blame(op, "reads what nobody wrote"));
            }
        }
    }
    Ok(())
}
