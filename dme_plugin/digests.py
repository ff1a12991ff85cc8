"""Tells whether a file has changed. It is asked after every evaluation, so only a file that was touched is read."""

import hashlib
import os
import time
from functools import cache

_SETTLED = 2 * 10**9  # nanoseconds; a file is read once more then, as a coarse clock gives two writes one time


def digest_of(path: str | os.PathLike[str]) -> str:
    """A file's SHA-256, or "" if it cannot be read."""
    try:
        status = os.stat(path)
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED
        return _read(os.fspath(path), status.st_ino, status.st_size, status.st_ctime_ns, settled)
    except (OSError, ValueError):
        return ""


@cache
def _read(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
