"""Compilers and interpreters on the PATH, wherever they are installed: their code, and none of their settings."""

import os
import sys
from collections.abc import Iterator
from glob import escape, glob

_PREFIX = "bin lib lib64 libexec include"
# What marks the folder above a PATH entry as a toolchain's, and the parts of it that are granted.
_KINDS = {
    "bin/rustup": "bin",
    "lib/rustlib": _PREFIX,
    "libexec/*env-exec": "bin libexec shims version *env.d plugins/*/bin plugins/*/libexec plugins/*/etc/*env.d "
    "versions/*/bin versions/*/lib versions/*/include versions/*/pyvenv.cfg",  # pyenv, rbenv and the like
    "include/node": _PREFIX,
    "conda-meta": f"{_PREFIX} condabin share go ssl/openssl.cnf ssl/cacert.pem *-conda*-linux-gnu",
    "pkg/tool": "bin pkg src lib go.env VERSION",
    "lib/jrt-fs.jar": "bin lib conf include jmods release",
    "share/julia": f"{_PREFIX} share/julia",
    "Cellar": f"{_PREFIX} Cellar opt",
}
_VARIABLES = ("RUSTUP_TOOLCHAIN", "PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "RBENV_VERSION", "GOROOT", "JAVA_HOME")


def variables() -> dict[str, str]:
    """What they would look for in the home folder, or in the environment."""
    found = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    return found | ({"RUSTUP_HOME": _rustup_home()} if os.path.isdir(_rustup_home()) else {})


def paths() -> list[str]:
    entries = filter(os.path.isabs, [os.path.dirname(sys.executable), *os.get_exec_path()])
    shared = {"/", "/usr", "/usr/local", *(os.path.realpath(os.path.expanduser(home)) for home in ("~", "~/.local"))}
    prefixes = {os.path.dirname(os.path.realpath(entry)) for entry in entries} - shared
    found = [*_find(_rustup_home(), "toolchains settings.toml")]
    for prefix in prefixes:
        found += [path for mark, parts in _KINDS.items() if any(_find(prefix, mark)) for path in _find(prefix, parts)]
    return found


def needed_by(program: str) -> list[str]:
    """What a program that is none of these probably needs."""
    folder = os.path.dirname(real := os.path.realpath(program))
    beside = _find(os.path.dirname(folder), _PREFIX) if os.path.basename(folder) == "bin" else [real]
    return list(beside)


def _rustup_home() -> str:
    return os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")


def _find(folder: str, patterns: str) -> Iterator[str]:
    for pattern in patterns.split():
        yield from glob(os.path.join(escape(folder), pattern))
