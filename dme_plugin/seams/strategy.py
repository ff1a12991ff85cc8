"""The strategy seam: which parents get how many children."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from msgspec import Struct

from .settings import Settings

Goal = Literal["maximize", "minimize"]
SIGN: dict[Goal, int] = {"maximize": 1, "minimize": -1}  # log R is the score times this


class Trace(Struct, frozen=True):
    """The tokens behind a sample, kept for strategies that need them."""

    prompt: tuple[int, ...]
    reply: tuple[int, ...]
    span: tuple[int, int]  # the answer is reply[span[0]:span[1]]
    lead_logprob: float = 0.0  # of the tokens before the answer


class Candidate(Struct, frozen=True):
    """A sample as a strategy sees it. One that failed has no score."""

    text: str
    score: float | None = None
    logprob: float | None = None  # of the answer span; None if unknown
    tokens: int | None = None  # in the answer span
    id: int = 0  # unique in a run; the starting program is 0
    parent: int | None = None
    status: str = "ok"
    cases: tuple[float, ...] | None = None  # per-case results in [0, 1], higher is better
    feedback: str = ""
    reply_logprob: float | None = None  # of the whole reply, reasoning included
    reply_tokens: int | None = None
    trace: Trace | None = None
    start_score: float | None = None  # under `warm_start`, that of the value it started from


class Propose(Struct, frozen=True):
    """Sample and evaluate n children. `instruction`, if given, stands in for the problem's prompt.

    The last request of a budget may be told fewer than n children. If the model will not take the prompt, they all
    have the status `overflow` or `refused`. With `memory` on, the loop fills in the last three fields.
    """

    n: int
    parents: tuple[Candidate, ...] = ()
    instruction: str | None = None
    move: str = ""  # a label for the record; the built-in prompts know `combine` and `diverge`
    examples: tuple[Candidate, ...] = ()  # shown beside the program to change
    attempts: tuple[Candidate, ...] = ()  # its latest children that were no better
    best_score: float | None = None

    @property
    def parent(self) -> Candidate | None:
        return self.parents[0] if self.parents else None


class Instruct(Struct, frozen=True):
    """Sample n new instructions for the problem. They count against the budget and are not evaluated.

    Each of `parents` is an earlier instruction: its `text`, the mean `score` of its answers, and any `feedback`.
    The results have the status `instruction`, or a failure's.
    """

    n: int
    parents: tuple[Candidate, ...] = ()


class Rescore(Struct, frozen=True):
    """Find how likely `candidate` is as a child of `parent`, which was sampled as its child. It costs no sample.

    The one result is `candidate` with a new `logprob` (None if unknown), such that `logprob - parent.logprob` is the
    log of Metropolis-Hastings' reverse over forward probability. Any reasoning that led to `parent` is kept and
    scored under both prompts. Both must be samples, not the starting program.
    """

    candidate: Candidate
    parent: Candidate


class Evaluate(Struct, frozen=True):
    """Run a candidate again, under `warm_start` from its own value. It costs no sample.

    The one result is the candidate as it now stands: with the better of its values, or else its mean score.
    """

    candidate: Candidate


class PolicyGradient(Struct, frozen=True):
    """The loss −Σ A·log π, over every token of every reply."""

    advantages: tuple[float, ...]  # one for each reply
    kl_weight: float = 0.0  # takes log π − log π_base, less its mean over the batch, from each token's advantage


class SubtrajectoryBalance(Struct, frozen=True):
    """The loss that is zero when replies are drawn in proportion to R^β. Every start of a reply is evaluated."""

    log_rewards: tuple[float, ...]  # one for each whole reply
    failure: float  # log R of a start that fails, unless a valid start has less
    beta: float
    decay: float = 1.0  # a stretch of n tokens has weight decay^(n−1)


class Tuning(Struct, frozen=True):
    """A LoRA adapter on every linear layer, and the Adam that trains it. It is the same in all of a run's updates."""

    rank: int
    alpha: float
    dropout: float
    learning_rate: float
    betas: tuple[float, float] = (0.9, 0.999)
    max_grad_norm: float | None = 1.0
    seed: int = 0  # for the adapter's first weights, and dropout


class Train(Struct, frozen=True):
    """Take one optimiser step on replies that the model has just sampled. There are no results."""

    batch: tuple[Trace, ...]
    loss: PolicyGradient | SubtrajectoryBalance
    tuning: Tuning


Request = Propose | Instruct | Rescore | Evaluate | Train


class Weight(Struct, frozen=True, array_like=True):
    """The terms of one child's log-weight."""

    id: int
    reward: float  # β·log R, less that of the batch's best
    rarity: float  # −α·log p
    prior: float = 0.0  # −tokens·ln V

    @property
    def total(self) -> float:
        return self.reward + self.rarity + self.prior


class Selection(Struct, frozen=True, array_like=True):
    """What a chain did with a batch. A child absent from `weights` had weight zero."""

    state: int | None  # the id of the chain's current candidate, after this step
    weights: tuple[Weight, ...] = ()


class Needs(Struct, frozen=True):
    """What a strategy needs of the model, checked before anything is spent."""

    logprobs: bool = False
    rescoring: bool = False
    training: bool = False
    prefixes: bool = False  # its loss evaluates the starts of replies
    whole_replies: bool = False  # it weighs reasoning too, which a scorer does not see
    memory: bool = False  # its prompts have a memory, unless the user says not
    in_batches: bool = True  # False if `batch` is only the most that it asks for at once
    exact: bool = False  # a candidate's score and its chance must not depend on the path to it


@dataclass(frozen=True)
class StrategyContext:
    """What every strategy is given."""

    rng: Random = field(default_factory=Random)  # the only source of randomness
    batch: int = 8
    beta: float = 1000.0
    goal: Goal = "maximize"
    initial: Candidate | None = None
    vocabulary: int | None = None
    budget: int | None = None  # the chain's samples in all. Resuming can replace the context with another budget
    earlier: tuple[Candidate, ...] = ()  # all that it may go on from: starting programs, or a run's best so far
    spent: int = 0  # of the budget, before this instance was made
    warm_start: bool = False
    memory: bool = False  # prompts show `examples`, and say what a `move` asks for
    logprobs_checked: bool = False  # the caller stops by itself when too many are missing

    def log_reward(self, candidate: Candidate) -> float | None:
        """log R: the score, negated when minimising. None for a failure."""
        if candidate.score is None:
            return None
        return SIGN[self.goal] * candidate.score


class Strategy(ABC):
    """One chain of a search. A run with several chains has an instance for each, with an equal share of the budget.

    A strategy does no I/O. Resuming repeats its asks and tells in their recorded order, so the same calls should lead
    to the same requests. If they do not, a new instance goes on with the run's best candidate as `initial`.
    """

    settings: Settings

    def __init__(self, settings: Any, context: StrategyContext) -> None:
        self.settings = settings
        self.context = context

    def needs(self) -> Needs:
        return Needs()

    def gains_by_waiting(self) -> bool:
        """Whether asking before its open requests are told wastes samples. If so, only a set `concurrency` does it."""
        return False

    def wants_evaluation(self) -> bool:
        """Whether its next request is an `Evaluate`. If so it is asked at once, even when the budget is spent."""
        return False

    @abstractmethod
    def ask(self) -> Request | None:
        """The next request, or None (changing nothing) while waiting to be told. Several may be open at once."""

    @abstractmethod
    def tell(self, request: Request, results: Sequence[Candidate]) -> Selection | None:
        """Take the results of a request, in sampling order. Open requests may be told in any order."""
