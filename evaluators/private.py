"""Finds what candidates must not read in a folder: runs, stored keys and problem files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dme_plugin import EvaluatorContext
from dme_plugin.sandbox import Allow

_RUN_MARKS = ("journal.sqlite", "gen_0", "best/best_program_info.json", "checkpoints/*/best_program_info.json")
_SETTINGS = re.compile(r"\.(?:ya?ml|toml|env|ini|cfg|conf|ipynb|sh|sbatch|slurm)\b")  # and backups, as a.yaml.bak
_ANY_VALUE = re.compile(rb"""api_key\\?["']?[ \t]*[:=][ \t]*(?!null\b|\\?["']?\$|#|os\.)\S""")
# Elsewhere the name may be a variable's or a word of the data, so the value has to be spelt out.
_NAME = rb"""(?:api[_-]?key|(?:secret|access|private)[_-]?key|(?:auth|access|api|hf)[_-]?token|client[_-]?secret)"""
_VALUE = rb"""(?:\\?["'][^\s"'$<{]{4,}\\?["']|(?=[\w+/-]*[\d-])[\w+/=-]{8,}(?![\w.(\[]))"""
_LITERAL = re.compile(rb"""%s\\?["']?[ \t]{0,20}[:=>]\s{0,20}%s""" % (_NAME, _VALUE))
_NAMELESS = re.compile(rb"\b(?:sk-(?=[\w-]{0,40}\d)[\w-]{20,}|hf_[a-z0-9]{30,})|private key-----")
_HINTS = b"key", b"token", b"secret", b"sk-", b"hf_"
_SCANNED_BYTES = 2**22


def survey(folder: Path, hidden: Iterable[Path]) -> tuple[list[Path], set[Path]]:
    """A folder's files, apart from dotfiles and virtual environments; and what is private there, `hidden` too."""
    files, private = [], set(hidden)
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        visible = [here / name for name in folders if name[0] != "." and name != "__pycache__"]
        private |= {*filter(_is_run, visible), *(here / name for name in names if _is_private(here / name))}
        folders[:] = [path.name for path in visible if path not in private and not os.path.exists(path / "pyvenv.cfg")]
        files += [here / name for name in names if name[0] != "." and here / name not in private]
    return files, private


def hidden_among_grants(context: EvaluatorContext, allow: Allow) -> list[Path]:
    """The context's hidden paths, and what is private where the problem's folder is readable, unless it is named."""
    folder = context.folder
    granted = [folder] if within(folder, allow.read) else [path for path in allow.read if folder in path.parents]
    private = {path for each in granted for path in survey(each, context.hidden)[1]}
    return [*context.hidden, *(path for path in private - {*allow.read} if not within(path, allow.write))]


def within(path: Path, folders: Iterable[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def _is_run(folder: Path) -> bool:
    with suppress(OSError):
        return folder.name.startswith("openevolve_output") or any(any(folder.glob(mark)) for mark in _RUN_MARKS)
    return False


def _is_private(path: Path) -> bool:
    """A problem file may hold inputs, answers and held-out settings."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        head = file.read(2**16)
        is_text = b"\0" not in head or head.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16
        text = (head + file.read(_SCANNED_BYTES * is_text)).replace(b"\0", b"").lower()
        if _SETTINGS.search(path.name) and (_ANY_VALUE.search(text) or _is_problem(path, text)):
            return True
        return any(hint in text for hint in _HINTS) and bool(_LITERAL.search(text) or _NAMELESS.search(text))
    return False


def _is_problem(path: Path, text: bytes) -> bool:
    keys = rb"""\bevaluator["']?:""", rb"""\bkind["']?:"""
    return any(suffix in (".yaml", ".yml") for suffix in path.suffixes) and all(re.search(key, text) for key in keys)
