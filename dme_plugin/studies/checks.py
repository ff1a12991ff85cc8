"""Everything that is checked before a study spends a sample."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from ..config.build import build_evaluator
from ..errors import DMEError, InputError, StopRun
from ..journal.reader import JournalReader
from ..observer import Observer, Progress
from ..runs.assembly import Host
from ..runs.fingerprint import fingerprint, relocate
from ..runs.start import start_run
from ..spec import RunSpec
from .definition import Study
from .folder import Key, Record, defining, identity, run_path


def check_existing(study: Study, folder: Path, records: dict[Key, Record]) -> None:
    """Refuse to add runs that would not be comparable with those in the folder."""
    files: dict[bytes, dict[str, str]] = {}
    checked = set()
    for key, record in records.items():
        spec = study.specs[key.problem, key.strategy]
        if record.samples > spec.search.samples:
            raise InputError(
                f"samples: {spec.search.samples:,} is fewer than the {record.samples:,} that {folder / run_path(key)} "
                "already has. Raise it, or name another folder with --out"
            )
        if (seen := (key.problem, key.strategy, record.identity)) in checked:
            continue
        checked.add(seen)
        if (problem := msgspec.json.encode(spec.problem)) not in files:
            files[problem] = fingerprint(build_evaluator(spec))
        now = defining(spec, files[problem])
        if identity(now) != record.identity and (changes := _changes(folder / run_path(key), now)):
            raise InputError(
                f"{folder} holds runs of {key.strategy} on {key.problem} with other settings: {'; '.join(changes)}. "
                "Restore them, give the changed entry a new label, or name another folder with --out"
            )


def _changes(run_dir: Path, now: dict[str, object]) -> list[str]:
    with JournalReader(run_dir) as journal:
        origin, spec = journal.origin, journal.spec
    spec = relocate(spec, origin, run_dir)
    before = defining(spec, origin.files)
    # An option that a later release added is not a change.
    changed = [key for key in now if key in before and before[key] != now[key]]
    return [_change(key, before[key], now[key]) for key in changed]


def _change(key: str, before: object, now: object) -> str:
    told = f"{key} was {before!r} and is now {now!r}"
    return told if len(told) < 160 and not key.startswith("file ") else f"{key} has changed"


class _StopAtOnce(Observer):
    def on_start(self, progress: Progress) -> None:
        raise StopRun("rehearsal")


async def dry_run(study: Study, keys: Iterable[Key], host: Host) -> None:
    """Set up runs as far as their first request, until each strategy on its model and each problem has been tried."""
    host, tried = replace(host, observers=[_StopAtOnce()]), set[bytes]()
    for problem, strategy in dict.fromkeys(key[:2] for key in keys):
        spec = study.specs[problem, strategy]
        if (parts := _parts(spec)) <= tried:
            continue
        tried |= parts
        with tempfile.TemporaryDirectory(prefix="dme-") as scratch:
            try:
                await start_run(spec, Path(scratch, "run"), host)
            except DMEError as error:
                error.__notes__ = [f"This is for {strategy} on {problem}. No run was started."]
                raise


def _parts(spec: RunSpec) -> set[bytes]:
    proposing = spec.strategy, spec.search, spec.agent, spec.models, spec.scorer, spec.meta_model
    return {msgspec.json.encode(part) for part in (proposing, (spec.problem, spec.executor, spec.agent))}
