"""The two chains whose draws follow R^β exactly, at any batch size."""

from collections.abc import Sequence

from msgspec.structs import asdict

from dme_plugin import Candidate, Needs, Request, Rescore, Selection, StrategyContext, Weight

from .chain import Chain, children_of
from .weights import PriorSettings, Weigher, WeightSettings, draw


class SIRSettings(PriorSettings, frozen=True):
    path_marginalization: bool = True


class IteratedSIR(Chain):
    """i-SIR: DME's draw, among independent samples and the current candidate."""

    settings: SIRSettings

    def __init__(self, settings: SIRSettings, context: StrategyContext) -> None:
        super().__init__(settings, context)
        self._weigher = Weigher(WeightSettings(**asdict(settings)), context)
        self._held: list[Candidate] = []  # never the starting program, which the model did not propose

    def needs(self) -> Needs:
        return Needs(logprobs=True, whole_replies=not self.settings.path_marginalization, exact=True)

    def request(self) -> Request:
        return children_of(self.context.initial, self.context.batch)

    def step(self, children: Sequence[Candidate]) -> tuple[Candidate | None, tuple[Weight, ...]]:
        if not (weighed := self._weigher.weigh([*self._held, *children])):
            return None, ()
        chosen = weighed[draw(self.context.rng, [weight.total for _, weight in weighed])][0]
        weights = tuple(weight for _, weight in weighed[len(self._held) :])
        self._held = [chosen]
        return chosen, weights


class MetropolisHastings(Chain):
    """Proposes one child a step, and accepts it by the true reverse probability. `batch` does not apply."""

    settings: PriorSettings

    def __init__(self, settings: PriorSettings, context: StrategyContext) -> None:
        super().__init__(settings, context)
        self._weigher = Weigher(WeightSettings(**asdict(settings)), context)
        self._started = False  # whether `current` is a sample
        self._proposed: Candidate | None = None

    def needs(self) -> Needs:
        return Needs(logprobs=True, rescoring=True, exact=True)

    def request(self) -> Request:
        if self.current and self._proposed:
            return Rescore(self.current, self._proposed)
        return children_of(self.current, 1)

    def tell(self, request: Request, results: Sequence[Candidate]) -> Selection | None:
        selection = super().tell(request, results)
        return selection if self._started and not self._proposed else None

    def step(self, children: Sequence[Candidate]) -> tuple[Candidate | None, tuple[Weight, ...]]:
        if proposed := self._proposed:
            self._proposed = None
            # The acceptance ratio is that of two importance weights, π(x)/q(x|x′) and π(x′)/q(x′|x).
            weights = [weight.total for _, weight in self._weigher.weigh([*children, proposed])]
            accepted = len(weights) == 2 and weights[1] - weights[0] >= -self.context.rng.expovariate(1)
            return proposed if accepted else self.current, ()
        if weighed := self._weigher.weigh(children):
            child = weighed[0][0]
            if not self._started:
                self._started = True
                return child, ()
            self._proposed = child
        return self.current, ()
