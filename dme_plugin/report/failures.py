"""Why samples have no score: what each status means, and their commonest causes."""

import re
from typing import NamedTuple

from ..spec import DEFAULT_MAX_TOKENS
from .history import History

_MEANINGS = {
    "pending": "It has not been evaluated yet.",
    "instruction": "It is a new instruction for the model, which is not evaluated.",
    "cut_off": "The reply reached the token limit before its answer ended.",
    "no_answer": "The reply held no answer in the form that the prompt asks for.",
    "no_change": "The reply gave its parent back.",
    "no_match": "An edit's lines were not in the program, or were in several places.",
    "bad_diff": "An edit was malformed.",
    "evolve_blocks": "The reply changed code outside the EVOLVE blocks.",
    "broken": "The reply broke off before its end.",
    "overflow": "The prompt was too long for the model.",
    "refused": "The provider would not take the prompt.",
    "too_long": "The answer was over the length limit.",
    "invalid": "The evaluator rejected it.",
    "error": "It raised an error.",
    "exit": "It exited before giving a result.",
    "crash": "Its process was killed by a signal.",
    "timeout": "It ran past the time limit.",
    "memory": "It ran out of memory.",
    "process_limit": "It started too many processes.",
    "output_limit": "It wrote too much output.",
    "denied": "It tried something that the sandbox denies.",
}
_MOST_STATUSES, _MOST_CAUSES = 25, 5
_NUMBER = re.compile(r"0x[0-9a-f]+|-?\d[\d.,]*(?:e[+-]?\d+)?")


class Cause(NamedTuple):
    text: str  # in the words of the first sample
    samples: list[int]


class Failure(NamedTuple):
    status: str
    samples: int
    causes: list[Cause]


def meanings(history: History) -> dict[str, str]:
    limits = [c.settings["max_tokens"][0] for c in history.result.changes if "max_tokens" in c.settings]
    limit = ", then ".join(f"{each or DEFAULT_MAX_TOKENS:,}" for each in [*limits, history.spec.search.max_tokens])
    return _MEANINGS | {"cut_off": f"{_MEANINGS['cut_off']} A reply may have {limit} tokens (max_tokens)."}


def failures(history: History) -> list[Failure]:
    """Causes that differ only in their numbers are one."""
    groups: dict[str, dict[str, Cause]] = {status: {} for status in history.failures}
    for row in history.finished:
        if row.status in groups and row.cause:
            groups[row.status].setdefault(_NUMBER.sub("0", row.cause), Cause(row.cause, [])).samples.append(row.id)
    return [
        Failure(status, samples, sorted(groups[status].values(), key=lambda c: -len(c.samples))[:_MOST_CAUSES])
        for status, samples in history.failures.most_common(_MOST_STATUSES)
    ]
