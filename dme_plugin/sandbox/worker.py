"""The main process's end of a worker: one supervisor with its warm server."""

import asyncio
import marshal
import os
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from . import wire
from .feedback import hint
from .machine import explained

_BOOT = """\
import site, sys
fd, root, parent, user_site, *sys.path[:] = sys.argv[1:]
if user_site: site.addsitedir(user_site)
from dme_plugin.sandbox.supervisor import main
main(int(fd), root, int(parent))
"""


def refusal(reason: str) -> InputError:
    return InputError(
        f"candidates cannot be isolated on this system: {reason}. The sandbox needs Linux 5.13 or later with Landlock, "
        "and libseccomp. `--sandbox none` keeps the limits and the clean environment, but lets candidates reach your "
        "files and the network"
    )


class Worker:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def _launch(self) -> None:
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="dme-"))
        self._socket, theirs = socket.socketpair()
        user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else ""
        arguments = [str(theirs.fileno()), self._root, str(os.getpid()), user_site, *map(os.path.abspath, sys.path)]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-B", "-P", "-c", _BOOT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd=self._root,
                env={"HOME": self._root, **self._environment, "TMPDIR": self._root},
                start_new_session=True,  # Ctrl-C is the main process's to handle
            )

    async def start(self, plan: wire.Plan) -> None:
        try:
            self._launch()
        except OSError as error:
            raise InputError(f"the sandbox cannot start: {explained(str(error))}") from error
        try:
            # Before any await, so that the server loads even while the event loop is held up by an import.
            self._socket.sendall(wire.frame(tuple(plan._replace(limits=tuple(plan.limits)))))  # type: ignore[arg-type]
            self._reader, self._writer = await asyncio.open_unix_connection(sock=self._socket, limit=1 << 22)
            kind, message = await self.receive()
        except (EOFError, ConnectionError):
            kind, message = wire.FAILED, "its process ended while loading"
        if kind == "unconfined":
            raise refusal(message)
        if kind == wire.FAILED:
            raise InputError(f"cannot load code into the sandbox:\n{explained(message)}\n{hint(message, plan)}".strip())

    def send(self, message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(wire.frame(message))

    async def receive(self) -> Any:
        (size,) = wire.HEADER.unpack(await self._reader.readexactly(wire.HEADER.size))
        return marshal.loads(await self._reader.readexactly(size))

    async def aclose(self) -> None:
        if not hasattr(self, "_process"):
            return
        wire.hang_up(self._socket)
        if hasattr(self, "_writer"):
            self._writer.transport.abort()
        else:
            self._socket.close()
        give_up = time.monotonic() + 0.7  # it goes on alone if there is much to remove
        while self._process.poll() is None and time.monotonic() < give_up:
            await asyncio.sleep(0.002)
