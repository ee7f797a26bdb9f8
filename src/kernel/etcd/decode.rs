//! Makes sense of the values that `encode` writes.

use super::INCOMPLETE;
use super::encode::{COMPACT, COMPACTED, CREATE, FUTURE_REVISION, GRANT, MARKS_CREATION, RANGE, REVOKE, TXN, WATCH};
use super::record::*;
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// No store gets near this revision, and sums of numbers below it cannot overflow.
const LARGEST_NUMBER: i64 = 1 << 60;

impl<'a> Record<'a> {
    pub fn of(history: &'a History) -> Result<Record<'a>, Malformed> {
        let decoder = Decoder(&history.values);
        let is_complete = match history.header.initial {
            None | Some(Value::NIL) => true,
            Some(initial) if history.values.as_text(initial) == Some(INCOMPLETE) => false,
            Some(_) => return Err(Malformed::new(1, format!("the initial value of etcd is null or \"{INCOMPLETE}\""))),
        };
        let mut record = Record { history, exchanges: Vec::new(), watches: Vec::new(), is_complete };
        for (id, op) in history.numbered() {
            let unfit = || Malformed::new(op.line(), "this is not a request to etcd with an answer of its kind");
            let is_watch = history.values.as_text(op.f) == Some(WATCH);
            if is_watch && op.is_ok() {
                record.watches.push(decoder.watch(id, op).ok_or_else(unfit)?);
            }
            let is_exchange = !is_watch && op.status != Status::Failed;
            record.exchanges.push(if is_exchange { Some(decoder.exchange(op).ok_or_else(unfit)?) } else { None });
        }
        Ok(record)
    }
}

/// Each method gives `None` for a value of another shape.
struct Decoder<'a>(&'a Values);

impl<'a> Decoder<'a> {
    /// The fields of a map, with nil for those that it lacks.
    fn fields<const N: usize>(&self, map: Value, names: [&str; N]) -> Option<[Value; N]> {
        let mut found = [Value::NIL; N];
        for &[name, value] in self.0.as_map(map)? {
            let name = self.0.as_text(name)?;
            found[names.iter().position(|&known| known == name)?] = value;
        }
        Some(found)
    }

    fn number(&self, value: Value) -> Option<i64> {
        if value.is_nil() { Some(0) } else { self.0.as_int(value).filter(|n| (-1..LARGEST_NUMBER).contains(n)) }
    }

