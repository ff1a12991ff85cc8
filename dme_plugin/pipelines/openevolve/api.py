"""OpenEvolve's `run_evolution`, on DME."""

import base64
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...blocking import blocking
from ...config.documents import read_text
from ...errors import DMEError, InputError
from ...journal.format import FILE_NAME as JOURNAL
from ...journal.result import Result
from ...observer import Observer
from .checkpoints import Program
from .config import read_config
from .models import literal_keys
from .runs import Evolution
from .task import Task

PathLike = str | os.PathLike[str]

_PATH_LIKE = re.compile(r"[\w./~-]+\.\w{1,5}")
_UNPICKLER = """\
import base64, pickle, sys
sys.path += {path!r}
evaluate = pickle.loads(base64.b64decode({pickled!r}))
"""


class EvolutionFailedError(DMEError):
    """No program got a score."""

    exit_status = 1


@dataclass(repr=False)
class EvolutionResult:
    best_program: Program
    best_score: float
    best_code: str
    metrics: dict[str, Any]
    output_dir: str | None  # None unless `cleanup` was False
    run: Result  # DME's own account

    def __repr__(self) -> str:
        return f"EvolutionResult(best_score={self.best_score:.4f})"


def run_evolution(
    initial_program: PathLike | list[str],
    evaluator: PathLike | Callable[..., object],
    config: object = None,
    iterations: int | None = None,
    output_dir: PathLike | None = None,
    cleanup: bool = True,
    target_score: float | None = None,
    checkpoint_path: PathLike | None = None,
    island_selector: None = None,
    population_strategy: None = None,
    *,
    observers: Sequence[Observer] = (),
    **settings: Any,
) -> EvolutionResult:
    """Takes the arguments of `openevolve.run_evolution`, and then the settings of `dme_plugin.run`."""
    for name, hook in ("island_selector", island_selector), ("population_strategy", population_strategy):
        if hook is not None:
            raise InputError(f"{name}: DME has no islands or population to apply it to; leave it out")
    given = {key: value for key, value in (("samples", iterations), ("target", target_score)) if value is not None}
    evolution = Evolution(_task(initial_program, evaluator, config, settings | given), observers)
    scratch = Path(tempfile.mkdtemp(prefix="openevolve_")) if cleanup and output_dir is None else None
    output, checkpoint = (None if path is None else Path(path) for path in (output_dir, checkpoint_path))
    try:
        result = blocking(evolution.run(output, scratch or Path("openevolve_output"), checkpoint))
        if not (result.best and evolution.best):
            raise EvolutionFailedError(" ".join([f"No program got a score: {result.counts}.", *result.notices]))
    except BaseException as error:
        if scratch and (scratch / JOURNAL).exists():
            error.add_note(f"The run's samples are kept in {scratch}")
        elif scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        raise
    if scratch:
        shutil.rmtree(scratch)
    best, kept = evolution.best, None if cleanup else str(output_dir or result.run_dir)
    return EvolutionResult(best, result.best.score, best.code, best.metrics, kept, result)


def _task(program: PathLike | list[str], evaluator: Any, config: object, settings: dict[str, Any]) -> Task:
    config_file = Path(config).resolve() if isinstance(config, str | os.PathLike) else None
    parsed, unused = read_config(config_file or config)
    if callable(evaluator):
        place = _callable(evaluator, [*literal_keys(parsed.llm).values()])
    else:
        place = {"file": file} if (file := _path(evaluator)) else {"source": evaluator}
    # The calling script may spell out a key.
    place["hidden"] = [*place.get("hidden", ()), *filter(None, [_file_of("__main__")])]
    if file := _path(program):
        return Task(read_text(file), file, place, parsed, unused, config_file, settings)
    text = "\n".join(program) if isinstance(program, list) else str(program)
    if "EVOLVE-BLOCK-START" not in text:
        text = f"# EVOLVE-BLOCK-START\n{text}\n# EVOLVE-BLOCK-END"
    return Task(text, None, place, parsed, unused, config_file, settings)


def _path(given: object) -> Path | None:
    """None for source text. A mistyped path is not taken for text."""
    if isinstance(given, os.PathLike) or (
        isinstance(given, str) and (os.path.exists(given) or _PATH_LIKE.fullmatch(given))
    ):
        return Path(given).resolve()
    return None


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if file and os.path.isfile(file) else None


def _callable(evaluator: Callable[..., object], keys: list[str]) -> dict[str, Any]:
    """Its module travels by value and stays hidden. The folder around it is the evaluator's own."""
    import cloudpickle  # type: ignore[import-untyped]

    module = getattr(evaluator, "func", evaluator).__module__
    file = _file_of(module)
    own = file and not any(file.is_relative_to(sysconfig.get_path(part)) for part in ("stdlib", "purelib"))
    by_value = own and module not in cloudpickle.list_registry_pickle_by_value()
    if by_value:
        cloudpickle.register_pickle_by_value(sys.modules[module])
    try:
        pickled = cloudpickle.dumps(evaluator)
    except Exception as error:
        raise InputError(f"evaluator: cannot be sent to the sandbox: {error}; put it in a file") from error
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(sys.modules[module])
    if any(len(key) >= 16 and key.encode() in pickled for key in keys):
        raise InputError("evaluator: refers to the model's API key, which candidates could then read")
    source = _UNPICKLER.format(path=[*map(os.path.abspath, sys.path)], pickled=base64.b64encode(pickled))
    return {"source": source, **({"folders": [file.parent], "hidden": [file]} if file and own else {})}
