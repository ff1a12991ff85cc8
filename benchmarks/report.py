"""Writing and opening the report of a 100,000-sample run, and of one with 32,000-token replies.

Both are DME on scripted replies. In the first, all scores differ and the lineage has 12,500 generations.
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import dme_plugin
from dme_plugin.registry import registry
from dme_plugin.report.drawing import Exhibit
from dme_plugin.report.svg import inline_svg, plot_style
from dme_plugin.report.write import write_report
from tests.report import runs
from tests.report.browser import CHROMIUM, chromium, visit
from tests.report.pages import Page

SAMPLES = 100_000
STEPS = 524_288


def verdict(figure, target):
    return "met" if figure < target else "MISSED"


def many_samples(out):
    runs.run(out, runs.walk, samples=SAMPLES)


def long_replies(out):
    words = [f"w{number:x}" for number in range(4096)]
    runs.run(out, lambda parent, rng: (" ".join(rng.choices(words, k=32_000)), runs.walk(parent, rng)), samples=1000)


# Each does something in the page, and says when that is done.
ACTIONS = {
    "open a sample": ("document.querySelector('#list .preview').click()", "$('sample').open"),
    "close it": ("$('close').click()", "!$('sample').open"),
    "sort": ("go({order: '-Characters'})", "$('range').textContent.startsWith('1–')"),
    "turn a page": ("$('next').click()", "$('range').textContent.startsWith('21–')"),
    "search": ("go({q: 'nowhere'})", "$('range').textContent.startsWith('No sample')"),
    "search again": ("go({q: 'elsewhere'})", "$('range').textContent.startsWith('No sample')"),
    "search replies": ("go({replies: 1})", "$('range').textContent.startsWith('No sample')"),
}
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def in_browser(browser, path):
    """Seconds on the clock and of the tab's CPU, for opening the page and for each action."""
    page = browser.new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")

    def clocks():
        page.evaluate(PAINTED)
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        return time.perf_counter(), metrics["ProcessTime"]

    readings = [(time.perf_counter(), 0.0)]
    visit(page, path)
    page.wait_for_selector("#list .preview:not(:empty)")
    readings.append(clocks())
    for action, done in ACTIONS.values():
        page.evaluate(action)
        while not page.evaluate(done):
            page.evaluate(PAINTED)
        readings.append(clocks())
    page.close()
    return np.diff(readings, axis=0)


def measure(title, make, out):
    make(out)
    print(title)
    wall, cpu = time.perf_counter(), time.process_time()
    path = write_report(out)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    began = time.process_time()
    samples = sum(1 for _ in dme_plugin.export(out))
    print(f"  written in {wall:.2f} s ({cpu:.2f} s of CPU, {cpu / (time.process_time() - began):.1f}x reading it all)")
    size, held = path.stat().st_size / 1e6, len(Page(path).samples())
    print(f"  {size:.2f} MB (target: under 10): {verdict(size, 10)}; holds {held:,} of {samples:,} candidates")
    if not CHROMIUM:
        print("  not opened: no chromium on PATH")
        return
    with chromium() as browser:
        times = np.median([in_browser(browser, path) for _ in range(3)], axis=0)
    print(f"  opens in {times[0, 0]:.2f} s (median of 3; target: under 2): {verdict(times[0, 0], 2)}")
    for name, (wall, cpu) in zip(["open the page", *ACTIONS], times, strict=True):
        print(f"    {name:15} {wall:.2f} s, {cpu:.2f} s of CPU")


def step_function():
    best = Exhibit("", 0.0, np.random.default_rng(0).random(STEPS).tolist(), None, None, None)

    def draw():
        with plot_style():
            registry().get("drawings", "second_autocorrelation")(best, figure := Figure())
            return inline_svg(figure)

    print(f"{STEPS:,} steps: drawn in {min(timeit.repeat(draw, number=1, repeat=3)):.2f} s, {len(draw()) / 1e3:.0f} kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure("80 samples, for scale", lambda out: runs.run(out, runs.walk), Path(folder, "small"))
        measure(f"{SAMPLES:,} short samples", many_samples, Path(folder, "short"))
        measure("1,000 replies of 32,000 words", long_replies, Path(folder, "long"))
    step_function()
