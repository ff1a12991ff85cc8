"""Inside the sandbox: makes relative paths lead where they would outside, while new files stay in scratch."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import msgspec

_MAX_LINKS = 200


class Workdir(msgspec.Struct):
    folder: str
    entries: list[str]
    hidden: list[str]
    movable: bool = True  # a folder of many entries is used directly, at the price of not being writable

    @classmethod
    def of(cls, folder: Path, hidden: Iterable[Path | str] = ()) -> Self:
        """The scratch folder is also HOME, so no other dotfile gets a link there."""
        unlinked = list(map(os.path.realpath, hidden))
        paths = (path for pattern in ("[!.]*", ".env") for path in folder.glob(pattern))
        return cls(str(folder), [path.name for path in paths if os.path.realpath(path) not in unlinked], unlinked)

    def limit_to_named(self, code: str) -> None:
        """For unconfined code, whose workers would overwrite each other's files in the folder itself."""
        if len(self.entries) > _MAX_LINKS:
            self.entries, self.movable = [name for name in self.entries if name in code], False

    def enter(self) -> None:
        if len(self.entries) > _MAX_LINKS and self.movable:
            os.chdir(self.folder)
            return
        for name in self.entries:
            with suppress(FileExistsError):
                os.symlink(os.path.join(self.folder, name), name)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Enter, and follow code that changes directory as it is imported."""
        self.enter()
        began = Path.cwd()
        yield
        if Path.cwd() != began:
            self.folder, self.entries = os.getcwd(), self.of(Path.cwd(), self.hidden).entries
