//! The store's requests, answers and watches as the values of a history. `decode` is the way back.

use smallvec::{SmallVec, smallvec};

use super::record::*;
use crate::kernel::value::{Value, Values};

pub(super) const RANGE: &str = "range";
pub(super) const TXN: &str = "txn";
pub(super) const GRANT: &str = "lease-grant";
pub(super) const REVOKE: &str = "lease-revoke";
pub(super) const COMPACT: &str = "compact";
pub(crate) const WATCH: &str = "watch";
pub(super) const COMPACTED: &str = "compacted";
pub(super) const FUTURE_REVISION: &str = "future-revision";
pub(super) const CREATE: &str = "create";
pub(super) const MARKS_CREATION: &str = "marks_creation";

/// A function and its argument.
pub(crate) struct Encoded {
    pub f: Value,
    pub input: Value,
}

/// A map of the fields that are set. Those that are nil, false, 0 or empty are left out.
fn object(fields: &[(&str, Value)], values: &mut Values) -> Value {
    let mut pairs = Vec::with_capacity(fields.len());
    for &(name, value) in fields {
        let is_empty = values.as_text(value) == Some("") || values.as_items(value).is_some_and(<[_]>::is_empty);
        if !is_empty && !matches!(value, Value::NIL | Value::FALSE) && value.as_small() != Some(0) {
            pairs.push([values.text(name), value]);
        }
    }
    values.map(pairs)
}

fn list<T>(items: &[T], values: &mut Values, encode: impl Fn(&T, &mut Values) -> Value) -> Value {
    let items: SmallVec<[Value; 16]> = items.iter().map(|item| encode(item, values)).collect();
    values.list(&items)
}

pub(crate) fn request(request: &Request, values: &mut Values) -> Encoded {
    let (f, input) = match request {
        Request::Range(keys, revision) => (RANGE, span(keys, *revision, values)),
        Request::Txn(txn) => {
            let fields = [
                ("if", list(&txn.conditions, values, condition)),
                ("then", list(&txn.on_success, values, action)),
                ("else", list(&txn.on_failure, values, action)),
            ];
            (TXN, object(&fields, values))
        }
        Request::Grant(lease) => (GRANT, values.int(*lease)),
        Request::Revoke(lease) => (REVOKE, values.int(*lease)),
        Request::Compact(revision) => (COMPACT, values.int(*revision)),
    };
    Encoded { f: values.text(f), input }
}

fn span(span: &Span, revision: Revision, values: &mut Values) -> Value {
    let fields = [
        ("key", values.text(span.key)),
        ("end", values.text(span.end)),
        ("limit", values.int(span.limit)),
        ("keys_only", Value::boolean(span.keys_only)),
        ("revision", values.int(revision)),
    ];
    object(&fields, values)
}

fn condition(condition: &Condition, values: &mut Values) -> Value {
    let (name, number) = match condition.expected {
        Expected::Modified(revision) => ("mod", revision),
        Expected::Version(version) => ("version", version),
    };
    let parts = [values.text(name), values.text(condition.key), values.int(number)];
    values.list(&parts)
}

fn action(action: &Action, values: &mut Values) -> Value {
    let parts: &[Value] = match *action {
        Action::Range(keys) => &[values.text(RANGE), span(&keys, 0, values)],
        Action::Put { key, value, lease: 0 } => &[Value::PUT, values.text(key), value],
        Action::Put { key, value, lease } => &[Value::PUT, values.text(key), value, values.int(lease)],
        Action::Delete(key) => &[values.text("delete"), values.text(key)],
    };
    values.list(parts)
}

pub(crate) fn answer(answer: &Answer, values: &mut Values) -> Value {
    let fields: &[(&str, Value)] = match answer {
        Answer::Range(revision, found) => return page(found, *revision, values),
        Answer::Txn { revision, succeeded, results } => &[
            ("revision", values.int(*revision)),
            ("failed", Value::boolean(!succeeded)),
            ("results", list(results, values, result)),
        ],
        Answer::Lease(revision) => &[("revision", values.int(*revision))],
        Answer::Done => &[],
        Answer::Refused(Refusal::Compacted) => &[("error", values.text(COMPACTED))],
        Answer::Refused(Refusal::FutureRevision) => &[("error", values.text(FUTURE_REVISION))],
    };
    object(fields, values)
}

fn result(result: &ActionResult, values: &mut Values) -> Value {
    match result {
        ActionResult::Range(found) => page(found, 0, values),
        ActionResult::Put => Value::OK,
        ActionResult::Delete(count) => values.int(*count),
    }
}

fn page(page: &Page, revision: Revision, values: &mut Values) -> Value {
    let item = |item: &Item, values: &mut Values| {
        let parts = item_parts(item, values);
        values.list(&parts)
    };
    let fields = [
        ("revision", values.int(revision)),
        ("count", values.int(page.count)),
        ("kvs", list(&page.items, values, item)),
    ];
    object(&fields, values)
}

/// The key, the value, the revision of the last change, and the version if it is known.
fn item_parts(item: &Item, values: &mut Values) -> SmallVec<[Value; 4]> {
    let mut parts: SmallVec<_> = smallvec![values.text(item.key), item.value, values.int(item.modified)];
    parts.extend(item.version.map(|version| values.int(version)));
    parts
}

pub(crate) fn watch_request(watch: &Watch, values: &mut Values) -> Encoded {
    let fields = [
        ("key", values.text(watch.key)),
        ("prefix", Value::boolean(watch.is_prefix)),
        ("revision", values.int(watch.start)),
        ("unique", Value::boolean(watch.one_event_a_revision)),
        (MARKS_CREATION, Value::boolean(watch.marks_creation)),
    ];
    Encoded { f: values.text(WATCH), input: object(&fields, values) }
}

/// The argument that [`watch_request`] gave, with `marks_creation` set.
pub(crate) fn marking_creation(request: Value, values: &mut Values) -> Value {
    let mut fields = values.as_map(request).unwrap_or_default().to_vec();
    fields.push([values.text(MARKS_CREATION), Value::TRUE]);
    values.map(fields)
}

/// `[revision, key, value]`, followed by `"create"` or by what the key held before, where the event says so.
fn event(event: &Event, values: &mut Values) -> Value {
    let mut parts: SmallVec<[Value; 5]> =
        smallvec![values.int(event.revision), values.text(event.key), event.value.unwrap_or(Value::NIL)];
    if event.is_create {
        parts.push(values.text(CREATE));
    }
    if let Some(previous) = &event.previous {
        let previous = item_parts(previous, values);
        parts.push(values.list(&previous[1..]));
    }
    values.list(&parts)
}

/// A list in which a response is its events, and then its notice of progress if it has one.
pub(crate) fn responses(responses: &[Response], values: &mut Values) -> Value {
    let response = |response: &Response, values: &mut Values| {
        let mut parts: Vec<Value> = response.events.iter().map(|delivered| event(delivered, values)).collect();
        parts.extend(response.progress.map(|revision| values.int(revision)));
        values.list(&parts)
    };
    list(responses, values, response)
}
