"""The evaluator seam: what a candidate is worth. Executors decide where it is evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct

from ..errors import InputError
from ..trees.tree import Tree
from .settings import Settings
from .strategy import Goal

SandboxMode = Literal["auto", "none"]


class Outcome(Struct, frozen=True, omit_defaults=True):
    """A candidate's result. Only the status `ok` has a score, which is finite.

    The usual failures are `invalid`, `error`, `timeout`, `memory`, `crash`, `exit` and `output_limit`.
    """

    status: str = "ok"
    score: float | None = None
    cases: tuple[float, ...] | None = None  # per-case results in [0, 1], in a fixed order
    feedback: str = ""  # shown to the model
    details: dict[str, Any] | None = None  # JSON data that is recorded and never shown to the model
    construction: bytes | None = None  # JSON of the value that was scored; kept for the best candidates
    value: bytes | None = None  # under `warm_start`: what its children start from, in the evaluator's own encoding
    metrics: dict[str, float] | None = None  # named numbers beside the score, for the user
    seconds: float | None = None  # what the evaluation took; the executor fills it in
    exact: bool | None = None  # evaluating again would tell nothing; by default, so for a construction
    transient: bool = False  # something that may not recur, such as a time limit, shaped this `ok` result


@dataclass(frozen=True)
class EvaluatorContext:
    folder: Path  # the problem file's folder
    workers: int = 1  # the most evaluations that will run at once
    sandbox: SandboxMode = "auto"
    hidden: tuple[Path, ...] = ()  # never readable by candidates, such as the run's folder
    goal: Goal = "maximize"
    initial: str | None = None  # the starting program, which shows what candidates are likely to need
    files: tuple[str, ...] = ()  # the problem's patterns; an evaluator that takes them sets `tree`
    names: frozenset[str] | None = None  # for a run that has begun, the files that its tree had


class Evaluator(ABC):
    """Constructing one starts no process.

    A bad candidate is an `Outcome`. A fault of the set-up or the machine raises `InputError`, which says what to
    mend: the run stops, and the candidate is evaluated when it resumes.
    """

    settings: Settings

    language: str = "python"  # the fence tag
    suffix: str = ".py"
    one_line: bool = False  # answers never span lines
    defines: str | None = None  # the function that a program must define
    warm_start: bool = False  # its outcomes have a `value`, which `evaluate_from` takes
    tree: Tree | None = None  # under `files`, what its candidates are patches to
    search: ClassVar[dict[str, Any]] = {}  # defaults for the run's settings, such as beta and target
    pipelined: ClassVar[bool] = False  # it queues its own work, so any number of calls may be open

    def __init__(self, settings: Any, context: EvaluatorContext) -> None:
        self.settings = settings
        self.context = context

    def statement(self) -> str:
        """Text that follows the problem's own prompt: a data set's task, a signature, limits."""
        return ""

    def resources(self) -> str:
        """A sentence or two for prompts with a memory: the libraries, cores and time that a candidate has."""
        return ""

    def files(self) -> Sequence[Path]:
        """The files that scores depend on. A run stops if one changes, and remote executors ship them.

        It is called after every evaluation, so it must be quick, and may add files as they come to light.
        """
        return ()

    async def start(self) -> None:  # noqa: B027
        """Start workers and check the set-up, before anything is spent."""

    @abstractmethod
    async def evaluate(self, text: str) -> Outcome:
        """Score one candidate. Cancelling the call ends any process that it started."""

    async def evaluate_from(self, text: str, start: bytes) -> Outcome:
        """Under `warm_start`, score a candidate that starts from the `value` of an earlier outcome.

        With no text, score that value as it is.
        """
        raise InputError(f"{type(self).__name__} cannot start a candidate from a value")

    def runner(self, program: str, start: bytes | None) -> Mapping[str, bytes]:
        """Files, by name, that run the file `program` beside them outside the tool. The first is the script."""
        return {}

    def verify(self, value: object) -> Outcome:
        """Score a construction directly. Needs no `start`."""
        raise InputError("this problem scores candidates, not constructions: use `dme eval`")

    async def aclose(self) -> None:  # noqa: B027
        """End every process, promptly."""


class Executor(ABC):
    """Runs an evaluator's work somewhere, no more than `capacity` candidates at a time."""

    settings: Settings

    def __init__(self, settings: Any, evaluator: Evaluator) -> None:
        self.settings = settings
        self.evaluator = evaluator

    @property
    @abstractmethod
    def capacity(self) -> int: ...

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def evaluate(self, text: str) -> Outcome: ...

    async def evaluate_from(self, text: str, start: bytes) -> Outcome:
        raise InputError(f"warm_start: the executor {type(self).__name__} cannot pass a start on")

    @abstractmethod
    async def aclose(self) -> None: ...
