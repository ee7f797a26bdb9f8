//! Random histories as pandas, DuckDB, Go and a spreadsheet would save them, with renamed and extra columns and awkward
//! values. Each gives the clean file's verdict or a refusal that names the cause, and never another verdict.
//!
//! `tests/python/test_saved_tables.py` does the same with pandas and DuckDB themselves, Parquet included.

use fastrand::Rng;
use histsweep::internals::check::analysis::Options;
use serde_json::{Value, json};

use super::{cases, read, verdict};

/// Each set has values that a careless reader would take for one another, or for an empty cell.
fn awkward_values(random: &mut Rng) -> Vec<Value> {
    let sets = [
        json!([1, 2, 3]),
        json!([1152921504606846977_u64, 1152921504606846978_u64, 1152921504606846979_u64]),
        json!([123456789012_u64, 123456789013_u64, 5]),
        json!([0.1, 0.25, -7.5]),
        json!(["1.1", "1.10", "1.100"]),
        json!(["a", "a ", " a"]),
        json!(["None", "NA", "NULL"]),
        json!(["true", "True", "TRUE"]),
        json!(["007", "7", "7.0"]),
        json!(["a,b", "say \"hi\"", "two\nlines"]),
    ];
    sets[random.usize(..sets.len())].as_array().unwrap().clone()
}

struct Op {
    client: usize,
    call: u64,
    /// `None` for a write that timed out.
    ret: Option<u64>,
    is_write: bool,
    key: Value,
    value: Value,
}

/// Every value that is read was written to that key, though perhaps long before.
fn random_ops(random: &mut Rng) -> Vec<Op> {
    let keys = if random.u8(..4) == 0 { awkward_values(random) } else { vec![json!("x"), json!("y")] };
    let (values, origin) = (awkward_values(random), [0, 1_767_225_600_000_000_000][random.usize(..2)]);
    let mut ops: Vec<Op> = Vec::new();
    for (client, call) in (0..8).zip((origin..).step_by(10)) {
        let (key, is_write) = (keys[random.usize(..2)].clone(), client == 0 || random.bool());
        let mut earlier = ops.iter().rev().filter(|op| op.is_write && op.key == key).map(|op| op.value.clone());
        let value = match is_write {
            true => values[random.usize(..values.len())].clone(),
            false => earlier.nth(usize::from(random.u8(..3) == 0)).unwrap_or(Value::Null),
        };
        let ret = (!is_write || client == 0 || random.u8(..10) > 0).then_some(call + random.u64(1..14));
        ops.push(Op { client, call, ret, is_write, key, value });
    }
    ops
}

