"""Tells a shortage of the machine from a job's own failure. A job's words only prompt a test; the test decides."""

import mmap
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .wire import Limits

OUT_OF_MEMORY = "the machine ran out of memory: free some, or lower `workers` or the `memory` limit"


class Resource(NamedTuple):
    signs: tuple[str, ...]
    try_to_take: Callable[[str, Limits], None]  # a modest amount, which any job may expect
    advice: str
    passes: bool = False  # whether another job may have taken it all for a moment


def is_full(folder: str) -> bool:
    disk = os.statvfs(folder)
    return (disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < 2**20) or (disk.f_files > 0 and disk.f_favail < 8)


def fair_room(folder: str, limits: Limits) -> int:
    """A job that had this many bytes to itself has filled the disk; one that had fewer found it full."""
    return min(limits.file_size, 2**25, shutil.disk_usage(folder).total // 2)


def _take_disk(folder: str, limits: Limits) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        for number in range(16):
            Path(trial, str(number)).write_bytes(os.urandom(max(fair_room(folder, limits), 2**21) // 16))


def _take_processes(folder: str, limits: Limits) -> None:
    done = threading.Event()
    with ExitStack() as stack:
        for _ in range(min(limits.processes, 32)):  # threads count as processes
            (thread := threading.Thread(target=done.wait)).start()
            stack.callback(thread.join)
            stack.callback(done.set)


def _take_files(folder: str, limits: Limits) -> None:
    with ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(open(os.devnull))


def _take_memory(folder: str, limits: Limits) -> None:
    mmap.mmap(-1, min(limits.memory, 2**28), mmap.MAP_PRIVATE).close()


DISK = Resource(
    ("No space left on device", "Disk quota exceeded", "no space left on device", "disk is full"),
    _take_disk,
    "the disk of the scratch folders is full, or its quota is: free some space, or set TMPDIR to another disk",
    passes=True,
)
_RESOURCES = (
    DISK,
    Resource(
        ("Resource temporarily unavailable", "can't start new thread", "Cannot fork", "pthread_create"),
        _take_processes,
        "no more processes can be started: end some, raise `ulimit -u` or the container's limit, or lower `workers`",
        passes=True,
    ),
    Resource(
        ("Too many open files",),
        _take_files,
        "no more files can be opened: end some programs, raise `ulimit -n` or fs.file-max, or lower `workers`",
    ),
    Resource(("MemoryError", "Cannot allocate memory", "bad_alloc", "out of memory"), _take_memory, OUT_OF_MEMORY),
)


def complaints(outputs: Iterable[bytes]) -> list[Resource]:
    """What a job says it lacked."""
    said = b"".join(text if len(text) < 2**17 else text[: 2**16] + text[-(2**16) :] for text in outputs)
    return [resource for resource in _RESOURCES if any(sign.encode() in said for sign in resource.signs)]


def lacks(resource: Resource, folder: str, limits: Limits) -> bool:
    try:
        resource.try_to_take(folder, limits)
    except (OSError, RuntimeError, MemoryError):
        return True
    return False


def explained(error: str) -> str:
    """An error of the sandbox's own, with what to mend."""
    return "; ".join([error, *(resource.advice for resource in complaints([error.encode(errors="replace")]))])


def memory_kills() -> int:
    """How many processes the kernel has killed for want of memory, in this control group if it keeps count."""
    with suppress(OSError), open(_kill_counter(), "rb", buffering=0) as file:
        if count := re.search(rb"oom_kill (\d+)", file.read()):
            return int(count[1])
    return 0


@cache
def _kill_counter() -> str:
    groups = Path("/proc/self/cgroup").read_text()
    files = [f"/sys/fs/cgroup/memory{group}/memory.oom_control" for group in re.findall(r":memory:(.*)", groups)]
    files += [f"/sys/fs/cgroup{group}/memory.events" for group in re.findall(r"(?m)^0::(.*)", groups)]
    return next(filter(os.path.exists, files), "/proc/vmstat")
