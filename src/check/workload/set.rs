//! Sets whose elements can be removed, and the simulation that every set shares.

use std::collections::BTreeMap;

use super::{Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, End, Hints, Role, Shape, hints_of};
use crate::kernel;
use crate::kernel::objects::lww_set::{LwwSet, LwwSetOp};
use crate::kernel::objects::set::{Found, Membership, OrSet, OrSetOp, SetOp, SmallSet, SmallSetOp, Tagged};
use crate::kernel::value::{Value, Values};

pub(super) fn plain() -> Workload {
    Workload {
        specification: kernel::objects::set(),
        hints: hints_of::<kernel::objects::set::Membership>(),
        aliases: &[],
        summary: "add v, remove v, contains v, read".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["read", "add", "remove", "contains"])
                    && survey.calls_any(&["remove", "contains"])
                    && survey.lists_what_is_added(&[Value::ADD]),
            )
        },
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(SetKind::Plain).into()),
    }
}

pub(super) fn two_phase() -> Workload {
    Workload {
        specification: kernel::objects::two_phase_set(),
        hints: hints_of::<kernel::objects::set::Membership>(),
        aliases: &[],
        summary: "add v, remove v, contains v, read; what was removed cannot come back".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(SetKind::TwoPhase).into()),
    }
}

pub(super) fn last_writer() -> Workload {
    Workload {
        specification: kernel::objects::lww_set(),
        hints: hints_of::<kernel::objects::lww_set::LwwSet>(),
        aliases: &[],
        summary: "add [v timestamp], remove [v timestamp], contains v, read".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(SetKind::LastWriter).into()),
    }
}

pub(super) fn observed_remove() -> Workload {
    Workload {
        specification: kernel::objects::or_set(),
        hints: hints_of::<kernel::objects::set::OrSet>(),
        aliases: &[],
        summary: "add [v tag], remove [v tag], contains v".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(SetKind::ObservedRemove).into()),
    }
}

