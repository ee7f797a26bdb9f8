//! A worker process: checks the histories that its supervisor sends, until the supervisor goes.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process;

use super::fetch::{Fetched, Task};
use super::finish::Finisher;
use super::protocol::{self, Batch, Inbox, Levels, Reply};
use super::record::Checked;
use crate::batch::archive::Opener;
use crate::batch::examine::Examined;
use crate::batch::pipeline::Evidence;
use crate::check::analysis::Sourced;
use crate::check::workload::Registry;
use crate::kernel::history::Level;

/// The hidden subcommand that a binary must answer by calling [`serve`] with the argument that follows it.
pub const COMMAND: &str = "sweep-worker";

/// What a panic's message follows on standard error.
pub(super) const PANIC_MARK: &str = "panicked: ";

/// The longest that a reply waits in the worker, or a task waits behind a slow one.
const HEARTBEAT: Duration = Duration::from_millis(20);

/// As much as a main thread has, so that a model fares the same on any thread.
const STACK: usize = 8 << 20;

/// The worker's end of the socket, with what waits to go through it or came from it.
struct Line {
    socket: UnixStream,
    replies: Vec<u8>,
    tasks: VecDeque<Task>,
    batch_began: Instant,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Line>>);

impl Shared {
    fn line(&self) -> MutexGuard<'_, Line> {
        self.0.lock().expect("no holder panics")
    }
}

impl Line {
    fn send_later(&mut self, reply: &Reply) {
        protocol::encode(reply, &mut self.replies);
    }

    fn send(&mut self, reply: &Reply) {
        self.send_later(reply);
        self.flush();
    }

    fn flush(&mut self) {
        if self.socket.write_all(&self.replies).is_err() {
            std::process::exit(0);
        }
        self.replies.clear();
    }
}

/// Serves the supervisor on standard input, writing bundles under the results directory `dir`.
pub fn serve(dir: &Path, registry: &Registry) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.peer_addr()?;
    become_expendable()?;
    let line =
        Line { socket: socket.try_clone()?, replies: Vec::new(), tasks: VecDeque::new(), batch_began: Instant::now() };
    let shared = Shared(Arc::new(Mutex::new(line)));
    let heart = shared.clone();
    std::thread::Builder::new().spawn(move || beat(&heart))?;
    // In a pool of this thread alone, a small history's parallel steps wake nobody.
    let _alone = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().map_err(io::Error::other)?;
    shared.line().send(&Reply::Alive);

    let mut worker = Worker { dir, registry, shared, opener: Opener::default(), pool: None };
    let mut inbox = Inbox::default();
    while inbox.fill(&socket)? {
        while let Some(batch) = inbox.next()? {
            worker.run(batch);
        }
    }
    Ok(())
}

/// Arranges to die with the supervisor, before it when memory is short, and without a core file.
fn become_expendable() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    process::setrlimit(process::Resource::Core, process::Rlimit { current: Some(0), maximum: Some(0) })?;
    crate::batch::machine::report_oversized_files()?;
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let message: String = panic.payload_as_str().unwrap_or_default().chars().take(300).collect();
        writeln!(io::stderr(), "{PANIC_MARK}{}{place}", message.replace('\n', " ")).ok();
    }));
    Ok(())
}

/// Once a batch is slow, delivers its finished part and hands back the part not begun. That lets idle workers
/// take it, and tells the supervisor which history is to blame for whatever happens next.
fn beat(shared: &Shared) {
    let parent = process::getppid();
    while process::getppid() == parent {
        std::thread::sleep(HEARTBEAT);
        let mut line = shared.line();
        if line.batch_began.elapsed() >= HEARTBEAT {
            let released = line.tasks.drain(..).count();
            if released > 0 {
                line.send_later(&Reply::Released(released));
            }
            line.flush();
        }
    }
    std::process::exit(0);
}

struct Worker<'a> {
    dir: &'a Path,
    registry: &'a Registry,
    shared: Shared,
    opener: Opener,
    pool: Option<ThreadPool>,
}

impl Worker<'_> {
    fn run(&mut self, Batch { tasks, threads, evidence }: Batch) {
        if threads > 1 && self.pool.as_ref().is_none_or(|pool| pool.current_num_threads() != threads) {
            self.pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build().ok();
        }
        let mut line = self.shared.line();
        (line.tasks, line.batch_began) = (tasks.into(), Instant::now());
        let mut next = line.tasks.pop_front();
        drop(line);
        while let Some(task) = next {
            let reply = self.check(&task, threads, evidence);
            let mut line = self.shared.line();
            line.send_later(&reply);
            next = line.tasks.pop_front();
        }
        self.shared.line().flush();
    }

    fn check(&mut self, task: &Task, threads: usize, evidence: Evidence) -> Reply {
        let shared = &self.shared;
        let (loaded, budget) = match task.fetch(&mut self.opener, threads, || shared.line().send(&Reply::Alive)) {
            Fetched::Loaded(loaded, budget) => (loaded, budget),
            Fetched::Failed { rows, lasting } => return Reply::Done { rows: rows.into(), lasting },
            Fetched::Foreign => return Reply::Foreign,
        };
        let (dir, registry, settings) = (self.dir, self.registry, &*task.settings);
        let announce = |levels: &Sourced<Vec<Level>>| {
            shared.line().send(&Reply::Levels(Levels { all: levels.value.clone(), source: levels.source.to_string() }));
        };
        let work = || {
            let examined = Examined::new(task.path.clone(), loaded, settings, registry, &budget, announce);
            let secure = |rows: &Checked| shared.line().send(&Reply::SoFar(rows.clone()));
            Finisher { settings, evidence, dir, registry, secure: &secure }.finish(examined)
        };
        match self.pool.as_ref().filter(|_| threads > 1) {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}
