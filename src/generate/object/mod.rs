//! Simulates clients that step in random order against an object.

mod collections;
mod faults;
mod registers;
mod workloads;

use fastrand::Rng;
use foldhash::HashMap;

use super::Settings;
use crate::history::{History, Level, Op, Status, Step};
use crate::value::{Value, Values};

pub(super) use faults::names as faults;

/// A function with its argument, or the steps of a transaction.
#[derive(Clone)]
struct Request {
    f: &'static str,
    input: Value,
    steps: Vec<Step>,
}

fn request(f: &'static str, input: Value) -> Request {
    Request { f, input, steps: Vec::new() }
}

/// The source of arguments.
struct Draw {
    rng: Rng,
    values: Values,
    /// How many values are written; 0 makes them all distinct.
    range: u32,
    drawn: i64,
}

impl Draw {
    /// A number that no other draw gives, greater than all so far.
    fn fresh(&mut self) -> i64 {
        self.drawn += 1;
        self.drawn + i64::from(self.range)
    }

    fn number(&mut self) -> i64 {
        if self.range == 0 { self.fresh() } else { self.rng.u32(..self.range).into() }
    }

    /// A number that has probably been drawn.
    fn familiar(&mut self) -> i64 {
        if self.range == 0 { self.drawn - self.rng.i64(0..4) } else { self.number() }
    }

    fn value(&mut self) -> Value {
        let number = self.number();
        self.values.int(number)
    }

    fn pair(&mut self, first: i64, second: i64) -> Value {
        let items = [self.values.int(first), self.values.int(second)];
        self.values.list(&items)
    }
}

/// An implementation of a model, written apart from the model so that each tests the other.
trait Simulated {
    fn request(&mut self, draw: &mut Draw) -> Request;

    /// The result, or `None` if the request fails. A transaction's reads are filled in.
    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value>;

    /// An update that no other can undo or imitate, and the read that shows it.
    fn landmark(&mut self, _draw: &mut Draw) -> Option<[Request; 2]> {
        None
    }
}

/// The permits of a generated semaphore, and the capacity of a generated bounded queue.
const PERMITS: i64 = 3;
const CAPACITY: i64 = 8;

fn simulated(model: &str) -> Option<Box<dyn Simulated>> {
    registers::simulated(model).or_else(|| collections::simulated(model)).or_else(|| workloads::simulated(model))
}

/// An operation between its call and its return.
struct Flight {
    id: usize,
    key: u32,
    request: Request,
    /// Set once it has taken effect or failed.
    result: Option<Option<Value>>,
    times_out: bool,
}

#[derive(Default)]
struct Client {
    process: u32,
    flight: Option<Flight>,
    /// An operation that took effect before its call, as the weaker levels allow.
    early: Option<(u32, Request, Option<Value>)>,
}

struct Run<'a> {
    settings: &'a Settings,
    level: Level,
    draw: Draw,
    objects: HashMap<u32, Box<dyn Simulated>>,
    history: History,
    position: u32,
    processes: u32,
    pending: u32,
}

pub(super) fn generate(settings: &Settings, level: Level) -> Result<History, String> {
    let model = settings.model.as_str();
    simulated(model).ok_or_else(|| format!("there is no generator for {model}"))?;
    let distinct_by_default = level == Level::Causal
        || matches!(model, "kv" | "g-set" | "two-phase-set" | "or-set")
        || collections::is_container(model);
    let range = settings.values.unwrap_or(if distinct_by_default { 0 } else { 5 });
    let draw = Draw { rng: Rng::with_seed(settings.seed), values: Values::default(), range, drawn: 0 };
    let mut run = Run {
        settings,
        level,
        draw,
        objects: HashMap::default(),
        history: History::default(),
        position: 0,
        processes: settings.clients,
        pending: 0,
    };
    let mut clients: Vec<_> = (0..settings.clients).map(|process| Client { process, ..Client::default() }).collect();
    let before = if settings.fault.is_some() {
        (f64::from(settings.operations) * settings.fault_at) as u32
    } else {
        settings.operations
    };
    run.race(&mut clients, before);
    let fault = settings.fault.as_deref();
    if let Some(fault) = fault.filter(|_| level != Level::Eventual) {
        faults::plant(&mut run, &mut clients[0], fault);
    }
    run.race(&mut clients, settings.operations - before);
    if level == Level::Eventual {
        faults::finish(&mut run, &mut clients, fault.is_some());
    }
    let Run { mut history, mut draw, .. } = run;
    history.header.initial = match model {
        "semaphore" => Some(draw.values.int(PERMITS)),
        "bounded-queue" => Some(draw.values.int(CAPACITY)),
        _ => None,
    };
    history.values = draw.values;
    Ok(history)
}

