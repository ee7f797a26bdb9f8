//! Simulates a transactional database and its clients.

mod database;
mod faults;

use fastrand::Rng;

use super::Settings;
use super::partitions::{Passage, Timeout};
use crate::kernel::history::{History, Level, Op, Status, Step, StepKind};
use crate::kernel::transactions::Isolation;
use crate::kernel::value::Value;
use database::{Database, Request, Running};

const DEFAULT_LIVE_KEYS: u32 = 10;
const DEFAULT_TABLE_KEYS: u32 = 1000;
const MOST_STEPS: u32 = 4;
const KEYS_IN_A_RANGE: u32 = 12;

/// The fault that acknowledges some transactions and forgets their writes. It uses the run's own keys and values, so
/// other transactions may hide it.
pub(super) const DROPPED_UPDATES: &str = "dropped-updates";
/// How many transactions in a row it strikes.
const DROPPED_TRANSACTIONS: u32 = 20;

/// The faults that make a history of lists, or else of registers, a violation at `level`.
pub(super) fn faults(lists: bool, level: Level) -> Vec<&'static str> {
    let isolation = Isolation::of(level);
    let breaks = |fault: &&faults::Fault| isolation.is_some_and(|it| fault.breaks(it, lists));
    faults::ALL.iter().filter(breaks).map(|fault| fault.name).collect()
}

pub(super) fn generate(settings: &Settings, lists: bool, level: Level) -> Result<History, String> {
    let isolation = Isolation::of(level).ok_or_else(|| format!("transactions have no level {level}"))?;
    let live_keys = settings.keys.unwrap_or(if settings.rows { DEFAULT_TABLE_KEYS } else { DEFAULT_LIVE_KEYS });
    let scripted = |name: &str| faults::ALL.iter().find(|fault| fault.name == name);
    let mut plantings = settings.plantings().filter_map(|it| Some((it.after, scripted(it.name)?))).peekable();
    let ordinary = settings.operations;
    let fault_after = (f64::from(ordinary) * settings.fault_at) as u32;
    // Some transactions must be left to see what it did.
    let first_dropped = fault_after.min(ordinary.saturating_sub(2 * DROPPED_TRANSACTIONS));
    let dropped = first_dropped..first_dropped + DROPPED_TRANSACTIONS;

    let mut run = Run {
        settings,
        rng: Rng::with_seed(settings.seed),
        database: Database::new(isolation, lists, live_keys),
        log: EventLog { history: History::default(), position: 0 },
        live_keys: (0..live_keys).map(|key| (key, 0)).collect(),
        processes: settings.clients,
        late: Vec::new(),
    };
    let mut clients: Vec<Client> =
        (0..settings.clients).map(|process| Client { process, ..Client::default() }).collect();
    let (mut started, mut in_flight) = (0, 0);
    while started < ordinary || in_flight > 0 || plantings.peek().is_some() {
        while let Some((_, fault)) =
            plantings.next_if(|&(after, _)| started >= after && (started < ordinary || in_flight == 0))
        {
            let keys = [(); 2].map(|()| run.database.add_key());
            run.processes = fault.plant(&mut run.log, lists, keys, run.processes);
        }
        let client = &mut clients[run.rng.usize(..settings.clients as usize)];
        if client.running.is_some() {
            if run.advance(client, started) {
                in_flight -= 1;
            }
        } else if started < ordinary && in_flight < settings.concurrency.unwrap_or(u32::MAX) {
            run.deliver_late(started);
            let is_dropped = settings.fault.as_deref() == Some(DROPPED_UPDATES) && dropped.contains(&started);
            run.invoke(client, started, is_dropped);
            (started, in_flight) = (started + 1, in_flight + 1);
        }
    }
    Ok(run.log.history)
}

fn number(n: u32) -> Value {
    Value::small(n.into()).expect("a history holds fewer than 2^30 of anything")
}

/// Writes down calls and returns.
struct EventLog {
    history: History,
    position: u32,
}

impl EventLog {
    /// Gives the new operation's index.
    fn call(&mut self, process: u32, requests: &[Request], lists: bool) -> usize {
        let steps: Vec<Step> = requests.iter().map(|&request| self.step(request, lists)).collect();
        self.position += 1;
        self.history
            .push(Op::invoked(number(process), Value::TXN, Value::ABSENT, self.position - 1, self.position), steps);
        self.history.ops.len() - 1
    }

    fn step(&mut self, request: Request, lists: bool) -> Step {
        let (kind, key, value) = match request {
            Request::Read(key) => (StepKind::Read, number(key), Value::NIL),
            Request::Write(key, Value::NIL) => (StepKind::Delete, number(key), Value::NIL),
            Request::Write(key, value) => (if lists { StepKind::Append } else { StepKind::Write }, number(key), value),
            Request::Insert(key, value) => (StepKind::Insert, number(key), value),
            Request::Scan(first, last) => {
                let range = [self.history.values.text("keys"), number(first), number(last)];
                (StepKind::Predicate, self.history.values.list(&range), Value::NIL)
            }
        };
        Step { kind, key, value }
    }

