//! The tables' contents and format.

use std::fs::File;
use std::sync::Arc;

use histsweep::internals::batch::tables::{self, AnomalyRow, KeyRow, Row, VerdictRow, Writer};
use parquet::file::metadata::KeyValue;

use crate::sandbox::{Sandbox, operation, stale};

#[test]
fn rows_survive_batches_and_row_groups() {
    let row = |index: u64| VerdictRow {
        path: format!("/é/{index}"),
        message: index.is_multiple_of(3).then(|| "it's \"quoted\"\n".into()),
        anomalies: vec!["G0".into(); index as usize % 3],
        labels: (0..index % 3).map(|label| (format!("k{label}"), index.to_string())).collect(),
        started_at: index.is_multiple_of(2).then(|| jiff::Timestamp::from_microsecond(index as i64).unwrap()),
        operations: index,
        ..VerdictRow::default()
    };
    let (sandbox, count) = (Sandbox::new(), 130_000);
    let mut writer = Writer::create(&sandbox.path(VerdictRow::FILE)).unwrap();
    writer.extend((0..count).map(row)).unwrap();
    writer.finish().unwrap();
    assert!(tables::Rows::<VerdictRow>::open(&sandbox.root).unwrap().map(Result::unwrap).eq((0..count).map(row)));
    let mut seen = 0;
    let visit = |read: &VerdictRow| {
        let VerdictRow { labels, message, anomalies, .. } = row(seen);
        assert_eq!(*read, VerdictRow { labels, message, anomalies, ..VerdictRow::default() });
        seen += 1;
    };
    tables::scan(&sandbox.root, &["labels", "message", "anomalies"], visit).unwrap();
    assert_eq!(seen, count);
}

#[test]
fn a_violation_has_its_anomaly_its_key_and_its_bundle() {
    let sandbox = Sandbox::new();
    let fault = "{:type :info, :process :nemesis, :f :start-partition}\n";
    let keyed = [("write", "1", "1"), ("write", "2", "2"), ("read", "nil", "1")];
    let keyed = keyed.map(|(f, input, output)| operation(f, &format!("[:x {input}]"), &format!("[:x {output}]")));
    sandbox.write("store/a.edn", [fault, &keyed.concat(), &operation("write", "[:y 1]", "[:y 1]")].concat());
    sandbox.sweep("");
    let (row, anomaly) = (sandbox.row("a.edn"), sandbox.table::<AnomalyRow>("out").remove(0));
    assert!(row.verified && row.minimal == Some(true) && row.counterexample_operations <= Some(3), "{row:?}");
    assert_eq!((&anomaly.path, &anomaly.anomaly, anomaly.key.as_deref()), (&row.path, &row.anomalies[0], Some("x")));
    assert!(anomaly.lines.contains(&7) && anomaly.active_faults == ["start-partition"], "{anomaly:?}");
    let keys: Vec<_> =
        sandbox.table::<KeyRow>("out").into_iter().map(|key| (key.key.unwrap(), key.verdict.name())).collect();
    assert_eq!(keys, [("x".into(), "violation"), ("y".into(), "consistent")]);
    sandbox.run(&format!("replay out/{}", row.evidence.unwrap())).exits(0);
}

#[test]
fn results_of_format_version_1_can_be_compared_merged_and_added_to() {
    let sandbox = Sandbox::with_store(1);
    sandbox.link("kept", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pipeline/results-v1"));
    sandbox.run("compare kept --by version --baseline 1.0 --candidate 1.1").exits(1).says("stale-read");
    let old = sandbox.table::<VerdictRow>("kept");
    assert!(old.iter().all(|row| row.checker_version == "0.1.0" && row.level_source.is_none()), "{old:?}");
    sandbox.run("merge kept --out out").exits(0);
    assert_eq!(sandbox.contents("out"), sandbox.contents("kept"));
    assert_eq!(sandbox.sweep(""), (1, 0));
    assert_eq!(sandbox.table::<VerdictRow>("out").len(), sandbox.table::<VerdictRow>("kept").len() + 1);
    assert_eq!(sandbox.row("store/0000.edn").level_source.as_deref(), Some("assumed"));
}

#[test]
fn results_of_format_version_2_can_be_compared_merged_and_added_to() {
    let sandbox = Sandbox::with_store(1);
    sandbox.link("kept", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pipeline/results-v2"));
    sandbox.run("compare kept").exits(1).says("stale-read").says("DB-1");
    let old = sandbox.table::<VerdictRow>("kept");
    assert!(old.iter().all(|row| row.checker_version == "0.2.0" && row.level_source.is_some()), "{old:?}");
    sandbox.run("merge kept --out out").exits(0).says("4 histories");
    assert_eq!(sandbox.contents("out"), sandbox.contents("kept"));
    assert_eq!(sandbox.sweep(""), (1, 0));
    assert_eq!(sandbox.table::<VerdictRow>("out").len(), old.len() + 1);
    sandbox.run("report out").exits(0);
}

#[test]
fn a_newer_format_is_refused_even_with_force() {
    let sandbox = Sandbox::with_store(1);
    sandbox.sweep("");
    let path = sandbox.path("out/verdicts.parquet");
    let schema = arrow_schema::Schema::new(vec![arrow_schema::Field::new("x", arrow_schema::DataType::Int64, true)]);
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(File::create(&path).unwrap(), Arc::new(schema), None).unwrap();
    writer.append_key_value_metadata(KeyValue::new("histsweep.format_version".into(), "4".to_owned()));
    writer.close().unwrap();
    let newer = std::fs::read(&path).unwrap();
    sandbox.run("sweep store --out out --force").exits(4).says("format version 4");
    sandbox.run("merge out --out merged").exits(4).says("format version 4");
    assert_eq!(std::fs::read(&path).unwrap(), newer);
}

#[test]
fn files_of_others_are_replaced_only_with_force() {
    for file in ["out/report.html", "out/keys.parquet"] {
        let sandbox = Sandbox::with_store(1);
        sandbox.write(file, "mine");
        for _ in 0..2 {
            sandbox.run("sweep store --out out").exits(2).says("--force");
        }
        assert_eq!(std::fs::read(sandbox.path(file)).unwrap(), b"mine");
        assert_eq!(sandbox.sweep("--force"), (1, 0));
    }
}

#[test]
fn the_suggested_query_quotes_its_path() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a.edn", stale());
    sandbox.run("sweep store --out it's[1]").exits(0).says("FROM 'it''s[[]1]/verdicts.parquet'");
    sandbox.run("sweep store --out $(x)").exits(0).says(r"duckdb -c 'SELECT test, verdict, count(*) FROM '\''$(x)/");
}
