"""Running source text and commands. These functions are for use inside a job."""

import atexit
import builtins
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from . import children

FILENAME = "candidate.py"


def load_source(source: str, name: str = "candidate", predefined: Mapping[str, object] | None = None) -> ModuleType:
    """Run `source` as the module `name`, from a file in the scratch folder. Its workers get `predefined` too."""
    source = source.removeprefix("\ufeff")
    path = _save(source)
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(predefined or {}, __file__=path)
    children.predefined.update((key, value) for key, value in (predefined or {}).items() if key in source)
    sys.path.append(os.path.dirname(path))
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def load_module(name: str, predefined: Mapping[str, object]) -> ModuleType:
    """Import a module from the copy of a tree, in place of any that the server loaded. All get `predefined`."""
    for loaded in [each for each in sys.modules if each.partition(".")[0] == name.partition(".")[0]]:
        del sys.modules[loaded]
    vars(builtins).update(predefined)
    children.predefined.update(predefined)
    sys.meta_path.sort(key=lambda finder: type(finder).__name__ == "Packages")  # which finds the preloaded ones
    return import_module(name)


def _save(source: str) -> str:
    path = os.path.join(tempfile.gettempdir(), FILENAME)
    if os.path.lexists(path):
        path = os.path.join(tempfile.mkdtemp(), FILENAME)
    with open(path, "xb") as file:
        file.write(source.encode(errors="replace"))
    return path


def run_script(source: str, predefined: Mapping[str, object] | None = None) -> None:
    """Run `source` as `python` would: as `__main__`, to the end of its threads and exit handlers."""
    atexit._clear()
    if multiprocessing := sys.modules.get("multiprocessing.util"):  # it was preloaded; this waits for its processes
        atexit.register(multiprocessing._exit_function)
    try:
        load_source(source, "__main__", predefined)
    finally:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        with suppress(ValueError):  # the script closed it
            sys.stdout.flush()
        vars(sys.modules["__main__"]).clear()  # flushes the files that the script left open


def run_command(argv: list[str]) -> NoReturn:
    """Become the command."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise OSError(
            error.errno, error.strerror, error.filename if isinstance(error, PermissionError) else argv[0]
        ) from None
