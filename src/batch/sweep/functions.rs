//! The rows of `functions.parquet`: for each function of a history, such as `read` or `cas`, how often it succeeded and
//! how long it took.

use foldhash::HashMap;

use crate::batch::tables::FunctionRow;
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::Value;

/// Jepsen records times in nanoseconds.
const TICKS_PER_MILLISECOND: f64 = 1e6;

/// Up to this many functions are told apart by a scan, which is faster than hashing for the usual two or three.
const FEW_FUNCTIONS: usize = 8;

/// The operations of one function.
struct Calls {
    f: Value,
    row: FunctionRow,
    latencies: Vec<i64>,
}

/// A row for each function of `history`, in the order of their names. `path` is left empty, and is filled in when the
/// tables are written.
pub fn rows(history: &History) -> Vec<FunctionRow> {
    let mut faults = FaultCursor::of(history);
    let mut functions: Vec<Calls> = Vec::new();
    let mut numbers: HashMap<Value, usize> = HashMap::default();
    for op in &history.ops {
        let among_first = functions.iter().take(FEW_FUNCTIONS).position(|calls| calls.f == op.f);
        let number = among_first.unwrap_or_else(|| *numbers.entry(op.f).or_insert(functions.len()));
        if number == functions.len() {
            functions.push(Calls { f: op.f, row: FunctionRow::default(), latencies: Vec::new() });
        }
        let Calls { row, latencies, .. } = &mut functions[number];
        let (all, under_fault) = match op.status {
            Status::Ok => (&mut row.ok, &mut row.fault_ok),
            Status::Failed => (&mut row.failed, &mut row.fault_failed),
            Status::Pending => (&mut row.pending, &mut row.fault_pending),
        };
        *all += 1;
        *under_fault += u64::from(faults.overlaps(op));
        latencies.extend(latency(history, op));
    }
    let mut rows: Vec<FunctionRow> = functions.into_iter().map(|calls| calls.finish(history)).collect();
    rows.sort_by(|a, b| a.f.cmp(&b.f));
    rows
}

/// The latency of an operation that succeeded. A refusal is quick and a timeout measures only the client's patience, so
/// neither counts. Nor does a negative time, which real clocks sometimes give.
fn latency(history: &History, op: &Op) -> Option<i64> {
    if !op.is_ok() || op.untimed {
        return None;
    }
    let (called, returned) = (history.times.get(op.call as usize)?, history.times.get(op.ret as usize)?);
    returned.checked_sub(*called).filter(|&ticks| ticks >= 0)
}

impl Calls {
    fn finish(mut self, history: &History) -> FunctionRow {
        // Nearest-rank percentiles. Each selection leaves the larger values after it, so the next searches only those.
        let (count, mut start) = (self.latencies.len(), 0);
        let mut percentile = |percent: usize| {
            let rank = (count * percent).div_ceil(100).checked_sub(1)?;
            let (_, &mut ticks, _) = self.latencies[start..].select_nth_unstable(rank - start);
            start = rank;
            Some(ticks as f64 / TICKS_PER_MILLISECOND)
        };
        FunctionRow {
            f: self.f.present().map_or("txn".into(), |f| history.values.label(f)),
            p50_ms: percentile(50),
            p95_ms: percentile(95),
            p99_ms: percentile(99),
            max_ms: percentile(100),
            ..self.row
        }
    }
}

/// Tells whether any fault was in force during each operation, taken in the order of their calls.
struct FaultCursor {
    /// The faults as ranges of positions, sorted so that the one that begins first is at the end. It is popped once a
    /// call comes after it, since it can then overlap no later operation.
    remaining: Vec<std::ops::RangeInclusive<u32>>,
}

impl FaultCursor {
    fn of(history: &History) -> FaultCursor {
        let mut remaining: Vec<_> = history.fault_spans().into_iter().map(|span| span.from..=span.to).collect();
        remaining.sort_by_key(|span| std::cmp::Reverse(*span.start()));
        FaultCursor { remaining }
    }

    fn overlaps(&mut self, op: &Op) -> bool {
        while self.remaining.pop_if(|span| *span.end() < op.call).is_some() {}
        // An operation that never returned would otherwise meet every later fault.
        let end = if op.ret == Op::NEVER { op.call } else { op.ret };
        self.remaining.last().is_some_and(|span| *span.start() <= end)
    }
}
