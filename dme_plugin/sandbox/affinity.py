"""Keeps a job to its share of the cores, away from the jobs of any other pool or run on the machine."""

import errno
import os
import random
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

_CLAIM = "\0dme-core"
_TICKS = os.sysconf("SC_CLK_TCK")


class Cores:
    """A job claims a core by holding an abstract socket's name, which the kernel frees however the holder ends."""

    def __init__(self, share: int, linux: bool) -> None:
        self._share = share
        self._all = sorted(os.sched_getaffinity(0)) if linux else []
        self._first = random.choice(self._all or [0])  # containers do not see each other's claims
        self._claims: dict[int, socket.socket] = {}
        self._last: tuple[float, float, dict[int, float]] | None = None

    def assign(self, *pids: int) -> None:
        if self._share < len(self._all):
            self._claim(sorted(self._all, key=lambda core: core < self._first))
            self._pin(pids)

    def release(self) -> None:
        self._last = None
        while self._claims:
            self._claims.popitem()[1].close()

    def review(self, pids: Iterable[int], now: float, cpu: float) -> None:
        """Move a job that shares its cores with others' work while other cores are idle. `cpu` is its time so far."""
        if not self._claims:
            return
        last, self._last = self._last, (now, cpu, idle := _idle_seconds())
        if not last or cpu <= last[1]:
            return
        own = (cpu - last[1]) / self._share
        free = {core: idle.get(core, 0) - last[2].get(core, 0) + own * (core in self._claims) for core in self._all}
        best = sorted(self._all, key=free.__getitem__, reverse=True)[: self._share]
        gain = sum(map(free.__getitem__, best)) - sum(map(free.__getitem__, self._claims))
        if gain > 0.3 * (now - last[0]) and random.random() < 0.5:  # or two that share a core would both move
            self.release()
            self._claim(best)
            self._pin(thread for pid in pids for thread in _threads(pid))

    def _claim(self, cores: list[int]) -> None:
        """Those with the fewest claims."""
        for rank in count():
            for core in cores:
                if core not in self._claims and (claim := _hold(f"{_CLAIM}-{core}-{rank}")):
                    self._claims[core] = claim
                    if len(self._claims) == self._share:
                        self._first = next(iter(self._claims))
                        return

    def _pin(self, threads: Iterable[int]) -> None:
        for thread in threads:
            with suppress(OSError):  # it has ended, or the machine has taken the core away
                os.sched_setaffinity(thread, self._claims)


def _hold(name: str) -> socket.socket | None:
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(name)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            claim.close()
            return None
    return claim


def _idle_seconds() -> dict[int, float]:
    rows = re.findall(r"(?m)^cpu(\d+)(?: \d+){3} (\d+)", Path("/proc/stat").read_text())
    return {int(core): int(ticks) / _TICKS for core, ticks in rows}


def _threads(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []
