//! Configurations, and antichains: sets of them in which none dominates another.

use foldhash::HashMap;

use super::mask::Mask;
use super::spent::Spent;
use crate::check::engine::object::trail::Link;
use crate::check::model::StateId;

/// A configuration: all that the rest of the history can tell of one legal order of its beginning.
#[derive(Clone)]
pub(super) struct Config<M> {
    pub state: StateId,
    /// Open operations that have yet to take effect.
    pub owed: M,
    /// Open updates that can still take effect. One that is usable and not owed is hidden just before an overwrite,
    /// unless a later read turns out to need it.
    pub usable: M,
    pub spent: Spent,
    /// How many pending operations the order has, whether or not they were charged to an account.
    pub cost: u32,
    pub trail: Link,
}

impl<M: Mask> Config<M> {
    #[inline(always)]
    fn is_variant_of(&self, other: &Config<M>) -> bool {
        self.state == other.state && self.owed == other.owed && self.usable == other.usable
    }

    /// Whether every future of `other` is a future of this one: it owes no more and can use no less.
    #[inline(always)]
    fn dominates(&self, other: &Config<M>) -> bool {
        self.state == other.state
            && self.owed.is_within(&other.owed)
            && other.usable.is_within(&self.usable)
            && self.spent.is_within(&other.spent)
    }
}

/// The last step of a configuration, if no read saw it. Some steps are pointless after such a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unseen {
    Nothing,
    /// It only set the state, so an overwrite next would make it pointless.
    Assignment,
    /// It commutes, so it could as well follow a commuting step that comes next.
    Commuting,
}

struct Member<M> {
    config: Config<M>,
    /// A hash of what it shares with any member that it could dominate.
    group: u64,
    /// The member before it in its group.
    previous: u32,
    unseen: Unseen,
    dominated: bool,
}

/// Below this many members a scan beats a table.
const SCANNED: usize = 24;
/// This many comparisons take the time of one search state.
const COMPARISONS_PER_STATE: u64 = 32;

/// Configurations in order of arrival, without those that another dominates.
pub(super) struct Antichain<M> {
    members: Vec<Member<M>>,
    last_of_group: HashMap<u64, u32>,
    /// The most members that may differ only in the pending operations that they have used. Three unseen pending writes
    /// can be chosen in hundreds of ways, which would crowd out everything else.
    most_variants: usize,
    pub has_dropped_variants: bool,
    comparisons: u64,
}

impl<M: Mask> Antichain<M> {
    pub fn new() -> Self {
        Antichain {
            members: Vec::new(),
            last_of_group: HashMap::default(),
            most_variants: usize::MAX,
            has_dropped_variants: false,
            comparisons: 0,
        }
    }

    /// How many have been admitted, dominated since or not.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Option<(Config<M>, Unseen)> {
        let member = &self.members[at];
        (!member.dominated).then(|| (member.config.clone(), member.unseen))
    }

    /// Adds `config` unless a member dominates it. Only members that agree with it on `rigid` are compared:
    /// those slots are owed just when they are usable, so a difference there rules out dominance.
    #[inline(always)]
    pub fn insert(&mut self, config: Config<M>, unseen: Unseen, rigid: &M) -> bool {
        let mix = |hash: u64, word: &u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let group = config.usable.and(rigid).as_ref().iter().fold(mix(1, &config.state), mix);
        let previous = if self.members.len() <= SCANNED {
            self.members.iter().rposition(|member| member.group == group).map_or(u32::MAX, |at| at as u32)
        } else {
            self.last_of_group.get(&group).copied().unwrap_or(u32::MAX)
        };
        let (mut at, mut variants) = (previous, 0);
        while let Some(member) = self.members.get_mut(at as usize) {
            if !member.dominated {
                // After an unseen step some moves are skipped, so that cannot replace a configuration that tries them all.
                let wins = (unseen == Unseen::Nothing || unseen == member.unseen) && config.dominates(&member.config);
                let loses =
                    (member.unseen == Unseen::Nothing || unseen == member.unseen) && member.config.dominates(&config);
                if loses && !(wins && config.cost < member.config.cost) {
                    return false;
                }
                member.dominated = wins;
                if !wins && member.config.cost <= config.cost && member.config.is_variant_of(&config) {
                    variants += 1;
                }
            }
            self.comparisons += 1;
            at = member.previous;
        }
        if variants >= self.most_variants {
            self.has_dropped_variants = true;
            return false;
        }
        self.members.push(Member { config, group, previous, unseen, dominated: false });
        if self.members.len() > SCANNED {
            let first = if self.members.len() == SCANNED + 1 { 0 } else { self.members.len() - 1 };
            self.last_of_group
                .extend(self.members[first..].iter().zip(first as u32..).map(|(member, at)| (member.group, at)));
        }
        true
    }

    #[inline(always)]
    pub fn reset(&mut self, most_variants: usize) {
        self.drain().for_each(drop);
        (self.most_variants, self.has_dropped_variants) = (most_variants, false);
    }

    /// What comparisons have cost since the last call, in search states.
    #[inline(always)]
    pub fn take_work(&mut self) -> u64 {
        let states = self.comparisons / COMPARISONS_PER_STATE;
        self.comparisons %= COMPARISONS_PER_STATE;
        states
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
