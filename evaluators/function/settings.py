"""The `function` evaluator's settings."""

from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

from dme_plugin import InputError, Positive
from dme_plugin.sandbox import SCIENTIFIC, SandboxSettings


class FunctionSettings(SandboxSettings, frozen=True, kw_only=True):
    function: str  # under `files`, it may be "file.py:name" or "package.module:name"
    verifier: str  # "file.py:name" or "package.module:name"
    verifier_timeout: Positive = 60.0
    preload: tuple[str, ...] = SCIENTIFIC
    share_verifier: bool = False
    warm_start: bool = False
    inputs: tuple[Any, ...] | str | None = None  # the values, or what gives them, named as the verifier is
    show_run: bool = True  # the paper shows a valid parent's score alone

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.function.rpartition(":")[2].isidentifier():
            raise ValueError(f"`function` must be a function's name, such as solve, not {self.function!r}")
        for key, form in ("verifier", ""), ("inputs", "a list, "):
            if isinstance(given := getattr(self, key), str):
                source, _, name = given.rpartition(":")
                if not source or not name.isidentifier():
                    raise ValueError(f"`{key}` must be {form}file.py:name or package.module:name, not {given!r}")
        if self.inputs is not None and not self.inputs:
            raise ValueError("`inputs` is empty")
        if self.inputs and self.warm_start:
            raise ValueError("`warm_start` improves one value, so it cannot be used with `inputs`")
        if self.inputs and self.share_verifier:
            raise ValueError("`share_verifier` cannot be used with `inputs`, whose verifier candidates must not read")


class Reference(NamedTuple):
    """A name in the user's code."""

    source: str  # a file's absolute path, or a module's name
    name: str

    @classmethod
    def parse(cls, key: str, given: str, folder: Path) -> Self:
        source, _, name = given.rpartition(":")
        if source.endswith(".py"):
            if not (file := (folder / Path(source).expanduser()).resolve()).is_file():
                raise InputError(f"{key}: {file} does not exist")
            source = str(file)
        return cls(source, name)

    @property
    def file(self) -> Path | None:
        return Path(self.source) if self.source.endswith(".py") else None

    def locate(self) -> Path | None:
        """Its file, also for a module, which is found without being imported."""
        if self.file:
            return self.file
        top, *inner = self.source.split(".")
        spec = find_spec(top) if top.isidentifier() else None
        for part in inner:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        return Path(spec.origin) if spec and spec.origin and spec.has_location else None
