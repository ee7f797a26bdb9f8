//! `view.html`: one self-contained page about one verdict.

use askama::Template;
use foldhash::HashSet;

use super::cycle::Graph;
use super::timeline;
use crate::check::explain::account::Dependency;
use crate::check::explain::cited::Column;
use crate::check::explain::keys::{is_kafka, key_name, keys_of};
use crate::check::explain::scene::{Scene, Violation};
use crate::check::explain::table::{Bar, Row, Table, actor, lines_title};
use crate::check::explain::terms::{anomaly_meaning, arrow_meaning, level_meaning, notation};
use crate::check::words::{counted, thousands};
use crate::kernel::history::{OpId, Status, Summary};
use crate::kernel::value::Value;

/// A counterexample that a budget left larger than this is better seen on the timeline.
const MOST_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "view.html")]
struct View<'a> {
    scene: &'a Scene<'a>,
    summary: Summary,
    actor: &'static str,
    /// `lines`, or `events` where the source is all one line.
    lines_title: &'static str,
    found: Option<Found<'a>>,
    timeline: String,
}

/// The part of the page that only a violation has.
struct Found<'a> {
    scene: &'a Scene<'a>,
    violation: &'a Violation<'a>,
    table: Table,
    when_and_where: Vec<Column>,
    graph: Option<Graph>,
}

impl Scene<'_> {
    /// The interactive page. It loads nothing, and holds the history's values only as text.
    ///
    /// Of a long history it holds in full only the operations around the counterexample.
    pub fn page(&self) -> String {
        self.page_around(None)
    }

    /// As [`Scene::page`], with the operations around `focus_line` too.
    pub fn page_around(&self, focus_line: Option<u32>) -> String {
        let view = View {
            scene: self,
            summary: self.history.summary(),
            actor: actor(&self.history),
            lines_title: lines_title(&self.history),
            found: self.violation.as_ref().map(|violation| Found::new(self, violation)),
            timeline: timeline::json(self, focus_line),
        };
        view.render().expect("a string takes any text")
    }
}

impl View<'_> {
    /// Tells this page from those of other runs, in a tab or a list of bookmarks.
    fn title(&self) -> String {
        let run = self.scene.whereabouts.run.title().map(|run| format!("{run}: ")).unwrap_or_default();
        match &self.found {
            Some(found) => format!("{} in {run}{}", found.violation.account.anomaly, self.scene.subject()),
            None => format!("{}: {run}{}", self.scene.verdict, self.scene.subject()),
        }
    }

    /// `line` or `event`.
    fn unit(&self) -> &'static str {
        self.lines_title.trim_end_matches('s')
    }

    fn has_counterexample(&self) -> bool {
        self.found.as_ref().is_some_and(|found| !found.table.rows.is_empty())
    }

    /// How many keys the history has. `None` if its operations name none.
    fn keys(&self) -> Option<u64> {
        let history = &*self.scene.history;
        if is_kafka(history) {
            let keys: HashSet<Value> = history.ops.iter().flat_map(|op| keys_of(history, op)).collect();
            let names: HashSet<String> = keys.into_iter().map(|key| key_name(history, key)).collect();
            return Some(names.len() as u64);
        }
        history.ops.iter().any(|op| !keys_of(history, op).is_empty()).then_some(self.summary.keys)
    }

    /// Whether nodes go by `#1`, `#2` and so on.
    fn has_numbered_nodes(&self) -> bool {
        let whereabouts = &self.scene.whereabouts;
        whereabouts.run.nodes.iter().chain(whereabouts.node_names.values()).any(|name| name.starts_with('#'))
    }

    fn has_real_time(&self) -> bool {
        let history = &self.scene.history;
        history.conventions().has_real_time && history.ops.iter().all(|op| !op.untimed)
    }
}

impl<'a> Found<'a> {
    fn new(scene: &'a Scene, violation: &'a Violation) -> Found<'a> {
        let account = &violation.account;
        // The culprit is last, or nearly.
        let listed = account.originals.len().saturating_sub(MOST_ROWS)..account.originals.len();
        let table = Table::of_counterexample(&scene.history, violation, listed);
        let graph = if account.dependencies.len() <= MOST_ROWS { Graph::of(&scene.history, violation) } else { None };
        Found { scene, violation, when_and_where: scene.when_and_where(&table.rows), table, graph }
    }

    /// The first label of each kind of arrow, such as `rw 60`, with what it means.
    fn arrow_kinds(&self) -> Vec<(&str, String)> {
        let mut kinds: Vec<&str> = Vec::new();
        let mut explained = Vec::new();
        for Dependency { label, .. } in &self.violation.account.dependencies {
            let (kind, key) = label.split_once(' ').unwrap_or((label, ""));
            if !kinds.contains(&kind) {
                kinds.push(kind);
                explained.extend(arrow_meaning(kind, key).map(|meaning| (label.as_str(), meaning)));
            }
        }
        explained
    }

    /// Says what the table cannot tell of the operations that it lists.
    fn unrecorded(&self) -> Option<&'static str> {
        let has_nodes = self.when_and_where.iter().any(|column| column.title == "node");
        match (has_nodes, self.scene.whereabouts.has_times()) {
            (true, true) => None,
            (true, false) => Some("The times of these operations were not recorded."),
            (false, true) => Some("The nodes that these operations went to were not recorded."),
            (false, false) => Some("The nodes and times of these operations were not recorded."),
        }
    }

    /// The style that places a row's bar.
    fn bar(&self, row: &Row) -> Option<String> {
        let percent = |columns: usize| columns * 1000 / self.table.columns.saturating_sub(1).max(1);
        let tenths = |n: usize| format!("{}.{}%", n / 10, n % 10);
        row.bar.map(|Bar { call, ret }| {
            format!("margin-left:{};width:{}", tenths(percent(call)), tenths(percent(ret - call)))
        })
    }

    fn class(&self, row: &Row) -> &'static str {
        match row.status {
            _ if self.violation.account.culprit == Some(row.id) => "culprit",
            Status::Ok => "ok",
            Status::Failed => "failed",
            Status::Pending => "pending",
        }
    }

    /// The number, in the whole history, of an operation of the counterexample.
    fn original(&self, id: OpId) -> OpId {
        self.violation.account.originals[id as usize]
    }

    fn locate(&self, id: OpId) -> String {
        self.scene.history.locate(self.scene.history.op(self.original(id)))
    }
}

/// JSON that can stand inside a `<script>` element: without `<`, no text can close it or open a comment.
pub(crate) fn script_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("the page's data has only strings for keys");
    if json.contains('<') { json.replace('<', "\\u003c") } else { json }
}
