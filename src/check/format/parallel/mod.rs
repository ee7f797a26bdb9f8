//! Reads a large file of Jepsen's maps on several cores.
//!
//! The text is cut into blocks, each after a `}` that ends a line. Helper threads scan blocks ahead, and this thread
//! adds them to the history in order.
//!
//! A cut is only a guess at the end of an event: the `}` could be inside a string. From the first block that does not
//! end where an event does, the rest of the file is read on one thread. So the history, and any error, are exactly
//! those that one thread would give.

mod block;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;

use crate::check::faults;
use crate::kernel::events::maps::MapReader;
use crate::kernel::history::History;
use crate::kernel::text::ReadError;
use crate::kernel::text::window::Window;
use block::{Block, Surroundings};

/// Small enough that a block's text and events stay in a core's cache.
const BLOCK_BYTES: usize = 256 << 10;
/// A helper has one block in hand and one waiting.
const JOBS_PER_HELPER: usize = 2;
/// The blocks that are cut ahead for each helper. They give it time to finish one before that is needed.
const BLOCKS_PER_HELPER: usize = 6;
/// Pairing calls with returns and interning values are a third of the work, and run on one thread. More helpers than
/// this would only wait for it.
const MOST_HELPERS: usize = 4;
/// The average length of a line, in bytes, from which a helper pays off on two cores. Jepsen's event for a register has
/// about 90.
const LONG_EVENT: usize = 110;
/// A file that ends within this many lines is not worth starting other threads for.
const LINES_READ_ALONE: u32 = 30_000;

/// `threads` is asked only if the file is large.
pub(super) fn read<const JSON: bool>(window: &mut Window, threads: &dyn Fn() -> usize) -> Result<History, ReadError> {
    let mut reader = MapReader::new(faults::pairing());
    while window.line < LINES_READ_ALONE && !window.finished() {
        reader.advance::<JSON>(window)?;
        window.extend(reader.bytes())?;
    }
    if let Some(surroundings) = reader.surroundings()
        && !window.finished()
        && threads() >= least_threads(window.bytes())
    {
        let (jobs, inbox) = mpsc::channel();
        let (inbox, busy) = (Mutex::new(inbox), AtomicUsize::new(0));
        thread::scope(|scope| {
            let start = || thread::Builder::new().spawn_scoped(scope, || help::<JSON>(&inbox, &busy, surroundings));
            let count = (0..MOST_HELPERS.min(threads() - 1)).filter_map(|_| start().ok()).count();
            read_blocks::<JSON>(&mut reader, window, Helpers { jobs, busy: &busy, count })
        })?;
    }
    reader.finish::<JSON>(window)
}

/// How many threads must be available for helpers to pay off, judging by a `sample` of the file.
///
/// One thread is already busy reading and hashing the file. With only two, a helper gains something only if events are
/// long, because short ones are mostly pairing, which cannot be shared.
fn least_threads(sample: &[u8]) -> usize {
    let lines = memchr::memchr_iter(b'\n', sample).count();
    if sample.len() > LONG_EVENT * lines { 2 } else { 3 }
}

/// A block to scan, and where to hand it back.
type Job = (Box<Block>, SyncSender<Box<Block>>);

/// Scans blocks until [`Helpers`] is dropped.
fn help<const JSON: bool>(inbox: &Mutex<Receiver<Job>>, busy: &AtomicUsize, surroundings: Surroundings) {
    let next_job = || inbox.lock().ok()?.recv().ok();
    while let Some((mut block, done)) = next_job() {
        block.scan::<JSON>(surroundings);
        busy.fetch_sub(1, Relaxed);
        done.send(block).ok();
    }
}

struct Helpers<'a> {
    jobs: Sender<Job>,
    /// How many jobs are not done.
    busy: &'a AtomicUsize,
    count: usize,
}

/// A block that has been cut but not yet added to the history.
enum Waiting {
    Here(Box<Block>),
    WithHelper(Receiver<Box<Block>>),
}

impl Helpers<'_> {
    /// Has `block` scanned if a helper has time for it.
    fn offer(&self, block: Box<Block>) -> Waiting {
        if self.busy.load(Relaxed) >= JOBS_PER_HELPER * self.count {
            return Waiting::Here(block);
        }
        self.busy.fetch_add(1, Relaxed);
        let (done, result) = mpsc::sync_channel(1);
        self.jobs.send((block, done)).expect("the inbox outlives the helpers");
        Waiting::WithHelper(result)
    }
}

impl Waiting {
    fn block(self) -> Box<Block> {
        match self {
            Waiting::Here(block) => block,
            Waiting::WithHelper(result) => result.recv().expect("scanning does not panic"),
        }
    }
}

