"""Opens each model once, however many roles or runs use it."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ..config.build import build_model
from ..seams.model import Capabilities, Model, Sampling
from ..spec import ModelChoice


class ModelPool:
    def __init__(
        self, concurrency: int, environ: Mapping[str, str] = os.environ, state_dir: Path | None = None
    ) -> None:
        self._concurrency, self.environ, self._state_dir = concurrency, environ, state_dir
        self._models: dict[bytes, Model] = {}
        self._capabilities: dict[tuple[bytes, Sampling, bool], Capabilities] = {}
        self._opening = asyncio.Lock()

    async def open(self, choice: ModelChoice, sampling: Sampling, *, chat: bool) -> tuple[Model, Capabilities]:
        # A model scores texts at one temperature, so uses that rescore at another get their own.
        scoring = (sampling.temperature, sampling.top_p) if sampling.token_ids else (1, 1)
        identity = msgspec.json.encode(
            [choice.name, choice.base_url, choice.options, *map(float, scoring)], order="sorted"
        )
        async with self._opening:
            if identity not in self._models:
                self._models[identity] = build_model(choice, self._concurrency, self.environ, self._state_dir)
            model, use = self._models[identity], (identity, sampling, chat)
            if use not in self._capabilities:
                self._capabilities[use] = await model.open(sampling, chat=chat)
        return model, self._capabilities[use]

    async def aclose(self) -> None:
        await asyncio.gather(*(model.aclose() for model in self._models.values()))
