//! Replays the order of the nodes, and repairs it wherever two versions of a key clash.
//!
//! A repair puts one version wholly before the other, and the replay resumes from the first place that moved.
//! The pair stays ordered, one way or the other, so it never clashes again and the replay ends.

use super::choices::Choices;
use super::{Problem, Stop};
use crate::check::engine::graph::NONE;
use crate::check::engine::transaction::versions::VersionId;

pub(super) fn repair(choices: &mut Choices, patience: u64) -> Result<(), Stop> {
    let Problem { dependencies, layout, .. } = choices.problem;
    let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
    // The graph keeps settled versions in their places already.
    let mut loose_keys = vec![NONE; versions.all.len()];
    for (key, number) in versions.keys.iter().zip(0..) {
        loose_keys[key.loose.start as usize..key.loose.end as usize].fill(number);
    }
    let loose = |&version: &VersionId| Some((loose_keys[version as usize], version)).filter(|&(key, _)| key != NONE);
    // By key: the version whose writer began last, and the one before it.
    let mut latest = vec![[NONE; 2]; versions.keys.len()];
    let mut undo: Vec<(u32, u32, [VersionId; 2])> = Vec::new();
    let mut cursor = 0;
    while let Some(&node) = choices.order.nodes().get(cursor as usize) {
        if node as usize >= versions.committed.len() {
            cursor += 1;
            continue;
        }
        let commit = |version| choices.order.position(layout.commit(versions.writer(version)));
        let is_open = |version| layout.is_split() && version != NONE && commit(version) > cursor;
        let visible = |[last, previous]: [VersionId; 2]| if is_open(last) { previous } else { last };
        let writes = || accesses.writes[node].iter().filter_map(loose);
        let reads = accesses.reads[node].iter().filter_map(loose);
        let stale =
            reads.map(|(key, read)| [read, visible(latest[key as usize])]).find(|[read, visible]| read != visible);
        let overlap = || writes().map(|(key, write)| [latest[key as usize][0], write]).find(|&[last, _]| is_open(last));
        if let Some(clash) = stale.or_else(|| layout.is_split().then(overlap)?) {
            choices.separate(clash, patience)?;
            cursor = cursor.min(choices.order.take_first_moved());
            while let Some((_, key, before)) = undo.pop_if(|&mut (position, ..)| position >= cursor) {
                latest[key as usize] = before;
            }
            continue;
        }
        for (key, version) in writes() {
            undo.push((cursor, key, latest[key as usize]));
            latest[key as usize] = [version, latest[key as usize][0]];
        }
        cursor += 1;
    }
    Ok(())
}
