"""The recorder that needs no server, checked by what histsweep makes of its histories."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(("mode", "code"), [("wal", 0), ("rollback-journal", 0), ("autocommit", 1)])
def test_sqlite_is_serializable_only_with_transactions(run, tmp_path, mode, code):
    recorder = [sys.executable, ROOT / "datasets/recorders/record_sqlite.py", "--out", tmp_path, "--mode", mode]
    history = subprocess.check_output([*recorder, "--transactions", "400"], text=True).strip()
    row = json.loads(run("check", history, "--json", code=code))
    assert (row["format"], row["level"], row["operations"]) == ("txn-v1", "strict-serializable", 400)
