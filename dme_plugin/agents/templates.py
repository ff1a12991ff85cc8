"""Renders the prompt for a request."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment
from msgspec.structs import replace

from ..config.documents import read_text
from ..errors import InputError, suggest
from ..seams.agent import AgentContext
from ..seams.strategy import Candidate, Instruct, Propose
from . import recall
from .answers import fence_for

# What is the same in every prompt comes first, so that a model can reuse its work on it.
PARENTS = """\
{% for text in [resources, examples] if text %}

{{ text }}
{% endfor %}
{% for earlier in parents %}

{% if memory and loop.first %}
The answer to improve:
{% else %}
{{ "The last attempt" if parents | length == 1 else "An earlier attempt" }}:
{% endif %}
{{ fence }}{{ language }}
{{ earlier.text }}
{{ fence }}
{{ results[loop.index0] }}
{% if earlier.feedback %}
{{ earlier.feedback }}
{% endif %}
{% endfor %}
{% if attempts %}

{{ attempts }}
{% endif %}
{% if guidance %}
{{ "\\n" if memory }}{{ guidance }}
{% endif %}
"""
# The same for a problem with `files`, where `parent` shows them.
FILES = """\
{% for text in [resources, parent] if text %}

{{ text }}
{% endfor %}
{% if parents and (parents[0].text or score is not none) %}

That is the answer to improve. {{ results[0] }}
{% elif parents %}

The last attempt failed.
{% endif %}
{% if feedback %}
{{ feedback }}
{% endif %}
{% for text in [examples, attempts, guidance] if text %}

{{ text }}
{% endfor %}
"""
ANSWER = "{{ prompt }}\n\nEnd your reply with the complete answer in a fenced code block.\n" + PARENTS
INSTRUCTION = """\
A language model is given this instruction:
{{ fence }}
{{ prompt }}
{{ fence }}
{% for earlier in parents %}

This rewording of it was tried, and the answers scored {{ "%.6g" | format(earlier.score or 0) }} on average \
({{ "lower" if goal == "minimize" else "higher" }} is better):
{{ fence }}
{{ earlier.text }}
{{ fence }}
{{ earlier.feedback }}
{% endfor %}

Write a new instruction that would lead the model to a better answer. Do not give the answer itself. \
End your reply with the instruction in a fenced code block.
"""


def fence_of(request: Propose | Instruct) -> str:
    return fence_for(*(parent.text for parent in request.parents))


@lru_cache(maxsize=32)  # a study's runs share theirs
def _compiled(text: str) -> tuple[jinja2.Template, set[str]]:
    """The template, and the variables that it uses."""
    environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(text), jinja2.meta.find_undeclared_variables(environment.parse(text))


class PromptTemplate:
    """A Jinja template. Text from problems and models is only ever a value in it."""

    def __init__(self, source: str | Path, context: AgentContext) -> None:
        self._context = context
        self._key = f"{source}" if isinstance(source, Path) else "agent.template"
        text = read_text(source) if isinstance(source, Path) else source
        try:
            self._template, used = _compiled(text)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{self._key}: line {error.lineno}: {error.message}") from error
        example = Propose(1, (Candidate("example", 1.0),))
        known = self._variables(example)
        if unknown := sorted(used - set(known)):
            raise InputError(f"{self._key}: unknown variable '{unknown[0]}'; {suggest(unknown[0], known)}")
        if not used:
            raise InputError(
                f"{self._key}: uses no variable. Write {{{{ prompt }}}} and {{{{ parent }}}} with two braces; "
                "a template in a file is named by `template_file`"
            )
        self.render(example)

    def render(self, request: Propose | Instruct, **variables: str) -> str:
        try:
            text = self._template.render(self._variables(request) | variables).removesuffix("\n")
        except Exception as error:  # a template's expressions can raise anything
            raise InputError(f"{self._key}: {str(error) or type(error).__name__}") from error
        hint = self._context.hint  # it is part of `prompt`, which a template or an instruction may leave out
        return text if hint in text else f"{text}\n\n{hint}"

    def _variables(self, request: Propose | Instruct) -> dict[str, Any]:
        parents = [parent for parent in request.parents if parent.text or self._context.tree]
        first, context = parents[0] if parents else Candidate(""), self._context
        recalled = replace(request, parents=tuple(parents)) if isinstance(request, Propose) else Propose(1)
        return {
            "prompt": (isinstance(request, Propose) and request.instruction) or self._context.task,
            "parent": first.text,
            "score": first.score,
            "feedback": first.feedback,
            "parents": parents,
            "language": self._context.language,
            "goal": self._context.goal,
            "fence": fence_of(request),
            "results": [recall.result(parent, context.goal) for parent in parents],
            "files": ", ".join(context.tree.patterns if context.tree else ()),
            "memory": context.memory,
            "resources": context.resources,
            "examples": recall.examples(recalled, context.language, context.tree),
            "attempts": recall.attempts(recalled, context.language, context.tree),
            "guidance": recall.guidance(recalled),
        }
