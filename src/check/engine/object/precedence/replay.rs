//! Runs an order against the containers, and says of each illegal step what would have to change.
//!
//! Some facts of the order, such as "1 was enqueued before 2" and "2 is dequeued before 1", together make a step illegal
//! in any order. The complaint about that step is the clause that one of those facts is reversed.

use std::collections::BTreeMap;

use super::layout::{Before, Element, Event, FINISH, Layout};
use super::theory::Alternatives;
use crate::check::engine::graph::Node;
use crate::check::engine::order::IncrementalOrder;
use crate::check::model::{End, Shape};
use crate::kernel::history::OpId;

/// The most complaints that one replay makes about one step, or about one element that is in the way. Repairing the
/// first few usually repairs the rest.
const MOST_COMPLAINTS: usize = 24;

pub(super) struct Complaint {
    /// The step that was illegal.
    pub node: Node,
    pub alternatives: Alternatives,
}

/// Counts one pool's pending removals during a replay. Each `Offer` adds one, and each `Vanish` uses one up. The
/// account is *overdrawn* if an element vanishes when none is left.
#[derive(Default)]
struct Account {
    /// Its offers as the order has them, and how many of those have come.
    offers: Vec<Node>,
    offered: usize,
    /// The elements' exits that have used them.
    spent: Vec<Node>,
    /// Whether there has been a complaint since the last offer.
    is_overdrawn: bool,
}

pub(super) struct Replay<'a> {
    layout: &'a Layout,
    order: &'a IncrementalOrder<'a, ()>,
    /// Each container's elements by their places, front first.
    rows: Vec<BTreeMap<i64, u32>>,
    /// By element: its place while it is in, and how often it has been in the way.
    places: Vec<Option<i64>>,
    obstructions: Vec<usize>,
    accounts: Vec<Account>,
    /// The pending removals of each bag, which take effect only once the bag has to be empty.
    deferred: Vec<Vec<OpId>>,
    pub complaints: Vec<Complaint>,
    /// A legal order of the operations, if there are no complaints.
    pub ops: Vec<OpId>,
}

impl<'a> Replay<'a> {
    /// `order` must meet what the layout says is given.
    pub fn run(layout: &'a Layout, order: &'a IncrementalOrder<'a, ()>) -> Replay<'a> {
        let mut replay = Replay {
            layout,
            order,
            rows: vec![BTreeMap::new(); layout.containers],
            places: vec![None; layout.elements.len()],
            obstructions: vec![0; layout.elements.len()],
            accounts: Vec::new(),
            deferred: vec![Vec::new(); layout.containers],
            complaints: Vec::new(),
            ops: Vec::new(),
        };
        for pool in &layout.pools {
            let mut offers = pool.offers.clone();
            offers.sort_unstable_by_key(|&offer| order.position(offer));
            replay.accounts.push(Account { offers, ..Account::default() });
        }
        for (number, element) in (0..).zip(&layout.elements) {
            if element.put.is_none() {
                replay.insert(number, 0);
            }
        }
        for &node in order.nodes().iter().take_while(|&&node| node != FINISH) {
            // Higher numbers are the auxiliary nodes that `spans` adds for real time.
            if (node as usize) < layout.events.len() {
                replay.step(node);
            }
        }
        replay
    }

    fn element(&self, number: u32) -> &'a Element {
        &self.layout.elements[number as usize]
    }

    fn step(&mut self, node: Node) {
        match self.layout.events[node as usize] {
            Event::Put(element) => self.insert(element, self.order.position(node)),
            Event::Peek(element, end) => self.expect_at(end, element, node),
            Event::Take(element, end) => {
                self.expect_at(end, element, node);
                self.remove(element);
            }
            Event::Empty(container) => self.expect_empty(container as usize, node),
            Event::Offer(pool) => {
                let account = &mut self.accounts[pool as usize];
                (account.offered, account.is_overdrawn) = (account.offered + 1, false);
                return;
            }
            Event::Vanish { element, pool } => return self.vanish(element, pool as usize, node),
            Event::Finish => {}
        }
        if self.complaints.is_empty() {
            self.ops.extend(self.layout.ops[node as usize]);
        }
    }

    /// The later an element comes, the further it lies towards the end that it came in by.
    fn insert(&mut self, number: u32, position: u32) {
        let element = self.element(number);
        let outwards = self.layout.elements.len() as i64 + i64::from(position) + (1 << 32);
        let place = element.rank.unwrap_or(if element.entry == End::Back { outwards } else { -outwards });
        self.rows[element.container as usize].insert(place, number);
        self.places[number as usize] = Some(place);
    }

    fn remove(&mut self, number: u32) {
        if let Some(place) = self.places[number as usize].take() {
            self.rows[self.layout.elements[number as usize].container as usize].remove(&place);
        }
    }

