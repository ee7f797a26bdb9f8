//! Checks that a few operations break a level's rule, straight from the rule.

use std::collections::BTreeSet;

use super::steps::{narrow, select};
use super::{Subject, numbered, require};
use crate::kernel::history::{History, Level, Op, OpId, Status, StepKind};
use crate::kernel::model::counter::{Counter, CounterOp};
use crate::kernel::model::laws::{Concern, Facts, Structure};
use crate::kernel::model::{
    BankRules, Call, ParsedHistory, Scan, Specification, balances, delivered, initial_for, reads_register, written,
};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Claim, Rejected};

/// What else it takes to show a claim that holds.
#[derive(Default)]
pub(super) struct Grounds {
    ops: Vec<OpId>,
    /// The elements that matter in results that list many.
    elements: Option<Vec<Value>>,
    /// The count after the adds that are left out.
    start: Option<i128>,
}

/// The key that a claim is about.
struct Scope<'a> {
    history: &'a History,
    ops: Vec<OpId>,
    initial: Option<Value>,
}

pub(super) fn check(subject: Subject, claim: &Claim) -> Result<Grounds, Rejected> {
    let history = subject.history;
    let key = numbered(history, claim.culprit())?.key;
    for id in claim.ops() {
        require(
            numbered(history, id)?.key == key && history.op(id).is_ok(),
            "a claim must name ok operations on one key",
        )?;
    }
    let ops = history.numbered().filter(|(_, op)| op.key == key).map(|(id, _)| id).collect();
    let scope = Scope { history, ops, initial: initial_for(history, subject.entry.is_map())(key) };
    let grounds = match (subject.entry.scan(subject.level), subject.parsed) {
        (Some(Scan::Set), _) => scope.set(claim),
        (Some(Scan::Queue), _) => scope.queue(claim),
        (Some(Scan::Register), _) => scope.register(claim),
        (Some(Scan::Bank), _) => scope.bank(claim),
        (Some(scan), _) => scope.pairwise(scan, claim),
        (None, parsed) => parsed.and_then(|parsed| scope.modelled(subject, parsed, claim)),
    };
    grounds.ok_or_else(|| Rejected(format!("what is claimed of line {} is not so", history.op(claim.culprit()).line())))
}

/// A history of just what shows `claim`.
pub(super) fn isolate(subject: Subject, claim: &Claim) -> Result<History, Rejected> {
    let (history, grounds, named) = (subject.history, check(subject, claim)?, claim.ops());
    let kept: BTreeSet<_> = named.iter().chain(&grounds.ops).copied().collect();
    let is_final = |id| {
        subject.level == Level::Eventual
            && (id == claim.culprit() || matches!(claim, Claim::Diverged(first, _) if *first == id))
    };
    let ops = kept.into_iter().map(|id| Op { is_final: is_final(id), ..*history.op(id) });
    let mut part = select(subject, ops, grounds.start.map(|count| count.to_string()))?;
    if let Some(elements) = grounds.elements {
        narrow(&mut part, history, &elements.into_iter().collect(), |op| matches!(op.f, Value::READ | Value::DRAIN));
    }
    Ok(part)
}

fn plainly(holds: bool) -> Option<Grounds> {
    holds.then(Grounds::default)
}

