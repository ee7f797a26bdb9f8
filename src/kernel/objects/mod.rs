//! Concurrent objects: the built-in specifications, the proofs about them, and their checker.
//!
//! To add one, write its [`Specification`](crate::kernel::model::Specification) in a file here, and name it among the
//! modules and the entries below. Its [`Laws`](crate::kernel::model::laws::Laws) go in the same file, and may be empty.

pub(crate) mod container;
pub(crate) mod counter;
pub(crate) mod lock;
pub(crate) mod lww_set;
pub(crate) mod map;
pub(crate) mod owned_lock;
pub(crate) mod register;
pub(crate) mod set;
pub(crate) mod versioned;

mod proof;
pub(crate) mod verify;

use crate::kernel::history::Dialect;
use crate::kernel::history::Level::{self, *};
use crate::kernel::model::catalogue::{ORDERS, entries, keyed, object, variant};
use crate::kernel::rules;
use container::{Bag, PriorityQueue, Sequence};
use counter::Counter;
use lock::{Mutex, RwLock, Semaphore};
use lww_set::LwwSet;
use map::{Slot, Text};
use owned_lock::OwnedLock;
use register::{BestWins, Flag, MultiRegister, Register};
use set::{Membership, OrSet, SmallSet};
use versioned::VersionedRegister;

pub use proof::*;

const CONVERGING: &[Level] = &[Linearizable, Sequential, Eventual];
const MEMORY: &[Level] = &[Linearizable, Sequential, Causal, Eventual];
const COUNTING: &[Level] = &[Linearizable, Sequential, Bounded, Eventual];

// A format's own meaning of a name comes before the general one.
entries! {
    lincheck_counter = variant("counter", Dialect::Lincheck, BestWins::Greatest);
    lincheck_set = variant("set", Dialect::Lincheck, SmallSet);
    historycheck_or_set = variant("or-set", Dialect::Historycheck, OrSet { shared_tags: true });
    register = object("register", Register { cas: false }, MEMORY).with_rules(&[rules::register::RULE]);
    cas_register = object("cas-register", Register { cas: true }, MEMORY).with_rules(&[rules::register::RULE]);
    kv_register = keyed("kv-register", Register { cas: true }, MEMORY).with_rules(&[rules::register::RULE]);
    multi_register = object("multi-register", MultiRegister, ORDERS);
    versioned_register = object("versioned-register", VersionedRegister, ORDERS);
    max_register = object("max-register", BestWins::Greatest, ORDERS);
    min_register = object("min-register", BestWins::Least, ORDERS);
    lww_register = object("lww-register", BestWins::Latest, ORDERS);
    flag = object("flag", Flag, ORDERS);
    kv = keyed("kv", Text, ORDERS);
    map = keyed("map", Slot, ORDERS);
    lww_map = keyed("lww-map", BestWins::LatestEntry, ORDERS);
    set = object("set", Membership::Plain, ORDERS);
    g_set = object("g-set", Membership::Growing, CONVERGING).with_rules(&[rules::set::RULE]);
    two_phase_set = object("two-phase-set", Membership::TwoPhase, ORDERS);
    lww_set = object("lww-set", LwwSet, ORDERS);
    or_set = object("or-set", OrSet { shared_tags: false }, ORDERS);
    multiset = object("multiset", Membership::Counted, ORDERS);
    counter = object("counter", Counter, COUNTING).with_rules(&[rules::counter::BOUNDED, rules::counter::EVENTUAL]);
    pn_counter = object("pn-counter", Counter, COUNTING).with_rules(&[rules::counter::BOUNDED, rules::counter::EVENTUAL]);
    queue = object("queue", Sequence::Queue, CONVERGING).with_rules(&[rules::queue::RULE]);
    unordered_queue = object("unordered-queue", Bag, CONVERGING).with_rules(&[rules::queue::RULE]);
    bounded_queue = object("bounded-queue", Sequence::BoundedQueue, ORDERS);
    stack = object("stack", Sequence::Stack, ORDERS);
    deque = object("deque", Sequence::Deque, ORDERS);
    priority_queue = object("priority-queue", PriorityQueue, ORDERS);
    mutex = object("mutex", Mutex, ORDERS);
    semaphore = object("semaphore", Semaphore, ORDERS);
    rw_lock = object("rw-lock", RwLock, ORDERS);
    owned_lock = object("owned-lock", OwnedLock::Plain, ORDERS);
    reentrant_lock = object("reentrant-lock", OwnedLock::Reentrant, ORDERS);
    fenced_lock = object("fenced-lock", OwnedLock::Fenced, ORDERS);
}
