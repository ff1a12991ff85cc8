"""Writes and applies patches in git's format, byte for byte."""

import codecs
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # unlike `splitlines`, as git has it
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_HEADER = re.compile(r'diff --git (a/(.+)|"a/(.+)") (?:b/\2|"b/\3")\r?\n')
_UNSUPPORTED = "rename from ", "copy from ", "old mode ", "GIT binary patch", "Binary files ", "new file mode 12"
_NO_NEWLINE = "\n\\ No newline at end of file\n"

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]


class BadPatch(ValueError):
    """It says what is wrong, for the user or the model."""


class Hunk(NamedTuple):
    start: int  # counted from 0
    old: list[str]
    new: list[str]


class Section(NamedTuple):
    """What a patch does to one file."""

    name: str
    adds: bool
    deletes: bool
    hunks: list[Hunk]

    def applied(self, text: str | None) -> str | None:
        if self.adds != (text is None):
            raise BadPatch(f"{self.name} {'already exists' if self.adds else 'does not exist'}")
        lines, done = split(text or ""), 0
        result: list[str] = []
        for start, old, new in self.hunks:
            if start < done or lines[start : start + len(old)] != old or start > len(lines):
                places = [at for at in range(done, len(lines)) if old and lines[at] == old[0]]
                if not (places := [at for at in places if lines[at : at + len(old)] == old]):
                    raise BadPatch(f"{self.name} does not have the lines that the patch expects at line {start + 1}")
                start = min((abs(at - start), at) for at in places)[1]
            result += [*lines[done:start], *new]
            done = start + len(old)
        changed = "".join([*result, *lines[done:]])
        if self.deletes and changed:
            raise BadPatch(f"{self.name} has more lines than the patch deletes")
        return None if self.deletes else changed

    def reversed(self) -> "Section":
        return Section(self.name, self.deletes, self.adds, [Hunk(start, new, old) for start, old, new in self.hunks])


def split(text: str) -> list[str]:
    return _LINE.findall(text)


def compare(old: Sequence[str], new: Sequence[str]) -> list[Opcode]:
    """As `get_opcodes`, which can take quadratic time, and so sees only what lies between the common ends."""
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, old[head:][::-1], new[head:][::-1])))
    old_end, new_end = len(old) - tail, len(new) - tail
    middle = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
    codes: list[Opcode] = [
        ("equal", 0, head, 0, head),
        *((tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in middle),
        ("equal", old_end, len(old), new_end, len(new)),
    ]
    return [code for code in codes if code[1] < code[2] or code[3] < code[4]]


def write(name: str, before: str | None, after: str | None, *, executable: bool = False, context: int = 3) -> str:
    """One file's section. None stands for no file."""
    if before == after:
        return ""
    header = f"diff --git a/{name} b/{name}\n"
    if before is None or after is None:
        header += f"{'new' if before is None else 'deleted'} file mode {'100755' if executable else '100644'}\n"
    if not before and not after:
        return header
    end = "\t\n" if " " in name else "\n"
    header += "--- /dev/null\n" if before is None else f"--- a/{name}{end}"
    header += "+++ /dev/null\n" if after is None else f"+++ b/{name}{end}"
    return header + "".join(_hunks(split(before or ""), split(after or ""), context))


def _hunks(old: list[str], new: list[str], context: int) -> Iterator[str]:
    matcher = SequenceMatcher()
    vars(matcher)["opcodes"] = compare(old, new)
    for group in matcher.get_grouped_opcodes(context):
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@\n"
        for tag, a, b, c, d in group:
            for mark, lines in [(" ", old[a:b])] if tag == "equal" else [("-", old[a:b]), ("+", new[c:d])]:
                yield from (mark + line + _NO_NEWLINE * (line[-1] != "\n") for line in lines)


def _range(start: int, end: int) -> str:
    return str(end) if end == start + 1 else f"{start + (end > start)},{end - start}"


def read(patch: str) -> list[Section]:
    """Text outside the sections is ignored, as by git."""
    lines, sections, at = split(patch), list[Section](), 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if line.startswith("diff --git "):
            if not (header := _HEADER.fullmatch(line)):
                raise BadPatch(f"line {at} names two files; write a renamed one as deleted and added (--no-renames)")
            name = header[2] or codecs.escape_decode(header[3].encode())[0].decode(errors="replace")
            sections.append(Section(name, False, False, []))
        elif not sections:
            continue
        elif line.startswith(_UNSUPPORTED):
            raise BadPatch(f"line {at}: only the text of files can change, not modes, links or binary files")
        elif line.startswith(("new file mode ", "deleted file mode ")):
            sections[-1] = sections[-1]._replace(adds=line[0] == "n", deletes=line[0] == "d")
        elif line.startswith("@@ "):
            hunk, at = _read_hunk(lines, at)
            sections[-1].hunks.append(hunk)
    if patch.strip() and not sections:
        raise BadPatch("it has no line `diff --git a/PATH b/PATH`, so it is not a patch such as `git diff` writes")
    return sections


def _read_hunk(lines: list[str], first: int) -> tuple[Hunk, int]:
    """The hunk whose body starts at `first`, and the line after it."""
    if not (counts := _HUNK.match(lines[first - 1])):
        raise BadPatch(f"line {first} is not the header of a hunk")
    sizes, at = (int(counts[2] or 1), int(counts[3] or 1)), first
    hunk = Hunk(int(counts[1]) - bool(sizes[0]), [], [])
    while (len(hunk.old), len(hunk.new)) != sizes:
        if at == len(lines) or lines[at][0] not in " -+\n":
            raise BadPatch(f"the hunk at line {first} does not have the number of lines that it states")
        mark, text, at = lines[at][0], lines[at][1:].removesuffix("\n"), at + 1
        bare = at < len(lines) and lines[at][0] == "\\"
        for side, other_mark in (hunk.old, "+"), (hunk.new, "-"):
            if mark != other_mark:
                side.append(text if bare else f"{text}\n")
        at += bare
    return hunk, at
