//! The conventions of histories with inserts, deletes and predicate reads, and what they leave in doubt.

use foldhash::HashSet;

use crate::check::format::parse_value;
use crate::check::workload::{Alternative, Assumption, Inquiry};
use crate::kernel::history::{CutPart, History, Op, Step, StepKind};
use crate::kernel::transactions::{Condition, Predicate, Transactions, list_rows};
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

pub(super) const RANGES_INCLUDE_THEIR_END: Assumption = Assumption::new(exclusive_upper_ends);
pub(super) const LAST_STATEMENT_IS_WHOLE: Assumption = Assumption::new(cut_statement);
pub(super) const TYPES_ARE_AS_RECORDED: Assumption = Assumption::new(two_types);
pub(super) const WRITES_ARE_KNOWN: Assumption = Assumption::new(unknown_write);

/// A range that is spelled `[:keys lo hi]` says that it includes its end. That is doubted only after this many scans,
/// none of which returned it.
const SCANS_THAT_OUTWEIGH_THE_SPELLING: usize = 50;

/// Reads Elle's closed-predicate workload: `:init` gives the initial rows, and `:await-init` is no operation.
///
/// With `has_initial`, the initial rows were given some other way, and `:init` is a transaction like any other.
pub(super) fn settle_set_up(history: &mut History, has_initial: bool) {
    let [init, await_init] = ["init", "await-init"].map(|name| history.values.text(name));
    if !history.ops.iter().any(|op| op.f == init || op.f == await_init) {
        return;
    }
    let mut initial = Vec::new();
    // Each `key` of an operation names an independent system, with its own `:init`.
    let mut started = HashSet::default();
    let mut ops = std::mem::take(&mut history.ops);
    ops.retain(|op| op.f != await_init);
    for (index, op) in ops.iter().enumerate() {
        let is_first = started.insert(op.key);
        let Some(rows) = history.values.as_map(op.input).filter(|_| op.f == init) else {
            history.ops.push(*op);
            continue;
        };
        let mut rows = rows.to_vec();
        rows.sort_by(|a, b| history.values.compare(a[0], b[0]));
        let mut concurrent = ops[index + 1..].iter().take_while(|other| other.call < op.ret);
        if op.is_ok() && is_first && !has_initial && concurrent.all(|other| other.key != op.key) {
            initial.extend(rows.iter().map(|&[key, value]| [in_system(op.key, key, &mut history.values), value]));
        } else {
            let writes = rows.iter().map(|&[key, value]| Step { kind: StepKind::Write, key, value });
            history.push(Op { input: Value::ABSENT, output: Value::ABSENT, ..*op }, writes);
            history.step_lines.clear();
        }
    }
    if !initial.is_empty() {
        history.header.initial = Some(history.values.map(initial));
    }
    history.compact_steps();
}

fn in_system(system: Value, key: Value, values: &mut Values) -> Value {
    if system == Value::ABSENT { key } else { values.list(&[system, key]) }
}

/// A step of a transaction on one of several independent systems, as a step on all of them together.
pub(super) fn step_in_system(system: Value, step: Step, values: &mut Values) -> Step {
    if step.kind != StepKind::Predicate {
        return Step { key: values.list(&[system, step.key]), ..step };
    }
    let scoped = [values.text("table"), system, step.key];
    let value = with_keys(step.value, values, |key, values| values.list(&[system, key]));
    Step { key: values.list(&scoped), value, ..step }
}

/// The rows of a result with each key changed. A result that is not rows stays, for the expansion to complain of.
fn with_keys(result: Value, values: &mut Values, change: impl Fn(Value, &mut Values) -> Value) -> Value {
    let mut rows = Vec::new();
    if result.is_nil() || list_rows(result, values, &mut rows).is_none() {
        return result;
    }
    let mut pairs = Vec::with_capacity(rows.len());
    for [key, value] in rows {
        let key = change(key, values);
        pairs.push(values.list(&[key, value]));
    }
    values.list(&pairs)
}

