"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Problem = Annotated[str, Argument(metavar="PROBLEM", help="A YAML file, its folder, or a name from `dme list`.")]
RunDir = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]


def _flag(description: str, metavar: str) -> Any:
    return Option(help=description, metavar=metavar, show_default=False)


# Values stay text here, so that a flag and the same key in a file are read by the same rules.
Model = Annotated[str | None, _flag("The model. Default: the embedded SmolLM2-135M-Instruct.", "PROVIDER/NAME")]
BaseUrl = Annotated[list[str] | None, _flag("The model's endpoint. Repeat it for replicas.", "URL")]
Scorer = Annotated[str | None, _flag("An open model that gives log-probs for one that has none.", "PROVIDER/NAME")]
Strategy = Annotated[
    str | None, _flag("How parents are chosen. Default: archive, or dme if a setting such as --beta is given.", "NAME")
]
Agent = Annotated[str | None, _flag("How a parent becomes a child: default, edit, tools or command.", "NAME")]
Hint = Annotated[str | None, _flag("Text to add to the prompt.", "TEXT")]
Samples = Annotated[str | None, _flag("The run's total budget of model samples.", "N")]
Batch = Annotated[str | None, _flag("Children of each parent.", "N")]
Chains = Annotated[str | None, _flag("Independent chains, which share the budget.", "N")]
Beta = Annotated[str | None, _flag("How strongly score outweighs rarity.", "NUMBER")]
Concurrency = Annotated[str | None, _flag("Replies under way at once.", "N")]
Workers = Annotated[str | None, _flag("Evaluations under way at once. Default: the number of cores.", "N")]
Seed = Annotated[str | None, _flag("Seeds the strategy and the model. Default: 0.", "N")]
Executor = Annotated[str | None, _flag("Where evaluations run: local or ray.", "NAME")]
Sandbox = Annotated[str | None, _flag("`none` keeps the limits and gives up isolation.", "auto|none")]
Set = Annotated[list[str] | None, Option("--set", help="Any other setting. Repeatable.", metavar="KEY=VALUE")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


def given_settings(assignments: list[str] | None, **flags: str | list[str] | None) -> dict[str, Any]:
    """The settings on a command line, each remembering its flag. A flag wins over `--set`."""
    from ..config.documents import Text, read_assignment

    settings = dict(map(read_assignment, assignments or ()))
    for key, value in flags.items():
        if value is not None:
            flag, folder = f"--{key.replace('_', '-')}", Path.cwd()
            typed = Text(value, flag, folder) if isinstance(value, str) else [Text(v, flag, folder) for v in value]
            settings.pop(key, None)
            settings[Text(key, flag, folder)] = typed
    return settings
