"""The files that scores depend on, as they come to light."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from dme_plugin import InputError, digest_of

from . import tracing

_OURS = f"{Path(__file__).resolve().parent}/"


@dataclass
class _Version:
    stamps: set[str]  # a file that is only saved again has several
    digest: str


class Dependencies:
    """Raises `InputError` when one changes, or a worker has read another version of it."""

    def __init__(self, counts: Callable[[Path], bool]) -> None:
        self.spawned = False  # a child process ran, whose files no log shows
        self._counts = counts
        self._known: dict[Path, _Version] = {}
        self._written: set[Path] = set()
        self._heard: set[bytes] = set()

    def files(self) -> list[Path]:
        """Without the built-in verifiers, so that a run can resume under a later release."""
        return [path for path in self._known if not str(path).startswith(_OURS)]

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self._known and path not in self._written and self._counts(path) and (now := _stamp(path)):
                self._known[path] = _Version({now}, digest_of(path))

    def update(self, log: bytes) -> list[str]:
        """Take in a job's log and check every file. Returns the modules that the job found and could not read."""
        lines = [line for line in dict.fromkeys(log.split(b"\0\n")) if line not in self._heard]
        records = [fields for line in lines if len(fields := os.fsdecode(line).split("\0")) == 3]
        self._heard.update(line for line in lines if line.startswith(tracing.READ.encode()))
        for kind, stamp, name in records:
            path = Path(name)
            self.spawned |= kind == tracing.SPAWNED
            changed_in_use = kind == tracing.READ and path not in self._known and stamp != _stamp(path)
            if kind == tracing.WRITTEN or changed_in_use or (kind == tracing.NEW and path not in self._known):
                self._written.add(path)  # a cache, a log or a child's output
                self._known.pop(path, None)
        reads = [(Path(name), stamp) for kind, stamp, name in records if kind in (tracing.READ, tracing.NEW)]
        self.add(path for path, _ in reads)
        self.check()
        for path, stamp in reads:
            if path in self._known and stamp not in self._known[path].stamps:
                raise InputError(f"{path} was different when a worker read it. Resume, and leave it as it is")
        return [name for kind, _, name in records if kind == tracing.UNREADABLE]

    def check(self) -> None:
        for path, version in self._known.items():
            if (now := _stamp(path)) in version.stamps:
                continue
            if not now or digest_of(path) != version.digest:
                raise InputError(f"{path} has {'changed' if now else 'gone'}, and scores depend on it. Restore it")
            version.stamps.add(now)


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ""
    return tracing.stamp(status) if stat.S_ISREG(status.st_mode) else ""
