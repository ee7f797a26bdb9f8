"""The page of one history, in headless Chromium."""

import re

import pytest
from archives import HOSTILE_VALUE, event, register, save, write_skew
from playwright.sync_api import expect

# Counts what is drawn, which unlike a time is the same on every machine.
COUNT_BARS = """
window.bars = 0;
const fillRect = CanvasRenderingContext2D.prototype.fillRect;
CanvasRenderingContext2D.prototype.fillRect = function (...box) { window.bars++; fillRect.apply(this, box); };
"""

# Keeps the text of the last drawing, each with its opacity.
KEEP_LABELS = """
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    window.labels?.push([this.globalAlpha, text]);
    fillText.call(this, text, ...place);
};
"""

COVERED_BY_LABELS = """() => [...document.querySelectorAll("#graph .label")].flatMap(label => {
    const box = label.getBBox(), shown = label.getBoundingClientRect();
    const holds = ({ x, y }) => x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height;
    const points = arrow => Array.from({ length: 50 }, (_, n) => arrow.getPointAtLength(arrow.getTotalLength() * n / 49));
    const meets = other =>
        other.left < shown.right && shown.left < other.right && other.top < shown.bottom && shown.top < other.bottom;
    return [
        ...[...document.querySelectorAll("#graph .edge")].filter(arrow => points(arrow).some(holds)),
        ...[...document.querySelectorAll("#graph rect")].filter(node => meets(node.getBoundingClientRect())),
    ].map(covered => covered.tagName);
})"""


def write(process, value):
    return [event(kind, process, "write", value) for kind in ("invoke", "ok")]


def read(process, value):
    return [event("invoke", process, "read"), event("ok", process, "read", value)]


def transaction(process, steps):
    return [event(kind, process, "txn", steps) for kind in ("invoke", "ok")]


def two_keys():
    """A stale read of the key a, long after a write to the key b on lines 3 and 4."""
    filler = [item for value in range(100) for item in write(1, ["c", value])]
    start = write(0, ["a", 0]) + write(1, ["b", 7]) + filler + write(1, ["b", 7])
    stale = [event("invoke", 2, "read", ["a", None]), event("ok", 2, "read", ["a", 1])]
    return start + write(0, ["a", 1]) + write(0, ["a", 2]) + stale


@pytest.fixture
def show(page, run, tmp_path):
    page.add_init_script(KEEP_LABELS)

    def show(events, code):
        run("show", save(tmp_path / "history.jsonl", events), "--html", tmp_path / "view.html", code=code)
        page.goto((tmp_path / "view.html").as_uri())
        expect(page.locator("#range")).not_to_be_empty()
        return tmp_path / "view.html"

    return show


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.inner_text("#range")


def drawn_labels(page):
    settle(page)
    page.evaluate("window.labels = []; dispatchEvent(new Event('resize'))")
    settle(page)
    return [tuple(label) for label in page.evaluate("labels")]


def go_to_line(page, line):
    page.fill("#line", str(line))
    page.press("#line", "Enter")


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


def test_a_long_history_is_held_around_its_counterexample_and_drawn_in_few_strokes(page, show):
    page.add_init_script(COUNT_BARS)
    assert show(register(stale=True, rounds=50_000), code=1).stat().st_size < 2_000_000
    expect(page.locator("#partial")).to_contain_text("20,000 of the 100,00")
    at_counterexample = settle(page)
    page.click("#to-all")
    assert settle(page) == "calls on lines 1 to 200004"
    assert 500 < page.evaluate("bars") < 20_000

    seen = {settle(page)}
    page.locator("#timeline").scroll_into_view_if_needed()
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

    go_to_line(page, 190_001)
    expect(page.locator("#details")).to_contain_text("write 47501\n")
    go_to_line(page, 100_001)
    expect(page.locator("#message")).to_contain_text("--around 100001")
    page.click("#to-counterexample")
    assert settle(page) == at_counterexample


def test_going_to_a_line_shows_its_operation_or_says_why_not(page, show):
    show(two_keys(), code=1)
    expect(page.locator("#key")).to_have_value('"a"')
    go_to_line(page, 3)
    expect(page.locator("#details")).to_contain_text('key "b"')
    assert (1, "write 7") in drawn_labels(page)
    there = settle(page)
    page.click("#to-counterexample")
    assert settle(page) != there
    page.press("#line", "Enter")
    assert settle(page) == there
    go_to_line(page, 9999)
    expect(page.locator("#message")).to_have_text("No operation is called or completed on line 9999.")


@pytest.mark.parametrize("typed", ["b", '"b"', ":b", " b "])
def test_a_key_is_found_however_it_is_spelled(page, show, typed):
    show(two_keys(), code=1)
    page.fill("#key", typed)
    expect(page.locator("#message")).to_be_empty()
    assert (1, "write 7") in drawn_labels(page)
    page.fill("#key", "a")
    assert (1, "write 7") not in drawn_labels(page)
    page.fill("#key", "nowhere")
    expect(page.locator("#message")).to_contain_text("has the key nowhere")
    assert all(alpha == 1 for alpha, _ in drawn_labels(page))


