//! A container's history as nodes to be ordered.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::spans::Span;
use crate::check::engine::graph::Node;
use crate::check::engine::object::elements;
use crate::check::engine::order::IncrementalOrder;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::value::Value;

/// The node that marks the end of the history. Nodes that are ordered after it do not take effect.
pub(super) const FINISH: Node = 0;

/// That one node comes before another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Before {
    pub first: Node,
    pub second: Node,
}

impl Before {
    pub fn reversed(self) -> Before {
        Before { first: self.second, second: self.first }
    }

    pub fn holds(self, order: &IncrementalOrder<()>) -> bool {
        order.position(self.first) < order.position(self.second)
    }
}

/// What a node stands for. The numbers are those of elements, containers and pools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Finish,
    Put(u32),
    Peek(u32, End),
    Take(u32, End),
    /// A removal or peek that found this container empty.
    Empty(u32),
    /// The call of a pending removal in this pool. Each offer allows one later `Vanish` from that pool.
    Offer(u32),
    /// A pending removal of `pool` takes an element that no ok removal returned. It has no effect if it is ordered
    /// after `FINISH`, or if the element has already left by the other end.
    Vanish {
        element: u32,
        pool: u32,
    },
}

pub(super) struct Element {
    pub value: Value,
    pub container: u32,
    /// `None` if it is there from the start.
    pub put: Option<Node>,
    /// The end that it came in by.
    pub entry: End,
    /// Its removal, or else a [`Event::Vanish`] for each pool of its container.
    pub exits: SmallVec<[Node; 2]>,
    /// Its position in the container, if that does not depend on the order of the operations. In a priority queue it is
    /// the rank of its value. Otherwise only initial elements have one: their index in the initial contents.
    pub rank: Option<i64>,
}

/// The pending removals from one end of one container.
pub(super) struct Pool {
    pub container: u32,
    pub end: End,
    pub offers: Vec<Node>,
}

pub(super) struct Layout {
    pub shape: Shape,
    /// Whether the level is `linearizable`, so that the order must respect real time.
    pub is_timed: bool,
    /// By node, as are the next two.
    pub events: Vec<Event>,
    pub spans: Vec<Span>,
    pub ops: Vec<Option<OpId>>,
    pub elements: Vec<Element>,
    pub pools: Vec<Pool>,
    pub containers: usize,
    /// What holds in every legal order, beyond the spans.
    pub given: Vec<Before>,
}

/// Why there is no layout.
pub(super) enum Unfit {
    /// The operations are not those of a container that this engine knows.
    Foreign,
    /// This operation found an element that was never there, or that had left.
    Baseless(OpId),
}

impl Layout {
    /// Lays out those of `ops` that concern no element or one that is `wanted`, given its key and value. No wanted
    /// element may enter twice.
    pub fn new(
        hinted: &HintedHistory,
        level: Level,
        ops: &[OpId],
        wanted: impl Fn(Value, Value) -> bool,
    ) -> Result<Layout, Unfit> {
        let mut builder = Builder::new(hinted, level);
        let is_kept = |&op: &OpId| hinted.element(op).is_none_or(|element| wanted(hinted.history.op(op).key, element));
        let kept: Vec<OpId> = ops.iter().copied().filter(is_kept).collect();
        for &op in &kept {
            builder.open_container(hinted.history.op(op).key, &wanted);
        }
        builder.add_insertions(&kept);
        for &op in &kept {
            builder.add_observation(op)?;
        }
        builder.add_exits();
        builder.rank_by_value()?;
        Ok(builder.layout)
    }

    /// How many events of the history an operation spans, on average.
    pub fn typical_latency(&self) -> u32 {
        let (mut total, mut count) = (0, 0);
        for span in self.spans.iter().filter(|span| span.deadline != Op::NEVER) {
            total += u64::from(span.deadline - span.call);
            count += 1;
        }
        // Its own call and return count too.
        (total / count.max(1)) as u32 + 2
    }

