"""report.html in headless Chromium."""

import functools
import http.server
import shutil
import threading
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
import synthetic
from archives import HOSTILE, event, operation, register, save, sweep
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
    # With an inferred model, a run that its own checker failed would be undecided.
    visit(page, sweep(run, tmp_path, 'model = "register"\n'))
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


def two_bugs():
    """The key a has a stale read, and the key b a value that nobody wrote."""
    writes = operation(0, "write", ["a", 1]) + operation(0, "write", ["a", 2]) + operation(0, "write", ["b", 1])
    reads = [
        event(kind, 1, "read", [key, value if kind == "ok" else None])
        for key, value in (("a", 1), ("b", 7))
        for kind in ("invoke", "ok")
    ]
    return writes + reads


@pytest.fixture(scope="module")
def ticketed(run, tmp_path_factory):
    """Versions that do not sort as text, a run with no version, and a run with two bugs, one of which has a ticket."""
    home = tmp_path_factory.mktemp("ticketed")
    for version in ("3.9", "3.10-rc1", "3.10"):
        save(home / f"archive/store/{version}/register/1/history.jsonl", register(stale=False))
    save(home / "archive/store/3.10/keyed/1/history.jsonl", two_bugs())
    save(home / "archive/store/3.10/about-stale-read/1/history.jsonl", register(stale=False))
    save(home / "archive/loose.jsonl", register(stale=False))
    label = "label = ['archive/(?<database>[^/]+)/(?<version>[^/]+)/(?<test>[^/]+)/']\n"
    (home / "pipeline.toml").write_text(label + '[[known]]\nsignature = "stale-read*"\nticket = "DB-17"\n')
    run("sweep", home / "archive", "--pipeline", home / "pipeline.toml", "--out", home / "results")
    return home / "results"


def test_the_first_screen_names_the_database_the_test_the_bug_and_its_ticket(page, recorded, ticketed):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, recorded)
    bug = page.locator("#bugs li").first
    expect(bug).to_be_in_viewport(ratio=1)
    for words in ("G2-item", "postgres 12.3", "list-append-serializable", "no ticket", "Write skew"):
        expect(bug).to_contain_text(words)
    visit(page, ticketed)
    expect(page.locator("#bugs li")).to_contain_text(["no ticket", "known as DB-17"])
    expect(page.locator("#covered, #rows .rest")).to_have_count(0)


@pytest.mark.parametrize(
    ("pending", "in_row", "at_top"),
    [(False, "nothing else was found", "Nothing else was found"), (True, "may hide another bug", "may hide another")],
)
def test_a_run_that_known_bugs_cover_says_whether_anything_else_was_found(page, run, tmp_path, pending, in_row, at_top):
    unfinished = [event("invoke", 5, "write", 9)] if pending else []
    save(tmp_path / "archive/history.jsonl", register(stale=True) + unfinished)
    (tmp_path / "pipeline.toml").write_text('[[known]]\nsignature = "stale-read*"\nticket = "DB-17"\n')
    options = ["--pipeline", tmp_path / "pipeline.toml", "--pending", "unknown"]
    run("sweep", tmp_path / "archive", *options, "--out", tmp_path / "results")
    visit(page, tmp_path / "results")
    expect(page.locator("#rows .rest")).to_have_text(in_row)
    expect(page.locator("#covered")).to_contain_text(at_top)


def test_luck_is_not_called_a_fix_and_one_violation_is_called_proof(page, recorded, troubled):
    visit(page, recorded)
    expect(page.locator("#comparison summary .badge")).to_have_text(["fixed", "possibly fixed"])
    visit(page, troubled)
    expect(page.locator("#comparison details", has_text="regressed").first).to_contain_text(
        "One violation proves a bug"
    )


def test_refusals_do_not_count_against_availability(page, recorded, troubled):
    visit(page, recorded)
    cell = page.locator("#service tr", has_text="list-append").locator("td").first
    expect(cell).to_contain_text("100% answered")
    expect(cell).to_contain_text("% refused, 16 runs")
    expect(page.locator("#service .answer")).to_contain_text("From the baseline (19 runs) to postgres 18.6 (19 runs)")
    visit(page, troubled)
    expect(page.locator("#service td").first).to_contain_text("no latency: no times were recorded")


def test_a_run_under_a_signature_leads_to_the_counterexample_of_that_signature(page, ticketed):
    for anomaly in ("stale-read", "garbage-read"):
        visit(page, ticketed)
        page.locator(".signature h3", has_text=anomaly).get_by_role("link").click()
        expect(page.locator("#matches")).to_have_text("1 of 6")
        page.click("#rows td.path > a")
        expect(page.locator("h1")).to_contain_text(anomaly)


def test_the_search_takes_paths_signatures_and_tickets_together(page, ticketed):
    visit(page, ticketed)
    signature = page.locator(".signature h3", has_text="stale-read").locator("code").inner_text()
    for typed, count in [("DB-17", 1), (f"{signature} keyed/1 db-17", 1), ("stale-read", 2), ("DB-17 3.9", 0)]:
        page.fill("#search", typed)
        expect(page.locator("#matches")).to_have_text(f"{count} of 6")
    page.fill("#search", "DB-17")
    expect(page.locator("#rows")).to_contain_text("known as DB-17")


def test_versions_sort_in_their_order_and_runs_with_none_come_last(page, ticketed):
    visit(page, ticketed)
    ascending = ["3.9", "3.10-rc1", "3.10", "3.10", "3.10"]
    for expected in (ascending, ascending[::-1]):
        page.get_by_role("button", name="Version").click()
        shown = page.locator("#rows td[data-title=Version]").all_inner_texts()
        assert [text.split("\n")[0] for text in shown] == [*expected, ""]
    expect(page.locator(".grid thead th[scope=col]")).to_have_text(["3.9", "3.10-rc1", "3.10", "no version"])


def test_the_scroll_keys_change_no_filter_after_a_click_on_a_square(page, recorded):
    visit(page, recorded)
    page.click(".grid a.violation")
    for key in ("ArrowDown", "PageDown", "End"):
        page.keyboard.press(key)
    expect(page.locator("#outcome")).to_have_value("")
    expect(page.locator("#matches")).to_have_text("16 of 44")


def test_on_a_phone_the_availability_table_keeps_its_row_names(page, ticketed):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, ticketed)
    table = page.locator("#service .scroll").first
    table.locator("tbody tr").first.scroll_into_view_if_needed()
    assert table.evaluate("table => table.scrollLeft = table.scrollWidth - table.clientWidth") > 0
    expect(table.locator("tbody th").first).to_be_in_viewport(ratio=0.95)


def test_a_served_page_gives_local_folders_as_text(browser, troubled):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=troubled)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_context() as context:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/report.html")
        server.shutdown()
        expect(page.locator("a[href^='file:']")).to_have_count(0)
        for place in (".where code", "#rows .logs code"):
            assert Path(page.locator(place).first.inner_text()).is_dir()


def test_the_page_uses_no_word_that_it_does_not_explain(page, troubled):
    visit(page, troubled)
    text = page.locator("body").evaluate(
        "body => [...body.children].map(part => part.matches('script') ? '' : part.textContent).join(' ')"
    )
    for word in ("group", "corrected p", "settled", "(none)", "Recorded", "Reduce", "Gravest", "ndecided"):
        assert word not in text
    expect(page.locator("#anomalies > p").first).to_contain_text("a short name for its shape")
