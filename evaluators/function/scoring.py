"""Runs the user's verifier and inputs function, in a process that no candidate has touched."""

import errno
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import msgspec

from dme_plugin.sandbox import NotPlain, as_lists, clip, from_plain, to_plain

from ..metrics import as_score, finite_numbers
from ..tracing import tracer
from ..workdir import Workdir

Verifier = Callable[..., object]
EXTRAS = "input", "source", "seconds"  # what a verifier may ask for, by the names of its parameters
_MACHINE = errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ESTALE
_SCORE_KEYS = "score", "combined_score"
_MAX_FEEDBACK = 8000

_verifier: Verifier
_workdir: Workdir


class Check(NamedTuple):
    """What the verifier made of one value."""

    score: float | None
    feedback: str = ""  # without a score, why there is none
    metrics: dict[str, float] | None = None
    construction: bytes | None = None
    form: str = ""  # the value's type and size, in words
    trouble: str = ""  # a failure that may not be the value's: "machine", "missing", "outside" or "bug"
    subject: str = ""  # the file, module or variable that it concerns


def load(source: str, name: str, module_name: str = "dme_verifier") -> Any:
    """`source` is a file's absolute path or a module's name."""
    if source.endswith(".py"):
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = source
        exec(compile(Path(source).read_bytes(), source, "exec", dont_inherit=True), vars(module))
    else:
        module = importlib.import_module(source)
    return getattr(module, name, None)


def load_verifier(source: str, name: str) -> Verifier:
    verifier: Verifier | None = load(source, name)
    if not callable(verifier):
        raise AttributeError(f"{source} has no function `{name}`")
    return verifier


