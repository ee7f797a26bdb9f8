"""The guide to checking a SQL database, followed literally against a throwaway PostgreSQL."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "datasets/recorders"))
from record_postgres import server

PROGRAMS = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))


@pytest.mark.skipif(not PROGRAMS, reason="Debian's package postgresql is not installed")
def test_each_command_exits_as_the_guide_says(tmp_path):
    guide = (ROOT / "docs/sql.md").read_text()
    (tmp_path / "record.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    blocks = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    script, claims = re.subn(r"(?m)^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', "".join(blocks))
    folders = [Path(os.environ["HISTSWEEP"]).resolve().parent, Path(sys.executable).parent, os.environ["PATH"]]
    with server(PROGRAMS[-1].parent, "nobody" if os.geteuid() == 0 else None) as address:
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=tmp_path,
            env={**os.environ, "PATH": os.pathsep.join(map(str, folders)), "DATABASE": address},
            capture_output=True,
            text=True,
            check=False,
        )
    assert (claims, done.returncode) == (3, 0), done.stdout + done.stderr
    assert "phantom" in done.stdout