def test_transactions_are_filtered_by_the_keys_of_their_steps(page, show):
    show(transaction(5, [["append", [1, 2], 1]]) + transaction(6, [["append", 3, 1]]), code=0)
    page.fill("#key", "[1,2]")
    assert {text: alpha for alpha, text in drawn_labels(page) if "append" in text} == {
        "[append [1 2] 1]": 1,
        "[append 3 1]": 0.25,
    }


def test_faults_that_overlap_each_have_a_band(page, show):
    faults = [event("info", "nemesis", name) for name in ("start-partition", "start-clock-skew")]
    show(faults + write(0, 1) + read(0, 1), code=0)
    assert {"start-partition", "start-clock-skew"} <= {text for _, text in drawn_labels(page)}


def test_fifty_lanes_have_labels(page, show):
    show([event(kind, client, "write", client) for kind in ("invoke", "ok") for client in range(50)], code=0)
    assert {f"write {client}" for client in range(40)} <= {text for _, text in drawn_labels(page)}


def test_the_keyboard_steps_through_operations_and_the_address_keeps_the_choice(page, show):
    show(two_keys(), code=1)
    details = page.locator("#details")
    page.press("#counterexample .culprit", "Enter")
    expect(details).to_contain_text("the first that cannot be explained")
    page.keyboard.press("[")
    expect(details).to_contain_text("write 2")
    page.keyboard.press("ArrowLeft")
    expect(details).to_contain_text("write 1")
    page.keyboard.press("ArrowDown")
    expect(details).to_contain_text("process 1")
    page.fill("#key", "b")
    chosen, address = details.inner_text(), page.url
    for come_back in (page.reload, page.go_back, lambda: page.goto(address)):
        if come_back != page.reload:
            page.goto("data:,elsewhere")
        come_back()
        assert details.inner_text() == chosen
        expect(page.locator("#key")).to_have_value("b")
    page.press("#timeline", "Escape")
    expect(details).to_be_hidden()


def test_a_tap_shows_details_and_two_fingers_zoom(page, show):
    page.set_viewport_size({"width": 390, "height": 800})
    show(register(stale=False, rounds=200), code=0)
    page.locator("#timeline").scroll_into_view_if_needed()
    box, browser = page.locator("#timeline").bounding_box(), page.context.new_cdp_session(page)

    def touch(kind, *lefts):
        points = [{"x": box["x"] + left, "y": box["y"] + 60, "id": finger} for finger, left in enumerate(lefts)]
        browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def lines_in_sight():
        first, last = map(int, re.findall(r"\d+", settle(page)))
        return last - first

    before = lines_in_sight()
    touch("touchStart", 80, 300)
    touch("touchMove", 160, 220)
    touch("touchEnd")
    assert lines_in_sight() > 2 * before
    touch("touchStart", page.evaluate("pixelOf(lanes[1].find(op => op.call > sight.from + 5).call)"))
    touch("touchEnd")
    expect(page.locator("#details")).to_contain_text("called on line")


def test_a_phone_shows_the_whole_cycle_and_wide_cells(page, show):
    page.set_viewport_size({"width": 390, "height": 800})
    show(write_skew("a rather long key " * 3), code=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator("#chain .link:visible")).to_have_count(2)
    for part in page.locator("#chain .link, #counterexample .operation").all():
        box = part.bounding_box()
        assert box["width"] > 300 and box["x"] + box["width"] <= 390


@pytest.mark.parametrize("length", [2, 3, 4, 5, 7])
def test_long_keys_cover_no_arrow_and_no_box(page, show, length):
    keys = [f"a-key-that-goes-on-and-on-{number}" for number in range(length)]
    steps = [[["r", keys[number - 1], None], ["append", keys[number], 1]] for number in range(length)]
    show([event(kind, client, "txn", steps[client]) for kind in ("invoke", "ok") for client in range(length)], code=1)
    expect(page.locator("#graph .label")).to_have_count(length)
    assert page.evaluate(COVERED_BY_LABELS) == []


def lines_in_view(page):
    first, last = map(int, re.findall(r"\d+", settle(page)))
    return range(first, last + 1)


def kafka_skip():
    """One poll of three logs of thirty messages each. It skips the offset 15 of the key 8."""
    messages = {key: [[offset, 100 * key + offset] for offset in range(30)] for key in (7, 8, 9)}
    events = []
    for key, log in messages.items():
        for offset, value in log:
            events += [
                event("invoke", 0, "send", [["send", key, value]]),
                event("ok", 0, "send", [["send", key, [offset, value]]]),
            ]
    del messages[8][15]
    return events + [event("invoke", 1, "poll", [["poll"]]), event("ok", 1, "poll", [["poll", messages]])]


def test_zoom_magnifies_what_is_in_view_and_not_the_chosen_operation(page, show):
    show(two_keys(), code=1)
    go_to_line(page, 3)
    page.click("#to-counterexample")
    before = lines_in_view(page)
    page.click("#zoom-in")
    after = lines_in_view(page)
    assert set(after) < set(before)
    page.click("#zoom-out")
    assert set(after) < set(lines_in_view(page))


