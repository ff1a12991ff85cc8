"""Loading a model quietly, onto the best device, in the fastest type that the device has."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from ...errors import InputError
from ...seams.model import ModelContext
from .attention import Unsupported
from .codec import Codec, require_template
from .engine import Engine, PlainEngine, agree
from .prepack import prepack, unpack
from .sampler import Sampler
from .settings import LocalSettings
from .threads import Threads
from .tree import TreeEngine


def load_sampler(
    context: ModelContext, settings: LocalSettings, *, chat: bool, interrupt: Callable[[], None]
) -> Sampler:
    device = _device(settings.device)
    threads = Threads(settings.threads)
    with _quiet(), torch.no_grad():
        tokenizer, network = _read(context.name, settings, device, chat)
        for layers in network.modules():
            for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: interrupt())
        cache_bytes = settings.cache_gb * 1e9 if settings.cache_gb else _free_memory(device) / 2
        return Sampler(
            _engine(network, cache_bytes), Codec(context.name, tokenizer, network), context.concurrency, threads
        )


def _read(name: str, settings: LocalSettings, device: torch.device, chat: bool) -> tuple[Any, Any]:
    source = Path(name).expanduser()
    if name.startswith(("/", ".", "~")) and not source.is_dir():
        raise InputError(f"local/{name}: there is no folder {source}")
    where = str(source) if source.is_dir() else name
    trust = {"trust_remote_code": settings.trust_remote_code}
    with _explained(name):
        config = AutoConfig.from_pretrained(where, **trust)
        tokenizer = AutoTokenizer.from_pretrained(where, **trust)
    if not tokenizer.encode("a 1", add_special_tokens=False) or tokenizer.vocab_size <= len(tokenizer.all_special_ids):
        raise InputError(f"local/{name} has no tokenizer files")  # transformers makes up an empty one
    if chat:
        require_template(name, tokenizer)
    # The default attention would silently leave out a soft cap.
    attention = "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None
    dtype = getattr(torch, settings.dtype) if settings.dtype != "auto" else _fastest_dtype(device)
    with _explained(name):
        network, report = AutoModelForCausalLM.from_pretrained(
            where, dtype=dtype, attn_implementation=attention, output_loading_info=True, **trust
        )
        network = network.to(device).eval().requires_grad_(False)
    if report["missing_keys"]:  # transformers fills them with random numbers
        raise InputError(f"local/{name} is not a whole causal language model: it lacks {min(report['missing_keys'])}")
    # An encoder such as BERT loads too. Its first token sees the later ones.
    ids = (
        torch.tensor([[10, *range(20, 27)], [10, *range(40, 47)]], device=device) % config.get_text_config().vocab_size
    )
    first, second = network(input_ids=ids).logits[:, 0]
    if not agree(first, second, network.dtype):
        raise InputError(f"local/{name} is not a causal language model, or overflows in {network.dtype}")
    return tokenizer, network


def _engine(network: Any, cache_bytes: float) -> Engine:
    try:
        engine = TreeEngine(network, cache_bytes)
    except Unsupported:
        return PlainEngine(network, cache_bytes)
    prepack(network)
    try:
        engine.check()
    except Unsupported:  # the model reads a layer's weights itself
        unpack(network)
    return engine


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the local model cannot use device '{name}': {_first_line(error)}") from error


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _free_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the tokenizer and the weights' reader each raise their own kinds
        raise InputError(f"cannot load local/{name}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
