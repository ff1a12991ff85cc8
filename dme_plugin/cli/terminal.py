"""The process's side of a command: its output, signals, logging and exit status."""

import errno
import gc
import io
import os
import re
import select
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, NoReturn

from ..errors import DMEError, NoLogprobs

INTERRUPTED = 130
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Text from a model or a candidate cannot send commands to the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    with _unless_the_reader_left():
        print(harmless(text))


def warn(text: str) -> None:
    print(harmless(text), file=sys.stderr)


def say_json(value: object) -> None:
    import msgspec

    with _unless_the_reader_left():
        sys.stdout.flush()
        sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=_valid_text) + b"\n")


def _reader_left(error: OSError) -> bool:
    """Whether stdout's pipe or terminal has closed. The error alone could come from any other file."""
    poll = select.poll()
    poll.register(1, 0)  # errors and hang-ups are always reported
    return error.errno in (errno.EPIPE, errno.EIO, errno.ECONNRESET) and bool(poll.poll(0))


@contextmanager
def _unless_the_reader_left() -> Iterator[None]:
    """A result that nobody reads does not change the exit status."""
    try:
        yield
    except OSError as error:
        if not _reader_left(error):
            raise


class _Lossy(io.FileIO):
    """Progress that cannot be written is dropped, whoever writes it, so that it never stops a run."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            if (written := super().write(data)) is not None:
                return written
        return len(data)


def _valid_text(value: object) -> str:
    """A path need not be valid UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()


def leave(status: int) -> NoReturn:
    """Exit without waiting for threads, such as one that is still loading a model."""
    with _unless_the_reader_left():
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


@contextmanager
def command(*, as_json: bool = False) -> Iterator[None]:
    """Turns errors and signals into a message and an exit status."""
    import logging

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warn(f"Note: {record.getMessage()}")

    gc.set_threshold(100_000)  # by default, collections take a fifth of the time that imports do
    logger = logging.getLogger("dme_plugin")
    logger.handlers, logger.propagate = [Notices()], False
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    _prepare_streams()
    try:
        yield
        sys.stdout.flush()
    except DMEError as error:
        _fail(error, error.exit_status, as_json)
    except KeyboardInterrupt:
        leave(INTERRUPTED)
    except OSError as error:
        if _reader_left(error):  # as in `dme export DIR | head`
            leave(0)
        _fail(error, DMEError.exit_status, as_json)  # such as a full disk under stdout


def _hang_up(*_: object) -> None:
    """A closed terminal is an interrupt. It may send several, which must not cut the clean-up short."""
    signal.signal(signal.SIGHUP, lambda *_: None)
    raise KeyboardInterrupt


def _prepare_streams() -> None:
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # it was closed from the start
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model writes what the terminal's encoding lacks
    if sys.stderr is sys.__stderr__ and sys.stderr:
        lossy = io.BufferedWriter(_Lossy(sys.stderr.fileno(), "w", closefd=False))
        sys.stderr = io.TextIOWrapper(lossy, sys.stderr.encoding, "backslashreplace", line_buffering=True)


def _fail(error: Exception, status: int, as_json: bool) -> NoReturn:
    message = "\n".join([str(error), *getattr(error, "__notes__", ()), *_ways_out(error)])
    with suppress(OSError):  # the output itself may be what failed
        warn(f"Error: {message}")
        if as_json:
            say_json({"error": _valid_text(message)})
        leave(status)
    os._exit(status)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Whatever a plugin or a verifier prints goes to stderr, so that stdout holds only the result."""
    with redirect_stdout(sys.stderr):
        yield


def _ways_out(error: Exception) -> list[str]:
    if not isinstance(error, NoLogprobs) or sys.argv[1:2] not in (["run"], ["openevolve"]):
        return []
    from ..spec import DEFAULT_MODEL

    again = shlex.join(["dme", *sys.argv[1:]])
    bare = re.sub(r" --strategy[ =]\S+", "", again)
    return [f"  {bare} --strategy archive", f"  {again} --scorer {DEFAULT_MODEL}"]
