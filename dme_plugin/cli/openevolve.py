"""The command that stands in for `openevolve-run`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from . import flags
from .terminal import command

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


def _option(description: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=description, metavar=metavar, show_default=False)


def openevolve(
    program: Annotated[Path, Argument(metavar="PROGRAM", help="The initial program.")],
    evaluator: Annotated[Path, Argument(metavar="EVALUATOR", help="A file that defines evaluate(program_path).")],
    config: Annotated[Path | None, _option("OpenEvolve's YAML config.", "FILE", "--config", "-c")] = None,
    output: Annotated[
        Path | None, _option("Default: openevolve_output beside the program.", "DIR", "--output", "--out", "-o")
    ] = None,
    iterations: Annotated[
        str | None, _option("The total budget of model samples.", "N", "--iterations", "--samples", "-i")
    ] = None,
    target_score: Annotated[str | None, _option("Stop at this score.", "NUMBER", "--target-score", "-t")] = None,
    log_level: Annotated[str | None, _option("How much to print.", "|".join(_LEVELS), "--log-level", "-l")] = None,
    logger_prefix: Annotated[str | None, _option("A label for each note.", "TEXT")] = None,
    checkpoint: Annotated[Path | None, _option("Go on from a checkpoint, OpenEvolve's or DME's.", "DIR")] = None,
    api_base: Annotated[str | None, _option("The endpoint of every model in the config.", "URL")] = None,
    primary_model: Annotated[str | None, _option("Replaces the config's models.", "NAME")] = None,
    secondary_model: Annotated[str | None, _option("A second model for the ensemble.", "NAME")] = None,
    evaluator_args: Annotated[str | None, _option("Keyword arguments for evaluate.", "JSON")] = None,
    model: Annotated[str | None, _option("Any of DME's models, in place of the config's.", "PROVIDER/NAME")] = None,
    base_url: flags.BaseUrl = None,
    scorer: flags.Scorer = None,
    strategy: flags.Strategy = None,
    agent: flags.Agent = None,
    hint: flags.Hint = None,
    batch: Annotated[str | None, _option("Children of each parent. Default: 4 to 20, by the budget.", "N")] = None,
    chains: flags.Chains = None,
    beta: flags.Beta = None,
    concurrency: flags.Concurrency = None,
    workers: Annotated[str | None, _option("Evaluations at once. Default: parallel_evaluations.", "N")] = None,
    seed: Annotated[str | None, _option("Seeds the strategy and the model. Default: random_seed.", "N")] = None,
    executor: flags.Executor = None,
    sandbox: flags.Sandbox = None,
    assignments: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Run an OpenEvolve task. Takes the arguments of `openevolve-run`."""
    with command(as_json=as_json):
        from ..blocking import blocking
        from ..config.documents import read_text
        from ..pipelines.openevolve.config import read_config
        from ..pipelines.openevolve.runs import Evolution
        from ..pipelines.openevolve.task import Task
        from .summary import follow

        settings = flags.given_settings(
            assignments,
            samples=iterations,
            target=target_score,
            model=model,
            base_url=base_url or ([api_base] if api_base else None),
            scorer=scorer,
            strategy=strategy,
            agent=agent,
            hint=hint,
            batch=batch,
            chains=chains,
            beta=beta,
            concurrency=concurrency,
            workers=workers,
            seed=seed,
            executor=executor,
            sandbox=sandbox,
        )
        parsed, unused = read_config(config)
        if primary_model or secondary_model:
            parsed.llm.primary_model = primary_model or parsed.llm.primary_model
            parsed.llm.secondary_model = secondary_model or parsed.llm.secondary_model
            parsed.llm.models = [] if parsed.llm.primary_model else parsed.llm.models
        if evaluator_args is not None:
            parsed.evaluator.evaluator_args = _json_object(evaluator_args)
        quiet = _set_up_logging(log_level or parsed.log_level, logger_prefix or parsed.logger_prefix)
        place = {"file": evaluator.resolve()}
        task = Task(read_text(program), program.resolve(), place, parsed, unused, config and config.resolve(), settings)
        default = program.parent / "openevolve_output"
        follow(
            lambda display: blocking(Evolution(task, () if quiet else display).run(output, default, checkpoint)),
            as_json=as_json,
        )


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"--evaluator-args: not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError('--evaluator-args: expected a JSON object, such as {"weight": 2}')
    return value


def _set_up_logging(level: str, prefix: str | None) -> bool:
    """Returns whether the level is too high for a progress display."""
    import logging

    if level.upper() not in _LEVELS:
        raise InputError(f"--log-level {level}: expected one of: {', '.join(_LEVELS)}")

    def label(record: logging.LogRecord) -> bool:
        record.msg, record.args = f"{prefix}: {record.getMessage()}", ()
        return True

    logger = logging.getLogger("dme_plugin")
    logger.setLevel(level.upper())
    for handler in logger.handlers if prefix else ():
        handler.addFilter(label)
    return logger.level > logging.INFO