impl Scope<'_> {
    fn those(&self, wanted: impl Fn(&Op) -> bool) -> Vec<OpId> {
        self.ops.iter().copied().filter(|&id| wanted(self.history.op(id))).collect()
    }

    fn items(&self, list: Option<Value>) -> &[Value] {
        list.and_then(|list| self.history.values.as_items(list)).unwrap_or_default()
    }

    /// The least of `items` that is not among `others`.
    fn first_outside(&self, items: &[Value], others: impl IntoIterator<Item = Value>) -> Option<Value> {
        let others: BTreeSet<_> = others.into_iter().collect();
        items.iter().copied().filter(|item| !others.contains(item)).min_by(|&a, &b| self.history.values.compare(a, b))
    }

    /// One of `items` that nobody had offered by the time `op` returned.
    fn invented(&self, op: &Op, items: &[Value], offers: &[Value]) -> Option<Grounds> {
        let offered = self
            .those(|offer| offers.contains(&offer.f) && offer.call < op.ret)
            .into_iter()
            .map(|offer| self.history.op(offer).input);
        let item = self.first_outside(items, offered.chain(self.items(self.initial).iter().copied()))?;
        Some(Grounds { elements: Some(vec![item]), ..Grounds::default() })
    }

    fn set(&self, claim: &Claim) -> Option<Grounds> {
        const ADDS: [Value; 2] = [Value::ADD, Value::BROADCAST];
        let read = Some(self.history.op(claim.culprit())).filter(|read| read.f == Value::READ)?;
        let seen = self.items(Some(read.output));
        match *claim {
            Claim::Malformed(_) => {
                plainly(read.output != Value::NIL && self.history.values.as_items(read.output).is_none())
            }
            Claim::Invented(_) => self.invented(read, seen, &ADDS),
            Claim::Lost(source, id) => {
                let marked = !self.those(|op| op.f == Value::READ && op.is_final).is_empty();
                let is_last = self.those(|op| op.f == Value::READ && op.is_ok()).last() == Some(&id);
                let before = self.history.op(source);
                let known = match before.f {
                    _ if source == id => self.items(self.initial),
                    Value::READ if before.ret < read.call => self.items(Some(before.output)),
                    f if ADDS.contains(&f) && before.ret < read.call => &[before.input],
                    _ => &[],
                };
                let item = self
                    .first_outside(known, seen.iter().copied())
                    .filter(|_| if marked { read.is_final } else { is_last })?;
                let add = self
                    .those(|op| ADDS.contains(&op.f) && op.input == item)
                    .first()
                    .copied()
                    .filter(|_| before.f == Value::READ);
                let elements = self.items(self.initial).iter().copied().chain([item]).collect();
                Some(Grounds { ops: add.into_iter().collect(), elements: Some(elements), start: None })
            }
            _ => None,
        }
    }

    fn queue(&self, claim: &Claim) -> Option<Grounds> {
        let history = self.history;
        let takes = |op: &Op| matches!(op.f, Value::DEQUEUE | Value::DRAIN);
        let last = Some(history.op(claim.culprit())).filter(|op| takes(op))?;
        let Claim::Undelivered(lost, _) = claim else {
            return match (claim, delivered(history, last)) {
                (Claim::Malformed(_), None) => plainly(true),
                (Claim::Invented(_), Some(items)) => self.invented(last, &items, &[Value::ENQUEUE]),
                _ => None,
            };
        };
        let elements: BTreeSet<_> = lost.iter().map(|&id| history.op(id).input).collect();
        let deliveries = |op: &Op| {
            if takes(op) && op.is_ok() {
                delivered(history, op).unwrap_or_default().iter().filter(|item| elements.contains(item)).count()
            } else {
                0
            }
        };
        let acknowledged = self.those(|op| op.f == Value::ENQUEUE && op.is_ok());
        let drained = (last.f == Value::DRAIN || delivered(history, last)?.is_empty())
            && acknowledged.iter().all(|&id| history.op(id).ret < last.call);
        let (pending, given) =
            (self.those(|op| takes(op) && op.status == Status::Pending), self.those(|op| deliveries(op) > 0));
        let owed: Vec<_> = acknowledged.into_iter().filter(|&id| elements.contains(&history.op(id).input)).collect();
        let accounted = pending.len() + given.iter().map(|&id| deliveries(history.op(id))).sum::<usize>();
        let holds = drained && owed.len() > accounted && pending.iter().all(|&id| history.op(id).f == Value::DEQUEUE);
        holds.then(|| Grounds {
            ops: [owed, pending, given].concat(),
            elements: Some(elements.into_iter().collect()),
            start: None,
        })
    }

    fn register(&self, claim: &Claim) -> Option<Grounds> {
        let history = self.history;
        let finals = history.final_reads(&self.ops, |id| reads_register(history.op(id).f));
        let read = history.op(*finals.iter().find(|&&id| id == claim.culprit())?);
        let writers = |read: &Op| {
            self.those(|op| {
                op.status != Status::Failed && op.call < read.ret && written(history, op) == Some(read.output)
            })
        };
        let is_initial = read.output == self.initial.unwrap_or(Value::NIL);
        match *claim {
            Claim::Invented(_) => plainly(writers(read).is_empty() && !is_initial),
            Claim::Lost(write, _) => plainly(
                writers(read).is_empty()
                    && is_initial
                    && written(history, history.op(write)).is_some()
                    && history.op(write).ret < read.call,
            ),
            Claim::Diverged(first, _) if finals.contains(&first) => {
                let other = history.op(first);
                let sources = [writers(other), writers(read)];
                let settled =
                    sources.iter().flatten().all(|&write| history.op(write).deadline() < other.call.min(read.call));
                (settled && other.output != read.output).then(|| Grounds {
                    ops: sources.iter().filter_map(|writes| writes.last().copied()).collect(),
                    ..Grounds::default()
                })
            }
            _ => None,
        }
    }

    fn bank(&self, claim: &Claim) -> Option<Grounds> {
        let (history, rules) = (self.history, BankRules::parse(self.initial, &self.history.values).ok()?);
        let read =
            |id| Some(history.op(id)).filter(|op| op.f == Value::READ).map(|op| balances(op.output, &history.values));
        let total = |id| Some(read(id)??.iter().sum::<i128>());
        plainly(match *claim {
            Claim::Malformed(id) => read(id)?.is_none(),
            Claim::WrongTotal(other, id) => total(id)? != other.map_or(rules.total, total)?,
            Claim::Overdrawn(id) => !rules.negative_balances && read(id)??.iter().any(|&balance| balance < 0),
            _ => false,
        })
    }

    fn pairwise(&self, scan: Scan, claim: &Claim) -> Option<Grounds> {
        let history = self.history;
        let keys = |id, seen: bool| -> BTreeSet<_> {
            let reads = history.steps_of(history.op(id)).iter().filter(|step| step.kind == StepKind::Read);
            reads.filter(|step| step.value.is_nil() != seen).map(|step| step.key).collect()
        };
        plainly(match (scan, claim) {
            (Scan::UniqueIds, &Claim::Duplicate(a, b)) => {
                a != b
                    && [a, b].iter().all(|&id| history.op(id).f == Value::GENERATE)
                    && history.op(a).output == history.op(b).output
            }
            (Scan::LongFork, &Claim::Fork(a, b)) => {
                !keys(a, true).is_disjoint(&keys(b, false)) && !keys(b, true).is_disjoint(&keys(a, false))
            }
            _ => false,
        })
    }

    /// Claims about results that a model gives meaning to.
    fn modelled(&self, subject: Subject, parsed: &dyn ParsedHistory, claim: &Claim) -> Option<Grounds> {
        let (history, level, id) = (self.history, subject.level, claim.culprit());
        if level == Level::Eventual && !history.final_reads(&self.ops, |id| parsed.facts().only_reads(id)).contains(&id)
        {
            return None;
        } else if let Claim::Malformed(_) = claim {
            return plainly(parsed.is_impossible(id));
        } else if let Claim::Undelivered(puts, _) = claim {
            return self.never_emptied(parsed.facts(), puts, id).filter(|_| level == Level::Linearizable);
        }
        let counter = subject.entry.specification::<Counter>()?;
        let initial = i128::from(counter.initial(self.initial, &history.values, history.header.dialect).ok()?);
        let meaning = |id| parsed.class(id).and_then(|_| counter.parse(&Call::of(history, history.op(id))).ok());
        let count = |id| if let CounterOp::Read(seen) = meaning(id)? { seen.map(i128::from) } else { None };
        let (seen, read, first) = (count(id)?, history.op(id), history.op(claim.ops()[0]));
        let amount = |&id: &OpId| {
            if let CounterOp::Add(amount) = meaning(id)? { Some((id, i128::from(amount))) } else { None }
        };
        if level == Level::Sequential {
            let start = match *claim {
                Claim::OutOfBounds(_) => initial,
                Claim::CountFell(earlier, _) if first.process == read.process && first.ret < read.call => {
                    count(earlier)?
                }
                _ => return None,
            };
            let since = Some(first.ret).filter(|_| first.call != read.call);
            return self.fell_in_session(read, since, [start, seen], self.ops.iter().filter_map(amount).collect());
        }
        let adds = self.ops.iter().filter_map(amount).filter(|add| history.op(add.0).call < read.ret);
        let (sure, mut unsure): (Vec<_>, Vec<_>) = adds.partition(|add| history.op(add.0).deadline() < first.call);
        let sum = |adds: &[(OpId, i128)], sign: i128| {
            adds.iter().map(|add| add.1).filter(|amount| amount.signum() != -sign).sum::<i128>()
        };
        let base = initial + sum(&sure, 0);
        let (least, greatest) = (base + sum(&unsure, -1), base + sum(&unsure, 1));
        let wraps = i64::try_from(least).and(i64::try_from(greatest)).is_err() && level == Level::Linearizable;
        let holds = match (claim, level) {
            _ if wraps => false,
            (Claim::OutOfBounds(_), Level::Linearizable | Level::Bounded) => seen < least || seen > greatest,
            (Claim::CountFell(earlier, _), Level::Linearizable) => {
                first.ret < read.call && count(*earlier)? > seen && least == base
            }
            (Claim::Unreachable(_), Level::Eventual) => {
                let add = |sums: BTreeSet<i128>, add: &(OpId, i128)| {
                    sums.iter().flat_map(|sum| [*sum, sum + add.1.abs()]).filter(|&sum| sum <= seen).collect()
                };
                seen > greatest || !unsure.iter().fold(BTreeSet::from([least]), add).contains(&seen)
            }
            _ => false,
        };
        // Adds that could only have moved the count further from the read are no part of the story.
        if !matches!(claim, Claim::CountFell(..)) {
            unsure.retain(|add| !(seen < least && add.1 > 0 || seen > greatest && add.1 < 0));
        }
        let shown = sure.last().filter(|_| first.call == read.call);
        let ops = unsure.iter().chain(shown).map(|add| add.0).collect();
        holds.then(|| Grounds { ops, elements: None, start: Some(base - shown.map_or(0, |add| add.1)) })
    }

    /// Whether more copies of the elements of `puts` were in before `empty` was called than can have left by its return.
    fn never_emptied(&self, facts: &Facts, puts: &[OpId], empty: OpId) -> Option<Grounds> {
        let elements: BTreeSet<_> = puts.iter().filter_map(|&put| facts.element(put)).collect();
        let (found_empty, mut stock, mut ops) = (self.history.op(empty), 0, Vec::new());
        for (id, op) in self.ops.iter().map(|&id| (id, self.history.op(id))).filter(|(_, op)| op.call < found_empty.ret)
        {
            let change = match facts.concern(id) {
                Concern::Adds(element) => i64::from(elements.contains(&element) && op.deadline() < found_empty.call),
                Concern::Removes(element) => -i64::from(elements.contains(&element)),
                Concern::RemovesAny => -1,
                _ if facts.only_reads(id) => 0,
                _ => return None,
            };
            stock += change;
            ops.extend((change != 0).then_some(id));
        }
        let holds = stock > 0 && facts.structure == Structure::Container && facts.concern(empty) == Concern::FindsEmpty;
        holds.then(|| Grounds { ops, ..Grounds::default() })
    }

    /// Whether `seen` is less than `start` plus the adds of the process of `read` from `since` until then, and every add of
    /// another that subtracts.
    fn fell_in_session(
        &self,
        read: &Op,
        since: Option<u32>,
        [start, seen]: [i128; 2],
        mut adds: Vec<(OpId, i128)>,
    ) -> Option<Grounds> {
        let total =
            |sign: i128| start + adds.iter().map(|add| add.1).filter(|amount| amount.signum() == sign).sum::<i128>();
        i64::try_from(total(1)).and(i64::try_from(total(-1))).ok()?;
        adds.retain(|&(id, amount)| match self.history.op(id) {
            add if add.is_ok() && add.process == read.process && add.ret < read.call && Some(add.call) > since => true,
            add => {
                amount < 0 && !(add.process == read.process && (add.call > read.ret || Some(add.deadline()) < since))
            }
        });
        (seen < start + adds.iter().map(|add| add.1).sum::<i128>()).then(|| Grounds {
            ops: adds.iter().map(|add| add.0).collect(),
            elements: None,
            start: Some(start),
        })
    }
}
