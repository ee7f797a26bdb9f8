//! The records of a report as Go writes them. A field that is absent or null counts as Go's zero value.

use std::borrow::Cow;

use serde::Deserialize;

use crate::kernel::etcd::{self, Action, ActionResult, Answer, Exchange, Expected, Refusal, Request};
use crate::kernel::value::{Value, Values};

/// etcd's tests keep a longer value only as its hash.
const SHORTEST_HASHED: usize = 20;

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

fn text<'t>(text: &'t Option<Text>) -> &'t str {
    text.as_ref().map_or("", |text| &text.0)
}

fn list<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

/// An operation, a watch, a heading or the traffic's description.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
pub(super) struct Record<'a> {
    pub etcd_report_file: Option<Text<'a>>,
    #[serde(rename = "expectuniquerevision", alias = "ExpectUniqueRevision")]
    pub expect_unique_revision: Option<bool>,
    pub client_id: Option<i64>,
    pub call: Option<i64>,
    #[serde(rename = "Return")]
    pub ret: Option<i64>,
    pub input: Option<Input<'a>>,
    output: Option<Output<'a>>,
    pub request: Option<WatchRequest<'a>>,
    responses: Option<Vec<WatchResponse<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
pub(super) struct Input<'a> {
    r#type: Option<Text<'a>>,
    range: Option<Range<'a>>,
    txn: Option<Txn<'a>>,
    lease_grant: Option<Numbers>,
    lease_revoke: Option<Numbers>,
    compact: Option<Numbers>,
}

#[derive(Deserialize)]
struct Numbers {
    #[serde(rename = "LeaseID")]
    lease: Option<i64>,
    #[serde(rename = "Revision")]
    revision: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct Range<'a> {
    start: Option<Text<'a>>,
    end: Option<Text<'a>>,
    limit: Option<i64>,
    keys_only: Option<bool>,
    revision: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct Txn<'a> {
    conditions: Option<Vec<Condition<'a>>>,
    operations_on_success: Option<Vec<Step<'a>>>,
    operations_on_failure: Option<Vec<Step<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct Condition<'a> {
    key: Option<Text<'a>>,
    expected_revision: Option<i64>,
    expected_version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct Step<'a> {
    r#type: Option<Text<'a>>,
    range: Option<Range<'a>>,
    put: Option<KeyValue<'a>>,
    delete: Option<KeyValue<'a>>,
}

/// The argument of a put or a delete, an item of a range, an event, or an event's previous value.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct KeyValue<'a> {
    r#type: Option<Text<'a>>,
    key: Option<Text<'a>>,
    value: Option<ValueOrHash<'a>>,
    #[serde(rename = "LeaseID")]
    lease: Option<i64>,
    mod_revision: Option<i64>,
    version: Option<i64>,
    revision: Option<i64>,
    is_create: Option<bool>,
    prev_value: Option<Box<KeyValue<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct ValueOrHash<'a> {
    value: Option<Text<'a>>,
    hash: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct Output<'a> {
    revision: Option<i64>,
    range: Option<StepResult<'a>>,
    txn: Option<TxnResult<'a>>,
    client_error: Option<Text<'a>>,
    error: Option<Text<'a>>,
    partial_response: Option<bool>,
    persisted: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct TxnResult<'a> {
    failure: Option<bool>,
    results: Option<Vec<StepResult<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct StepResult<'a> {
    #[serde(rename = "KVs")]
    items: Option<Vec<KeyValue<'a>>>,
    count: Option<i64>,
    deleted: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
pub(super) struct WatchRequest<'a> {
    key: Option<Text<'a>>,
    revision: Option<i64>,
    with_prefix: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "'de: 'a")]
struct WatchResponse<'a> {
    events: Option<Vec<KeyValue<'a>>>,
    is_progress_notify: Option<bool>,
    revision: Option<i64>,
    time: Option<i64>,
}

