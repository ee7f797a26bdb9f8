//! The clock and the list of ended calls that every recorder keeps.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use crate::kernel::history::{Op, Status};
use crate::kernel::value::{Value, Values};

/// Numbers calls and returns, and keeps what each operation was, as a `T`.
pub(super) struct Log<T> {
    clock: AtomicU32,
    ended: Mutex<Vec<Logged<T>>>,
}

/// One operation.
#[derive(Clone)]
pub(super) struct Logged<T> {
    pub content: T,
    process: u32,
    call: u32,
    /// [`Op::NEVER`] while it is pending.
    ret: u32,
    status: Status,
}

/// An operation that has been called. Dropping it puts it in the log as it then is.
pub(super) struct OpenCall<T> {
    log: Arc<Log<T>>,
    /// `None` only while it is being dropped.
    logged: Option<Logged<T>>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Log { clock: AtomicU32::new(0), ended: Mutex::default() }
    }
}

impl<T: Clone> Log<T> {
    /// This costs one atomic increment and takes no lock, so it hardly disturbs the race that is being tested.
    pub fn open(self: &Arc<Self>, process: u32, content: T) -> OpenCall<T> {
        let log = self.clone();
        let call = self.clock.fetch_add(1, SeqCst);
        OpenCall { log, logged: Some(Logged { content, process, call, ret: Op::NEVER, status: Status::Pending }) }
    }

    /// The operations in the order of their calls.
    ///
    /// # Panics
    /// If one is still open, since leaving it out could make a correct history look wrong.
    pub fn operations(&self) -> Vec<Logged<T>> {
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let returns = ended.iter().filter(|logged| logged.ret != Op::NEVER).count();
        assert!(
            ended.len() + returns == self.clock.load(SeqCst) as usize,
            "an invocation is still open; join its thread or task first"
        );
        ended.sort_unstable_by_key(|logged| logged.call);
        ended
    }
}

impl<T> Logged<T> {
    /// The operation with no key and no result. An event's line is its number, from 1.
    pub fn op(&self, f: Value, input: Value, values: &mut Values) -> Op {
        let invoked = Op::invoked(values.int(self.process.into()), f, input, self.call, self.call + 1);
        match self.status {
            Status::Pending => invoked,
            status => Op { status, ret: self.ret, ret_line: self.ret + 1, ..invoked },
        }
    }
}

impl<T> OpenCall<T> {
    fn logged(&mut self) -> &mut Logged<T> {
        self.logged.as_mut().expect("it is taken only by `drop`")
    }

    pub fn content(&mut self) -> &mut T {
        &mut self.logged().content
    }

    /// Takes the position of the return.
    pub fn complete(&mut self, status: Status) {
        let ret = self.log.clock.fetch_add(1, SeqCst);
        let logged = self.logged();
        logged.ret = ret;
        logged.status = status;
    }
}

impl<T> Drop for OpenCall<T> {
    fn drop(&mut self) {
        self.log.ended.lock().unwrap_or_else(PoisonError::into_inner).extend(self.logged.take());
    }
}
