"""A run's settings and their changes, fit for a page that may be passed on: no address, path or command."""

import re
from typing import NamedTuple

import msgspec

from ..journal.format import Change
from ..spec import DEFAULT_MAX_TOKENS, RunSpec

_TEXTS = ("hint", "prompt")
_MODELS = ("model", "scorer", "meta_model")
_LABELS = {
    "max_tokens": "Token limit of a reply",
    "max_total_tokens": "Token limit of the run",
    "max_cost": "Cost limit, dollars",
    "max_time": "Time limit, seconds",
    "max_length": "Length limit, characters",
    "evaluator.timeout": "Time limit of an evaluation, seconds",
    "evaluator.memory": "Memory limit",
    "samples": "Budget, samples",
    "top_p": "Top-p",
    "confirm": "Confirm under noise",
}
_PLACES = re.compile(r"\bhttps?://[^\s`'\")]+|(?<![\w/.<…])~?(?:/[\w.@+-]+)+(?=/[\w.@+-])")
_FOLDERS = re.compile(r"(^|, )(manual/|[\w-]+/(?=[/~.]))[^,]*/(?=[^/,])")


class Revision(NamedTuple):
    samples: int
    restart: bool
    phrases: list[str]
    texts: dict[str, str]  # the new hint or prompt


def model_name(name: str) -> str:
    """Of a model in a folder, only the folder's own name."""
    return _FOLDERS.sub(r"\1\2…/", name)


def without_places(notice: str) -> str:
    return _PLACES.sub("…", notice)


def label(setting: str) -> str:
    return _LABELS.get(setting) or re.sub(r"[._]", " ", setting).capitalize()


def shown_settings(spec: RunSpec) -> dict[str, object]:
    search = msgspec.structs.asdict(spec.search) | {"max_tokens": spec.search.max_tokens or DEFAULT_MAX_TOKENS}
    limits = {f"evaluator.{k}": v for k, v in spec.problem.evaluator.options.items() if k in ("timeout", "memory")}
    settings = {"goal": spec.problem.goal, "evaluator": spec.problem.evaluator.kind} | limits
    settings |= {"agent": spec.agent.kind, "strategy": spec.strategy.kind}
    settings |= {name: value for name, value in spec.strategy.options.items() if _is_plain(value)} | search
    hidden = (*_TEXTS, *["beta"] * (spec.strategy.kind == "archive"))
    return {name: value for name, value in settings.items() if value is not None and name not in hidden}


def revision(change: Change) -> Revision:
    phrases = [_phrase(key, *values) for key, values in change.settings.items()]
    texts = {key: new for key, (_, new) in change.settings.items() if key in _TEXTS and new}
    return Revision(change.samples, change.restart, phrases, texts)


def _phrase(key: str, old: object, new: object) -> str:
    if key in _TEXTS:
        return f"{key} {'removed' if not new else 'changed' if old else 'added'}"
    if key in _MODELS:
        old, new = (model_name(str(value)) if value else None for value in (old, new))
    elif not all(_is_plain(value, words="." not in key or key.startswith("strategy.")) for value in (old, new)):
        return f"{key} changed"
    return "{} from {} to {}".format(key, *("unset" if value is None else value for value in (old, new)))


def _is_plain(value: object, *, words: bool = True) -> bool:
    if isinstance(value, str):
        return words and bool(re.fullmatch(r"[\w+-]{1,40}", value))
    return value is None or isinstance(value, int | float)
