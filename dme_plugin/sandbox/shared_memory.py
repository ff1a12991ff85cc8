"""Lets `multiprocessing` work without /dev/shm, where other programs keep their memory."""

from __future__ import annotations

import _multiprocessing  # type: ignore[import-not-found]
import _posixshmem  # type: ignore[import-not-found]
import ctypes
import mmap
import multiprocessing.heap
import os
from typing import Any

_Native: Any = _multiprocessing.SemLock
_shm_open, _shm_unlink = _posixshmem.shm_open, _posixshmem.shm_unlink
_pages: list[mmap.mmap] = []


class _Semaphore(_Native):  # type: ignore[misc]
    """Lies in anonymous memory, which forked workers share, or in a scratch file, which spawned ones can open."""

    name: str | None = None

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        semaphore = cls._mapped(kind, maxvalue, None if unlink else name, "x+b")
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(semaphore.handle), 1, value)
        return semaphore

    @classmethod
    def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
        return cls._mapped(kind, maxvalue, name, "r+b")

    @classmethod
    def _mapped(cls, kind: int, maxvalue: int, name: str | None, mode: str) -> Any:
        if name is None:
            page = mmap.mmap(-1, mmap.PAGESIZE)
        else:
            with open(_file(name), mode) as file:
                file.truncate(mmap.PAGESIZE)
                page = mmap.mmap(file.fileno(), mmap.PAGESIZE)
        _pages.append(page)
        semaphore = super()._rebuild(ctypes.addressof(ctypes.c_char.from_buffer(page)), kind, maxvalue, None)
        semaphore.name = name
        return semaphore


def _file(name: str) -> str:
    return os.path.join(os.environ.get("TMPDIR", ""), f".shared-{name.lstrip('/')}")


def _open_block(name: str, flags: int, mode: int = 0o777) -> Any:
    try:
        return _shm_open(name, flags, mode)  # /dev/shm may be granted
    except (PermissionError, FileNotFoundError):
        return os.open(_file(name), flags, mode)


def _remove_block(name: str) -> None:
    try:
        _shm_unlink(name)
    except (PermissionError, FileNotFoundError):
        os.unlink(_file(name))


def install() -> None:
    _multiprocessing.SemLock = _Semaphore
    _multiprocessing.sem_unlink = lambda name: os.unlink(_file(name))
    _posixshmem.shm_open, _posixshmem.shm_unlink = _open_block, _remove_block
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    # Forks keep the warm imports. Unlike `set_start_method`, this leaves the program its own choice.
    vars(multiprocessing.context._default_context)["_default_context"] = multiprocessing.get_context("fork")
