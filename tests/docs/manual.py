"""The manual's pages, parsed."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))]


class Block(NamedTuple):
    language: str
    title: str | None  # the file that it is
    text: str


def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page):
    for token in _tokens(page):
        if token.type == "fence":
            title = re.search(r'title="(.+?)"', token.info)
            yield Block(token.info.partition(" ")[0], title and title[1], token.content)


def links(page):
    parts = (part for token in _tokens(page) for part in token.children or ())
    found = (part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image"))
    return list(map(unquote, found))


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
