"""A problem's folder as it was when its run began."""

import os
import re
import stat
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from . import patches
from .checksums import checksum_of
from .patches import BadPatch
from .patterns import compile_patterns

Changes = Mapping[str, str | None]  # the new text of each file that differs; None if it is deleted

MAX_FILES, MAX_BYTES = 100_000, 2 * 2**30
_MAX_TEXT = 2**24  # bytes in a file that may change
_LOGS = re.compile(r"[^/]*\.log|nohup\.out|slurm-[^/]*\.out")
_ROOTED = "# Paths start at the repository's root. The problem's folder is "


class Tree:
    """Its files, apart from dotfiles, virtual environments and `hidden`. Names are relative, with `/`.

    `fixed` names cannot change, whatever the patterns say. `shared` paths get a link in place of a copy, unless a file
    in them may change. With `names`, any other file is left out.
    """

    def __init__(
        self,
        folder: Path,
        patterns: Sequence[str],
        *,
        hidden: Iterable[Path] = (),
        fixed: Collection[str] = (),
        shared: Iterable[Path] = (),
        names: Collection[str] | None = None,
    ) -> None:
        self.folder, self.patterns = folder.resolve(), tuple(patterns)
        self.covered, self._fixed = compile_patterns(patterns), fixed
        self.files: dict[str, tuple[int, int, int, int]] = {}  # the mode, size, time and checksum of each
        self.links: dict[str, str] = {}
        self.folders: list[str] = []  # parents first
        self._left_out: set[str] = set()
        try:
            self._survey(set(map(os.path.realpath, hidden)), set(map(os.path.realpath, shared)), names)
            self.files = {name: (*each[:3], checksum_of(f"{self.folder}/{name}")) for name, each in self.files.items()}
        except OSError as error:
            raise InputError(f"files: {error.filename}: {error.strerror}") from error
        self.paths = [self.folder / name for name in self.files]
        wanted = (name for name in self.files if self.covered.fullmatch(name) and name not in fixed)
        self._changeable = {name for name in wanted if self.read(name) is not None}
        self.changeable = sorted(self._changeable)

    def read(self, name: str) -> str | None:
        """A file's text at the start. None if there is no such file, or it is not UTF-8 text."""
        if name not in self.files or self.files[name][1] > _MAX_TEXT:
            return None
        data = None
        with suppress(OSError):
            data = (self.folder / name).read_bytes()
        if data is None or zlib.crc32(data) != self.files[name][3]:
            raise InputError(f"{self.folder / name} has changed or gone, and scores depend on it. Restore it")
        with suppress(UnicodeDecodeError):
            return None if b"\0" in data else data.decode()
        return None

    def refusal(self, name: str) -> str:
        """Why a file may not be changed, added or deleted; nothing if it may."""
        if name in self._changeable:
            return ""
        parts = name[:1000].split("/")
        if len(name) > 1000 or not self.covered.fullmatch(name) or max(len(part.encode()) for part in parts) > 255:
            return f"{name[:200]} is not among the files that may change, which are {', '.join(self.patterns)}"
        places = {"/".join(parts[:count]) for count in range(1, len(parts) + 1)}
        taken = any(place in self.files or place in self.links or place in self._left_out for place in places)
        if taken or name in self.folders or name in self._fixed or "__pycache__" in parts:
            return f"{name} may not change: it is fixed, or is not a text file of the problem's own"
        return ""

    def changes(self, patch: str) -> dict[str, str | None]:
        """What a candidate does to the files. Raises `BadPatch`."""
        changes: dict[str, str | None] = {}
        for name, section in _sections(patch):
            if refusal := self.refusal(name):
                raise BadPatch(refusal)
            changes[name] = section.applied(changes[name] if name in changes else self.read(name))
        self._check(changes)
        return changes

    def includes(self, patch: str) -> bool:
        """Whether the folder itself has had a patch applied."""
        with suppress(OSError, ValueError):
            for name, section in _sections(patch):
                if not self.covered.fullmatch(name):
                    return False
                path = self.folder / name
                section.reversed().applied(path.read_bytes().decode() if path.is_file() else None)
            return True
        return False

    def patch(self, changes: Changes) -> str:
        """The one candidate that makes these changes. Raises `BadPatch`."""
        self._check(changes)
        return self._written(changes, "")

    def for_git(self, patch: str) -> str:
        """Below a repository's root, `git apply` silently skips a path that does not start from that root."""
        root = next((each for each in (self.folder, *self.folder.parents) if (each / ".git").exists()), self.folder)
        if root == self.folder or not patch:
            return patch
        prefix = f"{self.folder.relative_to(root)}/"
        return f"{_ROOTED}{prefix}\n{self._written(self.changes(patch), prefix)}"

    def _written(self, changes: Changes, prefix: str) -> str:
        modes = {name: self.files.get(name, (0,))[0] for name in changes}
        return "".join(
            patches.write(prefix + name, self.read(name), changes[name], executable=bool(modes[name] & stat.S_IXUSR))
            for name in sorted(changes)
        )

    def _check(self, changes: Changes) -> None:
        for name, text in changes.items():
            if refusal := self.refusal(name):
                raise BadPatch(refusal)
            if "\0" in (text or ""):
                raise BadPatch(f"{name} would not be text, as it has a null character")
            if any(str(parent) in changes for parent in Path(name).parents):
                raise BadPatch(f"{name} would lie inside another file")

    def _survey(self, hidden: set[str], shared: set[str], names: Collection[str] | None) -> None:
        waiting, size = [""], 0
        while waiting:
            parent = waiting.pop()
            for entry in sorted(os.scandir(self.folder / parent), key=lambda each: each.name):
                name = parent + entry.name
                if entry.path in hidden or (entry.name[0] == "." and entry.path not in shared):
                    self._left_out.add(name)
                elif entry.is_symlink():
                    self.links[name] = self._target(entry.path)
                elif entry.path in shared and not self._may_change_in(Path(entry.path)):
                    self.links[name] = entry.path
                elif entry.is_dir() and _is_source_folder(entry.path):
                    self.folders.append(name)
                    waiting.append(f"{name}/")
                elif entry.is_file() and (self._is_input(name, entry) if names is None else name in names):
                    status = entry.stat()
                    self.files[name] = stat.S_IMODE(status.st_mode), status.st_size, status.st_mtime_ns, 0
                    size += status.st_size
                else:
                    self._left_out.add(name)
            if len(self.files) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"files: {self.folder} holds more than {MAX_FILES:,} files or 2 GB, and each worker gets a copy. "
                    "Data that is granted with `allow: {read: [FOLDER]}` is not copied"
                )

    def _is_input(self, name: str, entry: os.DirEntry[str]) -> bool:
        """A log or an empty file beside the problem may be where this run's own output is going."""
        output = _LOGS.fullmatch(name) or ("/" not in name and not name.endswith(".py") and not entry.stat().st_size)
        storable = name.encode(errors="ignore").decode() == name
        return storable and os.access(entry, os.R_OK) and not (output and not self.covered.fullmatch(name))

    def _may_change_in(self, path: Path) -> bool:
        return any(self.covered.fullmatch(str(each.relative_to(self.folder))) for each in (path, *path.rglob("*")))

    def _target(self, link: str) -> str:
        """One inside the folder must lead to the copy's own file."""
        target = os.path.realpath(link)
        return os.path.relpath(target, os.path.dirname(link)) if Path(target).is_relative_to(self.folder) else target


def _sections(patch: str) -> list[tuple[str, patches.Section]]:
    """Each with its file's name in the problem's folder."""
    first = patch.partition("\n")[0]
    prefix = first.removeprefix(_ROOTED) if first.startswith(_ROOTED) else ""
    return [(section.name.removeprefix(prefix), section) for section in patches.read(patch)]


def _is_source_folder(path: str) -> bool:
    environment = any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    return not environment and not path.endswith("/__pycache__") and os.access(path, os.R_OK | os.X_OK)
