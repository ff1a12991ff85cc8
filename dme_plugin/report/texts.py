"""Packs as many samples' texts as fit into the page, in compressed blocks that the browser opens on demand."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from random import Random
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from ..journal.format import INITIAL_ID, Evaluation, Sample
from ..journal.reader import JournalReader
from ..seams.strategy import Weight
from .history import History
from .packing import MOST_CHARACTERS, clip, encode, packed, rounded

MOST_LISTED = 120_000
_BLOCK_BYTES = 250_000
_NEIGHBOURS = 32  # read together, as they share prompts and compress well
_LEADERS = 25
_BLOCK_MARKUP = 100
_CANDIDATES_SHARE = 0.65  # of the room, at most; replies and prompts get the rest


class Block(NamedTuple):
    samples: int
    ids: str  # JSON: the first and last of each stretch
    packed: str

    @property
    def size(self) -> int:
        return len(self.ids) + len(self.packed) + _BLOCK_MARKUP


class Texts(NamedTuple):
    candidates: Sequence[Block] = ()
    replies: Sequence[Block] = ()


class _Candidate(Struct, omit_defaults=True, gc=False):
    text: str = ""
    clipped: bool = False
    feedback: str = ""
    metrics: dict[str, float] | None = None
    cases: tuple[int, int] | None = None  # passed, and all
    details: str | None = None
    evaluations: list[tuple[str, str, float | None, float | None]] | None = None
    began: list[float | None] | None = None


class _Reply(Struct, omit_defaults=True, gc=False):
    reply: tuple[str, str, str]  # the answer's span is in the middle
    prompt: int | None = None
    logprob: float | None = None
    tokens: int | None = None
    usage: tuple[int, float] | None = None
    weight: tuple[float, float, float] | None = None


def by_priority(history: History, examples: Iterable[int], linked: Iterable[int]) -> list[list[int]]:
    """The ids to list, in groups: those that a reader is likeliest to open, then stretches from all over the run."""
    line, signed_scores = history.lineage[::-1], history.signed_scores
    leaders = heapq.nlargest(_LEADERS, signed_scores, key=signed_scores.__getitem__)
    starts = [number for number in history.entries if number <= INITIAL_ID]
    first = dict.fromkeys(chain(line[:1], starts, examples, line[:_LEADERS], leaders))
    second = [number for number in dict.fromkeys(linked) if number not in first]
    taken = {*first, *second}
    stretches = _stretches([number for number in history.entries if number not in taken])
    Random(0).shuffle(stretches)
    room = max(MOST_LISTED - len(taken), 0) // _NEIGHBOURS
    return [*([number] for number in first), *_stretches(second), *islice(stretches, room)]


def pack_texts(journal: JournalReader, history: History, groups: Sequence[Sequence[int]], room: int) -> Texts:
    """Everything in the result, with its markup, fits in `room` bytes."""
    later: dict[int | None, list[Evaluation]] = {}
    for evaluation in history.later:
        later.setdefault(evaluation.first, []).append(evaluation)
    candidates, replies = _Packer(), _Packer()
    most = int(room * _CANDIDATES_SHARE)
    for group in groups:
        # Candidates only grow, so replies beyond what they leave now will never fit.
        wants_candidates, wants_replies = candidates.size <= most, replies.size <= room - candidates.fitting_size(most)
        if not wants_candidates and not wants_replies:
            break
        for sample in journal.samples(group, replies=wants_replies):
            if wants_candidates:
                candidates.add(sample.id, _candidate(journal, sample, later.get(sample.first)))
            if wants_replies:
                if sample.prompt is not None and sample.prompt not in replies.prompts:
                    replies.add_prompt(sample.prompt, _prompt(journal, sample.prompt))
                replies.add(sample.id, _reply(sample, history.weights.get(sample.id)))
    candidates.flush()
    replies.flush()
    return Texts(candidates.fitting(most), replies.fitting(room - candidates.fitting_size(most)))


class _Packer:
    """Gathers records into blocks."""

    def __init__(self) -> None:
        self.prompts: dict[int, Raw] = {}
        self._samples: dict[int, Raw] = {}
        self._blocks: list[Block] = []
        self._ends = [0]  # the size after each block
        self._unpacked = 0

    @property
    def size(self) -> int:
        return self._ends[-1]

    def add_prompt(self, number: int, prompt: object) -> None:
        self.prompts[number] = raw = Raw(encode(prompt))
        self._unpacked += len(raw)

    def add(self, number: int, record: Struct) -> None:
        self._samples[number] = raw = Raw(encode(record))
        self._unpacked += len(raw)
        if self._unpacked >= _BLOCK_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._samples:
            self._blocks.append(block := _block(self._samples, self.prompts))
            self._ends.append(self.size + block.size)
            self._samples, self.prompts, self._unpacked = {}, {}, 0

    def fitting(self, room: int) -> list[Block]:
        return self._blocks[: bisect_right(self._ends, room, lo=1) - 1]

    def fitting_size(self, room: int) -> int:
        return self._ends[bisect_right(self._ends, room, lo=1) - 1]


def _candidate(journal: JournalReader, sample: Sample, later: list[Evaluation] | None) -> _Candidate:
    found = _Candidate(clip(sample.text), len(sample.text) > MOST_CHARACTERS)
    if outcome := sample.outcome:
        found.feedback, found.metrics = clip(outcome.feedback), outcome.metrics or None
        if outcome.cases and set(outcome.cases) <= {0, 1}:  # others are scores, which neither pass nor fail
            found.cases = outcome.cases.count(1), len(outcome.cases)
        if outcome.details:
            found.details = clip(msgspec.json.format(encode(outcome.details)).decode())
    if later:
        made = [("first", journal.outcome(later[0].first)), *((each.purpose, each.outcome) for each in later)]
        found.evaluations = [(purpose, each.status, each.score, each.seconds) for purpose, each in made]
    if sample.start:
        found.began = [sample.start.score]
    return found


def _reply(sample: Sample, weight: Weight | None) -> _Reply:
    proposal = sample.proposal
    (start, end), text, usage = proposal.span or (0, 0), proposal.reply, proposal.usage
    return _Reply(
        (clip(text[:start]), clip(text[start:end]), clip(text[end:])),
        sample.prompt,
        proposal.logprob and round(proposal.logprob, 3),
        proposal.tokens or None,
        (usage.prompt_tokens, rounded(usage.cost, 4)) if usage else None,
        (rounded(weight.reward, 5), rounded(weight.rarity, 5), rounded(weight.prior, 5)) if weight else None,
    )


def _stretches(numbers: list[int]) -> list[list[int]]:
    return [numbers[at : at + _NEIGHBOURS] for at in range(0, len(numbers), _NEIGHBOURS)]


def _block(samples: dict[int, Raw], prompts: dict[int, Raw]) -> Block:
    numbers, ranges = sorted(samples), list[list[int]]()
    for number in numbers:
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    data = {"samples": [samples[number] for number in numbers], "prompts": prompts}
    return Block(len(samples), encode(ranges).decode(), packed(data))


def _prompt(journal: JournalReader, number: int) -> list[tuple[str, str]]:
    if not (found := journal.sent(number)):
        return []
    prompt = found[1]
    parts: list[tuple[str, str]] = [(message.role, clip(message.content)) for message in prompt.messages]
    if prompt.prefill:
        parts.append(("the reply was begun with" if parts else "completion of", clip(prompt.prefill)))
    return parts
