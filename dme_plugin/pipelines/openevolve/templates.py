"""Turns a config's system message and `str.format` templates into the edit agent's settings."""

import json
from pathlib import Path
from string import Formatter

from ...config.documents import read_text
from ...errors import InputError, suggest
from .config import Config

_SETTINGS = {"diff_user": "template", "full_rewrite_user": "rewrite_template"}
_EXPRESSIONS = {
    "current_program": "parent",
    "language": "language",
    "fitness_score": '"none" if score is none else "%.10g" | format(score)',
    "metrics": r'feedback.partition("\n\n")[0]',
    "artifacts": r'feedback.partition("\n\n")[2]',
    "evolution_history": r'[resources, examples, attempts] | select | join("\n\n")',
    "improvement_areas": 'guidance if memory else ""',
}


def prompt_settings(config: Config, notes: list[str]) -> dict[str, str]:
    prompt = config.prompt
    if prompt.template_dir and not prompt.template_dir.is_dir():
        raise InputError(f"prompt.template_dir: {prompt.template_dir} is not a folder")
    files = {path.stem: path for path in sorted(prompt.template_dir.glob("*.txt"))} if prompt.template_dir else {}
    settings = {key: _to_jinja(files.pop(name), config) for name, key in _SETTINGS.items() if name in files}
    if prompt.system_message in files:
        settings["system"] = read_text(files.pop(prompt.system_message))
    elif prompt.system_message != "system_message":
        settings["system"] = prompt.system_message
    if files:
        notes.append(f"These templates have no use under DME: {', '.join(path.name for path in files.values())}.")
    return settings


def _to_jinja(path: Path, config: Config) -> str:
    # There is no grid of features, and a prompt is the same for a whole batch.
    constants = {"feature_coords": "", "feature_dimensions": ", ".join(config.database.feature_dimensions)}
    constants |= {name: wordings[0] for name, wordings in config.prompt.template_variations.items() if wordings}
    fields = {name: _quoted(text) for name, text in constants.items()} | _EXPRESSIONS
    try:
        pieces = list(Formatter().parse(read_text(path)))
    except ValueError as error:
        raise InputError(f"{path}: {error}; write a literal brace twice") from error
    expressions = []
    for text, name, _, _ in pieces:
        if name is not None and name not in fields:
            raise InputError(f"{path}: unknown field {{{name}}}; {suggest(name, fields)}")
        expressions += [_quoted(text), *([fields[name]] if name else [])]
    return "".join(f"{{{{ {expression} }}}}" for expression in expressions)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
