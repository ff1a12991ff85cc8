"""Gives a job's worker processes what the job has: modules that were loaded from a path, and predefined names.

A worker that is not forked finds a function by its module's name. Whatever starts it (spawn, forkserver, loky) first
sends it `sys.path`, pickled, so one entry of that carries the rest.
"""

import builtins
import importlib.util
import pickle
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

predefined: dict[str, object] = {}
_by_path: dict[str, ModuleType] = {}


def install(folder: str) -> None:
    """In the warm server. `folder` holds the copy of this file that workers import."""
    sys.modules["dme_children"], restore.__module__ = sys.modules[__name__], "dme_children"
    sys.path.append(_Carrier(folder))
    sys.meta_path.append(_LoadedByPath())
    make_module = importlib.util.module_from_spec

    def module_from_spec(spec: ModuleSpec) -> ModuleType:
        _by_path[spec.name] = module = make_module(spec)
        return module

    importlib.util.module_from_spec = module_from_spec


def restore(folder: str, path: list[str], files: dict[str, str], pickled: dict[str, bytes]) -> str:
    """In a worker."""
    if not any(isinstance(entry, _Carrier) for entry in sys.path):  # or else the job has only copied its path
        sys.path[:] = path
        sys.meta_path.insert(0, _Files(files))
        for name, data in pickled.items():
            with suppress(Exception):  # the worker may well not need it
                predefined[name] = pickle.loads(data)
                vars(builtins).setdefault(name, predefined[name])
    return _Carrier(folder)


class _Carrier(str):
    def __reduce__(self) -> tuple[Any, ...]:
        files = {
            name: file
            for name, module in (_by_path | sys.modules).items()
            if type(module) is ModuleType and vars(module).get("__name__") == name
            if name not in sys.stdlib_module_names and "." not in name and not name.startswith("__")
            if (file := str(vars(module).get("__file__"))).endswith(".py") and "site-packages" not in file
        }
        pickled = {}
        for name, value in predefined.items():
            import cloudpickle  # type: ignore[import-untyped]

            with suppress(Exception):
                pickled[name] = cloudpickle.dumps(value)
        return restore, (str(self), list(map(str, sys.path)), files, pickled)


class _Files:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self._files[name]) if name in self._files else None


class _LoadedByPath:
    """Lets pickle import a module that an evaluator made from a file, and did not put in `sys.modules`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _by_path else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _by_path[module.__name__]
