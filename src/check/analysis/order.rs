//! The order of events: as the file has them, or by their times.

use super::ties;
use crate::kernel::history::{History, Op};
use crate::kernel::names::named_enum;
use crate::kernel::verdict::Malformed;

named_enum! {
    /// What puts a file's events in order.
    pub enum Order {
        /// Their places in the file.
        Position = "position",
        /// Their times. Events at one time overlap, but a process's own keep their order.
        Time = "time",
    }
}

/// Moves each event to the position that its time gives it.
pub(super) fn sort_by_time(history: &mut History) -> Result<(), Malformed> {
    let History { ops, times, .. } = history;
    if let Some(first) = ops.first().filter(|_| times.is_empty()) {
        return Err(Malformed::new(
            first.call_line,
            "events cannot be ordered by time unless each has an integer time; record one, or order them by position",
        ));
    }
    let mut is_return = vec![false; times.len()];
    for op in ops.iter().filter(|op| op.ret != Op::NEVER) {
        if times[op.ret as usize] < times[op.call as usize] {
            let cause = format!(
                "the completion's time is before that of its invocation on line {}; record both on one monotonic clock",
                op.call_line
            );
            return Err(Malformed::new(op.ret_line, cause));
        }
        is_return[op.ret as usize] = true;
    }
    let mut by_time: Vec<usize> = (0..times.len()).collect();
    by_time.sort_by_key(|&position| (times[position], is_return[position]));
    let mut moved_to = vec![0; times.len()];
    for (new, &old) in by_time.iter().enumerate() {
        moved_to[old] = new as u32;
    }
    times.sort_unstable();
    ties::move_events(history, &moved_to);
    ties::keep_clients_in_order(history);
    Ok(())
}
