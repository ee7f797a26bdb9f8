//! What the terms on the pages mean, in a sentence each. `docs/reference/glossary.md` has an example of each anomaly.

use crate::kernel::history::{History, Level, Status, StepKind};
use crate::kernel::value::Value;

/// What an anomaly's name means. It takes the name, since stored results may come from another version.
pub fn anomaly_meaning(name: &str) -> Option<String> {
    let Some((cycle, ordering)) = name.rsplit_once('-').filter(|(_, end)| matches!(*end, "process" | "realtime"))
    else {
        return plain_anomaly_meaning(name).map(str::to_owned);
    };
    let needs = match ordering {
        "process" => "the order in which one client ran its transactions",
        _ => "real time: one transaction ended before another began",
    };
    Some(format!("{} This cycle also depends on {needs}.", plain_anomaly_meaning(cycle)?))
}

fn plain_anomaly_meaning(name: &str) -> Option<&'static str> {
    Some(match name {
        "stale-read" => "A read missed an update that had completed before the read began.",
        "lost-write" => "An update was acknowledged, and a later operation acted as if it had never happened.",
        "future-read" => "A read returned a value that was only written later.",
        "aborted-read" => "A read returned the value of an update that was reported as failed.",
        "garbage-read" => "A read returned a value that nobody wrote.",
        "impossible-result" => "An operation returned something that its function never returns.",
        "lost-element" => "An element was added to a collection, and was missing later though nobody removed it.",
        "duplicate" => "Something that went in once, or should be unique, came out twice.",
        "out-of-order" => "An element left a queue, stack or other collection when it was not the next to leave.",
        "overcount" => "A counter showed more than had been added to it.",
        "impossible-count" => "A counter showed a number that no choice of its adds sums to.",
        "double-acquire" => "A lock was granted while it was still held.",
        "unheld-release" => "A lock was released by a client that did not hold it.",
        "stale-fence" => "A lock was granted with a fencing token no higher than an earlier holder's.",
        "divergence" => "Reads at the end of the test disagree, though all updates had ended.",
        "no-valid-order" => "No order of the operations gives each its result, and no simpler name fits.",
        "read-your-writes" => "A client did not see its own earlier write.",
        "monotonic-reads" => "A client saw a write, and then an older value.",
        "monotonic-writes" => "A client's later write was seen without its earlier one.",
        "writes-follow-reads" => "A write was seen without a write that its client had read before making it.",
        "wrong-total" => "The balances in one read do not add up to the bank's total.",
        "negative-balance" => "A read showed an overdrawn account.",
        "unexpected-account" => "A read showed an account that does not exist, or one that changed with no transfer.",
        "long-fork" => "Two reads saw two writes in opposite orders: each saw the one that the other missed.",
        "wrong-echo" => "A reply did not hold what was sent.",
        "causal-reverse" => "A read saw a write, and missed one that had completed before that write began.",
        "dirty-read" => "A read saw a row that never committed.",
        "G2" => "Write skew through a query: transactions each searched for rows, and missed one that the next wrote.",
        "inconsistent-offsets" => "Two different messages were seen at one offset of a log.",
        "precommitted-read" => "A transaction polled a message that it had sent itself and not yet committed.",
        "unseen" => "A message was acknowledged, and even the polls at the end of the test did not return it.",
        "int-poll-skip" => "Within one operation, a consumer skipped a message.",
        "int-nonmonotonic-poll" => "Within one operation, a consumer went back in a log or repeated a message.",
        "poll-skip" => "From one poll to its next, a consumer skipped a message.",
        "nonmonotonic-poll" => "From one poll to its next, a consumer went back in a log or repeated a message.",
        "int-nonmonotonic-send" => "One operation's messages landed in another order than it sent them.",
        "nonmonotonic-send" => "One producer's messages landed in another order than it sent them.",
        "watch-filter" => "A watch delivered an event for a key that it did not ask for.",
        "watch-ordered" => "A watch delivered events out of the order of their revisions.",
        "watch-unique" => "A watch delivered one event twice.",
        "watch-atomic" => "A watch split the events of one revision over several responses.",
        "watch-bookmarkable" => "A watch said that it was up to date with a revision, and then sent an event of it.",
        "watch-reliable" => "A watch left out an event, or delivered one that did not happen.",
        "watch-resumable" => "A watch delivered an event from before the revision that it was to start at.",
        "watch-is-create" => "A watch's event was wrong about whether it created its key.",
        "watch-prev-kv" => "A watch's event was wrong about what its key held before.",
        "duplicate-elements" => "A list held an element more often than it was appended.",
        "G1a" => "Aborted read: a transaction saw a write of a transaction that failed.",
        "dirty-update" => "A committed write was built on the write of a transaction that failed.",
        "G1b" => "Intermediate read: a transaction saw a value that its writer changed again before it committed.",
        "incompatible-order" => "Reads of one list disagree about the order of its elements.",
        "internal" => "A transaction's read contradicts its own earlier read or write of that key.",
        "lost-update" => "Two transactions read the same version of a key and both overwrote it.",
        "G0" => "Write cycle: transactions overwrote one another's writes in a circle.",
        "G1c" => "Circular information flow: transactions saw or overwrote one another's writes in a circle.",
        "G-single-item" => "Read skew: a transaction came after another, and still missed one of its writes.",
        "G-nonadjacent-item" => {
            "A cycle in which several transactions missed a write, no two in a row. A long fork is the usual case."
        }
        "G2-item" => {
            "Write skew, or a longer cycle like it: two transactions in a row each missed a write of the next."
        }
        "G-single" => {
            "A phantom: a transaction came after another, and its scan still missed a row which that one wrote."
        }
        "G-nonadjacent" => {
            "A cycle in which several transactions missed a write, no two in a row, and one of them missed a phantom row."
        }
        "predicate-read-miss" => "A scan left out a row that matched from the start of the test to its end.",
        "predicate-mismatch" => "A scan returned a row that does not match its predicate, or one key twice.",
        "duplicate-insert" => "A transaction inserted a key that already had a row, and committed.",
        "no-valid-execution" => "The history leaves open which write came first or was read, and every choice fails.",
        _ => return None,
    })
}

