"""Applies SEARCH/REPLACE blocks to several files. Each block has its file's path on the line before it."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..trees import patches
from ..trees.tree import Changes, Tree
from . import diffs, evolve
from .diffs import Hunk, Rejected

_BOM = "\ufeff"
_LABEL = re.compile(r"(?i)^(?:(?:#+|//|[-*]|\d+\.|`{3,}\w*) +)?[*`]*(?:(?:new )?(?:file(?:name)?|path)[*]*:[* ]*)?")
_BARE_FENCE = re.compile(r"(?:`{3,}|~{3,})[\w+#-]*")
_PATH_LIKE = re.compile(r"\S*(?:[/\\]\S*|\.\w+)")


def paths(reply: str, hunks: Sequence[Hunk], tree: Tree, changes: Changes, start: int = 0) -> Iterator[str]:
    """Each hunk's file. One that names none goes on with the file before it."""
    name = tree.changeable[0] if len({*tree.changeable[:2], *changes}) == 1 else None
    for number, hunk in enumerate(hunks, 1):
        *lines, opening = reply[start : hunk.span[0]].rstrip().split("\n")
        lines = [line.strip() for line in (*lines, opening.partition("<<<<<")[0])]
        line = next((line for line in reversed(lines) if line and not _BARE_FENCE.fullmatch(line)), "")[-2000:]
        if not (name := _path_in(line, tree, changes, creates=not hunk.search.strip()) or name):
            raise Rejected("bad_diff", f"Nothing was applied: block {number} has no file's path on the line before it.")
        start = hunk.span[1]
        yield name


def _path_in(line: str, tree: Tree, changes: Changes, creates: bool) -> str | None:
    whole = _bare(_LABEL.sub("", line))
    if whole in tree.files or whole in changes or _PATH_LIKE.fullmatch(whole):
        return whole
    words = {_bare(word) for word in line.split()}
    named = {word for word in words if word in tree.files or word in changes}
    named = named or {word for word in words if _PATH_LIKE.fullmatch(word) and not tree.refusal(word)}
    if len(named) == 1 and not (creates and _PATH_LIKE.search(whole) and not tree.refusal(whole) and "`" not in whole):
        return named.pop()
    return whole if creates and not tree.refusal(whole) else None


def _bare(word: str) -> str:
    return word.lstrip("*`'\"( ").rstrip("*`'\"):,. ").removeprefix("./")


def apply(
    tree: Tree, parent: Changes, hunks: Sequence[Hunk], names: Sequence[str], *, enforce_blocks: bool
) -> tuple[Changes, list[Hunk]]:
    """The child's changes, and the hunks that changed something."""
    changes, applied = dict(parent), list[Hunk]()
    for name in dict.fromkeys(names):
        if refusal := tree.refusal(name):
            raise Rejected("bad_path", f"Nothing was applied: {refusal}.")
        text = changes[name] if name in changes else tree.read(name)
        own = (hunk for hunk, each in zip(hunks, names, strict=True) if each == name)
        try:
            for searches, group in groupby(own, lambda hunk: bool(hunk.search.strip())):
                if searches:
                    text, used = _edited(text, list(group), enforce_blocks)
                else:
                    for hunk in (used := list(group)):
                        text = _whole(text, hunk, enforce_blocks)
                applied += used
        except Rejected as error:
            raise Rejected(error.status, f"In {name}: {error.reason}") from None
        changes[name] = text
    return changes, sorted(applied, key=lambda hunk: hunk.span)


def _whole(text: str | None, hunk: Hunk, enforce_blocks: bool) -> str | None:
    """A block that searches for nothing adds a file, or deletes one."""
    if text is not None and not hunk.replace.strip():
        if enforce_blocks and evolve.has_blocks(text):
            raise Rejected("evolve_blocks", "Nothing was applied: the file has fixed parts, so it cannot be deleted.")
        return None
    if text and text.strip():
        raise Rejected(
            "no_match",
            "Nothing was applied: a block searches for nothing, and the file exists. To insert, search for a line "
            "next to the place and keep it.",
        )
    return hunk.replace.replace("\r\n", "\n")


def _edited(text: str | None, hunks: list[Hunk], enforce_blocks: bool) -> tuple[str | None, list[Hunk]]:
    if text is None:
        raise Rejected("no_match", "Nothing was applied: there is no such file. To add one, search for nothing.")
    child, applied = diffs.apply(plain(text), hunks, enforce_blocks=enforce_blocks, may_empty=True)
    return like(text, child) if child.strip() else None, applied


def plain(text: str) -> str:
    """As a model sees it."""
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def like(original: str, edited: str) -> str:
    """With the original's byte order mark and line ends. New lines end as most of the old ones do."""
    mark = _BOM * original.startswith(_BOM)
    if "\r\n" not in original:
        return mark + edited
    old, new = patches.split(original.removeprefix(_BOM)), patches.split(edited)
    end = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    return mark + "".join(
        "".join(old[a:b]) if tag == "equal" else "".join(new[c:d]).replace("\n", end)
        for tag, a, b, c, d in patches.compare(patches.split(plain(original)), new)
    )
