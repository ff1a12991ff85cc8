"""What a request was billed, whichever way its provider counts."""

from collections.abc import Sequence

from ...seams.model import Prompt, Usage
from .wire import Counts

_TICKS_A_DOLLAR = 1e10


def billed(counts: Counts | None) -> Usage:
    if counts is None:
        return Usage()
    prompt, completion = counts.prompt_tokens or 0, counts.completion_tokens or 0
    thinking = (counts.completion_tokens_details and counts.completion_tokens_details.reasoning_tokens) or 0
    # Gemini and xAI leave thinking out of the completion's count, but not out of the total.
    completion = max(completion + thinking * (thinking > completion), (counts.total_tokens or 0) - prompt)
    cost = float(counts.cost) if isinstance(counts.cost, int | float) else 0.0
    if counts.is_byok and counts.cost_details:  # `cost` is then only OpenRouter's fee
        cost += counts.cost_details.upstream_inference_cost or 0.0
    return Usage(prompt, completion, cost or (counts.cost_in_usd_ticks or 0) / _TICKS_A_DOLLAR)


def estimated(prompt: Prompt, completion_tokens: int) -> Usage:
    """For a request whose count never came. Text has three bytes a token or more, even as code."""
    size = sum(len(text.encode()) for text in (prompt.prefill, *(message.content for message in prompt.messages)))
    return Usage(size // 3 + 1, completion_tokens)


def shared(usage: Usage, lengths: Sequence[int]) -> list[Usage]:
    """Tokens that the replies' lengths do not account for are shared evenly; the prompt and cost go to the first."""
    share, rest = divmod(max(usage.completion_tokens - sum(lengths), 0), len(lengths))
    usages = [Usage(0, length + share + (index < rest)) for index, length in enumerate(lengths)]
    return [usages[0] + Usage(usage.prompt_tokens, 0, usage.cost), *usages[1:]]
