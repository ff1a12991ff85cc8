"""A job's time, without the spells in which it was suspended."""

import time

_GAP = 0.25  # the supervisor looks more often than this unless it is held up itself
_LEAST = 0.01  # charged for each gap, so that the limit comes however slow the machine is


class Clock:
    """`cpu` is the job's processor time so far. It is always charged, so a job gains nothing by delaying a tick."""

    def __init__(self, started: float, cpu: float) -> None:
        self._latest = self._previous = started, cpu + time.process_time(), 0.0

    def tick(self, now: float, cpu: float, stopped: bool = False) -> float:
        """The seconds charged up to `now`, which for a job that has ended may precede the last tick."""
        if now >= self._latest[0]:
            self._previous = self._latest
        then, cpu_then, charged = self._previous
        passed, cpu = max(now - then, 0), max(cpu + time.process_time(), cpu_then)
        if passed > _GAP:
            passed = min(passed, max(cpu - cpu_then, _LEAST))
        elif stopped:
            passed = 0
        self._latest = now, cpu, charged + passed
        return charged + passed
