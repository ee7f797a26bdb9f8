//! The pending operations that one configuration has used, beyond those that the whole frontier has.

use std::rc::Rc;

use smallvec::SmallVec;

/// A counter for a pool of interchangeable pending operations. A `Charge` says how many of them have been used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Account {
    pub number: u32,
    /// For a pool of `cas [a b]`, the account of the pending `write b`, which can do whatever they can.
    pub substitute: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub account: Account,
    pub count: u32,
}

/// Charges, sorted by account. Most configurations have none, or share their parent's.
#[derive(Clone, Default)]
pub(super) struct Spent(Option<Rc<[Charge]>>);

impl Spent {
    pub fn charges(&self) -> &[Charge] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn from_charges(charges: impl Iterator<Item = Charge>) -> Spent {
        let charges: SmallVec<[Charge; 8]> = charges.filter(|charge| charge.count > 0).collect();
        Spent(if charges.is_empty() { None } else { Some(charges[..].into()) })
    }

    pub fn count(&self, account: u32) -> u32 {
        let charges = self.charges();
        charges.binary_search_by_key(&account, |charge| charge.account.number).map_or(0, |at| charges[at].count)
    }

    pub fn plus(&self, account: Account) -> Spent {
        let charges = self.charges();
        let (before, rest) = charges.split_at(charges.partition_point(|charge| charge.account.number < account.number));
        let (count, after) = match rest {
            [same, after @ ..] if same.account == account => (same.count + 1, after),
            _ => (1, rest),
        };
        Spent(Some(before.iter().copied().chain([Charge { account, count }]).chain(after.iter().copied()).collect()))
    }

    /// What both have spent.
    pub fn common(&self, other: &Spent) -> Spent {
        let least = |own: &Charge| Charge { count: own.count.min(other.count(own.account.number)), ..*own };
        Spent::from_charges(self.charges().iter().map(least))
    }

    /// `part` must be part of this.
    pub fn minus(&self, part: &Spent) -> Spent {
        let rest = |own: &Charge| Charge { count: own.count - part.count(own.account.number), ..*own };
        Spent::from_charges(self.charges().iter().map(rest))
    }

    /// Whether this dominates `other`: the pending operations that it has left can do everything that those of `other`
    /// can. For example, having used a `cas [1 2]` is no worse than having used a `write 2`.
    #[inline(always)]
    pub fn is_within(&self, other: &Spent) -> bool {
        self.0.as_deref().is_none_or(|own| std::ptr::eq(own, other.charges()) || self.has_substitutes(other))
    }

    /// Whether this has a substitute to spare for each operation that only it has used.
    fn has_substitutes(&self, other: &Spent) -> bool {
        // The account of the substitutes that are needed, and how many.
        let mut needs: SmallVec<[(u32, u32); 8]> = SmallVec::new();
        let mut others = other.charges().iter().peekable();
        for own in self.charges() {
            while others.next_if(|other| other.account.number < own.account.number).is_some() {}
            let others_count = others.next_if(|other| other.account == own.account).map_or(0, |other| other.count);
            if own.count > others_count {
                let Some(substitute) = own.account.substitute else { return false };
                needs.push((substitute, own.count - others_count));
            }
        }
        needs.iter().all(|&(substitute, _)| {
            let needed: u32 = needs.iter().filter(|need| need.0 == substitute).map(|need| need.1).sum();
            self.count(substitute) + needed <= other.count(substitute)
        })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.charges())
    }
}
