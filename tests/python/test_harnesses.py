"""Histories as other programs write them, and the examples that record one from a test."""

import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from conftest import ROOT

START = 1_767_225_600_000_000_000
COLUMNS = ["client", "call", "return", "f", "key", "input", "output"]


def rows(last_read):
    """Times a nanosecond apart, which no float can tell from one another."""
    return [
        [0, START + 1, START + 2, "write", "clé", 1, None],
        [0, START + 3, START + 4, "write", "clé", 2, None],
        [2, START + 4, None, "write", "clé", 3, None],
        [1, START + 5, START + 6, "read", "clé", None, last_read],
    ]


def frame(table, exact=True):
    columns = dict(zip(COLUMNS, zip(*table, strict=True), strict=True))
    return pd.DataFrame(columns | ({"return": pd.array(columns["return"], dtype="Int64")} if exact else {}))


def write_all(folder, table):
    for name, options in [("python.csv", {}), ("excel.csv", {"delimiter": ";", "quoting": csv.QUOTE_ALL})]:
        with (folder / name).open("w", newline="", encoding="utf-8-sig" if options else "utf-8") as out:
            csv.writer(out, **options).writerows([COLUMNS, *table])
    plain = frame(table)
    # pandas writes only the microseconds of a timestamp to JSON.
    times = {name: START // 1000 + (plain[name] - START) for name in ["call", "return"]}
    stamped = plain.assign(**{name: pd.to_datetime(own, unit="us", utc=True) for name, own in times.items()})
    for name, data in [("pandas", plain), ("stamped", stamped)]:
        data.to_csv(folder / f"{name}.csv")
        data.to_parquet(folder / f"{name}.parquet")
        data.to_json(folder / f"{name}.jsonl", orient="records", lines=True, date_format="iso", date_unit="ns")
    for name in ["duck.csv", "duck.tsv", "duck.json", "duck.parquet"]:
        duckdb.execute(f"COPY (FROM '{folder / 'python.csv'}') TO '{folder / name}'")


@pytest.mark.parametrize(("last_read", "verdict"), [(2, "consistent"), (1, "violation")])
def test_one_history_has_one_verdict_whoever_wrote_it(run, tmp_path, last_read, verdict):
    archive = tmp_path / "archive"
    archive.mkdir()
    write_all(archive, rows(last_read))
    count = len(list(archive.iterdir()))
    pd.DataFrame({"start": [1], "end": [2], "cpu": [3]}).to_csv(archive / "metrics.csv")
    pd.DataFrame({"start": [1], "end": [2], "cpu": [3]}).to_parquet(archive / "metrics.parquet")
    run("sweep", archive, "--out", tmp_path / "out")
    found = duckdb.sql(f"SELECT verdict, format, pending_operations FROM '{tmp_path}/out/verdicts.parquet'")
    assert found.fetchall() == [(verdict, "table", 1)] * count


def test_times_that_pandas_made_floats_are_refused(run, tmp_path):
    frame(rows(1), exact=False).to_csv(tmp_path / "lossy.csv")
    frame(rows(1), exact=False).to_parquet(tmp_path / "lossy.parquet")
    for name in ["lossy.csv", "lossy.parquet"]:
        assert "lost digits" in json.loads(run("check", tmp_path / name, "--json", code=4))["message"]


def test_other_columns_are_another_question(run, tmp_path):
    history = tmp_path / "history.csv"
    history.write_text("client,f,value,sent,received,logged\n0,write,1,1,2,9\n1,read,,3,4,9\n")
    for end, other, verdict in [("received", "logged", "violation"), ("logged", "received", "consistent")]:
        run("sweep", history, "--columns", f"call=sent,return={end},ignore={other}", "--out", tmp_path / "out")
        assert duckdb.sql(f"SELECT verdict FROM '{tmp_path}/out/verdicts.parquet'").fetchall() == [(verdict,)]


@pytest.mark.parametrize("name", ["operations.csv", "operations.parquet"])
def test_converted_operations_can_be_queried_and_checked(run, tmp_path, name):
    run("gen", "--keys", "3", "--ops", "200", "--fault", "stale-read", "--out", tmp_path / "history.edn")
    run("convert", tmp_path / "history.edn", "--out", tmp_path / name)
    assert duckdb.sql(f"SELECT count(DISTINCT key) FROM '{tmp_path / name}'").fetchall() == [(3,)]
    run("check", tmp_path / name, code=1)


@pytest.mark.parametrize("name", ["operations.csv", "operations.parquet"])
def test_a_converted_result_keeps_its_spelling(run, tmp_path, name):
    (tmp_path / "history.csv").write_text("call,return,f,input,output\n1,2,write,1,OK\n")
    run("convert", tmp_path / "history.csv", "--out", tmp_path / name)
    assert duckdb.sql(f"SELECT output FROM '{tmp_path / name}'").fetchall() == [("OK",)]


@pytest.mark.parametrize("command", [["go", "test", "-count=1", "."], [sys.executable, "test_store.py"]])
def test_an_example_passes_and_fails_with_the_explanation(command):
    folder = ROOT / "examples" / ("go" if command[0] == "go" else "python")
    path = f"{Path(os.environ['HISTSWEEP']).parent}{os.pathsep}{os.environ['PATH']}"
    for stale in ["", "1"]:
        variables = os.environ | {"PATH": path, "STALE": stale, "CGO_ENABLED": "0"}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
        assert (done.returncode != 0, "stale-read" in done.stdout + done.stderr) == (bool(stale),) * 2, done


def test_a_script_goes_through_shards_and_bundles_and_a_changed_one_is_checked_again(run, tmp_path):
    (tmp_path / "archive").mkdir()
    for name, answer in [("free", "false"), ("shared", "true")]:
        text = f"call,return,f,input,output\n1,2,acquire,a,true\n3,4,acquire,b,{answer}\n"
        (tmp_path / "archive" / f"{name}.csv").write_text(text)
    script = tmp_path / "lease.star"
    script.write_text((ROOT / "examples/models/lease.star").read_text())
    (tmp_path / "pipeline.toml").write_text('inputs = "archive"\nmodel = "lease.star"\n')

    def verdicts(out, *options):
        run("sweep", "--pipeline", tmp_path / "pipeline.toml", "--out", tmp_path / out, *options)
        return duckdb.sql(f"SELECT verdict FROM '{tmp_path / out}/verdicts.parquet' ORDER BY path").fetchall()

    expected = [("consistent",), ("violation",)]
    assert sorted(verdicts("one", "--shard", "1/2") + verdicts("two", "--shard", "2/2")) == expected
    assert verdicts("all") == expected
    [copy] = (tmp_path / "all/evidence").rglob("model.star")
    assert hashlib.sha256(script.read_bytes()).hexdigest() in run("verify", copy.parent)
    run("replay", copy.parent)
    run("check", copy.parent / "counterexample.jsonl", code=1)
    script.write_text("initial = None\ndef step(state, op):\n    return [state]\n")
    assert verdicts("all") == [("consistent",)] * 2


def test_a_recorded_etcd_report_is_one_history_wherever_it_lies(run, tmp_path):
    etcd = shutil.which("etcd") or pytest.fail("install etcd, and put it on PATH")
    archive = tmp_path / "archive"
    recorder = [sys.executable, ROOT / "datasets/recorders/record_etcd.py", "--bin", Path(etcd).parent]
    report = Path(subprocess.check_output([*recorder, "--out", archive, "--operations", "450"], text=True).strip())
    row = json.loads(run("check", report, "--json"))
    assert (row["format"], row["model"], row["verified"]) == ("etcd", "etcd", True)
    assert (row["verdict"], row["message"]) == ("consistent", None)
    run("check", report / "client-0/operations.json", code=4)

    for kind in ["gztar", "zip"]:
        shutil.make_archive(archive / kind, kind, report.parent)
    run("sweep", archive, "--out", tmp_path / "out")
    found = duckdb.sql(f"SELECT verdict, sha256 FROM '{tmp_path}/out/verdicts.parquet'").fetchall()
    assert found == [("consistent", row["sha256"])] * 3

    watch = min(report.glob("*/watch.json"))
    watches = watch.read_text()
    first, end = json.JSONDecoder().raw_decode(watches)
    first["Responses"].reverse()
    watch.write_text(json.dumps(first) + watches[end:])
    assert "watch-" in run("check", report, "--bundle", tmp_path / "bundle", code=1)
    run("verify", tmp_path / "bundle")