    fn text(&self, value: Value) -> Option<&'a str> {
        if value.is_nil() { Some("") } else { self.0.as_text(value) }
    }

    fn list<T>(&self, value: Value, item: impl Fn(&Self, Value) -> Option<T>) -> Option<Vec<T>> {
        let items = if value.is_nil() { &[] } else { self.0.as_items(value)? };
        let mut list = Vec::with_capacity(items.len());
        for &value in items {
            list.push(item(self, value)?);
        }
        Some(list)
    }

    fn exchange(&self, op: &Op) -> Option<Exchange<'a>> {
        let request = match self.0.as_text(op.f)? {
            RANGE => self.span(op.input).map(|(span, revision)| Request::Range(span, revision))?,
            TXN => {
                let [conditions, on_success, on_failure] = self.fields(op.input, ["if", "then", "else"])?;
                Request::Txn(Txn {
                    conditions: self.list(conditions, Self::condition)?,
                    on_success: self.list(on_success, Self::action)?,
                    on_failure: self.list(on_failure, Self::action)?,
                })
            }
            GRANT => Request::Grant(self.0.as_int(op.input)?),
            REVOKE => Request::Revoke(self.0.as_int(op.input)?),
            COMPACT => Request::Compact(self.number(op.input)?),
            _ => return None,
        };
        let answer = if op.is_ok() { Some(self.answer(&request, op.output)?) } else { None };
        Some(Exchange { request, answer })
    }

    fn span(&self, value: Value) -> Option<(Span<'a>, Revision)> {
        let [key, end, limit, keys_only, revision] =
            self.fields(value, ["key", "end", "limit", "keys_only", "revision"])?;
        let (key, end, limit) = (self.text(key)?, self.text(end)?, self.number(limit)?.max(0));
        Some((Span { key, end, limit, keys_only: keys_only == Value::TRUE }, self.number(revision)?.max(0)))
    }

    fn condition(&self, value: Value) -> Option<Condition<'a>> {
        let &[name, key, number] = self.0.as_items(value)? else { return None };
        let expected = match self.0.as_text(name)? {
            "mod" => Expected::Modified(self.number(number)?),
            "version" => Expected::Version(self.number(number)?),
            _ => return None,
        };
        Some(Condition { key: self.text(key)?, expected })
    }

    fn action(&self, value: Value) -> Option<Action<'a>> {
        let (&name, arguments) = self.0.as_items(value)?.split_first()?;
        Some(match (self.0.as_text(name)?, arguments) {
            (RANGE, &[span]) => Action::Range(self.span(span).filter(|&(_, revision)| revision == 0)?.0),
            ("put", &[key, value]) => Action::Put { key: self.text(key)?, value, lease: 0 },
            ("put", &[key, value, lease]) => Action::Put { key: self.text(key)?, value, lease: self.0.as_int(lease)? },
            ("delete", &[key]) => Action::Delete(self.text(key)?),
            _ => return None,
        })
    }

    fn answer(&self, request: &Request, value: Value) -> Option<Answer<'a>> {
        match self.fields(value, ["error"]).and_then(|[error]| self.0.as_text(error)) {
            Some(COMPACTED) => return Some(Answer::Refused(Refusal::Compacted)),
            Some(FUTURE_REVISION) => return Some(Answer::Refused(Refusal::FutureRevision)),
            _ => {}
        }
        Some(match request {
            Request::Range(..) => self.page(value).map(|(revision, page)| Answer::Range(revision, page))?,
            Request::Txn(_) => {
                let [revision, failed, results] = self.fields(value, ["revision", "failed", "results"])?;
                let results = self.list(results, Self::result)?;
                Answer::Txn { revision: self.number(revision)?, succeeded: failed != Value::TRUE, results }
            }
            Request::Grant(_) | Request::Revoke(_) => Answer::Lease(self.number(self.fields(value, ["revision"])?[0])?),
            Request::Compact(_) => self.fields(value, []).map(|[]| Answer::Done)?,
        })
    }

    fn result(&self, value: Value) -> Option<ActionResult<'a>> {
        match value {
            Value::OK => Some(ActionResult::Put),
            _ if let Some(count) = self.0.as_int(value) => Some(ActionResult::Delete(count)),
            _ => self.page(value).map(|(_, page)| ActionResult::Range(page)),
        }
    }

    fn page(&self, value: Value) -> Option<(Revision, Page<'a>)> {
        let [revision, count, items] = self.fields(value, ["revision", "count", "kvs"])?;
        Some((self.number(revision)?, Page { items: self.list(items, Self::item)?, count: self.number(count)? }))
    }

    fn item(&self, value: Value) -> Option<Item<'a>> {
        let (&key, state) = self.0.as_items(value)?.split_first()?;
        self.state(self.text(key)?, state)
    }

    fn state(&self, key: &'a str, parts: &[Value]) -> Option<Item<'a>> {
        let (value, modified, version) = match *parts {
            [value, modified] => (value, modified, None),
            [value, modified, version] => (value, modified, Some(self.number(version)?)),
            _ => return None,
        };
        Some(Item { key, value, modified: self.number(modified)?, version })
    }

    fn watch(&self, id: OpId, op: &Op) -> Option<Watch<'a>> {
        let [key, prefix, start, unique, marks_creation] =
            self.fields(op.input, ["key", "prefix", "revision", "unique", MARKS_CREATION])?;
        let mut responses = self.list(op.output, Self::response)?;
        responses.retain(|response| response.last_revision().is_some());
        Some(Watch {
            op: id,
            key: self.text(key)?,
            is_prefix: prefix == Value::TRUE,
            // etcd's tests start watches up to 100 revisions before the current one, whatever that is.
            start: self.0.as_int(start).filter(|&start| start < 0).or_else(|| self.number(start))?,
            one_event_a_revision: unique == Value::TRUE,
            marks_creation: marks_creation == Value::TRUE,
            responses,
        })
    }

    fn response(&self, value: Value) -> Option<Response<'a>> {
        let mut response = Response::default();
        for &part in self.0.as_items(value)? {
            match self.0.as_items(part) {
                Some(parts) => response.events.push(self.event(parts)?),
                None => response.progress = Some(self.number(part)?),
            }
        }
        Some(response)
    }

    fn event(&self, parts: &[Value]) -> Option<Event<'a>> {
        let (&[revision, key, value], details) = parts.split_first_chunk()?;
        let (revision, key, value) = (self.number(revision)?, self.text(key)?, (!value.is_nil()).then_some(value));
        let mut event = Event { revision, key, value, is_create: false, previous: None };
        for &detail in details {
            match self.0.as_items(detail) {
                Some(state) => event.previous = Some(self.state(key, state)?),
                None if self.0.as_text(detail) == Some(CREATE) => event.is_create = true,
                None => return None,
            }
        }
        Some(event)
    }
}
