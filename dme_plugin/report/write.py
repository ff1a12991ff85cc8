"""Writes a folder's report, once or for as long as its search goes on."""

import time
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..journal import format as journal_format
from ..journal.lock import is_live
from ..runs.folder import write_whole
from ..studies.folder import is_study
from .page import RELOAD_SECONDS
from .run import run_page

FILE_NAME = "report.html"
_POLL_SECONDS = 0.2
_REST = 4  # times as long as writing took, so that watching takes little of the run's CPU


def write_report(
    folder: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    watch: bool = False,
    on_written: Callable[[Path], object] = lambda path: None,
) -> Path:
    """Write the page of a run or a study, and return its path. `watch` rewrites it until the search ends.

    `on_written` is called once the first page is there.
    """
    folder = Path(folder)
    path = Path(out or folder / FILE_NAME).resolve()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: expected a file name that ends in .html")
    live = partial(is_live, folder)
    while watch and live() and not is_study(folder) and not (folder / journal_format.FILE_NAME).exists():
        time.sleep(_POLL_SECONDS)  # a study writes nothing until its model is loaded and its checks have passed
    page = _page_of(folder)

    def write(watching: bool) -> float:
        began = time.monotonic()
        write_whole(path, page(watching=watching))
        return time.monotonic() - began

    watching = watch and live()
    took = write(watching)
    on_written(path)
    if watching:
        try:
            while _stays(live, max(RELOAD_SECONDS, _REST * took)):
                took = write(True)
        finally:  # the last page does not reload, even after Ctrl-C
            write(False)
    return path


def _page_of(folder: Path) -> Callable[..., bytes]:
    if not is_study(folder):
        return partial(run_page, folder)
    from .study import study_page  # its statistics are slow to import

    return partial(study_page, folder)


def _stays(live: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if not live():
            return False
    return True
