//! Bundles that were damaged, or forged with their hashes put right.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Desk, Ran, families, register};

const PARTS: [&str; 7] = [
    "operations.jsonl",
    "counterexample.jsonl",
    "derivation.json",
    "proof.json",
    "finding.json",
    "explanation.txt",
    "view.html",
];

pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A desk with the bundles `bad`, of a violation, and `good`, of a consistent history.
struct Forge(Desk);

impl Forge {
    fn new([violation, consistent]: &[String; 2]) -> Forge {
        let desk = Desk::new();
        desk.bundle("bad", violation, "");
        desk.bundle("good", consistent, "");
        Forge(desk)
    }

    fn each() -> impl Iterator<Item = Forge> {
        families().into_iter().map(|histories| Forge::new(&histories))
    }

    fn of_registers() -> Forge {
        Forge::new(&families()[0])
    }

    /// Starts the bundle `forged` afresh as a copy of another.
    fn copy(&self, bundle: &str) -> &Forge {
        fs::remove_dir_all(self.0.path("forged")).ok();
        fs::create_dir(self.0.path("forged")).unwrap();
        for file in fs::read_dir(self.0.path(bundle)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), self.0.path("forged").join(file.file_name())).unwrap();
        }
        self
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.0.read(name)).unwrap()
    }

    fn manifest(&self, edit: impl FnOnce(&mut Value)) -> &Forge {
        let mut manifest = self.json("forged/manifest.json");
        edit(&mut manifest);
        self.0.write("forged/manifest.json", &manifest.to_string());
        self
    }

    /// Replaces a part, and puts its hash right.
    fn put(&self, part: &str, text: &str) -> &Forge {
        self.0.write(&format!("forged/{part}"), text);
        self.manifest(|manifest| manifest["files"][part] = sha256(text).into())
    }

    fn take(&self, part: &str, bundle: &str) -> &Forge {
        self.put(part, &self.0.read(&format!("{bundle}/{part}")))
    }

    /// Removes a part, and its hash.
    fn drop(&self, part: &str) -> &Forge {
        fs::remove_file(self.0.path("forged").join(part)).unwrap();
        self.manifest(|manifest| _ = manifest["files"].as_object_mut().unwrap().remove(part))
    }

    fn run(&self, command: &str) -> Ran {
        self.0.run(&format!("{command} forged"))
    }

    #[track_caller]
    fn fails_both(&self, code: i32, words: &str) {
        self.run("verify").says(code, words);
        self.run("replay").says(code, words);
    }
}

#[test]
fn any_file_that_is_changed_missing_or_unlisted_is_noticed() {
    let forge = Forge::of_registers();
    for part in PARTS {
        let path = format!("forged/{part}");
        forge.copy("bad").0.write(&path, &(forge.0.read(&path) + " "));
        forge.fails_both(1, &format!("{part} does not match its hash"));
        fs::remove_file(forge.0.path(&path)).unwrap();
        forge.fails_both(1, &format!("{part} is missing"));
        forge.copy("bad").drop(part).run("verify").says(1, "is missing");
        forge.0.write(&path, "");
        forge.fails_both(1, &format!("{part} has no hash"));
    }
}

#[test]
fn a_manifest_that_cannot_be_understood_is_unreadable() {
    let forge = Forge::of_registers();
    for text in ["", "[]", "{\"format_version\":1}", &"[".repeat(100_000)] {
        forge.copy("bad").0.write("forged/manifest.json", text);
        forge.fails_both(4, "manifest.json");
    }
    forge.0.write("forged/manifest.json", "{\"format_version\":4,\"shape\":\"new\"}");
    forge.fails_both(4, "format version 4, and this program reads 1 to 3");
    forge.run("show").says(4, "use a newer histsweep");
}

