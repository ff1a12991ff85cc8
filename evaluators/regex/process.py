"""Feeds regexes to the worker, and replaces it when one of them kills it."""

import asyncio
import json
import os
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dme_plugin import InputError

_WORKER = Path(__file__).with_name("worker.py")
_LOADER_PATHS = "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"  # a cluster's Python may not start without them


class RegexProcess:
    def __init__(self, examples: Sequence[str], seconds: float) -> None:
        self._header = _line([examples, seconds])
        self._limit = len(examples) + 2**20
        self._waiting: deque[tuple[bytes, asyncio.Future[str | int]]] = deque()
        self._process: asyncio.subprocess.Process | None = None
        self._reader: asyncio.Task[None] | None = None
        self._failure: InputError | None = None

    async def start(self) -> None:
        await self._spawn()
        self._reader = asyncio.create_task(self._read())

    async def match(self, regex: str) -> str | int:
        """A 0 or 1 for each example, or an error message as JSON; or the exit status of the worker that it ended."""
        if self._failure:
            raise self._failure
        answer: asyncio.Future[str | int] = asyncio.get_running_loop().create_future()
        self._waiting.append((_line(regex), answer))
        self._send(self._waiting[-1][0])
        return await answer

    def _send(self, data: bytes) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(data)

    async def _spawn(self) -> None:
        pipe = asyncio.subprocess.PIPE
        environment = {key: os.environ[key] for key in _LOADER_PATHS if key in os.environ}
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _WORKER),
                stdin=pipe,
                stdout=pipe,
                env=environment,
                start_new_session=True,
                limit=self._limit,
            )
        except OSError as error:
            raise InputError(f"the regex worker cannot start: {error}") from error
        self._send(self._header + b"".join(line for line, _ in self._waiting))
        if not (process.stdout and await process.stdout.readline()):
            raise InputError(f"the regex worker cannot start: {sys.executable} exited with {await process.wait()}")

    async def _read(self) -> None:
        try:
            while self._process and self._process.stdout:
                line = await self._process.stdout.readline()
                answer = self._waiting.popleft()[1] if self._waiting else None
                result = line.decode().rstrip() if line else await self._process.wait()
                if answer and not answer.cancelled():
                    answer.set_result(result)
                if not line:
                    self._process = None
                    await self._spawn()
        except InputError as error:
            self._failure = error
            for _, answer in self._waiting:
                if not answer.cancelled():
                    answer.set_exception(error)

    async def aclose(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.gather(self._reader, return_exceptions=True)
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()


def _line(value: object) -> bytes:
    return f"{json.dumps(value)}\n".encode()
