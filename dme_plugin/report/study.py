"""A study's page, and those of its runs."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from ..errors import InputError
from ..journal import format as journal_format
from ..runs.folder import write_whole
from ..seams.strategy import SIGN
from ..studies.plots import MOST_PANELS, figures, problem_figure
from ..studies.results import Run, StudyResults, load_study
from ..studies.table import findings, tables
from .page import FILE_NAME, render
from .run import run_page
from .svg import inline_svg, plot_style

_MOST_ROWS = 2000
_MOST_BYTES = 6_000_000  # of all plots
_PLOT_INCHES = 5.2


def write_study(folder: Path, path: Path, most_runs: int, *, next_in: float) -> None:
    """The runs' pages go in their own folders or, if the study's goes elsewhere, in a folder named after it."""
    results = load_study(folder)
    root = results.folder if path.parent == results.folder else path.with_name(f"{path.stem}-runs")
    pages = {run.path: root / run.path / FILE_NAME for run in results.runs}
    chosen = _best_first(results)[:most_runs]
    there = {run.path for run in chosen} | {name for name, page in pages.items() if page.is_file()}
    links = {name: quote(pages[name].relative_to(path.parent).as_posix()) for name in there}
    write_whole(path, _page(results, links, next_in))
    for run in results.runs:
        if run.path in there and not _is_current(pages[run.path], results.folder, run):
            try:
                pages[run.path].parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"{pages[run.path].parent}: {error.strerror}") from error
            write_whole(pages[run.path], run_page(results.folder / run.path))


def _best_first(results: StudyResults) -> list[Run]:
    """The best run of each strategy on each problem, then the second best, and so on."""
    signs = {problem.problem: SIGN[problem.goal] for problem in results.problems}
    places, seen = {}, Counter[tuple[str, str]]()
    for run in sorted(results.runs, key=lambda run: (run.best is None, -signs.get(run.problem, 0) * (run.best or 0))):
        seen[run.problem, run.strategy] += 1
        places[run.path] = seen[run.problem, run.strategy]
    return sorted(results.runs, key=lambda run: places[run.path])


def _is_current(page: Path, folder: Path, run: Run) -> bool:
    journal = folder / run.path / journal_format.FILE_NAME
    return run.finished and page.is_file() and os.path.getmtime(page) > os.path.getmtime(journal)


def _page(results: StudyResults, links: dict[str, str], next_in: float) -> bytes:
    with plot_style():
        plots = list(_plots(results))
    return render(
        "study.jinja",
        next_in=next_in,
        study=results,
        findings=findings(results),
        tables=tables(results),
        plots=plots if sum(map(len, plots)) <= _MOST_BYTES else None,
        links=links,
        most_rows=_MOST_ROWS,
    )


def _plots(results: StudyResults) -> Iterator[Markup]:
    """Each is narrow enough for a phone, so problems on different scales get one apiece."""
    apart = bool(results.standings) and results.standings[0].best is None
    drawn = [figure for name, figure in figures(results).items() if not (apart and name == "best")]
    drawn += filter(None, (problem_figure(results, problem) for problem in results.problems[: MOST_PANELS * apart]))
    for figure in drawn:
        figure.set_size_inches(_PLOT_INCHES, 0.85 * figure.get_figheight())
        yield inline_svg(figure)
