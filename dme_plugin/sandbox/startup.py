"""Fits a Python to the sandbox: the warm server, and any that a job starts, whose `sitecustomize` is a copy of this.

It and the files that are copied with it use only the standard library, of any Python 3 that a job may start.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader

STACKS = "DME_STACKS"  # the variable that names the worker's pipe for stack traces
STACK_SIGNAL = signal.SIGURG  # which other programs ignore
_CONFINED = "DME_CONFINED"
_NAME = "sitecustomize"
_PATCHES = {"multiprocessing": "shared_memory", "psutil": "own_processes"}  # a library, and our file for it


def offer(folder: str, confined: bool) -> None:
    """Put the copies in `folder`, and that on the path of every Python that this process starts."""
    import shutil

    os.mkdir(folder)
    shutil.copyfile(__file__, os.path.join(folder, f"{_NAME}.py"))
    for name in (*_PATCHES.values(), "output", "children"):
        shutil.copyfile(os.path.join(os.path.dirname(__file__), f"{name}.py"), os.path.join(folder, f"dme_{name}.py"))
    os.environ[_CONFINED] = "1" * confined
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def report_stacks() -> None:
    """Have this process and its forks say where they are when they are asked, and when they crash."""
    if os.access(os.environ.get(STACKS, ""), os.W_OK):
        pipe = os.open(os.environ[STACKS], os.O_WRONLY | os.O_NONBLOCK)
        faulthandler.register(STACK_SIGNAL, pipe)
        faulthandler.enable(pipe)


def install() -> None:
    _install("output")
    if (share := os.environ.get("PYTHON_CPU_COUNT", "")).isdigit():  # which Python itself reads from 3.13 on
        os.cpu_count = lambda: int(share)
    if os.environ.get(_CONFINED):
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
        for library in _PATCHES.keys() & sys.modules.keys():
            _install(_PATCHES[library])


def _install(name: str) -> None:
    import_module(f"dme_{name}" if __name__ == _NAME else f"{__package__}.{name}").install()


class _Loader(SourceFileLoader):
    def exec_module(self, module: object) -> None:
        super().exec_module(module)  # type: ignore[arg-type]
        _install(_PATCHES[self.name])


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        spec = PathFinder.find_spec(name) if name in _PATCHES else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


if __name__ == _NAME:
    report_stacks()
    install()
    shadowed = PathFinder.find_spec(_NAME, [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if shadowed and shadowed.loader:
        from importlib.util import module_from_spec

        shadowed.loader.exec_module(module_from_spec(shadowed))
