"""Sorts failed requests into those to retry and those to stop for, and keeps keys out of their messages."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from ...errors import ContextOverflow, ModelError, PromptRefused

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size_error|maximum context length|longer than the|prompt is too long"
    r"|exceeds? the (available )?context|exceeds? context limit|input is too long|input token count.*exceeds"
    r"|greater than max_model_len|ContextWindowExceeded|tokens \+ `max_new_tokens` must be",
    re.IGNORECASE,
)
_PROMPT_REFUSED = re.compile(
    r"invalid_prompt|content_?(filter|policy)|content management policy|ResponsibleAIPolicy|was flagged|usage polic"
    r"|data_?inspection_?failed|Content Exists Risk|PROHIBITED_CONTENT|violates usage guidelines",
    re.IGNORECASE,
)
_LONGEST_RETRY_AFTER = 120.0
_LONGEST_MESSAGE = 600


class Transient(ModelError):
    """Trying again may work."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait


class Silent(Transient):
    """The time ran out."""


class Unreachable(Transient):
    """The time to connect ran out."""


class Dropped(Transient):
    """The connection ended before the response did."""


class Unreadable(Transient):
    """The server answered, and so may have billed, but no reply can be had from its answer."""


class Refused(ModelError):
    """The same request would fail again."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def failure(status: int, body: str, headers: Mapping[str, str] | None = None) -> ModelError:
    message = f"HTTP {status}: {_message_in(body)}"
    if status != 429 and _OVERFLOW.search(body):
        return ContextOverflow(message)
    if status in (200, 400, 403, 422, 451) and _PROMPT_REFUSED.search(body):
        return PromptRefused(message)
    passing = status in (200, 408, 409, 429) or (status >= 500 and status != 501)
    if passing and "insufficient_quota" not in body:
        return Transient(message, status, _retry_after(headers or {}))
    return Refused(message, status)


def _message_in(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if isinstance(found, list) and found:  # Gemini
        found = found[0]
    for key in ("error", "detail", "message"):
        if isinstance(found, dict):
            found = found.get(key) or found
    return found if isinstance(found, str) else body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = None
    with suppress(KeyError, ValueError):
        seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    with suppress(KeyError, ValueError):
        seconds = float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        seconds = float(headers["retry-after-ms"]) / 1000
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds is not None and seconds > 0 else None


def scrub(message: str, keys: Iterable[str]) -> str:
    """One short printable line, without the keys. Servers echo them whole, shortened or masked."""
    for key in keys:
        if len(key) < 12:  # a placeholder such as "x" would match inside ordinary words
            message = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", "[key]", message)
        else:
            head, tail = re.escape(key[:8]), re.escape(key[-4:])
            message = re.sub(rf"{head}[^\s\"']*|(?<=[*.]{{3}}){tail}", "[key]", message.replace(key, "[key]"))
    line = " ".join(message.split())
    return "".join(filter(str.isprintable, line[:_LONGEST_MESSAGE])) + "..." * (len(line) > _LONGEST_MESSAGE)