impl Record<'_> {
    /// The request and its answer. `None` for a defragmentation, which neither changes nor shows anything.
    pub fn exchange(&self, values: &mut Values) -> Result<Option<Exchange<'_>>, String> {
        let Some(input) = &self.input else { return Ok(None) };
        let number =
            |numbers: &Option<Numbers>| numbers.as_ref().and_then(|own| own.lease.or(own.revision)).unwrap_or(0);
        let request = match text(&input.r#type) {
            "range" => {
                Request::Range(span(&input.range), input.range.as_ref().and_then(|own| own.revision).unwrap_or(0))
            }
            "txn" => Request::Txn(input.txn.as_ref().map(|txn| txn.meaning(values)).transpose()?.unwrap_or_default()),
            "leaseGrant" => Request::Grant(number(&input.lease_grant)),
            "leaseRevoke" => Request::Revoke(number(&input.lease_revoke)),
            "compact" => Request::Compact(number(&input.compact)),
            "defragment" => return Ok(None),
            other => return Err(format!("the request has the type {other:.40?}, which this version does not know")),
        };
        let output = self.output.as_ref().ok_or("the operation has no Output")?;
        Ok(Some(Exchange { answer: output.meaning(&request, values)?, request }))
    }

    pub fn response_times(&self) -> impl Iterator<Item = i64> {
        list(&self.responses).iter().map(|response| response.time.unwrap_or(0))
    }

    /// Whether an event of this watch has the field `IsCreate`.
    pub fn has_is_create(&self) -> bool {
        list(&self.responses).iter().flat_map(|response| list(&response.events)).any(|event| event.is_create.is_some())
    }

    pub fn watch(&self, one_event_a_revision: bool, values: &mut Values) -> Result<etcd::Watch<'_>, String> {
        let request = self.request.as_ref().ok_or("the watch has no Request")?;
        let mut responses = Vec::new();
        for response in list(&self.responses) {
            let events =
                list(&response.events).iter().map(|event| event.event(values)).collect::<Result<Vec<_>, _>>()?;
            let progress = (response.is_progress_notify == Some(true)).then_some(response.revision.unwrap_or(0));
            if progress.is_some() || !events.is_empty() {
                responses.push(etcd::Response { events, progress });
            }
        }
        let (is_prefix, start) = (request.with_prefix == Some(true), request.revision.unwrap_or(0));
        let key = text(&request.key);
        Ok(etcd::Watch { op: 0, key, is_prefix, start, one_event_a_revision, marks_creation: false, responses })
    }
}

fn span<'t>(range: &'t Option<Range>) -> etcd::Span<'t> {
    range.as_ref().map_or_else(Default::default, |range| etcd::Span {
        key: text(&range.start),
        end: text(&range.end),
        limit: range.limit.unwrap_or(0),
        keys_only: range.keys_only == Some(true),
    })
}

impl Txn<'_> {
    fn meaning(&self, values: &mut Values) -> Result<etcd::Txn<'_>, String> {
        let mut txn = etcd::Txn::default();
        for condition in list(&self.conditions) {
            let expected = match condition.expected_version {
                Some(version @ 1..) => Expected::Version(version),
                _ => Expected::Modified(condition.expected_revision.unwrap_or(0)),
            };
            txn.conditions.push(etcd::Condition { key: text(&condition.key), expected });
        }
        for (steps, actions) in
            [(&self.operations_on_success, &mut txn.on_success), (&self.operations_on_failure, &mut txn.on_failure)]
        {
            for step in list(steps) {
                actions.push(match (text(&step.r#type), &step.put, &step.delete) {
                    ("range-operation", ..) => Action::Range(span(&step.range)),
                    ("put-operation", Some(put), _) => {
                        Action::Put { key: text(&put.key), value: put.value(values), lease: put.lease.unwrap_or(0) }
                    }
                    ("delete-operation", _, Some(delete)) => Action::Delete(text(&delete.key)),
                    (other, ..) => {
                        return Err(format!("a step of the type {other:.40?} is not known, or lacks its key"));
                    }
                });
            }
        }
        Ok(txn)
    }
}

