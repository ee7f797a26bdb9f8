//! Holds work in this process to its time and memory. A sweep's supervisor does the same for its workers.
//!
//! Starlark looks at its limits only between operations, and one operation, such as comparing two deeply nested lists,
//! can run for ever. Nothing can interrupt that, so the watchdog ends the process instead.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once};
use std::time::Instant;

use signal_hook::consts::SIGABRT;

use super::{Exit, Failure};
use crate::batch::{advice, machine};
use crate::kernel::budget::Limits;
use crate::kernel::verdict::Undecided;

/// Runs `work`. If it goes past what `limits` gives at that moment, the process exits with what `give_up` returns.
pub(super) fn watch<T>(
    limits: impl Fn() -> Limits + Send,
    give_up: impl FnOnce(Undecided) -> Result<Exit, Failure> + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (finished, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let since = Instant::now();
            while waiting.recv_timeout(machine::WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(exhausted) = machine::within_limits(std::process::id(), limits(), since) {
                    std::process::exit(super::conclude(give_up(exhausted.into())) as i32);
                }
            }
        });
        // Dropping the sender ends the watchdog's loop. That happens on a panic too.
        let _finished = finished;
        work()
    })
}

/// Runs `work`, which runs a script, on one thread within `limits`. If it goes past them, the process exits as in [`watch`].
pub(super) fn watch_script<T: Send>(
    limits: Limits,
    give_up: impl FnOnce(Undecided) -> Result<Exit, Failure> + Send,
    work: impl FnOnce() -> T + Send,
) -> T {
    watch(move || limits, give_up, || on_deep_stacks(limits, 1, work))
}

/// The usual way to give up: says what was being done and which limit to raise, and exits as undecided.
pub(super) fn undecided(doing: &str, why: &Undecided) -> Result<Exit, Failure> {
    Err(Failure::Unknown(format!("{doing}: {}", advice::message(why))))
}

/// Runs `work`, and all that it does in parallel, on stacks that are larger than the memory budget.
///
/// Starlark recurses as deep as a value or an expression is nested, and a stack that overflows aborts the process. On
/// these stacks the memory budget runs out first, and the watchdog reports that. Only the part in use takes memory.
pub(super) fn on_deep_stacks<T: Send>(limits: Limits, threads: usize, work: impl FnOnce() -> T + Send) -> T {
    exit_in_place_of_aborting();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(machine::deep_stack(limits, threads));
    let Ok(pool) = pool.build() else { return work() };
    // Call `install` from a plain thread. A thread of another rayon pool would steal that pool's jobs while it waited,
    // and their time would count against this work's limit.
    let finished = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Where the system refuses memory or a large stack, Rust says so and aborts. This makes that an exit code.
fn exit_in_place_of_aborting() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(SIGABRT, Exit::Error as i32, always).ok();
    });
}
