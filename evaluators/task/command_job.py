"""The `command` evaluator's work inside the sandbox."""

import os
import re
import sys

import msgspec

from dme_plugin.sandbox import run_command, run_script

from ..imports import import_ahead
from ..tracing import tracer
from ..workdir import Workdir

RESULTS = "gen_0/results"  # laid out as by ShinkaEvolve
PLACEHOLDER = re.compile(r"\{(program|results|folder)\}")

_workdir: Workdir


def python_script(argv: list[str]) -> str | None:
    """The script, if the command is one that a fork of the warm server can run."""
    return argv[1] if argv[0] in ("python", "python3") and argv[1:] and argv[1].endswith(".py") else None


def load(workdir: bytes, imports: list[str]) -> None:
    global _workdir
    _workdir = msgspec.msgpack.decode(workdir, type=Workdir)
    tracer.install()
    import_ahead(imports)


def launch(command: list[str], program: str) -> None:
    tracer.begin()
    os.makedirs(RESULTS)
    paths = {"program": os.path.abspath(program), "results": os.path.abspath(RESULTS), "folder": _workdir.folder}
    _workdir.enter()
    argv = [PLACEHOLDER.sub(lambda match: paths[match[1]], word) for word in command]
    if not (script := python_script(argv)):
        python = os.path.basename(argv[0]).startswith("python")  # its `__file__` would be the link
        run_command([os.path.realpath(word) if python and _is_linked_script(word) else word for word in argv])
    sys.argv = [script := os.path.realpath(script), *argv[2:]]
    sys.path.insert(0, os.path.dirname(script))
    with open(script, "rb") as file:
        code = compile(file.read(), script, "exec", dont_inherit=True)
    run_script("__file__ = __code__.co_filename\nexec(__code__)", {"__code__": code})


def launch_in_copy(command: list[str], program: str, original: str) -> None:
    """In a new process, as the warm server may have loaded an installed version of the tree's own package."""
    scratch, copy = os.path.split(os.getcwd())[0], os.getcwd()
    paths = {"program": f"{scratch}/{program}", "results": f"{scratch}/{RESULTS}", "folder": copy}
    os.makedirs(paths["results"])
    words = [_moved(word, original) for word in command]
    run_command([PLACEHOLDER.sub(lambda match: paths[match[1]], word) for word in words])


def _moved(word: str, original: str) -> str:
    """A path into the problem's folder leads to the copy, if that has it."""
    name = word.removeprefix(f"{original}/")
    return f"{{folder}}/{name}" if name != word and os.path.exists(name) else word


def _is_linked_script(word: str) -> bool:
    return word.endswith(".py") and os.path.isfile(word) and not os.path.isabs(word)
