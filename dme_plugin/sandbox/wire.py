"""Messages between the main process, a supervisor and its warm server. Candidates hold none of these sockets."""

import marshal
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

HEADER = struct.Struct("Q")
FAILED = "failed"  # in place of a status: the worker itself is at fault, and has ended


class Limits(NamedTuple):
    memory: int
    processes: int
    file_size: int
    output: int
    result_size: int


class Layout(NamedTuple):
    """A tree of which each job gets a private copy."""

    folder: str
    files: dict[str, tuple[int, int, int, int]]  # the mode, size, time and checksum of each
    links: dict[str, str]
    folders: list[str]
    covered: str  # a regular expression for the names that may change


class Plan(NamedTuple):
    """How to set up a worker."""

    limits: Limits
    confined: bool
    read: list[str]
    write: list[str]
    folders: list[str]
    modules: list[str]
    toolchains: list[str]
    hidden: list[str]
    links: dict[str, str]
    network: bool
    gpu: bool
    variables: list[str]  # the names in its environment
    preload: list[str]
    setup: tuple[Any, ...]  # a function's name and its arguments, or nothing
    setup_timeout: float
    cores: int  # a job's share
    linux: bool  # whether Linux's own ways to follow processes may be used
    max_abi: int
    layout: tuple[Any, ...] = ()  # a `Layout`, or nothing


class Job(NamedTuple):
    target: str
    arguments: bytes  # marshalled, so that the supervisor passes them on unread
    returns: bool  # whether the job must return a value; otherwise exit status 0 is success
    timeout: float
    stdin: bytes
    files: dict[str, bytes]
    collect: list[str]
    changes: dict[str, bytes | None]  # to the copy of the tree
    collect_changes: bool


class Report(NamedTuple):
    status: str
    reason: str
    data: bytes = b""
    stdout: bytes = b""
    stderr: bytes = b""
    exit_code: int | None = None
    files: dict[str, bytes] | None = None
    seconds: float = 0.0
    wanted_network: bool = False
    fault: str = ""  # what the machine did to the job, which then has no result
    doubtful: bool = False  # the machine may have had a part: the job runs once more, and that result stands
    changes: dict[str, bytes | None] | None = None


def frame(message: Any) -> bytes:
    body = marshal.dumps(message)
    return HEADER.pack(len(body)) + body


def send(channel: socket.socket, message: Any, fds: Sequence[int] = ()) -> None:
    data = memoryview(frame(message))
    if fds:
        data = data[socket.send_fds(channel, [data], fds) :]
    if data:
        channel.sendall(data)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """The next message and the descriptors that came with it. Raises EOFError if the peer has gone."""
    header, fds, _, _ = socket.recv_fds(channel, HEADER.size, 8)
    (size,) = HEADER.unpack(header + _exactly(channel, HEADER.size - len(header)))
    return marshal.loads(_exactly(channel, size)), fds


def hang_up(channel: socket.socket) -> None:
    """Unlike closing, this reaches the peer even if a forked process holds the socket too."""
    with suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)


def _exactly(channel: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data