/// Reads as far as whole blocks go, and leaves the rest in the window.
fn read_blocks<const JSON: bool>(
    reader: &mut MapReader,
    window: &mut Window,
    helpers: Helpers,
) -> Result<(), ReadError> {
    let (surroundings, mut waiting, mut spare) = (reader.surroundings(), VecDeque::new(), None);
    loop {
        while waiting.len() < BLOCKS_PER_HELPER * helpers.count {
            let mut block: Box<Block> = spare.take().unwrap_or_default();
            if !cut(window, &mut block, reader.bytes())? {
                break;
            }
            waiting.push_back(helpers.offer(block));
        }
        let Some(mut block) = waiting.pop_front().map(Waiting::block) else { return Ok(()) };
        let rest = reader.add_block::<JSON>(&mut block)?;
        if rest.is_some() || reader.surroundings() != surroundings {
            for later in waiting.into_iter().rev().map(Waiting::block) {
                window.unconsume(&later.text, later.first_line);
            }
            if let Some((at, line)) = rest {
                window.unconsume(&block.text[at..], line);
            }
            return Ok(());
        }
        spare = Some(block);
    }
}

/// Fills `block` from the window. Returns false if the file is nearly over, or no line ends an event.
fn cut(window: &mut Window, block: &mut Block, held: usize) -> Result<bool, ReadError> {
    while window.bytes().len() < BLOCK_BYTES && !window.finished() {
        window.extend(held)?;
    }
    let end = if window.finished() { None } else { last_event_end(window.bytes()) };
    let Some(end) = end else { return Ok(false) };
    block.first_line = window.line;
    window.take(end, &mut block.text);
    Ok(true)
}

/// The offset just past the last `}` that ends a line. A comma may follow it.
fn last_event_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'\n', text).find_map(|line_end| {
        let line = &text[..line_end];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let line = line.strip_suffix(b",").unwrap_or(line);
        line.ends_with(b"}").then_some(line.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::format::write_jsonl;
    use crate::kernel::budget::Budget;

    /// Enough for many blocks.
    const OPERATIONS: usize = 50_000;

    fn events(json: bool) -> Vec<String> {
        let mut events = Vec::new();
        for n in 0..OPERATIONS {
            let value = match n % 3 {
                0 => format!(r#"[["append", "k{}", {n}], ["r", {}, [1, "two", {n}.5]]]"#, n / 50, n % 7),
                1 => format!(r#"[{}, [{n}, "v{}"]]"#, n % 900, n % 11),
                _ if json => format!(r#"{{"b{n}": [1], "a{}": null}}"#, n % 13),
                _ => format!("{{:b{n} #{{:x{n} :y}}, :a{} nil}}", n % 13),
            };
            for kind in ["invoke", "ok"] {
                events.push(match json {
                    true => format!(r#"{{"type": "{kind}", "process": "p{}", "f": "txn", "value": {value}}}"#, n % 5),
                    false => format!("{{:type :{kind}, :process {}, :f :txn, :value {value}, :time {n}}}", n % 5),
                });
            }
        }
        events
    }

    /// All that was read, with its lines and times, or the error.
    fn outcome<const JSON: bool>(text: &str, threads: usize) -> Result<String, String> {
        let (budget, mut bytes) = (Budget::default(), text.as_bytes());
        let mut window = Window::open(&mut bytes, &budget).unwrap();
        let history = read::<JSON>(&mut window, &|| threads).map_err(|error| error.to_string())?;
        let mut written = Vec::new();
        write_jsonl(&history, &mut written).unwrap();
        Ok(String::from_utf8(written).unwrap())
    }

    #[test]
    fn several_threads_read_what_one_does_however_the_file_is_laid_out() {
        let (edn, json) = (events(false), events(true));
        let late = 3 * OPERATIONS / 2;
        let with = |line: &str| [&edn[..late], &[line.to_owned()], &edn[late..]].concat().join("\n");
        let false_ends = format!("{{:type :info :process :nemesis :error \"{}\"}}", "{:a 1}\n".repeat(100_000));
        let second_call = "{:type :invoke :process 9}\n{:type :invoke :process 9}";
        for (text, is_valid) in [
            (edn.join("\r\n"), true),
            (format!("[{}]\n", edn.join("\n ")), true),
            (with(&false_ends), true),
            (with("{:type :invoke :value [1}"), false),
            (with(second_call), false),
            (with("{:type :info :process :nemesis :value {[1 2 3] 4, [1 2 5] 4}}"), true),
            (with("{:type :info :process :nemesis :value {[1 2 3] 4, [1 2 3] 5}}"), false),
            (format!("[{}]\n{}", edn[..late].join("\n"), edn[late..].join("\n")), false),
        ] {
            let alone = outcome::<false>(&text, 1);
            assert_eq!(alone.is_ok(), is_valid);
            for threads in [3, 8] {
                assert!(outcome::<false>(&text, threads) == alone, "{:?}", alone.err());
            }
        }
        let array = format!("[\n{}\n]", json.join(",\n"));
        assert!(outcome::<true>(&array, 3) == Ok(outcome::<true>(&array, 1).unwrap()));
    }
}
