//! Lays out a counterexample's dependencies as boxes on a ring, joined by labelled arrows.

use std::f64::consts::{PI, TAU};

use unicode_width::UnicodeWidthStr;

use crate::check::explain::account::Dependency;
use crate::check::explain::quote::Quoter;
use crate::check::explain::scene::Violation;
use crate::check::explain::table::{actor, status_note};
use crate::check::words::{clip, wrap};
use crate::kernel::history::{History, OpId};
use crate::kernel::printable::safe;

/// Sizes in pixels, for the 13 px monospace font of the page.
const CHARACTER: f64 = 7.9;
const LINE: f64 = 18.0;
const PADDING: f64 = 12.0;
/// The least room for an arrow and its label between two boxes.
const GAP: [f64; 2] = [150.0, 120.0];
/// How far apart the middles of the arrows between two boxes are bent.
const BEND: f64 = 26.0;

const BOX_COLUMNS: usize = 40;
const BOX_LINES: usize = 8;
/// A label of this many columns fits between two boxes. The list below the graph has the whole key.
const LABEL_COLUMNS: usize = 14;
/// The room between an arrow and its label.
const LABEL_MARGIN: f64 = 7.0;
/// Further from its arrow than this, a label would be taken for another's.
const MOST_CLEARANCE: f64 = 200.0;

type Point = [f64; 2];

pub(super) struct Graph {
    pub view_box: String,
    pub width: f64,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

pub(super) struct Node {
    pub id: OpId,
    pub title: String,
    pub lines: Vec<String>,
    pub size: Point,
    centre: Point,
}

pub(super) struct Edge {
    pub path: String,
    pub label: String,
    /// The label's centre.
    pub label_at: Point,
    label_size: Point,
}

impl Graph {
    /// `None` if there is no dependency to draw.
    pub fn of(history: &History, violation: &Violation) -> Option<Graph> {
        let (dependencies, quoter) = (&violation.account.dependencies, Quoter::new(history, &violation.counterexample));
        // Taken in order of appearance, a cycle's members go round the ring.
        let mut nodes: Vec<Node> = Vec::new();
        let mut place = |id| {
            nodes.iter().position(|node| node.id == id).unwrap_or_else(|| {
                nodes.push(Node::of(history, &quoter, id, violation.account.originals[id as usize]));
                nodes.len() - 1
            })
        };
        let ends: Vec<[usize; 2]> = dependencies.iter().map(|edge| [place(edge.from), place(edge.to)]).collect();
        let largest = |axis: usize| nodes.iter().map(|node| node.size[axis]).reduce(f64::max);
        let cell = [largest(0)?, largest(1)?];
        let reach = arrange(&mut nodes, cell);
        let edge = |(index, dependency): (usize, &Dependency)| {
            let parallel = ends[..index].iter().filter(|&&earlier| earlier == ends[index]).count();
            let [from, to] = ends[index].map(|end| &nodes[end]);
            Edge::between(from, to, BEND * (parallel + 1) as f64, &dependency.label, &nodes)
        };
        let edges: Vec<Edge> = dependencies.iter().enumerate().map(edge).collect();
        let [x, y] = [0, 1].map(|axis| {
            let labels =
                edges.iter().map(|edge| edge.label_at[axis].abs() + edge.label_size[axis] / 2.0 + LABEL_MARGIN);
            labels.fold(reach[axis] + cell[axis] / 2.0 + BEND, f64::max).round()
        });
        Some(Graph { view_box: format!("-{x} -{y} {} {}", 2.0 * x, 2.0 * y), width: 2.0 * x, nodes, edges })
    }

