"""What an OpenEvolve evaluator's metrics mean: a score, a failure, or leave to go on to the next stage."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

Metrics = Mapping[str, Any]


def _numbers(metrics: Metrics, without: Collection[str] = ()) -> list[float]:
    """Flags are not scores."""
    values = (value for name, value in metrics.items() if name not in without)
    return [float(value) for value in values if isinstance(value, int | float) and not isinstance(value, bool)]


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None


def combined_score(metrics: Metrics) -> float | None:
    with suppress(KeyError, TypeError, ValueError):
        return float(metrics["combined_score"])
    return None


def fitness(metrics: Metrics, features: Collection[str]) -> float | None:
    if (score := combined_score(metrics)) is not None:
        return score
    means = (_mean([n for n in _numbers(metrics, without) if not math.isnan(n)]) for without in (features, ()))
    return next((mean for mean in means if mean is not None), None)


def passes(metrics: Metrics, threshold: float) -> bool:
    combined = metrics.get("combined_score")
    score = combined if isinstance(combined, int | float) else _mean(_numbers(metrics, ["error"]))
    return score is not None and score >= threshold


def merged(earlier: Metrics, later: Metrics) -> dict[str, Any]:
    pairs = (*earlier.items(), *later.items())
    kept = {name: value for name, value in pairs if isinstance(value, int | float) and name != "error"}
    return {name: value if isinstance(value, bool) else float(value) for name, value in kept.items()}


def failure(metrics: Metrics) -> tuple[str, str] | None:
    """The status and cause, if the evaluator says that the program failed. Partial credit is not a failure."""
    if (combined_score(metrics) or 0) > 0:
        return None
    error = metrics.get("error")
    if metrics.get("timeout") is True:
        return "timeout", error if isinstance(error, str) else "The evaluator reported a timeout."
    if isinstance(error, str | BaseException) and str(error).strip():
        return "error", str(error)
    if error is True or (len(metrics) == 1 and isinstance(error, int | float) and not error):
        return "error", "The evaluator reported an error."
    return None


def late_failure(metrics: Metrics, stage: int) -> tuple[str, str] | None:
    """A later stage that gives up with no score of its own would otherwise inherit an earlier stage's."""
    if combined_score(metrics) is not None:
        return None
    gave_up = metrics.get(f"stage{stage}_passed", True) == 0 or not _numbers(metrics)
    return ("error", f"It failed in stage {stage}.") if gave_up else None
