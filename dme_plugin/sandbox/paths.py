"""Which paths a worker may use."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from glob import glob
from typing import Literal, NamedTuple

from .wire import Plan

Access = Literal["list", "read", "write"]
Grant = tuple[str, Access]

# Never a whole prefix: projects live in /usr/src, and a virtual environment may be a checkout's own folder.
_PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/cacert.pem")
_SYSTEM = """
    /usr/share /usr/local/share /etc/alternatives /etc/ld.so.* /etc/localtime /etc/passwd /etc/group /etc/nsswitch.conf
    /etc/os-release /etc/mime.types /etc/fonts /etc/python3* /etc/java* /etc/ssl/openssl.cnf /dev/random /dev/urandom
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /sys/devices/system/cpu /sys/devices/system/node
    /sys/kernel/mm/transparent_hugepage /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_*_us /nix/store
"""
_NETWORK = """
    /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/ssl/certs
    /etc/ssl/cert.pem /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates
"""
_GPU = "/sys /proc/driver /proc/devices /proc/modules /proc/sys/vm /usr/local/cuda* /opt/rocm* /etc/OpenCL"
_GPU_DEVICES = "/dev/nvidia* /dev/dri /dev/kfd /dev/dxg"


class Grants(NamedTuple):
    """The server is confined by the exact rules. A job's own layer only narrows those, so the broad ones will do."""

    exact: list[Grant]
    broad: list[Grant]


def grants(plan: Plan, packages: Iterable[str]) -> Grants:
    """The plan's paths as rules that only add. `packages` are where the preloaded modules lie."""
    installed = _real([*_installation(), *plan.toolchains, *_expand(_SYSTEM, _NETWORK * plan.network, _GPU * plan.gpu)])
    projects = _real(plan.folders) | {path for path in _real(packages) if not within(path, installed)}
    hidden = _real(plan.hidden)
    hidden |= {path for folder in projects for path in _dotfiles(folder, hidden | installed)} - installed
    hidden -= _real([*plan.read, *plan.write]) - _real(plan.hidden)  # a dotfile that was granted by name
    readable = installed | projects | _real(plan.read)
    writable = _real([*plan.write, *_expand("/dev/null /dev/zero /dev/full", _GPU_DEVICES * plan.gpu)])
    above_hidden = {parent for path in hidden for parent in _parents(path)}
    wanted: list[tuple[set[str], Access]] = [(readable, "read"), (writable, "write")]
    exact = [rule for paths, access in wanted for path in paths for rule in _around(path, access, hidden, above_hidden)]
    tops = {path if within(path, ["/proc"]) else "/".join(path.split("/")[:2]) for path in readable}
    wanted[0] = tops, "read"  # every job pays for each rule
    return Grants(exact, [(path, access) for paths, access in wanted for path in paths])


def within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def _installation() -> Iterator[str]:
    for prefix in {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix, sys.base_exec_prefix}:
        yield from (os.path.join(prefix, part) for part in _PREFIX_PARTS)
    yield from (sys.executable, sysconfig.get_path("stdlib"), *site.getsitepackages())
    yield from (entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages"))
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    yield from (entry for entry in libraries if os.path.isabs(entry) and os.path.basename(entry) in ("lib", "lib64"))


def _expand(*patterns: str) -> list[str]:
    return [path for pattern in " ".join(patterns).split() for path in glob(pattern)]


def _real(paths: Iterable[str]) -> set[str]:
    return set(map(os.path.realpath, paths))


def _parents(path: str) -> Iterator[str]:
    while path != "/":
        path = os.path.dirname(path)
        yield path


def _dotfiles(folder: str, skipped: set[str]) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        yield from (os.path.join(parent, name) for name in folders + files if name.startswith("."))
        folders[:] = [name for name in folders if name[0] != "." and os.path.join(parent, name) not in skipped]


def _around(path: str, access: Access, hidden: set[str], above_hidden: set[str]) -> Iterator[Grant]:
    """Landlock cannot subtract, so a folder that holds something hidden is granted entry by entry."""
    if path in hidden or os.path.islink(path) or not os.path.exists(path):
        return
    if path not in above_hidden:
        yield path, access
    elif os.path.isdir(path) and os.access(path, os.R_OK):
        yield path, "list"
        for name in os.listdir(path):
            yield from _around(os.path.join(path, name), access, hidden, above_hidden)
