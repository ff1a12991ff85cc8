"""A LoRA adapter whose randomness comes from its own seed, so that runs in one process do not disturb each other."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import peft
import torch

from ...seams.strategy import Tuning


class _Dropout(torch.nn.Module):
    """Acts only while it has a generator."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.generator: torch.Generator | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.generator is None:
            return input
        kept = torch.rand(input.shape, generator=self.generator, device=input.device) >= self.rate
        return input * kept / (1 - self.rate)


class Adapter:
    """Gradients and steps add up in float32 `weights`, and the network computes with copies in its own type.

    They are never merged into the network's weights, where bfloat16 would round small steps away.
    """

    def __init__(self, network: Any, tuning: Tuning, interrupt: Callable[[], None]) -> None:
        config = peft.LoraConfig(r=tuning.rank, lora_alpha=tuning.alpha, target_modules="all-linear")
        if any(hasattr(layer, "A_log") for layer in network.modules()):  # a Mamba mixer reads these weights itself
            config.exclude_modules = ["out_proj", "dt_proj"]
        # peft draws first weights from the global generator, and warns as it adapts to GPT-2's transposed layers.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            peft.inject_adapter_in_model(config, network)
        self._device = network.device
        self._dropout = _Dropout(tuning.dropout)
        self._layers = [layer for layer in network.modules() if isinstance(layer, peft.tuners.lora.LoraLayer)]
        for layer in self._layers:
            layer.lora_dropout["default"] = self._dropout
        self._interrupt = interrupt
        self._copies = {name: copy for name, copy in network.named_parameters() if copy.requires_grad}
        self.weights: dict[str, torch.Tensor] = {}
        generator = torch.Generator().manual_seed(tuning.seed)
        for name, copy in self._copies.items():
            first = torch.zeros(copy.shape)
            if ".lora_A." in name:
                torch.nn.init.kaiming_uniform_(first, a=math.sqrt(5), generator=generator)
            self.weights[name] = first.to(copy.device)
            copy.register_post_accumulate_grad_hook(partial(self._collect, self.weights[name]))
        self.publish()

    def publish(self) -> None:
        """Give the network the current `weights`."""
        for name, copy in self._copies.items():
            # Unlike float16, bfloat16 has the range for a weight that has only just left zero.
            copy.data = self.weights[name].to(torch.bfloat16 if copy.dtype == torch.bfloat16 else torch.float32)

    def _collect(self, weight: torch.Tensor, copy: torch.Tensor) -> None:
        self._interrupt()  # the network itself checks only on the way forward
        assert copy.grad is not None
        weight.grad = copy.grad.float() if weight.grad is None else weight.grad.add_(copy.grad)
        copy.grad = None

    @contextlib.contextmanager
    def dropout(self, seed: int) -> Iterator[None]:
        """The same pass with the same seed drops the same inputs."""
        if self._dropout.rate:
            self._dropout.generator = torch.Generator(self._device).manual_seed(seed)
        try:
            yield
        finally:
            self._dropout.generator = None

    @contextlib.contextmanager
    def disabled(self) -> Iterator[None]:
        for layer in self._layers:
            layer.enable_adapters(False)
        try:
            yield
        finally:
            for layer in self._layers:
                layer.enable_adapters(True)
