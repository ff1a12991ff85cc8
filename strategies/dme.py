"""Distribution Matching Evolution: Algorithm 3 of Gideoni and Gal."""

from collections.abc import Sequence

from dme_plugin import Candidate, Needs, StrategyContext, Weight

from .chain import AllFailed, Chain
from .weights import Weigher, WeightSettings, draw


class DMESettings(WeightSettings, frozen=True):
    all_failed: AllFailed = "stay"


class DistributionMatching(Chain):
    """Draws the next parent from a batch with weight R^β / p(answer)."""

    settings: DMESettings

    def __init__(self, settings: DMESettings, context: StrategyContext) -> None:
        super().__init__(settings, context)
        self._weigher = Weigher(settings, context)

    def needs(self) -> Needs:
        return Needs(
            logprobs=(weighs := self._weigher.needs_logprobs),
            whole_replies=weighs and not self.settings.path_marginalization,
        )

    def step(self, children: Sequence[Candidate]) -> tuple[Candidate | None, tuple[Weight, ...]]:
        weighed = self._weigher.weigh(children)
        if not weighed:
            return self.after_failures(self.settings.all_failed, children), ()
        weights = tuple(weight for _, weight in weighed)
        return weighed[draw(self.context.rng, [weight.total for weight in weights])][0], weights
