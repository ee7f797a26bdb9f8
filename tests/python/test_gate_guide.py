"""The guide to a nightly gate, followed literally."""

import os
import re
import subprocess
from pathlib import Path

from conftest import ROOT


def test_each_command_exits_as_the_guide_says(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)
    script, claims = re.subn(r"(?m)^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', "".join(blocks))
    path = f"{Path(os.environ['HISTSWEEP']).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (claims, done.returncode) == (5, 0), done.stdout + done.stderr
    said = " ".join(done.stdout.split())
    assert '[[known]] signature = "G2-item:rw,rw"' in said
    assert "first seen in 7d03e5c" in said and "The last clean version is 09be713" in said
