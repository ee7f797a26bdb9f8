//! Reads a large file of Jepsen's maps on several cores.
//!
//! The text is cut after a `}` that ends a line, and the blocks are scanned apart while this thread pairs the events of
//! earlier ones. Such a cut is only a guess at the end of an event. It is right if the block before it scans whole, and
//! from the first block that does not, the rest is read in the ordinary way. So results and errors are always its own.

use crate::kernel::events::block::{Block, Surroundings};
use crate::kernel::events::maps::MapReader;
use crate::kernel::history::History;
use crate::kernel::text::ReadError;
use crate::kernel::text::window::Window;

/// Small enough that a block's text and events stay in a core's cache.
const BLOCK_BYTES: usize = 256 << 10;
/// A few for each thread even out their loads.
const BLOCKS_PER_THREAD: usize = 3;
/// Blocks cost a quarter more work in all. On two cores, one of which also reads and hashes, that eats the gain.
const LEAST_THREADS: usize = 3;
/// Pairing is a fifth of the work and has one thread, so more than these would only wait.
const MOST_THREADS: usize = 8;
/// A file that ends within this many lines is not worth waking other threads for.
const LINES_READ_ALONE: u32 = 8000;

/// `threads` is asked only if the file is large.
pub(super) fn read<const JSON: bool>(window: &mut Window, threads: &dyn Fn() -> usize) -> Result<History, ReadError> {
    let mut reader = MapReader::new();
    while window.line < LINES_READ_ALONE && !window.finished() {
        reader.advance::<JSON>(window)?;
        window.extend(reader.bytes())?;
    }
    if let Some(around) = reader.surroundings().filter(|_| !window.finished() && threads() >= LEAST_THREADS) {
        read_blocks::<JSON>(&mut reader, window, around, threads().min(MOST_THREADS) * BLOCKS_PER_THREAD)?;
    }
    reader.finish::<JSON>(window)
}

/// Blocks in the order of the file. Those past `filled` keep their buffers for later.
struct Batch {
    blocks: Vec<Block>,
    filled: usize,
}

/// Reads as far as whole blocks go, and leaves the rest in the window.
fn read_blocks<const JSON: bool>(
    reader: &mut MapReader,
    window: &mut Window,
    around: Surroundings,
    batch_size: usize,
) -> Result<(), ReadError> {
    let empty = || Batch { blocks: (0..batch_size).map(|_| Block::default()).collect(), filled: 0 };
    let (mut scanned, mut unscanned) = (empty(), empty());
    unscanned.fill(window, reader.bytes())?;
    while scanned.filled + unscanned.filled > 0 {
        let broken = rayon::in_place_scope(|scope| {
            for block in &mut unscanned.blocks[..unscanned.filled] {
                scope.spawn(move |_| block.scan::<JSON>(around));
            }
            for (index, block) in scanned.blocks[..scanned.filled].iter_mut().enumerate() {
                if !block.is_whole() {
                    return Ok(Some(index));
                }
                reader.add_block(block)?;
            }
            scanned.fill(window, reader.bytes()).map(|()| None)
        })?;
        if let Some(index) = broken {
            let unread = scanned.blocks[index..scanned.filled].iter().chain(&unscanned.blocks[..unscanned.filled]);
            for block in unread.rev() {
                window.unconsume(&block.text, block.first_line);
            }
            break;
        }
        std::mem::swap(&mut scanned, &mut unscanned);
    }
    Ok(())
}

impl Batch {
    /// Takes blocks out of the window until the batch is full, the file is nearly over, or no line ends an event.
    fn fill(&mut self, window: &mut Window, held: usize) -> Result<(), ReadError> {
        self.filled = 0;
        for block in &mut self.blocks {
            while window.bytes().len() < BLOCK_BYTES && !window.finished() {
                window.extend(held)?;
            }
            let Some(end) = last_event_end(window.bytes()).filter(|_| !window.finished()) else { break };
            let text = &window.bytes()[..end];
            block.text.clear();
            block.text.extend_from_slice(text);
            block.first_line = window.line;
            window.consume(end, window.line + memchr::memchr_iter(b'\n', text).count() as u32);
            self.filled += 1;
        }
        Ok(())
    }
}

/// The offset just past the last `}` that ends a line, but for a comma.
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

    /// Enough for several batches.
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
        ] {
            let alone = outcome::<false>(&text, 1);
            assert_eq!(alone.is_ok(), is_valid);
            assert!(outcome::<false>(&text, LEAST_THREADS) == alone, "{:?}", alone.err());
        }
        let array = format!("[\n{}\n]", json.join(",\n"));
        assert!(outcome::<true>(&array, LEAST_THREADS) == Ok(outcome::<true>(&array, 1).unwrap()));
    }
}
