"""The guides that lead to a nightly gate, followed literally."""

import os
import re
import subprocess
from pathlib import Path

from conftest import ROOT


def follow(guide, folder):
    """Saves the guide's files and runs its commands. Returns how many exit codes it claims, and what was printed."""
    text = (ROOT / "docs" / guide).read_text()
    for name, content in re.findall(r"Save this as `([^`]+)`.*?```\w+\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    script, claims = re.subn(r"(?m)^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', "".join(blocks))
    path = f"{Path(os.environ['HISTSWEEP']).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return claims, " ".join(done.stdout.split())


def test_each_command_exits_as_the_guide_says(tmp_path):
    claims, said = follow("gate.md", tmp_path)
    assert claims == 5
    assert '[[known]] signature = "G2-item:rw,rw"' in said
    assert "G1a (no ticket) in 1 run: seen in 7d03e5c" in said and "earlier versions, up to 09be713" in said


def test_a_raw_log_reaches_a_green_gate(tmp_path):
    claims, said = follow("harnesses.md", tmp_path)
    assert claims == 5
    assert "(line 9)" in said
    assert '[[known]] signature = "stale-read: kv-register read"' in said
