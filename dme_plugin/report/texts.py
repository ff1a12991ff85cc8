"""Packs as many samples' texts as fit into the page, in compressed blocks that the browser opens on demand."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from random import Random
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ..journal.format import INITIAL_ID, Evaluation, Sample
from ..journal.reader import JournalReader
from .history import History
from .packing import MOST_CHARACTERS, clip, encode, packed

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


@dataclass
class Archive:
    candidates: list[Block] = field(default_factory=list)
    replies: list[Block] = field(default_factory=list)


def by_priority(history: History, examples: Iterable[int], linked: Iterable[int]) -> list[list[int]]:
    """The ids to list, in groups: those that a reader is likeliest to open, then stretches from all over the run."""
    line, merits = history.lineage[::-1], history.merits
    leaders = heapq.nlargest(_LEADERS, merits, key=merits.__getitem__)
    starts = [number for number in history.entries if number <= INITIAL_ID]
    first = dict.fromkeys(chain(line[:1], starts, examples, line[:_LEADERS], leaders))
    second = [number for number in dict.fromkeys(linked) if number not in first]
    taken = {*first, *second}
    stretches = _stretches([number for number in history.entries if number not in taken])
    Random(0).shuffle(stretches)
    room = max(MOST_LISTED - len(taken), 0) // _NEIGHBOURS
    return [*([number] for number in first), *_stretches(second), *islice(stretches, room)]


def pack_samples(journal: JournalReader, history: History, groups: Sequence[Sequence[int]], room: int) -> Archive:
    """Everything in the result, with its markup, fits in `room` bytes."""
    later: dict[int | None, list[Evaluation]] = {}
    for evaluation in history.later:
        later.setdefault(evaluation.first, []).append(evaluation)
    weights = history.weights

    def candidate(sample: Sample) -> dict[str, object]:
        outcome, again = sample.outcome, later.get(sample.first, [])
        cases = (outcome and outcome.cases) or ()
        made = [("first", journal.outcome(again[0].first)), *((e.purpose, e.outcome) for e in again)] if again else []
        return {
            "text": clip(sample.text),
            "clipped": len(sample.text) > MOST_CHARACTERS,
            "feedback": outcome and clip(outcome.feedback),
            "metrics": outcome and outcome.metrics,
            "cases": set(cases) <= {0, 1} and cases and [cases.count(1), len(cases)],
            "details": outcome and outcome.details and clip(msgspec.json.format(encode(outcome.details)).decode()),
            "evaluations": [(purpose, each.status, each.score, each.seconds) for purpose, each in made],
            "began": sample.start and [sample.start.score],
        }

    def reply(sample: Sample) -> dict[str, object]:
        proposal, weight, usage = sample.proposal, weights.get(sample.id), sample.proposal.usage
        (start, end), text = proposal.span or (0, 0), proposal.reply
        return {
            "prompt": sample.prompt is not None and str(sample.prompt),
            "reply": [clip(text[:start]), clip(text[start:end]), clip(text[end:])],
            "logprob": proposal.logprob and round(proposal.logprob, 3),
            "tokens": proposal.tokens,
            "usage": usage and [usage.prompt_tokens, float(f"{usage.cost:.4g}")],
            "weight": weight and [float(f"{term:.5g}") for term in (weight.reward, weight.rarity, weight.prior)],
        }

    candidates = _fitting(_blocks(journal, groups, candidate, replies=False), int(room * _CANDIDATES_SHARE))
    room -= sum(block.size for block in candidates)
    return Archive(candidates, _fitting(_blocks(journal, groups, reply, replies=True), room))


def _stretches(numbers: list[int]) -> list[list[int]]:
    return [numbers[at : at + _NEIGHBOURS] for at in range(0, len(numbers), _NEIGHBOURS)]


def _fitting(blocks: Iterable[Block], room: int) -> list[Block]:
    kept = []
    for block in blocks:
        if (room := room - block.size) < 0:
            break
        kept.append(block)
    return kept


def _blocks(
    journal: JournalReader,
    groups: Sequence[Sequence[int]],
    record: Callable[[Sample], dict[str, object]],
    *,
    replies: bool,
) -> Iterator[Block]:
    samples: dict[int, Raw] = {}
    prompts: dict[int, Raw] = {}
    size = 0
    for group in groups:
        for sample in journal.samples(group, replies=replies):
            if replies and sample.prompt is not None and sample.prompt not in prompts:
                prompts[sample.prompt] = Raw(encode(_prompt(journal, sample.prompt)))
                size += len(prompts[sample.prompt])
            kept = {key: value for key, value in record(sample).items() if value or isinstance(value, float)}
            samples[sample.id] = Raw(encode(kept))
            size += len(samples[sample.id])
            if size >= _BLOCK_BYTES:
                yield _block(samples, prompts)
                samples, prompts, size = {}, {}, 0
    if samples:
        yield _block(samples, prompts)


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