/// What a level promises.
pub fn level_meaning(level: Level) -> Option<String> {
    if let Some(meaning) = plain_level_meaning(level.name()) {
        return Some(meaning.to_owned());
    }
    let (base, addition) = match level.name().strip_prefix("strong-session-") {
        Some(base) => (base, "Each client's transactions also keep the order in which it ran them."),
        None => {
            (level.name().split_once('-')?.1, "A transaction that ended before another began also comes before it.")
        }
    };
    Some(format!("{} {addition}", plain_level_meaning(base)?))
}

fn plain_level_meaning(name: &str) -> Option<&'static str> {
    Some(match name {
        "linearizable" => "Each operation appears to take effect at one instant between its call and its return.",
        "sequential" => "All operations appear to run in one order, which keeps each client's own order.",
        "causal" => "A client sees its own writes, and whoever sees a write also sees all that its writer had seen.",
        "eventual" => {
            "Once updates stop, the final reads show every update that was acknowledged, and nothing invented."
        }
        "bounded" => "Each read of a counter lies between the adds that must have happened and those that may have.",
        "invariant" => "Every result keeps the workload's own rule, such as a bank's constant total.",
        "read-uncommitted" => "Transactions overwrite one another in one order, but may read uncommitted writes.",
        "read-committed" => "A transaction reads only what others have committed.",
        "cursor-stability" => "Read committed, and no update is lost between reading a key and writing it.",
        "monotonic-atomic-view" => "Once a transaction has seen one write of another, it goes on to see all of them.",
        "monotonic-view" => "Once a transaction has seen another, it goes on to see all that the other depended on.",
        "read-atomic" => "A transaction sees all of another's writes, or none.",
        "update-atomic" => "Read atomic, and of two transactions that write one key, one sees the other.",
        "causal-cerone" => "Read atomic, and whoever sees a transaction also sees all that it had seen.",
        "consistent-view" => "A transaction misses no write of any transaction that it depends on.",
        "parallel-snapshot-isolation" => {
            "Snapshot isolation, except that two transactions may see unrelated commits in different orders."
        }
        "prefix" => "Commits have one order, and each transaction sees all of them up to some point.",
        "repeatable-read" => "Transactions appear to run one at a time, as far as reads of single keys can show.",
        "snapshot-isolation" => "Each transaction reads one snapshot, and no two that overlap both write the same key.",
        "serializable" => "Transactions appear to run one at a time, in some order.",
        _ => return None,
    })
}

