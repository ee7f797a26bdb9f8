//! Positions for operations that were recorded as intervals on a clock.

use super::{History, Op};

impl History {
    /// Gives each operation the positions of its `(start, end)` in `intervals`, and sorts them by call.
    ///
    /// A precedes B only when `A.end < B.start`: at one instant, calls come before returns.
    pub fn place(&mut self, intervals: &[(i64, Option<i64>)]) {
        let mut events = Vec::with_capacity(intervals.len() * 2);
        for (id, &(start, end)) in intervals.iter().enumerate() {
            events.push((start, false, id as u32));
            events.extend(end.map(|end| (end, true, id as u32)));
        }
        events.sort_unstable();
        self.ops.iter_mut().for_each(|op| op.ret = Op::NEVER);
        for (position, &(_, is_return, id)) in events.iter().enumerate() {
            let op = &mut self.ops[id as usize];
            *if is_return { &mut op.ret } else { &mut op.call } = position as u32;
        }
        self.ops.sort_by_key(|op| op.call);
    }

    /// Keeps the times of the `intervals` that were [placed](Self::place), to be shown.
    pub fn keep_times(&mut self, intervals: &[(i64, Option<i64>)]) {
        self.times = intervals.iter().flat_map(|&(start, end)| [Some(start), end]).flatten().collect();
        self.times.sort_unstable();
    }
}
