//! A supervisor's handle on its worker process.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::protocol::{self, Batch, Inbox, Reply};
use super::worker;
use crate::batch::machine;
use crate::kernel::budget::Limits;
use crate::kernel::verdict::{Reason, Undecided};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: machine::WATCH_INTERVAL.as_nanos() as _ };

/// How much of a worker's standard error is kept, for the cause of its death.
const STDERR_BYTES_KEPT: usize = 4096;

/// Why no reply came. The process is of no further use.
pub(super) enum Loss {
    /// The history that it was checking is to blame.
    Failed(Undecided),
    /// Something else killed it, perhaps for no fault of the history.
    Killed(Undecided),
    /// The sweep is stopping.
    Stopped,
}

/// Dropping this kills the process.
pub(super) struct Process {
    child: Child,
    socket: UnixStream,
    stderr: ChildStderr,
    inbox: Inbox,
    stderr_tail: Vec<u8>,
    /// Whether a reply has been slow since the last look at its memory. A quick check cannot leave much behind.
    was_slow: bool,
}

impl Process {
    /// Starts this binary as a worker. Its first reply says that it is ready.
    pub(super) fn spawn(dir: &Path) -> io::Result<Process> {
        // If an upgrade has replaced this binary, `/proc/self/exe` still leads to the running one.
        let program = std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(program);
        command.arg(worker::COMMAND).arg(dir).env("RUST_BACKTRACE", "0");
        // In a group of its own it does not get the terminal's Ctrl-C, which would look like a crash.
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let stderr = child.stderr.take().expect("it was piped");
        Ok(Process { child, socket, stderr, inbox: Inbox::default(), stderr_tail: Vec::new(), was_slow: false })
    }

    /// Sends a batch. If the worker has died, that shows in [`receive`](Self::receive).
    pub(super) fn send(&mut self, batch: &Batch) {
        let mut bytes = Vec::new();
        protocol::encode(batch, &mut bytes);
        self.socket.write_all(&bytes).ok();
    }

    /// Waits for the next reply, for as long as the worker keeps within `limits` and `stopping` is false.
    pub(super) fn receive(&mut self, limits: Limits, stopping: impl Fn() -> bool) -> Result<Reply, Loss> {
        let mut since = None;
        loop {
            match self.inbox.next() {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) if stopping() => return Err(Loss::Stopped),
                Ok(None) => {}
                Err(_) => return Err(self.cause_of_death()),
            }
            let since = *since.get_or_insert_with(Instant::now);
            let mut ends = [PollFd::new(&self.socket, PollFlags::IN), PollFd::new(&self.stderr, PollFlags::IN)];
            poll(&mut ends, Some(&TICK)).ok();
            let [replied, has_stderr] = ends.map(|end| !end.revents().is_empty());
            if has_stderr {
                self.read_stderr();
            }
            if !replied {
                self.was_slow = true;
                machine::within_limits(self.child.id(), limits, since)
                    .map_err(|exhausted| Loss::Failed(exhausted.into()))?;
            } else if !self.inbox.fill(&self.socket).unwrap_or(false) {
                return Err(self.cause_of_death());
            }
        }
    }

    /// Whether it holds so much memory between tasks that the next would be short of its budget.
    pub(super) fn is_bloated(&mut self, limits: Limits) -> bool {
        std::mem::take(&mut self.was_slow) && machine::is_bloated(self.child.id(), limits)
    }

    /// Ends it at once, and so frees its memory.
    pub(super) fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Reads from the worker's standard error, and keeps the end of it. Returns false if there was nothing.
    fn read_stderr(&mut self) -> bool {
        let mut text = [0; STDERR_BYTES_KEPT];
        let length = self.stderr.read(&mut text).unwrap_or(0);
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES_KEPT));
        self.stderr_tail.extend(&text[..length]);
        length > 0
    }

    fn cause_of_death(&mut self) -> Loss {
        // A worker that is unwinding has closed its socket already, and has said why before that.
        self.child.kill().ok();
        let status = self.child.wait().ok();
        rustix::io::ioctl_fionbio(&self.stderr, true).ok();
        while self.read_stderr() {}
        let text = String::from_utf8_lossy(&self.stderr_tail);
        let crashed = |how: &str| {
            Undecided::new(Reason::Crashed, format!("the checker {how}; report this if the model is a built-in one"))
        };
        let outside = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP].map(Signal::as_raw);
        let ending = status.map_or("lost".into(), |status| status.to_string());
        if text.contains("memory allocation of") {
            Loss::Failed(Undecided::new(
                Reason::Memory,
                "the system refused memory; give the sweep more, or fewer --jobs",
            ))
        } else if text.contains("has overflowed its stack") {
            Loss::Failed(crashed("overflowed its stack"))
        } else if let Some(panic) = text.find(worker::PANIC_MARK).and_then(|start| text[start..].lines().next()) {
            Loss::Failed(crashed(panic))
        } else if status.and_then(|status| status.signal()).is_some_and(|signal| outside.contains(&signal)) {
            let message =
                format!("the checker was killed ({ending}); if memory ran short, lower --jobs or --max-memory");
            Loss::Killed(Undecided::new(Reason::Crashed, message))
        } else {
            Loss::Failed(crashed(&format!("died ({ending})")))
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
