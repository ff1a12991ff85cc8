"""One job as its supervisor sees it: the output so far, the limits, and the verdict."""

import os
import signal
import time

from . import job, machine, scratch
from .affinity import Cores
from .clock import Clock
from .copies import Copy
from .feedback import clip
from .stacks import Stacks, where
from .tree import Tree
from .wire import Job, Limits, Report

INTERVAL = 0.01  # seconds between looks at memory and processes
_FIRST_LOOK = 0.03  # a job that ends sooner has had no time to take much
_DISK_INTERVAL = 0.25
_MAX_THREADS = 4096
_STOPS = signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU
_STATUSES = {job.ERROR: "error", job.MEMORY: "memory", job.INVALID: "invalid", job.TOO_LARGE: "output_limit"}


class Watch:
    """`signals` are those that the job has sent, if they are known."""

    def __init__(
        self,
        task: Job,
        limits: Limits,
        tree: Tree,
        stacks: Stacks,
        cores: Cores,
        folder: str,
        baseline: int,
        signals: set[int] | None,
        copy: Copy | None,
    ) -> None:
        self.task, self.limits, self.tree, self.folder, self.baseline = task, limits, tree, folder, baseline
        self.stacks, self.cores, self.signals = stacks, cores, signals
        self._copy, self._copied = copy, copy.size if copy else 0
        self._memory_kills, self._cpu_before = machine.memory_kills(), tree.cpu(tree.root)
        self._dump, self._seconds, self._reads = "", 0.0, 0
        pipes = [os.pipe() for _ in range(3)]
        self.stdout, self.stderr, self.result = bytearray(), bytearray(), bytearray()
        self.buffers = dict(zip((pipe[0] for pipe in pipes), (self.stdout, self.stderr, self.result), strict=True))
        self.job_ends = [scratch.as_stdin(folder, task.stdin), *(pipe[1] for pipe in pipes)]
        self.breach: tuple[str, str] | None = None
        for fd in self.buffers:
            os.set_blocking(fd, False)

    def start_clock(self, started: float) -> None:
        self._clock = Clock(started, self._cpu_before)
        self.next_look = started + min(_FIRST_LOOK, self.task.timeout)
        self._next_disk_look = started + _DISK_INTERVAL

    def stop(self, status: str, reason: str) -> None:
        self.breach = self.breach or (status, reason)

    def read(self, fd: int) -> bool:
        """Take what a pipe holds. False if there is no more to take."""
        try:
            chunk = os.read(fd, 1 << 16)
        except BlockingIOError:
            return False
        self.buffers[fd] += chunk
        if len(self.stdout) + len(self.stderr) > self.limits.output:
            self.stop("output_limit", f"Printed more than the `output` limit of {_size(self.limits.output)}.")
            return False
        if len(self.result) > self.limits.result_size + 1:
            self._stop_for_result_size()
            return False
        self._reads += 1
        if self._reads > 50 and 0 < len(chunk) < 1 << 14:
            time.sleep(0.0005)  # output is unbuffered, and waking this process for each write would slow the job
        return bool(chunk)

    def look(self) -> None:
        now = time.monotonic()
        if now < self.next_look:
            return
        members = self.measure()
        stopped = self._from_outside(*_STOPS) and self.tree.is_stopped(self.tree.group or 0)
        cpu = sum(map(self.tree.cpu, [self.tree.root, *members]))
        self._seconds = self._clock.tick(now, cpu, stopped)
        deadline = now + self.task.timeout - self._seconds
        if now >= deadline and not self.breach:
            self.stop("timeout", f"Stopped at the time limit of {self.task.timeout:g} s.")
            self._dump = self.stacks.ask(self.tree)
            return
        if now >= self._next_disk_look:
            self.cores.review(members, now, cpu)
            if scratch.exceeds(self.folder, self._copied + self.limits.file_size):
                self._stop_for_file_size()
            elif machine.is_full(self.folder) and scratch.exceeds(
                self.folder, self._copied + machine.fair_room(self.folder, self.limits)
            ):
                self.stop("output_limit", "Filled the disk with its files.")
            self._next_disk_look = now + min(max(_DISK_INTERVAL, 20 * (time.monotonic() - now)), 10)
        spent = time.monotonic() - now
        self.next_look = min(now + max(INTERVAL, min(10 * spent, 0.1 + spent)), deadline)

    def measure(self) -> dict[int, int]:
        members = self.tree.members()
        if len(members) > self.limits.processes:
            self.stop("process_limit", f"Ran more than the `processes` limit of {self.limits.processes} at once.")
        elif sum(members.values()) > _MAX_THREADS:
            self.stop("process_limit", f"Ran more than {_MAX_THREADS} threads at once.")
        allowed = self.baseline + self.limits.memory
        suspect = not self.breach and sum(map(self.tree.resident, members)) > allowed
        if suspect and sum(map(self.tree.share, [self.tree.root, *members])) > allowed:
            self.stop("memory", f"Used more than the `memory` limit of {_size(self.limits.memory)}.")
        return members

    def report(self, code: int, ended: float, wanted_network: bool) -> Report:
        """For a job whose processes have all ended."""
        seconds = self._seconds if self._timed_out else self._clock.tick(ended, self.tree.cpu(self.tree.root))
        for fd in self.buffers:
            while self.read(fd):
                pass
            os.close(fd)
        files = scratch.take(self.folder, self.task.collect, self.limits.result_size)
        wanted = self._copy if self.task.collect_changes else None
        changes = wanted.changes(self.folder, self.limits.result_size) if wanted else {}
        if files is None or changes is None:
            self._stop_for_result_size()
        if code == -signal.SIGXFSZ:
            self._stop_for_file_size()
        status, reason = self.breach or self._verdict(code)
        dump = self._dump + self.stacks.take()
        if status in ("timeout", "crash"):
            reason = f"{reason}\n{where(dump, self.folder)}".strip()
        data = bytes(memoryview(self.result)[1:]) if status == "ok" else b""
        stdout, stderr = bytes(self.stdout[: self.limits.output]), bytes(self.stderr[: self.limits.output])
        report = Report(status, reason, data, stdout, stderr, code, files, seconds, wanted_network, changes=changes)
        if full := machine.is_full(os.path.dirname(self.folder)):
            scratch.remove(self.folder)  # now, as the run's own folder may be on this disk
        return report if self.breach and not self._timed_out else self._with_faults(report, code, full)

    @property
    def _timed_out(self) -> bool:
        return bool(self.breach and self.breach[0] == "timeout")

    def _from_outside(self, *signals: int) -> bool:
        return self.signals is not None and self.signals.isdisjoint(signals)

    def _with_faults(self, report: Report, code: int, full: bool) -> Report:
        """Also for a job that ended well, as an evaluator may have turned the fault into a low score."""
        if machine.memory_kills() > self._memory_kills:
            return report._replace(fault=machine.OUT_OF_MEMORY)
        if -code in (signal.SIGKILL, signal.SIGTERM) and not self.breach:
            fault = f"another program killed it with {signal.Signals(-code).name}: see what limits this machine's jobs"
            return report._replace(fault=fault * self._from_outside(-code), doubtful=self.signals is None)
        said = [report.reason.encode(), report.data, report.stdout, report.stderr, *(report.files or {}).values()]
        root = os.path.dirname(self.folder)
        suspects = {*machine.complaints(said), *[machine.DISK] * full}
        if not suspects:
            return report
        scratch.remove(self.folder)  # what the job took itself is no shortage
        fault = next((each.advice for each in suspects if machine.lacks(each, root, self.limits)), "")
        return report._replace(fault=fault, doubtful=any(each.passes for each in suspects))

    def _verdict(self, code: int) -> tuple[str, str]:
        kind = bytes(self.result[:1])
        if kind in _STATUSES:
            return _STATUSES[kind], clip(self.result[1:20_000].decode(errors="replace"), 3000)
        if code == 0 and (kind == job.VALUE or not self.task.returns):
            return "ok", ""
        last_words = "..." * (len(self.stderr) > 1000) + self.stderr[-1000:].decode(errors="replace")
        if code < 0:
            return "crash", f"Killed by signal {-code} ({signal.strsignal(-code)}).\n{last_words}".strip()
        unfinished = " before returning a value" if self.task.returns else ""
        return "exit", f"Exited with status {code}{unfinished}.\n{last_words}".strip()

    def _stop_for_result_size(self) -> None:
        self.stop("output_limit", f"The result exceeds the `result_size` limit of {_size(self.limits.result_size)}.")

    def _stop_for_file_size(self) -> None:
        self.stop("output_limit", f"Wrote more than the `file_size` limit of {_size(self.limits.file_size)}.")


def _size(count: int) -> str:
    return f"{count / 2**20:g} MB" if count >= 2**20 else f"{count} bytes"
