"""The seccomp filter, for all that Landlock does not cover. A call that is not listed does not exist."""

import ctypes
import errno
import os
import resource
import socket
import termios
from collections.abc import Iterator
from typing import Any

import pyseccomp
from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NOTIFY, Arg

from .wire import Plan

_HARMLESS = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range creat dup dup2 dup3
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
    getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat
    mknod mknodat umask ftruncate fsync fdatasync flock fadvise64 readahead sendfile copy_file_range splice tee
    pipe pipe2 poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
    sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt
    accept accept4
    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock membarrier mbind get_mempolicy
    set_mempolicy pkey_alloc pkey_free pkey_mprotect futex futex_waitv set_robust_list set_tid_address rseq arch_prctl
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack pause alarm
    getitimer setitimer timer_settime timer_gettime timer_getoverrun timer_delete restart_syscall
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    fork vfork execve execveat exit exit_group wait4 waitid pidfd_open prctl landlock_restrict_self
    getpid getppid gettid getpgrp getpgid getsid getuid geteuid getgid getegid getresuid getresgid getgroups capget
    setuid setgid setreuid setregid setresuid setresgid getrlimit getrusage getpriority getcpu getrandom
    uname sysinfo sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr
    sched_get_priority_max sched_get_priority_min
"""
_REFUSED = "chown fchown lchown fchownat ptrace process_vm_readv process_vm_writev unshare setns mount chroot"
_UNSUPPORTED = """
    getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
    removexattr lremovexattr fremovexattr fallocate
"""
BROKERED = """
    kill tkill tgkill sched_setaffinity setsid setpgid timer_create chmod fchmod fchmodat utimensat openat2
    socket bind listen connect
"""

# Neither list holds a request that names a process to signal, or that changes a file's attributes.
_FCNTLS = (*range(8), 36, 37, 38, 1030, 1032, 1033, 1034)
_IOCTLS = ("TCGETS", "TIOCGWINSZ", "TIOCGPGRP", "FIONREAD", "FIONBIO", "FIOCLEX", "FIONCLEX")
_NAMESPACES_OR_PARENT = 0x7E028000  # clone's CLONE_NEW* and CLONE_PARENT flags
_STREAMS = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)  # a datagram socket could send to any path

Rule = tuple[int, str, tuple[Any, ...]]


def number(name: str) -> int:
    return int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name))


def install(plan: Plan, abi: int) -> int:
    """Give up root's powers and filter this process. Returns the descriptor on which brokered calls arrive."""
    header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(header, no_capabilities):
        raise OSError("cannot drop capabilities")
    calls = pyseccomp.SyscallFilter(ERRNO(errno.ENOSYS))
    for action, names, conditions in _rules(plan, abi):
        for name in names.split():
            if (call := number(name)) >= 0:  # each architecture lacks some
                calls.add_rule(action, call, *conditions)
    calls.load()
    return int(pyseccomp._libseccomp.seccomp_notify_fd(calls._filter))


def _rules(plan: Plan, abi: int) -> Iterator[Rule]:
    yield ALLOW, _HARMLESS, ()
    yield ERRNO(errno.EPERM), _REFUSED, ()
    yield ERRNO(errno.EOPNOTSUPP), _UNSUPPORTED, ()
    yield NOTIFY, BROKERED, ()
    yield ALLOW, "clone", (Arg(0, MASKED_EQ, _NAMESPACES_OR_PARENT, 0),)
    for kind in range(16):  # of the caller alone; the kernel kills at the limit on processor time
        action = NOTIFY if kind == resource.RLIMIT_CPU else ALLOW
        yield action, "prlimit64", (Arg(0, EQ, 0), Arg(1, EQ, kind))
        yield action, "setrlimit", (Arg(0, EQ, kind),)
    yield ALLOW, "setpriority", (Arg(0, EQ, os.PRIO_PROCESS), Arg(1, EQ, 0))
    yield from ((ALLOW, "fcntl", (Arg(1, EQ, command),)) for command in _FCNTLS)
    yield from ((ALLOW, "socketpair", (Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, 15, kind))) for kind in _STREAMS)
    yield from _opening(abi)
    if plan.gpu:
        yield ALLOW, "ioctl memfd_create", ()
    else:
        yield from ((ALLOW, "ioctl", (Arg(1, EQ, getattr(termios, name)),)) for name in _IOCTLS)


def _opening(abi: int) -> Iterator[Rule]:
    if abi >= 3:
        yield ALLOW, "open openat truncate", ()
        return
    # Older Landlock lets a process empty a file that it may not write.
    for name, flags in (("open", 1), ("openat", 2)):
        yield ALLOW, name, (Arg(flags, MASKED_EQ, os.O_TRUNC, 0),)
        for mode in (os.O_WRONLY, os.O_RDWR):
            yield ALLOW, name, (Arg(flags, MASKED_EQ, os.O_ACCMODE, mode),)
