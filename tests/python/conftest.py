"""The binary under test, a sweep of the recorded datasets, and a browser."""

import os
import shutil
import subprocess
from pathlib import Path

import archives
import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def run():
    """Runs histsweep, asserts its exit code, and returns what it printed."""
    binary = os.environ.get("HISTSWEEP")
    if not binary:
        pytest.fail("set HISTSWEEP to the path of the histsweep binary")

    def run(*arguments, code=0):
        done = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def recorded(run, tmp_path_factory):
    """The results of sweeping the PostgreSQL and SQLite recordings."""
    out = tmp_path_factory.mktemp("recorded")
    inputs = [ROOT / "datasets/postgres", ROOT / "datasets/sqlite"]
    run("sweep", *inputs, "--level", "serializable", "--out", out)
    return out


@pytest.fixture(scope="session")
def troubled(run, tmp_path_factory):
    return archives.troubled(run, tmp_path_factory.mktemp("troubled"))


@pytest.fixture(scope="session")
def hostile(run, tmp_path_factory):
    return archives.hostile(run, tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.fail("install Chromium, and put it on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab that fails its test on any console error, dialog, or request that is not for a local file."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, offline=True)
    context.set_default_timeout(20_000)
    page = context.new_page()
    problems = []
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []
