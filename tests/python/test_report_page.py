"""report.html in headless Chromium."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
import synthetic
from archives import HOSTILE
from playwright.sync_api import expect


def visit(page, results):
    page.goto((results / "report.html").as_uri())


@pytest.mark.parametrize("results", ["recorded", "troubled", "hostile"])
def test_every_link_works_after_the_directory_is_moved(page, request, results, tmp_path):
    moved = Path(shutil.copytree(request.getfixturevalue(results), tmp_path / "moved #1"))
    visit(page, moved)
    for link in map(urlparse, page.eval_on_selector_all("a", "links => links.map(link => link.href)")):
        target = Path(url2pathname(link.path))
        assert link.scheme == "file" and target.is_relative_to(moved) and target.is_file()
        assert not link.fragment or page.locator(f"#{link.fragment}").count() == 1
    page.get_by_role("link", name="Smallest counterexample").first.click()
    expect(page.locator("h1")).to_contain_text("violation")


def test_the_table_filters_and_sorts(page, recorded):
    visit(page, recorded)
    matches, rows = page.locator("#matches"), page.locator("#rows tr")
    expect(matches).to_have_text("44 of 44")
    page.click("#more")
    expect(rows).to_have_count(44)
    page.fill("#search", "SQLITE wal")
    expect(rows).to_have_count(3)
    page.click("[data-outcome=violation]")
    expect(matches).to_have_text("11 of 44")
    page.click(".grid a.violation")
    expect(matches).to_have_text("16 of 44")
    page.click("#unpick")
    page.get_by_role("button", name="Operations").click()
    expect(rows.first).to_contain_text("1,000")
    page.get_by_role("button", name="Operations").click()
    expect(rows.first).to_contain_text("3,000")


def test_hostile_text_stays_text(page, hostile):
    visit(page, hostile)
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0
    for place in (".grid h3", ".grid tbody th", "#comparison h3", "#rows td.path", "#rates h3"):
        expect(page.locator(place).first).to_contain_text(HOSTILE)
    expect(page.locator("#anomalies")).to_contain_text("</script><img")


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, troubled):
    page.set_viewport_size({"width": 400, "height": 800})
    visit(page, troubled)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_hundred_thousand_runs(page, run, tmp_path):
    synthetic.write_tables(tmp_path, 100_000)
    run("report", tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    visit(page, tmp_path)
    expect(page.locator("header")).to_contain_text("100,000 histories")
    page.locator(".grid a").last.click()
    expect(page.locator("#rows tr").first).to_contain_text("3.12")
