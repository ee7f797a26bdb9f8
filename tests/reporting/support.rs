//! Runs the binary, and makes the histories and results that it is given.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use histsweep::internals::batch::tables::{AnomalyRow, Row, VerdictRow, Writer};
use histsweep::internals::kernel::history::Level;
use histsweep::internals::kernel::verdict::{Reason, Verdict};
use tempfile::TempDir;

/// Markup of every notation that is printed, and a terminal's escape.
pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)> | `*[a](b)_ & \"' ]]> \u{1b}[31m\n\u{ffff}";

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Asserts the exit code, and that `words` were said on either stream, however they were wrapped.
    #[track_caller]
    pub fn says(self, code: i32, words: &str) -> Ran {
        let said = format!("{}\n{}", self.out, self.err);
        assert_eq!(self.code, code, "{said}");
        assert!(said.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{words:?} is not in:\n{said}");
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.out, self.err))
    }
}

/// A directory to run commands in.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Desk {
        Desk(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs a command line whose arguments hold no spaces.
    pub fn run(&self, line: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_histsweep"));
        let output = command.current_dir(self.0.path()).args(line.split(' ')).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().expect("it exits by itself"), out, err }
    }

    /// Checks `history` with `options`, and saves its bundle as `name`.
    pub fn bundle(&self, name: &str, history: &str, options: &str) {
        self.write("history.edn", history);
        let ran = self.run(format!("check history.edn --bundle {name} {options}").trim_end());
        assert!(ran.code < 2, "{}{}", ran.out, ran.err);
    }

    /// Makes the results directory `name`, with a finding for each anomaly. Rows without a path are numbered.
    pub fn results(&self, name: &str, rows: impl IntoIterator<Item = Vec<VerdictRow>>) -> &Desk {
        let rows = numbered(rows);
        fs::create_dir_all(self.path(name)).unwrap();
        table(&self.path(name), findings(&rows));
        table(&self.path(name), rows);
        self
    }
}

pub fn table<R: Row>(dir: &Path, rows: Vec<R>) {
    let mut writer = Writer::create(&dir.join(R::FILE)).unwrap();
    writer.extend(rows).unwrap();
    writer.finish().unwrap();
}

pub fn numbered(rows: impl IntoIterator<Item = Vec<VerdictRow>>) -> Vec<VerdictRow> {
    let mut rows: Vec<VerdictRow> = rows.into_iter().flatten().collect();
    for (number, row) in rows.iter_mut().enumerate().filter(|(_, row)| row.path.is_empty()) {
        row.path = format!("/archive/{number:06}/history.edn");
        row.evidence = (row.verdict == Verdict::Violation).then(|| format!("evidence/{number}"));
    }
    rows
}

pub fn findings(rows: &[VerdictRow]) -> Vec<AnomalyRow> {
    let finding = |row: &VerdictRow, anomaly: &String| AnomalyRow {
        path: row.path.clone(),
        level: row.level,
        anomaly: anomaly.clone(),
        signature: format!("{anomaly}:shape"),
        ticket: row.known_anomalies.contains(anomaly).then(|| "DB-1".into()),
        explanation: format!("The story of {anomaly} in {}.", row.path),
        ..AnomalyRow::default()
    };
    rows.iter().flat_map(|row| row.anomalies.iter().map(move |anomaly| finding(row, anomaly))).collect()
}

/// `count` runs. `result` is `pass`, `timeout`, `error`, or the anomalies of a violation with `+` between them.
pub fn runs(count: usize, version: &str, test: &str, result: &str) -> Vec<VerdictRow> {
    let mut row = VerdictRow {
        model: Some("list-append".into()),
        level: Some(Level::Serializable),
        verdict: Verdict::Consistent,
        database: Some("db".into()),
        version: Some(version.into()),
        test: Some(test.into()),
        operations: 100,
        ok_operations: 90,
        ..VerdictRow::default()
    };
    match result {
        "pass" => {}
        "timeout" => {
            (row.verdict, row.reason) = (Verdict::Unknown, Some(Reason::Timeout));
            row.message = Some("raise --timeout".into());
        }
        "error" => (row.verdict, row.model, row.level) = (Verdict::Error, None, None),
        anomalies => {
            (row.verdict, row.counterexample_operations) = (Verdict::Violation, Some(5));
            row.anomalies = anomalies.split('+').map(String::from).collect();
        }
    }
    vec![row; count]
}

pub fn with(mut rows: Vec<VerdictRow>, change: impl Fn(&mut VerdictRow)) -> Vec<VerdictRow> {
    rows.iter_mut().for_each(change);
    rows
}

/// The rows, with a known bug covering `anomaly`.
pub fn known(anomaly: &str, rows: Vec<VerdictRow>) -> Vec<VerdictRow> {
    with(rows, |row| row.known_anomalies = vec![anomaly.into()])
}

/// The rows, as begun on a day of January.
pub fn on(day: u8, rows: Vec<VerdictRow>) -> Vec<VerdictRow> {
    with(rows, |row| row.started_at = Some(format!("2027-01-{day:02}T00:00:00Z").parse().unwrap()))
}

pub fn expected(rows: Vec<VerdictRow>) -> Vec<VerdictRow> {
    with(rows, |row| row.expected = Some(Verdict::Violation))
}

/// A write of 2 completes during a partition, and then a read sees `seen`.
pub fn register(seen: u32) -> String {
    format!(
        "{{:type :invoke, :process 0, :f :write, :value 1}}
{{:type :ok, :process 0, :f :write, :value 1}}
{{:type :invoke, :process 2, :f :read, :value nil}}
{{:type :ok, :process 2, :f :read, :value 1}}
{{:type :info, :process :nemesis, :f :start-partition, :value \"cut off secret-host\"}}
{{:type :invoke, :process 1, :f :write, :value 2}}
{{:type :ok, :process 1, :f :write, :value 2}}
{{:type :invoke, :process 2, :f :read, :value nil}}
{{:type :ok, :process 2, :f :read, :value {seen}}}
{{:type :info, :process :nemesis, :f :stop-partition}}
{{:type :invoke, :process 3, :f :write, :value 3}}
{{:type :info, :process 3, :f :write, :value 3, :error \"no route to secret-host\"}}
"
    )
}

/// Two transactions each read the key that the other appends to. If the second sees `nil`, that is write skew.
pub fn transactions(seen: &str) -> String {
    format!(
        "{{:type :invoke, :process 0, :f :txn, :value [[:append 9 1]]}}
{{:type :ok, :process 0, :f :txn, :value [[:append 9 1]]}}
{{:type :invoke, :process 1, :f :txn, :value [[:r 1 nil] [:append 2 1]]}}
{{:type :invoke, :process 2, :f :txn, :value [[:r 2 nil] [:append 1 1]]}}
{{:type :ok, :process 1, :f :txn, :value [[:r 1 nil] [:append 2 1]]}}
{{:type :ok, :process 2, :f :txn, :value [[:r 2 {seen}] [:append 1 1]]}}
{{:type :invoke, :process 0, :f :txn, :value [[:r 1 nil] [:r 2 nil]]}}
{{:type :ok, :process 0, :f :txn, :value [[:r 1 [1]] [:r 2 [1]]]}}
"
    )
}

/// For each family of proof, a violation and a consistent history that differs from it in one read.
pub fn families() -> [[String; 2]; 2] {
    [[register(1), register(2)], [transactions("nil"), transactions("[1]")]]
}
