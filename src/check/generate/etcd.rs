//! Clients of a simulated etcd: ranges, transactions, leases and compactions, and watches of what they change.

use fastrand::Rng;

use super::Settings;
use crate::kernel::etcd::*;
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::{Value, Values};

/// The bugs that can be planted, after those that etcd's robustness tests have found.
pub(super) const FAULTS: [&str; 14] = [
    "stale-read",
    "stale-content",
    "lost-write",
    "duplicate-revision",
    "garbage-read",
    "watch-drops-event",
    "watch-repeats-event",
    "watch-goes-back",
    "watch-early-progress",
    "watch-splits-revision",
    "watch-starts-early",
    "watch-wrong-is-create",
    "watch-wrong-prev-kv",
    "watch-drops-revoke",
];

const PREFIX: &str = "/keys/";
const AFTER_PREFIX: &str = "/keys0";
/// Planted bugs use keys of their own, so that nothing pending can explain them away.
const PLANTED: [&str; 2] = ["/keys/planted-a", "/keys/planted-b"];
const DEFAULT_KEYS: u32 = 10;
const PAGE: i64 = 10;
/// A watch ends after about this many revisions, and the next resumes it.
const WATCH_LENGTH: usize = 200;

/// A request that has been called and has not returned.
struct InFlight<'a> {
    op: usize,
    request: Request<'a>,
    answer: Option<Answer<'a>>,
}

struct Simulation<'a> {
    keys: &'a [String],
    rng: Rng,
    store: Store<'a>,
    history: History,
    position: u32,
    fresh: i64,
    /// The last lease whose grant was answered, or 0.
    lease: Lease,
    /// What the running watch has given, from its first revision.
    responses: Vec<Response<'a>>,
    watch_start: Revision,
}

pub(super) fn generate(settings: &Settings) -> History {
    let keys: Vec<String> = (0..settings.keys.unwrap_or(DEFAULT_KEYS)).map(|key| format!("{PREFIX}{key}")).collect();
    let mut simulation = Simulation {
        keys: &keys,
        rng: Rng::with_seed(settings.seed),
        store: Store::default(),
        history: History::default(),
        position: 0,
        fresh: 0,
        lease: 0,
        responses: Vec::new(),
        watch_start: FIRST_REVISION + 1,
    };
    let mut done = 0;
    for planting in settings.plantings() {
        simulation.run(planting.after - done, settings);
        simulation.plant(planting.name);
        done = planting.after;
    }
    simulation.run(settings.operations - done, settings);
    simulation.end_watch();
    simulation.history.header.keys_split = true;
    simulation.history
}

impl<'a> Simulation<'a> {
    /// Has the clients make `count` requests, and waits for them all.
    fn run(&mut self, count: u32, settings: &Settings) {
        let clients = settings.concurrency.map_or(settings.clients, |most| most.min(settings.clients));
        let mut flights: Vec<Option<InFlight>> = (0..clients).map(|_| None).collect();
        let (mut uncalled, mut open) = (count, 0);
        while uncalled > 0 || open > 0 {
            let client = self.rng.usize(..flights.len());
            flights[client] = match flights[client].take() {
                None if uncalled == 0 => None,
                None => {
                    (uncalled, open) = (uncalled - 1, open + 1);
                    let request = self.request();
                    Some(InFlight { op: self.call(client, &request), request, answer: None })
                }
                Some(InFlight { op, request, answer: None }) => {
                    let times_out = self.rng.f64() < settings.pending;
                    let answer = (!times_out || self.rng.bool()).then(|| self.serve(&request));
                    if times_out {
                        open -= 1;
                        self.complete(op, None);
                    }
                    (!times_out).then_some(InFlight { op, request, answer })
                }
                Some(InFlight { op, request, answer }) => {
                    open -= 1;
                    if let Request::Grant(lease) = request {
                        self.lease = lease;
                    }
                    self.complete(op, answer.as_ref());
                    None
                }
            };
        }
    }

    fn value(&mut self) -> Value {
        self.fresh += 1;
        self.history.values.text(&self.fresh.to_string())
    }

