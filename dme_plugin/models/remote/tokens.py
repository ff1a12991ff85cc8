"""Makes a server's tokens agree with its text. Anything that cannot be made to agree gets NaN."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from math import nan

from msgspec import Struct

from ...reasoning import CHANNEL, THINK_END, visible

MISSPELT = "the endpoint's tokens do not spell its text"

_SPECIAL = re.compile(rb"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,20}\]")
_ASCII = bytes(range(128))


class Tokens(Struct):
    pieces: list[bytes]
    logprobs: list[float]
    ids: list[int] | None = None
    reasoned: bool = False  # whether they begin with reasoning
    caveat: str = ""  # why values are missing, where that is the server's doing

    def keep(self, count: int) -> None:
        del self.pieces[count:], self.logprobs[count:]
        self.ids = self.ids and self.ids[:count]

    def index_at(self, offset: int) -> int:
        """How many pieces it takes to cover `offset` bytes."""
        return bisect_left(list(accumulate(map(len, self.pieces), initial=0)), offset)


def checked(values: Sequence[float | None]) -> list[float]:
    """Sentinels, nulls and clearly positive values become NaN; rounding noise becomes 0."""
    return [nan if value is None or not -9999 < value <= 1e-4 else value if value < 0 else 0.0 for value in values]


def align(tokens: Tokens, content: str, reasoning: str, stops: Sequence[str], finished: bool) -> Tokens:
    """Tokens that spell any reasoning with its closing marker, then the content, then a stop string or EOS."""
    said = content.encode()
    if finished:
        _blank_end_of_sequence(tokens.pieces, said, stops)
    if b"" in tokens.pieces[:-1] or not finished:
        _share_split_characters(tokens, finished)
    joined = b"".join(tokens.pieces)
    start = _answer_start(joined) or 0
    answer = said[_answer_start(said) or 0 :].strip()
    spelt = joined[start:].strip()
    endings = [stop.encode() for stop in stops]
    if not answer and not start and (reasoning or joined.startswith(CHANNEL.encode())):
        return Tokens([], [])  # cut off while reasoning; a draft in there must not pass for an answer
    # Harmony servers put commentary in front of the final channel's text.
    commented = start and joined.startswith(b"<|") and answer.endswith(spelt)
    if commented or _agree(joined[start:], answer, endings) or _agree_as_text(spelt, answer):
        tokens.reasoned = start > 0
        return tokens
    if reasoning and answer and spelt.endswith(answer):  # markers that are not known here
        first = tokens.index_at(joined.rindex(answer) + 1) - 1
        tokens, start = Tokens(tokens.pieces[first:], tokens.logprobs[first:]), 0
        tokens.pieces[0] = tokens.pieces[0][b"".join(tokens.pieces).rindex(answer) :]
        return tokens
    _respell(tokens.pieces, tokens.index_at(start), said)
    if _agree(b"".join(tokens.pieces)[start:], answer, endings):
        tokens.reasoned = start > 0
        return tokens
    return Tokens([said], [nan], caveat=MISSPELT)


def _answer_start(text: bytes) -> int | None:
    """The offset just past the reasoning, or None if that never ends."""
    part = visible(text.decode("latin-1"))  # a character for each byte
    return part[0] if part else None


def first_stop(text: bytes, stops: Sequence[str]) -> tuple[int, int] | None:
    """The range of the first stop string after the reasoning."""
    if (start := _answer_start(text)) is None:
        return None
    if start:
        start = len(text) - len(text[start:].lstrip())
    found = [(text.find(stop, start), len(stop)) for stop in map(str.encode, stops) if stop]
    return min(((at, at + length) for at, length in found if at >= 0), default=None)


def cut(tokens: Tokens, offset: int) -> None:
    tokens.keep(tokens.index_at(offset))
    if excess := sum(map(len, tokens.pieces)) - offset:
        tokens.pieces[-1] = tokens.pieces[-1][:-excess]


def _agree(spelt: bytes, answer: bytes, stops: Sequence[bytes]) -> bool:
    """Servers trim the content and drop a stop string from it."""
    return spelt.strip() == answer or any(stop and spelt.partition(stop)[0].strip() == answer for stop in stops)


def _agree_as_text(spelt: bytes, answer: bytes) -> bool:
    """Content shows bytes that are not UTF-8 as U+FFFD, and may leave out a character that the cap split."""
    first, second = (text.decode(errors="replace").strip().rstrip("\ufffd").rstrip() for text in (spelt, answer))
    return first == second


def _blank_end_of_sequence(pieces: list[bytes], said: bytes, stops: Sequence[str]) -> None:
    """It looks like a special token, or like MiniMax's `[e~[` it follows the whole content and is no stop string."""
    last, before = pieces[-1], b"".join(pieces[:-1])
    if last == THINK_END.encode():
        return
    shown, follows = said.rstrip().endswith(last.strip()), before.rstrip().endswith(said.strip())
    if _SPECIAL.fullmatch(last):
        ends = follows or not shown
    else:
        tail = before[len(before.rstrip()) :] + last
        ends = follows and not shown and bool(said.strip()) and not any(stop.encode() in tail for stop in stops)
    if ends:
        pieces[-1] = b""


def _share_split_characters(tokens: Tokens, finished: bool) -> None:
    """vLLM shows the first parts of a character as empty tokens, which would be read as end-of-sequence."""
    pieces = tokens.pieces
    while not finished and pieces and not pieces[-1]:
        tokens.keep(len(pieces) - 1)
    empty: list[int] = []
    for index, piece in enumerate(pieces):
        if not piece:
            empty.append(index)
        elif empty:
            for waiting in empty:
                share = len(piece) - len(piece.lstrip(_ASCII)) + 1
                if share < len(piece):
                    pieces[waiting], piece = piece[:share], piece[share:]
            pieces[index], empty = piece, []


def _respell(pieces: list[bytes], first: int, said: bytes) -> None:
    """Undo two known renderings: special tokens that the content skips, and SGLang's bytes shown as Latin-1."""
    for index in range(first, len(pieces)):
        piece = pieces[index]
        if _SPECIAL.fullmatch(piece) and piece not in said:
            pieces[index] = b""
        elif not piece.isascii() and piece not in said:
            pieces[index] = piece.decode(errors="replace").encode("latin-1", errors="replace")
