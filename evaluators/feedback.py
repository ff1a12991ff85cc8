"""What a model is told: how its program ran, what was reported of it, and what it has to work with."""

import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from dme_plugin import EvaluatorContext
from dme_plugin.sandbox import Result, Sandbox, SandboxSettings, clip, cores

PASSING = ("timeout", "crash", "memory")  # failures that may not recur
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SECRETS = re.compile(r"\bsk-[\w-]{16,}|[A-Za-z0-9]{32,}|(?i:(?:password|token|secret|api_key)[=:]\s*\S+)")
_SCRATCH = re.compile(r"(?<![^\s\"'(])/[^\s\"']*/dme-\w+/job/(?:tree/)?")  # its name differs from run to run
_MENTION = re.compile(r"(?m)^(?!.*(?:Error|denied|named)|'\w+'$).*$")
_TAIL_LINES, _TAIL_CHARACTERS = 10, 600
_LIBRARIES = "numpy scipy numba jax torch sklearn sympy mpmath networkx cvxpy ortools pulp highspy pandas joblib"


def without_secrets(text: str) -> str:
    return _SECRETS.sub("[redacted]", _COLOURS.sub("", text))


def redacted(value: Any, redact: Callable[[str], str]) -> Any:
    """Plain data with every text in it redacted."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, bytes):
        return redact(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {redacted(key, redact): redacted(item, redact) for key, item in value.items()}
    return type(value)(redacted(item, redact) for item in value) if isinstance(value, list | tuple) else value


def describe(metrics: Mapping[str, Any], artifacts: Mapping[str, str]) -> str:
    """A paragraph of metrics, then one for each artifact. Templates split it at the first blank line."""
    shown = {name: f"{value:.10g}" if isinstance(value, float) else str(value) for name, value in metrics.items()}
    lines = "\n".join(f"- {name}: {clip(' '.join(value.split()), 500)}" for name, value in shown.items())
    return "\n\n".join([lines, *(f"{name}:\n{text}" for name, text in artifacts.items())])


def lines(*parts: str) -> str:
    return _SCRATCH.sub("", "\n".join(filter(None, parts)))


def duration(seconds: float) -> str:
    """Coarse, so that a seeded run sends the same prompts again."""
    if seconds < 1:
        return "under a second"
    return "a few seconds" if seconds < 10 else f"about {float(f'{seconds:.1g}'):.0f} seconds"


def run_time(result: Result) -> str:
    return "" if result.status == "timeout" else f"It ran for {duration(result.seconds)}."


def output_tail(result: Result, sandbox: Sandbox) -> str:
    """The sandbox's own account of an exit or a crash already ends with stderr."""
    streams = {"output": result.stdout, "stderr": "" if result.status in ("exit", "crash") else result.stderr}
    tails = {name: _tail(sandbox.redact(text[-20 * _TAIL_CHARACTERS :])) for name, text in streams.items()}
    return lines(*(f"The end of its {name}:\n{tail}" for name, tail in tails.items() if tail))


def denial(message: str, sandbox: Sandbox) -> str:
    """The grant that a failure calls for. A variable's name counts only as an error, not where it is just printed."""
    return sandbox.denial(_MENTION.sub(lambda line: line[0].replace("'", ""), message))


def without_output(feedback: str) -> str:
    return feedback.partition("\nThe end of its ")[0]


def account(result: Result, sandbox: Sandbox) -> str:
    """Why it failed and where, if it did; how long it ran; and what it printed last."""
    return lines(result.feedback, run_time(result), output_tail(result, sandbox))


def _tail(text: str) -> str:
    last = [line for line in _COLOURS.sub("", text).splitlines() if line.strip()][-_TAIL_LINES:]
    return "\n".join(last)[-_TAIL_CHARACTERS:]


def resources(context: EvaluatorContext, settings: SandboxSettings, python: bool) -> str:
    share = max(1, cores() // context.workers)
    installed = [name for name in _LIBRARIES.split() if python and find_spec(name)]
    libraries = f" These libraries are installed: {', '.join(installed)}." if installed else ""
    return f"A run has {share} CPU core{'s' * (share > 1)} and {settings.timeout:g} seconds.{libraries}"
