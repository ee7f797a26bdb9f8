//! Records a real concurrent structure twice: once correct, and once with a cache that serves stale reads.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use histsweep::{Checked, Checker, Recorder, Verdict};

const THREADS: u32 = 4;

/// A thread's handle on a shared register. It looks at the register on one read in `refresh_every`.
struct Handle<'a> {
    shared: &'a AtomicU64,
    cached: u64,
    reads: u64,
    refresh_every: u64,
}

impl Handle<'_> {
    fn read(&mut self) -> u64 {
        if self.reads.is_multiple_of(self.refresh_every) {
            self.cached = self.shared.load(SeqCst);
        }
        self.reads += 1;
        self.cached
    }

    fn write(&mut self, value: u64) {
        self.shared.store(value, SeqCst);
        self.cached = value;
    }
}

fn run(refresh_every: u64) -> Checked {
    let (shared, recorder, round) = (&AtomicU64::new(0), &Recorder::new(), &Barrier::new(THREADS as usize));
    std::thread::scope(|scope| {
        for process in 0..THREADS {
            scope.spawn(move || {
                let mut handle = Handle { shared, cached: 0, reads: 0, refresh_every };
                for step in 1..=500 {
                    if (step + process).is_multiple_of(THREADS) {
                        let call = recorder.invoke(process, "write", step);
                        handle.write(step.into());
                        call.ok(());
                    }
                    let call = recorder.invoke(process, "read", ());
                    call.ok(handle.read());
                    round.wait();
                }
            });
        }
    });
    Checker::named("register").initial(0).check(recorder.history())
}

fn main() {
    run(1).assert_consistent();
    println!("without the cache: consistent");
    let cached = run(8);
    assert_eq!(cached.verdict(), Verdict::Violation);
    println!("with the cache: {cached}");
}
