//! Jepsen's dirty-reads tests: nobody may see a write that did not commit. They take two forms.
//!
//! In the first, `write v` sets every row of a table to `v`, and a `read` lists the rows. The rows' initial values are
//! not recorded, so the only violation is to read the value of a failed write.
//!
//! In the second, `write v` inserts a row, and `read v` succeeds if it finds that row. Each client ends with a
//! `strong-read` of all rows, which shows what committed. The strong reads that began after the last write ended must
//! be equal. They must also hold every row that was acknowledged or read before them.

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

/// A row, and the write or read that showed it to exist.
#[derive(Clone, Copy)]
struct Shown {
    row: Value,
    by: OpId,
}

/// A `strong-read` that began after the last write ended.
struct FinalRead<'a> {
    id: OpId,
    listed: &'a [Value],
    rows: HashSet<Value>,
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let (history, mut offers) = (key.history, Offers::new(key, "write", &[]));
    for (id, write) in key.calling(&[Value::WRITE]) {
        offers.add(id, write);
    }
    let writes_ended = quiet_since(key.calling(&[Value::WRITE]).map(|(_, write)| write));
    let (mut written, mut found, mut final_reads) = (Vec::new(), Vec::new(), Vec::new());
    let (mut has_read, mut needs_final_read) = (false, false);
    for (id, op) in key.all() {
        let is_strong = function(history, op) == "strong-read";
        let reads_one_row = op.f == Value::READ && !op.input.is_nil() && key.listed(op.input).is_none();
        needs_final_read |= is_strong || reads_one_row;
        if !op.is_ok() {
            continue;
        }
        if op.f == Value::WRITE {
            written.push(Shown { row: op.input, by: id });
        } else if reads_one_row && !op.output.is_nil() {
            offers.trace_known(id, &[op.output], breaches, |_| {});
            found.push(Shown { row: op.output, by: id });
        } else if is_strong || op.f == Value::READ {
            let Some(listed) = key.listed(op.output) else {
                breaches.add_malformed(key, id);
                continue;
            };
            has_read = true;
            offers.trace_known(id, listed, breaches, |_| {});
            if is_strong && Some(op.call) > writes_ended {
                final_reads.push(FinalRead { id, listed, rows: listed.iter().copied().collect() });
            }
        }
    }
    find_missing(key, Anomaly::LostWrite, written, &final_reads, breaches);
    find_missing(key, Anomaly::DirtyRead, found, &final_reads, breaches);
    find_divergence(key, &final_reads, breaches);
    if !needs_final_read {
        return require_a_read(has_read);
    }
    if final_reads.is_empty() {
        let cause = "no strong-read completed after the last write ended, so nothing says which writes committed; end the test with one";
        return Err(Undecided::new(Reason::NoFinalRead, cause));
    }
    Ok(())
}

fn find_missing(
    key: &Key,
    anomaly: Anomaly,
    mut shown: Vec<Shown>,
    final_reads: &[FinalRead],
    breaches: &mut Breaches,
) {
    let history = key.history;
    // Keep the earliest evidence of each row. Checking a final read then takes no more steps than it has rows.
    shown.sort_unstable_by_key(|shown| (shown.row, history.op(shown.by).ret));
    shown.dedup_by_key(|shown| shown.row);
    shown.sort_unstable_by_key(|shown| history.op(shown.by).ret);
    for read in final_reads {
        let mut required = shown.iter().take_while(|shown| history.op(shown.by).ret < history.op(read.id).call);
        let Some(&Shown { row, by }) = required.find(|shown| !read.rows.contains(&shown.row)) else { continue };
        breaches.add(anomaly, &[by, read.id], || {
            let how = if anomaly == Anomaly::LostWrite { "acknowledged" } else { "found" };
            let account =
                format!("{} lacks {}, which {} had {how}.", key.mention(read.id), key.quote(row), key.mention(by));
            (account, grounds_for_row(key, row))
        });
    }
}

fn find_divergence(key: &Key, final_reads: &[FinalRead], breaches: &mut Breaches) {
    for pair in final_reads.windows(2) {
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
                (account, grounds_for_row(key, row))
            });
        }
    }
}

/// The counterexample keeps this row, and the last attempt to write it.
fn grounds_for_row(key: &Key, row: Value) -> Grounds {
    let write = key.calling(&[Value::WRITE]).rfind(|(_, write)| write.input == row);
    Grounds::of_elements([row]).and_ops(write.map(|(id, _)| id))
}
