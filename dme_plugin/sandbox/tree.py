"""Finding, measuring and ending a process's descendants, without cgroups or namespaces."""

import ctypes
import os
import signal
import time
from contextlib import suppress

_SET_DEATH_SIGNAL, _SET_SUBREAPER = 1, 36
_PAGE, _TICKS = os.sysconf("SC_PAGE_SIZE"), os.sysconf("SC_CLK_TCK")
_prctl = getattr(ctypes.CDLL(None), "prctl", None)


def adopt_orphans() -> None:
    """On Linux: keep every descendant below this process, whatever its parent does."""
    if _prctl:
        _prctl(_SET_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if _prctl:
        _prctl(_SET_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)


class Tree:
    """The descendants of `root`, through psutil. An orphan is known by its process group."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.group: int | None = None  # the running job's

    def members(self) -> dict[int, int]:
        """Each process, with its number of threads."""
        import psutil

        found = {}
        with suppress(psutil.Error):
            family = {child.pid for child in psutil.Process(self.root).children(recursive=True)}
            for pid in psutil.pids():
                with suppress(psutil.Error, OSError):
                    if pid in family or os.getpgid(pid) == self.group:
                        found[pid] = psutil.Process(pid).num_threads()
        return found

    def resident(self, pid: int) -> int:
        """Quick, but it counts shared pages in full."""
        import psutil

        with suppress(psutil.Error):
            return int(psutil.Process(pid).memory_info().rss)
        return 0

    def share(self, pid: int) -> int:
        """Resident bytes, with each shared page divided among its users."""
        import psutil

        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_full_info()
            return int(getattr(memory, "pss", memory.uss))
        return self.resident(pid)

    def is_running(self, pid: int) -> bool:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        return False

    def cpu(self, pid: int) -> float:
        """Processor seconds, with those of the children that it has waited for."""
        import psutil

        with suppress(psutil.Error):
            return float(sum(psutil.Process(pid).cpu_times()[:4]))
        return 0.0

    def is_stopped(self, pid: int) -> bool:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(pid).status() == psutil.STATUS_STOPPED
        return False

    def handles(self, pid: int, number: int) -> bool:
        """Whether a process may have a handler for a signal."""
        return True

    def blocks(self, pid: int, number: int) -> bool:
        return False

    def holds(self, target: int) -> bool:
        """Whether a process, or with a negative number a process group, lies within the tree."""
        members = self.members()
        return target in members if target > 0 else -target in self._groups(members)

    def kill(self) -> None:
        """Return when no member runs. Killing by group is atomic, so forking does not outrun it."""
        give_up = time.monotonic() + 5  # a process can be stuck in a driver or on a network disk
        while True:
            members = self.members()
            for target in (*(-group for group in self._groups(members)), *members):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, signal.SIGKILL)
            # Look again: a member that had already died may have left a child that the first look missed.
            settled = not any(map(self.is_running, members)) and self.members().keys() <= members.keys()
            if settled or time.monotonic() > give_up:
                return
            time.sleep(0.001)

    def _groups(self, members: dict[int, int]) -> set[int]:
        groups = set()
        for pid in members:
            with suppress(ProcessLookupError, PermissionError):
                groups.add(os.getpgid(pid))
        with suppress(ProcessLookupError, PermissionError):
            groups.discard(os.getpgid(self.root))
        return groups - {os.getpgrp()}


class LinuxTree(Tree):
    """The same from /proc, at a cost that does not grow with the machine's other processes."""

    def members(self) -> dict[int, int]:
        found, waiting = {}, [self.root]
        while waiting:
            pid = waiting.pop()
            with suppress(OSError):
                threads = os.listdir(f"/proc/{pid}/task")
                found[pid] = len(threads)
                for thread in threads:
                    waiting += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
        found.pop(self.root, None)
        return found

    def resident(self, pid: int) -> int:
        fields = _read(f"/proc/{pid}/statm").split()
        if fields and fields[1] == b"0":  # its first thread has ended, but others may run on
            with suppress(OSError, IndexError):
                fields = _read(f"/proc/{pid}/task/{os.listdir(f'/proc/{pid}/task')[-1]}/statm").split()
        return int(fields[1]) * _PAGE if fields else 0

    def share(self, pid: int) -> int:
        fields = _read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split()
        return int(fields[0]) * 1024 if fields else self.resident(pid)

    def is_running(self, pid: int) -> bool:
        fields = _stat(pid)
        return bool(fields) and (fields[0] not in b"ZX" or int(fields[17]) > 1)

    def cpu(self, pid: int) -> float:
        return sum(map(int, _stat(pid)[11:15])) / _TICKS

    def is_stopped(self, pid: int) -> bool:
        return _stat(pid)[:1] == [b"T"]

    def handles(self, pid: int, number: int) -> bool:
        return any(int(caught) >> (number - 1) & 1 for caught in _stat(pid)[31:32])

    def blocks(self, pid: int, number: int) -> bool:
        return any(int(blocked) >> (number - 1) & 1 for blocked in _stat(pid)[29:30])


def tree_of(root: int, linux: bool) -> Tree:
    listed = linux and os.path.exists("/proc/thread-self/children")
    return LinuxTree(root) if listed else Tree(root)


def _stat(pid: int) -> list[bytes]:
    """The fields from the state on."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
