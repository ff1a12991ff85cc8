"""Sorts a task's folder into what its evaluator depends on and what must stay unreadable."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from dme_plugin import EvaluatorContext, InputError
from dme_plugin.sandbox import Allow

_RUN_MARKS = ("journal.sqlite", "gen_0", "best/best_program_info.json", "checkpoints/*/best_program_info.json")
_NOT_INPUTS = ("problem.yaml", "README*", "*.log", "nohup.out", "slurm-*.out")  # these change during a run
_MAY_HOLD_KEYS = re.compile(r"\.(?:ya?ml|toml|env|ipynb|sh|sbatch|slurm)\b")  # and their backups, such as a.yaml.bak
_KEY = re.compile(rb"""(?i)api_key\\?["']?[ \t]*[:=][ \t]*(?!null\b|\\?["']?\$|#|os\.)\S""")
_SCANNED_BYTES = 2**22


class Survey(NamedTuple):
    inputs: list[Path]  # what the evaluator can read and cannot change
    hidden: list[Path]


def survey(folder: Path, context: EvaluatorContext, allow: Allow, hidden: Iterable[Path] = ()) -> Survey:
    """Beyond `hidden`, it hides any pipeline's runs and any stored key, unless `allow` names them."""
    for output in context.hidden:
        if folder.is_relative_to(output):
            raise InputError(f"{output}: holds the evaluator, so it cannot be the output folder; name another")
    files, private = [], {*context.hidden, *hidden}
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        visible = [here / name for name in folders if name[0] != "." and name != "__pycache__"]
        private |= {*filter(_is_run, visible), *(here / name for name in names if _holds_key(here / name))}
        folders[:] = [path.name for path in visible if path not in private and not os.path.exists(path / "pyvenv.cfg")]
        files += [here / name for name in names if name[0] != "." and here / name not in private]
    # A link counts only if the sandbox would follow it.
    real = {path.resolve() for path in files if not path.is_symlink()}
    inputs = (path for path in files if _is_input(path) and path.resolve() in real)
    return Survey(
        sorted(path for path in inputs if not any(map(path.is_relative_to, allow.write))),
        [*context.hidden, *private - {*allow.read, *allow.write}],
    )


def _is_run(folder: Path) -> bool:
    with suppress(OSError):
        return folder.name.startswith("openevolve_output") or any(any(folder.glob(mark)) for mark in _RUN_MARKS)
    return False


def _holds_key(path: Path) -> bool:
    if _MAY_HOLD_KEYS.search(path.name) and os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return bool(_KEY.search(file.read(_SCANNED_BYTES)))
    return False


def _is_input(path: Path) -> bool:
    """An empty file may be where this run's own output is going."""
    if any(fnmatch(path.name, pattern) for pattern in _NOT_INPUTS) or not os.access(path, os.R_OK):
        return False
    return path.is_file() and (path.suffix == ".py" or path.stat().st_size > 0)
