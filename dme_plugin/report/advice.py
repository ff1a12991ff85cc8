"""A page's advice: the rules that the terminal has too, and those on weights, which need a whole history."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median

from ..diagnostics import Advice, on_failures, on_variety
from .history import History

_FEW_STEPS = 5
_COSTLY, _NEAR_RANDOM = 0.2, 0.5  # of the score that a random pick gives up
_DECISIVE = 3  # the times by which the reward should outweigh the other terms


def advise(history: History) -> list[Advice]:
    total, solved = len(history.finished), history.result.stopped == "target"
    advice = [*on_failures(history.failures, total, history.examples, solved=solved), *_on_weights(history)]
    if not solved:
        advice += on_variety(
            total, history.repeats, Counter(history.signed_scores.values()), history.spec.search.temperature
        )
    return advice


def _on_weights(history: History) -> Iterator[Advice]:
    contested = [choice for choice in history.choices if choice.runner_up]
    if len(contested) < _FEW_STEPS:
        return
    # Pooled, so that trading a tiny score for rarity, as a converged chain should, counts for as little as it costs.
    lost = sum(choice.weighted_gap for choice in contested) / sum(choice.random_gap for choice in contested)
    if lost < _COSTLY:
        return
    reward, rarity, prior = (median(getattr(c, term) for c in contested) for term in ("reward", "rarity", "prior"))
    beta = history.spec.search.beta
    enough = median(_DECISIVE * max(c.rarity, c.prior, 1) / c.runner_up for c in contested)
    better = f"`--beta {10 ** math.ceil(math.log10(min(max(enough, 2 * beta), 1e300))):g}`"
    if prior > max(reward, rarity):
        without = ", or with `--set length_prior=false`" if reward > rarity else ""  # else rarity would rule instead
        yield Advice(
            "The length prior outweighs the reward",
            f"Within a typical batch the length prior varies by {prior:.3g} nats and the reward by {reward:.3g}, so "
            f"short answers win over good ones. Run with {better}{without}.",
        )
    elif lost >= _NEAR_RANDOM:
        yield Advice(
            "β is too small for this score's scale",
            f"At β = {beta:g} the reward varies by {reward:.3g} nats within a typical batch and rarity by "
            f"{rarity:.3g}, so the score hardly steers the pick. To look for the best answer, run with {better}.",
        )