/// A JSON object can only have strings as keys, so it gives the row 7 as `{"7": v}`. Where no step has a string as its
/// key, this makes them numbers again: in the results of scans, and in the initial rows.
pub(super) fn restore_numeric_keys(history: &mut History) {
    let values = &history.values;
    let keys_of_steps = history.steps.iter().filter(|step| step.kind != StepKind::Predicate).map(|step| step.key);
    let mut keys = keys_of_steps.chain(history.ops.iter().map(|op| op.key));
    let is_text_range = |scan: &Scan| match Predicate::parse(scan.predicate, values).map(|it| it.condition) {
        Some(Condition::Keys(range)) => values.as_text(range.low).or(values.as_text(range.high)).is_some(),
        _ => false,
    };
    if keys.any(|key| values.as_text(key).is_some()) || scans(history).any(|scan| is_text_range(&scan)) {
        return;
    }
    let as_number = |key: Value, values: &mut Values| {
        let text = values.as_text(key).unwrap_or_default();
        match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => values.int(number),
            _ => key,
        }
    };
    let restored = |map: Value, values: &mut Values| match values.as_map(map) {
        Some(rows) if rows.iter().any(|row| values.as_text(row[0]).is_some()) => {
            let mut rows = rows.to_vec();
            rows.iter_mut().for_each(|row| row[0] = as_number(row[0], values));
            values.map(rows)
        }
        _ => map,
    };
    history.header.initial = history.header.initial.map(|initial| restored(initial, &mut history.values));
    change_scans(history, |scan, values| Scan { rows: restored(scan.rows, values), ..scan });
}

/// A predicate read: a step of a transaction, or a call of an ordered map.
#[derive(Clone, Copy)]
struct Scan {
    predicate: Value,
    rows: Value,
}

fn is_scan_of_map(history: &History, op: &Op) -> bool {
    history.header.model.as_deref() == Some(Transactions::ORDERED_MAP)
        && history.values.as_text(op.f).is_some_and(|f| f.eq_ignore_ascii_case("scan"))
}

fn scans(history: &History) -> impl Iterator<Item = Scan> {
    let steps = history.steps.iter().filter(|step| step.kind == StepKind::Predicate);
    let calls = history.ops.iter().filter(|op| is_scan_of_map(history, op));
    steps
        .map(|step| Scan { predicate: step.key, rows: step.value })
        .chain(calls.map(|op| Scan { predicate: op.input, rows: op.output }))
}

fn change_scans(history: &mut History, change: impl Fn(Scan, &mut Values) -> Scan) {
    for step in history.steps.iter_mut().filter(|step| step.kind == StepKind::Predicate) {
        let scan = change(Scan { predicate: step.key, rows: step.value }, &mut history.values);
        (step.key, step.value) = (scan.predicate, scan.rows);
    }
    for index in 0..history.ops.len() {
        let op = history.ops[index];
        if is_scan_of_map(history, &op) {
            let scan = change(Scan { predicate: op.input, rows: op.output }, &mut history.values);
            history.ops[index] = Op { input: scan.predicate, output: scan.rows, ..op };
        }
    }
}

/// The ends of a plain key range that includes its upper end.
fn inclusive_range(predicate: Value, values: &Values) -> Option<[Value; 2]> {
    match Predicate::parse(predicate, values)? {
        Predicate { among: None, table: None, condition: Condition::Keys(range) } => {
            (range.includes_high && range.high != Value::NIL).then_some([range.low, range.high])
        }
        _ => None,
    }
}

/// Offers the reading that key ranges exclude their upper end, as in most stores, if no scan ever returned that key.
fn exclusive_upper_ends(inquiry: &Inquiry) -> Option<Alternative> {
    let Inquiry { history, question, .. } = *inquiry;
    let values = &history.values;
    // A row that nobody wrote is wrong wherever a range ends.
    if inquiry.has_found(Anomaly::GarbageRead) {
        return None;
    }
    let (mut ranges, mut has_bare_pair, mut rows) = (0, false, Vec::new());
    for scan in scans(history) {
        let Some([_, high]) = inclusive_range(scan.predicate, values) else { continue };
        list_rows(scan.rows, values, &mut rows)?;
        if rows.iter().any(|row| row[0] == high) {
            return None;
        }
        ranges += 1;
        has_bare_pair |= values.as_pair(scan.predicate).is_some();
    }
    if !has_bare_pair && (ranges < SCANS_THAT_OUTWEIGH_THE_SPELLING || question.workload.is_exact()) {
        return None;
    }
    let mut exclusive = history.clone();
    change_scans(&mut exclusive, |scan, values| match inclusive_range(scan.predicate, values) {
        Some([low, high]) => {
            let range = [values.text("keys-before"), low, high];
            Scan { predicate: values.list(&range), ..scan }
        }
        None => scan,
    });
    let cause = "no scan returned the upper end of its range, and the history is consistent only if ranges leave that \
                 end out; if they do, record them as [\"keys-before\", lo, hi]";
    let mut doubt = Undecided::new(Reason::AmbiguousModel, cause);
    if has_bare_pair {
        doubt.cause += ", and if they include it, as [\"keys\", lo, hi]";
    } else {
        doubt = doubt.or(Remedy::set(Setting::Model, question.workload.value.name()).when("if they include it"));
    }
    Some(Alternative::new(exclusive, doubt).indicated())
}