    /// The box of an end of one of the dependencies.
    pub fn node(&self, id: OpId) -> &Node {
        self.nodes.iter().find(|node| node.id == id).expect("each end of a dependency has a box")
    }
}

/// Spreads the nodes clockwise over an ellipse about the origin, and returns how far their centres reach.
fn arrange(nodes: &mut [Node], cell: Point) -> Point {
    let count = nodes.len().max(2) as f64;
    // Neighbours lie one chord apart. With more than four boxes they can lie corner to corner, and need more room.
    let chord = 2.0 * (PI / count).sin() / if nodes.len() > 4 { 1.15 } else { 1.0 };
    let start = -PI / 2.0 - PI / count;
    for (index, node) in nodes.iter_mut().enumerate() {
        let (sin, cos) = (start + TAU * index as f64 / count).sin_cos();
        node.centre = [cos * (cell[0] + GAP[0]) / chord, sin * (cell[1] + GAP[1]) / chord];
    }
    [0, 1].map(|axis| {
        let along = || nodes.iter().map(|node| node.centre[axis]);
        let (least, most) = (along().fold(f64::MAX, f64::min), along().fold(f64::MIN, f64::max));
        nodes.iter_mut().for_each(|node| node.centre[axis] -= (least + most) / 2.0);
        (most - least) / 2.0
    })
}

impl Node {
    /// The box of the counterexample's operation `id`, which is `original` in `history`.
    fn of(history: &History, quoter: &Quoter, id: OpId, original: OpId) -> Node {
        let op = history.op(original);
        let process = clip(&history.values.brief_label(op.process), BOX_COLUMNS / 2);
        let title = format!("{}, {} {process}{}", history.locate(op), actor(history), status_note(op.status));
        let texts = if op.step_count == 0 { vec![quoter.operation(id, op)] } else { quoter.steps(id, op) };
        let mut lines: Vec<String> = texts.iter().flat_map(|text| wrap(&safe(text), BOX_COLUMNS)).collect();
        if lines.len() > BOX_LINES {
            lines.splice(BOX_LINES - 1.., ["…".to_owned()]);
        }
        let columns = lines.iter().map(|line| line.width()).fold(title.width(), usize::max);
        let size = [columns as f64 * CHARACTER, (lines.len() + 1) as f64 * LINE].map(|n| (n + 2.0 * PADDING).round());
        Node { id, title, lines, size, centre: [0.0; 2] }
    }

    pub fn corner(&self) -> Point {
        [0, 1].map(|axis| (self.centre[axis] - self.size[axis] / 2.0).round())
    }

    /// Whether the box touches a rectangle of `size` around `centre`.
    fn meets(&self, centre: Point, size: Point) -> bool {
        (0..2).all(|axis| (centre[axis] - self.centre[axis]).abs() < (size[axis] + self.size[axis]) / 2.0 + 2.0)
    }

    /// Where a ray from the centre towards `target` leaves the box, and a little further.
    fn rim(&self, target: Point) -> Point {
        let ray = [0, 1].map(|axis| target[axis] - self.centre[axis]);
        let [across, down] = [0, 1].map(|axis| (self.size[axis] / 2.0 + 4.0) / ray[axis].abs());
        [0, 1].map(|axis| self.centre[axis] + ray[axis] * across.min(down).min(1.0))
    }
}

impl Edge {
    /// Bends to the left of its direction, which is outwards on the ring and away from an arrow that comes back.
    fn between(from: &Node, to: &Node, bend: f64, label: &str, nodes: &[Node]) -> Edge {
        let [dx, dy] = [0, 1].map(|axis| to.centre[axis] - from.centre[axis]);
        let left = [dy, -dx].map(|part| part / dx.hypot(dy).max(1.0));
        let (tail, head) = (from.rim(to.centre), to.rim(from.centre));
        let control = [0, 1].map(|axis| (tail[axis] + head[axis]) / 2.0 + left[axis] * bend * 1.6);
        let (tail, head) = (from.rim(control), to.rim(control));
        let label = clip(&safe(label), LABEL_COLUMNS);
        let label_size = [label.width() as f64 * CHARACTER, LINE];
        // The label stands outside the bend, with its nearest corner clear of the arrow, and further out if a box is there.
        let mut clearance = (left[0].abs() * label_size[0] + left[1].abs() * label_size[1]) / 2.0 + LABEL_MARGIN;
        let middle = [0, 1].map(|axis| (tail[axis] + head[axis] + 2.0 * control[axis]) / 4.0);
        let beside = |distance: f64| [0, 1].map(|axis| (middle[axis] + left[axis] * distance).round());
        while clearance < MOST_CLEARANCE && nodes.iter().any(|node| node.meets(beside(clearance), label_size)) {
            clearance += LABEL_MARGIN;
        }
        let label_at = beside(clearance);
        let [tail, control, head] = [tail, control, head].map(|[x, y]| format!("{x:.0} {y:.0}"));
        Edge { path: format!("M{tail}Q{control} {head}"), label, label_at, label_size }
    }
}
