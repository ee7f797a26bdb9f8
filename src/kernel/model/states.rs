//! Numbers for a model's states, so that engines compare and store them in one word.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// Distinct states, numbered from 0. The numbers of forgotten states are used again.
pub(crate) struct States<S> {
    /// Each state with its hash and roughly its size.
    slots: Vec<Option<(S, u64, u32)>>,
    free: Vec<u32>,
    index: HashTable<u32>,
    bytes: usize,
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
struct Measuring<H>(H, usize);

impl<H: Hasher> Hasher for Measuring<H> {
    fn finish(&self) -> u64 {
        self.0.finish()
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.1 += bytes.len();
        self.0.write(bytes);
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.1 += 4;
        self.0.write_u32(word);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.1 += 8;
        self.0.write_u64(word);
    }
}

/// A state's hash and roughly its size.
#[inline]
pub(crate) fn fingerprint<S: Hash>(state: &S) -> (u64, u32) {
    let mut hasher = Measuring(FixedState::default().build_hasher(), 0);
    state.hash(&mut hasher);
    (hasher.finish(), (2 * hasher.1 + size_of::<S>() + 32).min(u32::MAX as usize) as u32)
}

impl<S: Eq> States<S> {
    pub fn get(&self, id: u32) -> &S {
        &self.slots[id as usize].as_ref().expect("a state that is in use is not forgotten").0
    }

    pub fn size(&self, id: u32) -> u64 {
        self.slots[id as usize].as_ref().map_or(0, |slot| slot.2.into())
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
        self.slots[id as usize] = Some((state, hash, size));
        self.bytes += size as usize;
        self.index.insert_unique(hash, id, |&id| self.slots[id as usize].as_ref().map_or(0, |slot| slot.1));
        id
    }

    /// Forgets every state but `live`.
    pub fn retain(&mut self, live: impl Iterator<Item = u32>) {
        let mut kept = vec![false; self.slots.len()];
        live.for_each(|id| kept[id as usize] = true);
        self.index.retain(|&mut id| {
            if !kept[id as usize] {
                self.bytes -= self.slots[id as usize].take().map_or(0, |slot| slot.2 as usize);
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
