"""The page of one history, in headless Chromium."""

import pytest
from archives import HOSTILE_VALUE, event, register, save, write_skew
from playwright.sync_api import expect

# Counts what is drawn, which unlike a time is the same on every machine.
COUNT_BARS = """
window.bars = 0;
const fillRect = CanvasRenderingContext2D.prototype.fillRect;
CanvasRenderingContext2D.prototype.fillRect = function (...box) { window.bars++; fillRect.apply(this, box); };
"""


@pytest.fixture
def show(page, run, tmp_path):
    def show(events, code):
        run("show", save(tmp_path / "history.jsonl", events), "--html", tmp_path / "view.html", code=code)
        page.goto((tmp_path / "view.html").as_uri())
        expect(page.locator("#range")).not_to_be_empty()

    return show


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.inner_text("#range")


def hover_texts(page):
    """What the tip says at points all over the timeline."""
    page.locator("#timeline").scroll_into_view_if_needed()
    settle(page)
    return page.evaluate("""() => {
        const canvas = document.getElementById("timeline"), tip = document.getElementById("tip");
        const { left, right, top, bottom } = canvas.getBoundingClientRect(), texts = new Set();
        for (let clientY = top; clientY < bottom; clientY += 14) for (let clientX = left; clientX < right; clientX += 20) {
            canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
            if (!tip.hidden) texts.add(tip.textContent);
        }
        return [...texts];
    }""")


def test_a_stale_read_is_shown_in_its_context(page, show):
    show(register(stale=True), code=1)
    expect(page.locator("h1")).to_contain_text("stale-read")
    expect(page.locator("#counterexample .culprit")).to_contain_text("read → 6")
    texts = hover_texts(page)
    [culprit] = [text for text in texts if "called on line 28, completed on line 29" in text]
    assert "in the counterexample" in culprit and "during start-partition" in culprit
    assert any("in the legal prefix" in text for text in texts)


def test_a_consistent_history_shows_its_order(page, show):
    show(register(stale=False), code=0)
    expect(page.locator("#to-counterexample")).to_be_hidden()
    assert sum("of 14 in the legal order" in text for text in hover_texts(page)) == 14


def test_a_cycle_is_a_labelled_graph_whose_text_fits_its_boxes(page, show):
    show(write_skew("x"), code=1)
    expect(page.locator("#graph .edge")).to_have_count(2)
    expect(page.locator("#graph .label")).to_contain_text(["rw", "rw"])
    for node in page.locator("#graph .node").all():
        assert node.bounding_box() == pytest.approx(node.locator("rect").bounding_box(), abs=1)


@pytest.mark.parametrize(
    "events", [register(stale=True, last=HOSTILE_VALUE, fault=HOSTILE_VALUE), write_skew(HOSTILE_VALUE)]
)
def test_hostile_values_stay_text(page, show, events):
    show(events, code=1)
    assert any("</script><img" in text for text in hover_texts(page))
    expect(page.locator("#counterexample")).to_contain_text("</script><img")
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("events", [[event("invoke", 0, "write", 1)], [event("info", "nemesis", "kill")]])
def test_an_undecided_history_has_a_page_too(page, show, events):
    show(events, code=3)
    expect(page.locator("header")).to_contain_text("nothing-observed")
    hover_texts(page)


def test_a_hundred_thousand_operations_zoom_and_move_without_drawing_them_all(page, show):
    page.add_init_script(COUNT_BARS)
    show(register(stale=True, rounds=50_000), code=1)
    at_counterexample = settle(page)
    page.click("#to-all")
    assert settle(page) == "calls on lines 1 to 200004"
    assert 1000 < page.evaluate("bars") < 20_000

    seen = {settle(page)}
    box = page.locator("#timeline").bounding_box()

    def drag():
        page.mouse.move(box["x"] + 600, box["y"] + 30)
        page.mouse.down()
        page.mouse.move(box["x"] + 300, box["y"] + 30)
        page.mouse.up()

    for act in (
        lambda: page.click("#zoom-in"),
        drag,
        lambda: page.press("#timeline", "+"),
        lambda: page.dblclick("#timeline"),
    ):
        act()
        assert settle(page) not in seen
        seen.add(settle(page))

    page.fill("#line", "100001")
    page.press("#line", "Enter")
    assert any("write 25001\n" in text for text in hover_texts(page))
    page.click("#to-counterexample")
    assert settle(page) == at_counterexample
