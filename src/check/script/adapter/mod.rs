//! Adapters: a script's `adapt(record)` turns each record of a file into rows of a table, or into Jepsen's events.
//!
//! `record` gives the script each record, and `output` writes what it returns as JSON, on the line that the record had
//! in the user's file. The ordinary readers then read that text, so all their rules apply and they cite the user's
//! lines. A script keeps no state between records, so blocks of them are adapted on every core.

mod output;
mod record;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;

use super::program::{Function, Loaded, MAX_TICKS};
use crate::check::format::raw::{Block, Sink};
use crate::check::format::table::{self, Contents, TableError, TableOptions, Writer};
use crate::check::format::{self, Format, ReadError};
use crate::kernel::budget::{Budget, Exhausted, Limits};
use crate::kernel::model::Mistake;
use crate::kernel::rules::custom::NoRuling;
use crate::kernel::verdict::Malformed;
use output::{Adapted, Shape};
use record::RecordReader;

/// A block may take [`MAX_TICKS`] turns of loops and calls, and this many more for each byte, since one record can hold
/// a whole history.
const TICKS_PER_BYTE: u64 = 20;

/// It makes the reader of events take sets, maps and the fields that only our own files have.
const EVENTS_HEADER: &[u8] = b"{\"histsweep\":1}";

/// A script that defines `adapt(record)`.
pub struct Adapter {
    script: Loaded,
    adapt: Function,
}

/// The threads that an adapter runs on.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    /// How many.
    pub count: usize,
    /// The bytes of each one's stack. Starlark recurses as deep as a value is nested.
    pub stack: usize,
}

impl Adapter {
    /// Runs the top level of `source`.
    pub fn load(name: &str, source: &str, limits: Limits) -> Result<Adapter, Mistake> {
        let script = Loaded::of(name, source, limits)?;
        let adapt =
            script.function("adapt")?.ok_or_else(|| script.mistake("an adapter needs a function adapt(record)"))?;
        Ok(Adapter { script, adapt })
    }

    /// Reads the history that it makes of the records that `source` gives.
    ///
    /// `source` returns the file's last line if that may have been cut short.
    pub fn read(
        &self,
        source: impl FnOnce(Sink) -> Result<Option<u32>, TableError>,
        table: TableOptions,
        threads: Threads,
        budget: &Budget,
    ) -> Result<(Contents, Format), TableError> {
        let (blocks, unended_line) = self.adapt_all(source, threads, budget)?;
        let (text, shape) = self.join(blocks)?;
        let mut meter = budget.meter();
        meter.hold(text.len())?;
        let (mut contents, format) = match shape {
            Some(Shape::Row) => (table::read_objects(&text, Writer::Adapter, table, budget)?, Format::Table),
            _ => format::read_all(&mut &*text, "", Some(Format::JepsenJson), table, &|| threads.count, budget)?,
        };
        if let Contents::One(history) = &mut contents {
            history.gaps.unended_line = unended_line;
        }
        Ok((contents, format))
    }

    /// The adapted blocks in order, and what `source` returned.
    fn adapt_all(
        &self,
        source: impl FnOnce(Sink) -> Result<Option<u32>, TableError>,
        threads: Threads,
        budget: &Budget,
    ) -> Result<(Vec<Adapted>, Option<u32>), TableError> {
        let (jobs, inbox) = mpsc::sync_channel::<(usize, Block)>(2 * threads.count);
        let (inbox, has_failed) = (Mutex::new(inbox), AtomicBool::new(false));
        let next_job = || inbox.lock().ok()?.recv().ok();
        let work = || {
            let (mut results, mut meter, mut held) = (Vec::new(), budget.meter(), 0);
            while let Some((number, block)) = next_job() {
                // Its later blocks are only taken, so that the reader does not wait for ever to hand them over.
                if matches!(results.last(), Some((_, Err(_)))) {
                    continue;
                }
                let result = self.adapt_block(&block).and_then(|adapted| {
                    held += adapted.text.len();
                    meter.hold(held).and(budget.check_time()).map(|()| adapted).map_err(ReadError::from)
                });
                has_failed.fetch_or(result.is_err(), Relaxed);
                results.push((number, result));
            }
            results
        };
        let (ending, mut results) = std::thread::scope(|scope| {
            let start = |_| std::thread::Builder::new().stack_size(threads.stack).spawn_scoped(scope, work).ok();
            let workers: Vec<_> = (0..threads.count).filter_map(start).collect();
            let mut count = 0;
            let ending = source(&mut |block| {
                // If a worker has failed, its error takes the place of this one.
                if workers.is_empty() || has_failed.load(Relaxed) {
                    return Err(Exhausted::Memory.into());
                }
                count += 1;
                jobs.send((count, block)).expect("the inbox outlives the workers");
                Ok(())
            });
            drop(jobs);
            let joined =
                workers.into_iter().map(|worker| worker.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            (ending, joined.flatten().collect::<Vec<_>>())
        });
        results.sort_by_key(|&(number, _)| number);
        let blocks = results.into_iter().map(|(_, result)| result).collect::<Result<_, _>>()?;
        Ok((blocks, ending?))
    }

    fn adapt_block(&self, block: &Block) -> Result<Adapted, ReadError> {
        let mut adapted = Adapted::with_capacity(block.text.len());
        let ticks = MAX_TICKS + TICKS_PER_BYTE * block.text.len() as u64;
        self.script.with_caller(&self.adapt, ticks, |caller| {
            let mut reader = RecordReader::default();
            for &(start, line) in &block.records {
                let record = reader.read(&block.text[start..], block.is_edn, caller.evaluator());
                let record = record.map_err(|stop| Malformed::new(line, stop.to_string()))?;
                let result = caller.call(record).map_err(|failure| match failure {
                    NoRuling::Exhausted(exhausted) => ReadError::from(exhausted),
                    NoRuling::Mistake(mistake) => Malformed::new(line, format!("the adapter failed: {mistake}")).into(),
                })?;
                adapted.add(result, line, caller.evaluator().heap()).map_err(|cause| self.bad_result(line, &cause))?;
            }
            Ok(adapted)
        })
    }

    fn bad_result(&self, line: u32, cause: &str) -> Malformed {
        Malformed::new(line, format!("the adapter failed: {}", self.script.mistake(format!("adapt returns {cause}"))))
    }

    /// One text with each row or event on its own record's line, and which of the two they are.
    fn join(&self, blocks: Vec<Adapted>) -> Result<(Vec<u8>, Option<Shape>), Malformed> {
        let shape = blocks.iter().find_map(|block| block.shape);
        let mut text =
            Vec::with_capacity(EVENTS_HEADER.len() + blocks.iter().map(|it| it.text.len() + 1).sum::<usize>());
        if shape != Some(Shape::Row) {
            text.extend_from_slice(EVENTS_HEADER);
        }
        let mut line = 1;
        for block in blocks.into_iter().filter(|block| block.shape.is_some()) {
            if block.shape != shape {
                return Err(self.bad_result(block.first_line, output::MIXED));
            }
            text.resize(text.len() + (block.first_line - line) as usize, b'\n');
            text.extend_from_slice(&block.text);
            line = block.last_line;
        }
        Ok((text, shape))
    }
}
