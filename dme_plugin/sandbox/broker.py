"""Answers the system calls that are harmless only for some targets: signals, sockets, /proc, file modes and times."""

import ctypes
import errno
import fcntl
import os
import re
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from . import syscalls
from .paths import within
from .sockets import Sockets
from .tree import Tree
from .wire import Plan

_REQUEST = struct.Struct("QIIiIQ6Q")  # struct seccomp_notif
_RESPONSE = struct.Struct("QqiI")  # struct seccomp_notif_resp
_ADDITION = struct.Struct("QIIII")  # struct seccomp_notif_addfd
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_PROCESS_FILE = re.compile(r"/proc/(\d{1,9})/(?:stat|statm|status|cmdline|smaps|smaps_rollup|io)")
_GO_AHEAD, _DONE = None, 0  # the kernel makes the call, or else it has been made for the caller, with this result
_AT_CWD, _AT_NOFOLLOW = -100, 0x100


class Broker:
    def __init__(self, listener: int, plan: Plan, tree: Tree, sockets: Sockets) -> None:
        self.listener = listener
        self.writable: Sequence[str] = ()
        self.wanted_network = False
        self.signals: set[int] = set()  # those that the job may have sent to itself
        self._plan = plan
        self._tree = tree
        self._sockets = sockets
        self._ticket = 0  # of the call in hand
        self._names = {syscalls.number(name): name for name in (*syscalls.BROKERED.split(), "prlimit64", "setrlimit")}
        self._libc = ctypes.CDLL(None, use_errno=True)

    def begin(self, writable: Sequence[str]) -> None:
        """Forget the last job."""
        self.writable, self.wanted_network = writable, False
        self._sockets.clear()
        self.signals.clear()

    def answer(self) -> None:
        request = bytearray(_REQUEST.size)
        with suppress(FileNotFoundError, InterruptedError):  # the caller has gone
            fcntl.ioctl(self.listener, _RECEIVE, request)
            self._ticket, caller, _, call, _, _, *arguments = _REQUEST.unpack(request)
            try:
                result = self._decide(self._names[call], caller, arguments)
                response = _RESPONSE.pack(self._ticket, result or 0, 0, result is _GO_AHEAD)
            except (OSError, OverflowError, ValueError) as error:
                response = _RESPONSE.pack(self._ticket, 0, -(getattr(error, "errno", None) or errno.EINVAL), 0)
            fcntl.ioctl(self.listener, _SEND, response)

    def _decide(self, name: str, caller: int, arguments: list[int]) -> int | None:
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
                return self._socket(first, arguments[1])
            case "bind" | "connect":
                return self._join(name, caller, first, *arguments[1:3])
            case "listen":  # ours listen already, with room for all who would otherwise have to wait
                return _DONE if _descriptor(caller, first) in self._sockets.listeners else _GO_AHEAD
            case "openat2":
                return self._open_process_file(caller, arguments[1])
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

    def _socket(self, family: int, flags: int) -> int | None:
        """Each refusal has an error of its own, so that any program's message shows what was denied."""
        kind = flags & 15
        if family in (socket.AF_INET, socket.AF_INET6):
            if not self._plan.network:
                self.wanted_network = True
                raise OSError(errno.ENETUNREACH, "no network")
        elif (family, kind) == (socket.AF_UNIX, socket.SOCK_STREAM):
            return self._give(self._sockets.stand_in().detach(), flags)
        elif not (self._plan.gpu and (family, kind) == (socket.AF_UNIX, socket.SOCK_SEQPACKET)):  # a driver's own
            raise OSError(errno.EAFNOSUPPORT, "no local sockets")
        return _GO_AHEAD

    def _join(self, name: str, caller: int, fd: int, pointer: int, size: int) -> int | None:
        """Bind or connect. Swapping the descriptor meanwhile gains nothing, as a stand-in cannot be connected."""
        if _descriptor(caller, fd) not in self._sockets.stand_ins:
            if self._plan.network or (self._plan.gpu and name == "bind"):
                return _GO_AHEAD
            raise OSError(errno.EINVAL, "bound or connected already")
        address = _peek(caller, pointer, min(size & 0xFFFFFFFF, 110))[2:]
        with open(f"/proc/{caller}/fdinfo/{fd}") as info:
            flags = int(info.read().partition("flags:")[2].split()[0], 8)
        if name == "connect":
            made = self._sockets.connect(address, f"/proc/{caller}/cwd")
        elif address.startswith(b"\0"):
            made = self._sockets.listen(address, None)
        else:
            folder, file = os.path.split(address.partition(b"\0")[0])
            with _held(os.path.join(f"/proc/{caller}/cwd", os.fsdecode(folder)), 0, self.writable) as held:
                made = self._sockets.listen(file, held)
        self._give(made.detach(), flags, fd)
        return _DONE

    def _open_process_file(self, caller: int, address: int) -> int:
        """Facts about the job's own processes. /proc itself reads as the list of them."""
        path = os.fsdecode(_peek(caller, address, 4096).partition(b"\0")[0])
        if path == "/proc":
            listing = os.memfd_create("processes")
            os.pwrite(listing, " ".join(map(str, self._tree.members())).encode(), 0)
            return self._give(listing, os.O_CLOEXEC)
        if not (match := _PROCESS_FILE.fullmatch(path)):
            raise OSError(errno.EACCES if path.startswith("/proc/") else errno.ENOSYS, path)
        with open(path, "rb") as file:  # first, so that the id cannot pass to another process after the check
            if not self._tree.holds(int(match[1])):
                raise PermissionError(errno.EACCES, path)
            return self._give(os.dup(file.fileno()), os.O_CLOEXEC)

    def _give(self, fd: int, flags: int, in_place_of: int | None = None) -> int:
        """Move a descriptor to the caller, and return its number there."""
        try:
            os.set_blocking(fd, not flags & os.O_NONBLOCK)
            request = _ADDITION.pack(self._ticket, in_place_of is not None, fd, in_place_of or 0, flags & os.O_CLOEXEC)
            return int(fcntl.ioctl(self.listener, _ADD_FD, bytearray(request)))
        finally:
            os.close(fd)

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

    def _writable_file(self, caller: int, folder: int, address: int, flags: int) -> AbstractContextManager[str]:
        """The file that a call names."""
        path = f"/proc/{caller}/cwd" if folder == _AT_CWD else f"/proc/{caller}/fd/{folder}"
        if address:
            name = os.fsdecode(_peek(caller, address, 4096).partition(b"\0")[0])
            path = os.path.join(path, name.replace("/proc/self/", f"/proc/{caller}/", 1))
        return _held(path, flags, [*self.writable, self._sockets.folder])


@contextmanager
def _held(path: str, flags: int, folders: Sequence[str]) -> Iterator[str]:
    """A file within `folders`, held open so that the caller cannot swap it after the check."""
    fd = os.open(path, os.O_PATH | flags)
    try:
        held = f"/proc/self/fd/{fd}"
        if not within(real := os.readlink(held), folders):
            raise PermissionError(errno.EACCES, real)
        yield held
    finally:
        os.close(fd)


def _descriptor(process: int, fd: int) -> str:
    return os.readlink(f"/proc/{process}/fd/{fd}")


def _peek(process: int, address: int, size: int) -> bytes:
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
