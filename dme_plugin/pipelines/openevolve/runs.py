"""Starts a task's run, afresh or from a checkpoint, or goes on with one."""

import dataclasses
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...config.build import build_evaluator
from ...config.revise import free_settings, revise
from ...errors import InputError
from ...journal import lock
from ...journal.format import FILE_NAME as JOURNAL
from ...journal.reader import JournalReader
from ...journal.result import Result
from ...observer import Observer, Progress
from ...runs.assembly import Host
from ...runs.fingerprint import ScoringFiles, check_unchanged, relocate
from ...runs.folder import discard, new_folder
from ...runs.start import resume_run, start_run
from ...spec import RunSpec
from .checkpoints import Program, read_checkpoint
from .config import read_config
from .models import literal_keys
from .observers import Exporter, stoppers
from .output import Record, in_the_way, put_back, read_record, set_aside, write_record
from .task import Task, describe


class Evolution(Observer):
    """One command's work on a task. It watches its own run, to know that the checks have passed."""

    def __init__(self, task: Task, observers: Sequence[Observer] = ()) -> None:
        self._task, self._observers = task, observers
        self._started = False
        self._moved_to: Path | None = None

    @property
    def best(self) -> Program | None:
        return self._exporter.best

    async def run(self, output: Path | None, default: Path, checkpoint: Path | None) -> Result:
        if not checkpoint:
            return await self._start(output or default, self._task.text, 0, 0)
        metadata, best = read_checkpoint(checkpoint)
        home, text, done = checkpoint.resolve().parent.parent, best.code, metadata.last_iteration
        if (record := read_record(home)) and record.run == metadata.dme_run:
            if output is None or output.resolve() == home:
                if (settings := self._settings_to_go_on(home, record)) is not None:
                    return await self._go_on(home, record, settings)
                self._task.notes.append("The task or its settings have changed, so a new run starts from the best.")
            with JournalReader(home) as journal:  # it may hold more than the checkpoint
                latest = journal.best()
                text, done = latest.text if latest else text, record.done + sum(journal.counts().values())
            output = output or home
        return await self._start(output or default, text, done, best.generation)

    def _settings_to_go_on(self, output: Path, record: Record) -> dict[str, Any] | None:
        """None if the samples so far would not be comparable with new ones."""
        with JournalReader(output) as journal:
            origin = journal.origin
            stored = relocate(journal.spec, origin, output)
        wanted = describe(self._task, record.done, stored, output)
        settings = free_settings(wanted) | _shared_transport(wanted)
        with suppress(InputError):
            revised = revise(stored, settings)
            check_unchanged(stored.problem, ScoringFiles([build_evaluator(stored)], origin.files))
            same = (
                revised.problem.evaluator == wanted.problem.evaluator
                and revised.problem.prompt == wanted.problem.prompt
            )
            if same and replace(revised, problem=wanted.problem) == wanted:
                return settings
        return None

    async def _go_on(self, output: Path, record: Record, settings: dict[str, Any]) -> Result:
        self._record = replace(record, **self._output_settings())
        return await resume_run(output, settings, self._host())

    async def _start(self, output: Path, text: str, done: int, generation: int) -> Result:
        spec = describe(dataclasses.replace(self._task, text=text), done, output=output)
        evaluator = build_evaluator(spec)
        if done:
            self._task.notes.append(f"Starting from the best of {done} iterations, with {spec.search.samples} more.")
        self._record = Record(
            run=uuid.uuid4().hex[:12],
            began=time.time(),
            done=done,
            generation=generation,
            suffix=evaluator.suffix,
            language=evaluator.language,
            **self._output_settings(),
        )
        output = new_folder(output, "")
        with lock.writing(output):
            earlier = in_the_way(output, evaluator.suffix, done)
            self._moved_to = set_aside(output, earlier) if earlier else None
        try:
            return await start_run(spec, output, self._host())
        except BaseException as error:
            if not self._started and not lock.is_live(output):
                self._undo(output, earlier)
                error.__notes__ = []  # there is no run to resume
            raise

    def _undo(self, output: Path, earlier: list[Path]) -> None:
        """A run that never began leaves the folder as it was."""
        if output.exists():
            for path in output.glob(f"{JOURNAL}-*"):
                path.unlink()
            discard(output)
        if self._moved_to:
            put_back(output, earlier, self._moved_to)

    def on_start(self, progress: Progress) -> None:
        self._started = True
        write_record(progress.run_dir, self._record)
        if self._moved_to:
            self._task.notes.append(f"The run that was in {progress.run_dir} is now in {self._moved_to}.")
        for note in dict.fromkeys(self._task.notes):
            Host().warn(note)

    def _output_settings(self) -> dict[str, Any]:
        config, file = self._task.config, self._task.config_file
        return {
            "config_file": file and str(file),
            "checkpoint_interval": config.checkpoint_interval,
            "checkpoint_on_improvement": config.checkpoint_on_improvement,
            "patience": config.early_stopping_patience,
            "threshold": config.convergence_threshold,
            "metric": config.early_stopping_metric,
        }

    def _host(self) -> Host:
        self._exporter = Exporter(self._record)
        observers = [self, self._exporter, *stoppers(self._record), *self._observers]
        return Host(observers, environ={**os.environ, **literal_keys(self._task.config.llm)})


def _shared_transport(spec: RunSpec) -> dict[str, Any]:
    """An ensemble can be revised only as a whole."""
    models = [{"base_url": model.base_url, **model.options} for model in spec.models]
    return {f"model.{key}": value for key, value in models[0].items() if all(m.get(key) == value for m in models)}


def resuming_host(output: Path, host: Host) -> Host:
    """For `dme resume`: the keys and the observers that the run had."""
    if not (record := read_record(output)):
        return host
    keys: dict[str, str] = {}
    if record.config_file and Path(record.config_file).exists():
        keys = literal_keys(read_config(Path(record.config_file))[0].llm)
    observers = [Exporter(record), *stoppers(record), *host.observers]
    return dataclasses.replace(host, observers=observers, environ={**keys, **host.environ})