pub(super) fn multiset() -> Workload {
    Workload {
        specification: kernel::objects::multiset(),
        hints: hints_of::<kernel::objects::set::Membership>(),
        aliases: &[],
        summary: "add v, remove v, count v, contains v, read".into(),
        recognise: |survey| {
            survey.fit_if(
                survey.calls_only(&["read", "add", "remove", "contains", "count"]) && survey.calls_any(&["count"]),
            )
        },
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(SetKind::Counted).into()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SetKind {
    Plain,
    Growing,
    TwoPhase,
    LastWriter,
    ObservedRemove,
    Counted,
}

pub(super) fn simulation(kind: SetKind) -> Simulation {
    let object = move |_| Set { kind, marks: BTreeMap::new(), last_tag: (0, 0) };
    Simulation {
        // A few values would soon leave these sets with nothing that can change.
        distinct_values: matches!(kind, SetKind::Growing | SetKind::TwoPhase | SetKind::ObservedRemove),
        ..Simulation::new(object, vec![faults::stale_read(), faults::lost_write()])
    }
}

struct Set {
    kind: SetKind,
    /// By element and tag: `[added, removed]`. The element is present if `added` is greater. These are counts, except
    /// in a last-writer-wins set. There they are twice the latest timestamp, plus one for an add, so adds win ties.
    marks: BTreeMap<(i64, i64), [i64; 2]>,
    last_tag: (i64, i64),
}

impl Set {
    fn copies(&self, element: i64) -> i64 {
        self.marks
            .range((element, i64::MIN)..=(element, i64::MAX))
            .map(|(_, [added, removed])| (added - removed).max(0))
            .sum()
    }

    fn update(&mut self, f: &'static str, element: i64, draw: &mut Draw) -> Request {
        let input = match self.kind {
            SetKind::LastWriter => (element, draw.fresh() + draw.rng.i64(0..10)),
            SetKind::ObservedRemove if f == "add" => {
                self.last_tag = (element, draw.fresh());
                self.last_tag
            }
            SetKind::ObservedRemove => self.last_tag,
            _ => return request(f, draw.values.int(element)),
        };
        request(f, draw.pair(input.0, input.1))
    }

    fn query(&self, element: i64, draw: &mut Draw) -> Request {
        match self.kind {
            SetKind::Growing => request("read", Value::NIL),
            SetKind::Counted => request("count", draw.values.int(element)),
            _ => request("contains", draw.values.int(element)),
        }
    }
}

impl Simulated for Set {
    fn request(&mut self, draw: &mut Draw) -> Request {
        // Whole reads grow rarer as the set grows, or the history would be quadratic.
        let choice = if self.kind == SetKind::Growing {
            usize::from(draw.rng.usize(..2 + self.marks.len() / 8) == 0)
        } else {
            draw.rng.usize(..3)
        };
        let element = if choice == 0 { draw.number() } else { draw.familiar() };
        if choice == 1 {
            self.query(element, draw)
        } else {
            self.update(if choice == 0 { "add" } else { "remove" }, element, draw)
        }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            let members: Vec<_> = self.marks.keys().map(|&(element, _)| values.int(element)).collect();
            return Some(values.list(&members));
        }
        let [element, extra] =
            values.as_pair(request.input).unwrap_or([request.input; 2]).map(|value| values.as_int(value));
        let (element, extra) = (element?, extra?);
        match request.f {
            "contains" => return Some(Value::boolean(self.copies(element) > 0)),
            "count" => return Some(values.int(self.copies(element))),
            _ => {}
        }
        let [added, removed] =
            self.marks.entry((element, if self.kind == SetKind::ObservedRemove { extra } else { 0 })).or_default();
        let present = added > removed;
        match (request.f, self.kind) {
            ("add", SetKind::LastWriter) => *added = (2 * extra + 1).max(*added),
            (_, SetKind::LastWriter) => *removed = (2 * extra).max(*removed),
            ("add", SetKind::Counted) => *added += 1,
            ("add", SetKind::Plain) => *added = *removed + 1,
            ("add", _) => *added = 1,
            _ => {
                *removed += i64::from(present);
                return Some(Value::boolean(present));
            }
        }
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let (element, last_tag) = (-draw.fresh() - 4, self.last_tag);
        let add = self.update("add", element, draw);
        self.last_tag = last_tag;
        Some([add, self.query(element, draw)])
    }
}

impl Hints for Membership {
    fn effect(&self, op: &SetOp) -> Effect<Self::State> {
        match op {
            SetOp::Add(..) => Effect::Commutes,
            SetOp::Remove(_, Some(Found::Present(false) | Found::Copies(0))) | SetOp::Query(..) | SetOp::Read(_) => {
                Effect::Reads
            }
            SetOp::Remove(..) => Effect::Other,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &SetOp) -> Role {
        match *op {
            SetOp::Add(element) if matches!(self, Membership::Plain | Membership::Growing) => {
                Role::Put(element, End::Back)
            }
            SetOp::Add(element) | SetOp::Remove(element, ..) | SetOp::Query(element, _) => Role::About(element),
            SetOp::Read(_) => Role::Lists,
        }
    }
}

impl Hints for LwwSet {
    fn effect(&self, op: &LwwSetOp) -> Effect<Self::State> {
        match op {
            LwwSetOp::Add(..) | LwwSetOp::Remove(..) => Effect::Commutes,
            LwwSetOp::Contains(..) | LwwSetOp::Read(_) => Effect::Reads,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &LwwSetOp) -> Role {
        match op {
            LwwSetOp::Add(element, _) | LwwSetOp::Remove(element, _) => Role::About(*element),
            LwwSetOp::Contains(element, _) => Role::About(*element),
            LwwSetOp::Read(_) => Role::Lists,
        }
    }
}

impl Hints for OrSet {
    fn effect(&self, op: &OrSetOp) -> Effect<Tagged> {
        match op {
            OrSetOp::Add(_) => Effect::Commutes,
            OrSetOp::Contains(..) | OrSetOp::Remove(_, Some(false)) => Effect::Reads,
            OrSetOp::Remove(..) => Effect::Other,
        }
    }

    fn shape(&self) -> Shape {
        if self.shared_tags { Shape::Opaque } else { Shape::Set }
    }

    fn role(&self, op: &OrSetOp) -> Role {
        let (OrSetOp::Add([element, _]) | OrSetOp::Remove([element, _], _) | OrSetOp::Contains(element, _)) = *op;
        Role::About(element)
    }
}

impl Hints for SmallSet {
    fn effect(&self, op: &SmallSetOp) -> Effect<u64> {
        match op {
            SmallSetOp::Add(_) => Effect::Commutes,
            SmallSetOp::Read(_) | SmallSetOp::Pop(Some(false)) => Effect::Reads,
            SmallSetOp::Pop(_) => Effect::Other,
        }
    }
}
