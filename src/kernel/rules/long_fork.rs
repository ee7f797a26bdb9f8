//! Long fork. Each key is written once, so a read that sees one key written and another not shows which write came
//! first. No two reads may disagree on that, and none may see a write that failed.

use foldhash::HashMap;

use super::{Breaches, Grounds, Key, Rule, require_a_read};
use crate::kernel::history::{History, Level, Op, OpId, Status, Step, StepKind};
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

pub(crate) const RULE: Rule = Rule { level: Level::Invariant, admits: Some(admits), scan };

/// The allowance of key pairs to compare: this many for each step read, plus `SPARE_PAIRS`. A read of n keys orders up
/// to n²/4 pairs, so this allows any number of reads of a thousand keys, and a few wider ones.
const PAIRS_PER_STEP: usize = 256;
const SPARE_PAIRS: usize = 1 << 24;
/// The size of an entry of `Precedence`: two keys, an operation, and the hash table's control byte.
const BYTES_PER_PAIR: usize = 13;

fn admits(history: &History, op: &Op) -> bool {
    op.input == Value::ABSENT
        && history.steps_of(op).iter().all(|step| matches!(step.kind, StepKind::Read | StepKind::Write))
}

/// Which reads have put one key's write before another's.
type Precedence = HashMap<[Value; 2], OpId>;

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let (history, writers) = (key.history, writers(key)?);
    let (mut meter, mut pairs_left) = (key.budget.meter(), SPARE_PAIRS);
    let (mut precedence, mut has_read) = (Precedence::default(), false);
    let (mut seen, mut missed) = (Vec::new(), Vec::new());
    for (id, op) in key.all() {
        let steps = history.steps_of(op);
        if !op.is_ok() || steps.iter().any(|step| step.kind != StepKind::Read) {
            continue;
        }
        has_read = true;
        seen.clear();
        missed.clear();
        for step in steps {
            if step.value.is_nil() {
                missed.push(step.key);
            } else {
                seen.push(step.key);
                find_failed_source(key, &writers, id, step, breaches);
            }
        }
        let Some(left) = (pairs_left + PAIRS_PER_STEP * steps.len()).checked_sub(seen.len() * missed.len()) else {
            let cause = format!("line {} reads too many keys to compare them in pairs", op.line());
            return Err(
                Undecided::new(Reason::UnsupportedWorkload, cause).or(Remedy::set(Setting::Model, "rw-register"))
            );
        };
        pairs_left = left;
        for &first in &seen {
            meter.spend(steps.len() as u64)?;
            for &second in missed.iter().filter(|&&second| second != first) {
                precedence.entry([first, second]).or_insert(id);
                // A read that looks at each key twice can contradict itself, but a fork takes two.
                if let Some(&other) = precedence.get(&[second, first]).filter(|&&other| other != id) {
                    report_fork(key, [other, id], [first, second], breaches);
                }
            }
            meter.hold(precedence.capacity() * BYTES_PER_PAIR)?;
        }
    }
    require_a_read(has_read)
}

/// The write of each key that may have happened, or else one that failed.
fn writers(key: &Key) -> Result<HashMap<Value, OpId>, Undecided> {
    let (history, mut writers) = (key.history, HashMap::default());
    for (id, op) in key.all() {
        for step in history.steps_of(op).iter().filter(|step| step.kind == StepKind::Write) {
            if op.status == Status::Failed {
                writers.entry(step.key).or_insert(id);
                continue;
            }
            let earlier = writers.insert(step.key, id);
            if step.value.is_nil() || earlier.is_some_and(|earlier| history.op(earlier).status != Status::Failed) {
                let line = op.call_line;
                let cause = format!("line {line} writes nil or a key for the second time, which long-fork never does");
                let remedy = Remedy::set(Setting::Model, "rw-register");
                return Err(Undecided::new(Reason::UnsupportedWorkload, cause).or(remedy));
            }
        }
    }
    Ok(writers)
}

fn find_failed_source(key: &Key, writers: &HashMap<Value, OpId>, read: OpId, step: &Step, breaches: &mut Breaches) {
    let history = key.history;
    let Some(&write) = writers.get(&step.key).filter(|&&write| history.op(write).status == Status::Failed) else {
        return;
    };
    breaches.add(Anomaly::AbortedRead, &[write, read], || {
        let (read, write, written) = (history.cite(read), history.cite(write), key.quote(step.key));
        (format!("{read} saw key {written} written, but only {write} tried to write it."), Grounds::default())
    });
}

fn report_fork(key: &Key, [other, read]: [OpId; 2], [seen, missed]: [Value; 2], breaches: &mut Breaches) {
    breaches.add_claim(Anomaly::LongFork, Claim::Fork(other, read), || {
        let account = format!(
            "{} saw key {} written and not key {}, but {} saw the reverse.",
            key.history.cite(read),
            key.quote(seen),
            key.quote(missed),
            key.history.cite(other)
        );
        (account, Grounds::default())
    });
}
