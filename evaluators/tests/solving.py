"""The `tests` evaluator's work inside the sandbox. It sees one case's input, and never an expected output."""

import resource
import sys
from contextlib import suppress
from typing import Any

from dme_plugin.sandbox import load_source, run_script

from ..tracing import tracer

_BY_NAME = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json"
)
_STACK = 120 * 2**20  # recursion through C, as in functools.cache, needs more than the usual 8 MB

_prelude: dict[str, Any] = {}


def prepare(prelude: bool, traced: bool) -> None:
    if traced:
        tracer.install()
    if prelude:
        _prepare_prelude()


def _prepare_prelude() -> None:
    """The names that LiveCodeBench solutions use without importing them."""
    for module in (*_BY_NAME.split(), "builtins", "typing"):
        exec(f"from {module} import *", _prelude)
    exec(f"import {', '.join(_BY_NAME.split())}", _prelude)
    sys.setrecursionlimit(50_000)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_STACK, (_STACK, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def check_syntax(text: str) -> None:
    compile(text.removeprefix("\ufeff"), "candidate.py", "exec", dont_inherit=True)


def run_program(text: str) -> None:
    tracer.begin()
    with suppress(SystemExit):
        run_script(text, _prelude)


def call_function(text: str, name: str, arguments: tuple[Any, ...]) -> object:
    tracer.begin()
    module = load_source(text, predefined=_prelude)
    owner = module.Solution() if isinstance(getattr(module, "Solution", None), type) else module
    function = getattr(owner, name, None)
    if function is None or function is _prelude.get(name):
        raise NameError(f"the program does not define the function `{name}`")
    return function(*arguments)
