"""The errors that users see, each with its exit status."""

import importlib.util
from collections.abc import Iterable
from difflib import get_close_matches


class DMEError(Exception):
    """A failure whose message is meant for the user; the CLI prints it without a traceback."""

    exit_status = 2


class InputError(DMEError):
    """The user's input or set-up is wrong."""


class NoLogprobs(InputError):
    """The strategy needs log-probs that the model does not give."""


class PluginError(DMEError):
    """A plugin failed to load or broke its contract."""


class ModelError(DMEError):
    """The model endpoint failed. The run can be resumed."""

    exit_status = 3


class PromptRefused(ModelError):
    """The model will not take this prompt, though it may take others. It costs the run one request."""


class ContextOverflow(PromptRefused):
    """The prompt does not fit the model's context."""


class StopRun(Exception):
    """Raised by an observer or a cap to end a run cleanly. Its argument becomes the result's `stopped`."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest known name, or else all of them."""
    known = sorted(known)
    nearest = get_close_matches(name[:200].lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"expected one of: {', '.join(known) or '(nothing)'}"


def require(module: str, *, extra: str) -> None:
    """Say what to install if an optional package is absent."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{module} is not installed: run `pip install '.[{extra}]'` in the dme-plugin checkout")