type Column = (&'static str, Vec<Value>);

fn columns(ops: &[Op], random: &mut Rng) -> Vec<Column> {
    let mut named = |names: &[&'static str], cell: &dyn Fn(&Op) -> Value| -> Column {
        // The first name is one that we do not know.
        let name = if random.u8(..25) == 0 { names[0] } else { names[random.usize(1..names.len())] };
        (name, ops.iter().map(cell).collect())
    };
    let value_if = |is_write| move |op: &Op| if op.is_write == is_write { op.value.clone() } else { Value::Null };
    let mut columns = vec![
        named(&["thread", "client", "Process", "client_id"], &|op| json!(op.client)),
        named(&["t0", "call", "START"], &|op| json!(op.call)),
        named(&["t1", "return", "end"], &|op| json!(op.ret)),
        named(&["method", "f", "op"], &|op| json!(if op.is_write { "write" } else { "read" })),
        named(&["bucket", "key", "Key"], &|op| op.key.clone()),
    ];
    let apart = [
        named(&["sent", "input", "arg"], &value_if(true)),
        named(&["got", "output", "result", "ret"], &value_if(false)),
    ];
    let together = named(&["payload", "value", "val"], &|op| op.value.clone());
    let extras = [
        named(&["retries", "latency_ms", "duration"], &|op| json!(op.call % 7)),
        named(&["error", "note", "comment"], &|op| json!(op.ret.is_none().then_some("timed out, \"late\""))),
        named(&["seq", "id", "line"], &|op| json!(op.client)),
        named(&["type", "suite", "seed"], &|_| json!("nightly")),
    ];
    columns.extend(if random.bool() { apart.into() } else { vec![together] });
    columns.extend(extras.into_iter().filter(|_| random.bool()));
    random.shuffle(&mut columns);
    columns
}

fn plain(cell: &Value) -> String {
    cell.as_str().map_or_else(|| if cell.is_null() { String::new() } else { cell.to_string() }, str::to_owned)
}

/// `spell` gives a cell's text from the cell and its column, and `also_quotes` says what is quoted needlessly.
fn csv(
    columns: &[Column],
    delimiter: &str,
    spell: impl Fn(&Value, &[Value]) -> String,
    also_quotes: fn(&str) -> bool,
) -> String {
    let quoted = |text: String| {
        let is_quoted = text.contains(['"', '\n']) || text.contains(delimiter) || also_quotes(&text);
        if is_quoted { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    };
    let mut lines = vec![columns.iter().map(|column| column.0.to_owned()).collect::<Vec<_>>()];
    for row in 0..columns[0].1.len() {
        lines.push(columns.iter().map(|(_, cells)| quoted(spell(&cells[row], cells))).collect());
    }
    lines.iter().map(|line| line.join(delimiter) + "\n").collect()
}

/// It adds an unnamed index, and a column of integers that has an empty cell becomes one of floats.
fn as_pandas(columns: &[Column]) -> String {
    let index = ("", (0..columns[0].1.len()).map(Value::from).collect());
    let spell = |cell: &Value, column: &[Value]| match cell.as_f64().filter(|_| column.contains(&Value::Null)) {
        Some(float) => format!("{float:?}").replace('e', "e+"),
        None => plain(cell),
    };
    csv(&[&[index], columns].concat(), ",", spell, |_| false)
}

fn as_duckdb(columns: &[Column]) -> String {
    csv(columns, "|", |cell, _| plain(cell), |_| false)
}

/// `fmt.Sprint` of each cell, and `encoding/csv`, which quotes a leading space.
fn as_go_csv(columns: &[Column]) -> String {
    csv(columns, ",", |cell, _| if cell.is_null() { "<nil>".into() } else { plain(cell) }, |text| text.starts_with(' '))
}

fn as_go_json(columns: &[Column]) -> String {
    let row = |row: usize| columns.iter().map(|(name, cells)| (name.to_string(), cells[row].clone())).collect();
    Value::Array((0..columns[0].1.len()).map(row).map(Value::Object).collect()).to_string()
}

/// It saves a long number as it shows it. The strings are in cells that are formatted as text.
fn as_spreadsheet(columns: &[Column]) -> String {
    let spell = |cell: &Value, _: &[Value]| match cell.as_f64() {
        Some(number) if number >= 1e11 => format!("{number:.5E}").replace('E', "E+"),
        _ => plain(cell),
    };
    let text = csv(columns, ";", spell, |_| false);
    let rows =
        text.split('"').enumerate().map(|(n, part)| if n % 2 == 0 { part.replace('\n', "\r\n") } else { part.into() });
    format!("\u{feff}{}", rows.collect::<Vec<_>>().join("\""))
}

/// Jepsen's events, in which every value has its type.
fn clean(ops: &[Op]) -> String {
    let mut events = Vec::new();
    for op in ops {
        let f = if op.is_write { "write" } else { "read" };
        let event = |kind, value| json!({"type": kind, "process": op.client, "f": f, "key": op.key, "value": value});
        events.push((op.call, 0, event("invoke", op.is_write.then_some(&op.value))));
        events.extend(op.ret.map(|ret| (ret, 1, event("ok", Some(&op.value)))));
    }
    events.sort_by_key(|&(time, is_return, _)| (time, is_return));
    events.iter().map(|(.., event)| format!("{event}\n")).collect()
}

const CAUSES: [&str; 6] =
    ["not read", "there is no column", "lost digits", "one value or two", "if its spaces are part", "runs over"];

#[test]
fn a_saved_table_gives_the_clean_verdict_or_names_what_is_unclear() {
    let (mut violations, mut passes) = (0, 0);
    for seed in 0..cases(300) {
        let mut random = Rng::with_seed(seed);
        let ops = random_ops(&mut random);
        let expected = verdict(&clean(&ops), &Options::default());
        for save in [as_pandas, as_duckdb, as_go_csv, as_go_json, as_spreadsheet] {
            let text = save(&columns(&ops, &mut random));
            match read(&text).map_err(|error| error.to_string()) {
                Ok(_) => {
                    assert_eq!(verdict(&text, &Options::default()), expected, "seed {seed}\n{text}");
                    *(if expected == "violation" { &mut violations } else { &mut passes }) += 1;
                }
                // With too few known names, a file that is not called `.csv` is not taken for a table.
                Err(message) if message.contains("any known format") => {}
                Err(message) => assert!(CAUSES.iter().any(|it| message.contains(it)), "{message} in\n{text}"),
            }
        }
    }
    assert!(violations > cases(300) / 3 && passes > cases(300), "{violations} and {passes}");
}