    fn expect_empty(&mut self, container: usize, node: Node) {
        let present: Vec<u32> = self.rows[container].values().take(MOST_COMPLAINTS).copied().collect();
        for number in present {
            let entered = self.element(number).put.map(|put| Before { first: put, second: node });
            self.complain_of(number, node, entered.into_iter().collect(), None);
        }
        self.ops.append(&mut self.deferred[container]);
    }

    /// Complains of the elements between `end` and the one that `node` finds there.
    fn expect_at(&mut self, end: End, number: u32, node: Node) {
        let own = self.element(number);
        let (Some(place), row) = (self.places[number as usize], &self.rows[own.container as usize]) else { return };
        let outermost = if end == End::Front { row.first_key_value() } else { row.last_key_value() };
        if self.layout.shape == Shape::Bag || outermost == Some((&place, &number)) {
            return;
        }
        let in_the_way: Vec<u32> = match end {
            End::Front => row.range(..place).take(MOST_COMPLAINTS).map(|(_, &other)| other).collect(),
            End::Back => row.range(place + 1..).rev().take(MOST_COMPLAINTS).map(|(_, &other)| other).collect(),
        };
        for other in in_the_way {
            let facts = self.why_in_the_way(self.element(other), own, end, node);
            self.complain_of(other, node, facts, Some(end));
        }
    }

    /// The facts by which `other` has come in before `node`, and lies nearer to `end` than `own` does.
    fn why_in_the_way(&self, other: &Element, own: &Element, end: End, node: Node) -> Alternatives {
        let mut facts = Alternatives::new();
        let mut note = |first: Option<Node>, second: Option<Node>| {
            // What is there from the start comes first in every order.
            facts.extend(first.zip(second).map(|(first, second)| Before { first, second }));
        };
        if self.layout.shape == Shape::PriorityQueue {
            note(other.put, Some(node));
        } else if other.entry == end {
            note(other.put, Some(node));
            // An element that came in by the far end lies beyond this one, whichever came first.
            if own.entry == end {
                note(own.put, other.put);
            }
        } else {
            note(other.put, own.put);
        }
        facts
    }

    /// Complains that the element `number` is there at `node`, as `facts` have it, and has not left.
    fn complain_of(&mut self, number: u32, node: Node, mut facts: Alternatives, end: Option<End>) {
        let mut exits = self.element(number).exits.clone();
        // Of alternatives that cost the same the last is tried first, and the nearer end is the likelier way out.
        if end == Some(End::Front) {
            exits.reverse();
        }
        facts.extend(exits.into_iter().map(|exit| Before { first: node, second: exit }));
        if matches!(self.layout.events[node as usize], Event::Vanish { .. }) {
            facts.push(Before { first: node, second: FINISH });
            facts.extend(self.before_other_exit(node));
        }
        self.complain(node, facts);
        self.obstructions[number as usize] += 1;
        if self.obstructions[number as usize] == MOST_COMPLAINTS {
            self.remove(number);
        }
    }

    fn complain(&mut self, node: Node, facts: Alternatives) {
        self.complaints.push(Complaint { node, alternatives: facts.into_iter().map(Before::reversed).collect() });
    }

    /// The fact that `exit` precedes the element's `Vanish` at the container's other end. `None` if it has no other.
    fn before_other_exit(&self, exit: Node) -> Option<Before> {
        let other = self.layout.element_of(exit)?.exits.iter().find(|&&other| other != exit)?;
        Some(Before { first: exit, second: *other })
    }

    fn vanish(&mut self, number: u32, pool: usize, exit: Node) {
        if self.before_other_exit(exit).is_some_and(|before| !before.holds(self.order)) {
            return;
        }
        self.expect_at(self.layout.pools[pool].end, number, exit);
        self.remove(number);
        let account = &mut self.accounts[pool];
        if account.spent.len() < account.offered {
            let removal = self.layout.ops[account.offers[account.spent.len()] as usize];
            account.spent.push(exit);
            match self.layout.shape {
                Shape::Bag => self.deferred[self.layout.pools[pool].container as usize].extend(removal),
                _ => self.ops.extend(removal),
            }
        } else if !std::mem::replace(&mut account.is_overdrawn, true) {
            self.complain_of_overdraft(pool, exit);
        }
    }

    /// More elements have vanished before the pool's next offer than there have been offers.
    fn complain_of_overdraft(&mut self, pool: usize, exit: Node) {
        let (account, mut facts) = (&self.accounts[pool], Alternatives::new());
        let to_come = &account.offers[account.offered..];
        let next = to_come.first().copied().unwrap_or(FINISH);
        for &exit in account.spent.iter().chain([&exit]) {
            facts.push(Before { first: exit, second: next });
            facts.extend(self.before_other_exit(exit));
        }
        // In real time the order of the offers is given.
        if !self.layout.is_timed {
            facts.extend(to_come.iter().skip(1).map(|&later| Before { first: next, second: later }));
        }
        self.complain(exit, facts);
    }
}
