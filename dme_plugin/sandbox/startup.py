"""A copy of this file is the `sitecustomize` of any Python that a job starts. It installs our semaphores on demand."""

import faulthandler
import os
import signal
import sys
from importlib.machinery import PathFinder, SourceFileLoader

_NAME, _SEMAPHORES = "sitecustomize", "dme_semaphores"
_CONFINED = "DME_CONFINED"
STACKS = "DME_STACKS"  # the variable that names the lane's pipe for stack traces
STACK_SIGNAL = signal.SIGURG  # which other programs ignore


def offer(folder: str, confined: bool) -> None:
    """Put both files in `folder`, and that on the path of every Python that this process starts."""
    import shutil

    os.mkdir(folder)
    os.environ[_CONFINED] = "1" * confined
    for source, name in (__file__, _NAME), (os.path.join(os.path.dirname(__file__), "semaphores.py"), _SEMAPHORES):
        shutil.copyfile(source, os.path.join(folder, f"{name}.py"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def report_stacks() -> None:
    """Have this process and its forks say where they are when they are asked, and when they crash."""
    if os.access(os.environ.get(STACKS, ""), os.W_OK):
        pipe = os.open(os.environ[STACKS], os.O_WRONLY | os.O_NONBLOCK)
        faulthandler.register(STACK_SIGNAL, pipe)
        faulthandler.enable(pipe)


class _Loader(SourceFileLoader):
    def exec_module(self, module: object) -> None:
        super().exec_module(module)  # type: ignore[arg-type]
        __import__(_SEMAPHORES).install()


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        spec = PathFinder.find_spec(name) if name == "multiprocessing" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


if __name__ == _NAME:
    report_stacks()
    if os.environ.get(_CONFINED):
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
    shadowed = PathFinder.find_spec(_NAME, [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if shadowed and shadowed.loader:
        from importlib.util import module_from_spec

        shadowed.loader.exec_module(module_from_spec(shadowed))