#[test]
fn nothing_outside_the_bundle_is_read() {
    let forge = Forge::of_registers();
    // Each names or links to a sound file, so following it would succeed.
    let outside = forge.0.path("bad/proof.json");
    for name in ["../bad/proof.json", outside.to_str().unwrap()] {
        forge.copy("bad").manifest(|manifest| manifest["files"][name] = manifest["files"]["proof.json"].clone());
        forge.fails_both(4, "is not known");
    }
    for (part, code) in PARTS.map(|part| (part, 1)).into_iter().chain([("manifest.json", 4)]) {
        let path = forge.copy("bad").0.path("forged").join(part);
        fs::remove_file(&path).unwrap();
        symlink(format!("../bad/{part}"), &path).unwrap();
        forge.fails_both(code, "is a link or a special file");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_in_place_of_a_file_does_not_block() {
    let forge = Forge::of_registers();
    let path = forge.copy("bad").0.path("forged/proof.json");
    fs::remove_file(&path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    forge.fails_both(1, "is a link or a special file");
}

#[test]
fn another_history_is_rejected() {
    for forge in Forge::each() {
        forge.copy("bad").take("operations.jsonl", "good").fails_both(1, "does not hold");
        forge.copy("good").take("operations.jsonl", "bad").fails_both(1, "does not hold");
        forge.copy("bad").put("operations.jsonl", "{\"type\":").fails_both(1, "operations.jsonl is malformed");
    }
}

#[test]
fn another_counterexample_is_rejected_even_with_its_own_sound_proof() {
    let forge = Forge::of_registers();
    forge.0.bundle("other", &register(7), "");
    forge.copy("bad").take("counterexample.jsonl", "other").take("proof.json", "other");
    forge.run("verify").says(1, "does not follow from the operations");
    forge.take("derivation.json", "other").run("verify").says(1, "does not hold");
    for forge in Forge::each() {
        forge
            .copy("bad")
            .put("counterexample.jsonl", &forge.0.read("good/operations.jsonl"))
            .fails_both(1, "does not hold");
    }
}

#[test]
fn another_verdict_is_rejected() {
    for forge in Forge::each() {
        let claim = |verdict: &'static str| move |manifest: &mut Value| manifest["verdict"] = verdict.into();
        forge.copy("bad").manifest(claim("consistent")).fails_both(1, "it claims");
        forge.copy("bad").manifest(claim("unknown")).fails_both(1, "has no evidence");
        forge
            .copy("good")
            .manifest(claim("violation"))
            .take("finding.json", "bad")
            .fails_both(1, "it claims violation");
        forge
            .copy("bad")
            .manifest(|manifest| manifest["anomalies"] = json!(["G9"]))
            .run("replay")
            .says(1, "does not name");
    }
}

#[test]
fn other_options_are_rejected() {
    let forge = Forge::of_registers();
    for (option, value) in [("model", "counter"), ("initial", "1"), ("pending", "unknown"), ("level", "sequential")] {
        forge
            .copy("bad")
            .manifest(|manifest| manifest["options"][option] = value.into())
            .fails_both(1, "does not hold");
    }
}

#[test]
fn a_bundle_without_a_proof_does_not_verify_but_replays() {
    let forge = Forge::of_registers();
    for bundle in ["bad", "good"] {
        forge.copy(bundle).drop("proof.json").manifest(|manifest| manifest["proof_of"] = Value::Null);
        forge.run("verify").says(1, "it has no proof");
        forge.run("replay").says(0, "replayed");
    }
}

/// A copy of `value` with each number far out of range, and one with each outermost list emptied.
fn mutants(value: &Value, in_list: bool) -> Vec<Value> {
    let replaced = |place: &dyn Fn(&mut Value) -> &mut Value, inner: &Value, in_list| {
        let graft = |mutant| {
            let mut copy = value.clone();
            *place(&mut copy) = mutant;
            copy
        };
        mutants(inner, in_list).into_iter().map(graft).collect::<Vec<_>>()
    };
    match value {
        Value::Number(_) => vec![json!(4_000_000_000_u32)],
        Value::Array(items) => {
            let inner =
                items.iter().enumerate().flat_map(|(index, item)| replaced(&|list| &mut list[index], item, true));
            inner.chain((!in_list && !items.is_empty()).then(|| json!([]))).collect()
        }
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| replaced(&|map| &mut map[name], field, in_list)).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn an_edited_proof_is_rejected() {
    for forge in Forge::each() {
        for (bundle, other) in [("bad", "good"), ("good", "bad")] {
            forge.copy(bundle).take("proof.json", other).run("verify").says(1, "does not hold");
            let malformed = [json!(null), json!({}), json!({"trust": "me"})];
            for proof in mutants(&forge.json(&format!("{bundle}/proof.json")), false).into_iter().chain(malformed) {
                assert_eq!(forge.put("proof.json", &proof.to_string()).run("verify").code, 1, "{proof}");
            }
        }
    }
}

#[test]
fn an_edited_derivation_is_rejected() {
    for forge in Forge::each() {
        for derivation in mutants(&forge.copy("bad").json("bad/derivation.json"), false) {
            assert_eq!(forge.put("derivation.json", &derivation.to_string()).run("verify").code, 1, "{derivation}");
        }
    }
}

#[test]
fn an_edited_finding_cannot_crash_show() {
    for forge in Forge::each() {
        for finding in mutants(&forge.copy("bad").json("bad/finding.json"), false) {
            forge.put("finding.json", &finding.to_string());
            for command in ["show", "show --html -"] {
                assert!([1, 4].contains(&forge.run(command).code), "{finding}");
            }
        }
    }
}
