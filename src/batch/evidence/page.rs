//! `view.html`: one self-contained page about one verdict.

use askama::Template;

use super::cycle::Graph;
use super::timeline::Timeline;
use crate::check::explain::scene::{Scene, Violation};
use crate::check::explain::table::{Bar, Row, Table, actor};
use crate::check::words::{counted, thousands};
use crate::kernel::history::{Dialect, Status, Summary};

/// A counterexample that a budget left larger than this is better seen on the timeline.
const MOST_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "view.html")]
struct View<'a> {
    scene: &'a Scene<'a>,
    summary: Summary,
    actor: &'static str,
    found: Option<Found<'a>>,
    timeline: String,
}

/// The part of the page that only a violation has.
struct Found<'a> {
    violation: &'a Violation<'a>,
    table: Table,
    graph: Option<Graph>,
}

impl Scene<'_> {
    /// The interactive page. It loads nothing, and holds the history's values only as text.
    pub fn page(&self) -> String {
        let found = self.violation.as_ref().map(|violation| {
            let Violation { account, counterexample } = violation;
            let table = Table::of_counterexample(&self.history, violation, 0..counterexample.ops.len().min(MOST_ROWS));
            let drawable = account.dependencies.len() <= MOST_ROWS;
            Found {
                violation,
                table,
                graph: drawable.then(|| Graph::of(counterexample, &account.dependencies)).flatten(),
            }
        });
        let timeline = script_json(&Timeline::of(self));
        let mut page = String::with_capacity(timeline.len() + 2 * View::SIZE_HINT);
        let view = View { scene: self, summary: self.history.summary(), actor: actor(&self.history), found, timeline };
        view.render_into(&mut page).expect("a string takes any text");
        page
    }
}

impl View<'_> {
    fn has_real_time(&self) -> bool {
        let history = &self.scene.history;
        history.header.dialect != Dialect::Plume && history.ops.iter().all(|op| !op.untimed)
    }
}

impl Found<'_> {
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
    fn original(&self, id: u32) -> u32 {
        self.violation.account.originals[id as usize]
    }

    fn line(&self, id: u32) -> u32 {
        self.violation.counterexample.op(id).line()
    }
}

/// JSON that can stand inside a `<script>` element: without `<`, no text can close it or open a comment.
pub(crate) fn script_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("the page's data has only strings for keys");
    if json.contains('<') { json.replace('<', "\\u003c") } else { json }
}
