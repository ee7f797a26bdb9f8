//! What the later fate of distinct elements says about when they entered and left a sequence.
//!
//! Without it the search learns that it chose the wrong order of two insertions only when they leave. All that is
//! inferred here follows from two elements at a time, whose own operations must be legal by themselves.

use foldhash::HashMap;

use super::frontier::Item;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};

/// A call's position and a deadline.
type Interval = [u32; 2];
const AFTER_ALL: Interval = [Op::NEVER - 1, Op::NEVER];
/// Overlapping operations that each is compared with, which bounds the cost of a long pending one.
const NEIGHBOURS: usize = 128;

#[derive(Clone, Copy)]
struct Fate {
    /// The indices of its insertion and removal among the items.
    items: [usize; 2],
    times: [Interval; 2],
    /// The ends that it enters and leaves by. An empty removal has neither, and both of its times are its own.
    ends: [Option<End>; 2],
}

impl Fate {
    fn is_empty_removal(&self) -> bool {
        self.ends[0].is_none()
    }
}

/// Each legal way for `first` to go in before `second`, as the times that it leaves for both.
fn ways(first: &Fate, second: &Fate) -> impl Iterator<Item = [[Interval; 2]; 2]> {
    let times = [first.times, second.times];
    let (together, side) = (!first.is_empty_removal() && !second.is_empty_removal(), second.ends[0]);
    // While both are in, `second` lies towards the end that it came in by.
    let orders = [
        (true, [(0, 0), (0, 1), (1, 0), (1, 1)]),
        (together && first.ends[1] != side, [(0, 0), (1, 0), (0, 1), (1, 1)]),
        (together && second.ends[1] == side, [(0, 0), (1, 0), (1, 1), (0, 1)]),
    ];
    orders.into_iter().filter(|order| order.0).filter_map(move |(_, order)| {
        let mut times = times;
        order.iter().fold(0, |call, &(element, event)| {
            times[element][event][0] = times[element][event][0].max(call);
            times[element][event][0]
        });
        order.iter().rev().try_fold(Op::NEVER, |deadline, &(element, event)| {
            let time = &mut times[element][event];
            time[1] = time[1].min(deadline);
            (time[0] < time[1]).then_some(time[1])
        })?;
        Some(times)
    })
}

pub(super) struct Guide {
    /// By insertion.
    fates: HashMap<OpId, Fate>,
}

impl Guide {
    /// Makes the guide for a sequence that starts empty, and narrows the intervals of `items`.
    ///
    /// An error is two operations whose elements have no legal order, the one to blame first.
    pub fn prepare(bound: &HintedHistory, items: &mut Vec<Item>) -> Result<Option<Guide>, [OpId; 2]> {
        if !bound.shape.is_container() || !bound.starts_empty {
            return Ok(None);
        }
        let (mut fates, idle) = fates(bound, items);
        let is_sequence = matches!(bound.shape, Shape::Queue | Shape::Stack | Shape::Sequence);
        if is_sequence {
            narrow(&mut fates, items).map_err(|pair| pair.map(|item| items[item].op))?;
        }
        for fate in &fates {
            for event in (0..2).filter(|&event| fate.times[event] != AFTER_ALL) {
                let item = &mut items[fate.items[event]];
                (item.call, item.deadline) =
                    (item.call.max(fate.times[event][0]), item.deadline.min(fate.times[event][1]));
            }
        }
        let fates =
            fates.iter().filter(|fate| !fate.is_empty_removal()).map(|fate| (items[fate.items[0]].op, *fate)).collect();
        let mut idle = idle.into_iter();
        items.retain(|_| idle.next() == Some(false));
        items.sort_by_key(|item| item.call);
        Ok(is_sequence.then_some(Guide { fates }))
    }

    /// Whether the insertion `first` comes before the insertion `second` in every legal order.
    pub fn precedes(&self, first: OpId, second: OpId) -> bool {
        self.fates
            .get(&first)
            .zip(self.fates.get(&second))
            .is_some_and(|(first, second)| ways(second, first).next().is_none())
    }
}

