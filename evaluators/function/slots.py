"""A value that a candidate's processes can replace at any moment, and that is whole whenever they are killed.

It has two files, which are written in turn, and a third that says which of them is complete.
"""

import fcntl
import math
import mmap
import os
import struct
import sys
import threading
from collections.abc import Mapping
from typing import Any

from msgspec import msgpack

from dme_plugin.sandbox import NotPlain, to_plain

_HEAD = struct.Struct("=B7xd")  # the complete file, or 0; and its value's rank
_LENGTH = struct.Struct("=Q")
_FLOAT = b"\xcb"  # MessagePack's tag, before eight bytes


_lock = threading.RLock()
_slots: dict[str, "Slot"] = {}


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)  # another thread may have held it


def slot(path: str, limit: int) -> "Slot":
    """One for each process, as closing a second would release the first's lock on the file."""
    with _lock:
        return _slots.get(path) or _slots.setdefault(path, Slot(path, limit))


def file_names(name: str) -> list[str]:
    return [f"{name}.{number}" for number in range(3)]


def read(name: str, files: Mapping[str, bytes]) -> bytes | None:
    """The plain data of the last complete value."""
    number = files.get(f"{name}.0", b"")[:1]
    if number not in (b"\1", b"\2") or len(data := files.get(f"{name}.{number[0]}", b"")) < _LENGTH.size:
        return None
    return data[_LENGTH.size : _LENGTH.size + _LENGTH.unpack_from(data)[0]]


class Slot:
    def __init__(self, path: str, limit: int) -> None:
        self._limit = limit
        self._files = [os.open(name, os.O_RDWR | os.O_CREAT, 0o600) for name in file_names(path)]
        self._maps: dict[int, mmap.mmap] = {}
        self._prefix: tuple[object, bytes] = None, b""

    def rank(self) -> float:
        """That of the value held, as far as this process knows."""
        number, rank = _HEAD.unpack_from(self._maps[0]) if 0 in self._maps else (0, 0.0)
        return rank if number else -math.inf

    def put(self, value: object, rank: float = 0.0) -> None:
        """Replace the value, unless it has a higher rank."""
        pieces = self._encode(value)
        if (size := sum(map(len, pieces))) > self._limit:
            raise NotPlain(f"the value takes {size:,} bytes, and `result_size` is {self._limit:,}")
        with _lock:
            fcntl.lockf(self._files[0], fcntl.LOCK_EX)  # unlike a semaphore, it ends with its process
            try:
                head = self._map(0, _HEAD.size)
                if rank >= self.rank():
                    number = 2 if head[0] == 1 else 1
                    target, at = self._map(number, _LENGTH.size + size), 0
                    for piece in _LENGTH.pack(size), *pieces:
                        target[at : at + len(piece)] = piece
                        at += len(piece)
                    head[0] = number
                    head[8:] = struct.pack("=d", rank)
            finally:
                fcntl.lockf(self._files[0], fcntl.LOCK_UN)

    def _map(self, number: int, size: int) -> mmap.mmap:
        if len(self._maps.get(number, b"")) < size:
            file = self._files[number]
            if (length := os.fstat(file).st_size) < size:
                # Real zeros, so that a full disk is an error here and not a signal later.
                wanted = max(size, min(2 * length, self._limit))
                while length < wanted:
                    length += os.pwrite(file, bytes(wanted - length), length)
            self._maps[number] = mmap.mmap(file, length)
        return self._maps[number]

    def _encode(self, value: Any) -> list[bytes | memoryview]:
        """`to_plain`, in pieces, with short cuts for the values that are submitted in a tight loop."""
        numpy = sys.modules.get("numpy")
        if numpy and type(value) is numpy.ndarray and value.ndim and value.size and value.dtype.kind in "fiu":
            raw = memoryview(numpy.ascontiguousarray(value).reshape(-1).view("u1"))
            form, prefix = self._prefix
            if form == (value.dtype, value.shape):
                return [prefix, raw]
            data = to_plain(value)
            if value.dtype.isnative and value.itemsize <= 8 and data.endswith(raw):  # it is a prefix and the entries
                self._prefix = (value.dtype, value.shape), data[: -len(raw)]
            return [data]
        if type(value) is list and value and type(value[0]) is float:
            try:
                data = msgpack.encode(value)
            except (TypeError, ValueError, OverflowError, RecursionError):
                return [to_plain(value)]
            start = 1 if len(value) < 16 else 3 if len(value) < 2**16 else 5
            if data[start::9] == _FLOAT * len(value):
                return [data]
        return [to_plain(value)]
