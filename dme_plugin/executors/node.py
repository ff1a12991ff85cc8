"""What runs in a Ray worker. It keeps the evaluators of its last few runs warm."""

import asyncio
import math
import os
import signal
import socket
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from ..blocking import Background
from ..errors import DMEError, InputError
from ..sandbox.settings import THREAD_VARIABLES, SandboxSettings
from ..seams.evaluator import Outcome
from ..seams.settings import Settings
from .local import LocalExecutor
from .shipping import Digests, Installation

_KEPT_WARM = 4
_DYING_SECONDS = 2.0

_warm: dict[tuple[str, str | None], tuple[LocalExecutor, Installation]] = {}  # the most recently used is last


@dataclass(frozen=True)
class Setup:
    """What a task carries. The references are into Ray's object store."""

    key: str  # of the run
    manifest: Any
    contents: Any
    cpus: float


@dataclass(frozen=True)
class Answer:
    """A user's error is returned, so that it arrives without Ray's wrapping."""

    result: Outcome | DMEError | None
    files: Digests = field(default_factory=dict)  # those of the evaluator's that are not as the manifest has them
    host: str = field(default_factory=socket.gethostname)


def evaluate(setup: Setup, text: str | None, start: bytes | None = None) -> Answer:
    """With no text, only check the set-up."""
    # Ray cancels by a KeyboardInterrupt, which is dropped on a node that inherited an ignored SIGINT, as after `&`.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return _background().run(_evaluate(setup, text, start))


@cache
def _background() -> Background:
    return Background()


async def _evaluate(setup: Setup, text: str | None, start: bytes | None) -> Answer:
    try:
        executor, installation = await _warmed(setup)
        outcome = None if text is None else await executor.evaluate_from(text, start)
        evaluator = executor.evaluator
        copied = evaluator.tree.paths if evaluator.tree else ()
        answer = Answer(outcome, installation.differences(evaluator.files(), copied))
    except DMEError as error:
        # A plugin's own class of error may not survive pickling.
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == DMEError.__module__)
        answer = Answer(kind("\n".join([f"on node {socket.gethostname()}: {error}", *getattr(error, "__notes__", ())])))
    if isinstance(answer.result, DMEError) or (answer.result and answer.result.status == "crash"):
        # A scheduler that takes a node back may kill the candidate first. This worker's turn then comes before it
        # reports, and Ray runs the task again.
        await asyncio.sleep(_DYING_SECONDS)
    return answer


async def _warmed(setup: Setup) -> tuple[LocalExecutor, Installation]:
    key = setup.key, os.environ.get("CUDA_VISIBLE_DEVICES")  # a warm sandbox keeps the devices that it began with
    _warm[key] = _warm.pop(key) if key in _warm else await _start(setup)
    if len(_warm) > _KEPT_WARM:
        oldest, _ = _warm.pop(next(iter(_warm)))
        await oldest.aclose()
    return _warm[key]


async def _start(setup: Setup) -> tuple[LocalExecutor, Installation]:
    import ray

    runtime, manifest = ray.get_runtime_context(), ray.get(setup.manifest)
    copy = Path(runtime.get_temp_dir(), runtime.get_session_name(), f"dme-{manifest.files_key}")
    try:
        installation = manifest.unpack(copy, lambda: ray.get(setup.contents))
    except OSError as error:
        raise InputError(f"{copy}: cannot write the problem's files there: {error.strerror}") from error
    cores = max(1, math.floor(setup.cpus))
    settings, context = _with_threads(installation.settings, cores), replace(installation.context, workers=cores)
    executor = LocalExecutor(Settings(), manifest.plugin(settings, context))
    try:
        await executor.start()
    except BaseException:
        await executor.aclose()
        raise
    return executor, installation


def _with_threads(settings: Any, threads: int) -> Any:
    """The sandbox would give BLAS a share of the whole node, not the CPUs that were requested."""
    if not isinstance(settings, SandboxSettings):
        return settings
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    allow = msgspec.structs.replace(settings.allow, env=(*settings.allow.env, *THREAD_VARIABLES))
    return msgspec.structs.replace(settings, allow=allow)
