//! A worker process: checks the histories that its supervisor sends, until the supervisor exits.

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
use crate::batch::archive::{LoadedTable, Opener};
use crate::batch::examine::{Examined, error_rows};
use crate::batch::pipeline::Evidence;
use crate::check::workload::{Registry, Sourced};
use crate::kernel::history::Level;

/// The hidden subcommand that a binary must answer by calling [`serve`] with the argument that follows it.
pub const COMMAND: &str = "sweep-worker";

/// What a panic's message follows on standard error.
pub(super) const PANIC_MARK: &str = "panicked: ";

/// The longest that a reply waits in the worker, or a task waits behind a slow one.
const HEARTBEAT: Duration = Duration::from_millis(20);

/// As much as a main thread has, so that a model fares the same on any thread.
const STACK: usize = 8 << 20;

/// The worker's end of the socket, with the replies not yet sent and the tasks not yet begun.
struct Connection {
    socket: UnixStream,
    replies: Vec<u8>,
    tasks: VecDeque<Task>,
    batch_began: Instant,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Connection>>);

impl Shared {
    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().expect("no holder panics")
    }
}

impl Connection {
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
    // Fails unless standard input is a connected socket, as when a user runs this command by hand.
    socket.peer_addr()?;
    become_expendable()?;
    let connection = Connection {
        socket: socket.try_clone()?,
        replies: Vec::new(),
        tasks: VecDeque::new(),
        batch_began: Instant::now(),
    };
    let shared = Shared(Arc::new(Mutex::new(connection)));
    let for_heartbeat = shared.clone();
    std::thread::Builder::new().spawn(move || heartbeat(&for_heartbeat))?;
    // Make this thread a pool of its own, so that the parallel steps of a small history wake no other thread.
    let _alone = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().map_err(io::Error::other)?;
    shared.connection().send(&Reply::Alive);

    let mut worker = Worker { dir, registry, shared, opener: Opener::default(), pool: None };
    let mut inbox = Inbox::default();
    while inbox.fill(&socket)? {
        while let Some(batch) = inbox.next()? {
            worker.run(batch);
        }
    }
    Ok(())
}

/// Makes this process die with its supervisor, be the first that the system kills when memory is short, and leave no
/// core file.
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

/// Runs on a thread of its own. Once a batch has been slow, it sends the finished results and hands back the tasks not
/// yet begun. Idle workers can then take those, and if this process dies, the supervisor knows which history was to
/// blame.
fn heartbeat(shared: &Shared) {
    let parent = process::getppid();
    while process::getppid() == parent {
        std::thread::sleep(HEARTBEAT);
        let mut connection = shared.connection();
        if connection.batch_began.elapsed() >= HEARTBEAT {
            let released = connection.tasks.drain(..).count();
            if released > 0 {
                connection.send_later(&Reply::Released(released));
            }
            connection.flush();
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
        let mut connection = self.shared.connection();
        (connection.tasks, connection.batch_began) = (tasks.into(), Instant::now());
        let mut next = connection.tasks.pop_front();
        drop(connection);
        while let Some(task) = next {
            let reply = self.check(&task, threads, evidence);
            let mut connection = self.shared.connection();
            connection.send_later(&reply);
            next = connection.tasks.pop_front();
        }
        self.shared.connection().flush();
    }

    fn check(&mut self, task: &Task, threads: usize, evidence: Evidence) -> Reply {
        let shared = &self.shared;
        let alive = || shared.connection().send(&Reply::Alive);
        let (loaded, budget) = match task.fetch(&mut self.opener, threads, self.registry, &alive) {
            Fetched::Loaded(loaded, budget) => (loaded, budget),
            Fetched::Failed { rows, lasting } => return Reply::Done { rows: rows.into(), lasting },
            Fetched::Foreign(_) => return Reply::Foreign,
            Fetched::Table(table) => return spool(task, &table),
        };
        let (dir, registry, settings) = (self.dir, self.registry, &*task.settings);
        let announce = |levels: &Sourced<Vec<Level>>| {
            shared
                .connection()
                .send(&Reply::Levels(Levels { all: levels.value.clone(), source: levels.source.to_string() }));
        };
        let work = || {
            let examined = Examined::new(task.path.clone(), loaded, settings, registry, &budget, announce);
            let checkpoint = |rows: &Checked| shared.connection().send(&Reply::SoFar(rows.clone()));
            Finisher { settings, evidence, dir, registry, checkpoint: &checkpoint }.finish(examined)
        };
        match self.pool.as_ref().filter(|_| threads > 1) {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}

/// Hands a table's histories to the driver, so that each is planned, isolated and recorded like a file.
fn spool(task: &Task, table: &LoadedTable) -> Reply {
    table.spool().map(Reply::Table).unwrap_or_else(|error| {
        let cause = format!("cannot copy its histories to a temporary file: {error}; set TMPDIR to a folder with room");
        Reply::Done { rows: error_rows(&task.path, &task.settings, cause).into(), lasting: false }
    })
}
