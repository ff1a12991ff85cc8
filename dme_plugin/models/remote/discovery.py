"""What self-hosted servers say about themselves. None of it costs tokens, and any of it may be absent."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import Struct, field

from ...errors import ModelError
from .profiles import Profile
from .silence import Silence
from .wire import decode

T = TypeVar("T")
Send = Callable[[str, Mapping[str, Any] | None], Awaitable[bytes]]

PATIENCE = 8.0  # seconds


class Meta(Struct):
    n_vocab: int | None = None
    n_ctx: int | None = None


class Card(Struct):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    meta: Meta | None = None


class _Listing(Struct):
    data: list[Card] = []


class _Props(Struct):
    total_slots: int = 1
    default_generation_settings: Meta = field(default_factory=Meta)


class _Loaded(Struct):
    name: str = ""
    context_length: int | None = None


class _Running(Struct):
    models: list[_Loaded] = []


class _Shown(Struct):
    parameters: str = ""


def root_of(url: str) -> str:
    return url.removesuffix("/v1")


async def _ask(send: Send, url: str, shape: type[T], body: Mapping[str, Any] | None = None) -> T:
    try:
        async with Silence(PATIENCE):
            return decode(await send(url, body), shape)
    except ModelError:
        return shape()


async def model_card(send: Send, url: str, name: str) -> Card:
    """The model's entry in the server's list; llama.cpp serves its one model under any name."""
    async with Silence(PATIENCE):
        cards = decode(await send(f"{url}/models", None), _Listing).data
    return next((card for card in cards if card.id == name), cards[0] if cards else Card())


async def llamacpp_limits(send: Send, url: str) -> tuple[int, int | None]:
    """The number of slots, and the context of each."""
    props = await _ask(send, f"{root_of(url)}/props", _Props)
    return max(props.total_slots, 1), props.default_generation_settings.n_ctx or None


async def ollama_context(send: Send, url: str, name: str) -> int | None:
    """Known only while the model is loaded."""
    running = await _ask(send, f"{root_of(url)}/api/ps", _Running)
    return next((model.context_length for model in running.models if model.name in (name, f"{name}:latest")), None)


async def ollama_profile(send: Send, url: str, name: str, profile: Profile) -> Profile:
    """Without its doubt, if the Modelfile switches off what a request cannot."""
    shown = await _ask(send, f"{root_of(url)}/api/show", _Shown, {"model": name})
    given = dict(pair for pair in map(str.split, shown.parameters.splitlines()) if len(pair) == 2)
    neutral = given.get("top_k") == "0" and given.get("repeat_penalty") == "1"
    neutral &= given.get("min_p", "0") == "0" and given.get("typical_p", "1") == "1"
    return replace(profile, doubt="") if neutral else profile
