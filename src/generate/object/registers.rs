//! Simulated registers, map entries, counters and locks.

use super::{Draw, PERMITS, Request, Simulated, request};
use crate::history::{Step, StepKind};
use crate::value::{Value, Values};

pub(super) fn simulated(model: &str) -> Option<Box<dyn Simulated>> {
    let cell = |reads, writes, other| Box::new(Cell { reads, writes, other, held: None });
    let best = |writes, sign, stamped| Box::new(Best { writes, sign, stamped, held: None });
    Some(match model {
        "register" => cell("read", "write", "write"),
        "cas-register" | "kv-register" => cell("read", "write", "cas"),
        "map" => cell("get", "put", "remove"),
        "max-register" => best("write", 1, false),
        "min-register" => best("write", -1, false),
        "lww-register" => best("write", 1, true),
        "lww-map" => best("put", 1, true),
        "multi-register" => Box::new(Registers([Value::NIL; 3])),
        "flag" => Box::new(Flag(false)),
        "kv" => Box::new(Text(String::new())),
        "counter" | "pn-counter" => Box::new(Counter { count: 0, subtracts: model == "pn-counter" }),
        "mutex" => Box::new(Lock { permits: Some(1), readers: 0, writers: 0 }),
        "semaphore" => Box::new(Lock { permits: Some(PERMITS), readers: 0, writers: 0 }),
        "rw-lock" => Box::new(Lock { permits: None, readers: 0, writers: 0 }),
        _ => return None,
    })
}

/// Half reads, a quarter writes, and a quarter of `other`.
struct Cell {
    reads: &'static str,
    writes: &'static str,
    other: &'static str,
    held: Option<Value>,
}

impl Simulated for Cell {
    fn request(&mut self, draw: &mut Draw) -> Request {
        match [self.reads, self.reads, self.writes, self.other][draw.rng.usize(..4)] {
            "cas" => {
                let (old, new) = (draw.familiar(), draw.number());
                request("cas", draw.pair(old, new))
            }
            f if f == self.writes => request(f, draw.value()),
            f => request(f, Value::NIL),
        }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        self.held = match request.f {
            "remove" => return Some(Value::boolean(self.held.take().is_some())),
            "cas" => Some(values.as_pair(request.input).filter(|[old, _]| Some(*old) == self.held)?[1]),
            f if f == self.writes => Some(request.input),
            _ => return Some(self.held.unwrap_or(Value::NIL)),
        };
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        Some([request(self.writes, draw.values.int(fresh)), request(self.reads, Value::NIL)])
    }
}

/// Keeps the write whose number, or timestamp, is the greatest once multiplied by `sign`.
struct Best {
    writes: &'static str,
    sign: i64,
    stamped: bool,
    held: Option<(i64, Value)>,
}

impl Best {
    fn pair(&self, draw: &mut Draw, value: i64, rank: i64) -> [Request; 2] {
        let input = if self.stamped { draw.pair(value, rank) } else { draw.values.int(rank * self.sign) };
        [request(self.writes, input), request(if self.writes == "put" { "get" } else { "read" }, Value::NIL)]
    }
}

impl Simulated for Best {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let (value, rank) = (draw.number(), draw.fresh() - draw.rng.i64(0..10));
        let [write, read] = self.pair(draw, value, rank);
        if draw.rng.bool() { write } else { read }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f != self.writes {
            return Some(self.held.map_or(Value::NIL, |held| held.1));
        }
        let [value, rank] = values.as_pair(request.input).unwrap_or([request.input; 2]);
        let rank = values.as_int(rank)? * self.sign;
        if self.held.is_none_or(|held| rank > held.0) {
            self.held = Some((rank, value));
        }
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        // No later write may repeat the number either.
        draw.drawn += 10;
        Some(self.pair(draw, fresh, fresh))
    }
}

struct Registers([Value; 3]);

pub(super) fn transaction(f: &'static str, steps: impl IntoIterator<Item = (StepKind, i64, Value)>) -> Request {
    let step = |(kind, key, value)| Step { kind, key: Value::small(key).unwrap_or(Value::NIL), value };
    Request { f, input: Value::ABSENT, steps: steps.into_iter().map(step).collect() }
}

impl Simulated for Registers {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let (count, reads) = (draw.rng.usize(1..=2), draw.rng.bool());
        let step = |_| {
            if reads {
                (StepKind::Read, draw.rng.i64(0..3), Value::NIL)
            } else {
                (StepKind::Write, draw.rng.i64(0..3), draw.value())
            }
        };
        transaction("txn", (0..count).map(step))
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        for step in &mut request.steps {
            let register = &mut self.0[step.key.as_small()? as usize];
            if step.kind == StepKind::Read { step.value = *register } else { *register = step.value }
        }
        Some(Value::ABSENT)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        Some(
            [(StepKind::Write, 0, draw.values.int(fresh)), (StepKind::Read, 0, Value::NIL)]
                .map(|step| transaction("txn", [step])),
        )
    }
}

struct Flag(bool);

impl Simulated for Flag {
    fn request(&mut self, draw: &mut Draw) -> Request {
        request(["read", "read", "set", "clear"][draw.rng.usize(..4)], Value::NIL)
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(Value::boolean(self.0));
        }
        self.0 = request.f == "set";
        Some(Value::NIL)
    }
}

struct Text(String);

impl Simulated for Text {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let f = match draw.rng.u8(..20) {
            0 => "put",
            1..10 => "append",
            _ => return request("get", Value::NIL),
        };
        let piece = format!("{};", draw.number());
        request(f, draw.values.text(&piece))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        match request.f {
            "get" => return Some(values.text(&self.0)),
            "put" => self.0.clear(),
            _ => {}
        }
        self.0.push_str(values.as_text(request.input)?);
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let piece = format!("{};", draw.fresh());
        Some([request("put", draw.values.text(&piece)), request("get", Value::NIL)])
    }
}

struct Counter {
    count: i64,
    subtracts: bool,
}

impl Simulated for Counter {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let amount = (1 + draw.number()) * if self.subtracts && draw.rng.bool() { -1 } else { 1 };
        if draw.rng.bool() { request("add", draw.values.int(amount)) } else { request("read", Value::NIL) }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(values.int(self.count));
        }
        self.count = self.count.wrapping_add(values.as_int(request.input)?);
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        // More than all pending adds can make up for.
        Some([request("add", draw.values.int(1 << 31)), request("read", Value::NIL)])
    }
}

/// A semaphore whose holders count as readers, or with no number of permits, a lock for readers and a writer.
struct Lock {
    permits: Option<i64>,
    readers: i64,
    writers: i64,
}

impl Simulated for Lock {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let functions: &[_] = match self.permits {
            Some(_) => &["acquire", "release"],
            None => &["acquire-read", "release-read", "release-read", "acquire-write", "release-write"],
        };
        request(functions[draw.rng.usize(..functions.len())], Value::NIL)
    }

    fn apply(&mut self, request: &mut Request, _: &mut Values) -> Option<Value> {
        match request.f {
            "acquire" | "acquire-read"
                if self.writers == 0 && self.permits.is_none_or(|permits| self.readers < permits) =>
            {
                self.readers += 1
            }
            "release" | "release-read" if self.readers > 0 => self.readers -= 1,
            "acquire-write" if self.readers + self.writers == 0 => self.writers = 1,
            "release-write" if self.writers == 1 => self.writers = 0,
            _ => return None,
        }
        Some(Value::NIL)
    }
}
