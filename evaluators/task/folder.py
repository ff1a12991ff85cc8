"""Sorts a task's folders into what its evaluator depends on and what must stay unreadable."""

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from dme_plugin import EvaluatorContext, InputError
from dme_plugin.sandbox import Allow

from ..imports import local_imports
from ..private import survey, with_bytecode, within
from ..setups import code_of

_LOGS = "readme*", "*.log", "nohup.out", "slurm-*.out"  # these change during a run
# Notes, plots, scripts and settings, which count only where the evaluator names them.
_ASIDES = re.compile(
    r"(?i)(?:notes?|todo)\b.*|.*\.(?:md|rst|tex|pdf|png|jpe?g|svg|html|ipynb|py|sh|sbatch|ya?ml|toml|json|ini|cfg|bak)"
)
_BUILD_FILES = "Cargo.toml", "package.json", "tsconfig.json"


class TaskFolder:
    """`entry` is the evaluator's own file, if it has one, and `command` is what starts it."""

    def __init__(
        self,
        folders: Sequence[Path],
        entry: Path | None,
        command: str,
        context: EvaluatorContext,
        allow: Allow,
        hidden: Sequence[Path] = (),
    ) -> None:
        for output in context.hidden:
            if any(folder.is_relative_to(output) for folder in folders):
                raise InputError(f"{output}: holds the evaluator, so it cannot be the output folder; name another")
        self.folders, self.command, self._allow = folders, command, allow
        self._initial = context.initial or ""
        self.code = [entry, *local_imports(entry)] if entry else []
        surveys = [survey(folder, [*context.hidden, *hidden]) for folder in folders]
        private = {*hidden, *(path for _, each in surveys for path in each)}
        words = {folder / word for folder in folders for word in re.findall(r"[\w.-][\w./-]*", command)}
        # What has to run cannot be hidden, and nor is what the user has granted by name.
        needed = {*self.code, *(path for path in words if code_of(path) and path.name[0] != ".")}
        self.hidden = with_bytecode([*context.hidden, *private - {*allow.read, *allow.write, *needed}])
        found = [*(path for files, _ in surveys for path in files), *(private - {*self.hidden})]
        self._readable = sorted({path for path in found if _is_input(path) and self.holds(path)})

    def holds(self, path: Path) -> bool:
        """Whether the evaluator can read it and cannot change it."""
        real = Path(os.path.realpath(path))
        if not self._barred.isdisjoint([real, *real.parents]):
            return False
        inside = (real.relative_to(folder).parts for folder in self._real_folders if folder in real.parents)
        return any(not any(part[0] == "." for part in parts) for parts in inside) or within(real, self._allow.read)

    @cached_property
    def named(self) -> list[Path]:
        """The evaluator's code, and the files that the command or that code names, and so on."""
        return self._reached(self.command)

    @cached_property
    def text(self) -> str:
        """All the evaluator's code that can be found."""
        return "\n".join([self.command, *map(code_of, self.named)])

    def likely(self) -> list[Path]:
        """What a process may open where nothing can watch it."""
        packages = {path.parent for path in self._readable if path.name == "__init__.py"} - {*self.folders}
        data = (path for path in self._readable if path.parent in packages or not _is_aside(path))
        return [*self._reached(f"{self.command}\n{self._initial}"), *data]

    def _reached(self, start: str) -> list[Path]:
        found = dict.fromkeys(self.code)
        text = "\n".join([start, *map(code_of, found)])
        while new := [path for path in self._named_in(text) if path not in found]:
            new += [path for file in new if file.suffix == ".py" for path in local_imports(file)]
            found |= dict.fromkeys(new)
            text = "\n".join(map(code_of, new))
        return list(found)

    @cached_property
    def _real_folders(self) -> list[Path]:
        return [folder.resolve() for folder in self.folders]

    @cached_property
    def _barred(self) -> set[Path]:
        return {Path(os.path.realpath(path)) for path in (*self.hidden, *self._allow.write)}

    def _named_in(self, text: str) -> Iterable[Path]:
        modules = re.findall(r"""(?:-m['", ]+|\b(?:import|from) +)(\w+)""", text)
        words = {*re.findall(r"[\w.-]+", text), *(f"{name}.py" for name in modules)}
        subfolders = set(modules) | set(re.findall(r"""(?<=["'/\s])([\w-]+)(?=["'/])""", text))
        endings = set(re.findall(r"[*}](\.\w+)", text)) - {".py"}  # as in *.json and f"{name}.json"
        for path in self._readable:
            above = takewhile(lambda parent: parent not in self.folders, path.parents)
            inner = any(parent.name in subfolders for parent in above)
            if path.name in words or path.suffix in endings or inner:
                yield path


def _is_aside(path: Path) -> bool:
    return path.name not in _BUILD_FILES and bool(_ASIDES.fullmatch(path.name))


def _is_input(path: Path) -> bool:
    """An empty file may be where this run's own output is going."""
    if any(fnmatch(path.name.lower(), pattern) for pattern in _LOGS) or not os.access(path, os.R_OK):
        return False
    return path.is_file() and (path.suffix == ".py" or path.stat().st_size > 0)
