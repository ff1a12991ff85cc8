"""Gathers a response as it arrives. A whole response is read as a stream of one event."""

import json
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import msgspec

from .failures import Dropped, Transient, Unreadable, failure
from .wire import Choice, Completion, Counts, Entry, Logprobs

_ENTRIES_HELD = 256  # each keeps its event in memory, twenty times the size of what is needed of it
_BYTES_A_TOKEN = 4
_FAILED = (None, "error", "abort", "aborted")


@dataclass(frozen=True)
class Reading:
    """How to read the replies to one prompt."""

    logprobs: bool = True
    stops: Sequence[str] = ()
    echoed: str = ""  # a prefill that the server repeats in the content
    substitute: bool = False
    sampled_only: bool = False  # a raw value cannot stand in for a missing `sampling_logprob`
    whole: Container[tuple[int | None, bytes]] | None = None  # where tokens get swallowed: those known to be one token
    finish_optional: bool = False  # the server gave no finish reason for the probe either
    lists_every_token: bool = False  # so a reply with fewer log-probs than tokens has lost some


class Generation:
    """One choice, as the server gave it."""

    def __init__(self, reading: Reading) -> None:
        self.pieces: list[bytes] = []
        self.values: list[float | None] = []
        self.ids: list[int] = []
        self.entry_ids: list[int] = []
        self.bare_zeros: list[int] = []  # tokens said to be certain with no alternatives listed, where others have them
        self.as_sampled = False  # the values are those after temperature and truncation
        self.prompt_ids: list[int] | None = None
        self.finish: str | None = None
        self.arrived = 0  # tokens, judged by the text's length where they are not listed
        self._reading = reading
        self._content, self._reasoning = bytearray(), bytearray()
        self._entries: list[Entry] = []
        self._lists_alternatives = False
        self._distinct: dict[bytes, bytes] = {}

    @property
    def content(self) -> str:
        return self._content.decode()

    @property
    def reasoning(self) -> str:
        return self._reasoning.decode()

    def add(self, choice: Choice) -> int:
        """Returns the number of new tokens."""
        message, found, reasoning = choice.delta or choice.message, choice.logprobs, ""
        content = message.content if message else choice.text
        if isinstance(content, list):
            content = "".join(part.text or "" for part in content if part.type == "text")
        if content:
            self._content += content.encode()
        if message and (reasoning := message.reasoning or message.reasoning_content or ""):
            self._reasoning += reasoning.encode()
        if isinstance(found, float):
            found = Logprobs(tokens=[content], token_logprobs=[found])
        ids = choice.token_ids or choice.response_token_ids
        if found and found.content:
            count = len(found.content)
            self._entries += found.content
            if len(self._entries) > _ENTRIES_HELD:
                self.settle()
        elif found and found.tokens:
            count, values, ids = len(found.tokens), found.token_logprobs or [], ids or found.token_ids
            self._keep([(token or "").encode() for token in found.tokens])
            self.values += values if len(values) == count else [None] * count
        else:
            size = len(content or "") + len(reasoning)
            count = size and max(size // _BYTES_A_TOKEN, 1)
        if ids:
            self.ids += ids
        self.prompt_ids = self.prompt_ids or choice.prompt_token_ids
        self.finish = choice.finish_reason or self.finish
        self.arrived += count
        return count

    def settle(self) -> None:
        """Keep only what is needed of the entries so far."""
        entries, self._entries, reading = self._entries, [], self._reading
        if not entries:
            return
        values = [entry.sampling_logprob for entry in entries]
        self.as_sampled |= values.count(None) < len(values)
        if not reading.sampled_only:
            values = [entry.logprob if value is None else value for value, entry in zip(values, entries, strict=True)]
        self._lists_alternatives |= not self.pieces and _has_alternatives(entries[0])
        if self._lists_alternatives and 0.0 in values:
            bare = (at for at, value in enumerate(values) if value == 0 and not _has_alternatives(entries[at]))
            self.bare_zeros += (len(self.pieces) + at for at in bare)
        if reading.substitute:
            values = [_least_listed(e) if v and v <= -9999 else v for v, e in zip(values, entries, strict=True)]
        self.values += values
        self.entry_ids += [entry.id for entry in entries if entry.id is not None]
        self._keep(list(map(_piece_of, entries)))

    def _keep(self, pieces: list[bytes]) -> None:
        self.pieces += map(self._distinct.setdefault, pieces, pieces)


class Received:
    def __init__(self, reading: Reading, arrive: Callable[[int], None] = lambda tokens: None) -> None:
        self.reading = reading
        self.generations: list[Generation] = []  # in order, once `settle` is called
        self.counts: Counts | None = None
        self.model = self.provider = ""
        self.arrived = 0
        self.streamed = False
        self.hung_up = False  # by us
        self.complete = False  # the server said that this is all
        self.fault = ""  # what ended it early
        self.lost: Sequence[Transient] = ()  # earlier attempts that gave nothing, though the server was at work
        self._arrive = arrive
        self._by_index: dict[int, Generation] = {}

    @property
    def size(self) -> int:
        """The characters of visible text so far."""
        return sum(len(generation.content) for generation in self._by_index.values())

    def add(self, completion: Completion) -> None:
        """Raises the error that it holds, if any."""
        error, before = completion.error, self.arrived
        for position, choice in enumerate(completion.choices or ()):
            index = choice.index or 0
            if not self.streamed and index in self._by_index:  # some servers number them all 0, or not at all
                index = len(self._by_index) + position
            if (generation := self._by_index.get(index)) is None:
                generation = self._by_index[index] = Generation(self.reading)
                generation.prompt_ids = completion.prompt_token_ids
            count = generation.add(choice)
            self.arrived += count
            if choice.error:
                error, generation.finish = choice.error, "error"
        self.counts = completion.usage or self.counts
        self.model = self.model or str(completion.model or "")
        self.provider = self.provider or str(completion.provider or "")
        self._arrive(self.arrived - before)
        if error:
            code = error.get("code") if isinstance(error, dict) else None
            raise failure(code if isinstance(code, int) and code >= 400 else 200, json.dumps({"error": error}))

    def settle(self) -> None:
        """Leaves out the choices that failed before they began, which can be asked for again."""
        begun = {
            index: generation
            for index, generation in self._by_index.items()
            if generation.arrived or generation.finish not in _FAILED or self._ended_empty(generation)
        }
        self.generations = [begun[index] for index in sorted(begun)]
        for generation in self.generations:
            generation.settle()

    def _ended_empty(self, generation: Generation) -> bool:
        return generation.finish is None and self.complete and self.reading.finish_optional

    def why_empty(self) -> Transient:
        finish = next((generation.finish for generation in self._by_index.values()), None)
        message = f"generation ended with '{finish}'" if finish else "the response holds no reply"
        if self.counts and self.counts.completion_tokens:
            return Unreadable(message)
        return Transient(message) if self.complete else Dropped(message)


def whole(completion: Completion, reading: Reading = Reading()) -> Received:
    """A response that came at once, and holds a reply."""
    received = Received(reading)
    received.add(completion)
    received.complete = True
    received.settle()
    if not received.generations:
        raise received.why_empty()
    return received


def _piece_of(entry: Entry) -> bytes:
    try:
        return bytes(entry.bytes) if entry.bytes else (entry.token or "").encode()
    except ValueError:  # some servers put code points there
        return (entry.token or "").encode()


def _has_alternatives(entry: Entry) -> bool:
    return len(entry.top_logprobs) > len(b"null")


def _least_listed(entry: Entry) -> float | None:
    listed = msgspec.json.decode(entry.top_logprobs, type=list[Entry]) if _has_alternatives(entry) else []
    return min((other.logprob for other in listed if other.logprob is not None and other.logprob > -9999), default=None)
