"""The batch of replies under way. Replies join it and leave it between any two tokens."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np
import torch
from msgspec.structs import replace

from ...errors import InputError
from ...reasoning import THINK_END
from ...seams.model import Prompt, Reply, Sampling, Usage
from .codec import Codec
from .draw import draw, logprobs_of
from .engine import Engine, Path
from .threads import Threads
from .worker import Call


@dataclass(eq=False)
class _Request:
    call: Call
    prompt_ids: tuple[int, ...]
    limit: int
    stops: list[bytes]
    in_reasoning: bool  # its replies begin there
    charged: bool = False


@dataclass(eq=False)
class _Row:
    request: _Request
    index: int
    stream: np.random.Generator
    path: Path
    logprobs: list[float] = field(default_factory=list)
    text: bytearray = field(default_factory=bytearray)


class Sampler:
    """Holds the loaded model, as `engine.network` and `codec.tokenizer`."""

    def __init__(self, engine: Engine, codec: Codec, max_rows: int, threads: Threads) -> None:
        self.engine, self.codec, self._max_rows, self._threads = engine, codec, max_rows, threads
        self._bytes = cache(codec.token_bytes)
        self._waiting: deque[tuple[_Request, int]] = deque()
        self._rows: list[_Row] = []

    @property
    def busy(self) -> bool:
        return bool(self._rows or self._waiting)

    def add(self, call: Call) -> None:
        ids = self.codec.prompt_ids(call.prompt)
        stops = [stop.encode() for stop in call.sampling.stop if stop]
        limit = self.codec.room(ids, call.sampling.max_tokens)
        request = _Request(call, tuple(ids), limit, stops, self.codec.opens_reasoning(ids))
        self._waiting.extend((request, index) for index in range(len(call.seeds)))

    def forget(self) -> None:
        """Drop what was computed with weights that have since changed. Replies under way go on with the new ones."""
        self.engine.forget()
        for row in self._rows:
            row.path.held = row.path.held[:0]

    def fail(self, error: Exception) -> None:
        """End every call with `error`."""
        for request in {row.request for row in self._rows} | {request for request, _ in self._waiting}:
            request.call.send(error)
        self._rows.clear()
        self._waiting.clear()
        self.engine.forget()

    @torch.inference_mode()
    def step(self) -> None:
        """Add a token to every reply under way, and send those that it ends."""
        self._threads.adjust()
        self._rows = [row for row in self._rows if not row.request.call.abandoned]
        self._admit()
        if not self._rows:
            return
        # Sorted, paths with a long common start lie together, where attention reads that start once.
        paths = sorted({row.path: None for row in self._rows}, key=lambda path: path.ids)
        drawn = self._draw(paths, self.engine.advance(paths))
        longer: dict[tuple[Path, int], Path] = {}
        finished: dict[Call, dict[int, Reply]] = defaultdict(dict)
        going = []
        for row, token, logprob in drawn:
            if (row.path, token) not in longer:
                longer[row.path, token] = Path([*row.path.ids, token], row.path.held)
            row.path = longer[row.path, token]
            if finish := self._extend(row, token, logprob):
                finished[row.request.call][row.index] = self._finish(row, finish)
            else:
                going.append(row)
        self._rows = going
        for call, replies in finished.items():
            call.send(replies)

    @torch.inference_mode()
    def score(self, prompt: Prompt, text: str | Sequence[int], sampling: Sampling, *, end: bool) -> Reply:
        prompt_ids = self.codec.prompt_ids(prompt)
        ids = self.codec.reply_ids(prompt, text) if isinstance(text, str) else list(text)
        if not all(0 <= token < self.codec.vocabulary for token in ids):
            raise InputError(f"local/{self.codec.name} has token ids from 0 to {self.codec.vocabulary - 1} only")
        if end:
            ids += self.codec.ends[:1]
        self.codec.room(prompt_ids, len(ids), least=len(ids))
        logprobs: list[float] = []
        for logits in self.engine.force(prompt_ids, ids) if ids else ():
            tokens = ids[len(logprobs) : len(logprobs) + len(logits)]
            logprobs += logprobs_of(logits, tokens, sampling.temperature, sampling.top_p)
        return self._reply(ids, logprobs, "stop", prompt_ids, Usage(len(prompt_ids) + len(ids)))

    def _admit(self) -> None:
        """Start waiting replies, in order, while each has room in the cache to reach its limit."""
        if not self._waiting or (self._rows and not self.engine.shares_prompts):
            return
        counted = {row.request for row in self._rows}
        reserved = sum(row.request.limit for row in self._rows) + sum(len(r.prompt_ids) for r in counted)
        started: dict[tuple[int, ...], Path] = {}
        while self._waiting and len(self._rows) < self._max_rows:
            request, index = self._waiting[0]
            if not request.call.abandoned:
                prompt = request.prompt_ids
                if started and prompt not in started and not self.engine.shares_prompts:
                    break
                reserved += request.limit + (0 if prompt in started and self.engine.shares_prompts else len(prompt))
                if self._rows and reserved > self.engine.capacity:
                    break
                if prompt not in started:
                    started[prompt] = Path(list(prompt))
                stream = np.random.default_rng(request.call.seeds[index])
                self._rows.append(_Row(request, index, stream, started[prompt]))
            self._waiting.popleft()

    def _draw(self, paths: list[Path], logits: torch.Tensor) -> list[tuple[_Row, int, float]]:
        # A CPU is fastest on a few rows at a time, which stay in its cache.
        parts = torch.split(logits, 8 if logits.is_cpu else len(logits))
        place = {path: divmod(index, len(parts[0])) for index, path in enumerate(paths)}
        alike: dict[tuple[int, float, float], list[_Row]] = defaultdict(list)
        for row in self._rows:
            sampling = row.request.call.sampling
            alike[place[row.path][0], sampling.temperature, sampling.top_p].append(row)
        drawn: list[tuple[_Row, int, float]] = []
        for (part, temperature, top_p), rows in alike.items():
            places, streams = [place[row.path][1] for row in rows], [row.stream for row in rows]
            drawn += zip(rows, *draw(parts[part], places, streams, temperature, top_p), strict=True)
        return drawn

    def _extend(self, row: _Row, token: int, logprob: float) -> Literal["stop", "length"] | None:
        """Add a token to the reply, and say how that ends it, if it does."""
        before = len(row.text)
        row.text += self._bytes(token)
        row.logprobs.append(logprob)
        if token in self.codec.ends or any(
            stop in row.text[max(0, before - len(stop)) :] for stop in row.request.stops
        ):
            return "stop"
        return "length" if len(row.logprobs) >= row.request.limit else None

    def _finish(self, row: _Row, finish: Literal["stop", "length"]) -> Reply:
        request, prompt = row.request, row.request.prompt_ids
        usage = Usage(0 if request.charged else len(prompt), len(row.logprobs))
        request.charged = True
        wanted = list(prompt) if request.call.sampling.token_ids else None
        reply = self._reply(row.path.ids[len(prompt) :], row.logprobs, finish, wanted, usage)
        if request.in_reasoning and THINK_END not in reply.text:  # a draft in there must not pass for an answer
            return replace(reply, text="", tokens=[], logprobs=[], reasoning=reply.text)
        return reply

    def _reply(
        self,
        ids: list[int],
        logprobs: list[float],
        finish: Literal["stop", "length"],
        prompt_ids: list[int] | None,
        usage: Usage,
    ) -> Reply:
        tokens = [self._bytes(token) for token in ids]
        text = b"".join(tokens).decode(errors="replace")
        return Reply(text, finish, tokens, logprobs, None if prompt_ids is None else ids, prompt_ids, usage=usage)
