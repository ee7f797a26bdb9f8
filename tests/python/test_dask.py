"""The Dask driver gives the rows of a sweep on one machine, also when a worker is killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest
from distributed import Client, LocalCluster

DRIVER = Path(__file__).parents[2] / "pipelines" / "dask_sweep.py"
HISTSWEEP = str(Path(os.environ["HISTSWEEP"]).resolve())
TIMINGS = {"verdicts": "EXCLUDE (parse_ms, check_ms, reduce_ms)", "anomalies": "", "keys": "EXCLUDE (check_ms)"}


def operation(f, value, result):
    event = "{{:type :{}, :process 0, :f :{}, :value {}}}\n"
    return event.format("invoke", f, value) + event.format("ok", f, result)


def contents(directory):
    query = "SELECT * {} FROM read_parquet(?)"
    tables = [
        duckdb.execute(query.format(timings), [str(directory / f"{table}.parquet")]).fetchall()
        for table, timings in TIMINGS.items()
    ]
    return tables, sorted(bundle.name for bundle in (directory / "evidence").iterdir())


@pytest.fixture
def expected(tmp_path):
    """Fills tmp_path/store, and gives the contents of its sweep on one machine."""
    for index in range(60):
        run = tmp_path / "store" / f"test-{index % 3}" / f"20240101T1200{index:02}.000Z"
        run.mkdir(parents=True)
        seen = 1 if index % 5 == 0 else 2
        history = operation("write", 1, 1) + operation("write", 2, 2) + operation("read", "nil", seen)
        (run / "history.edn").write_text(history)
    subprocess.run([HISTSWEEP, "sweep", "store", "--out", "single"], cwd=tmp_path, check=True)
    return contents(tmp_path / "single")


def driver(*arguments):
    return [sys.executable, DRIVER, "--out", "out", "--shards", "6", *arguments]


def test_local_cluster(tmp_path, expected):
    command = driver("--histsweep", HISTSWEEP, "--", "store", "--fail-on", "violation")
    assert subprocess.run(command, cwd=tmp_path, timeout=120, check=False).returncode == 1
    assert contents(tmp_path / "out") == expected


def test_a_killed_worker_costs_nothing(tmp_path, expected):
    # Each shard notes the Dask worker that runs it and waits, so the kill is sure to land in the middle of a task.
    gated = tmp_path / "gated"
    gated.write_text('#!/bin/sh\necho $PPID >> workers\nuntil [ -e go ]; do sleep 0.05; done\nexec "$REAL" "$@"\n')
    gated.chmod(0o755)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    real = {"REAL": HISTSWEEP}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=real, **loopback) as cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        command = driver("--histsweep", gated, "--scheduler", cluster.scheduler_address, "--", "store")
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | real) as process:
            try:
                noted = tmp_path / "workers"
                while process.poll() is None and not (noted.exists() and noted.read_text()):
                    time.sleep(0.05)
                victim = int(noted.read_text().split()[0])
                assert victim in workers
                os.kill(victim, signal.SIGKILL)
            finally:
                (tmp_path / "go").touch()
            assert process.wait(timeout=120) == 0
    assert contents(tmp_path / "out") == expected


def test_wrong_usage_merges_nothing(tmp_path):
    command = driver("--histsweep", HISTSWEEP, "--", "store", "--level", "nonsense")
    done = subprocess.run(command, cwd=tmp_path, timeout=120, check=False, capture_output=True, text=True)
    assert done.returncode == 2
    assert "nonsense" in done.stderr
    assert not (tmp_path / "out" / "verdicts.parquet").exists()
