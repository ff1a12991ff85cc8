"""Lets psutil see a job's processes. Landlock can grant only the first one's part of /proc, so the broker is asked."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

_OPENAT2, _AT_CWD = 437, -100  # the same on every architecture


def _ask_broker(path: str, flags: int) -> int:
    how = (ctypes.c_uint64 * 3)(flags, 0, 0)
    fd: int = ctypes.CDLL(None, use_errno=True).syscall(_OPENAT2, _AT_CWD, os.fsencode(path), how, ctypes.c_size_t(24))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return fd


def _open(path: str, *arguments: Any, **options: Any) -> Any:
    try:
        return open(path, *arguments, **options)
    except PermissionError:
        if not path.startswith("/proc/"):
            raise
        return open(path, *arguments, **{**options, "opener": _ask_broker})


def _pids() -> list[int]:
    with open("/proc", opener=_ask_broker) as listing:
        return list(map(int, listing.read().split()))


def install() -> None:
    vars(sys.modules["psutil._common"])["open"] = _open
    vars(sys.modules["psutil._pslinux"]).update(
        pids=_pids, cpu_count_logical=os.cpu_count, cpu_count_cores=os.cpu_count
    )
