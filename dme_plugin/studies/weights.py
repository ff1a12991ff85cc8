"""`keep_weights: false`. A run that trains the model keeps its adapter and optimiser, which can be gigabytes."""

import shutil
from pathlib import Path

from ..errors import InputError
from ..runs.folder import STATE_DIR, write_whole

_DELETED = "model-deleted.txt"


def delete_weights(run_dir: Path) -> None:
    if not (run_dir / STATE_DIR).is_dir():
        return
    write_whole(run_dir / _DELETED, b"The study's `keep_weights: false` deleted this run's weights.\n")
    try:
        shutil.rmtree(run_dir / STATE_DIR)
    except OSError as error:
        raise InputError(f"{run_dir / STATE_DIR}: cannot delete it: {error}") from error


def check_weights_kept(run_dir: Path) -> None:
    if (run_dir / _DELETED).exists():
        raise InputError(
            f"{run_dir}: cannot go on, as `keep_weights: false` deleted its weights when it finished. "
            "Restore the budget and caps, or name another folder with --out"
        )
