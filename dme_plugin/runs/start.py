"""Starts and resumes runs."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..config.revise import changed_settings, restarts_chains, revise
from ..errors import DMEError, InputError, PluginError
from ..journal import lock
from ..journal.format import Asked, Change, Exactness, Origin, Status
from ..journal.reader import JournalReader
from ..journal.result import Result, summarize
from ..journal.writer import Journal, create_journal
from ..loop.guards import naming_plugins
from ..spec import RunSpec
from .assembly import Assembly, Host
from .earlier import best_of, starting_from
from .fingerprint import ScoringFiles, check_unchanged, relocate
from .folder import STATE_DIR, check_no_best, check_no_run, discard, new_folder
from .parts import build_evaluators


async def start_run(spec: RunSpec, out: Path | None, host: Host, earlier: Path | None = None) -> Result:
    """`earlier` is a run whose best candidates replace the problem's starting programs."""
    if taken := best_of(earlier) if earlier else []:
        spec = starting_from(spec, taken)
    run_dir, assembly = new_folder(out, spec.problem.name), None
    with lock.writing(run_dir):
        check_no_run(run_dir)
        try:
            with naming_plugins():
                evaluators = build_evaluators(spec, (run_dir, *host.hidden))
                check_no_best(run_dir, evaluators[0])
                files = ScoringFiles(evaluators, {})
                values = [each.value_for(evaluators[0]) for each in taken]
                create_journal(run_dir, _first_meta(spec, Origin(str(run_dir), {})) | {"values": values})
                with Journal(run_dir) as journal:
                    return await _run(assembly := Assembly(journal, evaluators, files, host), journal, None)
        except (InputError, PluginError):
            if not (assembly and assembly.began):
                discard(run_dir)
            raise


def _first_meta(spec: RunSpec, origin: Origin) -> dict[str, object]:
    return {
        "spec": spec,
        "origin": origin,
        "status": Status(),
        "verdict": Exactness("unavailable", ("the model was never reached",)),
        "model": ", ".join(choice.name for choice in spec.models),
        "best": None,
        **{key: [] for key in ("notices", "changes", "files")},
    }


async def resume_run(run_dir: Path, settings: Mapping[str, Any], host: Host) -> Result:
    with JournalReader(run_dir) as reader:
        reader.check_integrity()
    with lock.writing(run_dir), Journal(run_dir := run_dir.resolve()) as journal, naming_plugins():
        stored = relocate(journal.spec, journal.origin, run_dir)
        spec = revise(stored, settings)
        if spec.search.samples < (spent := sum(journal.counts().values())):
            raise InputError(f"the budget of {spec.search.samples} is the run's total, and it already has {spent}")
        evaluators = build_evaluators(spec, (run_dir, *host.hidden), journal.origin.files)
        files = ScoringFiles(evaluators, journal.origin.files)
        journal.spec = spec = replace(spec, problem=check_unchanged(spec.problem, files))
        change = None
        if changed := changed_settings(stored, spec):
            if "model" in changed and (run_dir / STATE_DIR).exists():
                raise InputError(f"model: cannot change, as {run_dir / STATE_DIR} holds weights trained for this one")
            if "beta" in changed and spec.strategy.kind == "archive":
                raise InputError("beta: the archive strategy does not use it; add `--strategy dme`")
            requests = sum(isinstance(event, Asked) for event in journal.events())
            change = Change(requests, spent, changed, restarts_chains(changed))
        return await _run(Assembly(journal, evaluators, files, host), journal, change)


async def _run(assembly: Assembly, journal: Journal, change: Change | None) -> Result:
    try:
        with naming_plugins():
            await assembly.run(change)
    except DMEError as error:
        if assembly.began and (copy := journal.rescue()):
            error.add_note(f"A copy of all that it had paid for is in {copy}")
        elif journal.run_dir.exists() and (assembly.began or not isinstance(error, InputError | PluginError)):
            error.add_note(f"Nothing recorded is lost. Go on with: dme resume {shlex.quote(str(journal.run_dir))}")
        raise
    return summarize(journal)
