"""The commands that make and read runs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import InputError
from . import flags
from .terminal import command, warn


def run(
    problem: flags.Problem,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    scorer: flags.Scorer = None,
    strategy: flags.Strategy = None,
    agent: flags.Agent = None,
    hint: flags.Hint = None,
    samples: flags.Samples = None,
    batch: flags.Batch = None,
    chains: flags.Chains = None,
    beta: flags.Beta = None,
    concurrency: flags.Concurrency = None,
    workers: flags.Workers = None,
    seed: flags.Seed = None,
    executor: flags.Executor = None,
    sandbox: flags.Sandbox = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: a new one under runs/.", metavar="DIR")] = None,
    earlier: Annotated[
        Path | None, Option("--from", help="Start from this run's best candidates.", metavar="DIR")
    ] = None,
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Search for the best answer to a problem."""
    with command(as_json=as_json):
        from ..blocking import blocking
        from ..config.resolve import resolve
        from ..runs.assembly import Host
        from ..runs.start import start_run
        from .summary import follow

        settings = flags.given_settings(
            assignments,
            model=model,
            base_url=base_url,
            scorer=scorer,
            strategy=strategy,
            agent=agent,
            hint=hint,
            samples=samples,
            batch=batch,
            chains=chains,
            beta=beta,
            concurrency=concurrency,
            workers=workers,
            seed=seed,
            executor=executor,
            sandbox=sandbox,
        )
        spec = resolve(problem, settings)
        if sys.stderr.isatty():
            warn(f"Opening {spec.models[0].name} ...")
        follow(lambda observers: blocking(start_run(spec, out, Host(observers), earlier)), as_json=as_json)


def resume(
    run_dir: flags.RunDir,
    samples: flags.Samples = None,
    model: Annotated[str | None, Option(help="Another model.", metavar="PROVIDER/NAME")] = None,
    base_url: flags.BaseUrl = None,
    scorer: flags.Scorer = None,
    strategy: Annotated[str | None, Option(help="Another strategy.", metavar="NAME")] = None,
    agent: flags.Agent = None,
    hint: flags.Hint = None,
    batch: flags.Batch = None,
    beta: flags.Beta = None,
    concurrency: flags.Concurrency = None,
    workers: flags.Workers = None,
    executor: flags.Executor = None,
    sandbox: flags.Sandbox = None,
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Go on with a run, perhaps with a larger budget, a hint or other settings."""
    with command(as_json=as_json):
        from ..blocking import blocking
        from ..pipelines import host_for
        from ..runs.start import resume_run
        from .summary import follow

        _refuse_study(run_dir)
        settings = flags.given_settings(
            assignments,
            samples=samples,
            model=model,
            base_url=base_url,
            scorer=scorer,
            strategy=strategy,
            agent=agent,
            hint=hint,
            batch=batch,
            beta=beta,
            concurrency=concurrency,
            workers=workers,
            executor=executor,
            sandbox=sandbox,
        )
        follow(lambda observers: blocking(resume_run(run_dir, settings, host_for(run_dir, observers))), as_json=as_json)


def show(run_dir: flags.RunDir, as_json: flags.Json = False) -> None:
    """Print a run's state and best candidate."""
    with command(as_json=as_json):
        from ..journal import result
        from .summary import print_result

        _refuse_study(run_dir)
        print_result(result.show(run_dir), as_json=as_json)


def export(
    run_dir: flags.RunDir,
    draws: Annotated[bool, Option("--draws", help="Each chain's state after each step, instead.")] = False,
) -> None:
    """Print every sample of a run as JSON Lines."""
    with command():
        import msgspec

        from ..journal import result

        _refuse_study(run_dir)
        encode = msgspec.json.Encoder().encode
        sys.stdout.buffer.writelines(encode(record) + b"\n" for record in result.export(run_dir, draws=draws))


def _refuse_study(folder: Path) -> None:
    from ..journal.format import FILE_NAME

    if (folder / FILE_NAME).exists():
        return  # before an import that would slow `show`
    from ..studies.folder import is_study

    if is_study(folder):
        raise InputError(f"{folder}: is a study. Use `dme compare`, or name one of the runs in its runs/ folder")
