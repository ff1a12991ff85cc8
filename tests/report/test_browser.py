import threading
from concurrent.futures import ThreadPoolExecutor
from difflib import unified_diff

import pytest
from playwright.sync_api import expect

import dme_plugin
from dme_plugin.report.write import write_report
from tests.report.browser import CHROMIUM, chromium, visit
from tests.report.runs import NUMBERS, FirstLine, model, ring_of_circles, run, walk
from tests.studies import support

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
MARKUP = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"><!-- $\\x$ &amp; 🙂 {{ 7 }}'
expect.set_options(timeout=60_000)


@pytest.fixture
def elsewhere():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """Fails the test on any error, breach of the page's policy, or request for anything but the page."""
    opened, complaints = browser.new_page(), []
    opened.set_default_timeout(60_000)
    opened.on("pageerror", lambda error: complaints.append(error))
    opened.on("console", lambda message: complaints.append(message.text))
    opened.on("request", lambda request: "report.html" in request.url or complaints.append(request.url))
    yield opened
    assert opened.evaluate("window.ran") is None
    opened.close()
    assert not complaints


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_from_models_and_problems_is_shown_as_typed(page, tmp_path):
    problem = NUMBERS | {"name": MARKUP, "prompt": MARKUP, "references": {MARKUP: 3.0}}
    best = run(tmp_path, lambda parent, rng: (f"🙂 {MARKUP}", f"{walk(parent, rng)}\n{MARKUP}"), problem).best
    visit(page, write_report(tmp_path))
    assert page.text_content("h1") == MARKUP
    assert page.text_content("#best-text") == best.text
    for selector in "#references", "#task", "#lineage":
        assert MARKUP in page.text_content(selector)
    page.click("#list .preview")
    expect(page.locator("#sample-title")).to_have_text(f"Sample {best.id}")
    assert page.text_content("dialog .candidate") == best.text
    assert page.text_content("dialog .reply mark") == f"{best.text}\n```"
    assert page.text_content("dialog .reply").startswith(f"🙂 {MARKUP}\n")
    assert page.text_content("dialog .feedback") == MARKUP[:100]
    assert MARKUP in page.text_content("dialog .prompt")
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_a_packing_is_drawn_and_its_samples_open(page, tmp_path):
    best = run(tmp_path, ring_of_circles, "circle_packing", samples=24, chains=1, batch=4, workers=1).best
    visit(page, write_report(tmp_path))
    boxes = page.eval_on_selector_all("#drawing svg path[clip-path]", "all => all.map(p => p.getBBox().width)")
    assert len(boxes) == 26 + 1
    assert min(boxes) > 5
    page.locator(f'#best svg a[href="#sample-{best.id}"]').last.click()
    expect(page.locator("dialog .candidate")).to_have_text(best.text)
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "#" not in url)
    page.select_option("#order", "first")
    page.click("#next")
    expect(page.locator("#list tbody a")).to_have_text(["21", "22", "23", "24"])
    expect(page.locator("#previous")).to_be_focused()
    page.fill("#q", "#7")
    page.keyboard.press("Enter")
    page.click("dialog .facts a")
    parent = list(dme_plugin.export(tmp_path))[6]["parent"]
    expect(page.locator("#sample-title")).to_have_text(f"Sample {parent}")
    assert fits_a_phone(page)


def test_a_study_has_its_tables_and_plots(page, tmp_path):
    (problem := tmp_path / "numbers.yaml").write_text("prompt: A number.\nevaluator: {kind: first_line}\n")
    strategies = ["best-of-n", {"strategy": "dme", "label": "</svg><script>$\\x$"}]
    study = {"strategies": strategies, "problems": [str(problem)], "seeds": 2}
    support.run(study, tmp_path / "study", model=model(walk), samples=8)
    visit(page, write_report(tmp_path / "study", runs=2))
    assert strategies[1]["label"] in page.locator("#standings td").all_text_contents()
    assert strategies[1]["label"] in page.locator("#plots svg text").all_text_contents()
    assert page.locator("#runs tr").count() == 1 + 4
    assert fits_a_phone(page)
    page.fill("#q", "best-of")
    expect(page.locator("#runs tbody tr:visible")).to_have_count(2)
    page.click("#runs a:visible")
    expect(page.locator("main > header p")).to_contain_text("best-of-n on")


