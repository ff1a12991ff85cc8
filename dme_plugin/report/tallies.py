"""What each kind of sample cost, and what it brought."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ..journal.format import INITIAL_ID
from ..journal.outline import Row
from .history import History, bounded

RERUNS = "Reruns from a candidate's own value"
_PURPOSES = {
    "continuation": RERUNS,
    "repeat": "Evaluating again, for noise",
    "confirmation": "Confirming the best",
    "holdout": "Held-out evaluations",
}


@dataclass
class Tally:
    samples: int = 0
    valid: int = 0
    children: int = 0  # samples whose parent has a score
    better: int = 0  # than that score
    records: int = 0
    gain: float = 0.0  # by which its records raised the best score
    best: float | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    evaluation_seconds: float = 0.0


def by_outcome(history: History) -> dict[str, Tally]:
    """With what the run spent apart from its samples' first evaluations."""
    found = _tally(history, _outcome)
    for evaluation in history.later:
        found[_PURPOSES[evaluation.purpose]].evaluation_seconds += evaluation.outcome.seconds or 0.0
    if seconds := sum(row.evaluation_seconds or 0.0 for row in history.entries.values() if row.id <= INITIAL_ID):
        found["Starting programs"].evaluation_seconds = seconds
    usage, written = history.result.usage, sum(each.completion_tokens for each in found.values())
    rest = Tally(
        prompt_tokens=usage.prompt_tokens - sum(each.prompt_tokens for each in found.values()),
        completion_tokens=usage.completion_tokens - written,
        cost=max(usage.cost - sum(each.cost for each in found.values()), 0.0),
    )
    if written and min(rest.prompt_tokens, rest.completion_tokens) >= 0 < rest.prompt_tokens + rest.completion_tokens:
        found["Not tied to a sample"] = rest
    return found


def by_model(history: History) -> dict[str, Tally]:
    if len({row.model for row in history.finished} - {None}) < 2:
        return {}
    return _tally(history, lambda row: row.model or "")


def by_move(history: History) -> dict[str, Tally]:
    reruns = [each for each in history.later if each.purpose == "continuation"]
    if not history.moves and not reruns:
        return {}
    found = _tally(history, lambda row: history.moves.get(row.request, ""))
    if reruns:
        tally, reached = found[RERUNS], dict[int, float]()
        for rerun in reruns:
            tally.samples, tally.children = tally.samples + 1, tally.children + 1
            tally.evaluation_seconds += rerun.outcome.seconds or 0.0
            if (score := rerun.outcome.score) is not None:
                before = reached.get(rerun.first, history.entries[rerun.sample].first_score)
                tally.valid, tally.best = tally.valid + 1, _better(history, score, tally.best)
                reached[rerun.first] = _better(history, score, before)
                tally.better += reached[rerun.first] != before
        for number, (own, whole) in history.gains.items():
            tally.gain += whole - (own or 0.0)
            tally.records += own is None and number > INITIAL_ID
    return found


def _outcome(row: Row) -> str:
    if row.score is not None:
        return "Valid repeats" if row.repeat else "Valid and new"
    return {"pending": "Not evaluated yet", "instruction": "Instructions"}.get(row.status, "Failed")


def _better(history: History, score: float, other: float | None) -> float:
    return score if other is None or history.sign * score > history.sign * other else other


def _tally(history: History, key: Callable[[Row], str]) -> dict[str, Tally]:
    found, sign = defaultdict[str, Tally](Tally), history.sign
    for row in history.entries.values():
        if row.id <= INITIAL_ID:
            continue
        tally = found[key(row)]
        tally.samples += 1
        tally.evaluation_seconds += row.evaluation_seconds or 0.0
        if usage := row.usage:
            tally.prompt_tokens += usage.prompt_tokens
            tally.completion_tokens += usage.completion_tokens
            tally.cost += usage.cost
        parent = None if row.parent is None else history.signed_scores.get(row.parent)
        if row.start_score is not None:  # the parent may have been rerun since
            parent = bounded(sign * row.start_score)
        tally.children += parent is not None
        if (score := history.own_score(row)) is not None:
            tally.valid += 1
            tally.best = _better(history, score, tally.best)
            tally.better += parent is not None and bounded(sign * score) > parent
    for number, (own, _) in history.gains.items():
        if number > INITIAL_ID and own is not None:
            tally = found[key(history.entries[number])]
            tally.records, tally.gain = tally.records + 1, tally.gain + own
    return found
