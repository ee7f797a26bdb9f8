//! Picks operations out of a history.

use foldhash::HashMap;

use super::{History, Op, OpId};
use crate::kernel::grouped;

/// The group of an operation that belongs in none.
const NONE: u32 = u32::MAX;

/// Groups of operations, each in order of calls, and the groups in order of first use.
pub(crate) struct Groups<K> {
    pub labels: Vec<K>,
    ops: grouped::Groups<OpId>,
}

impl<K: Copy + Eq + std::hash::Hash> Groups<K> {
    /// `label` gives each operation's group and whether the operation belongs in it; the group exists either way.
    pub fn new(history: &History, label: impl Fn(OpId) -> (K, bool)) -> Groups<K> {
        let (mut numbers, mut labels, mut sizes) = (HashMap::default(), Vec::new(), Vec::<u32>::new());
        let mut group_of = Vec::with_capacity(history.ops.len());
        for (id, _) in history.numbered() {
            let (label, belongs) = label(id);
            let group = *numbers.entry(label).or_insert_with(|| {
                labels.push(label);
                sizes.push(0);
                labels.len() as u32 - 1
            });
            sizes[group as usize] += u32::from(belongs);
            group_of.push(if belongs { group } else { NONE });
        }
        let members = group_of.into_iter().zip(0..).filter(|&(group, _)| group != NONE);
        Groups {
            labels,
            ops: grouped::Groups::with_sizes(&sizes, |ops| members.for_each(|(group, id)| ops.add(group, id))),
        }
    }

    pub fn ops(&self, group: usize) -> &[OpId] {
        &self.ops[group as u32]
    }

    /// How many operations there are in all groups.
    pub fn operations(&self) -> usize {
        self.ops.items().len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &[OpId])> {
        self.labels.iter().enumerate().map(|(group, &label)| (label, self.ops(group)))
    }
}

impl History {
    /// The final reads among one key's `ops`: the ok reads marked `final?`, or where none is marked, each
    /// process's last ok read if it began after every update had ended.
    pub(crate) fn final_reads(&self, ops: &[OpId], is_read: impl Fn(OpId) -> bool) -> Vec<OpId> {
        let reads = ops.iter().copied().filter(|&op| is_read(op));
        if reads.clone().any(|read| self.op(read).is_final) {
            return reads.filter(|&read| self.op(read).is_final && self.op(read).is_ok()).collect();
        }
        let updates = ops.iter().filter(|&&op| !is_read(op)).map(|&op| self.op(op));
        let quiet = updates
            .filter(|op| op.status != super::Status::Failed)
            .map(|op| if op.ret == Op::NEVER { op.call } else { op.ret })
            .max();
        let late = reads.filter(|&read| self.op(read).is_ok() && Some(self.op(read).call) > quiet);
        let mut last: Vec<_> =
            late.map(|read| (self.op(read).process, read)).collect::<HashMap<_, _>>().into_values().collect();
        last.sort_unstable();
        last
    }
}