def test_candidates_are_found_compared_and_taken_away_by_keyboard(page, tmp_path):
    texts = iter(["1\nx = f(a)", "3\nx = f(b) + NEEDLE", "3\nx = f(b) + NEEDLE", "oops", "2\nx = f(a, c)"])
    run(tmp_path, lambda parent, rng: next(texts), samples=5, batch=5, strategy="best-of-n")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, write_report(tmp_path))
    listed, title, press = page.locator("#list tbody a"), page.locator("#sample-title"), page.keyboard.press
    page.select_option("#status", "failed")
    expect(listed).to_have_text(["4"])
    page.click("#clear")
    page.keyboard.type("needle")
    expect(listed).to_have_text(["2", "3"])
    page.check("#unique")
    page.reload()
    expect(listed).to_have_text(["2"])
    page.fill("#q", "")
    expect(listed).to_have_text(["2", "5", "1", "4"])

    entries = page.evaluate("history.length")
    page.press("#row-2", "Enter")
    expect(title).to_have_text("Sample 2")
    press("ArrowRight")
    expect(title).to_have_text("Sample 5")
    press("c")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "2\nx = f(a, c)"
    with page.expect_download() as saved:
        press("d")
    assert (saved.value.suggested_filename, saved.value.path().read_text()) == ("sample-5.txt", "2\nx = f(a, c)\n")
    title.hover()
    page.mouse.down()
    page.mouse.move(2, 2)
    page.mouse.up()
    expect(title).to_be_visible()
    press("Escape")
    expect(page.locator("#row-5")).to_be_focused()
    assert page.evaluate("[history.length, history.state]") == [entries + 1, None]  # so Back leaves the page

    for box in "#tick-1", "#tick-5":
        page.press(box, "Space")
    page.click("#compare")
    expect(page.locator("dialog del")).to_have_text(["1"])
    assert "".join(page.locator("dialog ins").all_text_contents()) == "2, c"
    page.click("#close")
    with page.expect_download() as saved:
        page.click("#save")
    assert saved.value.path().read_text().splitlines()[1].startswith('2,,0,0,"ok",3,')
    assert page.locator("#scatter circle").count() == 3


def test_a_final_newline_is_no_change(page, tmp_path):
    (tmp_path / "start.txt").write_text("1\nsame\n")
    run(tmp_path / "run", lambda parent, rng: "2\nsame", NUMBERS | {"initial": tmp_path / "start.txt"}, samples=1)
    visit(page, write_report(tmp_path / "run"))
    expect(page.locator("#lineage .removed")).to_have_text(["1"])


def test_patches_are_shown_and_compared_file_by_file(page, tmp_path, monkeypatch):
    base = [f"line {n}\n" for n in range(40)]

    def patch(**edits):
        changed = {name: [*base[:at], "new\n", *base[at + 1 :]] for name, at in edits.items()}
        return "".join(
            f"diff --git a/{name} b/{name}\n" + "".join(unified_diff(base, lines, f"a/{name}", f"b/{name}"))
            for name, lines in changed.items()
        )

    async def by_length(self, text):
        return dme_plugin.Outcome("ok", float(len(text)))

    monkeypatch.setattr(FirstLine, "evaluate", by_length)
    texts = iter([patch(a=5, b=9), patch(a=30, b=9, c=0)])
    run(tmp_path, lambda parent, rng: next(texts), samples=2, strategy="best-of-n")
    visit(page, write_report(tmp_path))
    expect(page.locator("#best-text summary")).to_have_text(["a +1 −1", "b +1 −1", "c +1 −1"])
    page.evaluate("location.hash = 'sample-2&against=1'")
    expect(page.locator(".changes summary")).to_have_text(["a +2 −2", "b the same in both", "c +1 −1"])
    expect(page.locator(".changes .removed")).to_have_text(["new", "line 30", "line 0"])
    expect(page.locator(".changes .added")).to_have_text(["line 5", "new", "new"])


def test_a_watched_page_follows_the_run_and_keeps_the_readers_place(page, tmp_path, elsewhere):
    page.clock.install(time=0)
    page.clock.pause_at(1e6)
    paused, resume, written = threading.Event(), threading.Event(), threading.Event()

    class Pause(dme_plugin.Observer):
        def on_step(self, chain, step, selection):
            if step == 5:
                paused.set()
                resume.wait(120)

    search = elsewhere.submit(run, tmp_path, lambda p, rng: f"{walk(p, rng)}\ntext", observers=[Pause()], samples=160)
    try:
        assert paused.wait(60)
        watcher = elsewhere.submit(write_report, tmp_path, watch=True, on_written=lambda path: written.set())
        assert written.wait(60)
        visit(page, tmp_path / "report.html")
        assert page.text_content(".pill") == "Running"
        page.clock.set_system_time(4e9)  # long after the page was written
        page.reload()
        expect(page.locator(".pill")).to_contain_text("Was running at")
        page.focus("#order")
        page.evaluate(
            "document.querySelector('#next').click(); document.querySelector('#task').open = true;"
            "document.querySelector('#samples').scrollIntoView(); scrollBy(0, 50)"
        )
        top = page.locator("#samples").bounding_box()["y"]
    finally:
        resume.set()
    search.result(60)
    watcher.result(60)
    page.clock.run_for(6000)
    page.wait_for_selector("body[data-ready][data-reload='0']")
    assert page.text_content(".pill") == "Budget spent"
    assert page.text_content("#range") == "21–40 of 160"
    expect(page.locator("#order")).to_be_focused()
    assert page.locator("#task[open]").count() == 1
    assert page.locator("#samples").bounding_box()["y"] == pytest.approx(top, abs=2)
