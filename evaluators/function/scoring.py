"""Both halves of the `function` evaluator's work: calling a candidate, and scoring its value in another process."""

import importlib
import math
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from dme_plugin.sandbox import NotPlain, as_lists, clip, from_plain, load_source

Verifier = Callable[[Any], object]
Verdict = tuple[float | None, str, bytes | None]  # the score, or else why there is none; the value as JSON

_loaded: dict[str, Any] = {}  # what a warm server holds for its jobs


def load_verifier(source: str, name: str) -> Verifier:
    """`source` is a file's absolute path or a module's name."""
    module = _load_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    verifier: Verifier | None = getattr(module, name, None)
    if not callable(verifier):
        raise AttributeError(f"{source} has no function `{name}`")
    return verifier


@contextmanager
def importing_beside(file: Path | None) -> Iterator[None]:
    """For a process that lives on, where another problem's verifier may import a file of the same name."""
    if not file:
        yield
        return
    known = set(sys.modules)
    sys.path.insert(0, str(file.parent))
    try:
        yield
    finally:
        sys.path.remove(str(file.parent))
        for name in sys.modules.keys() - known:
            origin = getattr(sys.modules[name], "__file__", None) or ""
            if origin.startswith(str(file.parent / name.partition(".")[0])):
                del sys.modules[name]


def judge(verifier: Verifier, data: bytes) -> Verdict:
    try:
        score = _as_score(verifier(from_plain(data)))
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        reason = (
            str(error) if type(error) in (ValueError, NotPlain) and str(error) else f"{type(error).__name__}: {error}"
        )
        return None, clip(reason).encode(errors="replace").decode(), None
    return score, "", _as_json(from_plain(data))  # decoded afresh, as the verifier may have changed its copy


def prepare_scoring(source: str, name: str) -> None:
    if source.endswith(".py"):
        sys.path.insert(0, str(Path(source).parent))
    _loaded["score"] = load_verifier(source, name)


def prepare_sharing(source: str, name: str) -> None:
    _loaded.update(score=load_verifier(source, name), np=importlib.import_module("numpy"))


def score_value(data: bytes) -> Verdict:
    return judge(_loaded["score"], data)


def call_candidate(text: str, name: str) -> object:
    function = getattr(load_source(text, predefined=_loaded), name, None)
    if not callable(function):
        raise NameError(f"the program does not define the function `{name}`")
    return function()


def _load_file(path: Path) -> ModuleType:
    module = sys.modules["dme_verifier"] = ModuleType("dme_verifier")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _as_score(result: Any) -> float:
    if getattr(result, "shape", None) == ():
        result = result.item()
    if isinstance(result, bool) or not isinstance(result, numbers.Real | Decimal) or not math.isfinite(result):
        raise ValueError(f"the verifier returned {clip(repr(result), 100)}, which is not a finite number")
    return float(result)


def _as_json(value: object) -> bytes | None:
    """None for what JSON cannot hold exactly, such as NaN or a dict with numbers for keys."""
    try:
        text = msgspec.json.encode(value, enc_hook=as_lists)
        only_numbers = b'"' not in text and b"null" not in text
        return text if only_numbers or msgspec.json.decode(text) == as_lists(value) else None
    except (TypeError, ValueError):
        return None
