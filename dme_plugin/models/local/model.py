"""The asynchronous face of the embedded model. Everything that touches torch runs on its worker thread."""

import asyncio
import importlib.util
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import InputError, require
from ...reasoning import THINK
from ...seams.model import Capabilities, Model, ModelContext, Prompt, Reply, Sampling
from ...seams.strategy import SubtrajectoryBalance, Trace, Train
from .settings import LocalSettings
from .worker import Call, Worker

if TYPE_CHECKING:
    from .sampler import Sampler
    from .trainer import Trainer

STATE_FILE = "training.pt"
# Defaults for what torch reads from the environment as it loads.
_THREAD_WAITING = {
    # Threads that spin while they wait are many times slower once a candidate takes one of their cores.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Yet waking one takes longer than most operations do, so they spin across the gap between two.
    "GOMP_SPINCOUNT": "10000",
}
_KERNEL_CACHES = {
    # The CPU's kernels are compiled for each batch size, and by default a thousand are kept: hundreds of megabytes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "48",
    "LRU_CACHE_CAPACITY": "48",
}


class LocalModel(Model):
    """A causal language model, by hub name or folder. Use `sampler` only inside `worker.run`."""

    settings: LocalSettings
    sampler: "Sampler"

    def __init__(self, settings: Any, context: ModelContext) -> None:
        super().__init__(settings, context)
        self.worker = Worker()
        self._trainer: Trainer | None = None
        self._scoring = Sampling(1)  # only its temperature and top_p are read
        self._state_file = context.state_dir / STATE_FILE if context.state_dir else None

    async def open(self, sampling: Sampling, *, chat: bool = True) -> Capabilities:
        if self.context.base_urls:
            raise InputError("base_url: the embedded model has none. Name the server's model: --model PROVIDER/NAME")
        try:
            require("transformers", extra="local")
            require("torch", extra="local")
        except InputError as error:
            error.add_note("The embedded model needs it. For a server, pass --model PROVIDER/NAME --base-url URL.")
            raise
        if sampling.token_ids:
            self._scoring = sampling
        await self.worker.run(lambda: self._load(chat))
        return Capabilities(
            "exact",
            notes=self.sampler.engine.notes,
            scoring=True,
            training=importlib.util.find_spec("peft") is not None,
            prefill=True,
            embedded=True,
            vocabulary=self.sampler.codec.vocabulary,
            context=self.sampler.codec.context,
        )

    def _load(self, chat: bool) -> None:
        waiting = {} if "OMP_WAIT_POLICY" in os.environ else _THREAD_WAITING  # a spin count would override theirs
        for name, value in (waiting | _KERNEL_CACHES).items():
            os.environ.setdefault(name, value)
        from .codec import require_template
        from .loading import load_sampler

        if hasattr(self, "sampler"):  # opened before, for another use
            if chat:
                require_template(self.context.name, self.sampler.codec.tokenizer)
            return
        self.sampler = load_sampler(self.context, self.settings, chat=chat, interrupt=self.worker.interrupt)
        self.worker.serve(self.sampler)
        if self._state_file and self._state_file.exists():
            require("peft", extra="train")
            self.updates = self._training().restore()

    async def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        call = Call(prompt, seeds, sampling)
        waiting = len(seeds)
        try:
            if waiting:
                self.worker.submit(call)
            while waiting:
                replies = await call.receive()
                waiting -= len(replies)
                yield replies
        finally:
            call.abandoned = True

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply:
        """Opened for token ids, it scores under that temperature and `top_p`, to match its samples. Otherwise at 1."""
        return await self.worker.run(lambda: self.sampler.score(prompt, text, self._scoring, end=end))

    async def train(self, request: Train, log_reward: Callable[[str], Awaitable[float | None]]) -> None:
        def pieces_of(trace: Trace) -> list[bytes]:
            codec = self.sampler.codec
            return [THINK.encode() * codec.opens_reasoning(trace.prompt), *map(codec.token_bytes, trace.reply)]

        async def starts(trace: Trace) -> list[float | None]:
            pieces = await self.worker.run(lambda: pieces_of(trace))
            return [await log_reward(b"".join(pieces[:end]).decode(errors="replace")) for end in range(1, len(pieces))]

        require("peft", extra="train")
        scored = request.batch if isinstance(request.loss, SubtrajectoryBalance) else ()
        rewards = await asyncio.gather(*map(starts, scored))
        self.updates = await self.worker.run(lambda: self._training().step(request, rewards))

    def _training(self) -> "Trainer":
        from .trainer import Trainer

        if self._trainer is None:
            self._trainer = Trainer(self.sampler, self._scoring.temperature, self._state_file, self.worker.interrupt)
        return self._trainer

    async def aclose(self) -> None:
        await asyncio.to_thread(self.worker.close)
        self._trainer = None
        vars(self).pop("sampler", None)  # frees the weights
