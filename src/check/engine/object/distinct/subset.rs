//! Refutes any collection by its elements that are put in only once, whose operations must be legal by themselves.

use foldhash::HashMap;

use super::collection;
use crate::check::engine::object::Decision;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::OpId;

/// How often an element is put in, and the last ends that it enters and leaves by.
type Uses = (u32, [Option<End>; 2]);

pub(super) fn refute(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    let mut uses = HashMap::<_, Uses>::default();
    for &op in ops {
        match hinted.role(op) {
            Role::Put(element, end) => {
                let (puts, ends) = uses.entry(element).or_default();
                (*puts, ends[0]) = (*puts + 1, Some(end));
            }
            Role::Take(element, end) => uses.entry(element).or_default().1[1] = Some(end),
            Role::TakeAnything => {}
            _ if hinted.is_read_only(op) => {}
            _ => return None,
        }
    }
    // In any other sequence, those that leave by the end they came in by form a stack, and the others a queue.
    let ways = [[End::Back, End::Front], [End::Front, End::Back], [End::Back; 2], [End::Front; 2]];
    let views = match hinted.shape {
        Shape::Sequence => {
            ways.map(|way| (if way[0] == way[1] { Shape::Stack } else { Shape::Queue }, Some(way))).into()
        }
        shape => vec![(shape, None)],
    };
    views.into_iter().find_map(|(shape, way)| {
        let belongs = |&op: &OpId| match hinted.role(op) {
            Role::Put(element, _) | Role::Take(element, _) => {
                let (puts, ends) = uses[&element];
                puts <= 1 && way.is_none_or(|way| ends == way.map(Some))
            }
            Role::TakeAnything => way.is_none(),
            role => role == Role::TakeNothing,
        };
        let subset: Vec<_> = ops.iter().copied().filter(belongs).collect();
        collection::decide(hinted, shape, &subset, |_, value| value)
            .filter(|decision| matches!(decision, Decision::Refuted(_)))
    })
}
