"""Shows a model the files of a parent, within a fixed size."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from random import Random

from ..errors import InputError
from ..trees import patches
from ..trees.patches import BadPatch
from ..trees.patterns import compile_patterns
from ..trees.tree import Changes, Tree
from .answers import fence_for
from .file_edits import plain

_NAMES = 2_000  # characters for the names of the files that do not fit


def changes_of(tree: Tree, patch: str) -> Changes:
    """A starting program from another tree may not apply. Its children start from the files as they are."""
    try:
        return tree.changes(patch)
    except BadPatch:
        return {}


def difference(tree: Tree, parent: str, child: str) -> str:
    """From one candidate to another, for a model to read."""
    sides = changes_of(tree, parent), changes_of(tree, child)
    sections = []
    for name in sorted({*sides[0], *sides[1]}):
        texts = (side[name] if name in side else tree.read(name) for side in sides)
        before, after = (text and plain(text) for text in texts)
        sections.append(patches.write(name, before, after, context=1).partition("\n")[2])
    return "".join(sections).rstrip("\n")


class Listing:
    """`size` is in characters. Files for reference get what the others leave, and a third if they need it."""

    def __init__(self, tree: Tree, reference: Sequence[str], size: int) -> None:
        self._tree, self._size = tree, size
        wanted = compile_patterns(reference).fullmatch
        found = [name for name in tree.files if wanted(name) and tree.read(name) is not None]
        if reference and not found:
            raise InputError(f"agent.show: {', '.join(reference)} matches no text file that candidates can read")
        self._reference = sorted(set(found) - set(tree.changeable))
        self._reserved = min(size // 3, sum(tree.files[name][1] + len(name) + 20 for name in self._reference))
        if (needed := sum(tree.files[name][1] for name in tree.changeable)) > size - self._reserved:
            logging.getLogger("dme_plugin").warning(
                f"The files that may change hold {needed:,} characters, so each prompt shows only some of them. Name "
                f"those that matter in the prompt, narrow `files`, or raise `show_size` from {size:,}."
            )

    def render(self, patch: str, mentions: str, seed: int) -> str:
        """If not all fit, those that `mentions` names come first, then the changed ones, then others in turn."""
        changes, rng = changes_of(self._tree, patch), Random(seed)
        names = sorted(name for name in {*self._tree.changeable, *changes} if changes.get(name, "") is not None)
        words = {word.rstrip(".") for word in re.findall(r"[\w./-]+", mentions)}

        def in_order(names: list[str]) -> list[str]:
            drawn = sorted(names, key=lambda _: rng.random())
            return sorted(drawn, key=lambda n: (n not in words and n.rpartition("/")[2] not in words, n not in changes))

        own = dict(self._fitted(in_order(names), changes, self._size - self._reserved, rng))
        others = dict(self._fitted(in_order(self._reference), {}, self._size - sum(map(len, own.values())), rng))
        parts = ["These files are for reference, and cannot change:", *_by_name(others)] if others else []
        parts += ["The files to improve:", *_by_name(own)]
        if rest := [name for name in names if name not in own]:
            listed = ", ".join(rest[:_NAMES])
            listed = listed if len(listed) <= _NAMES else f"{listed[:_NAMES].rpartition(', ')[0]}, ..."
            parts.append(f"Not shown this time, for lack of room ({len(rest)}): {listed}")
        return "\n\n".join(parts)

    def _fitted(self, names: list[str], changes: Changes, room: int, rng: Random) -> Iterator[tuple[str, str]]:
        for name in names:
            if name not in changes and name != names[0] and self._tree.files[name][1] + len(name) + 10 > room:
                continue  # unread, as there may be thousands
            text = plain(changes.get(name) or "" if name in changes else self._tree.read(name) or "")
            shown = _shown(name, text)
            if len(shown) > room and name == names[0]:  # or else a long file would never have its turn
                shown = _excerpt(name, text, room, rng)
            if len(shown) <= room:
                room -= len(shown)
                yield name, shown


def _by_name(shown: dict[str, str]) -> list[str]:
    return [shown[name] for name in sorted(shown)]


def _shown(name: str, text: str, label: str = "") -> str:
    fence, body = fence_for(text), text.removesuffix("\n")
    return f"{name}{label}\n{fence}{PurePath(name).suffix[1:]}\n{body}\n{fence}"


def _excerpt(name: str, text: str, room: int, rng: Random) -> str:
    size = max(room - len(_shown(name, "")) - 2 * len(fence_for(text)) - 60, 0)
    # Drawn past both ends, so that the first and last lines are shown as often as any.
    start = min(max(rng.randrange(-size, len(text) + 1), 0), max(len(text) - size, 0))
    start = text.find("\n", start - 1) + 1 if start else 0
    part = text[start:] if start + size >= len(text) else text[start : start + size].rpartition("\n")[0]
    first, total = text.count("\n", 0, start) + 1, len(patches.split(text))
    return _shown(name, part, f" (only lines {first} to {first + len(patches.split(part)) - 1} of {total})")
