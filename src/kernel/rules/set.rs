//! A grow-only set at `eventual`: reads show only elements that were added, each once, and final reads lack nothing.
//!
//! An element is known to be in the set once its add, or a read that shows it, has returned. An ordinary read may still
//! lack it, but a final read may not. The final reads are, as in Jepsen's `set-full`:
//!
//! 1. the reads that the test marks as final, if it marks any;
//! 2. otherwise the reads that began after the last add ended, and that no other read follows;
//! 3. otherwise the last read.

use super::offers::Offers;
use super::{Breaches, Grounds, Key, Rule, quiet_since, require_a_final_read};
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::model::Call;
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule = Rule { level: Level::Eventual, admits: None, scan };

const ADDS: [Value; 2] = [Value::ADD, Value::BROADCAST];

/// The earliest evidence that an element is in the set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Known {
    /// The position in the history from which it is known, or [`Op::NEVER`].
    since: u32,
    /// The add or read that showed it. `None` for an element of the initial value.
    source: Option<OpId>,
}

#[derive(Clone, Copy)]
struct Element {
    known: Known,
    /// The latest read, of those scanned so far, that listed it.
    seen_by: Option<OpId>,
}

struct Set<'a> {
    key: &'a Key<'a>,
    initial: &'a [Value],
    offers: Offers<'a>,
    /// By the number of its offer.
    elements: Vec<Element>,
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let mut set = Set::of_adds(key)?;
    for (id, op) in key.completed(&[Value::READ, Value::CONTAINS]) {
        if op.f == Value::READ {
            set.read(id, breaches);
        } else if Call::of(key.history, op).truth() == Ok(Some(true)) {
            set.offers.trace(id, &[op.input], breaches, |_| {});
        }
    }
    let (finals, shows_the_end) = final_reads(key);
    set.find_losses(&finals, breaches);
    require_a_final_read(shows_the_end)
}

/// The final reads, and whether they show enough of the end for the history to pass.
fn final_reads(key: &Key) -> (Vec<OpId>, bool) {
    let reads = key.completed(&[Value::READ]);
    if key.calling(&[Value::READ]).any(|(_, read)| read.is_final) {
        let marked: Vec<OpId> = reads.filter(|(_, read)| read.is_final).map(|(id, _)| id).collect();
        let has_any = !marked.is_empty();
        return (marked, has_any);
    }
    let Some((last_id, last)) = reads.clone().next_back() else { return (Vec::new(), false) };
    let adds_ended = quiet_since(key.calling(&ADDS).map(|(_, add)| add));
    if Some(last.call) < adds_ended {
        return (vec![last_id], key.listed(last.output).is_some_and(|seen| !seen.is_empty()));
    }
    let finals = reads.filter(|(_, read)| Some(read.call) > adds_ended && read.ret > last.call);
    (finals.map(|(id, _)| id).collect(), true)
}

impl<'a> Set<'a> {
    fn of_adds(key: &'a Key<'a>) -> Result<Set<'a>, Undecided> {
        let initial = key.initial_elements()?;
        let mut offers = Offers::new(key, "add", initial);
        let from = |since| Element { known: Known { since, source: None }, seen_by: None };
        let mut elements = vec![from(0); offers.all.len()];
        for (id, add) in key.calling(&ADDS) {
            let number = offers.add(id, add);
            elements.resize(offers.all.len(), from(Op::NEVER));
            elements[number].known = elements[number].known.min(Known { since: add.deadline(), source: Some(id) });
        }
        Ok(Set { key, initial, offers, elements })
    }

    fn read(&mut self, id: OpId, breaches: &mut Breaches) {
        let (key, read) = (self.key, self.key.history.op(id));
        let Some(seen) = key.listed(read.output) else { return breaches.add_malformed(key, id) };
        let mut repeated = Vec::new();
        self.offers.trace(id, seen, breaches, |number| {
            let element = &mut self.elements[number];
            element.known = element.known.min(Known { since: read.ret, source: Some(id) });
            if element.seen_by.replace(id) == Some(id) {
                repeated.push(number);
            }
        });
        for number in repeated {
            let offer = &self.offers.all[number];
            // A broadcast message may arrive twice.
            let Some(add) = offer.first.filter(|&add| key.history.op(add).f == Value::ADD) else { continue };
            breaches.add(Anomaly::Duplicate, &[add, id], || {
                let account = format!("{} has {} more than once.", key.mention(id), key.quote(offer.element));
                (account, self.grounds_for(offer.element))
            });
        }
    }

    fn find_losses(&mut self, finals: &[OpId], breaches: &mut Breaches) {
        let mut known_since: Vec<u32> = self.elements.iter().map(|element| element.known.since).collect();
        known_since.sort_unstable();
        for element in &mut self.elements {
            element.seen_by = None;
        }
        for &id in finals {
            let read = self.key.history.op(id);
            let Some(seen) = self.key.listed(read.output) else { continue };
            // Count the elements that the read must have, less those that it has. That takes time in the size of the
            // read, not of the set.
            let mut missing = known_since.partition_point(|&since| since <= read.call);
            for number in seen.iter().filter_map(|&element| self.offers.number(element)) {
                let element = &mut self.elements[number];
                if element.seen_by.replace(id) != Some(id) && element.known.since <= read.call {
                    missing -= 1;
                }
            }
            if missing > 0 && breaches.wants(Anomaly::LostElement, id) {
                self.report_loss(id, missing, breaches);
            }
        }
    }

    /// Reports the element that has been known for longest, of the `missing` ones that the read `id` lacks.
    fn report_loss(&self, id: OpId, missing: usize, breaches: &mut Breaches) {
        let (key, values) = (self.key, &self.key.history.values);
        let unseen = self.elements.iter().zip(&self.offers.all).filter(|(element, _)| element.seen_by != Some(id));
        let oldest = unseen.min_by(|(a, first), (b, second)| {
            a.known.cmp(&b.known).then_with(|| values.compare(first.element, second.element))
        });
        let Some((Element { known: Known { source, .. }, .. }, offer)) = oldest else { return };
        breaches.add_claim(Anomaly::LostElement, Claim::Lost(source.unwrap_or(id), id), || {
            let was_read = source.is_some_and(|source| key.history.op(source).f == Value::READ);
            let how = match *source {
                None => "the initial value has".into(),
                Some(read) if was_read => format!("{} had seen before it began", key.mention(read)),
                Some(add) => format!("was known since {}", key.history.cite(add)),
            };
            let others = if missing > 1 { format!(" It lacks {} more.", missing - 1) } else { String::new() };
            let account =
                format!("{} is final and lacks {}, which {how}.{others}", key.mention(id), key.quote(offer.element));
            (account, self.grounds_for(offer.element).and_ops(if was_read { offer.first } else { None }))
        });
    }

    /// The counterexample keeps `element`, and the initial elements too, so that it does not seem to have lost those.
    fn grounds_for(&self, element: Value) -> Grounds {
        Grounds::of_elements(self.initial.iter().copied().chain([element]))
    }
}
