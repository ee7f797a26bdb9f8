//! Items sorted into numbered groups, in two allocations however many groups there are.
//!
//! This is a counting sort into the compressed sparse row layout. The groups `[a b]`, `[]` and `[c]` are held as the
//! items `[a b c]` and the starts `[0 2 2 3]`.

use std::ops::{Index, Range};

/// A slice of items for each number from 0. Items keep the order in which they were given.
#[derive(Clone, Debug)]
pub struct Groups<T> {
    /// Where each group starts, and last where the next would.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Groups { starts: vec![0], items: Vec::new() }
    }
}

/// Receives the items of [`Groups::build`].
#[derive(Debug)]
pub struct Sorter<T> {
    /// For each group, one place further on: in the first pass its size so far, and in the second where its next item
    /// goes.
    cursors: Vec<u32>,
    /// Empty while the items are being counted.
    items: Vec<T>,
}

impl<T> Sorter<T> {
    /// Puts `item` at the end of `group`.
    #[inline]
    pub fn add(&mut self, group: u32, item: T) {
        let cursor = &mut self.cursors[group as usize + 1];
        if let Some(slot) = self.items.get_mut(*cursor as usize) {
            *slot = item;
        }
        *cursor += 1;
    }
}

impl<T: Clone + Default> Groups<T> {
    /// Sorts items into `count` groups. `give` runs twice and must add the same items each time,
    /// which spares holding them in a list of their own.
    pub fn build(count: usize, give: impl Fn(&mut Sorter<T>)) -> Groups<T> {
        let mut sorter = Sorter { cursors: vec![0; count + 1], items: Vec::new() };
        give(&mut sorter);
        sorter.fill(give)
    }

    /// The same where the size of each group is known, so that `give` runs only once.
    pub fn with_sizes(sizes: &[u32], give: impl FnOnce(&mut Sorter<T>)) -> Groups<T> {
        Sorter { cursors: [&[0], sizes].concat(), items: Vec::new() }.fill(give)
    }

    /// Adds `count` groups at the end. Each of `items` has the number of one of them.
    pub fn add_groups(&mut self, count: usize, items: &[(u32, T)]) {
        let first_new = self.starts.len();
        self.starts.resize(first_new + count, 0);
        for (group, _) in items {
            self.starts[*group as usize + 1] += 1;
        }
        let mut total = self.items.len() as u32;
        for cursor in &mut self.starts[first_new..] {
            total += std::mem::replace(cursor, total);
        }
        self.items.resize(total as usize, T::default());
        for (group, item) in items {
            let cursor = &mut self.starts[*group as usize + 1];
            self.items[*cursor as usize] = item.clone();
            *cursor += 1;
        }
    }
}

impl<T: Clone + Default> Sorter<T> {
    /// Turns the counts into places, and has `give` fill them.
    fn fill(mut self, give: impl FnOnce(&mut Sorter<T>)) -> Groups<T> {
        let mut total = 0;
        for cursor in &mut self.cursors {
            total += std::mem::replace(cursor, total);
        }
        self.items = vec![T::default(); total as usize];
        give(&mut self);
        Groups { starts: self.cursors, items: self.items }
    }
}

impl<T> Groups<T> {
    /// How many groups there are.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Adds the groups of `later` at the end.
    pub fn append(&mut self, mut later: Groups<T>) {
        let offset = self.items.len() as u32;
        self.starts.extend(later.starts[1..].iter().map(|start| start + offset));
        self.items.append(&mut later.items);
    }

    /// Cuts the groups into `count` runs that have about as many items each.
    pub fn even_runs(&self, count: usize) -> Vec<Range<u32>> {
        let bound = |run: usize| match run {
            _ if run == count => self.count() as u32,
            _ => self.starts.partition_point(|&start| (start as usize) < self.items.len() * run / count) as u32,
        };
        (0..count).map(|run| bound(run)..bound(run + 1)).collect()
    }

    /// The items of all groups.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The same, to keep.
    pub fn into_items(self) -> Vec<T> {
        self.items
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.starts) + size_of_val(&*self.items)
    }
}

impl<T> Index<u32> for Groups<T> {
    type Output = [T];

    #[inline]
    fn index(&self, group: u32) -> &[T] {
        &self.items[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }
}
