"""Writes a study's tables and plots into its folder."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from matplotlib.figure import Figure
from msgspec.structs import asdict

from ..runs.folder import write_whole
from .folder import OUTPUTS
from .plots import figures
from .results import StudyResults
from .standings import Standing
from .statistics import Estimate

Row = dict[str, Any]


def save_outputs(results: StudyResults) -> list[str]:
    """Returns the names of the files."""
    tables = {
        "summary.csv": [_standing(row, results.baseline) for row in results.standings],
        "problems.csv": [
            {"problem": problem.problem, "goal": problem.goal, "average": problem.average}
            | _standing(row, results.baseline)
            for problem in results.problems
            for row in problem.standings
        ],
        "curves.csv": list(_curves(results)),
        "runs.csv": [asdict(run) for run in results.runs],
    }
    files = {name: _csv(rows) for name, rows in tables.items() if rows}
    files |= {f"{name}.png": _png(figure) for name, figure in figures(results).items()}
    for name in OUTPUTS:
        if name in files:
            write_whole(results.folder / name, files[name])
        else:
            with suppress(OSError):  # one left from an earlier plan would pass for this one's
                (results.folder / name).unlink()
    return list(files)


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _columns(name: str, estimate: Estimate | None) -> Row:
    estimate = estimate or Estimate(None)
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _standing(row: Standing, baseline: str) -> Row:
    versus = row.versus
    return {
        **{name: getattr(row, name) for name in ("strategy", "runs", "valid")},
        **_columns("success", row.success),
        **_columns("best", row.best),
        **{name: getattr(row, name) for name in ("rank", "seconds", "samples", "tokens", "cost")},
        "baseline": baseline,
        **_columns("difference", versus.difference if versus else None),
        **_columns("improvement", versus.improvement if versus else None),
        **_columns("samples_to_match", versus.samples_to_match if versus else None),
        **_columns("baseline_samples", versus.baseline_samples if versus else None),
        "matched": versus.matched if versus and versus.samples_to_match else None,
        **{name: getattr(versus, name, None) for name in ("won", "tied", "lost")},
        "verdict": versus.verdict if versus else None,
    }


def _curves(results: StudyResults) -> Iterator[Row]:
    """The curves over all problems have no problem's name."""
    for problem, rows in [("", results.standings), *((each.problem, each.standings) for each in results.problems)]:
        for row in rows:
            if curves := row.curves:
                for point, budget in enumerate(results.budgets):
                    yield {
                        "problem": problem,
                        "strategy": row.strategy,
                        "samples": budget,
                        **_columns("success", curves.success[point] if curves.success else None),
                        **_columns("best", curves.best[point] if curves.best else None),
                        "rank": curves.rank[point] if curves.rank else None,
                        "improvement": curves.improvement[point] if curves.improvement else None,
                    }


def _csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(_escape_formula, row.values()) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads labels such as β


def _escape_formula(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
