"""What OpenEvolve does beside its search: checkpoints and early stopping."""

import bisect
import logging
import math
import time
from typing import NamedTuple

from ...errors import InputError, StopRun
from ...journal.best import rank
from ...journal.reader import JournalReader
from ...observer import Observer, Progress
from ...seams.strategy import Candidate, Selection
from .checkpoints import Program, program_of, write_best, write_checkpoint
from .output import Record

POPULATION = 32
_log = logging.getLogger("dme_plugin")


class _Member(NamedTuple):
    rank: tuple[float, float]
    id: int
    timestamp: float
    text: str


class Exporter(Observer):
    """Writes `best/` and checkpoints of the best distinct programs, so that their cost does not grow with the run."""

    best: Program | None = None

    def __init__(self, record: Record) -> None:
        self._record = record
        self._members: list[_Member] = []
        self._generations: dict[int | None, int] = {None: record.generation - 1}
        self._due: dict[int, list[_Member]] = {}  # by the number of samples
        self._programs: dict[int, Program] = {}

    def on_start(self, progress: Progress) -> None:
        self._progress, self._output, self._samples = progress, progress.run_dir, progress.samples
        with JournalReader(self._output) as journal:
            for sample in journal.samples(replies=False):
                self._admit(sample.candidate(), self._record.began + sample.seconds)

    def on_sample(self, candidate: Candidate) -> None:
        record, best = self._record, self._progress.best
        self._samples += 1
        _log.debug("Iteration %d: %s, score %s", record.done + candidate.id, candidate.status, candidate.score)
        new_score = not self._members or self._members[0].rank[0] != self._member(candidate, 0.0).rank[0]
        self._admit(candidate, time.time())
        improved = record.checkpoint_on_improvement and best and best.id == candidate.id and new_score
        if improved or (record.done + self._samples) % record.checkpoint_interval == 0:
            self._due[self._samples] = self._population()

    def on_step(self, chain: int, step: int, selection: Selection | None) -> None:
        if self._due:
            self._write()

    def on_finish(self) -> None:
        if self._samples or not self._record.done:
            self._due[self._samples] = self._population()
        self._write()

    def _member(self, candidate: Candidate, timestamp: float) -> _Member:
        place = rank(self._progress.spec.problem.goal, candidate.id, candidate.score or 0.0)
        return _Member(place, candidate.id, timestamp, candidate.text)

    def _admit(self, candidate: Candidate, timestamp: float) -> None:
        self._generations[candidate.id] = self._generations.get(candidate.parent, 0) + 1
        if candidate.score is not None:
            member = self._member(candidate, timestamp)
            twins = [other for other in self._members if other.text == member.text]
            self._members = [other for other in self._members if other not in twins]
            bisect.insort(self._members, min([member, *twins]))
            del self._members[POPULATION:]

    def _population(self) -> list[_Member]:
        """The run's best comes first. Under noise, others may have had a luckier score."""
        if not (best := self._progress.best):
            return []
        leader = next((each for each in self._members if each.id == best.id), self._member(best, time.time()))
        return [leader, *(each for each in self._members if each.text != best.text)]

    def _write(self) -> None:
        if population := self._population():
            try:
                with JournalReader(self._output) as journal:
                    for samples, members in self._due.items():
                        if members:
                            iteration = self._record.done + samples
                            write_checkpoint(self._output, self._record, iteration, self._load(journal, members))
                    self.best = self._load(journal, population)[0]
                write_best(self._output / "best", self.best, self._record.suffix)
            except OSError as error:
                raise InputError(f"{error.filename or self._output}: {error.strerror}") from error
        self._due.clear()

    def _load(self, journal: JournalReader, members: list[_Member]) -> list[Program]:
        """The first is always read afresh, as it may have been evaluated again."""
        times = {each.id: each.timestamp for each in members if each is members[0] or each.id not in self._programs}
        for sample in journal.samples(times, replies=False):
            self._programs[sample.id] = program_of(
                sample, self._record, self._generations.get(sample.id, 0), times[sample.id]
            )
        self._programs = {member.id: self._programs[member.id] for member in members}
        return list(self._programs.values())


class EarlyStopping(Observer):
    """Counts from the first sample that has a score, anew on resuming, and stops between steps."""

    def __init__(self, patience: int, threshold: float, metric: str) -> None:
        self._patience, self._threshold, self._metric = patience, threshold, metric
        self._fresh: list[int] = []
        self._best: float | None = None
        self._waited = 0
        self._warned = False

    def on_start(self, progress: Progress) -> None:
        self._output = progress.run_dir

    def on_sample(self, candidate: Candidate) -> None:
        self._fresh.append(candidate.id)

    def on_step(self, chain: int, step: int, selection: Selection | None) -> None:
        values = self._values()
        for value in values:
            if value is not None and (self._best is None or value - self._best >= max(self._threshold, math.ulp(0))):
                self._best, self._waited = value, 0
            elif self._best is not None:
                self._waited += 1
        if self._waited >= self._patience if self._patience > 0 else self._threshold in values:
            raise StopRun("early_stopping")

    def _values(self) -> list[float | None]:
        with JournalReader(self._output) as journal:
            outcomes = [sample.outcome for sample in journal.samples(self._fresh, replies=False)]
        self._fresh.clear()
        return [self._value(o.details or {}, o.score) if o and o.score is not None else None for o in outcomes]

    def _value(self, details: dict[str, dict[str, object]], score: float) -> float:
        if isinstance(value := details.get("metrics", {}).get(self._metric), int | float):
            return value
        if self._metric != "combined_score" and not self._warned:
            self._warned = True
            _log.warning("early_stopping_metric: the evaluator returned no %s, so the score is used.", self._metric)
        return score


def stoppers(record: Record) -> list[Observer]:
    return [] if record.patience is None else [EarlyStopping(record.patience, record.threshold, record.metric)]
