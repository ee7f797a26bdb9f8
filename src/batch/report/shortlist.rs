//! Keeps each list of the report short.

/// The first few of a list, and how many more there are.
#[derive(Debug)]
pub(super) struct Shortlist<T> {
    pub shown: Vec<T>,
    pub more: u64,
}

impl<T> Default for Shortlist<T> {
    fn default() -> Self {
        Shortlist { shown: Vec::new(), more: 0 }
    }
}

impl<T> Shortlist<T> {
    /// The first `most` of `all`. `make` is called only for those.
    pub fn of<S>(all: impl ExactSizeIterator<Item = S>, most: usize, make: impl FnMut(S) -> T) -> Self {
        Shortlist { more: all.len().saturating_sub(most) as u64, shown: all.take(most).map(make).collect() }
    }

    pub fn offer(&mut self, most: usize, make: impl FnOnce() -> T) {
        if self.shown.len() < most { self.shown.push(make()) } else { self.more += 1 }
    }

    pub fn total(&self) -> u64 {
        self.shown.len() as u64 + self.more
    }
}
