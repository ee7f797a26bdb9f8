//! Joins the results of keys that were checked apart.

use foldhash::HashMap;

use super::{Conclusion, Finding, KeyOutcome, Outcome};
use crate::kernel::history::{History, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Proof, Undecided, Verdict};

/// The result for one key, or for one element of it.
pub(crate) enum Judgement {
    Holds,
    Broken(Finding),
    Open(Undecided),
}

impl Outcome {
    /// `judged` gives each key at least once, with the milliseconds spent. A violation outweighs an unknown.
    pub(crate) fn of_keys(
        history: &History,
        judged: impl Iterator<Item = (Value, Judgement, Option<f64>)>,
        witness: Option<Proof>,
        is_read: impl Fn(OpId) -> bool,
    ) -> Outcome {
        let (mut keys, mut index, mut findings, mut open) =
            (Vec::<KeyOutcome>::new(), HashMap::default(), Vec::new(), None);
        for (key, judgement, ms) in judged {
            let at = *index.entry(key).or_insert_with(|| {
                let verdict = Verdict::Consistent;
                keys.push(KeyOutcome {
                    key,
                    verdict,
                    reads: 0,
                    writes: 0,
                    unknown_source_reads: 0,
                    version_order_source: None,
                    check_ms: None,
                });
                keys.len() - 1
            });
            let outcome = &mut keys[at];
            outcome.check_ms = ms.map(|ms| ms + outcome.check_ms.unwrap_or(0.0));
            match judgement {
                Judgement::Broken(finding) if outcome.verdict != Verdict::Violation => {
                    outcome.verdict = Verdict::Violation;
                    findings.push(finding);
                }
                Judgement::Open(undecided) if outcome.verdict == Verdict::Consistent => {
                    outcome.verdict = Verdict::Unknown;
                    open.get_or_insert(undecided);
                }
                _ => {}
            }
        }
        for (id, op) in history.numbered() {
            let (outcome, is_read) = (&mut keys[index[&op.key]], is_read(id));
            outcome.reads += u64::from(op.is_ok() & is_read);
            outcome.writes += u64::from(op.is_ok() & !is_read);
        }
        let conclusion = match open {
            _ if !findings.is_empty() => Conclusion::Violation(findings),
            Some(undecided) => Conclusion::Unknown(undecided),
            None => Conclusion::Consistent(witness),
        };
        Outcome { keys, ..conclusion.into() }
    }
}
