//! The orders that led to a search's configurations, as a tree that they share.

use crate::kernel::history::OpId;

/// The last step of an order, or [`ROOT`] for the empty one.
pub(super) type Link = u32;
pub(super) const ROOT: Link = u32::MAX;

/// Where an operation goes in the order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placed {
    /// At the end.
    Last,
    /// At the end, and it is an overwrite.
    Overwriting,
    /// Just before the latest overwrite, which was placed while this operation was open. Nothing sees it there.
    Hidden,
}

#[derive(Clone, Copy)]
struct Step {
    parent: Link,
    op: OpId,
    placed: Placed,
}

#[derive(Default)]
pub(super) struct Trail {
    steps: Vec<Step>,
}

impl Trail {
    #[inline(always)]
    pub fn push(&mut self, parent: Link, op: OpId, placed: Placed) -> Link {
        self.steps.push(Step { parent, op, placed });
        self.steps.len() as Link - 1
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.steps)
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.steps.truncate(length);
    }

    /// The order that ends at `link`.
    pub fn order(&self, mut link: Link) -> Vec<OpId> {
        let (mut order, mut hidden) = (Vec::new(), Vec::new());
        while let Some(step) = self.steps.get(link as usize) {
            match step.placed {
                Placed::Last => order.push(step.op),
                Placed::Hidden => hidden.push(step.op),
                Placed::Overwriting => {
                    order.push(step.op);
                    order.append(&mut hidden);
                }
            }
            link = step.parent;
        }
        order.reverse();
        order
    }

    /// Drops the steps that none of `links` leads through, and renumbers `links`.
    pub fn compact(&mut self, links: Vec<&mut Link>) {
        const LIVE: Link = 0;
        let mut new_links = vec![ROOT; self.steps.len()];
        for link in &links {
            let mut at = **link;
            while new_links.get(at as usize) == Some(&ROOT) {
                new_links[at as usize] = LIVE;
                at = self.steps[at as usize].parent;
            }
        }
        let renumber = |new_links: &[Link], link: Link| new_links.get(link as usize).copied().unwrap_or(ROOT);
        let mut kept = 0;
        for at in 0..self.steps.len() {
            if new_links[at] == LIVE {
                let step = self.steps[at];
                self.steps[kept] = Step { parent: renumber(&new_links, step.parent), ..step };
                new_links[at] = kept as Link;
                kept += 1;
            }
        }
        self.steps.truncate(kept);
        for link in links {
            *link = renumber(&new_links, *link);
        }
    }
}
