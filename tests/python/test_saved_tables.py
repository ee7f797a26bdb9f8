"""Random histories as pandas and DuckDB save them get the clean file's verdict, or a refusal that names the cause."""

import json
import os
import random

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CASES = int(os.environ.get("HISTSWEEP_CASES", "60"))
VALUES = [
    [1, 2, 3],
    [2**60 + 1, 2**60 + 2, 2**60 + 3],
    [0.1, 0.25, -7.5],
    ["1.1", "1.10", "1.100"],
    ["a", "a ", " a"],
    ["None", "NA", "NULL"],
    ["true", "True", "[1]"],
    ["007", "7", "a,b"],
]
NAMES = {
    "client": ["client", "process"],
    "call": ["call", "start"],
    "f": ["f", "op"],
    "key": ["key", "key", "key", "bucket"],
    "input": ["input", "arg"],
    "output": ["output", "result", "ret"],
}
CAUSES = ["is not read", "lost digits", "one value or two", "if its spaces are part"]


def random_rows(rng):
    """Each read gives the last value that was written to its key, or the one before."""
    values, written, rows = rng.choice(VALUES), {"x": [None, None], "y": [None, None]}, []
    for number in range(8):
        key, is_write = rng.choice("xy"), number == 0 or rng.random() < 0.5
        value = rng.choice(values) if is_write else written[key][rng.choice([-1, -1, -2])]
        written[key] += [value] * is_write
        is_pending = is_write and number > 0 and rng.random() < 0.1
        times = {"call": 10 * number, "return": None if is_pending else 10 * number + rng.randint(1, 9)}
        sides = {"input": value, "output": None} if is_write else {"input": None, "output": value}
        what = {"f": "write" if is_write else "read", "key": key}
        rows.append({"client": number, **times, **what, **sides, "latency_ms": rng.random(), "suite": "nightly"})
    return rows


def save_every_way(rows, folder, rng):
    names = {name: rng.choice(NAMES.get(name, [name])) for name in rows[0]}
    rows = [{names[name]: cell for name, cell in row.items()} for row in rows]
    frame = pd.DataFrame(rows)
    frame.to_csv(folder / "pandas.csv")
    frame.to_parquet(folder / "pandas.parquet")
    frame.to_json(folder / "pandas.jsonl", orient="records", lines=True)
    typed = pa.Table.from_pylist(rows)
    pq.write_table(typed, folder / "arrow.parquet")
    relation = duckdb.from_arrow(typed)
    relation.write_csv(str(folder / "duckdb.csv"))
    relation.write_parquet(str(folder / "duckdb.parquet"))


def test_a_saved_table_gets_no_other_verdict(run, tmp_path):
    for seed in range(CASES):
        rng, folder = random.Random(seed), tmp_path / "store" / str(seed)
        folder.mkdir(parents=True)
        rows = random_rows(rng)
        (folder / "clean.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        save_every_way(rows, folder, rng)
    run("sweep", tmp_path / "store", "--out", tmp_path / "out", "--evidence", "none")
    found = duckdb.sql(f"SELECT path, verdict, message FROM '{tmp_path}/out/verdicts.parquet'").fetchall()
    verdicts = {path: verdict for path, verdict, _ in found}
    assert len(found) == 7 * CASES
    for path, verdict, message in found:
        if verdict == "error":
            assert any(cause in message for cause in CAUSES), message
        else:
            assert verdict == verdicts[path.rsplit("/", 1)[0] + "/clean.jsonl"], path
    decided = list(verdicts.values())
    assert decided.count("violation") > CASES and decided.count("consistent") > CASES


def test_parquet_keeps_its_units_and_its_strings(run, tmp_path):
    def outcome(code, calls, returns, inputs, outputs):
        columns = {"call": calls, "return": returns, "f": ["write", "write", "read"]}
        pq.write_table(pa.table({**columns, "input": inputs, "output": outputs}), tmp_path / "a.parquet")
        return run("check", tmp_path / "a.parquet", code=code)

    stale = ([1, 2, None], [None, None, 1])
    outcome(1, pa.array([1, 3, 5], pa.duration("s")), pa.array([2000, 4000, 6000], pa.duration("ms")), *stale)
    outcome(1, pa.array([1, 3, 5], pa.time32("s")), pa.array([2000, 4000, 6000], pa.time32("ms")), *stale)
    assert "32-bit floats" in outcome(4, pa.array([1, 3, 5], pa.float32()), [2, 4, 6], *stale)
    assert "duration" in outcome(4, pa.array([1, 3, 5], pa.duration("s")), [2, 4, 6], *stale)
    times = ([1, 3, 5], [2, 4, 6])
    outcome(1, *times, ["a", "", None], pa.array([None] * 3, pa.string()))
    outcome(0, *times, ["1", "2", None], [None, None, 2])
    outcome(0, *times, [1.0, float("nan"), float("nan")], [float("nan")] * 3)
