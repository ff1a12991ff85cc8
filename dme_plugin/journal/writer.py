"""Appends to a journal. The caller holds the run's lock."""

import os
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from operator import methodcaller
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import InputError
from ..seams.agent import Proposal
from ..seams.evaluator import Outcome
from ..seams.model import Prompt
from .format import APPLICATION_ID, FILE_NAME, INDEX, TABLES, VERSION, Event, Purpose, Sample, Start, digest, pack
from .migration import migrate
from .reader import JournalReader

_encode = msgspec.json.Encoder(enc_hook=methodcaller("tolist")).encode  # plugins may hand over numpy's numbers
_SET_META = "INSERT OR REPLACE INTO meta VALUES (?, ?)"


@contextmanager
def _replacing(run_dir: Path) -> Iterator[sqlite3.Connection]:
    """A journal appears whole or not at all."""
    draft = run_dir / f"{FILE_NAME}.new"
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            yield db
            db.commit()
        os.replace(draft, run_dir / FILE_NAME)
    except (OSError, sqlite3.OperationalError, UnicodeEncodeError) as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{run_dir}: cannot write the journal: {error}") from error


def create_journal(run_dir: Path, meta: Mapping[str, object]) -> None:
    tables = "".join(f"CREATE TABLE {name} ({columns});" for name, columns in TABLES.items())
    with _replacing(run_dir) as db:
        db.executescript(
            f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; {tables} {INDEX}"
        )
        db.executemany(_SET_META, [(key, _encode(value)) for key, value in meta.items()])


