"""Has a plugin draw the best candidate."""

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from markupsafe import Markup
from matplotlib.figure import Figure

from ..config.build import build_evaluator
from ..journal.format import Sample
from ..journal.reader import JournalReader
from ..registry import registry
from .drawing import Exhibit, Table
from .svg import inline_svg, plot_style

_MOST_BYTES = 1_000_000
_MOST_ROWS, _MOST_COLUMNS, _CELL_LENGTH = 200, 8, 100


class Drawn(NamedTuple):
    caption: str
    svg: Markup | None = None
    table: Table | None = None


def draw_best(journal: JournalReader, best: Sample) -> Drawn | None:
    problem = journal.spec.problem
    for name in dict.fromkeys([problem.name, problem.evaluator.kind]):
        if name in registry().owners("drawings"):
            try:
                if drawn := _draw(registry().get("drawings", name), _best_candidate(journal, best)):
                    return drawn
            except Exception as error:  # a broken drawing costs only itself
                return Drawn(f"The drawing '{name}' failed: {type(error).__name__}: {error}")
    return None


def _best_candidate(journal: JournalReader, best: Sample) -> Exhibit:
    assert best.outcome and best.score is not None
    construction = msgspec.json.decode(journal.construction(best.id) or b"null")
    evaluator = partial(build_evaluator, journal.spec)
    return Exhibit(best.text, best.score, construction, best.outcome.cases, best.outcome.details, evaluator)


def _draw(drawing: Any, best: Exhibit) -> Drawn | None:
    with plot_style():  # its own, so that a drawing's changes to matplotlib's settings end with it
        figure = Figure()
        answer = drawing(best, figure)
        svg = inline_svg(figure) if figure.axes else None
    if svg and len(svg.encode()) > _MOST_BYTES:
        raise ValueError(f"its SVG is over {_MOST_BYTES:,} bytes; draw less, or set rasterized=True")
    if isinstance(answer, Table):
        left_out = len(answer.rows) - _MOST_ROWS
        return Drawn(answer.caption + f" {left_out:,} more rows are left out." * (left_out > 0), svg, _trimmed(answer))
    return Drawn(str(answer or ""), svg) if svg or answer else None


def _trimmed(table: Table) -> Table:
    columns, *rows = (
        [text[:_CELL_LENGTH] + "…" * (len(text) > _CELL_LENGTH) for text in map(str, islice(row, _MOST_COLUMNS))]
        for row in [table.columns, *islice(table.rows, _MOST_ROWS)]
    )
    return Table(columns, rows, flagged=set(table.flagged))
