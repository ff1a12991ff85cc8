"""A run's charts. Each holds a bounded number of marks, however long the run."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from .history import History, bounded
from .svg import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, inline_svg

REFERENCE_COLOURS = ORANGE, GREEN, PURPLE, RED
_TERMS = ("reward", "Reward", BLUE), ("rarity", "Rarity", ORANGE), ("prior", "Length prior", GREEN)
_GRID = 110, 44  # at most one dot to a cell
_BINS = 40
_FEW_SCORES = 20  # too few to call any an outlier
_MOST_CHAINS = 8
_MOST_CHANGES = 100
_MOST_CORNERS = 600


class Chart(NamedTuple):
    title: str
    svg: Markup
    caption: str
    samples: Sequence[int] = ()  # that its dots open


def progress_chart(history: History) -> Chart | None:
    if not history.signed_scores:
        return None
    sign, last = history.sign, max(*history.entries, 1)
    ids, signed_scores = np.array(list(history.signed_scores)), np.array(list(history.signed_scores.values()))
    low, high = _window(history)
    figure, axes = _new(
        "Score" if sign > 0 else "Score (lower is better)", last, height=3.4 if history.result.references else 4.3
    )
    inside = np.flatnonzero(signed_scores >= low)
    cells = np.floor(ids[inside].clip(0) / last * _GRID[0]) * 1000 + np.floor(
        (signed_scores[inside] - low) / (high - low) * _GRID[1]
    )
    dots = inside[np.unique(cells, return_index=True)[1]]
    _dots(axes, ids[dots], sign * signed_scores[dots], s=11, color=GREY, alpha=0.65)
    for value, colour in zip(history.result.references.values(), cycle(REFERENCE_COLOURS), strict=False):
        axes.axhline(bounded(value), color=colour, linewidth=1, linestyle=(0, (4, 3)))
    records = _thinned(history.records)
    scores = [sign * history.signed_scores[number] for number in records]
    axes.step(np.clip([*records, last], 0, None), [*scores, scores[-1]], where="post", color=BLUE, linewidth=1.8)
    _dots(axes, records, scores, s=22, color=BLUE, zorder=3)
    _set_window(axes, history, low, high)
    _mark_changes(axes, history)
    caption = "A dot opens its sample."
    if history.result.best and history.result.best.interval:
        caption += " Dots beyond the line may be luck. The bar is the best's 95% interval."
        axes.plot([last, last], list(map(bounded, history.result.best.interval)), color=BLUE, linewidth=1.8)
    if len(dots) < len(inside):
        caption += " Overlapping dots are merged."
    if hidden := len(ids) - len(inside):
        caption += f" Far worse scores are off the scale: {hidden:,} of them."
    return Chart("Best score so far", inline_svg(figure), caption, [*records[::-1], *ids[dots].tolist()])


def diagnostic_charts(history: History) -> list[Chart]:
    charts = [_terms(history), _ess(history)] if len(history.choices) > 1 else []
    if any(len(states) > 1 for states in history.states.values()):
        charts.append(_chains(history))
    if len(history.finished) >= 16 and (history.failures or history.repeats):
        charts.append(_outcomes(history))
    return charts


def _terms(history: History) -> Chart:
    figure, axes = _new("Spread within a batch (nats)", max(history.entries))
    at, top = _binned(history, "at"), 1.0
    for term, label, colour in _TERMS:
        if (spreads := _binned(history, term, np.median)).any() or term != "prior":
            axes.plot(at, spreads, ".-", color=colour, label=label, linewidth=1.3, markersize=4, clip_on=False)
            top = max(top, *spreads)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set_ylim(0, top * 2)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value < 1e7 else f"{value:.0e}")
    _legend(figure)
    caption = "How far each term of the log-weight differs between siblings. The larger has more say in the pick."
    return Chart("Terms of the weight", inline_svg(figure), caption)


def _ess(history: History) -> Chart:
    figure, axes = _new("Children", max(history.entries))
    at = _binned(history, "at")
    for name, label, colour in ("children", "With a weight", GREY), ("ess", "Effective", BLUE):
        axes.plot(at, _binned(history, name), ".-", color=colour, label=label, linewidth=1.3, markersize=4)
    axes.set_ylim(0, 1.08 * max(choice.children for choice in history.choices))
    _legend(figure)
    caption = "Near 1, one child has all the weight, as is usual at a large β. Near the grey line, picks are random."
    return Chart("Effective sample size", inline_svg(figure), caption)


def _chains(history: History) -> Chart:
    figure, axes = _new("Score", max(history.entries))
    for (_, chain), states in history.states.items():
        if chain >= _MOST_CHAINS:
            continue
        at, current = zip(*_thinned(sorted(states)), strict=True)
        scores = [history.sign * history.signed_scores[number] for number in current]
        axes.step(at, scores, where="post", linewidth=1.2, color=f"C{chain}", marker="." * (len(at) == 1))
    _mark_changes(axes, history)
    _set_window(axes, history, *_window(history))
    caption = "The score of the candidate that each chain was on."
    if len({restarts for restarts, _ in history.states}) > 1:
        caption += " A line ends where a change of settings began new chains."
    if (chains := history.spec.search.chains) > _MOST_CHAINS:
        caption += f" The first {_MOST_CHAINS} of {chains:,} chains are drawn."
    return Chart(f"Where the chain{'s' * (len(history.states) > 1)} went", inline_svg(figure), caption)


def _outcomes(history: History) -> Chart:
    figure, axes = _new("Share of samples", max(history.entries))
    entries = history.finished
    kinds = np.array([2 if entry.score is None else int(entry.repeat) for entry in entries])
    bins = min(_BINS, len(entries) // 8)
    edges = [part[0] - 1 for part in np.array_split([entry.id for entry in entries], bins)] + [entries[-1].id]
    shares = [[part.mean() for part in np.array_split(kinds == kind, bins)] for kind in range(3)]
    labels, colours = ["Valid and new", "Valid repeat", "Failed"], ["#7da7d4", "#d9dee5", "#e3aaa5"]
    axes.stackplot(edges, [[*share, 0] for share in shares], labels=labels, colors=colours, step="post", linewidth=0)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure)
    return Chart("What the budget bought", inline_svg(figure), "A repeat has the same text as an earlier sample.")


def _new(label: str, last: int, height: float = 2.7) -> tuple[Figure, Axes]:
    figure = Figure((5.2, height))
    axes = figure.subplots()
    axes.set(xlabel="Sample", ylabel=label, xlim=(-0.015 * last, 1.015 * last), axisbelow=True)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")
    return figure, axes


def _mark_changes(axes: Axes, history: History) -> None:
    numbers: dict[int, list[str]] = {}
    for number, change in list(enumerate(history.result.changes, 1))[-_MOST_CHANGES:]:
        numbers.setdefault(change.samples, []).append(str(number))
    for samples, labels in numbers.items():
        axes.axvline(samples, color=PURPLE, linewidth=0.9, linestyle=":")
        axes.text(samples, 1.01, ", ".join(labels), color=PURPLE, ha="center", transform=axes.get_xaxis_transform())


def _legend(figure: Figure) -> None:
    figure.legend(loc="outside upper right", ncols=3, handlelength=1.2, borderpad=0)


def _dots(axes: Axes, ids: ArrayLike, scores: ArrayLike, **style: Any) -> None:
    urls = [f"#sample-{number}" for number in np.asarray(ids)]
    axes.scatter(np.clip(ids, 0, None), scores, linewidths=0, **style).set_urls(urls)


def _window(history: History) -> tuple[float, float]:
    """The signed scores to show: the references, the best's interval, and all but those that would flatten the rest."""
    signed_scores = np.array(list(history.signed_scores.values()))
    interval = (history.result.best and history.result.best.interval) or ()
    marks = [bounded(history.sign * value) for value in (*history.result.references.values(), *interval)]
    high, quartile = max([signed_scores.max(), *marks]), np.quantile(signed_scores, 0.25, method="higher")
    fence = quartile - 3 * (high - quartile) if high > quartile and len(signed_scores) > _FEW_SCORES else -np.inf
    low = min([signed_scores[signed_scores >= fence].min(), *marks])
    least = max(1e-12 * abs(high), 1e-200)
    return (low, high) if high - low > least else (low - (abs(low) / 20 + least if low else 1), high)


def _set_window(axes: Axes, history: History, low: float, high: float) -> None:
    margin = (high - low) / 20
    axes.set_ylim(*sorted([history.sign * (low - margin), history.sign * (high + margin)]))


def _thinned(items: Sequence[Any]) -> list[Any]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(len(items), _MOST_CORNERS)).round().astype(int)]


def _binned(history: History, measure: str, average: Any = np.mean) -> NDArray[np.float64]:
    """A measure of the choices, averaged over at least one step of every chain."""
    values = np.array([getattr(choice, measure) for choice in history.choices])
    bins = min(_BINS, -(-len(values) // history.spec.search.chains))
    return np.array([average(part) for part in np.array_split(values, bins)])
