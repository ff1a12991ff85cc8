"""Gives the network the cores that nothing else is using.

A step waits for its slowest thread, so one that shares a core with a candidate holds up all.
"""

import os
import time

import psutil
import torch

_SECONDS = 0.5
_MOST = torch.get_num_threads()


class Threads:
    def __init__(self, fixed: int | None) -> None:
        self._fixed = fixed
        self._cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        self._last = self._clocks()
        torch.set_num_threads(fixed or _MOST)

    def adjust(self) -> None:
        """For before each step."""
        if self._fixed or time.monotonic() - self._last[0] < _SECONDS:
            return
        now = self._clocks()
        seconds, available = (after - before for before, after in zip(self._last, now, strict=True))
        self._last, wanted = now, max(1, min(int(available / seconds + 0.3), _MOST))
        if wanted != torch.get_num_threads():
            torch.set_num_threads(wanted)

    def _clocks(self) -> tuple[float, float]:
        """The time, and the core-seconds that were idle or this process's own."""
        times = psutil.cpu_times(percpu=True)
        idle = sum(times[core].idle for core in self._cores or range(len(times)) if core < len(times))
        return time.monotonic(), idle + time.process_time()
