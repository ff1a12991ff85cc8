"""The agent seam: how a parent becomes a child."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from ..errors import InputError
from ..trees.tree import Tree
from .evaluator import Outcome, SandboxMode
from .model import Capabilities, Prompt, Reply, Sampling, Usage
from .settings import Settings
from .strategy import Goal, Instruct, Propose, Rescore, Trace


class Proposal(Struct, frozen=True, omit_defaults=True):
    """One paid sample, before it is evaluated."""

    text: str  # the candidate; empty if there is none
    reply: str  # everything the model wrote, reasoning and earlier turns included
    failure: str | None = None  # why it is not worth evaluating, such as `no_answer` or `cut_off`
    span: tuple[int, int] | None = None  # the characters of `reply` that are weighted
    logprob: float | None = None  # of the span and its terminator
    tokens: int | None = None
    terminated: bool = False  # whether a terminator was counted
    reply_logprob: float | None = None
    reply_tokens: int | None = None
    trace: Trace | None = None
    turns: int = 1
    evaluations: int = 0  # drafts that the agent tried
    feedback: str = ""  # for a failure, what the model can do about it
    usage: Usage | None = None  # of all its replies; the loop knows that of one reply to the seed it gave


class Sampler(Protocol):
    """A model as an agent sees it: open, and metered against the run's caps."""

    capabilities: Capabilities

    def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]: ...

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply: ...


@dataclass(frozen=True)
class AgentContext:
    task: str  # the problem's prompt, with the evaluator's statement
    evaluate: Callable[[str], Awaitable[Outcome]]  # tries a draft
    sampling: Sampling
    goal: Goal = "maximize"
    language: str = "python"
    suffix: str = ".py"
    one_line: bool = False
    concurrency: int = 1  # the most proposals to have under way
    workers: int = 1
    sandbox: SandboxMode = "auto"
    hidden: tuple[Path, ...] = ()
    defines: str | None = None  # the function that a program must define
    initial: str = ""  # the starting program, whose fixed parts hold for a child with no parent too
    memory: bool = False  # requests recall the search so far
    hint: str = ""  # the end of `task`
    resources: str = ""  # the libraries, cores and time that a candidate has
    tree: Tree | None = None  # under `files`, what candidates are patches to; the empty one is the start


class Agent(ABC):
    """Constructing an agent starts no process."""

    settings: Settings

    uses_model = True  # False for one that brings its own, and so has no log-probs
    traces = True  # False if its proposals never have one, so that nothing can be trained on them
    chat = True  # False if its prompts are plain completions
    patches = False  # True if it can write patches to the context's `tree`
    caveats: tuple[str, ...] = ()  # why weights on its answers are only approximate

    def __init__(self, settings: Any, context: AgentContext) -> None:
        self.settings = settings
        self.context = context

    async def start(self, model: Capabilities) -> None:  # noqa: B027
        """Check the set-up, before anything is spent."""

    @abstractmethod
    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        """The one prompt that all of a request's children share. `seed` is for any choice among templates."""

    @abstractmethod
    def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        """One proposal for each seed, keyed by the seed's index and yielded as soon as it is ready."""

    async def rescore(self, request: Rescore, prompt: Prompt, model: Sampler) -> float | None:
        """The log-prob that the request asks for. `prompt` is the one for children of its parent."""
        raise InputError(f"{type(self).__name__} cannot score a given answer")

    def restate(self, proposal: Proposal, prompt: Prompt) -> tuple[str, bool]:
        """The answer alone, as a reply to `prompt` for a scorer, and whether end-of-sequence is its terminator."""
        return proposal.text, True

    def read(self, reply: str) -> str | None:
        """The answer in a reply that may be unfinished, for losses that score prefixes."""
        raise InputError(f"{type(self).__name__} cannot read an unfinished reply")

    async def aclose(self) -> None:  # noqa: B027
        """End every process, promptly."""
