"""Inside the sandbox: notes the files that Python code opens, in a log that outlasts a kill."""

import os
import stat
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import source_from_cache
from typing import Any

LOG = ".dme-opened"  # in the scratch folder: a line for each file, of a kind, a stamp and a path
READ, WRITTEN, NEW, SPAWNED, UNREADABLE = "rwnsu"  # NEW: read, but perhaps made by a child process
_SYSTEM = "/proc /sys /dev /run /etc /lib /bin /usr/bin /usr/lib /usr/share /usr/local/lib"
_SPAWNS = "subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"
_OPENS = "sqlite3.connect", "ctypes.dlopen"
_EVENTS = frozenset({"open", "os.rename", "os.remove", *_OPENS, *_SPAWNS})
_CLOCK_TICK = 10**7  # nanoseconds by which a file's time may lag


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


class Tracer:
    """A warm server installs it and keeps its lines. Each job's log begins with those."""

    def __init__(self) -> None:
        self.spawned = False
        self.unreadable: dict[str, str] = {}
        self._scratch = ""
        self._lines: dict[bytes, None] = {}
        self._log, self._began = "", time.time_ns()
        self._skipped: tuple[str, ...] = ()

    def install(self) -> None:
        libraries = [f"{prefix}/{part}" for prefix in (sys.prefix, sys.base_prefix) for part in ("lib", "bin")]
        packages = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
        folders = *_SYSTEM.split(), *libraries, *packages
        self._skipped = tuple(f"{form}/" for folder in folders for form in (folder, os.path.realpath(folder)))
        self._scratch = os.path.dirname(tempfile.gettempdir()) + "/"

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                with suppress(OSError, ValueError, TypeError):
                    self._hear(event, arguments)

        sys.addaudithook(hook)
        sys.meta_path.append(self)

    def begin(self) -> None:
        if self._skipped:
            self._log, self._began, self.spawned = os.path.join(tempfile.gettempdir(), LOG), time.time_ns(), False
            self._append(b"".join(self._lines))

    def read(self, path: str) -> None:
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            fresh = self.spawned and status.st_mtime_ns > self._began - _CLOCK_TICK
            self._note(NEW if fresh else READ, path, stamp(status))

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """The last finder, so a module that exists on the path is one that the sandbox cannot read."""
        for entry in () if path else sys.path:
            module = os.path.realpath(os.path.join(entry, name))
            if not module.startswith(self._scratch) and (os.path.isfile(f"{module}.py") or os.path.isdir(module)):
                self.unreadable[name] = module
                self._note(UNREADABLE, module)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SPAWNS:
            self.spawned = True
            self._note(SPAWNED, "")
            words = arguments[1] if len(arguments) > 1 and isinstance(arguments[1], list | tuple) else ()
            for word in words:
                with suppress(OSError):
                    self._opened(word, writes=False)
        elif event == "open":
            self._opened(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        else:
            self._opened(arguments[event == "os.rename"], writes=event not in _OPENS)

    def _opened(self, name: Any, writes: bool) -> None:
        if (path := os.fsdecode(name)).startswith(self._skipped) or path == self._log:
            return
        if "__pycache__" in path:
            if writes:
                return
            path = source_from_cache(path)
        if (path := os.path.realpath(path)).startswith((self._scratch, *self._skipped)):
            return
        if writes:
            self._note(WRITTEN, path)
        else:
            self.read(path)

    def _note(self, kind: str, path: str, stamp: str = "") -> None:
        if (line := os.fsencode(f"{kind}\0{stamp}\0{path}\0\n")) not in self._lines:
            self._lines[line] = None
            if self._log:
                self._append(line)

    def _append(self, lines: bytes) -> None:
        with open(self._log, "ab") as log:
            log.write(lines)


def unreadable(module: str) -> str:
    folder, name = os.path.split(module)
    return f"{name} is in {folder}, which the sandbox cannot read; `allow: {{read: [{folder}]}}` grants it."


tracer = Tracer()
