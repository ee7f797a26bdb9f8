"""report.html in headless Chromium."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
import synthetic
from archives import HOSTILE, register, save, sweep
from playwright.sync_api import expect


def visit(page, results):
    page.goto((results / "report.html").as_uri())


@pytest.mark.parametrize("results", ["recorded", "troubled", "hostile"])
def test_every_link_works_after_the_directory_is_moved(page, request, results, tmp_path):
    moved = Path(shutil.copytree(request.getfixturevalue(results), tmp_path / "moved #1"))
    visit(page, moved)
    for link in map(urlparse, page.eval_on_selector_all("a", "links => links.map(link => link.href)")):
        target = Path(url2pathname(link.path))
        assert link.scheme == "file" and target.exists()
        assert target.is_relative_to(moved) or target.suffix != ".html"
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


def test_the_view_survives_a_reload_a_shared_link_and_back(page, recorded):
    def view():
        controls = [page.input_value(control) for control in ("#search", "#outcome")]
        return controls, page.inner_text("#matches"), page.inner_text("#rows"), page.inner_text("[aria-sort]")

    visit(page, recorded)
    page.click(".grid a.violation")
    page.fill("#search", "postgres")
    page.select_option("#outcome", "violation")
    page.get_by_role("button", name="Started").press("Enter")
    page.get_by_role("button", name="Started").press("Enter")
    chosen, address = view(), page.url
    assert chosen[1] == "10 of 44"
    page.reload()
    assert view() == chosen
    page.locator("#rows td.path > a").first.click()
    expect(page.locator("h1")).to_contain_text("violation")
    page.go_back()
    assert view() == chosen
    page.go_back()
    expect(page.locator("#matches")).to_have_text("44 of 44")
    page.goto("data:,elsewhere")
    page.goto(address)
    assert view() == chosen


def test_runs_are_found_by_path_label_signature_and_date(page, recorded):
    visit(page, recorded)
    page.select_option("#outcome", "violation")
    path = page.inner_text("#rows td.path > a")
    page.select_option("#outcome", "")
    for typed, count in [
        (f"./datasets/{path}:", 1),
        (f"/another/machine/{path}", 1),
        ("version=18.6", 19),
        ("2027-01-02 08:11:3", 5),
    ]:
        page.fill("#search", typed)
        expect(page.locator("#matches")).to_have_text(f"{count} of 44")
    bug = page.locator(".signature h3 a").first
    bug.click()
    expect(page.locator("#matches")).to_have_text(f"{bug.inner_text().split()[0]} of 44")
    page.fill("#search", "nowhere")
    expect(page.locator("#nothing")).to_contain_text("No run in this table")


def test_every_undecided_run_has_its_cause_and_every_disagreement_is_listed(page, run, tmp_path):
    for number in range(14):
        start = f"202701{number + 1:02}T000000.000Z"
        broken = save(tmp_path / "archive/db/1.0/broken" / start / "history.jsonl", register(False, rounds=number))
        broken.write_text(broken.read_text() + "{broken}\n")
        disputed = save(tmp_path / "archive/db/1.0/disputed" / start / "history.jsonl", register(stale=False))
        disputed.with_name("results.edn").write_text("{:linear {:valid? false}, :valid? false}")
    visit(page, sweep(run, tmp_path))
    page.locator("#undecided").get_by_role("link", name="List all 14").click()
    expect(page.locator("#rows .message")).to_contain_text([f"line {4 * number + 6}:" for number in range(14)])
    page.locator("#disagreements").get_by_role("link", name="List all 14").click()
    expect(page.locator("#rows tr", has_text="disagrees")).to_have_count(14)


def test_hostile_text_stays_text(page, hostile):
    visit(page, hostile)
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0
    for place in (".grid h3", ".grid tbody th", "#comparison h3", "#rows td.path", "#rates h3"):
        expect(page.locator(place).first).to_contain_text(HOSTILE)
    expect(page.locator("#anomalies")).to_contain_text("</script><img")


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, troubled):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, troubled)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for cell in page.locator("td.wide").all():
        assert cell.bounding_box()["width"] > 300
    page.select_option("#sort", "-operations")
    assert "sort=-operations" in page.url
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
