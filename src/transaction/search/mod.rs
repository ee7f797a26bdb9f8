//! Finds an order of the loose versions under which a schedule exists, or shows that there is none.
//!
//! It replays a topological order of the dependency graph. Where two versions of a key clash, it puts one wholly
//! before the other, which repairs the order nearby, and resumes from the first place that moved. The clashing
//! pair stays ordered from then on, so the replay ends; and since [`Choices`] gives up only when no orientation of
//! the pairs so far is acyclic, it is complete.

mod choices;
mod sat;

use super::dependencies::{Dependencies, Layout, Link};
use super::versions::VersionId;
use crate::budget::{Budget, Exhausted};
use crate::graph::{Graph, Hop, NONE, Node};
use choices::Choices;

/// Why there is no schedule.
#[derive(Debug)]
pub(super) enum Stop {
    /// Each order of the versions gives one of these cycles of transactions.
    Refuted(Vec<Vec<Hop<Link>>>),
    Exhausted(Exhausted),
}

impl From<Exhausted> for Stop {
    fn from(exhausted: Exhausted) -> Stop {
        Stop::Exhausted(exhausted)
    }
}

/// Turns `order`, a topological order of `graph`, into one in which every read sees its version and no two
/// writers of a key overlap.
pub(super) fn schedule(
    dependencies: &Dependencies,
    layout: Layout,
    graph: &Graph<Link>,
    order: Vec<Node>,
    budget: &Budget,
) -> Result<Vec<Node>, Stop> {
    let versions = &dependencies.versions;
    // Loose versions that nobody read can clash only by overlapping, which takes snapshots apart from commits.
    let can_clash = |version| layout.is_split() || !versions.readers[version].is_empty();
    if !versions.keys.iter().any(|key| key.loose.len() > 1 && key.loose.clone().any(can_clash)) {
        return Ok(order);
    }
    let accesses = versions.by_transaction();
    let is_loose: Vec<bool> =
        versions.keys.iter().flat_map(|key| (key.initial..key.loose.end).map(|it| it >= key.loose.start)).collect();
    let mut choices = Choices::new(versions, layout, graph, order, budget)?;
    // By key: the loose version whose writer began last, and the one before it.
    let mut latest = vec![[NONE; 2]; versions.keys.len()];
    let mut undo: Vec<(u32, u32, [VersionId; 2])> = Vec::new();
    let mut cursor = 0;
    while let Some(&node) = choices.order.nodes().get(cursor as usize) {
        if node as usize >= versions.committed.len() {
            cursor += 1;
            continue;
        }
        let is_open = |version| {
            layout.is_split()
                && version != NONE
                && choices.order.position(layout.commit(versions.writer(version))) > cursor
        };
        let loose = |of: &'_ [VersionId]| {
            of.iter().copied().filter(|&it| is_loose[it as usize]).collect::<smallvec::SmallVec<[VersionId; 8]>>()
        };
        let stale = loose(&accesses.reads[node]).into_iter().find_map(|read| {
            let [last, previous] = latest[versions.get(read).key as usize];
            Some([read, if is_open(last) { previous } else { last }]).filter(|&[read, visible]| read != visible)
        });
        let writes = loose(&accesses.writes[node]);
        let overlap =
            || writes.iter().map(|&it| [latest[versions.get(it).key as usize][0], it]).find(|pair| is_open(pair[0]));
        if let Some(clash) = stale.or_else(overlap) {
            choices.separate(clash)?;
            cursor = cursor.min(choices.order.take_first_moved());
            while let Some((_, key, before)) = undo.pop_if(|&mut (position, ..)| position >= cursor) {
                latest[key as usize] = before;
            }
            continue;
        }
        for version in writes {
            let key = versions.get(version).key;
            undo.push((cursor, key, latest[key as usize]));
            latest[key as usize] = [version, latest[key as usize][0]];
        }
        cursor += 1;
    }
    Ok(choices.order.nodes().to_vec())
}
