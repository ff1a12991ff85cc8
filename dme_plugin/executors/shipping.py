"""Carries an evaluator to another machine: its files, and its settings with their paths moved."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from ..digests import digest_of
from ..errors import InputError
from ..sandbox.settings import Allow
from ..seams.evaluator import Evaluator, EvaluatorContext
from ..seams.settings import Settings

MAX_BYTES = 2 * 2**30

Contents = Mapping[Path, tuple[bytes, int, int]]  # each file's bytes, mode and time
Digests = Mapping[Path, str]


@dataclass(frozen=True)
class Installation:
    """A manifest on one machine."""

    settings: Settings
    context: EvaluatorContext
    digests: Digests
    root: Path = Path("/")  # what the files' paths start from here
    _seen: dict[str, Any] = field(default_factory=dict, compare=False)  # a tree has too many files to sort each time

    def differences(self, used: Iterable[Path], copied: Iterable[Path] = ()) -> Digests:
        """The files that have changed, or that are `used` and were not shipped, by their paths at the origin.

        A tree's files are `copied`, and checked as that is done.
        """
        if (used := list(used)) != self._seen.get("used"):
            places = {path: _under(self.root, path) for path in self.digests}
            places |= {"/" / p.relative_to(self.root) if p.is_relative_to(self.root) else p: p for p in used}
            skipped = set(copied)
            expected = [(path, str(at), self.digests.get(path)) for path, at in places.items() if at not in skipped]
            self._seen.update(used=used, expected=expected)
        return {path: now for path, place, then in self._seen["expected"] if (now := digest_of(place)) != then}


@dataclass(frozen=True)
class Manifest:
    """All but the files' contents, which a node fetches only if it lacks them."""

    plugin: type[Evaluator]
    settings: Settings
    context: EvaluatorContext
    digests: Digests
    bare: Mapping[str, str | None] = field(default_factory=dict)  # a tree's links with their targets, and its folders

    @classmethod
    def pack(cls, evaluator: Evaluator, extra: Iterable[Path]) -> Self:
        paths = sorted({*evaluator.files(), *(file for path in extra for file in _files(path, evaluator.context))})
        try:
            if (size := sum(path.stat().st_size for path in paths)) > MAX_BYTES:
                raise InputError(f"the problem's files hold {size / 2**30:.1f} GB, and at most 2 GB can be shipped")
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be shipped: {error.strerror}") from error
        digests = {path: digest_of(path) for path in paths}
        context, bare = evaluator.context, {}
        if tree := evaluator.tree:
            context, bare = replace(context, names=frozenset(tree.files)), dict.fromkeys(tree.folders) | tree.links
        return cls(type(evaluator), evaluator.settings, context, digests, bare)

    def read(self) -> Contents:
        contents = {}
        for path, digest in self.digests.items():
            with suppress(OSError):
                contents[path] = path.read_bytes(), (stat := path.stat()).st_mode & 0o777, stat.st_mtime_ns
            if path not in contents or hashlib.sha256(contents[path][0]).hexdigest() != digest:
                raise InputError(f"{path}: changed while it was being shipped, or cannot be read")
        return contents

    @property
    def files_key(self) -> str:
        """The same for runs that ship the same files."""
        return hashlib.sha256(repr((self.context.folder, self.digests, self.bare)).encode()).hexdigest()[:24]

    def unpack(self, copy: Path, fetch: Callable[[], Contents]) -> Installation:
        """Files that this machine does not share go under `copy`, once."""
        if not copy.exists():
            in_place = Installation(self.settings, self.context, self.digests)
            if os.path.isdir(self.context.folder) and not in_place.differences(()):
                return in_place
            self._write(copy, fetch())
        context = replace(self.context, folder=_under(copy, self.context.folder))
        return Installation(self._moved(self.settings, copy), context, self.digests, copy)

    def _write(self, copy: Path, contents: Contents) -> None:
        """Whole paths are kept, so that relative ones between the files still hold."""
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=copy.parent, prefix=f"{copy.name}-"))
        try:
            _under(draft, self.context.folder).mkdir(parents=True, exist_ok=True)
            for path, (content, mode, modified) in contents.items():
                target = _under(draft, path)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
                target.chmod(mode | 0o400)
                os.utime(target, ns=(modified, modified))
            for name, link in self.bare.items():
                with suppress(FileExistsError):  # granted data was shipped to that place
                    place = _under(draft, self.context.folder) / name
                    place.symlink_to(link) if link else place.mkdir()
            with suppress(OSError):  # another worker was first
                draft.rename(copy)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _moved(self, value: Any, copy: Path) -> Any:
        if isinstance(value, Allow):  # a candidate names a granted path itself
            return value
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.replace(value, **self._moved(msgspec.structs.asdict(value), copy))
        if isinstance(value, dict):
            return {key: self._moved(item, copy) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._moved(item, copy) for item in value)
        if isinstance(value, Path) and _under(copy, value).exists():
            return _under(copy, value)
        if isinstance(value, str) and Path(value.partition(":")[0]) in self.digests:  # as in "/file.py:name"
            return f"{copy}{value}"
        return value


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _files(path: Path, context: EvaluatorContext) -> Iterator[Path]:
    """A file, or a folder's files without dotfiles, links and the run's folder."""
    if not path.is_dir():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name) not in context.hidden]
        files = (Path(parent, name) for name in names if name[0] != ".")
        yield from (file for file in files if file.is_file() and not file.is_symlink())
