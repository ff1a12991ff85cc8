"""Keeps a faulty plugin from damaging the record, and says which one it was."""

import math
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from ..errors import DMEError, PluginError
from ..seams.agent import Agent
from ..seams.evaluator import Evaluator, Executor, Outcome
from ..seams.model import Model
from ..seams.strategy import Selection, Strategy

_MAX_FEEDBACK = 32_000


@contextmanager
def naming_plugins() -> Iterator[None]:
    """Turns what someone else's plugin raises into a `PluginError`. Our own bugs keep their tracebacks."""
    try:
        yield
    except DMEError:
        raise
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        for frame, _ in reversed(frames):
            kind = type(frame.f_locals.get("self"))
            ours = kind.__module__.startswith("dme_plugin.")
            if issubclass(kind, Strategy | Model | Agent | Evaluator | Executor) and not ours:
                where = f"{frames[-1][0].f_code.co_filename}:{frames[-1][1]}"
                raise PluginError(f"{kind.__module__}.{kind.__name__} raised {error!r} at {where}") from error
        raise


def checked_outcome(outcome: Outcome, seconds: float = 0.0) -> Outcome:
    """Whatever an evaluator claims, a score is a finite number, only a success has one, and all can be stored."""
    try:
        status, feedback = _text(outcome.status), _text(outcome.feedback[:_MAX_FEEDBACK])
        details = _plain(dict(outcome.details)) if outcome.details is not None else None
        metrics = outcome.metrics and {_text(str(name)): float(number) for name, number in outcome.metrics.items()}
        metrics = metrics and {name: number for name, number in metrics.items() if math.isfinite(number)}
        seconds = round(seconds if outcome.seconds is None else outcome.seconds, 5)
        if status != "ok":
            return Outcome(status, None, None, feedback, details, None, None, metrics or None, seconds, outcome.exact)
        if outcome.score is None or not math.isfinite(outcome.score):
            return Outcome("invalid", feedback=f"The score was {outcome.score}, not a finite number.", seconds=seconds)
        cases = None
        if outcome.cases is not None:  # NaN fails both comparisons, and so its case
            cases = tuple([1.0 if case >= 1 else float(case) if case > 0 else 0.0 for case in outcome.cases])
        kept = outcome.construction, outcome.value, metrics or None, seconds, outcome.exact, outcome.transient
        return Outcome(status, float(outcome.score), cases, feedback, details, *kept)
    except OverflowError:
        return Outcome("invalid", feedback="The score was too large for a float.")
    except (AttributeError, TypeError, ValueError) as error:
        raise PluginError(f"the evaluator returned {outcome!r:.200}, which is not a valid Outcome: {error}") from error


def checked_selection(selection: Selection | None) -> Selection | None:
    """JSON has no infinities, and a child that is left out has weight zero."""
    if selection is None or all(math.isfinite(weight.total) for weight in selection.weights):
        return selection
    return replace(selection, weights=tuple(weight for weight in selection.weights if math.isfinite(weight.total)))


def _text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {_text(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else _text(str(value))
