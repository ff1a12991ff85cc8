"""Finds what candidates must not read in a folder: runs, stored keys and problem files."""

import glob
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
_HEAD_BYTES, _SETTINGS_BYTES = 2**18, 2**22  # read of any file, and of one that holds settings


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


def hidden_among_grants(context: EvaluatorContext, allow: Allow, strict: bool = False) -> list[Path]:
    """The context's hidden paths, and what is private where the problem's folder is granted, unless it is named.

    Hiding narrows a grant to write, so it happens there only if `strict`.
    """
    folder, grants = context.folder, [*allow.read, *allow.write * strict]
    granted = [folder] if within(folder, grants) else [path for path in grants if folder in path.parents]
    private = {path for each in granted for path in survey(each, context.hidden)[1]} - {*grants}
    return with_bytecode([*context.hidden, *(path for path in private if strict or not within(path, allow.write))])


def with_bytecode(paths: Iterable[Path]) -> list[Path]:
    """A module's cached bytecode would give it away."""
    paths = list(paths)
    caches = (path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*") for path in paths if path.suffix == ".py")
    return [*paths, *(path for cache in caches for path in cache)]


def within(path: Path, folders: Iterable[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def is_problem_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _is_problem(path, file.read(_SETTINGS_BYTES).replace(b"\0", b"").lower())
    return False


def _is_run(folder: Path) -> bool:
    with suppress(OSError):
        return folder.name.startswith("openevolve_output") or any(any(folder.glob(mark)) for mark in _RUN_MARKS)
    return False


def _is_private(path: Path) -> bool:
    """A problem file may hold inputs, answers and held-out settings."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        size = _SETTINGS_BYTES if _SETTINGS.search(path.name) else _HEAD_BYTES
        text = file.read(size).replace(b"\0", b"").lower()  # which serves for UTF-16 too
        if _SETTINGS.search(path.name) and (_ANY_VALUE.search(text) or _is_problem(path, text)):
            return True
        return any(hint in text for hint in _HINTS) and bool(_LITERAL.search(text) or _NAMELESS.search(text))
    return False


def _is_problem(path: Path, text: bytes) -> bool:
    keys = rb"""\bevaluator["']?:""", rb"""\bkind["']?:"""
    return any(suffix in (".yaml", ".yml") for suffix in path.suffixes) and all(re.search(key, text) for key in keys)
