"""The life of a job's process, from the fork to its exit."""

import errno
import marshal
import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

from . import copies, output, wire
from .feedback import short_traceback
from .plain import NotPlain, to_plain
from .tree import die_with_parent

# The first byte that a job writes to its result pipe.
VALUE, ERROR, MEMORY, INVALID, TOO_LARGE = b"v", b"e", b"m", b"i", b"f"
_BY_ERRNO = {errno.ENOMEM: MEMORY, errno.EFBIG: TOO_LARGE}


def invoke(target: str, *arguments: Any) -> Any:
    module, _, name = target.partition(":")
    return getattr(sys.modules.get(module) or import_module(module), name)(*arguments)


def set_scratch_folder(folder: str) -> None:
    if os.environ.get("HOME") == os.environ.get("TMPDIR"):  # otherwise HOME was granted
        os.environ["HOME"] = folder
    os.environ["TMPDIR"] = tempfile.tempdir = folder


def main(channel: socket.socket, plan: wire.Plan, folder: str, restrict: Callable[[int], None] | None) -> NoReturn:
    """Get ready, wait for a job and do it."""
    code = 1
    try:
        os.setsid()
        if plan.linux:
            die_with_parent()
        _reseed()
        wire.send(channel, ("spare", os.getpid()))
        (target, arguments, returns), (*streams, result, ruleset) = wire.receive(channel)
        wire.send(channel, ("started", time.monotonic()))
        channel.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.set_inheritable(result, False)
        os.chdir(folder)
        if plan.layout:
            copies.enter(wire.Layout(*plan.layout))
        (restrict or os.close)(ruleset)
        code = _perform(target, marshal.loads(arguments), returns, result)
    finally:
        os._exit(code)


def set_limits(plan: wire.Plan, mapped: int) -> None:
    """Limits that jobs inherit. The one on data refuses a huge request at once; the supervisor enforces the rest."""
    wanted = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 4096, resource.RLIMIT_FSIZE: plan.limits.file_size}
    if mapped and not plan.gpu:  # drivers reserve far more than they use, and so do thread stacks and BLAS
        wanted[resource.RLIMIT_DATA] = mapped + 2 * plan.limits.memory + (plan.cores + 4) * 2**27
    for kind, limit in wanted.items():
        _, hard = resource.getrlimit(kind)
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (limit, limit))


def _reseed() -> None:
    """`random` does this itself after a fork."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed := int.from_bytes(os.urandom(4)))
        os.register_at_fork(after_in_child=lambda: _reseed_if_unused(seed))
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _reseed_if_unused(seed: int) -> None:
    """Had NumPy's generator not been preloaded, each of a job's workers would import it, and so have its own stream."""
    state = sys.modules["numpy.random"].get_state(legacy=False)["state"]
    if state.get("key", [None])[0] == seed:  # the first draw overwrites it
        _reseed()


def _perform(target: str, arguments: tuple[Any, ...], returns: bool, result: int) -> int:
    pid, code, message = os.getpid(), 0, b""
    try:
        value = invoke(target, *arguments)
        message = VALUE + to_plain(value) if returns else b""
    except SystemExit as exit:
        code = exit.code & 255 if isinstance(exit.code, int) else int(exit.code is not None)
        if isinstance(exit.code, str):
            print(exit.code, file=sys.stderr)
    except BaseException as error:
        code, message = 1, _describe(error)
    output.flush()
    unsent = memoryview(message)
    while unsent and os.getpid() == pid:  # a process that the job forked may come this way too
        unsent = unsent[os.write(result, unsent) :]
    return code


def _describe(error: BaseException) -> bytes:
    if isinstance(error, NotPlain):
        return INVALID + str(error).encode(errors="replace")
    kind = _BY_ERRNO.get(error.errno or 0, ERROR) if isinstance(error, OSError) else ERROR
    return (MEMORY if isinstance(error, MemoryError) else kind) + short_traceback(error).encode(errors="replace")
