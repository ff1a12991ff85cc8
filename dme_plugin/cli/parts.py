"""The commands that use one part of a search on its own."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError, suggest
from . import flags
from .terminal import command, leave, say, say_json, stdout_reserved

_MAX_CONSTRUCTION_BYTES = 2**28


def evaluate(
    problem: Annotated[str, Argument(metavar="PROBLEM|DIR", help="A problem, or a run's folder.")],
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="The candidate; with `files`, a patch.")] = None,
    held_out: Annotated[bool, Option("--held-out", help="Use the problem's `holdout` settings.")] = False,
    sandbox: flags.Sandbox = None,
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Score one candidate, a problem's starting program, or a run's best."""
    with command(as_json=as_json):
        from .. import standalone
        from ..config.documents import read_text

        text = read_text(file) if file else None
        if file and not (text or "").strip() and file.suffix != ".patch":  # the empty patch is the start
            raise InputError(f"{file}: is empty")
        with stdout_reserved():
            settings = flags.given_settings(assignments, sandbox=sandbox)
            outcome = standalone.evaluate(problem, text, held_out=held_out, **settings)
        if as_json:
            shown = "status", "score", "feedback", "cases", "details", "metrics", "seconds"
            say_json({name: getattr(outcome, name) for name in shown})
        else:
            verdict = outcome.status if outcome.score is None else f"ok, score {outcome.score!r}"
            say(f"{verdict}\n{outcome.feedback}".rstrip())
        leave(1 if outcome.score is None else 0)


def verify(
    problem: flags.Problem,
    file: Annotated[Path, Argument(metavar="FILE", help="JSON: the value, or an object that has it as `value`.")],
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Check and score one construction."""
    with command(as_json=as_json):
        from .. import standalone

        with stdout_reserved():
            checked = standalone.verify(problem, _read_construction(file), **flags.given_settings(assignments))
        if as_json:
            say_json(checked)
        else:
            say(f"valid, score {checked.score!r}" if checked.valid else f"invalid: {checked.reason}")
        leave(0 if checked.valid else 1)


def _read_construction(file: Path) -> object:
    from ..config.documents import read_bytes

    try:
        # The standard reader lets NaN through, for the verifier to say what is wrong with it.
        value = json.loads(read_bytes(file, _MAX_CONSTRUCTION_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid JSON: {error}") from error
    return value["value"] if isinstance(value, dict) and "value" in value else value


def probe(
    name: Annotated[str | None, Argument(metavar="MODEL", help="The same as --model.")] = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Say what a model gives, and whether its weights are exact."""
    with command(as_json=as_json):
        from msgspec.structs import asdict

        from .. import standalone
        from ..spec import DEFAULT_MODEL

        model = model or name or DEFAULT_MODEL
        with stdout_reserved():
            found = asdict(standalone.probe(model, **flags.given_settings(assignments, base_url=base_url)))
        facts = {"model": model, "weights": found.pop("logprobs"), **found}
        if as_json:
            say_json(facts)
            return
        for key, value in facts.items():
            shown = {None: "unknown", True: "yes", False: "no"}[value] if isinstance(value, bool | None) else value
            if shown != "":
                say(f"{key.replace('_', ' '):21}{'; '.join(value) or 'none' if key == 'notes' else shown}")


def list_installed(
    kind: Annotated[str | None, Argument(metavar="KIND", help="Such as problems or strategies.")] = None,
    as_json: flags.Json = False,
) -> None:
    """List the problems, strategies, models and other plugins."""
    with command(as_json=as_json):
        from ..config.problems import read_problem
        from ..registry import KINDS, registry
        from ..studies.definition import shipped

        names = {str(each): list(registry().owners(each)) for each in KINDS} | {"studies": list(shipped())}
        if kind is not None:
            if kind not in names:
                raise InputError(f"cannot list '{kind}'; {suggest(kind, names)}")
            names = {kind: names[kind]}
        if as_json:
            say_json(names)
            return
        for each, named in names.items():
            if each == "problems":
                say("problems:")
                for name in named:
                    say(f"  {name:24}{read_problem(name).header.get('description', '')}")
            elif named:
                say(f"{each}: {', '.join(named)}")


def init(
    path: Annotated[Path, Argument(metavar="PATH", help="A new folder, or a .yaml file.")] = Path("my_problem"),
    kind: Annotated[str, Option(help="regex, tests, function, heuristic, speed, command or files.")] = "regex",
    as_json: flags.Json = False,
) -> None:
    """Write a new problem that runs as it is."""
    with command(as_json=as_json):
        import shlex

        starters = Path(__file__).with_name("starters")
        kinds = [folder.name for folder in starters.iterdir()]
        if kind not in kinds:
            raise InputError(f"--kind {kind}: {suggest(kind, kinds)}")
        problem = path if path.suffix in (".yaml", ".yml") else path / "problem.yaml"
        copies = {
            problem if source.suffix == ".yaml" else problem.with_name(source.name): source
            for source in sorted((starters / kind).glob("*.*"))
        }
        if taken := [target for target in copies if target.exists()]:
            raise InputError(f"{taken[0]}: already exists; name a new folder")
        try:
            problem.parent.mkdir(parents=True, exist_ok=True)
            for target, source in copies.items():
                target.write_bytes(source.read_bytes())
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        if as_json:
            say_json({"problem": problem, "files": list(copies)})
        else:
            say(f"Wrote {', '.join(map(str, copies))}")
            say("Without --model PROVIDER/NAME, a run uses the small embedded model.")
            say(f"Run it with: dme run {shlex.quote(str(problem))}")
