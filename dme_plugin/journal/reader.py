"""Reads a journal, live or finished."""

import heapq
import os
import sqlite3
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from ..errors import InputError
from ..seams.agent import Proposal
from ..seams.evaluator import Outcome
from ..seams.model import Prompt
from ..spec import RunSpec
from .best import Best, rank
from .format import (
    APPLICATION_ID,
    FILE_NAME,
    INITIAL_ID,
    VERSION,
    Asked,
    Change,
    Evaluation,
    Event,
    Exactness,
    Origin,
    Sample,
    Start,
    Status,
    Told,
)
from .migration import view_as_current

T = TypeVar("T")

_decode_event = msgspec.json.Decoder(Event).decode
_decode_proposal = msgspec.json.Decoder(Proposal).decode
_decode_outcome = msgspec.json.Decoder(Outcome).decode
_JOINED = "samples s LEFT JOIN evaluations f ON f.id = s.evaluation LEFT JOIN evaluations e ON e.id = {}"
JOINED = _JOINED.format("coalesce(f.standing, f.id)")  # each sample, its first evaluation and the one that stands


class JournalReader:
    """A run as it stood when it was opened. Use it in a `with` block."""

    _mode = "ro"

    def __init__(self, run_dir: str | os.PathLike[str]) -> None:
        self.run_dir = Path(run_dir)
        self._path = self.run_dir / FILE_NAME
        if not os.path.isfile(self._path):
            raise InputError(f"{self.run_dir}: not a run's folder; it has no {FILE_NAME}")
        self._connect()

    def _connect(self) -> None:
        with self._explained():
            self._db = sqlite3.connect(f"{self._path.resolve().as_uri()}?mode={self._mode}", uri=True)
            self._db.execute("BEGIN")
        try:
            self._check_format()
        except InputError:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def _explained(self) -> AbstractContextManager[None]:
        """Every read is within this."""
        return self._naming_errors()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(f"{self._path}: {error}. What it already holds is safe") from error
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError, zlib.error) as error:
            raise self.damaged(error) from error

    def damaged(self, finding: object) -> InputError:
        return InputError(f"{self._path}: the journal is damaged ({finding}); it was left as it is")

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._explained():
            for row in self._db.execute(query, values):  # noqa: UP028  (`yield from` would close a closed cursor)
                yield row

    def _one(self, query: str, *values: object) -> Any:
        with self._explained():
            return self._db.execute(query, values).fetchone()

    def _check_format(self) -> None:
        if self._one("PRAGMA application_id")[0] != APPLICATION_ID:
            raise InputError(f"{self._path}: damaged, or not a DME journal; it was left as it is")
        self._version = version = self._one("PRAGMA user_version")[0]
        if version == 1:
            with self._explained():
                view_as_current(self._db)
        elif version != VERSION:
            raise InputError(f"{self._path}: has format {version} and this release reads {VERSION}; upgrade dme-plugin")

    def check_integrity(self) -> None:
        if (finding := self._one("PRAGMA quick_check(1)")[0]) != "ok":
            raise self.damaged(finding)

    def meta(self, key: str, kind: type[T]) -> T:
        row = self._one("SELECT value FROM meta WHERE key = ?", key)
        with self._explained():
            return msgspec.json.decode(row[0] if row else b"", type=kind)

    @cached_property
    def spec(self) -> RunSpec:
        return self.meta("spec", RunSpec)

    @property
    def status(self) -> Status:
        return self.meta("status", Status)

    @property
    def verdict(self) -> Exactness:
        return self.meta("verdict", Exactness)

    @property
    def origin(self) -> Origin:
        return self.meta("origin", Origin)

    @property
    def files(self) -> list[str]:
        """The names of the best's files in the run's folder."""
        return self.meta("files", list[str])

    @property
    def changes(self) -> list[Change]:
        return self.meta("changes", list[Change])

    @property
    def notices(self) -> list[str]:
        return self.meta("notices", list[str])

    def events(self) -> Iterator[Event]:
        with self._explained():
            for (body,) in self._db.execute("SELECT body FROM events ORDER BY position"):
                yield _decode_event(body)

    def open_requests(self) -> set[int]:
        """Those that were asked and not told."""
        unmatched: set[int] = set()
        for event in self.events():
            unmatched ^= {event.request}
        return unmatched

    def pending(self) -> list[int]:
        """The samples that have no outcome."""
        return [number for (number,) in self._rows("SELECT id FROM samples WHERE evaluation IS NULL")]

    def evaluated(self) -> tuple[int, int]:
        """How many first evaluations had a lasting result, and the id of the latest."""
        query = "SELECT count(*), max(id) FROM evaluations WHERE first IS NULL AND (score NOTNULL OR digest NOTNULL)"
        count, latest = self._one(query)
        return count, latest or 0

    def steps(self) -> Iterator[tuple[Asked, Told]]:
        """Each finished request with what its strategy did, in the order they finished."""
        waiting: dict[int, Asked] = {}
        for event in self.events():
            if isinstance(event, Asked):
                waiting[event.request] = event
            elif asked := waiting.pop(event.request, None):
                yield asked, event
            else:
                raise self.damaged(f"request {event.request} is missing")

    def samples(self, ids: Iterable[int] | None = None, *, replies: bool = True) -> Iterator[Sample]:
        """Samples in order of id. Leaving out `replies` is much faster when they are long."""
        return self._samples(JOINED, ids, replies)

    def as_told(self, ids: Iterable[int], told: Told) -> list[Sample]:
        """Samples as their strategy saw them, whatever has been found out since."""
        pinned = "".join(f"WHEN {number} THEN {evaluation} " for number, evaluation in told.evaluations.items())
        standing = f"CASE s.id {pinned} ELSE f.id END" if pinned else "f.id"
        return list(self._samples(_JOINED.format(standing), ids, False))

    def _samples(self, tables: str, ids: Iterable[int] | None, replies: bool) -> Iterator[Sample]:
        where = "" if ids is None else "WHERE s.id IN (SELECT value FROM json_each(?))"
        query = (
            f"SELECT s.id, request, chain, step, parent, seconds, text, s.body, {'reply' if replies else 'NULL'}, "
            f"prompt, f.sample != s.id, f.id, e.id, e.body, e.score, e.start, e.start_score "
            f"FROM {tables} {where} ORDER BY s.id"
        )
        with self._explained():
            for row in self._db.execute(query, () if ids is None else (str(list(ids)),)):
                proposal = replace(_decode_proposal(row[7]), text=row[6], reply=row[8] or "")
                yield Sample(*row[:6], proposal, row[9], *_evaluated(bool(row[10]), *row[11:]))  # type: ignore[call-arg]

    def sample(self, number: int) -> Sample | None:
        return next(iter(list(self.samples([number]))), None)

    def starting_programs(self) -> list[Sample]:
        """In the order given."""
        numbers = [number for (number,) in self._rows("SELECT id FROM samples WHERE id <= ?", INITIAL_ID)]
        return list(self.samples(numbers))[::-1]

    def scores(self) -> Iterator[tuple[int, float | None]]:
        """The id and score of every sample, in order of id."""
        return self._rows(f"SELECT s.id, e.score FROM {JOINED} ORDER BY s.id")

    def latest_scores(self, count: int) -> list[float]:
        """Of first evaluations, oldest first."""
        query = "SELECT score FROM evaluations WHERE first IS NULL AND score NOTNULL ORDER BY id DESC LIMIT ?"
        return [score for (score,) in self._rows(query, count)][::-1]

    def leaders(self, count: int, before: int | None = None, known: int | None = None) -> list[Sample]:
        """The starting programs, and the best samples that are not repeats, in order of id.

        `before` is a request, and `known` the last evaluation to count.
        """
        stood = f"coalesce((SELECT max(standing) FROM evaluations WHERE first = f.id AND id <= {known}), f.id)"
        goal, tables = self.spec.problem.goal, JOINED if known is None else _JOINED.format(stood)
        scores = self._rows(
            f"SELECT min(s.id), e.score FROM {tables} WHERE e.score IS NOT NULL AND coalesce(request < ?, 1) "
            "GROUP BY f.id",
            before,
        )
        best = heapq.nsmallest(count, scores, key=lambda scored: rank(goal, *scored))
        starts = self._rows("SELECT id, NULL FROM samples WHERE id <= ?", INITIAL_ID)
        return list(self._samples(tables, {number for number, _ in (*best, *starts)}, False))

    def last_evaluation(self) -> int:
        number: int = self._one("SELECT coalesce(max(id), 0) FROM evaluations")[0]
        return number

    def later_evaluations(self) -> Iterator[Evaluation]:
        """Those that were not a sample's first, in order."""
        query = "SELECT id, sample, purpose, first, body FROM evaluations WHERE first IS NOT NULL ORDER BY +id"
        with self._explained():
            for number, sample, purpose, first, body in self._db.execute(query):
                yield Evaluation(number, sample, purpose, first, _decode_outcome(body))

    def outcome(self, evaluation: int) -> Outcome:
        """As the evaluator gave it, less its construction and value."""
        return _decode_outcome(self._one("SELECT body FROM evaluations WHERE id = ?", evaluation)[0])

    def prompt(self, request: int) -> tuple[str, Prompt] | None:
        """The model that last served a request, and what it was sent."""
        return self.sent(self._last_prompts.get(request))

    @cached_property
    def _last_prompts(self) -> dict[int, int]:
        return dict(self._rows("SELECT request, id FROM prompts ORDER BY id"))

    def sent(self, prompt: int | None) -> tuple[str, Prompt] | None:
        """The model and the prompt behind a sample's `prompt`."""
        row = self._one("SELECT model, body FROM prompts WHERE id = ?", prompt)
        with self._explained():
            return (row[0], msgspec.json.decode(row[1], type=Prompt)) if row else None

    def models(self) -> dict[int | None, str]:
        """The model behind each `prompt`."""
        return dict(self._rows("SELECT id, model FROM prompts"))

    def counts(self) -> dict[str, int]:
        """How many samples have each status. A starting program is not a sample."""
        query = f"SELECT coalesce(e.status, 'pending'), count(*) FROM {JOINED} WHERE s.id > ? GROUP BY 1"
        return dict(self._rows(query, INITIAL_ID))

    @property
    def winner(self) -> Best | None:
        best: Best | None = self.meta("best", Best | None)  # type: ignore[arg-type]
        return best

    def best(self) -> Sample | None:
        return self.sample(winner.id) if (winner := self.winner) else None

    def construction(self, number: int) -> bytes | None:
        """The JSON that a sample was scored on, if it was ever the best."""
        row = self._one(f"SELECT e.construction FROM {JOINED} WHERE s.id = ?", number)
        return self.blob(row[0]) if row and row[0] is not None else None

    def start_after(self, number: int) -> Start | None:
        """What a sample's children start from: its value or, if it has none, its own start."""
        row = self._one(f"SELECT e.value, e.score, e.start, e.start_score FROM {JOINED} WHERE s.id = ?", number)
        return next((Start(*pair) for pair in (row[:2], row[2:]) if pair[0]), None) if row else None

    def blob(self, key: bytes) -> bytes:
        row = self._one("SELECT packed FROM blobs WHERE key = ?", key)
        with self._explained():
            return zlib.decompress(row[0] if row else b"")

    def draws(self) -> Iterator[Sample]:
        """Each chain's current candidate after each of its steps, chain by chain.

        Chains that began anew after a change have numbers of their own, following those of the earlier ones.
        """
        restarts, chains = sorted({c.request for c in self.changes if c.restart}), self.spec.search.chains
        states = sorted(
            (asked.chain + chains * bisect_right(restarts, asked.request), asked.request, told.selection.state)
            for asked, told in self.steps()
            if told.selection and told.selection.state is not None
        )
        for chain, _, state in states:
            yield from (replace(sample, chain=chain) for sample in self.samples([state]))


def _evaluated(
    repeat: bool, first: int | None, standing: int, body: bytes, score: float, start: bytes, start_score: float
) -> tuple[Outcome | None, bool, int | None, int | None, Start | None]:
    """The fields of a `Sample` that come from its evaluations."""
    if first is None:
        return None, False, None, None, None
    outcome = _decode_outcome(body)
    if outcome.score != score:
        outcome = replace(outcome, score=score)
    return outcome, repeat, first, standing, Start(start, start_score) if start else None
