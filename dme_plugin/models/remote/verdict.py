"""Judges whether an endpoint's log-probs describe the distribution that it samples."""

from collections.abc import Iterator, Sequence
from math import isnan

from ...seams.model import Fidelity, Reply, Sampling
from .dialect import Dialect
from .received import Generation
from .replies import SPECULATIVE
from .tokens import MISSPELT

# Fields that change the prompt, the route or the bookkeeping, but not how a token is drawn.
_HARMLESS = frozenset(
    {"chat_template_kwargs", "reasoning", "reasoning_effort", "thinking", "think", "verbosity", "provider", "usage"}
    | {"user", "metadata", "store", "service_tier", "priority", "cache_prompt", "cache_salt", "prompt_cache_key"}
)
_NEUTRAL = {
    "top_k": (0, -1),
    **dict.fromkeys(("min_p", "presence_penalty", "frequency_penalty"), (0,)),
    **dict.fromkeys(("repetition_penalty", "repeat_penalty", "temperature", "top_p"), (1,)),
}


def why_unusable(generations: Sequence[Generation], replies: Sequence[Reply]) -> str | None:
    """What is wrong with the log-probs in the probe's replies, if they cannot be used at all."""
    values = [value for generation in generations for value in generation.values if value is not None]
    if not values:
        return "the endpoint was asked for log-probs and returned none"
    if max(values) > 1e-4:
        return "the endpoint returns positive values, which are logits and not log-probs"
    if any(reply.caveat == SPECULATIVE and sum(map(isnan, reply.logprobs or ())) > 1 for reply in replies):
        return SPECULATIVE
    if not any(-9999 < value < 0 for value in values):
        return "the endpoint's log-probs are all placeholders"
    if all(reply.caveat == MISSPELT and reply.text.isascii() for reply in replies):
        return MISSPELT
    return None


def judge(dialect: Dialect, sampling: Sampling, replies: Sequence[Reply], sampled: bool) -> tuple[Fidelity, list[str]]:
    """`sampled` says that the endpoint sends each token's log-prob as it was sampled."""
    if not sampling.logprobs:
        return "unavailable", ["log-probs were not asked for"]
    if "logprobs" in dialect.omitted:
        return "unavailable", [f"no log-probs: {dialect.omitted['logprobs']}"]
    doubts = list(_doubts(dialect, sampling, sampled or dialect.settings.as_sampled))
    if any(reply.caveat == MISSPELT for reply in replies):
        doubts.append("the endpoint garbles some tokens, and a reply that holds one gets no weight")
    return "approximate" if doubts else "exact", doubts


def _doubts(dialect: Dialect, sampling: Sampling, sampled: bool) -> Iterator[str]:
    if dialect.settings.substitute_missing:
        yield "a token outside the top 20 is given the log-prob of the 20th, which is too high"
    if sampling.temperature == 0:
        yield "temperature 0 does not sample"
    if sampled:
        return
    if dialect.profile.doubt:
        yield dialect.profile.doubt
    knobs = {"temperature": sampling.temperature, "top_p": sampling.top_p, **dialect.settings.extra_body}
    for key, value in knobs.items():
        if key not in _HARMLESS and key not in dialect.profile.reflects and value not in _NEUTRAL.get(key, ()):
            yield f"{key} {'is set' if key not in _NEUTRAL else f'is {value}'}, which the log-probs may leave out"
    for key in dialect.omitted:
        if key in _NEUTRAL or key in dialect.profile.neutral:
            yield f"{key} could not be set, so the server's own default applies"


def why_not_rescored(dialect: Dialect, sampling: Sampling, sampled: bool) -> str | None:
    """A given text is scored by the raw model, so a ratio with a tempered log-prob would mean nothing."""
    knobs = {"temperature": sampling.temperature, "top_p": sampling.top_p, **dialect.settings.extra_body}
    for key, neutral in _NEUTRAL.items():
        reflected = sampled or dialect.settings.as_sampled or key in dialect.profile.reflects
        if reflected and key in knobs and knobs[key] not in neutral:
            return f"its replies' log-probs include {key} {knobs[key]}, and those of a given text do not"
    return None
