"""A study's plots, as matplotlib figures that belong to no window."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from .results import ProblemResults, StudyResults
from .standings import Standing
from .statistics import Estimate, Floats

_SIZE = 7.5, 4.2
_LEGEND_LETTERS = 64  # across the narrowest figure
_DASHES = ("solid", "dashed", "dotted", "dashdot")
MOST_PANELS = 24
_MOST_BANDS = 5  # with more, the bands hide one another
_BAR_GAP = 0.015  # of the budget


def figures(results: StudyResults) -> dict[str, Figure]:
    """Those of `success`, `best`, `rank`, `improvement` and `time` that apply to this study."""
    drawn = {
        "success": success_figure(results),
        "best": best_figure(results),
        "rank": rank_figure(results),
        "improvement": improvement_figure(results),
        "time": time_figure(results),
    }
    return {name: figure for name, figure in drawn.items() if figure}


def success_figure(results: StudyResults) -> Figure | None:
    if not any(row.success and row.success.value for row in results.standings):
        return None
    figure, axes = _by_budget(results, "success", "Success by budget", "runs that reached the target")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    top = min(1.02, max(0.05, axes.get_ylim()[1]))
    axes.set_ylim(-top / 50, top)
    return figure


def best_figure(results: StudyResults) -> Figure | None:
    """One panel if the problems share a scale, and otherwise one for each."""
    if not any(row.valid for row in results.standings):
        return None
    if results.standings[0].best:
        if all(row.best and row.best.value is None for row in results.standings):
            return None
        first = results.problems[0]
        score = "mean best accuracy" if first.accuracy else f"median best score ({_better(first.goal)})"
        return _by_budget(results, "best", "Best score by budget", score)[0]
    problems = results.problems[:MOST_PANELS]
    columns = min(3, len(problems))
    lines = math.ceil(len(problems) / columns)
    figure = Figure((3.6 * columns, 2.7 * lines + 0.6), layout="constrained")
    for index, problem in enumerate(problems, 1):
        _panel(figure.add_subplot(lines, columns, index), results, problem)
    some = f", on the first {len(problems)} problems" if len(problems) < len(results.problems) else ""
    figure.suptitle(f"Best score by budget{some}")
    return _finish(figure)


def problem_figure(results: StudyResults, problem: ProblemResults) -> Figure | None:
    """One panel of `best_figure`, alone."""
    if all(row.best and row.best.value is None for row in problem.standings):
        return None
    figure = Figure(_SIZE, layout="constrained")
    _panel(figure.add_subplot(), results, problem)
    return _finish(figure)


def rank_figure(results: StudyResults) -> Figure | None:
    if not results.lead:
        return None
    figure, axes = _by_budget(results, "rank", "Average rank by budget", "rank (1 is best)")
    axes.set_ylim(len(results.standings) + 0.1, 0.9)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def improvement_figure(results: StudyResults) -> Figure | None:
    if not results.lead:
        return None
    title = f"Probability of improvement over {results.baseline}"
    figure, axes = _by_budget(results, "improvement", title, "P(better) + P(tie) / 2")
    axes.axhline(0.5, color="0.4", linewidth=0.8, zorder=1)
    axes.set_ylim(-0.02, 1.02)
    return figure


def time_figure(results: StudyResults) -> Figure | None:
    if not (rows := results.standings):
        return None
    figure = Figure((7.5, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(rows))
    bars = axes.barh(places, [row.seconds for row in rows], color=[f"C{place % 10}" for place in places])
    axes.bar_label(bars, [f"{row.seconds:,.2f} s, {row.samples:,.0f} samples" for row in rows], padding=4, fontsize=9)
    axes.set_yticks(places, [row.strategy for row in rows])
    axes.set(title="Time a run", xlabel="seconds, on average", xlim=(0, 1.5 * axes.get_xlim()[1]))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return _without_mathtext(figure)


def _panel(axes: Axes, results: StudyResults, problem: ProblemResults) -> None:
    _draw(axes, [budget for budget in results.budgets if budget <= problem.budget], problem.standings, "best")
    axes.set_title(f"{problem.problem} ({_better(problem.goal)})", fontsize=9)
    axes.set_ylabel(f"{problem.average} best score")


def _better(goal: str) -> str:
    return f"{'higher' if goal == 'maximize' else 'lower'} is better"


def _by_budget(results: StudyResults, measure: str, title: str, label: str) -> tuple[Figure, Axes]:
    figure = Figure(_SIZE, layout="constrained")
    axes = figure.add_subplot(title=title, ylabel=label)
    _draw(axes, results.budgets, results.standings, measure)
    return _finish(figure), axes


def _draw(axes: Axes, budgets: Sequence[int], rows: Sequence[Standing], measure: str) -> None:
    """Each curve ends in a bar for its last interval."""
    bands, end = [], budgets[-1]
    for index, row in enumerate(rows):
        if not (curve := getattr(row.curves, measure)[: len(budgets)]):
            continue
        points = [point if isinstance(point, Estimate) else Estimate(point) for point in curve]
        value, low, high = np.array([(point.value, point.low, point.high) for point in points], float).T
        colour, dashes = f"C{index % 10}", _DASHES[index // 10 % len(_DASHES)]
        axes.plot(budgets, value, color=colour, linestyle=dashes, label=row.strategy, marker="o", markevery=[-1], ms=4)
        if np.isfinite(high[-1] - low[-1]):
            bands.append((low, high, colour))
    spread = np.ptp(values) if len(values := _later_values(axes, end)) else 0
    for place, (low, high, colour) in enumerate(bands, 1):
        axes.vlines(end * (1 + _BAR_GAP * place), low[-1], high[-1], color=colour, linewidth=2)
    # Bands as tall as the plot would only turn it grey.
    if len(rows) <= _MOST_BANDS and all(high[-1] - low[-1] < spread for low, high, _ in bands):
        for low, high, colour in bands:
            axes.fill_between(budgets, low, high, color=colour, alpha=0.1, linewidth=0)
    if measure == "best" and spread:
        shown = np.r_[values, [limits[-1] for band in bands for limits in band[:2]]]
        axes.set_ylim(shown.min() - np.ptp(shown) / 10, shown.max() + np.ptp(shown) / 10)
    axes.set(xlabel="samples", xlim=(0, end * (1.02 + _BAR_GAP * len(bands))))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _later_values(axes: Axes, budget: int) -> Floats:
    """Without the first few samples' values, which would squash the part where strategies differ."""
    points = np.concatenate([np.empty((0, 2)), *(line.get_xydata() for line in axes.lines)])
    return np.extract((points[:, 0] >= budget / 25) & np.isfinite(points[:, 1]), points[:, 1])


def _finish(figure: Figure) -> Figure:
    lines = list(figure.axes[0].lines)
    longest = max(len(str(line.get_label())) for line in lines)
    columns = max(min(_LEGEND_LETTERS // (longest + 9), len(lines)), 1)
    figure.set_figheight(figure.get_figheight() + 0.25 * math.ceil(len(lines) / columns))
    legend = figure.legend(
        lines, ["label"] * len(lines), loc="outside lower center", ncols=columns, frameon=False, title_fontsize=8
    )
    if any(axes.collections for axes in figure.axes):
        legend.set_title("with 95% intervals")
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set_text(line.get_label())  # given any other way, a label that starts with _ is dropped
    return _without_mathtext(figure)


def _without_mathtext(figure: Figure) -> Figure:
    """Labels are the user's text, not formulas."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