impl Run<'_> {
    /// Runs `operations` more, until all have returned.
    fn race(&mut self, clients: &mut [Client], operations: u32) {
        let (mut left, mut active) = (operations, 0);
        while left > 0 || active > 0 {
            let client = &mut clients[self.draw.rng.usize(..clients.len())];
            if let Some(flight) = client.flight.as_mut().filter(|flight| flight.result.is_none()) {
                let lost = flight.times_out && self.draw.rng.bool();
                flight.result = Some(if lost { None } else { self.apply(flight.key, &mut flight.request) });
                if matches!(self.level, Level::Sequential | Level::Causal)
                    && left > 0
                    && !flight.times_out
                    && self.draw.rng.bool()
                {
                    let (key, mut request) = self.request();
                    let result = self.apply(key, &mut request);
                    (client.early, left, active) = (Some((key, request, result)), left - 1, active + 1);
                }
            } else if let Some(flight) = client.flight.take() {
                self.complete(client, flight);
                active -= 1;
            } else if let Some((key, request, result)) = client.early.take() {
                client.flight = Some(Flight { result: Some(result), ..self.invoke(client, key, request) });
            } else if left > 0 && active < self.settings.concurrency.unwrap_or(u32::MAX) {
                let ((key, request), times_out) = (self.request(), self.draw.rng.f64() < self.settings.pending);
                client.flight = Some(Flight { times_out, ..self.invoke(client, key, request) });
                (left, active) = (left - 1, active + 1);
            }
        }
    }

    fn object(&mut self, key: u32) -> (&mut dyn Simulated, &mut Draw) {
        // Causal memory has no compare-and-set.
        let model = if self.level == Level::Causal { "register" } else { &self.settings.model };
        (
            &mut **self.objects.entry(key).or_insert_with(|| simulated(model).expect("the model has a generator")),
            &mut self.draw,
        )
    }

    fn request(&mut self) -> (u32, Request) {
        let key = self.draw.rng.u32(..self.settings.keys.unwrap_or(1));
        let (object, draw) = self.object(key);
        (key, object.request(draw))
    }

    fn apply(&mut self, key: u32, request: &mut Request) -> Option<Value> {
        let (object, draw) = self.object(key);
        object.apply(request, &mut draw.values)
    }

    /// Keys go in tuples, as Jepsen has them, where reads make the tuples recognisable.
    fn uses_tuples(&self) -> bool {
        self.settings.keys.is_some()
            && matches!(self.settings.model.as_str(), "register" | "cas-register" | "kv-register" | "counter")
    }

    fn keyed(&mut self, key: u32, value: Value) -> Value {
        let key = self.draw.values.int(key.into());
        if self.uses_tuples() { self.draw.values.list(&[key, value]) } else { value }
    }

    fn invoke(&mut self, client: &Client, key: u32, request: Request) -> Flight {
        let (process, f) = (self.draw.values.int(client.process.into()), self.draw.values.text(request.f));
        let mut op = Op::invoked(process, f, self.keyed(key, request.input), self.position, self.position + 1);
        let is_map = matches!(self.settings.model.as_str(), "kv" | "kv-register" | "map" | "lww-map");
        if !self.uses_tuples() && (self.settings.keys.is_some() || is_map) {
            op.key = self.draw.values.int(key.into());
        }
        self.history.push(op, request.steps.iter().copied());
        self.position += 1;
        Flight { id: self.history.ops.len() - 1, key, request, result: None, times_out: false }
    }

    fn complete(&mut self, client: &mut Client, flight: Flight) {
        let output = flight.result.flatten().filter(|_| !flight.times_out).map(|output| self.keyed(flight.key, output));
        let op = &mut self.history.ops[flight.id];
        (op.ret, op.ret_line) = (self.position, self.position + 1);
        self.position += 1;
        if let Some(output) = output {
            (op.status, op.output) = (Status::Ok, output);
            self.history.steps[op.first_step as usize..][..flight.request.steps.len()]
                .copy_from_slice(&flight.request.steps);
        } else if flight.times_out {
            // As in Jepsen, a client that timed out comes back as a new process.
            (client.process, self.processes, self.pending) = (self.processes, self.processes + 1, self.pending + 1);
        } else {
            op.status = Status::Failed;
        }
    }

    /// Records an operation that overlaps no other, with the given result.
    fn record(&mut self, client: &mut Client, key: u32, request: Request, result: Option<Value>) {
        let flight = self.invoke(client, key, request);
        self.complete(client, Flight { result: Some(result), ..flight });
    }

    /// Runs an operation that overlaps no other.
    fn perform(&mut self, client: &mut Client, key: u32, mut request: Request) -> Option<Value> {
        let result = self.apply(key, &mut request);
        self.record(client, key, request, result);
        result
    }
}
