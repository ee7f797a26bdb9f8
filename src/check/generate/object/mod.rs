//! Generates a history by simulating clients of an object.
//!
//! On each turn a random client takes one step: it calls, or its request takes effect, or it returns. Every request
//! takes effect between its call and its return, so the history is linearizable unless a weaker level or a fault is
//! asked for.

pub(crate) mod faults;
mod replica;

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhash::HashMap;

use super::partitions::{Passage, Timeout};
use super::{Planting, Settings};
use crate::kernel::history::{History, Level, Op, Status, Step, StepKind};
use crate::kernel::model::Entry;
use crate::kernel::value::{Value, Values};

pub(crate) use faults::Fault;
pub(super) use replica::Mishap;
use replica::Replica;

/// How many values are written unless the settings or the simulation say otherwise.
const USUAL_VALUES: u32 = 5;

/// The last operations on one key.
type Ending = fn(&mut Simulator, &mut [Client], u32);

/// How to simulate one workload.
pub struct Simulation {
    /// Makes the object of one key.
    pub(crate) object: Box<dyn Fn(Level) -> Box<dyn Simulated> + Send + Sync>,
    /// Whether every written value differs, unless a number of values is asked for.
    pub(crate) distinct_values: bool,
    /// Whether keys go in tuples, as Jepsen has them. Reads must make the tuples recognisable.
    pub(crate) keys_in_tuples: bool,
    /// The initial value, for a model that needs one.
    pub(crate) initial: Option<i64>,
    pub(crate) faults: Vec<Fault>,
    /// The last operations on each key at the level `eventual`.
    pub(crate) ending: Ending,
    /// The last operations on each key at any other level, if the workload's rule needs some.
    pub(crate) closing: Option<Ending>,
}

impl Simulation {
    pub(crate) fn new<S: Simulated + 'static>(
        object: impl Fn(Level) -> S + Send + Sync + 'static,
        faults: Vec<Fault>,
    ) -> Simulation {
        Simulation {
            object: Box::new(move |level| Box::new(object(level))),
            distinct_values: false,
            keys_in_tuples: false,
            initial: None,
            faults,
            ending: faults::final_reads,
            closing: None,
        }
    }
}

/// A function with its argument, or the steps of a transaction.
#[derive(Clone)]
pub(crate) struct Request {
    pub f: &'static str,
    pub input: Value,
    pub steps: Vec<Step>,
    /// Who makes it, once it is invoked.
    pub process: u32,
}

pub(crate) fn request(f: &'static str, input: Value) -> Request {
    Request { f, input, steps: Vec::new(), process: 0 }
}

pub(crate) fn transaction(f: &'static str, steps: impl IntoIterator<Item = (StepKind, i64, Value)>) -> Request {
    let step = |(kind, key, value)| Step { kind, key: Value::small(key).unwrap_or(Value::NIL), value };
    Request { f, input: Value::ABSENT, steps: steps.into_iter().map(step).collect(), process: 0 }
}

/// The source of arguments.
pub(crate) struct Draw {
    pub rng: Rng,
    pub values: Values,
    /// How many values are written; 0 makes them all distinct.
    pub range: u32,
    pub drawn: i64,
}

impl Draw {
    /// A number that no other draw gives, greater than all so far.
    pub fn fresh(&mut self) -> i64 {
        self.drawn += 1;
        self.drawn + i64::from(self.range)
    }

    pub fn number(&mut self) -> i64 {
        if self.range == 0 { self.fresh() } else { self.rng.u32(..self.range).into() }
    }

    /// A number that has probably been drawn.
    pub fn familiar(&mut self) -> i64 {
        if self.range == 0 { self.drawn - self.rng.i64(0..4) } else { self.number() }
    }

    pub fn value(&mut self) -> Value {
        let number = self.number();
        self.values.int(number)
    }

    pub fn pair(&mut self, first: i64, second: i64) -> Value {
        let items = [self.values.int(first), self.values.int(second)];
        self.values.list(&items)
    }
}

/// An implementation of a model, written apart from the model so that each tests the other.
pub(crate) trait Simulated {
    fn request(&mut self, draw: &mut Draw) -> Request;

    /// The result, or `None` if the request fails. A transaction's reads are filled in.
    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value>;

    /// An update whose effect no other operation can undo or imitate, such as the write of a fresh value, and the read
    /// that shows it. Planted faults are built from these.
    fn landmark(&mut self, _draw: &mut Draw) -> Option<[Request; 2]> {
        None
    }
}

