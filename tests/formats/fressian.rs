//! Writes Fressian, and the files that Jepsen makes of it.
#![allow(dead_code, reason = "two test programs share this, and each uses a part")]

#[path = "reseal.rs"]
pub mod reseal;

#[derive(Clone)]
pub enum Data {
    Nil,
    Int(i64),
    Text(String),
    Keyword(&'static str),
    List(Vec<Data>),
    Map(Vec<(&'static str, Data)>),
    Struct(&'static str, Vec<Data>),
    /// Bytes that are Fressian already.
    Raw(Vec<u8>),
}

pub use Data::{Int, Keyword, List, Map, Nil, Raw, Struct};

pub fn text(text: &str) -> Data {
    Data::Text(text.into())
}

pub fn tuple(key: i64, value: Data) -> Data {
    Struct("map-entry", vec![Int(key), value])
}

/// An event without its index.
#[derive(Clone)]
pub struct Event(pub &'static str, pub Data, pub &'static str, pub Data);

/// One completed operation of process 0.
pub fn operation(f: &'static str, input: Data, output: Data) -> [Event; 2] {
    [Event("invoke", Int(0), f, input), Event("ok", Int(0), f, output)]
}

/// Writes of 1 and 2, and a read of `seen`.
pub fn reading(seen: i64) -> Vec<Event> {
    [operation("write", Int(1), Int(1)), operation("write", Int(2), Int(2)), operation("read", Nil, Int(seen))].concat()
}

impl Event {
    pub fn op(&self, index: usize) -> Data {
        let Event(kind, process, f, value) = self.clone();
        let (index, time) = (Int(index as i64), Int(index as i64 * 1_000_003));
        Struct("jepsen.history.Op", vec![index, time, Keyword(kind), process, Keyword(f), value, Nil])
    }

    pub fn map(&self, index: usize) -> Data {
        let Event(kind, process, f, value) = self.clone();
        let time = Int(index as i64 * 1_000_003);
        Map(vec![("type", Keyword(kind)), ("f", Keyword(f)), ("value", value), ("process", process), ("time", time)])
    }
}

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    names: Vec<&'static str>,
    tags: Vec<&'static str>,
}

/// The values back to back, with one cache.
pub fn encode(values: &[Data]) -> Vec<u8> {
    let mut writer = Writer::default();
    values.iter().for_each(|value| writer.write(value));
    writer.bytes
}

impl Writer {
    fn int(&mut self, number: i64) {
        if (-1..64).contains(&number) {
            return self.bytes.push(number as u8);
        }
        for (length, zero, bits) in
            [(1, 0x50, 12), (2, 0x68, 19), (3, 0x72, 25), (4, 0x76, 33), (5, 0x7a, 41), (6, 0x7e, 49)]
        {
            if (-(1 << bits)..1 << bits).contains(&number) {
                self.bytes.push((zero + (number >> (8 * length))) as u8);
                return self.bytes.extend(&number.to_be_bytes()[8 - length..]);
            }
        }
        self.bytes.push(0xf8);
        self.bytes.extend(number.to_be_bytes());
    }

    fn counted(&mut self, short: u8, long: u8, count: usize) {
        if count < 8 {
            self.bytes.push(short + count as u8);
        } else {
            self.bytes.push(long);
            self.int(count as i64);
        }
    }

    fn write(&mut self, data: &Data) {
        match data {
            Nil => self.bytes.push(0xf7),
            Int(number) => self.int(*number),
            Raw(bytes) => self.bytes.extend(bytes),
            Data::Text(text) => {
                self.counted(0xda, 0xe3, text.len());
                self.bytes.extend(text.as_bytes());
            }
            Keyword(name) => {
                self.bytes.extend([0xca, 0xf7]);
                match self.names.iter().position(|known| known == name) {
                    Some(slot @ 0..32) => self.bytes.push(0x80 + slot as u8),
                    Some(slot) => self.write(&Raw([vec![0xcc], encode(&[Int(slot as i64)])].concat())),
                    None => {
                        self.names.push(name);
                        self.bytes.push(0xcd);
                        self.write(&text(name));
                    }
                }
            }
            List(items) => {
                self.counted(0xe4, 0xec, items.len());
                items.iter().for_each(|item| self.write(item));
            }
            Map(entries) => {
                self.bytes.push(0xc0);
                self.write(&List(entries.iter().flat_map(|(key, value)| [Keyword(key), value.clone()]).collect()));
            }
            Struct(tag, fields) => {
                match self.tags.iter().position(|known| known == tag) {
                    Some(number) => self.bytes.push(0xa0 + number as u8),
                    None => {
                        self.tags.push(tag);
                        self.bytes.push(0xef);
                        self.write(&text(tag));
                        self.int(fields.len() as i64);
                    }
                }
                fields.iter().for_each(|field| self.write(field));
            }
        }
    }
}

/// The blocks of a `test.jepsen`, as types and payloads. Each has its place, from 1, for its number, and 1 is the root.
pub struct Blocks(pub Vec<(u16, Vec<u8>)>);

pub fn block_ref(id: i64) -> Data {
    Struct("block-ref", vec![Int(id)])
}

pub fn big_vector(count: usize, chunks: &[(usize, u32)]) -> (u16, Vec<u8>) {
    let parts = chunks.iter().flat_map(|&(first, id)| [&(first as u64).to_be_bytes()[..], &id.to_be_bytes()].concat());
    (5, (count as u64).to_be_bytes().into_iter().chain(parts).collect())
}

pub fn partial_map(next: u32, entries: Vec<(&'static str, Data)>) -> (u16, Vec<u8>) {
    (3, [next.to_be_bytes().to_vec(), encode(&[Map(entries)])].concat())
}

pub fn stream(events: &[Event], first: usize) -> Vec<u8> {
    encode(&events.iter().zip(first..).map(|(event, index)| event.op(index)).collect::<Vec<_>>())
}

impl Blocks {
    /// A test whose history is block 2.
    pub fn of(mut test: Vec<(&'static str, Data)>, events: &[Event], chunk: usize) -> Blocks {
        test.push(("history", block_ref(2)));
        let chunks: Vec<_> = (0..events.len()).step_by(chunk).zip(3..).collect();
        let history = if events.is_empty() { (2, encode(&[Nil])) } else { big_vector(events.len(), &chunks) };
        let mut blocks = vec![(2, encode(&[Map(test)])), history];
        blocks.extend(events.chunks(chunk).zip(chunks).map(|(events, (first, _))| (4, stream(events, first))));
        Blocks(blocks)
    }

    pub fn file(&self) -> Vec<u8> {
        let mut file = b"JEPSEN\0\0\0\x01\0\0\0\0\0\0\0\0".to_vec();
        let append = |file: &mut Vec<u8>, kind: u16, payload: &[u8]| {
            let offset = (file.len() as u64).to_be_bytes();
            let length = (payload.len() as u64 + 28).to_be_bytes();
            file.extend([&length[..], &[0; 4], &kind.to_be_bytes(), &[0; 14], payload].concat());
            offset
        };
        let mut index = 1u32.to_be_bytes().to_vec();
        for ((kind, payload), id) in self.0.iter().zip(1u32..) {
            index.extend(id.to_be_bytes());
            index.extend(append(&mut file, *kind, payload));
        }
        let offset = append(&mut file, 1, &index);
        file[10..18].copy_from_slice(&offset);
        reseal::resealed(&file)
    }
}

/// The `test.jepsen` of a run that died with only its first `sealed` events in chunks.
pub fn dead_run(test: Vec<(&'static str, Data)>, events: &[Event], sealed: usize) -> Vec<u8> {
    [Blocks::of(test, &events[..sealed], 2).file(), vec![0; 28], stream(&events[sealed..], sealed)].concat()
}

/// A `test.fressian`.
pub fn lone_map(mut test: Vec<(&'static str, Data)>, events: &[Event]) -> Vec<u8> {
    test.insert(
        test.len() / 2,
        ("history", List(events.iter().zip(0..).map(|(event, index)| event.map(index)).collect())),
    );
    encode(&[Map(test)])
}
