"""DME's importance weights, and drawing by them. Everything stays in log space."""

import math
from collections.abc import Sequence
from random import Random

from dme_plugin import Candidate, Fraction, InputError, Settings, StrategyContext, Weight


class PriorSettings(Settings, frozen=True):
    length_prior: bool = False
    vocabulary: int | None = None


class WeightSettings(PriorSettings, frozen=True):
    alpha: Fraction = 1.0
    path_marginalization: bool = True


class Weigher:
    """log w = β·log R − α·log p − tokens·ln V."""

    def __init__(self, settings: WeightSettings, context: StrategyContext) -> None:
        self._settings = settings
        self._context = context
        self._cost_per_token = 0.0
        self._has_weighed = context.logprobs_checked or not self.needs_logprobs
        if settings.length_prior:
            vocabulary = context.vocabulary if settings.vocabulary is None else settings.vocabulary
            if vocabulary is None or vocabulary < 1:
                raise InputError("length_prior needs the size of the model's vocabulary: add `--set vocabulary=N`")
            self._cost_per_token = math.log(vocabulary)

    @property
    def needs_logprobs(self) -> bool:
        return self._settings.alpha > 0 or self._settings.length_prior

    def weigh(self, children: Sequence[Candidate]) -> list[tuple[Candidate, Weight]]:
        """The children whose weight is above zero, each with its terms."""
        usable = [
            (child, log_reward, *span)
            for child in children
            if (log_reward := self._context.log_reward(child)) is not None
            and math.isfinite(log_reward)
            and (span := self._span(child)) is not None
        ]
        self._has_weighed = self._has_weighed or bool(usable)
        if not self._has_weighed and any(child.score is not None for child in children):
            wanted = "`logprob`" if self._settings.path_marginalization else "`reply_logprob`"
            raise InputError(
                f"no valid candidate has a {wanted}{' and a token count' * self._settings.length_prior}, so none can "
                "be weighted. Give them, or use the archive strategy, which needs none"
            )
        # Subtracting first keeps log p from being rounded away beside β·log R.
        top = max((log_reward for _, log_reward, _, _ in usable), default=0.0)
        beta, alpha = self._context.beta, self._settings.alpha
        return [
            (child, Weight(child.id, _scaled(beta, log_reward - top), -alpha * logprob, -tokens * self._cost_per_token))
            for child, log_reward, logprob, tokens in usable
        ]

    def _span(self, child: Candidate) -> tuple[float, int] | None:
        """log p and the token count, or None if a value that the weight depends on is unknown."""
        if self._settings.path_marginalization:
            logprob, tokens = child.logprob, child.tokens
        else:
            logprob, tokens = child.reply_logprob, child.reply_tokens
        if self._settings.alpha == 0:
            logprob = 0.0
        if logprob is None or not math.isfinite(logprob) or (tokens is None and self._settings.length_prior):
            return None
        return logprob, tokens or 0


def _scaled(beta: float, gap: float) -> float:
    # Scores at opposite ends of the doubles overflow; the record must stay finite.
    return max(beta * gap, -1e300) if beta else 0.0


def draw(rng: Random, log_weights: Sequence[float]) -> int:
    """An index, with probability proportional to exp(log weight)."""
    top = max(log_weights)
    return rng.choices(range(len(log_weights)), [math.exp(value - top) for value in log_weights])[0]