class Journal(JournalReader):
    """Opening one changes nothing in the file until `begin_writing`."""

    _mode = "rw"
    writing = False
    _failure: InputError | None = None

    def __init__(self, run_dir: Path) -> None:
        # Evaluations wait here for the next read or write, as one statement for many rows is much quicker.
        self._evaluations: list[tuple[object, ...]] = []
        self._firsts: list[tuple[int, int]] = []
        super().__init__(run_dir)

    def begin_writing(self) -> None:
        if self.writing:
            return
        with self._explained():
            self._db.commit()
            self._db.execute("PRAGMA busy_timeout = 200")
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                self._leave_to_readers()
            self._db.execute("PRAGMA busy_timeout = 5000")
            if self._version != VERSION:
                migrate(self._db)
            self._db.execute("PRAGMA synchronous = NORMAL")  # a commit survives any kill; `sync` covers power loss
        self._last_evaluation = self.last_evaluation()
        self._identity = os.stat(self._path)
        self._folder = os.open(self.run_dir, os.O_RDONLY)
        self.writing = True

    def _leave_to_readers(self) -> None:
        """A reader that has paused keeps the file that it opened, and the run goes on in a copy."""
        with _replacing(self.run_dir) as copy:
            self._db.backup(copy)
            copy.execute("PRAGMA journal_mode = WAL")
        self._db.close()
        self._connect()
        self._db.commit()

    def close(self) -> None:
        if self.writing:
            os.close(self._folder)
            # A finished run is one file that read-only media can hold. A reader that has it open prevents this.
            with suppress(sqlite3.OperationalError):
                self._db.rollback()
                self._db.execute("PRAGMA busy_timeout = 0")
                if self._in_place():
                    self._db.execute("PRAGMA journal_mode = DELETE")
        super().close()

    def _in_place(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._identity, os.stat(self._path))
        return False

    def check_in_place(self) -> None:
        """Writing to an open file succeeds even once no one can find it."""
        if not self._in_place():
            raise InputError(
                f"{self.run_dir}: the run's folder or its journal was moved or deleted, so the run stopped"
            )

    def rescue(self) -> Path | None:
        """If the journal was deleted, a new folder with a copy of it."""
        with suppress(OSError):
            if os.path.samestat(self._identity, os.stat(FILE_NAME, dir_fd=self._folder)):
                return None
        with suppress(OSError, InputError):
            with _replacing(folder := Path(tempfile.mkdtemp(prefix="rescued-run-"))) as copy:
                self._db.rollback()
                self._db.backup(copy)
            return folder
        return None

    def _write(self, statement: str, *rows: Sequence[object]) -> int:
        # A failed write loses its whole transaction, so a later one would leave a gap that resuming cannot cross.
        if self._failure:
            raise self._failure
        self._flush()
        try:
            cursor = self._db.executemany(statement, rows) if len(rows) > 1 else self._db.execute(statement, *rows)
        except sqlite3.DatabaseError as error:
            self._failure = InputError(f"{self._path}: {error}")
            raise self._failure from error
        return cursor.lastrowid or 0

    def _flush(self) -> None:
        if not (self._evaluations or self._firsts):
            return
        evaluations, firsts, self._evaluations, self._firsts = self._evaluations, self._firsts, [], []
        if evaluations:
            self._write("INSERT INTO evaluations VALUES (?, ?, ?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?)", *evaluations)
        if firsts:
            self._write("UPDATE samples SET evaluation = ? WHERE id = ?", *firsts)

    def _explained(self) -> AbstractContextManager[None]:
        self._flush()
        return super()._explained()

    def commit(self) -> None:
        self._flush()
        if self._db.in_transaction or self._failure:
            self._write("COMMIT")

    def sync(self) -> None:
        """Make what is committed survive a power cut."""
        self._write("PRAGMA wal_checkpoint(PASSIVE)")

    def set_meta(self, key: str, value: object) -> None:
        self._write(_SET_META, (key, _encode(value)))

    def add_event(self, event: Event) -> None:
        self._write("INSERT INTO events (body) VALUES (?)", (_encode(event),))

    def add_prompt(self, request: int, model: str, prompt: Prompt) -> int:
        return self._write("INSERT INTO prompts VALUES (NULL, ?, ?, ?)", (request, model, _encode(prompt)))

    def add_samples(self, samples: Sequence[Sample]) -> None:
        self._write("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)", *map(_row, samples))

    def set_proposal(self, sample: int, proposal: Proposal) -> None:
        self._write("UPDATE samples SET body = ? WHERE id = ?", (_body(proposal), sample))

    def add_evaluation(
        self,
        sample: Sample,
        purpose: Purpose,
        outcome: Outcome,
        score: float | None,
        start: Start | None,
        key: bytes | None = None,
    ) -> int:
        """`score` is the sample's, with this evaluation counted. `key` lets later samples share a first one."""
        blobs = outcome.value, outcome.construction
        if any(blobs):
            blobs = (
                outcome.value and self.add_blob(outcome.value),
                outcome.construction and self.add_blob(outcome.construction),
            )
            outcome = replace(outcome, value=None, construction=None)
        origin = (start.key, start.score) if start else (None, None)
        number = self._last_evaluation = self._last_evaluation + 1
        self._evaluations.append(
            (number, sample.id, purpose, sample.first, key, outcome.status, score, *origin, *blobs, _encode(outcome))
        )
        if purpose == "first":
            self.set_first(sample.id, number)
        return number

    def add_blob(self, data: bytes) -> bytes:
        if not self._one("SELECT 1 FROM blobs WHERE key = ?", key := digest(data)):
            self._write("INSERT INTO blobs VALUES (?, ?)", (key, pack(data)))
        return key

    def set_first(self, sample: int, evaluation: int) -> None:
        self._firsts.append((evaluation, sample))

    def set_standing(self, first: int, evaluation: int) -> None:
        self._write("UPDATE evaluations SET standing = ?1 WHERE id IN (?1, ?2)", (evaluation, first))

    def withdraw(self, evaluations: Collection[int]) -> None:
        """First evaluations that a fault made false. Their samples are pending again."""
        among, numbers = "IN (SELECT value FROM json_each(?))", (str(list(evaluations)),)
        self._write(f"UPDATE samples SET evaluation = NULL WHERE evaluation {among}", numbers)
        self._write(f"UPDATE evaluations SET digest = NULL WHERE id {among}", numbers)

    def shareable(self) -> dict[bytes, int]:
        """By the digest of a text and its start, the sample whose evaluation is final for them."""
        return dict(self._rows("SELECT digest, sample FROM evaluations WHERE digest IS NOT NULL"))


def _row(s: Sample) -> tuple[object, ...]:
    return s.id, s.request, s.chain, s.step, s.parent, s.seconds, s.prompt, s.text, _body(s.proposal), s.proposal.reply


def _body(proposal: Proposal) -> bytes:
    return _encode(replace(proposal, text="", reply=""))
