"""The facts that the page's list filters and sorts by, as a column for each."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from ..journal.outline import Row
from .failures import Failure, meanings
from .history import History
from .packing import clip, packed, rounded
from .settings import model_name

_MOST_METRICS = 24
_MOST_NUMBERS = 600_000  # in all measures


def pack_index(history: History, failures: Sequence[Failure], listed: Sequence[int], suffix: str) -> str:
    rows, chains = [history.entries[number] for number in listed], history.spec.search.chains
    causes = {n: f"{each.status}: {cause.text}" for each in failures for cause in each.causes for n in cause.samples}
    best = history.result.best
    names = Counter(name for row in rows if row.metrics for name in row.metrics)
    metrics = [name for name, _ in names.most_common(_MOST_METRICS)]
    labels = {
        "status": _labels(row.status for row in rows),
        "cause": _labels(causes.get(row.id) for row in rows),
        "move": _labels(history.moves.get(row.request) for row in rows),
        "model": _labels((row.model for row in rows), model_name),
    }
    return packed(
        {
            "sign": history.sign,
            "best": best and best.id,
            "start": history.best_start if history.best_start in history.entries else None,
            "suffix": suffix,
            "meanings": meanings(history),
            "records": history.records,
            # Differences between ids compress to almost nothing.
            "gap": [number - before for before, number in zip([0, *listed], listed, strict=False)],
            "parent": [None if row.parent is None else row.id - row.parent for row in rows],
            "twin": [row.id - row.twin for row in rows],
            "chain": [
                None if row.chain is None else row.chain + chains * bisect_right(history.restarts, row.request or 0)
                for row in rows
            ],
            "step": [row.step for row in rows],
            "score": [row.score for row in rows],
            "labels": labels,
            "metrics": len(metrics),  # the first of the measures
            "measures": _measures(rows, metrics),
        }
    )


def _labels(values: Iterable[str | None], shown: Callable[[str], str] = str) -> tuple[list[str | None], list[int]]:
    """The different values, and each row's place among them."""
    places: dict[str | None, int] = {}
    column = [places.setdefault(value, len(places)) for value in values]
    return [value and clip(shown(value), 300) for value in places], column


def _measures(rows: Sequence[Row], metrics: Sequence[str]) -> list[tuple[str, list[float | None]]]:
    measures: list[tuple[str, list[float | None]]] = [
        (
            clip(name, 100),
            [rounded(row.metrics[name], 6) if row.metrics and name in row.metrics else None for row in rows],
        )
        for name in metrics
    ]
    measures += [
        ("Characters", [row.length or None for row in rows]),
        ("Evaluation seconds", [row.evaluation_seconds and round(row.evaluation_seconds, 3) for row in rows]),
        ("Tokens written", [(row.usage and row.usage.completion_tokens) or None for row in rows]),
    ]
    known = (each for each in measures if any(value is not None for value in each[1]))
    return list(islice(known, _MOST_NUMBERS // max(len(rows), 1)))
