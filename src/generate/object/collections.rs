//! Simulated containers and sets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::{CAPACITY, Draw, Request, Simulated, request};
use crate::value::{Value, Values};

/// The functions that put an element into the model's container, and those that take one out.
pub(super) fn functions(model: &str) -> Option<[&'static [&'static str]; 2]> {
    Some(match model {
        "queue" | "unordered-queue" | "bounded-queue" => [&["enqueue"], &["dequeue"]],
        "stack" => [&["push"], &["pop"]],
        "priority-queue" => [&["insert"], &["poll"]],
        "deque" => [&["push-back", "push-front"], &["pop-front", "pop-back"]],
        _ => return None,
    })
}

pub(super) fn is_container(model: &str) -> bool {
    functions(model).is_some()
}

pub(super) fn simulated(model: &str) -> Option<Box<dyn Simulated>> {
    if let Some([puts, takes]) = functions(model) {
        let (bounded, unordered) = (model == "bounded-queue", model == "unordered-queue");
        return Some(Box::new(Container {
            puts,
            takes,
            bounded,
            unordered,
            row: VecDeque::new(),
            heap: BinaryHeap::new(),
        }));
    }
    let model =
        ["set", "g-set", "two-phase-set", "lww-set", "or-set", "multiset"].into_iter().find(|name| *name == model)?;
    Some(Box::new(Set { model, marks: BTreeMap::new(), last_tag: (0, 0) }))
}

struct Container {
    puts: &'static [&'static str],
    takes: &'static [&'static str],
    bounded: bool,
    unordered: bool,
    row: VecDeque<Value>,
    heap: BinaryHeap<Reverse<i64>>,
}

impl Simulated for Container {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            return request(self.takes[draw.rng.usize(..self.takes.len())], Value::NIL);
        }
        let mut number = draw.number();
        if self.puts == ["insert"] && draw.range == 0 {
            // Multiplying by an odd number shuffles the priorities and keeps them distinct.
            number = (number * 0x1234_5679) % (1 << 29) + (1 << 29);
        }
        request(self.puts[draw.rng.usize(..self.puts.len())], draw.values.int(number))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let taken = match request.f {
            "enqueue" if self.bounded && self.row.len() as i64 >= CAPACITY => return Some(Value::FALSE),
            "dequeue" if self.unordered => self.row.swap_remove_front(self.row.len() / 2),
            "dequeue" | "pop-front" => self.row.pop_front(),
            "pop" | "pop-back" => self.row.pop_back(),
            "poll" => self.heap.pop().map(|least| values.int(least.0)),
            put => {
                match put {
                    "insert" => self.heap.push(Reverse(values.as_int(request.input)?)),
                    "push-front" => self.row.push_front(request.input),
                    _ => self.row.push_back(request.input),
                }
                Some(request.input)
            }
        };
        Some(taken.unwrap_or(Value::NIL))
    }
}

struct Set {
    model: &'static str,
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
        let input = match self.model {
            "lww-set" => (element, draw.fresh() + draw.rng.i64(0..10)),
            "or-set" if f == "add" => {
                self.last_tag = (element, draw.fresh());
                self.last_tag
            }
            "or-set" => self.last_tag,
            _ => return request(f, draw.values.int(element)),
        };
        request(f, draw.pair(input.0, input.1))
    }

    fn query(&self, element: i64, draw: &mut Draw) -> Request {
        match self.model {
            "g-set" => request("read", Value::NIL),
            "multiset" => request("count", draw.values.int(element)),
            _ => request("contains", draw.values.int(element)),
        }
    }
}

impl Simulated for Set {
    fn request(&mut self, draw: &mut Draw) -> Request {
        // Whole reads grow rarer as the set grows, or the history would be quadratic.
        let choice = if self.model == "g-set" {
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
        let [added, removed] = self.marks.entry((element, if self.model == "or-set" { extra } else { 0 })).or_default();
        let present = added > removed;
        match (request.f, self.model) {
            ("add", "lww-set") => *added = (2 * extra + 1).max(*added),
            (_, "lww-set") => *removed = (2 * extra).max(*removed),
            ("add", "multiset") => *added += 1,
            ("add", "set") => *added = *removed + 1,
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
