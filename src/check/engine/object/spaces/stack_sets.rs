//! Represents a set of possible stacks compactly, as a minimal acyclic automaton that reads a stack from the top.
//!
//! Concurrent pushes can take effect in any order, so the possible stacks multiply. Here they share their common parts:
//! after overlapping pushes of 1 and 2 onto `S`, the set is "1 on 2 on `S`, or 2 on 1 on `S`", and `S` is stored once.
//! Sets are interned, so equal sets have equal numbers.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::kernel::value::Value;

/// The number of a set of stacks. No set is empty.
pub(super) type Set = u32;

/// Each top element with the set of what lies beneath it, sorted. The empty stack has the top [`Value::ABSENT`].
type Tops = SmallVec<[(Value, Set); 2]>;

/// The set of just the empty stack.
pub(super) const EMPTY_STACK: Set = 0;

pub(super) struct Sets {
    all: Vec<Tops>,
    numbers: HashMap<Tops, Set>,
    unions: HashMap<[Set; 2], Set>,
}

impl Sets {
    pub fn new() -> Sets {
        let mut sets = Sets { all: Vec::new(), numbers: HashMap::default(), unions: HashMap::default() };
        sets.push(EMPTY_STACK, Value::ABSENT);
        sets
    }

    fn number(&mut self, tops: Tops) -> Set {
        *self.numbers.entry(tops).or_insert_with_key(|tops| {
            self.all.push(tops.clone());
            self.all.len() as Set - 1
        })
    }

    pub fn tops(&self, set: Set) -> &[(Value, Set)] {
        &self.all[set as usize]
    }

    pub fn push(&mut self, set: Set, element: Value) -> Set {
        self.number(smallvec![(element, set)])
    }

    /// What is left of the stacks that have `element` on top.
    pub fn pop(&self, set: Set, element: Value) -> Option<Set> {
        self.tops(set).iter().find(|top| top.0 == element).map(|top| top.1)
    }

    /// What is left of the stacks that have anything on top.
    pub fn pop_any(&mut self, set: Set) -> Option<Set> {
        let tops = self.all[set as usize].clone();
        tops.into_iter().filter(|top| top.0 != Value::ABSENT).map(|top| top.1).reduce(|a, b| self.union(a, b))
    }

    /// A set that holds just one of the stacks of `set`.
    pub fn any_one(&mut self, set: Set) -> Set {
        let tops = std::iter::successors(Some(self.tops(set)[0]), |top| Some(self.tops(top.1)[0]));
        let elements: Vec<_> = tops.map(|top| top.0).take_while(|&element| element != Value::ABSENT).collect();
        elements.into_iter().rfold(EMPTY_STACK, |stack, element| self.push(stack, element))
    }

    /// Finds a stack of `among` that is `stack`, a set of one, with `depth` more elements on top. This undoes pending
    /// pops when an order is reconstructed.
    pub fn bury(&mut self, stack: Set, depth: u32, mut among: Set) -> Option<Set> {
        let mut above = Vec::new();
        for depth in (0..depth).rev() {
            let tops = self.all[among as usize].clone();
            let mut holds = |rest| {
                (0..depth)
                    .try_fold(rest, |rest, _| self.pop_any(rest))
                    .is_some_and(|rest| self.union(rest, stack) == rest)
            };
            let (element, rest) = tops.into_iter().find(|&(element, rest)| element != Value::ABSENT && holds(rest))?;
            above.push(element);
            among = rest;
        }
        (self.union(among, stack) == among)
            .then(|| above.into_iter().rfold(stack, |stack, element| self.push(stack, element)))
    }

    fn known_union(&self, a: Set, b: Set) -> Option<Set> {
        if a == b { Some(a) } else { self.unions.get(&[a.min(b), a.max(b)]).copied() }
    }

    /// The union of two sets. It recurses into the sets beneath equal tops, with an explicit stack `wanted`, since
    /// stacks can be very deep.
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let (mut wanted, mut found): (SmallVec<[_; 16]>, _) = (smallvec![[a, b]], a);
        while let Some(&[a, b]) = wanted.last() {
            if let Some(known) = self.known_union(a, b) {
                (found, _) = (known, wanted.pop());
                continue;
            }
            let (mut tops, waiting) = (self.all[a as usize].clone(), wanted.len());
            for &(element, rest) in self.tops(b) {
                match tops.binary_search_by_key(&element, |top| top.0) {
                    Err(at) => tops.insert(at, (element, rest)),
                    Ok(at) if let Some(both) = self.known_union(tops[at].1, rest) => tops[at].1 = both,
                    Ok(at) => wanted.push([tops[at].1, rest]),
                }
            }
            if wanted.len() == waiting {
                let both = self.number(tops);
                self.unions.insert([a.min(b), a.max(b)], both);
            }
        }
        found
    }

    /// How many sets and unions have been made.
    pub fn size(&self) -> usize {
        self.all.len() + self.unions.len()
    }
}
