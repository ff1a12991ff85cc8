"""Picks the block that is the answer, among drafts, commands, examples and output."""

import ast
import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ..fences import Block
from . import evolve

_PROSE = frozenset({"", "text", "txt", "plain", "plaintext", "markdown", "md", "prompt"})
_ASIDE = re.compile(
    r"\W*(?:(?:example|expected|sample|program|the) )?(?:output|input|usage|example|result|test)s?(?: \d+| is)?\W*",
    re.IGNORECASE,
)
_DEFINITION = re.compile(
    r"^[ \t]*(?:\w+ ){0,2}(?:def|class|fn|func|function) +(\w+)"
    r"|^(?:[\w:<>,*&]+ +){1,4}[*&]?(\w+)\([^()\n]*\)\s*\{"  # as in C
    r"|^(?:const |let |var )?(\w+) *=(?!=)",
    re.MULTILINE,
)
_CALL = re.compile(r"(?<![\w.])(\w+)\(")
_ELISION = re.compile(r"^[ \t]*(?:#|//)? *\.\.\.", re.MULTILINE)


class Wanted(NamedTuple):
    """What is known about an answer before it is written."""

    language: str = ""
    defines: str | None = None
    parent: str = ""

    @property
    def name(self) -> str:
        return (self.defines or "").rpartition(".")[2]

    @property
    def prose(self) -> bool:
        return self.language.lower() in _PROSE


def choose(found: Sequence[Block], wanted: Wanted, *, cut_off: bool) -> Block | None:
    """The last of the blocks that look most like the answer."""
    if not found or (len(found) == 1 and not cut_off):
        return next(iter(found), None)
    if cut_off and not found[-1].closed and _language_fit(found[-1], wanted) and not _labelled_aside(found[-1]):
        return found[-1]  # what came before it was a draft
    name, marked = wanted.name, evolve.has_blocks(wanted.parent)
    functions: set[str] = set()
    lines: set[str] = set()
    ranks = []
    for index, block in enumerate(found):
        definitions = _DEFINITION.findall(block.text)
        names = {"".join(groups) for groups in definitions}
        own_lines = {line.strip() for line in block.text.split("\n")} - {""}
        # It calls on an earlier block, or repeats a part of one.
        derived = bool((functions - names).intersection(_CALL.findall(block.text))) or (
            own_lines < lines and 2 * len(own_lines) < len(lines)
        )
        own_functions = {keyword or typed for keyword, typed, _ in definitions} - {""}
        fit = 2 if own_functions and not block.tag else _language_fit(block, wanted)
        ranks.append(
            (
                bool(own_lines),
                name in names,
                marked and evolve.has_blocks(block.text),
                fit > 0,
                not _labelled_aside(block),
                fit,
                wanted.prose or not (derived or _fragment(block.text)),
                index,
            )
        )
        if fit:
            functions |= own_functions
            lines = max(lines, own_lines, key=len)
    best = found[max(ranks)[-1]]
    # The answer may have been still to come.
    return None if cut_off and (name not in best.text or not _language_fit(best, wanted)) else best


def is_bare_program(text: str, wanted: Wanted) -> bool:
    """Whether a reply is a Python program as it stands, so that its fences lie in its strings."""
    if "python" not in _names(wanted.language) or ('"""' not in text and "'''" not in text):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return any(not isinstance(statement, ast.Expr) for statement in ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _labelled_aside(block: Block) -> bool:
    return bool(_ASIDE.fullmatch(block.label[:80]))


def _fragment(text: str) -> bool:
    return text.lstrip("\n").startswith((" ", "\t", ">>> ", "$ ")) or (
        text.count("\n") < 20 and bool(_ELISION.search(text))
    )


def _language_fit(block: Block, wanted: Wanted) -> int:
    """2 if its tag names the language, 1 if it has none, and 0 if it names another."""
    words = re.findall(r"[a-z][a-z0-9+#]*", block.tag.lower()) or [""]
    names = _PROSE if wanted.prose else _names(wanted.language)
    return 2 if any(word in names or word.rstrip("0123456789") in names for word in words) else int(not block.tag)


@cache
def _names(language: str) -> frozenset[str]:
    """A language's names and file endings."""
    from pygments.lexers import get_all_lexers

    names = {language.lower()}
    for _, aliases, files, _ in get_all_lexers(plugins=False):
        if language.lower() in aliases:
            names.update(aliases, (file.removeprefix("*.") for file in files))
    return frozenset(names | {"regexp", "re"} if "regex" in names else names)
