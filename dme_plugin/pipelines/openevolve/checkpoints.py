"""OpenEvolve's `best/` and `checkpoints/` as files: reading one, and writing them."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ...config.documents import read_bytes
from ...errors import InputError
from ...journal.format import Sample
from ...runs.folder import write_whole
from .output import Record, pretty, set_aside


@dataclass
class Program:
    """A program with the fields that OpenEvolve gives one. DME's own are in `metadata["dme"]`."""

    id: str
    code: str
    changes_description: str = ""
    language: str = "python"
    parent_id: str | None = None
    generation: int = 0
    timestamp: float = 0.0
    iteration_found: int = 0
    metrics: dict[str, Any] = field(default_factory=dict)
    complexity: float = 0.0
    diversity: float = 0.0
    metadata: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, Any] | None = None
    artifacts_json: str | None = None
    artifact_dir: str | None = None
    embedding: list[float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Metadata(msgspec.Struct):
    best_program_id: str
    last_iteration: int
    dme_run: str | None = None  # OpenEvolve drops it when it saves a checkpoint of its own


class Saved(msgspec.Struct):
    code: str
    generation: int = 0


def read_checkpoint(folder: Path) -> tuple[Metadata, Saved]:
    """Its metadata and best program."""
    if not (folder / "metadata.json").is_file():
        raise InputError(
            f"--checkpoint {folder}: has no metadata.json; name a folder such as checkpoints/checkpoint_50"
        )
    metadata: Metadata = _read(folder / "metadata.json", Metadata)
    return metadata, _read(folder / "programs" / f"{metadata.best_program_id}.json", Saved)


def _read(path: Path, shape: type) -> Any:
    try:
        return msgspec.convert(json.loads(read_bytes(path, 2**28)), shape)  # OpenEvolve writes NaN
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from error


def program_of(sample: Sample, record: Record, generation: int, timestamp: float) -> Program:
    details = (sample.outcome and sample.outcome.details) or {}
    metrics = details.get("metrics", {})
    if sample.evaluation != sample.first and "combined_score" in metrics:  # under noise, the score is a mean
        metrics = metrics | {"combined_score": sample.score}
    dme = {"sample": sample.id, "score": sample.score, "logprob": sample.proposal.logprob, "chain": sample.chain}
    return Program(
        id=f"{record.run}-{sample.id}",
        code=sample.text,
        language=record.language,
        parent_id=None if sample.parent is None else f"{record.run}-{sample.parent}",
        generation=generation,
        timestamp=timestamp,
        iteration_found=record.done + sample.id,
        metrics=metrics,
        metadata={"island": 0, "dme": dme},
        artifacts_json=json.dumps(details["artifacts"]) if details.get("artifacts") else None,
    )


def write_best(folder: Path, best: Program, suffix: str, **more: object) -> None:
    info = {key: getattr(best, key) for key in ("id", "generation", "timestamp", "parent_id", "metrics", "language")}
    info |= {"iteration": best.iteration_found, "saved_at": time.time(), **more}
    folder.mkdir(exist_ok=True)
    write_whole(folder / f"best_program{suffix}", best.code.encode())
    write_whole(folder / "best_program_info.json", pretty(info))


def write_checkpoint(output: Path, record: Record, iteration: int, programs: Sequence[Program]) -> None:
    """The best program comes first. The folder appears whole or not at all."""
    target, draft = output / "checkpoints" / f"checkpoint_{iteration}", output / ".checkpoint.new"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "programs").mkdir(parents=True)
    for program in programs:
        (draft / "programs" / f"{program.id}.json").write_bytes(msgspec.json.encode(program))
    ids = [program.id for program in programs]
    metadata = {
        "islands": [ids],
        "island_feature_maps": [{}],
        "archive": ids,
        "best_program_id": ids[0],
        "island_best_programs": ids[:1],
        "last_iteration": iteration,
        "current_island": 0,
        "island_generations": [0],
        "last_migration_generation": 0,
        "feature_stats": {},
        "dme_run": record.run,
    }
    (draft / "metadata.json").write_bytes(msgspec.json.encode(metadata))
    write_best(draft, programs[0], record.suffix, current_iteration=iteration)
    if target.exists():
        if _read(target / "metadata.json", dict).get("dme_run") == record.run:
            shutil.rmtree(target)  # its best has perhaps been evaluated again since
        else:
            set_aside(output, [target])
    target.parent.mkdir(exist_ok=True)
    draft.rename(target)
