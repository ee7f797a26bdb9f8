"""The guides, followed literally, and the links of the whole manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "datasets/recorders"))
from record_postgres import server

POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))


def follow(guide, folder, **variables):
    """Saves the guide's files and runs its commands. Returns how many exit codes it claims, and what was printed."""
    text = (ROOT / "docs/guides" / guide).read_text()
    for name, content in re.findall(r"Save this as `([^`]+)`.*?```\w+\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    script, claims = re.subn(r"(?m)^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', "".join(blocks))
    folders = [Path(os.environ["HISTSWEEP"]).resolve().parent, Path(sys.executable).parent, os.environ["PATH"]]
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env={**os.environ, "PATH": os.pathsep.join(map(str, folders)), **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return claims, " ".join(done.stdout.split())


def test_a_store_is_swept_and_its_proofs_verify(tmp_path):
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    claims, said = follow("store.md", tmp_path)
    assert claims == 3
    assert "G2-item" in said


def test_a_ticket_turns_the_gate_green_until_a_new_bug(tmp_path):
    claims, said = follow("gate.md", tmp_path)
    assert claims == 5
    assert '[[known]] signature = "G2-item:rw,rw"' in said
    assert "G1a (no ticket) in 1 run: seen in 7d03e5c" in said and "earlier versions, up to 09be713" in said


def test_a_raw_log_reaches_a_green_gate(tmp_path):
    claims, said = follow("harnesses.md", tmp_path)
    assert claims == 5
    assert "(line 9)" in said
    assert '[[known]] signature = "stale-read: kv-register read"' in said


@pytest.mark.skipif(not POSTGRES, reason="Debian's package postgresql is not installed")
def test_a_sql_harness_finds_a_phantom(tmp_path):
    guide = (ROOT / "docs/guides/sql.md").read_text()
    (tmp_path / "record.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    with server(POSTGRES[-1].parent, "nobody" if os.geteuid() == 0 else None) as address:
        claims, said = follow("sql.md", tmp_path, DATABASE=address)
    assert claims == 3
    assert "phantom" in said


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("datasets/*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
