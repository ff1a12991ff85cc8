"""Scratch folders. Nothing that a job leaves in one is trusted."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress


def fill(folder: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = os.path.join(folder, name)
        if "/" in name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)


def link(folder: str, links: Mapping[str, str]) -> None:
    """A name that is taken stays as it is. Inner names come first, so that no link is made through another."""
    for name in sorted(links, reverse=True):
        with suppress(FileExistsError, NotADirectoryError):
            os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
            os.symlink(links[name], path)


def as_stdin(folder: str, content: bytes) -> int:
    """A file rather than a pipe, so that a program may ask for its size or map it."""
    if not content:
        return os.open(os.devnull, os.O_RDONLY)
    fill(folder, {".stdin": content})
    fd = os.open(path := os.path.join(folder, ".stdin"), os.O_RDONLY)
    os.unlink(path)
    return fd


def take(folder: str, names: Iterable[str], limit: int) -> dict[str, bytes] | None:
    """Those of `names` that are regular files, reached by no link; None if they exceed `limit`. The job has ended."""
    found = {}
    for name in names:
        path = os.path.normpath(os.path.join(folder, name))
        with suppress(OSError, RecursionError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and os.path.realpath(path) == path:
                if (limit := limit - status.st_size) < 0:
                    return None
                with open(path, "rb") as file:
                    found[name] = file.read(status.st_size)
    return found


def exceeds(folder: str, limit: int) -> bool:
    waiting = [folder]
    while waiting and limit >= 0:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                limit -= max(entry.stat(follow_symlinks=False).st_blocks * 512, 4096)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
    return limit < 0


def remove(folder: str) -> None:
    with suppress(OSError):  # usually it holds a file or two
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        return os.rmdir(folder)
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # folders that are locked, or nested too deep for Python
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL, check=False)
