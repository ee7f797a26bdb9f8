//! Sets of slots, as bits.

/// One bit for each slot of the window. Arrays serve the usual widths without allocating; a `Vec` serves any.
pub(super) trait Mask: 'static + Clone + Eq + AsRef<[u64]> + AsMut<[u64]> {
    fn empty(slots: usize) -> Self;

    #[inline(always)]
    fn locate(&self, slot: u32) -> (usize, u64) {
        (if self.as_ref().len() == 1 { 0 } else { slot as usize / 64 }, 1 << (slot % 64))
    }

    #[inline(always)]
    fn has(&self, slot: u32) -> bool {
        let (word, bit) = self.locate(slot);
        self.as_ref()[word] & bit != 0
    }

    #[inline(always)]
    fn set(&mut self, slot: u32, on: bool) {
        let (word, bit) = self.locate(slot);
        let word = &mut self.as_mut()[word];
        *word = if on { *word | bit } else { *word & !bit };
    }

    #[inline(always)]
    fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.as_mut().iter_mut().zip(other.as_ref()).for_each(|(word, other)| *word &= other);
        both
    }

    #[inline(always)]
    fn remove_all(&mut self, other: &Self) {
        self.as_mut().iter_mut().zip(other.as_ref()).for_each(|(word, other)| *word &= !other);
    }

    #[inline(always)]
    fn is_within(&self, other: &Self) -> bool {
        self.as_ref().iter().zip(other.as_ref()).all(|(word, other)| word & !other == 0)
    }

    #[inline(always)]
    fn meets(&self, other: &Self) -> bool {
        self.as_ref().iter().zip(other.as_ref()).any(|(word, other)| word & other != 0)
    }

    #[inline(always)]
    fn is_only(&self, slot: u32) -> bool {
        let (own, bit) = self.locate(slot);
        self.as_ref().iter().enumerate().all(|(at, &word)| word == if at == own { bit } else { 0 })
    }

    #[inline(always)]
    fn count(&self) -> u32 {
        self.as_ref().iter().map(|word| word.count_ones()).sum()
    }

    #[inline(always)]
    fn slots(self) -> Slots<Self> {
        Slots { left: self, word: 0 }
    }
}

impl<const WORDS: usize> Mask for [u64; WORDS] {
    fn empty(_: usize) -> Self {
        [0; WORDS]
    }
}

impl Mask for Vec<u64> {
    fn empty(slots: usize) -> Self {
        vec![0; slots.div_ceil(64)]
    }
}

pub(super) struct Slots<M> {
    left: M,
    word: usize,
}

impl<M: Mask> Iterator for Slots<M> {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        loop {
            let word = self.left.as_mut().get_mut(self.word)?;
            if *word != 0 {
                let bit = word.trailing_zeros();
                *word &= *word - 1;
                return Some(self.word as u32 * 64 + bit);
            }
            self.word += 1;
        }
    }
}
