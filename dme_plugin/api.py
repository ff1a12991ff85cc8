"""Running searches from Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from .blocking import blocking
from .config.problems import ProblemSource
from .config.resolve import resolve
from .journal.result import Result
from .observer import Observer
from .pipelines import host_for
from .runs.assembly import Host
from .runs.start import resume_run, start_run


async def arun(
    problem: ProblemSource,
    *,
    out: str | PathLike[str] | None = None,
    from_run: str | PathLike[str] | None = None,
    observers: Sequence[Observer] = (),
    **settings: Any,
) -> Result:
    """Search a built-in problem, a YAML file, or a mapping with the same keys.

    `settings` are those of `dme run`: `model`, `strategy`, `samples`, `batch`, `beta` and so on.
    """
    folder, earlier = (None if path is None else Path(path) for path in (out, from_run))
    return await start_run(resolve(problem, settings), folder, Host(observers), earlier)


def run(problem: ProblemSource, **settings: Any) -> Result:
    """`arun`, for callers that are not async."""
    return blocking(arun(problem, **settings))


async def aresume(run_dir: str | PathLike[str], *, observers: Sequence[Observer] = (), **settings: Any) -> Result:
    """Go on with a run. Any setting may change that leaves its scores as they are."""
    return await resume_run(Path(run_dir), settings, host_for(Path(run_dir), observers))


def resume(run_dir: str | PathLike[str], **settings: Any) -> Result:
    """`aresume`, for callers that are not async."""
    return blocking(aresume(run_dir, **settings))
