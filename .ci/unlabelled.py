"""Checks the inputs of a `wanted` folder that its labels.tsv cannot speak for."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb

BINARY, WANTED = sys.argv[1], Path(sys.argv[2])


def run(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, check=False)


def rows(history: Path, *options: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in run("check", history, "--json", *options).stdout.splitlines()]


def forgeries() -> None:
    bundles = [path for path in (WANTED / "forged").iterdir() if path.is_dir()]
    assert bundles
    for bundle in bundles:
        assert run("verify", bundle).returncode == 1, bundle


def faults(scratch: Path) -> None:
    run("sweep", WANTED / "faults", "--include", "*.edn", "--out", scratch / "results")
    anomalies = duckdb.read_parquet(str(scratch / "results" / "anomalies.parquet"))
    found = {Path(path).name: ",".join(active) for path, active in anomalies.select("path, active_faults").fetchall()}
    with (WANTED / "faults" / "expected.tsv").open() as table:
        expected = {row["path"]: row["active_faults"] or "" for row in csv.DictReader(table, delimiter="\t")}
    assert found == expected, found


def specifications(scratch: Path) -> None:
    folder = WANTED / "specifications"
    levels = rows(folder / "counter-overflows.edn", "--level", "linearizable,sequential,bounded,eventual")
    assert [row["verdict"] for row in levels] == ["consistent"] * 4, levels
    run("check", folder / "deep-value.edn", "--model", "register", "--bundle", scratch / "bundle")
    assert run("verify", scratch / "bundle").returncode == 0


def explanations() -> None:
    for name, anomaly, line, operation in [
        ("two-reads-disagree.edn", "stale-read", 8, "read → 1"),
        ("set-read-is-misquoted.edn", "lost-element", 10, "read → [61]"),
        ("nil-elements-hide-a-loss.txt", "lost-element", 8, "read → [nil nil 52]"),
    ]:
        [row] = rows(WANTED / "explanations" / name, "--explain")
        [culprit] = [op for op in row["counterexample"] if op["culprit"]]
        assert (row["anomalies"][0], culprit["return_line"], culprit["operation"]) == (anomaly, line, operation), row


with tempfile.TemporaryDirectory() as directory:
    forgeries()
    faults(Path(directory))
    specifications(Path(directory))
    explanations()
