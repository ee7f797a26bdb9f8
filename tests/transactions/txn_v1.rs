//! The `txn-v1` reader, and the verdicts that only this format has.

use histsweep::internals::check::engine::transaction;
use histsweep::internals::check::format::{self, Format};
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::verdict::{Reason, Verdict};

use crate::support::{anomalies, conclude, jsonl, read, reason};

const STALE: &str = r#"{"schemaVersion": 1, "name": "a \"{[\\", "model": "strict-serializable",
"initial": {"x": "x0", "y": "y0"},
"transactions": [
  {"id": "R", "status": "committed", "start": 5, "end": 6, "ops": [{"type": "read", "key": "x", "version": "x0"}]},
  {"id": "W", "status": "committed", "start": 1, "end": 2, "ops": [
    {"type": "write", "key": "x", "version": "xa"},
    {"type": "write", "key": "x", "version": "x1"}]},
  {"id": "A", "status": "aborted", "start": null, "ops": [{"type": "write", "key": "x", "version": "x2"}]}],
"versionOrders": {
  "x": ["x0", "x1"]}}"#;

fn parse(text: &str) -> Result<History, String> {
    let read = format::read(&mut text.as_bytes(), "history.json", Some(Format::TxnV1), &Budget::default());
    read.map(|(history, _)| history).map_err(|error| error.to_string())
}

fn with(from: &str, to: &str) -> Result<History, String> {
    assert!(STALE.contains(from), "{from}");
    parse(&STALE.replacen(from, to, 1))
}

#[test]
fn intervals_order_transactions_only_when_apart() {
    let history = read(STALE);
    assert_eq!(history.header.level, Some(Level::StrictSerializable));
    for history in [read(&jsonl(&history)), history] {
        let conclusion = conclude(&history, Level::StrictSerializable);
        assert!(
            conclusion.findings()[0]
                .explanation
                .contains("transaction W (line 5) completed before transaction R (line 4)")
        );
        assert_eq!(transaction::check(&history, &[], &Budget::default()).1, Some(Level::Serializable));
    }
    let touching = with(r#""end": 2"#, r#""end": 5.0"#).unwrap();
    assert_eq!(conclude(&touching, Level::StrictSerializable).verdict(), Verdict::Consistent);
}

#[test]
fn a_missing_fact_is_unknown_unless_a_violation_stands_without_it() {
    let untimed = with(r#""end": 6, "#, "").unwrap();
    assert_eq!(reason(&conclude(&untimed, Level::StrictSerializable)), Some(Reason::MissingInterval));
    assert_eq!(conclude(&untimed, Level::Serializable).verdict(), Verdict::Consistent);
    let bystander = with(r#"{"id": "A""#, r#"{"id": "B", "status": "committed", "ops": []}, {"id": "A""#).unwrap();
    assert_eq!(anomalies(&bystander, Level::StrictSerializable), ["G-single-item-realtime"]);

    let window =
        with(r#"[{"type": "read""#, r#"[{"type": "read", "key": "y", "version": "y9"}, {"type": "read""#).unwrap();
    let (outcomes, strongest) = transaction::check(&window, &[Level::Serializable], &Budget::default());
    assert_eq!((reason(&outcomes[0].conclusion), strongest), (Some(Reason::UnknownReadSource), None));
    assert_eq!(outcomes[0].keys.iter().map(|key| key.unknown_source_reads).sum::<u64>(), 1);
    assert_eq!(anomalies(&window, Level::StrictSerializable), ["G-single-item-realtime"]);
}

#[test]
fn names_are_measured_in_utf16_units() {
    assert!(with(r#""id": "R""#, &format!(r#""id": "{}""#, "😀".repeat(128))).is_ok());
    assert!(with(r#""id": "R""#, &format!(r#""id": "{}a""#, "😀".repeat(128))).is_err());
}

#[test]
fn errors_name_line_and_cause() {
    for (from, to, line, cause) in [
        (r#""schemaVersion": 1"#, r#""schemaVersion": 2"#, 1, "must be 1"),
        (r#""schemaVersion": 1"#, r#""extra": 1"#, 1, "unknown field `extra`"),
        (r#""schemaVersion": 1"#, r#""n\u0061me": "b""#, 1, "duplicate field `name`"),
        (r#""strict-serializable""#, r#""causal""#, 1, "unknown variant `causal`"),
        (r#""strict-serializable""#, "null", 1, "invalid type: null"),
        (r#""y": "y0""#, r#""\u0078": "y0""#, 2, "duplicate key \"x\""),
        (r#""y": "y0""#, r#""y": """#, 2, "1 to 256"),
        (r#""y": "y0""#, r#""y": 0"#, 2, "invalid type: integer"),
        (r#""id": "R""#, r#""id": "R\u007f""#, 4, "control character"),
        (r#""id": "R", "#, "", 4, "missing field `id`"),
        (r#""id": "A""#, r#""id": "R""#, 8, "used twice"),
        (r#""aborted""#, r#""failed""#, 8, "unknown variant `failed`"),
        (r#""start": 5"#, r#""start": 7"#, 4, "ends before it starts"),
        (r#""start": 5"#, r#""start": "5""#, 4, "expected an integer"),
        (r#""start": 5"#, r#""start": -1"#, 4, "from 0 to 2^53-1"),
        (r#""start": 5"#, r#""start": 0.5"#, 4, "from 0 to 2^53-1"),
        (r#""end": 6"#, r#""end": 9007199254740992"#, 4, "from 0 to 2^53-1"),
        (r#"{"type": "read", "key": "x", "version": "x0"}"#, r#"["read", "x", "x0"]"#, 4, "expected an object"),
        (r#""x", "version": "xa""#, r#""z", "version": "xa""#, 6, "does not list the key"),
        (r#""xa""#, r#""x0""#, 6, "is the initial version"),
        (r#""x2""#, r#""xa""#, 8, "written twice"),
        (r#"["x0", "x1"]"#, r#"["x1"]"#, 10, "must begin with the initial version"),
        (r#"["x0", "x1"]"#, r#"["x0"]"#, 10, "lacks the committed version \"x1\""),
        (r#"["x0", "x1"]"#, r#"["x0", "xa", "x1"]"#, 10, "cannot hold \"xa\""),
        (r#"["x0", "x1"]"#, r#"["x0", "x1", "x2"]"#, 10, "cannot hold \"x2\""),
        (r#"["x0", "x1"]"#, r#"["x0", "x1", "x1"]"#, 10, "cannot hold \"x1\""),
        (r#""x": ["#, r#""z": ["#, 10, "does not list"),
        ("]}}", "]}} 1", 10, "trailing characters"),
    ] {
        let error = with(from, to).unwrap_err();
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{to}: {error}");
    }
}

#[test]
fn the_manual_and_the_schema_show_the_format_that_is_read() {
    let manual = include_str!("../../docs/reference/txn-v1.md");
    let example = manual.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(anomalies(&read(example), Level::Serializable), ["G2-item"]);
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../docs/reference/txn-v1.schema.json")).unwrap();
    for (pointer, place) in [("", r#""name""#), ("/$defs/transaction", r#""id""#), ("/$defs/op", r#""type""#)] {
        let error = with(place, r#""?""#).unwrap_err();
        let mut known: Vec<&str> = error.split('`').skip(3).step_by(2).collect();
        known.sort_unstable();
        let fields = schema.pointer(&format!("{pointer}/properties")).unwrap().as_object().unwrap();
        assert_eq!(fields.keys().collect::<Vec<_>>(), known);
    }
}
