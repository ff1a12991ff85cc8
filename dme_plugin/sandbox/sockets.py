"""Unix sockets that join a job's processes to each other, and to nothing else.

A job never holds a socket that could be connected: it gets a stand-in, which the supervisor replaces with one that
listens or is connected. Those that listen lie in a folder that the job cannot write; its own path gets a link.
"""

import errno
import os
import socket

from . import scratch

_MAX_SOCKETS = 10_000


class Sockets:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.stand_ins: set[str] = set()  # as /proc names them
        self.listeners: set[str] = set()
        self._abstract: dict[bytes, str] = {}

    def clear(self) -> None:
        if self.listeners:
            scratch.remove(self.folder)
        for known in (self.stand_ins, self.listeners, self._abstract):
            known.clear()

    def stand_in(self) -> socket.socket:
        if len(self.stand_ins) + len(self.listeners) > _MAX_SOCKETS:
            raise OSError(errno.ENOBUFS, "too many sockets")
        made, peer = socket.socketpair()
        peer.close()
        self.stand_ins.add(_name_of(made))
        return made

    def listen(self, name: bytes, folder: str | None) -> socket.socket:
        """`name` lies in `folder`, or else is abstract."""
        if not self.listeners:
            os.makedirs(self.folder, 0o700, exist_ok=True)
        path = os.path.join(self.folder, str(len(self.listeners)))
        with socket.socket(socket.AF_UNIX) as made:
            made.bind(path)
            made.listen(socket.SOMAXCONN)
            self.listeners.add(_name_of(made))
            if folder is None:
                taken = self._abstract.setdefault(name, path) != path
            elif not (taken := os.path.lexists(link := os.path.join(folder, os.fsdecode(name)))):
                os.symlink(path, link)
            if taken:
                raise OSError(errno.EADDRINUSE, "taken")
            return made.dup()

    def connect(self, address: bytes, cwd: str) -> socket.socket:
        if address.startswith(b"\0"):
            if not (path := self._abstract.get(address)):
                raise OSError(errno.ECONNREFUSED, "no such socket in this job")
        else:
            path = _real(os.path.join(cwd, os.fsdecode(address.partition(b"\0")[0])))
        if os.path.dirname(path) != self.folder:
            raise OSError(errno.EAFNOSUPPORT, "not a socket of this job")
        with socket.socket(socket.AF_UNIX) as made:
            made.setblocking(False)  # the supervisor never waits for a job
            made.connect(path)
            return made.dup()


def _real(path: str) -> str:
    fd = os.open(path, os.O_PATH)
    try:
        return os.readlink(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def _name_of(made: socket.socket) -> str:
    return f"socket:[{os.fstat(made.fileno()).st_ino}]"
