//! The writes of each value by time, so that a read need not look at all that a long history has.

use super::tables::WriteId;
use crate::check::engine::graph::Groups;

/// From a transaction's call to its deadline, both included.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub call: u32,
    pub deadline: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    write: WriteId,
    span: Span,
    /// A skip pointer: the index just past the nearest earlier entry with a later deadline. If this entry ended too
    /// early for a query, so did all those that are skipped.
    outlasting_end: u32,
}

/// Each group is in order of calls.
pub(super) struct Timeline(Groups<Entry>);

impl Timeline {
    pub fn new(groups: &Groups<WriteId>, span_of: impl Fn(WriteId) -> Span) -> Timeline {
        let (mut all, mut own) = (Vec::new(), Vec::new());
        for group in 0..groups.count() as u32 {
            own.extend(groups[group].iter().map(|&write| Entry { write, span: span_of(write), outlasting_end: 0 }));
            own.sort_by_key(|entry| entry.span.call);
            for at in 0..own.len() {
                let mut end = at;
                while end > 0 && own[end - 1].span.deadline <= own[at].span.deadline {
                    end = own[end - 1].outlasting_end as usize;
                }
                own[at].outlasting_end = end as u32;
            }
            all.extend(own.drain(..).map(|entry| (group, entry)));
        }
        let mut entries = Groups::default();
        entries.add_groups(groups.count(), &all);
        Timeline(entries)
    }

    /// The writes of `group` that are called by `until` and not due before `from`, ascending.
    pub fn between(&self, group: u32, from: u32, until: u32) -> Vec<WriteId> {
        let (entries, mut writes) = (&self.0[group], Vec::new());
        let mut end = entries.partition_point(|entry| entry.span.call <= until);
        while let Some(entry) = entries[..end].last() {
            if entry.span.deadline >= from {
                writes.push(entry.write);
                end -= 1;
            } else {
                end = entry.outlasting_end as usize;
            }
        }
        writes.sort_unstable();
        writes
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_writes_that_a_scan_finds() {
        const WRITES: u32 = 40;
        const END: u32 = 50;
        let mut random = fastrand::Rng::with_seed(1);
        let groups = Groups::build(2, |groups| (0..WRITES).for_each(|write| groups.add(write % 2, write)));
        for _ in 0..2000 {
            let mut spans = Vec::new();
            for _ in 0..WRITES {
                let call = random.u32(..END);
                let longest = if random.u8(..8) == 0 { END } else { 4 };
                spans.push(Span { call, deadline: call + random.u32(..longest) });
            }
            let (from, until) = (random.u32(..END), random.u32(..END));
            let mut expected = groups[1].to_vec();
            expected.retain(|&write| spans[write as usize].call <= until && spans[write as usize].deadline >= from);
            assert_eq!(Timeline::new(&groups, |write| spans[write as usize]).between(1, from, until), expected);
        }
    }
}
