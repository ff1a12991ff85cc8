"""Answers the system calls that are harmless only for some targets: signals, sockets, and file modes and times."""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from . import syscalls
from .paths import within
from .tree import Tree
from .wire import Plan

_REQUEST = struct.Struct("QIIiIQ6Q")  # struct seccomp_notif
_RESPONSE = struct.Struct("QqiI")  # struct seccomp_notif_resp
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_GO_AHEAD, _DONE = 1, 0  # the kernel makes the call, or it has been made for the caller
_AT_CWD, _AT_NOFOLLOW = -100, 0x100


class Broker:
    def __init__(self, listener: int, plan: Plan, tree: Tree) -> None:
        self.listener = listener
        self.writable: Sequence[str] = ()
        self.wanted_network = False
        self.signals: set[int] = set()  # those that the job may have sent to itself
        self._plan = plan
        self._tree = tree
        self._names = {syscalls.number(name): name for name in (*syscalls.BROKERED.split(), "prlimit64", "setrlimit")}
        self._libc = ctypes.CDLL(None, use_errno=True)

    def begin(self, writable: Sequence[str]) -> None:
        """Forget the last job."""
        self.writable, self.wanted_network = writable, False
        self.signals.clear()

    def answer(self) -> None:
        request = bytearray(_REQUEST.size)
        with suppress(FileNotFoundError, InterruptedError):  # the caller has gone
            fcntl.ioctl(self.listener, _RECEIVE, request)
            ticket, caller, _, call, _, _, *arguments = _REQUEST.unpack(request)
            try:
                response = _RESPONSE.pack(ticket, 0, 0, self._decide(self._names[call], caller, arguments))
            except (OSError, OverflowError, ValueError) as error:
                response = _RESPONSE.pack(ticket, 0, -(getattr(error, "errno", None) or errno.EINVAL), 0)
            fcntl.ioctl(self.listener, _SEND, response)

    def _decide(self, name: str, caller: int, arguments: list[int]) -> int:
        first = ctypes.c_int(arguments[0]).value
        match name:
            case "setsid" | "setpgid":
                pass  # brokered so that no process changes its group while the groups are being killed
            case "kill" | "tkill" | "tgkill":
                self._check_target(caller, first)
                self.signals.add(arguments[2 if name == "tgkill" else 1] & 127)
            case "timer_create":
                self.signals.update(range(signal.NSIG))
            case "prlimit64" | "setrlimit":
                if name == "setrlimit" or arguments[2]:
                    self.signals.add(signal.SIGKILL)
            case "sched_setaffinity":
                self._check_target(caller, first)
            case "socket":
                self._check_socket(first, arguments[1] & 15)
            case "utimensat":
                return self._set_times(caller, first, *arguments[1:4])
            case "chmod":
                return self._set_mode(caller, _AT_CWD, *arguments[:2])
            case "fchmod":
                return self._set_mode(caller, first, 0, arguments[1])
            case "fchmodat":
                return self._set_mode(caller, first, *arguments[1:3])
        return _GO_AHEAD

    def _check_target(self, caller: int, target: int) -> None:
        if target in (0, caller):
            return
        if target == -1 or not self._tree.holds(target):
            os.kill(target, 0)  # says so if there is no such process
            raise PermissionError(errno.EPERM, "not a process of this job")

    def _check_socket(self, family: int, kind: int) -> None:
        """Each refusal has an error of its own, so that any program's message shows what was denied."""
        if family in (socket.AF_INET, socket.AF_INET6):
            if not self._plan.network:
                self.wanted_network = True
                raise OSError(errno.ENETUNREACH, "no network")
        elif not (self._plan.gpu and family == socket.AF_UNIX and kind == socket.SOCK_SEQPACKET):  # a driver's own
            raise OSError(errno.EAFNOSUPPORT, "no local sockets")

    def _set_mode(self, caller: int, folder: int, address: int, mode: int) -> int:
        with self._writable_file(caller, folder, address, 0) as path:
            os.chmod(path, mode & 0o777)
        return _DONE

    def _set_times(self, caller: int, folder: int, address: int, times: int, flags: int) -> int:
        stamps = _peek(caller, times, 32).ljust(32, b"\0") if times else None
        with self._writable_file(caller, folder, address, os.O_NOFOLLOW if flags & _AT_NOFOLLOW else 0) as path:
            if self._libc.utimensat(_AT_CWD, path.encode(), stamps, 0):
                raise OSError(ctypes.get_errno(), "utimensat")
        return _DONE

    @contextmanager
    def _writable_file(self, caller: int, folder: int, address: int, flags: int) -> Iterator[str]:
        """The file that a call names, held open so that the caller cannot swap it after the check."""
        path = f"/proc/{caller}/cwd" if folder == _AT_CWD else f"/proc/{caller}/fd/{folder}"
        if address:
            name = os.fsdecode(_peek(caller, address, 4096).partition(b"\0")[0])
            path = os.path.join(path, name.replace("/proc/self/", f"/proc/{caller}/", 1))
        fd = os.open(path, os.O_PATH | flags)
        try:
            held = f"/proc/self/fd/{fd}"
            if not within(real := os.readlink(held), self.writable):
                raise PermissionError(errno.EACCES, real)
            yield held
        finally:
            os.close(fd)


def _peek(process: int, address: int, size: int) -> bytes:
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
