//! `verify` and `check` mean the same history: what one accepts, the other agrees with.

use std::fs;
use std::io;

use histsweep::analysis::Options;
use histsweep::budget::{Budget, Limits};
use histsweep::bundle::Bundle;
use histsweep::internals::batch::evidence;
use histsweep::internals::check::script::Scripting;
use histsweep::{Level, Registry, Verdict, format};
use serde_json::{Value, json};

use crate::damage::sha256;
use crate::support::{Desk, register, transactions};

/// Registers that a script tells apart by the first item of each argument.
const PARTITIONED: &str = "initial = None
def partition(op):
    return op.input[0]
def step(state, op):
    if op.f == 'store':
        return [op.input[1]]
    return [state] if op.pending or op.output == state else []
";

fn operation(process: u32, f: &str, input: &str, output: &str) -> String {
    let event = |kind, value| format!("{{:type :{kind}, :process {process}, :f :{f}, :value {value}}}\n");
    event("invoke", input) + &event("ok", output)
}

/// A write to key 0, a write to `second_key`, and a read of the first value, with keys in tuples.
fn keyed(second_key: u32) -> String {
    let second = format!("[{second_key} 2]");
    operation(0, "write", "[0 1]", "[0 1]")
        + &operation(1, "write", &second, &second)
        + &operation(2, "read", "[0 nil]", "[0 1]")
}

/// The same for the script.
fn partitioned(second_key: u32) -> String {
    let second = format!("[{second_key} 2]");
    operation(0, "store", "[0 1]", "[0 1]")
        + &operation(1, "store", &second, &second)
        + &operation(2, "load", "[0]", "1")
}

/// A bundle's files by name, with its manifest and its operations taken apart so that they can be altered.
#[derive(Clone)]
struct Files {
    others: Vec<(String, Vec<u8>)>,
    manifest: Value,
    /// The header, and then the events.
    lines: Vec<Value>,
}

impl Files {
    fn of(desk: &Desk, name: &str) -> Files {
        let file = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
        };
        let operations = desk.read(&format!("{name}/operations.jsonl"));
        Files {
            others: fs::read_dir(desk.path(name)).unwrap().map(file).collect(),
            manifest: serde_json::from_str(&desk.read(&format!("{name}/manifest.json"))).unwrap(),
            lines: operations.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
        }
    }

    /// The header must begin with its version, and `serde_json` sorts the fields.
    fn operations(&self) -> String {
        let mut header = self.lines[0].clone();
        header.as_object_mut().unwrap().remove("histsweep");
        let header = header.to_string().replacen('{', "{\"histsweep\":1,", 1);
        self.lines[1..].iter().fold(header + "\n", |text, event| format!("{text}{event}\n"))
    }

    /// Whether `verify` accepts it once the hashes are put right.
    fn is_verified(&self) -> bool {
        let (operations, mut manifest) = (self.operations(), self.manifest.clone());
        manifest["files"]["operations.jsonl"] = sha256(&operations).into();
        let read = |name: &str| match name {
            "manifest.json" => Ok(manifest.to_string().into_bytes()),
            "operations.jsonl" => Ok(operations.clone().into_bytes()),
            _ => self
                .others
                .iter()
                .find(|(own, _)| own == name)
                .map(|(_, bytes)| bytes.clone())
                .ok_or(io::ErrorKind::NotFound.into()),
        };
        Bundle::read(read).and_then(|bundle| evidence::verify(&bundle, &Registry::default(), Limits::default())).is_ok()
    }

    /// What `check operations.jsonl --level LEVEL` says.
    fn verdict(&self) -> Verdict {
        let (registry, budget) = (Registry::default(), Budget::default());
        let level: Level = self.manifest["options"]["level"].as_str().unwrap().parse().unwrap();
        let options = Options { levels: vec![level], ..Options::default() };
        let Ok((history, _)) = format::read(&mut self.operations().as_bytes(), "operations.jsonl", None, &budget)
        else {
            return Verdict::Error;
        };
        let scripting = Scripting::of(&history.header, &options, Limits::default(), &registry);
        let posed = scripting.pose(history, &options, &registry);
        scripting.answer(posed, &options, &registry, &budget).analysis.results[0].verdict()
    }

    /// Sets or removes a field of the header, and keeps the manifest in step, as a forger would.
    fn set(&mut self, field: &str, value: Option<Value>) {
        match &value {
            Some(value) => self.lines[0][field] = value.clone(),
            None => drop(self.lines[0].as_object_mut().unwrap().remove(field)),
        }
        match field {
            "initial" => self.manifest["options"][field] = json!(value.map(|value| value.to_string())),
            "model" | "pending" => self.manifest["options"][field] = json!(value),
            _ => {}
        }
    }

    fn alter(&mut self, rng: &mut fastrand::Rng) {
        let mut any = |values: Value| rng.choice(values.as_array().unwrap().clone());
        match any(json!([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])).unwrap().as_u64().unwrap() {
            0 => self.set("keys_split", None),
            1 => self.set("pending", any(json!(["unknown", "resolve"]))),
            2 => self.set("dialect", any(json!(["lincheck", "historycheck", "txn-v1", "plume"]))),
            3 => self.set("initial", any(json!([0, 1, null, [], {"0": 1}, {"1": [1]}]))),
            4 => self.set("model", any(json!(["register", "kv-register", "lin-kv", "max-register", "rw-register"]))),
            5 => self.set("from_table", Some(true.into())),
            6 => {
                let levels =
                    json!(["linearizable", "sequential", "causal", "eventual", "strict-serializable", "read-atomic"]);
                self.manifest["options"]["level"] = any(levels).unwrap();
            }
            7 => self.each_event(|event| drop(event.remove("key"))),
            8 => {
                let process = any(json!([0, 1, 2])).unwrap();
                let key = any(json!([0, 1, "0", "other"])).unwrap();
                self.each_event(|event| {
                    if event["process"] == process {
                        event.insert("key".into(), key.clone());
                    }
                });
            }
            9 => self.each_event(|event| {
                if let Some(key) = event.remove("key") {
                    event["value"] = json!([key, event["value"]]);
                }
            }),
            10 => self.each_event(|event| {
                let time = -event.remove("index").and_then(|index| index.as_i64()).unwrap_or(0) / 2;
                event.insert("time".into(), time.into());
            }),
            _ => self.each_event(|event| {
                if event["type"] == "ok" {
                    event["type"] = "info".into();
                }
            }),
        }
    }

    fn each_event(&mut self, edit: impl FnMut(&mut serde_json::Map<String, Value>)) {
        self.lines[1..].iter_mut().filter_map(Value::as_object_mut).for_each(edit);
    }
}

