"""The model seam: sampling replies with log-probs, and scoring a given text."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from ..errors import InputError
from .settings import Settings
from .strategy import Train

Fidelity = Literal["exact", "approximate", "unavailable"]


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Prompt(Struct, frozen=True, omit_defaults=True):
    """A chat, or with no messages a plain completion of `prefill`."""

    messages: tuple[Message, ...] = ()
    prefill: str = ""  # how the reply is begun; it is not part of the `Reply`
    parent: str | None = None  # the parent's bare text, for models that are not language models
    mode: str = ""  # for an agent with several forms of answer, the one that this asks for


class Sampling(Struct, frozen=True):
    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    stop: tuple[str, ...] = ()
    logprobs: bool = True  # False when nothing will read them
    token_ids: bool = False  # True when the strategy rescores or trains


class Usage(Struct, frozen=True):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0  # US dollars, where the provider says

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cost + other.cost,
        )


class Reply(Struct, frozen=True):
    """One sampled reply.

    `tokens` and `logprobs` come together or not at all. The tokens are the UTF-8 bytes of what was sampled, so they
    may split a character. They cover reasoning, channel markers and a stop string where the provider reports those;
    the end-of-sequence token is `b""`. A log-prob that cannot be trusted is NaN.
    """

    text: str  # with tokens, their joined text; otherwise the visible content
    finish: Literal["stop", "length", "broken"] = "stop"  # a broken reply is paid for, and never a child
    tokens: Sequence[bytes] | None = None
    logprobs: Sequence[float] | None = None
    token_ids: Sequence[int] | None = None
    prompt_ids: Sequence[int] | None = None
    reasoning: str = ""  # only reasoning that `text` does not hold
    usage: Usage = Usage()  # a request's shared prompt is charged to one of its replies
    caveat: str = ""  # why it broke, or why its log-probs are less exact than `open` said; the user is told


class Capabilities(Struct, frozen=True):
    """What a model can do, as found when it was opened."""

    logprobs: Fidelity  # whether they describe the distribution that is sampled
    notes: tuple[str, ...] = ()  # why they are not exact, and anything else a user should know
    scoring: bool = False
    training: bool = False
    prefill: bool = False  # a chat reply can be begun for it
    embedded: bool = False  # runs in this process; its replies are begun for it by default
    vocabulary: int | None = None
    context: int | None = None
    replies_per_request: int | None = None
    price: tuple[float, float] | None = None  # US dollars per million prompt and completion tokens
    unmetered: str = ""  # why its bill cannot be counted, if so; a cap on tokens or cost is then refused


@dataclass(frozen=True)
class ModelContext:
    name: str  # what follows "PROVIDER/"
    provider: str = ""
    base_urls: tuple[str, ...] = ()  # replicas of one model
    concurrency: int = 64  # the most replies to have under way at once
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)  # where keys are read from
    state_dir: Path | None = None  # in the run's folder, for trained weights; may not exist yet


class Model(ABC):
    """Failures are raised as `ModelError`, never returned as replies. Constructing a model does no I/O."""

    settings: Settings
    updates = 0  # how many its weights include; `open` loads any that are saved in `context.state_dir`
    arriving = 0  # the tokens so far of the replies under way, for a model that can tell

    def __init__(self, settings: Any, context: ModelContext) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    async def open(self, sampling: Sampling, *, chat: bool = True) -> Capabilities:
        """Load or probe the model, and judge its log-probs under the sampling that the run will use."""

    @abstractmethod
    def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        """One reply for each seed (all below 2**30), keyed by the seed's index and yielded as soon as it is ready.

        Several calls run at once. Raises `ContextOverflow` if the prompt does not fit, and `PromptRefused` if the
        provider rejects this prompt and may take others.
        """

    def has_reply(self, prompt: Prompt, seed: int) -> bool:
        """Whether one was written while no run waited. It is then taken, even if the run's prompt has changed."""
        return False

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply:
        """The reply that `text` (or these token ids) would be after `prompt`. `end` appends end-of-sequence."""
        raise InputError(f"{self.context.provider}/{self.context.name} cannot score a given text")

    async def train(self, request: Train, log_reward: Callable[[str], Awaitable[float | None]]) -> None:
        """Apply one update, count it in `updates`, and save it durably in `context.state_dir`.

        `log_reward` evaluates the answer in a partial reply.
        """
        raise InputError(f"{self.context.provider}/{self.context.name} cannot be trained")

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and threads, promptly."""
