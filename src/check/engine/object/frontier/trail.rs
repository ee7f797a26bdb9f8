//! The steps that led to each configuration, as a tree that they share.

use crate::kernel::history::OpId;

/// The last step of a path, or [`ROOT`].
pub(super) type Link = u32;
pub(super) const ROOT: Link = u32::MAX;

/// How an operation joined a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placed {
    /// At the end.
    Last,
    /// At the end, and it is an overwrite.
    Overwriting,
    /// Just before the latest overwrite, which was placed while this operation was open.
    Hidden,
}

#[derive(Default)]
pub(super) struct Trail {
    /// The parent, and the operation's number with how it was placed in the top two bits.
    steps: Vec<(Link, u32)>,
}

impl Trail {
    #[inline(always)]
    pub fn push(&mut self, parent: Link, op: OpId, placed: Placed) -> Link {
        self.steps.push((parent, op | (placed as u32) << 30));
        self.steps.len() as Link - 1
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.steps.truncate(length);
    }

    /// The order of operations on the path that ends at `link`.
    pub fn order(&self, mut link: Link) -> Vec<OpId> {
        let (mut order, mut hidden) = (Vec::new(), Vec::new());
        while let Some(&(parent, step)) = self.steps.get(link as usize) {
            let (op, placed) = (step & ((1 << 30) - 1), step >> 30);
            if placed == Placed::Hidden as u32 {
                hidden.push(op)
            } else {
                order.push(op)
            }
            if placed == Placed::Overwriting as u32 {
                order.append(&mut hidden);
            }
            link = parent;
        }
        order.reverse();
        order
    }

    /// Drops the steps that none of `links` leads through, and renumbers `links`.
    pub fn compact(&mut self, mut links: Vec<&mut Link>) {
        const LIVE: Link = 0;
        let mut renumbered = vec![ROOT; self.steps.len()];
        for link in &links {
            let mut at = **link;
            while renumbered.get(at as usize) == Some(&ROOT) {
                renumbered[at as usize] = LIVE;
                at = self.steps[at as usize].0;
            }
        }
        let mut kept = 0;
        for at in 0..self.steps.len() {
            if renumbered[at] == LIVE {
                let (parent, step) = self.steps[at];
                self.steps[kept] = (renumbered.get(parent as usize).copied().unwrap_or(ROOT), step);
                renumbered[at] = kept as Link;
                kept += 1;
            }
        }
        self.steps.truncate(kept);
        links.iter_mut().for_each(|link| **link = renumbered.get(**link as usize).copied().unwrap_or(ROOT));
    }
}