    fn request(&mut self) -> Request<'a> {
        let key: &'a str = &self.keys[self.rng.usize(..self.keys.len())];
        let (put, get) = (Action::Put { key, value: self.value(), lease: 0 }, Span { key, ..Span::default() });
        let unchanged =
            Condition { key, expected: Expected::Modified(self.store.get(key).map_or(0, |stored| stored.modified)) };
        let guarded = |action| Txn {
            conditions: vec![unchanged],
            on_success: vec![action],
            on_failure: vec![Action::Range(get)],
        };
        match self.rng.u32(..100) {
            0..30 => Request::Range(get, 0),
            30..45 => Request::Range(Span { key: PREFIX, end: AFTER_PREFIX, limit: PAGE, keys_only: false }, 0),
            45..65 => plain(&[put]),
            65..85 => Request::Txn(guarded(put)),
            85..90 => Request::Txn(guarded(Action::Delete(key))),
            90..93 => plain(&[Action::Delete(key)]),
            93..95 => Request::Grant(self.fresh),
            95..98 => plain(&[Action::Put { key, value: self.value(), lease: self.lease }]),
            98 if self.lease != 0 => Request::Revoke(self.lease),
            _ => Request::Compact(self.rng.i64(1..=self.store.revision())),
        }
    }

    fn serve(&mut self, request: &Request<'a>) -> Answer<'a> {
        let before = self.store.mark();
        let answer = self.store.serve(request);
        let mut events = Vec::new();
        for change in self.store.changes_since(before) {
            let Change::Key { key, before, after } = *change else { continue };
            let item = |stored: Stored| Item {
                key,
                value: stored.value,
                modified: stored.modified,
                version: Some(stored.version),
            };
            let (revision, value) = (self.store.revision(), after.map(|stored| stored.value));
            // Only the first watch asks for previous values.
            let previous = before.filter(|_| self.watch_start == FIRST_REVISION + 1).map(item);
            events.push(Event { revision, key, value, is_create: before.is_none(), previous });
        }
        if !events.is_empty() {
            self.responses.push(Response { events, progress: None });
        }
        if self.responses.len() >= WATCH_LENGTH {
            self.end_watch();
        }
        answer
    }

    fn next_position(&mut self) -> u32 {
        self.position += 1;
        self.position - 1
    }

    fn begin(&mut self, process: Value, encode::Encoded { f, input }: encode::Encoded) -> usize {
        let position = self.next_position();
        self.history.ops.push(Op::invoked(process, f, input, position, position + 1));
        self.history.ops.len() - 1
    }

    fn call(&mut self, client: usize, request: &Request) -> usize {
        let (process, values) = (self.history.values.int(client as i64), &mut self.history.values);
        let encoded = encode::request(request, values);
        self.begin(process, encoded)
    }

    fn complete(&mut self, op: usize, answer: Option<&Answer>) {
        self.end(op, |values| answer.map(|answer| encode::answer(answer, values)));
    }

    fn end(&mut self, op: usize, output: impl FnOnce(&mut Values) -> Option<Value>) {
        let (position, output) = (self.next_position(), output(&mut self.history.values));
        let op = &mut self.history.ops[op];
        (op.ret, op.ret_line) = (position, position + 1);
        if let Some(output) = output {
            (op.status, op.output) = (Status::Ok, output);
        }
    }

    /// Records the running watch, and resumes it.
    fn end_watch(&mut self) {
        let mut responses = std::mem::take(&mut self.responses);
        responses.push(Response { events: Vec::new(), progress: Some(self.store.revision()) });
        let start = std::mem::replace(&mut self.watch_start, self.store.revision() + 1);
        let watch = Watch {
            op: 0,
            key: PREFIX,
            is_prefix: true,
            start,
            one_event_a_revision: false,
            marks_creation: true,
            responses,
        };
        let (process, encoded) =
            (self.history.values.text("watcher"), encode::watch_request(&watch, &mut self.history.values));
        let op = self.begin(process, encoded);
        self.end(op, |values| Some(encode::responses(&watch.responses, values)));
    }

    /// One request, alone in time, with the answer that the client is given.
    fn exchange(&mut self, request: &Request<'a>, answer: &Answer) {
        let op = self.call(0, request);
        self.complete(op, Some(answer));
    }

    fn put(&mut self, keys: &[&'a str]) -> (Request<'a>, Answer<'a>) {
        let value = self.value();
        let request = plain(&keys.iter().map(|&key| Action::Put { key, value, lease: 0 }).collect::<Vec<_>>());
        let answer = self.serve(&request);
        (request, answer)
    }

    fn plant(&mut self, fault: &str) {
        self.end_watch();
        let get = Request::Range(Span { key: PLANTED[0], ..Span::default() }, 0);
        let (request, answer) = self.put(&PLANTED[..1]);
        self.exchange(&request, &answer);
        let Answer::Range(then, mut old) = self.store.serve(&get) else { unreachable!("a get is never refused") };
        let before = self.store.mark();
        let (request, answer) = self.put(&PLANTED);
        self.exchange(&request, &answer);
        let now = self.store.revision();
        match fault {
            "stale-read" => self.exchange(&get, &Answer::Range(then, old)),
            "stale-content" => self.exchange(&get, &Answer::Range(now, old)),
            "lost-write" => self.exchange(&get, &Answer::Range(now, Page::default())),
            "garbage-read" => {
                let (request, answer) = self.put(&PLANTED[1..]);
                self.exchange(&request, &answer);
                (old.items[0].value, old.items[0].modified) = (self.value(), now + 1);
                self.exchange(&get, &Answer::Range(now + 1, old));
            }
            // The member crashes before the write is durable, and gives its revision to the next.
            "duplicate-revision" => {
                self.store.rewind(before);
                self.responses.pop();
                let (request, answer) = self.put(&PLANTED[1..]);
                self.exchange(&request, &answer);
            }
            "watch-drops-event" => drop(self.responses.remove(0)),
            "watch-repeats-event" => self.responses.push(self.responses[1].clone()),
            "watch-goes-back" => self.responses.swap(0, 1),
            "watch-early-progress" => self.responses.insert(1, Response { events: Vec::new(), progress: Some(now) }),
            "watch-splits-revision" => {
                let events = self.responses[1].events.split_off(1);
                self.responses.push(Response { events, progress: None });
            }
            "watch-starts-early" => self.watch_start = now,
            "watch-wrong-is-create" => self.responses[1].events[0].is_create = true,
            "watch-wrong-prev-kv" => {
                self.responses[1].events[0].previous = Some(Item { value: self.value(), ..old.items[0] });
            }
            "watch-drops-revoke" => {
                let value = self.value();
                let put = Action::Put { key: PLANTED[0], value, lease: self.fresh };
                for request in [Request::Grant(self.fresh), plain(&[put]), Request::Revoke(self.fresh)] {
                    let answer = self.serve(&request);
                    self.exchange(&request, &answer);
                }
                self.responses.pop();
            }
            _ => unreachable!("the name is one of FAULTS"),
        }
    }
}

fn plain<'a>(actions: &[Action<'a>]) -> Request<'a> {
    Request::Txn(Txn { on_success: actions.to_vec(), ..Txn::default() })
}
