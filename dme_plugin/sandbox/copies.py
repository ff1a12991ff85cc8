"""A worker's private copy of a tree. It is made once, and after each job only what was touched is put back."""

import mmap
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter

from ..trees.checksums import checksum_of
from . import scratch
from .wire import Layout

NAME = "tree"  # of the copy, while it is in a job's scratch folder
_WRITTEN, _USED = attrgetter("st_ino", "st_ctime_ns"), attrgetter("st_ino", "st_ctime_ns", "st_atime_ns")


class Copy:
    """No job can set a file's ctime, so that shows every write, chmod, link and rename."""

    def __init__(self, layout: Layout, root: str) -> None:
        self.size = sum(size + 4096 for _, size, *_ in layout.files.values()) + 4096 * len(layout.folders)
        self._layout, self._root, self._path = layout, root, os.path.join(root, NAME)
        self._folders, self._names = {"", *layout.folders}, {*layout.files, *layout.links}
        self._stamp = _WRITTEN if self._sees_mapped_writes() else _USED
        self._listings: dict[str, tuple[object, list[tuple[str, str]]]] = {}
        self._stamps: dict[str, object] = {}  # of the files and links that are as they should be
        self._present: set[str] = set()

    def restore(self) -> None:
        for name in list(self._touched(self._path)):
            _remove(os.path.join(self._path, name))
        for name in sorted(self._folders - self._present):
            os.mkdir(os.path.join(self._path, name), 0o700)
        newest = 0
        for name in self._names - self._present:
            self._fetch(name, path := os.path.join(self._path, name))
            status = os.lstat(path)
            self._stamps[name], newest = self._stamp(status), status.st_ctime_ns
        while newest and self._now() == newest:  # a write within the same tick of the clock would not show
            time.sleep(0.0005)

    def lend(self, folder: str, changes: Mapping[str, bytes | None]) -> None:
        for name, content in changes.items():
            path = os.path.join(self._path, name)
            _remove(path)
            if content is not None:
                scratch.fill(self._path, {name: content})
                os.chmod(path, self._layout.files.get(name, (0o644,))[0])
        os.rename(self._path, os.path.join(folder, NAME))

    def changes(self, folder: str, limit: int) -> dict[str, bytes | None] | None:
        """What a job has left otherwise, among the files that may change; None if that exceeds `limit`."""
        top, covered = os.path.join(folder, NAME), re.compile(self._layout.covered).fullmatch
        names = list(self._touched(top))
        for name in [name for name in names if name and not os.path.islink(os.path.join(top, name))]:
            with suppress(RecursionError):
                for parent, _, files in os.walk(os.path.join(top, name)):
                    names += [os.path.relpath(os.path.join(parent, file), top) for file in files]
        if (found := scratch.take(top, filter(covered, names), limit)) is None:
            return None
        gone = (name for name in self._layout.files.keys() - self._present if not os.path.lexists(f"{top}/{name}"))
        return {**dict.fromkeys(filter(covered, gone)), **found}

    def take_back(self, folder: str) -> None:
        with suppress(OSError):  # the job has removed it, so it is made afresh
            os.chmod(folder, 0o700)
            if stat.S_ISDIR(os.lstat(lent := os.path.join(folder, NAME)).st_mode):
                os.chmod(lent, 0o700)
                os.rename(lent, self._path)

    def _touched(self, top: str) -> Iterator[str]:
        """Whatever is there and should not be as it is. Notes the rest as present."""
        stamps, stamp, began = self._stamps, self._stamp, self._now()
        self._present = present = set()
        waiting = [("", os.lstat(top))] if os.path.isdir(top) and not os.path.islink(top) else []
        while waiting:
            parent, own = waiting.pop()
            present.add(parent)
            if stat.S_IMODE(own.st_mode) != 0o700:
                os.chmod(os.path.join(top, parent), 0o700)
            fd = os.open(os.path.join(top, parent), os.O_RDONLY | os.O_DIRECTORY)
            try:
                for entry, name in self._entries(parent, fd, own, began):
                    if stamps.get(name) == stamp(status := os.lstat(entry, dir_fd=fd)):
                        present.add(name)
                    elif name in self._folders and stat.S_ISDIR(status.st_mode):
                        waiting.append((name, status))
                    else:
                        yield name
            finally:
                os.close(fd)

    def _entries(self, parent: str, fd: int, status: os.stat_result, now: int) -> list[tuple[str, str]]:
        """A folder is listed again only if it has changed, or could yet within the same tick."""
        version, entries = self._listings.get(parent, ((), []))
        if version != _WRITTEN(status):
            entries = [(entry, os.path.join(parent, entry)) for entry in os.listdir(fd)]
            self._listings[parent] = _WRITTEN(status) if status.st_ctime_ns < now else (), entries
        return entries

    def _fetch(self, name: str, path: str) -> None:
        if name in self._layout.links:
            os.symlink(self._layout.links[name], path)
            return
        mode, _, modified, checksum = self._layout.files[name]
        source = os.path.join(self._layout.folder, name)
        if os.path.isfile(source):
            shutil.copyfile(source, path)
        if not os.path.exists(path) or checksum_of(path) != checksum:
            raise OSError(f"{source} has changed or gone, and scores depend on it. Restore it")
        os.chmod(path, mode)
        os.utime(path, ns=(0, min(modified, time.time_ns())))  # so that `make` builds only what changed

    def _sees_mapped_writes(self) -> bool:
        """tmpfs does not, so there any file that a job has read or mapped is put back."""
        with tempfile.TemporaryFile(buffering=0, dir=self._root) as file:
            file.write(b"0")
            os.utime(file.fileno(), (0, 0))
            with mmap.mmap(file.fileno(), 1) as mapped:
                mapped[0] += 1
            return os.stat(file.fileno()).st_mtime != 0

    def _now(self) -> int:
        os.utime(self._root)
        return os.stat(self._root).st_ctime_ns


def enter(layout: Layout) -> None:
    """In a job. Python must find the copy's packages ahead of any that were installed from the original."""
    os.chdir(NAME)
    inside = [
        os.path.relpath(entry, layout.folder) for entry in sys.path if f"{entry}/".startswith(f"{layout.folder}/")
    ]
    source = ["src"] if "src/__init__.py" not in layout.files else []
    roots = [os.path.abspath(name) for name in dict.fromkeys([".", *source, *inside]) if os.path.isdir(name)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *roots]))
    sys.path[:0] = roots
    sys.path_importer_cache.clear()


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        scratch.remove(path)
