"""A lane's private copy of a tree. It is made once, and after each job only what was touched is put back."""

import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from . import scratch
from .wire import Layout

NAME = "tree"  # of the copy, while it is in a job's scratch folder


class Copy:
    """No job can set a file's ctime, so that shows every write, chmod, link and rename."""

    def __init__(self, layout: Layout, root: str) -> None:
        self.size = sum(size + 4096 for _, size, _ in layout.files.values()) + 4096 * len(layout.folders)
        self._layout, self._root, self._path = layout, root, os.path.join(root, NAME)
        self._folders = {"", *layout.folders}
        self._stamps: dict[str, int] = {}  # of the files and links that are as they should be
        self._present: set[str] = set()

    def restore(self) -> None:
        layout = self._layout
        for name in list(self._touched(self._path)):
            _remove(os.path.join(self._path, name))
        for name in sorted(self._folders - self._present):
            os.mkdir(os.path.join(self._path, name), 0o700)
        newest = 0
        for name in (layout.files.keys() | layout.links.keys()) - self._present:
            self._stamps.pop(name, None)
            if self._fetch(name, path := os.path.join(self._path, name)):
                newest = self._stamps[name] = os.lstat(path).st_ctime_ns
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
        stamps = self._stamps
        self._present = present = set()
        waiting = [""] if os.path.isdir(top) and not os.path.islink(top) else []
        while waiting:
            present.add(parent := waiting.pop())
            prefix = parent and f"{parent}/"
            os.chmod(path := os.path.join(top, parent), 0o700)
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                for entry in os.listdir(fd):
                    name, status = prefix + entry, os.lstat(entry, dir_fd=fd)
                    if stamps.get(name) == status.st_ctime_ns:
                        present.add(name)
                    elif name in self._folders and stat.S_ISDIR(status.st_mode):
                        waiting.append(name)
                    else:
                        yield name
            finally:
                os.close(fd)

    def _fetch(self, name: str, path: str) -> bool:
        """False if the original was touched, and may yet be put back. The run checks that before it trusts a score."""
        if name in self._layout.links:
            os.symlink(self._layout.links[name], path)
            return True
        mode, size, modified = self._layout.files[name]
        with suppress(FileNotFoundError):
            shutil.copyfile(source := os.path.join(self._layout.folder, name), path)
            os.chmod(path, mode)
            os.utime(path, ns=(modified, min(modified, time.time_ns())))  # so that `make` builds what changed
            return ((status := os.stat(source)).st_size, status.st_mtime_ns) == (size, modified)
        return False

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
