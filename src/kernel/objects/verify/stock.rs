//! Counts the copies of each element that enter and leave a container, which refutes linearizability without an order.
//!
//! Where values repeat, a violation may rest on every operation since the start, and a graph would be far too large.
//!
//! Counting shows two kinds of violation:
//!
//! - `enqueue a; dequeue → a; dequeue → a` takes more copies than went in.
//! - `enqueue a; enqueue b; dequeue → b` takes an element while one that was ahead of it is still there.

use foldhash::HashMap;

use crate::kernel::history::{History, OpId};
use crate::kernel::model::laws::Facts;
use crate::kernel::model::{Role, Shape};
use crate::kernel::value::Value;

/// The insertions and removals on one key of a container that starts empty.
pub(crate) struct Stock<'a> {
    history: &'a History,
    facts: &'a Facts,
    /// In the order of their first operations.
    elements: Vec<Copies>,
    places: HashMap<Value, usize>,
    /// By call.
    pending_removals: Vec<OpId>,
}

/// The operations on one element that have, or may have, happened.
#[derive(Default)]
struct Copies {
    puts_by_call: Vec<OpId>,
    /// The ok ones.
    puts_by_return: Vec<OpId>,
    /// Only an ok removal names its element.
    takes_by_call: Vec<OpId>,
    takes_by_return: Vec<OpId>,
}

/// Why an ok removal or peek cannot have had its result.
pub(crate) enum Imbalance {
    /// Too many copies left. Counting it, `taken` removals of its element had returned, and only `put` insertions had
    /// been called.
    Overdrawn {
        taken: usize,
        put: usize,
        /// The last of those insertions, and the removal before this one.
        last_put: Option<OpId>,
        previous_take: Option<OpId>,
    },
    /// More elements had to leave before it than can have.
    Overtook(Backlog),
}

/// The elements that were surely ahead of an operation, and the removals that could have cleared them away.
pub(crate) struct Backlog {
    /// For a removal from a queue: that it took at least the nth copy of its element, counting from 1, and the
    /// insertion of that copy.
    pub own_copy: Option<(usize, OpId)>,
    /// Only the elements of which more went in than were named by removals.
    pub surpluses: Vec<Surplus>,
    /// How many pending removals had been called. Each may have taken any one element.
    pub pending_removals: usize,
}

/// An element of which more copies had surely gone in than removals had named.
pub(crate) struct Surplus {
    pub put: usize,
    pub taken: usize,
    pub last_put: OpId,
}

impl<'a> Stock<'a> {
    /// `ops` are in order of their calls. `None` unless insertions and removals are all that changes the container.
    pub fn of(history: &'a History, ops: &[OpId], facts: &'a Facts) -> Option<Stock<'a>> {
        if !facts.shape.is_container() || !facts.starts_empty {
            return None;
        }
        let mut stock =
            Stock { history, facts, elements: Vec::new(), places: HashMap::default(), pending_removals: Vec::new() };
        for &id in ops {
            match facts.role(id) {
                Role::Put(element, _) => stock.copies_mut(element).puts_by_call.push(id),
                Role::Take(element, _) => stock.copies_mut(element).takes_by_call.push(id),
                Role::TakeAnything => stock.pending_removals.push(id),
                _ if facts.only_reads(id) => {}
                _ => return None,
            }
        }
        let by_return = |ops: &[OpId]| {
            let mut ok: Vec<OpId> = ops.iter().copied().filter(|&id| history.op(id).is_ok()).collect();
            ok.sort_unstable_by_key(|&id| history.op(id).ret);
            ok
        };
        for copies in &mut stock.elements {
            copies.puts_by_return = by_return(&copies.puts_by_call);
            copies.takes_by_return = by_return(&copies.takes_by_call);
        }
        Some(stock)
    }

    fn copies_mut(&mut self, element: Value) -> &mut Copies {
        let place = *self.places.entry(element).or_insert(self.elements.len());
        if place == self.elements.len() {
            self.elements.push(Copies::default());
        }
        &mut self.elements[place]
    }

    /// The cost of one call of [`Stock::imbalance`] is proportional to this.
    pub fn distinct_elements(&self) -> usize {
        self.elements.len()
    }

    /// Why no order that keeps real time gives `id`, one of the key's operations, its result.
    pub fn imbalance(&self, id: OpId) -> Option<Imbalance> {
        let op = self.history.op(id);
        if !op.is_ok() {
            return None;
        }
        let element = match self.facts.role(id) {
            // All that was in before it was called has left before it returns.
            Role::TakeNothing => return self.backlog(None, op.call, op.ret),
            Role::Take(element, _) => element,
            _ => return None,
        };
        // Each removal that has returned took a copy of its own, which an insertion that had been called put in.
        let copies = &self.elements[self.places[&element]];
        let taken = self.returned_before(&copies.takes_by_return, op.ret) + 1;
        let put = self.called_before(&copies.puts_by_call, op.ret);
        if taken > put {
            let last_put = copies.puts_by_call[..put].last().copied();
            let previous_take = copies.takes_by_return[..taken - 1].last().copied();
            return Some(Imbalance::Overdrawn { taken, put, last_put, previous_take });
        }
        if self.facts.shape != Shape::Queue {
            return None;
        }
        // `taken` copies have left. One of them was put in by an insertion that was called no sooner than the
        // `taken`th. A queue keeps order, so all that went in before that call has left too.
        let own_put = copies.puts_by_call[taken - 1];
        self.backlog(Some((taken, own_put)), self.history.op(own_put).call, op.ret)
    }

    /// The imbalance, if the elements that were in before the position `entered` cannot all have left before the
    /// position `left`.
    fn backlog(&self, own_copy: Option<(usize, OpId)>, entered: u32, left: u32) -> Option<Imbalance> {
        let mut surpluses = Vec::new();
        for copies in &self.elements {
            let put = self.returned_before(&copies.puts_by_return, entered);
            let taken = self.called_before(&copies.takes_by_call, left);
            if put > taken {
                surpluses.push(Surplus { put, taken, last_put: copies.puts_by_return[put - 1] });
            }
        }
        let pending_removals = self.called_before(&self.pending_removals, left);
        let unclaimed: usize = surpluses.iter().map(|surplus| surplus.put - surplus.taken).sum();
        (unclaimed > pending_removals).then_some(Imbalance::Overtook(Backlog { own_copy, surpluses, pending_removals }))
    }

    fn called_before(&self, by_call: &[OpId], position: u32) -> usize {
        by_call.partition_point(|&id| self.history.op(id).call < position)
    }

    fn returned_before(&self, by_return: &[OpId], position: u32) -> usize {
        by_return.partition_point(|&id| self.history.op(id).ret < position)
    }
}

impl Imbalance {
    /// The operations that are left beside the one to blame, once insertions and removals have cancelled each other.
    pub fn remainder(&self) -> Vec<OpId> {
        match self {
            Imbalance::Overdrawn { last_put: None, .. } => Vec::new(),
            Imbalance::Overdrawn { last_put, previous_take, .. } => {
                [*last_put, *previous_take].into_iter().flatten().collect()
            }
            Imbalance::Overtook(Backlog { own_copy, surpluses, .. }) => {
                let own_put = own_copy.map(|(_, put)| put);
                [surpluses[0].last_put].into_iter().chain(own_put).collect()
            }
        }
    }
}
