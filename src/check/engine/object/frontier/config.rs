//! Configurations, and sets of them in which none dominates another.

use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::mask::Mask;
use super::trail::Link;
use crate::check::model::StateId;

/// What using a pending operation is charged to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Account {
    pub number: u32,
    /// The account of the overwrites that could stand in for this one's operations, having the same result.
    pub cover: Option<u32>,
}

/// How much of each account has been used, sorted by number.
#[derive(Clone, Default)]
pub(super) struct Spent(Option<Rc<[(Account, u32)]>>);

impl Spent {
    fn counts(&self) -> &[(Account, u32)] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn of(&self, number: u32) -> u32 {
        self.counts().binary_search_by_key(&number, |count| count.0.number).map_or(0, |at| self.counts()[at].1)
    }

    pub fn plus(&self, account: Account) -> Spent {
        let counts = self.counts();
        let (before, rest) = counts.split_at(counts.partition_point(|count| count.0.number < account.number));
        let (used, after) = match rest {
            [(same, used), after @ ..] if *same == account => (*used, after),
            _ => (0, rest),
        };
        Spent(Some(before.iter().copied().chain([(account, used + 1)]).chain(after.iter().copied()).collect()))
    }

    /// Whether what this leaves can do all that `other` leaves can.
    #[inline(always)]
    fn is_within(&self, other: &Spent) -> bool {
        self.0.as_deref().is_none_or(|own| std::ptr::eq(own, other.counts()) || self.is_covered_by(other))
    }

    fn is_covered_by(&self, other: &Spent) -> bool {
        let (mut others, mut debts) = (other.counts().iter().peekable(), SmallVec::<[(u32, u32); 8]>::new());
        for &(account, used) in self.counts() {
            while others.next_if(|other| other.0.number < account.number).is_some() {}
            match (
                used.saturating_sub(others.next_if(|other| other.0 == account).map_or(0, |other| other.1)),
                account.cover,
            ) {
                (0, _) => {}
                (excess, Some(cover)) => debts.push((cover, excess)),
                (_, None) => return false,
            }
        }
        let owed = |cover| debts.iter().filter(|debt| debt.0 == cover).map(|debt| debt.1).sum::<u32>();
        debts.iter().all(|&(cover, _)| self.of(cover) + owed(cover) <= other.of(cover))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.counts())
    }
}

/// One way that the history so far can have been linearized, as far as the future can tell.
#[derive(Clone)]
pub(super) struct Config<M> {
    pub state: StateId,
    /// Open operations that have yet to take effect.
    pub owed: M,
    /// Open updates that can still take effect. One that is usable and not owed has been overwritten unseen,
    /// unless it turns out to be needed later.
    pub usable: M,
    pub spent: Spent,
    /// Pending operations used, counted or not.
    pub cost: u32,
    pub trail: Link,
}

impl<M: Mask> Config<M> {
    /// Whether every future of `other` is a future of this one: it owes no more and can use no less.
    #[inline(always)]
    fn dominates(&self, other: &Config<M>) -> bool {
        self.state == other.state
            && self.owed.is_within(&other.owed)
            && other.usable.is_within(&self.usable)
            && self.spent.is_within(&other.spent)
    }
}

/// What the last step of a configuration under expansion was, if it satisfied no read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Idle {
    No,
    /// It only set the state, so an overwrite next would make it pointless.
    Assignment,
    /// It commutes, so it could as well follow a commuting step that comes next.
    Commuting,
}

struct Member<M> {
    config: Config<M>,
    group: u64,
    /// The member before it in its group.
    previous: u32,
    idle: Idle,
    dominated: bool,
}

/// Below this many members a scan beats a table.
const SCANNED: usize = 24;

/// Configurations in order of arrival, without those that another dominates.
pub(super) struct Antichain<M> {
    members: Vec<Member<M>>,
    last_of_group: HashMap<u64, u32>,
}

impl<M: Mask> Antichain<M> {
    pub fn new() -> Self {
        Antichain { members: Vec::new(), last_of_group: HashMap::default() }
    }

    /// How many have been admitted, dominated since or not.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Option<(Config<M>, Idle)> {
        let member = &self.members[at];
        (!member.dominated).then(|| (member.config.clone(), member.idle))
    }

    /// Adds `config` unless a member dominates it. Only members that agree with it on `rigid` are compared:
    /// those slots are owed just when they are usable, so a difference there rules out dominance.
    #[inline(always)]
    pub fn insert(&mut self, config: Config<M>, idle: Idle, rigid: &M) -> bool {
        let mix = |hash: u64, word: &u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let group = config.usable.and(rigid).as_ref().iter().fold(mix(1, &config.state), mix);
        let previous = if self.members.len() <= SCANNED {
            self.members.iter().rposition(|member| member.group == group).map_or(u32::MAX, |at| at as u32)
        } else {
            self.last_of_group.get(&group).copied().unwrap_or(u32::MAX)
        };
        let mut at = previous;
        while let Some(member) = self.members.get_mut(at as usize) {
            if !member.dominated {
                // An idle configuration leaves some steps to its ancestors, so it cannot replace one that does not.
                let wins = (idle == Idle::No || idle == member.idle) && config.dominates(&member.config);
                let loses = (member.idle == Idle::No || idle == member.idle) && member.config.dominates(&config);
                if loses && !(wins && config.cost < member.config.cost) {
                    return false;
                }
                member.dominated = wins;
            }
            at = member.previous;
        }
        self.members.push(Member { config, group, previous, idle, dominated: false });
        if self.members.len() > SCANNED {
            let first = if self.members.len() == SCANNED + 1 { 0 } else { self.members.len() - 1 };
            self.last_of_group
                .extend(self.members[first..].iter().zip(first as u32..).map(|(member, at)| (member.group, at)));
        }
        true
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.drain().for_each(drop);
    }

    #[inline(always)]
    pub fn drain(&mut self) -> impl Iterator<Item = Config<M>> {
        if self.members.len() > SCANNED {
            self.last_of_group.clear();
            self.last_of_group.shrink_to(4 * self.members.len());
        }
        self.members.drain(..).filter(|member| !member.dominated).map(|member| member.config)
    }

    pub fn bytes(&self) -> usize {
        let heap = self
            .members
            .last()
            .map_or(0, |last| last.config.spent.bytes() + 2 * size_of_val(last.config.owed.as_ref()));
        self.members.capacity() * size_of::<Member<M>>()
            + self.members.len() * heap
            + self.last_of_group.capacity() * 17
    }
}