/// An operation between its call and its return.
struct Flight {
    id: usize,
    key: u32,
    request: Request,
    /// Set once it has taken effect or failed.
    result: Option<Option<Value>>,
    times_out: bool,
    passage: Passage,
}

/// An operation that took effect before its call, as the weaker levels allow.
struct Early {
    key: u32,
    request: Request,
    result: Option<Value>,
}

/// A request that is still on its way though its client has given up.
struct Late {
    key: u32,
    request: Request,
}

#[derive(Default)]
pub(crate) struct Client {
    process: u32,
    flight: Option<Flight>,
    early: Option<Early>,
    /// The turns that it must still wait.
    delay: u32,
}

pub(crate) struct Simulator<'a> {
    settings: &'a Settings,
    simulation: &'a Simulation,
    has_keys: bool,
    level: Level,
    pub draw: Draw,
    objects: HashMap<u32, Box<dyn Simulated>>,
    history: History,
    position: u32,
    processes: u32,
    /// How many ordinary operations have begun, and how many of those have yet to return.
    started: u32,
    active: u32,
    /// By the value of `started` at which each arrives, and then by operation.
    late: BTreeMap<(u32, usize), Late>,
    replica: Option<Replica>,
    /// While a fault is planted, the key that its script means by key 0.
    fault_key: u32,
    /// How many operations have timed out so far.
    pub pending: u32,
}

pub(super) fn generate(settings: &Settings, entry: &Entry, simulation: &Simulation, level: Level) -> History {
    // Causal memory is defined for distinct values.
    let is_distinct = simulation.distinct_values || level == Level::Causal;
    let range = settings.values.unwrap_or(if is_distinct { 0 } else { USUAL_VALUES });
    let draw = Draw { rng: Rng::with_seed(settings.seed), values: Values::default(), range, drawn: 0 };
    let mishap = settings.fault.as_deref().and_then(Mishap::named);
    let replica = |mishap| Replica::new(mishap, (simulation.object)(level), settings.operations, settings.fault_at);
    let mut run = Simulator {
        settings,
        simulation,
        has_keys: settings.keys.is_some() || entry.is_map(),
        level,
        draw,
        objects: HashMap::default(),
        history: History::default(),
        position: 0,
        processes: settings.clients,
        started: 0,
        active: 0,
        late: BTreeMap::new(),
        replica: mishap.map(replica),
        fault_key: 0,
        pending: 0,
    };
    let mut clients: Vec<_> = (0..settings.clients).map(|process| Client { process, ..Client::default() }).collect();
    for Planting { name, number, after } in settings.plantings() {
        let Some(fault) = simulation.faults.iter().find(|fault| fault.name == name) else { continue };
        run.race(&mut clients, after.saturating_sub(run.started));
        // Any later update would make up for the one that is lost.
        if level == Level::Eventual {
            run.race(&mut clients, settings.operations - run.started);
        }
        run.fault_key = number % settings.keys.unwrap_or(1);
        (fault.plant)(&mut run, &mut clients[0]);
        run.fault_key = 0;
    }
    run.race(&mut clients, settings.operations - run.started);
    if let Some(ending) = if level == Level::Eventual { Some(simulation.ending) } else { simulation.closing } {
        for key in 0..settings.keys.unwrap_or(1) {
            ending(&mut run, &mut clients, key);
        }
    }
    let Simulator { mut history, mut draw, .. } = run;
    history.header.initial = simulation.initial.map(|initial| draw.values.int(initial));
    history.values = draw.values;
    history
}

