"""Packs as many samples as fit into the page, in compressed blocks that the browser opens on demand."""

import base64
import heapq
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from random import Random
from typing import NamedTuple

import msgspec

from ..journal.format import Evaluation, Sample
from ..journal.reader import JournalReader
from ..seams.evaluator import Outcome
from ..seams.strategy import Weight
from .history import History
from .settings import model_name

MOST_LISTED = 120_000
MOST_CHARACTERS = 300_000  # in one text; 32,000 tokens are about 130,000
_BLOCK_BYTES = 250_000
_NEIGHBOURS = 32  # read together, as they share prompts and compress well
_LEADERS = 25
_BLOCK_MARKUP = 100

_encode = msgspec.json.Encoder().encode


class Block(NamedTuple):
    samples: int
    ids: str  # JSON: the first and last of each stretch
    packed: str


@dataclass
class Archive:
    index: str = ""
    blocks: list[Block] = field(default_factory=list)
    listed: int = 0
    detailed: int = 0


def pack_samples(journal: JournalReader, history: History, wanted: Sequence[int], room: int) -> Archive:
    """Everything in the result, with its markup, fits in `room` bytes."""
    groups = _groups(history, wanted, MOST_LISTED)
    listed = sorted(chain.from_iterable(groups))
    archive = Archive(_index(history, listed), listed=len(listed))
    room -= len(archive.index)
    for block in _blocks(journal, history, groups):
        room -= len(block.ids) + len(block.packed) + _BLOCK_MARKUP
        if room < 0:
            break
        archive.blocks.append(block)
        archive.detailed += block.samples
    return archive


def _groups(history: History, wanted: Sequence[int], most: int) -> list[list[int]]:
    """Sample ids, those that a reader is likeliest to open first; then stretches from all over the run."""
    line, merits = history.lineage[::-1], history.merits
    leaders = heapq.nlargest(_LEADERS, merits, key=merits.__getitem__)
    examples = [history.examples[status] for status, _ in history.failures.most_common(_LEADERS)]
    starts = [number for number in history.entries if number <= 0]
    records = history.records[::-1][:300]
    first = dict.fromkeys(chain(line[:1], starts, examples, line[:_LEADERS], leaders, wanted, records))
    rest = [number for number in history.entries if number not in first]
    stretches = [rest[at : at + _NEIGHBOURS] for at in range(0, len(rest), _NEIGHBOURS)]
    Random(0).shuffle(stretches)
    return [*([number] for number in first), *islice(stretches, (most - len(first)) // _NEIGHBOURS)]


def _index(history: History, listed: Sequence[int]) -> str:
    entries = [history.entries[number] for number in listed]
    columns = {name: [getattr(entry, name) for entry in entries] for name in ("chain", "step", "status", "score")}
    gaps = [number - before for before, number in zip([0, *listed], listed, strict=False)]
    return _packed(_encode({"gap": gaps, **columns}))


def _blocks(journal: JournalReader, history: History, groups: Sequence[Sequence[int]]) -> Iterator[Block]:
    weights = {w.id: w for _, told in journal.steps() if told.selection for w in told.selection.weights}
    later: dict[int, list[Evaluation]] = {}
    for evaluation in history.later:
        later.setdefault(evaluation.first, []).append(evaluation)
    samples: dict[int, msgspec.Raw] = {}
    prompts: dict[int, msgspec.Raw] = {}
    size = 0
    for group in groups:
        for sample in journal.samples(group):
            if sample.prompt is not None and sample.prompt not in prompts:
                prompts[sample.prompt] = msgspec.Raw(_encode(_prompt(journal, sample.prompt)))
                size += len(prompts[sample.prompt])
            record = _record(sample, weights.get(sample.id))
            if sample.first in later:
                record["evaluations"] = _evaluations(journal.outcome(sample.first), later[sample.first])
            samples[sample.id] = msgspec.Raw(_encode(record))
            size += len(samples[sample.id])
            if size >= _BLOCK_BYTES:
                yield _block(samples, prompts)
                samples, prompts, size = {}, {}, 0
    if samples:
        yield _block(samples, prompts)


def _block(samples: dict[int, msgspec.Raw], prompts: dict[int, msgspec.Raw]) -> Block:
    ranges: list[list[int]] = []
    for number in sorted(samples):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    return Block(len(samples), _encode(ranges).decode(), _packed(_encode({"samples": samples, "prompts": prompts})))


def _packed(data: bytes) -> str:
    """Base64 holds nothing that HTML could read as markup."""
    return base64.b64encode(zlib.compress(data, 5)).decode()


def _record(sample: Sample, weight: Weight | None) -> dict[str, object]:
    proposal, outcome = sample.proposal, sample.outcome
    start, end = proposal.span or (0, 0)
    reply = proposal.reply
    return {
        "parent": sample.parent,
        "request": sample.prompt,
        "text": clip(sample.text),
        "reply": [clip(reply[:start]), clip(reply[start:end]), clip(reply[end:])],
        "logprob": proposal.logprob and round(proposal.logprob, 3),
        "tokens": proposal.tokens,
        "weight": weight and [float(f"{term:.5g}") for term in (weight.reward, weight.rarity, weight.prior)],
        "repeat": sample.repeat,
        "feedback": outcome and clip(outcome.feedback),
        "cases": outcome and outcome.cases and [outcome.cases.count(1), len(outcome.cases)],
        "metrics": outcome and outcome.metrics,
        "details": outcome and outcome.details and clip(msgspec.json.format(_encode(outcome.details)).decode()),
    }


def _evaluations(first: Outcome, later: Sequence[Evaluation]) -> list[tuple[object, ...]]:
    made = [("first", first), *((each.purpose, each.outcome) for each in later)]
    return [(purpose, outcome.status, outcome.score, outcome.seconds) for purpose, outcome in made]


def _prompt(journal: JournalReader, number: int) -> dict[str, object] | None:
    if not (found := journal.sent(number)):
        return None
    model, prompt = found
    parts: list[tuple[str, str]] = [(message.role, clip(message.content)) for message in prompt.messages]
    if prompt.prefill:
        parts.append(("the reply was begun with" if parts else "completion of", clip(prompt.prefill)))
    return {"model": model_name(model), "parts": parts}


def clip(text: str, most: int = MOST_CHARACTERS) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[… {len(text) - most // 2 * 2:,} characters left out …]\n{text[-(most // 2) :]}"
