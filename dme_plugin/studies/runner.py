"""Makes the runs that a study's folder lacks."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing
from dataclasses import replace as replace_fields
from pathlib import Path

from msgspec.structs import replace

from ..config.revise import free_settings
from ..errors import InputError, ModelError, StopRun
from ..journal import format as journal_format
from ..journal import lock
from ..observer import Observer
from ..registry import registry
from ..runs.assembly import Host
from ..runs.folder import discard, new_folder
from ..runs.pool import ModelPool
from ..runs.start import resume_run, start_run
from ..sandbox.settings import cores
from ..seams.strategy import Selection
from ..spec import RunSpec
from .checks import check_existing, dry_run
from .definition import Study
from .folder import (
    OUTPUTS,
    RUNS,
    UNFINISHED,
    VERSION,
    Key,
    Manifest,
    ProblemPlan,
    folder_name,
    is_study,
    notice_kind,
    read_manifest,
    read_records,
    run_path,
    write_manifest,
)
from .weights import check_weights_kept, delete_weights


class Watcher:
    """Follows a study. Its methods run in the loop, so keep them quick."""

    def on_plan(self, folder: Path, planned: int, pending: int) -> None:
        """The checks have passed."""

    def on_run(self, key: Key) -> Observer:
        """A run is about to start or go on."""
        return Observer()


def default_folder(name: str) -> Path:
    return Path("runs", folder_name(name))


async def run_study(study: Study, folder: Path, watcher: Watcher) -> None:
    if (folder / journal_format.FILE_NAME).exists():
        raise InputError(f"--out {folder}: holds a single run; name another folder")
    if lock.is_live(folder):
        raise InputError(f"{folder}: another process is running this study; `dme compare {folder}` reads its results")
    if not is_study(folder) and (taken := [name for name in OUTPUTS if (folder / name).exists()]):
        raise InputError(f"--out {folder}: the study would overwrite {taken[0]}; name another folder")
    folder = new_folder(folder, study.name)
    with lock.writing(folder):
        try:
            await _run_missing(study, folder, watcher)
        finally:
            if not is_study(folder):
                discard(folder)


async def _run_missing(study: Study, folder: Path, watcher: Watcher) -> None:
    manifest = _manifest(study, read_manifest(folder).parallel if is_study(folder) else 1)
    pending = await asyncio.to_thread(_pending, study, folder, manifest)
    warn = _once(Host().warn)
    parallel = _parallel(study, len(pending), warn)
    for key in pending:
        check_weights_kept(folder / run_path(key))
    if not study.keep_weights:
        for key in {key for key, _ in manifest.runs()}.difference(pending):
            delete_weights(folder / run_path(key))
    async with aclosing(ModelPool(_concurrency(study, parallel))) as pool:
        host = Host(pool=pool, hidden=(folder / RUNS,), warn=warn)
        await dry_run(study, pending, host)
        write_manifest(folder, replace(manifest, parallel=max(manifest.parallel, parallel)))
        (folder / RUNS).mkdir(exist_ok=True)
        watcher.on_plan(folder, len(study.specs) * len(study.seeds), len(pending))
        await _Workers(study, folder, parallel, host, watcher).run(iter(pending))


def _manifest(study: Study, parallel: int) -> Manifest:
    problems = []
    for label in study.problems:
        spec = study.specs[label, study.baseline]
        goal, defaults = spec.problem.goal, registry().get("evaluators", spec.problem.evaluator.kind).search
        accuracy = defaults.get("target") == 1 and goal == "maximize"
        # Passing every case is a success even for a run that is told to go on.
        target = 1.0 if accuracy and spec.search.target is None else spec.search.target
        budgets = {strategy: study.specs[label, strategy].search.samples for strategy in study.strategies}
        problems.append(ProblemPlan(label, goal, target, accuracy, budgets))
    return Manifest(
        VERSION, study.name, study.description, study.strategies, tuple(problems), study.seeds, study.baseline, parallel
    )


def _pending(study: Study, folder: Path, manifest: Manifest) -> list[Key]:
    # Earlier seeds count too: runs of other seeds under the same labels must stay comparable.
    earlier = read_manifest(folder).seeds if is_study(folder) else ()
    records = read_records(folder, replace(manifest, seeds=tuple({*manifest.seeds, *earlier})))
    check_existing(study, folder, records)
    return [
        key
        for key, budget in manifest.runs()
        if not (record := records.get(key))
        or not record.finished(budget)
        or record.capped_below(study.specs[key.problem, key.strategy].search)
    ]


def _once(warn: Callable[[str], None]) -> Callable[[str], None]:
    said = set()

    def warn_once(text: str) -> None:
        if (kind := notice_kind(text)) not in said:
            said.add(kind)
            warn(text)

    return warn_once


def _parallel(study: Study, pending: int, warn: Callable[[str], None]) -> int:
    """A run needs a worker of its own: crowded programs would time out, and that would change their scores."""
    wanted = max(1, min(study.parallel, pending))
    workers = [spec.search.workers or cores() for spec in study.specs.values() if _needs_workers(spec)]
    if (allowed := min([wanted, *workers])) < wanted:
        warn(f"Making {allowed} runs at once, not {wanted}, as there are only {allowed} evaluation workers.")
    return allowed


def _needs_workers(spec: RunSpec) -> bool:
    return spec.executor.kind == "local" and not registry().get("evaluators", spec.problem.evaluator.kind).pipelined


def _concurrency(study: Study, parallel: int) -> int:
    return max(spec.search.concurrency or parallel * spec.search.replies_at_once for spec in study.specs.values())


class _EachStep(Observer):
    def __init__(self, act: Callable[[], None]) -> None:
        self._act = act

    def on_step(self, chain: int, step: int, selection: Selection | None) -> None:
        self._act()


class _Workers:
    """After a failure, the other runs stop once the replies that they have paid for are in."""

    def __init__(self, study: Study, folder: Path, size: int, host: Host, watcher: Watcher) -> None:
        self._study, self._folder, self._size, self._host, self._watcher = study, folder, size, host, watcher
        self._error: Exception | None = None

    def _check(self) -> None:
        if self._error:
            raise StopRun("interrupted")

    async def run(self, keys: Iterator[Key]) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(self._size):
                group.create_task(self._work(keys))
        if self._error:
            raise self._error

    async def _work(self, keys: Iterator[Key]) -> None:
        while not self._error and (key := next(keys, None)):
            try:
                await self._run(key)
            except Exception as error:
                if isinstance(error, ModelError):
                    error.__notes__ = ["Nothing recorded is lost. The same command goes on with the study."]
                error.add_note(f"This is for {self._folder / run_path(key)}")
                self._error = self._error or error

    async def _run(self, key: Key) -> None:
        spec, run_dir = self._study.spec(*key), self._folder / run_path(key)
        if self._size > 1 and spec.executor.kind == "local":
            workers = max(1, (spec.search.workers or cores()) // self._size)
            spec = replace(spec, search=replace(spec.search, workers=workers))
        host = replace_fields(self._host, observers=[_EachStep(self._check), self._watcher.on_run(key)])
        if (run_dir / journal_format.FILE_NAME).exists():
            result = await resume_run(run_dir, free_settings(spec), host)
        else:
            result = await start_run(spec, run_dir, host)
        if result.stopped not in UNFINISHED and not self._study.keep_weights:
            delete_weights(run_dir)