    /// The element that a node concerns.
    pub fn element_of(&self, node: Node) -> Option<&Element> {
        match self.events[node as usize] {
            Event::Put(element) | Event::Peek(element, _) | Event::Take(element, _) | Event::Vanish { element, .. } => {
                Some(&self.elements[element as usize])
            }
            Event::Finish | Event::Empty(_) | Event::Offer(_) => None,
        }
    }
}

struct Builder<'a> {
    hinted: &'a HintedHistory<'a>,
    layout: Layout,
    containers: HashMap<Value, u32>,
    /// By key and value.
    elements: HashMap<(Value, Value), u32>,
    pools: HashMap<(u32, End), u32>,
    sessions: HashMap<Value, u32>,
}

impl<'a> Builder<'a> {
    fn new(hinted: &'a HintedHistory<'a>, level: Level) -> Builder<'a> {
        let layout = Layout {
            shape: hinted.shape,
            is_timed: level == Level::Linearizable,
            events: vec![Event::Finish],
            spans: vec![Span { call: Op::NEVER - 1, deadline: Op::NEVER, session: 0 }],
            ops: vec![None],
            elements: Vec::new(),
            pools: Vec::new(),
            containers: 0,
            given: Vec::new(),
        };
        let (containers, elements, pools, sessions) = Default::default();
        Builder { hinted, layout, containers, elements, pools, sessions }
    }

    fn add_node(&mut self, event: Event, op: Option<OpId>) -> Node {
        let mut span = Span { call: 0, deadline: Op::NEVER, session: 0 };
        if let Some(op) = op.map(|op| self.hinted.history.op(op)) {
            (span.call, span.deadline) = (op.call, op.deadline());
            if !self.layout.is_timed {
                let unused = self.sessions.len() as u32 + 1;
                span.session = *self.sessions.entry(op.process).or_insert(unused);
            }
        }
        self.layout.events.push(event);
        self.layout.spans.push(span);
        self.layout.ops.push(op);
        self.layout.events.len() as Node - 1
    }

    fn add_element(&mut self, key: Value, value: Value, entry: End) -> &mut Element {
        self.elements.insert((key, value), self.layout.elements.len() as u32);
        let container = self.containers[&key];
        self.layout.elements.push_mut(Element {
            value,
            container,
            put: None,
            entry,
            exits: SmallVec::new(),
            rank: None,
        })
    }

    fn open_container(&mut self, key: Value, wanted: impl Fn(Value, Value) -> bool) {
        if self.containers.contains_key(&key) {
            return;
        }
        self.containers.insert(key, self.layout.containers as u32);
        self.layout.containers += 1;
        for (position, value) in elements::initial(self.hinted, key).unwrap_or_default().into_iter().enumerate() {
            if wanted(key, value) {
                self.add_element(key, value, End::Back).rank = Some(position as i64);
            }
        }
    }

    /// A pending insertion whose element nobody saw may as well not have happened.
    fn add_insertions(&mut self, ops: &[OpId]) {
        let (hinted, mut seen) = (self.hinted, foldhash::HashSet::default());
        for &op in ops {
            if let Role::Take(element, _) | Role::About(element) = hinted.role(op) {
                seen.insert((hinted.history.op(op).key, element));
            }
        }
        for &id in ops {
            let op = hinted.history.op(id);
            if let Role::Put(value, entry) = hinted.role(id)
                && (op.is_ok() || seen.contains(&(op.key, value)))
            {
                let put = self.add_node(Event::Put(self.layout.elements.len() as u32), Some(id));
                self.add_element(op.key, value, entry).put = Some(put);
            }
        }
    }

    fn add_observation(&mut self, op: OpId) -> Result<(), Unfit> {
        let key = self.hinted.history.op(op).key;
        let container = self.containers[&key];
        let number = |value| self.elements.get(&(key, value)).copied().ok_or(Unfit::Baseless(op));
        match (self.hinted.role(op), elements::end(self.hinted, op)) {
            (Role::Put(..), _) => {}
            (Role::TakeNothing, _) => _ = self.add_node(Event::Empty(container), Some(op)),
            (Role::About(value), Some(end)) => _ = self.add_node(Event::Peek(number(value)?, end), Some(op)),
            (Role::Take(value, end), _) => {
                let element = number(value)?;
                let take = self.add_node(Event::Take(element, end), Some(op));
                let exits = &mut self.layout.elements[element as usize].exits;
                if !exits.is_empty() {
                    return Err(Unfit::Baseless(op));
                }
                exits.push(take);
            }
            (Role::TakeAnything, Some(end)) => {
                let pool = *self.pools.entry((container, end)).or_insert(self.layout.pools.len() as u32);
                if pool as usize == self.layout.pools.len() {
                    self.layout.pools.push(Pool { container, end, offers: Vec::new() });
                }
                let offer = self.add_node(Event::Offer(pool), Some(op));
                self.layout.pools[pool as usize].offers.push(offer);
            }
            _ => return Err(Unfit::Foreign),
        }
        Ok(())
    }

    /// Gives a way out to each element that nobody saw leave, and notes what is given.
    fn add_exits(&mut self) {
        for element in 0..self.layout.elements.len() {
            if !self.layout.elements[element].exits.is_empty() {
                continue;
            }
            for end in [End::Front, End::Back] {
                if let Some(&pool) = self.pools.get(&(self.layout.elements[element].container, end)) {
                    let exit = self.add_node(Event::Vanish { element: element as u32, pool }, None);
                    self.layout.elements[element].exits.push(exit);
                }
            }
        }
        let Layout { events, spans, elements, pools, given, is_timed, .. } = &mut self.layout;
        let mut last_of_session = vec![None; self.sessions.len() + 1];
        for (node, &event) in (0..).zip(events.iter()) {
            match event {
                Event::Put(element) | Event::Peek(element, _) => {
                    let element = &elements[element as usize];
                    given.extend(element.exits.iter().map(|&exit| Before { first: node, second: exit }));
                    if let Some(put) = element.put.filter(|&put| put != node) {
                        given.push(Before { first: put, second: node });
                    }
                }
                Event::Offer(_) => given.push(Before { first: node, second: FINISH }),
                _ => {}
            }
            let span = spans[node as usize];
            if span.deadline != Op::NEVER {
                last_of_session[span.session as usize] =
                    last_of_session[span.session as usize].max(Some((span.call, node)));
            }
        }
        given.extend(last_of_session.into_iter().flatten().map(|(_, last)| Before { first: last, second: FINISH }));
        // Symmetry breaking: under linearizability, a pending removal can do whatever one that was called later can do.
        // So they are used in the order of their calls.
        if *is_timed {
            for pair in pools.iter().flat_map(|pool| pool.offers.windows(2)) {
                given.push(Before { first: pair[0], second: pair[1] });
            }
        }
    }

    fn rank_by_value(&mut self) -> Result<(), Unfit> {
        if self.layout.shape != Shape::PriorityQueue {
            return Ok(());
        }
        let (history, elements) = (self.hinted.history, &mut self.layout.elements);
        let values = &history.values;
        let is_plain = |value| values.as_int(value).is_some() || values.as_text(value).is_some();
        // Ranking by value is right only if each element is an integer or a string, and is its own priority.
        if history.conventions().has_separate_priorities || !elements.iter().all(|element| is_plain(element.value)) {
            return Err(Unfit::Foreign);
        }
        let mut sorted: Vec<usize> = (0..elements.len()).collect();
        sorted.sort_by(|&a, &b| values.compare(elements[a].value, elements[b].value));
        for (rank, element) in sorted.into_iter().enumerate() {
            elements[element].rank = Some(rank as i64);
        }
        Ok(())
    }
}
