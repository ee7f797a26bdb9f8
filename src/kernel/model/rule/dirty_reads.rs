//! Dirty reads: nobody sees a write that did not commit. Tests take two forms.
//!
//! In one, `write v` sets every row of a table and a `read` lists the rows. What the rows hold at first is not recorded,
//! so only the value of a failed write is a breach.
//!
//! In the other, `write v` inserts a row and `read v` succeeds if it finds that row. Each client ends with a
//! `strong-read` of all rows, which says what committed. Those that began after the last write ended must be equal, and
//! hold every row that was acknowledged or found before them.

use foldhash::HashSet;

use super::offers::Offers;
use super::{Breaches, Grounds, Key, Rule, function, quiet_since, require_a_read};
use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Undecided};

pub(crate) const RULE: Rule = Rule { level: Level::Invariant, admits: Some(admits), scan };

pub(crate) const FUNCTIONS: &[&str] = &["write", "read", "strong-read", "refresh"];

fn admits(history: &History, op: &Op) -> bool {
    FUNCTIONS.contains(&function(history, op)) && op.input != Value::ABSENT
}

/// A row that some operation showed to be there.
#[derive(Clone, Copy)]
struct Shown {
    row: Value,
    by: OpId,
}

/// A `strong-read` that began after the last write ended.
struct Closing<'a> {
    id: OpId,
    listed: &'a [Value],
    rows: HashSet<Value>,
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let (history, mut offers) = (key.history, Offers::new(key, "write", &[]));
    for (id, write) in key.calling(&[Value::WRITE]) {
        offers.add(id, write);
    }
    let quiet = quiet_since(key.calling(&[Value::WRITE]).map(|(_, write)| write));
    let (mut written, mut found, mut closing) = (Vec::new(), Vec::new(), Vec::new());
    let (mut has_read, mut needs_closing) = (false, false);
    for (id, op) in key.all() {
        let is_strong = function(history, op) == "strong-read";
        let asks_for_one = op.f == Value::READ && !op.input.is_nil() && key.listed(op.input).is_none();
        needs_closing |= is_strong || asks_for_one;
        if !op.is_ok() {
            continue;
        }
        if op.f == Value::WRITE {
            written.push(Shown { row: op.input, by: id });
        } else if asks_for_one && !op.output.is_nil() {
            offers.trace_known(id, &[op.output], breaches, |_| {});
            found.push(Shown { row: op.output, by: id });
        } else if is_strong || op.f == Value::READ {
            let Some(listed) = key.listed(op.output) else {
                breaches.add_malformed(key, id);
                continue;
            };
            has_read = true;
            offers.trace_known(id, listed, breaches, |_| {});
            if is_strong && Some(op.call) > quiet {
                closing.push(Closing { id, listed, rows: listed.iter().copied().collect() });
            }
        }
    }
    find_missing(key, Anomaly::LostWrite, written, &closing, breaches);
    find_missing(key, Anomaly::DirtyRead, found, &closing, breaches);
    find_divergence(key, &closing, breaches);
    if !needs_closing {
        return require_a_read(has_read);
    }
    if closing.is_empty() {
        let cause = "no strong-read completed after the last write ended, so nothing says which writes committed; end the test with one";
        return Err(Undecided::new(Reason::NoFinalRead, cause));
    }
    Ok(())
}

fn find_missing(key: &Key, anomaly: Anomaly, mut shown: Vec<Shown>, closing: &[Closing], breaches: &mut Breaches) {
    let history = key.history;
    // With each row once, a closing read is done with after as many steps as it has rows.
    shown.sort_unstable_by_key(|shown| (shown.row, history.op(shown.by).ret));
    shown.dedup_by_key(|shown| shown.row);
    shown.sort_unstable_by_key(|shown| history.op(shown.by).ret);
    for read in closing {
        let mut owed = shown.iter().take_while(|shown| history.op(shown.by).ret < history.op(read.id).call);
        let Some(&Shown { row, by }) = owed.find(|shown| !read.rows.contains(&shown.row)) else { continue };
        breaches.add(anomaly, &[by, read.id], || {
            let how = if anomaly == Anomaly::LostWrite { "acknowledged" } else { "found" };
            let account =
                format!("{} lacks {}, which {} had {how}.", key.mention(read.id), key.quote(row), key.mention(by));
            (account, about(key, row))
        });
    }
}

fn find_divergence(key: &Key, closing: &[Closing], breaches: &mut Breaches) {
    for pair in closing.windows(2) {
        for (has, lacks) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
            let extra = has.listed.iter().copied().filter(|row| !lacks.rows.contains(row));
            let Some(row) = extra.min_by(|&a, &b| key.history.values.compare(a, b)) else { continue };
            breaches.add(Anomaly::Divergence, &[has.id, lacks.id], || {
                let account = format!(
                    "{} has {} and {} lacks it, though both began after the last write ended.",
                    key.mention(has.id),
                    key.quote(row),
                    key.mention(lacks.id)
                );
                (account, about(key, row))
            });
        }
    }
}

/// One row, and the last attempt to write it.
fn about(key: &Key, row: Value) -> Grounds {
    let write = key.calling(&[Value::WRITE]).rfind(|(_, write)| write.input == row);
    Grounds::of_elements([row]).and_ops(write.map(|(id, _)| id))
}
