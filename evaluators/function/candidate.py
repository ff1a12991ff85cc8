"""The `function` evaluator's work inside a candidate's sandbox."""

import fcntl
import importlib
import inspect
import json
import os
import re
import tempfile
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from dme_plugin.sandbox import NotPlain, from_plain, load_module, load_source

from ..imports import import_ahead, leading_imports
from ..metrics import as_score
from ..tracing import tracer
from . import scoring
from .slots import Slot, slot

SUBMITTED, BEST = ".dme-submitted", ".dme-best"
READY = re.compile(r"\0ready after (\d+\.\d+)\n")
_JOB, _VERIFIER = "DME_JOB", "DME_VERIFIER"  # variables, so that the Pythons which a job starts have them too

_predefined: dict[str, Any] = {}


def prepare(traced: bool, verifier: tuple[str, str] | None) -> None:
    if traced:
        tracer.install()
    if verifier:
        os.environ[_VERIFIER] = json.dumps(verifier)
        _verifier()
        _predefined.update(score=score, np=importlib.import_module("numpy"))


def call(text: str, name: str, argument: bytes | None, timed: bool) -> object:
    began = time.monotonic()
    tracer.begin()
    arguments = [] if argument is None else [from_plain(argument)]
    if timed:
        import_ahead(leading_imports(text))
        _announce(time.monotonic() - began)
    return _function(text, name, _predefined)(*arguments)


def call_from(text: str, name: str, start: bytes | None, job: dict[str, Any]) -> object:
    """`job` has the `seconds` that it may take, the `limit` on a value's size and the goal's `sign`."""
    os.environ[_JOB] = json.dumps(
        job | {"folder": tempfile.gettempdir(), "deadline": time.monotonic() + job["seconds"]}
    )
    tracer.begin()
    function = _function(text, name, _predefined | {"submit": submit, "time_left": time_left})
    if not (parameter := _parameters(function).get("start")):
        return function()
    value = None if start is None else from_plain(start)
    return function(value) if parameter.kind is parameter.POSITIONAL_ONLY else function(start=value)


def submit(value: object) -> None:
    if value is not None:
        _slot(SUBMITTED).put(value)


def time_left() -> float:
    return max(0.0, float(_job()["deadline"]) - time.monotonic())


def score(value: object) -> object:
    """The shared verifier's number. Under `warm_start`, the best value that it has seen is kept."""
    result = scoring.unpack(_verifier()(value))[0]
    if _job() and (number := as_score(result)) is not None and (rank := _job()["sign"] * number) > _slot(BEST).rank():
        with suppress(NotPlain):
            _slot(BEST).put(value, rank)
    return result


@cache
def _job() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(_JOB, "{}")))


def _slot(name: str) -> Slot:
    return slot(os.path.join(_job()["folder"], name), _job()["limit"])


@cache
def _verifier() -> scoring.Verifier:
    return scoring.load_verifier(*json.loads(os.environ[_VERIFIER]))


def _function(text: str, name: str, predefined: dict[str, Any]) -> Callable[..., object]:
    """A `name` with a module is in the copy of the problem's files, and there is no text."""
    source, _, name = name.rpartition(":")
    module = load_module(source, predefined) if source else load_source(text, predefined=predefined)
    function: Callable[..., object] | None = getattr(module, name, None)
    if not callable(function):
        raise NameError(f"the program does not define the function `{name}`")
    return function


def _parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def _announce(seconds: float) -> None:
    """Say what is not the program's time, before any of its code runs. Once that is read, it cannot be taken back."""
    os.write(1, b"\0ready after %.9f\n" % seconds)
    with suppress(OSError):
        while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
            time.sleep(0.00002)
