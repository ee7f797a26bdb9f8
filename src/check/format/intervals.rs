//! Positions for operations that were recorded as intervals on a clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::kernel::history::{History, Op};

impl History {
    /// Gives each operation the positions of its `(start, end)` in `intervals`, and sorts them by call.
    /// Returns the time at each position.
    ///
    /// A precedes B only when `A.end < B.start`: at one instant, calls come before returns.
    pub fn place(&mut self, intervals: &[(i64, Option<i64>)]) -> Vec<i64> {
        let calls = intervals.iter().map(|&(start, _)| start).zip(0..);
        if intervals.is_sorted_by_key(|&(start, _)| start) {
            return self.place_calls(calls, intervals);
        }
        let mut sorted: Vec<(i64, usize)> = calls.collect();
        sorted.sort_by_key(|&(start, _)| start);
        let times = self.place_calls(sorted.into_iter(), intervals);
        self.ops.sort_by_key(|op| op.call);
        times
    }

    /// `calls` are the start and number of each operation, in the order of the starts.
    fn place_calls(&mut self, calls: impl Iterator<Item = (i64, usize)>, intervals: &[(i64, Option<i64>)]) -> Vec<i64> {
        let mut calls = calls.peekable();
        // Few operations are open at once, so this is quicker than to sort the returns too.
        let mut returns: BinaryHeap<Reverse<(i64, usize)>> = BinaryHeap::new();
        let mut times = Vec::with_capacity(2 * intervals.len());
        loop {
            let position = times.len() as u32;
            let next_return = returns.peek().map_or(i64::MAX, |&Reverse((end, _))| end);
            if let Some((start, id)) = calls.next_if(|&(start, _)| start <= next_return) {
                self.ops[id].call = position;
                self.ops[id].ret = Op::NEVER;
                returns.extend(intervals[id].1.map(|end| Reverse((end, id))));
                times.push(start);
            } else if let Some(Reverse((end, id))) = returns.pop() {
                self.ops[id].ret = position;
                times.push(end);
            } else {
                break;
            }
        }
        times
    }
}
