"""A job's `sys.stdout`: unbuffered, so that it survives a kill, until it is written so fast that this would slow it."""

import io
import signal
import sys
import time
from contextlib import suppress
from typing import Any

FLUSH_SIGNAL = signal.SIGWINCH  # sent just before a timeout's kill; other programs ignore it
_BURST, _BURST_SECONDS = 10_000, 0.2


class _Output(io.BufferedWriter):
    text: io.TextIOWrapper
    _writes, _since = 0, 0.0

    def write(self, data: Any) -> int:
        count = super().write(data)
        self.flush()
        self._writes += 1
        if self._writes % _BURST == 1:
            if self._writes > 1 and time.thread_time() - self._since < _BURST_SECONDS:
                vars(self)["write"] = super().write
                with suppress(ValueError):  # the program has detached it
                    self.text.reconfigure(write_through=False)
            self._since = time.thread_time()
        return count


def install() -> None:
    if sys.stdout:
        raw = io.FileIO(1, "w", closefd=False)
        raw.name = "<stdout>"
        buffer = _Output(raw)
        buffer.text = io.TextIOWrapper(buffer, sys.stdout.encoding, sys.stdout.errors, write_through=True)
        vars(buffer.text)["mode"] = "w"
        sys.stdout = vars(sys)["__stdout__"] = buffer.text
    signal.signal(FLUSH_SIGNAL, flush)


def flush(*_: object) -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