impl Simulator<'_> {
    /// Runs `operations` more, until all have returned.
    fn race(&mut self, clients: &mut [Client], operations: u32) {
        let end = self.started + operations;
        while self.started < end || self.active > 0 {
            let client = &mut clients[self.draw.rng.usize(..clients.len())];
            if client.delay > 0 {
                client.delay -= 1;
            } else if let Some(flight) = client.flight.as_mut().filter(|flight| flight.result.is_none()) {
                self.deliver(flight);
                client.delay = flight.passage.reply_delay;
                let may_run_ahead = matches!(self.level, Level::Sequential | Level::Causal) && !flight.times_out;
                if may_run_ahead && self.started < end && self.draw.rng.bool() {
                    let (key, mut request) = self.request();
                    let result = self.serve(key, &mut request);
                    client.early = Some(Early { key, request, result });
                }
            } else if let Some(flight) = client.flight.take() {
                self.complete(client, flight);
                self.active -= 1;
            } else if let Some(Early { key, request, result }) = client.early.take() {
                client.flight = Some(Flight { result: Some(result), ..self.invoke(client, key, request) });
            } else if self.started < end && self.active < self.settings.concurrency.unwrap_or(u32::MAX) {
                self.begin(client);
            }
        }
    }

    fn begin(&mut self, client: &mut Client) {
        let passage = Passage::draw(self.settings, self.started, &mut self.draw.rng);
        let (key, request) = self.request();
        let times_out = self.draw.rng.f64() < self.settings.pending || passage.timeout.is_some();
        client.flight = Some(Flight { times_out, passage, ..self.invoke(client, key, request) });
        client.delay = passage.request_delay;
        while let Some(due) = self.late.first_entry().filter(|late| late.key().0 <= self.started) {
            let mut late = due.remove();
            self.serve(late.key, &mut late.request);
        }
    }

    /// Brings a request to its object, unless it is lost or late.
    fn deliver(&mut self, flight: &mut Flight) {
        let arrives = match flight.passage.timeout {
            None => !(flight.times_out && self.draw.rng.bool()),
            Some(Timeout::ReplyLost) => true,
            Some(Timeout::RequestLost) => false,
            Some(Timeout::Late(operations)) => {
                let late = Late { key: flight.key, request: flight.request.clone() };
                self.late.insert((self.started + operations, flight.id), late);
                false
            }
        };
        flight.result = Some(if arrives { self.serve(flight.key, &mut flight.request) } else { None });
    }

    /// Applies an ordinary request, to the object or to a faulty copy of it.
    fn serve(&mut self, key: u32, request: &mut Request) -> Option<Value> {
        if key == 0
            && let Some(replica) = &mut self.replica
            && let Some(result) = replica.intercept(request, self.started, &mut self.draw)
        {
            return result;
        }
        self.apply(key, request)
    }

    pub fn mark_last_final(&mut self) {
        if let Some(op) = self.history.ops.last_mut() {
            op.is_final = true;
        }
    }

    pub fn object(&mut self, key: u32) -> (&mut dyn Simulated, &mut Draw) {
        let object = self.objects.entry(key + self.fault_key).or_insert_with(|| (self.simulation.object)(self.level));
        (&mut **object, &mut self.draw)
    }

    /// Begins an ordinary operation, and gives its key and request.
    fn request(&mut self) -> (u32, Request) {
        self.started += 1;
        self.active += 1;
        let key = self.draw.rng.u32(..self.settings.keys.unwrap_or(1));
        let (object, draw) = self.object(key);
        (key, object.request(draw))
    }

    pub fn apply(&mut self, key: u32, request: &mut Request) -> Option<Value> {
        let (object, draw) = self.object(key);
        object.apply(request, &mut draw.values)
    }

    fn uses_tuples(&self) -> bool {
        self.settings.keys.is_some() && self.simulation.keys_in_tuples
    }

    fn keyed(&mut self, key: u32, value: Value) -> Value {
        let key = self.draw.values.int((key + self.fault_key).into());
        if self.uses_tuples() { self.draw.values.list(&[key, value]) } else { value }
    }

    fn invoke(&mut self, client: &Client, key: u32, request: Request) -> Flight {
        let (process, f) = (self.draw.values.int(client.process.into()), self.draw.values.text(request.f));
        let mut op = Op::invoked(process, f, self.keyed(key, request.input), self.position, self.position + 1);
        if !self.uses_tuples() && self.has_keys {
            op.key = self.draw.values.int((key + self.fault_key).into());
        }
        self.history.push(op, request.steps.iter().copied());
        self.position += 1;
        Flight {
            id: self.history.ops.len() - 1,
            key,
            request: Request { process: client.process, ..request },
            result: None,
            times_out: false,
            passage: Passage::default(),
        }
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
    pub fn record(&mut self, client: &mut Client, key: u32, request: Request, result: Option<Value>) {
        let flight = self.invoke(client, key, request);
        self.complete(client, Flight { result: Some(result), ..flight });
    }

    /// Records an operation that overlaps no other, and times out.
    pub fn record_timeout(&mut self, client: &mut Client, key: u32, request: Request) {
        let flight = self.invoke(client, key, request);
        self.complete(client, Flight { times_out: true, ..flight });
    }

    /// Runs an operation that overlaps no other.
    pub fn perform(&mut self, client: &mut Client, key: u32, mut request: Request) -> Option<Value> {
        request.process = client.process;
        let result = self.apply(key, &mut request);
        self.record(client, key, request, result);
        result
    }
}