def parameters(verifier: Verifier) -> dict[str, bool]:
    """Those after the value, and whether each is required."""
    try:
        others = list(inspect.signature(verifier).parameters.values())[1:]
    except (TypeError, ValueError):
        return {}
    named = (each for each in others if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return {each.name: each.default is each.empty for each in named}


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


def check(verifier: Verifier, data: bytes, extras: Mapping[str, object], keep: bool) -> Check:
    """With `keep`, the value is the product, so it is described and given as JSON."""
    try:
        returned, metrics, notes = unpack(verifier(from_plain(data), **extras))
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        plain = type(error) in (ValueError, NotPlain) and str(error)
        trouble, subject = _trouble(error)
        said = str(error) or f"at line {traceback.extract_tb(error.__traceback__)[-1].lineno} of the verifier"
        return Check(None, _storable(plain or f"{type(error).__name__}: {said}"), trouble=trouble, subject=subject)
    if (score := as_score(returned)) is None:
        return Check(None, notes or f"the verifier returned {clip(repr(returned), 100)}, which is not a finite number")
    if not keep:
        return Check(score, notes, metrics)
    value = from_plain(data)  # decoded afresh, as the verifier may have changed its copy
    return Check(score, notes, metrics, _as_json(value), f"a{'n' * _takes_an(value)} {_form(value)}")


def prepare(source: str, name: str, folder: str | None, code: str) -> None:
    global _verifier, _workdir
    tracer.install()
    if source.endswith(".py"):
        sys.path.insert(0, os.path.dirname(source))
    _workdir = Workdir.of(Path(folder)) if folder else Workdir("", [], [])
    _workdir.limit_to_named(code)
    with _workdir.loading():
        _verifier = load_verifier(source, name)
    if file := getattr(sys.modules.get(source), "__file__", None):  # wherever it is installed
        tracer.read(os.path.realpath(file))


def describe_verifier() -> dict[str, bool]:
    tracer.begin()
    return parameters(_verifier)


def make_inputs(source: str, name: str) -> list[bytes]:
    tracer.begin()
    _workdir.enter()
    if source.endswith(".py"):
        sys.path.insert(0, os.path.dirname(source))
    inputs = load(source, name, "dme_inputs")
    if inputs is None:
        raise AttributeError(f"{source} has no function or list `{name}`")
    inputs = inputs() if callable(inputs) else inputs
    if isinstance(inputs, str | bytes | Mapping):
        raise TypeError(f"`{name}` gave a {type(inputs).__name__}, not a list of inputs")
    return list(map(to_plain, inputs))


def check_value(data: bytes, extras: dict[str, Any], keep: bool) -> Check:
    tracer.begin()
    _workdir.enter()
    if "input" in extras:
        extras["input"] = from_plain(extras["input"])
    return check(_verifier, data, extras, keep)


def unpack(result: Any) -> tuple[object, dict[str, float] | None, str]:
    """The score, metrics and feedback, from a number, a dict, or a tuple that starts with the score."""
    if isinstance(result, tuple) and result[1:] and all(isinstance(item, Mapping | str) for item in result[1:]):
        parts = [{"feedback": item} if isinstance(item, str) else item for item in result[1:]]
        result = {key: item for part in parts for key, item in part.items()} | {"score": result[0]}
    if not isinstance(result, Mapping) or not (key := next((key for key in _SCORE_KEYS if key in result), None)):
        return result, None, ""
    nested = result.get("metrics")
    metrics = finite_numbers({**result, key: None, **(nested if isinstance(nested, Mapping) else {})})
    named = {_storable(name): number for name, number in metrics.items()}
    return result[key], named or None, _storable(str(result.get("feedback") or ""))


def _trouble(error: BaseException) -> tuple[str, str]:
    cause = error if isinstance(error, OSError | ImportError | NameError) else error.__cause__
    if isinstance(cause, ImportError):
        return "missing", _storable((cause.name or "").partition(".")[0])
    if isinstance(cause, OSError):
        if cause.errno in _MACHINE:
            return "machine", ""
        named = re.search(r"\S{1,300}(?= not found| does not exist)", str(cause))  # as NumPy has it
        subject = _storable(os.path.basename(str(cause.filename or (named and named[0]) or "")))
        return "outside" if tracer.spawned else "missing", subject  # a child may have failed to make it
    return ("bug", cause.name or "") if type(cause) is NameError else ("", "")


def _storable(text: str) -> str:
    return clip(text, _MAX_FEEDBACK).encode(errors="replace").decode()


def _takes_an(value: object) -> bool:
    return hasattr(value, "dtype") or type(value) is int


def _form(value: Any, plural: str = "", depth: int = 3) -> str:
    if hasattr(value, "dtype"):
        return f"array{plural} (NumPy, {value.dtype}) of shape {value.shape}"
    name = f"{type(value).__name__}{plural}"
    if isinstance(value, dict):
        return f"{name} with the keys {clip(', '.join(map(repr, list(value)[:20])), 200)}{', ...' * (len(value) > 20)}"
    if isinstance(value, str | bytes):
        return name if plural else f"{name} of length {len(value):,}"
    if not isinstance(value, list | tuple):
        return name
    sizes = {(type(item), getattr(item, "shape", isinstance(item, list | tuple) and len(item))) for item in value}
    if depth and len(sizes) == 1:
        return f"{name} of {len(value):,} {_form(value[0], 's' * (len(value) > 1), depth - 1)}"
    if depth and 0 < len(value) <= 4:
        return f"{name} of ({'; '.join(_form(item, '', depth - 1) for item in value)})"
    return f"{name} of {len(value):,} items ({', '.join(sorted({kind.__name__ for kind, _ in sizes})) or 'empty'})"


def _as_json(value: object) -> bytes | None:
    """None for what JSON cannot hold exactly, such as NaN or a dict with numbers for keys."""
    try:
        text = msgspec.json.encode(value, enc_hook=as_lists)
        only_numbers = b'"' not in text and b"null" not in text
        return text if only_numbers or msgspec.json.decode(text) == as_lists(value) else None
    except (TypeError, ValueError):
        return None
