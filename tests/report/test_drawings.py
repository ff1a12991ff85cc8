import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import dme_plugin
from dme_plugin.evaluators import bounds
from dme_plugin.registry import registry
from dme_plugin.report.drawing import Exhibit, Table
from dme_plugin.report.svg import inline_svg, plot_style
from dme_plugin.report.write import write_report
from tests.bounds.samples import VALID
from tests.report.pages import Page
from tests.report.runs import NUMBERS, run, walk


def draw(name, construction):
    score = getattr(bounds, name)(construction)
    with plot_style():
        figure = Figure()
        caption = registry().get("drawings", name)(Exhibit("", score, construction, None, None, None), figure)
        return score, figure, caption, inline_svg(figure)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", VALID)
def test_every_bound_problem_is_drawn(name):
    score, figure, caption, _ = draw(name, VALID[name])
    assert caption
    assert all(axes.has_data() for axes in figure.axes)
    if name in ("first_autocorrelation", "third_autocorrelation", "erdos_min_overlap"):
        assert figure.axes[1].lines[0].get_ydata().max() == pytest.approx(score)
    if name == "uncertainty_inequality":
        x, y = figure.axes[0].lines[1].get_data()
        assert x[y < 0].max() ** 2 / (2 * np.pi) == pytest.approx(score, rel=0.02)
    assert registry().get("drawings", name)(Exhibit("", 1.0, None, None, None, None), Figure()) is None


def test_half_a_million_steps_stay_small_and_keep_their_spike():
    heights = np.random.default_rng(0).random(524_288)
    heights[123_457] = 50
    _, figure, caption, svg = draw("second_autocorrelation", heights)
    assert "524,288 steps" in caption
    assert len(svg) < 100_000
    assert figure.axes[0].dataLim.y1 == pytest.approx(50 * 2 / heights.mean())


def test_a_data_sets_cases_come_from_the_record(tmp_path, monkeypatch):
    task = {"id": 7, "refined_prompt": "Digits.", "matches": ["12", "x9"], "non_matches": ["<b>"]}
    (dataset := tmp_path / "tasks.json").write_text(json.dumps([task]))
    run(tmp_path / "run", lambda parent, rng: r"^\d+$", "regex_eval", dataset=dataset, task=7, samples=1)
    compiled, original = [], re._compile
    monkeypatch.setattr(re, "_compile", lambda pattern, flags: compiled.append(pattern) or original(pattern, flags))
    text = Page(write_report(tmp_path / "run")).text
    assert '"x9" match ✗ wrong "12" match ✓ right "<b>" no match ✓ right 2 of 3' in text
    assert r"^\d+$" not in compiled
    dataset.unlink()
    assert "The drawing 'regex' failed" in Page(write_report(tmp_path / "run")).text


def labelled(best, figure):
    figure.subplots().set(title=r"$\nonsense$ </svg><script>", yscale="log", ylim=(1, 100))
    return f"<i>{best.text}</i>"


def fails_to_render(best, figure):
    figure.text(0, 0, r"$\nonsense$", parse_math=True)
    figure.subplots()


DRAWINGS = {
    "labelled": (labelled, r"10 100 $\nonsense$ </svg><script> <i>5</i>"),
    "tabled": (lambda best, figure: Table(["n"], [[n] for n in range(250)]), "199 50 more rows are left out"),
    "raises": (lambda best, figure: 1 / 0, "'raises' failed: ZeroDivisionError"),
    "unrenderable": (fails_to_render, "'unrenderable' failed: ValueError"),
    "missing": ("no.such.module:draw", "cannot load no.such.module"),
}


class _Plugin:
    @dme_plugin.hookimpl
    def register_drawings(self, register):
        for name, (drawing, _) in DRAWINGS.items():
            register(name, drawing)
        register("passes", lambda best, figure: None)


dme_plugin.add_plugin(_Plugin(), "test drawings")


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_plugins_drawing_stays_text_and_costs_only_itself(tmp_path, name):
    run(tmp_path, lambda parent, rng: "5", NUMBERS | {"name": name}, samples=1)
    text = Page(write_report(tmp_path)).text
    assert all(expected in text for expected in [DRAWINGS[name][1], "Best score so far", "Lineage of the best"])


def test_a_drawing_that_passes_leaves_it_to_the_evaluators(tmp_path):
    problem = {"name": "passes", "prompt": "Any.", "evaluator": {"kind": "regex", "matches": ["a"]}}
    run(tmp_path, walk, problem, samples=1)
    assert "0 of 1 examples are right" in Page(write_report(tmp_path)).text
