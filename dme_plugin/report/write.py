"""Writes a folder's report, once or for as long as its search goes on."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..journal import format as journal_format
from ..journal.lock import is_live
from ..runs.folder import write_whole
from ..studies.folder import is_study
from .page import FILE_NAME, RELOAD_SECONDS
from .run import run_page

RUN_PAGES = 12
_POLL_SECONDS = 0.2
_START_SECONDS, _RESUME_SECONDS = 60, 3  # for a search that was begun at the same time as the watcher
_REST = 4  # times as long as writing took, so that watching takes little of the run's CPU


def write_report(
    folder: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    watch: bool = False,
    runs: int = RUN_PAGES,
    on_written: Callable[[Path], object] = lambda path: None,
    on_waiting: Callable[[], object] = lambda: None,
) -> Path:
    """Write the page of a run or a study, and return its path. `watch` rewrites it until the search ends.

    A study's page links to those of its runs, of which up to `runs` are written. `on_waiting` is called if there is
    nothing to watch yet, and `on_written` once the first page is there.
    """
    folder = Path(folder)
    path = Path(out or folder / FILE_NAME).resolve()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: expected a file name that ends in .html")
    if runs < 0:
        raise InputError(f"--runs {runs}: expected 0 or more")
    live = partial(is_live, folder)
    if watch:
        _await_search(folder, on_waiting)

    def write(rest: float) -> float:
        """Returns the seconds until the next page. `rest` is 0 for the last."""
        began = time.monotonic()
        if is_study(folder):
            from .study import write_study  # its statistics are slow to import

            write_study(folder, path, runs, next_in=rest)
        else:
            write_whole(path, run_page(folder, next_in=rest))
        return max(RELOAD_SECONDS, _REST * (time.monotonic() - began))

    watching = watch and live()
    rest = write(RELOAD_SECONDS * watching)
    try:
        on_written(path)
        while watching and not _happens(lambda: not live(), rest):
            rest = write(rest)
    except BaseException:
        if watching:
            with suppress(InputError):  # the last page does not reload, even after Ctrl-C
                write(0)
        raise
    if watching:
        write(0)
    return path


def _await_search(folder: Path, on_waiting: Callable[[], object]) -> None:
    def recorded() -> bool:
        return is_study(folder) or (folder / journal_format.FILE_NAME).exists()

    if recorded():
        _happens(partial(is_live, folder), _RESUME_SECONDS)
        return
    on_waiting()
    _happens(lambda: is_live(folder) or recorded(), _START_SECONDS)
    while is_live(folder) and not recorded():
        time.sleep(_POLL_SECONDS)  # a study writes nothing until its model is loaded and its checks have passed


def _happens(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
