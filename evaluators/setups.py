"""Tells a set-up that can never score from programs that are merely wrong."""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dme_plugin import InputError
from dme_plugin.sandbox import Allow

_ALIKE = 3
_SHELL = (".sh", ".bash", ".zsh", "")
_SCRIPTS = (*_SHELL, ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".jl", ".r", ".R", ".lua")
# The sandbox sets these itself, or they describe the terminal, the machine or the user and not the task.
_HARMLESS = re.compile(
    r"PATH|HOME|TMPDIR|TE?MP|LANG|LC_\w+|PYTHON\w+|LD_LIBRARY_PATH|\w+_THREADS|\w+_VISIBLE_DEVICES|(?:OLD)?PWD|USER"
    r"|LOGNAME|SHELL|SHLVL|HOSTNAME|TERM|COLUMNS|LINES|NO_COLOR|DISPLAY|XDG_\w+|VIRTUAL_ENV|CONDA_\w+|(?:JAVA|CUDA|CARGO|RUSTUP)_HOME"
)


class Symptoms:
    """Until something has a score, the same sign from several candidates is taken for the set-up's fault."""

    def __init__(self) -> None:
        self.scored = False
        self._candidates: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, advice: str, candidate: str | bytes) -> None:
        if not self.scored:
            self._candidates[advice].add(hash(candidate))
            if len(self._candidates[advice]) >= _ALIKE:
                raise InputError(advice)


def code_of(path: Path) -> str:
    """A script without its comments, and nothing for any other file."""
    with suppress(OSError), path.open("rb") as file:
        if path.suffix in _SCRIPTS and (path.suffix or file.peek(2).startswith(b"#!")):
            data = file.read(2**22)
            with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
                if path.suffix == ".py":
                    return re.sub(r'(?ms)^ *""".*?"""$', "", ast.unparse(ast.parse(data)))  # which are docstrings
            return re.sub(r"(?m)^[ \t]*(?:#|//).*", "", data.decode(errors="replace"))
    return ""


def check_variables(scripts: Iterable[Path], allow: Allow) -> None:
    for script in scripts:
        check_code(str(script), code_of(script), allow, shell=script.suffix in _SHELL)


def check_code(label: str, code: str, allow: Allow, shell: bool) -> None:
    """Code that reads a variable which is set but withheld would fall back on its default, and so do another task."""
    names = re.findall(r"\$\{?(\w+)", code) if shell else []
    names = [name for name in names if not re.search(rf"\b{name}=(?![\"']?\$\{{?{name}\b)", code)]
    if re.search(r"(?i)getenv|environ|\benv[.\[]", code):
        names += re.findall(r"""["']([A-Z][A-Z0-9_]+)["'](?!\]\s*=[^=]|:)""", code)  # also if a helper reads it
        names += re.findall(r"""(?:getenv\(["']|environ\.get\(["']|process\.env\.)(\w+)""", code)
    withheld = {name for name in names if os.environ.get(name) and name not in allow.env}
    if withheld := {name for name in withheld if not _HARMLESS.fullmatch(name)}:
        listed = ", ".join(sorted(withheld))
        raise InputError(
            f"{label} reads {listed} from the environment, which the sandbox withholds. "
            f"Add `allow: {{env: [{listed}]}}` to pass it in, or unset it"
        )
