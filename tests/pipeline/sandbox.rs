//! A directory to run the binary in, and small histories to put there.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use histsweep::internals::batch::tables::{self, AnomalyRow, KeyRow, Row, SweepRow, VerdictRow};

pub const RUN: &str = "20240101T120000.000Z";

/// One completed operation of process 0, as EDN.
pub fn operation(f: &str, input: &str, output: &str) -> String {
    format!(
        "{{:type :invoke, :process 0, :f :{f}, :value {input}}}\n{{:type :ok, :process 0, :f :{f}, :value {output}}}\n"
    )
}

/// Two writes, and a read of `seen`: consistent if that is 2, and stale if it is 1.
pub fn reading(seen: u32) -> String {
    [operation("write", "1", "1"), operation("write", "2", "2"), operation("read", "nil", &seen.to_string())].concat()
}

pub fn good() -> String {
    reading(2)
}

pub fn stale() -> String {
    reading(1)
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub struct Sandbox {
    pub root: PathBuf,
    pub binary: PathBuf,
    _cleanup: tempfile::TempDir,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Ran {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in {}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let dir = tempfile::tempdir().unwrap();
        Sandbox {
            root: dir.path().canonicalize().unwrap(),
            binary: env!("CARGO_BIN_EXE_histsweep").into(),
            _cleanup: dir,
        }
    }

    /// With `count` histories in `store`, of which every fifth is a violation.
    pub fn with_store(count: usize) -> Sandbox {
        let sandbox = Sandbox::new();
        for index in 0..count {
            sandbox.write(format!("store/{index:04}.edn"), if index % 5 == 0 { stale() } else { good() });
        }
        sandbox
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// The binary with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments.split_whitespace()).current_dir(&self.root);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Sweeps `store` into `out`, and returns how many histories were checked and how many reused.
    #[track_caller]
    pub fn sweep(&self, options: &str) -> (u64, u64) {
        self.run(&format!("sweep store --out out {options}")).exits(0);
        let last = self.table::<SweepRow>("out").pop().unwrap();
        (last.checked, last.reused)
    }

    pub fn table<R: Row>(&self, dir: &str) -> Vec<R> {
        tables::read(&self.path(dir)).unwrap()
    }

    /// The one row in `out` whose path ends so.
    #[track_caller]
    pub fn row(&self, ending: &str) -> VerdictRow {
        let mut rows = self.table::<VerdictRow>("out");
        rows.retain(|row| row.path.ends_with(ending));
        assert_eq!(rows.len(), 1, "{ending}: {rows:?}");
        rows.remove(0)
    }

    /// Each row of `out` as its path below `store`, and its reason or else its verdict.
    pub fn verdicts(&self) -> Vec<String> {
        let line = |row: VerdictRow| {
            let path = Path::new(&row.path).strip_prefix(&self.root).unwrap();
            let outcome = row.reason.map_or(row.verdict.name(), |reason| reason.name());
            format!("{} {outcome}", path.strip_prefix("store").unwrap_or(path).display())
        };
        self.table("out").into_iter().map(line).collect()
    }

    pub fn bundles(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir).join("evidence")).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// All that two sweeps of the same histories must agree on.
    pub fn contents(&self, dir: &str) -> (Vec<VerdictRow>, Vec<AnomalyRow>, Vec<KeyRow>, Vec<String>) {
        let untimed = |row| VerdictRow { parse_ms: 0.0, check_ms: 0.0, reduce_ms: None, ..row };
        let keys = self.table(dir).into_iter().map(|row| KeyRow { check_ms: None, ..row });
        (self.table(dir).into_iter().map(untimed).collect(), self.table(dir), keys.collect(), self.bundles(dir))
    }

    /// The processes whose working directory is this sandbox, and whose command line holds `word`.
    pub fn processes(&self, word: &str) -> Vec<i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let here = entries.filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == self.root));
        let named =
            here.filter(|entry| fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(word)));
        named.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn workers(&self) -> Vec<i32> {
        self.processes(histsweep::internals::batch::sweep::worker::COMMAND)
    }
}

pub fn signal(process: i32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process).unwrap(), signal).ok();
}

/// Waits for `condition`. The limit only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