def test_the_button_shows_all_of_a_counterexample_that_is_spread_out(page, show):
    filler = [item for value in range(400) for item in write(1, ["c", value])]
    stale = [event("invoke", 2, "read", ["a", None]), event("ok", 2, "read", ["a", 1])]
    show(write(0, ["a", 1]) + write(0, ["a", 2]) + filler + stale, code=1)
    expect(page.locator("#message")).to_contain_text("2 of the counterexample's operations are out of view")
    page.click("#to-counterexample")
    assert {1, 3, 805} <= set(lines_in_view(page))


def test_choosing_a_key_goes_to_its_operations(page, show):
    show(write(3, ["far", 9]) + two_keys(), code=1)
    assert 1 not in lines_in_view(page)
    page.fill("#key", "far")
    assert (1, "write 9") in drawn_labels(page)


def test_a_line_that_is_left_out_is_not_called_empty(page, show):
    slow = [event("invoke", 20, "read")]
    events = slow + register(stale=True, rounds=10_500)
    events.insert(len(events) - 5, event("fail", 20, "read"))
    show(events, code=1)
    go_to_line(page, len(events) - 5)
    expect(page.locator("#message")).to_contain_text("holds only part of the history")


def test_it_says_what_was_not_recorded(page, show):
    show(register(stale=True), code=1)
    expect(page.locator("#unrecorded")).to_have_text("The nodes and times of these operations were not recorded.")
    page.click("#counterexample .culprit")
    expect(page.locator("#details")).to_contain_text("node not recorded")
    expect(page.locator("#details")).to_contain_text("time not recorded")


def test_a_fault_shows_its_start_and_end_and_one_that_ended_is_not_active_at_the_time(page, show):
    start, stop = ([event("info", "nemesis", name)] for name in ("start-partition", "stop-partition"))
    events = write(0, 1) + start + write(0, 2) + stop + read(1, 1)
    show([{**item, "time": second * 10**9} for second, item in enumerate(events, 1)], code=1)
    expect(page.locator(".faults")).to_have_text("Faults active only during the other operations: start-partition")
    told = "fault start-partition\nbegan on line 3, elapsed 3.000000 s\nended on line 6, elapsed 6.000000 s"
    assert told in hover_texts(page)
    page.click("#timeline", position={"x": page.evaluate("pixelOf(faults[0].from + 1)"), "y": 8})
    assert page.inner_text("#details") == told
    page.press("#timeline", "Escape")
    go_to_line(page, 6)
    assert page.inner_text("#details") == told


def test_a_long_poll_is_cut_around_the_key_at_fault_and_can_be_shown_whole(page, show):
    show(kafka_skip(), code=1)
    poll = page.locator("#counterexample .culprit .operation")
    expect(poll.locator("> code")).to_contain_text(re.compile(r'"8" \[[^"]*\[16 816\]'))
    poll.get_by_text("Show all of it").click()
    assert len(re.findall(r"\[\d+ \d+\]", poll.locator(".whole").inner_text())) == 89
    go_to_line(page, 182)
    expect(page.locator("#details")).to_contain_text("[20 920] [21 921]")


def test_a_kafka_page_counts_and_filters_its_keys(page, show):
    show(kafka_skip(), code=1)
    expect(page.locator("header")).to_contain_text("3 keys")
    expect(page.locator("#key")).to_have_value("8")
    page.fill("#key", "7")
    page.click("#previous")
    expect(page.locator("#details")).to_contain_text("key 7")
    expect(page.locator("#notation")).to_contain_text("Each pair is an offset and a message")


@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ("--model rw-register --rows --fault phantom", "A scan, with its predicate and its rows"),
        ("--model etcd --fault watch-drops-event", "The responses of a watch"),
    ],
)
def test_the_notation_of_scans_and_watches_is_explained(page, run, tmp_path, options, meaning):
    run("gen", *options.split(), "--operations", "20", "--out", tmp_path / "history.edn")
    run("show", tmp_path / "history.edn", "--html", tmp_path / "view.html", code=1)
    page.goto((tmp_path / "view.html").as_uri())
    expect(page.locator("#notation")).to_contain_text(meaning)


def test_terms_are_explained_where_they_appear(page, show, run, tmp_path):
    show(write_skew(60), code=1)
    expect(page.locator("#anomaly")).to_contain_text("Write skew")
    expect(page.locator("#level")).to_contain_text("appear to run one at a time")
    expect(page.locator("#arrows")).to_contain_text(re.compile(r"rw (60|2)Read, then write: the first read key \1"))

    events = [event("invoke", 9, "cas", [7, 8])] + register(stale=True)
    history = save(tmp_path / "nodes.jsonl", [{**item, "node": f"host-{item['process']}"} for item in events])
    run("check", history, "--bundle", tmp_path / "bundle", code=1)
    page.goto((tmp_path / "bundle/view.html").as_uri())
    expect(page.locator("#notation dt")).to_contain_text(["cas [1 2]", "pending", "#3"])
    expect(page.locator("#order")).to_contain_text("The legal prefix is")