impl KeyValue<'_> {
    fn event(&self, values: &mut Values) -> Result<etcd::Event<'_>, String> {
        let (key, revision, value) = (text(&self.key), self.revision.unwrap_or(0), self.value(values));
        let value = match text(&self.r#type) {
            "put-operation" => Some(value),
            "delete-operation" if values.as_text(value) == Some("") => None,
            "delete-operation" => return Err(format!("the delete event at revision {revision} has a value")),
            other => return Err(format!("an event has the type {other:.40?}, which this version does not know")),
        };
        let previous = self.prev_value.as_ref().map(|previous| etcd::Item { key, ..previous.item(values) });
        Ok(etcd::Event { revision, key, value, is_create: self.is_create == Some(true), previous })
    }

    fn item(&self, values: &mut Values) -> etcd::Item<'_> {
        etcd::Item {
            key: text(&self.key),
            value: self.value(values),
            modified: self.mod_revision.unwrap_or(0),
            version: self.version.filter(|&version| version != 0),
        }
    }

    /// The text, or the hash as a number. A transaction's puts are recorded whole, so long texts are hashed here.
    fn value(&self, values: &mut Values) -> Value {
        let (whole, hash) = self.value.as_ref().map_or(("", 0), |own| (text(&own.value), own.hash.unwrap_or(0)));
        match hash {
            0 if whole.len() < SHORTEST_HASHED => values.text(whole),
            0 => values.int(fnv1a(whole).into()),
            hash => values.int(hash.into()),
        }
    }
}

fn fnv1a(text: &str) -> u32 {
    const OFFSET: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    text.bytes().fold(OFFSET, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(PRIME))
}

impl Output<'_> {
    /// `None` if the outcome is not known.
    fn meaning(&self, request: &Request, values: &mut Values) -> Result<Option<Answer<'_>>, String> {
        if !text(&self.error).is_empty() || self.partial_response == Some(true) || self.persisted == Some(true) {
            return Ok(None);
        }
        match text(&self.client_error) {
            "" => {}
            error if error.contains("compacted") => return Ok(Some(Answer::Refused(Refusal::Compacted))),
            error if error.contains("future rev") => return Ok(Some(Answer::Refused(Refusal::FutureRevision))),
            other => return Err(format!("the ClientError {other:.80?} is not known")),
        }
        let revision = self.revision.unwrap_or(0);
        Ok(Some(match request {
            Request::Range(..) => {
                Answer::Range(revision, self.range.as_ref().map(|own| own.page(values)).unwrap_or_default())
            }
            Request::Txn(txn) => {
                let succeeded = self.txn.as_ref().is_none_or(|own| own.failure != Some(true));
                let recorded = self.txn.as_ref().map_or(&[][..], |own| list(&own.results));
                let mut results = Vec::new();
                for (nth, result) in recorded.iter().enumerate() {
                    results.push(match txn.branch(succeeded).get(nth) {
                        Some(Action::Range(_)) => ActionResult::Range(result.page(values)),
                        Some(Action::Delete(_)) => ActionResult::Delete(result.deleted.unwrap_or(0)),
                        Some(Action::Put { .. }) | None => ActionResult::Put,
                    });
                }
                Answer::Txn { revision, succeeded, results }
            }
            Request::Grant(_) | Request::Revoke(_) => Answer::Lease(revision),
            Request::Compact(_) => Answer::Done,
        }))
    }
}

impl StepResult<'_> {
    fn page(&self, values: &mut Values) -> etcd::Page<'_> {
        let items = list(&self.items).iter().map(|item| item.item(values));
        etcd::Page { items: items.collect(), count: self.count.unwrap_or(0) }
    }
}
