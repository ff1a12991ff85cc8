"""Why a run ended, in plain words."""

_WORDS = {
    "budget": "budget spent",
    "target": "target reached",
    "max_time": "time limit reached",
    "max_cost": "cost limit reached",
    "max_total_tokens": "token limit reached",
    "strategy": "the strategy finished",
    "error": "stopped by an error",
}


def describe_stop(stopped: str) -> str:
    """An observer gives its own reason."""
    return _WORDS.get(stopped, stopped)
