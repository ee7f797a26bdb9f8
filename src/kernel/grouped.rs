//! Items sorted into numbered groups, in two allocations.

use std::ops::Index;

/// A slice of items for each number from 0. Items keep the order in which they were given.
#[derive(Clone, Debug, Default)]
pub struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

/// Receives the items of [`Groups::build`].
#[derive(Debug)]
pub struct Sorter<T> {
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
        self.starts.len().saturating_sub(1)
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
