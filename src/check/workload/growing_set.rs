//! A set that only grows.

use foldhash::HashMap;

use super::Claims;
use super::set::{self, SetKind};
use super::{Fit, Survey, Workload};
use crate::check::analysis::options::Statement;
use crate::check::engine::scan::{Key, ScanJudge};
use crate::check::model::hints_of;
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::model::{self, catalogue};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Claim, DATA_INCONSISTENCY, Finding, Judgement};

pub(super) fn workload() -> Workload {
    Workload {
        specification: catalogue::g_set(),
        hints: hints_of::<model::set::Membership>(),
        aliases: &["set-full", "broadcast"],
        summary: "add v (or broadcast v), contains v, read".into(),
        recognise: recognise,
        claims,
        default_level: |_| Level::Eventual,
        assumptions: &[],
        scan: Some(ScanJudge { admits: None, judge }),
        generator: Some(set::simulation(SetKind::Growing).into()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    let broadcasts = survey.calls_only(&["read", "broadcast"]) && survey.calls_any(&["broadcast"]);
    let has_no_reads_to_go_by = survey.results().next().is_none() && survey.is_named(&["g-set", "set", "set-full"]);
    let adds = survey.calls_only(&["read", "add"]) && (survey.reads_collections() || has_no_reads_to_go_by);
    let elements = survey.results().flat_map(|read| survey.history.values.as_items(read).unwrap_or_default()).copied();
    survey.fit_if((broadcasts || adds) && survey.echoes(&[Value::ADD, Value::BROADCAST], elements))
}

/// `set-full` fails on stale elements only when it is told that the set is linearizable.
fn claims(run: &Statement) -> Claims {
    let count = |field: &str| run.result_fields.get(field).copied().flatten();
    let failed_on_stale = run.passed == Some(false) && count("stale-count") > Some(0) && count("lost-count") == Some(0);
    Claims { level: failed_on_stale.then_some(Level::Linearizable), initial: None }
}

struct Element {
    attempted: u32,
    /// The position by which it was known to be in, and the operation that showed it.
    known: (u32, Option<OpId>),
    /// The last read that was searched and had it.
    seen_by: Option<OpId>,
}

/// The set loses nothing that was acknowledged or seen, and shows nothing that nobody tried to add.
fn judge(key: &Key) -> Judgement {
    let (history, values) = (key.history, &key.history.values);
    let items = |list| values.as_items(list).unwrap_or_default();
    let mut elements = HashMap::default();
    for &element in key.initial.map_or(&[][..], items) {
        elements.insert(element, Element { attempted: 0, known: (0, None), seen_by: None });
    }
    for (id, add) in key.calling(&[Value::ADD, Value::BROADCAST]) {
        let element = elements.entry(add.input).or_insert(Element {
            attempted: add.call,
            known: (Op::NEVER, None),
            seen_by: None,
        });
        element.known = element.known.min((add.deadline(), Some(id)));
    }
    for (id, read) in key.completed(&[Value::READ]) {
        if read.output != Value::NIL && values.as_items(read.output).is_none() {
            return Judgement::Broken(Finding::malformed(history, id));
        }
        let mut invented = Vec::new();
        for item in items(read.output) {
            match elements.get_mut(item).filter(|element| element.attempted < read.ret) {
                Some(element) => element.known = element.known.min((read.ret, Some(id))),
                None => invented.push(*item),
            }
        }
        if let Some(&item) = values.sorted(&invented).first() {
            let account = format!(
                "{} has {}, which nobody had tried to add. {DATA_INCONSISTENCY}",
                history.cite(id),
                values.brief(item)
            );
            return Judgement::Broken(Finding::claimed(history, Anomaly::GarbageRead, Claim::Invented(id), &account));
        }
    }
    let finals = history.final_reads(key.ops, |op| matches!(history.op(op).f, Value::READ | Value::CONTAINS));
    let finals: Vec<_> = finals.into_iter().filter(|&read| history.op(read).f == Value::READ).collect();
    // Unless the test says which reads are final, an element is lost only if it stays missing to the very last.
    let marked = key.calling(&[Value::READ]).any(|(_, read)| read.is_final);
    let judged = if marked {
        finals.clone()
    } else {
        key.completed(&[Value::READ]).next_back().map(|(id, _)| id).into_iter().collect()
    };
    for id in judged {
        let read = history.op(id);
        items(read.output)
            .iter()
            .for_each(|&item| _ = elements.entry(item).and_modify(|element| element.seen_by = Some(id)));
        let lost = elements.iter().filter(|(_, element)| element.known.0 <= read.call && element.seen_by != Some(id));
        let count = lost.clone().count();
        if let Some((&item, element)) = lost.min_by(|a, b| a.1.known.cmp(&b.1.known).then(values.compare(*a.0, *b.0))) {
            let source = element
                .known
                .1
                .map_or("the initial value has".into(), |source| format!("was known since {}", history.cite(source)));
            let others = if count > 1 { format!(" It lacks {} more.", count - 1) } else { String::new() };
            let account =
                format!("{} is final and lacks {}, which {source}.{others}", history.cite(id), values.brief(item));
            return Judgement::Broken(Finding::claimed(
                history,
                Anomaly::LostElement,
                Claim::Lost(element.known.1.unwrap_or(id), id),
                &account,
            ));
        }
    }
    if finals.is_empty() { Judgement::no_final_read() } else { Judgement::Holds }
}
