//! Tracks the attempts to put elements into a collection, for the rules of sets, queues and the like.
//!
//! An attempt, whatever its outcome, is called an offer. No collection may show an element that nobody had offered (a
//! garbage read), or one whose every offer failed (an aborted read).

use foldhash::HashMap;

use super::{Breaches, Grounds, Key};
use crate::kernel::history::{Op, OpId, Status};
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY};

/// An element, with the attempts to put it in.
pub(super) struct Offer {
    pub element: Value,
    /// The first attempt, of any outcome. `None` if the element was there from the start.
    pub first: Option<OpId>,
    /// The position of that attempt's call.
    tried_since: u32,
    /// The position of the first call that did not fail, or [`Op::NEVER`].
    possible_since: u32,
}

/// Elements, numbered in order of first attempt, so that a rule can keep what it learns of each in a list.
pub(super) struct Offers<'a> {
    key: &'a Key<'a>,
    /// The word for putting an element in, such as "add" or "enqueue", for explanations.
    verb: &'static str,
    numbers: HashMap<Value, u32>,
    pub all: Vec<Offer>,
}

impl<'a> Offers<'a> {
    pub fn new(key: &'a Key<'a>, verb: &'static str, initial: &[Value]) -> Offers<'a> {
        let mut offers = Offers { key, verb, numbers: HashMap::default(), all: Vec::new() };
        for &element in initial {
            offers.intern(Offer { element, first: None, tried_since: 0, possible_since: 0 });
        }
        offers
    }

    /// Notes that `op` tries to put in its argument, and gives that element's number. Calls must come in order.
    pub fn add(&mut self, id: OpId, op: &Op) -> usize {
        let possible_since = if op.status == Status::Failed { Op::NEVER } else { op.call };
        let number = self.intern(Offer { element: op.input, first: Some(id), tried_since: op.call, possible_since });
        let offer = &mut self.all[number];
        offer.possible_since = offer.possible_since.min(possible_since);
        number
    }

    fn intern(&mut self, offer: Offer) -> usize {
        let next = self.all.len() as u32;
        let number = *self.numbers.entry(offer.element).or_insert(next);
        if number == next {
            self.all.push(offer);
        }
        number as usize
    }

    pub fn number(&self, element: Value) -> Option<usize> {
        self.numbers.get(&element).map(|&number| number as usize)
    }

    /// Looks up each element of `seen`, the result of `observer`.
    ///
    /// If the element had been offered by the time `observer` returned, this calls `visit` with its number, and reports
    /// an aborted read if all those offers failed. Of the elements that had not been offered, it returns the least.
    pub fn trace_known(
        &self,
        observer: OpId,
        seen: &[Value],
        breaches: &mut Breaches,
        mut visit: impl FnMut(usize),
    ) -> Option<Value> {
        let (history, mut unknown) = (self.key.history, None);
        let returned = history.op(observer).ret;
        for &element in seen {
            match self.number(element) {
                Some(number) if self.all[number].tried_since < returned => {
                    if self.all[number].possible_since > returned {
                        self.report_failed(&self.all[number], observer, breaches);
                    }
                    visit(number);
                }
                _ if unknown.is_none_or(|least| history.values.compare(element, least).is_lt()) => {
                    unknown = Some(element);
                }
                _ => {}
            }
        }
        unknown
    }

    /// Like [`trace_known`](Self::trace_known), but also reports an element that was never offered. That is sound only
    /// if the collection's initial elements are known.
    pub fn trace(&self, observer: OpId, seen: &[Value], breaches: &mut Breaches, visit: impl FnMut(usize)) {
        let Some(invented) = self.trace_known(observer, seen, breaches, visit) else { return };
        breaches.add_claim(Anomaly::GarbageRead, Claim::Invented(observer), || {
            let (observer, element, verb) = (self.key.mention(observer), self.key.quote(invented), self.verb);
            let account = format!("{observer} has {element}, which nobody had tried to {verb}. {DATA_INCONSISTENCY}");
            (account, Grounds::of_elements([invented]))
        });
    }

    fn report_failed(&self, offer: &Offer, observer: OpId, breaches: &mut Breaches) {
        let Some(failed) = offer.first else { return };
        breaches.add(Anomaly::AbortedRead, &[failed, observer], || {
            let (observer, element) = (self.key.mention(observer), self.key.quote(offer.element));
            let account = format!("{observer} has {element}, which comes from {}.", self.key.history.cite(failed));
            (account, Grounds::of_elements([offer.element]))
        });
    }
}