/// The fates that are certain, and which items are pending insertions that nothing could notice.
fn fates(bound: &HintedHistory, items: &[Item]) -> (Vec<Fate>, Vec<bool>) {
    #[derive(Default)]
    struct Uses {
        puts: u32,
        take: Option<(usize, End)>,
        is_mentioned: bool,
    }
    let interval = |at: usize| [items[at].call, items[at].deadline];
    let (mut uses, mut fates) = (HashMap::<_, Uses>::default(), Vec::new());
    let (mut blind_takes, mut size_matters) = (false, false);
    for (at, item) in items.iter().enumerate() {
        match bound.role(item.op) {
            Role::Put(element, _) => uses.entry(element).or_default().puts += 1,
            Role::Take(element, end) => {
                let uses = uses.entry(element).or_default();
                (uses.take, uses.is_mentioned) = (Some((at, end)), true);
            }
            Role::About(element) => uses.entry(element).or_default().is_mentioned = true,
            Role::TakeAnything => blind_takes = true,
            Role::TakeNothing => fates.push(Fate { items: [at; 2], times: [interval(at); 2], ends: [None; 2] }),
            Role::Lists | Role::Other => size_matters = true,
        }
    }
    let mut idle = vec![false; items.len()];
    for (at, item) in items.iter().enumerate() {
        let Role::Put(element, end) = bound.role(item.op) else { continue };
        let (uses, is_pending) = (&uses[&element], item.deadline == Op::NEVER);
        idle[at] = is_pending && !uses.is_mentioned && !size_matters;
        match uses.take {
            // An insertion whose element left has happened by then, pending or not.
            Some((take, take_end)) if uses.puts == 1 && items[take].deadline > item.call => {
                let put = [item.call, item.deadline.min(items[take].deadline)];
                fates.push(Fate { items: [at, take], times: [put, interval(take)], ends: [Some(end), Some(take_end)] });
            }
            None if uses.puts == 1 && !blind_takes && !is_pending => {
                fates.push(Fate { items: [at; 2], times: [interval(at), AFTER_ALL], ends: [Some(end), None] })
            }
            _ => {}
        }
    }
    (fates, idle)
}

/// Narrows each fate's times to what every overlapping fate allows, to a fixed point. An error is two items.
fn narrow(fates: &mut [Fate], items: &[Item]) -> Result<(), [usize; 2]> {
    let mut owners = vec![None; items.len()];
    fates.iter().enumerate().for_each(|(number, fate)| fate.items.iter().for_each(|&item| owners[item] = Some(number)));
    let mut changed = vec![true; fates.len()];
    while changed.contains(&true) {
        let stale = std::mem::replace(&mut changed, vec![false; fates.len()]);
        for (at, a) in owners.iter().enumerate().filter_map(|(at, owner)| Some((at, (*owner)?))) {
            let overlapping =
                (at + 1..items.len()).take(NEIGHBOURS).take_while(|&next| items[next].call < items[at].deadline);
            for b in overlapping.filter_map(|next| owners[next]).filter(|&b| b != a && (stale[a] || stale[b])) {
                let all =
                    ways(&fates[a], &fates[b]).chain(ways(&fates[b], &fates[a]).map(|[second, first]| [first, second]));
                let widest = all.reduce(|mut widest, way| {
                    let both = widest.as_flattened_mut().iter_mut().zip(way.as_flattened());
                    both.for_each(|(time, other)| *time = [time[0].min(other[0]), time[1].max(other[1])]);
                    widest
                });
                let [later, earlier] = if fates[a].items[1] > fates[b].items[1] { [a, b] } else { [b, a] };
                for (fate, times) in
                    [a, b].into_iter().zip(widest.ok_or([fates[later].items[1], fates[earlier].items[0]])?)
                {
                    changed[fate] |= std::mem::replace(&mut fates[fate].times, times) != times;
                }
            }
        }
    }
    Ok(())
}