#[test]
fn check_agrees_with_whatever_verify_accepts() {
    let desk = Desk::new();
    desk.write("partitioned.star", PARTITIONED);
    let honest = [
        (register(1), ""),
        (register(2), ""),
        (transactions("nil"), "--level serializable"),
        (transactions("[1]"), "--level serializable"),
        (keyed(0), ""),
        (keyed(1), ""),
        (partitioned(0), "--model partitioned.star"),
        (partitioned(1), "--model partitioned.star"),
    ];
    let cases = std::env::var("HISTSWEEP_CASES").map_or(60, |cases| cases.parse().unwrap());
    let mut accepted = 0;
    for (number, (history, options)) in honest.iter().enumerate() {
        desk.bundle(&number.to_string(), history, options);
        let honest = Files::of(&desk, &number.to_string());
        assert!(honest.is_verified(), "{history}");
        for seed in 0..cases {
            let (mut forged, mut rng) = (honest.clone(), fastrand::Rng::with_seed(seed));
            for _ in 0..rng.u32(1..=3) {
                forged.alter(&mut rng);
            }
            if forged.is_verified() {
                accepted += 1;
                assert_eq!(
                    forged.manifest["verdict"],
                    forged.verdict().name(),
                    "{}\n{}",
                    forged.manifest,
                    forged.operations()
                );
            }
        }
    }
    assert!(accepted > cases / 2, "only {accepted} were accepted, so little was compared");
}

#[test]
fn a_pass_cannot_be_had_by_giving_operations_other_keys_than_the_script_does() {
    let desk = Desk::new();
    desk.write("partitioned.star", PARTITIONED);
    desk.bundle("pass", &partitioned(1), "--model partitioned.star");
    // The second store now names the first register, but is still recorded under the key of the second.
    let mut forged = Files::of(&desk, "pass");
    forged.each_event(|event| {
        if event["process"] == 1 {
            event["value"] = json!([0, 2]);
        }
    });
    assert_eq!(forged.verdict(), Verdict::Violation);
    assert!(!forged.is_verified());
}