/// A cell `10` is a number, and a scan's JSON may give that key as `"10"`. The two are then likely to be one key.
fn two_types(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    if !history.header.from_table || scans(history).next().is_none() {
        return None;
    }
    let plain_steps = history.steps.iter().filter(|step| step.kind != StepKind::Predicate);
    let plain_calls = history.ops.iter().filter(|op| !is_scan_of_map(history, op));
    let mut rows: Vec<[Value; 2]> = plain_steps.map(|step| [step.key, step.value]).collect();
    rows.extend(plain_calls.map(|op| [op.key, op.input]));
    rows.extend(history.header.initial.and_then(|initial| history.values.as_map(initial)).unwrap_or_default());
    let mut returned = Vec::new();
    for scan in scans(history) {
        list_rows(scan.rows, &history.values, &mut returned);
        rows.extend(&returned);
    }

    let mut values = history.values.clone();
    for (column, role) in ["key", "value"].into_iter().enumerate() {
        let all: HashSet<Value> = rows.iter().map(|row| row[column]).collect();
        for cell in rows.iter().map(|row| row[column]) {
            let Some(text) = history.values.as_text(cell) else { continue };
            let Ok(twin) = parse_value(text.as_bytes(), Syntax::Json, &mut values) else { continue };
            if !twin.is_nil() && values.as_text(twin).is_none() && all.contains(&twin) {
                let cause = format!(
                    "the history fails, but it has both {} and the string {} as a {role}; if they are one, record it \
                     as the same JSON in cells and in the results of scans",
                    values.brief(twin),
                    values.brief(cell)
                );
                return Some(Alternative::undecidable(Undecided::new(Reason::AmbiguousModel, cause)));
            }
        }
    }
    None
}

/// A statement that ends the file with no line end may have lost its last characters: `12` may have been `123`.
fn cut_statement(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    let (line, values) = (history.gaps.unended_line?, &history.values);
    let index = history.step_lines.iter().rposition(|&step_line| step_line == line)?;
    let part = |step: &Step| if history.gaps.cut_part == CutPart::Key { step.key } else { step.value };
    let cut = part(&history.steps[index]);
    let start = if cut.is_nil() { String::new() } else { values.label(cut) };
    let is_longer = |value: Value| value != cut && !value.is_nil() && values.label(value).starts_with(&start);
    if !history.steps.iter().map(part).any(is_longer) {
        return None;
    }
    // The statement is dropped, and its transaction becomes pending.
    let mut without_it = history.clone();
    let op = without_it.ops.iter_mut().rfind(|op| op.step_count > 0 && op.first_step as usize <= index)?;
    *op = Op { step_count: index as u32 - op.first_step, ..op.reopened() };
    without_it.compact_steps();
    let cause = format!(
        "line {line} has no line end, so its last value may be cut short, and the history is consistent without it; \
         end the line if it is whole"
    );
    Some(Alternative::new(without_it, Undecided::new(Reason::CutFile, cause)).indicated())
}

/// A transaction whose `add` never returned was checked as if it had aborted. Had it committed, a read could have seen it.
fn unknown_write(inquiry: &Inquiry) -> Option<Alternative> {
    let line = inquiry.history.gaps.unknown_write?;
    let cause = format!(
        "the add on line {line} has no result, so what it wrote is not known, and the history fails without it; \
         run it between begin and commit, so that it cannot commit unseen"
    );
    Some(Alternative::undecidable(Undecided::new(Reason::PendingOperations, cause)))
}
