"""A model that is a person or a coding agent: each prompt is a file in a folder, and so is its reply."""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import signal
import sys
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TextIO

from msgspec import field

from ..config.documents import read_text
from ..errors import InputError, ModelError
from ..reasoning import visible
from ..seams.model import Capabilities, Model, ModelContext, Prompt, Reply, Sampling
from ..seams.settings import Settings

_POLL_SECONDS = 0.2
# How long a reply must stay unchanged: when its blocks are closed, when it has none, and when one is open.
_QUIET_SECONDS = {"closed": 2.0, "none": 5.0, "open": 60.0}
_VISIBLE = re.compile(r"(\d+)\.(?:prompt|reply)\.md")
_TICKET = re.compile(r"\.(\d+)\.waiting")

_log = logging.getLogger("dme_plugin")


class ManualSettings(Settings, frozen=True):
    relative_to: Path = field(default_factory=Path.cwd)  # stored, so that a run resumes from any directory


class _Question:
    """A numbered prompt. Until its reply is used, a hidden ticket says which prompt and seed it stands for.

    The ticket is locked while a run waits on it, so that runs can share a folder.
    """

    def __init__(self, folder: Path, number: int, ticket: TextIO) -> None:
        self.number, self._ticket = number, ticket
        self.prompt, self.reply = folder / f"{number}.prompt.md", folder / f"{number}.reply.md"
        self._seen: tuple[str, float] = "", 0.0  # the reply so far, and since when
        self._told: set[str] = set()

    @classmethod
    def lock(cls, folder: Path, number: int) -> Self | None:
        ticket = (folder / f".{number}.waiting").open("a+")
        try:
            fcntl.flock(ticket, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            ticket.close()
            return None
        return cls(folder, number, ticket)

    def key(self) -> str:
        self._ticket.seek(0)
        return self._ticket.read()

    def ask(self, key: str, text: str) -> None:
        if not self.prompt.exists():
            self._ticket.truncate(0)
            self._ticket.write(key)
            self._ticket.flush()
            os.fsync(self._ticket.fileno())
            partial = self.prompt.with_name(f".{self.number}.partial")
            partial.write_text(text, encoding="utf-8", errors="replace")
            partial.replace(self.prompt)
        self._tell(f"Waiting for {self.reply}, the reply to {self.prompt.name}.")

    def answer(self) -> str | None:
        """The reply, once it is whole."""
        try:
            text = read_text(self.reply) if self.reply.exists() and not _being_written(self.reply) else ""
        except InputError as error:
            self._tell(f"{error}. Waiting for it to be mended.")
            text = ""
        if text != self._seen[0]:
            self._seen = text, time.monotonic()
        if not text.strip():
            return None
        quiet, blocks = time.monotonic() - self._seen[1], _blocks(text)
        if quiet >= _QUIET_SECONDS[blocks]:
            return text
        if quiet >= _QUIET_SECONDS["none"]:
            self._tell(f"{self.reply} ends inside a block. Waiting {_QUIET_SECONDS['open']:g} s for the rest.")
        return None

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            _log.warning("%s", message)

    def use_up(self) -> None:
        Path(self._ticket.name).unlink(missing_ok=True)

    def release(self) -> None:
        self._ticket.close()


def _being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that any process has open for writing."""
    if sys.platform == "linux":
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a writer's arrival would otherwise send a fatal SIGIO
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False


def _blocks(text: str) -> str:
    fences = len(re.findall(r"^[ \t]*(?:```|~~~)", text, re.MULTILINE))
    hunks = text.count("<<<<<<< SEARCH")
    if fences % 2 or hunks > text.count(">>>>>>> REPLACE") or visible(text) is None:
        return "open"
    return "closed" if fences or hunks else "none"


def _render(prompt: Prompt) -> str:
    if [message.role for message in prompt.messages] in ([], ["user"]):
        parts = [message.content for message in prompt.messages]
    else:
        parts = [f"# {message.role.capitalize()}\n\n{message.content}" for message in prompt.messages]
    return "\n\n".join(filter(None, [*parts, prompt.prefill])) + "\n"


def _key(text: str, seed: int) -> str:
    return hashlib.sha256(f"{seed} {text}".encode(errors="replace")).hexdigest()


class ManualModel(Model):
    """Writes N.prompt.md in a folder, and waits for N.reply.md."""

    settings: ManualSettings

    def __init__(self, settings: ManualSettings, context: ModelContext) -> None:
        super().__init__(settings, context)
        self._folder = settings.relative_to / os.path.expanduser(context.name)
        self._last = 0  # so that no number is given twice, even if its files are removed
        self._waiting = 0

    async def open(self, sampling: Sampling, *, chat: bool = True) -> Capabilities:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise InputError(f"model: cannot write prompts in {self._folder}: {error.strerror}") from error
        why = "its replies are written to files"
        return Capabilities("unavailable", (why,), unmetered=why)

    async def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        text, unasked = _render(prompt), deque(enumerate(seeds))
        questions: dict[int, _Question] = {}
        try:
            while unasked or questions:
                while unasked and self._waiting < self.context.concurrency:
                    slot, seed = unasked.popleft()
                    key = _key(text, seed)
                    questions[slot] = self._asked_before(key) or self._unused()
                    self._waiting += 1
                    questions[slot].ask(key, text)
                replies = {slot: Reply(said) for slot, question in questions.items() if (said := question.answer())}
                if not replies:
                    await asyncio.sleep(_POLL_SECONDS)
                    continue
                yield replies
                for slot in replies:  # only now, so that a run killed before it recorded them finds them again
                    questions[slot].use_up()
                    self._release(questions.pop(slot))
        except OSError as error:
            raise ModelError(f"{self._folder}: {error.strerror}") from error
        finally:
            for question in questions.values():
                self._release(question)

    def has_reply(self, prompt: Prompt, seed: int) -> bool:
        if question := self._asked_before(_key(_render(prompt), seed)):
            question.release()
        return bool(question and question.reply.exists())

    def _release(self, question: _Question) -> None:
        question.release()
        self._waiting -= 1

    def _numbers(self, pattern: re.Pattern[str]) -> list[int]:
        return sorted(int(name[1]) for name in map(pattern.fullmatch, os.listdir(self._folder)) if name)

    def _asked_before(self, key: str) -> _Question | None:
        for number in self._numbers(_TICKET):
            if question := _Question.lock(self._folder, number):
                if question.key() == key and question.prompt.exists():
                    return question
                question.release()
        return None

    def _unused(self) -> _Question:
        while True:
            self._last = max([self._last, *self._numbers(_VISIBLE)]) + 1
            if question := _Question.lock(self._folder, self._last):
                if not question.prompt.exists():  # another run may have been quicker
                    return question
                question.release()
