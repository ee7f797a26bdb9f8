//! Makes counterexamples of histories of etcd.

use super::{check, rejected};
use crate::kernel::etcd::conflict::{Conflict, conflict};
use crate::kernel::etcd::{
    EtcdClaim, EtcdDerivation, EtcdProof, FIRST_REVISION, INCOMPLETE, Record, Watch, Writers, encode, watch,
};
use crate::kernel::history::{History, Op, OpId};
use crate::kernel::verdict::Rejected;

/// The counterexample that `derivation` makes of a record.
pub(crate) fn derive(writers: &Writers, derivation: &EtcdDerivation) -> Result<History, Rejected> {
    let (record, history) = (writers.record, writers.record.history);
    match *derivation {
        // The claim refutes the whole history, so the excerpt has only to show it.
        EtcdDerivation::Isolate(ref claim) => {
            check(writers, &EtcdProof::Claim(claim.clone()))?;
            Ok(excerpt(writers, claim))
        }
        EtcdDerivation::Prefix(None) => Ok(history.select(history.ops.iter().copied())),
        EtcdDerivation::Prefix(Some(last)) => prefix(record, last, &record.watches),
        EtcdDerivation::CutAfter(last) => prefix(record, last, &[]),
    }
}

/// Any execution of the whole history begins with one of this part, which reaches every revision answered in it.
fn prefix(record: &Record, last: OpId, watches: &[Watch]) -> Result<History, Rejected> {
    let Some(end) = record.history.ops.get(last as usize).filter(|op| op.is_ok()).map(|op| op.ret) else {
        return rejected("the cut needs an answered request");
    };
    let (mut ops, mut reached) = (Vec::new(), FIRST_REVISION);
    for (_, op, exchange) in record.numbered().filter(|(_, op, _)| op.call < end) {
        if op.ret > end {
            ops.push(op.reopened());
        } else {
            ops.push(*op);
            reached = reached.max(exchange.revision().unwrap_or(FIRST_REVISION));
        }
    }
    let mut source = without_operations(record.history);
    for watch in watches {
        let kept = watch.responses.iter().take_while(|response| response.last_revision() <= Some(reached)).count();
        if kept > 0 {
            let output = encode::responses(&watch.responses[..kept], &mut source.values);
            ops.push(Op { output, ..*record.history.op(watch.op) });
        }
    }
    ops.sort_by_key(|op| op.call);
    Ok(source.select(ops))
}

fn without_operations(history: &History) -> History {
    History { values: history.values.clone(), header: history.header.clone(), ..History::default() }
}

fn excerpt(writers: &Writers, claim: &EtcdClaim) -> History {
    let record = writers.record;
    let mut ids = claim.ops();
    ids.sort_unstable();
    ids.dedup();
    let mut ops: Vec<Op> = ids.iter().map(|&id| *record.history.op(id)).collect();
    let mut source = without_operations(record.history);
    for (op, &id) in ops.iter_mut().zip(&ids) {
        if let Some(short) = record.watch(id).and_then(|whole| shortened(writers, whole, claim)) {
            op.input = encode::watch_request(&short, &mut source.values).input;
            op.output = encode::responses(&short.responses, &mut source.values);
        }
    }
    if !claim.needs_whole_history() {
        source.header.initial = Some(source.values.text(INCOMPLETE));
    }
    source.select(ops)
}

/// A watch with only the responses that `claim` is about.
fn shortened<'a>(writers: &Writers<'_, 'a>, whole: &Watch<'a>, claim: &EtcdClaim) -> Option<Watch<'a>> {
    let mut kept: Vec<usize> = match *claim {
        EtcdClaim::Unreliable { write, .. } => {
            let last = whole.response_reaching(writers.record.exchange(write)?.made()?)?;
            vec![last.saturating_sub(1), last]
        }
        EtcdClaim::Event { watch, ref key, revision, witness } => {
            let last = whole.response_reaching(revision)?;
            let is_about_the_past = matches!(
                conflict(writers, writers.record.watch(watch)?, key, revision, witness)?,
                Conflict::Contradicted { shown, .. } if shown.to < revision
            );
            let first = match whole.event_before(key, revision) {
                Some((index, _)) if is_about_the_past && witness == Some(whole.op) => index,
                // The response before shows that the watch covered a revision at which it has no event.
                _ if whole.events_at(revision).is_empty() => last.saturating_sub(1),
                _ => last,
            };
            (first..=last).collect()
        }
        _ => watch::breach(whole).map(|breach| vec![breach.earlier, breach.response])?,
    };
    kept.dedup();
    let responses = kept.iter().map(|&index| whole.responses[index].clone()).collect();
    // Without its first responses, it is a watch that began where those that are left do.
    let is_cut = kept[0] > 0 && (kept.len() > 1 || matches!(claim, EtcdClaim::Event { .. }));
    Some(Watch { responses, start: if is_cut { 0 } else { whole.start }, ..*whole })
}
