"""The options of every remote model."""

import os
import re
from typing import Annotated, Any

from msgspec import Meta

from ...seams.settings import Count, NonNegative, Positive, Settings

# Overriding these would break the count of samples or the record of how they were drawn.
_RESERVED = frozenset(
    {"model", "messages", "prompt", "n", "seed", "stream", "echo", "logprobs", "top_logprobs", "api_key"}
    | {"max_tokens", "max_completion_tokens", "temperature", "top_p", "stop"}
)
_USUAL_NAME = re.compile(r"(?!.*[A-Z0-9]{16})[A-Z_][A-Z0-9_]*")


class RemoteSettings(Settings, frozen=True):
    api_key_env: str | None = None  # the variable's name
    timeout: Positive | None = None  # seconds without a token
    retries: Annotated[int, Meta(ge=0)] = 16
    retry_delay: NonNegative = 0.5  # the first wait, in seconds; it doubles, up to 30 times this
    replies_per_request: Count | None = None
    stream: bool | None = None  # by default, long replies are
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    substitute_missing: bool = False  # for -9999, use the 20th likeliest token's log-prob
    as_sampled: bool = False  # the server reports log-probs after temperature and truncation

    def __post_init__(self) -> None:
        if self.api_key_env is not None and not _names_a_variable(self.api_key_env):
            raise ValueError(
                "api_key_env: takes the name of an environment variable that is set, such as MY_API_KEY, not the key. "
                "What was given is neither shown nor stored"
            )
        if reserved := sorted(_RESERVED.intersection(self.extra_body)):
            raise ValueError(f"extra_body may not set {', '.join(reserved)}: the run's own settings decide that")


def _names_a_variable(text: str) -> bool:
    """Settings are stored with the run, and many keys, such as `hf_...` and `gsk_...`, are valid as names."""
    return text in os.environ or (bool(_USUAL_NAME.fullmatch(text)) and text not in os.environ.values())