/// Why an arrow of `kind`, about `key`, puts its first transaction before its second.
pub(crate) fn arrow_meaning(kind: &str, key: &str) -> Option<String> {
    Some(match kind {
        "wr" => format!("Write, then read: the second read what the first wrote to key {key}."),
        "ww" => format!("Write, then write: the second wrote a later version of key {key} than the first."),
        "rw" => format!("Read, then write: the first read key {key} and did not see what the second wrote to it."),
        "process" => "One client ran the first and then the second.".to_owned(),
        "realtime" => "The first ended before the second began.".to_owned(),
        _ => return None,
    })
}

/// A piece of notation, as an example and its meaning.
pub(crate) struct Notation {
    pub example: &'static str,
    pub meaning: &'static str,
}

/// The notation that the operations of `history` are written in.
pub(crate) fn notation(history: &History) -> Vec<Notation> {
    let has_step = |kind| history.steps.iter().any(|step| step.kind == kind);
    let has_status = |status| history.ops.iter().any(|op| op.status == status);
    let is_kafka = super::keys::is_kafka(history);
    let is_etcd = super::keys::is_etcd(history);
    let has_plain_cas = history.ops.iter().any(|op| op.f == Value::CAS)
        && history.header.model.as_deref() != Some("versioned-register");
    let all = [
        (history.steps.is_empty(), "→ 2", "What follows the arrow is the result. nil means no value."),
        (has_plain_cas, "cas [1 2]", "Compare and set: if the value is 1, make it 2. It succeeds only on 1."),
        (has_step(StepKind::Read), "[r 1 2]", "A step that read key 1 and got 2. nil means no value."),
        (has_step(StepKind::Write), "[w 1 2]", "A step that wrote 2 to key 1."),
        (has_step(StepKind::Append), "[append 1 2]", "A step that added 2 to the end of the list under key 1."),
        (has_step(StepKind::Insert), "[insert 1 2]", "A step that gave key 1, which had no row, the value 2."),
        (has_step(StepKind::Delete), "[delete 1]", "A step that removed the row of key 1."),
        (has_step(StepKind::Exists), "[exists 1]", "A step that found a row at key 1."),
        (
            has_step(StepKind::Predicate),
            "[rp [\"keys\" 1 5] [[2 9]]]",
            "A scan, with its predicate and its rows. This one asked for the keys 1 to 5, and got key 2 with the value 9.",
        ),
        (
            is_etcd,
            "\"kvs\" [[\"k\" \"v\" 7 2]]",
            "The key k had the value v. It was last changed at revision 7, and is at version 2.",
        ),
        (
            is_etcd,
            "[[[7 \"k\" \"v\"]] [8]]",
            "The responses of a watch: an event that set k to v at revision 7, and then a notice of progress to revision 8.",
        ),
        (is_kafka, "[\"send\" 7 [3 12]]", "The message 12 was sent to the log of key 7, and landed at offset 3."),
        (
            is_kafka,
            "[\"poll\" {7 [[3 12]]}]",
            "A poll returned messages of key 7. Each pair is an offset and a message.",
        ),
        (
            has_status(Status::Pending),
            "pending",
            "The client never learnt the outcome, as after a timeout. It may take effect at any later time, or never.",
        ),
        (has_status(Status::Failed), "failed", "The database refused the operation, so it must have had no effect."),
    ];
    all.into_iter()
        .filter(|&(is_used, ..)| is_used)
        .map(|(_, example, meaning)| Notation { example, meaning })
        .collect()
}
