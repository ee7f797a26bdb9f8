//! Interns a model's states, so that a search can store and compare each as one number.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// Distinct states, numbered from 0. The numbers of forgotten states are used again.
pub(crate) struct States<S> {
    /// By the state's number. `None` where one was forgotten.
    slots: Vec<Option<Slot<S>>>,
    free: Vec<u32>,
    index: HashTable<u32>,
    bytes: usize,
}

struct Slot<S> {
    state: S,
    hash: u64,
    /// An estimate, in bytes.
    size: u32,
}

impl<S> States<S> {
    /// With room for `count` states.
    pub fn with_capacity(count: usize) -> Self {
        States { slots: Vec::with_capacity(count), free: Vec::new(), index: HashTable::with_capacity(count), bytes: 0 }
    }
}

impl<S> Default for States<S> {
    fn default() -> Self {
        States::with_capacity(0)
    }
}

/// Counts the bytes that a state hashes, which is the only measure of size that every state offers.
struct CountingHasher<H> {
    inner: H,
    bytes: usize,
}

impl<H: Hasher> Hasher for CountingHasher<H> {
    fn finish(&self) -> u64 {
        self.inner.finish()
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.inner.write(bytes);
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.bytes += 4;
        self.inner.write_u32(word);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.bytes += 8;
        self.inner.write_u64(word);
    }
}

/// A state's hash and roughly its size.
#[inline]
pub(crate) fn fingerprint<S: Hash>(state: &S) -> (u64, u32) {
    let mut hasher = CountingHasher { inner: FixedState::default().build_hasher(), bytes: 0 };
    state.hash(&mut hasher);
    // Doubled for the spare capacity of the state's collections; 32 bytes for its slot and its entry in the index.
    (hasher.finish(), (2 * hasher.bytes + size_of::<S>() + 32).min(u32::MAX as usize) as u32)
}

impl<S: Eq> States<S> {
    pub fn get(&self, id: u32) -> &S {
        &self.slots[id as usize].as_ref().expect("a state that is in use is not forgotten").state
    }

    pub fn size(&self, id: u32) -> u64 {
        self.slots[id as usize].as_ref().map_or(0, |slot| slot.size.into())
    }

    pub fn find(&self, state: &S, hash: u64) -> Option<u32> {
        self.index.find(hash, |&id| self.get(id) == state).copied()
    }

    pub fn intern(&mut self, state: S, (hash, size): (u64, u32)) -> u32 {
        if let Some(id) = self.find(&state, hash) {
            return id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[id as usize] = Some(Slot { state, hash, size });
        self.bytes += size as usize;
        self.index.insert_unique(hash, id, |&id| self.slots[id as usize].as_ref().map_or(0, |slot| slot.hash));
        id
    }

    /// Forgets every state but `live`.
    pub fn retain(&mut self, live: impl Iterator<Item = u32>) {
        let mut kept = vec![false; self.slots.len()];
        live.for_each(|id| kept[id as usize] = true);
        self.index.retain(|&mut id| {
            if !kept[id as usize] {
                self.bytes -= self.slots[id as usize].take().map_or(0, |slot| slot.size as usize);
                self.free.push(id);
            }
            kept[id as usize]
        });
    }

    /// One more than the greatest number in use.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