    /// `reads` are what its read steps saw, in order, as in [`Running::reads`].
    fn complete(&mut self, op: usize, status: Status, lists: bool, reads: &[Vec<Value>]) {
        let History { ops, steps, values, .. } = &mut self.history;
        let op = &mut ops[op];
        self.position += 1;
        (op.status, op.ret, op.ret_line) = (status, self.position - 1, self.position);
        let steps = steps[op.first_step as usize..][..op.step_count as usize].iter_mut();
        for (step, seen) in steps.filter(|step| step.kind.is_read() && status == Status::Ok).zip(reads) {
            step.value = if step.kind == StepKind::Predicate {
                let rows: Vec<Value> = seen.chunks(2).map(|row| values.list(row)).collect();
                values.list(&rows)
            } else {
                seen.last().map_or(Value::NIL, |&last| if lists { values.list(seen) } else { last })
            };
        }
    }
}

#[derive(Default)]
struct Client {
    process: u32,
    /// The latest commit that its session has seen.
    horizon: u32,
    running: Option<(usize, Running)>,
    /// What the network does to the running transaction. Its delays count down.
    passage: Passage,
}

struct Run<'a> {
    settings: &'a Settings,
    rng: Rng,
    database: Database,
    log: EventLog,
    /// Each with the number of writes to it so far.
    live_keys: Vec<(u32, u32)>,
    /// How many process numbers have been used.
    processes: u32,
    /// The requests that timed out and are still on their way, each with the number of calls by which it arrives.
    late: Vec<(u32, Running)>,
}

impl Run<'_> {
    fn invoke(&mut self, client: &mut Client, started: u32, is_dropped: bool) {
        let mut steps = Vec::new();
        for _ in 0..self.rng.u32(1..=MOST_STEPS) {
            steps.push(if self.settings.rows { self.next_statement(&steps) } else { self.next_step() });
        }
        let op = self.log.call(client.process, &steps, self.database.lists);
        let mut running = Running::new(steps);
        running.is_dropped = is_dropped;
        client.running = Some((op, running));
        client.passage = Passage::draw(self.settings, started, &mut self.rng);
    }

    /// Runs the late requests that arrive once `started` transactions have begun.
    fn deliver_late(&mut self, started: u32) {
        for (_, mut running) in self.late.extract_if(.., |(arrival, _)| *arrival <= started) {
            // Its session has ended, so the latest state is the only one that is sure to suit it.
            let mut horizon = self.database.commits();
            while running.outcome.is_none() {
                self.database.advance(&mut running, &mut horizon, &mut self.rng);
            }
        }
    }

    /// A read or a write of a live key.
    fn next_step(&mut self) -> Request {
        let slot = self.rng.usize(..self.live_keys.len());
        let (key, writes) = self.live_keys[slot];
        if self.rng.bool() {
            return Request::Read(key);
        }
        let is_spent = writes + 1 >= self.settings.writes_per_key;
        self.live_keys[slot] = if is_spent { (self.database.add_key(), 0) } else { (key, writes + 1) };
        Request::Write(key, self.value_after(writes))
    }

    /// A statement on the table, in a transaction that has the `earlier` ones. A quarter are reads and a quarter scans.
    /// The rest insert a key that has no row now, and update or delete one that has.
    fn next_statement(&mut self, earlier: &[Request]) -> Request {
        let keys = self.live_keys.len() as u32;
        let (key, writes) = self.live_keys[self.rng.usize(..self.live_keys.len())];
        let is_written = earlier.iter().any(|request| request.written().is_some_and(|(written, _)| written == key));
        if is_written || self.rng.bool() {
            let last = (key + KEYS_IN_A_RANGE).min(keys) - 1;
            return if self.rng.bool() { Request::Read(key) } else { Request::Scan(key, last) };
        }
        self.live_keys[key as usize] = (key, writes + 1);
        if !self.database.has_row(key) {
            return Request::Insert(key, self.value_after(writes));
        }
        Request::Write(key, if self.rng.bool() { self.value_after(writes) } else { Value::NIL })
    }

    /// The value to write to a key that has had this many `writes`.
    fn value_after(&self, writes: u32) -> Value {
        number(1 + self.settings.values.and_then(|values| writes.checked_rem(values)).unwrap_or(writes))
    }

    /// Takes a running transaction one step further, and tells if it has completed.
    fn advance(&mut self, client: &mut Client, started: u32) -> bool {
        let Client { running: Some((op, running)), passage, .. } = client else { return false };
        if passage.request_delay > 0 {
            passage.request_delay -= 1;
            return false;
        }
        let Some(mut status) = running.outcome else {
            match passage.timeout {
                Some(Timeout::RequestLost) => running.outcome = Some(Status::Failed),
                Some(Timeout::Late(calls)) => {
                    self.late.push((started + calls, running.clone()));
                    running.outcome = Some(Status::Pending);
                }
                Some(Timeout::ReplyLost) | None => {
                    // Half of these timeouts lose the request, and half the reply.
                    running.times_out = running.times_out.or_else(|| Some(self.rng.f64() < self.settings.pending));
                    self.database.advance(running, &mut client.horizon, &mut self.rng);
                }
            }
            return false;
        };
        if passage.reply_delay > 0 {
            passage.reply_delay -= 1;
            return false;
        }
        if running.times_out == Some(true) || passage.timeout.is_some() {
            status = Status::Pending;
            client.process = self.processes;
            self.processes += 1;
        }
        self.log.complete(*op, status, self.database.lists, &running.reads);
        client.running = None;
        true
    }
}
