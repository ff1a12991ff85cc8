"""The resolved description of a run: plain data, stored in its journal."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from .seams.evaluator import SandboxMode
from .seams.settings import Count, NonNegative, Positive, Settings
from .seams.strategy import Goal

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_MAX_TOKENS = 4096  # where a run names none
SERVED_MAX_TOKENS = 16_384  # what a new run names for a model behind an endpoint, which may reason before it answers


class Part(Struct, frozen=True):
    """A plugin by name, with every option's value."""

    kind: str
    options: dict[str, Any] = {}


class Endpoint(Settings, frozen=True):
    """What every model has, whatever its provider."""

    name: str
    base_url: tuple[str, ...] = ()
    weight: Positive = 1.0
    price_input: NonNegative | None = None  # US dollars per million tokens
    price_output: NonNegative | None = None


class ModelChoice(Endpoint, frozen=True):
    options: dict[str, Any] = {}  # noqa: RUF012

    @property
    def embedded(self) -> bool:
        return self.name.startswith(("local/", "edit/"))

    @property
    def default_max_tokens(self) -> int:
        return DEFAULT_MAX_TOKENS if self.embedded else SERVED_MAX_TOKENS


class Problem(Struct, frozen=True):
    name: str
    prompt: str
    evaluator: Part
    folder: str
    goal: Goal = "maximize"
    initial: str | None = None  # the starting program's text
    references: dict[str, float] = {}
    source: str | None = None  # the built-in name or file that it came from
    overrides: tuple[str, ...] = ()  # keys whose values came from elsewhere
    more_initial: tuple[str, ...] = ()  # any further starting programs
    holdout: Part | None = None  # the evaluator for the final figure
    files: tuple[str, ...] = ()  # patterns for the files that may change; each candidate is then a patch


class Search(Settings, frozen=True):
    """The settings that every run has."""

    samples: Annotated[int, Meta(ge=1, le=10**12)] = 256
    batch: Annotated[int, Meta(ge=1, le=65_536)] = 8
    chains: Annotated[int, Meta(ge=1, le=4_096)] = 1
    beta: NonNegative = 1e6
    target: float | None = None
    seed: int = 0
    max_tokens: Count | None = None  # a reply
    temperature: Positive = 1.0
    top_p: Annotated[float, Meta(gt=0, le=1)] = 1.0
    max_length: Count | None = None  # characters in a candidate
    cache: bool = True
    concurrency: Count | None = None  # replies under way
    workers: Count | None = None  # evaluations under way
    sandbox: SandboxMode = "auto"
    max_total_tokens: Count | None = None
    max_cost: Positive | None = None  # US dollars
    max_time: Positive | None = None  # seconds
    confirm: bool = True  # look for noise, and evaluate contenders again if there is any
    memory: bool | None = None  # in the prompt; by default as the strategy prefers
    hint: str = ""  # follows the problem's prompt

    @property
    def replies_at_once(self) -> int:
        # A strategy that never waits must not spend a short budget before its first results are in.
        return self.concurrency or max(self.batch * self.chains, min(64, self.samples // 10))

    @property
    def steps(self) -> int:
        return -(-self.samples // (self.chains * self.batch))


class RunSpec(Struct, frozen=True):
    problem: Problem
    search: Search
    strategy: Part
    agent: Part
    executor: Part
    models: tuple[ModelChoice, ...]  # several make an ensemble
    scorer: ModelChoice | None = None
    meta_model: ModelChoice | None = None  # writes instructions; by default the run's own model
