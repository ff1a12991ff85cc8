"""What a journal holds. A stored value may gain a field with a default; any other change needs a migration."""

import zlib
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct

from ..seams.agent import Proposal
from ..seams.evaluator import Outcome
from ..seams.model import Fidelity, Usage
from ..seams.strategy import Candidate, Selection

FILE_NAME = "journal.sqlite"
APPLICATION_ID = 0x444D4521  # "DME!"
VERSION = 2
INITIAL_ID = 0  # further starting programs count down from it

TABLES = {
    "meta": "key TEXT PRIMARY KEY, value BLOB NOT NULL",
    "events": "position INTEGER PRIMARY KEY, body BLOB NOT NULL",
    "prompts": "id INTEGER PRIMARY KEY, request INTEGER NOT NULL, model TEXT NOT NULL, body BLOB NOT NULL",
    # Samples with one text and start share their first evaluation.
    "samples": """id INTEGER PRIMARY KEY, request INTEGER, chain INTEGER, step INTEGER, parent INTEGER,
        seconds REAL NOT NULL, prompt INTEGER, evaluation INTEGER, text TEXT NOT NULL, body BLOB NOT NULL,
        reply TEXT NOT NULL""",
    # A later evaluation names the `first`, which names the one that is `standing` for them all; one that ever stood
    # names itself. `score` is the sample's as of that row, so under noise a mean. `start`, `value` and `construction`
    # are keys of blobs.
    "evaluations": """id INTEGER PRIMARY KEY, sample INTEGER NOT NULL, purpose TEXT NOT NULL, first INTEGER,
        standing INTEGER, digest BLOB, status TEXT NOT NULL, score REAL, start BLOB, start_score REAL, value BLOB,
        construction BLOB, body BLOB NOT NULL""",
    "blobs": "key BLOB PRIMARY KEY, packed BLOB NOT NULL",
}
INDEX = "CREATE INDEX later_evaluations ON evaluations (first) WHERE first IS NOT NULL"

RequestKind = Literal["propose", "instruct", "rescore", "train", "evaluate"]
# A continuation starts from the sample's own value. A repeat helps to choose the best, and a confirmation does not.
Purpose = Literal["first", "continuation", "repeat", "confirmation", "holdout"]


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def pack(data: bytes) -> bytes:
    """An array of floats hardly shrinks, and compressing it takes longer than all else that a sample costs."""
    middle = data[len(data) // 2 : len(data) // 2 + 2**14]
    return zlib.compress(data, int(len(zlib.compress(middle, 1)) < 0.85 * len(middle)))


class Asked(Struct, frozen=True, tag="asked", array_like=True):
    """A chain's request. Its samples have the ids `first`, `first + chains`, and so on, n in all."""

    request: int
    chain: int
    step: int
    kind: RequestKind
    first: int
    n: int
    parents: tuple[int, ...]
    move: str = ""
    instruction: str | None = None
    budget: int | None = None  # the run's, at the time
    update: int | None = None  # which update of the model it is
    known: int | None = None  # for the first request of new strategies, the last evaluation that they were given


class Told(Struct, frozen=True, tag="told", array_like=True):
    request: int
    selection: Selection | None = None
    logprob: float | None = None  # the result of a rescore
    evaluations: dict[int, int] = {}  # by sample, the one that was told, where that is not its first


Event = Asked | Told


class Change(Struct, frozen=True):
    """A run went on under other settings, or with a strategy that no longer asks as it did."""

    request: int  # the first to come after it
    samples: int  # recorded before it
    settings: dict[str, tuple[Any, Any]]  # each one's value before and after
    restart: bool  # the chains begin anew, from the run's candidates

    def describe(self) -> str:
        """Text may be long, and is only named."""
        parts = [
            f"{key} changed" if key in ("prompt", "hint") or len(f"{old}{new}") > 120 else f"{key} from {old} to {new}"
            for key, (old, new) in self.settings.items()
        ]
        return f"after {self.samples:,} samples: {', '.join(parts) or 'the strategy began anew'}"


class Exactness(Struct, frozen=True):
    """Whether DME's weights are right on a run's models."""

    weights: Fidelity | Literal["unused"]
    notes: tuple[str, ...] = ()


class Status(Struct, frozen=True):
    usage: Usage = Usage()
    seconds: float = 0.0
    stopped: str | None = None


class Origin(Struct, frozen=True):
    run_dir: str
    files: dict[str, str]  # the SHA-256 of each that scores depend on, by its path from the problem's folder


class Start(Struct, frozen=True):
    """The value that a program starts from."""

    key: bytes
    score: float | None


class Evaluation(Struct, frozen=True):
    id: int
    sample: int
    purpose: Purpose
    first: int  # its own id, if it is the first
    outcome: Outcome


class Sample(Struct, frozen=True):
    """One row of a run. A starting program has no request, chain or step."""

    id: int
    request: int | None
    chain: int | None
    step: int | None
    parent: int | None
    seconds: float  # into the run
    proposal: Proposal
    prompt: int | None = None
    outcome: Outcome | None = None  # None until it is evaluated; under noise, its score is a mean
    repeat: bool = False  # its outcome is that of an earlier sample with the same text
    first: int | None = None  # the id of its first evaluation
    evaluation: int | None = None  # and of the one behind `outcome`
    start: Start | None = None  # of that evaluation

    @property
    def status(self) -> str:
        if self.request is None:
            return "initial"
        return self.outcome.status if self.outcome else "pending"

    @property
    def score(self) -> float | None:
        return self.outcome.score if self.outcome else None

    @property
    def text(self) -> str:
        return self.proposal.text

    def candidate(self) -> Candidate:
        proposal, outcome = self.proposal, self.outcome or Outcome("pending")
        return Candidate(
            proposal.text,
            outcome.score,
            proposal.logprob,
            proposal.tokens,
            self.id,
            self.parent,
            outcome.status,
            outcome.cases,
            outcome.feedback,
            proposal.reply_logprob,
            proposal.reply_tokens,
            proposal.trace,
            self.start.score if self.start else None,
        )
