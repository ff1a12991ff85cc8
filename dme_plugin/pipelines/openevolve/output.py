"""The output folder: what the drop-in keeps beside the journal, and making room there without losing anything."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ...config.documents import read_bytes
from ...errors import InputError
from ...journal.format import FILE_NAME as JOURNAL
from ...runs.folder import write_whole
from .. import OPENEVOLVE_RECORD as RECORD

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What going on with a run needs, beyond its journal."""

    run: str
    began: float
    done: int  # iterations in the checkpoint that it started from
    generation: int  # of its starting program
    suffix: str
    language: str
    config_file: str | None  # where literal keys are read again
    checkpoint_interval: int
    checkpoint_on_improvement: bool
    patience: int | None
    threshold: float
    metric: str


def read_json(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(read_bytes(path), type=shape)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from error


def pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def read_record(output: Path) -> Record | None:
    return read_json(output / RECORD, Record) if (output / RECORD).exists() and (output / JOURNAL).exists() else None


def write_record(output: Path, record: Record) -> None:
    write_whole(output / RECORD, pretty(record))


def checkpoints(output: Path) -> Iterator[tuple[int, Path]]:
    for path in output.glob("checkpoints/checkpoint_*"):
        if (number := path.name.removeprefix("checkpoint_")).isdecimal():
            yield int(number), path


def in_the_way(output: Path, suffix: str, done: int) -> list[Path]:
    """What a new run would overwrite or be confused with. Checkpoints up to the one that it starts from stay."""
    names = [RECORD, "best", f"best{suffix}", "report.html"]
    later = [path for number, path in checkpoints(output) if not done or number > done]
    return [*output.glob(f"{JOURNAL}*"), *(output / name for name in names if (output / name).exists()), *later]


def set_aside(output: Path, paths: list[Path]) -> Path:
    """Move them, as they lie, to a new folder under `earlier/`."""
    try:
        (output / "earlier").mkdir(exist_ok=True)
        moved_to = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=output / "earlier"))
        _move(paths, output, moved_to)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot move the earlier run aside: {error.strerror}") from error
    return moved_to


def put_back(output: Path, paths: list[Path], moved_to: Path) -> None:
    _move([moved_to / path.relative_to(output) for path in paths], moved_to, output)
    for folder in moved_to / "checkpoints", moved_to, moved_to.parent:
        with suppress(OSError):
            folder.rmdir()


def _move(paths: list[Path], source: Path, target: Path) -> None:
    for path in paths:
        destination = target / path.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.rename(destination)
