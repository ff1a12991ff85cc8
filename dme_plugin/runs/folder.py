"""A run's folder: claiming it, and the files beside the journal."""

import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..journal import format as journal_format
from ..journal import lock
from ..journal.writer import Journal
from ..seams.evaluator import Evaluator
from ..seams.strategy import Candidate

STATE_DIR = "model"  # for trained weights
CONSTRUCTION = "best_construction.json"


def new_folder(out: Path | None, problem: str) -> Path:
    try:
        if out is None:
            Path("runs").mkdir(exist_ok=True)
            name = re.sub(r"[^\w.-]+", "_", problem)[:60]
            return Path(tempfile.mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir="runs")).resolve()
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out or 'runs'}: cannot make the folder: {error.strerror}") from error
    return out.resolve()


def check_no_run(run_dir: Path) -> None:
    if (run_dir / journal_format.FILE_NAME).exists():
        raise InputError(f"--out {run_dir}: already holds a run; go on with `dme resume {run_dir}`, or name another")


def check_no_best(run_dir: Path, evaluator: Evaluator) -> None:
    for name in (_product(evaluator), CONSTRUCTION, *evaluator.runner(_product(evaluator), None)):
        if (run_dir / name).exists():
            raise InputError(f"--out {run_dir}: the run would overwrite {name}; name another folder")


def discard(run_dir: Path) -> None:
    """Undo a run that never began, so that the corrected command can use the same folder."""
    for name in journal_format.FILE_NAME, lock.FILE_NAME:
        (run_dir / name).unlink(missing_ok=True)
    if not any(run_dir.iterdir()) and run_dir != Path.cwd():
        run_dir.rmdir()


def _product(evaluator: Evaluator) -> str:
    return f"best{evaluator.suffix}"


class BestFiles:
    """Keeps the best candidate, its construction and what runs it beside the journal."""

    def __init__(self, journal: Journal, evaluator: Evaluator) -> None:
        self._journal, self._evaluator = journal, evaluator
        self._names = {_product(evaluator), CONSTRUCTION, *journal.files}

    def save(self, best: Candidate | None) -> None:
        files = self._files(best) if best else {}
        for name in self._names - files.keys():  # the file of an earlier best would pass for this one's
            with suppress(OSError):
                (self._journal.run_dir / name).unlink()
        self._names = set(files)
        for name, content in files.items():
            write_whole(self._journal.run_dir / name, content)
        self._journal.set_meta("files", list(files))

    def _files(self, best: Candidate) -> dict[str, bytes]:
        journal, name = self._journal, _product(self._evaluator)
        tree = self._evaluator.tree
        files = {name: (tree.for_git(best.text) if tree else best.text.rstrip("\n") + "\n").encode()}
        if (construction := journal.construction(best.id)) is not None:
            files[CONSTRUCTION] = construction
        start = sample.start if self._evaluator.warm_start and (sample := journal.sample(best.id)) else None
        return files | dict(self._evaluator.runner(name, journal.blob(start.key) if start else None))


def write_whole(path: Path, content: bytes) -> None:
    """Readers see the old file or the new, never a part."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
