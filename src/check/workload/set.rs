//! Sets whose elements can be removed, and the simulation that every set shares.

use std::collections::BTreeMap;

use super::{Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::hints_of;
use crate::kernel::model::{self, catalogue};
use crate::kernel::value::{Value, Values};

pub(super) fn plain() -> Workload {
    Workload {
        specification: catalogue::set(),
        hints: hints_of::<model::set::Membership>(),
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
        specification: catalogue::two_phase_set(),
        hints: hints_of::<model::set::Membership>(),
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
        specification: catalogue::lww_set(),
        hints: hints_of::<model::lww_set::LwwSet>(),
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
        specification: catalogue::or_set(),
        hints: hints_of::<model::set::OrSet>(),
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
        specification: catalogue::multiset(),
        hints: hints_of::<model::set::Membership>(),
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
    /// For each element and tag, a mark of its adds and one of its removals. It is present if the first is greater.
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
