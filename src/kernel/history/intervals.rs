//! Positions for operations that were recorded as intervals on a clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{History, Op};

impl History {
    /// Gives each operation the positions of its `(start, end)` in `intervals`, and sorts them by call.
    /// Returns the time at each position.
    ///
    /// A precedes B only when `A.end < B.start`: at one instant, calls come before returns.
    pub fn place(&mut self, intervals: &[(i64, Option<i64>)]) -> Vec<i64> {
        let mut calls: Vec<(i64, usize)> = intervals.iter().map(|&(start, _)| start).zip(0..).collect();
        calls.sort_by_key(|&(start, _)| start);
        let mut calls = calls.into_iter().peekable();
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
        if !self.ops.is_sorted_by_key(|op| op.call) {
            self.ops.sort_by_key(|op| op.call);
        }
        times
    }
}
